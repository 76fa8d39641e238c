"""One column of any library's making, as floats or as codes with levels."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thetahat.arrays import Indices
from thetahat.data.table import Column
from thetahat.errors import DataError

# Floats hold every whole number up to here.
EXACT_INTEGERS = 2**53
NUMBERS = (Real, Decimal, np.bool_)


def to_column(name: str, cells: Any) -> Column:
    """Convert an array, list, Series or Arrow array; contiguous float64 data are not copied."""
    if isinstance(cells, np.ndarray):
        return _from_numpy(name, cells)
    if is_instance(cells, "pandas", "Series", "Index"):
        plain = isinstance(cells.dtype, np.dtype)
        return _from_numpy(name, cells.values) if plain else _from_extension(name, cells.array)
    if is_instance(cells, "polars", "Series"):
        return _from_polars(name, cells)
    if is_instance(cells, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(name, cells)
    if hasattr(cells, "factorize"):
        return _from_extension(name, cells)
    try:
        array = np.asarray(cells)
    except ValueError:
        raise DataError(f"Column {name!r} has rows of different lengths.") from None
    # Among text, NumPy would spell a missing value as the word "nan".
    return _from_numpy(name, np.array(cells, dtype=object) if array.dtype.kind == "U" else array)


def take_rows(column: Column, rows: Indices) -> Column:
    values = column.values[rows]
    if column.levels is None:
        return Column(values)
    codes = np.nan_to_num(values, nan=-1, copy=False).astype(np.intp)
    return replace(_factor(codes, column.levels, sort=False), own_order=column.own_order)


def is_instance(value: object, library: str, *classes: str) -> bool:
    """Test a type without importing its library: if that is not loaded, nothing has the type."""
    module = sys.modules.get(library)
    return module is not None and any(isinstance(value, getattr(module, name)) for name in classes)


def _from_numpy(name: str, array: NDArray[Any]) -> Column:
    if array.ndim not in (1, 2):
        raise DataError(f"Column {name!r} has shape {array.shape}; it needs one or two dimensions.")
    kind = array.dtype.kind
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        if kind == "f":
            return _from_numpy(name, array.filled(np.nan))
        if kind in "biuOSU":
            return _from_numpy(name, np.where(np.ma.getmaskarray(array), np.nan, array.data.astype(object)))
    if kind in "biuf":
        values = np.ascontiguousarray(array, dtype=np.float64)
        if kind in "iu" and array.size and np.abs(values).max() >= EXACT_INTEGERS:
            _refuse_merging(name, np.unique(array))
        return Column(values)
    if kind not in "OSTU":
        raise _unusable(name, kind, array.dtype)
    column = _from_objects(name, array.astype(object, copy=False).ravel())
    if array.ndim == 2 and column.levels is not None:
        raise DataError(f"Column {name!r} is a matrix, so it must hold numbers only.")
    return replace(column, values=column.values.reshape(array.shape))


def _from_extension(name: str, array: Any) -> Column:
    """Convert one of pandas' own array types: categorical, nullable, text or Arrow-backed."""
    if hasattr(array, "categories"):
        levels = [_whole(level) for level in array.categories.tolist()]
        return replace(_factor(array.codes, levels, sort=False), own_order=True)
    if hasattr(array.dtype, "pyarrow_dtype"):
        return _from_arrow(name, array.__arrow_array__())
    kind = array.dtype.kind
    if kind in "mMc":
        raise _unusable(name, kind, array.dtype)
    if kind not in "biuf":
        return _from_objects(name, array)
    missing = np.asarray(array.isna())
    if not missing.any():
        return _from_numpy(name, np.asarray(array))
    return _with_gaps(name, np.asarray(array[~missing]), missing)


def _from_polars(name: str, series: Any) -> Column:
    import polars as pl

    if series.dtype.is_float() or (series.dtype.is_integer() and not series.has_nulls()):
        return _from_numpy(name, series.to_numpy())
    if series.dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return replace(_factor(codes, series.dtype.categories.to_list(), sort=False), own_order=True)
    if series.dtype == pl.Object:
        return to_column(name, series.to_list())
    # Polars orders a Categorical as it does text.
    return _from_arrow(
        name, (series.cast(pl.String) if series.dtype == pl.Categorical else series).to_arrow()
    )


