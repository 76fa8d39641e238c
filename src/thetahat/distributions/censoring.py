"""Outcomes that are known only to lie beyond a value, or between two."""

from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.arguments import all_of, as_law, as_number, bind
from thetahat.distributions.base import Distribution, LinkOf, has_parameters
from thetahat.distributions.combinator import Combinator, checks_unless, density, guess_from
from thetahat.distributions.facts import Check, Edge, Evidence, Target
from thetahat.distributions.registry import register
from thetahat.distributions.truncation import Truncated
from thetahat.errors import ModelError
from thetahat.graph import CONSTANT, INF, ONE, ZERO, Expr, Values
from thetahat.graph.ops import equal, floor, is_missing, where


class Coarsened(Combinator):
    """A law of which only a part of each outcome is seen, by a rule that the model does not state."""

    def _refusal(self, what: str) -> ModelError:
        return ModelError(
            f"{self.name}({self.law.name}(...)) has no {what}, as the model does not say how rows come to be "
            f"censored. Use {self.law.name}(...) itself for the underlying outcome."
        )

    def _log_between(self, low: Expr, high: Expr, inclusive: Expr) -> Expr:
        raise self._refusal("distribution function")

    def quantile(self, q: Array, values: Values) -> Array:
        raise self._refusal("quantiles")

    def draw(self, rng: np.random.Generator, values: Values, shape: tuple[int, ...]) -> tuple[Array, ...]:
        raise self._refusal("draws")

    def mean(self) -> Expr:
        return self.law.mean()

    def single_peak(self, link_of: LinkOf) -> bool:
        return self.law.single_peak_when("censored", link_of)

    def uncensored(self) -> Distribution:
        return self.law

    def _reaches_down_to(self, high: Expr) -> Expr:
        """Return the condition that X <= high is possible, as far as the data alone can tell."""
        first = self.law.support()[0]
        if has_parameters(first) or self.angles():
            return ONE
        return high >= first if self.discrete or self.mixed else high > first

    def _reaches_up_to(self, low: Expr, inclusive: bool) -> Expr:
        last = self.law.support()[1]
        if has_parameters(last) or self.angles():
            return ONE
        return low <= last if inclusive and (self.discrete or self.mixed) else low < last


@register
class Censored(Coarsened):
    """Where `left` holds, X <= y was seen; where `right` holds, X >= y; elsewhere X = y."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = bind(self.name, ["D, left=", "D, right=", "D, left=, right="], args, kwargs)
        super().__init__([as_law(bound["D"], "Censored's first argument")])
        self.left = as_number(bound.get("left", ZERO), "Censored's left")
        self.right = as_number(bound.get("right", ZERO), "Censored's right")
        for side, flag in (("left", self.left), ("right", self.right)):
            # A 0 would mark no row, and is far likelier to be the limit of a Tobit model.
            if side in bound and flag.op is CONSTANT and flag is not ONE:
                raise ModelError(
                    f"Censored's {side} is a condition that marks the censored rows, not a limit: "
                    f"write, say, {side}=y {'<=' if side == 'left' else '>='} {flag.payload:.15g}."
                )

    def _log_density(self, *y: Expr, fitting: bool) -> Expr:
        (x,) = y
        result = density(self.law, x, fitting)
        if self.right is not ZERO:
            result = where(self.right, self.law.log_between(x, INF, inclusive=ONE), result)
        return result if self.left is ZERO else where(self.left, self.law.logcdf(x), result)

    def _checks(self, *y: Expr) -> Sequence[Check]:
        (x,) = y
        checks = []
        for side, flag, possible in (
            ("left", self.left, self._reaches_down_to(x)),
            ("right", self.right, self._reaches_up_to(x, inclusive=True)),
        ):
            if flag is not ZERO:
                needs = f"{self.law.name} needs a {side}-censored value to leave some of its support"
                checks += [
                    Check(~flag | equal(flag, 1), flag, f"Censored's {side} must be a condition, or 0 and 1"),
                    Check(~flag | possible, x, needs),
                ]
        if (both := self.left & self.right) is not ZERO:
            checks.append(Check(~both, x, "Censored needs each row to be censored on one side at most"))
        if isinstance(self.law, Truncated) and not has_parameters(entry := self.law.low):
            needs = "With late entry, no row can be censored before its Truncated low"
            checks.append(Check(~self.right | (x >= entry), x, needs))
        return [*checks, *checks_unless(self.left | self.right, self.law, x)]

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        return guess_from(self.law, evidence, evidence.y[0], evidence.weights)

    def ends(self) -> Sequence[Edge]:
        return self.law.ends()

    def shares(self, *y: Expr) -> Sequence[tuple[Expr, Distribution]]:
        """Return the shares as if every row were exact."""
        return self.law.shares(*y)


@register
class Interval(Coarsened):
    """The pair (lo, hi) says that lo < X <= hi. A missing or infinite end is open, and lo = hi is exact."""

    dimension = 2

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__([as_law(bind(self.name, ["D"], args, kwargs)["D"], "Interval's argument")])

    @staticmethod
    def _ends(low: Expr, high: Expr) -> tuple[Expr, Expr]:
        return where(is_missing(low), -INF, low), where(is_missing(high), INF, high)

    def _log_density(self, *y: Expr, fitting: bool) -> Expr:
        low, high = self._ends(*y)
        return where(equal(low, high), density(self.law, high, fitting), self.law.log_between(low, high))

    def _checks(self, *y: Expr) -> Sequence[Check]:
        low, high = self._ends(*y)
        exact = equal(y[0], y[1])
        possible = [self._reaches_down_to(high), self._reaches_up_to(low, inclusive=False)]
        possible += [floor(low) < floor(high)] * self.discrete
        return [
            Check(low <= high, y[0], "Interval needs each lower end to be at most its upper end"),
            Check((low < INF) & (high > -INF), y[0], "Interval needs each interval to hold a finite value"),
            Check(exact | all_of(possible), y[1], f"{self.law.name} needs each interval to meet its support"),
            *checks_unless(~exact, self.law, y[1], " where both ends are equal"),
        ]

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        low, high = evidence.y
        first, last = (evidence.known(end) for end in self.law.support())
        if not self.angles():
            low = low if first is None else np.fmax(low, first)
            high = high if last is None else np.fmin(high, last)
        with np.errstate(invalid="ignore"):
            beyond = np.floor(low) + 1 if self.discrete else low
            y = np.where(np.isfinite(high), np.where(np.isfinite(low), (low + high) / 2, high), beyond)
        return guess_from(self.law, evidence, np.ceil(y) if self.discrete else y, evidence.weights)

    def accuracy(self, *y: Expr) -> Expr | None:
        low, high = self._ends(*y)
        return self.law.accuracy(where(high < INF, high, where(low > -INF, low, 0)))
