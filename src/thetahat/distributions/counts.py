"""Families of whole numbers."""

from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.arguments import argument
from thetahat.distributions.base import has_parameters, is_linear
from thetahat.distributions.family import At, Family, Shape, Start
from thetahat.distributions.formulas import log_rising
from thetahat.distributions.rows import Rows
from thetahat.distributions.special import log_beta_p, log_gamma_p, log_gamma_q
from thetahat.errors import ModelError
from thetahat.graph import INF, ONE, ZERO, Expr
from thetahat.graph.ops import (
    LOG_SQRT_2PI,
    lgamma,
    log,
    log1p,
    logistic,
    normcdf,
    sqrt,
    stirling,
    times,
    where,
)

_BINARY_LINKS = "identity logistic normcdf cloglog exp"


def _count_start(rows: Rows, counts: Array, by_row: bool) -> Array:
    """Return a positive mean near the counts."""
    mean: Array = np.maximum(rows.mean(counts), 0.25 / counts.shape[1])
    return counts + mean / (1 + 2 * mean) if by_row else mean


def _by_row(p: Expr, rows: Rows) -> bool:
    """Say whether a probability's start should follow the rows. A plain logit or probit gains nothing."""
    plain = p.op in (logistic, normcdf) and not rows.evidence.vary.any() and is_linear(p.args[0])
    return p.varies and not plain


def _log_choose(n: Expr, y: Expr) -> Expr:
    return lgamma(n + 1) - lgamma(y + 1) - lgamma(n - y + 1)


def _log_poisson_ratio(y: Expr, mean: Expr) -> tuple[Expr, Expr]:
    """Split y log(mean) - y - lgamma(y + 1) at mean = y, so that no terms of size y log(y) cancel."""
    log_y = log(where(y > 0, y, 1))
    series = (1 / (360 * y * y) - 1 / 12) / y - 0.5 * log_y - LOG_SQRT_2PI
    return times(y, log(mean) - log_y), where(y < 200, y * log_y - y - lgamma(y + 1), series)


def _trials_start(rows: Rows, n: Expr) -> tuple[Array, Array]:
    """Return each row's trials, and a share of successes that is neither 0 nor 1."""
    trials = rows.given(n, 2 * rows.y.max(axis=1, keepdims=True) + 1) + 0 * rows.y
    margin = 0.25 / rows.y.shape[1]
    return trials, (rows.mean(rows.y) + margin) / (rows.mean(trials) + 2 * margin)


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

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> np.ndarray:
        return np.asarray(rng.random(shape) < at(self.p))

    def start(self, rows: Rows) -> Start:
        margin = 0.25 / rows.y.shape[1]
        p = np.minimum(np.maximum(rows.mean(rows.y), margin), 1 - margin)
        return {"p": 0.75 * rows.y + 0.25 * p if _by_row(self.p, rows) else p}

    def cells(self) -> Sequence[Expr]:
        return [log1p(-self.p), log(self.p)]


class Binomial(Family):
    n = argument(0, closed=(True, False), whole=True)
    p = argument(0, 1, closed=(True, True))
    discrete = True
    peaks = ({"p": _BINARY_LINKS},)
    censored_peaks = truncated_peaks = ({"p": "logistic"},)

    def support(self) -> tuple[Expr, Expr]:
        return ZERO, self.n

    def log_density(self, y: Expr) -> Expr:
        return times(y, log(self.p)) + times(self.n - y, log1p(-self.p)) + _log_choose(self.n, y)

    def log_below(self, y: Expr) -> Expr:
        return log_beta_p(self.n - y, y + 1, 1 - self.p, self.p)

    def log_above(self, y: Expr) -> Expr:
        return log_beta_p(y + 1, self.n - y, self.p, 1 - self.p)

    def mean(self) -> Expr:
        return self.n * self.p

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> np.ndarray:
        return rng.binomial(at(self.n).astype(np.int64), at(self.p), shape)

    def start(self, rows: Rows) -> Start:
        n, p = _trials_start(rows, self.n)
        return {"n": n[:, :1], "p": (rows.y + p / 2) / (n + 0.5) if _by_row(self.p, rows) else p}

    def spread(self) -> Expr:
        return sqrt(1 + self.n * self.p * (1 - self.p))

    def cells(self) -> Sequence[Expr]:
        return [log(self.n) + log1p(-self.p), log(self.n) + log(self.p)]


