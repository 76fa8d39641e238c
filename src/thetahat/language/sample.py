"""The checked numbers that a model is fitted to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from thetahat.arrays import Array, Indices
from thetahat.data.table import T, Table
from thetahat.graph import Expr

Labels: TypeAlias = NDArray[Any]


def added(first: Any, second: Any) -> Any:
    """Add numbers or arrays, or tuples of them."""
    return tuple(map(added, first, second)) if isinstance(first, tuple) else first + second


class Gather(Protocol):
    def __call__(self, function: Callable[["Sample", Table], T | None], combine: Callable[[T, T], T]) -> T:
        """Combine what `function` gives for each partition that has rows, in order. None adds nothing."""


@dataclass(frozen=True, eq=False)
class Parts:
    """Rows in partitions: their total frequency (`count`) and `weight`, their clusters, and a random few."""

    gather: Gather
    count: float
    weight: float
    groups: int
    glimpse: "Sample"


@dataclass(frozen=True, eq=False)
class Sample:
    """R replicates of `size` rows; a plain fit has R = 1.

    A column or a weight is (size,) if the replicates share it and (R, size) if not. `frequencies` repeat
    rows; `sampling_weights` scale them. `clusters` are codes from 0. `rows` gives the place of each row in the
    table (of the first such row, where equal ones were merged), and is None where they are the table's own.

    Where the rows lie in `parts`, only `gather` reaches them, and any direct use of an array is refused. A
    partition's clusters have `labels`, by which those of other partitions are matched to them.
    """

    columns: Mapping[Expr, Array]
    size: int
    replicates: int = 1
    frequencies: Array | None = None
    sampling_weights: Array | None = None
    clusters: Indices | None = None
    rows: Indices | None = None
    labels: Labels | None = None
    parts: ClassVar[Parts | None] = None

    @property
    def weights(self) -> Array | None:
        """Return what multiplies each row's log-likelihood, or None for 1."""
        if self.frequencies is None or self.sampling_weights is None:
            return self.sampling_weights if self.frequencies is None else self.frequencies
        return self.frequencies * self.sampling_weights

    @property
    def mean_sampling_weight(self) -> float:
        if self.parts is not None:
            return self.parts.weight / self.parts.count
        return 1.0 if self.sampling_weights is None else float(self.sampling_weights.mean())

    def in_weight_units(self, unit: float) -> "Sample":
        """Return the same rows, with their sampling weights divided by `unit`."""
        assert self.sampling_weights is not None
        return replace(self, sampling_weights=self.sampling_weights / unit)

    @property
    def groups(self) -> int:
        """Return the number of clusters, or 0 if there are none."""
        if self.parts is not None:
            return self.parts.groups
        return 0 if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def at_hand(self) -> "Sample":
        """Return rows that are in memory: all of them, or a few thousand drawn from the partitions."""
        return self if self.parts is None else self.parts.glimpse

    def gather(self, function: Callable[["Sample"], T], combine: Callable[[T, T], T] = added) -> T:
        """Return a function of all the rows, which over partitions is its results combined."""
        if self.parts is None:
            return function(self)
        return self.parts.gather(lambda part, _: function(part), combine)

    def total(self, weights: Array | None) -> float:
        return float(self.size if weights is None else weights.sum())

    def drawn(self, chance: float, seed: int) -> "Sample":
        """Return about this share of the rows, in their order."""
        rng = np.random.default_rng([seed, self.size])
        count = rng.binomial(self.size, min(chance, 1))
        return self.take(np.sort(rng.choice(self.size, count, replace=False, shuffle=False)))

    def take(self, rows: Indices | slice) -> "Sample":
        def cut(values: Array) -> Array:
            return values[..., rows] if isinstance(rows, slice) else values.take(rows, axis=-1)

        places = np.arange(*rows.indices(self.size)) if isinstance(rows, slice) else rows
        return Sample(
            {symbol: cut(values) for symbol, values in self.columns.items()},
            len(places),
            self.replicates,
            None if self.frequencies is None else cut(self.frequencies),
            None if self.sampling_weights is None else cut(self.sampling_weights),
            None if self.clusters is None else self.clusters[rows],
            places if self.rows is None else self.rows[rows],
        )

    def replicate(self, which: int) -> "Sample":
        return self._picked(which, 1)

    def among(self, chosen: Indices) -> "Sample":
        """Return some of the replicates."""
        return self.replicate(int(chosen[0])) if len(chosen) == 1 else self._picked(chosen, len(chosen))

    def _picked(self, which: int | Indices, count: int) -> "Sample":
        def pick(values: Array) -> Array:
            return values if values.ndim == 1 else np.asarray(values[which])

        return replace(
            self,
            columns={symbol: pick(values) for symbol, values in self.columns.items()},
            replicates=count,
            frequencies=None if self.frequencies is None else pick(self.frequencies),
            sampling_weights=None if self.sampling_weights is None else pick(self.sampling_weights),
        )


def joined(first: Sample, second: Sample) -> Sample:
    """Return the rows of one replicate after those of another, without their clusters."""

    def both(one: Array | None, other: Array | None) -> Array | None:
        return None if one is None or other is None else np.concatenate([one, other])

    return Sample(
        {symbol: np.concatenate([x, second.columns[symbol]]) for symbol, x in first.columns.items()},
        first.size + second.size,
        frequencies=both(first.frequencies, second.frequencies),
        sampling_weights=both(first.sampling_weights, second.sampling_weights),
    )
