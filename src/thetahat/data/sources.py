"""Whatever a user passes as `data`, as a Table."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.data.columns import is_instance
from thetahat.data.files import read_table
from thetahat.data.memory import frame_table
from thetahat.data.table import Table
from thetahat.errors import DataError
from thetahat.messages import listing

Names = Callable[[], Sequence[str]]


def as_table(data: Any, *, wanted: Names = tuple, observed: Names = tuple) -> Table:
    """Wrap a data frame, a mapping of columns, a file's path or one bare column.

    `wanted()` gives the names that the model mentions, which help to find a file's layout, and
    `observed()` those left of `~`, of which a bare column takes the only one.
    """
    if is_instance(data, "pandas", "DataFrame"):
        return frame_table(data.columns.tolist(), data.__getitem__, data.index)
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, str | os.PathLike):
        return read_table(data, wanted=wanted(), observed=observed())
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _from_mapping({name: data[name] for name in data.dtype.names})
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        # Narwhals would refuse repeated names, even those of unused columns.
        return frame_table(data.column_names, data.column, range(data.num_rows))
    if not hasattr(type(data), "columns") and _is_column(data):
        return _from_bare(data, observed())
    return _from_frame(data)


def _is_column(cells: object) -> bool:
    unordered = (str, bytes, set, frozenset, Mapping)
    return hasattr(cells, "__len__") and not isinstance(cells, unordered) and getattr(cells, "ndim", 1) > 0


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    columns = {key: cells for key, cells in data.items() if _is_column(cells)}
    if not columns:
        raise DataError("The data have no columns: give an array or a list for each name.")
    first, *others = columns
    size = len(columns[first])
    for key in others:
        if len(columns[key]) != size:
            raise DataError(f"Column {key!r} has {len(columns[key]):,} rows, but {first!r} has {size:,}.")
    # As in a data frame, a single value stands for every row.
    columns |= {key: np.broadcast_to(data[key], size) for key in data if key not in columns}
    index = _common_index(columns.items())
    return frame_table(list(data), columns.__getitem__, range(size) if index is None else index)


def _common_index(columns: Iterable[tuple[object, Any]]) -> Any:
    indexes = [(key, cells.index) for key, cells in columns if is_instance(cells, "pandas", "Series")]
    for key, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise DataError(
                f"The Series {indexes[0][0]!r} and {key!r} have different indexes. Put them in one DataFrame "
                "to match rows by label, or pass their .to_numpy() to match them by position."
            )
    return indexes[0][1] if indexes else None


def _from_bare(cells: Any, observed: Sequence[str]) -> Table:
    names = list(dict.fromkeys(observed))
    if len(names) != 1:
        raise DataError(
            "A bare array has no column names, so it suits only a model with one observed name, and this "
            f"one has {listing(names) or 'none'}. Pass a data frame, or a mapping such as {{'x': x}}."
        )
    if isinstance(cells, np.ndarray) and cells.shape[1:] == (1,):
        cells = cells[:, 0]
    return _from_mapping({names[0]: cells})


def _from_frame(data: Any) -> Table:
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            "The data must be a data frame, a mapping of columns, an array, a list or a file's path, "
            f"not {type(data).__name__}."
        )
    native = frame.to_native() if frame.implementation.is_polars() else frame.to_arrow()
    return frame_table(frame.columns, native.__getitem__, range(len(frame)))
