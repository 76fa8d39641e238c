"""A few rows that stand for all the partitions while a model is read: each level, each extreme, and the first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Indices
from thetahat.data import Table
from thetahat.data.digests import Digest, digest_of
from thetahat.data.memory import Labels, MemoryTable, frame_table
from thetahat.data.table import T

if TYPE_CHECKING:
    import pandas as pd

_FIRST_ROWS = 256


@dataclass(frozen=True, eq=False)
class Survey:
    """What one pass learns of some rows. The index of `outline` says where each of its rows lies."""

    size: int
    digests: dict[str, Digest]
    outline: pd.DataFrame

    @classmethod
    def of(cls, table: Table, frame: pd.DataFrame, partition: str) -> Survey:
        rows = _outlining(table)
        labels = [f"{table.row_label(row)} of {partition}" for row in rows.tolist()]
        digests = {name: digest_of(table.column(name)) for name in table.names}
        return cls(table.size, digests, frame.take(rows).set_axis(labels))

    def merged(self, other: Survey) -> Survey:
        import pandas as pd
        from pandas.api.types import union_categoricals

        frames = self.outline, other.outline
        both = pd.concat(frames)
        for name in self.digests:
            if all(isinstance(frame[name].dtype, pd.CategoricalDtype) for frame in frames):
                both[name] = union_categoricals([frame[name] for frame in frames], ignore_order=True)
        digests = {name: digest.then(other.digests[name]) for name, digest in self.digests.items()}
        return Survey(self.size + other.size, digests, both.take(_outlining(table_of(both))))


def table_of(frame: pd.DataFrame) -> Table:
    return frame_table(frame.columns.tolist(), frame.__getitem__, frame.index)


def _outlining(table: Table) -> Indices:
    found = [np.arange(min(table.size, _FIRST_ROWS))]
    for column in map(table.column, table.names):
        values = column.values
        if column.levels is None:
            found += [np.argmax(values == end.reduce(values), keepdims=True) for end in (np.fmin, np.fmax)]
        else:
            rows = np.zeros(len(column.levels) + 1, dtype=np.intp)  # the last is for missing values
            rows[np.nan_to_num(values, nan=-1).astype(np.intp)] = np.arange(table.size)
            found.append(rows)
    return np.unique(np.concatenate(found))


class Outline(MemoryTable):
    """Its columns have the levels of the `whole` table, to which it passes questions about all the rows."""

    def __init__(self, whole: Table, frame: pd.DataFrame) -> None:
        super().__init__(whole.names, frame.__getitem__, Labels(frame.index))
        self._whole = whole

    def row_label(self, row: int) -> str:
        return str(self.index()[row])

    def gather(self, function: Callable[[Table], T], combine: Callable[[T, T], T]) -> T:
        return self._whole.gather(function, combine)
