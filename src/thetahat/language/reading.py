"""The way in: a text, a function or a list of stages, read against a table into one `Model`."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import TypeAlias

from thetahat.data.table import Table
from thetahat.distributions import registry
from thetahat.errors import ModelError
from thetahat.graph import Expr, parameters_in
from thetahat.language.columns import Columns
from thetahat.language.functions import read_function
from thetahat.language.model import Constraint, Likelihood, Model, OpaqueLikelihood, Stage
from thetahat.language.names import mentioned_names, observed_names, stages_of, statements_of
from thetahat.language.queries import read_expression, read_hypotheses
from thetahat.language.ranges import read_range
from thetahat.language.scope import Scope
from thetahat.language.statements import TextReader
from thetahat.messages import listing

__all__ = ["mentioned_names", "observed_names", "read_expression", "read_hypotheses", "read_model"]

# A model, with each question that its reading asked of the table and the answer that it got.
_Reading: TypeAlias = tuple[Model, list[tuple[Callable[[Table], object], object]]]


def read_model(
    spec: object, table: Table | None, *, given: Sequence[str] = (), simulated: bool = False
) -> Model:
    """Read a model. `given` names count as earlier estimates.

    If `simulated`, the observed names are columns even where the table lacks them. A text that was read
    before, against a table that gives the same answers, returns the same object.
    """
    stages = stages_of(spec)
    readings: deque[_Reading] = deque()
    if all(isinstance(stage, str) for stage in stages):
        names = None if table is None else table.names
        readings = _readings((stages, tuple(given), simulated, names, registry.version()))
    for model, answers in readings.copy():
        if table is None or all(ask(table) == answer for ask, answer in answers):
            return model
    columns = Columns(table, observed_names(stages) if simulated else ())
    model = _Assembly(Scope(columns, given)).read(stages)
    if not model.bases:  # their knots come from the values
        readings.appendleft((model, columns.answers))
    return model


@lru_cache(maxsize=128)
def _readings(key: Hashable) -> deque[_Reading]:
    """Return the latest readings of one text; tables of the same names can differ in kinds and levels."""
    return deque(maxlen=4)


class _Assembly:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.reader = scope, TextReader(scope)
        self.stages: list[Stage] = []
        self.texts: list[str] = []
        self.constraints: list[Constraint] = []
        self.starts: dict[Expr, float] = {}

    def read(self, specs: tuple[object, ...]) -> Model:
        scope = self.scope
        for number, spec in enumerate(specs, 1):
            if isinstance(spec, str):
                statements = statements_of(spec, number, len(specs))
                self.stages += self.reader.read(statements, number, alone=len(specs) == 1)
                self.texts.append(spec)
            else:
                self._add_function(spec, number)
        self._refuse_idle_names()
        for node in self.reader.ranges:
            self.constraints += read_range(node, scope)
        shorthands = scope.expressions()
        return Model(
            stages=tuple(self.stages),
            sources=scope.columns.sources_for(
                self.reader.used.union(*(e.symbols for e in shorthands.values()))
            ),
            text=tuple(self.texts),
            constraints=tuple(self.constraints),
            given=scope.given,
            bases=tuple(scope.columns.bases),
            shorthands=shorthands,
            coefficients=frozenset(scope.coefficients),
            starts=self.starts,
        )

    def _add_function(self, function: object, number: int) -> None:
        scope = self.scope
        part = read_function(function, scope.columns.table, scope.earlier(), number)
        for stage in part.stages:
            own = [symbol.name for symbol in stage.parameters]
            taken = {symbol.name for symbol in scope.estimated}.union(scope.shorthands, scope.margins)
            if clashes := [name for name in own if name in taken]:
                raise ModelError(
                    f"Stage {number} estimates {listing(clashes)}, already defined by an earlier one."
                )
            scope.parameters.update(dict.fromkeys(stage.parameters))
            scope.estimated.update(stage.parameters)
            scope.declared.update(own)
            uses = _parameters_read_by(stage)
            if free := sorted(symbol.name for symbol in uses - scope.estimated):
                raise ModelError(f"Stage {number} uses {listing(free)}, which no earlier stage estimates.")
            self.reader.used.update(uses, part.sources)
        scope.columns.sources.update(part.sources)
        self.stages += part.stages
        self.texts += part.text
        self.constraints += part.constraints
        self.starts.update(part.starts)

    def _refuse_idle_names(self) -> None:
        scope = self.scope
        for symbol, node in scope.parameters.items():
            if symbol not in scope.estimated and node is not None:
                raise node.error(
                    f"'{symbol.name}' is a parameter, but no likelihood or equation depends on it."
                )
        if scope.given and self.reader.used.isdisjoint(scope.given):
            names = listing([symbol.name for symbol in scope.given])
            raise ModelError(f"The model uses none of the plug-in's parameters, which are {names}.")


def _parameters_read_by(stage: Stage) -> frozenset[Expr]:
    if isinstance(stage, Likelihood):
        return parameters_in(*(term.loglik for term in stage.terms))
    return parameters_in(*stage.earlier) if isinstance(stage, OpaqueLikelihood) else frozenset()
