"""The bivariate normal distribution function, with relative accuracy in its lower tail."""

import math

from thetahat.distributions.formulas import larger
from thetahat.distributions.quadrature import gauss_legendre
from thetahat.graph import INF, ONE, Expr, Operand, as_expr, ops
from thetahat.graph.ops import exp, hold, log, log_normcdf, select, sqrt, where

_NODES = 48
_REACH = 8.5  # standard deviations


def binormcdf(a: Operand, b: Operand, rho: Operand) -> Expr:
    """Return P(X <= a, Y <= b) for standard normals with correlation rho."""
    a, b, rho = as_expr(a), as_expr(b), as_expr(rho)
    low, high = where(b < a, b, a), where(b < a, a, b)
    certain = (high >= INF) | (low <= -INF)
    value = where(certain, log_normcdf(low), _log_probability(low, high, rho))
    return exp(where(abs(rho) <= 1, value, math.nan))


def _log_probability(a: Expr, b: Expr, rho: Expr) -> Expr:
    """Write Y = rho X + s Z, and integrate over whichever of X and Z leaves the gentler function of it.

    Given X, the chance is that of Z <= (b - rho X) / s. Given Z, the line Y = b bounds X from above if rho
    is positive, and from below if it is negative. No case subtracts probabilities after integrating.
    """
    s = where(abs(rho) < 1, sqrt((1 - rho) * (1 + rho)), 1e-150)
    over_x = abs(rho) < s * larger(ONE, -0.25 * a)
    banded = ~over_x & (rho < 0)
    corner = (b - rho * a) / s
    # The integral is of normpdf(z) normcdf(at_edge + slope (z - edge)) from the edge upwards.
    edge = where(over_x, -a, where(banded, -corner, corner))
    at_edge = where(over_x, corner, a)
    slope = where(over_x, rho / s, where(banded, s, -s) / rho)

    held_edge, held_at_edge, held_slope = hold(edge), hold(at_edge), hold(slope)
    at_zero = held_at_edge - held_slope * held_edge
    mode = where(~banded & (at_zero < 0), -held_slope * at_zero / (1 + held_slope * held_slope), 0)
    top = larger(held_edge, mode)
    pull = held_slope * ops.inverse_mills(held_at_edge + held_slope * (top - held_edge))
    fall = top - where(banded, 0, pull)
    start = larger(edge, mode - _REACH)
    length = (top - hold(start)) + _REACH**2 / (fall + sqrt(fall * fall + _REACH**2))
    at_start = at_edge + slope * (start - edge)
    log_margin = log_normcdf(a)
    nodes, weights = gauss_legendre(_NODES)

    def log_term(index: Expr) -> Expr:
        step = length * select(index, *nodes)
        below = log_normcdf(at_start + slope * step)
        between = where(below < log_margin, log_margin + ops.log1mexp(below - log_margin), -INF)
        log_weight = select(index, *map(math.log, weights))
        return where(banded, between, below) - step * (start + 0.5 * step) + log_weight

    integral = ops.log_sum_over(_NODES, log_term) + log(length) - 0.5 * (start * start) - ops.LOG_SQRT_2PI
    return where(over_x | banded, integral, ops.logaddexp(integral, log_margin + log_normcdf(corner)))
