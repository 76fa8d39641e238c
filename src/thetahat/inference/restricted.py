"""The highest likelihood under a hypothesis, in each replicate of a task."""

import copy
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.estimation.searching.candidates import Candidates
from thetahat.estimation.searching.search import search
from thetahat.estimation.surfaces.objective import Objective
from thetahat.estimation.surfaces.surface import Surface
from thetahat.graph import evaluate, gradient, hessian
from thetahat.inference.delta import linearised
from thetahat.inference.profile_surface import Section, standing
from thetahat.inference.restriction import Restriction
from thetahat.solver.trust_region import Quadratic, Solution

_STARTS, _FEW_STARTS = 48, 8
_FEW_CELLS = 20_000  # rows times replicates, up to which many starts are cheap
_ROUNDS = 30
_MET = 1e-7  # standard errors, by which a nonlinear equation may be missed


class NullFit:
    """Maximises a calibrated `surface` under a restriction, with ordinary parameters `near` (R, P).

    After `search`, `heights` (R,) are -inf where the data are impossible under the hypothesis, and NaN where
    no point was found that satisfies it. `points` are in the section's coordinates.
    """

    def __init__(self, surface: Surface, restriction: Restriction, near: Array) -> None:
        self.restriction, self.section = restriction, Section(surface, restriction.forms, near)
        self.surface = self.section.surface
        self.held = self.section.holding(restriction.levels)
        self.heights = np.full(len(near), np.nan)
        self.points = self.placed(self.section.anchors)
        self.parameters = self.surface.to_user(self.points, np.arange(len(near)))

    def placed(self, points: Array) -> Array:
        """Return `points` (..., R, P) moved so that the linear equations hold."""
        points = points.copy()
        points[..., self.section.at] = self.held
        return points

    def sides(self) -> Indices:
        """Return -1 or 1 for each linear form that is held at the lower or upper end of its range, else 0."""
        levels = self.restriction.levels
        ends = np.reshape([self.section.ends(k, levels[:k]) for k in range(len(levels))], (-1, 2))
        return np.asarray(np.isclose(levels[:, None], ends, rtol=1e-14, atol=0) @ [-1, 1])

    def search(self, starts: Array) -> None:
        """Climb from the given `starts` (T, R, P) in the section's coordinates, and from others if need be."""
        surface, count = self.surface, len(self.heights)
        starts = np.concatenate([starts, self.section.anchors[None]])
        if self.restriction.curved or not surface.plan.single_peak:
            starts = np.concatenate([starts, self._varied()])
        starts = self.placed(starts)
        owners = np.tile(np.arange(count), len(starts))
        if self.restriction.curved:
            turns = [self._along_curves(turn) for turn in starts]
            found = Solution._make(np.concatenate(part) for part in zip(*turns))
        else:
            found = surface.climb(np.concatenate(starts), owners, frozen=self.section.frozen)
        heights = standing(surface, found, self.section.anchors)[1]
        best = np.argmax(np.nan_to_num(heights, nan=-np.inf), axis=0)
        self.heights = np.fmax.reduce(heights, axis=0)
        self.points = found.points[best * count + np.arange(count)]
        if surface.plan.kinks and not self.restriction.curved:
            sharp = surface.sharpen(self.points, owners[:count], self.section.frozen)[1]
            self.heights, self.points = sharp.values, sharp.points
        self.parameters = surface.to_user(self.points, owners[:count])

    def refit(self, exact: bool) -> None:
        """Give one sample's fixed parameters the whole search of an ordinary fit.

        Only that reaches the very end of a range; if `exact`, its maximum replaces one found beside the end.
        """
        task, fixes = self.surface.task, self.restriction.fixes
        if fixes is None or task.firth:
            return
        parameters = self.parameters[0].copy()
        held = np.array([symbol in fixes for symbol in task.free])
        for j in np.flatnonzero(held):
            parameters[j] = value if np.isfinite(value := fixes[task.free[j]]) else parameters[j]
        known = {task.free[j]: parameters[j : j + 1] for j in np.flatnonzero(held)}
        start = {task.free[j]: parameters[j : j + 1] for j in np.flatnonzero(~held)}
        if start:
            rest = Surface(replace(task, free=tuple(start), known={**task.known, **known}, start=start))
            lanes = search(rest)
            heights = standing(rest, lanes.found, lanes.origins)[1]
            best = lanes.found.take([int(np.argmax(heights))])
            best = rest.sharpen(best.points)[1] if rest.plan.kinks else best
            height = best.values[0] if heights.max() > -np.inf else np.nan
            parameters[~held] = rest.to_user(best.points)[0]
        else:
            working = parameters[None] @ self.surface.basis.from_user.T
            height = self.surface.objective.values(working, np.zeros(1, dtype=np.intp))[0]
        if np.isfinite(height) and (exact or not height <= self.heights[0]):
            self.heights, self.parameters = np.array([height]), parameters[None]
            self.points = self.placed(self.surface.from_user(self.parameters))

    def _varied(self) -> Array:
        candidates, sample = Candidates(self.surface), self.surface.task.sample
        cheap = sample.size * sample.replicates <= _FEW_CELLS and not self.restriction.curved
        parts = candidates.ordinary({}), candidates.varied(_STARTS if cheap else _FEW_STARTS, self.surface)
        starts, owners = (np.concatenate(part) for part in zip(*parts))
        by_replicate = np.asarray(starts[np.argsort(owners, kind="stable")], dtype=float)
        return by_replicate.reshape(sample.replicates, -1, starts.shape[1]).swapaxes(0, 1)

    def _along_curves(self, points: Array) -> Solution:
        """Meet the nonlinear equations by the method of multipliers (Hestenes 1969; Powell 1969)."""
        surface, everyone = copy.copy(self.surface), np.arange(len(points))
        surface.objective = penalised = _Penalised(self.surface.objective, self.restriction, len(points))
        values, sizes = self._misses(points)
        miss = np.full(len(points), np.inf)
        for turn in range(_ROUNDS):
            penalised.stiffness = (1e4 if turn else 1e2) / sizes**2
            found = surface.climb(points, everyone, frozen=self.section.frozen)
            if surface.plan.kinks:
                found = surface.sharpen(found.points, everyone, self.section.frozen)[1]
            points = found.points
            values, sizes = self._misses(points)
            before, miss = miss, np.abs(values / sizes).max(axis=1)
            if not ((miss > _MET) & (miss < 0.9 * before) & np.isfinite(found.values)).any():
                break
            penalised.multipliers = penalised.multipliers + penalised.stiffness * values
        return found._replace(values=np.where(miss <= _MET, found.values, np.nan))

    def _misses(self, points: Array) -> tuple[Array, Array]:
        """Return the nonlinear equations' values (R, Q), and about how much each would vary by chance."""
        surface, restriction, everyone = self.surface, self.restriction, np.arange(len(points))
        values, slopes = linearised(
            restriction.curved, restriction.symbols, surface.to_user(points, everyone)
        )
        moves = slopes @ surface.jacobian(points, everyone) * surface.scales.units
        return values, np.linalg.norm(moves, axis=2) / np.sqrt(surface.count)


