"""One likelihood stage from start to finish: the search, then the verdict on the best that it found."""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.estimation.curvature import regular_covariances
from thetahat.estimation.diagnoses import multiple_maxima, nonregular, not_converged, support, unbounded
from thetahat.estimation.information import has_expectations, inverse_information
from thetahat.estimation.objective import active_rows, objective_of, without_idle_rows
from thetahat.estimation.plan import stage_loglik
from thetahat.estimation.results import Estimates, Maximum
from thetahat.estimation.search import Search, distinct, search
from thetahat.estimation.surface import Surface
from thetahat.estimation.task import Task
from thetahat.estimation.verdict import Examination, Verdict
from thetahat.solver.trust_region import Solution

__all__ = ["active_rows", "fit_likelihood", "stage_loglik"]

_MOST_EXAMINED = 12


def fit_likelihood(task: Task) -> Estimates:
    with np.errstate(all="ignore"):
        if not task.free:
            return _without_parameters(task)
        surface = Surface(task)
        result = search(surface)
        return _fit_one(surface, result) if task.sample.replicates == 1 else _fit_batch(task, surface, result)


def _without_parameters(task: Task) -> Estimates:
    count = task.sample.replicates
    nothing = np.empty((count, 0))
    loglik = objective_of(without_idle_rows(task)).values(nothing, np.arange(count))
    return Estimates(nothing, nothing, np.empty((count, 0, 0)), nothing > 0, ["converged"] * count, loglik)


def _in_users_terms(
    surface: Surface, points: Array, covariances: Array, replicates: Indices | None
) -> tuple[Array, Array]:
    jacobians = (
        surface.basis.to_user if surface.coordinates.is_identity else surface.jacobian(points, replicates)
    )
    return surface.to_user(points, replicates), jacobians @ covariances @ jacobians.swapaxes(-1, -2)


def _fit_batch(task: Task, surface: Surface, result: Search) -> Estimates:
    """Accept the replicates whose best lane is plainly regular, and give each other one a fit of its own."""
    count, found, plan = task.sample.replicates, result.found, surface.plan
    everyone = np.arange(count)
    heights = np.where(
        unbounded.on_a_spike(found, surface.scales, result.origins[result.replicates]), -np.inf, found.values
    )
    # Of equal maxima the earliest lane wins, which keeps the labels of the start.
    order = np.lexsort((-(heights - 1e-7 * (np.arange(len(heights)) >= count)), result.replicates))
    best = found.take(order[np.searchsorted(result.replicates[order], everyone)])
    plain, covariances = regular_covariances(best, surface.scales, plan.single_peak)
    kinked = np.zeros(count, dtype=bool)
    if plan.kinks:
        best, kinked, settled = _sharpened(surface, best.points, everyone, None)
        plain &= settled
    points, inverses = _in_users_terms(surface, best.points, covariances, everyone)
    values = surface.task.values(points)
    plain &= ~unbounded.is_spurious(plan, surface.task, values)
    for _, steep in nonregular.steep_ends(plan, values, count):
        plain &= ~steep
    regular = np.ones(points.shape, dtype=bool)
    if kinked.any():
        inverses[kinked] = inverse_information(task, points, regular, expected=has_expectations(plan))[kinked]
    loglik = surface.values(best.points, everyone) if task.firth else best.values
    estimates = Estimates(points.copy(), points, inverses, regular, ["converged"] * count, loglik, kinked)

    for replicate in map(int, np.flatnonzero(~plain)):
        lanes = result.replicates == replicate
        own = replace(result, found=found.take(lanes), origins=result.origins[replicate : replicate + 1])
        one = _fit_one(surface.of_replicate(replicate), own)
        for name in ("values", "points", "inverse_slope", "regular", "statuses", "loglik", "kinked"):
            getattr(estimates, name)[replicate] = getattr(one, name)[0]
        estimates.diagnoses[replicate] = one.diagnoses.get(0, ())
    return estimates


def _sharpened(
    surface: Surface, points: Array, replicates: Indices | None, held: Mask | None
) -> tuple[Solution, Mask, Mask]:
    """Return the maxima without rounding, which of them lie on a kink, and which settled at a finite height."""
    before, last = surface.sharpen(points, replicates, held)
    curvatures = before.hessians.diagonal(axis1=1, axis2=2), last.hessians.diagonal(axis1=1, axis2=2)
    smooth = last.converged & np.isclose(*curvatures, rtol=1e-4, atol=0).all(axis=1)
    return last, ~smooth, np.abs(last.values - before.values) < 1e-6 * surface.count


