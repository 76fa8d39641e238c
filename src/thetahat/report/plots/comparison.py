"""Several families against the one column that they were fitted to."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from thetahat.graph import ops
from thetahat.inference.residuals import known_range
from thetahat.inference.result import Result
from thetahat.report.plots.canvas import GREY, PALETTE, figure, literal
from thetahat.report.plots.margins import draw_margin
from thetahat.report.plots.marks import legend
from thetahat.report.plots.outcomes import Outcome, outcomes_of
from thetahat.report.plots.survival import draw_survival, turnbull


@np.errstate(all="ignore")
def plot_families(results: Mapping[str, Result]) -> Figure:
    """Draw the densities, masses or survival curves over the data, and the quantiles against the data's."""
    outcomes = {literal(name): outcomes_of(r, r.model.stages)[0] for name, r in results.items()}
    drawn, (curves, quantiles) = figure(1, 2)
    drawn.set_size_inches(10, 4)
    _draw_curves(curves, outcomes)
    _draw_quantiles(quantiles, outcomes)
    return drawn


def _draw_curves(axes: Axes, outcomes: Mapping[str, Outcome]) -> None:
    """Draw the first family as a lone fit is drawn, and the others at the same points."""
    (name, best), *others = outcomes.items()
    censored = best.law.distribution is not best.shape
    (draw_survival if censored else draw_margin)(axes, best)
    line = next(line for line in axes.lines if line.get_label() == "fitted")
    line.set_label(name)
    x = np.asarray(line.get_xdata())
    for place, (name, outcome) in enumerate(others, start=1):
        law, (at,) = outcome.shape, outcome.arguments
        height = law.logsf(at) if censored else law.logpdf(at)
        if law.discrete and not censored and len(x) > 1:
            width = float(x[1] - x[0])  # of each bar, in values
            height = law.log_between(at - (width + 1) / 2, at + (width - 1) / 2)
        colour = PALETTE[place % len(PALETTE)]
        axes.plot(x, outcome.average(ops.exp(height), x), color=colour, linewidth=1.2, label=name)
    legend(axes)


def _draw_quantiles(axes: Axes, outcomes: Mapping[str, Outcome]) -> None:
    best = next(iter(outcomes.values()))
    low, high = known_range(best.law, {**best.sample.columns, **best.parameters}, best.sample.size)
    steps, alive = turnbull(low, high, best.weights)
    masses = -np.diff(alive, prepend=1)
    seen = masses > 0.5 / best.count
    # The middle of a count's step, or of the last row's where the grid has merged several values.
    levels = (1 - alive - (masses if best.shape.discrete else 1 / best.count) / 2)[seen]
    for place, (name, outcome) in enumerate(outcomes.items()):
        fitted = outcome.shape.quantile(levels, outcome.parameters)
        colour, size = PALETTE[place % len(PALETTE)], 3 if place else 4.5
        axes.plot(
            steps[seen], fitted, "o", color=colour, markersize=size, alpha=0.7, label=name, zorder=-place
        )
    axes.axline((steps[0], steps[0]), slope=1, color=GREY, linewidth=1)
    axes.set(xlabel=f"quantile of {best.label()}", ylabel="fitted quantile")
    legend(axes)
