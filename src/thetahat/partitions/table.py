"""A table whose rows stay in their partitions, and are reached only by a pass over all of them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NoReturn, cast

import numpy as np

from thetahat.arrays import Mask
from thetahat.data import Table
from thetahat.data.digests import Digest
from thetahat.data.table import T
from thetahat.errors import DataError
from thetahat.kernels import single_thread
from thetahat.partitions.absent import refuse_rows
from thetahat.partitions.outline import Outline, Survey, table_of
from thetahat.partitions.sources import Source

if TYPE_CHECKING:
    import pandas as pd

Gaps = Callable[[Table], Mask | None]


class PartitionedTable(Table):
    """Only the columns `used` are read. The rows that `gaps` marks in each partition are left out."""

    def __init__(self, source: Source, used: list[str], gaps: Gaps | None = None) -> None:
        self.names = tuple(map(str, source.keys))
        self._source: Source | None = source
        self._used, self._gaps = used, gaps
        _, survey = self._pass(Survey.of, Survey.merged)
        self.size, self._digests = (survey.size, survey.digests) if survey else (0, {})
        self._outline = survey.outline if survey else None

    def _live(self) -> Source:
        return refuse_rows() if self._source is None else self._source

    def outline(self, copies: int = 1) -> Table:
        """Return a small table against which to read a model, with each of its rows so many times."""
        assert self._outline is not None
        return Outline(self, self._outline.take(np.arange(len(self._outline)).repeat(copies)))

    def without(self, gaps: Gaps) -> PartitionedTable:
        return PartitionedTable(self._live(), self._used, gaps)

    def select(self, names: Iterable[str]) -> Table:
        names = list(names)
        surveyed = set(names) <= set(self._used)
        other = copy.copy(self) if surveyed else PartitionedTable(self._live(), names, self._gaps)
        other.names, other._used, other._source = tuple(names), names, self._source
        return other

    def digest(self, name: str) -> Digest:
        return self._digests[name] if name in self._digests else self.select([name]).digest(name)

    def gather(self, function: Callable[[Table], T | None], combine: Callable[[T, T], T]) -> T:
        """Empty partitions are skipped, and a result of None adds nothing."""
        size, found = self._pass(lambda table, *_: function(table), combine)
        if size != self.size:
            raise DataError(
                f"The data had {self.size:,} rows, but now have {size:,}. A fit reads them many times, so they "
                "must not change meanwhile. Write a Dask table that draws at random to Parquet first."
            )
        return cast(T, found)

    def _pass(
        self, function: Callable[[Table, pd.DataFrame, str], T | None], combine: Callable[[T, T], T]
    ) -> tuple[int, T | None]:
        gaps = self._gaps

        def job(frame: pd.DataFrame, partition: str) -> tuple[int, T | None]:
            try:
                with single_thread(), np.errstate(all="ignore"):
                    table = table_of(frame)
                    if table.size and gaps is not None and (rows := gaps(table)) is not None:
                        table = table_of(frame := frame.take(np.flatnonzero(~rows)))
                    return table.size, function(table, frame, partition) if table.size else None
            except DataError as error:
                raise DataError(f"In {partition}: {error}") from None

        def both(first: tuple[int, T | None], second: tuple[int, T | None]) -> tuple[int, T | None]:
            (m, a), (n, b) = first, second
            return m + n, b if a is None else a if b is None else combine(a, b)

        return self._live().gather(self._used, job, both)

    def column(self, name: str) -> NoReturn:
        refuse_rows()

    def take(self, rows: object) -> NoReturn:
        refuse_rows()

    def row_label(self, row: int) -> NoReturn:
        refuse_rows()

    def index(self) -> NoReturn:
        refuse_rows()

    def __getstate__(self) -> dict[str, object]:
        """Leave the data behind: a worker is handed its own partition, and a saved fit needs none."""
        return {**vars(self), "_source": None, "_outline": None}
