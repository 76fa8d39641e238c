"""A trust-region Newton method that climbs a batch of independent problems, one in each lane."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.solver.lanes import dots, is_long, taken
from thetahat.solver.step import RIDGE, bounded_step, newton_step

Quadratic: TypeAlias = tuple[Array, Array, Array]  # values (B,), gradients (B, P), Hessians (B, P, P)
Function: TypeAlias = Callable[[Array, Indices], Quadratic]  # of points, and the lanes that they belong to

_REACH = 3.0  # the longest step in a logarithmic coordinate
_ESCAPE = 90.0  # how far a logarithmic coordinate may travel before its lane is given up
_NEGLIGIBLE_GAIN = 1e-13
_SMALL_GAIN = 1e-3
_SETTLED_STEP = 1e-5


class Solution(NamedTuple):
    """Where each lane stopped. `converged` means that Newton's steps had become tiny in every coordinate."""

    points: Array
    values: Array
    gradients: Array
    hessians: Array
    converged: Mask

    def take(self, lanes: Indices | Mask | list[int]) -> "Solution":
        return Solution._make(part[lanes] for part in self)

    def put(self, lanes: Indices | list[int], other: "Solution") -> None:
        for whole, part in zip(self, other):
            whole[lanes] = part

    def joined(self, other: "Solution") -> "Solution":
        return Solution._make(np.concatenate(pair) for pair in zip(self, other))


@dataclass(frozen=True)
class Scales:
    """What counts as a large move: 1 in a `logarithmic` coordinate, and otherwise its size plus its `unit`."""

    logarithmic: Mask
    units: Array

    def at(self, points: Array) -> Array:
        return np.where(self.logarithmic, 1.0, np.abs(points) + self.units)


def maximise(
    function: Function,
    starts: Array,
    scales: Scales,
    *,
    tolerance: float,
    iterations: int,
    first: Quadratic | None = None,
) -> Solution:
    """Climb from each start until the Newton decrement is below `tolerance` and the step is tiny.

    A lane also stops, unconverged, when nothing more can be gained, as on the way to a limit at infinity.
    One whose start is not finite stays there with the value -inf. `first` saves evaluating the starts again.
    """
    with np.errstate(all="ignore"):
        lanes = np.arange(len(starts))
        values, gradients, hessians = _laid_out(first or function(starts, lanes))
        usable = _finite(values, gradients, hessians)
        points = starts.copy("F" if is_long(starts) else "C")
        result = Solution(points, np.where(usable, values, -np.inf), gradients, hessians, usable & False)
        climb = _Climb(result, lanes[usable], scales)
        for remaining in range(iterations, -1, -1):
            if len(climb.lanes):
                climb.propose()
                climb.retire(tolerance, everything=remaining == 0)
            if not len(climb.lanes):
                break
            climb.advance(function)
    return result


def maximise_holding(
    function: Function, starts: Array, held: Mask, scales: Scales, *, tolerance: float, iterations: int
) -> Solution:
    """Maximise over the coordinates that are not `held` (P,), for which the result has a Hessian of -1."""
    free = np.flatnonzero(~held)

    def restricted(points: Array, lanes: Indices) -> Quadratic:
        whole = starts[lanes]
        whole[:, free] = points
        values, gradients, hessians = function(whole, lanes)
        return values, gradients[:, free], hessians[:, free[:, None], free]

    if len(free):
        own = Scales(scales.logarithmic[free], scales.units[free])
        part = maximise(restricted, starts[:, free], own, tolerance=tolerance, iterations=iterations)
    else:
        values, gradients, hessians = restricted(starts[:, free], np.arange(len(starts)))
        finite = np.isfinite(values)
        part = Solution(starts[:, free], np.where(finite, values, -np.inf), gradients, hessians, finite)
    points, gradients = starts.copy(), np.zeros_like(starts)
    hessians = np.tile(-np.eye(len(held)), (len(starts), 1, 1))
    points[:, free], gradients[:, free], hessians[:, free[:, None], free] = (
        part.points,
        part.gradients,
        part.hessians,
    )
    return Solution(points, part.values, gradients, hessians, part.converged)


def _laid_out(quadratic: Quadratic) -> Quadratic:
    values, gradients, hessians = quadratic
    if not is_long(gradients):
        return quadratic
    return np.ascontiguousarray(values), np.asfortranarray(gradients), np.asfortranarray(hessians)


def _finite(values: Array, gradients: Array, hessians: Array) -> Mask:
    return np.asarray(np.isfinite(values + gradients.sum(axis=1) + hessians.sum(axis=(1, 2))))


