"""A sample's rows or clusters, drawn with replacement or left out in turn."""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.language.model import Model
from thetahat.language.sample import Sample
from thetahat.simulation.blocks import Blocks
from thetahat.simulation.draws import expanded

_MOST_GROUPS = 500  # that the jackknife leaves out; merging units at random keeps their sum's skewness
_TALLIED_CELLS = 1 << 14


class Resampler:
    """Replicates are frequencies on shared columns, unless a function of the user's must see the `rows`."""

    def __init__(self, model: Model, sample: Sample) -> None:
        self.rows = model.sees_rows
        self.sample = expanded(sample) if self.rows else sample
        # Clusters differ in size, so their rows cannot be stacked.
        stacked = not self.rows or sample.clusters is None
        self.blocks = Blocks.for_models([model], self.sample.size) if stacked else Blocks(1)

    def resampled(self, rng: np.random.Generator, count: int) -> Sample:
        sample = self.sample
        if sample.clusters is not None:
            return self._repeated(_tallies(rng, count, int(sample.clusters.max()) + 1)[:, sample.clusters])
        if self.rows:
            return _gathered(sample, rng.integers(sample.size, size=(count, sample.size)))
        if sample.frequencies is None:
            return self._repeated(_tallies(rng, count, sample.size))
        total = sample.frequencies.sum()
        counts = rng.multinomial(int(total), sample.frequencies / total, count)
        return _weighted(sample, counts.astype(np.float64))

    def _repeated(self, times: Array) -> Sample:
        """Return the sample with each row taken `times` (R, n) as often."""
        sample = self.sample
        if self.rows:
            return _gathered(sample, np.arange(sample.size).repeat(times[0].astype(np.intp))[None])
        return _weighted(sample, times if sample.frequencies is None else times * sample.frequencies)


class Jackknife(Resampler):
    """Replicate k leaves out one unit: a row, a cluster or a group of them. `repeats` counts such units."""

    def __init__(self, model: Model, sample: Sample) -> None:
        # Groups are of observations, so that those of one row can go to different groups.
        many = sample.clusters is None and sample.size > _MOST_GROUPS
        super().__init__(model, expanded(sample) if many else sample)
        sample, self.blocks = self.sample, Blocks(1) if self.rows else self.blocks
        self.units = np.arange(sample.size) if sample.clusters is None else sample.clusters
        if (count := int(self.units.max()) + 1) > _MOST_GROUPS:
            self.units = np.random.default_rng(0).permutation(count)[self.units] % _MOST_GROUPS
        self._counted = sample.frequencies if sample.clusters is None else None
        self.repeats = np.ones(min(count, _MOST_GROUPS)) if self._counted is None else self._counted

    def without(self, units: range) -> Sample:
        out = self.units == np.array(units)[:, None]
        return (
            self._repeated(1.0 - out)
            if self._counted is None
            else _weighted(self.sample, self._counted - out)
        )


def _tallies(rng: np.random.Generator, count: int, size: int) -> Array:
    """Return how often each of `size` units comes up in as many draws, for each replicate."""
    tallies = np.empty((count, size))
    # A few replicates at a time, so that their counts stay in cache.
    for some in np.array_split(tallies, min(count, -(-tallies.size // _TALLIED_CELLS))):
        cells = rng.integers(size, size=some.shape)
        cells += np.arange(0, some.size, size)[:, None]
        some[:] = np.bincount(cells.ravel(), minlength=some.size).reshape(some.shape)
    return tallies


def _weighted(sample: Sample, frequencies: Array) -> Sample:
    count = len(frequencies)
    return replace(
        sample, replicates=count, frequencies=frequencies[0] if count == 1 else frequencies, clusters=None
    )


def _gathered(sample: Sample, rows: Indices) -> Sample:
    count, size = rows.shape
    rows = rows[0] if count == 1 else rows
    scales = None if sample.sampling_weights is None else sample.sampling_weights[rows]
    return Sample(
        {symbol: x[rows] for symbol, x in sample.columns.items()}, size, count, sampling_weights=scales
    )
