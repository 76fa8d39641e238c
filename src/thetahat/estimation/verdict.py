"""The verdict on a point that is not plainly a regular maximum. It is checked, never taken from the solver."""

from dataclasses import dataclass, field

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.curvature import Curvature
from thetahat.estimation.diagnoses import (
    boundary,
    nonregular,
    not_converged,
    separation,
    unbounded,
    unidentified,
)
from thetahat.estimation.probing import Probe, Trend
from thetahat.estimation.results import Diagnosis, Status, worst
from thetahat.estimation.surface import Surface
from thetahat.solver.trust_region import Solution

_PATIENCE = 2000
_RESTARTS = 6
_AT_INFINITY = 600.0  # exp of this is finite, so that limits can pass through matrix products


@dataclass(eq=False)
class Verdict:
    """What holds at `peak`. `values`, `regular` and `inverse` are as in `Estimates`, for one replicate.

    `held` marks the coordinates that lie at a limit or along a flat direction. `spike` says that the
    likelihood is unbounded here, so that a lower maximum should be preferred.
    """

    peak: Solution
    held: Mask
    values: Array
    regular: Mask
    inverse: Array
    status: Status = "converged"
    diagnoses: list[Diagnosis] = field(default_factory=list)
    spike: bool = False

    def note(self, status: Status, diagnosis: Diagnosis) -> None:
        self.status = worst(self.status, status)
        self.diagnoses.append(diagnosis)


