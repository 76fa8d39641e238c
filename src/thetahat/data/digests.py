"""A checksum of a column that is the same however its rows are cut into partitions."""

import zlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from thetahat.data.table import Column

_BASE, _MODULUS, _BLOCK = 0x9E3779B97F4A7C15, 1 << 64, 1 << 16


class Digest(NamedTuple):
    """A polynomial in the bits of `size` values. It tells samples apart, and is no defence against forgery."""

    size: int
    value: int

    def then(self, later: "Digest") -> "Digest":
        value = self.value + pow(_BASE, self.size, _MODULUS) * later.value
        return Digest(self.size + later.size, value % _MODULUS)


def digest_of(column: "Column") -> Digest:
    values = column.values.ravel()
    if column.levels is not None:
        marks = np.array([*(zlib.crc32(str(level).encode()) for level in column.levels), np.nan])
        values = marks[np.nan_to_num(values, nan=-1).astype(np.intp)]
    digest, powers = Digest(0, 0), np.full(min(len(values), _BLOCK), _BASE, dtype=np.uint64).cumprod()
    for start in range(0, len(values), _BLOCK):
        bits = values[start : start + _BLOCK].view(np.uint64)
        # A whole number's bits are all at the top, where products would push them out.
        digest = digest.then(Digest(len(bits), int((bits ^ bits >> 47) @ powers[: len(bits)])))
    return digest
