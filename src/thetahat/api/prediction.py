"""What a fit says of each row, and of its own regularity, as pandas objects."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from thetahat.api.options import read_seed, read_share
from thetahat.data import Table, as_table
from thetahat.inference import prediction
from thetahat.inference.bands import FIELDS
from thetahat.inference.outcomes import labels_of, stated_laws
from thetahat.inference.residuals import quantile_residuals
from thetahat.inference.result import Result
from thetahat.language.model import Model


def new_rows(new: Any, model: Model, outcomes: Collection[str]) -> Table:
    """Return a table of new data. Single values by name are one row, and a bare column is the one covariate."""
    names = list(model.columns)
    covariates = [name for name in names if name not in outcomes]
    if isinstance(new, pd.Series) and new.index.isin(names).any():
        new = new.to_dict()
    if isinstance(new, Mapping) and all(map(np.isscalar, new.values())):
        new = {name: [value] for name, value in new.items()}
    return as_table(new, wanted=lambda: names, observed=lambda: covariates)


def predict(result: Result, new: Any, what: str | None, quantile: float | None, level: float) -> pd.DataFrame:
    level, quantile = (
        read_share("level", level),
        None if quantile is None else read_share("quantile", quantile),
    )
    outcomes = {name for law, _ in stated_laws(result) for name in law.outcomes}
    table = result.table if new is None else new_rows(new, result.model, outcomes)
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
