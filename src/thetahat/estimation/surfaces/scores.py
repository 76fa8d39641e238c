"""Each row's derivatives in the parameters, by the chain rule through linear predictors."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.structure.linear import Split, split_predictors
from thetahat.graph import ZERO, Expr, Values, gradient, ops
from thetahat.kernels import compute


@lru_cache(maxsize=256)
def _by_slot(expr: Expr, parameters: tuple[Expr, ...]) -> tuple[Split, list[Expr]]:
    split = split_predictors((expr,), parameters)
    return split, gradient(split.roots[0], split.slots)


def with_predictors(split: Split, values: Values) -> Values:
    """Return `values`, which hold the parameters too, with the value of each predictor added."""
    sums = [
        ops.total([p * term for p, term in form.terms.items()])
        + ops.total([ops.select(f.index, *f.choices) * f.scale for f in form.factors])
        for form in split.predictors.values()
    ]
    return {**values, **dict(zip(split.predictors, compute(sums, values)))}


def row_gradients(expr: Expr, parameters: Sequence[Expr], values: Values, shape: tuple[int, ...]) -> Array:
    """Return the derivative of `expr` in each parameter, as an array (*shape, len(parameters)).

    `values` holds every column and parameter, each broadcastable to `shape`. The result is dense, so give
    large data in blocks of rows.
    """
    split, slopes = _by_slot(expr, tuple(parameters))
    place = {symbol: j for j, symbol in enumerate(parameters)}
    result = np.zeros((len(parameters), *shape))
    by_slot = dict(zip(split.slots, compute(slopes, with_predictors(split, values))))
    for symbol in split.scalars:
        result[place[symbol]] += by_slot[symbol]
    with np.errstate(invalid="ignore"):
        for symbol, form in split.predictors.items():
            slope = np.broadcast_to(by_slot[symbol], shape)
            for owner, term in zip(form.terms, compute(list(form.terms.values()), values)):
                result[place[owner]] += np.where(slope == 0, 0, slope * term)
            for factor in form.factors:
                index, scale = (
                    np.broadcast_to(v, shape) for v in compute([factor.index, factor.scale], values)
                )
                owners = np.array([-1 if c is ZERO else place[c] for c in factor.choices])
                picked = owners[np.nan_to_num(index).astype(np.intp)]
                cells = np.nonzero((picked >= 0) & (slope != 0))
                result[(picked[cells], *cells)] += slope[cells] * scale[cells]
    return np.moveaxis(result, 0, -1)
