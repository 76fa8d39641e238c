"""Arrays with a small vector or matrix for each of many lanes.

NumPy and LAPACK pay for each short run of numbers, so a long batch is stored with its lanes adjacent, in
Fortran's order. Arithmetic keeps that order, and these functions do what would otherwise lose it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thetahat.arrays import Array, Indices


def is_long(batch: Array) -> bool:
    """Say whether the lanes far outnumber the coordinates."""
    return bool(len(batch) > 4 * batch.shape[1])


def taken(batch: NDArray[Any], lanes: Indices) -> NDArray[Any]:
    return batch.T.take(lanes, axis=-1).T if batch.flags.fnc else batch.take(lanes, axis=0)


def dots(first: Array, second: Array) -> Array:
    """Return the inner product of two vectors in each lane."""
    found: Array = np.einsum("ij,ij->i", first, second) if first.flags.fnc else np.vecdot(first, second)
    return found


def solve_across(matrices: Array, columns: Array) -> Array:
    """Return inv(matrices) @ columns (B, P, K), or NaN in a lane that is not positive definite."""
    count, size, width = columns.shape
    system = np.empty((size, size + width, count))
    system[:, :size], system[:, size:] = matrices.transpose(1, 2, 0), columns.transpose(1, 2, 0)
    for k in range(size):
        system[k, k + 1 :] /= np.where(system[k, k] > 0, system[k, k], np.nan)
        system[k + 1 :, k + 1 :] -= system[k + 1 :, k, None] * system[k, k + 1 :]
    solutions = system[:, size:]
    for k in range(size - 1, 0, -1):
        solutions[:k] -= system[:k, k, None] * solutions[k]
    return solutions.transpose(2, 0, 1)
