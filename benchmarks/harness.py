"""Times each contender in a fresh process, so that its compilation counts and its imports do not."""

import gc
import multiprocessing
import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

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


def _once(data, contender):
    warnings.simplefilter("ignore")
    job, table = contender(), data()
    gc.collect()  # or the collector would bill the job for the objects that the imports made
    began = time.perf_counter()
    estimates, errors = job(table)
    return time.perf_counter() - began, np.asarray(estimates, float), np.asarray(errors, float)


def measure(race, name, rounds):
    """Return the median time over fresh processes, with the answer. A slow contender runs only once."""
    times = []
    while len(times) < rounds and sum(times) < 8:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, estimates, errors = pool.submit(_once, race.data, race.contenders[name]).result()
        times.append(seconds)
    return statistics.median(times), estimates, errors


def run(race, rounds):
    """Return the race's row of the table, as Markdown."""
    ours, *others = race.contenders
    seconds, estimates, errors = measure(race, ours, rounds)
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
    return f"| {race.title} | {_time(seconds)} | {', '.join(cells)} | {fastest / seconds:.1f}x | {race.goal:g}x |"


def _time(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"
