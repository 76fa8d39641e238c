"""Copulas: joint laws of two uniform margins. Each formula is smooth at independence."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from scipy import special

from thetahat.arrays import Array
from thetahat.distributions.arguments import Argument, all_of, as_number, bind
from thetahat.distributions.base import has_parameters
from thetahat.distributions.facts import Check, Evidence, Target
from thetahat.distributions.formulas import expm1_ratio, larger, log1p_ratio, log_rising, smaller
from thetahat.distributions.multivariate import Joint, unknown_targets
from thetahat.distributions.registry import register
from thetahat.distributions.rows import Rows
from thetahat.distributions.special import log_beta_p
from thetahat.graph import INF, ONE, ZERO, Expr, Values, evaluate
from thetahat.graph.ops import exp, expm1, hold, log, log1p, logaddexp, norminv, sqrt, where

_CORRELATION = Argument(-1, 1)
_INSIDE = (np.finfo(float).tiny, 1 - 2.0**-53)
_NEARLY_ZERO = 1e-30  # stands for independence where a sampler would divide 0 by 0


class Copula(Joint):
    """A subclass declares its `arguments`, which its methods receive in that order."""

    arguments: ClassVar[Mapping[str, Argument]]

    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = bind(self.name, [", ".join(self.arguments)], args, kwargs)
        labels = {name: f"{self.name}'s {name}" for name in bound}
        self.given = [as_number(value, labels[name]) for name, value in bound.items()]
        super().__init__(
            [self.arguments[name].requirement(expr, labels[name]) for name, expr in zip(bound, self.given)]
        )

    @abstractmethod
    def second_margin(self, first: Array, noise: Array, arguments: Sequence[Array]) -> Array:
        """Return the quantile of v at the level normcdf(noise), given u = normcdf(first)."""

    @abstractmethod
    def start(self, rho: Array, rows: Rows) -> Sequence[Array]:
        """Return rough arguments, given the correlation of the normal scores."""

    def possible(self, y: Expr) -> Expr:
        # 1 - y keeps its digits where y is a fitted cdf that has rounded to 1.
        return (y > 0) & (1 - y > 0)

    def loglik(self, *y: Expr) -> Expr:
        return where(all_of(self.possible(u) for u in y if has_parameters(u)), super().loglik(*y), -INF)

    def support(self) -> tuple[Expr, Expr]:
        return ZERO, ONE

    def checks(self, *y: Expr) -> Sequence[Check]:
        needs = f"{self.name} needs values > 0 and < 1, such as ecdf(x) or cdf(D, x)"
        return [*super().checks(*y), *(Check(self.possible(u), u, needs) for u in y)]

    def from_normals(self, z: Sequence[Array], values: Values) -> tuple[Array, ...]:
        with np.errstate(all="ignore"):
            v = self.second_margin(z[0], z[1], evaluate(self.given, values))
        return tuple(np.clip(u, *_INSIDE) for u in np.broadcast_arrays(special.ndtr(z[0]), v))

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        rows = Rows(evidence)
        a, b = (special.ndtri(np.clip(u, *_INSIDE)) for u in evidence.y)
        rho = np.clip(rows.mean(a * b) / (rows.sd(a, 0) * rows.sd(b, 0)), -0.98, 0.98)
        return unknown_targets(evidence, list(zip(self.given, self.start(rows.varied(rho, -0.9, 0.9), rows))))


def _kendall(rho: Array) -> Array:
    """Return Kendall's tau of normal scores, kept positive for the copulas that allow no other."""
    return np.maximum(np.arcsin(rho) * (2 / math.pi), 0.02)


@register
class GaussianCopula(Copula):
    arguments: ClassVar = {"rho": _CORRELATION}

    def log_density(self, y: Sequence[Expr]) -> Expr:
        (rho,) = self.given
        a, b = (where(u < 0.5, 1, -1) * norminv(where(u < 0.5, u, 1 - u)) for u in y)
        rest = (1 - rho) * (1 + rho)
        return 0.5 * (b * b) - (b - rho * a) ** 2 * (0.5 / rest) - 0.5 * log(rest)

    def second_margin(self, first: Array, noise: Array, arguments: Sequence[Array]) -> Array:
        (rho,) = arguments
        return np.asarray(special.ndtr(rho * first + np.sqrt((1 - rho) * (1 + rho)) * noise))

    def start(self, rho: Array, rows: Rows) -> Sequence[Array]:
        return [rho]


def reduced_t_quantile(u: Expr, df: Expr) -> Expr:
    """Return the quantile of Student's t over sqrt(df), with exact derivatives up to the third.

    In r = asinh(t / sqrt(df)) the tail is log-concave, so Newton's method converges from any start. The root
    is found with everything held; a last step of the inverse series then carries the derivatives.
    """
    p = where(u < 0.5, u, 1 - u)

    def improved(r: Expr, p: Expr, df: Expr, *, series: bool) -> Expr:
        gap = -expm1(-2 * r)
        tanh, sech2 = gap / (2 - gap), 4 * exp(-2 * r) / (2 - gap) ** 2
        log_tail = log_beta_p(0.5 * df, 0.5, sech2, tanh * tanh) - math.log(2)
        log_cosh = where(r < 1, -0.5 * log1p(-(tanh * tanh)), r + log1p(-0.5 * gap))
        hazard = exp(log_rising(0.5 * df, 0.5) + 0.5 * log(df / math.tau) - df * log_cosh - log_tail)
        step, bend = (log_tail - log(p)) / hazard, hazard - df * tanh
        if series:
            step *= 1 + step * (step * (bend * (2 * bend - hazard) + df * sech2) / 6 - 0.5 * bend)
        return r + step

    # The start is the normal approximation of Wallace (1959).
    held_p, held_df = hold(p), hold(df)
    twice_log_cosh = (norminv(held_p) * (8 * held_df + 3) / (8 * held_df + 1)) ** 2 / held_df
    root = smaller(0.5 * twice_log_cosh + log1p(sqrt(-expm1(-twice_log_cosh))), 1 - log(2 * held_p) / held_df)
    for series in (False, True):
        root = improved(root, held_p, held_df, series=series)
    grown = expm1(improved(root, p, df, series=True))
    return where(u < 0.5, -0.5, 0.5) * (grown + grown / (1 + grown))


