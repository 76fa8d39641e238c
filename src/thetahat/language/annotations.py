"""What a model function's arguments can be annotated with, and the stage that is any function of the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

from thetahat.errors import ModelError
from thetahat.language.limits import MAX_PARAMETERS


@dataclass(frozen=True)
class Between:
    """A parameter's range. Either end may be infinite, and an estimate may reach a finite one."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not (all(isinstance(end, Real) for end in vars(self).values()) and self.low < self.high):
            raise ModelError(
                f"Between needs two numbers, the lower first, not {self.low!r} and {self.high!r}."
            )


Positive = Between(0, math.inf)
Unit = Between(0, 1)
Correlation = Between(-1, 1)


@dataclass(frozen=True)
class Vector:
    """An argument `beta` that holds `size` parameters, named `beta[0]`, `beta[1]` and so on."""

    size: int

    def __post_init__(self) -> None:
        size: object = self.size
        if not (isinstance(size, Integral) and 1 <= self.size <= MAX_PARAMETERS):
            raise ModelError(f"Vector needs a whole number from 1 to {MAX_PARAMETERS:,}, not {size!r}.")


@dataclass(frozen=True)
class Statistic:
    """A stage whose estimates are what `function` returns, as a mapping from their names to numbers.

    The function's arguments name columns, or it has one argument, which takes a pandas DataFrame.
    """

    function: Callable[..., object]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ModelError(f"Statistic needs a function, not {self.function!r}.")
