"""A Monte Carlo p-value that stops drawing once the answer is clear."""

import math
from collections.abc import Callable

import numpy as np

from thetahat.arrays import Array

_FEWEST, _MOST = 40, 500  # replicates in a batch
# The null's tail falls exponentially, so no replicate will come to this many times the largest of a batch.
_HOPELESS = 4


def sequential_pvalue(statistic: float, draw: Callable[[int], Array], reps: int) -> tuple[float, int]:
    """Return the p-value of a positive statistic, and how many replicates are behind it.

    `draw(count)` gives that many statistics under the null, less those of samples that have none. If most
    samples have none, the p-value is NaN.
    """
    null, batch, beyond = np.empty(0), min(max(reps // 5, _FEWEST), _MOST), 0
    for done in range(0, reps, batch):
        found = draw(count := min(batch, reps - done))
        null = np.append(null, found[~np.isnan(found)])
        # Samples of counts can tie with the data, but for rounding.
        beyond = int(np.count_nonzero(null >= statistic * (1 - 1e-6) - 1e-12))
        if len(null) < (done + count) / 2:
            return math.nan, len(null)
        if len(null) >= _FEWEST and statistic > _HOPELESS * null.max():
            return 1 / (1 + reps), len(null)
        if beyond > reps / 10:  # whatever followed, the p-value would be above 0.1
            break
    return (1 + beyond) / (1 + len(null)), len(null)
