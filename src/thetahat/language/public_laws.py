"""Distributions as users call them: th.Normal(m, s).logpdf(y) on numbers, on arrays, or under a trace."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np

from thetahat.distributions.base import Distribution
from thetahat.distributions.family import Family
from thetahat.errors import ModelError
from thetahat.graph import Expr, as_expr, column, constant, evaluate
from thetahat.language.model import Law
from thetahat.language.tracing import Traced, elementwise
from thetahat.language.vocabulary import LAW_FUNCTIONS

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
        template = _template(self, 0, leaves)
        leaves += y
        if (tape := next((leaf.tape for leaf in leaves if isinstance(leaf, Traced)), None)) is not None:

            def record(*exprs: Expr) -> Expr:
                law, value = _build(template, method, len(y), exprs)
                tape.mentions.append(law)
                return value

            return elementwise(tape, record, *leaves)
        if any(isinstance(leaf, Expr) for leaf in leaves):  # within the formulas of a user's family
            return _build(template, method, len(y), tuple(map(as_expr, leaves)))[1]
        # A geometric law's start must be a constant, and a covariance matrix symmetric in its symbols.
        keys = [x if isinstance(x, float) else str(place) for place, x in enumerate(leaves)]
        exprs = [
            constant(x) if type(x) is int else column(f"`{keys.index(key)}") for x, key in zip(leaves, keys)
        ]
        result = evaluate([_build(template, method, len(y), tuple(exprs))[1]], dict(zip(exprs, leaves)))[0]
        shape = np.broadcast_shapes(*map(np.shape, leaves))
        return (result if result.shape == shape else np.full(shape, result))[()]


@cache
def public_law(family: type[Distribution]) -> type[PublicLaw]:
    """Return the class that users call for a distribution."""
    members = {"family": family, "__doc__": family.__doc__, "__module__": "thetahat"}
    return type(family.__name__, (PublicLaw,), members)


Family.for_values = public_law


@dataclass(frozen=True)
class _Call:
    """A law's arguments as templates, by position or name."""

    family: Callable[..., Distribution]
    arguments: tuple[tuple[int | str, Hashable], ...]


def _template(value: Any, depth: int, leaves: list[Any]) -> Hashable:
    """Move the numbers and arrays of an argument into `leaves`, and leave their places there instead.

    The argument is a list to the given depth, and becomes a tuple.
    """
    if isinstance(value, PublicLaw):
        if "levels" in value.kwargs:
            raise ModelError("In a function, a categorical outcome is its position from 0, with no `levels`.")
        depths = _LIST_DEPTHS.get(type(value).__name__)
        given: list[tuple[int | str, Any]] = [*enumerate(value.args), *value.kwargs.items()]
        parts = [(key, _template(x, 0 if depths is None else depths.get(key, 1), leaves)) for key, x in given]
        return _Call(type(value).family, tuple(parts))
    if depth and not isinstance(value, list | tuple) and np.ndim(value) >= depth:
        array: Any = value if isinstance(value, Traced) else np.asarray(value)
        count = (array.cells if isinstance(array, Traced) else array).shape[-depth]
        value = [array[(..., place, *[slice(None)] * (depth - 1))][()] for place in range(count)]
    if depth and isinstance(value, list | tuple):
        return tuple(_template(item, depth - 1, leaves) for item in value)
    if value is None or isinstance(value, str):
        return value
    leaves.append(value)
    return len(leaves) - 1


def _fill(template: Hashable, exprs: Sequence[Expr]) -> Any:
    if isinstance(template, _Call):
        args = [_fill(part, exprs) for key, part in template.arguments if isinstance(key, int)]
        kwargs = {key: _fill(part, exprs) for key, part in template.arguments if isinstance(key, str)}
        return template.family(*args, **kwargs)
    if isinstance(template, tuple):
        return [_fill(item, exprs) for item in template]
    return exprs[template] if isinstance(template, int) else template


@lru_cache(maxsize=256)
def _build(template: Hashable, method: str, count: int, exprs: tuple[Expr, ...]) -> tuple[Law, Expr]:
    """Apply a law to the last `count` of `exprs`."""
    distribution, observed = _fill(template, exprs), exprs[len(exprs) - count :]
    if count != distribution.dimension:
        raise ModelError(
            f"{distribution.name} describes {distribution.dimension} value(s) in each row, but {method} was "
            f"given {count}."
        )
    law = Law(distribution, observed, tuple(map(repr, observed)))
    return law, LAW_FUNCTIONS[method](distribution, *observed)
