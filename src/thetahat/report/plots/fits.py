"""The plots of one fit, and the choice among them."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from thetahat.errors import ModelError
from thetahat.inference.result import Result
from thetahat.language.model import Likelihood
from thetahat.report.plots.canvas import in_pairs
from thetahat.report.plots.curves import MOST_CLASSES, draw_curves
from thetahat.report.plots.likelihood import FEW_PARAMETERS, plot_likelihood
from thetahat.report.plots.margins import draw_margin, draw_pair
from thetahat.report.plots.marks import MOST_PANELS, note_omitted
from thetahat.report.plots.outcomes import Outcome, outcomes_of
from thetahat.report.plots.residuals import plot_residuals
from thetahat.report.plots.separation import plot_separation, separations
from thetahat.report.plots.survival import draw_survival


def plot_fit(result: Result, kind: str | None = None) -> Figure:
    """Return a figure of some `kind`, by default the most telling one, or refuse with a `ModelError`."""
    plots = {
        "fit": _plot_outcomes,
        "residuals": plot_residuals,
        "likelihood": plot_likelihood,
        "separation": plot_separation,
    }
    kind = _most_telling(result) if kind is None else kind
    if not isinstance(kind, str) or kind not in plots:
        raise ModelError(f"A plot's kind is one of {', '.join(map(repr, plots))}, not {kind!r}.")
    with np.errstate(all="ignore"):
        return plots[kind](result)


def _most_telling(result: Result) -> str:
    if separations(result):
        return "separation"
    last = result.model.stages[-1]
    laws = [term.law for term in last.terms if term.law] if isinstance(last, Likelihood) else []
    if any(law.distribution.dimension > 2 for law in laws):
        return "residuals"
    # Over several parameters, as in a mixture, the data show more than a slice of the likelihood does.
    rivals = len(result.run.steps[-1].task.free) <= FEW_PARAMETERS and any(
        d.code == "multiple_maxima" for d in result.diagnoses
    )
    return "likelihood" if (rivals or not laws) and not math.isnan(result.loglik) else "fit"


def _plot_outcomes(result: Result) -> Figure:
    outcomes = outcomes_of(result, result.model.stages)
    if result.status == "failed" or result.loglik == math.inf or not np.isfinite(result.points).all():
        raise ModelError(f"This fit has no fitted law to draw: its status is {result.status!r}.")
    drawn, panels = in_pairs(min(len(outcomes), MOST_PANELS))
    for axes, outcome in zip(panels, outcomes):
        _painter(outcome)(axes, outcome)
    note_omitted(drawn, len(outcomes))
    return drawn


def _painter(outcome: Outcome) -> Callable[[Axes, Outcome], None]:
    if outcome.shape.dimension > 2:
        raise ModelError(
            f"{outcome.shape.dimension} joint outcomes do not fit on a plane. Draw their residuals instead."
        )
    if outcome.shape.dimension == 2:
        return draw_pair
    if outcome.shape is not outcome.law.distribution:
        return draw_survival
    return (
        draw_curves if outcome.covariates and len(outcome.law.levels or ()) <= MOST_CLASSES else draw_margin
    )
