"""Each row's derivatives in the parameters, by the chain rule through linear predictors."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.structure.linear import Split, split_predictors
from thetahat.graph import ZERO, Expr, Values, gradient, ops
from thetahat.graph.numeric import times
from thetahat.kernels import compute


@lru_cache(maxsize=256)
def _by_slot(expr: Expr, parameters: tuple[Expr, ...]) -> tuple[Split, list[Expr]]:
    split = split_predictors((expr,), parameters)
    return split, gradient(split.roots[0], split.slots)


@lru_cache(maxsize=256)
def _predictors(split: Split) -> list[Expr]:
    return [
        ops.total([p * term for p, term in form.terms.items()])
        + ops.total([ops.select(f.index, *f.choices) * f.scale for f in form.factors])
        for form in split.predictors.values()
    ]


def with_predictors(split: Split, values: Values) -> Values:
    """Return `values`, which hold the parameters too, with the value of each predictor added."""
    return {**values, **dict(zip(split.predictors, compute(_predictors(split), values)))}


def row_gradients(
    expr: Expr, parameters: Sequence[Expr], values: Values, shape: tuple[int, ...], rounds: float = 1
) -> Array:
    """Return the derivative of `expr` in each parameter, as an array (*shape, len(parameters)).

    `values` holds every column and parameter, each broadcastable to `shape`. The result is dense, so give
    large data in blocks of rows, and their number as `rounds`.
    """
    split, slopes = _by_slot(expr, tuple(parameters))
    forms, place = split.predictors, {symbol: j for j, symbol in enumerate(parameters)}
    # In one call, so that a term is not computed again for its predictor.
    parts = [*_predictors(split), *(term for form in forms.values() for term in form.terms.values())]
    known = dict(zip(parts, compute(parts, values, rounds)))
    predictors = {symbol: known[part] for symbol, part in zip(forms, parts)}
    by_slot = dict(zip(split.slots, compute(slopes, {**values, **predictors}, rounds)))
    result = np.zeros((len(parameters), *shape))
    for symbol in split.scalars:
        result[place[symbol]] = by_slot[symbol]
    with np.errstate(invalid="ignore", over="ignore"):
        for symbol, form in forms.items():
            slope = np.broadcast_to(by_slot[symbol], shape)
            for owner, term in form.terms.items():
                # A row that a condition leaves out has a slope of 0, and may have no value for the term.
                whole = np.isfinite(known[term].sum())
                result[place[owner]] += slope * known[term] if whole else times(slope, known[term])
            for factor in form.factors:
                index, scale = (
                    np.broadcast_to(v, shape) for v in compute([factor.index, factor.scale], values)
                )
                owners = np.array([-1 if c is ZERO else place[c] for c in factor.choices])
                picked = owners[np.nan_to_num(index).astype(np.intp)]
                cells = np.nonzero((picked >= 0) & (slope != 0))
                result[(picked[cells], *cells)] += slope[cells] * scale[cells]
    return np.moveaxis(result, 0, -1)
