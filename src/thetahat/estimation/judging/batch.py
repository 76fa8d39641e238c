"""Which replicates of a batch need no verdict of their own.

This is a screen for what `Selection` and the diagnoses would find in a single fit. It may send a regular replicate
there needlessly, but must never let through one that they would treat otherwise.
"""

from typing import NamedTuple

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.diagnoses import nonregular, not_converged, unbounded
from thetahat.estimation.judging.curvature import regular_covariances
from thetahat.estimation.judging.ends import may_hide_an_end, ways_to_walls
from thetahat.estimation.judging.sharpening import sharpened
from thetahat.estimation.searching.search import Search
from thetahat.estimation.surfaces.surface import Surface
from thetahat.solver.trust_region import Solution


class Screened(NamedTuple):
    """Each replicate's `best` lane, whether that is a `plain` maximum, and whether it is `kinked`.

    `points` and, off a kink, the `inverses` of the information are in the user's parameters.
    """

    best: Solution
    plain: Mask
    points: Array
    inverses: Array
    kinked: Mask


def plain_replicates(surface: Surface, search: Search) -> Screened:
    task, plan, everyone = surface.task, surface.plan, np.arange(surface.task.sample.replicates)
    best, clear = _best_lanes(surface, search)
    plain, covariances = regular_covariances(best, surface.scales, plan.single_peak)
    # An opaque function's Hessian is trusted only after a test of its own.
    plain &= clear & ~unbounded.fits_exactly(best, surface) & (not surface.is_opaque)
    kinked = np.zeros(len(everyone), dtype=bool)
    if plan.kinks:
        best, kinked, settled = sharpened(surface, best.points, everyone, None)
        smooth, covariances = regular_covariances(best, surface.scales, plan.single_peak)
        plain &= settled & (smooth | kinked)
    points, jacobians = surface.to_user(best.points, everyone), surface.jacobian(best.points, everyone)
    inverses = jacobians @ covariances @ jacobians.mT
    if plain.any() and may_hide_an_end(surface):
        plain &= ~ways_to_walls(surface, points, inverses, everyone)[1].any(axis=1)
    plain &= ~unbounded.is_spurious(task, points) & ~not_converged.any_inaccurate(plan, task, points)
    plain &= ~unbounded.looks_spurious(plan, best, surface.scales, surface.basis.owners)
    for _, steep in nonregular.steep_ends(task, points):
        plain &= ~steep
    return Screened(best, plain, points, inverses, kinked)


def _best_lanes(surface: Surface, search: Search) -> tuple[Solution, Mask]:
    """Return each replicate's highest lane, and whether it would still lead with its kinks sharpened."""
    found, owners, count = search.found, search.replicates, len(search.origins)
    if len(owners) == count:
        return found, np.ones(count, dtype=bool)
    spikes = unbounded.on_a_spike(found, surface, search.origins[owners])
    heights = np.where(spikes, -np.inf, surface.heights(found, owners))
    # Of equal maxima the first lane's wins, which keeps the labels of the start.
    order = np.lexsort((1e-7 * (np.arange(len(owners)) >= count) - heights, owners))
    leaders = order[np.searchsorted(owners[order], np.arange(count))]
    if not surface.plan.kinks:
        return found.take(leaders), np.ones(count, dtype=bool)
    others = found.converged & (np.abs(found.values - found.values[leaders][owners]) > 1e-6)
    return found.take(leaders), np.bincount(owners, others & (heights > heights[leaders][owners] - 1)) == 0
