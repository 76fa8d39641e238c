"""Separation: a direction of the coefficients in which no row's likelihood falls and some row's rises.

Each row's likelihood depends on a few linear forms of the coefficients. Some it rises with for ever, and the
others have a best value. The directions that keep the latter and lower none of the former are a cone, which
a linear program explores (Albert and Anderson 1984; Geyer 2009).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.estimation.diagnoses.words import limits_text, listed
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.searching.partitioned import WholeSurface
from thetahat.estimation.searching.pilot import needs_proof
from thetahat.estimation.surfaces.designs import row_blocks
from thetahat.estimation.surfaces.scores import with_predictors
from thetahat.estimation.surfaces.surface import Surface
from thetahat.graph import Expr, gradient, ops
from thetahat.kernels import compute
from thetahat.solver.cones import Cone, null_space, triangle_of

_LADDER = np.array([-1e6, -1e3, -30, -8, -3, -1, 0, 1, 3, 8, 30, 1e3, 1e6])


@dataclass(frozen=True, eq=False)
class Recession:
    """The directions, in working coordinates, that do not lower the likelihood.

    `span` (P, K) holds them all, and `aliased` (P, L) those that change no row at all. `direction` raises
    every one of `rows`, which are places in the sample. `signs` says for each of the user's parameters
    whether it goes to +inf (1) or -inf (-1), has no determined limit (NaN) or has a finite one (0).
    """

    span: Array
    aliased: Array
    direction: Array
    rows: Indices
    signs: Array


@dataclass(frozen=True, eq=False)
class _Forms:
    """One linear form in each row, `slopes` (slots, n) over the slots. Those `rising` may grow for ever;
    the others must stay, unless they are `idle`."""

    slopes: dict[int, Array]
    rising: Mask
    idle: Mask


def _forms(surface: Surface, parameters: Array, slots: list[int]) -> Iterator[_Forms]:
    plan, task = surface.plan, surface.task.replicate(surface.replicate)
    split, size = plan.split, task.sample.size
    values = with_predictors(split, task.values(parameters[None]) | dict.fromkeys(plan.kinks, np.zeros(())))
    absent = np.zeros(size, dtype=bool) if task.sample.weights is None else task.sample.weights == 0
    for contrast, (_, condition) in zip(split.roots[1:], plan.contrasts):
        level, *slopes = compute(
            [ops.where(condition, e, 0) for e in (contrast, *gradient(contrast, split.slots))], values
        )
        by_slot = {k: np.broadcast_to(slopes[k], size) for k in slots if np.any(slopes[k])}
        # The climb has driven every form that can grow for ever to a large value already.
        yield _Forms(by_slot, np.broadcast_to(level > 3, size), absent)
    for k in [] if plan.contrasts else slots:
        slot = split.slots[k]

        def loglik(at: Array, slot: Expr = slot) -> Array:
            (rows,) = compute(split.roots[:1], {**values, slot: at})
            return np.broadcast_to(rows, size)

        here = np.asarray(values[slot])
        reach = max(1.0, float(np.abs(here[np.isfinite(here)]).max(initial=0)))
        ladder = np.array(
            [loglik(np.full(here.shape, rung * (reach if abs(rung) > 30 else 1))) for rung in _LADDER]
        )
        # On the outermost rungs a NaN is an overflow, as of a truncated law's mass; further in it is a wall.
        for outer, inner in ((1, 2), (0, 1), (-2, -3), (-1, -2)):
            ladder[outer] = np.where(np.isnan(ladder[outer]), ladder[inner], ladder[outer])
        ladder[np.isnan(ladder)] = -np.inf
        now = loglik(here)
        with np.errstate(invalid="ignore"):
            steps = np.nan_to_num(np.diff(ladder, axis=0), nan=0)
            up = (steps > -1e-9).all(axis=0) & (np.abs(ladder[-1] - now) < 1e-3)
            down = (steps < 1e-9).all(axis=0) & (np.abs(ladder[0] - now) < 1e-3)
        yield _Forms({k: np.where(down, -1.0, 1.0)}, up != down, (up & down) | absent)


def recession(surface: Surface, point: Array) -> Recession | None:
    """Return the cone at a point where the climb has stalled, or None if it is only the origin."""
    basis, task = surface.basis, surface.task
    if isinstance(surface, WholeSurface):  # more rows can only narrow the pilot's cone
        if (suspected := recession(surface.pilot, point)) is not None:
            raise needs_proof(task, suspected.signs != 0)
        return None
    low, high = (end[surface.replicate] for end in surface.region.box())
    # A law's own argument that goes to infinity is at a boundary, unless it is a logit or a cutpoint.
    coefficient = [bool(surface.plan.contrasts) or p not in surface.plan.ranged for p in task.free]
    open_ended = np.flatnonzero((np.isinf(low) & np.isinf(high) & coefficient)[basis.owners])
    scalars = len(basis.split.scalars)
    slots = [k for k in range(len(basis.split.slots)) if k >= scalars or k in open_ended]
    if surface.is_opaque or task.firth or not len(open_ended):
        return None

    forms = list(_forms(surface, surface.to_user(point[None])[0], slots))
    width = len(open_ended)
    staying: Array = np.zeros((width, width))
    rising = [np.zeros((0, width))]
    owners: list[Indices] = [np.zeros(0, dtype=np.intp)]
    for rows in row_blocks(task.sample.size, len(point) * len(basis.split.slots)):
        matrices = basis.slot_matrices(rows, surface.replicate)[:, :, open_ended]
        for form in forms:
            block = sum(
                (slope[rows, None] * matrices[k] for k, slope in form.slopes.items()),
                np.zeros((len(rows), width)),
            )
            counts = ~form.idle[rows] & block.any(axis=1)
            staying = triangle_of(np.vstack([staying, block[counts & ~form.rising[rows]]]))
            rising.append(block[counts & form.rising[rows]])
            owners.append(rows[counts & form.rising[rows]])
    candidates = np.vstack(rising)
    sizes = np.hypot(np.linalg.norm(staying, axis=0), np.linalg.norm(candidates, axis=0))
    sizes[sizes == 0] = 1
    room = null_space(staying / sizes)
    if not room.shape[1]:
        return None

    cone = Cone(candidates / sizes, room)
    if not cone.span.shape[1]:
        return None
    embedding = np.eye(len(point))[:, open_ended] / sizes
    to_user = basis.to_user @ embedding
    return Recession(
        embedding @ cone.span,
        embedding @ cone.lineality,
        embedding @ cone.interior,
        np.unique(np.concatenate(owners)[cone.strict]),
        np.array([cone.sign_of(row) for row in to_user]),
    )


def separated(limits: dict[str, float], rows: Indices, surface: Surface) -> Diagnosis:
    """Describe a proved separation of `rows`, which are places in the sample."""
    task = surface.task
    sample = task.sample.replicate(surface.replicate)
    counts = np.ones(sample.size) if sample.frequencies is None else sample.frequencies
    places = [int(row) for row in (rows if sample.rows is None else sample.rows[rows])]
    total, fitted = int(counts.sum()), int(counts[rows].sum())
    which = f"all {total:,} rows" if fitted == total else f"{fitted:,} of {total:,} rows"
    examples = "" if fitted == total else f" (such as {listed(map(task.row_label, places[:3]))})"
    kept = " The other estimates and their standard errors are their limits." * (len(limits) < len(task.free))
    laws = [law.distribution for law, _ in surface.plan.stated]
    firth = (
        'Use penalty="firth" for finite estimates, or merge'
        if laws and all(law.cells() for law in laws)
        else "Merge"
    )
    return Diagnosis(
        "separation",
        tuple(limits),
        f"No maximum exists, because of separation: {listed(limits)} can predict the outcome, or rule one out, "
        f"without error in {which}{examples}. The likelihood rises for ever as "
        f"{limits_text(limits) or 'they grow together'}.{_undetermined(limits)}{kept} {firth} levels or drop the "
        "variable. A profile interval gives a one-sided bound.",
        tuple(places),
    )


def runaway(limits: dict[str, float]) -> Diagnosis:
    """Describe a rise to a limit that was found by following the likelihood."""
    return Diagnosis(
        "separation",
        tuple(limits),
        f"No maximum exists: the likelihood keeps rising as {limits_text(limits)}.{_undetermined(limits)} The "
        "data are fitted best by a limit of this model, as under separation. Simplify the model, or fix or bound "
        "a parameter.",
    )


def _undetermined(limits: dict[str, float]) -> str:
    names = [name for name, value in limits.items() if np.isnan(value)]
    return f" The data set no limit for {listed(names)}." if names else ""
