"""A likelihood that goes to infinity: spikes of mixtures, thresholds, and data that are fitted exactly."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.distributions.base import Distribution
from thetahat.estimation.diagnoses.words import limits_text, listed
from thetahat.estimation.plan import Plan
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.task import Task
from thetahat.graph import Expr, Values, ops
from thetahat.kernels import compute
from thetahat.solver.trust_region import Scales, Solution

_FEWEST_ROWS = 4.5  # a mixture's component that rests on fewer is taken for an accident of the sample


def spiking(found: Solution, scales: Scales, origin: Array) -> Mask:
    """Mark (B, P) the coordinates that have run far and along which the likelihood still rises steadily."""
    travel = found.points - origin
    slopes = found.gradients * np.sign(travel)
    steady = (slopes > 1e-3) & (slopes**2 > 0.1 * np.abs(found.hessians.diagonal(axis1=1, axis2=2)))
    return scales.logarithmic & (np.abs(travel) > 15) & steady & ~found.converged[:, None]


def on_a_spike(found: Solution, scales: Scales, origin: Array) -> Mask:
    return np.asarray(spiking(found, scales, origin).any(axis=1))


def fits_exactly(peak: Solution, scales: Scales, count: float) -> bool:
    """Say whether each row pins a location to its last few bits, so that the residuals are rounding alone."""
    precision = np.sqrt(np.abs(peak.hessians[0].diagonal()) / count) * np.spacing(np.abs(peak.points[0]))
    return bool(scales.logarithmic.any() and (precision[~scales.logarithmic] > 1 / 8).any())


@lru_cache(maxsize=256)
def _collapsible(plan: Plan) -> list[tuple[Expr, Expr, Expr]]:
    """Return the share, width and condition of each mixture component that can shrink onto a point."""
    return [
        (share, width, condition)
        for law, condition in plan.stated
        for share, part in law.distribution.shares(*law.observed)
        if (width := _own_width(part, law.distribution.shares(*law.observed), plan)) is not None
    ]


def _own_width(part: Distribution, shares: Sequence[tuple[Expr, Distribution]], plan: Plan) -> Expr | None:
    width = part.width()
    others = [w.symbols for _, other in shares if other is not part and (w := other.width()) is not None]
    # A width that the components share cannot shrink for one of them alone.
    own = width is not None and (width.symbols & plan.unknown).difference(*others)
    return width if own else None


def is_spurious(plan: Plan, task: Task, values: Values) -> Mask:
    """Mark the replicates in which a component that can collapse rests on a handful of rows."""
    spurious = np.zeros(task.sample.replicates, dtype=bool)
    if parts := _collapsible(plan):
        counts = 1 if task.sample.frequencies is None else task.sample.frequencies
        for rows in compute([ops.where(condition, share, 0) for share, _, condition in parts], values):
            spurious |= (rows * counts).sum(axis=-1) < _FEWEST_ROWS
    return spurious


def at_a_singular_end(plan: Plan, task: Task, values: Values) -> list[Expr]:
    """Return the parameters of a support's end that has run into a row where the density is infinite."""
    for law, condition in plan.stated:
        for edge in law.distribution.edges():
            y = law.observed[0 if edge.upper else -1]
            gaps, power = compute([ops.where(condition, abs(y - edge.end), np.nan), edge.power], values)
            if np.min(power) < 1 and np.nanmin(gaps) < 1e-6 * np.nanmax(gaps):
                return [p for p in task.free if p in edge.end.symbols]
    return []


@lru_cache(maxsize=256)
def elsewhere(plan: Plan) -> list[Diagnosis]:
    """Note the kinds of model whose likelihood is always infinite somewhere."""
    notes = []
    if widths := [width for _, width, _ in _collapsible(plan)]:
        names = tuple(p.name for p in plan.free if any(p in width.symbols for width in widths))
        cause = f"a component shrinks onto one observation (through {listed(names)})"
        notes.append(
            _beside(names, cause, ", and ignores those where a component rests on fewer than about five rows")
        )
    for law, _ in plan.stated:
        for edge in law.distribution.edges():
            names = tuple(p.name for p in plan.free if p in edge.end.symbols)
            if edge.spike and names and not law.distribution.shares(*law.observed):
                side = "largest" if edge.upper else "smallest"
                notes.append(
                    _beside(
                        names,
                        f"the end of the support (set by {listed(names)}) nears the {side} observation",
                        "",
                    )
                )
    return notes[:1]


def seen_elsewhere(limits: dict[str, float]) -> Diagnosis:
    return _beside(tuple(limits), limits_text(limits) or "it degenerates", "")


def _beside(names: tuple[str, ...], cause: str, proviso: str) -> Diagnosis:
    return Diagnosis(
        "unbounded",
        names,
        f"The likelihood goes to infinity where {cause}. That is no estimate, so this fit is the best regular "
        f"local maximum, as is usual{proviso}.",
    )


def no_maximum(limits: dict[str, float], by_hand: bool) -> Diagnosis:
    """`by_hand` says that the user wrote the log-likelihood, and so may have its sign wrong."""
    where = limits_text(limits) or f"{listed(limits)} near a degenerate point"
    advice = (
        "If the model gives minus the log-likelihood, as minimisers want, change its sign: thetahat maximises."
        if by_hand
        else "The model can fit some rows exactly. Look for constant data or too few rows; else fix or bound "
        "a parameter, or choose a simpler model."
    )
    return Diagnosis(
        "unbounded",
        tuple(limits),
        f"No maximum exists: the likelihood rises without limit as {where}, and no regular local maximum was "
        f"found. {advice}",
    )


def only_spurious(plan: Plan) -> Diagnosis:
    names = tuple(p.name for p in plan.free if any(p in width.symbols for _, width, _ in _collapsible(plan)))
    return Diagnosis(
        "unbounded",
        names,
        "No regular maximum was found: wherever the search went, a component shrank onto fewer than about five "
        "rows, where the likelihood goes to infinity. Use fewer components, or give them one common scale.",
    )
