"""Separation made visible: the outcome against whatever predicts it without error."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from thetahat.arrays import Array, Mask
from thetahat.errors import ModelError
from thetahat.estimation.diagnoses.words import listed
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.run import Step
from thetahat.estimation.structure.plan import plan_of
from thetahat.graph import Expr, evaluate, ops
from thetahat.inference.result import Result
from thetahat.report.plots.canvas import GREY, INK, PALETTE, RED, figure, literal
from thetahat.report.plots.marks import caption, cloud, jittered, legend, name_levels
from thetahat.report.plots.outcomes import Covariate, Outcome, outcomes_of


def separations(result: Result) -> list[tuple[Step, Diagnosis]]:
    """Return the separations that were traced to rows, each with its stage."""
    found = ((step, each) for step in result.run.steps for each in step.estimates.diagnoses.get(0, ()))
    return [(step, each) for step, each in found if each.code == "separation" and each.rows]


def plot_separation(result: Result) -> Figure:
    if not (found := separations(result)):
        raise ModelError("No rows of this fit are separated, so there is no separation to draw.")
    step, diagnosis = found[0]
    diverging = {symbol for symbol in step.task.free if symbol.name in diagnosis.params}
    outcome = max(
        outcomes_of(result, [step.task.stage]),
        key=lambda each: len(diverging & each.shape.logpdf(*each.arguments).symbols),
    )
    places = np.arange(outcome.sample.size) if outcome.sample.rows is None else outcome.sample.rows
    separated = np.isin(places, diagnosis.rows)
    scores = [
        ops.total(symbol * factor for symbol, factor in form.columns() if symbol in diverging)
        for form in plan_of(step.task).split.predictors.values()
        if not diverging.isdisjoint(form.parameters)
    ]
    causes = [c for c in outcome.covariates if any(s in score.symbols for score in scores for s in c.symbols)]
    causes = causes or outcome.covariates

    drawn, (axes,) = figure()
    binary = outcome.shape.name == "Bernoulli"
    if len(causes) > 1 and len(scores) == 1:
        if binary and separated.all() and _is_plane(causes, scores[0], outcome):
            _plane(axes, outcome, causes, scores[0])
        else:
            score = outcome.by_row(scores[0])
            _strips(axes, outcome, score / np.abs(score).max(), separated)
            axes.set_xlabel(literal(f"the separating combination of {listed((c.name for c in causes), 4)}"))
    elif causes:
        x, levels = outcome.values_of(causes[0]), causes[0].levels
        few = levels is not None or np.isin(x, (0, 1)).all()
        _strips(axes, outcome, jittered(x, 0.2) if few else x, separated)
        if few:
            name_levels(axes, "x", levels or (0, 1))
        axes.set_xlabel(literal(causes[0].name))
    else:
        _strips(axes, outcome, places + 0.0, separated)
        axes.set_xlabel("row")
    share = outcome.weights[separated].sum() / outcome.weights.sum()
    extent = "every row" if separated.all() else f"{100 * share:.3g}% of the rows"
    caption(axes, f"An outcome is predicted or ruled out without error in {extent}")
    return drawn


def _strips(axes: Axes, outcome: Outcome, x: Array, separated: Mask) -> None:
    y = outcome.observed[0]
    levels = outcome.law.levels or ((0, 1) if outcome.shape.name == "Bernoulli" else None)
    y = jittered(y, 0.12) if outcome.shape.discrete and len(y) > 30 else y
    cloud(axes, x[~separated], y[~separated], outcome.weights[~separated], GREY, "other rows")
    cloud(axes, x[separated], y[separated], outcome.weights[separated], RED, "separated rows")
    if levels is not None:
        name_levels(axes, "y", levels)
    axes.set_ylabel(outcome.label())
    legend(axes)


def _is_plane(causes: Sequence[Covariate], score: Expr, outcome: Outcome) -> bool:
    plain = {c.symbols[0] for c in causes if c.levels is None}
    return len(causes) == len(plain) == 2 and score.symbols <= {*plain, *outcome.parameters}


def _plane(axes: Axes, outcome: Outcome, causes: Sequence[Covariate], score: Expr) -> None:
    x, y = map(outcome.values_of, causes)
    for value in (0, 1):
        rows = outcome.observed[0] == value
        cloud(axes, x[rows], y[rows], outcome.weights[rows], PALETTE[value], f"{outcome.label()} = {value}")
    grids = np.meshgrid(*(np.linspace(each.min(), each.max(), 60) for each in (x, y)))
    (heights,) = evaluate(
        [score], {c.symbols[0]: grid for c, grid in zip(causes, grids)} | outcome.parameters
    )
    axes.use_sticky_edges = False
    axes.contour(*grids, heights, [0], colors=INK, linewidths=1, linestyles="--")
    axes.set(xlabel=literal(causes[0].name), ylabel=literal(causes[1].name))
    legend(axes)
