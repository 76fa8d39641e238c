"""The statements of one text, to the steps that estimate its parameters."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from thetahat.errors import ModelError
from thetahat.graph import ONE, PARAMETER, Expr, column, ops
from thetahat.language.linear import expand_linear, ordered_predictors
from thetahat.language.model import Equation, Equations, Likelihood, Moment, Ranks, Stage, Term
from thetahat.language.moments import MomentFormula
from thetahat.language.parser import Statement
from thetahat.language.scope import Scope
from thetahat.language.tree import Node
from thetahat.messages import listing, suggestion

_TRUTHS = (*ops.COMPARISONS, ops.both, ops.either)


@dataclass(eq=False)
class _Step:
    """A step before its place is known. It `uses` symbols, and `needs` some of them from earlier steps."""

    nodes: list[Node] = field(default_factory=list)
    uses: set[Expr] = field(default_factory=set)
    needs: list[tuple[set[Expr], Node, str]] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    equations: list[Equation] = field(default_factory=list)
    definition: Moment | Ranks | None = None

    def use(self, exprs: Iterable[Expr]) -> set[Expr]:
        symbols = set[Expr]().union(*(expr.symbols for expr in exprs))
        self.uses |= symbols
        return symbols

    def need(self, exprs: Iterable[Expr], node: Node, place: str) -> None:
        self.needs.append(({symbol for symbol in self.use(exprs) if symbol.op is PARAMETER}, node, place))

    @property
    def defines(self) -> tuple[Expr, ...]:
        if isinstance(self.definition, Ranks):
            return (self.definition.margin,)
        return () if self.definition is None else self.definition.parameters


class TextReader:
    """Reads texts in turn into one scope. `ranges` are kept for the end, when all parameters are known."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.evaluator = scope, scope.evaluator
        self.ranges: list[Node] = []
        self.used: set[Expr] = set()
        self._prefixes: set[str] = set()
        self._ordered: set[Node] = set()

    def read(self, statements: Sequence[Statement], number: int, *, alone: bool) -> list[Stage]:
        """Return the steps of one text. A likelihood that is `alone` in the model may have no parameters."""
        self._ordered = ordered_predictors(statements)
        for statement in statements:
            if statement.kind == "parameters":
                self.scope.declared.update(name.value for name in statement.left.args)
        steps: dict[object, _Step] = {}
        for statement in statements:
            self.evaluator.mentions, self.evaluator.condition = [], ONE
            self._allow_linear(statement)
            self.scope.refuse_euler(statement.right)
            if statement.kind == "range":
                self.ranges.append(statement.left)
            elif statement.kind == "parameters":
                for name in statement.left.args:
                    if name.value in self.scope.shorthands or name.value in self.scope.margins:
                        raise name.error(f"'{name.value}' is already defined, so it cannot be a parameter.")
                    self.scope.add(name.value, name)
            elif statement.kind == "=":
                self._shorthand(statement)
            else:
                key = {":=": statement, "==": Equations}.get(statement.kind, Likelihood)
                self._extend(steps.setdefault(key, _Step()), statement, number)
        if not steps:
            message = "Nothing here is estimated: a stage needs a `~`, `loglik +=`, `:=` or `==` statement."
            raise (
                statements[-1].whole.error(message) if statements else ModelError(f"Stage {number} is empty.")
            )
        return [
            self._finish(step, number, alone=alone and len(steps) == 1)
            for step in self._in_order([*steps.values()])
        ]

    def _allow_linear(self, statement: Statement) -> None:
        prefix = f"{statement.left.value}." if statement.kind == "=" else ""

        def linear(node: Node) -> Expr:
            if prefix in self._prefixes:
                which = (
                    "A definition holds at most one linear(...)"
                    if prefix
                    else "At most one linear(...) goes without a name"
                )
                raise node.error(f"{which}. Define this one on its own line, as in eta = {node.source}.")
            self._prefixes.add(prefix)
            return expand_linear(node, self.scope, prefix, ordered=node in self._ordered)

        self.evaluator.forms = {"linear": linear}

    def _shorthand(self, statement: Statement) -> None:
        name = statement.left
        self.scope.require_new(name)
        value = self.evaluator.value(statement.right)
        if name.value not in self.scope.columns.names:  # x = log(x) may replace a column
            self.scope.require_new(name)
        self.scope.shorthands[name.value] = value, tuple(dict.fromkeys(self.evaluator.mentions))

    def _extend(self, step: _Step, statement: Statement, number: int) -> None:
        step.nodes.append(statement.whole)
        condition, source = ONE, statement.whole.source
        if statement.condition is not None:
            self.evaluator.condition = condition = self._condition(statement.condition, step)
        if statement.kind == ":=":
            step.definition = self._definition(statement, step, number)
        elif statement.kind == "==":
            step.equations.append(Equation(self._equation(statement), source, condition))
            step.use([step.equations[-1].expr])
        else:
            step.terms.append(self._term(statement, step))
            step.use([step.terms[-1].loglik])

    def _condition(self, node: Node, step: _Step) -> Expr:
        self.scope.require_known(node, "after `if`")
        condition = self.evaluator.number(node)
        step.need([condition], node, "after `if`")
        if not condition.varies:
            raise node.error("A condition chooses rows, so it must depend on a column.")
        return condition if condition.op in _TRUTHS else ops.not_equal(condition, 0)

    def _term(self, statement: Statement, step: _Step) -> Term:
        evaluator, left, law = self.evaluator, statement.left, None
        if statement.kind == "+=":
            loglik = evaluator.number(statement.right)
        else:
            self.scope.require_known(left, "on the left of `~`")
            observed = evaluator.value(left)
            law = evaluator.law(evaluator.family(statement.right), observed, left)
            step.need(law.observed, left, "on the left of `~`")
            if not any(expr.varies for expr in law.observed):
                raise left.error("The left side of `~` is what was observed, so it must depend on a column.")
            with statement.right.blamed():
                loglik = law.distribution.loglik(*law.observed)
        mentions = tuple(dict.fromkeys(evaluator.mentions))
        return Term(loglik, statement.whole.source, evaluator.condition, law, mentions)

    def _equation(self, statement: Statement) -> Expr:
        sides = []
        for node in (statement.left, statement.right):
            sides.append(self.evaluator.number(node.arguments("x")["x"] if node.calls("mean") else node))
            if sides[-1].varies and not node.calls("mean"):
                raise node.error("An estimating equation is about a mean. Write mean(...) == 0.")
        if not (statement.left.calls("mean") or statement.right.calls("mean")):
            raise statement.whole.error(
                "An estimating equation is mean(...) == 0. To hold a parameter at a value, write `=` "
                "above its first use, or pass fixed={...}."
            )
        if not (expr := sides[0] - sides[1]).varies:
            raise statement.whole.error("This equation uses no column of the data.")
        return expr

    def _definition(self, statement: Statement, step: _Step, number: int) -> Moment | Ranks:
        scope, name, right = self.scope, statement.left, statement.right
        source, condition = statement.whole.source, self.evaluator.condition
        if right.calls("ecdf"):
            scope.require_known(node := right.arguments("x")["x"], "in ecdf(...)")
            step.need([of := self.evaluator.number(node)], node, "in ecdf(...)")
            if not of.varies:
                raise node.error("Ranks need a column, and this is the same in every row.")
            scope.require_new(name)
            scope.margins[name.value] = margin = column(name.value)
            return Ranks(
                parameters=(), source=source, number=number, margin=margin, of=of, condition=condition
            )
        formula = MomentFormula(name.value, right, self.evaluator)
        scope.require_new(name, may_be_parameter=True)
        scope.declared.add(name.value)
        step.need(
            [formula.expr, *(arg for found in formula.statistics for arg in found.args)], right, "after `:=`"
        )
        step.needs[-1][0].difference_update(found.symbol for found in formula.statistics)
        return Moment(
            parameters=(scope.add(name.value, name),),
            source=source,
            number=number,
            formula=formula.expr,
            statistics=formula.statistics,
            condition=condition,
        )

    def _in_order(self, pending: list[_Step]) -> Iterator[_Step]:
        """Yield, each time, the first step that waits for no other. It must be finished before the next."""
        awaited: set[Expr] = set()
        for step in pending:
            if not awaited.isdisjoint(step.defines):
                raise step.nodes[0].error(f"'{step.defines[0].name}' is estimated twice.")
            awaited.update(step.defines)
        while pending:
            ready = (
                step
                for step in pending
                if awaited.isdisjoint(step.uses)
                and all(needed <= self.scope.estimated for needed, *_ in step.needs)
            )
            if (first := next(ready, None)) is None:
                raise self._unmet_need(pending)
            pending.remove(first)
            awaited.difference_update(first.defines)
            yield first

    def _unmet_need(self, pending: list[_Step]) -> ValueError:
        scope = self.scope
        needed, node, place = next(
            need for step in pending for need in step.needs if not need[0] <= scope.estimated
        )
        name = min(symbol.name for symbol in needed - scope.estimated)
        node = next((part for part in node.walk() if part.kind == "name" and part.value == name), node)
        near = suggestion(name, [*scope.columns.names, *(symbol.name for symbol in scope.estimated)])
        return node.error(
            f"'{name}' is not a column or an earlier estimate, as a name {place} must be.{near}"
        )

    def _finish(self, step: _Step, number: int, *, alone: bool) -> Stage:
        scope, first = self.scope, step.nodes[0]
        self.used |= step.uses
        if step.definition is not None:
            scope.estimated.update(step.definition.parameters)
            return step.definition
        free = step.uses - scope.estimated
        parameters = tuple(symbol for symbol in scope.parameters if symbol in free)
        names, source = [symbol.name for symbol in parameters], "\n".join(node.source for node in step.nodes)
        scope.estimated.update(parameters)
        if step.equations:
            if len(step.equations) != len(parameters):
                raise first.error(
                    f"There must be as many equations as unknowns, but there are {len(step.equations)} for "
                    f"{len(parameters)}{': ' + listing(names) if names else ''}."
                )
            for equation, node in zip(step.equations, step.nodes):
                if equation.expr.symbols.isdisjoint(parameters):
                    raise node.error("This equation has no unknown in it.")
            return Equations(
                parameters=parameters, source=source, number=number, equations=(*step.equations,)
            )
        if not any(term.loglik.varies or term.condition.varies or term.law for term in step.terms):
            columns = listing(list(scope.columns.names))
            raise first.error(f"The likelihood uses no column of the data. The columns are {columns}.")
        if not parameters and not alone:
            raise first.error(
                "This likelihood has nothing to estimate: all its names are data or estimated earlier."
            )
        return Likelihood(parameters=parameters, source=source, number=number, terms=tuple(step.terms))
