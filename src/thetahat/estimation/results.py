"""What estimation returns: estimates, and a verdict on them with its evidence."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from thetahat.arrays import Array, Mask

Status: TypeAlias = Literal["converged", "boundary", "unidentified", "nonexistent", "failed"]
STATUSES: tuple[Status, ...] = (
    "converged",
    "boundary",
    "unidentified",
    "nonexistent",
    "failed",
)  # best first

Code: TypeAlias = Literal[
    "separation",
    "unbounded",
    "boundary",
    "nonregular",
    "unidentified",
    "multiple_maxima",
    "support",
    "not_converged",
]


def worst(*statuses: Status) -> Status:
    return max(statuses, key=STATUSES.index)


@dataclass(frozen=True)
class Diagnosis:
    """Something that the numbers alone do not show. `message` gives the cause, and what to do.

    `rows` are the places in the table, from 0, of the rows that it concerns, if it concerns some.
    """

    code: Code
    params: tuple[str, ...]
    message: str
    rows: tuple[int, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Maximum:
    """A local maximum. A `spurious` one fits a mixture's component to a handful of rows."""

    params: dict[str, float]
    loglik: float
    spurious: bool = False


@dataclass(frozen=True, eq=False)
class Estimates:
    """One stage's result for each of R replicates, over its P free parameters.

    `values` (R, P) are for users: limits may be infinite, and NaN where undetermined. `points` (R, P) are the
    finite values at which the likelihood was last evaluated, as near to those limits as makes no difference.
    `inverse_slope` (R, P, P) is the inverse of minus the Jacobian of the stage's summed equations, which for
    a likelihood is the inverse observed information. It is finite: what lies at a limit or along a flat
    direction is held there. `regular` (R, P) marks the parameters that have a valid standard error.
    `kinked` (R,) marks a maximum on a kink, where no Hessian exists and `inverse_slope` is from the expected
    information. `diagnoses` has an entry for each replicate that has some; notes are only sought if R = 1.

    A lone `inverse_slope` may also come as `factors` (J, V), with J V J' equal to it. On an ill-conditioned
    design they keep digits that the product has lost.
    """

    values: Array
    points: Array
    inverse_slope: Array
    regular: Mask
    statuses: list[Status]
    loglik: Array | None = None
    kinked: Mask | None = None
    diagnoses: dict[int, tuple[Diagnosis, ...]] = field(default_factory=dict)
    maxima: tuple[Maximum, ...] = ()
    factors: tuple[Array, Array] | None = None

    def solve(self, columns: Array) -> Array:
        """Return `inverse_slope` @ `columns` (R, P, m)."""
        if self.factors is None:
            return self.inverse_slope @ columns
        outer, inner = self.factors
        return outer @ (inner @ (outer.T @ columns))