class _Climb:
    """The lanes that are still moving. Lengths are measured in the curvature, so units do not matter."""

    _STATE = "lanes points values gradients hessians weights radius step length gain is_newton".split()  # noqa: SIM905

    def __init__(self, result: Solution, lanes: Indices, scales: Scales) -> None:
        self.result, self.lanes, self.scales = result, lanes, scales
        self.points, self.values, self.gradients, self.hessians = (taken(part, lanes) for part in result[:4])
        self.weights = np.zeros_like(self.points)
        self.radius = np.full(len(lanes), np.nan)
        self.ridge = RIDGE * np.eye(self.points.shape[1])
        self.bounded = bool(scales.logarithmic.any())
        self.fresh = True

    def propose(self) -> None:
        """Choose each lane's step, with its scaled length and the gain that the quadratic model predicts."""
        weights = np.sqrt(np.abs(self.hessians.diagonal(axis1=1, axis2=2)))
        if not weights.all():
            weights = np.where(weights > 0, weights, 1 / self.scales.at(self.points))
        slopes = self.gradients / weights
        if self.fresh:
            self.radius = 10 * np.maximum(np.sqrt(dots(slopes, slopes)), 1)
        curvature = self.ridge - self.hessians / (weights[:, :, None] * weights[:, None, :])
        self.step = newton_step(slopes, curvature) / weights
        # Remembering the curvature keeps an inflection from opening the region along its coordinate.
        self.weights = weights = np.maximum(weights, 0.5 * self.weights)
        scaled = self.step * weights
        self.length = np.sqrt(dots(scaled, scaled))
        self.is_newton = self.length <= self.radius
        if self.bounded:
            self.is_newton &= (np.abs(self.step) * self.scales.logarithmic).max(axis=1) <= _REACH
        self.gain = 0.5 * dots(self.gradients, self.step)
        if not self.is_newton.all():
            self._shorten(np.flatnonzero(~self.is_newton))
        self.fresh = False

    def _shorten(self, which: Indices) -> None:
        if self.fresh:
            self.radius[which] /= 10
        radius, gradients, hessians = self.radius[which], self.gradients[which], self.hessians[which]
        weights = np.maximum(self.weights[which], radius[:, None] / _REACH * self.scales.logarithmic)
        curvature = np.nan_to_num(-hessians / (weights[:, :, None] * weights[:, None, :]), posinf=0, neginf=0)
        scaled = bounded_step(gradients / weights, curvature, radius)
        self.step[which] = step = scaled / weights
        self.length[which] = np.sqrt(dots(scaled, scaled))
        self.gain[which] = dots(step, gradients + 0.5 * (hessians @ step[:, :, None])[:, :, 0])

    def retire(self, tolerance: float, everything: bool) -> None:
        """Record the lanes that are finished, and drop them."""
        slow = ~(self.gain > max(tolerance / 2, _NEGLIGIBLE_GAIN))
        done = slow | everything
        if self.bounded:
            travel = np.abs(self.points - self.result.points[self.lanes]) * self.scales.logarithmic
            done |= travel.max(axis=1) > _ESCAPE
        if not done.any():
            return
        settled = (np.abs(self.step) <= _SETTLED_STEP * self.scales.at(self.points)).all(axis=1)
        converged = slow & self.is_newton & settled
        done &= converged | everything | ~slow | ~(self.gain > _NEGLIGIBLE_GAIN)
        # The last step is too small to need checking, and doubles the number of correct digits.
        points = np.where(converged[:, None], self.points + self.step, self.points)
        values = np.where(converged, self.values + self.gain, self.values)
        (ended,), (going,) = done.nonzero(), (~done).nonzero()
        parts = points, values, self.gradients, self.hessians, converged
        self.result.put(self.lanes[ended], Solution._make([taken(part, ended) for part in parts]))
        for name in self._STATE if len(going) else ["lanes"]:
            setattr(self, name, taken(getattr(self, name), going))

    def advance(self, function: Function) -> None:
        """Try the steps, keep those that gained, and adapt each radius to how well its model predicted."""
        points = self.points + self.step
        values, gradients, hessians = _laid_out(function(points, self.lanes))
        gained = values - self.values
        # Near the top the values' difference drowns in rounding, and the slopes still measure it.
        near = self.is_newton & (self.gain + np.abs(gained) < _SMALL_GAIN + 1e-13 * np.abs(values))
        if near.any():
            gained = np.where(near, self.gain + 0.5 * dots(gradients, self.step), gained)
            near &= (points == self.points).all(axis=1)
            gained[near] = 0
        ratio = np.where(_finite(values, gradients, hessians), gained / self.gain, -1)
        if ratio.min() > 0.7:
            self.radius = np.maximum(3 * self.length, 0.5 * self.radius)
        else:
            grown = np.where(ratio > 0.7, np.maximum(3 * self.length, 0.5 * self.radius), self.length)
            self.radius = np.where(ratio > 0.2, grown, np.where(ratio > 0, 0.5, 0.25) * self.length)
            back = ~(ratio > 1e-4)
            points[back], values[back] = self.points[back], self.values[back]
            gradients[back], hessians[back] = self.gradients[back], self.hessians[back]
        self.points, self.values, self.gradients, self.hessians = points, values, gradients, hessians
