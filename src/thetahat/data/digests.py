"""Recognising data that were seen before: a checksum that survives partitioning, and a test that survives sorting."""

import zlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thetahat.arrays import Array

if TYPE_CHECKING:
    from thetahat.data.table import Column

_BASE, _MODULUS, _BLOCK = 0x9E3779B97F4A7C15, 1 << 64, 1 << 16
_FEWEST_DISTINCT = 20  # rows; two independent samples of coin tosses often have the same tally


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
    """Say whether some of the candidates hold these rows in another order, beyond all coincidence."""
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
    # As bits, so that missing values are equal.
    rows, theirs = (np.column_stack(each).view(np.int64) for each in (own, twins))
    rows, theirs = rows[np.lexsort(rows.T)], theirs[np.lexsort(theirs.T)]
    distinct = 1 + np.count_nonzero(np.diff(rows, axis=0).any(axis=1))
    return bool(distinct >= _FEWEST_DISTINCT and np.array_equal(rows, theirs))


def digest_of(column: "Column") -> Digest:
    values = _marks(column).ravel()
    digest, powers = Digest(0, 0), np.full(min(len(values), _BLOCK), _BASE, dtype=np.uint64).cumprod()
    for start in range(0, len(values), _BLOCK):
        bits = values[start : start + _BLOCK].view(np.uint64)
        # A whole number's bits are all at the top, where products would push them out.
        digest = digest.then(Digest(len(bits), int((bits ^ bits >> 47) @ powers[: len(bits)])))
    return digest