class BetaBinomial(Family):
    n = argument(0, closed=(True, False), whole=True)
    a = argument(0)
    b = argument(0)
    discrete = True

    def support(self) -> tuple[Expr, Expr]:
        return ZERO, self.n

    def log_density(self, y: Expr) -> Expr:
        n, a, b = self.n, self.a, self.b
        binomial = _log_choose(n, y) - y * log1p(b / a) - (n - y) * log1p(a / b)
        return binomial + (log_rising(a, y) + log_rising(b, n - y) - log_rising(a + b, n))

    def mean(self) -> Expr:
        return self.n * self.a / (self.a + self.b)

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> np.ndarray:
        return rng.binomial(at(self.n).astype(np.int64), rng.beta(at(self.a), at(self.b), shape), shape)

    def start(self, rows: Rows) -> Start:
        n, p = _trials_start(rows, self.n)
        excess = rows.mean((rows.y - n * p) ** 2) / (p * (1 - p)) - rows.mean(n)
        correlation = np.clip(excess / np.maximum(rows.mean(n * (n - 1)), 1), 0.1 / (rows.mean(n) + 1), 0.9)
        precision = rows.varied(1, 0.2, 5, log=True) * (1 / correlation - 1)
        return {"n": n[:, :1], "a": p * precision, "b": (1 - p) * precision}


class Poisson(Family):
    mu = argument(0, closed=(True, False), name="mean")
    discrete, lowest = True, 0
    peaks = ({"mean": "exp identity"},)
    censored_peaks = truncated_peaks = ({"mean": "exp"},)

    def log_density(self, y: Expr) -> Expr:
        ratio, peak = _log_poisson_ratio(y, self.mu)
        return ratio + (y - self.mu) + peak

    def log_below(self, y: Expr) -> Expr:
        return log_gamma_q(y + 1, self.mu)

    def log_above(self, y: Expr) -> Expr:
        return log_gamma_p(y + 1, self.mu)

    def mean(self) -> Expr:
        return self.mu

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> np.ndarray:
        return rng.poisson(at(self.mu), shape)

    def start(self, rows: Rows) -> Start:
        return {"mean": _count_start(rows, rows.y, self.mu.varies)}

    def spread(self) -> Expr:
        return sqrt(1 + self.mu)

    def cells(self) -> Sequence[Expr]:
        return [log(self.mu)]


class NegativeBinomial(Family):
    mu = argument(0, closed=(True, False), name="mean")
    size = argument(0)
    forms = ("mean=, size=",)
    discrete, lowest = True, 0
    peaks = ({"mean": "exp", "size": ""},)

    def log_density(self, y: Expr) -> Expr:
        # Each term tends to its Poisson counterpart as the size grows, so none needs to cancel.
        size, inverse = self.size, 1 / self.size
        ratio, peak = _log_poisson_ratio(y, self.mu)
        rise = log1p(y * inverse)
        rest = (stirling(0, size + y) - stirling(0, size)) - 0.5 * rise
        return ratio + (y + size) * (rise - log1p(self.mu * inverse)) + rest + peak

    def _odds(self) -> tuple[Expr, Expr]:
        return self.size / (self.size + self.mu), self.mu / (self.size + self.mu)

    def log_below(self, y: Expr) -> Expr:
        return log_beta_p(self.size, y + 1, *self._odds())

    def log_above(self, y: Expr) -> Expr:
        return log_beta_p(y + 1, self.size, *self._odds()[::-1])

    def mean(self) -> Expr:
        return self.mu

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> np.ndarray:
        return rng.poisson(rng.standard_gamma(at(self.size), shape) * at(self.mu / self.size), shape)

    def start(self, rows: Rows) -> Start:
        mean = _count_start(rows, rows.y, False)
        excess = np.maximum(rows.mean((rows.y - rows.given(self.mu, mean)) ** 2) - mean, 0.1 * mean)
        size = rows.varied(1, 0.2, 5, log=True) * mean**2 / excess
        return {"mean": _count_start(rows, rows.y, self.mu.varies), "size": size}


class Geometric(Family):
    p = argument(0, 1, closed=(False, True))
    first = argument(0, 1, closed=(True, True), whole=True, name="start", default=1)
    forms = ("p, start=",)
    discrete = True
    peaks = ({"p": _BINARY_LINKS},)
    censored_peaks = truncated_peaks = ({"p": ""},)

    def complete(self) -> None:
        if has_parameters(self.first):
            raise ModelError("Geometric's start cannot be estimated: write 1 for trials, or 0 for failures.")

    def support(self) -> tuple[Expr, Expr]:
        return self.first, INF

    def _range_text(self) -> str:
        return super()._range_text() + " (it counts trials; start=0 counts failures)" * (self.first is ONE)

    def log_density(self, y: Expr) -> Expr:
        return log(self.p) + times(y - self.first, log1p(-self.p))

    def log_above(self, y: Expr) -> Expr:
        return (y - self.first + 1) * log1p(-self.p)

    def mean(self) -> Expr:
        return self.first + (1 - self.p) / self.p

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> np.ndarray:
        return np.floor(rng.standard_exponential(shape) / -at(log1p(-self.p))) + at(self.first)

    def start(self, rows: Rows) -> Start:
        failures = rows.y - rows.given(self.first, np.ones(1))
        return {"p": 1 / (1 + _count_start(rows, failures, self.p.varies))}
