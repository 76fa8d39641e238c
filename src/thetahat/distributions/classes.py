"""Families whose outcome is one of K classes, observed as its position 0, ..., K - 1."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np
from scipy import special

from thetahat.arrays import Array
from thetahat.distributions.arguments import as_list, as_number, bind, validate
from thetahat.distributions.base import LinkOf
from thetahat.distributions.facts import Requirement
from thetahat.distributions.family import At, Family, Start
from thetahat.distributions.formulas import log_difference, peak_of
from thetahat.distributions.rows import Rows
from thetahat.errors import ModelError
from thetahat.graph import INF, ONE, ZERO, Expr, Op, constant
from thetahat.graph.ops import exp, log, log1mexp, log_logistic, log_normcdf, select, total, where


class Classes(Family, abstract=True):
    discrete = True
    ordered: ClassVar[bool]
    classes: int

    def _list(self, value: object, name: str, least: int) -> list[Expr]:
        """Return a list argument's entries, each of which is an argument of its own."""
        label = f"{self.name}'s {name}"
        entries = [as_number(entry, f"Each of {label}") for entry in as_list(value, label)]
        if len(entries) < least:
            raise ModelError(f"{label} must have at least {least} entr{'ies' if least > 1 else 'y'}.")
        self.given |= {f"{name}[{k}]": entry for k, entry in enumerate(entries)}
        return entries

    def support(self) -> tuple[Expr, Expr]:
        return ZERO, constant(self.classes - 1)

    def cells(self) -> Sequence[Expr]:
        return [self.log_density(constant(k)) for k in range(self.classes)]

    def mean(self) -> Expr:
        return total(k * exp(cell) for k, cell in enumerate(self.cells()) if k)

    def invert(self, q: Array, at: At) -> Array:
        steps = [at(self.log_below(constant(k))) for k in range(self.classes - 1)]
        return np.asarray(sum(np.log(q) - 1e-14 > step for step in steps), dtype=np.float64)

    def _shares(self, rows: Rows) -> list[Array]:
        """Return each class's share of the rows, kept from 0."""
        margin = 0.25 / rows.y.shape[1]
        return [
            (rows.mean(1.0 * (rows.y == k)) + margin) / (1 + self.classes * margin)
            for k in range(self.classes)
        ]


def _log_total(logs: Sequence[Expr]) -> tuple[Expr, Expr]:
    """Return the log of the sum of exp(logs) in two parts: the largest, and what the rest add."""
    peak = peak_of(logs)
    return peak, log(total(exp(term - peak) for term in logs))


class Categorical(Classes):
    ordered = False

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.given = {}
        self.logits = self._list(bind(self.name, ["logits="], args, kwargs)["logits"], "logits", 2)
        self.classes = len(self.logits)
        validate(self.requirements())

    def _log_share(self, logit: Expr) -> Expr:
        peak, rest = _log_total(self.logits)
        return (logit - peak) - rest

    def log_density(self, y: Expr) -> Expr:
        return self._log_share(select(y, *self.logits))

    def log_below(self, y: Expr) -> Expr:
        heads = [total(_log_total(self.logits[:k])) for k in range(1, self.classes)]
        return self._log_share(select(y, *heads))

    def log_above(self, y: Expr) -> Expr:
        tails = [total(_log_total(self.logits[k:])) for k in range(1, self.classes)]
        return self._log_share(select(y, *tails))

    def start(self, rows: Rows) -> Start:
        logs = [np.log(share) for share in self._shares(rows)]
        return dict(zip(self.given, _anchored(rows, self.logits, logs, -logs[0])))

    def single_peak(self, link_of: LinkOf) -> bool:
        return all(link_of(logit) in ("known", "scalar", "identity") for logit in self.logits)

    def contrasts(self, *y: Expr) -> Sequence[Expr]:
        own = select(y[0], *self.logits)
        return [own - logit for logit in self.logits]


def _anchored(rows: Rows, exprs: Sequence[Expr], values: list[Array], shift: Array) -> list[Array]:
    """Move values that matter only up to a constant to match the first known one, or else by `shift`."""
    for expr, value in zip(exprs, values):
        if (known := rows.known(expr)) is not None:
            shift = rows.mean(known + 0 * rows.y) - value
            break
    return [value + shift for value in values]


class Ordered(Classes, abstract=True):
    """P(Y <= k) = F(cutpoints[k] - eta), for a symmetric F."""

    ordered = True
    _log_link: ClassVar[Op]
    _inverse_link: ClassVar[np.ufunc]

    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = bind(self.name, ["eta, cutpoints"], args, kwargs)
        self.eta = as_number(bound["eta"], f"{self.name}'s eta")
        self.given = {"eta": self.eta}
        self.cutpoints = self._list(bound["cutpoints"], "cutpoints", 1)
        self.classes = len(self.cutpoints) + 1
        validate(self.requirements())

    def _gaps(self) -> list[Expr]:
        return [after - before for before, after in pairwise(self.cutpoints)]

    def requirements(self) -> Sequence[Requirement]:
        return [
            *super().requirements(),
            *(
                Requirement(gap, 0, math.inf, f"the rise from {self.name}'s cutpoint {k} to cutpoint {k + 1}")
                for k, gap in enumerate(self._gaps(), start=1)
            ),
        ]

    def _margins(self, y: Expr, absent: Expr) -> tuple[Expr, Expr]:
        """Return how far eta is under the class's upper cutpoint, and over its lower one."""
        under = select(y, *self.cutpoints, ZERO) - self.eta
        over = self.eta - select(y, ZERO, *self.cutpoints)
        return where(y < self.classes - 1, under, absent), where(y > 0, over, absent)

    def log_below(self, y: Expr) -> Expr:
        return self._log_link(select(y, *self.cutpoints) - self.eta)

    def log_above(self, y: Expr) -> Expr:
        return self._log_link(self.eta - select(y, *self.cutpoints))

    def start(self, rows: Rows) -> Start:
        # Eta is placed like one more cutpoint, at 0.
        below = np.cumsum(self._shares(rows)[:-1], axis=0)
        places = [0 * rows.total, *self._inverse_link(below)]
        return dict(zip(self.given, _anchored(rows, list(self.given.values()), places, places[0])))

    def single_peak(self, link_of: LinkOf) -> bool:
        return all(link_of(expr) in ("known", "scalar", "identity") for expr in self.given.values())

    def contrasts(self, *y: Expr) -> Sequence[Expr]:
        return self._margins(y[0], absent=ONE)


class OrderedLogit(Ordered):
    _log_link = log_logistic
    _inverse_link = special.logit

    def log_density(self, y: Expr) -> Expr:
        # The difference of two logistic functions factors, so that nothing cancels.
        under, over = self._margins(y, absent=INF)
        gap = select(y, ZERO, *(log1mexp(-gap) for gap in self._gaps()), ZERO)
        return log_logistic(under) + log_logistic(over) + gap


class OrderedProbit(Ordered):
    _log_link = log_normcdf
    _inverse_link = special.ndtri

    def log_density(self, y: Expr) -> Expr:
        under, over = self._margins(y, absent=INF)
        lower = under < over  # whether the class lies more in the lower tail
        near, far = where(lower, under, over), where(lower, over, under)
        return log_difference(log_normcdf(near), log_normcdf(-far))
