"""Distributions as users call them: th.Normal(m, s).logpdf(y) on numbers, on arrays, or under a trace."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np

from thetahat.distributions.base import Distribution
from thetahat.errors import ModelError
from thetahat.graph import Expr, column, constant, evaluate
from thetahat.language.model import Law
from thetahat.language.tracing import Tape, Traced, elementwise
from thetahat.language.vocabulary import LAW_FUNCTIONS

# Builds one argument, given an expression for each number or array in the whole call.
_Maker: TypeAlias = Callable[[Sequence[Expr]], Any]

# The laws whose arguments are lists, along an array's last axis. Exceptions have another depth.
_LIST_DEPTHS: dict[str, dict[Hashable, int]] = {
    "Mixture": {},
    "Categorical": {},
    "OrderedLogit": {0: 0, "eta": 0},
    "OrderedProbit": {0: 0, "eta": 0},
    "MultivariateNormal": {1: 2, "cov": 2},
}


class PublicLaw:
    """A distribution with its arguments. They broadcast, and one that is out of range gives NaN."""

    family: ClassVar[Callable[..., Distribution]]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    def __repr__(self) -> str:
        parts = [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.kwargs.items())]
        return f"{type(self).__name__}({', '.join(parts)})"

    def logpdf(self, *y: Any) -> Any:
        """Return the log density or mass. A multivariate law takes a value for each variable."""
        return self._at("logpdf", y)

    def pdf(self, *y: Any) -> Any:
        return self._at("pdf", y)

    def logcdf(self, y: Any) -> Any:
        """Return log P(Y <= y)."""
        return self._at("logcdf", (y,))

    def cdf(self, y: Any) -> Any:
        return self._at("cdf", (y,))

    def logsf(self, y: Any) -> Any:
        """Return log P(Y > y)."""
        return self._at("logsf", (y,))

    def sf(self, y: Any) -> Any:
        return self._at("sf", (y,))

    logpmf, pmf = logpdf, pdf

    def _at(self, method: str, y: tuple[Any, ...]) -> Any:
        y = y[0] if len(y) == 1 and isinstance(y[0], tuple) else y
        leaves: list[Any] = []
        make = _maker(self, 0, leaves)
        leaves += y

        def build(tape: Tape | None, *exprs: Expr) -> Expr:
            distribution, observed = make(exprs), exprs[len(exprs) - len(y) :]
            if len(y) != distribution.dimension:
                raise ModelError(
                    f"{distribution.name} describes {distribution.dimension} value(s) in each row, but "
                    f"{method} was given {len(y)}."
                )
            if tape is not None:
                tape.mentions.append(Law(distribution, observed, tuple(map(repr, observed))))
            return LAW_FUNCTIONS[method](distribution, *observed)

        if (tape := next((leaf.tape for leaf in leaves if isinstance(leaf, Traced)), None)) is not None:
            return elementwise(tape, partial(build, tape), *leaves)
        # A geometric law's start must be a constant, and a covariance matrix symmetric in its symbols.
        keys = [x if isinstance(x, float) else str(place) for place, x in enumerate(leaves)]
        exprs = [
            constant(x) if isinstance(x, int) else column(f"`{keys.index(key)}")
            for x, key in zip(leaves, keys)
        ]
        result = evaluate([build(None, *exprs)], dict(zip(exprs, leaves)))[0]
        shape = np.broadcast_shapes(*map(np.shape, leaves))
        return (result if result.shape == shape else np.full(shape, result))[()]


def public_law(family: type[Distribution]) -> type[PublicLaw]:
    """Return the class that users call for a distribution."""
    members = {"family": family, "__doc__": family.__doc__, "__module__": "thetahat"}
    return type(family.__name__, (PublicLaw,), members)


def _maker(value: Any, depth: int, leaves: list[Any]) -> _Maker:
    """Move the numbers and arrays of an argument, which is a list to the given depth, into `leaves`."""
    if isinstance(value, PublicLaw):
        depths = _LIST_DEPTHS.get(type(value).__name__)
        if "levels" in value.kwargs:
            raise ModelError("In a function, a categorical outcome is its position from 0, with no `levels`.")
        given: dict[Hashable, Any] = dict([*enumerate(value.args), *value.kwargs.items()])
        parts = {
            key: _maker(x, 0 if depths is None else depths.get(key, 1), leaves) for key, x in given.items()
        }
        return lambda exprs: type(value).family(
            *[parts[place](exprs) for place in range(len(value.args))],
            **{name: parts[name](exprs) for name in value.kwargs},
        )
    if depth and (isinstance(value, list | tuple) or np.ndim(value)):
        if not isinstance(value, list | tuple):
            value = value if isinstance(value, Traced) else np.asarray(value)
            axis, inner = -depth, (slice(None),) * (depth - 1)
            count = (value.cells if isinstance(value, Traced) else value).shape[axis]
            value = [value[(..., place, *inner)][()] for place in range(count)]
        items = [_maker(item, depth - 1, leaves) for item in value]
        return lambda exprs: [item(exprs) for item in items]
    if value is None or isinstance(value, str):
        return lambda exprs: value
    place = len(leaves)
    leaves.append(value)
    return lambda exprs: exprs[place]
