"""Outcomes against their fitted density or mass, which is averaged over any covariates."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from thetahat.arrays import Array
from thetahat.graph import ops
from thetahat.report.plots.canvas import BLUE, LIGHT, PALETTE
from thetahat.report.plots.marks import bulk, cloud, legend, name_levels, note_beyond, quantiles
from thetahat.report.plots.outcomes import Outcome

_MOST_BARS = 70
_VISIBLE_MASS = 0.01
_CONTOUR_SHARES = 0.95, 0.8, 0.5


def draw_margin(axes: Axes, outcome: Outcome) -> None:
    (y,), levels = outcome.observed, outcome.law.levels
    low, high = (y.min(), y.max()) if levels is None else (0, len(levels) - 1)
    if levels is None and not (outcome.shape.discrete and high - low < _MOST_BARS):
        low, high = bulk(y, outcome.weights)
    if levels is None and outcome.shape.discrete:
        low, high = _with_expected(outcome, low, high)
    (_masses if outcome.shape.discrete else _density)(axes, outcome, low, high)
    if levels is not None:
        name_levels(axes, "x", levels)
    note_beyond(axes, y, outcome.weights, low, high)
    axes.set_xlabel(outcome.label())
    legend(axes)


def _with_expected(outcome: Outcome, low: float, high: float) -> tuple[float, float]:
    """Widen a range of counts to those near by that the fit expects: that they never occur is the misfit."""
    reach = max(_MOST_BARS - (high - low + 1), 0) // 2
    if not reach:
        return low, high
    counts = np.arange(low - reach, high + reach + 1)
    masses = outcome.average(ops.exp(outcome.shape.logpdf(*outcome.arguments)), counts)
    expected = counts[masses >= _VISIBLE_MASS]
    return float(expected.min(initial=low)), float(expected.max(initial=high))


def _masses(axes: Axes, outcome: Outcome, low: float, high: float) -> None:
    """Draw a bar for each value, or for each run of `width` values if there are many."""
    width = np.ceil((high - low + 1) / _MOST_BARS) if outcome.law.levels is None else 1
    firsts, (at,) = np.arange(low, high + 1, width), outcome.arguments
    totals, _ = np.histogram(
        outcome.observed[0], np.append(firsts, firsts[-1] + width) - 0.5, weights=outcome.weights
    )
    log_mass = outcome.shape.logpdf(at) if width == 1 else outcome.shape.log_between(at - 1, at + (width - 1))
    middles = firsts + (width - 1) / 2
    axes.bar(middles, totals / outcome.weights.sum(), 0.85 * width, color=LIGHT, label="data")
    fitted = outcome.average(ops.exp(log_mass), firsts)
    axes.plot(middles, fitted, "o", color=BLUE, markersize=6 if len(firsts) < 30 else 3.5, label="fitted")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_ylabel("probability" if width == 1 else f"probability of {width:,.0f} values")


def _density(axes: Axes, outcome: Outcome, low: float, high: float) -> None:
    (y,), (at,), law = outcome.observed, outcome.arguments, outcome.shape
    shares = outcome.weights / outcome.weights.sum()
    if law.mixed:
        fitted = outcome.average(ops.exp(law.logpdf(at)), np.zeros(1))[0]
        axes.plot([], [], " ", label=f"zeros: {shares[y == 0].sum():.1%} of the data, {fitted:.1%} fitted")
        shares = shares * (y != 0)
    # Bins narrower than the steps in rounded data would draw a comb.
    steps = np.diff(np.unique(quantiles(y, outcome.weights, np.linspace(0, 1, 400))))
    step = float(steps.min()) if len(steps) else abs(low) or 1.0
    bars = int(np.clip(4 * outcome.count ** (1 / 3), 8, _MOST_BARS))
    width = step * np.ceil(((high - low) / step + 0.5) / bars)
    edges = low - step / 2 + width * np.arange(int((high - low + step / 2) / width) + 2)
    heights = np.histogram(y, edges, weights=shares)[0] / width
    axes.bar(
        edges[:-1], heights, width, align="edge", color=LIGHT, edgecolor="white", linewidth=0.5, label="data"
    )

    margin = (edges[-1] - edges[0]) / 20
    grid = np.linspace(edges[0] - margin, edges[-1] + margin, 500)
    grid = grid[grid != 0]  # where a mixed law gives a mass
    density = ops.exp(law.logpdf(at))
    curve = outcome.average(density, grid)
    axes.plot(grid, curve, color=BLUE, linewidth=2, label="fitted", zorder=3)
    for k, (share, _) in enumerate(law.shares(at)):
        part = outcome.average(ops.times(density, share), grid)
        axes.fill_between(
            grid, part, color=PALETTE[1 + k % 6], alpha=0.25, linewidth=0, label=f"component {k + 1}"
        )
    peak = np.max(curve, where=np.isfinite(curve), initial=0)
    top = 1.08 * max(heights.max(), min(peak, 3 * heights.max()))  # a pole would flatten the rest
    axes.set(xlim=(grid[0], grid[-1]), ylim=(0, top or None), ylabel="density")


def draw_pair(axes: Axes, outcome: Outcome) -> None:
    """Draw two outcomes, and the contours of the density that hold given shares of the fitted law."""
    x, y = outcome.observed
    cloud(axes, x, y, outcome.weights, label="data")
    across, up, density = _joint_density(outcome)
    ranked = np.sort(density)[::-1]
    held = np.cumsum(ranked) / ranked.sum()
    names = {float(ranked[np.searchsorted(held, share)]): f"{share:.0%}" for share in _CONTOUR_SHARES}
    lines = axes.contour(
        across, up, density.reshape(across.shape), sorted(names), colors=BLUE, linewidths=1.4
    )
    axes.clabel(lines, fmt=names, fontsize=8)
    axes.plot([], [], color=BLUE, label="fitted")
    axes.set(xlabel=outcome.label(0), ylabel=outcome.label(1))
    legend(axes)


def _joint_density(outcome: Outcome) -> tuple[Array, Array, Array]:
    """Return a grid and the flat density on it. The grid is widened to hold the law, which few rows do not."""
    joint = ops.exp(outcome.shape.logpdf(*outcome.arguments))
    for share in (0.25, 0.5, 1, 2, 4):
        across, up = np.meshgrid(*(_cell_centres(values, share) for values in outcome.observed))
        density = np.nan_to_num(outcome.average(joint, across.ravel(), up.ravel()), posinf=0)
        if density.sum() * (across[0, 1] - across[0, 0]) * (up[1, 0] - up[0, 0]) > 0.99:
            break
    return across, up, density


def _cell_centres(values: Array, share: float) -> Array:
    """Cover the values and a margin, but no more than the unit interval where they lie within it."""
    low, high = values.min(), values.max()
    margin = share * (high - low or 4.0)
    first, last = (0, 1) if 0 < low < 0.1 < 0.9 < high < 1 else (low - margin, high + margin)
    return first + (last - first) * (np.arange(100) + 0.5) / 100
