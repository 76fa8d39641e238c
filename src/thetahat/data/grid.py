"""The cells below a header, still as text, and their way to a table or a data frame."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thetahat.arrays import Array, Indices
from thetahat.data import cells as typed
from thetahat.data.columns import to_column
from thetahat.data.header import Header, Record, filled_width
from thetahat.data.memory import Labels, MemoryTable
from thetahat.data.notation import is_number
from thetahat.data.options import spell_option
from thetahat.data.strays import UNIT_SIGNS, stray_cell
from thetahat.data.table import Column, Table
from thetahat.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

BATCH_ROWS = 500
EVIDENCE_ROWS = 10_000
SUMMARY_LABEL = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


def collect(records: Iterable[Record], header: Header, unit: str) -> tuple[list[pa.ChunkedArray], Indices]:
    """Return the columns and each row's line, refusing any row that does not match the header."""
    width, named = len(header.names), filled_width(header.names)
    lines: list[int] = []
    end = 0

    def fitted(record: Record) -> list[str]:
        nonlocal end
        line, cells = record
        lines.append(line)
        if len(cells) != width:
            filled = filled_width(cells)
            if filled > width or (filled and len(cells) < named):
                raise _ragged(record, named - header.short, unit)
            cells = (cells + [""] * width)[:width]
        if record.cells:
            end = len(lines)
        return cells

    rows = map(fitted, records)
    batches = []
    while batch := list(islice(rows, BATCH_ROWS)):
        batches.append([pa.array(column, pa.string()) for column in zip(*batch)])
    columns = [pa.chunked_array([batch[i] for batch in batches], pa.string())[:end] for i in range(width)]
    return columns, np.array(lines[:end], dtype=np.intp)


def _ragged(record: Record, width: int, unit: str) -> DataError:
    shown = ", ".join(repr(cell[:30]) for cell in record.cells[:8])
    count = len(record.cells)
    return DataError(
        f"There {'is 1 cell' if count == 1 else f'are {count} cells'} on {unit} {record.line} ({shown}), but "
        f"the header has {width}. Delete the {unit} if it is a note, write NA for a missing value, and put "
        f"quotes round a cell that holds the separator. If the separator is wrong, give it, such as "
        f"{spell_option('sep', ';')}."
    )


def _ends_in_total(values: Array) -> bool:
    """Spot a spreadsheet's sum that has no label, among values too many and varied for it to be chance."""
    last, others = values[-1], values[:-1]
    if not (np.isfinite(last) and last > 3 * np.fmax.reduce(others, initial=0)):
        return False
    return bool(np.isclose(last, np.nansum(others), rtol=1e-4, atol=0)) and len(np.unique(others)) > 5


