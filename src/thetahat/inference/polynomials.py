"""Normal outcomes in which every stage is a polynomial, so that a few points give exact expectations."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.distributions import Normal
from thetahat.graph import Expr, Values, evaluate, gradient, ops, parameter, postorder, rows_of
from thetahat.inference.joint import outcomes
from thetahat.language.model import Model, OpaqueLikelihood, OpaqueStatistic, Ranks, Term
from thetahat.language.needs import statements_of

# The square of a covariance between quartics has degree 16, and nine points are exact to degree 17.
_LAW_DEGREE, _OTHER_DEGREE, _POINTS = 2, 4, 9
_CORNERS = (ops.less, ops.less_equal, ops.absolute, ops.sign, ops.floor, ops.minimum, ops.maximum)


def polynomial_outcomes(terms: Sequence[Term], models: Sequence[Model]) -> set[Expr]:
    """Return such outcomes of `terms`, which come in the order of drawing."""
    stages = [stage for model in models for stage in model.stages]
    if any(isinstance(stage, OpaqueLikelihood | OpaqueStatistic | Ranks) for stage in stages):
        return set()
    splined = {symbol for model in models for basis in model.bases for symbol in basis.of.symbols}
    statements = [statement for stage in stages for statement in statements_of(stage)]
    found: set[Expr] = set()
    for y in (y for term in reversed(terms) for y in outcomes(term)):
        tried = found | {y}
        # A later outcome of any other kind would make the expectation given y no polynomial.
        normal = y not in splined and all(
            _is_normal(term, tried) for term in terms if y in term.loglik.symbols
        )
        if normal and all(
            y not in statement.condition.symbols
            and _within_degree(expr, tried, _LAW_DEGREE if statement.law else _OTHER_DEGREE)
            for statement in statements
            for expr in statement.exprs
        ):
            found.add(y)
    return found


def has_corner(exprs: Sequence[Expr], symbols: set[Expr]) -> bool:
    """Say whether some expression may jump or bend sharply as one of the symbols moves."""
    return any(node.op in _CORNERS and not symbols.isdisjoint(node.symbols) for node in postorder(exprs))


def _is_normal(term: Term, among: Collection[Expr]) -> bool:
    return (
        term.law is not None and isinstance(term.law.distribution, Normal) and term.law.observed[0] in among
    )


def _within_degree(expr: Expr, symbols: set[Expr], degree: int) -> bool:
    if has_corner([expr], symbols):
        return False
    ordered = sorted(symbols, key=lambda symbol: symbol.name)
    direction = [parameter(f"`direction {place}") for place in range(len(ordered))]
    for _ in range(degree):
        expr = ops.total(step * slope for step, slope in zip(direction, gradient(expr, ordered)))
    return symbols.isdisjoint(expr.symbols)


def hermite_blocks(
    law: Normal, symbol: Expr, values: Values, rows: int
) -> Iterator[tuple[Indices, dict[Expr, Array], Array]]:
    """Yield what `weighted_blocks` would for this one law."""
    roots, masses = np.polynomial.hermite_e.hermegauss(_POINTS)
    origins = np.arange(rows).repeat(_POINTS)
    found = rows_of(values, origins)
    mean, sd = evaluate([law.loc, law.scale], found)
    yield origins, found | {symbol: mean + sd * np.tile(roots, rows)}, np.tile(masses / masses.sum(), rows)
