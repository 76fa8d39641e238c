"""Estimating equations, solved by a damped Newton method that no change of units affects."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.results import Diagnosis, Estimates
from thetahat.estimation.stages.batches import blank, task_among, weighted_sum
from thetahat.estimation.stages.rowsums import blocks, stacked, summed_jacobian
from thetahat.estimation.structure.ranges import inequalities, slacks_of
from thetahat.estimation.surfaces.coordinates import Coordinates
from thetahat.estimation.task import Task
from thetahat.graph import COLUMN, Expr, ops, symbols_of
from thetahat.language.model import Equations
from thetahat.messages import listing

_ITERATIONS, _SHORTENINGS = 100, 24
_DRAWS, _KEPT, _SCREENED_ROWS = 400, 10, 500
_SINGULAR = 3e-14  # of the largest singular value, once rows and columns are balanced
_SOLVED, _NEARLY_SOLVED = 1e-13, 1e-8  # an equation's sum, against the sum of its rows' sizes
_ROUNDING = 4 * np.finfo(float).eps


def equation_rows(stage: Equations) -> list[Expr]:
    """Return each equation's term in a row, which is 0 where its condition fails."""
    return [ops.where(equation.condition, equation.expr, 0) for equation in stage.equations]


def balanced_inverse(matrices: Array) -> tuple[Array, Mask]:
    """Return generalised inverses (R, P, P), and the unknowns (R, P) that lie in a null direction."""
    matrices = np.where(np.isfinite(matrices).all(axis=(1, 2), keepdims=True), matrices, 0)
    rows, columns = np.ones((2, *matrices.shape[:2]))
    for _ in range(8):  # Ruiz's equilibration
        sizes = np.abs(matrices) * rows[:, :, None] * columns[:, None, :]
        for scale, largest in ((rows, sizes.max(axis=2)), (columns, sizes.max(axis=1))):
            scale /= np.sqrt(np.where(largest > 0, largest, 1))
    left, singular, right = np.linalg.svd(matrices * rows[:, :, None] * columns[:, None, :])
    kept = singular > _SINGULAR * singular[:, :1]
    inverse = right.mT * (kept / np.where(kept, singular, 1))[:, None, :] @ left.mT
    flat = ((np.abs(right) > 1e-6) & ~kept[:, :, None]).any(axis=1)
    return inverse * columns[:, :, None] * rows[:, None, :], flat


class _Attempt(NamedTuple):
    """Where Newton's method ended from one start, and the Jacobian at that start."""

    points: Array
    solved: Mask
    jacobian: Array
    first_jacobian: Array


def fit_equations(task: Task) -> Estimates:
    """Return the first root with a regular Jacobian, from the user's start and then from automatic ones."""
    result, count = blank(task, "failed"), task.sample.replicates
    pending = np.ones(count, dtype=bool)
    always_flat, always_level = np.ones((count, len(task.free)), dtype=bool), np.ones(count, dtype=bool)
    tried = 0
    with np.errstate(all="ignore"):
        for start in _starts(task):
            tried += 1
            which = np.flatnonzero(pending)
            attempt = _newton(task if pending.all() else task_among(task, pending), start[which])
            inverse, flat = balanced_inverse(-attempt.jacobian)
            roots = which[attempt.solved]
            result.points[roots], result.inverse_slope[roots] = (
                attempt.points[attempt.solved],
                inverse[attempt.solved],
            )
            result.regular[roots] = ~flat[attempt.solved]
            pending[roots] = flat[attempt.solved].any(axis=1)
            if not pending.any():
                break
            always_flat[which] &= balanced_inverse(attempt.first_jacobian)[1]
            always_level[which] &= ~np.nan_to_num(attempt.first_jacobian).any(axis=(1, 2))
            if tried > 3 and np.isfinite(result.points).all():  # the flat direction is no accident of a start
                break
    result.values[result.regular] = result.points[result.regular]
    for replicate in range(count):
        if not pending[replicate]:
            result.statuses[replicate] = "converged"
            continue
        rooted = np.isfinite(result.points[replicate]).all()
        flat = (~result.regular[replicate] if rooted else always_flat[replicate]) & ~always_level[replicate]
        if flat.any():
            result.statuses[replicate] = "unidentified"
        result.diagnoses[replicate] = (_diagnosis(task, flat, tried, level=bool(always_level[replicate])),)
    return result


def _diagnosis(task: Task, flat: Mask, tried: int, *, level: bool) -> Diagnosis:
    if names := tuple(symbol.name for symbol, is_flat in zip(task.free, flat) if is_flat):
        message = (
            f"The equations do not determine {listing(names)}: their Jacobian is singular. Look for an "
            "equation that repeats others, collinear columns, or an instrument with no bearing."
        )
        return Diagnosis("unidentified", names, message)
    advice = (
        "The equations have no finite slope there; for a step function, use median(...) or quantile(...)."
        if level
        else "They may have none within the parameters' ranges; if you know of one, pass start=."
    )
    message = f"Newton's method found no root of the equations from {tried} starts. {advice}"
    return Diagnosis("not_converged", tuple(symbol.name for symbol in task.free), message)


