"""What the laws built from other laws have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.arguments import all_of, data_checks, guarded, validate
from thetahat.distributions.base import Distribution
from thetahat.distributions.derived import invert_tails
from thetahat.distributions.facts import Check, Evidence, Requirement, Target
from thetahat.graph import INF, ZERO, Expr, Values, as_expr
from thetahat.graph.ops import total


class Combinator(Distribution):
    """A law built on the laws in `parts`, whose own arguments must meet `needs`."""

    def __init__(self, parts: Sequence[Distribution], needs: Sequence[Requirement] = ()) -> None:
        validate(needs)
        self.parts, self.needs = tuple(parts), tuple(needs)
        self.law = parts[0]
        self.discrete, self.mixed = self.law.discrete, self.law.mixed

    @abstractmethod
    def _log_density(self, *y: Expr, fitting: bool) -> Expr:
        """Return the log density for valid arguments of its own; while `fitting`, y has passed the checks."""

    @abstractmethod
    def _log_between(self, low: Expr, high: Expr, inclusive: Expr) -> Expr:
        """Return `log_between` for valid arguments of its own."""

    @abstractmethod
    def _checks(self, *y: Expr) -> Sequence[Check]:
        """Return the checks on y, and those of the parts."""

    def logpdf(self, *y: Expr) -> Expr:
        return guarded(self._log_density(*y, fitting=False), self.requirements())

    def loglik(self, *y: Expr) -> Expr:
        return guarded(self._log_density(*y, fitting=True), self.requirements(), fitting=True)

    def log_between(self, low: Expr, high: Expr, inclusive: Expr = ZERO) -> Expr:
        return guarded(self._log_between(low, high, inclusive), self.requirements())

    def logcdf(self, y: Expr) -> Expr:
        return self.log_between(-INF, as_expr(y))

    def logsf(self, y: Expr) -> Expr:
        return self.log_between(as_expr(y), INF)

    def requirements(self) -> Sequence[Requirement]:
        return [*self.needs, *(need for part in self.parts for need in part.requirements())]

    def checks(self, *y: Expr) -> Sequence[Check]:
        return [*data_checks(self.needs), *self._checks(*y)]

    def support(self) -> tuple[Expr, Expr]:
        return self.law.support()

    def quantile(self, q: Array, values: Values) -> Array:
        return invert_tails(self, q, values)

    def accuracy(self, *y: Expr) -> Expr | None:
        errors = [error for part in self.parts if (error := part.accuracy(*y)) is not None]
        return total(errors) if errors else None

    def width(self) -> Expr | None:
        return self.law.width()

    def spread(self) -> Expr:
        return total(part.spread() for part in self.parts)

    def whole_arguments(self) -> Sequence[Expr]:
        return [argument for part in self.parts for argument in part.whole_arguments()]

    def angles(self) -> Sequence[Expr]:
        return [angle for part in self.parts for angle in part.angles()]


def density(law: Distribution, y: Expr, fitting: bool) -> Expr:
    return law.loglik(y) if fitting else law.logpdf(y)


def allows(law: Distribution, *y: Expr) -> Expr:
    """Return the condition that y passes a law's checks."""
    return all_of(check.holds for check in law.checks(*y) if check.subject in y)


def checks_unless(excused: Expr, law: Distribution, y: Expr, note: str = "") -> list[Check]:
    """Return a law's checks, of which those on y do not apply in the `excused` rows."""
    return [
        Check(excused | check.holds, y, check.needs + note) if check.subject is y else check
        for check in law.checks(y)
    ]


def guess_from(law: Distribution, evidence: Evidence, y: Array, weights: Array) -> Sequence[Target]:
    """Return a law's guess from those of the weighted rows that it could have produced."""
    low, high = (evidence.known(end) for end in law.support())
    low = np.array(-np.inf) if low is None or law.angles() else low
    high = np.array(np.inf) if high is None or law.angles() else high

    def inside(x: Array) -> np.ndarray:
        return np.isfinite(x) & ((x >= low) & (x <= high) if law.discrete else (x > low) & (x < high))

    usable = inside(y)
    if not usable.all():
        # The others lose their weight, and take a value that spoils neither a log nor a threshold.
        with np.errstate(invalid="ignore"):
            middle = (
                low
                if law.discrete
                else np.where(np.isinf(low), high - 1, np.minimum(low + 1, (low + high) / 2))
            )
        other = np.take_along_axis(y, usable.argmax(axis=1)[:, None], axis=1)
        y = np.where(usable, y, np.where(inside(other), other, np.where(np.isfinite(middle), middle, 0)))
        weights = weights * usable
    for fallback in (evidence.weights * usable, usable, 1.0):
        if not (empty := ~weights.any(axis=1, keepdims=True)).any():
            break
        weights = np.where(empty, fallback, weights)
    return law.guess(replace(evidence, y=(y,), weights=weights))
