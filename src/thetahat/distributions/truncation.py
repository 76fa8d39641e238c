"""Laws that are another law cut to a range, or moved along the line."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.arguments import all_of, as_law, as_number, bind, is_whole
from thetahat.distributions.base import Distribution, LinkOf, Loss, has_parameters
from thetahat.distributions.combinator import Combinator, density, guess_from
from thetahat.distributions.derived import uniforms
from thetahat.distributions.facts import Check, Edge, Evidence, Requirement, Target
from thetahat.distributions.formulas import larger, smaller
from thetahat.distributions.registry import register
from thetahat.distributions.rows import Rows
from thetahat.errors import ModelError
from thetahat.graph import CONSTANT, INF, ONE, ZERO, Expr, Values, evaluate
from thetahat.graph.ops import exp, floor, where

_RARE = 0.1  # with less mass than this left, inverting the tails is quicker than rejecting draws


@register
class Truncated(Combinator):
    """The law of X given low <= X <= high."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = bind(self.name, ["D, low=", "D, high=", "D, low=, high="], args, kwargs)
        law = as_law(bound["D"], "Truncated's first argument")
        self.low = as_number(bound.get("low", -INF), "Truncated's low")
        self.high = as_number(bound.get("high", INF), "Truncated's high")
        span = Requirement(self.high - self.low, 0, math.inf, "Truncated's high - low", (law.discrete, False))
        super().__init__([law], [] if self.low is -INF or self.high is INF else [span])
        self.log_mass = law.log_between(self.low, self.high, inclusive=ONE)
        first, last = self.support()
        if self.log_mass is -INF or (first > last if self.discrete or self.mixed else first >= last) is ONE:
            raise ModelError(f"Truncated's range leaves {law.name} no possible value.")

    def _limits(self, y: Expr) -> list[tuple[Expr, Expr]]:
        sides = ((self.low, y >= self.low), (self.high, y <= self.high))
        return [(end, held) for end, held in sides if abs(end) is not INF]

    def _log_density(self, *y: Expr, fitting: bool) -> Expr:
        (x,) = y
        unchecked = (held for end, held in self._limits(x) if not fitting or has_parameters(x - end))
        inner = where(all_of(unchecked), density(self.law, x, fitting), -INF - x * x)
        return inner - where(self.log_mass > -INF, self.log_mass, math.nan)

    def _log_between(self, low: Expr, high: Expr, inclusive: Expr) -> Expr:
        inclusive = where(low < self.low, ONE, inclusive)
        return (
            self.law.log_between(larger(low, self.low), smaller(high, self.high), inclusive) - self.log_mass
        )

    def _checks(self, *y: Expr) -> Sequence[Check]:
        (x,) = y
        checks = []
        for end, held in self._limits(x):
            if not has_parameters(end):
                sign, side = (">=", "low") if end is self.low else ("<=", "high")
                value = f"{end.payload:.15g}" if end.op is CONSTANT else f"its {side}"
                checks.append(Check(held, x, f"Truncated needs values {sign} {value}"))
        return [*checks, *self.law.checks(x)]

    def support(self) -> tuple[Expr, Expr]:
        first, last = self.law.support()
        low, high = (-floor(-self.low), floor(self.high)) if self.discrete else (self.low, self.high)
        return larger(first, low), smaller(last, high)

    def mean(self) -> Expr:
        return self.moment_between(-INF, INF, ZERO)

    def moment_between(self, low: Expr, high: Expr, log_mass: Expr) -> Expr:
        return self.law.moment_between(
            larger(low, self.low), smaller(high, self.high), log_mass + self.log_mass
        )

    def draw(self, rng: np.random.Generator, values: Values, shape: tuple[int, ...]) -> tuple[Array, ...]:
        (y,) = self.law.draw(rng, values, shape)
        low, high, log_mass = evaluate([self.low, self.high, self.log_mass], values)
        if not np.all(log_mass > -np.inf):
            raise ModelError("Cannot draw: Truncated's range has no probability at these values.")
        if np.min(log_mass, initial=0) < math.log(_RARE):
            return (self.quantile(uniforms(rng, shape), values),)
        while (outside := (y < low) | (y > high)).any():
            y = np.where(outside, self.law.draw(rng, values, shape)[0], y)
        return (y,)

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        targets = list(guess_from(self.law, evidence, evidence.y[0], evidence.weights))
        for end, side in ((self.low, 1), (self.high, -1)):
            if evidence.known(end) is None:
                targets.append(
                    Target(end, side * Rows(evidence).below(side * evidence.y[0]), evidence.weights)
                )
        return targets

    def single_peak(self, link_of: LinkOf) -> bool:
        fixed = link_of(self.low) == link_of(self.high) == "known"
        return fixed and self.law.single_peak_when("truncated", link_of)

    def single_peak_when(self, loss: Loss, link_of: LinkOf) -> bool:
        return loss == "truncated" and self.single_peak(link_of)

    def ends(self) -> Sequence[Edge]:
        if self.discrete:
            return ()
        cuts = [Edge(end, ONE, upper=end is self.high) for end, _ in self._limits(ZERO)]
        return [*cuts, *self.law.ends()]

    def shares(self, *y: Expr) -> Sequence[tuple[Expr, Distribution]]:
        return self.law.shares(*y)


