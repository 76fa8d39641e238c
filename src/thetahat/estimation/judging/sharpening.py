"""From the maximum of a likelihood whose kinks are rounded to that of the true one."""

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.estimation.diagnoses import nonregular, unbounded
from thetahat.estimation.judging.curvature import Curvature
from thetahat.estimation.judging.verdict import Verdict
from thetahat.estimation.surfaces.information import has_expectations, inverse_information
from thetahat.estimation.surfaces.surface import Surface
from thetahat.graph import Expr
from thetahat.solver.trust_region import Solution


def sharpened(
    surface: Surface, points: Array, replicates: Indices | None, held: Mask | None
) -> tuple[Solution, Mask, Mask]:
    """Return the maxima without rounding, which of them lie on a kink, and which settled at a finite height."""
    before, last = surface.sharpen(points, replicates, held)
    curvatures = before.hessians.diagonal(axis1=1, axis2=2), last.hessians.diagonal(axis1=1, axis2=2)
    smooth = last.converged & np.isclose(*curvatures, rtol=1e-4, atol=0).all(axis=1)
    return last, ~smooth, np.abs(last.values - before.values) < 1e-6 * surface.count


def on_the_kinks(surface: Surface, verdict: Verdict) -> Verdict:
    """Carry a verdict on the rounded likelihood over to the true one."""
    task, plan = surface.task.replicate(surface.replicate), surface.plan
    peak, (kinked,), (settled,) = sharpened(surface, verdict.point[None], None, verdict.held)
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
    if kinked:
        expected = has_expectations(plan)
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
