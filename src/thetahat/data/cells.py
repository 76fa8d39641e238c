"""Columns of text as numbers or booleans, through Arrow, whose floats are correctly rounded."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thetahat.arrays import Mask
from thetahat.data.notation import GROUPING, MISSING, OTHER_MARK, PATTERNS

# Most tests fail within this many rows, which saves running them on the rest.
HEAD = 100
WHOLE = r"^-?[0-9]+$"


def blank(cells: pa.ChunkedArray) -> Mask:
    return np.array(pc.equal(pc.utf8_trim_whitespace(cells), ""), dtype=bool)


def cleaned(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells without spaces round them, and null where missing."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(MISSING)), pa.scalar(None, pa.string()), cells)


def plain_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Convert in one pass a column of bare numbers with no second reading; return None for any other."""
    head = cells[:HEAD]
    try:
        head.cast(pa.float64())
        whole = _all_match(head, WHOLE)
        if not whole and possible_marks(head) != ".":
            return None
        # Floats come first even for whole numbers, since Arrow would take 0x1F for an integer.
        floats = cells.cast(pa.float64())
        return cells.cast(pa.int64()) if whole else floats
    except pa.ArrowInvalid:
        return None


def possible_marks(cells: pa.ChunkedArray) -> str:
    """Return the decimal marks with which every cell is a number."""
    return "".join(mark for mark, pattern in PATTERNS.items() if _all_match(cells, pattern))


def first_marked(cells: pa.ChunkedArray) -> int | None:
    row: int = pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()
    return None if row < 0 else row


def first_misfit(cells: pa.ChunkedArray, mark: str) -> int:
    return int(pc.index(pc.match_substring_regex(cells, PATTERNS[mark]), False).as_py())


def numbers(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Convert cells that are all numbers with this decimal mark."""
    bare = pc.replace_substring_regex(cells, f"[{OTHER_MARK[mark]}{GROUPING}+]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, "−", "-"), ",", ".")
    if not _all_match(bare, WHOLE):
        return bare.cast(pa.float64())
    try:
        return bare.cast(pa.int64())
    except pa.ArrowInvalid:
        floats = bare.cast(pa.float64())
        # Very long whole numbers that floats would merge are labels.
        return floats if pc.count_distinct(floats) == pc.count_distinct(bare) else bare


def booleans_or_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.cast(pa.bool_()) if _all_match(cells, "^(?i:true|false)$") else cells


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    parts = (cells[:HEAD], cells[HEAD:])
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts)
