"""Kinks: `abs`, `minimum` and `maximum` of free parameters, rounded off so that Newton's method applies.

|d| becomes sqrt(d^2 + w^2). The maximum of the rounded likelihood tends to the true one as w falls to 0.
"""

from collections.abc import Callable, Sequence

import numpy as np

from thetahat.graph import (
    COLUMN,
    ONE,
    PARAMETER,
    ZERO,
    Expr,
    derivative,
    evaluate,
    ops,
    parameter,
    postorder,
    substitute,
    symbols_of,
)
from thetahat.graph.expr import INDEX, SUM

_KINKED = (ops.absolute, ops.minimum, ops.maximum)
_MOST_TESTS = 20
_NEAREST = 5  # how many of the operations that use a comparison are tried as the kink


def _differentiated(node: Expr) -> tuple[Expr, ...]:
    if node.op in (ops.where, ops.select):
        return node.args[1:]
    if node.op is SUM:
        return node.args[:1]
    return node.args if node.op.partials or node.op in (*_KINKED, ops.times) else ()


def _with_absolute(node: Expr, test: Expr, free: frozenset[Expr]) -> Expr | None:
    """Rewrite a `node` that switches at `test` without a jump, as `r * (r < 0)` does, by way of `abs`.

    That is possible if its two branches differ by a multiple of the distance from the switch.
    """
    distance = test.args[1] - test.args[0]
    (inside,), (outside,) = (substitute([node], {test: truth}) for truth in (ONE, ZERO))
    mover = next(p for p in symbols_of([distance], PARAMETER) if p in free)
    multiple = derivative(inside - outside, mover) / derivative(distance, mover)
    rng = np.random.default_rng(0)
    values = {
        symbol: rng.uniform(0.2, 0.8, 8) for symbol in postorder([node]) if symbol.op in (COLUMN, PARAMETER)
    }
    gap, product = evaluate([inside - outside, multiple * distance], values)
    if np.all((np.abs(gap) > 1e-8) & np.isfinite(gap)) and np.allclose(product, gap, rtol=1e-9, atol=0):
        return 0.5 * (inside + outside + multiple * abs(distance))
    return None


def _hidden_kinks(written: Sequence[Expr], free: frozenset[Expr]) -> dict[Expr, Expr]:
    order = postorder(written, skip=lambda node: free.isdisjoint(node.symbols))
    found: dict[Expr, Expr] = {}
    for test in [node for node in order if node.op in (ops.less, ops.less_equal) and node.varies][
        :_MOST_TESTS
    ]:
        above = {test}
        for node in order:
            if not above.isdisjoint(node.args) and len(above) <= _NEAREST and not _in_loop(node):
                if (rewritten := _with_absolute(node, test, free)) is None:
                    above.add(node)
                else:
                    found[node] = rewritten
    return found


def _in_loop(node: Expr) -> bool:
    return any(symbol.op is INDEX for symbol in node.symbols)


def _rounded(distance: Expr, width: Expr) -> Expr:
    return ops.sqrt(distance**2 + width**2)


def smooth_kinks(
    root: Expr,
    free: frozenset[Expr],
    written: Sequence[Expr],
    absolute: Callable[[Expr, Expr], Expr] = _rounded,
) -> tuple[Expr, dict[Expr, Expr]]:
    """Return the rounded expression, and for each kink's width symbol the distance d from that kink.

    `written` are the parts of `root` that come from the user, where a comparison may hide a kink.
    `absolute(d, width)` takes the place of |d|.
    """
    if hidden := _hidden_kinks(written, free):
        (root,) = substitute([root], hidden)
    order = postorder([root], skip=lambda node: free.isdisjoint(node.symbols))
    reached = {root}
    for node in reversed(order):
        if node in reached:
            reached.update(_differentiated(node))

    rounded: dict[Expr, Expr] = {}
    distances: dict[Expr, Expr] = {}
    for node in order:
        # A kink that is summed or integrated over leaves none in the result.
        if node.op in _KINKED and node in reached and not _in_loop(node):
            width = parameter(f"`kink {len(distances)}")
            args = substitute(node.args, rounded)
            if node.op is ops.absolute:
                distances[width] = node.args[0]
                rounded[node] = absolute(args[0], width)
            else:
                distances[width] = node.args[0] - node.args[1]
                gap = absolute(args[0] - args[1], width)
                rounded[node] = 0.5 * (args[0] + args[1] + (gap if node.op is ops.maximum else -gap))
    return substitute([root], rounded)[0] if rounded else root, distances