def _starts(task: Task) -> Iterator[Array]:
    """Yield 0, 1, and then values on the scales of the data; the user's go into the first two as well."""
    assert isinstance(task.stage, Equations)
    shape = task.sample.replicates, len(task.free)
    if task.sample.parts is not None:  # a root on some of the rows saves most of the passes
        near = fit_equations(replace(task, sample=task.sample.at_hand))
        yield from [near.points] if near.statuses == ["converged"] else []
    for level in (0.0, 1.0) if task.start else ():
        yield np.stack([task.start.get(symbol, np.full(shape[0], level)) for symbol in task.free], axis=1)
    yield np.zeros(shape)
    yield np.ones(shape)
    for start in _screened(task):
        yield np.broadcast_to(start, shape)


def _screened(task: Task) -> Array:
    """Return those of many draws on the data's scales that come nearest to solving a few rows' equations."""
    assert isinstance(task.stage, Equations)
    exprs, one = equation_rows(task.stage), task.replicate(0)
    few = one.sample.at_hand.take(slice(None, None, -(-one.sample.at_hand.size // _SCREENED_ROWS)))
    pool = [0.0, 0.0, 0.5, 1.0, 3.0, -1.0]
    for symbol in symbols_of(exprs, COLUMN):
        x = few.columns[symbol]
        if (x := x[np.isfinite(x)]).size:
            pool += [float(np.median(x)), *(x.std() ** np.array([-1, 1, 2]) if x.std() else ())]
    rng, shape = np.random.default_rng(task.seed), (_DRAWS, len(task.free))
    draws = rng.choice(pool, shape) * np.exp(rng.normal(size=shape) * rng.choice([0, 0.3, 1], (_DRAWS, 1)))
    draws = rng.permutation(np.unique(draws, axis=0))
    known = {symbol: value.repeat(len(draws)) for symbol, value in one.known.items()}
    sums, sizes = _totals(replace(one, sample=replace(few, replicates=len(draws)), known=known), draws)
    return np.asarray(draws[np.argsort(np.linalg.norm(sums / sizes, axis=1))[:_KEPT]])


def _totals(task: Task, points: Array) -> Array:
    """Return each equation's sum and the sum of its rows' sizes, as (2, R, P)."""
    assert isinstance(task.stage, Equations)
    if task.sample.parts is not None:
        return task.gather(lambda part: _totals(part, points))
    exprs, totals = equation_rows(task.stage), np.zeros((2, *points.shape))
    for values, weights in blocks(task.sample, task.values(points), len(exprs)):
        rows = stacked(exprs, values, weights.shape)
        totals += weighted_sum(weights, rows), weighted_sum(weights, np.abs(rows))
    return totals


def _newton(task: Task, starts: Array) -> _Attempt:
    assert isinstance(task.stage, Equations)
    exprs, sample, lanes = equation_rows(task.stage), task.sample, np.arange(len(starts))
    slacks, _ = slacks_of((), (), task.constraints, frozenset(task.free))
    chart = Coordinates(inequalities(slacks, task))
    here = chart.from_points(starts, lanes)
    totals = _totals(task, chart.to_points(here, lanes))
    moving, first = np.ones(len(starts), dtype=bool), None
    for remaining in range(_ITERATIONS, -1, -1):
        (sums, sizes), local = totals, chart.linearised(here, lanes)
        jacobian = summed_jacobian(exprs, task.free, task.values(local.points), sample)
        first = jacobian if first is None else first
        excess = np.abs(sums) - _ROUNDING * np.vecdot(np.abs(jacobian), np.abs(local.points)[:, None])
        moving &= np.isfinite(excess).all(axis=1) & (excess > _SOLVED * sizes).any(axis=1)
        if not (remaining and moving.any()):
            break
        step = -np.vecdot(balanced_inverse(local.times_jacobian(jacobian))[0], sums[:, None])
        units = np.where(sizes > 0, sizes, np.inf)
        merit = np.linalg.norm(sums / units, axis=1)
        moving &= step.any(axis=1)
        searching = moving.copy()
        for _ in range(_SHORTENINGS):
            trial = _totals(task, chart.to_points(here + step, lanes))
            better = searching & (np.linalg.norm(trial[0] / units, axis=1) < merit * (1 - 1e-6))
            here[better] += step[better]
            totals = np.where(better[:, None], trial, totals)
            searching &= ~better
            # So near a root, only rounding can stop a full step from gaining.
            if not (searching & (merit > _NEARLY_SOLVED)).any():
                break
            step /= 4
        moving &= ~searching
    assert first is not None
    # Rows that all round to 0 as their slope dies away have a root at infinity, as under separation.
    faded = (sizes == 0) & (np.abs(jacobian).max(axis=2) < 1e-10 * np.abs(first).max(axis=2))
    solved = ((excess <= _NEARLY_SOLVED * sizes) & np.isfinite(excess) & ~faded).all(axis=1)
    return _Attempt(local.points, solved, jacobian, first)
