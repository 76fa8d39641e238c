"""Exact derivatives, as expressions, by the forward chain rule."""

from collections.abc import Mapping, Sequence

from thetahat.graph.expr import ONE, SUM, ZERO, Expr, as_expr, postorder
from thetahat.graph.ops import maximum, minimum, select, times, total, where


def directional(roots: Sequence[Expr], direction: Mapping[Expr, Expr]) -> list[Expr]:
    """Return the rate of change of each root as each symbol moves at its rate in `direction`."""
    rates = dict(direction)
    moving = frozenset(direction)
    for node in postorder(roots, skip=lambda node: not node.args or moving.isdisjoint(node.symbols)):
        inner = [rates.get(arg, ZERO) for arg in node.args]
        if any(rate is not ZERO for rate in inner):
            rates[node] = _chain(node, inner)
    return [rates.get(root, ZERO) for root in roots]


def _chain(node: Expr, inner: list[Expr]) -> Expr:
    op, args = node.op, node.args
    if op is where or op is select:
        return op(args[0], *inner[1:]) if any(rate is not ZERO for rate in inner[1:]) else ZERO
    if op is minimum or op is maximum:
        return where(args[0] <= args[1] if op is minimum else args[0] >= args[1], *inner)
    if op is SUM:
        return ZERO if inner[0] is ZERO else SUM(inner[0], *args[1:])
    if op is times:
        pairs = ((inner[0], args[1]), (args[0], inner[1]))
        return total(times(a, b) for a, b in pairs if a is not ZERO and b is not ZERO)
    if op.partials is None:
        return ZERO
    partials = [as_expr(partial) for partial in op.partials(node, *args)]
    return total(
        times(partial, rate) if op.vanishing else partial * rate
        for partial, rate in zip(partials, inner)
        if rate is not ZERO and partial is not ZERO
    )


def derivative(root: Expr, symbol: Expr) -> Expr:
    return directional([root], {symbol: ONE})[0]


def gradient(root: Expr, symbols: Sequence[Expr]) -> list[Expr]:
    return [derivative(root, symbol) for symbol in symbols]


def hessian(first: Sequence[Expr], symbols: Sequence[Expr]) -> dict[tuple[int, int], Expr]:
    """Return the second derivatives (i, j), i <= j, that are not identically 0, given the `first` ones."""
    return {
        (i, j): entry
        for j, symbol in enumerate(symbols)
        for i, entry in enumerate(directional(first[: j + 1], {symbol: ONE}))
        if entry is not ZERO
    }
