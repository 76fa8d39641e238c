"""A hypothesis as independent equations in some parameters: linear ones as forms, the others as graphs."""

from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import ModelError
from thetahat.estimation.structure.linear import linear_form
from thetahat.graph import Expr, evaluate
from thetahat.inference.delta import linearised

UNSATISFIED = (
    "No values inside the parameters' ranges were found that satisfy the hypothesis. If it holds only at "
    "the end of a range, state that end itself, as in s == 0 or k == INF."
)


class Restriction:
    """`forms` @ parameters == `levels`, and every one of `curved` is 0. `exprs` has both kinds, in that order.

    `repeats` counts the linear equations that were left out because the others imply them.
    """

    def __init__(self, equations: Sequence[Expr], symbols: tuple[Expr, ...]) -> None:
        self.symbols = symbols
        self.forms, self.levels = np.empty((0, len(symbols))), np.empty(0)
        self.exprs: list[Expr] = []
        distinct = {expr: linear_form(expr, frozenset(symbols)) for expr in equations}
        self.repeats = len(equations) - len(distinct)
        self.curved = [expr for expr, form in distinct.items() if form.rest.symbols]
        for expr, form in sorted(distinct.items(), key=lambda pair: len(pair[1].terms)):
            if not form.rest.symbols:
                rest, *slopes = evaluate([form.rest, *form.terms.values()], {})
                row = np.zeros(len(symbols))
                row[[symbols.index(symbol) for symbol in form.terms]] = slopes
                self._add(expr, row, -float(rest))
        self.exprs += self.curved
        if not self.exprs:
            raise ModelError("This hypothesis restricts no parameter.")

    def _add(self, expr: Expr, row: Array, level: float) -> None:
        if np.isnan(level) or not np.isfinite(row).all() or (np.isinf(level) and np.count_nonzero(row) != 1):
            raise ModelError("A hypothesis needs finite numbers, except where one parameter equals INF.")
        sizes = np.abs(np.vstack([self.forms, row])).max(axis=0)
        sizes[sizes == 0] = 1
        shares = np.linalg.lstsq((self.forms / sizes).T, row / sizes)[0]
        if (np.abs(shares @ self.forms - row) > 1e-10 * sizes).any():
            size = row[np.argmax(np.abs(row))]
            self.forms, self.levels = (
                np.vstack([self.forms, row / size]),
                np.append(self.levels, level / size),
            )
            self.exprs.append(expr)
            return
        used = np.abs(shares) > 1e-10 * np.abs(shares).max(initial=0)
        terms = shares[used] * self.levels[used]
        if not (terms.sum() == level or abs(terms.sum() - level) < 1e-10 * np.abs(terms).sum()):
            raise ModelError("The equations of the hypothesis contradict one another.")
        self.repeats += 1

    @property
    def fixes(self) -> dict[Expr, float] | None:
        """Return the parameters' values, if all that the hypothesis does is to fix some."""
        if self.curved or np.count_nonzero(self.forms) > len(self.forms):
            return None
        return {self.symbols[j]: float(level) for j, level in zip(self.forms.nonzero()[1], self.levels)}

    def slopes(self, point: Array, units: Array) -> Array:
        """Return the derivatives (Q, P) at a `point` where the equations hold, which must be independent."""
        slopes = np.vstack([self.forms, linearised(self.curved, self.symbols, point)[1]])
        if self.curved:
            scaled = slopes * units
            scaled = np.nan_to_num(scaled / np.linalg.norm(scaled, axis=1, keepdims=True))
            if np.linalg.matrix_rank(scaled, tol=1e-6) < len(slopes):
                raise ModelError(
                    "Where the hypothesis holds, its equations are not independent, so its degrees of "
                    "freedom are in doubt. State each restriction once."
                )
        return slopes

    def nearest(self, point: Array, units: Array) -> Array:
        """Return a point near this one where the equations hold, by Gauss and Newton's method."""
        for _ in range(200):
            values, slopes = linearised(self.exprs, self.symbols, point)
            sizes = np.linalg.norm(slopes * units, axis=1)
            misses = values / sizes
            if not np.isfinite(misses).all():
                break
            if np.abs(misses).max() < 1e-9 + 1e-14 * np.abs(point / units).max():
                return point
            step = units * np.linalg.lstsq(slopes * units / sizes[:, None], misses)[0]
            trials = point - np.outer(0.5 ** np.arange(50), step)
            left = np.linalg.norm(linearised(self.exprs, self.symbols, trials)[0] / sizes, axis=1)
            point = trials[np.argmax(left < np.linalg.norm(misses))]
        raise ModelError(UNSATISFIED)
