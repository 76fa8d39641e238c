"""Sums over whole numbers, as loops in the graph whose length the summand itself bounds."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from thetahat.distributions.formulas import larger, smaller
from thetahat.distributions.quadrature import NEGLIGIBLE, Estimate, largest_over, parity_sign
from thetahat.graph import INF, ONE, Expr, constant, ops
from thetahat.graph.ops import exp, floor, hold, log, where

FEW_TERMS = 48  # so many are summed without a search
_MOST_TERMS = 1 << 15
_LARGEST_COUNT = 2.0**45  # beyond it rounding swamps a log mass, and could pass for a high likelihood
_MOST_DOUBLINGS = constant(53)


def log_window_sum(
    log_term: Callable[[Expr], Expr],
    first: Expr,
    last: Expr,
    marks: Sequence[Expr],
    finest: Expr,
    widest: Expr,
) -> Estimate:
    """Sum exp(log_term(k)) over the part of first, ..., last that matters; `last` may be infinite.

    The terms peak at or between the `marks`, and change over lengths from `finest` to `widest`. Where both
    ends of a window are negligible, every n-th term gives the sum of a smooth bell to full precision.
    """
    low, high = _window(log_term, first, last, [hold(mark) for mark in marks], hold(widest))
    size = high - low + 1
    smooth_stride = floor(smaller(smaller(low - first, last - high), hold(finest)) / 4)
    stride = larger(larger(ONE, smooth_stride), -floor(-size / _MOST_TERMS))
    count = -floor(-size / stride)
    log_sum = ops.log_sum_over(count, lambda j: log_term(low + stride * j))
    gap = ops.sum_over(
        where(stride > 1, count, 0), lambda j: parity_sign(j) * exp(log_term(low + stride * j) - log_sum)
    )
    value = where(high < _LARGEST_COUNT, log_sum + log(stride), math.nan)
    return Estimate(value, where(log_sum > -INF, abs(gap), 0))


def _window(
    log_term: Callable[[Expr], Expr], first: Expr, last: Expr, marks: Sequence[Expr], widest: Expr
) -> tuple[Expr, Expr]:
    """Probe at doubling distances from each mark, and keep all up to the first negligible probes."""

    def clipped(k: Expr) -> Expr:
        return where(k > first, smaller(k, last), first)

    marks = [clipped(where(mark < INF, floor(mark + 0.5), first)) for mark in marks]
    extent = reduce(larger, marks) - reduce(smaller, marks) + 256 * larger(ONE, widest)
    doublings = smaller(floor(log(smaller(extent, last - first)) / math.log(2)) + 2, _MOST_DOUBLINGS)
    few = last - first < FEW_TERMS
    probes = where(few, 0, 2 * doublings + 1)

    def probe(mark: Expr, j: Expr) -> Expr:
        rank = j - doublings
        distance = floor(exp((where(rank < 0, -rank, rank) - 1) * math.log(2)) + 0.25)
        return clipped(ops.select(mark, *marks) + where(rank < 0, -distance, distance))

    def largest(term: Callable[[Expr, Expr], Expr]) -> Expr:
        return largest_over(len(marks), lambda mark: largest_over(probes, lambda j: term(mark, j)))

    def height(mark: Expr, j: Expr) -> Expr:
        # A probe stands for as many terms as its distance.
        rank = j - doublings
        return log_term(probe(mark, j)) + where(rank < 0, -rank, rank) * math.log(2)

    least = largest(lambda mark, j: log_term(probe(mark, j))) - NEGLIGIBLE
    low = -largest(lambda mark, j: where(height(mark, j) >= least, -probe(mark, j - 1), -INF))
    high = largest(lambda mark, j: where(height(mark, j) >= least, probe(mark, j + 1), -INF))
    # An invalid argument leaves no window: one term then carries its NaN out.
    found = low <= high
    return where(found, low, first), where(found, high, where(few, last, first))
