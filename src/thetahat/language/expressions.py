"""Syntax trees to graph expressions and distributions."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

from thetahat.distributions import registry, special
from thetahat.distributions.base import Distribution
from thetahat.errors import DataError
from thetahat.graph import CONSTANT, INF, ONE, ZERO, Expr, constant, ops
from thetahat.language.columns import Coded, Columns
from thetahat.language.limits import MAX_NESTED_LAWS
from thetahat.language.model import Law, Levels
from thetahat.language.tree import AND, COMPARISON, INTERACTION, OR, PRODUCT, SUM, Node
from thetahat.language.vocabulary import FUNCTIONS, LAW_FUNCTIONS, MISPLACED, OPERATORS, SPELLINGS
from thetahat.messages import listing, suggestion

CONSTANTS = {"PI": constant(math.pi), "INF": INF, "True": ONE, "False": ZERO}

_KEEP_CLASSES = ("Mixture", "ZeroInflated", "Hurdle", "Censored")  # their outcome is the inner law's
_SHORT_CHAIN = 16  # longer ones become balanced trees


@dataclass(frozen=True)
class Classes:
    """The outcomes of a categorical or ordered law, and the `levels` that the text gave them."""

    count: int
    ordered: bool
    levels: Levels | None


@dataclass(frozen=True, eq=False)
class LawValue:
    """A distribution as a value. `size` counts the distributions in it, itself included."""

    distribution: Distribution
    classes: Classes | None
    size: int


Value: TypeAlias = "Expr | Coded | str | LawValue | list[Value]"


class Evaluator:
    """Gives a tree its value. `resolve` gives names theirs, and `forms` handle calls such as `linear`.

    `mentions` collects the laws that `logpdf` and its kin evaluate. Levels are those that occur where
    `condition` holds.
    """

    def __init__(self, resolve: Callable[[Node], Value], columns: Columns) -> None:
        self.resolve, self.columns = resolve, columns
        self.forms: dict[str, Callable[[Node], Expr]] = {}
        self.mentions: list[Law] = []
        self.condition = ONE

    def value(self, node: Node) -> Value:
        match node.kind:
            case "number":
                return constant(float(node.value))
            case "text":
                return node.value
            case "name":
                return self.resolve(node)
            case "call":
                return self._call(node)
            case "chain":
                return self._comparison(node) if node.precedence == COMPARISON else self._arithmetic(node)
            case "prefix":
                operand = self.number(node.args[0])
                return ~operand if node.value == "not" else -operand if node.value == "-" else operand
        items = [self.value(arg) for arg in node.args]
        if any(isinstance(cell, list) for item in items if isinstance(item, list) for cell in item):
            raise node.error("Lists go only two deep, as the rows of a matrix.")
        return items

    def number(self, node: Node) -> Expr:
        return self.as_number(self.value(node), node)

    def as_number(self, value: Value, node: Node) -> Expr:
        if isinstance(value, Expr):
            return value
        if isinstance(value, Coded):
            if value.numbers:
                return ops.select(value.position, *value.numbers)
            problem = self.columns.stray_cell(value) or (
                f"it holds {listing(value.levels)}. Compare it with one of them, as in "
                f'({value.name} == "{value.levels[-1]}"), or put a covariate in linear(...)'
            )
            raise node.error(f"Column '{value.name}' is text, but is used as a number: {problem}.", DataError)
        if isinstance(value, str):
            raise node.error("A text can only be compared with a text column. A name goes in backticks.")
        if isinstance(value, LawValue):
            raise node.error("A distribution is not a number. Use it after `~`, or in logpdf(D, x).")
        raise node.error("Expected one number here, not a list.")

    def literal(self, node: Node) -> Any:
        """Return an option's Python value: a number, a text, True, False, None, or a list of them."""
        if node.kind == "name" and node.value in ("True", "False", "None"):
            return {"True": True, "False": False}.get(node.value)
        return _plain(self.value(node), node)

    def levels(self, node: Node) -> Levels:
        levels = self.literal(node)
        flat = isinstance(levels, list) and all(isinstance(level, Hashable) for level in levels)
        if not flat or not levels or len(set(levels)) < len(levels):
            raise node.error('`levels` takes a list of different texts or numbers, such as ["low", "high"].')
        return tuple(levels)

    def _arithmetic(self, node: Node) -> Expr:
        if node.precedence == INTERACTION:
            raise node.error("`:` makes an interaction, and only in linear(...). Write `*` to multiply.")
        first, *rest = [self.number(arg) for arg in node.args]
        pairs = list(zip(node.operators, rest))
        if len(pairs) > _SHORT_CHAIN:
            if node.precedence == SUM:
                return ops.total([first, *(term if sign == "+" else -term for sign, term in pairs)])
            if node.precedence in (AND, OR):
                return _balanced(OPERATORS[node.operators[0]], [first, *rest])
            if node.precedence == PRODUCT and set(node.operators) <= {"*", "/"}:
                return _balanced(ops.multiply, [first, *(x if by == "*" else 1 / x for by, x in pairs)])
        return reduce(lambda left, pair: OPERATORS[pair[0]](left, pair[1]), pairs, first)

    def _comparison(self, node: Node) -> Expr:
        sides = [(self.value(arg), arg) for arg in node.args]
        texts = [value.levels for value, _ in sides if isinstance(value, Coded) and not value.numbers]
        for value, arg in sides:
            if isinstance(value, Expr) and arg.kind == "name" and any(arg.value in each for each in texts):
                raise arg.error(f'A text goes in quotes: write "{arg.value}".')
        links = []
        for operator, left, right in zip(node.operators, sides, sides[1:]):
            a, b = self._comparable(operator, *left, right[0]), self._comparable(operator, *right, left[0])
            if isinstance(left[0], Coded) and isinstance(right[0], Coded) and _is_text(left[0], right[0]):
                if operator not in ("==", "!=") and left[0].levels != right[0].levels:
                    raise node.error("These columns have different levels, so they have no common order.")
                b = right[0].among(left[0].levels, otherwise=-1)
            links.append(OPERATORS[operator](a, b))
        return _balanced(ops.both, links)

    def _comparable(self, operator: str, value: Value, node: Node, other: Value) -> Expr:
        """Return one side of a comparison: a position where both sides are text, and else a number."""
        if isinstance(value, Coded) and (isinstance(other, str) or _is_text(value, other)):
            if operator not in ("==", "!=") and not value.own_order:
                raise node.error(f"'{value.name}' is plain text, which has no order. Use `==` or `!=`.")
            return value.position
        if isinstance(value, str) and isinstance(other, Coded):
            if value not in other.levels:
                near = suggestion(value, map(str, other.levels))
                raise node.error(
                    f"'{other.name}' never is {value!r}: it holds {listing(other.levels)}.{near}"
                )
            return constant(other.levels.index(value))
        if isinstance(value, str) and isinstance(other, Expr):
            raise node.error("This text is compared with a number, or with a name that is not a column.")
        return self.as_number(value, node)

    def _call(self, node: Node) -> Value:
        name = node.value.removeprefix("np.")
        if name in self.forms:
            return self.forms[name](node)
        if name in FUNCTIONS or name == "binormcdf":
            function, names = FUNCTIONS.get(name) or (special.binormcdf, ("a", "b", "rho"))
            return function(*[self.number(arg) for arg in node.arguments(*names).values()])
        if name in LAW_FUNCTIONS:
            family, observed = node.arguments("D", "x").values()
            if observed.kind == "call" and registry.lookup(observed.value):
                raise node.error(f"The distribution comes first: {name}({observed.source}, {family.source}).")
            law = self.law(self.family(family), self.value(observed), observed)
            if len(law.observed) > 1 and "pdf" not in name:
                raise node.error(f"{name} needs a distribution of one variable.")
            self.mentions.append(law)
            with node.blamed():
                return LAW_FUNCTIONS[name](law.distribution, *law.observed)
        if (constructor := registry.lookup(name)) is not None:
            return self._construct(constructor, node)
        if name in MISPLACED:
            raise node.error(f"{name}(...) {MISPLACED[name]}.")
        known = [*FUNCTIONS, "binormcdf", *LAW_FUNCTIONS, *MISPLACED, *registry.names()]
        advice = f" Write {SPELLINGS[name]}." if name in SPELLINGS else suggestion(name, known)
        if len(name) == 1 and name not in SPELLINGS:
            advice = f" To multiply, write {name}*(...)."
        raise node.error(f"There is no distribution or function '{node.value}'.{advice}")

    def family(self, node: Node) -> LawValue:
        if node.kind == "name" and registry.lookup(node.value):
            raise node.error(f"{node.value} needs its arguments, in brackets.")
        value = self.value(node) if node.kind in ("call", "name") and not node.calls("C") else None
        if node.kind == "chain" and any(part.calls(*registry.names()) for part in node.walk()):
            raise node.error(
                "Distributions take no arithmetic. Write Mixture([D1, D2], [w, 1 - w]), Sum(D1, D2) "
                "or Shifted(D, by)."
            )
        if not isinstance(value, LawValue):
            raise node.error("Expected a distribution. A regression is y ~ Normal(linear(x + z), s).")
        return value

    def _construct(self, constructor: Callable[..., Distribution], node: Node) -> LawValue:
        inner: list[LawValue] = []

        def unwrap(value: Value, place: Node) -> object:
            if isinstance(value, list):
                return [unwrap(item, place) for item in value]
            if isinstance(value, LawValue):
                inner.append(value)
                return value.distribution
            return self.as_number(value, place)

        args, keywords, levels = [], {}, None
        for arg in node.args:
            if arg.kind != "keyword":
                args.append(unwrap(self.value(arg), arg))
            elif arg.value == "levels":
                levels = self.levels(arg.args[0])
            else:
                keywords[arg.value] = unwrap(self.value(arg.args[0]), arg.args[0])
        if (size := 1 + sum(family.size for family in inner)) > MAX_NESTED_LAWS:
            raise node.error(f"This is built from more than {MAX_NESTED_LAWS} distributions, the limit.")
        with node.blamed():
            distribution = constructor(*args, **keywords)
        return LawValue(distribution, _classes(distribution, levels, inner, node), size)

    def law(self, family: LawValue, value: Value, node: Node) -> Law:
        """Apply a distribution to the `value` of `node`, coding a categorical outcome by its levels."""
        distribution = family.distribution
        values = value if isinstance(value, list) else [value]
        nodes = node.args if node.kind in ("tuple", "list") else [node] * len(values)
        if len(values) != distribution.dimension:
            wanted = "one value" if distribution.dimension == 1 else f"{distribution.dimension} values"
            raise node.error(f"{distribution.name} describes {wanted} in each row, not {len(values)}.")
        names = tuple(part.value if part.kind == "name" else part.source for part in nodes)
        if family.classes is None:
            return Law(distribution, tuple(map(self.as_number, values, nodes)), names)
        position, levels = self._outcome(family.classes, values[0], nodes[0])
        return Law(distribution, (position,), names, levels)

    def _outcome(self, classes: Classes, value: Value, node: Node) -> tuple[Expr, Levels]:
        levels = classes.levels
        if isinstance(value, str) or (isinstance(value, Expr) and value.op is CONSTANT):
            if (level := _plain(value, node)) not in (levels or ()):
                raise node.error("A fixed outcome must be one of those that the law lists in levels=[...].")
            return constant((levels or ()).index(level)), levels or ()
        variable = value if isinstance(value, Coded) else self.as_number(value, node)
        if levels is None and isinstance(variable, Coded):
            if classes.ordered and not (variable.own_order or variable.numbers):
                raise node.error(
                    f"'{variable.name}' is plain text, so its order is not known. Give levels=[...], with "
                    f"{listing(variable.levels)} from the lowest to the highest."
                )
            if stray := self.columns.stray_cell(variable):
                message = f"Column '{variable.name}' is text: {stray}. If that is meant, give levels=[...]."
                raise node.error(message, DataError)
        elif levels is None and isinstance(variable, Expr) and variable.name in self.columns.to_draw:
            levels = tuple(range(classes.count))
        coded = self.columns.factor(variable, node, levels, self.condition)
        if len(coded.levels) != classes.count:
            raise node.error(
                f"The distribution has {classes.count} classes, but '{node.source}' has {len(coded.levels)}: "
                f"{listing(coded.levels)}. Give a logit for each class, or a cut point between each two; "
                "a class that never occurs can be named in levels=[...].",
                DataError,
            )
        return coded.position, coded.levels


