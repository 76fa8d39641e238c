"""Tails, means and quantiles for laws that have no closed form for them."""

import math
from collections.abc import Callable

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.distributions.base import Distribution
from thetahat.distributions.formulas import larger, smaller
from thetahat.distributions.quadrature import largest_over
from thetahat.distributions.special import log_integral
from thetahat.graph import INF, ONE, Expr, Values, column, evaluate
from thetahat.graph.ops import (
    exp,
    expm1,
    floor,
    hold,
    is_missing,
    log,
    log1mexp,
    log_sum_over,
    sum_over,
    where,
)

LogDensity = Callable[[Expr], Expr]

MOST_TERMS = 1 << 22  # a longer sum is NaN
_POINT = column("`point")
_SIGN_BIT = np.int64(-(1 << 63))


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


def _best_of(count: int, place: Callable[[Expr], Expr], merit: Callable[[Expr], Expr]) -> Expr:
    def finite_merit(j: Expr) -> Expr:
        return where(merit(place(j)) < INF, merit(place(j)), -INF)

    best = largest_over(count, finite_merit)
    return largest_over(count, lambda j: where(finite_merit(j) >= best - 1e-9 * abs(best), place(j), -INF))


def find_bulk(law: Distribution) -> Expr:
    """Return the point with most probability per unit of log distance from an end, by ever finer grids."""
    low, high = law.support()
    origin = where(low > -INF, low, where(high < INF, high, 0))

    def merit(y: Expr) -> Expr:
        return law.logpdf(y) + log(abs(y - origin))

    def zoom(point: Expr, step: Expr) -> Expr:
        return _best_of(65, lambda j: point + (j - 32) * step, merit)

    point = _best_of(402, lambda j: origin + where(j > 200, exp(j / 2 - 150.5), -exp(j / 2 - 50)), merit)
    step = abs(point - origin)
    for _ in range(4):
        step = step / 32
        point = zoom(point, step)
    return point


def tails_by_integration(law: Distribution, log_density: LogDensity, y: Expr) -> tuple[Expr, Expr]:
    """Return log P(Y <= y) and log P(Y > y) inside a continuous support, integrating away from the bulk."""
    low, high = law.support()
    lower = y < law.centre()
    tail = log_integral(log_density, where(lower, low, y), where(lower, y, high), law.spread())
    return where(lower, tail, log1mexp(tail)), where(lower, log1mexp(tail), tail)


def log_lower_tail(law: Distribution, log_density: LogDensity, y: Expr) -> Expr:
    """Return log P(Y <= y) for y inside the support."""
    if not law.discrete:
        return tails_by_integration(law, log_density, y)[0]
    low, _ = law.support()
    return _log_sum(log_density, low, y - low + 1)


def log_upper_tail(law: Distribution, log_density: LogDensity, y: Expr) -> Expr:
    """Return log P(Y > y) for y inside the support."""
    if not law.discrete:
        return tails_by_integration(law, log_density, y)[1]
    _, high = law.support()
    # The complement is cheap, and serves heavy tails too, but it loses the digits of a small tail.
    lower = log_lower_tail(law, log_density, y)
    count = where(lower < -1e-3, math.inf, _terms_from(log_density, y + 1, high))
    return where(count <= MOST_TERMS, _log_sum(log_density, y + 1, count), log1mexp(lower))


def _sum(term: Callable[[Expr], Expr], first: Expr, count: Expr) -> Expr:
    feasible = count <= MOST_TERMS
    return where(feasible, sum_over(where(feasible, count, 0), lambda j: term(first + j)), math.nan)


def first_moment(law: Distribution, low: Expr, high: Expr, log_mass: Expr, share: Expr) -> Expr:
    """Return the sum or integral of y f(y) / exp(log_mass) over a range in which that of 1 is `share`."""

    def log_f(y: Expr) -> Expr:
        return law.logpdf(y) - log_mass

    if law.discrete:
        return _sum(lambda y: y * exp(log_f(y)), low, _terms_from(log_f, low, high))
    pivot = larger(low, smaller(hold(law.centre()), high))
    above = log_integral(lambda y: log(y - pivot) + log_f(y), pivot, high, law.spread())
    below = log_integral(lambda y: log(pivot - y) + log_f(y), low, pivot, law.spread())
    return where(low < high, pivot * share + exp(above) - exp(below), 0)


def partial_moment(law: Distribution, low: Expr, high: Expr, log_mass: Expr) -> Expr:
    """Return E[Y; low <= Y <= high] / exp(log_mass), for a law with one peak."""
    (first, last), whole = law.support(), law.mean()
    if law.discrete:
        low, high = -floor(-low), floor(high)
    low, high = larger(low, first), smaller(high, last)
    log_kept = law.log_between(low, high, inclusive=ONE)
    # Where only a head is cut off, that is easier to add up than a long or heavy tail.
    by_head = (high >= last) & (first > -INF) & (log_kept > -5) & ~is_missing(whole) & (not law.angles())
    part = first_moment(
        law,
        where(by_head, first, low),
        where(by_head, low - law.discrete, high),
        log_mass,
        where(by_head, -expm1(log_kept) * exp(-log_mass), exp(log_kept - log_mass)),
    )
    # A mean that does not exist stays so, unless the tail to blame is cut off.
    exists = (abs(whole) < INF) | ((high < INF) & ((low > -INF) | (whole > 0)))
    return where(exists, where(by_head, whole * exp(-log_mass) - part, part), whole)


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
        short = np.where(q <= 0.5, lower < np.log(q) - slack, upper > np.log1p(-q) + slack)
        return np.asarray((y >= high) | ((y >= low) & ~short))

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


def uniforms(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Return uniform draws that are never 0, whose quantile may be infinite."""
    return np.maximum(rng.random(shape), 2.0**-54)
