"""The checked numbers that a model is fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.graph import Expr


@dataclass(frozen=True, eq=False)
class Sample:
    """R replicates of `size` rows; a plain fit has R = 1.

    A column or a weight is (size,) if the replicates share it and (R, size) if not. `frequencies` repeat
    rows; `sampling_weights` scale them. `clusters` are codes from 0. `rows` gives the place of each row in the
    table (of the first such row, where equal ones were merged), and is None where they are the table's own.
    """

    columns: Mapping[Expr, Array]
    size: int
    replicates: int = 1
    frequencies: Array | None = None
    sampling_weights: Array | None = None
    clusters: Indices | None = None
    rows: Indices | None = None

    @property
    def weights(self) -> Array | None:
        """Return what multiplies each row's log-likelihood, or None for 1."""
        if self.frequencies is None or self.sampling_weights is None:
            return self.sampling_weights if self.frequencies is None else self.frequencies
        return self.frequencies * self.sampling_weights

    def take(self, rows: Indices | slice) -> "Sample":
        def cut(values: Array | None) -> Array | None:
            return None if values is None else values[..., rows]

        places = np.arange(*rows.indices(self.size)) if isinstance(rows, slice) else rows
        return Sample(
            {symbol: values[..., rows] for symbol, values in self.columns.items()},
            len(places),
            self.replicates,
            cut(self.frequencies),
            cut(self.sampling_weights),
            None if self.clusters is None else self.clusters[rows],
            places if self.rows is None else self.rows[rows],
        )

    def replicate(self, which: int) -> "Sample":
        def pick(values: Array) -> Array:
            return values if values.ndim == 1 else np.asarray(values[which])

        return replace(
            self,
            columns={symbol: pick(values) for symbol, values in self.columns.items()},
            replicates=1,
            frequencies=None if self.frequencies is None else pick(self.frequencies),
            sampling_weights=None if self.sampling_weights is None else pick(self.sampling_weights),
        )
