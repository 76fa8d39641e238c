"""A true maximum to which the usual theory of standard errors does not apply."""

from collections.abc import Iterator

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.diagnoses.words import listed
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.task import Task
from thetahat.graph import evaluate


def steep_ends(task: Task, points: Array) -> Iterator[tuple[Mask, Mask]]:
    """Yield the parameters of each estimated end of a support, and the replicates where it is too steep."""
    for law, _ in plan_of(task).stated:
        for edge in law.distribution.edges():
            if task.sample.parts is None:
                (power,) = evaluate([edge.power], task.values(points))
            else:
                power = np.array(task.extreme(np.fmin, edge.power, points))
            owners = np.array([p in edge.end.symbols for p in task.free])
            yield owners, np.broadcast_to(np.atleast_1d(power <= 2).any(axis=-1) & owners.any(), len(points))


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
        f"derivative; neighbouring values may tie with it. In a sandwich, a kernel estimate takes its place; "
        f"in other formulas for the standard errors, {source} does, which trusts the model.",
    )
