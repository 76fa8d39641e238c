"""Sampling distributions, from a bootstrap or a study, against the normal laws that approximate them."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from thetahat.arrays import Array
from thetahat.report.plots.canvas import BLUE, GREY, INK, RED, figure, literal
from thetahat.simulation.bootstrap import Resampled
from thetahat.simulation.study import Outcome

_MOST_PANELS = 24
_REACH = 2.5  # interquartile ranges beyond the quartiles: four standard deviations of a normal law


def plot_bootstrap(found: Resampled) -> Figure:
    run, ends = found.run, found.interval(0.95, "percentile")
    places = [place for place, symbol in enumerate(run.model.parameters) if symbol not in run.settings.fixed]
    made, panels = _panels(len(places), 3)
    for axes, place in zip(panels, places):
        values, estimate = found.replicates.values[:, place], run.values[0, place]
        spread = np.sqrt(found.covariance[place, place])
        _draw(
            axes,
            values,
            _window([values], estimate),
            (estimate, "estimate"),
            (spread, "normal, bootstrap se"),
        )
        for end in ends[place][np.isfinite(ends[place])]:
            axes.axvline(end, color=GREY, linestyle=":", label="95% percentile interval")
        axes.set_xlabel(literal(run.model.parameters[place].name))
    return _with_legend(made, panels)


def plot_study(outcomes: Mapping[str, Outcome]) -> Figure:
    """Give each parameter a row of panels with one scale, so that the estimators' spreads can be compared."""
    names = list(dict.fromkeys(name for outcome in outcomes.values() for name in outcome.names))
    columns = len(outcomes) if len(outcomes) > 1 else 3
    made, panels = _panels(len(names) * len(outcomes), columns)
    places = iter(panels)
    for name in names:
        found = {key: (one, one.names.index(name)) for key, one in outcomes.items() if name in one.names}
        samples = [outcome.replicates.values[:, place] for outcome, place in found.values()]
        for key, axes in zip(outcomes, places):
            if key not in found:
                axes.set_visible(False)
                continue
            outcome, place = found[key]
            truth, errors = outcome.truth[place], outcome.replicates.se[:, place]
            # The median, since a heavy-tailed estimator's standard errors have no mean.
            spread = float(np.median(errors[np.isfinite(errors)])) if np.isfinite(errors).any() else np.nan
            values, window = outcome.replicates.values[:, place], _window(samples, truth)
            _draw(axes, values, window, (truth, "truth"), (spread, "normal limit, median se"))
            axes.set_xlabel(literal(f"{name} by {key}"))
    return _with_legend(made, panels)


def _panels(count: int, columns: int) -> tuple[Figure, list[Axes]]:
    columns = max(1, min(columns, count))
    shown = min(count, max(1, _MOST_PANELS // columns) * columns)
    made, panels = figure(max(1, -(-shown // columns)), columns)
    for axes in panels[shown:]:
        axes.set_visible(False)
    if shown < count:
        made.suptitle(f"The first {shown} of {count} panels", color=GREY)
    return made, panels[:shown]


def _window(samples: list[Array], centre: float) -> tuple[float, float]:
    """Return a range that holds the bulk of every sample, however heavy its tails."""
    ends = [centre] if np.isfinite(centre) else []
    for sample in samples:
        if len(values := sample[np.isfinite(sample)]):
            least, first, third, most = np.quantile(values, [0, 0.25, 0.75, 1])
            reach = _REACH * (third - first) or np.inf
            ends += [max(least, first - reach), min(most, third + reach)]
    low, high = min(ends, default=0), max(ends, default=0)
    margin = 0.02 * (high - low) if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 1
    return low - margin, high + margin


def _draw(
    axes: Axes,
    values: Array,
    window: tuple[float, float],
    centre: tuple[float, str],
    spread: tuple[float, str],
) -> None:
    """Heights are shares of all the replicates, so those that are not shown are not made up for."""
    finite = values[np.isfinite(values)]
    inside = finite[(finite >= window[0]) & (finite <= window[1])]
    counts, edges = np.histogram(inside, _edges(inside, window))
    axes.stairs(
        counts / np.diff(edges) / len(values), edges, fill=True, color=BLUE, alpha=0.55, label="replicates"
    )
    if np.isfinite(centre[0]):
        axes.axvline(centre[0], color=INK, linewidth=1, label=centre[1])
        if spread[0] > 0:
            z = np.linspace(-5, 5, 201)
            density = np.exp(-z * z / 2) / (spread[0] * np.sqrt(2 * np.pi))
            axes.plot(centre[0] + spread[0] * z, density, color=RED, label=spread[1])
    unseen = {"beyond the axis": len(finite) - len(inside), "not finite": len(values) - len(finite)}
    notes = [f"{count:,} of {len(values):,} {why}" for why, count in unseen.items() if count]
    axes.set_title("; ".join(notes), loc="right", fontsize=8, color=GREY)
    axes.set(xlim=window, ylabel="density")
    axes.locator_params(nbins=6)


def _edges(values: Array, window: tuple[float, float]) -> Array:
    """Return bins by Freedman and Diaconis' rule, widened to whole steps where the values lie on a lattice."""
    span = window[1] - window[0]
    spread = float(np.ptp(np.quantile(values, [0.25, 0.75]))) if len(values) else 0
    width = float(np.clip(2 * spread / np.cbrt(max(len(values), 1)), span / 200, span / 12))
    steps = np.diff(np.unique(np.round((values - window[0]) / span, 6))) * span
    first = window[0]
    if (
        len(steps)
        and (step := steps.min()) > span / 500
        and np.allclose(steps / step, np.round(steps / step), atol=0.02)
    ):
        width, first = step * np.ceil(width / step), values.min() - step / 2
    return np.arange(first, window[1] + width, width)


def _with_legend(made: Figure, panels: list[Axes]) -> Figure:
    entries = {label: handle for axes in panels for handle, label in zip(*axes.get_legend_handles_labels())}
    columns = len(entries) if len(panels) > 1 else 2
    made.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns or 1, frameon=False, fontsize=9
    )
    return made
