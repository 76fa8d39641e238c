"""Families of positive values: lifetimes, amounts and sizes."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from thetahat.arrays import Array
from thetahat.distributions.arguments import argument
from thetahat.distributions.base import has_parameters
from thetahat.distributions.facts import Edge
from thetahat.distributions.family import At, Family, Shape, Start
from thetahat.distributions.formulas import expm1_ratio, log1p_ratio, log_cloglog, reciprocal
from thetahat.distributions.rows import Rows
from thetahat.distributions.special import log_gamma_p, log_gamma_q
from thetahat.graph import INF, ZERO, Expr, Operand
from thetahat.graph.ops import (
    LOG_SQRT_2PI,
    exp,
    expm1,
    inverse_mills,
    lgamma,
    log,
    log1p,
    log_logistic,
    log_normcdf,
    sin,
    sqrt,
    stirling,
    where,
)


def _mean_start(rows: Rows, by_row: bool) -> Array:
    """Return a positive mean. A row's own value is kept from 0, whose log would swamp a regression."""
    mean = rows.mean(rows.y)
    mean = np.where(mean > 0, mean, 1)
    return np.maximum(rows.y, 0.01 * mean) if by_row else mean


class Exponential(Family):
    rate = argument(0)
    scale = argument(0)
    forms = ("rate=", "scale=")
    lowest, closed = 0, (True, False)
    peaks = censored_peaks = ({"rate": "exp identity", "scale": "exp"},)
    truncated_peaks = ({"rate": "identity", "scale": ""},)

    def complete(self) -> None:
        if "rate" in self.given:
            self.scale = reciprocal(self.rate)
        else:
            self.rate = reciprocal(self.scale)

    def log_density(self, y: Expr) -> Expr:
        return log(self.rate) - self.rate * y

    def log_above(self, y: Expr) -> Expr:
        return -(self.rate * y)

    def mean(self) -> Expr:
        return self.scale

    def invert(self, q: Array, at: At) -> Array:
        return -np.log1p(-q) * at(self.scale)

    def start(self, rows: Rows) -> Start:
        mean = _mean_start(rows, self.scale.varies)
        return {"rate": 1 / mean, "scale": mean}

    def spread(self) -> Expr:
        return self.scale


class Gamma(Family):
    shape = argument(0)
    rate = argument(0)
    scale = argument(0)
    mu = argument(0, name="mean")
    forms = ("shape, rate=", "shape, scale=", "shape, mean=")
    lowest = 0
    truncated_peaks = ({"shape": "identity", "rate": "identity", "scale": ""}, {"shape": "", "mean": ""})
    censored_peaks = ({"rate": "exp", "scale": "exp", "mean": "exp"},)
    peaks = (*truncated_peaks, *censored_peaks, {"shape": "", "mean": "exp"})

    def complete(self) -> None:
        if "mean" in self.given:
            self.log_mean, self.scale = log(self.mu), self.mu / self.shape
        elif "rate" in self.given:
            self.log_mean, self.scale = log(self.shape) - log(self.rate), reciprocal(self.rate)
        else:
            self.log_mean = log(self.shape) + log(self.scale)

    def log_density(self, y: Expr) -> Expr:
        # Measured from y = mean, so that no terms of size shape * log(shape) cancel.
        a, d = self.shape, log(y) - self.log_mean
        return a * (d - expm1(d)) - log(y) + (0.5 * log(a) - stirling(0, a) - LOG_SQRT_2PI)

    def log_below(self, y: Expr) -> Expr:
        return log_gamma_p(self.shape, y * reciprocal(self.scale))

    def log_above(self, y: Expr) -> Expr:
        return log_gamma_q(self.shape, y * reciprocal(self.scale))

    def mean(self) -> Expr:
        return self.given.get("mean", self.shape * self.scale)

    def invert(self, q: Array, at: At) -> Array:
        return np.asarray(special.gammaincinv(at(self.shape), q) * at(self.scale))

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> Array:
        return rng.standard_gamma(at(self.shape), shape) * at(self.scale)

    def start(self, rows: Rows) -> Start:
        centre = rows.given(self.mean(), _mean_start(rows, False))
        d = np.log(rows.y) - np.log(centre)
        gap = rows.mean(np.expm1(d) - d)
        gap = np.where((gap > 1e-28) & (gap < np.inf), gap, 0.5)
        # An approximate root of log(shape) - digamma(shape) = gap, right at both extremes.
        shape = 2 / (gap - 3 + np.sqrt((gap - 3) ** 2 + 24 * gap))
        shape = np.where(gap < 1e-6, 0.5 / gap, shape)
        if "mean" not in self.given and (scale := rows.known(self.scale)) is not None:
            return {"shape": np.exp(rows.mean(np.log(rows.y / scale))) + np.minimum(shape, 0.5)}
        mean = _mean_start(rows, self.scale.varies)
        scale = mean / rows.given(self.shape, shape)
        return {"shape": shape, "mean": mean, "scale": scale, "rate": 1 / scale}

    def end_powers(self) -> tuple[Operand, Operand]:
        return self.shape, 1

    def width(self) -> Expr:
        return self.shape

    def spread(self) -> Expr:
        return self.scale * sqrt(self.shape + 1)


