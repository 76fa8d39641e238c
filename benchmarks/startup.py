"""From a small CSV to a printed summary: the whole process, imports included."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from regressions import table

SCRIPT = """
import sys, pandas as pd, statsmodels.formula.api as smf
print(smf.logit("y ~ x0 + x1", pd.read_csv(sys.argv[1])).fit(disp=0).summary())
"""


def _seconds(*command):
    times = []
    for _ in range(7):
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def lines():
    program = Path(sys.executable).with_name("thetahat")
    with tempfile.TemporaryDirectory() as folder:
        table("logistic", 100, 2).to_csv(path := Path(folder, "small.csv"), index=False)
        ours = _seconds(program, "fit", path, "y ~ Bernoulli(logistic(linear(x0 + x1)))")
        theirs = _seconds(sys.executable, "-c", SCRIPT, path)
    yield f"From a small CSV to a summary: {ours:.2f} s; statsmodels: {theirs:.2f} s ({theirs / ours:.1f}x, goal 1.5x)."
    yield f"`thetahat --help`: {1000 * _seconds(program, '--help'):.0f} ms."
