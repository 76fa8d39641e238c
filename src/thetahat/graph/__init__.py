"""Expression graphs: nodes, operations, stable rewrites and exact derivatives. Knows no statistics."""

from thetahat.graph import ops, rewrites
from thetahat.graph.derivatives import derivative, directional, gradient, hessian
from thetahat.graph.expr import (
    COLUMN,
    CONSTANT,
    INF,
    ONE,
    PARAMETER,
    ZERO,
    Expr,
    Op,
    Operand,
    as_expr,
    column,
    constant,
    parameter,
    parameters_in,
    postorder,
    substitute,
    symbols_of,
)
from thetahat.graph.interpreter import Values, evaluate, rows_of, truths

__all__ = [
    "COLUMN",
    "CONSTANT",
    "INF",
    "ONE",
    "PARAMETER",
    "ZERO",
    "Expr",
    "Op",
    "Operand",
    "Values",
    "as_expr",
    "column",
    "constant",
    "derivative",
    "directional",
    "evaluate",
    "gradient",
    "hessian",
    "ops",
    "parameter",
    "parameters_in",
    "postorder",
    "rewrites",
    "rows_of",
    "substitute",
    "symbols_of",
    "truths",
]
