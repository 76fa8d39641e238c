"""Numbers and tables as plain text, and the estimates as a data frame."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from thetahat.arrays import Array
from thetahat.inference.intervals import wald_ends

if TYPE_CHECKING:
    import pandas as pd

    from thetahat.inference.result import Result


@dataclass(frozen=True, eq=False)
class Intervals:
    """The ends (P,) of an interval for each of a result's `names`, NaN where there is none.

    `method` is "wald", "profile" or "bootstrap". `remarks` say, by name, how an interval departs from it.
    """

    lower: Array
    upper: Array
    method: str = "wald"
    level: float = 0.95
    remarks: Mapping[str, str] = field(default_factory=dict)


def wald_intervals(result: Result) -> Intervals:
    lower, upper = wald_ends(result.values, result.se, Intervals.level)
    return Intervals(lower, upper)


def to_frame(result: Result) -> pd.DataFrame:
    import pandas as pd

    ends = wald_intervals(result)
    columns = {"estimate": result.values, "se": result.se, "lower": ends.lower, "upper": ends.upper}
    return pd.DataFrame(columns, index=pd.Index(result.names))


def number(value: float, digits: int = 5) -> str:
    """Return `digits` significant figures, or every whole figure of a number below 1e12."""
    if 10**digits - 0.5 <= abs(value) < 1e12:
        return f"{value:.0f}"
    return f"{value + 0:.{digits}g}"  # the sum turns -0.0 into 0.0


def to_precision(value: float, error: float) -> str:
    """Return `value` down to the third significant figure of its standard `error`."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return number(value, 7)
    last = _exponent(error, 3) - 2
    first = _exponent(max(abs(value), error), 17)
    if -5 <= first < 12 and first - last < 16:
        return f"{value:z.{max(-last, 0)}f}"
    return f"{value / 10.0**first:z.{min(first - last, 15)}f}e{first:+03d}"


def _exponent(size: float, digits: int) -> int:
    return int(f"{size:.{digits - 1}e}".partition("e")[2])


def printable(text: str) -> str:
    """Return text with escapes in place of the characters that could steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: Sequence[int] = (0,)) -> str:
    """Return aligned columns under a ruled header. Those whose places are in `left` are flush left.

    Floats go through `number`. A row of one cell, in a wider table, is a heading that spans the columns.
    """
    cells = [
        [printable(number(c) if isinstance(c, float) else str(c)) for c in row] for row in (header, *rows)
    ]
    widths = [max(map(_width, column)) for column in zip(*(row for row in cells if len(row) == len(header)))]

    def line(row: list[str]) -> str:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths)]
        padded = [cell + gap if j in left else gap + cell for j, (cell, gap) in enumerate(zip(row, gaps))]
        return ("  ".join(padded) if len(row) == len(header) else "  ".join(row)).rstrip()

    top, *body = map(line, cells)
    return "\n".join([top, "-" * (sum(widths) + 2 * len(widths) - 2), *body])


def _width(text: str) -> int:
    """Count a terminal's cells: two for a wide character, and none for an accent."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