class LogLocation(Family, abstract=True):
    """A law whose log has the location log(scale) and the scale 1 / shape."""

    shape = argument(0)
    scale = argument(0)
    lowest = 0
    peaks = censored_peaks = ({"shape": "", "scale": "exp"},)

    def standard(self, y: Expr) -> Expr:
        return self.shape * (log(y) - log(self.scale))

    def _log_sd(self, rows: Rows, logs: Array) -> Array:
        return rows.sd(logs, np.log(rows.given(self.scale, np.exp(rows.mean(logs)))))

    def end_powers(self) -> tuple[Operand, Operand]:
        return self.shape, 1

    def width(self) -> Expr:
        return self.shape

    def spread(self) -> Expr:
        return self.scale / self.shape


class Weibull(LogLocation):
    def log_density(self, y: Expr) -> Expr:
        z = self.standard(y)
        return z - exp(z) + (log(self.shape) - log(y))

    def log_below(self, y: Expr) -> Expr:
        return log_cloglog(self.standard(y))

    def log_above(self, y: Expr) -> Expr:
        return -exp(self.standard(y))

    def mean(self) -> Expr:
        return self.scale * exp(lgamma(1 + 1 / self.shape))

    def invert(self, q: Array, at: At) -> Array:
        return at(self.scale) * (-np.log1p(-q)) ** (1 / at(self.shape))

    def start(self, rows: Rows) -> Start:
        logs = np.log(rows.y)
        shape = 1.28 / self._log_sd(rows, logs)
        power = rows.mean(rows.given(self.shape, shape) + 0 * logs)
        scale = np.exp(
            logs + np.euler_gamma / power if self.scale.varies else rows.log_mean_exp(power * logs) / power
        )
        return {"shape": shape, "scale": scale}


class LogLogistic(LogLocation):
    def log_density(self, y: Expr) -> Expr:
        z = self.standard(y)
        return 2 * log_logistic(-z) + z + (log(self.shape) - log(y))

    def log_below(self, y: Expr) -> Expr:
        return log_logistic(self.standard(y))

    def log_above(self, y: Expr) -> Expr:
        return log_logistic(-self.standard(y))

    def mean(self) -> Expr:
        angle = math.pi / self.shape
        return where(self.shape > 1, self.scale * angle / sin(angle), INF)

    def invert(self, q: Array, at: At) -> Array:
        return at(self.scale) * (q / (1 - q)) ** (1 / at(self.shape))

    def start(self, rows: Rows) -> Start:
        logs = np.log(rows.y)
        scale = rows.y if self.scale.varies else np.exp(rows.mean(logs))
        return {"shape": 1.81 / self._log_sd(rows, logs), "scale": scale}


