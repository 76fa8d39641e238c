"""Ways of drawing weighted rows that stay legible however many there are."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba
from matplotlib.figure import Figure

from thetahat.arrays import Array, Indices
from thetahat.report.plots.canvas import GREY, literal
from thetahat.report.plots.outcomes import representatives

MOST_DOTS, MOST_PANELS = 3000, 6
_LONGEST_TICK = 24


def quantiles(values: Array, weights: Array, levels: Sequence[float] | Array) -> Array:
    """Return weighted quantiles, near enough for laying out a plot."""
    rows, shares = representatives(weights, 20_000)
    return np.asarray(np.quantile(values[rows], levels, weights=shares, method="inverted_cdf"))


def bulk(values: Array, weights: Array) -> tuple[float, float]:
    """Return the range of the values, less any far tail that would squeeze the rest out of sight."""
    low, high = quantiles(values, weights, [0.05, 0.95])
    reach = 1.5 * (high - low) or np.inf
    inside = values[(values >= low - reach) & (values <= high + reach)]
    inside = inside if np.ptp(values) > 3 * np.ptp(inside) else values
    return float(inside.min()), float(inside.max())


def note_beyond(axes: Axes, values: Array, weights: Array, low: float, high: float) -> None:
    if beyond := weights[(values < low) | (values > high)].sum() / weights.sum():
        caption(axes, f"{100 * beyond:.2g}% of the data lie beyond this range")


def slices(values: Array, weights: Array, count: int) -> Indices:
    """Number each row's slice, of at most `count` that have about equal weight and split no tie."""
    return np.searchsorted(np.unique(quantiles(values, weights, np.arange(1, count) / count)), values)


def means_by(groups: Indices, values: Array, weights: Array) -> Array:
    """Return the weighted mean of each group that occurs."""
    totals = np.bincount(groups, weights)
    return np.asarray(
        np.bincount(groups, np.where(weights > 0, weights * values, 0))[totals > 0] / totals[totals > 0]
    )


def cloud(
    axes: Axes, x: Array, y: Array, weights: Array, colour: str = GREY, label: str | None = None
) -> None:
    """Draw a dot for each row, with an area that follows its weight, or shade cells if there are many."""
    seen = np.isfinite(x) & np.isfinite(y)
    x, y, weights = x[seen], y[seen], weights[seen]
    if len(x) > MOST_DOTS:
        totals, across, up = np.histogram2d(x, y, bins=(160, 110), weights=weights)
        shades = LinearSegmentedColormap.from_list("", [to_rgba(colour, 0.2), to_rgba(colour, 0.85)])
        mesh = axes.pcolormesh(across, up, np.ma.masked_equal(totals.T, 0), cmap=shades, norm=LogNorm())
        mesh.sticky_edges.x[:] = mesh.sticky_edges.y[:] = []
        axes.plot([], [], "s", color=colour, alpha=0.6, label=label)
    elif len(x):
        areas = np.clip((24 if len(x) < 100 else 11) * weights / weights.mean(), 3, 200)
        axes.scatter(x, y, areas, colour, alpha=0.75 if len(x) < 100 else 0.4, linewidths=0, label=label)


def jittered(codes: Array, width: float) -> Array:
    # Seeded by the width, so that two axes do not move together, nor with data drawn from a usual seed.
    return codes + np.random.default_rng(abs(hash(width))).uniform(-width, width, len(codes))


def name_levels(axes: Axes, side: Literal["x", "y"], levels: Sequence[object], most: int = 30) -> None:
    """Label the positions 0, 1, ... of one axis, or some of them if there are many."""
    places = range(0, len(levels), -(-len(levels) // most))
    names = [str(levels[place]) for place in places]
    labels = [
        literal(name if len(name) <= _LONGEST_TICK else name[: _LONGEST_TICK - 1] + "…") for name in names
    ]
    if side == "x" and len(labels) * max(map(len, labels)) > 45:
        axes.set_xticks(places, labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        (axes.xaxis if side == "x" else axes.yaxis).set_ticks(places, labels)


def caption(axes: Axes, text: str) -> None:
    axes.set_title(
        "; ".join(filter(None, [axes.get_title("left"), text])), loc="left", fontsize=9, color=GREY, wrap=True
    )


def legend(axes: Axes, title: str | None = None) -> None:
    axes.legend(title=title, fontsize=9, title_fontsize=9, framealpha=0.8, edgecolor="none", loc="best")


def note_omitted(drawn: Figure, outcomes: int) -> None:
    if outcomes > MOST_PANELS:
        drawn.suptitle(f"The first {MOST_PANELS} of {outcomes} outcomes", fontsize=10, color=GREY)
