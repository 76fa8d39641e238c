"""Expressions and hypotheses about a model that has been read."""

from collections.abc import Sequence

from thetahat.errors import ModelError
from thetahat.graph import Expr
from thetahat.language.columns import Coded, Columns
from thetahat.language.expressions import CONSTANTS, Evaluator, Value
from thetahat.language.model import Model, Ranks
from thetahat.language.parser import parse_expressions
from thetahat.language.tokens import Text
from thetahat.language.tree import AND, Node
from thetahat.messages import listing, suggestion


def read_expression(text: str, model: Model) -> Expr:
    """Return an expression in the model's parameters, shorthands and columns, which win in that order."""
    nodes = _parse(text, model)
    if len(nodes) != 1:
        raise ModelError(f"Expected one expression, but {text!r} has {len(nodes)}.")
    return _evaluator(model).number(nodes[0])


def read_hypotheses(text: str | Sequence[str], model: Model) -> list[Expr]:
    """Return expressions that are all 0 under a null such as "a == b == 0; c == 2*d"."""
    evaluator = _evaluator(model)
    nodes = [node for part in ([text] if isinstance(text, str) else text) for node in _parse(part, model)]
    differences = []
    for node in (part for whole in nodes for part in (whole.args if whole.precedence == AND else [whole])):
        if set(node.operators) != {"=="}:
            raise node.error("A hypothesis is an equality, such as b == 0.")
        sides = [evaluator.number(arg) for arg in node.args]
        # Comparing with a fixed end keeps `a == b == 0` as two plain values.
        pivot = sides.pop(0 if not sides[0].symbols else -1)
        for side in sides:
            differences.append(difference := side - pivot)
            if difference.varies:
                raise node.error("A hypothesis is about parameters, but this one depends on the data.")
            if side is pivot or not difference.symbols:
                raise node.error("This hypothesis restricts no parameter.")
    if not differences:
        raise ModelError("The hypothesis is empty. Write an equality, such as b == 0.")
    return differences


def _parse(text: object, model: Model) -> list[Node]:
    if not isinstance(text, str):
        raise ModelError(f"Expected a text, not {type(text).__name__}.")
    names = (symbol.name for symbol in model.parameters)
    return parse_expressions(Text(text), [name for name in names if name in text and set(name) & set("([:")])


def _evaluator(model: Model) -> Evaluator:
    known: dict[str, Value] = dict(CONSTANTS)
    # Backwards, so that a column's own symbol wins over those that code it as a factor.
    for symbol, source in reversed(list(model.sources.items())):
        if source.part is None:
            known[source.name] = (
                symbol if source.levels is None else Coded(symbol, source.levels, source.name)
            )
    known.update({stage.margin.name: stage.margin for stage in model.stages if isinstance(stage, Ranks)})
    known.update(model.shorthands)
    known.update({symbol.name: symbol for symbol in model.parameters})

    def resolve(node: Node) -> Value:
        if node.value not in known:
            names = [symbol.name for symbol in model.parameters]
            advice = suggestion(node.value, known) or f" Its parameters are {listing(names)}."
            raise node.error(f"The model has no '{node.value}'.{advice}")
        return known[node.value]

    return Evaluator(resolve, Columns(None))
