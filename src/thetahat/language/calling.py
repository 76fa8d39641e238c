"""Calling a user's function on plain numbers and arrays."""

import math
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, islice, repeat
from typing import Any

import numpy as np

from thetahat.arrays import Array
from thetahat.data import Table
from thetahat.errors import ModelError
from thetahat.graph import COLUMN, PARAMETER, Expr, Op, Values, evaluate, symbols_of
from thetahat.language.binding import columns_of
from thetahat.language.model import Model
from thetahat.language.signatures import REAL, Argument, Signature

_GOLDEN = (math.sqrt(5) - 1) / 2
_SCALES = (1, 0.03, 1e-3, 1e-5, 30, 1e4)
_MIXED_POINTS = 24
_MOST_CASTS, _MOST_ATTEMPTS = 3, 200


@dataclass(frozen=True)
class Caller:
    """Calls `function` with fresh arrays, which it may change. Columns not in `casts` are floats.

    One that is written for a single row is called on `each_row` in turn.
    """

    function: Callable[..., Any]
    arguments: tuple[Argument, ...]
    casts: Mapping[str, type] = field(default_factory=dict)
    each_row: bool = False

    def __call__(self, values: Values) -> Any:
        with np.errstate(all="ignore"):
            inputs = [self.plain(argument, values) for argument in self.arguments]
            if not self.each_row:
                return self.apply(inputs)
            pairs = zip(self.arguments, inputs)
            rows = zip(*(x if argument.varies else map(copy, repeat(x)) for argument, x in pairs))
            return np.array([self.apply(row) for row in rows])

    def apply(self, inputs: Sequence[Any]) -> Any:
        pairs = list(zip(self.arguments, inputs))
        return self.function(
            *[value for argument, value in pairs if argument.positional],
            **{argument.name: value for argument, value in pairs if not argument.positional},
        )

    def plain(self, argument: Argument, values: Values) -> Any:
        exprs = argument.exprs
        parts = [values[expr] for expr in exprs] if exprs[0] in values else evaluate(exprs, values)
        array = np.array(parts, dtype=np.float64).T if argument.stacked else np.array(parts[0], np.float64)
        if argument.levels is not None:
            texts = np.fromiter([*argument.levels, None], dtype=object)
            return texts[np.nan_to_num(array, nan=-1).astype(np.intp)]
        return array.astype(self.casts.get(argument.name, float), copy=False)[()]

    def settle(self, values: Values, data: Values) -> "tuple[Caller, Any]":
        """Make a call. If floats will not do as a mask or an index, find the fewest casts that will.

        `data` has all rows of the columns, so that no cast changes a value.
        """
        try:
            return self, self(values)
        except (TypeError, LookupError):
            for casts in islice(self._casts(data), _MOST_ATTEMPTS):
                try:
                    return (other := replace(self, casts=casts)), other(values)
                except Exception:
                    continue
            raise

    def _casts(self, data: Values) -> Iterator[dict[str, type]]:
        options: list[tuple[str, type]] = []
        for argument in self.arguments:
            if argument.levels is None and all(expr.symbols <= data.keys() for expr in argument.exprs):
                values = Caller(self.function, ()).plain(argument, data)
                values = values[np.isfinite(values)]
                options += [
                    (argument.name, kind) for kind in (bool, int) if (values.astype(kind) == values).all()
                ]
        # Booleans come first, since ~ and indexing also accept 0 and 1 as integers, with another meaning.
        for size in range(1, _MOST_CASTS + 1):
            choices = islice(combinations(options, size), _MOST_ATTEMPTS)
            for chosen in sorted(choices, key=lambda chosen: sum(kind is int for _, kind in chosen)):
                if len(casts := dict(chosen)) == size:
                    yield casts


def data_of(signature: Signature, table: Table) -> dict[Expr, Array]:
    return columns_of(Model((), signature.sources, ()), table)


def symbols_in(signature: Signature, kind: Op) -> list[Expr]:
    return symbols_of([expr for argument in signature.arguments for expr in argument.exprs], kind)


def with_stand_ins(signature: Signature, data: Mapping[Expr, Array], size: int) -> dict[Expr, Array]:
    """Add values inside (0, 1) for the columns that earlier stages make, such as rank margins."""
    absent = [symbol for symbol in symbols_in(signature, COLUMN) if symbol not in data]
    steps = {symbol: math.sqrt(place + 2.5) for place, symbol in enumerate(absent)}
    return {symbol: 0.1 + 0.8 * (np.arange(1, size + 1) * step % 1) for symbol, step in steps.items()} | {
        **data
    }


def complete_rows(data: Mapping[Expr, Array]) -> dict[Expr, Array]:
    complete = np.logical_and.reduce([np.isfinite(values) for values in data.values()])
    return {symbol: values[complete] for symbol, values in data.items()}


def trial_points(signature: Signature) -> Iterator[dict[Expr, float]]:
    """Yield points in range at which no two parameters are alike: near the starts, then at other scales."""
    symbols = symbols_in(signature, PARAMETER)
    # Rising, as cut points must, and inside (0, 1), which nearly every argument of a law allows.
    rising = [0.2 + 0.6 * (place + _GOLDEN) / len(symbols) for place in range(len(symbols))]

    def mixed() -> Iterator[list[float]]:
        rng = np.random.default_rng(0)
        for _ in range(_MIXED_POINTS):
            signs = rng.choice([1, 1, -1], len(symbols))
            yield (signs * 10 ** rng.uniform(-3, 5, len(symbols))).tolist()

    for trial, scales in enumerate(chain(([scale] * len(symbols) for scale in _SCALES), mixed())):
        point = {}
        for symbol, share, scale in zip(symbols, rising, scales):
            limits = signature.ranges.get(symbol, REAL)
            low, high, step = limits.low, limits.high, share * abs(scale)
            if math.isfinite(high - low):
                value = low + (high - low) * step / (step + 1 - share)
            else:
                value = low + step if low > -math.inf else high - step if high < math.inf else share * scale
            if trial == 0 and (start := signature.starts.get(symbol)) is not None:
                near = start + 0.01 * share * (abs(start) or 0.1)
                value = near if near < high else start
            point[symbol] = value
        yield point


def failure(label: str, error: Exception) -> ModelError:
    """Report an exception of the user's function as its own, with the line that raised it."""
    frames = [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith("thetahat.")
    ]
    place = f" (line {frames[0][1]} of {frames[0][0].co_filename})" if frames else ""
    scalar = any(words in str(error) for words in ("numpy.float64", "scalar variable", "enough dimensions"))
    hint = " An argument that is no column is one number, unless annotated with th.Vector(k)." * scalar
    return ModelError(f"{label} raised {type(error).__name__}{place}: {str(error).rstrip('.')}.{hint}")
