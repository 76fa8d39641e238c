"""From a small CSV to a printed summary: the whole process, imports included."""

import os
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
IMPORT = """
import threading, time, pandas
began = time.perf_counter()
import thetahat
for thread in threading.enumerate()[1:]:
    thread.join()
print(time.perf_counter() - began)
"""


def _seconds(*command):
    times = []
    for _ in range(7):
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def _cost_of_warming():
    """Return by how much the import is longer when it compiles. Pairs of runs cancel the machine's drift."""

    def once(threads):
        environment = {**os.environ, "THETAHAT_THREADS": threads}
        return float(
            subprocess.run(
                [sys.executable, "-c", IMPORT], check=True, stdout=subprocess.PIPE, env=environment
            ).stdout
        )

    return statistics.median(once("2") - once("1") for _ in range(25))


def lines():
    yield f"Compiling the shared routines lengthens the import by {1000 * _cost_of_warming():.0f} ms."
    program = Path(sys.executable).with_name("thetahat")
    with tempfile.TemporaryDirectory() as folder:
        table("logistic", 100, 2).to_csv(path := Path(folder, "small.csv"), index=False)
        ours = _seconds(program, "fit", path, "y ~ Bernoulli(logistic(linear(x0 + x1)))")
        theirs = _seconds(sys.executable, "-c", SCRIPT, path)
    yield f"From a small CSV to a summary: {ours:.2f} s; statsmodels: {theirs:.2f} s ({theirs / ours:.1f}x, goal 1.5x)."
    yield f"`thetahat --help`: {1000 * _seconds(program, '--help'):.0f} ms."
