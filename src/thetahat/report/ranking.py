"""Families fitted to one column, as text."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from thetahat.inference.result import Result
from thetahat.report.tables import number, printable, text_table
from thetahat.simulation.goodness import law_of

if TYPE_CHECKING:
    import pandas as pd


def ranking_text(
    column: str,
    table: pd.DataFrame,
    results: Mapping[str, Result],
    unsuitable: Sequence[str],
    untried: Sequence[str],
) -> str:
    def fixed(value: float, decimals: int) -> str:
        return "-" if math.isnan(value) else f"{value:.{decimals}f}"

    records = table.to_dict(orient="index")
    rows = [
        [
            name,
            *(fixed(records[name][key], 2) for key in ("aic", "delta_aic")),
            *(fixed(records[name][key], 3) for key in ("aic_weight", "pvalue")),
            result.status,
            ", ".join(f"{symbol}={number(value, 4)}" for symbol, value in zip(result.names, result.values)),
        ]
        for name, result in results.items()
    ]
    best = next(iter(results.values()))
    notes = []
    if reps := table["reps"].max():
        notes.append(
            f"p is that of the Anderson-Darling statistic among up to {reps:,} samples drawn from the fit and "
            "refitted; a small one rejects the family."
        )
    if law_of(best).distribution.discrete:
        notes.append('The values are taken as counts. If they are measurements, use families="continuous".')
    if unsuitable:
        notes.append(f"The data lie outside the support of {printable(', '.join(unsuitable))}.")
    if untried:
        notes.append(f"Slow with censoring, and fitted only if named in families=: {', '.join(untried)}.")
    header = ["family", "AIC", "delta", "weight", "p", "status", "estimates"]
    title = f"Families for {printable(column)}, best first ({best.nobs:,} observations)"
    return "\n".join(
        [
            title,
            "",
            text_table(header, rows, left=(0, 5, 6)),
            "",
            *(textwrap.fill(note, 100) for note in notes),
        ]
    ).rstrip()
