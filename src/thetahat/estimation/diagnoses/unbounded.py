"""A likelihood that goes to infinity: spikes of mixtures, thresholds, and data that are fitted exactly."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.distributions.base import Distribution
from thetahat.estimation.diagnoses.words import limits_text, listed
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.structure.linear import linear_form
from thetahat.estimation.structure.plan import Plan, plan_of
from thetahat.estimation.surfaces.surface import Surface
from thetahat.estimation.task import Task
from thetahat.graph import Expr, column, ops, postorder
from thetahat.kernels import compute
from thetahat.solver.trust_region import Scales, Solution

_FEWEST_ROWS = 4.5  # a mixture's component that rests on fewer is taken for an accident of the sample
_NO_ROWS = 1e-3  # but one that has vanished leaves a simpler model, which is no accident


def in_logs(surface: Surface) -> Mask:
    """Mark the coordinates that are logs of a scale: by their range, or because the model takes their exp."""
    logs = _log_scales(surface.plan)
    return (
        surface.scales.logarithmic
        if logs is None
        else surface.scales.logarithmic | logs[surface.basis.owners]
    )


@lru_cache(maxsize=256)
def _log_scales(plan: Plan) -> Mask | None:
    widths = [width for law, _ in plan.laws if (width := law.distribution.width()) is not None]
    exponents = [node.symbols for node in postorder(widths) if node.op is ops.exp]
    # Written by hand, the log of a scale is subtracted from each row.
    exponents += [
        frozenset(linear_form(t.loglik, plan.unknown).terms)
        for t in plan.terms
        if not t.law and not t.mentions
    ]
    logs = np.array([any(p in symbols for symbols in exponents) for p in plan.free])
    return logs if logs.any() else None


def spiking(found: Solution, surface: Surface, origin: Array) -> Mask:
    """Mark (B, P) the coordinates that have run far and along which the likelihood still rises steadily."""
    travel = (found.points - origin) / np.where(surface.scales.logarithmic, 1, surface.scales.units)
    slopes = found.gradients * np.sign(travel)
    steady = (slopes > 1e-3) & (slopes**2 > 0.1 * np.abs(found.hessians.diagonal(axis1=1, axis2=2)))
    return np.asarray(in_logs(surface) & (np.abs(travel) > 15) & steady & ~found.converged[:, None])


def on_a_spike(found: Solution, surface: Surface, origin: Array) -> Mask:
    return np.asarray(spiking(found, surface, origin).any(axis=1))


def heights_off_spikes(found: Solution, surface: Surface, origin: Array) -> Array:
    """Return the lanes' values, with -inf for those on a spike, so that they rank last."""
    return np.where(on_a_spike(found, surface, origin), -np.inf, found.values)


def fits_exactly(found: Solution, surface: Surface) -> Mask:
    """Mark the lanes where the rows pin a location to its last few bits: the residuals are rounding alone."""
    logs = in_logs(surface)
    if not logs.any():
        return np.zeros(len(found.values), dtype=bool)
    bits = np.sqrt(np.abs(found.hessians.diagonal(axis1=1, axis2=2))) * np.spacing(np.abs(found.points))
    return np.asarray(((bits > min(surface.count**0.5 / 8, 0.3)) & ~logs).any(axis=1))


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
    own = width is not None and bool((width.symbols & plan.unknown).difference(*others))
    # It must also be able to move onto a row, which takes a second parameter.
    own = own and len(plan.unknown & part.logpdf(*[column("")] * part.dimension).symbols) > 1
    return width if own else None


