"""Workbooks, whose cells go the same way as those of a text file."""

import io
from collections.abc import Sequence
from itertools import chain

from python_calamine import CalamineError, CalamineWorkbook

from thetahat.data.grid import Grid, collect
from thetahat.data.header import SAMPLE_LINES, Record, Sample
from thetahat.data.notation import is_number
from thetahat.data.options import Options, spell_option
from thetahat.errors import DataError
from thetahat.messages import listing

Rows = Sequence[Sequence[object]]


def read_excel(raw: bytes, options: Options, wanted: frozenset[str]) -> Grid:
    options.allow("a workbook", "decimal", "skip", "names", "sheet")
    try:
        rows = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(raw)), options.sheet, wanted)
    except CalamineError as error:
        raise DataError(f"It is no readable workbook ({error}). If it is an archive, unpack it.") from None
    mark = options.decimal or "."
    records = [Record(i, [_as_text(cell, mark) for cell in row]) for i, row in enumerate(rows, 1)]
    skip = options.skip or 0
    header = Sample(records[skip : skip + SAMPLE_LINES], "row").header(options, wanted)
    return Grid(header, *collect(records[header.line :], header, "row"), "row", options.decimal)


def _choose_sheet(book: CalamineWorkbook, sheet: str | int | None, wanted: frozenset[str]) -> Rows:
    names = book.sheet_names
    # A shell cannot tell a position from a name, and a sheet may well be called 2024.
    if sheet not in names and str(sheet).isdecimal() and int(str(sheet)) < len(names):
        sheet = names[int(str(sheet))]
    if sheet is not None and sheet not in names:
        raise DataError(f"There is no sheet {sheet!r}. The sheets are {listing(names)}.")
    # The empty area is kept so that rows have the numbers that the spreadsheet shows.
    chosen = [name for name in names if sheet in (None, name)]
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        for name in chosen
    }
    shown = {name: _promise(rows, wanted) for name, rows in sheets.items() if rows}
    best = [name for name in shown if shown[name] == max(shown.values())]
    if len(best) > 1:
        raise DataError(
            f"The data could be on any of the sheets {listing(best)}. "
            f"Choose one, as with {spell_option('sheet', best[0])}."
        )
    return sheets[best[0]] if best else []


def _promise(rows: Rows, wanted: frozenset[str]) -> tuple[int, bool]:
    """Rank a sheet by the model's names that it shows, then by whether it is more than a column of notes."""
    head = [[_as_text(cell, ".").strip() for cell in row] for row in rows[:SAMPLE_LINES]]
    tabular = any(sum(map(bool, row)) > 1 or any(map(is_number, row)) for row in head)
    return len(wanted.intersection(chain.from_iterable(head))), tabular


def _as_text(cell: object, mark: str) -> str:
    # A float's repr gives it back exactly.
    return repr(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else str(cell)
