"""A fit saved by --json, read back as a plug-in."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from thetahat.api.plugin import Estimate
from thetahat.data import Table
from thetahat.messages import listing
from thetahat.report.serial import FORMAT_VERSION
from thetahat_cli.inputs import read_text
from thetahat_cli.wording import CallError


def with_digests(document: str, table: Table, columns: Iterable[str]) -> str:
    """Add to a fit's JSON what a later --plugin needs to recognise the very same data."""
    return json.dumps({**json.loads(document), "column_digests": _digests(table, columns)}, indent=2)


def read_plugin(path: str, table: Table, mentioned: Sequence[str]) -> Estimate:
    try:
        saved = json.loads(read_text(path))
        if saved["format_version"] != FORMAT_VERSION:
            raise CallError(f"{path} has another version of the JSON format. Write it again with --json.")
        digests = dict(saved.get("column_digests", {}))
        values, cov, irregular = _numbers(saved)
    except (ValueError, LookupError, TypeError):
        raise CallError(f"{path} is not a fit as `thetahat fit --json` writes it.") from None
    if digests and set(digests) <= set(table.names) and digests == _digests(table, digests):
        raise CallError(
            f"{path} was fitted to these very data, so its errors are not independent of this fit's. Give "
            "both models as stages, which accounts for that: thetahat fit FILE 'FIRST' 'SECOND'"
        )
    if needed := [name for name in irregular if name in mentioned or not values]:
        raise CallError(
            f"{path} has no valid standard error for {listing(needed)}, so no uncertainty can be carried "
            "through. Mend that fit, or take the value as known with --fixed."
        )
    return Estimate(values, cov)


def _numbers(saved: Any) -> tuple[dict[str, float], list[list[float]], list[str]]:
    """Return the usable estimates, their covariance, and the names of the others."""
    parameters = saved["parameters"]
    usable = [
        place
        for place, parameter in enumerate(parameters)
        if parameter["fixed"] or (parameter["se"] is not None and math.isfinite(float(parameter["se"])))
    ]
    values = {parameters[place]["name"]: float(parameters[place]["estimate"]) for place in usable}
    cov = [[float(saved["cov"][row][column] or 0) for column in usable] for row in usable]
    return values, cov, [parameter["name"] for parameter in parameters if parameter["name"] not in values]


def _digests(table: Table, columns: Iterable[str]) -> dict[str, str]:
    return {name: f"{table.digest(name).value:016x}" for name in columns}
