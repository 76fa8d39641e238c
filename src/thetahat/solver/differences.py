"""Derivatives of a log-likelihood that can only be called, by differences along well-chosen lines.

A step is about one standard error, and shorter where the function is far from quadratic, so that no
result depends on units. Near an edge of the domain, declared or not, the differences are one-sided.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import DataError, ModelError

_SIZE = 1.0  # the second difference of a step of one standard error
# Where rules of second and fourth order agree this well, the latter's error is about the square.
_TOLERANCE = 5e-5
_MEANINGLESS = 0.03  # such an error at every step shows a flat line or a kink
_ROUNDING = 8 * np.finfo(float).eps
_CORRELATED = 0.02  # an eigenvalue of the correlations, below which their errors would be magnified


class _Rule:
    """Weights of f(t) - f(0) at `nodes` for f'(0) and f''(0); the first `rough` alone give their errors."""

    def __init__(self, nodes: tuple[float, ...], rough: int) -> None:
        def weights(count: int) -> Array:
            powers = np.array(nodes[:count])[:, None] ** np.arange(1, count + 1)
            return np.pad(np.linalg.inv(powers)[:2] * [[1], [2]], [(0, 0), (0, len(nodes) - count)])

        self.nodes = nodes
        self.weights = weights(len(nodes))
        self.errors = self.weights - weights(rough)


_CENTRAL = _Rule((0.5, -0.5, 1, -1), rough=2)  # the same as Richardson's extrapolation of two differences
_ONE_SIDED = _Rule((0.25, 0.5, 0.75, 1, 1.25), rough=3)


@dataclass(frozen=True)
class _Line:
    """The total's derivatives along `step`, the `size` of its change there, and their relative `error`."""

    step: Array
    rule: _Rule
    slope: float
    curvature: float
    size: float
    error: float

    @property
    def room(self) -> float:
        """Return the factor on the step that should leave its error a little under the tolerance."""
        return 0.7 * math.sqrt(_TOLERANCE / self.error)


class Differences:
    """The weighted sum of `rows(point)`, which may be NaN or raise outside its domain, and its derivatives.

    A call costs about 2 P (P + 1) evaluations once the steps, which are remembered, suit the function.
    Steps follow the Hessian's own axes if they may `whiten`, which suits a maximum but not a curved ridge.
    """

    def __init__(
        self,
        rows: Callable[[Array], Array],
        weights: Array | None,
        low: Array,
        high: Array,
        whiten: bool = True,
    ) -> None:
        self._rows, self._weights, self._low, self._high = rows, weights, low, high
        self._may_whiten = whiten
        self._steps: Array | None = None  # one in each row

    def value(self, point: Array) -> float:
        """Return the total alone: -inf outside the domain."""
        rows = self._finite_rows(point)
        return -math.inf if rows is None else self._total(rows)

    def __call__(self, point: Array) -> tuple[float, Array, Array]:
        """Return the total, its gradient and its Hessian; the last two are NaN where there are none."""
        count = len(point)
        gradient, hessian = np.full(count, np.nan), np.full((count, count), np.nan)
        if (base := self._finite_rows(point)) is None:
            return -math.inf, gradient, hessian
        around = _Neighbourhood(self, point, base)
        for _ in range(3):
            if (lines := self._lines(around)) is None:
                break
            curvatures = around.curvatures(lines)
            inverse = np.linalg.inv(_steps_of(lines))
            gradient, hessian = inverse @ [line.slope for line in lines], inverse @ curvatures @ inverse.T
            if not (self._may_whiten and self._whiten(lines, curvatures)):
                break
        return self._total(base), gradient, (hessian + hessian.T) / 2

    def row_gradients(self, point: Array) -> Array:
        """Return each row's own gradient, without its weight; 0 for a row of weight 0."""
        if (base := self._finite_rows(point)) is not None:
            around = _Neighbourhood(self, point, base)
            if (lines := self._lines(around)) is not None:
                slopes = [line.rule.weights[0] @ around.changes(line.step, line.rule) for line in lines]
                return np.linalg.solve(_steps_of(lines), np.array(slopes)).T
        return np.full((np.size(self._rows(point)), len(point)), np.nan)

    def _finite_rows(self, point: Array) -> Array | None:
        try:
            with np.errstate(all="ignore"):
                rows = np.array(self._rows(point), dtype=np.float64, ndmin=1)
        except (ModelError, DataError):
            raise  # these are about the call, not the point
        except (ArithmeticError, ValueError):
            return None
        if self._weights is not None:
            rows = np.where(self._weights > 0, rows, 0.0)
        # The limit keeps sums and squares finite.
        return rows if np.abs(rows).max() < 1e140 else None

    def _total(self, rows: Array) -> float:
        return float(rows.sum() if self._weights is None else rows @ self._weights)

    def _lines(self, around: "_Neighbourhood") -> list[_Line] | None:
        axes = np.diag(1e-3 * np.where(around.point == 0, 1.0, np.abs(around.point)))
        # Remembered steps can all lead out of the domain from a corner, where the axes do not.
        for steps in (axes,) if self._steps is None else (self._steps, axes):
            lines = [line for step in steps if (line := around.best_line(step)) is not None]
            if len(lines) == len(steps) and np.linalg.slogdet(_steps_of(lines)).sign:
                self._steps = _steps_of(lines)
                return lines
        return None

    def _whiten(self, lines: list[_Line], curvatures: Array) -> bool:
        """Turn correlated steps to the Hessian's own axes, and say whether to start again along those."""
        sound = [
            place
            for place, line in enumerate(lines)
            if line.rule is _CENTRAL and line.error < _MEANINGLESS and abs(line.curvature) > 0.01 * line.size
        ]
        block = curvatures[np.ix_(sound, sound)]
        if len(sound) < 2 or not np.isfinite(block).all():
            return False
        roots = np.sqrt(np.abs(np.diag(block)))
        values, vectors = np.linalg.eigh(block / np.outer(roots, roots))
        if (least := np.abs(values).min()) > _CORRELATED:
            return False
        steps = _steps_of(lines)
        lengths = roots.min() / np.sqrt(np.maximum(np.abs(values), 1e-8))
        steps[sound] = lengths[:, None] * vectors.T @ (steps[sound] / roots[:, None])
        self._steps = steps
        # Far from the maximum, a few digits are enough for the next move.
        return bool(least < 1e-4 or all(abs(lines[place].slope) < root for place, root in zip(sound, roots)))


