"""Families of whole numbers."""

from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.arguments import argument
from thetahat.distributions.family import At, Family, Shape, Start
from thetahat.distributions.rows import Rows
from thetahat.graph import ZERO, Expr
from thetahat.graph.ops import LOG_SQRT_2PI, lgamma, log, log1p, logistic, normcdf, times, where

_BINARY_LINKS = "identity logistic normcdf cloglog exp"


def _count_start(rows: Rows, counts: Array, by_row: bool) -> Array:
    """Return a positive mean near the counts."""
    mean = np.maximum(rows.mean(counts), 0.25 / counts.shape[1])
    return counts + mean / (1 + 2 * mean) if by_row else mean


class Bernoulli(Family):
    p = argument(0, 1, closed=(True, True))
    discrete, lowest, highest = True, 0, 1
    peaks = ({"p": _BINARY_LINKS},)

    def log_density(self, y: Expr) -> Expr:
        if self.p.op in (logistic, normcdf):  # symmetric links need one tail, not both
            (eta,) = self.p.args
            return log(self.p.op(where(y, eta, -eta)))
        return where(y, log(self.p), log1p(-self.p))

    def log_below(self, y: Expr) -> Expr:
        return log1p(-self.p)

    def log_above(self, y: Expr) -> Expr:
        return log(self.p)

    def mean(self) -> Expr:
        return self.p

    def invert(self, q: Array, at: At) -> Array:
        return (q > 1 - at(self.p)).astype(np.float64)

    def start(self, rows: Rows) -> Start:
        margin = 0.25 / rows.y.shape[1]
        p = np.minimum(np.maximum(rows.mean(rows.y), margin), 1 - margin)
        return {"p": 0.75 * rows.y + 0.25 * p if self.p.varies else p}


class Binomial(Family):
    n = argument(0, closed=(True, False), whole=True)
    p = argument(0, 1, closed=(True, True))
    discrete = True
    peaks = ({"p": _BINARY_LINKS},)

    def support(self) -> tuple[Expr, Expr]:
        return ZERO, self.n

    def log_density(self, y: Expr) -> Expr:
        n = self.n
        return (
            times(y, log(self.p))
            + times(n - y, log1p(-self.p))
            + (lgamma(n + 1) - lgamma(y + 1) - lgamma(n - y + 1))
        )

    def mean(self) -> Expr:
        return self.n * self.p

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> np.ndarray:
        return rng.binomial(at(self.n).astype(np.int64), at(self.p), shape)

    def start(self, rows: Rows) -> Start:
        n = rows.given(self.n, 2 * rows.y.max(axis=1, keepdims=True) + 1) + 0 * rows.y
        margin = 0.25 / rows.y.shape[1]
        p = (rows.mean(rows.y) + margin / 8) / (rows.mean(n) + margin / 4)
        return {"n": n[:, :1], "p": (rows.y + p / 2) / (n + 0.5) if self.p.varies else p}


class Poisson(Family):
    mu = argument(0, closed=(True, False), name="mean")
    discrete, lowest = True, 0
    peaks = ({"mean": "exp"}, {"mean": "identity"})
    keeps_peak = ("censored", "truncated")

    def log_density(self, y: Expr) -> Expr:
        # Measured from the peak at mean = y, so that no terms of size y log(y) cancel.
        log_y = log(where(y > 0, y, 1))
        peak = where(y < 2000, y * log_y - y - lgamma(y + 1), -0.5 * log_y - LOG_SQRT_2PI - 1 / (12 * y))
        return times(y, log(self.mu) - log_y) + (y - self.mu) + peak

    def mean(self) -> Expr:
        return self.mu

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> np.ndarray:
        return rng.poisson(at(self.mu), shape)

    def start(self, rows: Rows) -> Start:
        return {"mean": _count_start(rows, rows.y, self.mu.varies)}

    def cells(self) -> Sequence[Expr]:
        return [log(self.mu)]
