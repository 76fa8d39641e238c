"""A model's whole population at given parameters, as a sample whose weights are probabilities."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.distributions import Normal
from thetahat.errors import ModelError
from thetahat.expectation import weighted_blocks
from thetahat.graph import Expr, Values, column, evaluate, rows_of
from thetahat.inference.inversion import solved
from thetahat.inference.joint import law_key, margins_of, outcomes
from thetahat.inference.polynomials import hermite_blocks
from thetahat.language.model import Term
from thetahat.language.sample import Sample

_MOST_CELLS = 100_000_000
_REMOTE = 1e-14  # a copula's points of less weight lie where a distribution function rounds to 1

_Block = tuple[Indices, dict[Expr, Any], Array]


def population(
    terms: Sequence[Term], given: Sample, parameters: Mapping[Expr, float], polynomial: Collection[Expr] = ()
) -> Sample:
    """Return every outcome of `terms` for each row of covariates, in `rows`; the weights keep their total.

    The `polynomial` outcomes, from `polynomial_outcomes`, take only a few points each.
    """
    built_on = {law_key(law) for term in terms for law in margins_of(term)}
    terms = [term for term in terms if term.law is not None and law_key(term.law) not in built_on]
    drawn = dict.fromkeys(symbol for term in terms for symbol in outcomes(term))
    covariates = {symbol: values for symbol, values in given.columns.items() if symbol not in drawn}
    counts = np.ones(given.size) if given.weights is None else given.weights
    counts = counts if covariates else counts.sum(keepdims=True)
    values = {**parameters, **covariates, **dict.fromkeys(drawn, np.nan)}

    origins, chances, cells = [], [], 0
    parts: dict[Expr, list[Array]] = {symbol: [] for symbol in drawn}
    for rows, found, weights in _expand(terms, values, len(counts), polynomial):
        if (cells := cells + len(rows) * (len(covariates) + len(drawn) + 2)) > _MOST_CELLS:
            raise ModelError(
                f"Expectations over {len(counts):,} rows of covariates need more than {_MOST_CELLS:,} "
                'numbers. Use fewer rows, or, for a fit, cov="sandwich".'
            )
        origins.append(rows)
        chances.append(weights * counts[rows])
        for symbol, part in parts.items():
            part.append(np.broadcast_to(found[symbol], len(rows)))
    rows = np.concatenate(origins)
    columns = {symbol: x[rows] for symbol, x in covariates.items()}
    columns |= {symbol: np.concatenate(part) for symbol, part in parts.items()}
    return Sample(columns, len(rows), frequencies=np.concatenate(chances), rows=rows)


def _expand(
    terms: Sequence[Term], values: dict[Expr, Any], size: int, polynomial: Collection[Expr]
) -> Iterator[_Block]:
    if not terms:
        yield np.arange(size), values, np.ones(size)
        return
    holds = np.broadcast_to(evaluate([terms[0].condition], values)[0] != 0, size)
    for rows, found, chances in _draw(terms[0], values, holds, polynomial):
        for inner, complete, given in _expand(terms[1:], found, len(rows), polynomial):
            yield rows[inner], complete, chances[inner] * given


def _draw(term: Term, values: Values, holds: np.ndarray, polynomial: Collection[Expr]) -> Iterator[_Block]:
    assert term.law is not None
    if not holds.all():
        yield np.flatnonzero(~holds), rows_of(values, ~holds), np.ones(np.count_nonzero(~holds))
    law, margins, chosen = term.law, margins_of(term), np.flatnonzero(holds)
    sides = tuple(column(f"`observed {place}") for place in range(len(law.observed)))
    if not len(chosen):
        return
    if isinstance(law.distribution, Normal) and law.observed[0] in polynomial:
        blocks = hermite_blocks(law.distribution, sides[0], rows_of(values, holds), len(chosen))
    else:
        blocks = weighted_blocks([(law.distribution, sides)], rows_of(values, holds), len(chosen))
    for rows, found, chances in blocks:
        observed, drawn = law.observed, [found[side] for side in sides]
        if margins:
            near = chances > _REMOTE
            rows, found, chances = rows[near], rows_of(found, near), chances[near]
            observed = tuple(margin.observed[0] for margin in margins)
            drawn = [margin.distribution.quantile(u[near], found) for margin, u in zip(margins, drawn)]
        for expr, side, value in zip(observed, sides, drawn):
            if (solution := solved(expr, side)) is None:
                raise _unsolved(term)
            outcome, inverse = solution
            found[outcome] = evaluate([inverse], {**found, side: value})[0]
        if margins and not np.allclose(evaluate(law.observed, found), [found[u] for u in sides], atol=1e-6):
            raise _unsolved(term)
        yield chosen[rows], found, chances


def _unsolved(term: Term) -> ModelError:
    return ModelError(f"Cannot take expectations: the left of `{term.source}` does not determine a column.")
