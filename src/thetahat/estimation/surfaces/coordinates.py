"""Unconstrained coordinates for a region cut out by linear inequalities.

Independent inequalities become coordinates themselves: `m1 < m2` gives m1 and the gap. Any others become
bounds that depend on earlier coordinates, as w2 < 1 - w1 does, by Fourier-Motzkin elimination. A bounded
coordinate is then the log of its distance from one end, or the logit between two. So every boundary, finite
or infinite, lies at infinity for the solver, and a scale's units cannot matter.
"""

from functools import lru_cache, reduce

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.errors import ModelError
from thetahat.estimation.structure.ranges import Inequalities
from thetahat.graph import ZERO, Expr, evaluate, gradient, hessian, ops, parameter, substitute
from thetahat.solver.trust_region import Quadratic

_MOST_BOUNDS = 5000


class _Chart:
    """The part of the coordinates that depends on the inequalities' slopes alone."""

    def __init__(self, rows: bytes, units: bytes, leading: int) -> None:
        size = len(np.frombuffer(units))
        slopes = np.frombuffer(rows).reshape(-1, size)
        self.forms, self.pivots = _independent_forms(slopes, np.frombuffer(units), leading)
        self.mixing = None if np.array_equal(self.forms, np.eye(size)) else np.linalg.inv(self.forms)
        inequalities = (slopes if self.mixing is None else slopes @ self.mixing)[leading:, self.pivots]
        self.offsets = [parameter(f"`offset {k}") for k in range(len(inequalities))]
        self.levels = [parameter(f"`level {j}") for j in self.pivots]
        self.ends, self.feasible = self._eliminate(np.hstack([inequalities, np.eye(len(inequalities))]))
        self.bounded = np.array(list(self.ends), dtype=np.intp)
        self.signs = {
            j: -1 if j in self.pivots[:leading] else 1 for j in self.pivots
        }  # below a lone upper end
        self.inputs = [parameter(f"`coordinate {j}") for j in self.pivots]
        if self.ends:
            self._differentiate()

    def _eliminate(self, rows: Array) -> tuple[dict[int, tuple[Expr | None, Expr | None]], list[Expr]]:
        symbols = [*self.levels, *self.offsets]

        def combined(row: Array) -> Expr:
            return ops.total(float(weight) * symbol for weight, symbol in zip(row, symbols) if weight)

        ends = {}
        for k in reversed(range(len(self.pivots))):
            rows[np.abs(rows) < 1e-12] = 0
            side = np.sign(rows[:, k])
            scaled = rows / np.where(side, np.abs(rows[:, k]), 1)[:, None]
            scaled[:, k] = 0
            below, above = scaled[side > 0], scaled[side < 0]
            if len(below) * len(above) > _MOST_BOUNDS:
                raise ModelError("The ranges and orders are too entangled to work with. State fewer of them.")
            if side.any():
                ends[self.pivots[k]] = (
                    reduce(ops.maximum, map(combined, -below)) if len(below) else None,
                    reduce(ops.minimum, map(combined, above)) if len(above) else None,
                )
            rows = np.vstack([rows[side == 0], (below[:, None] + above).reshape(-1, rows.shape[1])])
        return dict(reversed(ends.items())), [combined(row) for row in rows]

    def _differentiate(self) -> None:
        levels: dict[Expr, Expr] = {}
        for j, symbol, x in zip(self.pivots, self.levels, self.inputs):
            low, high = (
                end if end is None else substitute([end], levels)[0] for end in self.ends.get(j, (None, None))
            )
            if low is not None and high is not None:
                # Measured from the nearer end, which can then be approached to full precision.
                span = high - low
                levels[symbol] = ops.where(
                    x < 0, low + span * ops.logistic(x), high - span * ops.logistic(-x)
                )
            elif high is not None:
                levels[symbol] = high - ops.exp(self.signs[j] * x)
            else:
                levels[symbol] = x if low is None else low + ops.exp(x)
        self.values = list(levels.values())
        first = [gradient(value, self.inputs) for value in self.values]
        slopes = {(i, j): e for i, row in enumerate(first) for j, e in enumerate(row) if e is not ZERO}
        bends = {
            (i, *pair): e for i, row in enumerate(first) for pair, e in hessian(row, self.inputs).items()
        }
        self.slope_at, self.bend_at = list(slopes), list(bends)
        self.with_derivatives = [*self.values, *slopes.values(), *bends.values()]


