"""The rows of partitioned data on which a likelihood's search starts: random ones, and the telling ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.errors import DataError
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.surfaces.basis import WorkingBasis
from thetahat.estimation.surfaces.objective import active_rows, over_active_rows
from thetahat.estimation.task import Task
from thetahat.graph import COLUMN, ONE, Expr, ops, symbols_of
from thetahat.kernels import compute
from thetahat.language.sample import Sample, joined
from thetahat.messages import listing

PILOT_ROWS = 1 << 18


def pilot_of(task: Task) -> Task:
    """Return the task on rows in memory that give its parameters the same ranges as all the rows do."""
    active = active_rows(replace(task, sample=task.sample.at_hand))
    expected = task.sample.size * (1.0 if active is None else float(active.mean()))
    chance = PILOT_ROWS / max(expected, PILOT_ROWS)

    def telling(sample: Sample) -> Sample:
        return sample.take(_telling_rows(replace(task, sample=sample)))

    def pick(part: Task) -> tuple[Sample, Sample]:
        if chance == 1:
            return part.sample, part.sample.take(slice(0))
        return part.sample.drawn(chance, task.seed), telling(part.sample)

    def combine(a: tuple[Sample, Sample], b: tuple[Sample, Sample]) -> tuple[Sample, Sample]:
        both = joined(a[1], b[1])
        return joined(a[0], b[0]), telling(both) if both.size else both

    return replace(task, sample=joined(*over_active_rows(task, pick, combine)))


def _telling_rows(task: Task) -> Indices:
    """Return where each bound, predictor's column and outcome is extreme, overall and in each factor's cell."""
    values, size = task.values(), task.sample.size
    found: list[Indices] = [np.zeros(0, dtype=np.intp)]
    for expr, cell in dict.fromkeys(_measures(task)):
        x, cells = (np.broadcast_to(each, size) for each in compute([expr, cell], values))
        x = np.where(np.isfinite(x), x, np.nan) if not np.isfinite(x.sum()) else x
        for extreme in (np.fmin, np.fmax):
            found.append(_extreme_by_cell(x, cells, extreme) if cell.varies else _extreme(x, extreme))
    return np.unique(np.concatenate(found))


def _measures(task: Task) -> Iterator[tuple[Expr, Expr]]:
    plan = plan_of(task)

    def within(condition: Expr, *exprs: Expr) -> list[Expr]:
        exprs = tuple(ops.where(condition, expr, np.nan) for expr in exprs)
        return [expr for expr in exprs if expr.varies and plan.unknown.isdisjoint(expr.symbols)]

    outcomes = [y for law, condition in plan.laws for y in within(condition, *law.observed)]
    overall = outcomes + [each for term in plan.terms for each in within(term.condition, ONE)]
    for slack in plan.slacks:
        slope = next(iter(slack.form.terms.values()))
        overall += within(slack.condition, slope, slack.form.rest / abs(slope))
    for wall, condition in plan.walls:
        overall += within(condition, *symbols_of([wall], COLUMN))
    for form in plan.split.predictors.values():
        overall += within(ONE, *form.terms.values())
        for factor in form.factors:
            yield from ((expr, factor.index) for expr in (factor.scale, *outcomes))
    yield from ((expr, ONE) for expr in overall)


def _extreme(x: Array, extreme: np.ufunc) -> Indices:
    return np.array([np.argmax(x == extreme.reduce(x))])


def _extreme_by_cell(x: Array, positions: Array, extreme: np.ufunc) -> Indices:
    cells = np.nan_to_num(positions).astype(np.intp)
    best, rows = np.full(cells.max() + 1, np.nan), np.full(cells.max() + 1, -1)
    extreme.at(best, cells, x)
    (reached,) = np.nonzero(x == best[cells])
    rows[cells[reached]] = reached
    return rows[rows >= 0]


def refuse_collinear(task: Task, basis: WorkingBasis) -> None:
    """A pilot's basis drops a combination of columns that vanishes in it, which other rows might not bear out."""
    if basis.redundant.any():
        raise needs_proof(task, np.count_nonzero(basis.to_user[:, basis.redundant], axis=1) > 0)


def needs_proof(task: Task, concerned: Mask) -> DataError:
    names = listing([symbol.name for symbol, suspect in zip(task.free, concerned) if suspect])
    return DataError(
        f"{names} may have no estimate, because of separation or collinear columns, and the proof of that needs "
        "all the rows in memory. Merge rare levels or drop a variable; or fit part of the data for a diagnosis."
    )
