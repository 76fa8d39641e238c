"""Expressions evaluated row by row, compiled when there are enough rows to repay it."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.graph import COLUMN, PARAMETER, Expr, Values, column, evaluate, parameter, postorder
from thetahat.graph.schedule import schedule
from thetahat.kernels.driver import Job, Program, Sources, step
from thetahat.kernels.expansion import expand
from thetahat.kernels.jit import CACHED_KERNELS
from thetahat.kernels.rows import RowKernel, cost

# Rough times in nanoseconds. The choice never looks at the cache, so a result does not depend on the past.
_COMPILE, _COMPILE_PER_NODE = 3e6, 5e4
_SLOWDOWN = 8  # of NumPy against a kernel
_FEW_CELLS = 256  # not even worth the estimate


def compute(roots: Sequence[Expr], values: Values, rounds: float = 1) -> list[Array]:
    """Return what `graph.evaluate` does, for symbols that are numbers or of shape (n,), (R, 1) or (R, n).

    A caller that works in blocks says how many such `rounds` will share the cost of compiling.
    """
    shapes = {symbol: np.shape(values[symbol]) for symbol in _symbols(tuple(roots))}
    shared = frozenset(symbol for symbol, shape in shapes.items() if shape[-1:] in ((), (1,)))
    most_cells = math.prod(map(math.prod, set(shapes.values())))
    if most_cells < _FEW_CELLS or rounds * most_cells < _break_even(tuple(roots), shared):
        return evaluate(roots, values)
    groups: dict[tuple[int, ...], list[Expr]] = {}
    for root in dict.fromkeys(roots):
        shape = np.broadcast_shapes(*{shapes[symbol] for symbol in root.symbols})
        groups.setdefault(shape if root.args else (), []).append(root)
    results: dict[Expr, Array] = {}
    for shape, group in groups.items():
        repays = len(shape) in (1, 2) and rounds * math.prod(shape) >= _break_even(tuple(group), shared)
        results.update(zip(group, run_compiled(group, values, shape) if repays else evaluate(group, values)))
    return [results[root] for root in roots]


@lru_cache(maxsize=512)
def _symbols(roots: tuple[Expr, ...]) -> list[Expr]:
    return [node for node in postorder(roots) if node.op is COLUMN or node.op is PARAMETER]


@lru_cache(maxsize=512)
def _break_even(roots: tuple[Expr, ...], shared: frozenset[Expr]) -> float:
    """Return the number of cells from which compiling is quicker, given the symbols that rows share."""
    expanded = expand(roots, {})
    nodes = postorder(expanded)
    each = cost(schedule(expanded, ready=frozenset(node for node in nodes if node.symbols <= shared)))
    return (_COMPILE + _COMPILE_PER_NODE * len(nodes)) / (_SLOWDOWN * each) if each else math.inf


def run_compiled(roots: Sequence[Expr], values: Values, shape: tuple[int, ...]) -> list[Array]:
    """Return distinct roots as arrays of `shape`, which is (n,) or (R, n)."""
    batch, size = math.prod(shape[:-1]), shape[-1]
    arrays = {symbol: np.asarray(values[symbol]) for symbol in _symbols(tuple(roots))}
    columns = tuple(symbol for symbol, given in arrays.items() if given.shape[-1:] == (size,))
    shared = tuple(symbol for symbol in arrays if symbol not in columns)
    constants = np.empty((batch, len(shared)))
    for place, symbol in enumerate(shared):
        constants[:, place] = arrays[symbol].ravel()
    results: list[Array] = [np.empty(shape) for _ in roots]
    sources = Sources(size)
    for given in (None, *(arrays[symbol] for symbol in columns), *results):
        sources.add(given.reshape(size) if given is not None and given.size == size else given)
    kernel = _kernel(tuple(roots), columns, shared)
    code = kernel.source.code_for(kernel.cost * batch * size)
    program = Program(
        kernel,
        code,
        step(code.addresses["rows"]),
        (),
        width=0,
        sources=1 + len(columns) + len(roots),
        used=kernel.used,
        cost=kernel.cost + len(roots),
    )
    Job(program, sources)(np.empty((batch, 0)), constants, np.arange(batch))
    return results


@lru_cache(maxsize=CACHED_KERNELS)
def _kernel(roots: tuple[Expr, ...], columns: tuple[Expr, ...], shared: tuple[Expr, ...]) -> RowKernel:
    # Here the shape of its value, and not its kind, says whether a symbol varies by row.
    data = [column(f"`{place}") for place in range(len(columns))]
    constants = [parameter(f"`{place}") for place in range(len(shared))]
    renamed = dict(zip(columns + shared, data + constants))
    return RowKernel((), constants, data, written=roots, renamed=renamed)
