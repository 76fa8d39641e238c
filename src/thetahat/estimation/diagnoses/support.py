"""Counts whose lowest possible value never occurs, though the fit says that it should."""

import math

import numpy as np

from thetahat.estimation.plan import Plan
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.task import Task
from thetahat.graph import CONSTANT, Values, ops
from thetahat.kernels import compute

_LOG_CHANCE = math.log(1e-6)


def missing_lowest(plan: Plan, task: Task, values: Values) -> list[Diagnosis]:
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
        (y,) = compute([ops.where(condition, law.observed[0], math.inf)], values)
        if y.min() <= lowest.payload:
            continue
        (absent,) = compute([ops.where(condition, ops.log1mexp(distribution.logpdf(lowest)), 0)], values)
        counts = np.ones(task.sample.size) if task.sample.frequencies is None else task.sample.frequencies
        if (counts * absent).sum() < _LOG_CHANCE:
            name, low = law.outcomes[0] if law.outcomes else "the outcome", int(lowest.payload)
            cure = (
                "Geometric(p, start=1), which counts trials, not failures"
                if distribution.name == "Geometric" and low == 0
                else f"Truncated(..., low={y.min():.0f}) or Shifted(..., {y.min() - low:.0f})"
            )
            message = (
                f"{name} is never {low}, but the fitted {distribution.name} expects that in "
                f"{-(counts * np.expm1(absent)).sum():,.0f} rows. The counts look shifted or truncated, which "
                f"would make these estimates wrong. Consider {cure}."
            )
            found.append(Diagnosis("support", (), message))
    return found
