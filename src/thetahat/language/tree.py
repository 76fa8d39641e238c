"""The syntax tree of an expression or a formula, and its text in a standard form."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from thetahat.errors import ModelError
from thetahat.language.tokens import Text

OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, INTERACTION, POWER, ATOM = range(1, 11)
PRECEDENCE = {
    "or": OR,
    "and": AND,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), COMPARISON),
    **dict.fromkeys(("+", "-"), SUM),
    **dict.fromkeys(("*", "/", "//", "%"), PRODUCT),
    ":": INTERACTION,
    **dict.fromkeys(("**", "^"), POWER),
}


@dataclass(slots=True, eq=False)
class Node:
    """`kind` is "number", "text", "name", "call", "keyword", "list", "tuple", "prefix" or "chain".

    A chain is a whole run of `operators` of one precedence, so that a long sum is not a deep tree.
    """

    text: Text
    start: int
    end: int
    kind: str
    value: str = ""
    args: tuple[Node, ...] = ()
    operators: tuple[str, ...] = ()
    precedence: int = ATOM
    depth: int = 0

    @property
    def source(self) -> str:
        return self.text.content[self.start : self.end]

    def calls(self, *names: str) -> bool:
        return self.kind == "call" and self.value in names

    def walk(self) -> Iterator[Node]:
        """Yield this node and all beneath it, from left to right."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack.extend(reversed(node.args))

    def error(self, message: str, kind: type[ValueError] = ModelError) -> ValueError:
        return self.text.error(self.start, self.end, message, kind)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Add this place to the errors of code that knows nothing of the text."""
        try:
            yield
        except ModelError as error:
            raise self.error(str(error)) from None

    def arguments(self, *names: str, required: int | None = None) -> dict[str, Node]:
        """Return a call's arguments by their `names`, of which the first `required` (or all) are needed."""
        usage = f"Write {self.value}({', '.join(names)})."
        found: dict[str, Node] = {}
        for place, arg in enumerate(self.args):
            if place >= len(names):
                raise arg.error(f"{self.value} has too many arguments. {usage}")
            name, value = (arg.value, arg.args[0]) if arg.kind == "keyword" else (names[place], arg)
            if name not in names or name in found:
                raise arg.error(f"{self.value} cannot take '{name}' here. {usage}")
            found[name] = value
        for name in names[:required]:
            if name not in found:
                raise self.error(f"{self.value} lacks its argument '{name}'. {usage}")
        return {name: found[name] for name in names if name in found}


def spell(node: Node, atom: Callable[[Node], str] | None = None) -> str:
    """Return the text as Python would print it, which is how formulaic names columns.

    `atom`, if given, spells whatever stands between the operators.
    """

    def operand(arg: Node, least: int) -> str:
        return spell(arg, atom) if arg.precedence >= least else f"({spell(arg, atom)})"

    if node.kind == "prefix":
        return ("not " if node.value == "not" else node.value) + operand(node.args[0], node.precedence)
    if node.kind == "chain":
        first = operand(node.args[0], node.precedence + (node.precedence not in (SUM, PRODUCT)))
        rest = [operand(arg, node.precedence + (node.precedence != POWER)) for arg in node.args[1:]]
        return first + "".join(f" {operator} {text}" for operator, text in zip(node.operators, rest))
    if atom is not None:
        return atom(node)
    inner = ", ".join([spell(arg) for arg in node.args])
    match node.kind:
        case "number":
            digits = node.value.replace("_", "")
            return digits if digits.isdigit() else repr(float(digits))
        case "text":
            return repr(node.value)
        case "name":
            return node.value if node.value.isidentifier() or "`" not in node.source else f"`{node.value}`"
        case "keyword":
            return f"{node.value}={inner}"
        case "list":
            return f"[{inner}]"
    return f"{node.value}({inner})"
