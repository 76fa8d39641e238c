"""No maximum was verified, and no reason for there being none was proved."""

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.diagnoses.words import listed
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.structure.plan import Plan
from thetahat.estimation.task import Task
from thetahat.graph import ops


def nowhere_finite(names: tuple[str, ...], starts: int) -> Diagnosis:
    return Diagnosis(
        "not_converged",
        names,
        f"The log-likelihood or a derivative of it was not finite at any of the {starts} starting points that were "
        "tried. Check for a value that the model cannot produce, or give ranges or start values.",
    )


def stalled(
    names: tuple[str, ...], reached: dict[str, float], loglik: float, starts: int, at_wall: bool
) -> Diagnosis:
    where = listed((f"{name} = {value:.6g}" for name, value in reached.items()), most=6)
    cause = (
        "Beyond it the likelihood is zero or undefined, so the best point may be where a probability, mean or "
        "support meets its limit in some row. A link that keeps it in range, such as exp or logistic, avoids this."
        if at_wall
        else "The likelihood may jump or have a kink there (write kinks with abs, minimum or maximum), or lie in a "
        "very narrow valley. Try start values or another parameterisation."
    )
    return Diagnosis(
        "not_converged",
        names,
        f"No maximum could be verified in {listed(names)}. Trust-region Newton steps from {starts} starting "
        f"point{'s' * (starts != 1)} got no higher than {loglik:.8g}, at {where}, which is not an estimate. {cause}",
    )


def inaccurate(plan: Plan, task: Task, points: Array) -> Diagnosis | None:
    """Check the laws that integrate numerically, at the estimate."""
    for law, condition in plan.stated:
        if (error := law.distribution.accuracy(*law.observed)) is not None:
            worst = task.extreme(np.maximum, ops.where(condition, error, 0), points)
            if not worst < 1e-5:
                message = (
                    f"The integral behind {law.distribution.name} may be off by {worst:.1g} in some row's log density "
                    "at the best point, so that is not a verified maximum. Write the density out with loglik +=."
                )
                return Diagnosis("not_converged", (), message)
    return None