class Grid:
    """Columns of text, without the empty rows and columns that spreadsheets leave."""

    def __init__(
        self,
        header: Header,
        columns: list[pa.ChunkedArray],
        lines: Indices,
        unit: str,
        decimal: str | None,
        *,
        semicolons: bool = False,
    ) -> None:
        kept = [i for i, name in enumerate(header.names) if name or not typed.blank(columns[i]).all()]
        columns = [columns[i] for i in kept]
        # With one column, an empty row cannot be told from a missing value.
        if len(columns) > 1 and (empty := typed.blank(columns[0])).any():
            for column in columns[1:]:
                empty[empty] = typed.blank(column.filter(empty))
            columns, lines = [column.filter(~empty) for column in columns], lines[~empty]
        if not len(lines) or not columns:
            raise DataError(f"There are no rows below the header on {unit} {header.line}.")
        self._names = tuple(header.names[i] or f"column{i + 1}" for i in kept)
        self._row_names = len(kept) > 1 and not header.names[kept[0]] and kept[0] == 0
        self._columns = columns
        self._labels = Labels(range(len(lines)), lines, unit)
        self._decimal = decimal
        self._semicolons = semicolons
        self._refuse_summary_row()

    def table(self) -> Table:
        return MemoryTable(self._names[self._row_names :], self._column, self._labels)

    def frame(self) -> "pd.DataFrame":
        arrays = [self._typed(i) for i in range(len(self._names))]
        # Arrow would give None among booleans, in a column of objects.
        gappy = [pa.types.is_boolean(array.type) and array.null_count for array in arrays]
        arrays = [array.cast(pa.float64()) if gaps else array for array, gaps in zip(arrays, gappy)]
        frame: pd.DataFrame = pa.table(arrays, names=[str(i) for i in range(len(arrays))]).to_pandas()
        if self._row_names:
            frame = frame.set_index("0").rename_axis(None)
        return frame.set_axis(list(self._names[self._row_names :]), axis="columns")

    def _column(self, name: str) -> Column:
        column = to_column(name, self._typed(self._names.index(name)))
        if column.levels and (row := stray_cell(column)) is not None:
            cell = str(column.levels[int(column.values[row])])
            advice = (
                "Format the column as plain numbers, with no percent or currency signs"
                if is_number(cell.strip(UNIT_SIGNS))
                else "Correct the cell, or write NA if the value is missing"
            )
            raise DataError(
                f"Column {name!r} is mostly numbers, but {self._labels.name(row)} has {cell!r}. {advice}. "
                "If the column is a factor, read the file with th.read and make it categorical."
            )
        if column.levels is None and _ends_in_total(column.values):
            raise DataError(
                f"In column {name!r}, the last row ({self._labels.name(-1)}) is the sum of the others, and would "
                "count as an observation. Delete it or, if it is one, move it up."
            )
        return column

    def _typed(self, position: int) -> pa.ChunkedArray:
        cells = self._columns[position]
        if self._decimal != "," and (plain := typed.plain_numbers(cells)) is not None:
            return plain
        cells = typed.cleaned(cells)
        if self._decimal != "," and (plain := typed.plain_numbers(cells)) is not None:
            return plain
        marks = typed.possible_marks(cells)
        if not marks:
            return typed.booleans_or_text(cells)
        row = typed.first_marked(cells)
        if row is None:
            return typed.numbers(cells, ".")
        cell = cells[row].as_py()
        mark = self._decimal or (marks if len(marks) == 1 else self._settle("." if "." in cell else ","))
        if mark is None or mark not in marks:
            fault = "has a mark that may be decimal or may group thousands"
            if mark is not None:
                row = typed.first_misfit(cells, mark)
                fault = f"is no number with the decimal mark {mark!r}"
            raise DataError(
                f"In column {self._names[position]!r}, {cells[row].as_py()!r} on {self._labels.name(row)} "
                f"{fault}. Use {spell_option('decimal', ',')} or {spell_option('decimal', '.')}."
            )
        return typed.numbers(cells, mark)

    def _settle(self, shown: str) -> str | None:
        """Return the decimal mark of a column like 1.234 or 1,234, if the rest of the file shows it."""
        evidence = self._decimal_marks
        # Points are decimal unless something speaks against it, and only semicolons overrule them.
        if shown == "." and not self._semicolons:
            return None if evidence == {","} else "."
        return next(iter(evidence)) if len(evidence) == 1 else None

    @cached_property
    def _decimal_marks(self) -> set[str]:
        readings = (typed.possible_marks(typed.cleaned(cells[:EVIDENCE_ROWS])) for cells in self._columns)
        return {marks for marks in readings if len(marks) == 1}

    def _refuse_summary_row(self) -> None:
        label = next((cell for column in self._columns if (cell := column[-1].as_py().strip())), "")
        if len(self._labels.index) < 3 or not SUMMARY_LABEL.fullmatch(label):
            return
        for cells in map(typed.cleaned, self._columns):
            for mark in typed.possible_marks(cells):
                values = pc.cast(typed.numbers(cells, mark), pa.float64(), safe=False).to_numpy()
                total, count = np.nansum(values[:-1]), max(np.isfinite(values[:-1]).sum(), 1)
                if np.isclose(values[-1], [total, total / count], rtol=0.01, atol=0).any():
                    raise DataError(
                        f"The last row ({self._labels.name(-1)}, {label!r}) sums up the others, and would "
                        "count as an observation. Delete it."
                    )
