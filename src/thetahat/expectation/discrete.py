"""Points and probabilities for laws of whole numbers."""

import numpy as np
from scipy import special

from thetahat.arrays import Array
from thetahat.distributions.base import Distribution
from thetahat.distributions.landmarks import OUTCOME, landmarks
from thetahat.distributions.quadrature import NEGLIGIBLE
from thetahat.graph import Expr, Values, evaluate

_FEW = 32
_EXACT = 4096  # up to so many values, each is a point of its own
_FARTHEST = 2.0**53
_POINTS_PER_LEVEL = 86


def discrete_rule(law: Distribution, values: Values, rows: int) -> tuple[Array, Array]:
    """Return (K, rows) points and probabilities, which total 1 unless the law defeats the search."""
    log_mass = law.logpdf(OUTCOME)
    low, high = (np.broadcast_to(end, rows) for end in evaluate(law.support(), values))
    for effort in (1, 8, 64):
        first, last = (
            (low, high) if np.all(high - low < _FEW) else _window(law, log_mass, values, low, high, effort)
        )
        offsets, counts = _thinned(last - first + 1, _EXACT * effort)
        points = first + offsets
        weights = np.where(
            counts > 0, counts * np.exp(evaluate([log_mass], {**values, OUTCOME: points})[0]), 0
        )
        if np.all(np.abs(weights.sum(axis=0) - 1) < 1e-11 + 1e-14 * np.abs(points).max(axis=0)):
            break
    return points, weights


def _window(
    law: Distribution, log_mass: Expr, values: Values, low: Array, high: Array, effort: int
) -> tuple[Array, Array]:
    """Go outwards from the law's centres until even a fourth moment loses nothing."""
    marks = np.array([np.broadcast_to(mark, low.shape) for mark in evaluate(landmarks(law), values)] or [low])
    marks = np.clip(np.where(np.isfinite(marks), np.round(marks), low), low, high)
    starts, sides = np.array([marks.min(axis=0), marks.max(axis=0)]), np.array([[-1.0], [1.0]])
    reach = np.full(starts.shape, 4.0)
    while True:
        height = evaluate([log_mass], {**values, OUTCOME: starts + sides * reach})[0]
        if not (growing := (height + 5 * np.log(reach) > -NEGLIGIBLE) & (reach < _FARTHEST)).any():
            break
        reach = np.where(growing, np.ceil(1.5 * reach), reach)
    first, last = np.clip(starts + sides * reach * effort, low, high)
    inflated = evaluate([log_mass], {**values, OUTCOME: low})[0] > -2 * NEGLIGIBLE
    return np.where(inflated, low, first), last


def _thinned(size: Array, most: int) -> tuple[Array, Array]:
    """Return offsets below `size`, and how many values each one stands for.

    Every s-th term, times s, sums a smooth function with no ends to full precision. So a long range is split
    by smooth steps into zones, whose strides double from 1 at each end.
    """
    levels = np.maximum(np.ceil(np.log2(size / most)), 0)

    def beyond(distance: Array, level: Array | int) -> Array:
        return np.where(level > 0, special.ndtr(distance / (1.5 * 2.0**level) - 20), 1.0)

    stride = 2.0**levels
    middle = np.arange(np.ceil(size / stride).max())[:, None] * stride
    offsets = [middle]
    counts = [stride * (middle < size) * beyond(middle, levels) * beyond(size - 1 - middle, levels)]
    for level in range(int(levels.max())):
        near = np.arange(_POINTS_PER_LEVEL)[:, None] * np.full_like(size, 2.0**level)
        offsets += [near, size - 1 - near]
        counts += [2.0**level * (level < levels) * (beyond(near, level) - beyond(near, level + 1))] * 2
    return np.concatenate(offsets), np.concatenate(counts)
