from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import thetahat as th
from thetahat_cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def frame():
    rng = np.random.default_rng(5)
    x = rng.normal(size=60).round(3)
    return pd.DataFrame(
        {
            "x": x,
            "y": (1 + 2 * x + rng.normal(size=60)).round(3),
            "k": rng.poisson(3, 60),
            "w": rng.integers(1, 4, 60),
            "g": np.tile(list("abcdef"), 10),
            "sign": (x > 0).astype(int),
        }
    )


@pytest.fixture
def run(frame, tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds `frame` as d.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("THETAHAT_TRACEBACK", raising=False)
    frame.to_csv("d.csv", index=False)
    yield lambda *argv: Ran(main(argv), *capsys.readouterr())
    th.set_threads(None)


@pytest.fixture
def refused(run):
    """Return the message of a call that must fail cleanly."""

    def message(*argv):
        status, out, err = run(*argv)
        assert (status, out) == (2, "")
        assert err.startswith("thetahat: error: ")
        assert "Unexpected" not in err.partition(": error: ")[2][:10]
        return err

    return message
