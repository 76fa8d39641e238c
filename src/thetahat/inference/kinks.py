"""The expected curvature at a maximum on a kink, estimated from the data and not from the stage's law.

The second derivative of |d| is a spike at d = 0. A normal kernel in its place (Powell 1991) measures how densely
the rows lie about the kink, which is what a median's precision rests on.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.run import Step
from thetahat.estimation.stages.batches import by_row, counted
from thetahat.estimation.structure.kinks import smooth_kinks
from thetahat.estimation.structure.plan import Plan, plan_of
from thetahat.estimation.surfaces.objective import derivatives_at
from thetahat.estimation.task import Task
from thetahat.graph import Expr, ops
from thetahat.inference.links import held_whitening, widened
from thetahat.language.model import Likelihood, Term

_SHARE = 1.5  # with m rows on its emptier side, this many times (2m)^(2/3) lie within a bandwidth of a kink


def _with_kernel(distance: Expr, width: Expr) -> Expr:
    """Return what has the value and the slope of |d|, and the kernel as its curvature."""
    here = ops.hold(distance)
    return ops.sign(distance) * distance + ops.normpdf(here / width) / width * (distance - here) ** 2


@lru_cache(maxsize=64)
def _kernel_stage(plan: Plan) -> Likelihood:
    loglik, _ = smooth_kinks(plan.loglik, plan.unknown, plan.written, _with_kernel)
    return Likelihood(parameters=plan.free, source="", terms=(Term(loglik, "kernel", plan.condition),))


def _bandwidths(task: Task, points: Array) -> dict[Expr, Array]:
    plan, sample = plan_of(task), task.sample.at_hand
    values = replace(task, sample=sample).values(points)
    counts = counted(sample.frequencies, plan.condition, values, sample)
    whole = 1 if task.sample.parts is None else task.sample.parts.count / sample.total(sample.frequencies)
    widths = {}
    for symbol, distance in plan.kinks.items():
        distances = by_row(distance, values, sample)
        gaps = np.where((counts > 0) & np.isfinite(distances), np.abs(distances), 0)
        # The fit has put some rows on the kink itself, and those say nothing of the others' density.
        weights = counts * (gaps > 1e-8 * gaps.mean(axis=1, keepdims=True))
        order = np.argsort(gaps, axis=1)
        within = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
        # An extreme quantile has few rows on one side, and a wide kernel would see only the other.
        above = np.vecdot(weights, distances > 0)
        size = np.maximum(2 * np.minimum(above, within[:, -1] - above), 4)
        wanted = np.minimum(_SHARE * size / np.cbrt(whole * size), 0.75 * within[:, -1])
        lanes = np.arange(len(gaps))
        widths[symbol] = gaps[lanes, order[lanes, np.argmax(within >= wanted[:, None], axis=1)]]
    return widths


def kernel_slopes(step: Step, inputs: tuple[Expr, ...] = ()) -> tuple[Array, Array]:
    """Return the inverse (R, P, P) of minus the Hessian, and the estimates' slopes (R, P, m) in `inputs`."""
    task, points = widened(step, inputs)
    own, plan = len(step.task.free), plan_of(task)
    with np.errstate(all="ignore"):
        known = {**task.known, **_bandwidths(task, points)}
        hessians = derivatives_at(replace(task, stage=_kernel_stage(plan), known=known), points)[2]
    basis = held_whitening(step)
    curvature = -basis @ hessians[:, :own, :own] @ basis.mT
    usable = np.isfinite(curvature).all(axis=(1, 2), keepdims=True)
    inverse = basis.mT @ np.linalg.pinv(np.where(usable, curvature, 0), hermitian=True) @ basis
    inverse = np.where(usable, inverse, np.nan)
    return inverse, inverse @ hessians[:, :own, own:]
