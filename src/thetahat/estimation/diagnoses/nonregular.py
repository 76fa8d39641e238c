"""A true maximum to which the usual theory of standard errors does not apply."""

import numpy as np

from thetahat.arrays import Mask
from thetahat.estimation.diagnoses.words import listed
from thetahat.estimation.plan import Plan
from thetahat.estimation.results import Diagnosis
from thetahat.graph import Expr, Values, evaluate


def steep_ends(plan: Plan, values: Values, replicates: int) -> list[tuple[list[Expr], Mask]]:
    """Return the parameters of each estimated end of a support, and the replicates where its information is infinite."""
    found = []
    for law, _ in plan.stated:
        for edge in law.distribution.edges():
            if owners := [p for p in plan.free if p in edge.end.symbols]:
                (power,) = evaluate([edge.power], values)
                found.append((owners, np.broadcast_to(np.atleast_1d(power <= 2).any(axis=-1), replicates)))
    return found


def infinite_information(names: tuple[str, ...]) -> Diagnosis:
    return Diagnosis(
        "nonregular",
        names,
        f"The density rises so steeply from the end of its support that the information about {listed(names)} is "
        "infinite (Smith 1985). The estimate stands, but has no standard error; any others take that end as known.",
    )


def zero_information(names: tuple[str, ...]) -> Diagnosis:
    return Diagnosis(
        "nonregular",
        names,
        f"The likelihood has a maximum here, but no curvature in {listed(names)}, so there is no standard error. "
        "Use a profile interval.",
    )


def on_a_kink(names: tuple[str, ...], expected: bool) -> Diagnosis:
    source = "the expected information" if expected else "the outer product of the scores"
    return Diagnosis(
        "nonregular",
        names,
        f"The maximum lies on a kink in {listed(names)}, as a median does, where the likelihood has no second "
        f"derivative; neighbouring values may tie with it. The standard errors come from {source}.",
    )
