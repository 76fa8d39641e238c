"""The order in which nodes run, with loops over the same range fused and their invariants hoisted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from thetahat.graph.expr import INDEX, LOOPS, Expr, postorder


@dataclass(frozen=True)
class Loop:
    """Run `steps` for each value of `index`, and reduce each of `results` over its body, `args[0]`."""

    index: Expr
    count: Expr
    results: tuple[Expr, ...]
    steps: tuple[Expr | Loop, ...]


def schedule(
    roots: Sequence[Expr], ready: frozenset[Expr] = frozenset(), bound: frozenset[Expr] = frozenset()
) -> tuple[Expr | Loop, ...]:
    """Return the steps that compute `roots`, leaves included, given the `ready` nodes and `bound` indices."""
    order = postorder(roots, skip=ready.__contains__)
    if not any(node.op in LOOPS for node in order):
        return tuple(order)

    # A node's wave is the number of this level's loops that must run, one after another, up to it.
    unbound = frozenset(node for node in order if node.op is INDEX) - bound
    waves: dict[Expr, int] = {}
    level: list[Expr] = []
    for node in order:
        here = unbound.isdisjoint(node.symbols)
        waves[node] = max((waves.get(arg, 0) for arg in node.args), default=0) + (here and node.op in LOOPS)
        if here:
            level.append(node)

    steps: list[Expr | Loop] = []
    outside = ready.union(level)
    for wave in range(max(waves.values()) + 1):
        members = [node for node in level if waves[node] == wave]
        fused: dict[tuple[Expr, ...], list[Expr]] = {}
        for node in members:
            if node.op in LOOPS:
                fused.setdefault(node.args[1:], []).append(node)
        for (index, count), results in fused.items():
            body = schedule([result.args[0] for result in results], outside | {index}, bound | {index})
            steps.append(Loop(index, count, tuple(results), body))
        steps.extend(node for node in members if node.op not in LOOPS)
    return tuple(steps)
