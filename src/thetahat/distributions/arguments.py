"""A distribution's arguments: how a call binds to them, and what keeps them in range."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import cast

import numpy as np

from thetahat.distributions.base import Distribution, LinkOf, has_parameters
from thetahat.distributions.facts import Check, Requirement
from thetahat.errors import ModelError
from thetahat.graph import CONSTANT, ONE, PARAMETER, Expr, Values, constant, evaluate, ops, parameters_in


@dataclass(frozen=True)
class Argument:
    low: float = -math.inf
    high: float = math.inf
    closed: tuple[bool, bool] = (False, False)
    whole: bool = False
    name: str | None = None
    default: float | None = None

    def requirement(self, expr: Expr, label: str) -> Requirement:
        return Requirement(expr, self.low, self.high, label, self.closed)


def argument(
    low: float = -math.inf,
    high: float = math.inf,
    *,
    closed: tuple[bool, bool] = (False, False),
    whole: bool = False,
    name: str | None = None,
    default: float | None = None,
) -> Expr:
    """Declare a family's argument and its range; on an instance, the attribute is the given expression.

    `closed` allows each end itself. `name` is what callers write, where that differs from the attribute.
    """
    return cast(Expr, Argument(low, high, closed, whole, name, default))


def bind(
    law: str,
    forms: Sequence[str],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    optional: Iterable[str] = (),
) -> dict[str, object]:
    """Match a call to one of the `forms`, such as "shape, rate=", in which `rate` must be named."""
    slots = [form.split(", ") if form else [] for form in forms]
    for slot in slots:
        names = [name.rstrip("=") for name in slot]
        given = dict(zip([name for name in slot if not name.endswith("=")], args), **kwargs)
        if len(given) == len(args) + len(kwargs) and {*names} - {*optional} <= given.keys() <= {*names}:
            return {name: given[name] for name in names if name in given}
    count = len(args) + len(kwargs)
    if unknown := [name for name in kwargs if all(name not in s and f"{name}=" not in s for s in slots)]:
        problem = f"has no argument '{unknown[0]}'"
    elif all(len(slot) != count for slot in slots):
        problem = f"cannot take {count} argument{'s' * (count != 1)}"
    elif all(any(name.endswith("=") for name in slot[: len(args)]) for slot in slots):
        problem = "needs a name for an argument that textbooks define in different ways"
    else:
        problem = "cannot take these arguments together"
    choices = " or ".join(f"{law}({form.replace('=', '=...')})" for form in forms)
    raise ModelError(f"{law} {problem}. Write {choices}.")


def as_number(value: object, label: str) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, numbers.Real | np.bool_):
        return constant(float(value))
    raise ModelError(f"{label} must be a number or an expression, not {_kind(value)}.")


def as_list(value: object, label: str) -> list[object]:
    if not isinstance(value, list | tuple | np.ndarray):
        raise ModelError(f"{label} must be a list in square brackets, not {_kind(value)}.")
    return list(value)


def as_law(value: object, label: str, *, joint: bool = False) -> Distribution:
    """Return a fully observed law, which is what a combinator can build on: of one outcome, unless `joint`."""
    if not isinstance(value, Distribution):
        raise ModelError(f"{label} must be a distribution such as Normal(m, s), not {_kind(value)}.")
    if value.uncensored() is not value:
        raise ModelError(f"{label} cannot be {value.name}(...), which must be the outermost distribution.")
    if value.dimension != 1 and not joint:
        raise ModelError(f"{label} must have one outcome, but {value.name} has {value.dimension}.")
    return value


def _kind(value: object) -> str:
    if isinstance(value, Distribution):
        return f"the distribution {value.name}"
    if isinstance(value, Expr | numbers.Real):
        return "a single value"
    return f"the text {value!r}" if isinstance(value, str) else f"a value of type {type(value).__name__}"


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(ops.both, [held for held in conditions if held is not ONE] or [ONE])


def is_whole(x: Expr) -> Expr:
    return ops.equal(x, ops.floor(x))


def in_range(need: Requirement) -> Expr:
    """Return the condition that a requirement is met; infinite ends are left to the arithmetic."""
    x = need.expr
    conditions = []
    if need.low > -math.inf:
        conditions.append(x >= need.low if need.closed[0] else x > need.low)
    if need.high < math.inf:
        conditions.append(x <= need.high if need.closed[1] else x < need.high)
    return all_of(conditions)


def describe_range(low: float, high: float, closed: tuple[bool, bool]) -> str:
    sides = [f">{'=' * closed[0]} {low:.15g}"] * (low > -math.inf)
    return " and ".join(sides + [f"<{'=' * closed[1]} {high:.15g}"] * (high < math.inf))


def validate(needs: Iterable[Requirement]) -> None:
    """Refuse constants that are out of range, and a link that stands where its inverse belongs."""
    for need in needs:
        if (need.low, need.high) == (0, 1) and (links := _mistaken_link(need.expr)):
            raise ModelError(
                f"{need.label} is a probability, and {links[0]} turns one into a real number. "
                f"For the other way round, write {links[1]}(...)."
            )
        if need.expr.op is CONSTANT and not (math.isfinite(need.expr.payload) and in_range(need) is ONE):
            wanted = describe_range(need.low, need.high, need.closed)
            wanted = wanted if math.isfinite(need.expr.payload) else "finite"
            raise ModelError(f"{need.label} must be {wanted}, but it is {need.expr.payload:.15g}.")


def _mistaken_link(x: Expr) -> tuple[str, str] | None:
    if x.op is ops.norminv:
        return "norminv", "normcdf"
    if x.op is ops.subtract and x.args[0].op is ops.log and x is ops.logit(x.args[0].args[0]):
        return "logit", "logistic"
    return None


def data_checks(needs: Iterable[Requirement]) -> list[Check]:
    """Return the requirements that fall on the data alone, as checks."""
    return [
        Check(holds, need.expr, f"{need.label} must be {describe_range(need.low, need.high, need.closed)}")
        for need in needs
        if need.expr.varies and not has_parameters(need.expr) and (holds := in_range(need)) is not ONE
    ]


def _reach(x: Expr) -> tuple[float, float]:
    """Return bounds that an expression keeps whatever its symbols' values."""
    if x.op is CONSTANT:
        return x.payload, x.payload
    if x.op in (ops.logistic, ops.normcdf):
        return 0, 1
    if x.op in (ops.exp, ops.expm1):
        top = 1 if _reach(x.args[0])[1] <= 0 else math.inf
        return (0, top) if x.op is ops.exp else (-1, top - 1)
    if x.op is ops.negative:
        low, high = _reach(x.args[0])
        return -high, -low
    return -math.inf, math.inf


