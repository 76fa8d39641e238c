"""Estimators' efficiency relative to the MLE, over a grid of one or two parameters."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from thetahat.errors import ModelError
from thetahat.estimation.diagnoses.words import listed
from thetahat.report.plots.canvas import GREY, PALETTE, figure, in_pairs, literal
from thetahat.report.plots.marks import legend, name_levels
from thetahat.report.tables import number

_STYLES = ".-", ".--", ".:", ".-."  # so that a curve does not hide an equal one
_MOST_PANELS, _MOST_LABELLED_CELLS, _MOST_TICKS = 16, 64, 8


def plot_efficiency(axes: Sequence[str], table: pd.DataFrame, parameter: str | None = None) -> Figure:
    """Draw the `table` of an efficiency map over its `axes`, for one `parameter` or for all."""
    rivals = table[(table["estimator"] != "mle") & table["efficiency"].notna()]
    names = list(rivals["parameter"].unique())
    if not names:
        raise ModelError("This map has no estimator to compare with the MLE. Give some in estimators=.")
    if parameter is not None:
        if parameter not in names:
            raise ModelError(f"This map compares estimators of {listed(names)}, not of {parameter!r}.")
        names = [parameter]
    if len(names) * (1 if len(axes) == 1 else rivals["estimator"].nunique()) > _MOST_PANELS:
        raise ModelError(f"This map would need over {_MOST_PANELS} panels. Name one of {listed(names)}.")
    return (_curves if len(axes) == 1 else _cells)(axes, rivals, names)


def _curves(axes: Sequence[str], rivals: pd.DataFrame, names: Sequence[str]) -> Figure:
    (across,) = axes
    drawn, panels = in_pairs(len(names))
    for panel, name in zip(panels, names):
        panel.axhline(1, color=GREY, linewidth=1, label="MLE")
        for k, (estimator, rows) in enumerate(rivals.groupby("estimator", sort=False)):
            own = rows[rows["parameter"] == name].sort_values(across)
            if len(own):
                style, colour = _STYLES[k % len(_STYLES)], PALETTE[k % len(PALETTE)]
                panel.plot(own[across], own["efficiency"], style, color=colour, label=literal(estimator))
        panel.set(xlabel=literal(across), ylabel=f"efficiency for {literal(name)}")
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        legend(panel)
    return drawn


def _cells(axes: Sequence[str], rivals: pd.DataFrame, names: Sequence[str]) -> Figure:
    """Give each point of the grid a cell of equal size, so that uneven grids stay legible."""
    (across, up), estimators = axes, list(rivals["estimator"].unique())
    drawn, panels = figure(len(names), len(estimators))
    shown = rivals.loc[rivals["parameter"].isin(names), "efficiency"]
    scale = Normalize(min(shown.min(), 0.9), max(shown.max(), 1))
    for panel, (name, estimator) in zip(panels, product(names, estimators)):
        own = rivals[(rivals["parameter"] == name) & (rivals["estimator"] == estimator)]
        if own.empty:
            panel.set_axis_off()
            continue
        grid = own.pivot_table(index=up, columns=across, values="efficiency")
        panel.imshow(grid, origin="lower", aspect="auto", cmap="viridis", norm=scale)
        if grid.size <= _MOST_LABELLED_CELLS:
            for row, column in np.argwhere(grid.notna()):
                value = grid.to_numpy()[row, column]
                ink = "white" if scale(value) < 0.6 else "black"
                panel.text(column, row, f"{value:.0%}", ha="center", va="center", color=ink, fontsize=8)
        name_levels(panel, "x", [number(value, 3) for value in grid.columns], _MOST_TICKS)
        name_levels(panel, "y", [number(value, 3) for value in grid.index], _MOST_TICKS)
        panel.set(xlabel=literal(across), ylabel=literal(up))
        panel.set_title(literal(f"{estimator}, for {name}"), fontsize=10)
    shades = ScalarMappable(scale, "viridis")
    drawn.colorbar(shades, ax=panels, format=PercentFormatter(1), label="efficiency relative to the MLE")
    return drawn
