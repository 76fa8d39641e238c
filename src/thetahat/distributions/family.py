"""The base of the univariate families: each declares its formulas, and the rest is derived here."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions import derived
from thetahat.distributions.arguments import (
    Argument,
    all_of,
    as_number,
    bind,
    data_checks,
    describe_range,
    guarded,
    is_whole,
    refuse_invalid,
    share_no_parameter,
    validate,
)
from thetahat.distributions.base import Distribution, LinkOf, Loss, has_parameters, may_spike
from thetahat.distributions.facts import Check, Edge, Evidence, Requirement, Target
from thetahat.distributions.registry import register
from thetahat.distributions.rows import Rows
from thetahat.errors import ModelError
from thetahat.graph import CONSTANT, INF, ONE, ZERO, Expr, Operand, Values, as_expr, column, evaluate
from thetahat.graph.ops import floor, log1mexp, where

At: TypeAlias = Callable[[Expr], Array]
Start: TypeAlias = Mapping[str, Array]
Shape: TypeAlias = tuple[int, ...]
Peaks: TypeAlias = Sequence[Mapping[str, str]]


class Family(Distribution):
    """A family of laws of one outcome. Subclassing makes it usable in model text under the class's name.

    Declare each argument with `argument`, and write `log_density`; everything else is optional. Formulas
    may assume valid arguments and a y inside the support.
    """

    # The ways to call it, such as ("shape, rate=", "shape, scale="); by default, the arguments in order.
    forms: ClassVar[Sequence[str]] = ()
    # The ends of the support (override `support` if they depend on arguments), and whether y may equal each.
    lowest: ClassVar[float] = -math.inf
    highest: ClassVar[float] = math.inf
    closed: ClassVar[tuple[bool, bool]] = (False, False)
    # Each entry is a case known to have one maximum: the links that each free argument may have. A scalar is
    # allowed wherever an argument is listed. The other two list the cases for censored or truncated rows.
    peaks: ClassVar[Peaks] = ()
    censored_peaks: ClassVar[Peaks] = ()
    truncated_peaks: ClassVar[Peaks] = ()

    _declared: ClassVar[dict[str, tuple[str, Argument]]] = {}
    _users_own: ClassVar[bool] = False
    # Set by the layer that traces functions: gives a family's counterpart for numbers, arrays and traces.
    for_values: ClassVar[Callable[[type["Family"]], Callable[..., Any]] | None] = None

    def __init_subclass__(cls, *, abstract: bool = False) -> None:
        own = {key: spec for key, spec in vars(cls).items() if isinstance(spec, Argument)}
        if taken := [key for key in own if hasattr(Family, key) or key in ("name", "given")]:
            raise ModelError(
                f"{cls.__name__} cannot keep an argument in '{taken[0]}', which every family uses. "
                f'Write another attribute, as in mu = argument(name="{taken[0]}").'
            )
        inherited = {name: entry for name, entry in cls._declared.items() if entry[0] not in own}
        cls._declared = inherited | {spec.name or key: (key, spec) for key, spec in own.items()}
        cls._users_own = not cls.__module__.startswith(f"{__package__}.")
        if not abstract:
            if getattr(cls.log_density, "__isabstractmethod__", False):
                raise ModelError(f"The family {cls.__name__} needs a method log_density(self, y).")
            register(cls)

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        """Let a user's family, given plain or traced values, act as th.Normal does."""
        given = (*args, *kwargs.values())
        if cls._users_own and Family.for_values and given and not any(isinstance(x, Expr) for x in given):
            return Family.for_values(cls)(*args, **kwargs)
        return super().__new__(cls)

    def __init__(self, *args: object, **kwargs: object) -> None:
        defaults = {
            name: spec.default for name, (_, spec) in self._declared.items() if spec.default is not None
        }
        bound = bind(self.name, self.forms or [", ".join(self._declared)], args, kwargs, defaults)
        self.given: dict[str, Expr] = {}
        for name, value in (bound | {name: defaults[name] for name in defaults if name not in bound}).items():
            attribute, spec = self._declared[name]
            self.given[name] = expr = as_number(value, f"{self.name}'s {name}")
            setattr(self, attribute, expr)
            if spec.whole and expr.op is CONSTANT and is_whole(expr) is not ONE:
                raise ModelError(f"{self.name}'s {name} must be a whole number, but it is {expr.payload:g}.")
        self.complete()
        validate(self.requirements())
        if self.discrete and self.support()[0] is -INF:
            raise ModelError(f"The discrete family {self.name} needs a lowest value, such as lowest = 0.")
        if self._users_own:
            self._try_density()

    def _try_density(self) -> None:
        try:
            as_expr(self.log_density(column("`trial")))
        except TypeError as error:
            raise ModelError(
                f"{self.name}.log_density raised TypeError: {error}. Its y and arguments are symbolic: use "
                "th.math.log, th.math.where and their kin in place of NumPy, SciPy, math and `if`."
            ) from error

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={expr!r}' for name, expr in self.given.items())})"

    # What a family declares.

    def complete(self) -> None:
        """Set the attributes that the formulas use from the form that was `given`."""

    @abstractmethod
    def log_density(self, y: Expr) -> Expr:
        """Return the log density or mass, with all constants."""

    def log_below(self, y: Expr) -> Expr:
        """Return log P(Y <= y)."""
        if type(self).log_above is not Family.log_above:
            return log1mexp(self.log_above(y))
        return derived.log_lower_tail(self, self.log_density, y)

    def log_above(self, y: Expr) -> Expr:
        """Return log P(Y > y)."""
        if type(self).log_below is not Family.log_below:
            return log1mexp(self.log_below(y))
        return derived.log_upper_tail(self, self.log_density, y)

    def mean(self) -> Expr:
        return derived.first_moment(self, *self.support(), ZERO, ONE)

    def invert(self, q: Array, at: At) -> Array | None:
        """Return the quantiles in closed form, if there is one; `at(expr)` gives an argument's values."""
        return None

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> np.ndarray | None:
        """Return draws, if there is a faster way than by quantiles."""
        return None

    def start(self, rows: Rows) -> Start:
        """Return rough values by argument name. Without them, the search starts from the ranges alone."""
        return {}

    def end_powers(self) -> tuple[Operand, Operand]:
        """Return k for each end of the support, near which the density behaves like distance ** (k - 1)."""
        return 1, 1

    def support(self) -> tuple[Expr, Expr]:
        return as_expr(self.lowest), as_expr(self.highest)

    # What follows from it.

    def _spec(self, name: str) -> Argument:
        return self._declared[name][1] if name in self._declared else Argument()

    def requirements(self) -> Sequence[Requirement]:
        return [self._spec(name).requirement(x, f"{self.name}'s {name}") for name, x in self.given.items()]

    def whole_arguments(self) -> Sequence[Expr]:
        return [
            self.given[name]
            for name, (_, spec) in self._declared.items()
            if spec.whole and name in self.given
        ]

    def _limits(self, y: Expr) -> list[tuple[Expr, Expr]]:
        """Return each finite end of the support, with the condition that y is on its inner side."""
        low, high = self.support()
        above = y >= low if self.discrete or self.closed[0] else y > low
        under = y <= high if self.discrete or self.closed[1] else y < high
        return [(end, held) for end, held in ((low, above), (high, under)) if abs(end) is not INF]

    def _possible(self, y: Expr) -> Expr:
        return all_of([held for _, held in self._limits(y)] + [is_whole(y)] * self.discrete)

    def logpdf(self, *y: Expr) -> Expr:
        (x,) = y
        # Subtracting x * x keeps a missing x missing.
        density = where(all_of([abs(x) < INF, self._possible(x)]), self.log_density(x), -INF - x * x)
        return guarded(density, self.requirements())

    def loglik(self, *y: Expr) -> Expr:
        (x,) = y
        if has_parameters(x):
            possible = self._possible(x)
        else:
            possible = all_of(held for end, held in self._limits(x) if has_parameters(end))
        return guarded(where(possible, self.log_density(x), -INF), self.requirements(), fitting=True)

    def checks(self, *y: Expr) -> Sequence[Check]:
        (x,) = y
        found = data_checks(self.requirements())
        for name, expr in self.given.items():
            if self._spec(name).whole and expr.varies and not has_parameters(expr):
                found.append(Check(is_whole(expr), expr, f"{self.name}'s {name} must be a whole number"))
        held = [held for end, held in self._limits(x) if not has_parameters(end)]
        if held or self.discrete:
            needs = f"{self.name} needs {'whole numbers' if self.discrete else 'values'} {self._range_text()}"
            found.append(Check(all_of(held + [is_whole(x)] * self.discrete), x, needs.rstrip()))
        return found

    def _range_text(self) -> str:
        closed = (True, True) if self.discrete else self.closed
        ends = self.support()
        low, high = (end.payload if end.op is CONSTANT else math.nan for end in ends)
        parts = [describe_range(low, high, closed)]
        for end, sign, allowed, side in zip(ends, "><", closed, ("lower", "upper")):
            if end.op is not CONSTANT and not has_parameters(end):
                name = next((name for name, expr in self.given.items() if expr is end), f"{side} end")
                parts.append(f"{sign}{'=' * allowed} its {name}")
        return " and ".join(filter(None, parts))

    def _tail(self, formula: Callable[[Expr], Expr], y: Expr, before: float, after: float) -> Expr:
        low, high = self.support()
        y = floor(y) if self.discrete else y
        if self.discrete and y is low:  # a hurdle's whole tail is one mass
            mass = self.log_density(y)
            inner = where(y >= high, after, log1mexp(mass) if after else mass)
        else:
            inner = where(y >= high, after, formula(y))
        return guarded(where(y < low if self.discrete else y <= low, before, inner), self.requirements())

    def logcdf(self, y: Expr) -> Expr:
        return self._tail(self.log_below, as_expr(y), -math.inf, 0)

    def logsf(self, y: Expr) -> Expr:
        return self._tail(self.log_above, as_expr(y), 0, -math.inf)

    def quantile(self, q: Array, values: Values) -> Array:
        q = np.asarray(q, dtype=np.float64)
        with np.errstate(all="ignore"):
            y = self.invert(q, lambda expr: evaluate([expr], values)[0])
        if y is None:
            return derived.invert_tails(self, q, values)
        low, high, valid = evaluate([*self.support(), guarded(ONE, self.requirements())], values)
        y = np.where(q == 0, low, np.where(q == 1, high, np.clip(y, low, high)))
        return np.where((q >= 0) & (q <= 1), y * valid, np.nan)

    def draw(self, rng: np.random.Generator, values: Values, shape: Shape) -> tuple[Array, ...]:
        refuse_invalid(self.requirements(), values)
        try:
            y = self.sample(rng, shape, lambda expr: evaluate([expr], values)[0])
        except ValueError as error:
            raise ModelError(f"Cannot draw from {self.name} at these values: {error}.") from error
        if y is None:
            y = self.quantile(derived.uniforms(rng, shape), values)
        if not self.discrete and not all(self.closed):
            # A draw can round onto an end that the support leaves out, as a gamma's of tiny shape does.
            low, high = evaluate(self.support(), values)
            y = np.where(np.isinf(y), y, np.clip(y, np.nextafter(low, high), np.nextafter(high, low)))
        return (np.asarray(y, dtype=np.float64),)

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        free = [name for name, expr in self.given.items() if evidence.known(expr) is None]
        if not free:
            return ()
        with np.errstate(all="ignore"):
            start = self.start(Rows(evidence))
        return [Target(self.given[name], start[name], evidence.weights) for name in free if name in start]

    def _matches(self, peaks: Peaks, link_of: LinkOf) -> bool:
        links = {name: link for name, expr in self.given.items() if (link := link_of(expr)) != "known"}
        return share_no_parameter(([self.given[name]] for name in links), link_of) and any(
            all(
                name in case
                and (link in case[name].split() or (link != "other" and not self.given[name].varies))
                for name, link in links.items()
            )
            for case in peaks
        )

    def single_peak(self, link_of: LinkOf) -> bool:
        return self._matches(self.peaks, link_of)

    def single_peak_when(self, loss: Loss, link_of: LinkOf) -> bool:
        return self._matches(self.censored_peaks if loss == "censored" else self.truncated_peaks, link_of)

    def ends(self) -> Sequence[Edge]:
        if self.discrete:
            return ()
        return [
            Edge(end, power, upper, may_spike(power))
            for end, power, upper in zip(self.support(), map(as_expr, self.end_powers()), (False, True))
            if abs(end) is not INF
        ]
