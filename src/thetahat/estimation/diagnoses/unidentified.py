"""A flat direction: parameters that the data cannot tell apart."""

import difflib
from collections.abc import Sequence

from thetahat.estimation.diagnoses.words import listed
from thetahat.estimation.results import Diagnosis


def flat(
    directions: Sequence[dict[str, float]],
    example: dict[str, float],
    without_errors: Sequence[str],
    column_names: Sequence[str],
) -> Diagnosis:
    """Each direction gives the rates at which its parameters can move together, away from `example`."""
    slips = "".join(
        f" Did you mean the column '{close[0]}' for '{name}'?"
        for name in example
        if len(name) > 1 and (close := difflib.get_close_matches(name, column_names, n=1, cutoff=0.7))
    )
    moves = listed(map(_move, directions), most=4)
    point = listed((f"{name} = {value:.6g}" for name, value in example.items()), most=6)
    cure = "it" if len(example) == 1 else "one of them" + " in each such direction" * (len(directions) > 1)
    rest = "the other estimates are not affected"
    if without_errors:
        rest += f", but the curvature in {listed(without_errors)} varies along the ridge and gives no standard error"
    return Diagnosis(
        "unidentified",
        tuple(example),
        f"The data cannot determine {listed(example)}: from {point}, which is one maximum of many, the "
        f"likelihood does not change {moves}.{slips} Drop or fix {cure}; {rest}.",
    )


def _move(direction: dict[str, float]) -> str:
    if len(direction) == 1:
        return f"as {next(iter(direction))} moves"
    first = next(iter(direction.values()))
    return f"along ({listed((f'{name} {rate / first:+.3g}' for name, rate in direction.items()), most=6)})"
