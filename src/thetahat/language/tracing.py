"""Stand-ins for arrays that build an expression as NumPy code runs, and refuse what mixes rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from thetahat.errors import ModelError
from thetahat.graph import COLUMN, ONE, ZERO, Expr, constant, ops, parameter
from thetahat.language import ufuncs
from thetahat.language.model import Law, Levels
from thetahat.messages import listing, suggestion

MAX_CELLS = 100_000  # expressions in one array; more would take longer to trace than to run


class Untraceable(Exception):
    """The function did something that an expression of one row cannot show."""


@dataclass
class Tape:
    """What one run over `size` rows has recorded.

    A sum over rows stands as a symbol in `totals`, beside the expression that it adds up. `lookups` are the
    indexes into vectors, with those vectors' lengths. `refusal` outlives an `except` in the user's code.
    """

    size: int
    totals: dict[Expr, Expr] = field(default_factory=dict)
    means: set[Expr] = field(default_factory=set)
    mentions: list[Law] = field(default_factory=list)
    lookups: list[tuple[Expr, int]] = field(default_factory=list)
    used_size: bool = False
    refusal: str | None = None
    text_as_number: str | None = None

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise Untraceable(reason)

    def count(self) -> int:
        self.used_size = True
        return self.size

    def lift(self, value: Any) -> Traced:
        """Return a number, an array, or a list that may hold traced values, as a traced value."""
        if isinstance(value, Traced):
            if value.levels is not None:
                self.text_as_number = value.cells.item().name
                self.refuse("it does more with a text column than compare it")
            return value
        if isinstance(value, list | tuple) and any(isinstance(item, Traced | list | tuple) for item in value):
            return join(self, value, 0, new_axis=True)
        array = np.asarray(value)
        if array.dtype == object and array.size and isinstance(array.flat[0], Traced | float | int):
            return self.lift(array.tolist())  # as np.array([a, b]) makes of two parameters
        if array.dtype.kind not in "biuf":
            self.refuse(f"it computes with values of type {array.dtype}")
        axis = None
        if self.size > 1 and self.size in array.shape:
            axis = array.shape.index(self.size) - array.ndim
            if (array != (first := array.take([0], axis))).any():
                self.refuse("it holds an array with a value for each row that is not one of its arguments")
            array = first
        if array.size > MAX_CELLS:
            self.refuse("it holds a very large array")
        return Traced(self, _map(constant, array), axis, truth=array.dtype == bool)


@dataclass(eq=False, repr=False)
class Traced(NDArrayOperatorsMixin):
    """An array of expressions. Its `axis`, counted from the end, stands for the rows and holds one cell.

    It has only the rows where `kept` holds. `truth` marks a boolean array, and `levels` a text column.
    """

    tape: Tape
    cells: NDArray[Any]
    axis: int | None = None
    kept: Expr = ONE
    truth: bool = False
    levels: Levels | None = None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce":
            options.setdefault("axis", 0)
            return fold(ufunc, inputs[0], **options)
        (target,) = options.pop("out", inputs[:1])  # `a += b` rebinds `a` to the result
        if method != "__call__" or options or target is not inputs[0]:
            self.tape.refuse(f"it calls {ufunc.__name__} with options, or by one of its methods")
        return _apply(self.tape, ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        from thetahat.language.array_functions import FUNCTIONS

        if function not in FUNCTIONS:
            self.tape.refuse(f"it calls {function.__module__}.{function.__name__}")
        return FUNCTIONS[function](self.tape, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        if self.axis is not None or dtype not in (None, object):
            self.tape.refuse("it converts an argument to a plain array, as np.asarray does")
        return _map(lambda expr: Traced(self.tape, np.array(expr)), self.cells)

    def __bool__(self) -> NoReturn:
        self.tape.refuse("it branches on a value with `if`, `and`, `or`, min or max; np.where can be traced")

    def __float__(self) -> NoReturn:
        self.tape.refuse("it needs a plain number, as the math module does; NumPy's functions can be traced")

    __int__ = __float__

    def __index__(self) -> NoReturn:
        self.tape.refuse("it indexes a plain array or a list; a Vector can be indexed by a column")

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(self.cells.shape)
        if self.axis is not None:
            if self.kept is not ONE:
                self.tape.refuse("it counts a selection of the rows")
            shape[self.axis] = self.tape.count()
        return tuple(shape)

    @property
    def ndim(self) -> int:
        return self.cells.ndim

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def T(self) -> Traced:
        return self.like(self.cells.T, None if self.axis is None else -1 - self.axis - self.ndim)

    def like(self, cells: Any, axis: int | None) -> Traced:
        return Traced(self.tape, np.asarray(cells, dtype=object), axis, self.kept, self.truth, self.levels)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a single number has no length")
        return self.shape[0] if self.axis == -self.ndim else len(self.cells)

    def __iter__(self) -> Iterator[Traced]:
        if self.axis == -self.ndim:
            self.tape.refuse("it loops over the rows")
        return (self[place] for place in range(len(self)))

    def __getitem__(self, key: Any) -> Traced:
        if isinstance(key, Traced) and key.axis == -1 == -key.ndim:
            return self._select(key) if self.axis is None else self._keep(key)
        if self.axis is None:
            return self.like(self.cells[key], None)
        key = key if isinstance(key, tuple) else (key,)
        given = sum(part is not None and part is not Ellipsis for part in key)
        rest = [slice(None)] * (self.ndim - given)
        parts: list[Any] = [each for part in key for each in (rest if part is Ellipsis else [part])]
        parts += [] if any(part is Ellipsis for part in key) else rest
        place = [place for place, part in enumerate(parts) if part is not None][self.axis]
        simple = self.ndim <= 2 or all(part is None or isinstance(part, int | slice) for part in parts)
        if not (simple and isinstance(parts[place], slice) and parts[place] == slice(None)):
            self.tape.refuse("it picks rows by position")
        after = sum(np.ndim(part) + (part is None or isinstance(part, slice)) for part in parts[place:])
        return self.like(self.cells[tuple(parts)], -after)

    def __setitem__(self, key: Any, value: Any) -> None:
        part, value = self[key], self.tape.lift(value)
        if not isinstance(key, Traced):
            cells = self.cells.copy()
            cells[key] = elementwise(self.tape, lambda old, new: new, part, value).cells[()]
        else:
            cells = elementwise(self.tape, partial(ops.where, key.cells.item()), value, part).cells
        if self.truth or cells.shape != self.cells.shape or (self.axis is None and value.axis is not None):
            self.tape.refuse("it assigns to an array in a way that cannot be followed")
        self.cells = cells

    def _select(self, index: Traced) -> Traced:
        position = self.tape.lift(index).cells.item()
        if index.truth:
            self.tape.refuse("it indexes a vector with a condition on the rows")
        if index.kept is ONE:
            self.tape.lookups.append((position, len(self)))
        return index.like(_map(partial(ops.select, position), *self.cells[:, None]), -self.ndim)

    def _keep(self, mask: Traced) -> Traced:
        if self.axis != -self.ndim or mask.kept is not self.kept or not _is_truth(mask):
            self.tape.refuse("it picks rows by position")
        part = self.like(self.cells, self.axis)
        part.kept = mask.cells.item() if self.kept is ONE else self.kept & mask.cells.item()
        return part

    def astype(self, dtype: Any) -> Traced:
        kind = np.dtype(dtype).kind
        if kind == "b":
            return _apply(self.tape, np.not_equal, (self, 0))
        if kind != "i" and np.dtype(dtype) != np.float64:
            self.tape.refuse(f"it converts to {np.dtype(dtype)}")
        whole = kind == "i" and not self.truth
        return elementwise(self.tape, ufuncs.truncate if whole else lambda x: x, self)

    def copy(self) -> Traced:
        return self.like(self.cells, self.axis)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if not hasattr(np, name):
            self.tape.refuse(f"it uses an array's {name}")
        return partial(getattr(np, name), self)


def _map(function: Callable[..., Any], *arrays: Any) -> NDArray[Any]:
    """Apply a function to each cell of arrays that broadcast."""
    together = np.broadcast_arrays(*arrays) if len(arrays) > 1 else arrays
    cells = np.empty(together[0].shape, dtype=object)
    flat = cells.reshape(-1)
    for place, args in enumerate(zip(*[array.flat for array in together])):
        flat[place] = function(*args)
    return cells


def _rows_of(tape: Tape, values: Sequence[Traced]) -> tuple[int | None, Expr]:
    """Return the row axis that the values share, and the rows that they keep."""
    found = {(value.axis, value.kept) for value in values if value.axis is not None}
    if len(found) > 1:
        tape.refuse("it combines different rows")
    axis, kept = found.pop() if found else (None, ONE)
    if axis is not None and any(value.cells.shape[axis] != 1 for value in values if value.ndim >= -axis):
        tape.refuse("it combines the rows with an array of its own")
    return axis, kept


def elementwise(tape: Tape, function: Callable[..., Expr], *inputs: Any) -> Traced:
    values = [tape.lift(value) for value in inputs]
    axis, kept = _rows_of(tape, values)
    arrays = [value.cells for value in values]
    if all(array.size == 1 for array in arrays):  # nearly always, and several times quicker
        cell = function(*[array.item() for array in arrays])
        return Traced(tape, np.array(cell, ndmin=max(array.ndim for array in arrays)), axis, kept)
    if np.prod(np.broadcast_shapes(*(array.shape for array in arrays))) > MAX_CELLS:
        tape.refuse("it builds a very large array")
    return Traced(tape, _map(function, *arrays), axis, kept)


def _is_truth(value: Any) -> bool:
    """A bare column counts, since a boolean one is held as 0 and 1."""
    if not isinstance(value, Traced):
        return np.asarray(value).dtype == bool
    return value.truth or all(cell.op is COLUMN for cell in value.cells.flat)


def _apply(tape: Tape, ufunc: np.ufunc, inputs: Sequence[Any]) -> Traced:
    if ufunc is np.matmul:
        return matmul(tape, *inputs)
    if ufunc in (np.equal, np.not_equal) and any(isinstance(value, str) for value in inputs):
        inputs = _positions(*sorted(inputs, key=lambda value: isinstance(value, str)))
    if ufunc in ufuncs.BITWISE and all(map(_is_truth, inputs)):
        ufunc = ufuncs.BITWISE[ufunc]
    elif ufunc in (np.add, np.multiply) and all(getattr(value, "truth", False) for value in inputs):
        ufunc = np.logical_or if ufunc is np.add else np.logical_and
    if (function := ufuncs.NUMBERS.get(ufunc) or ufuncs.TRUTHS.get(ufunc)) is None:
        tape.refuse(f"it calls {ufunc.__name__}")
    result = elementwise(tape, function, *inputs)
    result.truth = ufunc in ufuncs.TRUTHS
    return result


def _positions(column: Traced, text: str) -> tuple[Traced, int]:
    if column.levels is None:
        raise ModelError(f"The text {text!r} is compared with a number, or with a name that is not a column.")
    if text not in column.levels:
        near = suggestion(text, map(str, column.levels))
        name = column.cells.item().name
        raise ModelError(f"'{name}' never is {text!r}: it holds {listing(column.levels)}.{near}")
    return Traced(column.tape, column.cells, column.axis, column.kept), column.levels.index(text)


def fold(ufunc: np.ufunc, value: Traced, axis: int | None = None, keepdims: bool = False) -> Traced:
    """Reduce along an axis, or all of them. Of the rows, only a sum can be taken."""
    tape = value.tape
    value = elementwise(tape, lambda x: x, value)
    if ufunc not in ufuncs.NUMBERS:
        tape.refuse(f"it reduces with {ufunc.__name__}")
    if axis is None:
        for place in reversed(range(value.ndim)):
            value = fold(ufunc, value, place, keepdims)
        return value
    axis = range(-value.ndim, 0)[axis]

    def combine(*cells: Expr) -> Expr:
        if axis != value.axis:
            return ops.total(cells) if ufunc is np.add else reduce(ufuncs.NUMBERS[ufunc], cells)
        if ufunc is not np.add:
            tape.refuse(f"it takes the {ufunc.__name__} of all rows")
        tape.totals[symbol := parameter(f"`total {len(tape.totals)}")] = ops.where(value.kept, cells[0], ZERO)
        return symbol

    cells = _map(combine, *np.split(value.cells, value.cells.shape[axis], axis))
    cells = cells if keepdims else cells.squeeze(axis)
    if value.axis is None or value.axis == axis:
        return Traced(tape, cells)
    return value.like(cells, value.axis + (value.axis < axis and not keepdims))


def matmul(tape: Tape, left: Any, right: Any) -> Traced:
    a, b = tape.lift(left), tape.lift(right)
    if not (a.ndim in (1, 2) and b.ndim in (1, 2) and a.cells.shape[-1] == len(b.cells)):
        tape.refuse("it multiplies matrices whose shapes do not match")
    products = elementwise(tape, ops.multiply, a[..., None] if b.ndim == 2 else a, b)
    return fold(np.add, products, -b.ndim)


def join(tape: Tape, items: Sequence[Any], axis: int, *, new_axis: bool) -> Traced:
    """Stack or concatenate along any axis but the rows'."""
    values = [tape.lift(item) for item in items]
    if new_axis:
        place = range(values[0].ndim + 1)[axis]
        values = [value[(slice(None),) * place + (None,)] for value in values]
    rows, kept = _rows_of(tape, values)
    if range(-values[0].ndim, 0)[axis] == rows or any(value.axis != rows for value in values):
        tape.refuse("it joins arrays along the rows")
    return Traced(tape, np.concatenate([value.cells for value in values], axis), rows, kept)
