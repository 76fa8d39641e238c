"""An estimate at an end of its range, or of a support that depends on it."""

import math

from thetahat.estimation.diagnoses.words import limit_text, listed
from thetahat.estimation.results import Diagnosis


def at_boundary(limits: dict[str, float], of_support: bool) -> Diagnosis:
    where = listed(f"{name} = {limit_text(value)}" for name, value in limits.items() if not math.isnan(value))
    cause = (
        "the support just reaches an observation. Such an estimate is biased and converges faster than usual"
        if of_support
        else "the range ends. The data ask for no more than the simpler model at that limit, or for something "
        "that this model cannot give"
    )
    return Diagnosis(
        "boundary",
        tuple(limits),
        f"The likelihood is highest at {where}, where {cause}. There is no standard error for {listed(limits)}; "
        "any others hold it there. Use a profile interval.",
    )


def at_wall(limits: dict[str, float]) -> Diagnosis:
    where = listed(f"{name} = {limit_text(value)}" for name, value in limits.items())
    return Diagnosis(
        "boundary",
        tuple(limits),
        f"The likelihood is highest at {where}, where a mean, a probability or the support meets its limit in "
        f"some row. There is no standard error for {listed(limits)}; any others hold it there. A link that keeps "
        "an argument in range, such as exp or logistic, has no such limit.",
    )
