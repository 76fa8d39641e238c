"""What each name of a model stands for, across its stages."""

from collections.abc import Sequence
from functools import cached_property

from thetahat.graph import Expr, parameter
from thetahat.language.columns import Columns
from thetahat.language.expressions import CONSTANTS, Evaluator, Value
from thetahat.language.limits import MAX_PARAMETERS
from thetahat.language.model import Law
from thetahat.language.tree import POWER, Node
from thetahat.messages import listing, suggestion

_MISSPELT_CONSTANTS = {"pi": "PI", "inf": "INF", "Inf": "INF", "TRUE": "True", "FALSE": "False"}


class Scope:
    """`parameters` holds all that were met, in order, with the place of each one that came from text.

    Those `declared` win over a column of the same name, and those `estimated` belong to finished steps.
    """

    def __init__(self, columns: Columns, given: Sequence[str]) -> None:
        self.columns = columns
        self.given = tuple(parameter(name) for name in given)
        self.parameters: dict[Expr, Node | None] = dict.fromkeys(self.given)
        self.estimated = set(self.given)
        self.declared: set[str] = set()
        self.coefficients: set[Expr] = set()
        self.shorthands: dict[str, tuple[Value, tuple[Law, ...]]] = {}
        self.margins: dict[str, Expr] = {}
        self.evaluator = Evaluator(self.resolve, columns)

    def lookup(self, node: Node) -> "Value | None":
        name = node.value
        if name in self.shorthands:
            value, mentions = self.shorthands[name]
            self.evaluator.mentions.extend(mentions)
            return value
        if name in self.margins:
            return self.margins[name]
        if name in self.columns.names and name not in self.declared:
            return self.columns.get(node)
        if (symbol := parameter(name)) in self.parameters:
            return symbol
        return self.add(name, node) if name in self.declared else CONSTANTS.get(name)

    def resolve(self, node: Node) -> Value:
        """Return what a name stands for: a new parameter if nothing else, unless it looks like a slip."""
        if (value := self.lookup(node)) is not None:
            return value
        name = node.value
        declare = f"If it is a parameter, add the line `parameters {name}`."
        if len(name) > 1 and (other := self._folded_columns.get(name.casefold())) is not None:
            raise node.error(f"'{name}' differs from the column '{other}' only by letter case. {declare}")
        if name in _MISSPELT_CONSTANTS:
            raise node.error(
                f"'{name}' would be estimated. The constant is {_MISSPELT_CONSTANTS[name]}. {declare}"
            )
        if not name.isidentifier():
            near = suggestion(name, [*self.columns.names, *(symbol.name for symbol in self.parameters)])
            raise node.error(f"'{name}' is neither a column nor a coefficient defined above.{near}")
        return self.add(name, node)

    def require_known(self, node: Node, place: str) -> None:
        """Refuse the names in `node` that would become new parameters."""
        for part in node.walk():
            if part.kind == "name" and self.lookup(part) is None:
                names = list(self.columns.names)
                near = suggestion(part.value, [*names, *self.shorthands])
                advice = near or (f" The columns are {listing(names)}." if names else "")
                raise part.error(
                    f"'{part.value}' is not a column, and a name {place} cannot be a new parameter.{advice}"
                )

    def refuse_euler(self, node: Node) -> None:
        meant = "e" in self.declared or "e" in self.columns.names or "e" in self.shorthands
        if meant or "e" in self.margins or parameter("e") in self.estimated:
            return
        for part in node.walk():
            if part.precedence == POWER and (part.args[0].kind, part.args[0].value) == ("name", "e"):
                raise part.error("'e' would be estimated. Write exp(...), or add the line `parameters e`.")

    @cached_property
    def _folded_columns(self) -> dict[str, str]:
        return {name.casefold(): name for name in self.columns.names}

    def add(self, name: str, node: Node) -> Expr:
        if len(self.parameters) >= MAX_PARAMETERS:
            raise node.error(f"The model has more than {MAX_PARAMETERS:,} parameters, which is the limit.")
        self.parameters.setdefault(symbol := parameter(name), node)
        return symbol

    def add_coefficient(self, name: str, node: Node) -> Expr:
        """Return the coefficient of this name: a new parameter, or one that an independent sample gives."""
        symbol = parameter(name)
        if symbol in self.coefficients or (symbol in self.parameters and symbol not in self.given):
            raise node.error(
                f"The coefficient '{name}' has the name of another parameter. Rename that one, or give the "
                "coefficients a prefix, as in eta = linear(...)."
            )
        self.coefficients.add(symbol)
        return self.add(name, node)

    def require_new(self, node: Node, *, may_be_parameter: bool = False) -> None:
        """Refuse to define a name that already has a meaning."""
        name, symbol = node.value, parameter(node.value)
        if name in self.shorthands or name in self.margins:
            raise node.error(f"'{name}' is already defined. Choose another name.")
        if symbol in self.estimated - self.coefficients:
            raise node.error(
                f"'{name}' is already estimated by an earlier stage. Choose another name or, if that stage should "
                "use this value, put it after this one."
            )
        if name in self.columns.used:
            raise node.error(f"The column '{name}' is already in use. Choose another name.")
        if symbol in self.coefficients or (symbol in self.parameters and not may_be_parameter):
            raise node.error(f"'{name}' is already a parameter. Define a name before its first use.")

    def expressions(self) -> dict[str, Expr]:
        """Return the shorthands that are numbers."""
        return {name: value for name, (value, _) in self.shorthands.items() if isinstance(value, Expr)}

    def earlier(self) -> dict[str, Expr]:
        """Return the names that a model function's arguments can take from earlier stages."""
        estimates = {
            symbol.name: symbol
            for symbol in self.parameters
            if symbol in self.estimated
            and (symbol.name in self.declared or symbol.name not in self.columns.names)
        }
        return estimates | self.expressions() | self.margins
