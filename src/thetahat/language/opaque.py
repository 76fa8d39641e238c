"""Stages that run the user's function itself: a likelihood that could not be traced, and a `Statistic`."""

import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thetahat.arrays import Array
from thetahat.data import Table
from thetahat.errors import DataError, ModelError
from thetahat.graph import COLUMN, PARAMETER, Expr, Values, parameter
from thetahat.language.calling import (
    Caller,
    complete_rows,
    data_of,
    failure,
    symbols_in,
    trial_points,
    with_stand_ins,
)
from thetahat.language.model import Model, OpaqueLikelihood, OpaqueStatistic
from thetahat.language.signatures import Signature, name_of, open_arguments, read_signature
from thetahat.messages import listing, suggestion

# What NumPy says when `if`, `max` or the math module is given a whole column.
_WANTS_ONE_VALUE = ("truth value of an array", "arrays can be converted to", "array element with a sequence")


@dataclass(frozen=True)
class _Loglik:
    """`tied` has a checksum of each column, if the function holds rows of its own that must line up."""

    caller: Caller
    label: str
    by_row: bool
    tied: Mapping[Expr, int]

    def __call__(self, values: Values) -> Array:
        if any(_checksum(values[symbol]) != checksum for symbol, checksum in self.tied.items()):
            raise ModelError(
                f"{self.label} holds an array with a value for each row, so rows cannot be left out or "
                "resampled. Make that array a column of the data and an argument of the function."
            )
        result = np.asarray(self.caller(values), dtype=np.float64)
        # A guard such as `if s <= 0: return -np.inf` gives one number for all rows.
        return result.reshape(-1) if self.by_row and result.ndim else np.asarray(result.sum())


def _checksum(values: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)


def opaque_likelihood(
    caller: Caller, signature: Signature, table: Table, reason: str, number: int
) -> OpaqueLikelihood:
    data = with_stand_ins(signature, data_of(signature, table), table.size)
    by_row, tied = True, {}
    # With no complete row there is nothing to learn from, and binding will say what is wrong with the data.
    if size := len(next(iter((complete := complete_rows(data)).values()))):
        try:
            caller, point, result = _first_result(caller, signature, complete)
        except ModelError:
            if size == table.size:
                raise
            caller, point, result = _first_result(caller, signature, complete := data)
            size = table.size
        by_row = result.size == size > 0 and result.ndim > 0
        if result.size > size or result.squeeze().ndim > 1:
            raise ModelError(
                f"{signature.label} must return one log-likelihood for each of the {size:,} rows, but its "
                f"result has shape {result.shape}."
            )
        if _holds_rows(caller, point, complete, size):
            tied = {symbol: _checksum(complete[symbol]) for symbol in signature.sources}
    return OpaqueLikelihood(
        parameters=tuple(signature.ranges),
        source=signature.label,
        number=number,
        call=_Loglik(caller, signature.label, by_row, tied),
        columns=tuple(symbols_in(signature, COLUMN)),
        earlier=tuple(
            symbol for symbol in symbols_in(signature, PARAMETER) if symbol not in signature.ranges
        ),
        by_row=by_row,
        reason=f"{reason} (it is called on one row at a time)" if caller.each_row else reason,
    )


def _first_result(caller: Caller, signature: Signature, data: Values) -> tuple[Caller, Values, Array]:
    """Return the result at the first point where it is finite, or else at any where there is one."""
    errors, found = [], None
    for point in trial_points(signature):
        try:
            caller, result = caller.settle({**data, **point}, data)
        except Exception as error:
            if not caller.each_row and any(words in str(error) for words in _WANTS_ONE_VALUE):
                return _first_result(replace(caller, each_row=True), signature, data)
            errors.append(error)
            if isinstance(error, TypeError | LookupError | NameError | AttributeError):
                break  # no other point will mend these
            continue
        if np.asarray(result).dtype.kind not in "iuf":
            kind = type(result).__name__
            raise ModelError(
                f"{signature.label} must return each row's log-likelihood, but it returns {kind}."
            )
        array = np.asarray(result, dtype=np.float64)
        if found is None or array.ndim or np.isfinite(array):
            found = caller, point, array
        if array.ndim or np.isfinite(array):
            break
    if found is None:
        raise failure(signature.label, errors[0]) from errors[0]
    return found


def _holds_rows(caller: Caller, point: Values, data: Values, size: int) -> bool:
    """Say whether the function depends on the number of rows, as one that closes over a column does."""
    try:
        return (
            size > 2 and np.size(caller({**point, **{s: values[1:] for s, values in data.items()}})) == size
        )
    except Exception:
        return True


@dataclass(frozen=True)
class _Framed:
    """Passes columns to a function as one data frame, whose labels start at `first`."""

    function: Callable[..., Any]
    orders: Mapping[str, Any]
    first: int = 0

    def __call__(self, /, **columns: Any) -> Any:
        import pandas as pd

        for name, levels in self.orders.items():
            if name in columns:
                columns[name] = pd.Categorical(columns[name], categories=levels)
        frame = pd.DataFrame(columns)
        frame.index += self.first
        return self.function(frame)


