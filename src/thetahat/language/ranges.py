"""Ranges and orders of parameters, such as `0 < w < 1`, as linear constraints."""

import math
from collections.abc import Iterator

from thetahat.graph import CONSTANT, PARAMETER, Expr, ops, parameter, postorder
from thetahat.language.expressions import Evaluator, Value
from thetahat.language.model import Constraint
from thetahat.language.scope import Scope
from thetahat.language.tree import Node
from thetahat.messages import suggestion


def read_range(node: Node, scope: Scope) -> Iterator[Constraint]:
    """Yield a constraint for each link of the chain. All stages must have been read."""

    def resolve(name: Node) -> Value:
        if (symbol := parameter(name.value)) in scope.estimated:
            return symbol
        if name.value in scope.columns.names and name.value not in scope.shorthands:
            raise name.error(
                f"'{name.value}' is a column, and a range is for parameters. To choose rows, end a "
                f"statement with `if {node.source}`."
            )
        if (value := scope.lookup(name)) is None:
            near = suggestion(name.value, [symbol.name for symbol in scope.parameters])
            raise name.error(f"The model has no parameter '{name.value}'.{near}")
        return value

    evaluator = Evaluator(resolve, scope.columns)
    sides = [evaluator.number(arg) for arg in node.args]
    for place, operator in enumerate(node.operators):
        low, high = sides[place : place + 2] if "<" in operator else sides[place : place + 2][::-1]
        if _is(low, -math.inf) or _is(high, math.inf):
            continue
        slack = high - low
        if not all(map(_is_linear, postorder([slack]))):
            raise node.error("A range must be linear in the parameters and free of data, as in a + 2*b < 1.")
        if low is high or slack.symbols <= set(scope.given):
            raise node.error("This range restricts no parameter that the model estimates.")
        yield Constraint(slack, f"{node.args[place].source} {operator} {node.args[place + 1].source}")


def _is(expr: Expr, value: float) -> bool:
    return expr.op is CONSTANT and expr.payload == value


def _is_linear(node: Expr) -> bool:
    if node.op is ops.multiply:
        return any(arg.op is CONSTANT for arg in node.args)
    if node.op is ops.divide:
        return node.args[1].op is CONSTANT and node.args[1].payload != 0
    if node.op is CONSTANT:
        return math.isfinite(node.payload)
    return node.op in (PARAMETER, ops.add, ops.subtract, ops.negative)
