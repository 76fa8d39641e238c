"""Linear structure in a graph: which parameters enter through a linear predictor, however it was written."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from thetahat.graph import ONE, PARAMETER, ZERO, Expr, column, ops, postorder, substitute
from thetahat.graph.expr import INDEX

_MANY = 6  # so many parameters make a predictor worth having, even if they also stand elsewhere


@dataclass(frozen=True)
class FactorTerm:
    """`scale` times the one of `choices` that the data pick; a choice is a parameter or ZERO."""

    index: Expr
    choices: tuple[Expr, ...]
    scale: Expr

    def columns(self) -> list[tuple[Expr, Expr]]:
        """Return each parameter with the expression that multiplies it."""
        return [
            (choice, ops.equal(self.index, level) * self.scale)
            for level, choice in enumerate(self.choices)
            if choice is not ZERO
        ]


@dataclass(frozen=True, eq=False)
class LinearForm:
    """The sum of parameter * `terms[parameter]`, the `factors`, and a `rest` that may be nonlinear."""

    terms: Mapping[Expr, Expr]
    factors: tuple[FactorTerm, ...]
    rest: Expr

    @property
    def parameters(self) -> list[Expr]:
        """Return the parameter of each column in turn; one may own several columns."""
        return [*self.terms, *(c for factor in self.factors for c in factor.choices if c is not ZERO)]

    def columns(self) -> list[tuple[Expr, Expr]]:
        return [*self.terms.items(), *(pair for factor in self.factors for pair in factor.columns())]


def _linear_parts(node: Expr, free: frozenset[Expr]) -> list[tuple[Expr, Expr]]:
    """Return (argument, multiplier) pairs that add up to `node`, or nothing if it is not linear in them."""
    if node.op is ops.negative:
        return [(node.args[0], -ONE)]
    if node.op in (ops.add, ops.subtract):
        return [(node.args[0], ONE), (node.args[1], ONE if node.op is ops.add else -ONE)]
    if node.op in (ops.multiply, ops.divide):
        left, right = node.args
        if free.isdisjoint(right.symbols):
            return [(left, right if node.op is ops.multiply else 1 / right)]
        if node.op is ops.multiply and free.isdisjoint(left.symbols):
            return [(right, left)]
    return []


def _is_factor(node: Expr, free: frozenset[Expr]) -> bool:
    return (
        node.op is ops.select
        and free.isdisjoint(node.args[0].symbols)
        and all(choice in free or free.isdisjoint(choice.symbols) for choice in node.args[1:])
    )


def _expand(root: Expr, free: frozenset[Expr], opens: Callable[[Expr], bool]) -> LinearForm:
    def is_summand(node: Expr) -> bool:
        return (
            free.isdisjoint(node.symbols)
            or not _linear_parts(node, free)
            or not (node is root or opens(node))
        )

    multipliers = {root: ONE}
    for node in reversed(postorder([root], skip=is_summand)):
        if (outer := multipliers.pop(node, None)) is not None:
            for part, multiplier in _linear_parts(node, free):
                multipliers[part] = multipliers.get(part, ZERO) + outer * multiplier

    terms, factors, rest = {}, [], []
    for node, multiplier in multipliers.items():
        if node in free:
            terms[node] = multiplier
        elif not free.isdisjoint(node.symbols) and _is_factor(node, free):
            index, *choices = node.args
            factors.append(FactorTerm(index, tuple(c if c in free else ZERO for c in choices), multiplier))
            if any(c not in free and c is not ZERO for c in choices):
                rest.append(multiplier * ops.select(index, *(ZERO if c in free else c for c in choices)))
        else:
            rest.append(multiplier * node)
    return LinearForm(terms, tuple(factors), ops.total(rest))


@lru_cache(maxsize=1024)
def linear_form(root: Expr, free: frozenset[Expr]) -> LinearForm:
    """Return all that is linear in `free` at the top of `root`."""
    return _expand(root, free, opens=lambda node: True)


@dataclass(frozen=True, eq=False)
class Split:
    """`roots` rewritten so that the free parameters enter only as `scalars` or through `predictors`.

    Each predictor is a column symbol that stands for its form's terms and factors. `nodes` are the places in
    the original graph that they were found at. An `exclusive` parameter owns one column and stands nowhere
    else, so its predictor may be rewritten in any other basis.
    """

    roots: tuple[Expr, ...]
    scalars: tuple[Expr, ...]
    predictors: Mapping[Expr, LinearForm]
    nodes: tuple[Expr, ...]
    exclusive: frozenset[Expr]

    @property
    def slots(self) -> tuple[Expr, ...]:
        return (*self.scalars, *self.predictors)

    def slots_of(self, parameters: Sequence[Expr]) -> tuple[Expr, ...]:
        """Return the slots through which any of these parameters enters."""
        chosen = frozenset(parameters)
        predictors = [s for s, form in self.predictors.items() if not chosen.isdisjoint(form.parameters)]
        return (*(symbol for symbol in self.scalars if symbol in chosen), *predictors)

    @property
    def layout(self) -> list[Expr]:
        """Return the parameter at each place of a kernel's point."""
        return [*self.scalars, *(p for form in self.predictors.values() for p in form.parameters)]


