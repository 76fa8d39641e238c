"""A stage's log-likelihood with two derivatives, in the working basis: compiled, or numerical if opaque."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.data.table import T
from thetahat.errors import ModelError
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.structure.ranges import inequalities
from thetahat.estimation.surfaces.basis import WorkingBasis
from thetahat.estimation.surfaces.firth import FirthPenalty
from thetahat.estimation.surfaces.scores import row_gradients
from thetahat.estimation.task import Task
from thetahat.graph import ONE
from thetahat.kernels import Sums, compute
from thetahat.language.model import OpaqueLikelihood
from thetahat.language.sample import Sample, added
from thetahat.solver.differences import Differences
from thetahat.solver.trust_region import Quadratic


class Objective(Protocol):
    task: Task
    basis: WorkingBasis

    def __call__(self, points: Array, replicates: Indices, widths: Array | None = None) -> Quadratic:
        """Return the quadratic model at each point, with the kinks rounded to `widths`."""

    def values(self, points: Array, replicates: Indices) -> Array:
        """Return the log-likelihood alone, without any penalty."""


def active_rows(task: Task) -> Mask | None:
    """Return the rows (n,) or (R, n) in which some term counts, or None for all."""
    condition = plan_of(task).condition
    if condition is ONE:
        return None
    (holds,) = compute([condition], task.values())
    return np.asarray(np.broadcast_to(holds, (*holds.shape[:-1], task.sample.size)) != 0)


def without_idle_rows(task: Task) -> Task:
    active = active_rows(task)
    if active is None or active.ndim > 1 or active.all():
        return task
    return replace(task, sample=task.sample.take(np.flatnonzero(active)))


def over_active_rows(task: Task, function: Callable[[Task], T], combine: Callable[[T, T], T] = added) -> T:
    """Return a function of the task without its idle rows, combined over the partitions that have others."""
    if task.sample.parts is None:
        return function(without_idle_rows(task))

    def of_part(part: Sample, _: object) -> T | None:
        active = without_idle_rows(replace(task, sample=part))
        return function(active) if active.sample.size else None

    return task.sample.parts.gather(of_part, combine)


def working_basis(task: Task, like: WorkingBasis | None = None) -> WorkingBasis:
    plan = plan_of(task)
    rebasings = None if like is None else like.rebasings
    return WorkingBasis(
        plan.split,
        task.free,
        plan.movable,
        task.values(),
        task.sample.size,
        complete=plan.complete,
        absorbers=plan.absorbers,
        rebasings=rebasings,
    )


class CompiledObjective:
    def __init__(self, task: Task, basis: WorkingBasis, sums: Sums | None = None) -> None:
        plan, sample = plan_of(task), task.sample
        self.task, self.basis = task, basis
        self._sums = (sums or plan.sums).bind(sample.columns, basis.designs, sample.weights, sample.size)
        self._constants = np.empty((sample.replicates, len(plan.constants)))
        for j, symbol in enumerate(plan.constants):
            # A width that is not quite 0 keeps the derivatives finite on the kink itself.
            self._constants[:, j] = 1e-100 if symbol in plan.kinks else task.known[symbol]
        self._width_at = [plan.constants.index(symbol) for symbol in plan.kinks]
        self._penalty = FirthPenalty(task, basis) if task.firth else None

    def _unpenalised(self, points: Array, replicates: Indices, widths: Array | None) -> Quadratic:
        constants, basis = self._constants[replicates], self.basis
        if widths is not None:
            constants[:, self._width_at] = widths
        if not basis.shared:
            return self._sums(points, constants, replicates)
        values, gradients, hessians = self._sums(points[:, basis.gather], constants, replicates)
        return values, basis.merged(gradients, 1), basis.merged(basis.merged(hessians, 1), 2)

    def __call__(self, points: Array, replicates: Indices, widths: Array | None = None) -> Quadratic:
        quadratic = self._unpenalised(points, replicates, widths)
        if self._penalty is not None:
            for lane, replicate in enumerate(replicates):
                for whole, part in zip(quadratic, self._penalty(points[lane], int(replicate))):
                    whole[lane] += part
        return quadratic

    def values(self, points: Array, replicates: Indices) -> Array:
        return self._unpenalised(points, replicates, None)[0]


class OpaqueObjective:
    def __init__(self, task: Task, basis: WorkingBasis, whiten: bool = True) -> None:
        assert isinstance(task.stage, OpaqueLikelihood)
        self._whiten = whiten
        self.task, self.basis, self._stage = task, basis, task.stage
        self._box = inequalities(plan_of(task).slacks, task).box()
        self._differences: dict[int, Differences] = {}

    def differences(self, replicate: int) -> Differences:
        if replicate not in self._differences:
            task = self.task.replicate(replicate)
            values, weights = task.values(), task.sample.weights
            if weights is not None and not self._stage.by_row:
                raise ModelError("Weights need each row's log-likelihood, but the function returns a total.")
            self._differences[replicate] = Differences(
                lambda point: self._stage.call(values | dict(zip(task.free, point))),
                weights,
                self._box[0][replicate],
                self._box[1][replicate],
                self._whiten,
            )
        return self._differences[replicate]

    def __call__(self, points: Array, replicates: Indices, widths: Array | None = None) -> Quadratic:
        values, gradients, hessians = zip(*(self.differences(int(r))(x) for x, r in zip(points, replicates)))
        return np.array(values), np.array(gradients), np.array(hessians)

    def values(self, points: Array, replicates: Indices) -> Array:
        return np.array([self.differences(int(r)).value(x) for x, r in zip(points, replicates)])


def objective_of(task: Task, like: WorkingBasis | None = None) -> Objective:
    kind = OpaqueObjective if isinstance(task.stage, OpaqueLikelihood) else CompiledObjective
    return kind(task, working_basis(task, like))


def derivatives_at(task: Task, points: Array) -> Quadratic:
    """Return each replicate's log-likelihood, gradient and Hessian at `points` (R, P), in the user's terms."""
    return _derivatives(task, points, None)


def cross_hessian(task: Task, points: Array, count: int) -> Array:
    """Return the Hessian's block between the first `count` parameters and the rest."""
    return _derivatives(task, points, count)[2][:, :count, count:]


