"""The NumPy functions, other than ufuncs, that a trace can follow. Each takes the tape first."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from thetahat.graph import constant, ops
from thetahat.language.tracing import Tape, Traced, elementwise, fold, join, matmul


def _select(tape: Tape, condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = elementwise(tape, ops.where, condition, choice, default)
    return default


def _clip(
    tape: Tape, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    for op, end in ((ops.maximum, a_min), (ops.maximum, min), (ops.minimum, a_max), (ops.minimum, max)):
        a = a if end is None else elementwise(tape, op, a, end)
    return a


def _fold(ufunc: np.ufunc, tape: Tape, a: Traced, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return fold(ufunc, a, axis, keepdims)


def _mean(tape: Tape, a: Traced, axis: int | None = None, *, keepdims: bool = False) -> Any:
    mean = fold(np.add, a, axis, keepdims) / (a.size if axis is None else a.shape[axis])
    if a.axis is not None and mean.axis is None:
        tape.means.update(mean.cells.flat)
    return mean


def _dot(tape: Tape, a: Any, b: Any) -> Any:
    a, b = tape.lift(a), tape.lift(b)
    return matmul(tape, a, b) if a.ndim and b.ndim else a * b


def _full_like(tape: Tape, a: Traced, fill_value: float, dtype: Any = float) -> Traced:
    if a.truth or np.dtype(dtype) != np.float64:
        tape.refuse("it makes an array that is not of floats")
    return Traced(tape, np.full(a.cells.shape, constant(fill_value)), a.axis, a.kept)


def _along_vector(tape: Tape, a: Traced, name: str) -> list[Traced]:
    if a.ndim != 1 or a.axis is not None:
        tape.refuse(f"it mixes rows with np.{name}")
    return list(a)


def _diff(tape: Tape, a: Traced) -> Any:
    items = _along_vector(tape, a, "diff")
    return tape.lift([after - before for before, after in pairwise(items)])


def _concatenate(tape: Tape, items: Sequence[Any], axis: int = 0) -> Traced:
    return join(tape, items, axis, new_axis=False)


def _hstack(tape: Tape, items: Sequence[Any]) -> Traced:
    values = [value if value.ndim else value[None] for value in map(tape.lift, items)]
    return _concatenate(tape, values, -1)


def _column_stack(tape: Tape, items: Sequence[Any]) -> Traced:
    return _hstack(tape, [value if value.ndim == 2 else value[:, None] for value in map(tape.lift, items)])


def _isin(tape: Tape, a: Traced, choices: Sequence[Any]) -> Any:
    return reduce(np.logical_or, [a == choice for choice in choices])


FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.where: lambda tape, condition, a, b: elementwise(tape, ops.where, condition, a, b),
    np.select: _select,
    np.clip: _clip,
    np.isin: _isin,
    np.sum: partial(_fold, np.add),
    np.prod: partial(_fold, np.multiply),
    np.max: partial(_fold, np.maximum),
    np.min: partial(_fold, np.minimum),
    np.mean: _mean,
    np.dot: _dot,
    np.cumsum: lambda tape, a: tape.lift(list(accumulate(_along_vector(tape, a, "cumsum")))),
    np.diff: _diff,
    np.zeros_like: partial(_full_like, fill_value=0),
    np.ones_like: partial(_full_like, fill_value=1),
    np.full_like: _full_like,
    np.stack: lambda tape, items, axis=0: join(tape, items, axis, new_axis=True),
    np.concatenate: _concatenate,
    np.hstack: _hstack,
    np.append: lambda tape, a, b: (
        _hstack(tape, [a, b]) if max(np.ndim(a), np.ndim(b)) < 2 else NotImplemented
    ),
    np.column_stack: _column_stack,
    np.transpose: lambda tape, a: a.T,
    np.ndim: lambda tape, a: a.ndim,
    np.shape: lambda tape, a: a.shape,
    np.size: lambda tape, a: a.size,
}
