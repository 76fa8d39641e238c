"""Working on some of a batch's replicates, and on arrays with a row for each."""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.results import Estimates, Status
from thetahat.estimation.task import Task
from thetahat.graph import ONE, Expr, Values
from thetahat.kernels import compute
from thetahat.language.model import Likelihood, OpaqueLikelihood
from thetahat.language.sample import Sample


def by_row(expr: Expr, values: Values, sample: Sample) -> Array:
    """Return an expression's values as an array (R, n), which may be a read-only view."""
    return np.broadcast_to(compute([expr], values)[0], (sample.replicates, sample.size))


def counted(weights: Array | None, condition: Expr, values: Values, sample: Sample) -> Array:
    """Return `weights` as an array (R, n), with 0 where `condition` fails."""
    weights = np.ones(1) if weights is None else weights
    if condition is not ONE:
        weights = weights * (compute([condition], values)[0] != 0)
    return np.broadcast_to(weights, (sample.replicates, sample.size))


def weighted_sum(weights: Array, rows: Array) -> Array:
    """Sum (R, n, ...) over its rows. One of weight 0 adds nothing, whatever it holds."""
    total = np.einsum("rn,rn...->r...", weights, rows)
    if not np.isfinite(total).all():
        kept = np.where((weights != 0).reshape(weights.shape + (1,) * (rows.ndim - 2)), rows, 0)
        total = np.einsum("rn,rn...->r...", weights, kept)
    return np.asarray(total)


def task_among(task: Task, chosen: Mask) -> Task:
    sample = task.sample.among(np.flatnonzero(chosen))
    known, start = ({key: value[chosen] for key, value in each.items()} for each in (task.known, task.start))
    return replace(task, sample=sample, known=known, start=start)


def blank(task: Task, status: Status) -> Estimates:
    """Return estimates that are NaN in every replicate."""
    count, width = task.sample.replicates, len(task.free)
    return Estimates(
        np.full((count, width), np.nan),
        np.full((count, width), np.nan),
        np.zeros((count, width, width)),
        np.zeros((count, width), dtype=bool),
        [status] * count,
        np.full(count, np.nan) if isinstance(task.stage, Likelihood | OpaqueLikelihood) else None,
        np.zeros(count, dtype=bool),
    )


def spread(part: Estimates, chosen: Mask, task: Task) -> Estimates:
    """Return the estimates of the `chosen` replicates among all of the task's; the rest have none."""
    whole, places = blank(task, "nonexistent"), np.flatnonzero(chosen).tolist()
    for name in ("values", "points", "inverse_slope", "regular", "loglik", "kinked"):
        if (found := getattr(part, name)) is not None:
            getattr(whole, name)[chosen] = found
    for place, status in zip(places, part.statuses):
        whole.statuses[place] = status
    whole.diagnoses.update({places[replicate]: found for replicate, found in part.diagnoses.items()})
    return whole
