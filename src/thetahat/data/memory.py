"""Tables whose rows are all in memory."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from thetahat.arrays import Indices
from thetahat.data.columns import take_rows, to_column
from thetahat.data.table import Column, Table
from thetahat.errors import DataError
from thetahat.messages import listing

# Kept columns are copied if they have at most this many values in all, so that later edits miss them.
COPY_LIMIT = 1_000_000


@dataclass(frozen=True)
class Labels:
    """What results call the rows (`index`), and where a file has them (`lines`, counted in `unit`s)."""

    index: Any
    lines: Any = None
    unit: str = "row"

    def take(self, rows: Indices) -> "Labels":
        return Labels(_pick(self.index, rows), _pick(self.lines, rows), self.unit)

    def name(self, row: int) -> str:
        label = (self.index if self.lines is None else self.lines)[row]
        return f"{self.unit} {_spell(label)}"


class MemoryTable(Table):
    """`fetch` gives a column's cells in any form that `to_column` takes, or the finished `Column`."""

    def __init__(self, names: tuple[str, ...], fetch: Callable[[str], Any], labels: Labels) -> None:
        self.names = names
        self.size = len(labels.index)
        self._fetch = fetch
        self._labels = labels
        self._columns: dict[str, Column] = {}
        # While a Series is held, pandas copies its data before the user's next edit of the frame.
        self._owners: dict[str, object] = {}

    def column(self, name: str) -> Column:
        if name not in self._columns:
            if (count := self.names.count(name)) != 1:
                raise DataError(
                    f"{count} columns are called {name!r}. Rename all but one."
                    if count
                    else f"There is no column {name!r}. The columns are {listing(self.names)}."
                )
            cells = self._owners[name] = self._fetch(name)
            self._columns[name] = cells if isinstance(cells, Column) else to_column(name, cells)
        return self._columns[name]

    def take(self, rows: Indices) -> Table:
        return MemoryTable(self.names, partial(_rows_of, self, rows), self._labels.take(rows))

    def select(self, names: Iterable[str]) -> Table:
        columns = {name: self.column(name) for name in names}
        small = sum(column.values.size for column in columns.values()) <= COPY_LIMIT
        columns = {name: _detached(column) for name, column in columns.items()} if small else columns
        kept = MemoryTable(tuple(columns), columns.__getitem__, self._labels)
        kept._owners = {name: self._owners.get(name) for name in columns if not small}
        kept._columns = columns
        return kept

    def row_label(self, row: int) -> str:
        return self._labels.name(row)

    def index(self) -> Sequence[Hashable]:
        index: Sequence[Hashable] = self._labels.index
        return index

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_owners": {}}


def frame_table(keys: Sequence[object], fetch: Callable[[str], Any], index: Any) -> Table:
    odd = {str(key): key for key in keys if not isinstance(key, str)}
    if odd and len(odd) == len(keys):
        raise _not_text(keys[0])
    return MemoryTable(tuple(map(str, keys)), partial(_fetch, fetch, odd) if odd else fetch, Labels(index))


def _fetch(fetch: Callable[[str], Any], odd: Mapping[str, object], name: str) -> Any:
    if name in odd:
        raise _not_text(odd[name])
    return fetch(name)


def _not_text(key: object) -> DataError:
    return DataError(f"The name of column {key!r} is not text, so a model cannot refer to it. Rename it.")


def _rows_of(table: Table, rows: Indices, name: str) -> Column:
    return take_rows(table.column(name), rows)


def _detached(column: Column) -> Column:
    return replace(column, values=column.values.copy()) if column.levels is None else column


def _pick(labels: Any, rows: Indices) -> Any:
    if isinstance(labels, range):
        labels = np.arange(labels.start, labels.stop)
    return None if labels is None else labels[rows]


def _spell(label: object) -> str:
    if isinstance(label, tuple):
        return f"({', '.join(map(_spell, label))})"
    return repr(label) if isinstance(label, str) else str(label)
