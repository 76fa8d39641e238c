"""A way into the region where every row is possible, for when no start has landed in it."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.structure.plan import Plan
from thetahat.estimation.surfaces.surface import Surface
from thetahat.graph import INF, evaluate, ops, parameter
from thetahat.language.model import Likelihood, Term

_UNIT = parameter("`slack unit")
_ROUNDS = 40


@lru_cache(maxsize=16)
def _pushing(plan: Plan) -> Likelihood:
    """Return a smooth function that rises as rows come inside the walls."""
    terms = [
        Term(ops.where(slack < INF, ops.log_logistic(slack / _UNIT), 0), "wall", when)
        for slack, when in plan.walls
    ]
    return Likelihood(parameters=plan.free, source="", terms=tuple(terms))


def inside_the_walls(surface: Surface, start: Array) -> Array:
    """Return the first point (1, P) with a finite likelihood on a climb from `start` (1, P), or else the last."""
    task, parameters = surface.task, surface.to_user(start)
    slacks = np.hstack(evaluate([slack for slack, _ in surface.plan.walls], task.values(parameters)))
    unit = np.abs(slacks[np.isfinite(slacks)]).max(initial=0) or 1.0
    pushing = Surface(
        replace(task, stage=_pushing(surface.plan), known={**task.known, _UNIT: np.array([unit])})
    )
    point = pushing.from_user(parameters)
    pushing.calibrate(point)
    for _ in range(_ROUNDS):
        point = pushing.climb(point, iterations=2).points
        if np.isfinite(surface.values(start := surface.from_user(pushing.to_user(point)))[0]):
            break
    return start
