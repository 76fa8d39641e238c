"""Rules of integration, as loops in the graph. Scales and cut-offs are held, so derivatives stay exact."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from thetahat.graph import INF, Expr, Operand, as_expr, ops
from thetahat.graph.expr import LARGEST
from thetahat.graph.ops import exp, hold, log, log1p, where

NEGLIGIBLE = 40.0  # a fall in a log integrand beyond which nothing is lost
STEP = 1 / 8


def largest_over(count: Operand, term: Callable[[Expr], Operand]) -> Expr:
    """Return the largest term(j) for j below `count`, or -inf for none. It is not differentiated."""
    return LARGEST(*ops.sum_over(count, term).args)


def larger(a: Operand, b: Operand) -> Expr:
    """Return the maximum as a plain choice, which the estimator does not take for a kink."""
    return where(as_expr(a) < b, b, a)


def smaller(a: Operand, b: Operand) -> Expr:
    return where(as_expr(b) < a, b, a)


@cache
def gauss_legendre(count: int) -> tuple[list[float], list[float]]:
    """Return nodes and weights on (0, 1)."""
    roots = np.polynomial.legendre.leggauss(count)[0]
    # NumPy's own weights are off by up to 1e-13 near the ends, where these integrands have their mass.
    before, last = np.ones(count), roots
    for k in range(2, count + 1):
        before, last = last, ((2 * k - 1) * roots * last - (k - 1) * before) / k
    weights = (1 - roots) * (1 + roots) / (count * (before - roots * last)) ** 2
    return ((roots + 1) / 2).tolist(), weights.tolist()


class Node(NamedTuple):
    """A point `offset` from the high end or the low one. Its weight is `Span.stretch * exp(log_weight)`."""

    from_high: Expr
    offset: Expr
    log_weight: Expr


class Span:
    """A double-exponential rule between two ends, of which one may be infinite.

    The nodes are even in the log of the distance from the nearer end, from about `finest` outwards, so they
    resolve features of every size there. Nearer still, and beyond `widest` on an infinite side, they thin
    out until the distance has changed by a factor exp(`depth`).
    """

    def __init__(self, low: Expr, high: Expr, finest: Expr, widest: Expr, depth: float) -> None:
        self._finite = high - low < INF
        self._opens_down = low <= -INF
        self._length = where(self._finite, high - low, finest)
        unit = hold(where(self._length > 0, self._length, finest))
        self.stretch = self._length / unit
        self._log_unit = log(unit)
        self._last = 2 + smaller(log1p(where(self._finite, unit, 4 * widest) / finest), NEGLIGIBLE)
        self._first = where(self._finite, -self._last, -2)
        self._thinning = math.log(depth)

    def count(self, step: Operand) -> Expr:
        return ops.floor((self._last - self._first + 2 * self._thinning) / step) + 1

    def node(self, index: Expr, step: Operand) -> Node:
        even = self._first - self._thinning + index * step
        below, above = exp(self._first - even), exp(even - self._last)
        place = even - below + above
        past_middle = place > 0
        log_ratio = where(self._finite & past_middle, -place, place)
        ratio = exp(log_ratio)
        rest = where(self._finite, 1 / (1 + ratio), 1)
        from_high = where(self._finite, past_middle, self._opens_down)
        distance = self._length * (ratio * rest)
        log_weight = self._log_unit + log_ratio + log(rest * rest * (1 + below + above) * step)
        return Node(from_high, where(from_high, -distance, distance), log_weight)


def log_integral(log_f: Callable[[Expr], Expr], low: Operand, high: Operand, scale: Operand) -> Expr:
    """Return the log of the integral of exp(log_f), which is smooth and has a width of roughly `scale`.

    The bulk must lie within a few widths of a finite end, or of 0 if there is none.
    """
    low, high, scale = as_expr(low), as_expr(high), hold(scale)
    if low is -INF and high is INF:
        return log_integral(lambda t: ops.logaddexp(log_f(t), log_f(-t)), 0, INF, scale)
    span = Span(low, high, scale, scale, depth=NEGLIGIBLE)

    def log_term(index: Expr) -> Expr:
        node = span.node(index, STEP)
        return log_f(where(node.from_high, high, low) + node.offset) + node.log_weight

    return where(high <= low, -INF, ops.log_sum_over(span.count(STEP), log_term) + log(span.stretch))
