"""Laws that draw each row from one of several others, or else give a zero."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.arguments import (
    as_law,
    as_list,
    as_number,
    bind,
    refuse_invalid,
    share_no_parameter,
)
from thetahat.distributions.base import Distribution, LinkOf, has_parameters
from thetahat.distributions.combinator import (
    Combinator,
    allows,
    checks_unless,
    density,
    guess_from,
)
from thetahat.distributions.counts import Bernoulli
from thetahat.distributions.facts import Check, Evidence, Requirement, Target
from thetahat.distributions.formulas import larger, log_mix, smaller
from thetahat.distributions.registry import register
from thetahat.distributions.rows import Rows
from thetahat.distributions.truncation import Truncated
from thetahat.errors import ModelError
from thetahat.graph import INF, ONE, ZERO, Expr, Values, evaluate
from thetahat.graph.ops import either, equal, exp, log, log1p, times, total, where

_SUM_TOLERANCE = 1e-9


def _probability(expr: Expr, label: str) -> Requirement:
    return Requirement(expr, 0, 1, label, (True, True))


@register
class Mixture(Combinator):
    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = bind(self.name, ["components, weights"], args, kwargs)
        laws = [
            as_law(law, "A Mixture's component", joint=True)
            for law in as_list(bound["components"], "Mixture's components")
        ]
        self.weights = [
            as_number(w, "A Mixture's weight") for w in as_list(bound["weights"], "Mixture's weights")
        ]
        if len(laws) != len(self.weights) or not laws:
            raise ModelError(
                f"Mixture needs one weight for each component, but has {len(self.weights)} for {len(laws)}. "
                "Write Mixture([D1, D2], [w, 1 - w])."
            )
        if len({law.dimension for law in laws}) > 1:
            raise ModelError("Mixture's components must all describe the same number of outcomes.")
        if len({(law.discrete, law.mixed) for law in laws}) > 1:
            raise ModelError(
                "Mixture's components must be all discrete or all continuous, since a mass and a density "
                "cannot be compared. For a mass at zero, use ZeroInflated or Hurdle."
            )
        needs = [_probability(w, f"Mixture's weight {k}") for k, w in enumerate(self.weights, start=1)]
        super().__init__(laws, needs)
        self.dimension = self.law.dimension
        self._require_unit_sum()

    def _require_unit_sum(self) -> None:
        """Try the weights at arbitrary points; weights made of data alone are left to the checks."""
        whole = total(self.weights)
        if has_parameters(whole) or not whole.varies:
            rng = np.random.default_rng(0)
            points = {symbol: rng.random(8) for symbol in sorted(whole.symbols, key=repr)}
            if np.any(np.abs(evaluate([whole], points)[0] - 1) > _SUM_TOLERANCE):
                raise ModelError("Mixture's weights must sum to 1. Write them as in [w1, w2, 1 - w1 - w2].")

    def _densities(self, y: Sequence[Expr], fitting: bool) -> list[Expr]:
        if not fitting:
            return [part.logpdf(*y) for part in self.parts]
        allowed = [allows(part, *y) for part in self.parts]
        alike = len(set(allowed)) == 1
        return [
            where(ONE if alike else held, part.loglik(*y), -INF) for held, part in zip(allowed, self.parts)
        ]

    def _log_density(self, *y: Expr, fitting: bool) -> Expr:
        return log_mix(self.weights, self._densities(y, fitting))

    def _log_between(self, low: Expr, high: Expr, inclusive: Expr) -> Expr:
        return log_mix(self.weights, [part.log_between(low, high, inclusive) for part in self.parts])

    def _checks(self, *y: Expr) -> Sequence[Check]:
        inner = [check for part in self.parts for check in part.checks(*y)]
        checks = [check for check in inner if check.subject not in y]
        if (possible := reduce(either, dict.fromkeys(allows(part, *y) for part in self.parts))) is not ONE:
            needs = ", or ".join(dict.fromkeys(check.needs for check in inner if check.subject in y))
            checks.append(Check(possible, y[0], needs))
        if (whole := total(self.weights)).varies and not has_parameters(whole):
            checks.append(Check(abs(whole - 1) <= _SUM_TOLERANCE, whole, "Mixture's weights must sum to 1"))
        return checks

    def support(self) -> tuple[Expr, Expr]:
        lows, highs = zip(*(part.support() for part in self.parts))
        return reduce(smaller, lows), reduce(larger, highs)

    def mean(self) -> Expr:
        return total(times(w, part.mean()) for w, part in zip(self.weights, self.parts))

    def moment_between(self, low: Expr, high: Expr, log_mass: Expr) -> Expr:
        return total(
            times(w, part.moment_between(low, high, log_mass)) for w, part in zip(self.weights, self.parts)
        )

    def draw(self, rng: np.random.Generator, values: Values, shape: tuple[int, ...]) -> tuple[Array, ...]:
        refuse_invalid(self.needs, values)
        left, y = rng.random(shape), np.zeros((self.dimension, *shape))
        for w, part in zip(evaluate(self.weights, values), self.parts):
            y = np.where(left >= 0, part.draw(rng, values, shape), y)
            left = left - w
        return tuple(y)

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        rows, count = Rows(evidence), len(self.parts)
        groups, margin = _split(rows, count), 0.25 / rows.y.shape[1]
        targets: list[Target] = []
        for k, (w, part) in enumerate(zip(self.weights, self.parts)):
            member = 1.0 * (groups == k)
            weights = evidence.weights * member
            if self.dimension == 1:
                targets += guess_from(part, evidence, rows.y, weights)
            else:  # a trace of the other rows keeps a small group's covariance regular
                targets += part.guess(replace(evidence, weights=weights + margin * evidence.weights))
            if evidence.known(w) is None:
                # Halfway to equal weights, since a small group says little about its share.
                share = (rows.mean(member) + margin + 1 / count) / (2 + count * margin)
                targets.append(Target(w, share, evidence.weights))
        return targets

    def shares(self, *y: Expr) -> Sequence[tuple[Expr, Distribution]]:
        logs = self._densities(y, fitting=True)
        whole = log_mix(self.weights, logs)
        return [
            (times(times(w, exp(term - whole)), inner), law)
            for w, term, part in zip(self.weights, logs, self.parts)
            for inner, law in part.shares(*y) or [(ONE, part)]
        ]

    def width(self) -> None:
        return None


def _split(rows: Rows, count: int) -> np.ndarray:
    """Return each row's component: by equal quantiles in order, or at random in the views that vary."""
    weights, vary, rng = rows.evidence.weights, rows.evidence.vary[:, None], rows.evidence.rng
    views = np.arange(len(weights))[:, None]
    key, cuts, order = rows.y, np.arange(1, count) / count + 0 * views, np.arange(count) + 0 * views
    if vary.any():
        if len(outcomes := rows.evidence.y) > 1:  # each view cuts across a direction of its own
            slant = sum(rng.standard_normal(vary.shape) * y / rows.sd(y, rows.mean(y)) for y in outcomes)
            key = np.where(vary, slant, key)
        # Some views part narrow from wide components, rather than low from high ones.
        key = np.where(vary & (rng.random(vary.shape) < 0.3), np.abs(key - rows.quantile(key, 0.5)), key)
        cuts = np.where(vary, rng.random(cuts.shape), cuts)
        order = np.where(vary, rng.permuted(order, axis=1), order)
    ranking = np.argsort(key, axis=1)
    ranked = weights[views, ranking]
    position = np.empty(ranked.shape)
    position[views, ranking] = (np.cumsum(ranked, axis=1) - ranked / 2) / rows.total
    return np.take_along_axis(order, (position[:, :, None] > cuts[:, None, :]).sum(axis=2), axis=1)


