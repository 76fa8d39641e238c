"""Points to start climbing from: the ordinary guess, guesses from parts of the data, and screened draws."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.estimation.searching.starts import Guesser
from thetahat.estimation.surfaces.surface import Surface
from thetahat.graph import COLUMN, Expr, evaluate

_GUESS_ROWS = 2048
_SCREEN_CELLS = 600_000  # rows times draws
_MOST_DRAWS = 3000
_TRIED_MAGNITUDES = 60
_UNUSED = np.random.default_rng(
    0
)  # an ordinary guess depends on no draw, and seeding costs as much as it does


class Candidates:
    """Gives starts in the surface's coordinates, each with the replicate that it is for."""

    def __init__(self, surface: Surface) -> None:
        self._surface, self._task = surface, surface.task
        size = self._task.sample.size
        if size > 2 * _GUESS_ROWS:
            stride, extremes = size // _GUESS_ROWS, np.unique(extreme_rows(surface))
            rows = np.sort(np.append(np.arange(0, size, stride), extremes[extremes % stride > 0]))
            self._task = replace(self._task, sample=self._task.sample.take(rows))
        self._rng: np.random.Generator | None = None
        self.drew = False  # whether some parameter had no guess, and so was drawn at random

    @property
    def rng(self) -> np.random.Generator:
        if self._rng is None:
            self._rng = np.random.default_rng(self._task.seed)
        return self._rng

    def _guess(
        self, views: Array, vary: Mask, given: Mapping[Expr, Array], among: Indices | None = None
    ) -> tuple[Array, Indices]:
        among = np.arange(self._task.sample.replicates) if among is None else among
        count, replicates = len(among), np.repeat(among, len(views))
        if count > 1:
            views, vary = np.tile(views, (count, 1)), np.tile(vary, count)
        guesser = Guesser(
            self._task, views, replicates, vary, self._surface.region.box, self.rng if vary.any() else _UNUSED
        )
        starts = guesser.guess(given)
        self.drew |= guesser.drew
        return self._surface.from_user(starts, replicates), replicates

    def ordinary(self, given: Mapping[Expr, Array]) -> tuple[Array, Indices]:
        """Return the best single guess for each replicate, keeping the values that are `given`."""
        return self._guess(np.ones((1, self._task.sample.size)), np.zeros(1, dtype=bool), given)

    def varied(self, count: int, screen: Surface, among: Indices | None = None) -> tuple[Array, Indices]:
        """Return about `count` diverse starts for each replicate, or those `among`; `screen` ranks random ones."""
        if self._surface.is_opaque:
            return self._by_magnitudes(max(count // 8, 1), screen)
        views = self._partial_views(count // 2 if self.drew else count)
        starts, replicates = self._guess(views, np.ones(len(views), dtype=bool), {}, among)
        if not self.drew:
            return starts, replicates
        size, total = self._task.sample.size, len(starts) // len(views)
        draws = max(count, min(count * _MOST_DRAWS // 24, count * _SCREEN_CELLS // (24 * size)) // total)
        drawn, owners = self._guess(np.ones((draws, size)), np.ones(draws, dtype=bool), {}, among)
        values = np.nan_to_num(screen.values(drawn, owners), nan=-np.inf, posinf=-np.inf).reshape(
            total, draws
        )
        # The best draws tend to share one basin, so lesser ones are taken too.
        ranks = np.unique(np.geomspace(1, max(draws // 8, count), 3 * count // 2).astype(int) - 1)
        best = (np.argsort(-values, axis=1)[:, ranks] + draws * np.arange(total)[:, None]).ravel()
        return np.concatenate([drawn[best], starts]), np.concatenate([owners[best], replicates])

    def _partial_views(self, count: int) -> Array:
        """Return runs of neighbouring outcomes, small random subsets, and all the rows, as 0-1 weights."""
        size, rng = self._task.sample.size, self.rng
        runs = min(count // 2, size)
        small = max(2, sum(len(form.parameters) for form in self._surface.plan.split.predictors.values()) + 1)
        views = np.ones((runs + count // 2, size))
        centres = np.linspace(0, size - 1, runs)[:, None].round()
        halves = (
            np.resize([0] if runs == size else [0, 1, max(2, size // 10)], runs)[:, None] + (small - 1) // 2
        )
        views[:runs] = np.abs(self._ranks() - centres) <= halves
        for view in views[runs : runs + count // 4]:
            view[rng.permutation(size)[small + rng.integers(4) :]] = 0
        return views

    def _ranks(self) -> Indices:
        task = self._task.replicate(0)
        outcomes = [law.observed[0] for law, _ in self._surface.plan.laws]
        outcome = next((y for y in outcomes if y.varies and y.symbols.isdisjoint(task.free)), None)
        if outcome is None:
            return np.arange(task.sample.size)
        return np.argsort(np.argsort(evaluate([outcome], task.values())[0]))

    def _by_magnitudes(self, count: int, screen: Surface) -> tuple[Array, Indices]:
        """With no graph to read, try the data's own magnitudes in one parameter after another."""
        data = [v[np.isfinite(v)] for symbol, v in self._task.sample.columns.items() if symbol.op is COLUMN]
        spreads = [1.0] + [spread for v in data if v.size and (spread := float(v.std())) > 0]
        ratios = np.unique(np.divide.outer(spreads[:5], spreads[:5]))
        sizes = np.outer(ratios, [0.1, 0.3, 1, 3, 10]).ravel()
        pool = np.concatenate(
            [
                [0],
                sizes,
                -sizes,
                *(np.quantile(v, np.linspace(0, 1, 21), method="nearest") for v in data[:5] if v.size),
            ]
        )
        ordinary, _ = self.ordinary({})
        starts, owners = [], []
        for replicate, start in enumerate(
            self._surface.to_user(ordinary, np.arange(len(ordinary))).repeat(count, axis=0)
        ):
            peaks = []
            for j in np.concatenate([self.rng.permutation(len(start)) for _ in range(2)]):
                trials = np.tile(start, (min(len(pool), _TRIED_MAGNITUDES) + 1, 1))
                trials[:, j] = np.sort([start[j], *self.rng.permutation(pool)[:_TRIED_MAGNITUDES]])
                which = np.full(len(trials), replicate // count)
                values = np.nan_to_num(
                    screen.values(screen.from_user(trials, which), which), nan=-np.inf, posinf=-np.inf
                )
                if not np.isfinite(values).any():  # another parameter is what makes the start impossible
                    continue
                start = trials[np.argmax(values)]
                # The runners-up along a coordinate may lie under other maxima.
                padded = np.pad(values, 1, constant_values=-np.inf)
                tops = np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))
                peaks.append(trials[tops[np.argsort(-values[tops])[1:3]]])
            found = np.vstack([start, *peaks[::-1]])[:3]
            starts.append(found)
            owners.append(np.full(len(found), replicate // count))
        replicates = np.concatenate(owners)
        return self._surface.from_user(np.vstack(starts), replicates), replicates


def extreme_rows(surface: Surface) -> Indices:
    """Return the rows that decide whether a support that depends on parameters holds all the data."""
    task = surface.task.replicate(0)
    outcomes = [
        y
        for law, _ in surface.plan.stated
        if law.distribution.edges()
        for y in law.observed
        if y.varies and y.symbols.isdisjoint(task.free)
    ]
    found = [y for y in evaluate(outcomes, task.values()) if not np.isnan(y).all()] if outcomes else []
    return np.array([pick(y) for y in found for pick in (np.nanargmin, np.nanargmax)], dtype=np.intp)
