"""The words in which errors point at rows and columns of a table."""

from collections.abc import Iterable

import numpy as np

from thetahat.arrays import Mask
from thetahat.data import Table
from thetahat.errors import DataError
from thetahat.messages import listing, suggestion


def spell_number(value: float) -> str:
    """Write a number in full, since 2.0000001 must not look whole."""
    return repr(float(value)).removesuffix(".0")


def spell_cell(table: Table, name: str, row: int) -> str:
    column = table.column(name)
    cell = np.atleast_1d(column.values[row])
    value = cell[np.argmin(np.isfinite(cell))]
    if np.isnan(value):
        return "empty"
    return spell_number(value) if column.levels is None else repr(column.levels[int(value)])


def tally(table: Table, bad: Mask, name: str) -> str:
    """Return, for example, "3 of 4,406 rows (first: row 17, -9)"."""
    row = int(np.argmax(bad))
    first = f"{table.row_label(row)}, {spell_cell(table, name, row)}"
    return f"{np.count_nonzero(bad):,} of {table.size:,} rows (first: {first})"


def quoted(names: Iterable[str]) -> str:
    return " and ".join(map(repr, dict.fromkeys(names)))


def require_column(table: Table, name: object, purpose: str) -> None:
    if not isinstance(name, str):
        raise DataError(f"{purpose} takes the name of a column, not a {type(name).__name__}.")
    if name not in table.names:
        hint = suggestion(name, table.names) or f" They have {listing(table.names)}."
        raise DataError(f"{purpose} needs the column {name!r}, which the data lack.{hint}")
