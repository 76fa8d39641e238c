"""Merging rows that are equal in every column into frequencies."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.language.sample import Sample

_FEWEST_ROWS = 2000  # below this, a pass over the rows costs less than merging them
_LEAST_GAIN = 4  # rows for each distinct row
_BLOCK = 1 << 16  # rows counted at a time, and the most cells that are counted directly


def collapse(sample: Sample) -> Sample:
    """Return the distinct rows, in order of first appearance, or `sample` itself if too few rows repeat."""
    if sample.size < _FEWEST_ROWS or sample.replicates > 1 or not sample.columns:
        return sample
    keys = list(sample.columns.values())
    if sample.sampling_weights is not None:
        keys.append(sample.sampling_weights)
    if sample.clusters is not None:
        keys.append(sample.clusters.astype(np.float64))
    if not _pays(keys, sample.size):
        return sample
    first, counts = _count_cells(keys, sample.frequencies) or _count_by_hashing(keys, sample.frequencies)
    return replace(sample.take(first), frequencies=counts)


def _pays(keys: Sequence[Array], size: int) -> bool:
    """Estimate the number of distinct rows from how often a few of them repeat (Chao 1984)."""
    # Steps of the golden ratio spread evenly, and keep time with no pattern in the data.
    steps = np.arange(8 * math.isqrt(size)) * (math.sqrt(5) - 1) / 2
    rows = (steps % 1 * size).astype(np.intp)
    codes = np.zeros(len(rows), dtype=np.intp)
    for values in keys:
        joint = codes * len(rows) + np.unique(values[rows], return_inverse=True)[1]
        _, codes, counts = np.unique(joint, return_inverse=True, return_counts=True)
        once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
        if (len(counts) + once * (once - 1) / (2 * twice + 2)) * _LEAST_GAIN > size:
            return False
    return True


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK))


def _count_cells(keys: Sequence[Array], frequencies: Array | None) -> tuple[Indices, Array] | None:
    """Count rows of small whole numbers in a table with a cell for each; None if they are anything else."""
    size = len(keys[0])
    lows, spans = [], []
    for values in keys:
        ends = np.array([(values[block].min(), values[block].max()) for block in _blocks(size)])
        low, high = ends.min(), ends.max()
        if not (low > -_BLOCK and high < _BLOCK):
            return None
        lows.append(int(low))
        spans.append(int(high) - int(low) + 1)
    if (cells := math.prod(spans)) > _BLOCK:
        return None

    counts, first = np.zeros(cells), np.full(cells, size)
    for block in _blocks(size):
        cell = None
        for values, low, span in zip(keys, lows, spans):
            whole = values[block].astype(np.int32)
            if (whole != values[block]).any():
                return None
            whole -= low
            cell = whole if cell is None else cell * span + whole
        assert cell is not None
        here = np.bincount(cell, None if frequencies is None else frequencies[block], cells)
        if (new := (here > 0) & (counts == 0)).any():
            rows = np.flatnonzero(new[cell])
            np.minimum.at(first, cell[rows], rows + block.start)
        counts += here
    order = np.argsort(first)[: np.count_nonzero(counts)]
    return first[order], counts[order]


def _count_by_hashing(keys: Sequence[Array], frequencies: Array | None) -> tuple[Indices, Array]:
    from pandas import factorize

    codes = np.zeros(len(keys[0]), dtype=np.int64)
    cells = 1
    for values in keys:
        part, distinct = factorize(values, use_na_sentinel=False)
        if cells * len(distinct) >= 2**63:
            codes, seen = factorize(codes)
            cells = len(seen)
        codes = codes * len(distinct) + part
        cells *= len(distinct)
    codes = factorize(codes)[0] if len(keys) > 1 else codes
    # Codes rise in order of first appearance, so each one starts where the running maximum reaches it.
    highest = np.maximum.accumulate(codes)
    first = np.searchsorted(highest, np.arange(highest[-1] + 1))
    return first, np.bincount(codes, frequencies).astype(np.float64)
