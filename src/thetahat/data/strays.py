"""Finding the word that turned a column of numbers into text."""

import re

import numpy as np

from thetahat.data.table import Column

# Generous about marks, since it must also know numbers that were left as text: 1,5 or 1 234.5.
NUMBER = re.compile(r"\s*[-+−]?(\d[\d.,' \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s*")
# The last class of a grouped count, as in 0, 1, 2, 3+.
OPEN_CLASS = re.compile(r"\d+ ?(\+|or more)")
MOST_CLASSES = 12


def stray_cell(column: Column) -> int | None:
    """Return the first row that holds a word in a text column of which half or more is numbers.

    Its text is `column.levels[int(column.values[row])]`. A categorical column is a factor by intent.
    """
    if column.levels is None or column.own_order:
        return None
    levels = [str(level) for level in column.levels]
    is_word = np.array([NUMBER.fullmatch(level) is None for level in levels], dtype=bool)
    if is_word.all() or not is_word.any():
        return None
    present = np.flatnonzero(~np.isnan(column.values))
    words = present[is_word[column.values[present].astype(np.intp)]]
    grouped = len(levels) <= MOST_CLASSES and all(x.isdigit() or OPEN_CLASS.fullmatch(x) for x in levels)
    if 2 * len(words) > len(present) or (grouped and len(words) > 1):
        return None
    return int(words[0])
