"""The delta method: functions of the parameters, and their covariance from exact derivatives."""

from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.surface import Surface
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
    matrix = np.nan_to_num(result.covariance)
    covariance: Array = slopes @ matrix @ slopes.T
    rounding = _EPSILON * np.vecdot(np.abs(slopes) @ np.abs(matrix), np.abs(slopes))
    if (rounding > 1e-8 * covariance.diagonal()).any():
        if _is_plain(result):
            covariance = _without_cancellation(result, slopes)
        else:
            valid &= rounding <= 1e-2 * covariance.diagonal()
    return estimates, np.where(np.outer(valid, valid), (covariance + covariance.T) / 2, np.nan)


def _is_plain(result: Result) -> bool:
    found = result.run.steps[-1].estimates
    return result.kind == "hessian" and bool(found.regular.all()) and not np.any(found.kinked)


def _without_cancellation(result: Result, slopes: Array) -> Array:
    """Invert the information in the working basis, where columns such as years and their squares are apart."""
    step = result.run.steps[-1]
    surface = Surface(step.task)
    point = surface.from_user(step.estimates.points)
    information = -surface.calibrate(point)[2][0]
    slopes = slopes[:, [result.names.index(s.name) for s in step.task.free]] @ surface.jacobian(point)[0]
    units = np.sqrt(information.diagonal())
    return np.asarray(
        slopes / units @ np.linalg.solve(information / np.outer(units, units), (slopes / units).T)
    )
