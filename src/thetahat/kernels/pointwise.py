"""Expressions evaluated row by row, compiled when there are enough rows to repay it."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.graph import Expr, Values, column, evaluate, parameter, postorder
from thetahat.graph.expr import INDEX
from thetahat.graph.schedule import schedule
from thetahat.kernels.driver import Job, Program, Sources, step
from thetahat.kernels.jit import CACHED_KERNELS
from thetahat.kernels.rows import RowKernel, cost

# Rough times in nanoseconds. The choice never looks at the cache, so a result does not depend on the past.
_COMPILE, _COMPILE_PER_NODE = 8e6, 6e4
_SLOWDOWN = 12  # of NumPy against a kernel


def compute(roots: Sequence[Expr], values: Values) -> list[Array]:
    """Return what `graph.evaluate` does, for symbols that are numbers or of shape (n,), (R, 1) or (R, n)."""
    symbols, break_even = _survey(tuple(roots))
    shapes = {symbol: np.shape(values[symbol]) for symbol in symbols}
    if math.prod(map(math.prod, set(shapes.values()))) < break_even:  # a quick bound on the cells
        return evaluate(roots, values)
    groups: dict[tuple[int, ...], list[Expr]] = {}
    for root in dict.fromkeys(roots):
        shape = np.broadcast_shapes(*{shapes[symbol] for symbol in root.symbols})
        groups.setdefault(shape if root.args else (), []).append(root)
    results: dict[Expr, Array] = {}
    for shape, group in groups.items():
        repays = len(shape) in (1, 2) and shape[-1] > 1 and math.prod(shape) >= _survey(tuple(group))[1]
        results.update(zip(group, run_compiled(group, values, shape) if repays else evaluate(group, values)))
    return [results[root] for root in roots]


@lru_cache(maxsize=512)
def _survey(roots: tuple[Expr, ...]) -> tuple[list[Expr], float]:
    """Return the symbols, and the number of cells from which compiling is quicker."""
    nodes = postorder(roots)
    symbols = [node for node in nodes if not node.args and node.symbols and node.op is not INDEX]
    return symbols, (_COMPILE + _COMPILE_PER_NODE * len(nodes)) / (_SLOWDOWN * cost(schedule(roots)) + 1e-3)


def run_compiled(roots: Sequence[Expr], values: Values, shape: tuple[int, ...]) -> list[Array]:
    """Return distinct roots as arrays of `shape`, which is (n,) or (R, n)."""
    batch, size = math.prod(shape[:-1]), shape[-1]
    arrays = {symbol: np.asarray(values[symbol]) for symbol in _survey(tuple(roots))[0]}
    columns = tuple(symbol for symbol, given in arrays.items() if given.shape[-1:] == (size,))
    shared = tuple(symbol for symbol in arrays if symbol not in columns)
    constants = np.empty((batch, len(shared)))
    for place, symbol in enumerate(shared):
        constants[:, place] = arrays[symbol].ravel()
    results: list[Array] = [np.empty(shape) for _ in roots]
    sources = Sources(size)
    for given in (None, *(arrays[symbol] for symbol in columns), *results):
        sources.add(given.reshape(size) if given is not None and given.size == size else given)
    Job(_program(tuple(roots), columns, shared), sources)(np.empty((batch, 0)), constants, np.arange(batch))
    return results


@lru_cache(maxsize=CACHED_KERNELS)
def _program(roots: tuple[Expr, ...], columns: tuple[Expr, ...], shared: tuple[Expr, ...]) -> Program:
    # Here the shape of its value, and not its kind, says whether a symbol varies by row.
    data = [column(f"`{place}") for place in range(len(columns))]
    constants = [parameter(f"`{place}") for place in range(len(shared))]
    renamed = dict(zip(columns + shared, data + constants))
    kernel = RowKernel((), constants, data, written=roots, renamed=renamed)
    return Program(
        kernel,
        step(kernel.rows),
        (),
        width=0,
        sources=1 + len(columns) + len(roots),
        used=kernel.used,
        cost=kernel.cost + len(roots),
    )
