"""Goodness of fit of one law to one column, by a parametric bootstrap that refits the parameters."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.distributions import Censored, Distribution
from thetahat.estimation.run import Settings
from thetahat.estimation.stages.sequence import estimate
from thetahat.graph import ZERO, Expr, Values, column, evaluate
from thetahat.inference.outcomes import main_laws
from thetahat.inference.residuals import known_range
from thetahat.inference.result import Result
from thetahat.kernels import compute
from thetahat.language.model import Law
from thetahat.language.sample import Sample
from thetahat.simulation.sequential import sequential_pvalue

# The statistic's null distribution has all but reached its limit by this many rows.
MOST_DRAWN_ROWS = 500
_END = column("`end")

# Nodes u = sin(t)**2 for the integral over (0, 1), with the weights of du / (u * (1 - u)).
_NODES = 1024
_ANGLES = (np.arange(_NODES) + 0.5) * (math.pi / 2 / _NODES)
_GRID, _WEIGHTS = np.sin(_ANGLES) ** 2, 2 * math.pi / _NODES / np.sin(2 * _ANGLES)


@dataclass(frozen=True)
class Goodness:
    """`reps` counts the replicates behind the p-value, which had a maximum. Drawing stops once it is clear."""

    statistic: float = math.nan
    pvalue: float = math.nan
    reps: int = 0


@dataclass(frozen=True, eq=False)
class Observed:
    """A column's values, with their frequencies and which of them are censored."""

    values: Array
    weights: Array
    left: Mask
    right: Mask

    @staticmethod
    def of(result: Result) -> "Observed":
        law, sample = law_of(result), result.run.sample
        y, left, right = (
            np.broadcast_to(x, sample.size) for x in evaluate([*law.observed, *_flags(law)], sample.columns)
        )
        return Observed(
            y, np.ones(sample.size) if sample.weights is None else sample.weights, left != 0, right != 0
        )

    def mirrored(self) -> "Observed":
        return Observed(-self.values, self.weights, self.right, self.left)

    def right_limits(self, rows: Indices, rng: np.random.Generator, count: int) -> Array:
        """Draw (count, len(rows)) censoring limits, given what each row shows of its own.

        A censored row keeps its limit. Another has one beyond its value, from the limits' Kaplan-Meier
        estimate: the conditional bootstrap of Davison and Hinkley (1997).
        """
        order = np.lexsort((self.right, self.values))
        weights = self.weights[order]
        survival = np.cumprod(1 - weights * self.right[order] / np.cumsum(weights[::-1])[::-1])
        levels = survival[np.argsort(order)[rows]] * rng.random((count, len(rows)))
        drawn = np.append(self.values[order], np.inf)[np.searchsorted(-survival, -levels, side="right")]
        return np.where(self.right[rows], self.values[rows], drawn)


def law_of(result: Result) -> Law:
    return main_laws(result, "goodness of fit")[0][0]


def _flags(law: Law) -> tuple[Expr, Expr]:
    whole = law.distribution
    return (whole.left, whole.right) if isinstance(whole, Censored) else (ZERO, ZERO)


def cdf(law: Distribution, ends: Array, values: Values) -> Array:
    return np.exp(compute([law.logcdf(_END)], {**values, _END: ends})[0])


def anderson_darling(low: Array, high: Array, weights: Array) -> Array:
    """Return the statistic (R,) of rows whose probability transforms are uniform on [low, high], each (R, n).

    For exact values the ends are equal, and this is the usual statistic. A count or a censored value is
    spread evenly over its range, as in the transform of Czado, Gneiting and Held (2009).
    """
    valid = np.isfinite(low + high).all(axis=1)
    first, last = np.searchsorted(_GRID, low), np.searchsorted(_GRID, high)
    slopes = np.divide(weights, high - low, out=np.zeros(low.shape), where=first < last)

    def from_node(nodes: Indices, terms: Array) -> Array:
        cells = nodes + (_NODES + 1) * np.arange(len(low))[:, None]
        sums = np.bincount(cells.ravel(), terms.ravel(), len(low) * (_NODES + 1))
        return np.cumsum(sums.reshape(len(low), -1)[:, :-1], axis=1)

    below = from_node(last, weights + slopes * low) - from_node(first, slopes * low)
    below += _GRID * (from_node(first, slopes) - from_node(last, slopes))
    return np.where(valid, weights.sum() * ((below / weights.sum() - _GRID) ** 2 @ _WEIGHTS), np.nan)


def _statistics(law: Law, sample: Sample, parameters: Values) -> Array:
    values, shape = {**parameters, **sample.columns}, (sample.replicates, sample.size)
    ends = known_range(law, values, shape)
    high = cdf(law.distribution.uncensored(), ends[1], values)
    low = high if ends[0] is ends[1] else cdf(law.distribution.uncensored(), ends[0], values)
    return anderson_darling(low, high, np.ones(sample.size) if sample.weights is None else sample.weights)


def goodness_of_fit(result: Result, reps: int, rng: np.random.Generator) -> Goodness:
    """Test a fit of one law, with no covariates, to one column."""
    law, observed = law_of(result), Observed.of(result)
    parameters = dict(zip(result.model.parameters, result.points))
    statistic = float(_statistics(law, result.run.sample, parameters)[0])
    if not reps or math.isnan(statistic):
        return Goodness(statistic)
    if result.nobs <= MOST_DRAWN_ROWS:
        rows = np.arange(len(observed.values)).repeat(observed.weights.astype(np.intp))
    else:
        rows = rng.choice(len(observed.values), MOST_DRAWN_ROWS, p=observed.weights / result.nobs)
    return Goodness(
        statistic, *sequential_pvalue(statistic, partial(_replicates, result, observed, rows, rng), reps)
    )


def _replicates(
    result: Result, observed: Observed, rows: Indices, rng: np.random.Generator, count: int
) -> Array:
    """Return the statistic of each drawn sample that the law allows and has a maximum for."""
    law, symbols = law_of(result), result.model.parameters
    parameters = dict(zip(symbols, result.points))
    (drawn,) = law.distribution.uncensored().draw(rng, parameters, (count, len(rows)))
    columns = {}
    for flag, side, seen in zip(_flags(law), (-1, 1), (observed.mirrored(), observed)):
        if flag is not ZERO:
            limits = seen.right_limits(rows, rng, count)
            censored = side * drawn >= limits
            columns[flag], drawn = 1.0 * censored, np.where(censored, side * limits, drawn)
    columns[law.observed[0]] = drawn

    # A defective Gompertz law draws infinities, and a gamma law of tiny shape draws zeros.
    allowed = np.isfinite(drawn)
    for holds in evaluate(
        [check.holds for check in law.distribution.checks(*law.observed)], parameters | columns
    ):
        allowed &= holds != 0
    kept = np.flatnonzero(allowed.all(axis=1))
    if not len(kept):
        return np.empty(0)
    columns = {symbol: values[kept if len(kept) > 1 else kept[0]] for symbol, values in columns.items()}
    sample = Sample(columns, len(rows), len(kept))
    run = estimate(result.model, sample, Settings(start=parameters))
    found = _statistics(law, sample, dict(zip(symbols, run.points.T[:, :, None])))
    return np.asarray(found[np.isin(run.statuses, ("converged", "boundary", "unidentified"))])