_chart = lru_cache(maxsize=256)(_Chart)


def _independent_forms(slopes: Array, units: Array, leading: int) -> tuple[Array, list[int]]:
    """Return the identity with a row replaced by each independent one of `slopes`, and the rows replaced."""
    forms, pivots = np.eye(slopes.shape[1]), []
    left = slopes * units
    for k, (row, rest) in enumerate(zip(slopes, left)):
        if np.abs(rest).max() > 1e-10 * np.abs(row * units).max():
            pivot = len(rest) - 1 - int(np.argmax(np.abs(rest[::-1])))
            forms[pivot] = -row if k >= leading and row[pivot] < 0 else row
            pivots.append(pivot)
            left[k + 1 :] -= np.outer(left[k + 1 :, pivot] / rest[pivot], rest)
    return forms, pivots


class Coordinates:
    """Maps the solver's coordinates to points that satisfy `region`, and back.

    Each `leading` row is a linear form that becomes a rising function of the coordinate `leading_at` alone,
    so that holding that coordinate holds the form: this is how profiles and linear hypotheses are fitted.
    The points' `units` decide which coordinate each form replaces.
    Coordinate j is a function of `forms[j]` @ point and earlier forms.
    """

    def __init__(
        self, region: Inequalities, leading: Array | None = None, units: Array | None = None
    ) -> None:
        size = region.slopes.shape[1]
        leading = np.empty((0, size)) if leading is None else leading
        alone = np.count_nonzero(region.slopes, axis=1) == 1
        # The ends of a support go first, since the maximum tends to lie on them.
        order = sorted(range(len(alone)), key=lambda k: (not region.from_data[k], not alone[k]))
        self._chart = chart = _chart(
            np.concatenate([leading, region.slopes[order]]).tobytes(),
            (np.ones(size) if units is None else units).tobytes(),
            len(leading),
        )
        self._offsets = region.offsets[:, order]
        self.forms, self.leading_at = chart.forms, chart.pivots[: len(leading)]
        self.logarithmic = np.zeros(size, dtype=bool)
        self.logarithmic[chart.bounded] = True
        self.is_identity = chart.mixing is None and not chart.ends

    def is_empty(self) -> bool:
        """Say whether the first replicate's inequalities leave no room."""
        chart = self._chart
        margins = (
            evaluate(chart.feasible, dict(zip(chart.offsets, self._offsets[0]))) if chart.feasible else []
        )
        return any(margin <= 0 for margin in margins)

    def leading_ends(self, k: int, levels: Array, replicates: Indices) -> tuple[Array, Array]:
        """Return the range (B,) of leading form `k`, given the `levels` (B, k) of those before it."""
        chart = self._chart
        values = dict(zip(chart.offsets, self._offsets[replicates].T)) | dict(zip(chart.levels, levels.T))
        low, high = (
            np.full(len(levels), unbounded if end is None else evaluate([end], values)[0])
            for end, unbounded in zip(chart.ends.get(chart.pivots[k], (None, None)), (-np.inf, np.inf))
        )
        return low, high

    def _evaluate(self, roots: list[Expr], coordinates: Array, replicates: Indices) -> list[Array]:
        chart = self._chart
        values = dict(zip(chart.offsets, self._offsets[replicates].T))
        return evaluate(roots, values | dict(zip(chart.inputs, coordinates.T[chart.pivots])))

    def _points(self, coordinates: Array, levels: list[Array]) -> Array:
        points = coordinates.copy()
        for j, level in zip(self._chart.pivots, levels):
            points[:, j] = level
        return points if self._chart.mixing is None else points @ self._chart.mixing.T

    def to_points(self, coordinates: Array, replicates: Indices) -> Array:
        chart = self._chart
        return self._points(
            coordinates, self._evaluate(chart.values, coordinates, replicates) if chart.ends else []
        )

    def linearised(self, coordinates: Array, replicates: Indices) -> "Linearisation":
        chart = self._chart
        if not chart.ends:
            return Linearisation(chart, self._points(coordinates, []), [])
        found = self._evaluate(chart.with_derivatives, coordinates, replicates)
        return Linearisation(chart, self._points(coordinates, found), found[len(chart.pivots) :])

    def from_points(self, points: Array, replicates: Indices) -> Array:
        """Return the coordinates of `points`; one on or beyond a bound is first reflected inside."""
        chart = self._chart
        coordinates = points.copy() if chart.mixing is None else points @ self.forms.T
        values = dict(zip(chart.offsets, self._offsets[replicates].T))
        for j, symbol in zip(chart.pivots, chart.levels):
            values[symbol] = level = coordinates[:, j].copy()
            if j not in chart.ends:
                continue
            low, high = (None if end is None else evaluate([end], values)[0] for end in chart.ends[j])
            with np.errstate(all="ignore"):
                if low is not None and high is not None:
                    share = (level - low) / (high - low)
                    odds = np.where(
                        share > 0, np.where(share < 1, (level - low) / (high - level), 19), 1 / 19
                    )
                    coordinates[:, j], values[symbol] = np.log(odds), low + (high - low) * odds / (1 + odds)
                else:
                    end, side = (np.asarray(high), -1) if low is None else (low, 1)
                    distance = np.abs(level - end)
                    distance = np.where(
                        distance > 0, distance, np.where(level != 0, 0.01 * np.abs(level), 0.1)
                    )
                    coordinates[:, j] = np.log(distance) * (chart.signs[j] if low is None else 1)
                    values[symbol] = end + side * distance
        return coordinates


