"""The walk along a profile likelihood, to where it falls to a given height.

Near a regular maximum each step is one pass over the data: the quadratic model maximises over the other
coordinates and solves for the height at once (Venzon and Moolgavkar 1988). A bracket guards every step.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from thetahat.arrays import Array
from thetahat.inference.profile_surface import Peak, Section, standing
from thetahat.solver.step import newton_step
from thetahat.solver.trust_region import Quadratic

_MOST_STEPS = 200
_LOG_STRIDE = 3.0
_LOG_HORIZON, _LINEAR_HORIZON = 45.0, 1e13


@dataclass(frozen=True, eq=False)
class Spot:
    """The profile at `place`: its `value`, `slope` and `bend` (NaN if unknown), and the path's `tangent`.

    `doubt` is the part of the value that the quadratic model promised from the point that was `seen`.
    """

    place: float
    point: Array
    value: float
    tangent: Array
    slope: float = math.nan
    bend: float = math.nan
    doubt: float = 0.0
    seen: Array | None = None

    def step_to(self, target: float) -> float:
        gap = self.value - target
        discriminant = self.slope * self.slope - 2 * self.bend * gap
        pace = abs(self.slope) + (math.sqrt(discriminant) if discriminant > 0 else abs(self.slope))
        return -2 * gap / math.copysign(pace, self.slope) if pace > 0 else math.nan


class Path:
    """Moves a section's form `k` and holds its earlier forms; `unit` is the size of a noticeable fall."""

    def __init__(self, peak: Peak, section: Section, k: int = 0, unit: float = 1.0) -> None:
        self._peak, self._section, self._surface, self._unit = peak, section, section.surface, unit
        self._at, self._anchor = section.at[k], section.anchors[0]
        self._frozen = np.isin(np.arange(len(self._anchor)), section.at[: k + 1])
        self._axis = np.eye(1, len(self._anchor), self._at)[0]
        self._logarithmic = bool(self._surface.scales.logarithmic[self._at])
        self._smooth = not self._surface.plan.kinks

    def start(self, point: Array, value: float) -> Spot:
        """Return the spot at a maximum."""
        plain = Spot(float(point[self._at]), point, value, self._axis)
        if not (self._smooth and self._peak.regular.all()):
            return plain
        known = self._section.at_anchors if np.array_equal(point, self._anchor) else None
        local = self._modelled(point, known or self._surface(point[None]))
        return plain if local is None else replace(plain, tangent=local.tangent, slope=0.0, bend=local.bend)

    def _modelled(self, point: Array, quadratic: Quadratic) -> Spot | None:
        """Return the spot that the quadratic model implies, if that has a maximum near by."""
        value, gradient, hessian = (part[0] for part in quadratic)
        free, at = ~self._frozen, self._at
        step, tangent = np.zeros(len(point)), self._axis.copy()
        if free.any():
            curvature = -hessian[free][:, free]
            step[free], tangent[free] = newton_step(
                np.array([gradient[free], hessian[at, free]]), np.array([curvature, curvature])
            )
        gain, bend = float(gradient @ step) / 2, float(hessian[at] @ tangent)
        if (
            not math.isfinite(value + gain + bend)
            or (np.abs(step) > self._surface.scales.at(point) / 3).any()
        ):
            return None
        slope = float(gradient @ tangent)
        return Spot(float(point[at]), point + step, float(value) + gain, tangent, slope, bend, gain, point)

    def move(self, place: float, *bases: Spot, doubt: float = 0.05) -> Spot:
        """Return the profile at `place`, found from the `bases`: -inf at a wall, and +inf on a spike."""
        surface = self._surface
        starts = [base.point + base.tangent * (place - base.place) for base in bases]
        if self._smooth and math.isfinite(bases[0].bend):
            spot = self._modelled(starts[0], surface(starts[0][None]))
            if spot is not None and spot.doubt < doubt * self._unit:
                self._peak.visit(spot.value - spot.doubt, surface, starts[0])
                return spot
        # A coordinate at its limit feels no pull back from there, so it is also tried from further in.
        last = bases[-1]
        starts += [last.point, np.where(self._section.at_limits(last.point), self._anchor, last.point)]
        starts += [] if last.seen is None else [last.seen]  # the modelled point may lie beyond a wall
        starts += [] if self._peak.regular.all() else [self._anchor]
        held = np.where(self._axis, place, last.point)
        lanes = np.unique(np.where(self._frozen, held, starts), axis=0)
        found = surface.climb(lanes, frozen=self._frozen)
        strict, heights = standing(surface, found, self._section.anchors)
        if heights.max() == -np.inf:
            return Spot(place, lanes[0], math.inf if found.values.max() > -np.inf else -math.inf, self._axis)
        found = found.take([int(np.argmax(heights))])
        if not self._smooth:
            found = surface.sharpen(found.points, frozen=self._frozen)[1]
        point, value = found.points[0], float(found.values[0])
        self._peak.visit(min(value, float(strict.max())), surface, point)
        run = np.float64(place - bases[0].place)
        chord = (point - bases[0].point) / run if run else self._axis
        spot = Spot(place, point, value, chord, float((value - bases[0].value) / run))
        if not self._smooth:
            return spot
        quadratic = surface(point[None])
        local = self._modelled(point, quadratic)
        if local is not None and local.doubt < 1e-6 * self._unit:
            return local
        return replace(spot, slope=float(quadratic[1][0, self._at]))

    def rival(self, end: Spot, starts: Array, target: float) -> Spot | None:
        """Return a spot on another ridge that is still above `target` at the place where this one ends."""
        found = self._surface.climb(np.where(self._frozen, end.point, starts), frozen=self._frozen)
        heights = np.where(
            found.converged, standing(self._surface, found, self._section.anchors)[0][:, 0], -np.inf
        )
        best = int(np.argmax(heights))
        if heights[best] < max(target, end.value) + 1e-4 * self._unit:
            return None
        return self.move(end.place, Spot(end.place, found.points[best], float(heights[best]), self._axis))

    def end(self, start: Spot, direction: int, target: float) -> Spot:
        """Return where the profile falls to `target` or meets a wall; the place is infinite if it never does."""
        drop = start.value - target
        if drop <= 0:
            return start
        usual = self._surface.scales.units[self._at] / math.sqrt(self._surface.count)
        size = math.sqrt(2 * drop) * (1 / math.sqrt(-start.bend) if start.bend < 0 else usual)
        inner, last, outer, spiked = start, start, None, False
        reach, steps, stale, level, change = size, [math.inf, math.inf], 0, 0, 0.0
        for _ in range(_MOST_STEPS):
            step = last.step_to(target) if last.slope * direction < 0 else math.nan
            if self._error(last, target, step, drop) < 1e-7 * size:
                return replace(last, place=last.place + step, point=last.point + last.tangent * step)
            place = last.place + step
            if outer is None:
                reach = self._stride(inner, direction, reach)
                place = place if abs(step) < reach else inner.place + direction * reach
            elif abs(outer.place - inner.place) < 1e-8 * min(size, usual) + 4 * math.ulp(inner.place):
                # Beside a spike no start may be possible, which then only looks like a wall.
                is_open = spiked and math.isinf(outer.value)
                return replace(inner, place=direction * math.inf) if is_open else inner
            elif stale >= 3:  # a start from far away may have missed the ridge, so try again from near by
                place, stale = outer.place, 0
            elif not (place - inner.place) * (outer.place - place) > 0 or abs(step) > steps[-2] / 2:
                place = (inner.place + outer.place) / 2
            steps.append(abs(place - last.place))
            bases = [last, inner] if last is not inner and last.value > target - drop else [inner]
            spot = self.move(place, *bases)
            if abs(spot.value - target) < 2 * spot.doubt > 1e-12 * self._unit:
                spot = self.move(spot.place, spot, doubt=spot.doubt / 10)
            spiked |= spot.value == math.inf
            if not target <= spot.value < math.inf:
                outer, last, stale = spot, spot if math.isfinite(spot.value) else inner, 0
                continue
            if outer is not None and place != outer.place:
                stale += 1
            else:
                level = level + 1 if self._is_level(inner, spot, target, change) else 0
                change = abs(spot.value - inner.value)
                outer, reach = None, 2 * max(abs(place - inner.place), reach / 2)
                if level == 2 or self._travel(spot, direction) > 1:
                    return replace(spot, place=direction * math.inf)
            inner = last = spot
        return outer or replace(inner, place=direction * math.inf)

    def _error(self, spot: Spot, target: float, step: float, drop: float) -> float:
        """Return about how far from the end a last `step` would land: of the third order, if the bend is known."""
        if not math.isfinite(step):
            return math.inf
        share = max(abs(spot.bend * step / spot.slope), abs(spot.value - target) / drop)
        unseen = spot.doubt * math.sqrt(abs(spot.doubt) / self._unit) / abs(spot.slope)
        return abs(step) * (share * share + spot.doubt / drop if math.isfinite(spot.bend) else 10) + unseen

    def _travel(self, spot: Spot, direction: int) -> float:
        """Return how far beyond the anchor a spot lies, as a share of the furthest that is looked."""
        linear = _LINEAR_HORIZON * self._surface.scales.at(self._anchor)[self._at]
        horizon = _LOG_HORIZON if self._logarithmic else linear
        return float(direction * (spot.place - self._anchor[self._at]) / horizon)

    def _stride(self, spot: Spot, direction: int, reach: float) -> float:
        """On the way back from a limit nothing happens for a long time, so half of that way is taken at once."""
        back = 0 if spot.bend < 0 and self._peak.regular.all() else self._anchor[self._at] - spot.place
        return float(max(min(reach, _LOG_STRIDE) if self._logarithmic else reach, direction * back / 2))

    def _is_level(self, before: Spot, after: Spot, target: float, previous: float) -> bool:
        """Say whether a long stride outwards fell by next to nothing, or by little and less than the `previous`."""
        stride, travel = after.place - before.place, before.place - self._anchor[self._at]
        long = abs(stride) >= (1 if self._logarithmic else abs(travel) / 2)
        far = abs(travel) > 5 * self._surface.scales.at(self._anchor)[self._at]
        left = min(after.value - target, self._unit)
        flat = abs(after.value - before.value) < max(1e-4 * left, min(0.1 * left, previous / 3))
        return bool(stride * travel > 0 and long and far and flat)