def is_spurious(task: Task, points: Array) -> Mask:
    """Mark the replicates in which a component that can collapse rests on a handful of rows."""
    shares = [ops.where(condition, share, 0) for share, _, condition in _collapsible(plan_of(task))]

    def support(part: Task) -> tuple[Array, ...]:
        counts = 1 if part.sample.frequencies is None else part.sample.frequencies
        return tuple((rows * counts).sum(axis=-1) for rows in compute(shares, part.values(points)))

    if not shares:
        return np.zeros(task.sample.replicates, dtype=bool)
    # A few thousand rows are usually enough to show that every component has its five.
    if task.sample.parts is None and (stride := task.sample.size // 2048) > 1:
        some = replace(task, sample=task.sample.take(slice(None, None, stride)))
        if np.min(support(some)) >= _FEWEST_ROWS:
            return np.zeros(task.sample.replicates, dtype=bool)
    rows = np.array(task.gather(support))
    return np.broadcast_to(((rows > _NO_ROWS) & (rows < _FEWEST_ROWS)).any(axis=0), task.sample.replicates)


def looks_spurious(plan: Plan, found: Solution, scales: Scales, owners: Indices) -> Mask:
    """Mark such lanes in a hand-written mixture; `owners` has the parameter behind each coordinate.

    The information about the log of a scale is about twice the number of rows that it rests on.
    """
    if plan.stated or not _mixes(plan) or not _has_location(plan):
        return np.zeros(len(found.values), dtype=bool)
    nodes = postorder([plan.loglik])
    divisors = [node.args[1].symbols for node in nodes if node.op is ops.divide]
    # A negative binomial's size and a t's degrees of freedom divide too, but are shapes.
    shapes = {symbol for node in nodes if node.op in (ops.lgamma, ops.stirling) for symbol in node.symbols}
    is_scale = np.array([{plan.free[j]} in divisors and plan.free[j] not in shapes for j in owners])
    per_log = np.where(scales.logarithmic, 1, found.points**2)
    information = np.abs(found.hessians.diagonal(axis1=1, axis2=2)) * per_log
    return np.asarray((is_scale & (information > _NO_ROWS) & (information < 2 * _FEWEST_ROWS)).any(axis=1))


@lru_cache(maxsize=256)
def _mixes(plan: Plan) -> bool:
    """Say whether some sum has two parts that each depend on the rows and on parameters, under a log."""
    sums = [
        n if n.op is ops.logaddexp else n.args[0]
        for n in postorder([plan.loglik])
        if n.op in (ops.log, ops.logaddexp)
    ]
    return any(
        node.op in (ops.add, ops.logaddexp)
        and all(arg.varies and not plan.unknown.isdisjoint(arg.symbols) for arg in node.args)
        for node in sums
    )


def _has_location(plan: Plan) -> bool:
    """Say whether something estimated is subtracted from the data; without that, no part can sit on one row."""
    differences = [node.args for node in postorder([plan.loglik]) if node.op is ops.subtract]
    return any(
        a.varies and plan.unknown.isdisjoint(a.symbols) and not plan.unknown.isdisjoint(b.symbols)
        for pair in differences
        for a, b in (pair, pair[::-1])
    )


def at_a_singular_end(task: Task, points: Array) -> list[str]:
    """Name the parameters of a support's end that has run into a row where the density is infinite."""
    for law, condition in plan_of(task).stated:
        for edge in law.distribution.edges():
            y = law.observed[0 if edge.upper else -1]
            gap = ops.where(condition, abs(y - edge.end), np.nan)
            steep = task.extreme(np.minimum, edge.power, points) < 1
            if steep and task.extreme(np.fmin, gap, points) < 1e-6 * task.extreme(np.fmax, gap, points):
                return [p.name for p in task.free if p in edge.end.symbols]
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
            # An end that is no threshold, as a GEV's is not, has spikes only at shapes far from any estimate.
            threshold = plan.unknown.isdisjoint(linear_form(edge.end, plan.unknown).rest.symbols)
            if edge.spike and threshold and names and not law.distribution.shares(*law.observed):
                side = "largest" if edge.upper else "smallest"
                notes.append(
                    _beside(
                        names,
                        f"the end of the support (set by {listed(names)}) nears the {side} observation",
                        "",
                    )
                )
    return notes[:1]


def seen_elsewhere(plan: Plan, limits: dict[str, float]) -> list[Diagnosis]:
    """Note a spike that the search met, unless it is remote, as a t's is, whose df must vanish too."""
    known = {name: value for name, value in limits.items() if not np.isnan(value)}
    remote = (len(known) < len(limits) or np.isinf(list(known.values())).any()) and not _mixes(plan)
    return [] if remote else [_beside(tuple(limits), limits_text(known) or "it degenerates", "")]


def _beside(names: tuple[str, ...], cause: str, proviso: str) -> Diagnosis:
    return Diagnosis(
        "unbounded",
        names,
        f"The likelihood goes to infinity where {cause}. That is no estimate, so this fit is the best regular "
        f"local maximum, as is usual{proviso}.",
    )


def no_maximum(limits: dict[str, float], by_hand: bool) -> Diagnosis:
    """`by_hand` says that the user wrote the log-likelihood, and so may have its sign wrong."""
    where = limits_text(limits) or f"{listed(limits) or 'the parameters'} near a degenerate point"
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


def at_a_pole(names: Sequence[str]) -> Diagnosis:
    return Diagnosis(
        "unbounded",
        tuple(names),
        f"No maximum exists: the likelihood rises without limit towards a point (set by {listed(names)}) where one "
        "row's density is infinite, as at the end of the support or for a vanishing scale, and no regular local "
        "maximum was found. Fix or bound a parameter, or use more data.",
    )


def only_spurious(plan: Plan) -> Diagnosis:
    names = tuple(p.name for p in plan.free if any(p in width.symbols for _, width, _ in _collapsible(plan)))
    return Diagnosis(
        "unbounded",
        names,
        "No regular maximum was found: wherever the search went, a component shrank onto fewer than about five "
        "rows, where the likelihood goes to infinity. Use fewer components, or give them one common scale.",
    )
