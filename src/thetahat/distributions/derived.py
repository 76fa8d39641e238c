"""Tails, means and quantiles for laws that have no closed form for them."""

import math
from collections.abc import Callable

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.distributions.base import Distribution
from thetahat.graph import INF, Expr, Operand, Values, as_expr, column, evaluate
from thetahat.graph.ops import exp, floor, log, log1mexp, log_sum_over, sum_over, where

LogDensity = Callable[[Expr], Expr]

MOST_TERMS = 1 << 22  # a longer sum is NaN
_POINT = column("`point")
_SIGN_BIT = np.int64(-(1 << 63))


def _log_integral(log_f: LogDensity, low: Expr, high: Expr, scale: Operand) -> Expr:
    from thetahat.distributions.special import log_integral

    return log_integral(log_f, low, high, as_expr(scale))


def _log_sum(log_mass: LogDensity, first: Expr, count: Expr) -> Expr:
    feasible = count <= MOST_TERMS
    return where(feasible, log_sum_over(where(feasible, count, 0), lambda j: log_mass(first + j)), math.nan)


def _terms_from(log_mass: LogDensity, first: Expr, high: Expr) -> Expr:
    """Return how many values from `first` up hold all but a negligible part of their total mass."""
    count = high - first + 1
    start = log_mass(first)
    for terms in (1 << power for power in range(22, 5, -2)):
        last = log_mass(first + terms)
        spent = (last < start - 40 - 2 * math.log(terms)) & (last <= log_mass(first + (terms - 1)))
        count = where((spent | (last < -1e300)) & (terms < count), terms, count)
    return count


def log_lower_tail(law: Distribution, log_density: LogDensity, y: Expr, scale: Operand) -> Expr:
    """Return log P(Y <= y) for y inside the support."""
    low, _ = law.support()
    if law.discrete:
        return _log_sum(log_density, low, y - low + 1)
    return _log_integral(log_density, low, y, scale)


def log_upper_tail(law: Distribution, log_density: LogDensity, y: Expr, scale: Operand) -> Expr:
    """Return log P(Y > y) for y inside the support."""
    _, high = law.support()
    if not law.discrete:
        return _log_integral(log_density, y, high, scale)
    # The complement is cheap, and serves heavy tails too, but it loses the digits of a small tail.
    lower = log_lower_tail(law, log_density, y, scale)
    count = where(lower < -1e-3, math.inf, _terms_from(log_density, y + 1, high))
    return where(count <= MOST_TERMS, _log_sum(log_density, y + 1, count), log1mexp(lower))


def mean_between(log_density: LogDensity, low: Expr, high: Expr, discrete: bool, scale: Operand) -> Expr:
    """Return the integral, or the sum, of y exp(log_density(y)), which must total 1 from `low` to `high`."""
    if discrete:
        count = _terms_from(log_density, low, high)
        feasible = count <= MOST_TERMS
        excess = sum_over(where(feasible, count, 0), lambda j: j * exp(log_density(low + j)))
        return where(feasible, low + excess, math.nan)
    pivot = where(low > -INF, low, where(high < INF, high, 0))
    above = _log_integral(lambda t: log(t - pivot) + log_density(t), pivot, high, scale)
    below = _log_integral(lambda t: log(pivot - t) + log_density(t), low, pivot, scale)
    return pivot + where(pivot < high, exp(above), 0) - where(pivot > low, exp(below), 0)


def _ordinal(bits: np.ndarray) -> np.ndarray:
    """Map the bits of floats to integers in the same order, and back."""
    return np.where(bits < 0, _SIGN_BIT - bits, bits)


def invert_tails(law: Distribution, q: Array, values: Values) -> Array:
    """Return the quantiles by bisection on the nearer tail, to the last bit."""
    tails = [law.logcdf(_POINT), law.logsf(_POINT)]
    low, high = evaluate(law.support(), values)
    origin = np.clip(0.0, low, high)
    probe = evaluate(tails[:1], {**values, _POINT: origin})[0]
    q, low, high, origin, probe = np.broadcast_arrays(np.asarray(q, dtype=float), low, high, origin, probe)
    valid = (q > 0) & (q < 1) & ~np.isnan(probe)

    def reached(y: Array) -> Mask:
        lower, upper = evaluate(tails, {**values, _POINT: y})
        slack = 1e-14 * law.discrete  # a level that is exactly a step's height belongs to that step
        return ~np.where(q <= 0.5, lower < np.log(q) - slack, upper > np.log1p(-q) + slack)

    with np.errstate(all="ignore"):
        # The bracket grows outwards, because a tail found by summation costs more the further out it is.
        downwards = reached(origin)
        near = far = origin
        searching, step = valid, 1.0
        while searching.any() and step < math.inf:
            near = np.where(searching, far, near)
            far = np.where(searching, origin + np.where(downwards, -step, step), far)
            searching = searching & (reached(far) == downwards)
            step *= 4 if law.discrete else 256
        far = np.where(searching, np.where(downwards, -np.inf, np.inf), far)
        under, over = np.minimum(near, far), np.maximum(near, far)
        while True:
            if law.discrete:
                middle = under + np.floor((over - under) / 2)
            else:
                a, b = (_ordinal(np.asarray(end).view(np.int64)) for end in (under, over))
                middle = _ordinal((a >> 1) + (b >> 1) + (a & b & 1)).view(np.float64)
            if not (open_ := (middle > under) & (middle < over)).any():
                break
            hit = reached(middle)
            under, over = np.where(open_ & ~hit, middle, under), np.where(open_ & hit, middle, over)
    ends = np.where(q == 0, low, np.where(q == 1, high, np.nan))
    return np.where(valid, over, np.where(np.isnan(probe), np.nan, ends))


def step_below(law: Distribution, y: Expr) -> Expr:
    """Return t such that Y < y is the event Y <= t."""
    return -floor(-y) - 1 if law.discrete else y


def uniforms(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Return uniform draws that are never 0, whose quantile may be infinite."""
    return np.maximum(rng.random(shape), 2.0**-54)
