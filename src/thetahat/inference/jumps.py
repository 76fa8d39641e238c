"""Whether a stage's rows jump as an estimate moves, as mean(x > c) does; no derivative then shows c's effect.

Comparisons alone do not tell: a hinge is continuous, and so are the branches inside special functions. So a
few rows are moved onto each comparison's threshold, and the stage is evaluated just to either side of it.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.run import Step
from thetahat.estimation.stages.equations import equation_rows
from thetahat.estimation.stages.moments import statistics_of
from thetahat.estimation.structure.plan import stage_loglik
from thetahat.graph import COLUMN, ZERO, Expr, derivative, evaluate, ops, postorder
from thetahat.graph.expr import INDEX
from thetahat.language.model import Equations, Likelihood, Moment, Stage

_SEARCHED, _TRIED = 4096, 8  # rows
_SIDES = np.array([-1, -1e-6, 1e-6, 1])[:, None]


def has_jump(step: Step, moving: Sequence[Expr]) -> bool:
    """`moving` are the earlier estimates and rank margins; equations add their own unknowns."""
    stage = step.task.stage
    if isinstance(stage, Moment):
        moving = [*moving, *(statistic.symbol for statistic in stage.statistics)]
    elif isinstance(stage, Equations):
        moving = [*moving, *step.task.free]
    roots, thresholds = _thresholds(stage, tuple(moving))
    estimated = np.flatnonzero(np.isfinite(step.estimates.points).all(axis=1))
    if not thresholds or not len(estimated):
        return False
    task = step.task.replicate(int(estimated[0]))
    found = task.values(step.estimates.points[estimated[:1]])
    found = statistics_of(task).values if isinstance(stage, Moment) else found
    found, stride = {**found, **task.sample.at_hand.columns}, -(-task.sample.at_hand.size // _SEARCHED)
    values = {symbol: value[::stride] if symbol.op is COLUMN else value for symbol, value in found.items()}
    with np.errstate(all="ignore"):
        probes = [_beside(values, *threshold) for threshold in thresholds]
        together = {symbol: np.hstack([probe[symbol] for probe in probes]) for symbol in values}
        for rows in evaluate(roots, together):
            if rows.ndim:
                step_size, change = np.abs(rows[2] - rows[1]), np.abs(rows[3] - rows[0])
                if (step_size > 0.01 * change + 1e-7 * np.abs(rows[1]))[np.isfinite(step_size)].any():
                    return True
    return False


@lru_cache(maxsize=256)
def _thresholds(stage: Stage, moving: tuple[Expr, ...]) -> tuple[list[Expr], list[tuple[Expr, Expr, Expr]]]:
    """Return the stage's rows and, for each place where they might jump, (gap, symbol, slope of the gap)."""
    roots: list[Expr] = []
    if isinstance(stage, Likelihood):
        roots = [stage_loglik(stage), *(term.condition for term in stage.terms)]
    elif isinstance(stage, Equations):
        roots = equation_rows(stage)
    elif isinstance(stage, Moment):
        roots = [
            stage.condition,
            *(ops.where(stage.condition, a, 0) for s in stage.statistics for a in s.args),
        ]
    thresholds = []
    for gap in dict.fromkeys(_gaps(roots)):
        if gap.varies and not any(symbol.op is INDEX for symbol in gap.symbols):
            slopes = ((symbol, derivative(gap, symbol)) for symbol in moving if symbol in gap.symbols)
            thresholds += [next(((gap, *pair) for pair in slopes if pair[1] is not ZERO), None)]
    return roots, [threshold for threshold in thresholds if threshold is not None]


def _gaps(roots: Sequence[Expr]) -> Iterator[Expr]:
    for node in postorder(roots):
        if node.op in (ops.less, ops.less_equal):
            yield node.args[0] - node.args[1]
        elif node.op is ops.sign:
            yield node.args[0]
        elif node.op is ops.floor:
            yield node.args[0] - ops.floor(node.args[0] + 0.5)


def _beside(values: dict[Expr, Array], gap: Expr, symbol: Expr, slope: Expr) -> dict[Expr, Array]:
    """Return values (4, m) for the rows nearest to a threshold, with `symbol` at four places around it."""
    rows = np.argsort(np.abs(np.divide(*evaluate([gap, slope], values))))[:_TRIED]
    near = {other: value[rows] if other.op is COLUMN else value for other, value in values.items()}
    origin = near[symbol]
    for _ in range(5):
        near[symbol] = near[symbol] - np.divide(*evaluate([gap, slope], near))
    reach = 0.01 * (np.abs(near[symbol] - origin) + np.abs(origin))
    near[symbol] = near[symbol] + _SIDES * np.where(reach > 0, reach, 0.01)
    near = {other: np.broadcast_to(value, (len(_SIDES), len(rows))) for other, value in near.items()}
    # A gap that only touches 0, as a squared residual does at the end of its support, switches nothing.
    (gaps,) = evaluate([gap], near)
    return {other: value[:, gaps[1] * gaps[2] <= 0] for other, value in near.items()}
