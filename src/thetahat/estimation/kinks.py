"""Kinks: `abs`, `minimum` and `maximum` of free parameters, rounded off so that Newton's method applies.

|d| becomes sqrt(d^2 + w^2). The maximum of the rounded likelihood tends to the true one as w falls to 0.
"""

from thetahat.graph import Expr, ops, parameter, postorder, substitute
from thetahat.graph.expr import INDEX, SUM

_KINKED = (ops.absolute, ops.minimum, ops.maximum)


def _differentiated(node: Expr) -> tuple[Expr, ...]:
    if node.op in (ops.where, ops.select):
        return node.args[1:]
    if node.op is SUM:
        return node.args[:1]
    return node.args if node.op.partials or node.op in (*_KINKED, ops.times) else ()


def smooth_kinks(root: Expr, free: frozenset[Expr]) -> tuple[Expr, dict[Expr, Expr]]:
    """Return the rounded expression, and for each kink's width symbol the distance d from that kink."""
    order = postorder([root], skip=lambda node: free.isdisjoint(node.symbols))
    reached = {root}
    for node in reversed(order):
        if node in reached:
            reached.update(_differentiated(node))

    rounded: dict[Expr, Expr] = {}
    distances: dict[Expr, Expr] = {}
    for node in order:
        # A kink that is summed or integrated over leaves none in the result.
        if node.op in _KINKED and node in reached and not any(s.op is INDEX for s in node.symbols):
            width = parameter(f"`kink {len(distances)}")
            args = substitute(node.args, rounded)
            if node.op is ops.absolute:
                distances[width] = node.args[0]
                rounded[node] = ops.sqrt(args[0] ** 2 + width**2)
            else:
                distances[width] = node.args[0] - node.args[1]
                gap = ops.sqrt((args[0] - args[1]) ** 2 + width**2)
                rounded[node] = 0.5 * (args[0] + args[1] + (gap if node.op is ops.maximum else -gap))
    return substitute([root], rounded)[0] if rounded else root, distances