class Linearisation:
    """The `points` of some coordinates, with the derivatives that carry a quadratic model back to those."""

    def __init__(self, chart: _Chart, points: Array, derivatives: list[Array]) -> None:
        self.points, self._chart, self._derivatives = points, chart, derivatives

    def _slopes(self) -> Array:
        size = len(self._chart.pivots)
        slopes = np.zeros((len(self.points), size, size))
        for (i, j), slope in zip(self._chart.slope_at, self._derivatives):
            slopes[:, i, j] = slope
        return slopes

    def times_jacobian(self, matrices: Array) -> Array:
        """Return `matrices` (B, K, P) @ the derivative of the points in the coordinates."""
        chart = self._chart
        product = matrices.copy() if chart.mixing is None else matrices @ chart.mixing
        if chart.ends:
            product[:, :, chart.pivots] = product[:, :, chart.pivots] @ self._slopes()
        return product

    def pull_back(self, quadratic: Quadratic) -> Quadratic:
        chart = self._chart
        values, gradients, hessians = quadratic
        both = self.times_jacobian(np.concatenate([hessians, gradients[:, None]], axis=1))
        hessians = self.times_jacobian(both[:, :-1].transpose(0, 2, 1))
        if chart.ends:
            by_level = gradients if chart.mixing is None else gradients @ chart.mixing
            at = chart.pivots
            for (i, j, k), bend in zip(chart.bend_at, self._derivatives[len(chart.slope_at) :]):
                hessians[:, at[j], at[k]] += by_level[:, at[i]] * bend
                hessians[:, at[k], at[j]] = hessians[:, at[j], at[k]]
        return values, both[:, -1], hessians
