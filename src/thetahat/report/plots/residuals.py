"""Quantile residuals against the standard normal law, and against the fitted means."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from thetahat.arrays import Array
from thetahat.errors import ModelError
from thetahat.inference.outcomes import NORMALS, holding, main_laws, outcome_names, values_for
from thetahat.inference.residuals import quantile_residuals
from thetahat.inference.result import Result
from thetahat.kernels import compute
from thetahat.language.binding import numbers_of
from thetahat.report.plots.canvas import BLUE, GREY, LIGHT, RED, figure, literal
from thetahat.report.plots.marks import MOST_PANELS, caption, cloud, means_by, note_omitted, slices

_MOST_REPEATS, _MOST_QUANTILES = 200_000, 600


def plot_residuals(result: Result) -> Figure:
    result = _repeated(result)
    residuals, scales = quantile_residuals(result), result.options.sampling_weights
    weights = np.ones(result.table.size) if scales is None else numbers_of(result.table, scales)
    names, fitted = list(residuals)[:MOST_PANELS], _fitted(result)
    drawn, panels = figure(len(names), 2)
    for name, left, right in zip(names, panels[::2], panels[1::2]):
        rows = np.flatnonzero(np.isfinite(residuals[name]) & (weights > 0))
        if not len(rows):
            raise ModelError(f"No residual of {name!r} is finite, so there is nothing to draw.")
        if infinite := np.count_nonzero(np.isinf(residuals[name]) & (weights > 0)):
            caption(left, f"not shown: {infinite:,} infinite, at an end of the support")
        _normal_quantiles(left, residuals[name][rows], weights[rows], with_band=scales is None)
        left.set(xlabel="normal quantile", ylabel=f"quantile residual of {literal(name)}")
        x = fitted[name][rows]
        if np.isfinite(x).all() and np.ptp(x) > 0:
            _trend(right, x, residuals[name][rows], weights[rows])
        else:
            _histogram(right, residuals[name][rows], weights[rows])
    note_omitted(drawn, len(residuals))
    return drawn


def _repeated(result: Result) -> Result:
    """Repeat rows by their frequencies, since each repeat of a count needs a random residual of its own."""
    if result.options.weights is None:
        return result
    totals = np.cumsum(numbers_of(result.table, result.options.weights))
    count = int(min(totals[-1], max(len(totals), _MOST_REPEATS)))
    rows = np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count))
    return replace(result, table=result.table.take(rows))


def _fitted(result: Result) -> dict[str, Array]:
    """Return each outcome's mean in each row, or a point in its bulk if it has none."""
    found: dict[str, Array] = {}
    for law, term in main_laws(result, "residuals"):
        whole, values = (
            law.distribution.uncensored(),
            values_for(result, result.table, [term.loglik, term.condition]),
        )
        rows = holding(term.condition, values, result.table.size)
        for name, mean in zip(
            outcome_names(law), whole.means if isinstance(whole, NORMALS) else [whole.mean()]
        ):
            (fitted,) = compute([mean], values)
            if not (whole.discrete or np.isfinite(fitted).any()):
                (fitted,) = compute([whole.centre()], values)
            found[name] = np.where(rows, fitted, found.get(name, np.nan))
    return found


def _normal_quantiles(axes: Axes, residuals: Array, weights: Array, *, with_band: bool) -> None:
    order, count = np.argsort(residuals), len(residuals)
    levels = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    ranks = np.arange(count)
    if count > _MOST_QUANTILES:  # thin the middle evenly along the axis, which keeps every row in the tails
        marks = special.ndtr(
            np.linspace(special.ndtri(levels[0]), special.ndtri(levels[-1]), _MOST_QUANTILES)
        )
        ranks = np.unique([0, *np.searchsorted(levels, marks[1:-1]), count - 1])
    expected = special.ndtri(levels[ranks])
    if with_band:
        ends = (special.ndtri(special.betaincinv(ranks + 1, count - ranks, q)) for q in (0.025, 0.975))
        axes.fill_between(expected, *ends, color=LIGHT, alpha=0.6, linewidth=0)
    axes.plot(expected[[0, -1]], expected[[0, -1]], color=GREY, linewidth=1)
    axes.plot(expected, residuals[order[ranks]], "o", color=BLUE, markersize=3, markeredgewidth=0)


def _histogram(axes: Axes, residuals: Array, weights: Array) -> None:
    reach = max(3.5, np.abs(residuals).max())
    heights, edges = np.histogram(residuals, 24, (-reach, reach), density=True, weights=weights)
    axes.stairs(heights, edges, fill=True, color=LIGHT)
    grid = np.linspace(-reach, reach, 400)
    axes.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color=BLUE, linewidth=2)
    axes.set(xlabel="quantile residual", ylabel="density, against the standard normal")


def _trend(axes: Axes, x: Array, residuals: Array, weights: Array) -> None:
    cloud(axes, x, residuals, weights, BLUE)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.set_xlabel("fitted value")
    if len(x) >= 60:
        groups = slices(x, weights, min(len(x) // 30, 20))
        axes.plot(
            means_by(groups, x, weights), means_by(groups, residuals, weights), color=RED, linewidth=1.5
        )
