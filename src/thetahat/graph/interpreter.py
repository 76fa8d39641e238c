"""Evaluation with NumPy: for work that runs once, and as the oracle of the compiled kernels."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.graph import ops
from thetahat.graph.expr import CONSTANT, SUM, Expr
from thetahat.graph.schedule import Loop, schedule

Values = Mapping[Expr, Any]

_LOOP_CELLS = 1 << 15  # a loop takes as many indices at once as keep its arrays about this size
# These give masks, an eighth of the size of numbers, which they stay until they are used as numbers.
_TESTS = frozenset({*ops.COMPARISONS, *ops.CONNECTIVES})


def rows_of(values: Values, rows: np.ndarray) -> dict[Expr, Array]:
    """Return the values with each column cut to `rows`, which are places or a mask."""
    return {symbol: value[rows] if np.ndim(value) else value for symbol, value in values.items()}


def evaluate(roots: Sequence[Expr], values: Values) -> list[Array]:
    """Return the value of each root, given a number or an array for each symbol. Arrays broadcast."""
    known = _known(roots, values)
    return [_number(root, known) for root in roots]


def truths(conditions: Sequence[Expr], values: Values) -> list[Mask]:
    """Return where each condition is not 0."""
    known = _known(conditions, values)
    return [_truth(condition, known) for condition in conditions]


def _number(node: Expr, known: dict[Expr, Any]) -> Any:
    return known[node].astype(np.float64) if node.op in _TESTS else known[node]


def _truth(node: Expr, known: dict[Expr, Any]) -> Any:
    return known[node] if node.op in _TESTS else known[node] != 0


def _known(roots: Sequence[Expr], values: Values) -> dict[Expr, Any]:
    known: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):
        for step, spent in _program(tuple(roots)):
            _run(step, known, values)
            for node in spent:
                del known[node]
    return known


@lru_cache(maxsize=512)
def _program(roots: tuple[Expr, ...]) -> list[tuple[Expr | Loop, list[Expr]]]:
    """Pair each step with the nodes that are not needed after it, so that their arrays can be freed."""
    program = []
    needed = set(roots)
    for step in reversed(schedule(roots)):
        spent = [node for node in _inputs(step) if node not in needed]
        needed.update(spent)
        program.append((step, spent))
    return program[::-1]


def _inputs(step: Expr | Loop) -> set[Expr]:
    if isinstance(step, Expr):
        return set(step.args)
    used = {step.count, *(result.args[0] for result in step.results)}.union(*map(_inputs, step.steps))
    made = [node for inner in step.steps for node in (inner.results if isinstance(inner, Loop) else [inner])]
    return used.difference(made, [step.index])


def _run(step: Expr | Loop, known: dict[Expr, Any], values: Values) -> None:
    if isinstance(step, Loop):
        _run_loop(step, known)
    elif (op := step.op).compute is None:
        known[step] = np.asarray(step.payload if op is CONSTANT else values[step], dtype=np.float64)
    elif op is ops.where:
        condition, chosen, otherwise = step.args
        known[step] = op.compute(_truth(condition, known), _number(chosen, known), _number(otherwise, known))
    else:
        read = _truth if op in ops.CONNECTIVES else _number
        known[step] = op.compute(*[read(arg, known) for arg in step.args])


def _run_loop(loop: Loop, known: dict[Expr, Any]) -> None:
    inner = {node: known[node] for node in _inputs(loop)}
    shape = np.broadcast_shapes(*(np.shape(value) for value in inner.values()))
    count = _number(loop.count, known)
    longest = int(np.ceil(np.max(count, where=count > 0, initial=0)))
    stride = max(1, _LOOP_CELLS // max(1, int(np.prod(shape))))
    for result in loop.results:
        known[result] = np.full(shape, 0.0 if result.op is SUM else -np.inf)
    for first in range(0, longest, stride):
        index = np.arange(first, min(first + stride, longest), dtype=np.float64).reshape(
            -1, *[1] * len(shape)
        )
        inner[loop.index] = index
        for step in loop.steps:
            _run(step, inner, {})
        for result in loop.results:
            combine, neutral = (np.add, 0.0) if result.op is SUM else (np.maximum, -np.inf)
            terms = np.where(index < count, _number(result.args[0], inner), neutral)
            known[result] = combine(known[result], combine.reduce(terms, axis=0))
