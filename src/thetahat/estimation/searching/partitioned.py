"""A likelihood over partitions: the search runs on a pilot, and the last steps and the verdict on all rows."""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.errors import DataError
from thetahat.estimation.judging.walls import against_walls
from thetahat.estimation.searching.pilot import pilot_of, refuse_collinear
from thetahat.estimation.searching.search import Search, contenders_of, search
from thetahat.estimation.surfaces.basis import WorkingBasis
from thetahat.estimation.surfaces.objective import objective_of, over_active_rows
from thetahat.estimation.surfaces.surface import Surface
from thetahat.estimation.task import Task
from thetahat.graph import Values
from thetahat.messages import listing
from thetahat.solver.trust_region import Quadratic


class SummedObjective:
    """Each call is one pass over the partitions, in the working `basis` of a pilot."""

    def __init__(self, task: Task, basis: WorkingBasis) -> None:
        self.task, self.basis = task, basis

    def __call__(self, points: Array, replicates: Indices, widths: Array | None = None) -> Quadratic:
        like = self.basis.without_rows()
        return over_active_rows(self.task, lambda part: objective_of(part, like)(points, replicates, widths))

    def values(self, points: Array, replicates: Indices) -> Array:
        return self(points, replicates)[0]


class WholeSurface(Surface):
    """The surface of all the rows, in the coordinates of the `pilot`, which has been calibrated."""

    def __init__(self, task: Task, pilot: Surface) -> None:
        vars(self).update(vars(pilot))
        self.task, self.pilot, self.objective = task, pilot, SummedObjective(task, pilot.basis)
        assert task.sample.parts is not None
        self._count = task.sample.parts.weight
        if not self.plan.complete:
            self._count = over_active_rows(task, lambda part: part.sample.total(part.sample.weights))

    @property
    def count(self) -> float:
        return self._count

    def _some_rows(self, point: Array) -> tuple[Values, int]:
        return self.pilot._some_rows(point)


def _refuse_wall(pilot: Surface, explored: Search) -> None:
    """Following a wall takes hundreds of passes. The pilot holds the extreme rows, so it meets the same walls."""
    inside = explored.origins if explored.feasible is None else explored.feasible
    verdict = against_walls(pilot, np.vstack([inside, explored.found.points]), -np.inf)
    if verdict is not None and verdict.status == "boundary":
        names = [symbol.name for symbol, regular in zip(pilot.task.free, verdict.regular) if not regular]
        raise DataError(
            f"The maximum in {listing(names)} seems to lie where a mean, a probability or the support meets its "
            "limit in some row, and finding it there needs all the rows in memory. Use a link that keeps the "
            "argument in range, such as exp or logistic; or fit part of the data."
        )


def search_partitions(task: Task) -> tuple[Surface, Search]:
    pilot = Surface(pilot_of(task))
    refuse_collinear(task, pilot.basis)
    explored = search(pilot)
    surface, origin = WholeSurface(task, pilot), explored.origins[0]
    found = surface.climb(contenders_of(pilot, explored.found, origin))
    if not np.isfinite(found.values).any():  # the pilot's maxima leave some other row impossible
        found = surface.climb(origin[None])
    if pilot.plan.walls and not found.converged[np.argmax(found.values)]:
        _refuse_wall(pilot, explored)
    return surface, replace(explored, found=found, replicates=np.zeros(len(found.values), dtype=np.intp))
