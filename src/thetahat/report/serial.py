"""Results as strict JSON: NaN is null, and the infinities are the strings "Infinity" and "-Infinity"."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING

import numpy as np

from thetahat.inference.result import Result
from thetahat.report.description import describe
from thetahat.report.tables import Intervals

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1


def to_json(result: Result, intervals: Intervals | None = None) -> str:
    return _document({**vars(describe(result, intervals)), "cov": result.covariance})


def frame_to_json(frame: pd.DataFrame, **beside: object) -> str:
    """Return a document whose `table` has an object for each row, and which has the fields `beside` too.

    The index is written only if it has names.
    """
    named = any(name is not None for name in frame.index.names)
    return _document({**beside, "table": frame.reset_index(drop=not named).to_dict("records")})


def _document(content: Mapping[str, object]) -> str:
    return json.dumps(_plain({"format_version": FORMAT_VERSION, **content}), indent=2, allow_nan=False)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if is_dataclass(value):
        # A field that is too bulky for a repr, such as a diagnosis's rows, is left out here too.
        value = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
