"""Tokens to statements, by precedence climbing. Nothing here knows the data or what a name means."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias, cast

from thetahat.language.limits import MAX_NESTING
from thetahat.language.tokens import Text, Token, tokenize
from thetahat.language.tree import ATOM, COMPARISON, NOT, OR, POWER, PRECEDENCE, SIGN, Node

Kind: TypeAlias = Literal["~", "+=", "=", ":=", "==", "range", "parameters"]

_NAMES = ("name", "quoted")
_TOO_DEEP = f"This is nested more than {MAX_NESTING} deep, which is the limit. Name its parts with `=`."
_ADVICE = {
    "if": "A condition ends a statement; inside an expression write where(condition, a, b).",
    "else": "Write where(condition, a, b).",
    "~": "A statement has one `~`, and a formula in linear(...) has no left side.",
    "=": "Write `==` to compare, or one name on the left to define it.",
    "[": "Indexing is not supported; a name such as `C(g)[T.b]` goes in backticks.",
    ",": "Several outcomes go in brackets, as in (x, y) ~ ...; statements are separated by `;`.",
    "in": "Write (g == 1 or g == 2).",
}


@dataclass(frozen=True, eq=False)
class Statement:
    """`left`, then `kind` as an operator, then `right`; a range and `parameters` have only one part.

    `whole` spans the statement, for its text and for errors.
    """

    kind: Kind
    whole: Node
    left: Node
    right: Node
    condition: Node | None = None


@lru_cache(maxsize=64)
def parse_statements(text: Text) -> tuple[Statement, ...]:
    parser = _Parser(text, tokenize(text))
    statements = []
    while parser.advance_past(";"):
        statements.append(parser.statement())
        parser.require(";", "end")
    return tuple(statements)


def parse_expressions(text: Text, verbatim: Sequence[str]) -> list[Node]:
    """Return the expressions between commas, semicolons and new lines. A loose `=` is read as `==`."""
    tokens, depth = [], 0
    for token in tokenize(text, verbatim):
        depth += (token.kind == "(") - (token.kind == ")")
        tokens.append(token._replace(kind="==", value="==") if token.kind == "=" and not depth else token)
    parser = _Parser(text, tokens)
    nodes = []
    while parser.advance_past(";", ","):
        nodes.append(parser.expression())
        parser.require(";", ",", "end")
    return nodes


class _Parser:
    def __init__(self, text: Text, tokens: list[Token]) -> None:
        self.text, self.tokens = text, tokens
        self.place = self.depth = 0

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.place + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        self.place += 1
        return self.tokens[self.place - 1]

    def accept(self, kind: str) -> bool:
        found = self.peek().kind == kind
        self.place += found
        return found

    def advance_past(self, *separators: str) -> bool:
        """Skip separators, and say whether any text is left."""
        while self.peek().kind in separators:
            self.place += 1
        return self.peek().kind != "end"

    def operator(self) -> str:
        """Return the next token as an operator: words are operators only where one can stand."""
        token = self.tokens[self.place]
        return token.value if token.kind == "name" else token.kind

    def require(self, *kinds: str) -> None:
        if (token := self.peek()).kind not in kinds:
            advice = "Is an operator or a comma missing? A name with spaces goes in backticks."
            advice = _ADVICE.get(self.operator(), advice)
            raise self.text.error(token.start, token.end, f"Unexpected {token.value!r}. {advice}")

    def node(
        self,
        start: int,
        kind: str,
        value: str = "",
        args: Sequence[Node] = (),
        operators: Sequence[str] = (),
        precedence: int = ATOM,
    ) -> Node:
        end = self.tokens[self.place - 1].end
        depth = 1 + max([arg.depth for arg in args], default=0)
        if depth > MAX_NESTING:
            raise self.text.error(start, end, _TOO_DEEP)
        return Node(self.text, start, end, kind, value, tuple(args), tuple(operators), precedence, depth)

    def statement(self) -> Statement:
        first, second, third = self.peek(), self.peek(1), self.peek(2)
        if first[:2] == ("name", "parameters") and second.kind in _NAMES:
            return self.declaration()
        arrow = self.text.content.startswith("<-", second.start) and first.kind in _NAMES
        if arrow and not (self.peek(3).kind == "number" and self.peek(3).start == third.end):
            message = "Write `=` to define a name, or `< -` with a space to compare."
            raise self.text.error(second.start, third.end, message)
        if (second.kind, third.kind) == ("-", "=") and first.value == "loglik":
            raise self.text.error(second.start, third.end, "There is no `-=`. Write loglik += -(...).")
        left = right = self.expression()
        kind = self.peek().kind
        if kind in ("~", "+=", "=", ":="):
            self.take()
            right = self.expression()
        condition = None
        if self.operator() == "if":
            self.take()
            condition = self.expression()
        self.require(";", "end")
        return _classify(kind, self.node(first.start, "statement"), left, right, condition)

    def declaration(self) -> Statement:
        start = self.take().start
        names = [self.atom()]
        while self.accept(","):
            names.append(self.atom())
        for name in names:
            if name.kind != "name":
                raise name.error("`parameters` takes names, separated by commas.")
        whole = self.node(start, "tuple", args=names)
        return Statement("parameters", whole, whole, whole)

    def expression(self, least: int = OR) -> Node:
        """Parse as far as the operators bind at least this tightly."""
        start = self.peek().start
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.text.error(start, start, _TOO_DEEP)
        if (sign := self.operator()) in ("-", "+", "not"):
            self.take()
            level = NOT if sign == "not" else SIGN
            node = self.node(start, "prefix", sign, [self.expression(level)], precedence=level)
        else:
            node = self.atom()
        while (level := PRECEDENCE.get(self.operator(), 0)) >= least:
            args, operators = [node], []
            while PRECEDENCE.get(self.operator()) == level:
                operators.append(self.take().value)
                args.append(self.expression(level if level == POWER else level + 1))
            node = self.node(start, "chain", "", args, operators, level)
        self.depth -= 1
        return node

    def atom(self) -> Node:
        kind, value, start, end = self.take()
        if kind == "name" and self.accept("("):
            return self.node(start, "call", value, self.items(")", keywords=True))
        if kind in ("number", "text", *_NAMES):
            return self.node(start, "name" if kind == "quoted" else kind, value)
        if kind == "[":
            return self.node(start, "list", args=self.items("]"))
        if kind != "(":
            found = "the line ends" if value in ("", "\n") else f"found {value!r}"
            advice = " To go on over several lines, use brackets." if value == "\n" else ""
            advice += f" {_ADVICE['~']}" * (kind == "~")
            raise self.text.error(start, end, f"Expected a value, but {found}.{advice}")
        items = self.items(")")
        if len(items) != 1:
            return self.node(start, "tuple", args=items)
        items[0].start, items[0].end = start, self.tokens[self.place - 1].end
        return items[0]

    def items(self, closer: str, *, keywords: bool = False) -> list[Node]:
        items: list[Node] = []
        named: set[str] = set()
        while not self.accept(closer):
            first = self.peek()
            if keywords and first.kind == "name" and self.peek(1).kind == "=":
                if first.value in named:
                    raise self.text.error(first.start, first.end, f"'{first.value}' is given twice.")
                named.add(first.value)
                self.place += 2
                items.append(self.node(first.start, "keyword", first.value, [self.expression()]))
            else:
                items.append(self.expression())
                if named:
                    raise items[-1].error("An argument after a named one needs a name too.")
            self.require(",", closer)
            self.accept(",")
        return items


def _classify(operator: str, whole: Node, left: Node, right: Node, condition: Node | None) -> Statement:
    if operator in ("=", ":=") and left.kind != "name":
        advice = " An estimating equation is mean(...) == 0." if left.calls("mean") else ""
        raise left.error(f"The left side of `{operator}` must be one name.{advice}")
    if operator == "+=" and (left.kind, left.value) != ("name", "loglik"):
        raise left.error("Only `loglik` can stand before `+=`.")
    if operator in ("~", "+=", ":="):
        return Statement(cast(Kind, operator), whole, left, right, condition)
    if operator != "=" and left.operators == ("==",):
        return Statement("==", whole, left.args[0], left.args[1], condition)
    if operator != "=" and (left.precedence != COMPARISON or {"==", "!="} & set(left.operators)):
        raise whole.error(
            "This is not a statement. Write y ~ Normal(m, s), loglik += ..., name = ..., p := ..., "
            "mean(...) == 0, or a range such as 0 < w < 1."
        )
    if condition is not None:
        raise condition.error("Only `~`, `+=`, `:=` and `==` take an `if`. Write where(condition, a, b).")
    return Statement("=" if operator == "=" else "range", whole, left, right)
