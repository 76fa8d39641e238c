"""The full maximum likelihood fit that iterating the stages reaches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from thetahat.api.fit import Fit
from thetahat.inference.iterate import Iteration

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class IteratedFit(Fit):
    """The fit of the joint likelihood, with the way there from the staged estimates."""

    _iteration: Iteration

    @property
    def path(self) -> pd.DataFrame:
        """The free parameters and the joint `loglik` after each sweep; sweep 0 is the staged fit."""
        import pandas as pd

        found = self._iteration
        path = pd.DataFrame(found.path, columns=list(found.names)).rename_axis("sweep")
        path.insert(len(found.names), "loglik", found.logliks, allow_duplicates=True)
        return path

    @property
    def reached(self) -> bool:
        """Whether the path ended at this fit's estimates, and not short of them or at a lower maximum."""
        return self._iteration.reached

    @property
    def rate(self) -> float:
        """The factor by which a sweep multiplies the error near the maximum."""
        return self._iteration.rate

    @property
    def one_step(self) -> pd.Series[float]:
        """One joint Newton step from the staged estimates, which is efficient in large samples."""
        import pandas as pd

        return pd.Series(self._iteration.one_step.copy(), list(self._iteration.names), name="one step")
