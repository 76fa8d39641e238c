"""Families on an interval or on the circle."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from thetahat.arrays import Array
from thetahat.distributions.arguments import argument, guarded
from thetahat.distributions.facts import Edge, Requirement
from thetahat.distributions.family import At, Family, Shape, Start
from thetahat.distributions.formulas import larger, smaller
from thetahat.distributions.rows import Rows
from thetahat.distributions.special import log_bessel_i0e, log_beta_p, log_integral
from thetahat.graph import INF, ZERO, Expr, Operand, as_expr
from thetahat.graph.ops import (
    LOG_SQRT_2PI,
    expm1,
    floor,
    log,
    log1p,
    log_sum_over,
    sin,
    sqrt,
    stirling,
    where,
)

_PI = as_expr(math.pi)


class Uniform(Family):
    low = argument()
    high = argument()
    closed = (True, True)
    peaks = ({"low": "", "high": ""},)

    def requirements(self) -> Sequence[Requirement]:
        return [*super().requirements(), Requirement(self.spread(), 0, math.inf, "Uniform's high - low")]

    def support(self) -> tuple[Expr, Expr]:
        return self.low, self.high

    def log_density(self, y: Expr) -> Expr:
        return -log(self.spread())

    def log_below(self, y: Expr) -> Expr:
        return log(y - self.low) - log(self.spread())

    def log_above(self, y: Expr) -> Expr:
        return log(self.high - y) - log(self.spread())

    def mean(self) -> Expr:
        return 0.5 * (self.low + self.high)

    def invert(self, q: Array, at: At) -> Array:
        return at(self.low) + q * at(self.spread())

    def start(self, rows: Rows) -> Start:
        return {"low": rows.below(rows.y), "high": -rows.below(-rows.y)}

    def width(self) -> Expr:
        return self.spread()

    def spread(self) -> Expr:
        return self.high - self.low


class Beta(Family):
    a = argument(0)
    b = argument(0)
    mu = argument(0, 1, name="mean")
    precision = argument(0)
    forms = ("a, b", "mean=, precision=")
    lowest, highest = 0, 1
    peaks = truncated_peaks = ({"a": "identity", "b": "identity", "mean": "", "precision": ""},)

    def complete(self) -> None:
        if "mean" in self.given:
            self.a, self.b = self.mu * self.precision, (1 - self.mu) * self.precision
            self.log_mean, self.log_rest = log(self.mu), log1p(-self.mu)
        else:
            self.precision = self.a + self.b
            self.mu = self.a / self.precision
            self.log_mean, self.log_rest = -log1p(self.b / self.a), -log1p(self.a / self.b)

    def log_density(self, y: Expr) -> Expr:
        # Measured from y = mean, so that no terms of size precision * log(precision) cancel.
        a, b, n = self.a, self.b, self.precision
        d, e = log(y) - self.log_mean, log1p(-y) - self.log_rest
        height = 0.5 * (self.log_mean + self.log_rest + log(n)) - LOG_SQRT_2PI
        height += stirling(0, n) - stirling(0, a) - stirling(0, b)
        return a * (d - expm1(d)) + b * (e - expm1(e)) - (log(y) + log1p(-y)) + height

    def log_below(self, y: Expr) -> Expr:
        return log_beta_p(self.a, self.b, y, 1 - y)

    def log_above(self, y: Expr) -> Expr:
        return log_beta_p(self.b, self.a, 1 - y, y)

    def mean(self) -> Expr:
        return self.mu

    def invert(self, q: Array, at: At) -> Array:
        return np.asarray(special.betaincinv(at(self.a), at(self.b), q))

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> Array:
        return rng.beta(at(self.a), at(self.b), shape)

    def start(self, rows: Rows) -> Start:
        mean = rows.given(self.mu, rows.mean(rows.y))
        precision = np.maximum(
            rows.mean(mean * (1 - mean) + 0 * rows.y) / rows.sd(rows.y, mean) ** 2 - 1, 0.05
        )
        if self.mu.varies:
            mean = 0.95 * rows.y + 0.05 * mean
        return {"mean": mean, "precision": precision, "a": mean * precision, "b": (1 - mean) * precision}

    def end_powers(self) -> tuple[Operand, Operand]:
        return self.a, self.b

    def width(self) -> Expr:
        return self.precision

    def spread(self) -> Expr:
        return sqrt(self.mu * (1 - self.mu) / (self.precision + 1))


def _wrapped(angle: Expr) -> Expr:
    return where(abs(angle) > _PI, angle - math.tau * floor(angle / math.tau + 0.5), angle)


class VonMises(Family):
    """Any angle may be observed. Tails, quantiles and draws are those of the angle reduced to [-π, π]."""

    loc = argument()
    kappa = argument(0, closed=(True, False))
    lowest, highest, closed = -math.pi, math.pi, (True, True)
    peaks = ({"loc": "", "kappa": ""},)

    def _limits(self, y: Expr) -> list[tuple[Expr, Expr]]:
        return []

    def _log_offset(self, offset: Expr) -> Expr:
        # cos(offset) - 1 would lose the digits of a small offset, which is all that a large kappa leaves.
        return -2 * self.kappa * sin(0.5 * offset) ** 2 - (log_bessel_i0e(self.kappa) + math.log(math.tau))

    def log_density(self, y: Expr) -> Expr:
        return self._log_offset(y - self.loc)

    def log_between(self, low: Expr, high: Expr, inclusive: Expr = ZERO) -> Expr:
        """Return the log probability of the arc from `low` up to `high`; an open end is the cut at ±π."""
        open_low, open_high = low <= -INF, high >= INF
        first = where(open_low, -_PI, where(open_high, _wrapped(low), low))
        last = where(open_high, _PI, where(open_low, _wrapped(high), high))
        start = _wrapped(first - self.loc)
        stop = start + smaller(last - first, 2 * _PI)

        def log_half_turn(k: Expr) -> Expr:  # over each, the density only rises or only falls
            ends = larger(start, (k - 1) * _PI), smaller(stop, k * _PI)
            return log_integral(self._log_offset, *ends, self.spread())

        arc = log_sum_over(4, log_half_turn)
        return guarded(where((stop <= start) | (high <= low), -INF, arc), self.requirements())

    def logcdf(self, y: Expr) -> Expr:
        return self.log_between(-INF, as_expr(y))

    def logsf(self, y: Expr) -> Expr:
        return self.log_between(as_expr(y), INF)

    def mean(self) -> Expr:
        return self.loc

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> Array:
        return rng.vonmises(at(_wrapped(self.loc)), at(self.kappa), shape)

    def start(self, rows: Rows) -> Start:
        loc = rows.given(self.loc, np.arctan2(rows.mean(np.sin(rows.y)), rows.mean(np.cos(rows.y))))
        gap = rows.mean(2 * np.sin(0.5 * (rows.y - loc)) ** 2)
        gap = np.where(gap > 1e-28, np.minimum(gap, 0.98), 0.1)
        length = 1 - gap
        return {"loc": loc, "kappa": length * (2 - length**2) / (gap * (1 + length))}

    def centre(self) -> Expr:
        return _wrapped(self.loc)

    def ends(self) -> Sequence[Edge]:
        return ()

    def angles(self) -> Sequence[Expr]:
        return [self.loc]

    def width(self) -> Expr:
        return self.kappa

    def spread(self) -> Expr:
        return 1 / sqrt(1 + self.kappa)
