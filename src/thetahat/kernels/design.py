"""The design of a linear predictor, held without copying columns and without dummies for factors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class Factor:
    """`width` columns with at most one entry in each row: `values` (1 if None) in column `codes`.

    `codes` are int32, and -1 for a row with no entry.
    """

    codes: Indices
    width: int
    values: Array | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """Dense column j is `columns[j] - centers[j]`, where None stands for ones; the factors' columns follow.

    Each array is contiguous and finite: (n,) if all replicates share it, and (R, n) if not.
    """

    columns: Sequence[Array | None]
    centers: Array
    factors: Sequence[Factor] = ()

    @property
    def width(self) -> int:
        return len(self.columns) + sum(factor.width for factor in self.factors)

    def dense(self, rows: Indices, replicate: int = 0) -> Array:
        """Return these rows as a (len(rows), width) matrix."""

        def pick(values: np.ndarray | None) -> np.ndarray:
            if values is None:
                return np.ones(len(rows))
            return np.asarray(values[rows] if values.ndim == 1 else values[replicate, rows])

        matrix = np.zeros((self.width, len(rows)))
        for j, values in enumerate(self.columns):
            matrix[j] = pick(values) - self.centers[j]
        first = len(self.columns)
        for factor in self.factors:
            codes = pick(factor.codes)
            (present,) = np.nonzero(codes >= 0)
            matrix[first + codes[present], present] = pick(factor.values)[present]
            first += factor.width
        return matrix.T
