"""The outcomes that a fit has laws for, and the values at which to evaluate those laws."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thetahat.arrays import Array, Mask
from thetahat.data import Table
from thetahat.distributions import BivariateNormal, MultivariateNormal
from thetahat.errors import ModelError
from thetahat.graph import Expr, Values, ops
from thetahat.inference.result import Result
from thetahat.kernels import compute
from thetahat.language.binding import columns_of
from thetahat.language.model import Law, Likelihood, Ranks, Term
from thetahat.language.needs import open_ends

NORMALS = (BivariateNormal, MultivariateNormal)


def outcome_names(law: Law) -> tuple[str, ...]:
    """Return a name for each outcome; the two ends of an interval are one."""
    return (f"({', '.join(law.outcomes)})",) if open_ends(law) else law.outcomes


def _is_copula(law: Law) -> bool:
    return law.distribution.uncensored().dimension > 1 and not isinstance(law.distribution, NORMALS)


def stated_laws(result: Result) -> list[tuple[Law, Term]]:
    """Return the `~` statements other than copulas; of those for one outcome, only the latest stage's."""
    found: list[tuple[Law, Term]] = []
    for stage in result.model.stages:
        if isinstance(stage, Likelihood) and all(term.law for term in stage.terms):
            own = [(term.law, term) for term in stage.terms if term.law and not _is_copula(term.law)]
            names = {name for law, _ in own for name in law.outcomes}
            found = [*(pair for pair in found if names.isdisjoint(pair[0].outcomes)), *own]
    return found


def main_laws(result: Result, what: str) -> list[tuple[Law, Term]]:
    """Return the last stage's laws or, where it is a copula, its margins'. `what` is wanted of them."""
    last = result.model.stages[-1]
    if not isinstance(last, Likelihood) or not all(term.law for term in last.terms):
        raise ModelError(
            f"This fit has no {what}: a function, `loglik +=` or an estimating equation does not say how an "
            "outcome is distributed. That takes a model whose last stage has only `~` statements."
        )
    laws = stated_laws(result)
    if not laws:
        raise ModelError(f"This fit has no {what}: a copula does not say how each outcome is distributed.")
    return [(law, term) for law, term in laws if term in last.terms] or laws


def values_for(result: Result, table: Table, exprs: Iterable[Expr]) -> dict[Expr, Array]:
    """Return the estimates, and those columns of `table` that `exprs` need."""
    exprs = list(exprs)
    symbols = frozenset[Expr]().union(*(expr.symbols for expr in exprs))
    values = dict(zip(result.model.parameters, result.points)) | columns_of(result.model, table, exprs)
    for stage in result.model.stages:
        if isinstance(stage, Ranks) and stage.margin in symbols:
            # A value takes its rank among the fitted rows.
            fitted = {**values, **result.run.sample.columns}
            ranked = np.isfinite(fitted[stage.margin])
            knots, first = np.unique(compute([stage.of], fitted)[0][ranked], return_index=True)
            new = compute([stage.of], values_for(result, table, [stage.of]))[0]
            values[stage.margin] = np.interp(new, knots, fitted[stage.margin][ranked][first])
    return values


def complete(exprs: Sequence[Expr], values: Values, size: int) -> Mask:
    """Return the rows that have every column of `exprs`. A comparison would hide a gap as a plain 0."""
    rows = np.ones(size, dtype=bool)
    for symbol in {symbol for expr in exprs for symbol in expr.symbols if symbol.varies}:
        rows &= np.isfinite(values[symbol])
    return rows


def holding(condition: Expr, values: Values, size: int) -> Mask:
    """Return the rows where a condition surely holds: with a gap in x, `x != 1` only seems to."""
    if condition.op is ops.either:
        return holding(condition.args[0], values, size) | holding(condition.args[1], values, size)
    if condition.op is ops.both:
        return holding(condition.args[0], values, size) & holding(condition.args[1], values, size)
    return np.asarray((compute([condition], values)[0] != 0) & complete([condition], values, size))


def labels_of(table: Table) -> "pd.Index[Any]":
    labels: Any = table.index()
    return labels if isinstance(labels, pd.Index) else pd.Index(labels)


def require_one_law(name: str, taken: Mask, rows: Mask) -> None:
    """Mark `rows` as `taken`, unless another statement has already described the outcome there."""
    if (taken & rows).any():
        raise ModelError(
            f"Several statements give a law for {name!r} in the same rows, so it has no one law."
        )
    taken |= rows
