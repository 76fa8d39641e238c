"""Censored outcomes: the fitted survival curve against an estimate that assumes no law."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from thetahat.arrays import Array, Indices, Mask
from thetahat.distributions.censoring import Censored
from thetahat.distributions.truncation import Truncated
from thetahat.graph import INF, ONE, ZERO, ops
from thetahat.report.plots.canvas import GREY, PALETTE, literal
from thetahat.report.plots.marks import legend, slices
from thetahat.report.plots.outcomes import Outcome
from thetahat.report.tables import number

_MOST_STEPS, _MOST_GROUPS, _SWEEPS = 300, 4, 400


def kaplan_meier(times: Array, events: Mask, weights: Array, entries: Array) -> tuple[Array, Array]:
    """Return the distinct times, and the share that outlives each. A row is at risk from its entry on."""
    steps, places = np.unique(times, return_inverse=True)
    deaths, leaving = (np.bincount(places, each) for each in (weights * events, weights))
    entering = np.bincount(np.searchsorted(steps, entries), weights, len(steps))
    at_risk = np.cumsum(entering - leaving) + leaving
    return steps, np.cumprod(1 - np.divide(deaths, at_risk, out=np.zeros(len(steps)), where=deaths > 0))


def turnbull(lows: Array, highs: Array, weights: Array) -> tuple[Array, Array]:
    """Return times and the share that outlives each, from rows with low < X <= high, or X = low = high.

    This is Turnbull's (1976) self-consistent estimate, on a grid of the ends that is thinned if they are many.
    """
    steps = np.unique(np.concatenate([ends[np.isfinite(ends)] for ends in (lows, highs)]))
    steps = steps[_thinned(steps)]
    size = len(steps) + 1  # cell k is (steps[k - 1], steps[k]]
    last = np.searchsorted(steps, highs)
    first = np.minimum(np.searchsorted(steps, lows, side="right"), last)
    totals = np.bincount(first * size + last, weights / weights.sum())
    (spans,) = np.nonzero(totals)
    first, last = np.divmod(spans, size)
    masses = np.full(size, 1 / size)
    for _ in range(_SWEEPS):
        below = np.append(0, np.cumsum(masses))
        ratios = totals[spans] / (below[last + 1] - below[first])
        masses *= np.cumsum(np.bincount(first, ratios, size + 1) - np.bincount(last + 1, ratios, size + 1))[
            :-1
        ]
    return steps, 1 - np.cumsum(masses)[:-1]


def draw_survival(axes: Axes, outcome: Outcome) -> None:
    law, truncated = outcome.law.distribution, outcome.shape
    right_only = isinstance(law, Censored) and law.left is ZERO
    if right_only and isinstance(truncated, Truncated) and truncated.high is INF:
        outcome = replace(outcome, shape=truncated.law)  # late entry is no covariate
    groups, title = _groups(outcome)
    # Between the ends of intervals the data say nothing, so no steps are drawn there.
    mark, method = ("-", "Kaplan-Meier") if right_only else (".", "Turnbull")
    for (label, group), colour in zip(groups.items(), PALETTE):
        steps, alive, origin = _estimate(group, right_only)
        start = steps[0] - 0.5 if law.discrete else max(origin, steps[0] - (steps[-1] - steps[0]) / 20)
        shown = _thinned(steps)
        x, y = steps[shown], alive[shown]
        if right_only:
            x, y = np.append(start, x), np.append(1, y)
        axes.plot(x, y, mark, color=colour if title else GREY, drawstyle="steps-post", linewidth=1)
        grid = np.linspace(start, steps[-1], 200)
        fitted = group.average(ops.exp(group.shape.logsf(group.arguments[0])), grid)
        if outcome.shape is not truncated:  # the data speak only of those who reached the first entry
            reached = group.shape.log_between(group.arguments[0], INF, inclusive=ONE)
            fitted = np.minimum(fitted / group.average(ops.exp(reached), np.array([origin])), 1)
        axes.plot(grid, fitted, color=colour, linewidth=2, alpha=0.85, label=label)
    axes.plot([], [], mark, color=GREY, linewidth=1, label=method)
    name = ", ".join(map(outcome.label, range(len(outcome.observed))))
    axes.set(xlabel=name, ylabel="survival", ylim=(0, 1.02))
    legend(axes, title)


def _estimate(outcome: Outcome, right_only: bool) -> tuple[Array, Array, float]:
    """Return the times, the survival at each, and the time from which rows were watched."""
    law, lows, highs = outcome.law.distribution, outcome.observed[0], outcome.observed[-1]
    entries = outcome.by_row(law.uncensored().support()[0])
    if isinstance(law, Censored):
        left, right = (outcome.by_row(flag) != 0 for flag in (law.left, law.right))
        lows = lows - right * law.discrete  # X >= y is X > y - 1 for a count
        if right_only:
            return *kaplan_meier(lows, ~right, outcome.weights, np.minimum(entries, lows)), float(
                entries.min()
            )
        lows, highs = np.where(left, -np.inf, lows), np.where(right, np.inf, highs)
    lows, highs = np.where(np.isnan(lows), -np.inf, lows), np.where(np.isnan(highs), np.inf, highs)
    return *turnbull(lows, highs, outcome.weights), float(entries.min())


def _groups(outcome: Outcome) -> tuple[dict[str, Outcome], str | None]:
    """Split the rows by the leading covariate: by its few values, or else into thirds."""
    covariate = next(iter(outcome.covariates), None)
    if covariate is None or len(covariate.levels or ()) > _MOST_GROUPS:
        return {"fitted": outcome}, None
    x = outcome.values_of(covariate)
    codes = slices(x, outcome.weights, 3) if len(np.unique(x)) > _MOST_GROUPS else x
    groups = {}
    for code in np.unique(codes):
        own = x[codes == code]
        ends = dict.fromkeys(number(float(end), 3) for end in (own.min(), own.max()))
        label = " to ".join(ends) if covariate.levels is None else literal(covariate.levels[int(code)])
        groups[label] = outcome.among(codes == code)
    return groups, literal(covariate.name)


def _thinned(times: Array) -> Indices:
    """Return the places of some sorted times: spread evenly by rank, and by value for the sparse tails."""
    by_rank = np.linspace(0, len(times) - 1, _MOST_STEPS).round().astype(np.intp)
    return np.union1d(by_rank, np.searchsorted(times, np.linspace(times[0], times[-1], _MOST_STEPS)))
