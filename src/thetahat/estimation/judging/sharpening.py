"""From the maximum of a likelihood whose kinks are rounded to that of the true one."""

import copy

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.estimation.diagnoses import nonregular, unbounded
from thetahat.estimation.judging.curvature import Curvature
from thetahat.estimation.judging.verdict import Verdict
from thetahat.estimation.surfaces.information import has_expectations, inverse_information
from thetahat.estimation.surfaces.surface import Surface
from thetahat.estimation.task import Task
from thetahat.graph import Expr
from thetahat.solver.trust_region import Solution

_MOST_DIRECTIONS = 12


def sharpened(
    surface: Surface, points: Array, replicates: Indices | None, held: Mask | None
) -> tuple[Solution, Mask, Mask]:
    """Return the maxima without rounding, which of them lie on a kink, and which settled at a finite height."""
    before, last = surface.sharpen(points, replicates, held)
    curvatures = before.hessians.diagonal(axis1=1, axis2=2), last.hessians.diagonal(axis1=1, axis2=2)
    smooth = last.converged & np.isclose(*curvatures, rtol=1e-4, atol=0).all(axis=1)
    return last, ~smooth, np.abs(last.values - before.values) < 1e-6 * surface.count


def _highest_nearby(surface: Surface, verdict: Verdict) -> tuple[Solution, Mask, Mask]:
    """Rounding merges maxima on either side of a kink, so unless there is only one, look beside it too."""
    best = sharpened(surface, verdict.point[None], None, verdict.held)
    if surface.plan.single_peak or verdict.factors is None or surface.widths is None:
        return best
    covariance = verdict.factors[1][~verdict.held][:_MOST_DIRECTIONS]
    moves = 0.2 * covariance / np.sqrt(verdict.factors[1].diagonal()[~verdict.held])[:_MOST_DIRECTIONS, None]
    finer = copy.copy(surface)
    finer.widths = surface.widths / 100
    beside = finer.climb(verdict.point + np.vstack([moves, -moves]), frozen=verdict.held).points
    heights = np.nan_to_num(surface.values(beside), nan=-np.inf)
    if heights.max(initial=-np.inf) < best[0].values[0] + 1e-9:
        return best
    return sharpened(finer, beside[[np.argmax(heights)]], None, verdict.held)


def _is_informative(task: Task, values: Array, expected: bool) -> bool:
    """Say whether the information at these values has full rank."""
    (inverse,) = inverse_information(
        task, values[None], np.ones((1, len(values)), dtype=bool), expected=expected
    )
    errors = np.sqrt(inverse.diagonal())
    return bool((errors > 0).all() and np.linalg.cond(inverse / np.outer(errors, errors)) < 1e10)


def on_the_kinks(surface: Surface, verdict: Verdict) -> Verdict:
    """Carry a verdict on the rounded likelihood over to the true one."""
    task, plan = surface.task.replicate(surface.replicate), surface.plan
    peak, (kinked,), (settled,) = _highest_nearby(surface, verdict)
    rounded, sharp = surface.to_user(np.array([verdict.point, peak.points[0]]))
    if not settled:
        limits = np.where(np.abs(sharp) < 1e-6 * np.abs(rounded), 0, sharp)
        verdict = Verdict.none(
            peak.points[0], unbounded.no_maximum(surface.named(limits, limits != sharp), not plan.stated)
        )
        verdict.values = limits
        return verdict
    verdict.point, verdict.height, verdict.kinked = peak.points[0], float(peak.values[0]), bool(kinked)
    verdict.values, verdict.factors = np.where(verdict.regular, sharp, verdict.values), None
    expected = has_expectations(plan)
    if verdict.status == "unidentified" and _is_informative(task, sharp, expected):
        # What is flat is only a tie between two kinks, as between the middle two of an even sample.
        verdict.values, verdict.regular[:], verdict.status, verdict.diagnoses = sharp, True, "converged", []
        verdict.kinked = True
    if verdict.kinked:
        verdict.inverse = inverse_information(task, sharp[None], verdict.regular[None], expected=expected)[0]
        owners = frozenset[Expr]().union(*(distance.symbols for distance in plan.kinks.values()))
        verdict.note(
            "converged", nonregular.on_a_kink(tuple(p.name for p in task.free if p in owners), expected)
        )
    else:
        covariance = Curvature(peak.gradients[0], peak.hessians[0], verdict.held).covariance
        (jacobian,) = surface.jacobian(peak.points)
        verdict.inverse = jacobian @ covariance @ jacobian.T
    return verdict