class Examination:
    """Finds the directions in which the likelihood does not turn down, holds them, and verifies the rest."""

    def __init__(self, surface: Surface, peak: Solution, origin: Array, starts: int) -> None:
        self._surface, self._peak, self._origin, self._starts = surface, peak, origin, starts
        self._task = surface.task.replicate(surface.replicate)
        self._names = np.array([symbol.name for symbol in self._task.free])
        self._held = np.zeros(len(origin), dtype=bool)
        self._trends: list[tuple[int, Trend]] = []
        self._cone: separation.Recession | None = None

    def _user(self, point: Array) -> Array:
        return np.asarray(self._surface.to_user(point[None])[0])

    def _named(self, which: Mask, values: Array) -> dict[str, float]:
        return dict(zip(self._names[which].tolist(), values[which].tolist()))

    def _climb(self, point: Array) -> None:
        iterations = _PATIENCE // 10 if self._surface.is_opaque else _PATIENCE
        found = self._surface.climb(point[None], frozen=self._held, iterations=iterations, tolerance=0)
        if np.isfinite(found.values[0]):
            self._peak = found

    def verdict(self) -> Verdict:
        if (spike := self._spike()) is None:
            self._climb(self._peak.points[0])
        if spike := spike or self._spike():
            return spike
        self._hold_recession()

        scales, verified, restarts = self._surface.scales, self._held.copy(), 0
        while True:
            point, gradient, hessian = self._peak.points[0], self._peak.gradients[0], self._peak.hessians[0]
            curvature = Curvature(gradient, hessian, self._held | verified)
            coordinate = curvature.doubtful(scales.at(point), scales.logarithmic)
            if coordinate is None:
                return self._conclusion()
            probe = Probe(self._surface, self._peak, coordinate, self._held, self._origin)
            trend = probe.trend(Curvature(gradient, hessian, self._held).covariance)
            if trend.kind == "peak":
                verified[coordinate] = True
            elif trend.kind == "unbounded":
                return self._unbounded(trend.near, trend.far, np.arange(len(point)) == coordinate)
            elif trend.kind == "wall" or (trend.kind == "higher" and restarts == _RESTARTS):
                return self._spike() or self._failure(
                    np.arange(len(point)) == coordinate, trend.kind == "wall"
                )
            elif trend.kind == "higher":
                self._climb(trend.far)
                verified[:], restarts = False, restarts + 1
                if spike := self._spike():
                    return spike
            else:
                self._held[coordinate] = True
                self._trends.append((coordinate, trend))
                self._climb(trend.near)

    def _hold_recession(self) -> None:
        surface = self._surface
        self._cone = cone = separation.recession(surface, self._peak.points[0])
        if cone is None:
            return
        from scipy.linalg import qr

        # Further along a direction that raises every separated row, their share of the loss vanishes.
        which = np.full(24, surface.replicate)
        working = surface.coordinates.to_points(self._peak.points, which[:1])
        if len(cone.rows):
            size = surface.scales.at(working[0])
            strides = np.append(0, np.geomspace(1e-3, 1e8, 23)) / np.abs(cone.direction / size).max()
            trials = surface.coordinates.from_points(working + np.outer(strides, cone.direction), which)
            values = np.nan_to_num(surface.values(trials), nan=-np.inf)
            # No further than needed, since far out the other rows' predictors lose their digits.
            enough = [value > values[k : k + 8].max() - 1e-11 * (1 + abs(value)) for k, value in enumerate(values)]
            point = trials[np.argmax(enough)]
        else:
            point = self._peak.points[0]
        span = surface.coordinates.forms @ cone.span / surface.scales.units[:, None]
        self._held[qr(span.T, pivoting=True, mode="r")[1][: span.shape[1]]] = True
        self._climb(point)

    def _spike(self) -> Verdict | None:
        """Return the verdict if the likelihood is plainly on its way to infinity."""
        surface, peak = self._surface, self._peak
        point, logarithmic = peak.points[0], surface.scales.logarithmic
        running = unbounded.spiking(peak, surface.scales, self._origin)[0]
        outward = np.sign(point - self._origin)
        if not running.any() and unbounded.fits_exactly(peak, surface.scales, surface.count):
            running, outward = np.arange(len(point)) == np.argmax(np.abs(point) * logarithmic), np.sign(point)
        if running.any():
            back = surface.climb((point - 4 * outward * running)[None], frozen=running, iterations=60)
            return self._unbounded(back.points[0], point, running)
        values = self._task.values(self._user(point)[None])
        if not peak.converged[0] and (
            owners := unbounded.at_a_singular_end(surface.plan, self._task, values)
        ):
            verdict = self._nothing()
            verdict.note("nonexistent", unbounded.no_maximum({p.name: np.nan for p in owners}, by_hand=False))
            verdict.spike = True
            return verdict
        return None

    def _nothing(self) -> Verdict:
        size = len(self._held)
        nothing = np.full(size, np.nan)
        return Verdict(
            self._peak, np.ones(size, dtype=bool), nothing, np.zeros(size, dtype=bool), np.zeros((size, size))
        )

    def _unbounded(self, near: Array, far: Array, running: Mask) -> Verdict:
        verdict = self._nothing()
        verdict.values, changed = self._limits(near, far, running, 1e-6 * np.abs(self._user(far)))
        by_hand = not self._surface.plan.stated
        verdict.note("nonexistent", unbounded.no_maximum(self._named(changed, verdict.values), by_hand))
        verdict.spike = True
        return verdict

    def _failure(self, doubtful: Mask, at_wall: bool) -> Verdict:
        verdict, point = self._nothing(), self._peak.points[0]
        names = tuple(self._names[self._surface.jacobian(point[None])[0][:, doubtful].any(axis=1)].tolist())
        reached = self._named(verdict.held, self._user(point))
        loglik = float(self._peak.values[0])
        verdict.note("failed", not_converged.stalled(names, reached, loglik, self._starts, at_wall))
        return verdict

    def _limits(self, near: Array, far: Array, leading: Mask, negligible: Array) -> tuple[Array, Mask]:
        """Return where the user's parameters tend as the coordinates go on from `near` through `far`.

        The mask marks those that the run concerns; a change below `negligible` is none.
        """
        surface, move = self._surface, far - near
        pace = np.abs(move / surface.scales.at(far))[leading].max()
        outward = (
            (np.abs(move) > 0.1 * pace) & (move * (far - self._origin) > 0) & (np.abs(far - self._origin) > 5)
        )
        running = surface.scales.logarithmic & (leading | outward)
        before, after = self._user(near), self._user(far)
        limits = self._user(np.where(running, _AT_INFINITY * np.sign(move), far))
        limits = np.where(
            np.abs(limits) > 1e200, np.copysign(np.inf, limits), np.where(np.abs(limits) < 1e-200, 0, limits)
        )
        at_end = ((surface.coordinates.forms[running] @ surface.basis.from_user) != 0).any(axis=0) | np.isinf(
            limits
        )
        finite_end = running & (move < 0)  # tying two parameters leaves each with a limit
        moving = (np.abs(after - before) > negligible) & ~at_end
        if finite_end.any() and np.array_equal(finite_end, running) and not leading[~running].any():
            moving &= np.abs(after - before) > 1e-3 * np.abs(after)
        diverging = np.abs(after) > np.abs(before) + 0.02 * pace * np.abs(after)
        return np.where(
            moving, np.where(diverging, np.copysign(np.inf, after), np.nan), limits
        ), at_end | moving

    def _conclusion(self) -> Verdict:
        surface, point = self._surface, self._peak.points[0]
        curvature = Curvature(self._peak.gradients[0], self._peak.hessians[0], self._held)
        if curvature.least <= 0 or not curvature.decrement < 1e-2:
            return self._failure(~self._held, at_wall=False)
        jacobian = surface.jacobian(point[None])[0]
        inverse = jacobian @ curvature.covariance @ jacobian.T
        verdict = Verdict(self._peak, self._held, self._user(point), np.ones(len(point), dtype=bool), inverse)
        negligible = 1e-3 * np.sqrt(np.abs(inverse.diagonal())) + 1e-9 * np.abs(verdict.values)

        flats = self._report_recession(verdict) if self._cone is not None else []
        for coordinate, trend in self._trends:
            change = self._user(trend.far) - self._user(trend.near)
            if trend.kind == "limit":
                self._report_limit(
                    verdict,
                    *self._limits(trend.near, trend.far, np.arange(len(point)) == coordinate, negligible),
                )
            elif (moved := verdict.regular & (np.abs(change) > negligible)).any() or trend.kind == "flat":
                if trend.kind == "singular":
                    verdict.regular &= ~moved
                    verdict.note("converged", nonregular.zero_information(tuple(self._names[moved].tolist())))
                else:
                    flats.append(change * (np.abs(change) > negligible))
        flats = [change * verdict.regular for change in flats if (change * verdict.regular).any()]
        if flats:
            undetermined = np.any(flats, axis=0)
            verdict.values[undetermined], verdict.regular[undetermined] = np.nan, False
            directions = [self._named(change != 0, change) for change in flats]
            verdict.note("unidentified", unidentified.flat(directions, self._task.unused_columns))
        return verdict

    def _report_recession(self, verdict: Verdict) -> list[Array]:
        """Report a separation, and return the directions that are merely flat."""
        assert self._cone is not None
        cone, to_user = self._cone, self._surface.basis.to_user
        flats = _sparse_directions(to_user @ cone.aliased, cone.signs != 0)
        aliased = np.any(flats, axis=0) if flats else np.zeros(len(cone.signs), dtype=bool)
        if len(cone.rows):
            touched = (cone.signs != 0) & ~(aliased & (cone.signs != 0) & (np.abs(cone.signs) == 1).any())
            verdict.values[touched], verdict.regular[touched] = np.inf * cone.signs[touched], False
            verdict.note(
                "nonexistent",
                separation.separated(self._named(touched, verdict.values), cone.rows, self._surface),
            )
        return flats

    def _report_limit(self, verdict: Verdict, limits: Array, concerned: Mask) -> None:
        surface, concerned = self._surface, concerned & verdict.regular
        if not concerned.any():
            return
        plan = surface.plan
        verdict.values[concerned], verdict.regular[concerned] = limits[concerned], False
        arguments = {need.expr for law, _ in plan.laws for need in law.distribution.requirements()}
        ranged = np.array(
            [p in arguments or (p in plan.constrained and p in plan.split.scalars) for p in plan.free]
        )
        named = self._named(concerned, limits)
        infinite = concerned & np.isinf(limits)
        if infinite.any() and not (infinite & ranged).any():
            verdict.note("nonexistent", separation.runaway(named))
        else:
            region = surface.region
            of_support = not infinite.any() and region.slopes[list(region.from_data)][:, concerned].any()
            verdict.note("boundary", boundary.at_boundary(named, bool(of_support)))


def _sparse_directions(directions: Array, concerned: Mask) -> list[Array]:
    """Return a basis for the columns' span in which each direction involves few parameters."""
    if not directions.shape[1]:
        return []
    from scipy.linalg import qr

    sizes = np.where(concerned, np.linalg.norm(directions, axis=1), 0)
    scaled = directions * (sizes > 0)[:, None] / np.where(sizes > 0, sizes, 1)[:, None]
    pivots = qr(scaled.T, pivoting=True, mode="r")[1][: directions.shape[1]]
    reduced = scaled @ np.linalg.pinv(scaled[pivots])
    return list(((np.abs(reduced) > 1e-7) * reduced * sizes[:, None]).T)
