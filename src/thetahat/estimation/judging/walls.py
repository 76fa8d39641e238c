"""A maximum against a wall: where a mean, a probability or a support meets its limit in some rows.

Such limits differ by row, or are not linear, so no coordinate follows them. A logarithmic barrier keeps the
climb inside, and the maximum is followed as the barrier's weight falls to nothing.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.diagnoses import boundary
from thetahat.estimation.judging.curvature import Curvature
from thetahat.estimation.judging.verdict import Verdict
from thetahat.estimation.structure.plan import Plan
from thetahat.estimation.surfaces.scores import row_gradients
from thetahat.estimation.surfaces.surface import Surface
from thetahat.graph import INF, evaluate, ops, parameter
from thetahat.language.model import Likelihood, Term

_WEIGHT = parameter("`barrier")
_WEIGHTS = 10.0 ** -np.arange(1, 12)
_FIRMEST = 5e-8  # with a lighter barrier the Hessian is too ill-conditioned to invert


@lru_cache(maxsize=16)
def _with_barrier(plan: Plan) -> Likelihood:
    barriers = [
        Term(_WEIGHT * ops.where(slack < INF, ops.log(slack), 0), "barrier", when)
        for slack, when in plan.walls
    ]
    return Likelihood(parameters=plan.free, source="", terms=(*plan.terms, *barriers))


def against_walls(surface: Surface, starts: Array, height: float) -> Verdict | None:
    """Return the verdict on a maximum of at least `height`, reached from one of `starts`, if there is one."""
    task, plan = surface.task.replicate(surface.replicate), surface.plan
    path = [surface.to_user(starts)]
    for weight in _WEIGHTS:
        inner = Surface(
            replace(task, stage=_with_barrier(plan), known={**task.known, _WEIGHT: np.array([weight])})
        )
        ahead = path[-1] if len(path) < 3 else np.vstack([path[-1], path[-1] + (path[-1] - path[-2]) / 10])
        points = inner.from_user(ahead)
        found = inner.climb(points, first=inner.calibrate(points), tolerance=1e-4 * weight)
        found = found.take([int(np.argmax(found.values))])
        path.append(inner.to_user(found.points))
        if weight >= _FIRMEST:
            curvature = Curvature(found.gradients[0], found.hessians[0], np.zeros(len(task.free), dtype=bool))
            jacobian = inner.jacobian(found.points)[0]

    point, earlier = surface.from_user(path[-1]), surface.from_user(path[-3])
    reached, before = surface.values(np.vstack([point, earlier]))
    settled = (np.abs(point - earlier) < 1e-4 * surface.scales.at(point)).all() and reached - before < 1e-5
    if not (settled and reached > height - 1e-6 and curvature.least > 0 and curvature.decrement < 1e-6):
        return None

    # The rows that bind are those whose slack shrinks with the barrier.
    touched = np.zeros(len(task.free), dtype=bool)
    for slack, when in plan.walls:
        now, then = (evaluate([ops.where(when, slack, INF)], task.values(path[k]))[0] for k in (-1, -3))
        rows = np.flatnonzero(np.broadcast_to(now < then / 5, task.sample.size))
        block = replace(task, sample=task.sample.take(rows))
        touched |= row_gradients(slack, task.free, block.values(path[-1]), rows.shape).any(axis=0)
    limits = (path[-1] + (path[-1] - path[-2]) / 9)[0]
    limits[np.abs(limits) < 0.01 * np.abs(path[-2][0])] = 0
    verdict = Verdict.plain(point[0], float(reached), limits, jacobian, curvature.covariance)
    if touched.any():
        verdict.regular &= ~touched
        verdict.note("boundary", boundary.at_wall(surface.named(limits, touched)))
    return verdict
