"""The shape of the profile likelihood along one coordinate, found by moving it and refitting the rest."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.surface import Surface
from thetahat.solver.trust_region import Solution

_REFIT_ITERATIONS = 60
_LONGEST_WALK = 45


@dataclass(frozen=True, eq=False)
class Trend:
    """What the profile does, with two points on it: `near`, and `far`, which is further along the trend.

    It has a `peak` here, or a `singular` one whose curvature is 0; is `higher` at `far`; is `flat`; rises
    to a `limit`, or is `unbounded`, in the direction of `far`; or meets a `wall` beyond which it is undefined.
    """

    kind: Literal["peak", "singular", "higher", "flat", "limit", "unbounded", "wall"]
    near: Array
    far: Array


class Probe:
    """Moves `coordinate` away from `point`, with the coordinates in `held` fixed too."""

    def __init__(self, surface: Surface, peak: Solution, coordinate: int, held: Mask, origin: Array) -> None:
        self._surface, self._at, self._origin = surface, coordinate, origin
        self._point, self._value = peak.points[0], float(peak.values[0])
        self._frozen = held.copy()
        self._frozen[coordinate] = True
        self._logarithmic = bool(surface.scales.logarithmic[coordinate])
        self._size = float(surface.scales.at(self._point)[coordinate])
        self._noise = _noise(surface, peak)

    def _refit(self, moves: Array, base: Array, slope: Array) -> Solution:
        """Return the profile at `base` + each move, starting both along `slope` and with the rest unmoved."""
        axis = np.eye(len(base))[self._at]
        starts = base + np.concatenate([np.outer(moves, slope), np.outer(moves, axis)])
        found = self._surface.climb(starts, frozen=self._frozen, iterations=_REFIT_ITERATIONS)
        along, plain = found.values.reshape(2, -1)
        return found.take(np.arange(len(moves)) + len(moves) * (plain > along - self._noise))

    def _is_far(self, point: Array, logarithmic: float, times: float) -> bool:
        travel = abs(point[self._at] - self._origin[self._at])
        return bool(
            travel
            > (logarithmic if self._logarithmic else times * self._surface.scales.at(self._origin)[self._at])
        )

    def trend(self, covariance: Array) -> Trend:
        """`covariance` is the quadratic model's, which says how far to move and how the rest will follow."""
        error = float(np.sqrt(covariance[self._at, self._at]))
        slope = covariance[self._at] / covariance[self._at, self._at]
        move = min(error, self._size if self._logarithmic else self._size / 4)
        for _ in range(3):
            sides = self._refit(np.array([-move, move]), self._point, slope)
            changes = sides.values - self._value
            if changes.max() >= -self._noise:
                break
            expected = 0.5 * (move / error) ** 2
            if np.isfinite(changes).all() and -changes.mean() < 30 * expected:
                return Trend("peak", self._point, self._point)
            move /= 10
        else:
            return Trend(
                "singular" if np.isfinite(changes).all() else "wall",
                self._point,
                sides.points[np.argmax(changes)],
            )
        if changes.min() >= -self._noise and changes.max() <= self._noise:
            return self._plateau(sides.points[1], slope)
        return self._walk(sides.take([int(np.argmax(changes))]))

    def _plateau(self, neighbour: Array, slope: Array) -> Trend:
        """Tell a ridge from the last stretch of a rise to a limit, by looking much further both ways."""
        here = self._point[self._at]
        travel = here - self._origin[self._at]
        outward = np.sign(travel if self._logarithmic and abs(travel) > 8 else here) or 1.0
        if self._logarithmic:
            moves = outward * np.array([3, *-np.linspace(3, max(abs(travel), abs(here)) + 12, 9)])
        else:
            moves = np.array(
                [3 * outward * self._size, *(here * (np.array([0.5, 0.2, 0.05, 0.01, 1e-3]) - 1))]
            )
        ladder = self._refit(moves, self._point, slope)
        changes = ladder.values - self._value
        if changes[1:].max() > 10 * self._noise:
            return Trend("higher", self._point, ladder.points[1 + np.argmax(changes[1:])])
        others = np.abs(neighbour - self._point) > 1e-3 * self._surface.scales.at(self._point)
        alone = np.count_nonzero(others) == 1
        falls_inward = changes[1:].min() < -1e-6 - self._noise
        # A function's own rounding errors grow outward, so far out they are not held against a limit.
        level_outward = changes[0] > -self._noise * (1e3 if self._is_far(self._point, 8, 1e3) else 1)
        if falls_inward and level_outward and (alone or self._is_far(self._point, 8, 5)):
            return Trend("limit", self._point, ladder.points[0])
        return Trend("flat", self._point, neighbour)

    def _walk(self, ahead: Solution) -> Trend:
        """Follow a rise, in growing strides, until it levels off, turns down or has plainly no end."""
        near, far, value = self._point, ahead.points[0], float(ahead.values[0])
        rise, level = value - self._value, 0
        for _ in range(_LONGEST_WALK):
            stride = far[self._at] - near[self._at]
            longest = 3.0 if self._logarithmic else float(self._surface.scales.at(far)[self._at])
            if stride == 0:
                break
            step = self._refit(np.array([np.clip(3 * stride, -longest, longest)]), far, (far - near) / stride)
            change = float(step.values[0]) - value
            if not change >= -self._noise:
                if self._is_far(far, 12, 1e5) and not 1e-5 < rise < 1e-3:  # precision has run out
                    return Trend("unbounded" if rise > 1e-3 else "limit", near, far)
                if value > self._value + self._noise:
                    return Trend("higher", near, far)
                return Trend("flat" if np.isfinite(change) else "wall", self._point, far)
            near, far, value, rise = far, step.points[0], value + change, change
            level = level + 1 if change <= self._noise and abs(3 * stride) >= longest / 2 else 0
            if level == 2:
                return Trend("limit", near, far)
            if rise > 1e-2 and self._is_far(far, 35, 1e12):
                break
        return Trend("unbounded" if rise > 1e-3 and self._is_far(far, 12, 1e5) else "higher", near, far)


def _noise(surface: Surface, peak: Solution) -> float:
    """Return the least change in the log-likelihood that rounding cannot explain."""
    point, hessian = peak.points[0], peak.hessians[0]
    with np.errstate(divide="ignore"):
        reach = np.minimum(1e-7 / np.sqrt(np.abs(hessian.diagonal())), 1e-7 * surface.scales.at(point))
    moves = np.outer([-1, -0.4, 0, 0.3, 1], reach)
    errors = surface.values(point + moves) - moves @ peak.gradients[0]
    spread = np.ptp(errors) if np.isfinite(errors).all() else 0
    return float(1e-9 + 1e-13 * abs(peak.values[0]) + 10 * spread)