def _classes(law: Distribution, levels: Levels | None, inner: list[LawValue], node: Node) -> Classes | None:
    count = getattr(law, "classes", None)
    if count and not inner:
        if levels is not None and len(levels) != count:
            raise node.error(f"This has {count} classes, but {len(levels)} levels are given.")
        return Classes(count, getattr(law, "ordered", False), levels)
    if levels is not None:
        raise node.error(f"{node.value} takes no `levels`.")
    found = {family.classes for family in inner}
    if found <= {None}:
        return None
    if node.value not in _KEEP_CLASSES or len(found) > 1:
        raise node.error(
            f"{node.value} cannot combine these: a categorical outcome needs one set of classes."
        )
    return found.pop()


def _is_text(*values: Value) -> bool:
    return all(isinstance(value, Coded) and not value.numbers for value in values)


def _plain(value: Value, node: Node) -> Any:
    if isinstance(value, list):
        return [_plain(item, node) for item in value]
    if isinstance(value, str):
        return value
    if not isinstance(value, Expr) or value.op is not CONSTANT:
        raise node.error("This must be a fixed number, or a text in quotes.")
    return int(value.payload) if value.payload.is_integer() else value.payload


def _balanced(combine: Callable[[Expr, Expr], Expr], items: Sequence[Expr]) -> Expr:
    half = len(items) // 2
    return combine(_balanced(combine, items[:half]), _balanced(combine, items[half:])) if half else items[0]