def guarded(value: Expr, needs: Iterable[Requirement], *, fitting: bool = False) -> Expr:
    """Return `value`, or NaN where a requirement fails.

    While `fitting`, the solver keeps bare parameters in range and the checks have covered the data.
    """
    conditions = []
    for need in needs:
        low, high = _reach(need.expr)
        kept = fitting and (need.expr.op is PARAMETER or not has_parameters(need.expr))
        if not (kept or need.low <= low <= high <= need.high):
            conditions.append(in_range(need))
    return ops.where(all_of(conditions), value, math.nan)


def refuse_invalid(needs: Iterable[Requirement], values: Values) -> None:
    """Refuse to draw at values that break a requirement."""
    for need in needs:
        if not np.isfinite(evaluate([guarded(need.expr, [need])], values)[0]).all():
            wanted = describe_range(need.low, need.high, need.closed) or "finite"
            raise ModelError(f"Cannot draw: {need.label} must be {wanted}, and is not at these values.")


def share_no_parameter(groups: Iterable[Iterable[Expr]], link_of: LinkOf) -> bool:
    """Say whether each free parameter appears in at most one of the groups of expressions."""
    seen: set[Expr] = set()
    for group in groups:
        symbols = parameters_in(*group)
        if any(link_of(symbol) != "known" for symbol in symbols & seen):
            return False
        seen |= symbols
    return True
