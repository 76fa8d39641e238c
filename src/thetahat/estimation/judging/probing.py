"""The shape of the profile likelihood along one coordinate, found by moving it and refitting the rest."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.surfaces.surface import Surface
from thetahat.graph import ops
from thetahat.solver.trust_region import Solution

Shape: TypeAlias = Literal["peak", "singular", "higher", "flat", "limit", "unbounded", "wall"]

_REFIT_ITERATIONS = 60
_LONGEST_WALK = 45


class _Distance(NamedTuple):
    """Travel from the start: so many `logs` for a logarithmic coordinate, else so many `times` its size."""

    logs: float
    times: float


_UNDER_WAY = _Distance(8, 5)  # further than a ridge is wandered along
_FAR = _Distance(8, 1e3)  # where a function's own rounding errors begin to show
_VERY_FAR = _Distance(12, 1e5)  # a climb that breaks down here has run out of digits
_ENDLESS = _Distance(35, 1e12)  # a rise that is still steady here has no end
_OVERFLOWING = _Distance(np.inf, 1e40)

_CLEAN = 1e-7  # noise in the log-likelihood that changes no conclusion
_BLURRED = 0.05  # noise that hides the profile's shape
_DROWNED = 0.3


@dataclass(frozen=True, eq=False)
class Trend:
    """What the profile does `along` a coordinate, with two points on it: `far` is further along the trend.

    It has a `peak` here, or a `singular` one whose curvature is 0; is `higher` at `far`; is `flat`; rises to
    a `limit` of this `height`, or is `unbounded`, in the direction of `far`; or meets a `wall` beyond which
    it is undefined.
    """

    kind: Shape
    along: Mask
    near: Array
    far: Array
    height: float


class Probe:
    """Moves `coordinate` away from the `peak`, with the coordinates in `held` fixed too."""

    def __init__(self, surface: Surface, peak: Solution, coordinate: int, held: Mask, origin: Array) -> None:
        self._surface, self._at, self._origin = surface, coordinate, origin
        self._point, self._value = peak.points[0], float(peak.values[0])
        self._along = np.arange(len(origin)) == coordinate
        self._frozen = held | self._along
        self._logarithmic = bool(surface.scales.logarithmic[coordinate])
        self._size = float(surface.scales.at(self._point)[coordinate])
        self._noise = _noise(surface, peak)

    def _found(self, kind: Shape, far: Array, near: Array | None = None, height: float = -np.inf) -> Trend:
        if kind in ("flat", "singular") and self._noise > _BLURRED:
            kind = "wall"
        if kind == "limit" and self._is_far(self._point, _OVERFLOWING) and not self._surface.plan.is_discrete:
            kind = "unbounded"  # any limit is reached long before, so what levelled off is an overflow
        return Trend(kind, self._along, self._point if near is None else near, far, height)

    def _refit(self, moves: Array, base: Array, slope: Array) -> Solution:
        """Return the profile at `base` + each move, starting both along `slope` and with the rest unmoved."""
        starts = base + np.concatenate([np.outer(moves, slope), np.outer(moves, self._along)])
        found = self._surface.climb(starts, frozen=self._frozen, iterations=_REFIT_ITERATIONS)
        along, plain = found.values.reshape(2, -1)
        return found.take(np.arange(len(moves)) + len(moves) * (plain > along - self._noise))

    def _is_far(self, point: Array, distance: _Distance) -> bool:
        size = self._surface.scales.at(self._origin)[self._at]
        travel = abs(point[self._at] - self._origin[self._at])
        return bool(travel > (distance.logs if self._logarithmic else distance.times * size))

    def _has_carried_another(self, point: Array) -> bool:
        travel = np.abs(point - self._origin) / self._surface.scales.at(self._origin)
        return bool((travel > _VERY_FAR.times).any())

    def _moves_alone(self, neighbour: Array) -> bool:
        moved = np.abs(neighbour - self._point) > 1e-3 * self._surface.scales.at(self._point)
        return not (moved & ~self._along).any()

    def trend(self, covariance: Array) -> Trend:
        """`covariance` is the quadratic model's, which says how far to move and how the rest will follow."""
        if limit := self.lost_in_rounding():
            return limit
        error = float(np.sqrt(covariance[self._at, self._at]))
        slope = covariance[self._at] / covariance[self._at, self._at]
        first = min(error, self._size if self._logarithmic else self._size / 4)
        # With no curvature at all there may be a narrow step, as at a change point.
        for move in first * 0.1 ** np.arange(3 if error < 1e100 else 8):
            sides = self._refit(np.array([-move, move]), self._point, slope)
            changes = sides.values - self._value
            better = sides.take([int(np.argmax(changes))])
            if changes.max() >= -self._noise:
                break
            share = -changes.mean() / (0.5 * (move / error) ** 2)  # of the fall that the Hessian predicts
            if share < 1e-3:
                self._noise = max(self._noise, -2 * changes.min())
                return self._plateau(better.points[0], slope)
            if share < 30:
                return self._found("peak", self._point)
        else:
            if np.isfinite(changes).all():
                return self._found("singular", better.points[0])
            return self._wall(np.sign(better.points[0, self._at] - self._point[self._at]) * first)
        rounded_off = np.isinf(changes.min()) and self._logarithmic and self._is_far(self._point, _UNDER_WAY)
        if changes.max() <= self._noise and (changes.min() >= -self._noise or rounded_off):
            return self._plateau(better.points[0], slope)
        return self._walk(better)

    def lost_in_rounding(self) -> Trend | None:
        """Return what a climb was nearing when rounding errors stopped it, if that is what happened.

        Far out, a hand-written lgamma(df / 2) has errors that make false peaks. Nearer in it is sound.
        """
        if self._noise < _CLEAN or not self._is_far(self._point, _FAR):
            return None
        travel, drowned = self._point - self._origin, self._noise > _DROWNED
        slope, here, height = travel / travel[self._at], self._point, self._value
        for _ in range(20):
            move = -1.5 * np.sign(travel[self._at]) if self._logarithmic else -0.75 * here[self._at]
            inner = self._refit(np.array([move]), here, slope)
            fall, height = height - inner.values[0], float(inner.values[0])
            if not (drowned or height > self._value - 1e-2 - 10 * self._noise):
                return None
            if _noise(self._surface, inner) < _CLEAN:
                if drowned and fall > 0.1:
                    return self._found("unbounded", here, inner.points[0])
                # The gap to the limit shrinks geometrically, so two more points further in give the rest of it.
                moves = (
                    np.array([move, 2 * move])
                    if self._logarithmic
                    else inner.points[0, self._at] * np.array([-0.5, -0.75])
                )
                rest = remainder(np.append(self._refit(moves, inner.points[0], slope).values[::-1], height))
                return self._found("limit", here, inner.points[0], height + float(np.nan_to_num(rest)))
            here, slope = inner.points[0], (inner.points[0] - here) / move
        return None

    def _wall(self, back: float) -> Trend:
        """At a wall where the likelihood is infinite, it falls by as much with each hundredfold retreat."""
        retreat = self._refit(
            back * np.array([1e2, 1e4, 1e6]), self._point, np.zeros(len(self._point)) + self._along
        )
        first, second = -np.diff(retreat.values)
        steady = 1e6 * abs(back) < self._size and first > 1e-2 and 0.5 < second / first < 2
        return self._found("unbounded" if steady else "wall", self._point, near=retreat.points[0])

    def _plateau(self, neighbour: Array, slope: Array) -> Trend:
        """Tell a ridge from the last stretch of a rise to a limit, by looking much further both ways."""
        here = self._point[self._at]
        travel = here - self._origin[self._at]
        outward = np.sign(travel if self._logarithmic and abs(travel) > _UNDER_WAY.logs else here) or 1.0
        if self._logarithmic:
            moves = outward * np.array([3, *-np.linspace(3, max(abs(travel), abs(here)) + 12, 9)])
        else:
            least = min(1e-3, float(self._surface.scales.at(self._origin)[self._at]) / self._size)
            moves = np.array([3 * outward * self._size, *(here * (np.geomspace(0.5, least, 8) - 1))])
        ladder = self._refit(moves, self._point, slope)
        beyond, *within = ladder.values - self._value
        if max(within) > 10 * self._noise:
            return self._found("higher", ladder.points[1 + np.argmax(within)])
        # A function's own rounding errors grow outward, so far out they are not held against a limit.
        stays = beyond > -self._noise or (self._is_far(self._point, _FAR) and not -np.inf < beyond < -1e-2)
        falls = min(within) < -1e-6 - self._noise
        if falls and stays and self._has_run(neighbour, ladder):
            return self._found(
                "limit", ladder.points[0] if np.isfinite(beyond) else self._point + moves[0] * self._along
            )
        inside = ladder.points[1:][np.array(within) > -10 * self._noise]
        return self._found("flat", inside[-1] if self._logarithmic and len(inside) else neighbour)

    def _has_run(self, neighbour: Array, ladder: Solution) -> bool:
        """Say whether the plateau is the end of a run, not of a ridge that meets the end of a range."""
        if self._some_row_is_certain():
            return True
        if self._logarithmic:
            # Coming back, a run's profile falls as soon as the others move; along a ridge they move freely.
            level = ladder.points[1:][ladder.values[1:] > self._value - self._noise]
            return self._moves_alone(neighbour) == all(map(self._moves_alone, level)) and (
                self._moves_alone(neighbour) or self._is_far(self._point, _UNDER_WAY)
            )
        return self._moves_alone(neighbour) or self._is_far(self._point, _UNDER_WAY)

    def _some_row_is_certain(self) -> bool:
        surface = self._surface
        task, points = surface.task.replicate(surface.replicate), surface.to_user(self._point[None])
        if not surface.plan.is_discrete:
            return False
        return (
            task.extreme(np.fmax, ops.where(surface.plan.condition, surface.plan.loglik, np.nan), points)
            > -1e-9
        )

    def _walk(self, ahead: Solution) -> Trend:
        """Follow a rise, in growing strides, until it levels off, turns down or has plainly no end."""
        near, far, value = self._point, ahead.points[0], float(ahead.values[0])
        first, rise, level, steady = far, value - self._value, 0, False
        for _ in range(_LONGEST_WALK):
            stride = far[self._at] - near[self._at]
            longest = 3.0 if self._logarithmic else float(self._surface.scales.at(far)[self._at])
            if stride == 0:
                break
            step = self._refit(np.array([np.clip(3 * stride, -longest, longest)]), far, (far - near) / stride)
            change, in_stride = float(step.values[0]) - value, abs(3 * stride) >= longest / 2
            erratic = in_stride and rise < 1e-5 and change > 1.5 * max(rise, self._noise)
            # On a level stretch it is enough that another coordinate has been carried very far.
            unclear = abs(change) < 1e-2 or not step.converged[0]
            carried = in_stride and rise < 1e-5 and unclear and self._has_carried_another(far)
            out_of_digits = (erratic or not change >= -self._noise) and (
                carried or self._is_far(far, _VERY_FAR)
            )
            if out_of_digits and (steady or rise < 1e-5):
                return self._found("unbounded", far, near) if steady else self._limit(first, near, far, value)
            if not change >= -self._noise:
                if value > self._value + self._noise:
                    return self._found("higher", far, near)
                return self._found("flat" if np.isfinite(change) or self._is_step(far) else "wall", far)
            # Towards a spike each stride gains about as much as the last, while towards a limit the gains shrink.
            steady = change > 1e-3 and 0.7 * rise < change and not self._surface.plan.is_discrete
            near, far, value, rise = far, step.points[0], value + change, change
            level = level + 1 if change <= self._noise and in_stride else 0
            if level == 2:
                ridge = value <= self._value + self._noise and not self._moves_alone(far)
                if ridge and not (self._is_far(self._point, _UNDER_WAY) or self._some_row_is_certain()):
                    return self._found("flat", far)
                return self._limit(first, near, far, value)
            if steady and self._is_far(far, _ENDLESS):
                break
        return self._found("unbounded" if steady and self._is_far(far, _VERY_FAR) else "higher", far, near)

    def _is_step(self, far: Array) -> bool:
        return bool(abs(far[self._at] - self._point[self._at]) > 1e-6 * self._size)

    def _limit(self, first: Array, near: Array, far: Array, height: float) -> Trend:
        # Derivatives lose their digits far out, so the examination stays put if it is nearly there already.
        return (
            self._found("limit", first, None, height)
            if height < self._value + 1e-4
            else self._found("limit", far, near, height)
        )


def remainder(terms: Array) -> Array:
    """Return what a geometric sequence has still to go after three `terms` (Aitken), or NaN if it is none."""
    first, second = np.diff(terms, axis=0)
    ratio = second / first
    return np.where((ratio > 0) & (ratio < 0.75), second * ratio / (1 - ratio), np.nan)


def _noise(surface: Surface, peak: Solution) -> float:
    """Return the least change in the log-likelihood that rounding cannot explain."""
    point, (_, (gradient,), (hessian,)) = peak.points[0], surface(peak.points)
    reach = 1e-4 * np.minimum(1 / np.sqrt(np.abs(hessian.diagonal())), surface.scales.at(point))
    moves = np.outer([-1, -0.7, -0.4, -0.2, 0.1, 0.3, 0.6, 1], reach)
    jumps = np.abs(np.diff(surface.values(point + moves) - np.vecdot(moves, gradient + moves @ hessian / 2)))
    typical = np.median(jumps[np.isfinite(jumps)]) if np.isfinite(jumps).any() else 0
    return float(1e-9 + 1e-13 * abs(peak.values[0]) + 30 * typical)
