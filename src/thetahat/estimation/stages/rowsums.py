"""Expressions summed over a sample's rows, with their derivatives, a block of rows at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.estimation.stages.batches import counted, weighted_sum
from thetahat.estimation.surfaces.designs import row_blocks
from thetahat.estimation.surfaces.scores import row_gradients
from thetahat.graph import ONE, Expr, Values
from thetahat.kernels import compute
from thetahat.language.sample import Sample


def block_of(sample: Sample, values: Values, rows: Indices) -> tuple[Values, Array]:
    """Return `values` with the columns cut to a run of rows, and those rows' weights (R, m)."""
    if len(rows) < sample.size:
        sample = sample.take(slice(rows[0], rows[-1] + 1))
    return {**values, **sample.columns}, counted(sample.weights, ONE, values, sample)


def blocks(sample: Sample, values: Values, width: int) -> Iterator[tuple[Values, Array]]:
    return (block_of(sample, values, rows) for rows in row_blocks(sample.size, width * sample.replicates))


def stacked(exprs: Sequence[Expr], values: Values, shape: tuple[int, ...]) -> Array:
    """Return the expressions' values as an array (*shape, len(exprs))."""
    found = np.empty((len(exprs), *shape))
    for row, value in zip(found, compute(exprs, values)):
        row[...] = value
    return np.moveaxis(found, 0, -1)


def summed_jacobian(exprs: Sequence[Expr], symbols: Sequence[Expr], values: Values, sample: Sample) -> Array:
    """Return the derivatives (R, len(exprs), len(symbols)) of the expressions' weighted sums."""
    if symbols and sample.parts is not None:
        return sample.gather(lambda part: summed_jacobian(exprs, symbols, values, part))
    jacobian = np.zeros((sample.replicates, len(exprs), len(symbols)))
    for block, weights in blocks(sample, values, len(symbols)) if symbols else ():
        for place, expr in enumerate(exprs):
            jacobian[:, place] += weighted_sum(weights, row_gradients(expr, symbols, block, weights.shape))
    return jacobian
