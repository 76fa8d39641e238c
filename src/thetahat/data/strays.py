"""Finding the word that turned a column of numbers into text."""

import re

import numpy as np

from thetahat.data.notation import MISSING, PATTERNS, is_number
from thetahat.data.table import Column

# A class of a grouped count, as in 0, 1, 2, 3+.
COUNT_CLASS = re.compile(r"[0-9]+( ?\+| or more)?")
MOST_CLASSES = 12
UNIT_SIGNS = "%$€£¥ \xa0"


def stray_cell(column: Column) -> int | None:
    """Return the first row that is no number, in a text column of which half or more is numbers.

    Its text is `column.levels[int(column.values[row])]`. A categorical column is a factor by intent.
    """
    if column.levels is None or column.own_order:
        return None
    levels = [str(level).strip() for level in column.levels]
    # A few levels such as 5% and 10% are labels; many are amounts.
    signs = UNIT_SIGNS if len(levels) > MOST_CLASSES else ""
    numeric = np.array([bool(is_number(level.strip(signs))) for level in levels])
    if not numeric.any():
        return None
    present = np.flatnonzero(~np.isnan(column.values))
    codes = column.values[present].astype(np.intp)
    counts = np.bincount(codes, minlength=len(levels))
    if counts[numeric].sum() < counts[~numeric & [level not in MISSING for level in levels]].sum():
        return None
    readings = [np.array([bool(x) for x in map(re.compile(p).match, levels)]) for p in PATTERNS.values()]
    readable = max(readings, key=lambda reading: counts[reading].sum())
    strays = present[~readable[codes]]
    grouped = len(levels) <= MOST_CLASSES and all(map(COUNT_CLASS.fullmatch, levels))
    return None if not len(strays) or (grouped and len(strays) > 1) else int(strays[0])
