"""Intervals, tests, functions of the parameters and profiles, as users ask for them and see them."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from thetahat.api.options import one_of
from thetahat.errors import FitWarning, ModelError
from thetahat.inference.intervals import profile_intervals, wald_ends
from thetahat.inference.result import Result
from thetahat.kernels import single_blas_thread
from thetahat.language.tokens import listing, suggestion

_BOOTSTRAP_REPLICATES = 2000


def conf_int(result: Result, level: float, method: str, params: str | Sequence[str] | None) -> pd.DataFrame:
    level, method = _level(level), one_of("method", method, ("wald", "profile", "bootstrap"))
    names = list(result.names if params is None else [params] if isinstance(params, str) else params)
    places = [_place(result, name) for name in names]
    if method == "bootstrap":
        from thetahat.api.simulation import bootstrap

        return bootstrap(result, _BOOTSTRAP_REPLICATES, "rows", None, None).conf_int(level).iloc[places]
    if method == "wald":
        ends = wald_ends(result.values[places], result.se[places], level).T
        return pd.DataFrame(ends, names, pd.Index(["lower", "upper"], name=f"{_percent(level)} Wald"))
    with single_blas_thread():
        found = profile_intervals(result, places, level)
    _warn(found.warnings)
    columns = pd.Index(["lower", "upper"], name=f"{_percent(level)} profile")
    return pd.DataFrame(np.reshape(found.ends, (-1, 2)), names, columns)


def _level(level: object) -> float:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ModelError(f"A confidence level lies between 0 and 1, as 0.95 does, but this is {level!r}.")
    return float(level)


def _percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def _place(result: Result, name: object) -> int:
    if not isinstance(name, str) or name not in result.names:
        advice = suggestion(str(name), result.names) or f" Its parameters are {listing(result.names)}."
        raise ModelError(f"The model has no parameter {name!r}.{advice}")
    return result.names.index(name)


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, FitWarning, stacklevel=4)
