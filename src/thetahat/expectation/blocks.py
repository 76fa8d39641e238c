"""Expectations under several laws at once, as a weighted data set that comes in blocks."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any, TypeAlias

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.distributions.base import Distribution
from thetahat.expectation.rules import nodes, require_whole_outcome
from thetahat.graph import COLUMN, Expr, Values, column, postorder, rows_of, substitute
from thetahat.kernels import compute

Observed: TypeAlias = tuple[Distribution, tuple[Expr, ...]]
Block: TypeAlias = tuple[Indices, dict[Expr, Any], Array]

_POINTS_PER_BLOCK = 1 << 17
_MOST_ROWS_PER_BLOCK = 4096


def expect(roots: Sequence[Expr], laws: Sequence[Observed], values: Values, rows: int) -> list[Array]:
    """Return each root's expectation in each row, when each law's observed nodes are drawn from it.

    A law's arguments may depend on the nodes that earlier laws observe.
    """
    roots, laws = isolate(roots, laws)
    drawn = {node for _, observed in laws for node in observed}
    inputs = [*roots, *(arg for law, _ in laws for arg in _arguments(law))]
    given = {symbol: values[symbol] for root in inputs for symbol in root.symbols - drawn}
    distinct = rows if any(np.ndim(value) for value in given.values()) else min(rows, 1)
    totals = np.zeros((len(roots), distinct))
    for origins, points, weights in weighted_blocks(laws, given, distinct):
        first, last = origins[0], origins[-1] + 1
        for total, value in zip(totals, compute(roots, points)):
            total[first:last] += np.bincount(origins - first, weights * value)
    return list(totals if distinct == rows else np.repeat(totals, rows, axis=1))


def isolate(roots: Sequence[Expr], laws: Sequence[Observed]) -> tuple[list[Expr], list[Observed]]:
    """Return the roots with every observed node replaced by a column, and only the laws that they need."""
    symbols = {
        node: node if node.op is COLUMN else column(f"`observed {place} {side}")
        for place, (_, observed) in enumerate(laws)
        for side, node in enumerate(observed)
    }
    roots = substitute(roots, symbols)
    wanted = set(postorder(roots))
    needed: list[Observed] = []
    for law, observed in reversed(laws):
        if not wanted.isdisjoint(columns := tuple(symbols[node] for node in observed)):
            require_whole_outcome(law)
            law = _substituted(law, symbols)
            needed.append((law, columns))
            wanted.update(postorder(_arguments(law)))
    return roots, needed[::-1]


def weighted_blocks(laws: Sequence[Observed], values: Values, rows: int) -> Iterator[Block]:
    """Yield the rows that some points belong to, in order; every symbol's values there; and their weights.

    The laws observe columns, as those from `isolate` do. Each row's weights are positive and total 1 over
    the blocks. A value that was a number stays one, and the rest are as long as the weights.
    """
    if not laws:
        if rows:
            yield np.arange(rows), dict(values), np.ones(rows)
        return
    (law, observed), start, size = laws[0], 0, 1
    varies = any(np.ndim(values[symbol]) for arg in _arguments(law) for symbol in arg.symbols)
    shared = None if varies else nodes(law, values, 1)
    while start < rows:
        block = np.arange(start, min(start + size, rows))
        points, weights = shared or nodes(law, rows_of(values, block), len(block))
        shape = (len(weights), len(block))
        row, node = np.nonzero(np.broadcast_to(weights, shape).T)
        outcomes = {symbol: np.broadcast_to(x, shape)[node, row] for symbol, x in zip(observed, points)}
        chances = np.broadcast_to(weights, shape)[node, row]
        for inner, drawn, given in weighted_blocks(
            laws[1:], rows_of(values, block[row]) | outcomes, len(row)
        ):
            yield block[row[inner]], drawn, chances[inner] * given
        start, size = start + size, min(max(_POINTS_PER_BLOCK // len(weights), 1), _MOST_ROWS_PER_BLOCK)


def _substituted(held: Any, symbols: Mapping[Expr, Expr]) -> Any:
    """Return a copy of a law, or of anything that it holds, with nodes replaced in every expression."""
    if isinstance(held, Expr):
        return substitute([held], symbols)[0]
    if type(held) in (list, tuple):
        return type(held)(_substituted(item, symbols) for item in held)
    if isinstance(held, dict):
        return {key: _substituted(item, symbols) for key, item in held.items()}
    if isinstance(held, Distribution) or is_dataclass(held):
        held = copy.copy(held)
        vars(held).update(_substituted(vars(held), symbols))
    return held


def _arguments(law: Distribution) -> list[Expr]:
    """Return expressions that hold every symbol on which a law depends."""
    return [*(need.expr for need in law.requirements()), *law.support()]
