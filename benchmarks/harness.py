"""Times each contender in a fresh process, so that its compilation counts and its imports do not.

thetahat's import compiles the routines that all models share. A `cold` run stops that, so that it is timed too.
"""

import gc
import multiprocessing
import os
import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np

AGREEMENT = 1e-2  # estimates within this many standard errors, and standard errors within this share


@dataclass(frozen=True)
class Race:
    """`data()` makes the input. A contender imports its library and returns the function to time.

    That function takes the data and returns estimates and standard errors, in the same order for all. The
    first contender is thetahat. `goal` is the ratio wanted against the fastest of the others.
    """

    title: str
    data: Callable
    contenders: dict[str, Callable]
    goal: float
    agreement: float = AGREEMENT


def _once(data, contender, cold):
    warnings.simplefilter("ignore")
    with patch.dict(os.environ, {"THETAHAT_THREADS": "1"} if cold else {}):
        job = contender()
    table = data()
    gc.collect()  # or the collector would bill the job for the objects that the imports made
    began = time.perf_counter()
    estimates, errors = job(table)
    return time.perf_counter() - began, np.asarray(estimates, float), np.asarray(errors, float)


def measure(race, name, rounds, cold=False):
    """Return the median time over fresh processes, with the answer. A slow contender runs only once."""
    times = []
    while len(times) < rounds and sum(times) < 8:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, estimates, errors = pool.submit(_once, race.data, race.contenders[name], cold).result()
        times.append(seconds)
    return statistics.median(times), estimates, errors


def run(race, rounds):
    """Return the race's row of the table, as Markdown."""
    ours, *others = race.contenders
    seconds, estimates, errors = measure(race, ours, rounds)
    cold = measure(race, ours, rounds, cold=True)[0]
    cells, fastest = [], np.inf
    for name in others:
        theirs, their_estimates, their_errors = measure(race, name, rounds)
        gap = max(
            np.abs((their_estimates - estimates) / errors).max(), np.abs(their_errors / errors - 1).max()
        )
        cells.append(
            f"{name} {_time(theirs)}" + ("" if gap < race.agreement else f" (answer off by {gap:.1g})")
        )
        fastest = min(fastest, theirs)
    times, ratios = f"{_time(seconds)} ({_time(cold)})", f"{fastest / seconds:.1f}x ({fastest / cold:.1f}x)"
    return f"| {race.title} | {times} | {', '.join(cells)} | {ratios} | {race.goal:g}x |"


def _time(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"
