"""Families on the whole line, with a location and a scale."""

import math
from abc import abstractmethod

import numpy as np
from scipy import special

from thetahat.arrays import Array
from thetahat.distributions.arguments import argument
from thetahat.distributions.family import At, Family, Shape, Start
from thetahat.distributions.formulas import log_rising, reciprocal
from thetahat.distributions.rows import Rows
from thetahat.distributions.special import log_beta_p, log_integral
from thetahat.graph import INF, ONE, Expr, constant
from thetahat.graph.ops import (
    LOG_SQRT_2PI,
    atan,
    exp,
    log,
    log1mexp,
    log1p,
    log_logistic,
    log_normcdf,
    sqrt,
    where,
)

LOG_2 = math.log(2)
CONCAVE = ({"loc": "identity", "scale": ""},)  # for a log-concave density, in loc / scale and 1 / scale


class LocationScale(Family, abstract=True):
    loc: Expr
    scale: Expr

    def standard(self, y: Expr) -> Expr:
        # The reciprocal of a scalar is taken once, not in every row.
        return (y - self.loc) * reciprocal(self.scale)

    def placed(self, z: Array, at: At) -> Array:
        return at(self.loc) + at(self.scale) * z

    def centre(self) -> Expr:
        return self.loc

    def width(self) -> Expr:
        return self.given.get("var", self.scale)

    def spread(self) -> Expr:
        return self.scale

    def _robust_start(self, rows: Rows, quartile: Array | float) -> dict[str, Array]:
        """Start a symmetric law from the median distance to its centre, which is `quartile` scales."""
        centre = rows.given(self.loc, rows.quantile(rows.y, 0.5))
        return {"loc": rows.y if self.loc.varies else centre, "scale": rows.mad(rows.y, centre) / quartile}


class Symmetric(LocationScale, abstract=True):
    @abstractmethod
    def log_tail(self, z: Expr) -> Expr:
        """Return log P(Z <= z) for the standard form."""

    def log_below(self, y: Expr) -> Expr:
        return self.log_tail(self.standard(y))

    def log_above(self, y: Expr) -> Expr:
        return self.log_tail(-self.standard(y))

    def mean(self) -> Expr:
        return self.loc


class Normal(Symmetric):
    loc = argument(name="mean")
    scale = argument(0, name="sd")
    var = argument(0)
    forms = ("mean, sd", "mean, var=")
    censored_peaks = truncated_peaks = ({"mean": "identity", "sd": "", "var": ""},)
    peaks = (*censored_peaks, {"sd": "exp", "var": "exp"})

    def complete(self) -> None:
        if "var" in self.given:
            self.scale = sqrt(self.var)

    def log_density(self, y: Expr) -> Expr:
        if "var" in self.given:
            return (y - self.loc) ** 2 * (-0.5 * reciprocal(self.var)) - (0.5 * log(self.var) + LOG_SQRT_2PI)
        return -0.5 * self.standard(y) ** 2 - (log(self.scale) + LOG_SQRT_2PI)

    def log_tail(self, z: Expr) -> Expr:
        return log_normcdf(z)

    def invert(self, q: Array, at: At) -> Array:
        return self.placed(special.ndtri(q), at)

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> Array:
        return self.placed(rng.standard_normal(shape), at)

    def start(self, rows: Rows) -> Start:
        centre = rows.given(self.loc, rows.mean(rows.y))
        sd = rows.sd(rows.y, centre)
        return {"mean": rows.y if self.loc.varies else centre, "sd": sd, "var": sd * sd}


class Logistic(Symmetric):
    loc = argument()
    scale = argument(0)
    peaks = censored_peaks = CONCAVE

    def log_density(self, y: Expr) -> Expr:
        z = self.standard(y)
        return 2 * log_logistic(z) - z - log(self.scale)

    def log_tail(self, z: Expr) -> Expr:
        return log_logistic(z)

    def invert(self, q: Array, at: At) -> Array:
        return self.placed(special.logit(q), at)

    def start(self, rows: Rows) -> Start:
        centre = rows.given(self.loc, rows.mean(rows.y))
        return {"loc": rows.y if self.loc.varies else centre, "scale": 0.55 * rows.sd(rows.y, centre)}


class Laplace(Symmetric):
    loc = argument()
    scale = argument(0)
    peaks = censored_peaks = CONCAVE

    def log_density(self, y: Expr) -> Expr:
        return -abs(y - self.loc) * reciprocal(self.scale) - (log(self.scale) + LOG_2)

    def log_tail(self, z: Expr) -> Expr:
        return where(z < 0, z - LOG_2, log1mexp(-z - LOG_2))

    def invert(self, q: Array, at: At) -> Array:
        return self.placed(np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q)), at)

    def start(self, rows: Rows) -> Start:
        return self._robust_start(rows, LOG_2)