def _from_arrow(name: str, array: Any) -> Column:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if pa.types.is_dictionary(kind):
        return to_column(name, array.to_pandas())
    if pa.types.is_temporal(kind):
        raise _unusable(name, "M", kind)
    if pa.types.is_fixed_size_list(kind) and not array.null_count:
        return _from_numpy(name, array.flatten().to_numpy(zero_copy_only=False).reshape(-1, kind.list_size))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        encoded = array.dictionary_encode()
        return _from_distinct(name, encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist())
    if array.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        missing = array.is_null().to_numpy(zero_copy_only=False)
        return _with_gaps(name, array.drop_null().to_numpy(zero_copy_only=False), missing)
    return _from_numpy(name, array.to_numpy(zero_copy_only=False))


def _with_gaps(name: str, present: NDArray[Any], missing: NDArray[np.bool_]) -> Column:
    values = np.full(len(missing), np.nan)
    values[~missing] = _from_numpy(name, present).values
    return Column(values)


def _from_objects(name: str, cells: Any) -> Column:
    import pandas as pd

    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:
        raise DataError(f"Column {name!r} holds lists or the like, not one value in each row.") from None
    return _from_distinct(name, codes, distinct.tolist())


def _from_distinct(name: str, codes: NDArray[Any], distinct: list[Any]) -> Column:
    """Convert cells given as positions in `distinct`, with -1 where missing."""
    types = set(map(type, distinct))
    for kind in types:
        if not issubclass(kind, (str, bytes, *NUMBERS)) or issubclass(kind, np.timedelta64):
            dated = any(word in kind.__name__.lower() for word in ("date", "time", "period"))
            raise _unusable(name, "M" if dated else "O", kind.__name__)
    if all(issubclass(kind, NUMBERS) for kind in types):
        try:
            values = np.array([*distinct, np.nan], dtype=np.float64)
        except OverflowError:
            raise DataError(f"Column {name!r} holds a number too large for a float.") from None
        large = np.flatnonzero(np.abs(values) >= EXACT_INTEGERS)
        _refuse_merging(name, np.array([distinct[i] for i in large], dtype=object))
        return Column(values[codes])
    if types == {str}:
        return _factor(codes, distinct, sort=True)
    words = [cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell for cell in distinct]
    levels, merged = np.unique([str(_whole(word)) for word in words], return_inverse=True)
    return _factor(np.append(merged, -1)[codes], levels.tolist(), sort=False)


def _factor(codes: NDArray[Any], levels: Sequence[Any], *, sort: bool) -> Column:
    # The extra last slot serves the code -1.
    occurs = np.zeros(len(levels) + 1, dtype=bool)
    occurs[codes] = True
    kept = np.flatnonzero(occurs[:-1]).tolist()
    if sort:
        kept.sort(key=levels.__getitem__)
    positions = np.full(len(occurs), np.nan)
    positions[kept] = np.arange(len(kept))
    return Column(positions[codes], tuple(levels[i] for i in kept))


def _whole(level: Hashable) -> Hashable:
    return int(level) if isinstance(level, float) and level.is_integer() else level


def _refuse_merging(name: str, distinct: NDArray[Any]) -> None:
    if len(np.unique(distinct.astype(np.float64))) < len(distinct):
        raise DataError(
            f"Column {name!r} has whole numbers beyond 2**53 that floats cannot tell apart. If they are "
            "labels, make the column text or categorical; if they are amounts, subtract a common offset."
        )


def _unusable(name: str, kind: str, dtype: object) -> DataError:
    if kind in "mM":
        return DataError(
            f"Column {name!r} holds dates or times ({dtype}). "
            "Turn them into numbers in the unit you mean, such as days since the first."
        )
    return DataError(f"Column {name!r} holds values of type {dtype}; a model needs real numbers or text.")
