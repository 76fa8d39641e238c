"""Rules of integration, as loops in the graph. Scales and cut-offs are held, so derivatives stay exact."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from thetahat.distributions.formulas import larger, smaller
from thetahat.graph import INF, ZERO, Expr, Operand, as_expr, constant, ops
from thetahat.graph.expr import LARGEST, SUM
from thetahat.graph.ops import exp, hold, log, log1p, new_index, select, sqrt, where

NEGLIGIBLE = 40.0  # a fall in a log integrand beyond which nothing is lost
STEP = 1 / 10
_FINEST_STEP, _PILOT_STEP = 1 / 256, 1 / 2
_DEPTH = 300.0  # the square of a distance exp(-300), which second derivatives divide by, is still a float
_MOST_PILOT_NODES = 256
_TRUSTED = 1e-4

# The variable of integration t and, in a convolution, y - t: each may have digits that the other lost.
Place: TypeAlias = tuple[Expr, ...]


def largest_over(count: Operand, term: Callable[[Expr], Operand]) -> Expr:
    """Return the largest term(j) for j below `count`, or -inf for none. It is not differentiated."""
    index = new_index()
    return LARGEST(term(index), index, count)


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


class Estimate(NamedTuple):
    """The log of an integral, and its relative distance from that of the rule with half the nodes."""

    log_value: Expr
    error: Expr


class Node(NamedTuple):
    """A point `offset` from the high end or the low one. Its weight is `Span.stretch * exp(log_weight)`."""

    from_high: Expr
    offset: Expr
    log_weight: Expr


class Span:
    """A double-exponential rule on an interval, which may have an infinite `length` on one side.

    The nodes are even in the log of the distance from the nearer end, from about `finest` outwards, so they
    resolve features of every size there. Nearer still, and beyond `widest` on an infinite side, they thin
    out until the distance has changed by a factor exp(`depth`).
    """

    def __init__(self, length: Expr, opens_down: Expr, finest: Expr, widest: Expr, depth: float) -> None:
        self._finite, self._opens_down = length < INF, opens_down
        self._length = where(self._finite, length, finest)
        unit = hold(where(self._length > 0, self._length, finest))
        self.stretch = self._length / unit
        self._log_unit = log(unit)
        self._last = 2 + smaller(log1p(where(self._finite, unit, 4 * widest) / finest), constant(NEGLIGIBLE))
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


def choose(condition: Expr, a: Place, b: Place) -> Place:
    return tuple(where(condition, p, q) for p, q in zip(a, b))


def in_order(low: Place, marks: Sequence[Place], high: Place) -> list[Place]:
    """Return the ends with the marks sorted between them; a mark that is outside moves to an end."""
    cuts: list[Place] = []
    for mark in marks:
        mark = choose(mark[0] > low[0], choose(mark[0] < high[0], mark, high), low)
        for i, cut in enumerate(cuts):
            swap = mark[0] < cut[0]
            cuts[i], mark = choose(swap, mark, cut), choose(swap, cut, mark)
        cuts.append(mark)
    return [low, *cuts, high]


def _lengths(cuts: Sequence[Place]) -> list[Expr]:
    """Return each piece's length, or -1 if it lies on an end. One that is merely 0 has a derivative."""
    lengths = []
    for a, b in pairwise(cuts):
        length = b[0] - a[0]
        if len(a) == 2:
            length = where(abs(a[1]) + abs(b[1]) < abs(a[0]) + abs(b[0]), a[1] - b[1], length)
        lengths.append(where((b[0] > cuts[0][0]) & (a[0] < cuts[-1][0]), length, -1))
    return lengths


def parity_sign(index: Expr) -> Expr:
    return 1 - 2 * (index - 2 * ops.floor(0.5 * index))


def integrate(
    log_f: Callable[[Place, Expr], Expr], cuts: Sequence[Place], finest: Expr, widest: Expr
) -> Estimate:
    """Integrate exp(log_f(cut, offset)), which is smooth between the `cuts` and may be singular at them."""
    finest, widest, lengths, pieces = hold(finest), hold(widest), _lengths(cuts), len(cuts) - 1

    def rule(piece: Expr, step: Operand) -> tuple[Expr, Callable[[Expr], Expr], Expr]:
        """Return a piece's number of nodes, their log terms, and the factor that those share."""
        low, high = (tuple(select(piece, *at) for at in zip(*ends)) for ends in (cuts[:-1], cuts[1:]))
        length = select(piece, *lengths)
        span = Span(length, low[0] <= -INF, finest, widest, _DEPTH)

        def log_term(index: Expr) -> Expr:
            node = span.node(index, step)
            term = log_f(choose(node.from_high, high, low), node.offset) + node.log_weight
            return where(term < INF, term, -INF)  # a node may round onto a pole, or overflow

        return where(length >= 0, span.count(step), 0), log_term, span.stretch

    def best_pilot_node(piece: Expr) -> Expr:
        # The node's number rides in the low digits, so that one pass finds where the largest term is.
        count, log_term, _ = rule(piece, _PILOT_STEP)
        return largest_over(
            count, lambda j: (ops.floor(8 * log_term(j)) * pieces + piece) * _MOST_PILOT_NODES + j
        )

    # A peak far from every cut is narrow on the rule's scale: its second difference sets the step.
    best = largest_over(pieces, best_pilot_node)
    rank = ops.floor(best / _MOST_PILOT_NODES)
    pilot_term = rule(rank - pieces * ops.floor(rank / pieces), _PILOT_STEP)[1]
    before = best - rank * _MOST_PILOT_NODES - 1
    bend = ops.sum_over(3, lambda i: select(i, -1, 2, -1) * pilot_term(before + i))
    step = hold(where(bend > 2, larger(STEP * sqrt(2 / bend), constant(_FINEST_STEP)), STEP))
    peak = largest_over(pieces, lambda piece: largest_over(*rule(piece, step)[:2]))

    # Both sums run over the same indices, so that they share one loop.
    piece, index = new_index(), new_index()
    count, log_term, stretch = rule(piece, step)
    excess = log_term(index) - peak
    term = where(excess > -4 * NEGLIGIBLE, exp(excess), 0)
    area, gap = (
        SUM(stretch * SUM(sign * term, index, count), piece, pieces) for sign in (1, parity_sign(index))
    )
    return Estimate(where(peak > -INF, peak + log(area), -INF), where(peak > -INF, abs(gap / area), 0))


def log_integral(log_f: Callable[[Expr], Expr], low: Operand, high: Operand, scale: Operand) -> Expr:
    """Return the log of the integral of exp(log_f), which is smooth and has a width of roughly `scale`.

    The ends may be infinite. It is NaN where the rule fails its own check, as it does for a peak that is
    hundreds of widths from both ends and from 0.
    """
    low, high, scale = as_expr(low), as_expr(high), as_expr(scale)
    cuts = in_order((low,), [] if ZERO in (low, high) else [(ZERO,)], (high,))
    found = integrate(lambda cut, offset: log_f(cut[0] + offset), cuts, scale, 16 * scale)
    # Far in a tail, rounding in the log integrand alone sets the two rules apart.
    trusted = (found.error <= _TRUSTED + 1e-13 * abs(found.log_value)) & (low < high) & (scale > 0)
    return where(high <= low, -INF, where(trusted, found.log_value, math.nan))
