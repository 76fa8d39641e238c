"""The sum of two independent outcomes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions import derived
from thetahat.distributions.arguments import all_of, as_law, bind, describe_range, guarded, is_whole
from thetahat.distributions.base import Distribution, has_parameters, may_spike
from thetahat.distributions.combinator import Combinator
from thetahat.distributions.facts import Check, Edge, Evidence, Requirement, Target
from thetahat.distributions.formulas import larger, polynomial, smaller
from thetahat.distributions.landmarks import OUTCOME, finite_ends, inside, landmarks, log_density_at, spreads
from thetahat.distributions.location import Normal
from thetahat.distributions.positive import Exponential
from thetahat.distributions.quadrature import Estimate, Place, choose, in_order, integrate
from thetahat.distributions.registry import register
from thetahat.distributions.rows import Rows
from thetahat.distributions.summation import FEW_TERMS, log_window_sum
from thetahat.errors import ModelError
from thetahat.graph import (
    CONSTANT,
    INF,
    ZERO,
    Expr,
    Values,
    as_expr,
    ops,
    postorder,
    substitute,
)
from thetahat.graph.ops import floor, hold, where

MOST_PARTS = 3  # not counting those with a few values: each multiplies the work by some hundreds
_INSIDE = 2.0**-36
_MILLS_FROM, _MILLS_TERMS = 12, 16  # the first term left out is below 1e-17


def _has_few_values(law: Distribution) -> bool:
    low, high = law.support()
    return law.discrete and (high - low).op is CONSTANT and (high - low).payload < FEW_TERMS


def _without_kinks(expr: Expr) -> Expr:
    """Write abs as a choice: integration smooths it, so the estimator must not take it for a kink."""
    kinks = [node for node in postorder([expr]) if node.op is ops.absolute and has_parameters(node)]
    return substitute([expr], {node: where(node.args[0] < 0, -node.args[0], node.args[0]) for node in kinks})[
        0
    ]


def _log_ex_gaussian(normal: Normal, delay: Exponential, y: Expr) -> Expr:
    """Return the log density of the commonest continuous sum, smooth as either part shrinks to a point."""
    z, ratio = normal.standard(y), normal.scale * delay.rate
    u = ratio - z
    plain = ratio * (0.5 * ratio - z) + ops.log_normcdf(-u) + ops.log(delay.rate)
    # For a large u those terms cancel, and the asymptotic series of u times Mills's ratio takes over.
    terms = [(-1.0) ** k * math.prod(range(1, 2 * k, 2)) for k in range(_MILLS_TERMS)]
    series = ops.log(polynomial(1 / (u * u), terms)) - ops.log1p(-z * (delay.scale / normal.scale))
    return where(u < _MILLS_FROM, plain, normal.log_density(y) + series)


@register
class Sum(Distribution):
    """The law of `first` + `second`. Nested sums are regrouped with the discrete parts outermost."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        given = bind("Sum", ["D1, D2"], args, kwargs)
        laws = [as_law(law, f"Sum's {name}") for name, law in given.items()]
        if mixed := [law.name for law in laws if law.mixed]:
            raise ModelError(
                f"Sum needs parts that are discrete or continuous, but this {mixed[0]} is partly both. "
                "Write a Mixture of the sums with and without it."
            )
        parts = [part for law in laws for part in (law.parts if isinstance(law, Sum) else [law])]
        self.parts: list[Distribution] = sorted(
            parts, key=lambda law: (not law.discrete, not _has_few_values(law))
        )
        if sum(not _has_few_values(part) for part in parts) > MOST_PARTS:
            raise ModelError(
                f"Sum can add at most {MOST_PARTS} laws that are continuous or have many values, as each one "
                "multiplies the work by some hundreds. Merge those whose sum is known, such as two normals."
            )
        self.first = self.parts[0]
        self.second: Distribution = reduce(Sum, self.parts[1:])
        self.discrete = self.second.discrete

    def __repr__(self) -> str:
        return f"Sum({self.first!r}, {self.second!r})"

    def _convolve(
        self, y: Expr, log_second: Callable[[Expr, Expr], Expr], least: Expr, most: Expr
    ) -> Estimate:
        """Total first's density at t times exp(log_second) at y - t, which lies from `least` to `most`."""
        first, second = self.first, self.second
        low, high = first.support()
        marks = landmarks(second) + [end for end in finite_ends(second) if end not in (least, most)]
        finest, widest = spreads(self)
        if first.discrete:

            def log_term(k: Expr) -> Expr:
                return first.logpdf(low + k) + log_second(y - (low + k), ZERO)

            start = ZERO if most is INF else larger(ZERO, -floor(most + low - y))
            stop = floor(high - low if least is -INF else smaller(high - low, y - least - low))
            if _has_few_values(first):
                return Estimate(ops.log_sum_over(stop - start + 1, lambda j: log_term(start + j)), ZERO)
            peaks = [ZERO] + [mark - low for mark in landmarks(first) + [y - mark for mark in marks]]
            if _is_kinked(first) or _is_kinked(second):
                finest = ZERO
            return log_window_sum(log_term, start, stop, peaks, finest, widest)

        def log_f(cut: Place, offset: Expr) -> Expr:
            return log_density_at(first, cut[0], offset) + log_second(cut[1], -offset)

        bottom: Place = (low, y - low)
        top: Place = (high, y - high)
        bottom = bottom if most is INF else choose(y - most > low, (y - most, most), bottom)
        top = top if least is -INF else choose(y - least < high, (y - least, least), top)
        inner = [(mark, y - mark) for mark in landmarks(first)] + [(y - mark, mark) for mark in marks]
        places = [hold(place[0]) for place in inner] or [ZERO]
        widest += larger(ZERO, reduce(larger, places) - reduce(smaller, places))
        found = integrate(log_f, in_order(bottom, inner, top), finest, widest)
        return Estimate(_without_kinks(found.log_value), found.error)

    def _ex_gaussian(self) -> tuple[Normal, Exponential] | None:
        for normal, delay in ((self.first, self.second), (self.second, self.first)):
            if type(normal) is Normal and type(delay) is Exponential:
                return normal, delay
        return None

    def _density(self, y: Expr) -> Estimate:
        second = self.second
        if pair := self._ex_gaussian():
            return Estimate(_log_ex_gaussian(*pair, y), ZERO)
        if self.first.discrete:
            return self._convolve(y, lambda rest, _: second.logpdf(rest), *second.support())
        return self._convolve(y, lambda cut, offset: log_density_at(second, cut, offset), *second.support())

    def _defined(self, y: Expr, value: Expr) -> Expr:
        return guarded(where(ops.is_missing(y), math.nan, value), self.requirements())

    def logpdf(self, *y: Expr) -> Expr:
        (x,) = map(as_expr, y)
        return self._defined(x, where(abs(x) < INF, self._density(x).log_value, -INF))

    def loglik(self, *y: Expr) -> Expr:
        # With an argument exactly at the end of its range, as for a Poisson mean of 0, terms of the sum
        # vanish although their derivatives do not. A step inside, too small to show, keeps them.
        moved: dict[Expr, Expr] = {}
        for need in self.requirements():
            for end, closed, step in zip((need.low, need.high), need.closed, (_INSIDE, -_INSIDE)):
                if closed and has_parameters(need.expr):
                    moved[need.expr] = moved.get(need.expr, need.expr) + step * ops.equal(need.expr, end)
        return guarded(substitute([self._density(*y).log_value], moved)[0], self.requirements(), fitting=True)

    def accuracy(self, *y: Expr) -> Expr | None:
        (x,) = y
        errors = [self._density(x).error, self.second.accuracy(x - (landmarks(self.first) or [ZERO])[0])]
        error = ops.total(error for error in errors if error is not None)
        return None if error is ZERO else error

    def _tail(self, y: Expr, upper: bool) -> Expr:
        low, high = self.second.support()
        tail, reach = (self.second.logsf, (-INF, high)) if upper else (self.second.logcdf, (low, INF))
        if upper and (pair := self._ex_gaussian()):  # the lower tail's closed form cancels
            value = ops.logaddexp(pair[0].log_above(y), _log_ex_gaussian(*pair, y) - ops.log(pair[1].rate))
        else:
            value = self._convolve(y, lambda cut, offset: tail(cut + offset), *reach).log_value
        low, high = self.support()
        before, after = (0, -math.inf) if upper else (-math.inf, 0)
        return self._defined(
            y, where(y >= high, after, where((y < low) | (y <= -INF), before, smaller(ZERO, value)))
        )

    def logcdf(self, y: Expr) -> Expr:
        return self._tail(as_expr(y), upper=False)

    def logsf(self, y: Expr) -> Expr:
        return self._tail(as_expr(y), upper=True)

    def support(self) -> tuple[Expr, Expr]:
        lows, highs = zip(self.first.support(), self.second.support())
        return -INF if -INF in lows else ops.total(lows), INF if INF in highs else ops.total(highs)

    def requirements(self) -> Sequence[Requirement]:
        return [need for part in self.parts for need in part.requirements()]

    def checks(self, *y: Expr) -> Sequence[Check]:
        (x,) = y
        found = [check for part in self.parts for check in part.checks(OUTCOME)]
        found = [check for check in found if OUTCOME not in check.holds.symbols]
        low, high = (open_ if has_parameters(end) else end for end, open_ in zip(self.support(), (-INF, INF)))
        closed = self.first.discrete
        limits = (x >= low, x <= high) if closed else (x > low, x < high)
        held = [limit for limit, end in zip(limits, (low, high)) if abs(end) is not INF]
        if self.discrete and not has_parameters(self.support()[0]):
            held.append(is_whole(x - low))
        if held:
            fixed = low.op is CONSTANT and high.op is CONSTANT
            where_ = (
                describe_range(low.payload, high.payload, (closed, closed))
                if fixed
                else "that its parts reach"
            )
            needs = f"Sum needs {'whole numbers' if self.discrete else 'values'} {where_}"
            found.append(Check(all_of(held), x, needs))
        return found

    def mean(self) -> Expr:
        return self.first.mean() + self.second.mean()

    def spread(self) -> Expr:
        return self.first.spread() + self.second.spread()

    def ends(self) -> Sequence[Edge]:
        edges = []
        for edge in self.second.ends():
            end = self.first.support()[edge.upper]
            powers = [own.power for own in self.first.ends() if own.upper == edge.upper]
            if abs(end) is not INF:
                power = ops.total([edge.power, *powers])
                edges.append(Edge(end + edge.end, power, edge.upper, may_spike(power)))
        return edges

    def quantile(self, q: Array, values: Values) -> Array:
        return derived.invert_tails(self, q, values)

    def draw(self, rng: np.random.Generator, values: Values, shape: tuple[int, ...]) -> tuple[Array, ...]:
        return (self.first.draw(rng, values, shape)[0] + self.second.draw(rng, values, shape)[0],)

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        """Split every row into two values that the parts allow, and let each part guess from its own."""
        with np.errstate(all="ignore"):
            own = _split(self.first, self.second, Rows(evidence))
        return [
            *self.first.guess(replace(evidence, y=(own,))),
            *self.second.guess(replace(evidence, y=(evidence.y[0] - own,))),
        ]


