"""The variables of a formula: numbers, factors with their contrasts, and splines."""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import DataError, ModelError
from thetahat.graph import Expr, ops, parameters_in
from thetahat.language.columns import Coded
from thetahat.language.expressions import Evaluator
from thetahat.language.limits import MAX_DENSE_COLUMNS, MAX_PARAMETERS
from thetahat.language.model import Basis
from thetahat.language.scope import Scope
from thetahat.language.tree import Node, spell
from thetahat.language.vocabulary import RESCALINGS, TRANSFORMS
from thetahat.messages import listing

_TREATMENTS = {"contr.treatment": "base", "Treatment": "reference", "contr.SAS": "base"}
_CONTRASTS = ("contr.sum", "contr.helmert", "contr.diff", "contr.poly", "Sum", "Helmert", "Diff", "Poly")


@dataclass(frozen=True)
class Coding:
    """A variable's columns by name: expressions, or for indicators the positions in `factor` they mark."""

    columns: dict[str, Expr] | dict[str, int]
    factor: Coded | None = None


@dataclass(frozen=True)
class Variable:
    """If its `full` columns add up to a constant, it has a `reduced` coding for use beside one."""

    full: Coding
    reduced: Coding | None = None


def read_variable(name: str, node: Node, scope: Scope) -> Variable:
    if node.calls("C"):
        args = node.arguments("data", "contrasts", "levels", required=1)
        return _factor(name, read_data(args["data"], scope), args, scope.evaluator)
    if node.calls(*TRANSFORMS):
        columns = _transformed(name, node, scope)
        whole = _spans_constant(node, scope.evaluator)
        return Variable(Coding(columns), Coding(dict(list(columns.items())[1:])) if whole else None)
    value = read_data(node, scope)
    if isinstance(value, Expr):
        return Variable(Coding({name: value}))
    if stray := scope.columns.stray_cell(value):
        message = (
            f"Column '{value.name}' is text: {stray}. Correct it, or write C({node.source}) for a factor."
        )
        raise node.error(message, DataError)
    return _factor(name, value, {"data": node}, scope.evaluator)


def read_data(node: Node, scope: Scope) -> Expr | Coded:
    def rescaled(call: Node) -> Expr:
        return next(iter(_transformed(spell(call), call, scope).values()))

    scope.require_known(node, "in a formula")
    outside, scope.evaluator.forms = scope.evaluator.forms, dict.fromkeys(RESCALINGS, rescaled)
    value = scope.evaluator.value(node)
    scope.evaluator.forms = outside
    if isinstance(value, Coded):
        return value
    expr = scope.evaluator.as_number(value, node)
    if estimates := sorted(symbol.name for symbol in parameters_in(expr)):
        message = f"A formula takes data alone, but this depends on {listing(estimates)}."
        raise node.error(f"{message} Add it outside, as in linear(...) + b * {node.source}.")
    if not expr.varies:
        raise node.error("A formula's variable must depend on a column.")
    return expr


def _factor(name: str, value: Expr | Coded, args: dict[str, Node], evaluator: Evaluator) -> Variable:
    node = args["data"]
    given = evaluator.levels(args["levels"]) if "levels" in args else None
    factor = evaluator.columns.factor(value, node, given, evaluator.condition)
    if not 2 <= len(factor.levels) <= MAX_PARAMETERS:
        message = f"A factor needs from 2 to {MAX_PARAMETERS:,} levels, but '{node.source}' has"
        raise node.error(f"{message} {len(factor.levels):,}: {listing(factor.levels)}.", DataError)
    labels = [_label(level) for level in factor.levels]
    full = Coding({f"{name}[{label}]": place for place, label in enumerate(labels)}, factor)
    contrasts = args.get("contrasts")
    if contrasts is not None and contrasts.value not in _TREATMENTS:
        return Variable(full, _contrasts(name, factor, contrasts, evaluator))
    base = 0 if contrasts is None else _reference(factor, contrasts, evaluator)
    reduced = {f"{name}[T.{label}]": place for place, label in enumerate(labels) if place != base}
    return Variable(full, Coding(reduced, factor))


def _label(level: Hashable) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _reference(factor: Coded, node: Node, evaluator: Evaluator) -> int:
    for arg in node.arguments(_TREATMENTS[node.value], required=0).values():
        if (level := evaluator.literal(arg)) not in factor.levels:
            raise arg.error(f"'{factor.name}' has no level {level!r}: it holds {listing(factor.levels)}.")
        return factor.levels.index(level)
    return len(factor.levels) - 1 if node.value == "contr.SAS" else 0


def _options(args: tuple[Node, ...], evaluator: Evaluator) -> tuple[list[Any], dict[str, Any]]:
    positional = [evaluator.literal(arg) for arg in args if arg.kind != "keyword"]
    return positional, {arg.value: evaluator.literal(arg.args[0]) for arg in args if arg.kind == "keyword"}