class WithZeros(Combinator):
    """Gives 0 with probability `p_zero`, and otherwise a draw from `law`."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = bind(self.name, ["D, p_zero"], args, kwargs)
        self.p_zero = as_number(bound["p_zero"], f"{self.name}'s p_zero")
        law = as_law(bound["D"], f"{self.name}'s first argument")
        if law.mixed:
            raise ModelError(
                f"{self.name} needs a discrete or a continuous law, but this {law.name} is partly both."
            )
        super().__init__([self._otherwise(law)], [_probability(self.p_zero, f"{self.name}'s p_zero")])
        self.mixed = not law.discrete

    def _otherwise(self, law: Distribution) -> Distribution:
        return law

    def _overlaps(self) -> bool:
        """Say whether the other law can give a zero too."""
        return self.discrete and (self.law.support()[0] > 0) is not ONE

    def _log_density(self, *y: Expr, fitting: bool) -> Expr:
        (x,), p = y, self.p_zero
        other = density(self.law, x, fitting)
        if self._overlaps():
            at_zero = where(allows(self.law, ZERO), other, -INF)
            return where(equal(x, 0), log_mix([p, 1 - p], [ZERO, at_zero]), log1p(-p) + other)
        return where(equal(x, 0), log(p), log1p(-p) + other)

    def _log_between(self, low: Expr, high: Expr, inclusive: Expr) -> Expr:
        holds_zero = where(inclusive, low <= 0, low < 0) & (high >= 0)
        logs = [where(holds_zero, 0, -INF), self.law.log_between(low, high, inclusive)]
        return log_mix([self.p_zero, 1 - self.p_zero], logs)

    def _checks(self, *y: Expr) -> Sequence[Check]:
        return checks_unless(equal(y[0], 0), self.law, y[0], "" if self._overlaps() else ", or else 0")

    def support(self) -> tuple[Expr, Expr]:
        low, high = self.law.support()
        return smaller(low, ZERO), larger(high, ZERO)

    def mean(self) -> Expr:
        return times(1 - self.p_zero, self.law.mean())

    def moment_between(self, low: Expr, high: Expr, log_mass: Expr) -> Expr:
        return times(1 - self.p_zero, self.law.moment_between(low, high, log_mass))

    def draw(self, rng: np.random.Generator, values: Values, shape: tuple[int, ...]) -> tuple[Array, ...]:
        refuse_invalid(self.needs, values)
        (y,) = self.law.draw(rng, values, shape)
        return (np.where(rng.random(shape) < evaluate([self.p_zero], values)[0], 0.0, y),)

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        (y,) = evidence.y
        extra = (y == 0) * (Rows(evidence).varied(0.5, 0.05, 0.95) if self._overlaps() else 1.0)
        return [
            *Bernoulli(self.p_zero).guess(replace(evidence, y=(extra,))),
            *guess_from(self.law, evidence, y, evidence.weights * (1 - extra)),
        ]

    def shares(self, *y: Expr) -> Sequence[tuple[Expr, Distribution]]:
        (x,) = y
        through = exp(log1p(-self.p_zero) + self.law.logpdf(x) - self.logpdf(x)) if self._overlaps() else ZERO
        return [(times(where(equal(x, 0), through, 1), share), law) for share, law in self.law.shares(x)]

    def single_peak(self, link_of: LinkOf) -> bool:
        # With no overlap the likelihood is a product of two, which are free to peak apart.
        return (
            not self._overlaps()
            and Bernoulli(self.p_zero).single_peak(link_of)
            and self.law.single_peak(link_of)
            and share_no_parameter([[self.p_zero], [need.expr for need in self.law.requirements()]], link_of)
        )


@register
class ZeroInflated(WithZeros):
    """Adds zeros to those that D gives."""


@register
class Hurdle(WithZeros):
    """P(0) = p_zero, and the other rows follow D given that it is positive."""

    def _otherwise(self, law: Distribution) -> Distribution:
        least = ONE if law.discrete else ZERO
        return law if (law.support()[0] >= least) is ONE else Truncated(law, low=least)
