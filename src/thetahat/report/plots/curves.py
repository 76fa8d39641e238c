"""Regressions: the data and the fitted mean, or each class's probability, against the leading covariate."""

from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes

from thetahat.arrays import Array
from thetahat.graph import ONE, Expr, constant, evaluate, ops
from thetahat.inference.bands import LINKED, Bands, split_link
from thetahat.report.plots.canvas import BLUE, GREY, PALETTE, literal
from thetahat.report.plots.marks import (
    MOST_DOTS,
    bulk,
    caption,
    cloud,
    jittered,
    legend,
    means_by,
    name_levels,
    note_beyond,
    quantiles,
    slices,
)
from thetahat.report.plots.outcomes import Covariate, Outcome
from thetahat.report.tables import number

MOST_CLASSES = len(PALETTE)
_MOST_GROUPS, _MOST_NAMED = 4, 3


def draw_curves(axes: Axes, outcome: Outcome) -> None:
    """Draw a curve for each class, or for each level of a small factor, with the other covariates held."""
    trials = _trials(outcome).symbols
    leading, *others = [c for c in outcome.covariates if trials.isdisjoint(c.symbols)] or outcome.covariates
    x, classes = outcome.values_of(leading), outcome.law.levels
    grid = np.unique(x) if leading.levels else np.linspace(x.min(), x.max(), 200)
    factors = [c for c in others if c.levels and len(c.levels) <= _MOST_GROUPS]
    split = factors[0] if factors and not classes and not leading.levels else None
    held = {covariate: _usual(outcome, covariate) for covariate in others if covariate is not split}
    row = np.argmax(outcome.by_row(_trials(outcome)))
    values = {symbol: np.full(len(grid), column[row]) for symbol, column in outcome.sample.columns.items()}
    values |= outcome.parameters | _at(outcome, leading, grid)
    for covariate, value in held.items():
        values |= _at(outcome, covariate, np.full(len(grid), value))

    window = -np.inf, np.inf
    if not (classes or trials):
        window = bulk(outcome.observed[0], outcome.weights)
        note_beyond(axes, outcome.observed[0], outcome.weights, *window)
    curve, title = _Curve(axes, outcome, leading, grid, values, window, bool(held)), None
    if classes:
        title = outcome.label()
        for k, (level, colour) in enumerate(zip(classes, PALETTE)):
            shift = 0.6 * ((k + 0.5) / len(classes) - 0.5) * bool(leading.levels)
            replace(curve, colour=colour, label=literal(level), shift=shift).draw_class(k)
    elif split and split.levels:
        codes, title = outcome.values_of(split), literal(split.name)
        # Dense clouds would hide one another, and each its own curve.
        if dense := len(x) > MOST_DOTS:
            curve.draw_rows(GREY)
        for code, colour in zip(np.unique(codes), PALETTE):
            own, label = (
                values | _at(outcome, split, np.full(len(grid), code)),
                literal(split.levels[int(code)]),
            )
            group = replace(
                curve, outcome=outcome.among(codes == code), values=own, colour=colour, label=label
            )
            if not dense:
                group.draw_rows(colour)
            group.draw_mean()
    else:
        curve.draw_rows(GREY)
        curve.draw_mean()
    if leading.levels:
        name_levels(axes, "x", leading.levels)
        axes.set_xlim(grid[0] - 0.5, grid[-1] + 0.5)
    if held:
        caption(axes, _held_text(held))
    axes.set_xlabel(literal(leading.name))
    legend(axes, title)