class _Penalised:
    """An objective less `multipliers` * g + `stiffness` * g^2 / 2, for each nonlinear equation g."""

    def __init__(self, plain: Objective, restriction: Restriction, replicates: int) -> None:
        self.task, self.basis, self._plain = plain.task, plain.basis, plain
        self._curved, self._symbols = restriction.curved, restriction.symbols
        self._used = [j for j, s in enumerate(self._symbols) if any(s in g.symbols for g in self._curved)]
        used = [self._symbols[j] for j in self._used]
        self._bends = [hessian(gradient(g, used), used) for g in self._curved]
        self.multipliers: Array = np.zeros((replicates, len(self._curved)))
        self.stiffness: Array = np.zeros_like(self.multipliers)

    def __call__(self, points: Array, replicates: Indices, widths: Array | None = None) -> Quadratic:
        values, gradients, hessians = self._plain(points, replicates, widths)
        parameters, change = points @ self.basis.to_user.T, self.basis.to_user[self._used]
        misses, slopes = linearised(self._curved, self._symbols, parameters)
        slopes = slopes @ self.basis.to_user
        stiffness = self.stiffness[replicates]
        pulls = self.multipliers[replicates] + stiffness * misses
        bends = np.zeros((len(points), len(change), len(change)))
        for pull, entries in zip(pulls.T, self._bends):
            found = evaluate(list(entries.values()), dict(zip(self._symbols, parameters.T)))
            for (i, j), entry in zip(entries, found):
                bends[:, i, j] = bends[:, j, i] = bends[:, i, j] + pull * entry
        return (
            values - np.vecdot(pulls - stiffness * misses / 2, misses),
            gradients - (pulls[:, None] @ slopes)[:, 0],
            hessians - slopes.mT @ (stiffness[:, :, None] * slopes) - change.T @ bends @ change,
        )

    def values(self, points: Array, replicates: Indices) -> Array:
        return self._plain.values(points, replicates)
