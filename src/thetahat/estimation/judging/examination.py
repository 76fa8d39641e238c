"""The examination of a point that is not plainly a regular maximum. The solver's word is never taken."""

import numpy as np
from scipy.linalg import qr

from thetahat.arrays import Array, Mask
from thetahat.estimation.diagnoses import not_converged, separation, unbounded
from thetahat.estimation.judging.conclusion import Conclusion, limits_along
from thetahat.estimation.judging.curvature import Curvature, regular_covariances
from thetahat.estimation.judging.probing import Probe, Trend
from thetahat.estimation.judging.verdict import Verdict
from thetahat.estimation.surfaces.surface import Surface
from thetahat.solver.trust_region import Solution

_PATIENCE = 2000
_RESTARTS = 6


class Examination:
    """Finds the directions in which the likelihood does not turn down, holds them, and verifies the rest.

    `origin` is the ordinary start, from which travel is measured; `starts` is how many were tried.
    """

    def __init__(self, surface: Surface, peak: Solution, origin: Array, starts: int) -> None:
        self._surface, self._peak, self._origin, self._starts = surface, peak, origin, starts
        self._held = np.zeros(len(origin), dtype=bool)

    def _climb(self, point: Array) -> None:
        iterations = _PATIENCE // 10 if self._surface.is_opaque else _PATIENCE
        found = self._surface.climb(point[None], frozen=self._held, iterations=iterations, tolerance=0)
        if np.isfinite(found.values[0]):
            self._peak = found

    def _curvature(self, held: Mask) -> Curvature:
        return Curvature(self._peak.gradients[0], self._peak.hessians[0], held)

    def verdict(self) -> Verdict:
        if spike := self._spike():
            return spike
        self._climb(self._peak.points[0])
        if spike := self._spike():
            return spike
        (plain,), _ = regular_covariances(self._peak, self._surface.scales, self._surface.plan.single_peak)
        cone = None if plain else separation.recession(self._surface, self._peak.points[0])
        if cone is not None:
            self._hold(cone)

        scales, trends = self._surface.scales, []
        travel = np.abs(self._peak.points[0] - self._origin) / scales.at(self._origin)
        furthest = int(np.argmax(np.where(scales.logarithmic, travel, np.log1p(travel)) * ~self._held))
        if not self._held[furthest] and (limit := self._probe(furthest).lost_in_rounding()):
            if limit.kind == "unbounded":
                return self._unbounded(limit.near, limit.far, limit.along)
            trends.append(self._accepted(limit))
        verified, restarts = self._held.copy(), 0
        while (
            doubt := self._curvature(self._held | verified).doubtful(scales, self._peak.points[0])
        ) is not None:
            trend = self._probe(doubt).trend(self._curvature(self._held).covariance)
            if trend.kind == "peak":
                verified[doubt] = True
            elif trend.kind == "unbounded":
                return self._unbounded(trend.near, trend.far, trend.along)
            elif trend.kind == "higher" and restarts < _RESTARTS:
                self._climb(trend.far)
                verified[:], restarts = False, restarts + 1
                if spike := self._spike():
                    return spike
            # With a slope left over, a peak in one coordinate at a time may be a kink that others can climb.
            elif trend.kind in ("higher", "wall") or (trend.kind == "singular" and not self._is_level()):
                return self._failure(trend.along, at_wall=trend.kind == "wall")
            else:
                trends.append(self._accepted(trend))

        curvature = self._curvature(self._held)
        if curvature.least <= 0 or not curvature.decrement < (1e-5 if self._surface.is_opaque else 1e-3):
            return self._failure(~self._held, at_wall=False)
        conclusion = Conclusion(self._surface, self._peak, self._origin, self._held, curvature.covariance)
        return conclusion.verdict(cone, trends)

    def _probe(self, coordinate: int) -> Probe:
        return Probe(self._surface, self._peak, coordinate, self._held, self._origin)

    def _accepted(self, trend: Trend) -> Trend:
        self._held |= trend.along
        self._climb(trend.near)
        if trend.kind == "limit" and self._surface.scales.logarithmic[trend.along].all():
            # The others can lag, as a mean does behind a vanishing skew, unless the limit is all but reached.
            deeper = self._peak.points + 12 * np.sign(trend.far - trend.near) * trend.along
            found = self._surface.climb(deeper, frozen=self._held, iterations=5, tolerance=0)
            if found.converged[0] and abs(found.values[0] - self._peak.values[0]) < 1e-9:
                self._peak = found
        return trend

    def _is_level(self) -> bool:
        slopes = self._peak.gradients[0] * self._surface.scales.at(self._peak.points[0])
        return bool(np.abs(slopes).max() < 1e-4)

    def _hold(self, cone: separation.Recession) -> None:
        """Move along the cone until the separated rows lose nothing, then hold a coordinate per dimension."""
        surface, point = self._surface, self._peak.points[0]
        if len(cone.rows):
            which = np.full(24, surface.replicate)
            working = surface.coordinates.to_points(point[None], which[:1])
            pace = np.abs(cone.direction / surface.scales.at(working[0])).max()
            strides = np.append(0, np.geomspace(1e-3, 1e8, len(which) - 1)) / pace
            trials = surface.coordinates.from_points(working + np.outer(strides, cone.direction), which)
            values = np.nan_to_num(surface.values(trials), nan=-np.inf)
            # No further than needed, since far out the other rows' predictors lose their digits.
            best_ahead = np.array([values[k : k + 8].max() for k in range(len(values))])
            point = trials[np.argmax(values > best_ahead - 1e-11 * (1 + np.abs(values)))]
        span = surface.coordinates.forms @ cone.span / surface.scales.units[:, None]
        self._held[qr(span.T, pivoting=True, mode="r")[1][: span.shape[1]]] = True
        self._climb(point)

    def _spike(self) -> Verdict | None:
        """Return the verdict if the likelihood is plainly on its way to infinity."""
        surface, peak = self._surface, self._peak
        point = peak.points[0]
        running, outward = unbounded.spiking(peak, surface, self._origin)[0], point - self._origin
        if not running.any() and unbounded.fits_exactly(peak, surface)[0]:
            logs = unbounded.in_logs(surface)
            if surface.scales.logarithmic.any():  # the start may have been an exact fit already
                outward = point
            running = logs & (np.abs(outward) >= 0.99 * np.abs(outward * logs).max())
        if running.any():
            # The tip of a spike is rounding noise, so its limits are read a little way back.
            if not surface.scales.logarithmic[running].all():
                running = unbounded.in_logs(surface) & (np.abs(outward) > 3 * surface.scales.units)
            stride = outward * running / np.abs(outward * running).max()
            back = surface.climb(point - np.outer([8, 4], stride), frozen=running, iterations=60)
            if np.isfinite(back.values).all():
                verdict = self._unbounded(back.points[0], back.points[1], running)
                # The slope is about the number of rows that are fitted exactly, once the others have settled.
                steep = np.diff(back.values)[0] / 4 > 0.45 * surface.count
                verdict.pervasive = bool(steep and back.converged.all())
                return verdict
        task = surface.task.replicate(surface.replicate)
        ends = [] if peak.converged[0] else unbounded.at_a_singular_end(task, surface.to_user(peak.points))
        if ends or running.any():
            return Verdict.none(point, unbounded.at_a_pole(ends) if ends else unbounded.no_maximum({}, False))
        return None

    def _unbounded(self, near: Array, far: Array, leading: Mask) -> Verdict:
        surface = self._surface
        negligible = 1e-6 * np.abs(surface.to_user(far[None])[0])
        values, concerned = limits_along(surface, far, [(near, far, leading)], self._origin, negligible)
        verdict = Verdict.none(
            far, unbounded.no_maximum(surface.named(values, concerned), not surface.plan.stated)
        )
        wandered = np.abs(values) > 1e12 * (np.abs(surface.to_user(self._origin[None])[0]) + 1)
        _, (gradient,), (hessian,) = surface(far[None])
        flats = Curvature(gradient, hessian, leading).flat_directions
        jacobian = surface.jacobian(far[None])[0]
        flats = np.abs(jacobian @ flats) > 1e-6 * (np.abs(jacobian) @ np.abs(flats))
        verdict.values = np.where((wandered | flats.any(axis=1)) & ~concerned, np.nan, values)
        return verdict

    def _failure(self, doubtful: Mask, at_wall: bool) -> Verdict:
        surface, peak = self._surface, self._peak
        reached = surface.to_user(peak.points)[0]
        names = tuple(surface.named(reached, surface.jacobian(peak.points)[0][:, doubtful].any(axis=1)))
        diagnosis = not_converged.stalled(
            names, surface.named(reached), peak.values[0], self._starts, at_wall
        )
        return Verdict.none(peak.points[0], diagnosis)
