"""The log-likelihood over unconstrained coordinates: what the search climbs and the verdict probes."""

import copy
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.errors import DataError, ModelError
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.structure.ranges import inequalities
from thetahat.estimation.surfaces.coordinates import Coordinates
from thetahat.estimation.surfaces.objective import OpaqueObjective, objective_of, without_idle_rows
from thetahat.estimation.surfaces.scores import row_gradients
from thetahat.estimation.task import Task
from thetahat.graph import Values
from thetahat.kernels import compute
from thetahat.solver.trust_region import Quadratic, Scales, Solution, maximise, maximise_holding

ITERATIONS = 200
_FIRST_WIDTH = 1e-2  # of a kink's rounding, as a share of the rows' usual distance from it
_SHARPENINGS = 9
_CALIBRATED_LANES = 200


class Surface:
    """Points are arrays (B, P) of the solver's coordinates; `replicates` (B,) default to `self.replicate`.

    Call `calibrate` once, at good starting points, before climbing.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.plan = without_idle_rows(task), plan_of(task)
        self.objective = objective_of(self.task)
        self.basis = self.objective.basis
        self.region = inequalities(self.plan.slacks, self.task)
        # A constrained parameter is a working coordinate itself, so this only reorders the slopes.
        self._region = replace(self.region, slopes=self.region.slopes @ self.basis.to_user)
        self.coordinates = Coordinates(self._region)
        if task.sample.replicates == 1 and self.coordinates.is_empty():
            names = ", ".join(p.name for p in task.free if p in self.plan.constrained)
            if any(self.region.from_data):
                raise DataError(f"No values of {names} within their ranges put every row inside the support.")
            raise ModelError(f"No values of {names} satisfy all of their ranges at once.")
        self.scales = Scales(self.coordinates.logarithmic, np.ones(len(task.free)))
        self.replicate = 0
        self.widths: Array | None = None

    @property
    def count(self) -> float:
        """Return the rows' total weight in one replicate."""
        sample = self.task.sample
        return float(sample.size if (w := sample.weights) is None else w.sum() * sample.size / w.size)

    @property
    def is_opaque(self) -> bool:
        return isinstance(self.objective, OpaqueObjective)

    def on_rows(self, rows: Indices) -> "Surface":
        """Return the surface of a subsample, in the same coordinates."""
        other = copy.copy(self)
        other.task = replace(self.task, sample=self.task.sample.take(rows))
        other.objective = objective_of(other.task, like=self.basis)
        other.basis = other.objective.basis
        return other

    def of_replicate(self, replicate: int) -> "Surface":
        other = copy.copy(self)
        other.replicate = replicate
        return other

    def leading(self, forms: Array) -> "Surface":
        """Return this surface in coordinates where `coordinates.leading_at` follow these linear forms.

        `forms` (K, P) are in the user's parameters. The new surface needs calibrating in its turn.
        """
        other = copy.copy(self)
        other.coordinates = Coordinates(self._region, forms @ self.basis.to_user, self.scales.units)
        other.scales = Scales(other.coordinates.logarithmic, self.scales.units)
        return other

    def named(self, values: Array, which: Mask | None = None) -> dict[str, float]:
        """Return a value for each of the user's parameters, or for those marked, by name."""
        pairs = zip(self.task.free, values.tolist())
        return {symbol.name: value for j, (symbol, value) in enumerate(pairs) if which is None or which[j]}

    def _which(self, points: Array, replicates: Indices | None) -> Indices:
        return np.full(len(points), self.replicate) if replicates is None else replicates

    def to_user(self, points: Array, replicates: Indices | None = None) -> Array:
        return self.coordinates.to_points(points, self._which(points, replicates)) @ self.basis.to_user.T

    def from_user(self, parameters: Array, replicates: Indices | None = None) -> Array:
        working = parameters @ self.basis.from_user.T
        return self.coordinates.from_points(working, self._which(parameters, replicates))

    def jacobian(self, points: Array, replicates: Indices | None = None) -> Array:
        """Return the derivatives (B, P, P) of the user's parameters in the coordinates."""
        if self.coordinates.is_identity:
            return self.basis.to_user[None].repeat(len(points), axis=0)
        change = np.broadcast_to(self.basis.to_user, (*points.shape, points.shape[1]))
        return self.coordinates.linearised(points, self._which(points, replicates)).times_jacobian(change)

    def values(self, points: Array, replicates: Indices | None = None) -> Array:
        """Return the log-likelihood itself, with no penalty and no rounding of kinks."""
        replicates = self._which(points, replicates)
        return self.objective.values(self.coordinates.to_points(points, replicates), replicates)

    def heights(self, found: Solution, replicates: Indices | None = None) -> Array:
        """Return what the lanes are to be ranked by. A huge coefficient can live off a kink's rounding."""
        if not self.plan.kinks or self.task.firth:
            return found.values
        return np.nan_to_num(
            self.values(found.points, replicates), nan=-np.inf, posinf=np.inf, neginf=-np.inf
        )

    def __call__(self, points: Array, replicates: Indices | None = None) -> Quadratic:
        replicates = self._which(points, replicates)
        if self.coordinates.is_identity:
            return self.objective(points, replicates, self.widths)
        with np.errstate(all="ignore"):
            local = self.coordinates.linearised(points, replicates)
            return local.pull_back(self.objective(local.points, replicates, self.widths))

    def calibrate(self, points: Array, replicates: Indices | None = None) -> Quadratic:
        """Learn each coordinate's unit, the move that one row would notice; return the model at `points`."""
        if self.plan.kinks and self.widths is None:
            self.widths = _FIRST_WIDTH * self._kink_scales(points[:1])
        first = self(points, replicates)
        some = slice(None, None, 1 + len(points) // _CALIBRATED_LANES)
        curvatures = np.abs(first[2][some].diagonal(axis1=1, axis2=2))
        # Rounding a kink makes the curvature come from a few rows, but leaves its total about right.
        usable = curvatures[np.isfinite(first[0][some] + curvatures.sum(axis=1))]
        if len(usable):
            typical = usable[0] if len(usable) == 1 else np.median(usable, axis=0)
            units = np.sqrt(self.count / np.where(typical > 0, typical, self.count))
            if self.plan.walls and not (curved := typical > 0).all():
                with np.errstate(all="ignore"):
                    units = np.where(curved, units, self._wall_units(points[:1]))
            self.scales = Scales(self.scales.logarithmic, units)
        return first

    def _some_rows(self, point: Array) -> tuple[Values, int]:
        task = self.task.replicate(self.replicate)
        some = task.sample.take(slice(None, None, max(1, task.sample.size // 2048)))
        return replace(task, sample=some).values(self.to_user(point)), some.size

    def _wall_units(self, point: Array) -> Array:
        """Return the moves that shift a wall by the rows' usual distance from it: a frontier has no curvature."""
        (values, size), paces = self._some_rows(point), np.zeros(point.shape[1])
        for slack, _ in self.plan.walls:
            slopes = row_gradients(slack, self.task.free, values, (size,)) @ self.jacobian(point)[0]
            distances = np.broadcast_to(compute([slack], values)[0], size)
            rows = np.isfinite(distances + slopes.sum(axis=1))
            paces = np.fmax(paces, np.abs(slopes[rows]).sum(axis=0) / np.abs(distances[rows]).sum())
        return np.where((paces > 0) & (paces < np.inf), 1 / paces, 1)

    def _kink_scales(self, point: Array) -> Array:
        values, _ = self._some_rows(point)
        distances = [
            np.abs(d[np.isfinite(d) & (d != 0)]) for d in compute(list(self.plan.kinks.values()), values)
        ]
        return np.array([np.median(d) if d.size else 1.0 for d in distances])

    def climb(
        self,
        starts: Array,
        replicates: Indices | None = None,
        *,
        frozen: Mask | None = None,
        iterations: int = ITERATIONS,
        tolerance: float | None = None,
        first: Quadratic | None = None,
    ) -> Solution:
        """Maximise from each start over the coordinates that are not `frozen` (P,).

        The solution's gradients and Hessians are zero for frozen coordinates, but for -1 on the diagonal.
        """
        which = self._which(starts, replicates)
        if self.is_opaque and len(starts) > 1:  # its step sizes adapt to one path at a time
            lanes = [
                self.climb(start[None], r[None], frozen=frozen, iterations=iterations, tolerance=tolerance)
                for start, r in zip(starts, which)
            ]
            return Solution._make(np.concatenate(part) for part in zip(*lanes))
        # The Hessian is taken one step before the end, so that step must be too short to change it.
        tolerance = min(1e-14 * self.count, 1e-6) if tolerance is None else tolerance

        def function(points: Array, lanes: Indices) -> Quadratic:
            return self(points, which[lanes])

        if frozen is not None and frozen.any():
            return maximise_holding(
                function, starts, frozen, self.scales, tolerance=tolerance, iterations=iterations
            )
        return maximise(
            function, starts, self.scales, tolerance=tolerance, iterations=iterations, first=first
        )

    def sharpen(
        self, starts: Array, replicates: Indices | None = None, frozen: Mask | None = None
    ) -> tuple[Solution, Solution]:
        """Follow maxima as the kinks' rounding shrinks to nothing; return the last two stages."""
        assert self.widths is not None
        sharper = copy.copy(self)
        sharper.widths = np.minimum(self.widths, _FIRST_WIDTH * self._kink_scales(starts[:1]))
        before = last = sharper.climb(starts, replicates, frozen=frozen)
        for _ in range(_SHARPENINGS):
            sharper.widths = sharper.widths / 10
            ahead = last.points + (last.points - before.points) / 10
            before, last = last, sharper.climb(ahead, replicates, frozen=frozen)
        return before, last
