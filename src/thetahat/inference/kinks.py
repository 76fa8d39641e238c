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
from thetahat.inference.links import held_whitening, is_on_a_kink, widened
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


class _Rows:
    """How the rows of each replicate lie about one kink. `ties` counts those on it."""

    def __init__(self, task: Task, points: Array, distance: Expr) -> None:
        sample = task.sample.at_hand
        values = replace(task, sample=sample).values(points)
        distances = by_row(distance, values, sample)
        counts = counted(sample.frequencies, plan_of(task).condition, values, sample) * np.isfinite(distances)
        self._whole = (
            1 if task.sample.parts is None else task.sample.parts.count / sample.total(sample.frequencies)
        )
        order = np.argsort(np.abs(distances), axis=1)
        self._distances, counts = (np.take_along_axis(each, order, axis=1) for each in (distances, counts))
        # The fit has put some rows on the kink itself, and those say nothing of the others' density.
        usual = self._reaching(counts, 0.9 * counts.sum(axis=1))
        self._off = counts * (np.abs(self._distances) > 1e-8 * usual[:, None])
        self.size, self.ties = (
            self._whole * counts.sum(axis=1),
            self._whole * (counts - self._off).sum(axis=1),
        )

    def _reaching(self, counts: Array, wanted: Array) -> Array:
        """Return the distance within which so many rows lie."""
        places = np.argmax(counts.cumsum(axis=1) >= wanted[:, None], axis=1)
        return np.asarray(np.abs(self._distances[np.arange(len(places)), places]))

    def bandwidths(self) -> Array:
        # An extreme quantile has few rows on one side, and a wide kernel would see only the other.
        above, total = np.vecdot(self._off, self._distances > 0), self._off.sum(axis=1)
        size = np.maximum(2 * np.minimum(above, total - above), 4)
        return self._reaching(
            self._off, np.minimum(_SHARE * size / np.cbrt(self._whole * size), 0.75 * total)
        )


def has_kernel_slopes(step: Step) -> bool:
    """Say whether the maximum is on a kink that the stage's graph shows, as an opaque function's does not."""
    return is_on_a_kink(step) and bool(plan_of(step.task).kinks)


def has_many_ties(step: Step) -> bool:
    """Say whether the outcome is so coarse that the estimate moves in steps of more than its standard error."""
    task = step.task
    with np.errstate(all="ignore"):
        about = [_Rows(task, step.estimates.points, distance) for distance in plan_of(task).kinks.values()]
    return any(np.mean(rows.ties - len(task.free) > np.sqrt(rows.size)) > 0.5 for rows in about)


def kernel_slopes(step: Step, inputs: tuple[Expr, ...] = ()) -> tuple[Array, Array]:
    """Return the inverse (R, P, P) of minus the Hessian, and the estimates' slopes (R, P, m) in `inputs`."""
    task, points = widened(step, inputs)
    own, plan = len(step.task.free), plan_of(task)
    with np.errstate(all="ignore"):
        widths = {
            symbol: _Rows(task, points, distance).bandwidths() for symbol, distance in plan.kinks.items()
        }
        known = {**task.known, **widths}
        hessians = derivatives_at(replace(task, stage=_kernel_stage(plan), known=known), points)[2]
    basis = held_whitening(step)
    curvature = -basis @ hessians[:, :own, :own] @ basis.mT
    usable = np.isfinite(curvature).all(axis=(1, 2), keepdims=True)
    inverse = basis.mT @ np.linalg.pinv(np.where(usable, curvature, 0), hermitian=True) @ basis
    inverse = np.where(usable, inverse, np.nan)
    return inverse, inverse @ hessians[:, :own, own:]