def _is_kinked(law: Distribution) -> bool:
    """Say whether the density may be rough inside its support, so that no term of a sum can be skipped."""
    nodes = postorder([law.logpdf(OUTCOME)])
    return bool(isinstance(law, Combinator) or law.ends()) or any(
        arg.op is ops.absolute for node in nodes if node.op not in ops.COMPARISONS for arg in node.args
    )


@landmarks.register
def _landmarks_of_sum(law: Sum) -> list[Expr]:
    first, second = (landmarks(part) + finite_ends(part) for part in (law.first, law.second))
    return inside(law, [a + b for a in first for b in second])


@spreads.register
def _spreads_of_sum(law: Sum) -> tuple[Expr, Expr]:
    (finest, widest), (other_finest, other_widest) = spreads(law.first), spreads(law.second)
    return smaller(finest, other_finest), widest + other_widest


def _split(first: Distribution, second: Distribution, rows: Rows) -> Array:
    """Return the first part's share of each observation."""
    y, centre = rows.y, rows.mean(rows.y)
    sd = rows.sd(y, centre)
    (low, high), (other_low, other_high) = (
        [rows.given(end, np.array(open_)) for end, open_ in zip(law.support(), (-np.inf, np.inf))]
        for law in (first, second)
    )
    # The variation goes mostly to the part that has predictors, and none to a part that is fully known.
    claim, other_claim = (
        max(
            [3 if need.expr.varies else 1 for need in law.requirements() if rows.known(need.expr) is None]
            or [0]
        )
        for law in (first, second)
    )
    share = claim / max(claim + other_claim, 1)
    part = rows.varied(share, 0.05, 0.95) if 0 < share < 1 else np.array(share)

    def lift(law: Distribution, part: Array) -> Array:
        """Return how far above its lowest value a Poisson or an exponential with this variation lies."""
        return part * sd * (sd if law.discrete else 1.5)

    mean = np.where(np.isfinite(low), low + lift(first, part), centre / 2)
    mean = np.where(np.isfinite(other_low), centre - other_low - lift(second, 1 - part), mean)
    mean = np.where(np.isfinite(low + other_low), low + part * (centre - low - other_low), mean)
    for candidate in (
        centre - rows.given(second.mean(), np.array(np.nan)),
        rows.given(first.mean(), np.array(np.nan)),
    ):
        mean = np.where(np.isfinite(candidate), candidate, mean)

    own = mean + part * (y - centre)
    least, most = np.maximum(low, y - other_high), np.minimum(high, y - other_low)
    if not first.discrete:
        margin = 0.05 * np.minimum(most - least, sd)
        return np.asarray(np.clip(own, least + margin, most - margin))
    margin = 0 if second.discrete else 1e-9
    least, most = np.maximum(low, np.ceil(y - other_high + margin)), np.floor(y - other_low - margin)
    return np.asarray(np.maximum(np.minimum(np.round(own), np.minimum(most, high)), least))
