"""No maximum was verified, and no reason for there being none was proved."""

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.diagnoses.words import listed
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.structure.plan import Plan
from thetahat.estimation.task import Task
from thetahat.graph import Expr, ops
from thetahat.kernels import compute

_ACCURATE = 1e-5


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


def _integration_errors(plan: Plan) -> list[tuple[str, Expr]]:
    errors = [(law.distribution, law.distribution.accuracy(*law.observed), when) for law, when in plan.stated]
    return [(law.name, ops.where(when, error, 0)) for law, error, when in errors if error is not None]


def any_inaccurate(plan: Plan, task: Task, points: Array) -> Mask:
    """Mark the replicates that `inaccurate` may object to."""
    marked = np.zeros(len(points), dtype=bool)
    for _, error in _integration_errors(plan):
        marked |= ~(compute([error], task.values(points))[0] < _ACCURATE).all(axis=-1)
    return marked


def inaccurate(plan: Plan, task: Task, points: Array) -> Diagnosis | None:
    """Check the laws that integrate numerically, at the estimate."""
    for name, error in _integration_errors(plan):
        if not (worst := task.extreme(np.maximum, error, points)) < _ACCURATE:
            message = (
                f"The integral behind {name} may be off by {worst:.1g} in some row's log density at the best "
                "point, so that is not a verified maximum. Write the density out with loglik +=."
            )
            return Diagnosis("not_converged", (), message)
    return None