class Cauchy(Symmetric):
    loc = argument()
    scale = argument(0)

    def log_density(self, y: Expr) -> Expr:
        return -log1p(self.standard(y) ** 2) - (log(self.scale) + math.log(math.pi))

    def log_tail(self, z: Expr) -> Expr:
        far = atan(-1 / z) / math.pi
        return where(z > 1, log1p(far), log(where(z < -1, far, 0.5 + atan(z) / math.pi)))

    def mean(self) -> Expr:
        return constant(math.nan)

    def invert(self, q: Array, at: At) -> Array:
        return self.placed(np.sign(q - 0.5) / np.tan(np.pi * np.minimum(q, 1 - q)), at)

    def start(self, rows: Rows) -> Start:
        return self._robust_start(rows, 1)


class StudentT(Symmetric):
    df = argument(0)
    loc = argument()
    scale = argument(0)

    def _log_peak(self) -> Expr:
        return log_rising(0.5 * self.df, 0.5) - LOG_SQRT_2PI

    def log_density(self, y: Expr) -> Expr:
        fall = (0.5 * self.df + 0.5) * log1p(self.standard(y) ** 2 * reciprocal(self.df))
        return (self._log_peak() - log(self.scale)) - fall

    def log_tail(self, z: Expr) -> Expr:
        df, square = self.df, z * z
        outer = log_beta_p(0.5 * df, 0.5, df / (df + square), square / (df + square)) - LOG_2
        # The beta function sees only z * z, so its derivatives in z fail at 0: a series serves there.
        bend = square * (1 + 1 / df)
        series = 1 + bend * (square * (1 + 3 / df) / 40 - 1 / 6)
        centre = log(0.5 + exp(self._log_peak()) * z * series)
        return where(bend < 1e-5, centre, where(z < 0, outer, log1mexp(outer)))

    def mean(self) -> Expr:
        return where(self.df > 1, self.loc, math.nan)

    def invert(self, q: Array, at: At) -> Array:
        return self.placed(special.stdtrit(at(self.df), q), at)

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> Array:
        return self.placed(rng.standard_t(at(self.df), shape), at)

    def start(self, rows: Rows) -> Start:
        df = rows.varied(5, 0.7, 50, log=True)
        return {"df": df, **self._robust_start(rows, 0.6745 + 0.3 / df)}


class SkewNormal(LocationScale):
    loc = argument()
    scale = argument(0)
    shape = argument()

    @staticmethod
    def _log_standard(z: Expr, shape: Expr) -> Expr:
        return log_normcdf(shape * z) - 0.5 * (z * z) + (LOG_2 - LOG_SQRT_2PI)

    def log_density(self, y: Expr) -> Expr:
        return self._log_standard(self.standard(y), self.shape) - log(self.scale)

    def _tails(self, y: Expr) -> tuple[Expr, Expr]:
        """Integrate the smaller tail, an upper one as the lower tail of the mirror image."""
        z = self.standard(y)
        lower = z < self._standard_mean()
        side = where(lower, 1, -1)
        tail = log_integral(lambda t: self._log_standard(t, side * self.shape), -INF, side * z, ONE)
        return where(lower, tail, log1mexp(tail)), where(lower, log1mexp(tail), tail)

    def log_below(self, y: Expr) -> Expr:
        return self._tails(y)[0]

    def log_above(self, y: Expr) -> Expr:
        return self._tails(y)[1]

    def _standard_mean(self) -> Expr:
        return math.sqrt(2 / math.pi) * self.shape / sqrt(1 + self.shape**2)

    def mean(self) -> Expr:
        return self.loc + self.scale * self._standard_mean()

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> Array:
        u, v = rng.standard_normal((2, *shape))
        z: Array = (at(self.shape) * np.abs(u) + v) / np.hypot(1, at(self.shape))
        return self.placed(z, at)

    def start(self, rows: Rows) -> Start:
        centre = rows.mean(rows.y)
        sd = rows.sd(rows.y, centre)
        skew = rows.mean(((rows.y - centre) / sd) ** 3)
        # The likelihood is always stationary at shape 0, so the start keeps away from it.
        ratio = np.copysign(np.cbrt(np.clip(np.abs(skew), 0.03, 0.9) * 2 / (4 - np.pi)), skew)
        shape = rows.varied(ratio / np.sqrt(2 / np.pi - (1 - 2 / np.pi) * ratio**2), -8, 8)
        slant = rows.given(self.shape, shape)
        offset = math.sqrt(2 / math.pi) * slant / np.hypot(1, slant)
        scale = sd / np.sqrt(1 - offset**2)
        loc = (rows.y if self.loc.varies else centre) - rows.given(self.scale, scale) * offset
        # In small samples the maximum is often a half normal, which no climb from a moderate shape reaches.
        side = (
            np.select([np.arange(len(shape)) % 8 == k for k in (2, 7)], [1, -1], 0)[:, None]
            * rows.evidence.vary[:, None]
        )
        if side.any() and not self.loc.varies:
            end = side * (side * rows.y).min(axis=1, keepdims=True)
            spread = np.sqrt(((rows.y - end) ** 2).mean(axis=1, keepdims=True))
            loc, scale = np.where(side, end - 0.01 * side * spread, loc), np.where(side, spread, scale)
        return {"loc": loc, "scale": scale, "shape": np.where(side, 300 * side, shape)}
