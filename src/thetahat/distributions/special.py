"""Special functions as graph expressions, so that their derivatives in every argument are exact."""

import math
from collections.abc import Callable
from functools import lru_cache

from thetahat.distributions.binormal import binormcdf
from thetahat.distributions.formulas import larger
from thetahat.distributions.quadrature import NEGLIGIBLE, gauss_legendre, log_integral
from thetahat.graph import INF, ONE, Expr, Operand, as_expr, constant, ops
from thetahat.graph.ops import LOG_SQRT_2PI, exp, expm1, hold, log, log1mexp, log1p, sqrt, stirling, where

__all__ = ["binormcdf", "log_bessel_i0e", "log_beta_p", "log_gamma_p", "log_gamma_q", "log_integral"]

_TAIL_NODES = 36
_BESSEL_NODES = 24


def log_gamma_p(a: Operand, x: Operand) -> Expr:
    """Return the log of the regularised lower incomplete gamma function; -inf for x <= 0."""
    is_lower, tail = _gamma_tail(as_expr(a), as_expr(x))
    return where(is_lower, tail, _complement(tail))


def log_gamma_q(a: Operand, x: Operand) -> Expr:
    """Return the log of the regularised upper incomplete gamma function; 0 for x <= 0."""
    is_lower, tail = _gamma_tail(as_expr(a), as_expr(x))
    return where(is_lower, _complement(tail), tail)


def log_beta_p(a: Operand, b: Operand, x: Operand, y: Operand) -> Expr:
    """Return the log of the regularised incomplete beta function, given both x and y = 1 - x.

    The upper tail is log_beta_p(b, a, y, x).
    """
    a, b, x, y = map(as_expr, (a, b, x, y))
    is_lower = x * (b + 1) < y * (a + 1)
    tail = _beta_tail(*(where(is_lower, p, q) for p, q in ((a, b), (b, a), (x, y), (y, x))))
    return where(is_lower, tail, _complement(tail))


def log_bessel_i0e(k: Operand) -> Expr:
    """Return log(I0(k)) - k for k >= 0."""
    k = as_expr(k)
    # The midpoint rule converges geometrically, both on a full period and on a bell that has died away.
    share = 1 / sqrt(larger(ONE, hold(k) * (2 / NEGLIGIBLE))) / _BESSEL_NODES

    def term(index: Expr) -> Expr:
        sine = ops.sin((index + 0.5) * (0.5 * math.pi * share))
        return exp(-2 * k * (sine * sine))

    return log(share * ops.sum_over(_BESSEL_NODES, term))


def _complement(log_p: Expr) -> Expr:
    # With a shape below 1e-16, rounding can lift a log probability above 0.
    return where(log_p >= 0, -INF, log1mexp(log_p))


def _log_kernel(shape: Expr, mean: Expr, excess: Expr) -> Expr:
    """Return shape log(mean / shape) - excess, where excess = mean - shape, without cancellation."""
    near = abs(excess) < 0.5 * shape
    return where(near, shape * ops.log1pmx(excess / shape), shape * (log(mean) - log(shape)) - excess)


@lru_cache(maxsize=64)
def _gamma_tail(a: Expr, x: Expr) -> tuple[Expr, Expr]:
    """Return whether x is in the lower tail, and the log of that tail, integrating over t = x exp(r).

    The lower one is first integrated by parts, as a small shape would leave a long, slow decay.
    """
    is_lower = x < a + 1
    area = _area(where(is_lower, a + 1, a), x, where(is_lower, -1, 1), lambda rise: rise)
    front = _log_kernel(a, x, x - a) - stirling(0, a) - LOG_SQRT_2PI
    tail = front + where(is_lower, log1p(x * area) - 0.5 * log(a), log(area) + 0.5 * log(a))
    return is_lower, where(a > 0, where((x <= 0) | (x >= INF), -INF, tail), math.nan)


def _beta_tail(a: Expr, b: Expr, x: Expr, y: Expr) -> Expr:
    """Return the log lower tail for an x below the bulk: by parts once, and then over the logit of t."""
    n, excess = a + b, x * b - y * a
    front = _log_kernel(a, x * n, excess) + _log_kernel(b, y * n, -excess) + 0.5 * (log(b / n) - log(a))
    front += stirling(0, n) - stirling(0, a) - stirling(0, b) - LOG_SQRT_2PI
    # The same integrand can be written in x or in y, and only the smaller of them keeps its digits.
    in_x = x < y
    area = _area(where(in_x, a + 1, b), where(in_x, x, y), where(in_x, -1, 1), log1p, n + 1)
    return where((a > 0) & (b > 0), where(x <= 0, -INF, front + log1p(x * n * area)), math.nan)


def _area(shape: Expr, x: Expr, side: Expr, bend: Callable[[Expr], Expr], size: Operand = 1) -> Expr:
    """Integrate exp(shape r - size bend(x expm1(r))) from r = 0 to the `side` on which it only falls."""

    def fall(r: Expr, shape: Expr, x: Expr, size: Operand) -> Expr:
        return size * bend(x * expm1(r)) - shape * r

    # Find where the fall is NEGLIGIBLE: from its parabola at 0, by secant steps between logs.
    held = held_shape, held_x, held_size = hold(shape), hold(x), hold(size)
    mean = held_size * held_x
    first = side * NEGLIGIBLE / (side * (mean - held_shape) + sqrt(0.5 * NEGLIGIBLE) * sqrt(mean))
    reach, miss, power = first, log(fall(first, *held) / NEGLIGIBLE), as_expr(2)
    for _ in range(2):
        step = -miss / power
        reach, before = reach * exp(step), miss
        miss = log(fall(reach, *held) / NEGLIGIBLE)
        power = larger(ONE, (miss - before) / step)
    reach = reach * exp(-miss / power)

    # A fall like r does its bending early and one like exp(r) late, so the nodes lean that way.
    lean = larger(constant(-0.3), 1.1 - 0.4 * power)
    nodes, weights = gauss_legendre(_TAIL_NODES)

    def term(index: Expr) -> Expr:
        t = ops.select(index, *nodes)
        weight = ops.select(index, *weights) * (1 + lean * (2 * t - 1))
        return weight * exp(-fall(reach * t * (1 + lean * (t - 1)), shape, x, size))

    return (side * reach) * ops.sum_over(_TAIL_NODES, term)
