"""Counts whose lowest possible value never occurs, though the fit says that it should."""

import math
from functools import partial

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.structure.plan import Plan
from thetahat.estimation.task import Task
from thetahat.graph import CONSTANT, Expr, ops
from thetahat.kernels import compute

_LOG_CHANCE = math.log(1e-6)


def missing_lowest(plan: Plan, task: Task, points: Array) -> list[Diagnosis]:
    found = []
    for law, condition in plan.stated:
        distribution = law.distribution
        if (
            not distribution.discrete
            or law.levels is not None
            or distribution.uncensored() is not distribution
        ):
            continue
        lowest = distribution.support()[0]
        if lowest.op is not CONSTANT or not math.isfinite(lowest.payload):
            continue
        y = ops.where(condition, law.observed[0], math.inf)
        if compute([y], {**task.values(points), **task.sample.at_hand.columns})[0].min() <= lowest.payload:
            continue
        if (least := task.extreme(np.minimum, y, points)) <= lowest.payload:
            continue
        absent = ops.where(condition, ops.log1mexp(distribution.logpdf(lowest)), 0)
        log_chance, expected = task.gather(partial(_absence, absent, points))
        if log_chance < _LOG_CHANCE:
            name, low = law.outcomes[0] if law.outcomes else "the outcome", int(lowest.payload)
            cure = (
                "Geometric(p, start=1), which counts trials, not failures"
                if distribution.name == "Geometric" and low == 0
                else f"Truncated(..., low={least:.0f}) or Shifted(..., {least - low:.0f})"
            )
            message = (
                f"{name} is never {low}, but the fitted {distribution.name} expects that in "
                f"{expected:,.0f} rows. The counts look shifted or truncated, which "
                f"would make these estimates wrong. Consider {cure}."
            )
            found.append(Diagnosis("support", (), message))
    return found


def _absence(absent: Expr, points: Array, task: Task) -> tuple[float, float]:
    """Return the log of the chance that no row has the value, and the number of rows expected to have it."""
    (rows,) = compute([absent], task.values(points))
    counts = np.ones(task.sample.size) if task.sample.frequencies is None else task.sample.frequencies
    return (counts * rows).sum(), -(counts * np.expm1(rows)).sum()
