"""Pieces of formulas that several laws share, each written to keep its value and derivatives accurate."""

import math
from collections.abc import Sequence
from functools import reduce

from thetahat.graph import INF, ZERO, Expr, Operand, as_expr
from thetahat.graph.ops import exp, expm1, hold, log, log1mexp, log1p, stirling, times, total, where


def larger(a: Expr, b: Expr) -> Expr:
    """Return the maximum, as a choice: the estimator takes `maximum` for a kink in the likelihood."""
    return b if a is -INF or b is INF else a if b is -INF or a is INF else where(a < b, b, a)


def smaller(a: Expr, b: Expr) -> Expr:
    return b if a is INF or b is -INF else a if b is INF or a is -INF else where(b < a, b, a)


def reciprocal(x: Expr) -> Expr:
    return exp(-x.args[0]) if x.op is exp else 1 / x


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Return the sum of coefficients[j] * x**j."""
    return reduce(lambda rest, c: c + x * rest, coefficients[-2::-1], as_expr(coefficients[-1]))


def log1p_ratio(u: Expr) -> Expr:
    """Return log1p(u) / u, smooth through 0."""
    r = u / (2 + u)
    series = (1 - r) * polynomial(r * r, [1 / (2 * j + 1) for j in range(7)])
    return where(u * u < 0.01, series, log1p(u) / u)


def expm1_ratio(u: Expr) -> Expr:
    """Return expm1(u) / u, smooth through 0."""
    return where(u * u < 0.01, polynomial(u, [1 / math.factorial(j + 1) for j in range(10)]), expm1(u) / u)


def log_rising(a: Expr, k: Operand) -> Expr:
    """Return lgamma(a + k) - lgamma(a) - k log(a), which tends to 0 as a grows."""
    return ((a + (k - 0.5)) * log1p(k / a) - k) + (stirling(0, a + k) - stirling(0, a))


def log_cloglog(z: Expr) -> Expr:
    """Return log(1 - exp(-exp(z))), also where exp(z) underflows."""
    return where(z < -18, z - 0.5 * exp(z), log1mexp(-exp(z)))


def log_difference(a: Expr, b: Expr) -> Expr:
    """Return log(exp(a) - exp(b)), and -inf for b >= a."""
    return where(b >= a, -INF, a + where(b <= -INF, 0, log1mexp(b - a)))


def peak_of(terms: Sequence[Expr]) -> Expr:
    """Return the largest term as a constant, to be taken out of a sum of exponentials."""
    return hold(reduce(larger, terms))


def log_mix(weights: Sequence[Expr], logs: Sequence[Expr]) -> Expr:
    """Return the log of the weighted sum of exp(logs), with finite derivatives at a weight of 0."""
    pairs = [(w, term) for w, term in zip(weights, logs) if w is not ZERO and term is not -INF]
    if len(pairs) < 2:
        return log(pairs[0][0]) + pairs[0][1] if pairs else -INF
    peak = peak_of([where(w > 0, term, -INF) for w, term in pairs])
    mixed = peak + log(total(times(w, exp(term - peak)) for w, term in pairs))
    return where(peak <= -INF, -INF, mixed)
