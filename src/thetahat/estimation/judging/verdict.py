"""What holds at the point where a climb ended."""

from dataclasses import dataclass, field

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.results import Diagnosis, Status, worst


@dataclass(eq=False)
class Verdict:
    """`values`, `regular` and `inverse` are as in `Estimates`, for one replicate.

    `point` is in the surface's coordinates, of which `held` lie at a limit or along a flat direction. An
    infinite `height` says that the likelihood is unbounded here, so that a lower maximum should be preferred,
    unless the spike is `pervasive`: one that fits most of the rows exactly is the truth about the data.
    """

    point: Array
    height: float
    values: Array
    inverse: Array
    regular: Mask
    held: Mask
    status: Status = "converged"
    diagnoses: list[Diagnosis] = field(default_factory=list)
    kinked: bool = False
    pervasive: bool = False
    factors: tuple[Array, Array] | None = None

    @classmethod
    def plain(
        cls, point: Array, height: float, values: Array, jacobian: Array, covariance: Array
    ) -> "Verdict":
        """`covariance` is in the coordinates, and `jacobian` carries it to the user's parameters."""
        everything = np.ones(len(point), dtype=bool)
        inverse = jacobian @ covariance @ jacobian.T
        return cls(point, height, values, inverse, everything, ~everything, factors=(jacobian, covariance))

    @classmethod
    def none(cls, point: Array, diagnosis: Diagnosis) -> "Verdict":
        """Return the verdict that there is no estimate, because of a spike or for want of convergence."""
        size, spike = len(point), diagnosis.code == "unbounded"
        nothing = np.zeros(size, dtype=bool)
        height, values, inverse = np.inf if spike else np.nan, np.full(size, np.nan), np.zeros((size, size))
        return cls(
            point,
            height,
            values,
            inverse,
            nothing,
            ~nothing,
            "nonexistent" if spike else "failed",
            [diagnosis],
        )

    @property
    def spike(self) -> bool:
        return self.height == np.inf

    def note(self, status: Status, diagnosis: Diagnosis) -> None:
        self.status = worst(self.status, status)
        self.diagnoses.append(diagnosis)

    def hold(self, which: Mask) -> None:
        """Take some parameters as known: the others' covariance is then conditional on them."""
        roots = np.sqrt(np.abs(self.inverse.diagonal()[which])) + 1e-300
        cross = self.inverse[:, which] / roots
        self.inverse = self.inverse - cross @ np.linalg.pinv(cross[which] / roots[:, None]) @ cross.T
        self.regular, self.factors = self.regular & ~which, None