@dataclass(frozen=True, eq=False)
class _Curve:
    """`values` has every symbol along the `grid`, and outcomes within the `window` get a dot.

    A `partial` curve holds some covariates still.
    """

    axes: Axes
    outcome: Outcome
    leading: Covariate
    grid: Array
    values: dict[Expr, Array]
    window: tuple[float, float]
    partial: bool
    colour: str = BLUE
    label: str | None = None
    shift: float = 0.0  # sets classes side by side within a level

    def draw_class(self, k: int) -> None:
        cell = self.outcome.shape.logpdf(constant(k))
        self._averages(1.0 * (self.outcome.observed[0] == k), ops.exp(cell))
        self._band(cell - ops.log1mexp(cell), ops.logistic(LINKED))
        self.axes.set(ylabel="probability", ylim=(-0.03, 1.03))

    def draw_rows(self, colour: str) -> None:
        x, y = self.outcome.values_of(self.leading), _shares(self.outcome)
        shown = np.where((y >= self.window[0]) & (y <= self.window[1]), y, np.nan)
        cloud(self.axes, jittered(x, 0.25) if self.leading.levels else x, shown, self.outcome.weights, colour)

    def draw_mean(self) -> None:
        outcome, law = self.outcome, self.outcome.shape
        x, factor, trials = outcome.values_of(self.leading), self.leading.levels, _trials(outcome)
        mean = law.mean() / trials
        if np.isfinite(evaluate([mean], self.values)[0]).any():
            if law.discrete or len(x) > MOST_DOTS:
                self._averages(_shares(outcome), mean)
            self._band(*split_link(mean))
        else:
            median, label = (
                law.quantile(np.full(len(self.grid), 0.5), self.values),
                self.label or "fitted median",
            )
            self.axes.plot(self.grid, median, "D" if factor else "-", color=self.colour, label=label)
        if not (law.discrete or factor or self.label):
            for level, name in ((0.05, "fitted range of 90% of rows"), (0.95, None)):
                end = law.quantile(np.full(len(self.grid), level), self.values)
                self.axes.plot(self.grid, end, ":", color=self.colour, linewidth=1, label=name)
        self.axes.set_ylabel(outcome.label() + ", as a share of the trials" * trials.varies)

    def _averages(self, y: Array, fitted: Expr) -> None:
        """Mark the data's mean in each level or slice. A partial curve need not meet them, but the fit's should."""
        outcome, factor = self.outcome, self.leading.levels
        x, weights = outcome.values_of(self.leading), outcome.weights * outcome.by_row(_trials(outcome))
        count = int(np.clip(np.sqrt(outcome.count) / 2, 2, 20))
        groups = x.astype(np.intp) if factor else slices(x, weights, count)
        across, up = (means_by(groups, each, weights) for each in (x + self.shift, y))
        label = None if self.label else "averages of the data"
        self.axes.plot(across, up, "o", color=self.colour, markerfacecolor="white", zorder=4, label=label)
        if self.partial:
            up, label = means_by(groups, outcome.by_row(fitted), weights), label and "averages of the fit"
            self.axes.plot(across, up, "+", color=self.colour, zorder=5, label=label)

    def _band(self, inner: Expr, outer: Expr) -> None:
        grid, colour, label = self.grid + self.shift, self.colour, self.label or "fitted mean, 95% band"
        middle, _, lower, upper = Bands(self.outcome.result, 0.95)(inner, outer, self.values, len(grid)).T
        if self.leading.levels:
            self.axes.plot(grid, middle, "_", color=colour, markersize=16, markeredgewidth=2, label=label)
            self.axes.vlines(grid, lower, upper, color=colour)
        else:
            self.axes.plot(grid, middle, color=colour, linewidth=2, label=label, zorder=3)
            self.axes.fill_between(grid, lower, upper, color=colour, alpha=0.18, linewidth=0)


def _trials(outcome: Outcome) -> Expr:
    """Return the number of trials if it differs by row, since counts are then best compared as shares; else 1."""
    most = outcome.shape.support()[1]
    return most if outcome.shape.name in ("Binomial", "BetaBinomial") and most.varies else ONE


def _shares(outcome: Outcome) -> Array:
    return outcome.observed[0] / outcome.by_row(_trials(outcome))


def _at(outcome: Outcome, covariate: Covariate, grid: Array) -> dict[Expr, Array]:
    """Return the covariate's symbols at `grid`. Those made from it are read off the nearest rows."""
    first, *made = covariate.symbols
    if not made:
        return {first: grid}
    distinct, rows = np.unique(outcome.values_of(covariate), return_index=True)
    return {s: np.interp(grid, distinct, outcome.sample.columns[s][rows]) for s in covariate.symbols}


def _usual(outcome: Outcome, covariate: Covariate) -> float:
    x = outcome.values_of(covariate)
    if covariate.levels is None:
        return float(quantiles(x, outcome.weights, [0.5])[0])
    return float(np.bincount(x.astype(np.intp), outcome.weights).argmax())


def _held_text(held: dict[Covariate, float]) -> str:
    if len(held) > _MOST_NAMED:
        return f"fitted at the usual values of {len(held)} other covariates"
    settings = (f"{c.name} = {c.levels[int(x)] if c.levels else number(x, 3)}" for c, x in held.items())
    return literal(f"fitted at {', '.join(settings)}")