def _from_formulaic(name: str) -> Callable[..., Any]:
    from formulaic import transforms  # type: ignore[import-untyped, unused-ignore]

    owner, _, attribute = name.partition(".")
    found: Any = transforms.TRANSFORMS[owner]
    function: Callable[..., Any] = getattr(found, attribute) if attribute else found
    return function


def _contrasts(name: str, factor: Coded, node: Node, evaluator: Evaluator) -> Coding:
    if node.kind not in ("name", "call") or node.value not in _CONTRASTS:
        raise node.error(f"The contrasts must be one of {listing([*_TREATMENTS, *_CONTRASTS])}.")
    if len(factor.levels) > MAX_DENSE_COLUMNS:
        raise node.error(f"These contrasts are limited to {MAX_DENSE_COLUMNS} levels. Use the default ones.")
    positional, keywords = _options(node.args, evaluator)
    labels = [_label(level) for level in factor.levels]
    try:
        contrasts = _from_formulaic(node.value)(*positional, **keywords)
        matrix = contrasts.get_coding_matrix(labels, reduced_rank=True)
    except (TypeError, ValueError) as error:
        raise node.error(f"These contrasts cannot be made: {error}") from None
    template = contrasts.get_factor_format(labels, reduced_rank=True)
    return Coding(
        {
            template.format(name=name, field=label): ops.select(factor.position, *weights)
            for label, weights in matrix.items()
        }
    )


@dataclass(frozen=True, eq=False)
class Transform:
    """One of formulaic's transforms. Its first call settles its knots or its centre, in `state`."""

    name: str
    source: str
    options: dict[str, Any]
    state: dict[str, Any] = field(default_factory=dict)

    def columns(self, values: Array) -> dict[str, Array]:
        """Return the columns for finite values, by what their names end in."""
        try:
            with np.errstate(all="ignore"):
                result = _from_formulaic(self.name)(values, **self.options, _state=self.state)
        except (TypeError, ValueError, IndexError) as error:
            raise DataError(f"{self.source} cannot be computed: {error}") from None
        if isinstance(result, dict):
            return {f"[{key}]": np.asarray(part) for key, part in result.items()}
        if (matrix := np.asarray(result)).ndim == 1:
            return {"": matrix}
        first = 0 if self.options.get("raw") else 1
        return {f"[{place}]": part for place, part in enumerate(matrix.T, first)}

    def __call__(self, values: Array) -> Array:
        return np.array(list(self.columns(values).values())).T

    def unsettled(self) -> "Transform":
        return Transform(self.name, self.source, self.options)


def _transformed(name: str, node: Node, scope: Scope) -> dict[str, Expr]:
    evaluator, columns = scope.evaluator, scope.columns
    args = _transform_arguments(node)
    of = evaluator.as_number(read_data(data := args.pop(next(iter(args))), scope), data)
    options = {option: evaluator.literal(arg) for option, arg in args.items()}
    for option in options.keys() & {"df", "degree", "knots"}:
        size = len(options[option]) if isinstance(options[option], list) else options[option]
        if size is not None and not (isinstance(size, int) and 0 <= size <= MAX_DENSE_COLUMNS):
            raise args[option].error(
                f"'{option}' must be a whole number or a list, up to {MAX_DENSE_COLUMNS}."
            )
    transform = Transform(node.value, name, options)
    values = columns.values(of, data)
    values = values[np.isfinite(values)]
    if (distinct := len(np.unique(values))) < 2:
        raise node.error(f"'{data.source}' has too few different values for this: {distinct}.", DataError)
    try:
        parts = transform.columns(values)
    except DataError as error:
        raise node.error(str(error), ModelError) from None
    if not parts:
        raise node.error("These options give no columns.")
    # A polynomial of too high a degree would be rounding error, scaled up to look like a column.
    if distinct < len(parts) + (node.value == "poly"):
        raise node.error(f"'{data.source}' has too few different values for this: {distinct}.", DataError)
    symbols = {name + ending: columns.new_symbol(name + ending) for ending in parts}
    if not any(basis.symbols == tuple(symbols.values()) for basis in columns.bases):
        columns.bases.append(Basis(tuple(symbols.values()), of, transform))
    return symbols


def _spans_constant(node: Node, evaluator: Evaluator) -> bool:
    asked = _transform_arguments(node).get("include_intercept")
    return asked is not None and bool(evaluator.literal(asked))


def _transform_arguments(node: Node) -> dict[str, Node]:
    """Return the arguments by name, the variable first."""
    names = inspect.signature(_from_formulaic(node.value)).parameters
    return node.arguments(*(name for name in names if name[0] != "_" and name != "cyclic"), required=1)
