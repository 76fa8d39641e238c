import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from thetahat.report.serial import frame_to_json


def strictly(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def test_numbers_survive_exactly(regression):
    found = strictly(regression.to_json())
    assert (found["format_version"], found["status"], found["nobs"]) == (1, "converged", 300)
    assert {p["name"]: p["estimate"] for p in found["parameters"]} == regression.params.to_dict()
    assert (found["loglik"], found["cov"]) == (regression.loglik, regression.cov.to_numpy().tolist())


def test_the_infinities_and_nan_stay_apart(separated):
    found = strictly(separated.to_json())
    assert [(p["estimate"], p["se"]) for p in found["parameters"]] == [
        ("-Infinity", None),
        ("Infinity", None),
    ]
    assert found["diagnoses"] == [
        {"code": "separation", "params": ["Intercept", "age"], "message": separated.diagnoses[0].message}
    ]


def test_stages_and_names(staged, hostile):
    found = strictly(staged.to_json())
    assert [(p["stage"], p["method"]) for p in found["parameters"]] == [(1, "moments"), (2, "likelihood")]
    assert found["aic"] is None
    assert [p["name"] for p in strictly(hostile.to_json())["parameters"]] == list(hostile.params.index)
    assert "\x1b" not in hostile.to_json()


def test_every_field_is_documented(peaks, opaque):
    page = (Path(__file__).parents[2] / "docs" / "reports.md").read_text(encoding="utf-8")
    found, other = strictly(peaks.to_json()), strictly(opaque.to_json())
    nested = [found[key][0] for key in ("parameters", "diagnoses", "maxima")] + other["numerical_derivatives"]
    assert set(found).union(*nested) <= set(re.findall(r"`(\w+)`", page))


def test_a_frame_follows_the_same_rules():
    frame = pd.DataFrame({"x": [np.inf, np.nan], "n": pd.array([1, None]), "ok": [True, False]})
    rows = [{"x": "Infinity", "n": 1, "ok": True}, {"x": None, "n": None, "ok": False}]
    assert strictly(frame_to_json(frame, seed=np.int64(3))) == {"format_version": 1, "seed": 3, "table": rows}
    assert strictly(frame_to_json(frame.rename_axis("k")))["table"][1] == {"k": 1, **rows[1]}