def _steps_of(lines: list[_Line]) -> Array:
    return np.array([line.step for line in lines])


class _Neighbourhood:
    """The function near one point. Rows are differenced before they are summed, which keeps more digits."""

    def __init__(self, owner: Differences, point: Array, base: Array) -> None:
        self.owner, self.point, self.base = owner, point, base
        weighted = base if owner._weights is None else base * owner._weights
        self.rounding = _ROUNDING * float(np.linalg.norm(weighted)) + 1e-300
        self.target = max(_SIZE, 1e8 * self.rounding)

    def changes(self, step: Array, rule: _Rule) -> Array:
        """Return each row's change at each node; there are none if a node is outside the domain."""
        points = self.point + np.outer(rule.nodes, step)
        found = []
        if ((points > self.owner._low) & (points < self.owner._high) | (step == 0)).all():
            for point in points[::-1]:  # the farthest is the likeliest to fail
                if (rows := self.owner._finite_rows(point)) is None:
                    return np.empty(0)
                found.append(rows - self.base)
        return np.array(found[::-1])

    def line(self, step: Array, rule: _Rule) -> _Line | None:
        if not (changes := self.changes(step, rule)).size:
            return None
        totals = np.array([self.owner._total(rows) for rows in changes])
        slope, curvature = rule.weights @ totals
        in_slope, in_curvature = np.abs(rule.errors @ totals)
        # The slope's share keeps the size meaningful where the curvature changes sign.
        size = abs(curvature) + 0.01 * abs(slope) + self.rounding
        error = max((in_curvature + self.rounding) / size, min(8 * in_slope / size, 1) ** 2)
        return _Line(step, rule, slope, curvature, size, error)

    def any_line(self, step: Array) -> _Line | None:
        # On this grid the nodes are exact, even where the point is 1e9 steps from 0.
        grid = 8 * np.spacing(np.abs(self.point) + 2 * np.abs(step))
        step = np.round(step / grid) * grid
        if not step.any():
            return None
        return self.line(step, _CENTRAL) or self.line(step, _ONE_SIDED) or self.line(-step, _ONE_SIDED)

    def best_line(self, step: Array) -> _Line | None:
        """Return the longest accurate line in this direction, up to the target size; or the least wrong."""
        for _ in range(40):
            first = self.any_line(step)
            if first is not None and first.size <= 4 * self.target:
                break
            step = step * (1 / 16 if first is None else max(math.sqrt(self.target / first.size), 1e-3))
        else:
            return None
        best = self._lengthened(first)
        best = self._shortened(best if best.error < _MEANINGLESS else first)
        return best if best.error < _MEANINGLESS else first

    def _lengthened(self, line: _Line) -> _Line:
        best = line
        for _ in range(8):
            factor = min(math.sqrt(self.target / line.size), 1e4 if line.size < 100 * self.rounding else 100)
            if line.error <= _TOLERANCE and line.error * line.size > 100 * self.rounding:
                factor = min(factor, line.room)
            if factor < 3 or (longer := self.any_line(line.step * factor)) is None:
                break
            line = longer
            if line.size <= 16 * self.target and line.error <= max(best.error, _TOLERANCE):
                best = line
            elif best.error < _MEANINGLESS:
                between = self._shortened(line)
                fits = best.size < between.size <= 16 * self.target and between.error <= _TOLERANCE
                return between if fits else best
        return best

    def _shortened(self, line: _Line) -> _Line:
        best, misses = line, 0
        while best.error > _TOLERANCE and misses < 2:
            factor = min(max(line.room, 1 / 8), 0.7)
            if (shorter := self.any_line(line.step * factor)) is None:
                break
            line = shorter
            if line.error < best.error / 2:
                best = line
            else:
                misses += 1
        return best

    def curvatures(self, lines: list[_Line]) -> Array:
        """Return the Hessian in units of the steps, from the curvature midway between each two."""
        found = np.diag([line.curvature for line in lines])
        for i, j in zip(*np.triu_indices(len(lines), 1)):
            a, b = lines[i], lines[j]
            rule = _CENTRAL if a.rule is b.rule is _CENTRAL else _ONE_SIDED
            found[i, j] = found[j, i] = np.nan
            for share in (1 / 2, 1 / 8, 1 / 64):  # the first is inside any convex domain
                if (between := self.line(share * (a.step + b.step), rule)) is not None:
                    found[i, j] = found[j, i] = (between.curvature / share**2 - a.curvature - b.curvature) / 2
                    break
        return found
