"""The fit as users see it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from thetahat.estimation.results import Diagnosis, Maximum, Status
from thetahat.inference.result import Result

if TYPE_CHECKING:
    import pandas as pd

    from thetahat.api.iteration import IteratedFit


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index[str]:
    import pandas as pd

    return pd.Index(names)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model. Look at `status` and `diagnoses` before trusting its numbers."""

    _result: Result

    @property
    def params(self) -> pd.Series[float]:
        """Every stage's estimates: ±inf where one diverges, and NaN where it has no determined limit."""
        import pandas as pd

        return pd.Series(self._result.values.copy(), self._names(), name="estimate", copy=False)

    @property
    def se(self) -> pd.Series[float]:
        """The standard errors: NaN where none is valid."""
        import pandas as pd

        return pd.Series(self._result.se, self._names(), name="se", copy=False)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance matrix of the estimates."""
        import pandas as pd

        return pd.DataFrame(self._result.covariance.copy(), self._names(), self._names(), copy=False)

    @property
    def loglik(self) -> float:
        """The last stage's log-likelihood, all constants included; NaN if it has none."""
        return self._result.loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion; NaN after a plug-in or with sampling weights, where its penalty is wrong."""
        return self._result.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion; NaN where `aic` is."""
        return self._result.bic

    @property
    def nobs(self) -> int:
        """The number of observations in the last stage."""
        return self._result.nobs

    @property
    def status(self) -> Status:
        """One of "converged", "boundary", "unidentified", "nonexistent" and "failed": the worst stage's."""
        return self._result.status

    @property
    def diagnoses(self) -> tuple[Diagnosis, ...]:
        """What the numbers alone do not show, each with its cause and what to do."""
        return self._result.diagnoses

    @property
    def maxima(self) -> tuple[Maximum, ...]:
        """Every local maximum found in the last stage, best first."""
        return self._result.maxima

    def iterate(self, max_sweeps: int = 2000) -> IteratedFit:
        """Maximise over the earlier and the last stage's parameters in turn, and return the full MLE."""
        from thetahat.api.iteration import IteratedFit
        from thetahat.inference.iterate import iterate

        found = iterate(self._result, max_sweeps)
        found.mle.warn()
        return IteratedFit(found.mle, found)

    def _names(self) -> pd.Index[str]:
        return _index(self._result.names).view()  # a view, so that renaming one index renames no other
