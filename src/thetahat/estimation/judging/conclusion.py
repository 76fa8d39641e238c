"""From what was found about the solver's coordinates to limits and diagnoses in the user's parameters."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import qr

from thetahat.arrays import Array, Mask
from thetahat.estimation.diagnoses import boundary, nonregular, separation, unidentified
from thetahat.estimation.judging.curvature import Curvature
from thetahat.estimation.judging.probing import Trend, remainder
from thetahat.estimation.judging.verdict import Verdict
from thetahat.estimation.surfaces.surface import Surface
from thetahat.solver.trust_region import Solution

_AT_INFINITY = 600.0  # exp of this is finite, so that limits can pass through matrix products


def limits_along(
    surface: Surface,
    point: Array,
    runs: Sequence[tuple[Array, Array, Mask]],
    origin: Array,
    negligible: Array,
) -> tuple[Array, Mask]:
    """Return where the user's parameters tend from `point`, and which of them the runs concern.

    Each run goes from a near point through a far one, led by the marked coordinates. A parameter that keeps
    changing by more than is `negligible` diverges if it grows, and otherwise has no limit that can be told.
    """
    end, running = point.copy(), np.zeros(len(point), dtype=bool)
    drifts = np.zeros(len(point))  # NaN, or an infinity, for a parameter that is carried along
    for near, far, leading in runs:
        move = far - near
        pace = np.abs(move / surface.scales.at(far))[leading].max()
        in_step = (np.abs(move) > 0.1 * pace) & (move * (far - origin) > 0) & (np.abs(far - origin) > 3)
        runners = surface.scales.logarithmic & (leading | in_step)
        end[runners], running = _AT_INFINITY * np.sign(move[runners]), running | runners
        before, after = surface.to_user(np.array([near, far]))
        # Near a finite end the others approach their limits as fast as the runner does.
        only_finite_ends = runners[leading].all() and (move[runners] < 0).all()
        moving = np.abs(after - before) > np.maximum(negligible, 1e-3 * only_finite_ends * np.abs(after))
        growing = np.abs(after) > np.abs(before) + 0.02 * min(pace, 1) * np.abs(after)
        drifts[moving] = np.where(growing, np.copysign(np.inf, after), np.nan)[moving]

    limits = surface.to_user(end[None])[0]
    limits[np.abs(limits) < 1e-200] = 0
    limits = np.where(np.abs(limits) > 1e200, np.copysign(np.inf, limits), limits)
    at_end = np.isinf(limits) | (surface.coordinates.forms[running] @ surface.basis.from_user != 0).any(
        axis=0
    )
    carried = (drifts != 0) & ~at_end
    return np.where(carried, drifts, limits), at_end | carried


class Conclusion:
    """The verdict at a `peak` that is regular, with `covariance`, in all but the `held` coordinates."""

    def __init__(
        self, surface: Surface, peak: Solution, origin: Array, held: Mask, covariance: Array
    ) -> None:
        self._surface, self._origin = surface, origin
        jacobian, values = surface.jacobian(peak.points)[0], surface.to_user(peak.points)[0]
        self._verdict = Verdict.plain(
            peak.points[0], float(peak.values[0]), values.copy(), jacobian, covariance
        )
        self._verdict.held, self._reached = held, values
        self._negligible = 1e-3 * np.sqrt(np.abs(self._verdict.inverse.diagonal())) + 1e-9 * np.abs(values)
        # A limit can sharpen the likelihood in another coordinate for ever, as a skew normal's does its location.
        pinched = ~held & (covariance.diagonal() * surface.count < (1e-5 * surface.scales.units) ** 2)
        self._pinched = jacobian[:, pinched & ~surface.scales.logarithmic].any(axis=1)

    def verdict(self, cone: separation.Recession | None, trends: Sequence[Trend]) -> Verdict:
        surface, verdict = self._surface, self._verdict
        flats = [] if cone is None else self._separation(cone)
        unsteady = np.zeros(len(verdict.point), dtype=bool)
        runs = [trend for trend in trends if trend.kind == "limit"]
        if runs:
            verdict.height = max(verdict.height, *(trend.height for trend in runs))
            self._limits(runs)
        for trend in trends:
            before, after = surface.to_user(np.array([trend.near, trend.far]))
            change = (
                (after - before) * (np.abs(after - before) > self._negligible) * np.isfinite(verdict.values)
            )
            if trend.kind != "limit" and change.any():
                if verdict.status == "nonexistent":
                    self._undetermine(change != 0)
                elif trend.kind == "flat":
                    flats.append(change)
                    unsteady |= self._errors_change_along(trend)
                else:
                    verdict.regular &= change == 0
                    verdict.note(
                        "converged", nonregular.zero_information(tuple(surface.named(change, change != 0)))
                    )
        if flats:
            self._undetermine(np.any(flats, axis=0))
            directions = [surface.named(change, change != 0) for change in flats]
            example = surface.named(self._reached, np.any(flats, axis=0))
            without_errors = tuple(surface.named(verdict.values, unsteady & verdict.regular))
            verdict.regular &= ~unsteady
            diagnosis = unidentified.flat(directions, example, without_errors, surface.task.column_names)
            verdict.note("unidentified", diagnosis)
        return verdict

    def _errors_change_along(self, ridge: Trend) -> Mask:
        """Return whose errors depend on the point taken on the ridge, as equal components' do on their weights."""
        surface, verdict = self._surface, self._verdict
        move = ridge.far - ridge.near
        pace = np.abs(move / surface.scales.at(verdict.point)).max()
        there = surface.climb(
            (verdict.point + move / max(1, 4 * pace))[None], frozen=verdict.held, tolerance=0
        )
        if not abs(there.values[0] - verdict.height) < 1e-6:
            return np.zeros(len(move), dtype=bool)
        jacobian = surface.jacobian(there.points)[0]
        covariance = Curvature(there.gradients[0], there.hessians[0], verdict.held).covariance
        return ~np.isclose(np.vecdot(jacobian @ covariance, jacobian), verdict.inverse.diagonal(), 0.01, 0)

    def _undetermine(self, which: Mask) -> None:
        self._verdict.values[which], self._verdict.regular[which] = np.nan, False

    def _separation(self, cone: separation.Recession) -> list[Array]:
        """Report a separation, and return the directions that are merely flat."""
        surface, verdict = self._surface, self._verdict
        touched = cone.signs != 0
        flats = _sparse_directions(surface.basis.to_user @ cone.aliased, touched)
        if len(cone.rows):
            if flats and (np.abs(cone.signs) == 1).any():
                touched &= ~np.any(flats, axis=0)
            verdict.values[touched], verdict.regular[touched] = np.inf * cone.signs[touched], False
            verdict.regular &= ~self._pinched
            named = surface.named(verdict.values, touched)
            verdict.note("nonexistent", separation.separated(named, cone.rows, surface))
        return flats

    def _limits(self, runs: Sequence[Trend]) -> None:
        surface, verdict, plan = self._surface, self._verdict, self._surface.plan
        paths = [(trend.near, trend.far, trend.along) for trend in runs]
        limits, concerned = limits_along(surface, verdict.point, paths, self._origin, self._negligible)
        if len(runs) == 1 and np.isnan(limits).any():
            limits = np.where(np.isnan(limits), self._drift_limits(runs[0]), limits)
        concerned = (concerned | self._pinched) & verdict.regular
        if not concerned.any():
            return
        verdict.values[concerned], verdict.regular[concerned] = limits[concerned], False
        # Infinity is an end of the range for a law's own argument, but a coefficient that goes there has run away.
        infinite, named = concerned & np.isinf(limits), surface.named(limits, concerned)
        if infinite.any() and not any(p in plan.ranged for p, gone in zip(plan.free, infinite) if gone):
            verdict.note("nonexistent", separation.runaway(named))
        else:
            support = surface.region.slopes[list(surface.region.from_data)]
            verdict.note(
                "boundary",
                boundary.at_boundary(named, bool(not infinite.any() and support[:, concerned].any())),
            )

    def _drift_limits(self, run: Trend) -> Array:
        """Return the limits of parameters that settle slowly, as m does in b*(x - m) while b grows."""
        surface, point = self._surface, self._verdict.point
        path = [point]
        for _ in range(4):
            stride = np.sign(run.far - run.near) * np.where(surface.scales.logarithmic, 1, np.abs(path[-1]))
            ahead = (path[-1] + stride * run.along)[None]
            path.append(surface.climb(ahead, frozen=self._verdict.held).points[0])
        values = surface.to_user(np.array(path))
        early, late = (values[k + 2] + remainder(values[k : k + 3]) for k in (0, 2))
        moved = np.abs(values[-1] - values[0])
        return np.where(
            np.abs(late - early) < 1e-4 * moved, np.where(np.abs(late) < 1e-4 * moved, 0, late), np.nan
        )


def _sparse_directions(directions: Array, concerned: Mask) -> list[Array]:
    """Return a basis for the columns' span in which each direction involves few parameters."""
    if not directions.shape[1]:
        return []
    sizes = np.where(concerned, np.linalg.norm(directions, axis=1), 0)
    scaled = directions * (sizes > 0)[:, None] / np.where(sizes > 0, sizes, 1)[:, None]
    pivots = qr(scaled.T, pivoting=True, mode="r")[1][: directions.shape[1]]
    reduced = scaled @ np.linalg.pinv(scaled[pivots])
    return list(((np.abs(reduced) > 1e-7) * reduced * sizes[:, None]).T)
