"""What a fit says of each row, and of its own regularity, as pandas objects."""

from __future__ import annotations

from numbers import Real
from typing import Any

import pandas as pd

from thetahat.api.options import read_seed
from thetahat.data import as_table
from thetahat.errors import ModelError
from thetahat.inference import prediction
from thetahat.inference.bands import FIELDS
from thetahat.inference.outcomes import labels_of
from thetahat.inference.residuals import quantile_residuals
from thetahat.inference.result import Result


def predict(result: Result, new: Any, what: str | None, quantile: float | None, level: float) -> pd.DataFrame:
    for name, share in {"level": level, **({} if quantile is None else {"quantile": quantile})}.items():
        if not (isinstance(share, Real) and 0 < share < 1):
            raise ModelError(f"{name}= must be a number between 0 and 1, not {share!r}.")
    names = [source.name for source in result.model.sources.values()]
    table = result.table if new is None else as_table(new, wanted=lambda: names)
    found, index = prediction.predict(result, table, what, quantile, level), labels_of(table)
    if len(found.bands) == 1:
        return pd.DataFrame(next(iter(found.bands.values())), index, pd.Index(FIELDS, name=found.title))
    cells = {(field, key): band[:, j] for j, field in enumerate(FIELDS) for key, band in found.bands.items()}
    frame = pd.DataFrame(cells, index)
    frame.columns = frame.columns.set_names(found.title, level=0)
    return frame


def residuals(result: Result, seed: int | None) -> pd.Series[float] | pd.DataFrame:
    frame = pd.DataFrame(
        quantile_residuals(result, None if seed is None else read_seed(seed)), labels_of(result.table)
    )
    return frame if frame.shape[1] > 1 else frame.iloc[:, 0]


def check(result: Result) -> pd.DataFrame:
    from thetahat.api.conditions import condition_table  # which needs much that predictions do not

    return condition_table(result)
