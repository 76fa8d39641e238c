"""The delta method: functions of the parameters, and their covariance from exact derivatives."""

from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.graph import Expr, evaluate, gradient
from thetahat.inference.result import Result

_EPSILON = float(np.finfo(float).eps)


def linearised(exprs: Sequence[Expr], symbols: Sequence[Expr], points: Array) -> tuple[Array, Array]:
    """Return the values (..., Q) and the derivatives (..., Q, P) of expressions at `points` (..., P)."""
    at = dict(zip(symbols, np.moveaxis(points, -1, 0)))
    values = np.empty((*points.shape[:-1], len(exprs)))
    slopes = np.zeros((*values.shape, len(symbols)))
    for i, expr in enumerate(exprs):
        used = [j for j, symbol in enumerate(symbols) if symbol in expr.symbols]
        values[..., i], *found = evaluate([expr, *gradient(expr, [symbols[j] for j in used])], at)
        for j, slope in zip(used, found):
            slopes[..., i, j] = slope
    return values, slopes


def delta(result: Result, exprs: Sequence[Expr]) -> tuple[Array, Array]:
    """Return the estimates and their covariance: NaN for one that rests on a parameter with no error."""
    symbols, settings = result.model.parameters, result.run.settings
    estimates, slopes = linearised(exprs, symbols, result.values)
    uses = np.array([[s in expr.symbols and s not in settings.fixed for s in symbols] for expr in exprs])
    slopes = np.where(uses, slopes, 0)
    valid = (
        np.isfinite(estimates) & np.isfinite(slopes).all(axis=1) & ~(uses & np.isnan(result.se)).any(axis=1)
    )
    slopes[~valid] = 0
    covariance = carried(*in_best_basis(result, slopes, np.nan_to_num(result.covariance)))
    valid &= ~np.isnan(covariance.diagonal())
    return estimates, np.where(np.outer(valid, valid), (covariance + covariance.T) / 2, np.nan)


def in_best_basis(result: Result, slopes: Array, covariance: Array) -> tuple[Array, Array]:
    """Return `slopes` (m, P) and their `covariance`, in a basis that parts years from their squares if one is known."""
    step = result.run.steps[-1]
    if result.kind != "hessian" or step.estimates.factors is None or not step.estimates.regular.all():
        return slopes, covariance
    outer, inner = step.estimates.factors
    own = (
        [result.names.index(s.name) for s in step.task.free] if slopes.shape[1] > len(outer) else slice(None)
    )
    return slopes[:, own] @ outer, inner


def is_drowned(slopes: Array, covariance: Array, variances: Array) -> Mask:
    """Mark the `variances` of these combinations that cancellation has left with fewer than four digits."""
    rounding = _EPSILON * np.vecdot(np.abs(slopes) @ np.abs(covariance), np.abs(slopes))
    return np.asarray(rounding > 1e-4 * np.abs(variances))


def carried(slopes: Array, covariance: Array) -> Array:
    """Return slopes @ covariance @ slopes', with a variance of NaN where rounding has drowned it."""
    product = slopes @ covariance @ slopes.mT
    drowned = is_drowned(slopes, covariance, product.diagonal(axis1=-2, axis2=-1))
    return np.where(drowned[..., None] & np.eye(product.shape[-1], dtype=bool), np.nan, product)
