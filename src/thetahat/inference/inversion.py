"""The column beneath the left side of a `~` statement, given the value of that side."""

import math
from collections.abc import Callable, Mapping

from thetahat.graph import COLUMN, CONSTANT, Expr, Op, ops

# Each undoes an operation: given its result and its other argument, for the outcome on the left or right.
_INVERSES: Mapping[tuple[Op, int], Callable[..., Expr]] = {
    (ops.log, 0): ops.exp,
    (ops.exp, 0): ops.log,
    (ops.log1p, 0): ops.expm1,
    (ops.expm1, 0): ops.log1p,
    (ops.logistic, 0): ops.logit,
    (ops.norminv, 0): ops.normcdf,
    (ops.normcdf, 0): ops.norminv,
    (ops.sqrt, 0): lambda result: ops.where(result >= 0, result * result, math.nan),
    (ops.negative, 0): ops.negative,
    (ops.add, 0): ops.subtract,
    (ops.add, 1): ops.subtract,
    (ops.subtract, 0): ops.add,
    (ops.subtract, 1): lambda result, other: other - result,
    (ops.multiply, 0): ops.divide,
    (ops.multiply, 1): ops.divide,
    (ops.divide, 0): ops.multiply,
    (ops.divide, 1): lambda result, other: other / result,
}


def solved(expr: Expr, result: Expr) -> tuple[Expr, Expr] | None:
    """Return the one column in `expr` and its value given the `result`, which is NaN where it has none.

    Return None if the result does not determine a column.
    """
    while expr.op is not COLUMN:
        varying = [arg for arg in expr.args if arg.varies]
        others = [arg for arg in expr.args if not arg.varies]
        constants = [arg.payload for arg in others if arg.op is CONSTANT]
        if len(varying) == 2 and varying[0].op is ops.log and expr is ops.logit(varying[0].args[0]):
            expr, result = varying[0].args[0], ops.logistic(result)
            continue
        if len(varying) != 1:
            return None
        key = expr.op, expr.args.index(varying[0])
        if key in _INVERSES:
            result = _INVERSES[key](result, *others)
        elif key == (ops.power, 0) and constants and constants[0] % 1:  # which needs a base of at least 0
            result = ops.where(result >= 0, result ** (1 / constants[0]), math.nan)
        elif key == (ops.select, 0) and len(constants) == len(others) and _distinct(constants):
            result = _place_of(result, constants)
        else:
            return None
        expr = varying[0]
    return expr, result


def _place_of(result: Expr, codes: list[float]) -> Expr:
    """Undo a recoding of levels."""
    found = ops.total(place * ops.equal(result, code) for place, code in enumerate(codes, 1))
    return ops.where(found, found - 1, math.nan)


def _distinct(codes: list[float]) -> bool:
    numbers = [code for code in codes if not math.isnan(code)]
    return len(set(numbers)) == len(numbers)