def _derivatives(task: Task, points: Array, crossed: int | None) -> Quadratic:
    def of_rows(active: Task) -> Quadratic:
        objective: Objective
        if isinstance(active.stage, OpaqueLikelihood):
            # With earlier estimates among the parameters, the point often lies on a ridge.
            objective = OpaqueObjective(active, working_basis(active), whiten=False)
        else:
            sums = None if crossed is None else plan_of(active).cross_sums(crossed)
            objective = CompiledObjective(active, working_basis(active), sums)
        change = objective.basis.from_user
        values, gradients, hessians = objective(points @ change.T, np.arange(len(points)))
        return values, gradients @ change, change.T @ hessians @ change

    return over_active_rows(replace(task, firth=False), of_rows)


def scores_at(task: Task, points: Array, rows: Indices) -> Array:
    """Return the unweighted scores (R, len(rows), P) of these rising rows at `points` (R, P)."""
    stage = task.stage
    if isinstance(stage, OpaqueLikelihood):
        if not stage.by_row:
            raise ModelError("This needs each row's log-likelihood, but the function returns their total.")
        # An opaque function may relate rows to one another, so it always sees all of them.
        objective = OpaqueObjective(task, working_basis(task))
        return np.array([objective.differences(r).row_gradients(x)[rows] for r, x in enumerate(points)])
    is_run = rows[-1] - rows[0] + 1 == len(rows)
    block = replace(task, sample=task.sample.take(slice(rows[0], rows[-1] + 1) if is_run else rows))
    values, rounds = block.values(points), task.sample.size / len(rows)
    return row_gradients(plan_of(task).loglik, task.free, values, (len(points), len(rows)), rounds)
