"""Recognising data that were seen before: a checksum that survives partitioning, and a test that survives sorting."""

import zlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thetahat.arrays import Array

if TYPE_CHECKING:
    from thetahat.data.table import Column

_BASE, _MODULUS, _BLOCK = 0x9E3779B97F4A7C15, 1 << 64, 1 << 16
_SURPRISE = 14  # minus the log of a chance of one in a million


class Digest(NamedTuple):
    """A polynomial in the bits of `size` values. It tells samples apart, and is no defence against forgery."""

    size: int
    value: int

    def then(self, later: "Digest") -> "Digest":
        value = self.value + pow(_BASE, self.size, _MODULUS) * later.value
        return Digest(self.size + later.size, value % _MODULUS)


def _marks(column: "Column") -> Array:
    """Return numbers for the cells that do not depend on which other levels occur."""
    if column.levels is None:
        return column.values
    marks = np.array([*(zlib.crc32(str(level).encode()) for level in column.levels), np.nan])
    return marks[np.nan_to_num(column.values, nan=-1).astype(np.intp)]


def has_same_rows(columns: Sequence["Column"], candidates: Iterable["Column"]) -> bool:
    """Say whether some of the candidates hold these rows, in any order, beyond what coincidence would explain."""
    own = [_marks(column) for column in columns]
    others = [(values, np.sort(values, axis=None)) for values in map(_marks, candidates)]
    twins = []
    for values in own:
        ordered = np.sort(values, axis=None)
        alike = (k for k, (_, theirs) in enumerate(others) if np.array_equal(ordered, theirs, equal_nan=True))
        if (place := next(alike, None)) is None:
            return False
        twins.append(others.pop(place)[0])
    if not own:
        return False
    whole = np.column_stack(own)
    # As bits, so that missing values are equal.
    rows, theirs = whole.view(np.int64), np.column_stack(twins).view(np.int64)
    in_order, rows = np.array_equal(rows, theirs), rows[np.lexsort(rows.T)]
    if not (in_order or np.array_equal(rows, theirs[np.lexsort(theirs.T)])):
        return False
    counts = np.diff(np.flatnonzero(np.r_[True, np.diff(rows, axis=0).any(axis=1), True]))
    # Two samples of a few counts are often equal, and two of many coin tosses often have the same tally.
    of_tallies = (np.log(4 * np.pi * counts).sum() - np.log(4 * np.pi * len(rows))) / 2
    surprise = -counts @ np.log(counts / len(rows)) if in_order else of_tallies
    return bool(surprise + _SURPRISE / 2 * len(counts) * (whole % 1 > 0).any() >= _SURPRISE)


def digest_of(column: "Column") -> Digest:
    values = _marks(column).ravel()
    digest, powers = Digest(0, 0), np.full(min(len(values), _BLOCK), _BASE, dtype=np.uint64).cumprod()
    for start in range(0, len(values), _BLOCK):
        bits = values[start : start + _BLOCK].view(np.uint64)
        # A whole number's bits are all at the top, where products would push them out.
        digest = digest.then(Digest(len(bits), int((bits ^ bits >> 47) @ powers[: len(bits)])))
    return digest
