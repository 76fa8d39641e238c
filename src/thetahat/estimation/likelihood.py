"""One likelihood stage from start to finish: the search, then the verdict on the best that it found."""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.diagnoses import multiple_maxima, nonregular, not_converged, support
from thetahat.estimation.judging.batch import plain_replicates
from thetahat.estimation.judging.ends import hidden_steep_ends, may_hide_an_end
from thetahat.estimation.judging.selection import Selection
from thetahat.estimation.judging.sharpening import on_the_kinks
from thetahat.estimation.judging.verdict import Verdict
from thetahat.estimation.results import Estimates, Maximum
from thetahat.estimation.searching.partitioned import search_partitions
from thetahat.estimation.searching.search import Search, search
from thetahat.estimation.stages.batches import task_among
from thetahat.estimation.surfaces.information import has_expectations, inverse_information
from thetahat.estimation.surfaces.objective import objective_of, over_active_rows
from thetahat.estimation.surfaces.surface import Surface
from thetahat.estimation.task import Task


def fit_likelihood(task: Task) -> Estimates:
    with np.errstate(all="ignore"):
        if not task.free:
            return _without_parameters(task)
        if task.sample.parts is not None:
            return _fit_one(*search_partitions(task))
        surface = Surface(task)
        found = search(surface)
        return _fit_one(surface, found) if task.sample.replicates == 1 else _fit_batch(surface, found)


def _without_parameters(task: Task) -> Estimates:
    count = task.sample.replicates
    nothing = np.empty((count, 0))
    loglik = over_active_rows(task, lambda active: objective_of(active).values(nothing, np.arange(count)))
    return Estimates(nothing, nothing, np.empty((count, 0, 0)), nothing > 0, ["converged"] * count, loglik)


def _fit_batch(surface: Surface, result: Search) -> Estimates:
    """Accept the replicates whose best lane is plainly regular, and give each other one a verdict of its own."""
    task, plan, found = surface.task, surface.plan, result.found
    count = task.sample.replicates
    best, plain, points, inverses, kinked = plain_replicates(surface, result)
    regular = np.ones(points.shape, dtype=bool)
    if (chosen := kinked & plain).any():
        inverses[chosen] = inverse_information(
            task_among(task, chosen), points[chosen], regular[chosen], expected=has_expectations(plan)
        )
    loglik = surface.values(best.points, np.arange(count)) if task.firth else best.values.copy()
    estimates = Estimates(
        _wrapped(surface, points), points, inverses, regular, ["converged"] * count, loglik, kinked
    )

    for replicate in map(int, np.flatnonzero(~plain)):
        lanes = np.flatnonzero(result.replicates == replicate)
        own = replace(result, found=found.take(lanes), origins=result.origins[replicate : replicate + 1])
        one = _fit_one(surface.of_replicate(replicate), own)
        for name in ("values", "points", "inverse_slope", "regular", "statuses", "loglik", "kinked"):
            getattr(estimates, name)[replicate] = getattr(one, name)[0]
        estimates.diagnoses[replicate] = one.diagnoses.get(0, ())
    return estimates


def _fit_one(surface: Surface, result: Search) -> Estimates:
    task, selection = surface.task.replicate(surface.replicate), Selection(surface, result)
    verdict, maxima = selection.verdict(), selection.maxima
    smooth_height = verdict.height
    if surface.plan.kinks and np.isfinite(verdict.height):
        verdict = on_the_kinks(surface, verdict)
    points = verdict.values[None] if verdict.regular.all() else surface.to_user(verdict.point[None])
    if np.isfinite(verdict.height):
        if task.firth:
            verdict.height = float(surface.values(verdict.point[None])[0])
        verdict.values = _wrapped(surface, verdict.values[None])[0]
        own = next((m for m in maxima if abs(m.loglik - smooth_height) < 1e-6), None)
        others = [m for m in maxima if m is not own]
        best = Maximum(surface.named(verdict.values), verdict.height)
        verdict.diagnoses += (
            multiple_maxima.rivals(replace(best, loglik=smooth_height), others) if others else []
        )
        if verdict.status in ("converged", "boundary"):
            maxima = sorted([best, *others], key=lambda m: (m.spurious, m is not best, -m.loglik))
        verdict = _annotated(surface, task, points, verdict)
    return Estimates(
        verdict.values[None],
        points,
        verdict.inverse[None],
        verdict.regular[None],
        [verdict.status],
        np.array([verdict.height]),
        np.array([verdict.kinked]),
        {0: tuple(verdict.diagnoses)} if verdict.diagnoses else {},
        tuple(maxima),
        verdict.factors,
    )


def _wrapped(surface: Surface, values: Array) -> Array:
    """Return a copy with angles in (-π, π]."""
    values = values.copy()
    for j in surface.plan.angles:
        values[:, j] -= 2 * np.pi * np.ceil(values[:, j] / (2 * np.pi) - 0.5)
    return values


def _annotated(surface: Surface, task: Task, points: Array, verdict: Verdict) -> Verdict:
    """Add the diagnoses that concern a maximum that does exist."""
    steep = [ends for ends, (is_steep,) in nonregular.steep_ends(task, points) if is_steep]
    if verdict.regular.all() and not verdict.kinked and may_hide_an_end(surface):
        steep.append(hidden_steep_ends(surface, points[0], verdict.inverse))
    for ends in steep:
        if (touched := verdict.regular & ends).any():
            verdict.hold(touched)
            verdict.note(
                "converged", nonregular.infinite_information(tuple(surface.named(points[0], touched)))
            )
    if surface.task.sample.replicates == 1:
        verdict.diagnoses += support.missing_lowest(surface.plan, task, points)
    if inaccurate := not_converged.inaccurate(surface.plan, task, points):
        return Verdict.none(verdict.point, inaccurate)
    return verdict
