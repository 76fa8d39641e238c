"""One stage's job: what to estimate, from which numbers, given what."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from thetahat.arrays import Array
from thetahat.data.table import T
from thetahat.graph import Expr
from thetahat.kernels import compute
from thetahat.language.model import Constraint, Stage
from thetahat.language.sample import Sample, added


def _numbered(row: int) -> str:
    return f"row {row}"


@dataclass(frozen=True, eq=False)
class Task:
    """Estimate `free` in each replicate of `sample`.

    `known` holds the earlier, plugged-in and fixed parameters, and `start` one more candidate for the search;
    each value is an array (R,). `row_label` names a row of the table in messages, and
    `column_names` are the names that a flat parameter may be a slip for.
    """

    stage: Stage
    sample: Sample
    free: tuple[Expr, ...]
    known: Mapping[Expr, Array] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    start: Mapping[Expr, Array] = field(default_factory=dict)
    firth: bool = False
    seed: int = 0
    row_label: Callable[[int], str] = _numbered
    column_names: Sequence[str] = ()

    def values(self, points: Array | None = None) -> dict[Expr, Array]:
        """Return the columns and parameters for evaluating a graph; `points` (R, P) gives the free ones.

        With one replicate the results broadcast to (n,), and otherwise to (R, n).
        """
        parameters = {**self.known, **({} if points is None else dict(zip(self.free, points.T)))}
        single = self.sample.replicates == 1
        values = {symbol: value[0] if single else value[:, None] for symbol, value in parameters.items()}
        return {**self.sample.columns, **values}

    def gather(self, function: Callable[["Task"], T], combine: Callable[[T, T], T] = added) -> T:
        """Return a function of this task, which over partitions is its results on each, combined."""
        if self.sample.parts is None:
            return function(self)
        return self.sample.gather(lambda part: function(replace(self, sample=part)), combine)

    def extreme(self, extreme: np.ufunc, expr: Expr, points: Array) -> float:
        """Return the least or the greatest value of an expression in a lone replicate's rows."""
        if self.sample.parts is not None and expr.varies:
            return float(self.gather(lambda part: part.extreme(extreme, expr, points), extreme))
        return float(extreme.reduce(compute([expr], self.values(points))[0], axis=None))

    def replicate(self, which: int) -> "Task":
        def pick(values: Mapping[Expr, Array]) -> dict[Expr, Array]:
            return {symbol: np.asarray(value[which : which + 1]) for symbol, value in values.items()}

        return replace(
            self, sample=self.sample.replicate(which), known=pick(self.known), start=pick(self.start)
        )
