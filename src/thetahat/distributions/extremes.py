"""The laws of maxima, and of excesses over a threshold."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from thetahat.arrays import Array
from thetahat.distributions.arguments import argument
from thetahat.distributions.base import has_parameters
from thetahat.distributions.facts import Check
from thetahat.distributions.family import At, Family, Start
from thetahat.distributions.formulas import expm1_ratio, log1p_ratio, log_cloglog, polynomial
from thetahat.distributions.location import CONCAVE, LocationScale
from thetahat.distributions.rows import Rows
from thetahat.graph import INF, Expr, Operand
from thetahat.graph.ops import exp, lgamma, log, where

# lgamma(1 - x) / x is Euler's constant plus the sum of zeta(k) x^(k - 1) / k.
_LGAMMA_SERIES = [np.euler_gamma, *(float(special.zeta(k)) / k for k in range(2, 9))]


def _bend(h: Array | float, shape: Array) -> Array:
    """Return (exp(shape h) - 1) / shape, which takes a quantile at shape 0 to that at `shape`."""
    return np.asarray(h * special.exprel(shape * h))


class Gumbel(LocationScale):
    loc = argument()
    scale = argument(0)
    peaks = censored_peaks = CONCAVE

    def log_density(self, y: Expr) -> Expr:
        z = self.standard(y)
        return -z - exp(-z) - log(self.scale)

    def log_below(self, y: Expr) -> Expr:
        return -exp(-self.standard(y))

    def log_above(self, y: Expr) -> Expr:
        return log_cloglog(-self.standard(y))

    def mean(self) -> Expr:
        return self.loc + np.euler_gamma * self.scale

    def invert(self, q: Array, at: At) -> Array:
        return self.placed(-np.log(-np.log(q)), at)

    def start(self, rows: Rows) -> Start:
        scale = 0.78 * rows.sd(rows.y, rows.given(self.loc, rows.mean(rows.y)))
        unit = rows.mean(rows.given(self.scale, scale) + 0 * rows.y)
        loc = -unit * rows.log_mean_exp(-rows.y / unit)
        return {"loc": rows.y if self.loc.varies else loc, "scale": scale}


class Bent(LocationScale, abstract=True):
    """A law that is a simpler one in log(1 + shape z) / shape, and has an upper end if shape < 0."""

    shape: Expr

    def straightened(self, y: Expr) -> Expr:
        z = self.standard(y)
        return z * log1p_ratio(self.shape * z)

    def _end(self, exists: Expr, otherwise: Expr) -> Expr:
        return where(exists, self.loc - self.scale / self.shape, otherwise)

    def _upper_power(self) -> Expr:
        return where(self.shape < 0, -1 / self.shape, INF)

    def _shape_start(self, rows: Rows, estimate: Array) -> Array:
        # Under a regression the marginal tail misleads, and shape 0 is sure to keep every row inside.
        plain = not (self.loc.varies or self.scale.varies)
        return rows.given(
            self.shape, rows.varied(np.clip(estimate, -0.4, 3) * plain, -0.7 * plain, 1.5 * plain)
        )

    def _covering(self, rows: Rows, loc: Array, scale: Array, shape: Array) -> Start:
        """Return the start, with one free argument moved as far as is needed to cover every row."""
        strain = (shape * (loc - rows.y) / (0.9 * scale)).max(axis=1, keepdims=True)
        excess = np.maximum(strain, 1)
        if rows.known(self.scale) is None:
            scale = scale * excess
        elif rows.known(self.shape) is None:
            shape = shape / excess
        else:
            loc = loc - np.where(strain > 1, (excess - 1) * 0.9 * scale / shape, 0)
        return {"loc": loc, "scale": scale, "shape": shape}


class GEV(Bent):
    loc = argument()
    scale = argument(0)
    shape = argument()

    def support(self) -> tuple[Expr, Expr]:
        return self._end(self.shape > 0, -INF), self._end(self.shape < 0, INF)

    def end_powers(self) -> tuple[Operand, Operand]:
        return INF, self._upper_power()

    def log_density(self, y: Expr) -> Expr:
        h = self.straightened(y)
        return -(1 + self.shape) * h - exp(-h) - log(self.scale)

    def log_below(self, y: Expr) -> Expr:
        return -exp(-self.straightened(y))

    def log_above(self, y: Expr) -> Expr:
        return log_cloglog(-self.straightened(y))

    def mean(self) -> Expr:
        shape = self.shape
        slope = where(shape * shape < 1e-4, polynomial(shape, _LGAMMA_SERIES), lgamma(1 - shape) / shape)
        return where(shape < 1, self.loc + self.scale * slope * expm1_ratio(shape * slope), INF)

    def invert(self, q: Array, at: At) -> Array:
        return self.placed(_bend(-np.log(-np.log(q)), at(self.shape)), at)

    def start(self, rows: Rows) -> Start:
        low, median, high = (rows.quantile(rows.y, level) for level in (0.25, 0.5, 0.75))
        # The log of the ratio of the quartiles' distances from the median is nearly linear in the shape.
        lean = np.nan_to_num(np.log((high - median) / (median - low)), nan=0.238, posinf=0.238, neginf=0.238)
        shape = self._shape_start(rows, (lean - 0.238) / 0.786)
        width = np.where(high > low, high - low, rows.sd(rows.y, median))
        scale = rows.given(self.scale, width / (_bend(1.2459, shape) - _bend(-0.3266, shape)))
        loc = rows.given(self.loc, rows.y if self.loc.varies else median - scale * _bend(0.3665, shape))
        if rows.known(self.scale) is None:  # the lower tail is so thin that one row can dominate
            scale = np.maximum(
                scale, ((loc - rows.y) * (rows.evidence.weights > 0)).max(1, keepdims=True) / 3
            )
        return self._covering(rows, loc, scale, shape)


class GPD(Bent):
    loc = argument()
    scale = argument(0)
    shape = argument()
    closed = (True, False)

    def support(self) -> tuple[Expr, Expr]:
        return self.loc, self._end(self.shape < 0, INF)

    def end_powers(self) -> tuple[Operand, Operand]:
        return 1, self._upper_power()

    def log_density(self, y: Expr) -> Expr:
        return -(1 + self.shape) * self.straightened(y) - log(self.scale)

    def log_above(self, y: Expr) -> Expr:
        return -self.straightened(y)

    def mean(self) -> Expr:
        return where(self.shape < 1, self.loc + self.scale / (1 - self.shape), INF)

    def invert(self, q: Array, at: At) -> Array:
        return self.placed(_bend(-np.log1p(-q), at(self.shape)), at)

    def start(self, rows: Rows) -> Start:
        loc = rows.given(self.loc, rows.below(rows.y))
        median = rows.mad(rows.y, loc)
        lean = np.maximum(rows.quantile(rows.y - loc, 0.75) / median - 1, 0.5)
        shape = self._shape_start(rows, np.log2(lean))
        scale = rows.given(self.scale, median / _bend(math.log(2), shape))
        return {**self._covering(rows, loc, scale, shape), "loc": loc}


class Pareto(Family):
    shape = argument(0)
    scale = argument(0)
    closed = (True, False)
    peaks = ({"shape": "exp identity", "scale": ""},)
    censored_peaks = ({"shape": "exp identity"},)
    truncated_peaks = ({"shape": "identity"},)

    def support(self) -> tuple[Expr, Expr]:
        return self.scale, INF

    def log_density(self, y: Expr) -> Expr:
        return log(self.shape) - log(y) + self.log_above(y)

    def log_above(self, y: Expr) -> Expr:
        return self.shape * (log(self.scale) - log(y))

    def mean(self) -> Expr:
        return where(self.shape > 1, self.scale * self.shape / (self.shape - 1), INF)

    def invert(self, q: Array, at: At) -> Array:
        return at(self.scale) * np.exp(-np.log1p(-q) / at(self.shape))

    def start(self, rows: Rows) -> Start:
        logs = np.log(np.where(rows.y > 0, rows.y, 1))
        scale = rows.given(self.scale, np.exp(rows.below(logs)))
        excess = rows.mean(logs - np.log(scale))
        return {"shape": np.where(excess > 0, 1 / excess, 1), "scale": scale}

    def checks(self, *y: Expr) -> Sequence[Check]:
        found = super().checks(*y)
        return (
            [*found, Check(y[0] > 0, y[0], "Pareto needs values > 0")]
            if has_parameters(self.scale)
            else found
        )

    def width(self) -> Expr:
        return self.shape

    def spread(self) -> Expr:
        return self.scale / self.shape
