"""The last stage's likelihood, profiled over each parameter in turn, with all its maxima marked."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from thetahat.arrays import Array
from thetahat.errors import ModelError
from thetahat.estimation.results import Maximum
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.surfaces.objective import objective_of
from thetahat.graph.expr import INDEX, postorder
from thetahat.inference.intervals import profile_curve
from thetahat.inference.links import is_likelihood
from thetahat.inference.profiles import Curve
from thetahat.inference.result import Result
from thetahat.language.model import OpaqueLikelihood
from thetahat.report.plots.canvas import BLUE, GREY, RED, in_pairs, literal
from thetahat.report.plots.marks import MOST_PANELS

_CHEAP_WORK = 200_000  # rows times parameters
_LOOP_WORK = 200  # of a likelihood that sums or integrates within each row, against a plain formula
_DEEPEST = 15.0  # the fall down to which the curve is followed to reach another maximum
# With more parameters, the walk between maxima changes ridge at every step, and each change is a new search.
FEW_PARAMETERS = 2


def is_cheap(result: Result) -> bool:
    """Say whether several profiles take no more than a few seconds."""
    task = result.run.steps[-1].task
    passes = 2 * len(task.free) ** 2 if isinstance(task.stage, OpaqueLikelihood) else 1
    if any(node.op is INDEX for node in postorder([plan_of(task).loglik])):
        passes = _LOOP_WORK
    return max(task.sample.size, 10 * len(task.free)) * len(task.free) * passes <= _CHEAP_WORK


def plot_likelihood(result: Result) -> Figure:
    step = result.run.steps[-1]
    if not (is_likelihood(step) and step.task.free):
        raise ModelError("This fit's last stage maximises no likelihood, so there is none to draw.")
    troubled = {name for diagnosis in result.diagnoses for name in diagnosis.params}
    free = [symbol.name for symbol in step.task.free]
    names = sorted(free, key=lambda name: name not in troubled)[: MOST_PANELS if is_cheap(result) else 1]
    drawn, panels = in_pairs(len(names))
    for axes, name in zip(panels, sorted(names, key=free.index)):
        _draw(axes, result, name)
    for axes in panels[::2]:
        axes.set_ylabel(f"{'profile ' * (len(free) > 1)}log-likelihood, from its top")
    entries = {label: mark for axes in panels for mark, label in zip(*axes.get_legend_handles_labels())}
    drawn.legend(entries.values(), entries, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    if len(names) < len(free):
        drawn.suptitle(
            f"{len(names)} of {len(free)} parameters; fit.profile(name) has any", fontsize=10, color=GREY
        )
    return drawn


def _draw(axes: Axes, result: Result, name: str) -> None:
    place = result.names.index(name)
    others = [m for m in result.maxima[1:] if math.isfinite(m.params[name])]
    near = [m for m in others if not m.spurious and result.loglik - m.loglik < _DEEPEST]
    intervals, curve = profile_curve(result, place, 0.95)
    values, falls = _reaching(result, place, curve, near) if near else (curve.values, curve.falls)
    axes.plot(values, -falls, color=BLUE, linewidth=2)
    if not np.isnan(intervals.ends).any():
        axes.axhline(-curve.cutoff, color=GREY, linestyle="--", linewidth=1, label="95% cut-off")
    if math.isfinite(estimate := result.values[place]):
        axes.plot(estimate, 0, "o", color=BLUE, markersize=7, label="estimate")
    deepest = max([curve.cutoff, *(result.loglik - m.loglik for m in near)])
    floor = -1.1 * min(float(np.max(falls, where=np.isfinite(falls), initial=1.2 * deepest)), 3 * deepest)
    for maximum in others:
        height = maximum.loglik - result.loglik
        if maximum in near:
            axes.plot(maximum.params[name], height, "o", color=RED, label="other maxima")
        else:  # off the scale, so shown at the nearest edge of the curve's own frame
            where = np.clip(maximum.params[name], values[0], values[-1]), np.clip(height, floor, 0)
            label = (
                "spurious maxima, off the scale" if maximum.spurious else "far lower maxima, off the scale"
            )
            axes.plot(*where, "x" if maximum.spurious else "v", color=GREY, label=label)
    axes.set(xlabel=literal(name), ylim=(1.05 * floor, -0.07 * floor))


def _reaching(result: Result, place: int, curve: Curve, maxima: list[Maximum]) -> tuple[Array, Array]:
    """Return values and falls that take in the other `maxima` too, where that is quick."""
    task, name = result.run.steps[-1].task, result.names[place]
    if len(task.free) == 1 and not task.firth:  # with nothing to maximise over, a fine grid is cheap
        marks = [*curve.values[[0, -1]], *(m.params[name] for m in maxima)]
        margin = np.ptp(marks) / 8
        grid = np.union1d(np.linspace(min(marks) - margin, max(marks) + margin, 300), marks)
        return grid, result.loglik - objective_of(task).values(grid[:, None], np.zeros(len(grid), np.intp))
    deepest = max(result.loglik - m.loglik for m in maxima)
    if deepest > curve.cutoff and len(task.free) <= FEW_PARAMETERS and is_cheap(result):
        # This is the level whose cut-off is that fall.
        curve = profile_curve(result, place, math.erf(math.sqrt(deepest)))[1]
    return curve.values, curve.falls
