"""Joint confidence regions for two parameters, as the outlines on which their profile likelihood is level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import ModelError
from thetahat.inference.intervals import NO_LIKELIHOOD, lacks_a_footing
from thetahat.inference.profile_path import Path, Spot
from thetahat.inference.profile_surface import Peak, Section, likelihood_step
from thetahat.inference.profiles import calibration
from thetahat.inference.reference import Reference
from thetahat.inference.result import Result

_SLICES = 33


@dataclass(eq=False)
class Outlines:
    """For each level, a closed outline (M, 2) round each maximum within reach; infinite where it is open."""

    parts: dict[float, list[Array]]
    remark: str = ""
    warnings: list[str] = field(default_factory=list)


def outlines(result: Result, places: list[int], levels: Sequence[float]) -> Outlines:
    symbols = [result.model.parameters[j] for j in places]
    step = likelihood_step(result, frozenset(symbols))
    if step is None or lacks_a_footing(result, step):
        return Outlines({level: [_ellipse(result, places, level)] for level in levels}, NO_LIKELIHOOD)
    peak, own = Peak(result, step), [step.task.free.index(symbol) for symbol in symbols]
    if np.isnan(peak.values[own]).all():
        raise ModelError("The data determine neither parameter, so they have no region to draw.")
    order = slice(None, None, -1 if np.isnan(peak.values[own[0]]) else 1)
    forms = np.eye(len(peak.names))[own[order]]
    reference, remark = calibration(peak, forms)
    slicer = _Slicer(peak, forms, reference.scale)
    targets = {level: peak.height - reference.quantile(level) / 2 for level in levels}
    parts = {
        level: [slicer.outline(*summit, target)[:, order] for summit in peak.summits if summit[0] > target]
        for level, target in targets.items()
    }
    doubts = [
        f"The region may be too small, as it is {remark}." if peak.weights(forms) is None else None,
        peak.surprise,
    ]
    return Outlines(parts, remark, list(filter(None, doubts)))


def _ellipse(result: Result, places: list[int], level: float) -> Array:
    errors = result.se[places]
    if not (errors > 0).all():
        raise ModelError(
            "A region needs one likelihood for both parameters, or both of their standard errors."
        )
    turn = np.arccos(np.clip(result.covariance[places[0], places[1]] / errors.prod(), -1, 1))
    angles = np.linspace(0, 2 * np.pi, 4 * _SLICES)[:, None] + [0, turn]
    return np.asarray(
        result.values[places] + math.sqrt(Reference(np.ones(2)).quantile(level)) * errors * np.cos(angles)
    )


class _Slicer:
    """Cuts across a region at values of the first form, so that it follows a region that bends."""

    def __init__(self, peak: Peak, forms: Array, unit: float) -> None:
        self._peak, self._forms = peak, forms
        self._section = section = Section(peak.surface, forms, peak.anchor[None])
        self._along, self._across = Path(peak, section, 0, unit), Path(peak, section, 1, unit)

    def outline(self, height: float, parameters: Array, target: float) -> Array:
        section, along = self._section, self._along
        summit = along.start(self._peak.inside(section.surface, parameters), height)
        tips = [along.end(summit, direction, target) for direction in (-1, 1)]
        places = self._places(summit, tips)
        cuts = {}
        for side in (places[places < summit.place][::-1], places[places >= summit.place]):
            base = summit
            for place in side:
                spot = along.move(place, base, doubt=1e-9)
                if target - 1e-6 < spot.value < math.inf:
                    cuts[place], base = self._cut(spot, target), spot
        rows = [cuts[place] for place in sorted(cuts)]
        for tip, at, limit in zip(tips, (0, -1), section.ends(0, np.empty(0))):
            if math.isinf(tip.place):
                rows[at][:, 0] = limit
                if np.isinf(other := self._peak.values[np.argmax(self._forms[1])]):
                    rows[at][int(other > 0), 1] = other
        lower, upper = np.swapaxes(rows, 0, 1)
        return np.concatenate([lower, upper[::-1], lower[:1]])

    def _places(self, summit: Spot, tips: list[Spot]) -> Array:
        """Space the cuts as a circle would need; towards a limit, space them by the parameter's reciprocal."""
        section, at = self._section, self._section.at[0]
        shares = (1 - np.cos(np.linspace(0, np.pi, _SLICES))) / 2
        ends = np.array([tip.point[at] for tip in tips])
        if np.isfinite([tip.place for tip in tips]).all() and self._peak.regular.all():
            return np.asarray(ends[0] + shares * (ends[1] - ends[0]))
        finite = [tip.place for tip in tips if math.isfinite(tip.place)]
        centre = min(finite or [summit.place], key=lambda place: abs(place - section.anchors[0, at]))
        if section.surface.scales.logarithmic[at]:
            low, high = np.tanh(np.clip((ends - centre) / 2, -15, 15))
            return np.asarray(centre + 2 * np.arctanh(low + shares * (high - low)))
        unit = section.surface.scales.at(section.anchors[0])[at]
        low, high = np.arctan((ends - centre) / unit)
        return np.asarray(centre + unit * np.tan(low + shares * (high - low)))

    def _cut(self, spot: Spot, target: float) -> Array:
        """Return the two points (2, 2) at which the region ends, for this value of the first form."""
        start = self._across.start(spot.point, spot.value)
        ends = [self._across.end(start, side, min(target, spot.value)) for side in (-1, 1)]
        found = self._section.surface.to_user(np.array([end.point for end in ends])) @ self._forms.T
        limits = self._section.ends(1, found[0, :1])
        found[:, 1] = np.where(np.isinf([end.place for end in ends]), limits, found[:, 1])
        return np.asarray(found)