@register
class StudentTCopula(Copula):
    arguments: ClassVar = {"rho": _CORRELATION, "df": Argument(0)}

    def log_density(self, y: Sequence[Expr]) -> Expr:
        rho, df = self.given
        a, b = (reduced_t_quantile(u, df) for u in y)
        rest = (1 - rho) * (1 + rho)
        joint = (0.5 * df + 1) * log1p(a * a + (b - rho * a) ** 2 * (1 / rest))
        margins = 0.5 * (df + 1) * (log1p(a * a) + log1p(b * b))
        return margins - joint - (2 * log_rising(0.5 * df, 0.5) + 0.5 * log(rest))

    def second_margin(self, first: Array, noise: Array, arguments: Sequence[Array]) -> Array:
        rho, df = arguments
        a, b = (
            -np.sign(z) * special.stdtrit(k, special.ndtr(-np.abs(z)))
            for z, k in ((first, df), (noise, df + 1))
        )
        scale = np.hypot(np.sqrt(df), a) * np.sqrt((1 - rho) * (1 + rho) / (df + 1))
        return np.asarray(special.stdtr(df, rho * a + scale * b))

    def start(self, rho: Array, rows: Rows) -> Sequence[Array]:
        return [rho, rows.varied(6.0, 1.5, 40, log=True)]


@register
class ClaytonCopula(Copula):
    arguments: ClassVar = {"theta": Argument(0, closed=(True, False))}

    def log_density(self, y: Sequence[Expr]) -> Expr:
        (theta,), (a, b) = self.given, (-log(u) for u in y)
        least, gap = smaller(a, b), larger(a, b) - smaller(a, b)
        # u^-theta + v^-theta - 1 is its largest term times 1 + theta * rest.
        rest = exp(-theta * gap) * least * expm1_ratio(-theta * least)
        return log1p(theta) + least - theta * gap - (2 * theta + 1) * rest * log1p_ratio(theta * rest)

    def second_margin(self, first: Array, noise: Array, arguments: Sequence[Array]) -> Array:
        theta = np.maximum(arguments[0], _NEARLY_ZERO)
        log_excess = np.log(np.expm1(-special.log_ndtr(noise) * theta / (1 + theta)))
        return np.asarray(np.exp(-np.logaddexp(0, log_excess - theta * special.log_ndtr(first)) / theta))

    def start(self, rho: Array, rows: Rows) -> Sequence[Array]:
        return [2 / (1 - _kendall(rho)) - 2]


@register
class GumbelCopula(Copula):
    arguments: ClassVar = {"theta": Argument(1, closed=(True, False))}

    def log_density(self, y: Sequence[Expr]) -> Expr:
        (theta,), (a, b) = self.given, (-log(u) for u in y)
        log_norm = logaddexp(theta * log(a), theta * log(b)) * (1 / theta)
        norm = exp(log_norm)
        return a + b - norm + (theta - 1) * (log(a) + log(b) - 2 * log_norm) + log1p((theta - 1) / norm)

    def second_margin(self, first: Array, noise: Array, arguments: Sequence[Array]) -> Array:
        (theta,), a, level = arguments, -special.log_ndtr(first), -special.log_ndtr(noise)
        # The norm is a exp(d), where d solves a convex equation: Newton's method descends to it from above.
        d = np.minimum(np.log1p(level / a), level / (theta - 1))
        for _ in range(12):
            d = d - (a * np.expm1(d) + (theta - 1) * d - level) / (a * np.exp(d) + (theta - 1))
        return np.asarray(np.exp(-a * np.exp(d) * (-np.expm1(-theta * d)) ** (1 / theta)))

    def start(self, rho: Array, rows: Rows) -> Sequence[Array]:
        return [1 / (1 - _kendall(rho))]


@register
class FrankCopula(Copula):
    arguments: ClassVar = {"theta": Argument()}

    def log_density(self, y: Sequence[Expr]) -> Expr:
        # Negating theta reflects one margin, and for theta >= 0 every term below is positive.
        (theta,) = self.given
        theta, u, v = where(theta < 0, -theta, theta), y[0], where(theta < 0, 1 - y[1], y[1])
        most, gap = larger(u, v), larger(u, v) - smaller(u, v)
        below, above = (length * expm1_ratio(-theta * length) for length in (most, 1 - most))
        return log(expm1_ratio(-theta)) - theta * gap - 2 * log(below + exp(-theta * gap) * above)

    def second_margin(self, first: Array, noise: Array, arguments: Sequence[Array]) -> Array:
        theta = np.where(arguments[0] == 0, _NEARLY_ZERO, arguments[0])
        log_odds = special.log_ndtr(noise) - special.log_ndtr(-noise) + theta * special.ndtr(first)
        weak = np.log1p(special.expit(log_odds) * np.expm1(-theta))
        strong = np.logaddexp(special.log_expit(-log_odds), special.log_expit(log_odds) - theta)
        return np.asarray(-np.where(np.abs(weak) < 0.5, weak, strong) / theta)

    def start(self, rho: Array, rows: Rows) -> Sequence[Array]:
        return [5.7 * rho / np.sqrt(1 - rho * rho)]
