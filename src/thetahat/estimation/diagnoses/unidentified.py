"""A flat direction: parameters that the data cannot tell apart."""

import difflib
from collections.abc import Sequence

from thetahat.estimation.diagnoses.words import listed
from thetahat.estimation.results import Diagnosis


def flat(directions: Sequence[dict[str, float]], unused_columns: Sequence[str]) -> Diagnosis:
    """Each direction gives the rates at which its parameters can move together."""
    names = tuple(dict.fromkeys(name for direction in directions for name in direction))
    slips = [
        f" Did you mean the column '{close[0]}' for '{name}'?"
        for name in names
        if len(name) > 1 and (close := difflib.get_close_matches(name, unused_columns, n=1, cutoff=0.7))
    ]
    return Diagnosis(
        "unidentified",
        names,
        f"The data cannot determine {listed(names)}: the likelihood does not change {listed(map(_move, directions), most=4)}."
        f"{''.join(slips)} Drop or fix {'one of them' if len(names) > 1 else 'it'}"
        f"{' in each such direction' * (len(directions) > 1)}; the other estimates and standard errors are not affected.",
    )


def _move(direction: dict[str, float]) -> str:
    if len(direction) == 1:
        return f"with {next(iter(direction))}"
    first = next(iter(direction.values()))
    return f"along ({listed((f'{name} {rate / first:+.3g}' for name, rate in direction.items()), most=6)})"
