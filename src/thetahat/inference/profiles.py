"""The profile likelihood of one parameter: its interval, and its curve."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.searching.candidates import Candidates
from thetahat.inference.profile_path import Path, Spot
from thetahat.inference.profile_surface import Peak, Section
from thetahat.inference.reference import Reference

_SMALL = 300  # observations times parameters
_RIVAL_STARTS, _MOST_RIVALS = 16, 5
_CURVE_POINTS = 61
_CURVE_DEPTH = 1.7  # how far a curve is followed, in multiples of the interval's fall


@dataclass(frozen=True, eq=False)
class Curve:
    """The profile's `falls` below the maximum at some `values`. The interval ends at a fall of `cutoff`.

    `parabola` holds the falls that the Wald interval takes for granted, NaN if there is no standard error.
    """

    values: Array
    falls: Array
    parabola: Array
    cutoff: float


def calibration(peak: Peak, forms: Array) -> tuple[Reference, str]:
    """Return the law of twice the fall in these forms, and a remark, "tag: detail", if it is unusual."""
    edge, weights = peak.edge_reference(forms), peak.weights(forms)
    reference = edge or Reference(np.ones(len(forms)) if weights is None else weights)
    if weights is None:
        return (
            reference,
            f"not adjusted: with no standard error, the {peak.result.kind} correction is unknown",
        )
    if edge:
        return reference, f"end of a support: {reference}"
    if peak.is_nonregular(forms):
        return reference, f"approximate: {reference} is only a rough guide at a nonregular maximum"
    return reference, f"adjusted: {reference}" if peak.is_corrected else ""


class Profiler:
    """The profile of the stage's parameter `j`, with its interval at a confidence `level`."""

    def __init__(self, peak: Peak, j: int, level: float) -> None:
        self._peak, self._j = peak, j
        form = np.eye(1, len(peak.names), j)
        reference, self.remark = calibration(peak, form)
        self._unit, self.cutoff = reference.scale, reference.quantile(level) / 2
        self.is_doubtful = peak.weights(form) is None
        self._section = section = Section(peak.surface, form, peak.anchor[None])
        self._range = section.ends(0, np.empty(0))
        self._path = Path(peak, section, unit=self._unit)
        self._summits = [
            self._path.start(peak.inside(section.surface, point), height)
            for height, point in peak.summits
            if height >= peak.height - _CURVE_DEPTH * self.cutoff
        ]

    def interval(self) -> tuple[float, float]:
        """Return the least interval that holds every value whose profile is above the cut-off."""
        low, high = (self._value(self._end(direction, self.cutoff)) for direction in (-1, 1))
        return low, high

    def _end(self, direction: int, fall: float) -> Spot:
        estimate, target = self._peak.values[self._j], self._peak.height - fall
        if math.isnan(estimate) or estimate == self._range[direction > 0]:
            return Spot(direction * math.inf, self._summits[0].point, target, self._summits[0].tangent)
        ends = [self._path.end(spot, direction, target) for spot in self._summits if spot.value >= target]
        end = max(ends, key=lambda spot: direction * spot.place)
        for _ in range(_MOST_RIVALS if len(self._starts) else 0):
            if math.isinf(end.place) or (rival := self._path.rival(end, self._starts, target)) is None:
                break
            self._summits.append(rival)
            end = self._path.end(rival, direction, target)
        return end

    @cached_property
    def _starts(self) -> Array:
        """Return starts from which to look for another ridge, as a small sample may have.

        A mixture gets none, since the same ridge with its labels swapped would be found.
        """
        surface, size = self._section.surface, len(self._peak.names)
        mixed = any(law.distribution.shares(*law.observed) for law, _ in surface.plan.laws)
        if (
            surface.plan.single_peak
            or surface.is_opaque
            or mixed
            or size == 1
            or surface.count * size > _SMALL
        ):
            return np.empty((0, size))
        return Candidates(surface).varied(_RIVAL_STARTS, surface)[0]

    def _value(self, spot: Spot) -> float:
        if math.isinf(spot.place):
            return self._range[spot.place > 0]
        return float(self._section.surface.to_user(spot.point[None])[0, self._j])

    def curve(self) -> tuple[Array, Array]:
        """Return values on either side of the estimate, and the profile's fall at each."""
        section, peak = self._section, self._peak
        values = np.linspace(*self._span(), _CURVE_POINTS)
        if values[0] < peak.values[self._j] < values[-1]:
            values[1 + np.argmin(np.abs(values[1:-1] - peak.values[self._j]))] = peak.values[self._j]
        places = np.array([section.holding(value[None])[0, 0] for value in values])
        heights = np.full(len(values), -np.inf)
        for summit in self._summits:
            for side in (np.flatnonzero(places < summit.place)[::-1], np.flatnonzero(places >= summit.place)):
                base = summit
                for i in side:
                    spot = self._path.move(places[i], base, doubt=1e-5)
                    heights[i] = max(heights[i], spot.value)
                    base = spot if math.isfinite(spot.value) else base
        return values, peak.height - heights

    def _span(self) -> tuple[float, float]:
        """Return finite values between which the profile does all that is worth seeing."""
        low, high = (self._value(self._end(direction, _CURVE_DEPTH * self.cutoff)) for direction in (-1, 1))
        if math.isfinite(high - low):
            return low, high
        marks = [self._value(self._end(d, share * self.cutoff)) for d in (-1, 1) for share in (0.1, 1)]
        seen = [x for x in (low, high, *marks, self._peak.values[self._j]) if math.isfinite(x)]
        seen = seen or [self._peak.anchor[self._j]]
        margin = 2 * (max(seen) - min(seen)) or abs(seen[0]) or 1.0
        return max(low, min(seen) - margin), min(high, max(seen) + margin)
