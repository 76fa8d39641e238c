"""A Wilkinson formula to its terms. formulaic multiplies out interactions, and sees only placeholders."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import TypeAlias

from thetahat.language.limits import MAX_INTERACTING_FACTORS, MAX_PRODUCTS
from thetahat.language.tree import POWER, SUM, Node, spell

# Each variable of a term by name, and whether it leaves out a level that earlier terms account for.
FormulaTerm: TypeAlias = tuple[tuple[str, bool], ...]


class Formula:
    """The parts of one formula. `variables` are by the names that their coefficients take."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.intercept = True
        self.offsets: list[Node] = []
        self.variables: dict[str, Node] = {}
        self._uses: Counter[str] = Counter()
        self._parts: list[tuple[bool, Node]] = []
        products = 0
        for added, part in _signed(node):
            if part.kind == "number" and part.value in ("0", "1"):
                self.intercept = added == (part.value == "1")
            elif part.calls("offset") and added:
                self.offsets.append(part.arguments("x")["x"])
            else:
                self._parts.append((added, part))
                products += self._collect(part, part)
        if products > MAX_PRODUCTS:
            raise node.error(f"This multiplies out to more than {MAX_PRODUCTS:,} terms, which is the limit.")

    def _collect(self, node: Node, term: Node) -> int:
        """Note the variables in `node`, and return a bound on the number of its terms."""
        if node.kind in ("name", "call"):
            self.variables.setdefault(_name(node), node)
            self._uses[_name(node)] += 1
            return 1
        if node.kind == "text":
            raise node.error("A formula is not in quotes; a name that is no identifier goes in backticks.")
        if node.kind != "chain" or not set(node.operators) <= {"+", "-", "*", "/", ":", "**", "^"}:
            raise node.error(
                f"A formula has no arithmetic or comparisons of its own. Write I({term.source})."
            )
        count = self._collect(node.args[0], term)
        if node.precedence == POWER:
            base, power = node.args
            if count == 1 or not (power.kind == "number" and power.value.isdigit() and float(power.value)):
                raise node.error(
                    "In a formula a power crosses terms, and does not multiply a variable by itself. "
                    f"Write I({base.source}**{power.source})."
                )
            return min(int(count ** int(min(float(power.value), 20))), MAX_PRODUCTS + 1)
        for operator, arg in zip(node.operators, node.args[1:]):
            other = self._collect(arg, term)
            count = {"*": count + other + count * other, ":": count * other}.get(operator, count + other)
            count = min(count, MAX_PRODUCTS + 1)
        return count

    def terms(self, factors: Collection[str]) -> list[FormulaTerm]:
        """Return the terms after the intercept, in order. `factors` are variables that span a constant."""
        if all(added and part.kind != "chain" for added, part in self._parts):
            full = (
                None if self.intercept else next((name for name in self.variables if name in factors), None)
            )
            return [((name, name in factors and name != full),) for name in self.variables]
        placeholders = {name: f"v{place}" for place, name in enumerate(self.variables)}
        text = "1" if self.intercept else "0"
        for added, part in self._parts:
            inner = spell(
                part,
                lambda atom: atom.value.lstrip("0") if atom.kind == "number" else placeholders[_name(atom)],
            )
            text += f" {'+' if added else '-'} ({inner})"
        names = {placeholder: name for name, placeholder in placeholders.items()}
        found = _expand(text, frozenset(placeholders[name] for name in factors))
        if found is None:
            raise self.node.error(f"At most {MAX_INTERACTING_FACTORS} factors can interact in one term.")
        terms = [tuple((names[placeholder], reduced) for placeholder, reduced in term) for term in found]
        kept = {name for term in terms for name, _ in term}
        for name, node in self.variables.items():
            if name not in kept and self._uses[name] == 1:
                raise node.error(
                    "In a formula `-` removes a term, and this one is not there. To subtract, use I(...)."
                )
        return terms


def _name(variable: Node) -> str:
    return variable.value if variable.kind == "name" else spell(variable)


def _signed(node: Node) -> Iterator[tuple[bool, Node]]:
    """Yield the parts of the outermost sum, each with whether it is added or removed."""
    signs, parts = (("+", *node.operators), node.args) if node.precedence == SUM else (("+",), (node,))
    for sign, part in zip(signs, parts):
        positive = sign == "+"
        while part.kind == "prefix" and part.value != "not":
            positive, part = positive == (part.value == "+"), part.args[0]
        yield positive, part


@lru_cache(maxsize=64)
def _expand(text: str, factors: frozenset[str]) -> tuple[FormulaTerm, ...] | None:
    """Return the terms coded to full rank, or None if too many factors interact."""
    import formulaic  # type: ignore[import-untyped, unused-ignore]
    import pandas as pd

    formula = formulaic.SimpleFormula(formulaic.Formula(text))
    terms = [[factor.expr for factor in term.factors] for term in formula if term.degree]
    most = max((len(factors.intersection(term)) for term in terms), default=0)
    if most > MAX_INTERACTING_FACTORS:
        return None
    if not most:
        return tuple(tuple((name, False) for name in term) for term in terms)
    # Which factors lose a level does not depend on the data, so two made-up rows settle it.
    names = {name for term in terms for name in term}
    rows = pd.DataFrame({name: pd.Categorical([0, 1]) if name in factors else [0.0, 1.0] for name in names})
    structure = formula.get_model_matrix(rows, context={}, output="numpy").model_spec.structure
    return tuple(
        tuple((part.factor.expr, part.reduced) for part in scoped.factors)
        for entry in structure
        for scoped in entry.scoped_terms
        if scoped.factors
    )
