"""Which of the search's end points is the estimate: the best that is no spike, even if a lower is regular."""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.estimation.diagnoses import not_converged, unbounded
from thetahat.estimation.judging.curvature import regular_covariances
from thetahat.estimation.judging.examination import Examination
from thetahat.estimation.judging.rough import at_a_pole, direct_search, is_informed, is_smooth_at
from thetahat.estimation.judging.verdict import Verdict
from thetahat.estimation.judging.walls import against_walls
from thetahat.estimation.results import Diagnosis, Maximum
from thetahat.estimation.searching.search import Search, distinct
from thetahat.estimation.surfaces.surface import Surface
from thetahat.graph import evaluate
from thetahat.solver.trust_region import Solution

_MOST_EXAMINED = 12


def _ranked(surface: Surface, found: Solution) -> Indices:
    """Return the lanes that ended in different places, best first."""
    lanes = distinct(found.values)
    if surface.plan.kinks and len(lanes) > 1:
        heights = surface.heights(found.take(lanes))
        # What the rounding flatters far more than it does the best lane is no maximum of the true likelihood.
        flattery = found.values[lanes] - heights
        real = ~(flattery > max(flattery[np.argmax(heights)], 0) + 1)
        lanes, heights = lanes[real], heights[real]
        # Close rivals may swap places without the rounding.
        rivals = np.flatnonzero(found.converged[lanes] & (heights > heights.max(initial=-np.inf) - 1))[:6]
        if len(rivals) > 1:
            heights[rivals] = surface.values(surface.sharpen(found.points[lanes[rivals]])[1].points)
        lanes = lanes[np.argsort(-heights, kind="stable")]
    if len(lanes) < 2 and len(found.values) < 3:
        return lanes
    # Rounding can give one maximum several heights, and symmetry can give two maxima the same.
    best = lanes[0] if len(lanes) else 0
    moves = found.points - found.points[best]
    elsewhere = np.abs(np.vecdot(moves, moves @ found.hessians[best])) > 1e-2
    ties = np.flatnonzero(found.converged & elsewhere & (np.abs(found.values - found.values[best]) < 1e-7))
    lanes = lanes[(lanes == best) | elsewhere[lanes] | ~found.converged[best]]
    twins = [lane for lane in ties[:8] if not _fit_alike(surface, found.points[[best, lane]])][:1]
    return np.insert(lanes, 1, twins) if twins and found.converged[best] else lanes


def _fit_alike(surface: Surface, points: Array) -> bool:
    """Say whether two points give each row the same likelihood, as relabelled copies do."""
    task = surface.task.replicate(surface.replicate)
    if surface.is_opaque or task.sample.parts is not None:
        return True
    some = replace(task, sample=task.sample.take(slice(256)))
    first, second = (
        evaluate([surface.plan.loglik], some.values(p[None]))[0] for p in surface.to_user(points)
    )
    return bool(np.allclose(first, second, rtol=0, atol=1e-4, equal_nan=True))


class Selection:
    """The lanes of one replicate, best first, with the regular `maxima` among them."""

    def __init__(self, surface: Surface, search: Search) -> None:
        self._surface, self._starts, self._origin = surface, search.starts, search.origins[0]
        self._inside = search.origins if search.feasible is None else search.feasible
        self._task, found = surface.task.replicate(surface.replicate), search.found
        self._spurious = unbounded.looks_spurious(surface.plan, found, surface.scales, surface.basis.owners)
        if len(found.values) > 1 or not np.isfinite(found.values[0]):
            lanes = _ranked(surface, found)
            found, self._spurious = found.take(lanes), self._spurious[lanes]
        self._found = found
        self._plain, self._covariances = regular_covariances(found, surface.scales, surface.plan.single_peak)
        self._values = surface.to_user(found.points)
        self._spurious |= [self._is_spurious(values) for values in self._values] or False
        self.maxima = [
            Maximum(surface.named(values), float(height), bool(spurious))
            for values, height, spurious, plain in zip(
                self._values, found.values, self._spurious, self._plain
            )
            if plain
        ]

    def _is_spurious(self, values: Array) -> bool:
        return bool(unbounded.is_spurious(self._task, values[None])[0])

    def verdict(self) -> Verdict:
        surface, plan = self._surface, self._surface.plan
        spikes: list[Verdict] = []
        most = 1 if surface.is_opaque else _MOST_EXAMINED  # numerical derivatives make each one dear
        for lane in np.flatnonzero(~self._spurious).tolist():
            if spikes and not self._plain[lane] and (len(spikes) >= most or self._is_spiking(lane)):
                continue
            verdict = self._judge_opaque(lane) if surface.is_opaque else self._judge(lane)
            if verdict.pervasive:
                return verdict
            if verdict.spike:
                spikes.append(verdict)
            elif self._plain[lane] or not self._is_spurious(surface.to_user(verdict.point[None])[0]):
                if verdict.status != "failed":
                    verdict.diagnoses += unbounded.elsewhere(plan) or self._noted(spikes)
                return verdict
        if spikes:
            return spikes[0]
        if len(self._values):
            return Verdict.none(self._origin, unbounded.only_spurious(plan))
        return Verdict.none(
            self._origin, not_converged.nowhere_finite(tuple(p.name for p in plan.free), self._starts)
        )

    def _is_spiking(self, lane: int) -> bool:
        return bool(unbounded.on_a_spike(self._found.take([lane]), self._surface, self._origin)[0])

    def _noted(self, spikes: list[Verdict]) -> list[Diagnosis]:
        if not spikes:
            return []
        limits = self._surface.named(spikes[0].values)
        return unbounded.seen_elsewhere(
            self._surface.plan, {name: limits[name] for name in spikes[0].diagnoses[0].params}
        )

    def _judge_opaque(self, lane: int) -> Verdict:
        """With no graph to show where a density is infinite, look both before and after judging moves the point."""
        if pole := at_a_pole(self._surface, self._found.points[lane]):
            return pole
        verdict = self._judge(lane)
        moved = not verdict.spike and (verdict.point != self._found.points[lane]).any()
        return (at_a_pole(self._surface, verdict.point) if moved else None) or verdict

    def _judge(self, lane: int) -> Verdict:
        surface, found = self._surface, self._found
        peak, point, height = (
            found.take([lane]) if len(found.values) > 1 else found,
            found.points[lane],
            float(found.values[lane]),
        )
        if self._plain[lane] and not unbounded.fits_exactly(peak, surface)[0]:
            if not surface.is_opaque or is_smooth_at(surface, point, height, self._covariances[lane]):
                return Verdict.plain(
                    point,
                    height,
                    self._values[lane],
                    surface.jacobian(peak.points)[0],
                    self._covariances[lane],
                )
            diagnosis = not_converged.stalled(
                tuple(surface.named(point)), surface.named(self._values[lane]), height, self._starts, False
            )
            return direct_search(surface, point) or Verdict.none(point, diagnosis)
        verdict = Examination(surface, peak, self._origin, self._starts).verdict()
        kinked = verdict.status == "unidentified" and is_informed(surface, verdict.point)
        if surface.is_opaque and (verdict.status == "failed" or kinked):
            return direct_search(surface, verdict.point) or verdict
        if verdict.status == "failed" and surface.plan.walls:
            verdict = against_walls(surface, np.vstack([self._inside, verdict.point]), height) or verdict
        if verdict.status in ("failed", "unidentified") and surface.plan.walls:
            return at_a_pole(surface, verdict.point) or verdict
        return verdict