@register
class Shifted(Combinator):
    """The law of X + by."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = bind(self.name, ["D, by"], args, kwargs)
        self.by = as_number(bound["by"], "Shifted's by")
        law = as_law(bound["D"], "Shifted's first argument")
        super().__init__([law], [Requirement(self.by, -math.inf, math.inf, "Shifted's by")])
        if self.discrete and is_whole(self.by) is ZERO:
            raise ModelError(f"{law.name} is discrete, so it can be shifted only by a whole number.")

    def whole_arguments(self) -> Sequence[Expr]:
        return [*super().whole_arguments(), *[self.by] * self.discrete]

    def _moved(self, x: Expr, by: Expr) -> Expr:
        return x if abs(x) is INF else x + by

    def _log_density(self, *y: Expr, fitting: bool) -> Expr:
        return density(self.law, y[0] - self.by, fitting)

    def _log_between(self, low: Expr, high: Expr, inclusive: Expr) -> Expr:
        return self.law.log_between(self._moved(low, -self.by), self._moved(high, -self.by), inclusive)

    def _checks(self, *y: Expr) -> Sequence[Check]:
        x = y[0] - self.by
        shift = f"{self.by.payload:.15g}" if self.by.op is CONSTANT else "the shift"
        checks = [
            Check(check.holds, y[0], f"{check.needs} once {shift} is subtracted")
            if check.subject is x
            else check
            for check in self.law.checks(x)
            if not (check.subject is x and has_parameters(self.by))
        ]
        if self.discrete and self.by.varies and not has_parameters(self.by):
            checks.append(Check(is_whole(self.by), self.by, "A discrete law's shift must be a whole number"))
        return checks

    def support(self) -> tuple[Expr, Expr]:
        low, high = self.law.support()
        return self._moved(low, self.by), self._moved(high, self.by)

    def mean(self) -> Expr:
        return self.law.mean() + self.by

    def moment_between(self, low: Expr, high: Expr, log_mass: Expr) -> Expr:
        inner = self.law.moment_between(self._moved(low, -self.by), self._moved(high, -self.by), log_mass)
        return inner + self.by * exp(self.log_between(low, high, inclusive=ONE) - log_mass)

    def quantile(self, q: Array, values: Values) -> Array:
        return self.law.quantile(q, values) + evaluate([self.by], values)[0]

    def draw(self, rng: np.random.Generator, values: Values, shape: tuple[int, ...]) -> tuple[Array, ...]:
        return (self.law.draw(rng, values, shape)[0] + evaluate([self.by], values)[0],)

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        y, targets = evidence.y[0], []
        if (by := evidence.known(self.by)) is None:
            by, threshold = self._shift_start(Rows(evidence))
            targets.append(Target(self.by, y if self.by.varies and not threshold else by, evidence.weights))
        return [*targets, *guess_from(self.law, evidence, y - by, evidence.weights)]

    def _shift_start(self, rows: Rows) -> tuple[Array, bool]:
        """Return a shift that brings every row inside the support, and whether that has an end."""
        low, high = self.law.support()
        if low is -INF and high is INF:
            return rows.quantile(rows.y, 0.5), False
        first, last = (rows.given(end, np.array(usual)) for end, usual in ((low, 0.0), (high, np.inf)))
        if low is -INF:
            return -rows.below(np.where(np.isfinite(last), last, 0) - rows.y), True
        # Between two ends, the rows are kept at least as far from the upper as from the lower.
        centred = (
            (rows.y - last).max(axis=1, keepdims=True) + (rows.y - first).min(axis=1, keepdims=True)
        ) / 2
        by = np.maximum(rows.below(rows.y - first), centred)
        return np.floor(by) if self.discrete else by, True

    def single_peak(self, link_of: LinkOf) -> bool:
        return link_of(self.by) == "known" and self.law.single_peak(link_of)

    def single_peak_when(self, loss: Loss, link_of: LinkOf) -> bool:
        return link_of(self.by) == "known" and self.law.single_peak_when(loss, link_of)

    def ends(self) -> Sequence[Edge]:
        return [replace(edge, end=edge.end + self.by) for edge in self.law.ends()]

    def accuracy(self, *y: Expr) -> Expr | None:
        return self.law.accuracy(y[0] - self.by)

    def contrasts(self, *y: Expr) -> Sequence[Expr]:
        return self.law.contrasts(y[0] - self.by)

    def cells(self) -> Sequence[Expr]:
        return self.law.cells()

    def shares(self, *y: Expr) -> Sequence[tuple[Expr, Distribution]]:
        return self.law.shares(y[0] - self.by)
