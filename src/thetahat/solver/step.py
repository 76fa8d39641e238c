"""The trust-region step, for a batch of quadratic models in scaled coordinates."""

import numpy as np
from scipy.linalg.lapack import dposv

from thetahat.arrays import Array
from thetahat.solver.lanes import is_long, solve_across

# Added to a unit diagonal, so that rounding noise in a flat direction does not drive the step.
RIDGE = 1e-14


def newton_step(gradient: Array, curvature: Array) -> Array:
    """Return inv(curvature) @ gradient for each model, or NaN where the curvature is not positive definite."""
    size = gradient.shape[1]
    if size == 1:
        return gradient / np.where(curvature[:, 0] > 0, curvature[:, 0], np.nan)
    if is_long(gradient):
        return solve_across(curvature, gradient[:, :, None])[:, :, 0]
    steps = np.empty_like(gradient)
    for lane in range(len(steps)):
        _, solution, failure = dposv(curvature[lane].T, gradient[lane])
        steps[lane] = np.nan if failure else solution
    return steps


def bounded_step(gradient: Array, curvature: Array, radius: Array) -> Array:
    """Return the step of length about `radius` at most that gains most in each model.

    It is inv(curvature + shift) @ gradient, with the shift found by Newton's method on 1 / length (More and
    Sorensen 1983). At a saddle the gradient has no part along the rising direction, so it is given one.
    """
    values, vectors = np.linalg.eigh(curvature)
    parts = (gradient[:, None, :] @ vectors)[:, 0]
    lowest, radius = values[:, :1], radius[:, None]
    least_part = -1e-8 * radius * np.minimum(lowest + 10 * RIDGE, 0)
    parts[:, :1] = np.copysign(np.maximum(np.abs(parts[:, :1]), least_part), parts[:, :1])
    values = values + np.where(lowest > 0, 0, np.where(least_part > 0, 0, RIDGE) - lowest)
    shift = np.maximum((np.abs(parts) / radius - values).max(axis=1, keepdims=True), 1e-300)
    for _ in range(20):
        step = parts / (values + shift)
        length = np.sqrt((step * step).sum(axis=1, keepdims=True))
        too_long = length > 1.05 * radius
        if not too_long.any():
            break
        slope = (step * step / (values + shift)).sum(axis=1, keepdims=True)
        shift = np.where(too_long, shift + (length / radius - 1) * length * length / (slope + 1e-300), shift)
    return np.asarray((vectors @ step[:, :, None])[:, :, 0])