@dataclass(frozen=True)
class _Estimates:
    caller: Caller
    label: str
    names: tuple[str, ...]

    def __call__(self, columns: Mapping[Expr, Array]) -> Array:
        try:
            result = self.caller(columns)
        except Exception as error:
            raise failure(self.label, error) from error
        found = _named(result, self.label)
        if found.keys() != set(self.names):
            raise ModelError(
                f"{self.label} returned {listing(list(found))}, but first {listing(self.names)}."
            )
        return np.array([found[name] for name in self.names])


def _named(result: Any, label: str) -> dict[str, float]:
    result = result._asdict() if hasattr(result, "_asdict") else result
    items = list(result.items()) if hasattr(result, "items") else []
    if not items or not all(
        isinstance(name, str) and np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf"
        for name, value in items
    ):
        raise ModelError(f"{label} must return numbers by name, such as {{'m': 1.5}}, not {result!r:.80}.")
    return {name: float(value) for name, value in items}


def read_statistic(
    function: Callable[..., Any], table: Table, earlier: Mapping[str, Expr], number: int
) -> Model:
    label = f"Statistic({name_of(function)})"
    arguments = open_arguments(function)
    named = [each.name for each in arguments if each.name in table.names or each.name in earlier]
    others = [each.name for each in arguments if each.name not in named and each.default is each.empty]
    if named and not others:
        signature = read_signature(function, table, earlier)
        signature.arguments = [each for each in signature.arguments if each.name in named]
        if estimates := symbols_in(signature, PARAMETER):
            used = listing([symbol.name for symbol in estimates])
            raise ModelError(f"{label} is a function of the data alone, so it cannot use {used}.")
        caller = Caller(function, tuple(signature.arguments))
    elif not named and len(others) == 1:
        signature, caller = _frame_caller(function, table, label)
    else:
        wrong = f" '{others[0]}' is not a column.{suggestion(others[0], table.names)}" if others else ""
        raise ModelError(f"{label} must take columns by name, or one data frame.{wrong}")

    data = with_stand_ins(signature, data_of(signature, table), table.size)
    try:
        caller, result = _first_estimates(caller, data)
    except Exception as error:
        raise failure(label, error) from error
    names = tuple(found := _named(result, label))
    if isinstance(caller.function, _Framed):
        caller = _without_idle_gaps(_Estimates(caller, label, names), data, list(found.values()))
    signature.arguments = list(caller.arguments)
    columns = tuple(symbols_in(signature, COLUMN))
    stage = OpaqueStatistic(
        parameters=tuple(map(parameter, names)),
        source=label,
        number=number,
        call=_Estimates(caller, label, names),
        columns=columns,
    )
    return Model((stage,), {s: signature.sources[s] for s in columns if s in signature.sources}, (label,))


def _frame_caller(function: Callable[..., Any], table: Table, label: str) -> tuple[Signature, Caller]:
    signature = Signature(label)
    orders: dict[str, Any] = {}
    for name in table.names:
        try:
            found = table.column(name)
        except DataError:
            continue  # such as dates; if the function wants this column, its KeyError names it
        if found.values.ndim == 1:
            signature.add_column(table, name)
            orders |= {name: found.levels} if found.own_order else {}
    return signature, Caller(_Framed(function, orders), tuple(signature.arguments))


def _first_estimates(caller: Caller, data: Mapping[Expr, Array]) -> tuple[Caller, Any]:
    framed = caller.function
    if isinstance(framed, _Framed) and any(np.isin(values, (0, 1)).all() for values in data.values()):
        # pandas takes a mask of floats for the row labels 0 and 1, so those are taken away to show it.
        with suppress(Exception):
            shifted = replace(caller, function=replace(framed, first=2))
            caller = replace(caller, casts=shifted.settle(data, data)[0].casts)
    try:
        return caller.settle(data, data)
    except ValueError:  # perhaps at a missing value, which binding reports better
        if all(np.isfinite(values).all() for values in data.values()):
            raise
        return caller.settle(complete_rows(data), data)


def _without_idle_gaps(estimates: _Estimates, data: Mapping[Expr, Array], found: list[float]) -> Caller:
    """Leave out of a frame each incomplete column without which the estimates are the same."""
    for argument in estimates.caller.arguments:
        if all(np.isfinite(data[symbol]).all() for symbol in argument.exprs[0].symbols):
            continue
        others = tuple(each for each in estimates.caller.arguments if each is not argument)
        fewer = replace(estimates, caller=replace(estimates.caller, arguments=others))
        with suppress(ModelError):
            if np.array_equal(fewer(data), found, equal_nan=True):
                estimates = fewer
    return estimates.caller