def _fit_one(surface: Surface, result: Search) -> Estimates:
    task, plan, found = surface.task.replicate(surface.replicate), surface.plan, result.found
    names = [symbol.name for symbol in task.free]
    plain, covariances = regular_covariances(found, surface.scales, plan.single_peak)
    points, inverses = _in_users_terms(surface, found.points, covariances, None)
    lanes = distinct(found.values) if len(points) > 1 else np.flatnonzero(np.isfinite(found.values))

    def is_spurious(parameters: Array) -> bool:
        return bool(unbounded.is_spurious(plan, task, task.values(parameters[None]))[0])

    spurious = {lane: is_spurious(points[lane]) for lane in lanes}
    maxima = [
        Maximum(dict(zip(names, points[lane].tolist())), float(found.values[lane]), spurious[lane])
        for lane in lanes
        if plain[lane]
    ]

    # The best point that is no spike decides, even if a lower one is more regular.
    verdict, spikes = None, []
    on_spike = unbounded.on_a_spike(found, surface.scales, result.origins[0]) if not plain.all() else ~plain
    for lane in lanes:
        if spurious[lane] or (
            spikes and (on_spike[lane] or (len(spikes) >= _MOST_EXAMINED and not plain[lane]))
        ):
            continue
        peak = found.take([lane]) if len(points) > 1 else found
        if plain[lane] and not unbounded.fits_exactly(peak, surface.scales, surface.count):
            everything = np.ones(len(names), dtype=bool)
            verdict = Verdict(peak, ~everything, points[lane], everything, inverses[lane])
            break
        examined = Examination(surface, peak, result.origins[0], result.starts).verdict()
        if examined.spike:
            spikes.append(examined)
        elif not is_spurious(surface.to_user(examined.peak.points)[0]):
            verdict = examined
            break

    if verdict is None:
        verdict = spikes[0] if spikes else _no_verdict(surface, result, any(spurious.values()))
    elif verdict.status != "failed":
        seen = [
            unbounded.seen_elsewhere({n: x for n, x in zip(names, s.values) if n in s.diagnoses[0].params})
            for s in spikes[:1]
        ]
        verdict.diagnoses += unbounded.elsewhere(plan) or seen
    return _finished(surface, task, verdict, maxima)


def _no_verdict(surface: Surface, result: Search, spurious: bool) -> Verdict:
    size = len(surface.task.free)
    nothing = np.zeros(size, dtype=bool)
    peak = result.found.take([0])._replace(points=result.origins)
    verdict = Verdict(peak, ~nothing, np.full(size, np.nan), nothing, np.zeros((size, size)), spike=spurious)
    if spurious:
        verdict.note("nonexistent", unbounded.only_spurious(surface.plan))
    else:
        verdict.note(
            "failed", not_converged.nowhere_finite(tuple(p.name for p in surface.task.free), result.starts)
        )
    return verdict


def _finished(surface: Surface, task: Task, verdict: Verdict, maxima: list[Maximum]) -> Estimates:
    """Take the rounding off any kinks, and add the notes that concern a maximum that does exist."""
    plan, peak, kinked = surface.plan, verdict.peak, False
    names = [symbol.name for symbol in task.free]
    exists = verdict.status != "failed" and not verdict.spike
    if plan.kinks and exists:
        peak, (kinked,), (settled,) = _sharpened(surface, peak.points, None, verdict.held)
        sharp = surface.to_user(peak.points)[0]
        verdict.values = np.where(verdict.regular, sharp, verdict.values)
        if not settled:
            shrinking = np.abs(sharp) < 1e-6 * np.abs(surface.to_user(verdict.peak.points)[0])
            verdict.values[shrinking], verdict.regular[:], verdict.spike, exists = 0, False, True, False
            verdict.note(
                "nonexistent",
                unbounded.no_maximum(
                    dict.fromkeys(np.array(names)[shrinking].tolist(), 0.0), not plan.stated
                ),
            )
    points = verdict.values[None] if verdict.regular.all() else surface.to_user(peak.points)
    loglik = surface.values(peak.points) if task.firth else peak.values.copy()

    if exists:
        values = task.values(points)
        if kinked:
            expected = has_expectations(plan)
            verdict.inverse = inverse_information(task, points, verdict.regular[None], expected=expected)[0]
            owners = frozenset().union(*(distance.symbols for distance in plan.kinks.values()))
            verdict.note(
                "converged", nonregular.on_a_kink(tuple(p.name for p in task.free if p in owners), expected)
            )
        for ends, (steep,) in nonregular.steep_ends(plan, values, 1):
            if steep and (touched := verdict.regular & [p in ends for p in task.free]).any():
                _hold(verdict, touched)
                verdict.note(
                    "converged", nonregular.infinite_information(tuple(np.array(names)[touched].tolist()))
                )
        best = Maximum(dict(zip(names, verdict.values.tolist())), float(verdict.peak.values[0]))
        if len(maxima) > (verdict.status == "converged"):
            verdict.diagnoses += multiple_maxima.rivals(best, maxima)
        if verdict.status in ("converged", "boundary"):
            others = [m for m in maxima if abs(m.loglik - best.loglik) > 1e-6]
            maxima = sorted(
                [replace(best, loglik=float(loglik[0])), *others], key=lambda m: (m.spurious, -m.loglik)
            )
        verdict.diagnoses += support.missing_lowest(plan, task, values)
        for diagnosis in not_converged.inaccurate(plan, values):
            verdict.note("failed", diagnosis)
            verdict.values, verdict.regular[:] = np.full(len(names), np.nan), False
    if verdict.spike or verdict.status == "failed":
        loglik[:] = np.inf if verdict.spike else np.nan
    return Estimates(
        verdict.values[None],
        points,
        verdict.inverse[None],
        verdict.regular[None],
        [verdict.status],
        loglik,
        np.array([kinked]),
        {0: tuple(verdict.diagnoses)} if verdict.diagnoses else {},
        tuple(maxima),
    )


def _hold(verdict: Verdict, which: Mask) -> None:
    """Take some parameters as known: the others' covariance is then conditional on them."""
    cross = verdict.inverse[:, which]
    roots = np.sqrt(np.abs(cross[which].diagonal()))
    scaled = cross / roots
    verdict.inverse = verdict.inverse - scaled @ np.linalg.pinv(scaled[which] / roots[:, None]) @ scaled.T
    verdict.regular &= ~which
