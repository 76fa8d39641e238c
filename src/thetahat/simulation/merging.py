"""Replicates of discrete data as frequencies on the distinct rows that they share."""

from dataclasses import replace

import numpy as np

from thetahat.graph import column
from thetahat.language.collapsing import collapse
from thetahat.language.model import Model
from thetahat.language.sample import Sample

_FEWEST_ROWS = 64  # below this, a fit's cost hardly depends on its rows
_LEAST_GAIN = 3  # rows for each distinct row
_REPLICATE = column("`replicate")


def merged(model: Model, sample: Sample) -> Sample:
    """Return the distinct rows with frequencies (R, K), or `sample` itself if too few rows repeat.

    `sample` has a row for each observation, as drawn samples do.
    """
    count, most = sample.replicates, sample.size // _LEAST_GAIN
    if sample.size < _FEWEST_ROWS or model.sees_rows:
        return sample
    if count == 1:
        return collapse(sample)
    if any(len(np.unique(x)) > most for x in sample.replicate(0).columns.values()):
        return sample
    whole = stacked(sample)
    owners = np.arange(count, dtype=np.float64).repeat(sample.size)
    cells = collapse(replace(whole, columns={**whole.columns, _REPLICATE: owners}))
    if cells.frequencies is None:
        return sample
    replicates = cells.columns[_REPLICATE].astype(np.intp)
    cells = replace(cells, columns={symbol: cells.columns[symbol] for symbol in sample.columns})
    keys = [x for x in (*cells.columns.values(), cells.sampling_weights, cells.clusters) if x is not None]
    # As bits, so that missing values are equal.
    bits = np.column_stack(keys).view(np.int64)
    _, first, places = np.unique(bits, axis=0, return_index=True, return_inverse=True)
    if len(first) > most:
        return sample
    frequencies = np.zeros((count, len(first)))
    frequencies[replicates, places] = cells.frequencies
    return replace(cells.take(first), replicates=count, frequencies=frequencies, rows=None)


def stacked(sample: Sample) -> Sample:
    """Return the rows of all replicates as one sample."""
    shape = sample.replicates, sample.size
    scales = sample.sampling_weights
    return Sample(
        {symbol: np.broadcast_to(x, shape).ravel() for symbol, x in sample.columns.items()},
        sample.replicates * sample.size,
        sampling_weights=None if scales is None else np.broadcast_to(scales, shape).ravel(),
        clusters=None if sample.clusters is None else np.tile(sample.clusters, sample.replicates),
    )
