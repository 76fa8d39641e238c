"""Figures of profile likelihoods: one parameter's curve, and two parameters' regions."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from thetahat.arrays import Array
from thetahat.inference.profiles import Curve
from thetahat.report.plots.canvas import BLUE, GREY, INK, RED, figure, literal


def plot_profile(name: str, curve: Curve, ends: tuple[float, float], label: str) -> Figure:
    drawn, (axes,) = figure()
    first, last = curve.values[[0, -1]]
    axes.axvspan(max(ends[0], first), min(ends[1], last), color=BLUE, alpha=0.1, linewidth=0, label=label)
    axes.plot(curve.values, -curve.falls, color=BLUE, label="profile")
    if np.isfinite(curve.parabola).any():
        axes.plot(curve.values, -curve.parabola, color=GREY, linestyle="--", label="Wald parabola")
    axes.axhline(-curve.cutoff, color=RED, linewidth=1, label="cut-off")
    top = -np.min(curve.falls, where=np.isfinite(curve.falls), initial=0) + 0.15 * curve.cutoff
    axes.set(xlabel=literal(name), ylabel="log-likelihood less its maximum", ylim=(-2 * curve.cutoff, top))
    drawn.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    return drawn


def plot_region(names: Sequence[str], estimate: Array, parts: Mapping[str, Sequence[Array]]) -> Figure:
    """`parts` has the outlines under each label, the widest level first. An open side runs off the axes."""
    drawn, (axes,) = figure()
    points = np.concatenate([outline for outlines in parts.values() for outline in outlines])
    left, right = _view(points[:, 0])
    within = (left <= points[:, 0]) & (points[:, 0] <= right)
    low, high = np.transpose([(left, right), _view(points[within, 1])])
    handles = []
    for depth, (label, outlines) in zip(np.linspace(0, 0.55, len(parts) + 1)[1:], parts.items()):
        shade = tuple(1 - depth * (1 - np.array(to_rgb(BLUE))))
        for outline in outlines:
            axes.fill(*np.clip(outline, 2 * low - high, 2 * high - low).T, facecolor=shade, edgecolor=BLUE)
        handles.append(Patch(facecolor=shade, edgecolor=BLUE, label=label))
    shown = axes.plot(*estimate, "+", color=INK, label="estimate") if np.isfinite(estimate).all() else []
    axes.set(
        xlabel=literal(names[0]), ylabel=literal(names[1]), xlim=(low[0], high[0]), ylim=(low[1], high[1])
    )
    drawn.legend(handles=[*handles, *shown], loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    return drawn


def _view(values: Array) -> tuple[float, float]:
    """Return an axis's limits. Towards an open side the points thin out fast, and the last are left off."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return -1.0, 1.0
    low, high = np.quantile(finite, [0.25 * (values.min() == -np.inf), 1 - 0.25 * (values.max() == np.inf)])
    margin = 0.05 * (high - low) or 1.0
    return low - margin, high + margin
