"""What a distribution tells the rest of the library about itself, beyond its formulas."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Array
from thetahat.graph import Expr


@dataclass(frozen=True)
class Requirement:
    """An argument, or a function of several, that must lie between two numbers. `label` names it for users.

    `closed` says whether each end is itself allowed as a known value, as 0 is for a probability and is not
    for a standard deviation.
    """

    expr: Expr
    low: float
    high: float
    label: str
    closed: tuple[bool, bool] = (False, False)


@dataclass(frozen=True)
class Check:
    """A condition on each row's data, such as `needs="Poisson needs whole numbers >= 0"` of `subject`."""

    holds: Expr
    subject: Expr
    needs: str


@dataclass(frozen=True)
class Edge:
    """An end of the support, near which the density behaves like distance ** (power - 1).

    If the end is estimated, the likelihood is unbounded for a power below 1, peaks at the end for 1, and has
    infinite information up to 2. Where there is no such end, as for a GEV with shape >= 0 on the upper side,
    the power is infinite. `spike` says that some parameter values make the likelihood unbounded there.
    """

    end: Expr
    power: Expr
    upper: bool
    spike: bool = False


@dataclass(frozen=True)
class Evidence:
    """S weighted views of m rows, from each of which a distribution makes one rough guess.

    `y` has an (S, m) array for each observed dimension. A row of weight 0 is outside that view.
    `known(expr)` gives an expression's values, broadcastable to (S, m), or None if it has free parameters.
    `vary` (S,) marks the views whose guess should be drawn at random, so as to find other maxima.
    """

    y: tuple[Array, ...]
    weights: Array
    known: Callable[[Expr], Array | None]
    vary: np.ndarray
    rng: np.random.Generator


@dataclass(frozen=True)
class Target:
    """A value that an argument should start near: (S, 1), or (S, m) to follow the rows under `weights`."""

    expr: Expr
    value: Array
    weights: Array
