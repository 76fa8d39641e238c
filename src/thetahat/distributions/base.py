"""The interface of every distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.facts import Check, Edge, Evidence, Requirement, Target
from thetahat.distributions.formulas import log_difference
from thetahat.graph import CONSTANT, INF, ONE, PARAMETER, ZERO, Expr, Values, postorder
from thetahat.graph.ops import add, exp, floor, multiply, negative, select, subtract, where

LinkOf: TypeAlias = Callable[[Expr], str]
Loss: TypeAlias = Literal["censored", "truncated"]


def has_parameters(expr: Expr) -> bool:
    return any(symbol.op is PARAMETER for symbol in expr.symbols)


def may_spike(power: Expr) -> bool:
    """Say whether a density like distance ** (power - 1) can be infinite at the end of its support."""
    return has_parameters(power) or (power.op is CONSTANT and power.payload < 1)


@lru_cache(maxsize=256)
def is_linear(expr: Expr) -> bool:
    """Say whether an expression is plainly linear in its parameters."""
    for node in postorder([expr], skip=lambda node: not (node.args and has_parameters(node))):
        scaled = node.op is multiply and not all(map(has_parameters, node.args))
        chosen = node.op in (where, select) and not has_parameters(node.args[0])
        if not (scaled or chosen or node.op in (add, subtract, negative)):
            return False
    return True


class Distribution(ABC):
    """A law whose arguments are expressions. Methods that take `values` compute; the rest build graphs.

    What a law cannot do, such as the tails of a copula or draws from `Censored`, raises a `ModelError` that
    gives the reason.
    """

    name: str
    discrete: bool = False
    mixed: bool = False  # continuous, but with a point mass too, as a zero-inflated gamma has
    dimension: int = 1  # the number of observed expressions: 2 for a copula, and for Interval

    @abstractmethod
    def logpdf(self, *y: Expr) -> Expr:
        """Return the log density or mass at any y: -inf outside the support, NaN for an invalid argument."""

    def loglik(self, *y: Expr) -> Expr:
        """Return `logpdf` for a y that has passed `checks`, without the guards that this makes idle."""
        return self.logpdf(*y)

    @abstractmethod
    def logcdf(self, y: Expr) -> Expr:
        """Return log P(Y <= y), for any y."""

    @abstractmethod
    def logsf(self, y: Expr) -> Expr:
        """Return log P(Y > y), for any y."""

    def log_between(self, low: Expr, high: Expr, inclusive: Expr = ZERO) -> Expr:
        """Return log P(low < Y <= high), for any ends; where `inclusive` holds, `low` itself counts too."""
        if self.discrete:
            low = where(inclusive, -floor(-low) - 1, low)
        if low is -INF or high is INF:
            return self.logcdf(high) if low is -INF else self.logsf(low)
        below, above = self.logcdf(high), self.logsf(low)
        # Only the smaller tail keeps the digits of a difference.
        nearer = below < above
        return log_difference(where(nearer, below, above), where(nearer, self.logcdf(low), self.logsf(high)))

    @abstractmethod
    def support(self) -> tuple[Expr, Expr]:
        """Return the lowest and the highest possible value; either may be -INF or INF."""

    @abstractmethod
    def requirements(self) -> Sequence[Requirement]:
        """Return the ranges of all arguments, those of nested laws included."""

    @abstractmethod
    def checks(self, *y: Expr) -> Sequence[Check]:
        """Return the conditions without which no parameter values could have produced y."""

    @abstractmethod
    def mean(self) -> Expr:
        """Return the mean: inf or NaN where it does not exist."""

    def moment_between(self, low: Expr, high: Expr, log_mass: Expr) -> Expr:
        """Return E[Y; low <= Y <= high] / exp(log_mass), from which a truncated law's mean is made."""
        from thetahat.distributions.derived import partial_moment  # which builds on this module

        return partial_moment(self, low, high, log_mass)

    @abstractmethod
    def quantile(self, q: Array, values: Values) -> Array:
        """Return the smallest y with P(Y <= y) >= q; q broadcasts against the arguments."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, values: Values, shape: tuple[int, ...]) -> tuple[Array, ...]:
        """Return an array of `shape` for each dimension; the arguments broadcast to that shape."""

    @abstractmethod
    def guess(self, evidence: Evidence) -> Sequence[Target]:
        """Return rough values for the arguments, inside their ranges, with every row inside the support."""

    def single_peak(self, link_of: LinkOf) -> bool:
        """Say whether the likelihood is known to have at most one local maximum.

        `link_of(arg)` is "known" for an argument with no free parameter, "scalar" for a bare parameter,
        "identity", "exp", "logistic", "normcdf" or "cloglog" for that function of a linear predictor, and
        otherwise "other".
        """
        return False

    def single_peak_when(self, loss: Loss, link_of: LinkOf) -> bool:
        """Say whether `single_peak` would hold if the rows were censored, or truncated, at known values."""
        return False

    def ends(self) -> Sequence[Edge]:
        """Return the finite ends of a continuous support, including those that only a shift would move."""
        return ()

    def edges(self) -> Sequence[Edge]:
        """Return the finite ends of a continuous support that depend on the arguments."""
        return [edge for edge in self.ends() if has_parameters(edge.end)]

    def contrasts(self, *y: Expr) -> Sequence[Expr]:
        """Return quantities, linear in the arguments, such that the row's likelihood rises with each of
        them and depends on nothing else. Only laws with several predictors for one outcome need them."""
        return ()

    def cells(self) -> Sequence[Expr]:
        """Return the log expected count of each outcome class, for Poisson and multinomial-type laws."""
        return ()

    def shares(self, *y: Expr) -> Sequence[tuple[Expr, "Distribution"]]:
        """Return each mixture component with the probability, given y, that the row came from it."""
        return ()

    def width(self) -> Expr | None:
        """Return an argument that shrinks a continuous law onto a point as it nears 0 or infinity."""
        return None

    def whole_arguments(self) -> Sequence[Expr]:
        """Return the arguments that must be whole numbers."""
        return ()

    def angles(self) -> Sequence[Expr]:
        """Return the arguments that matter only modulo 2π, and are reported in (-π, π]."""
        return ()

    def centre(self) -> Expr:
        """Return a point in the bulk of a continuous law, which guides integration."""
        from thetahat.distributions.derived import find_bulk  # which builds on this module

        return find_bulk(self)

    def spread(self) -> Expr:
        """Return a rough length over which the density changes, which guides integration."""
        return ONE if self.discrete else 0.4 * exp(-self.logpdf(self.centre()))

    def accuracy(self, *y: Expr) -> Expr | None:
        """Return a cautious estimate of the error in `logpdf`, for laws that integrate numerically."""
        return None

    def uncensored(self) -> "Distribution":
        """Return the law of the underlying outcome, which differs for `Censored` and `Interval`."""
        return self