@lru_cache(maxsize=256)
def split_predictors(
    roots: tuple[Expr, ...],
    parameters: tuple[Expr, ...],
    avoid: tuple[Expr, ...] = (),
    always: tuple[Expr, ...] = (),
) -> Split:
    """Find the linear predictors beneath `roots`, but none that holds a symbol in `avoid`.

    A sum that is used twice is one predictor, not two. The nodes in `always` count even with one coefficient.
    """
    free = frozenset(parameters)
    order = postorder(roots, skip=lambda node: free.isdisjoint(node.symbols))
    uses = Counter(arg for node in order for arg in node.args) + Counter(roots)

    # A predictor is the smallest node that holds all of its sum's parameters.
    holds: dict[Expr, bool] = {}
    joins: set[Expr] = set()
    for node in order:
        parts = [p for p, _ in _linear_parts(node, free) if holds.get(p) and (uses[p] == 1 or p in free)]
        holds[node] = node in free or bool(parts) or _is_factor(node, free)
        if len(parts) == 2 or _is_factor(node, free) or (node in always and len(parts) == 1):
            joins.add(node)

    forms: dict[Expr, LinearForm] = {}
    absorbed: set[Expr] = set()
    for node in reversed(order):
        inside = node in absorbed
        if node in joins and not inside:
            form = _expand(node, free, opens=lambda part: uses[part] == 1)
            own = form.parameters
            varies = bool(form.factors) or any(term.varies for term in form.terms.values())
            barred = any(symbol.op is INDEX or symbol in avoid for symbol in node.symbols)
            if (
                inside := varies
                and not barred
                and (len(own) >= _MANY or sum(uses[p] == 1 for p in own) >= (1 if node in always else 2))
            ):
                forms[node] = form
        if inside:
            absorbed.update(part for part, _ in _linear_parts(node, free) if uses[part] == 1)

    replacements: dict[Expr, Expr] = {}
    predictors: dict[Expr, LinearForm] = {}
    for node, form in reversed(forms.items()):
        symbol = column(f"`predictor {len(predictors)}")
        predictors[symbol] = form
        replacements[node] = symbol + substitute([form.rest], replacements)[0]
    rewritten = tuple(substitute(roots, replacements))

    remaining = frozenset().union(*(root.symbols for root in rewritten))
    owners = Counter(p for form in predictors.values() for p in form.parameters)
    scalars = tuple(p for p in parameters if p in remaining or p not in owners)
    exclusive = frozenset(p for p, count in owners.items() if count == 1 and p not in remaining)
    return Split(rewritten, scalars, predictors, tuple(replacements), exclusive)


def known_parameters(split: Split) -> tuple[Expr, ...]:
    """Return the parameters that the rewritten roots read but that are not free, in a fixed order."""
    return tuple(
        node for node in postorder(split.roots) if node.op is PARAMETER and node not in split.scalars
    )