class LogNormal(Family):
    meanlog = argument()
    sdlog = argument(0)
    lowest = 0
    censored_peaks = truncated_peaks = ({"meanlog": "identity", "sdlog": ""},)
    peaks = (*censored_peaks, {"sdlog": "exp"})

    def standard(self, y: Expr) -> Expr:
        return (log(y) - self.meanlog) * reciprocal(self.sdlog)

    def log_density(self, y: Expr) -> Expr:
        return -0.5 * self.standard(y) ** 2 - log(y) - (log(self.sdlog) + LOG_SQRT_2PI)

    def log_below(self, y: Expr) -> Expr:
        return log_normcdf(self.standard(y))

    def log_above(self, y: Expr) -> Expr:
        return log_normcdf(-self.standard(y))

    def mean(self) -> Expr:
        return exp(self.meanlog + 0.5 * self.sdlog**2)

    def invert(self, q: Array, at: At) -> Array:
        return np.asarray(np.exp(at(self.meanlog) + at(self.sdlog) * special.ndtri(q)))

    def start(self, rows: Rows) -> Start:
        logs = np.log(rows.y)
        centre = rows.given(self.meanlog, rows.mean(logs))
        return {"meanlog": logs if self.meanlog.varies else centre, "sdlog": rows.sd(logs, centre)}

    def ends(self) -> Sequence[Edge]:
        # The density vanishes faster than any power, yet a growing sdlog moves a spike towards the end.
        return [Edge(ZERO, INF, upper=False, spike=has_parameters(self.sdlog))]

    def width(self) -> Expr:
        return self.sdlog

    def spread(self) -> Expr:
        return exp(self.meanlog) * self.sdlog


class InverseGaussian(Family):
    mu = argument(0, name="mean")
    shape = argument(0)
    lowest = 0
    peaks = truncated_peaks = ({"mean": "", "shape": ""},)

    def log_density(self, y: Expr) -> Expr:
        fall = (y * reciprocal(self.mu) - 1) ** 2 * (0.5 / y) * self.shape
        return (0.5 * log(self.shape) - LOG_SQRT_2PI) - 1.5 * log(y) - fall

    def _normal_tails(self, y: Expr, side: int) -> Expr:
        """Return log(normcdf(side a) + side exp(2 shape / mean) normcdf(-b)), without overflow."""
        root, ratio = sqrt(self.shape / y), y * reciprocal(self.mu)
        a, b = root * (ratio - 1), root * (ratio + 1)
        return log_normcdf(side * a) + log1p(side * inverse_mills(side * a) / inverse_mills(-b))

    def log_below(self, y: Expr) -> Expr:
        return self._normal_tails(y, 1)

    def log_above(self, y: Expr) -> Expr:
        return self._normal_tails(y, -1)

    def mean(self) -> Expr:
        return self.mu

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> Array:
        return rng.wald(at(self.mu), at(self.shape), shape)

    def start(self, rows: Rows) -> Start:
        centre = rows.given(self.mu, _mean_start(rows, False))
        dispersion = rows.mean((rows.y / centre - 1) ** 2 / rows.y)
        shape = np.where(dispersion * rows.mean(rows.y) > 1e-28, 1 / dispersion, rows.mean(rows.y))
        return {"mean": _mean_start(rows, self.mu.varies), "shape": shape}

    def end_powers(self) -> tuple[Operand, Operand]:
        return INF, 1

    def width(self) -> Expr:
        return self.shape

    def spread(self) -> Expr:
        return self.mu * sqrt(self.mu / self.shape)


class Gompertz(Family):
    """The hazard is rate * exp(shape * y). With shape < 0, a share exp(rate / shape) never fails."""

    shape = argument()
    rate = argument(0)
    lowest, closed = 0, (True, False)
    peaks = ({"shape": "identity", "rate": "exp"},)

    def log_density(self, y: Expr) -> Expr:
        return log(self.rate) + self.shape * y + self.log_above(y)

    def log_above(self, y: Expr) -> Expr:
        return -(self.rate * (y * expm1_ratio(self.shape * y)))

    def mean(self) -> Expr:
        return where(self.shape < 0, INF, super().mean())

    def invert(self, q: Array, at: At) -> Array:
        plain = -np.log1p(-q) / at(self.rate)
        u = at(self.shape) * plain
        return np.where(u <= -1, np.inf, np.where(u == 0, plain, plain * np.log1p(u) / u))

    def start(self, rows: Rows) -> Start:
        mean = _mean_start(rows, False)
        # The coefficient of variation is 1 at shape 0, and nears 1.28 / (shape * mean) as the shape grows.
        growth = np.clip(1.28 * (mean / rows.sd(rows.y, mean) - 1), 0.05, 30)
        shape = rows.varied(growth, 0.02, 10, log=True) / np.maximum(
            mean, rows.y.max(axis=1, keepdims=True) / 20
        )
        exposure = rows.mean(rows.y * special.exprel(rows.given(self.shape, shape) * rows.y))
        return {"shape": shape, "rate": np.where(exposure > 0, 1 / exposure, 1)}

    def spread(self) -> Expr:
        return log1p_ratio(sqrt(self.shape**2) / self.rate) / self.rate
