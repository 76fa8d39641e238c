"""`linear(formula)` as a plain graph: a sum of coefficients times data, with one `select` for a factor."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import product

from thetahat.graph import ONE, ZERO, Expr, ops, parameter
from thetahat.language.limits import MAX_PARAMETERS
from thetahat.language.parser import Statement
from thetahat.language.scope import Scope
from thetahat.language.terms import Formula
from thetahat.language.tree import SUM, Node
from thetahat.language.variables import Coding, read_data, read_variable

_ORDERED = ("OrderedLogit", "OrderedProbit")


def expand_linear(node: Node, scope: Scope, prefix: str, *, ordered: bool) -> Expr:
    """Return the predictor. In an `ordered` model the cut points stand in for the intercept."""
    formula = Formula(node.arguments("formula")["formula"])
    formula.intercept |= ordered
    variables = {name: read_variable(name, part, scope) for name, part in formula.variables.items()}
    coefficients = []

    def coefficient(name: str) -> Expr:
        coefficients.append(scope.add_coefficient(prefix + name, node))
        return coefficients[-1]

    parts = [coefficient("Intercept")] if formula.intercept and not ordered else []
    for term in formula.terms({name for name, variable in variables.items() if variable.reduced}):
        codings = [(reduced and variables[name].reduced) or variables[name].full for name, reduced in term]
        if math.prod(len(coding.columns) for coding in codings) > MAX_PARAMETERS:
            name = ":".join(name for name, _ in term)
            raise node.error(f"'{name}' has more than {MAX_PARAMETERS:,} coefficients, which is the limit.")
        parts.extend(_term(codings, coefficient))
    if parameter("Intercept") in set(scope.given) & set(coefficients) and set(coefficients) - set(
        scope.given
    ):
        raise node.error(
            "The plug-in has an 'Intercept' too, which would be taken for this formula's. Give these "
            "coefficients a prefix, as in eta = linear(...)."
        )
    parts.extend(scope.evaluator.as_number(read_data(offset, scope), offset) for offset in formula.offsets)
    return ops.total(parts)


def _term(codings: Sequence[Coding], coefficient: Callable[[str], Expr]) -> Iterator[Expr]:
    """Yield a product for each combination of numeric columns; its factors share one combined position."""
    strides, cells, position = [], 1, ZERO
    for coding in codings:
        strides.append(cells)
        if coding.factor is not None:
            position += coding.factor.position * cells
            cells *= len(coding.factor.levels)
    choices: dict[Expr, dict[int, Expr]] = {}
    # The first variable changes fastest, as in formulaic.
    for backwards in product(*(coding.columns for coding in reversed(codings))):
        names = backwards[::-1]
        picked = [coding.columns[name] for coding, name in zip(codings, names)]
        data = reduce(ops.multiply, [part for part in picked if isinstance(part, Expr)], ONE)
        cell = sum(part * stride for part, stride in zip(picked, strides) if isinstance(part, int))
        cell_choices = choices.setdefault(data, {})
        # Two combinations give one product where, say, a factor is crossed with itself under another name.
        cell_choices[cell] = cell_choices.get(cell, ZERO) + coefficient(":".join(names))
    for data, found in choices.items():
        yield ops.select(position, *[found.get(cell, ZERO) for cell in range(cells)]) * data


def ordered_predictors(statements: Sequence[Statement]) -> set[Node]:
    """Return the `linear` calls that add to the `eta` of an ordered model, directly or through shorthands."""
    definitions = {statement.left.value: statement.right for statement in statements if statement.kind == "="}
    stack = [
        arg.args[0] if arg.kind == "keyword" else arg
        for statement in statements
        for node in statement.right.walk()
        if node.calls(*_ORDERED)
        for place, arg in enumerate(node.args)
        if (arg.value == "eta" if arg.kind == "keyword" else place == 0)
    ]
    found = set()
    while stack:
        node = stack.pop()
        if node.calls("linear"):
            found.add(node)
        elif node.kind == "name" and node.value in definitions:
            stack.append(definitions.pop(node.value))
        elif node.kind == "prefix" or node.precedence == SUM:
            stack.extend(node.args)
        elif set(node.operators) == {"/"}:
            stack.append(node.args[0])
    return found
