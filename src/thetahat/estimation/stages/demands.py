"""What a stage demands of the values that are plugged into it."""

import operator
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from thetahat.arrays import Mask
from thetahat.distributions.arguments import describe_range, in_range
from thetahat.estimation.task import Task
from thetahat.graph import ONE, Expr, evaluate, parameters_in
from thetahat.language.model import Constraint, Stage
from thetahat.language.needs import statements_of


@dataclass(frozen=True)
class Limit:
    """`holds` must be true in every row; it depends on `parameters`, and `needs` says it in words."""

    holds: Expr
    parameters: frozenset[Expr]
    needs: str


@lru_cache(maxsize=256)
def limits_of(stage: Stage, constraints: tuple[Constraint, ...]) -> list[Limit]:
    def conditions() -> Iterator[tuple[Expr, str]]:
        for constraint in constraints:
            yield constraint.slack >= 0, f"the model needs {constraint.source}"
        for statement in statements_of(stage):
            if (law := statement.law) is None:
                continue
            found = [
                (in_range(need), f"{need.label} must be {describe_range(need.low, need.high, need.closed)}")
                for need in law.distribution.requirements()
            ]
            found += [(check.holds, check.needs) for check in law.distribution.checks(*law.observed)]
            if len(law.observed) == 1 and law.distribution.uncensored() is law.distribution:
                (low, high), (y,) = law.distribution.support(), law.observed
                inside = f"every observation must be possible under its {law.distribution.name}"
                found += [
                    (~outside, inside) for end, outside in ((low, y < low), (high, y > high)) if end.symbols
                ]
            for holds, needs in found:
                everywhere = statement.condition is ONE or not holds.varies
                yield holds if everywhere else ~statement.condition | holds, needs

    return [Limit(holds, used, needs) for holds, needs in conditions() if (used := parameters_in(holds))]


def broken_limits(task: Task, suspects: Collection[Expr]) -> Iterator[tuple[Limit, Mask]]:
    """Yield the limits that known values, `suspects` among them, break, with the replicates that do."""
    for limit in limits_of(task.stage, task.constraints):
        if limit.parameters <= task.known.keys() and not limit.parameters.isdisjoint(suspects):
            breaks = partial(_breaks, limit.holds)
            if (bad := task.gather(breaks, operator.or_) if limit.holds.varies else breaks(task)).any():
                yield limit, np.broadcast_to(bad, task.sample.replicates)


def _breaks(holds: Expr, task: Task) -> Mask:
    bad = np.atleast_1d(evaluate([holds], task.values())[0] == 0)
    if holds.varies and (weights := task.sample.weights) is not None:
        bad = bad & (weights > 0)
    return np.asarray(bad.any(axis=-1))
