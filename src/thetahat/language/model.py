"""What model text and model functions both become: stages of expressions in named columns and parameters."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from thetahat.arrays import Array
from thetahat.distributions.base import Distribution
from thetahat.graph import ONE, Expr

Levels: TypeAlias = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Law:
    """A distribution applied to observed expressions.

    A categorical or ordered outcome is observed as a position in `levels`. `outcomes` has the name of each
    observed expression that is a bare column or shorthand, and otherwise its text.
    """

    distribution: Distribution
    observed: tuple[Expr, ...]
    outcomes: tuple[str, ...] = ()
    levels: Levels | None = None


@dataclass(frozen=True, eq=False)
class Term:
    """One `~` statement, which has a `law`, or one hand-written term. It counts where `condition` holds.

    `mentions` holds the laws that a hand-written term evaluates, which still give ranges and starts.
    """

    loglik: Expr
    source: str
    condition: Expr = ONE
    law: Law | None = None
    mentions: tuple[Law, ...] = ()


@dataclass(frozen=True, eq=False)
class Constraint:
    """`slack` >= 0, where `slack` is linear in the parameters with constant coefficients."""

    slack: Expr
    source: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage:
    """A step that estimates `parameters`, given those of earlier steps.

    `number` is the place, from 1, of the text or function that it came from; one text can hold several steps.
    """

    parameters: tuple[Expr, ...]
    source: str
    number: int = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood(Stage):
    terms: tuple[Term, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class OpaqueLikelihood(Stage):
    """A function that could not be traced, for the `reason` given.

    `call` takes a number for each of `parameters` and `earlier`, and an array for each of `columns`. It
    returns each row's log-likelihood or, if not `by_row`, their total.
    """

    call: Callable[[Mapping[Expr, Any]], Array]
    columns: tuple[Expr, ...]
    earlier: tuple[Expr, ...]
    by_row: bool
    reason: str


@dataclass(frozen=True, eq=False)
class Equation:
    """mean(`expr`) == 0 over the rows where `condition` holds."""

    expr: Expr
    source: str
    condition: Expr = ONE


@dataclass(frozen=True, eq=False, kw_only=True)
class Equations(Stage):
    equations: tuple[Equation, ...]


@dataclass(frozen=True, eq=False)
class SampleStatistic:
    """A statistic that stands as the parameter `symbol` in a moment formula or in a later statistic.

    `var`, `sd` and `corr` are built from "cov", and `median` is the "quantile" at `level` 0.5.
    """

    symbol: Expr
    kind: Literal["mean", "cov", "quantile"]
    args: tuple[Expr, ...]
    source: str
    level: float = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Moment(Stage):
    """The one parameter is `formula`, in `statistics` (inner ones first) and earlier estimates."""

    formula: Expr
    statistics: tuple[SampleStatistic, ...]
    condition: Expr = ONE

    @property
    def takes_quantile(self) -> bool:
        return any(found.kind == "quantile" for found in self.statistics)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranks(Stage):
    """Defines the column `margin` as the average rank of `of`, over n + 1. It has no parameters."""

    margin: Expr
    of: Expr
    condition: Expr = ONE


@dataclass(frozen=True, eq=False, kw_only=True)
class OpaqueStatistic(Stage):
    """Any Python function of the data: `call` takes an array for each of `columns` and gives the estimates."""

    call: Callable[[Mapping[Expr, Array]], Array]
    columns: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Source:
    """How the table's column `name` gives a column symbol its values.

    With `levels`, a value is coded as its position among them. `part` picks one column of a matrix.
    """

    name: str
    levels: Levels | None = None
    part: int | None = None


class Expansion(Protocol):
    def __call__(self, values: Array) -> Array: ...

    def unsettled(self) -> "Expansion":
        """Return the same expansion, with its knots or centre left for the next values to settle."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Columns that the graph cannot express, such as a spline's: `compute` maps `of` to an (n, k) array.

    Its knots were settled by the fitted data, so it serves new data too.
    """

    symbols: tuple[Expr, ...]
    of: Expr
    compute: Expansion


@dataclass(frozen=True, eq=False)
class Model:
    """A model as read against one table. It holds no data, and can be pickled where its functions can.

    `given` are the parameters that an independent sample supplies. `shorthands` hold every `name = expr`.
    `coefficients` are the parameters that came from `linear(...)`, and `starts` a function's defaults.
    """

    stages: tuple[Stage, ...]
    sources: Mapping[Expr, Source]
    text: tuple[str, ...]
    constraints: tuple[Constraint, ...] = ()
    given: tuple[Expr, ...] = ()
    bases: tuple[Basis, ...] = ()
    shorthands: Mapping[str, Expr] = field(default_factory=dict)
    coefficients: frozenset[Expr] = frozenset()
    starts: Mapping[Expr, float] = field(default_factory=dict)

    @property
    def parameters(self) -> tuple[Expr, ...]:
        return self.given + tuple(symbol for stage in self.stages for symbol in stage.parameters)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the table's columns that the model reads, each once."""
        return tuple(dict.fromkeys(source.name for source in self.sources.values()))

    @property
    def sees_rows(self) -> bool:
        """Whether a function of the user's is called on the rows, so that frequencies cannot stand for them."""
        return any(isinstance(stage, OpaqueLikelihood | OpaqueStatistic) for stage in self.stages)
