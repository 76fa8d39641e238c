"""The fit as users see it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from thetahat.estimation.results import Diagnosis, Maximum, Status
from thetahat.inference.result import Result

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from concurrent.futures import Executor
    from os import PathLike

    import pandas as pd
    from matplotlib.figure import Figure

    from thetahat.api.inference import Derived, Profile, Region, Test
    from thetahat.api.iteration import IteratedFit
    from thetahat.api.replicates import Bootstrap

_MOST_SWEEPS = 10_000_000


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
        from thetahat.api.options import read_count
        from thetahat.inference.iterate import iterate

        found = iterate(self._result, read_count("max_sweeps", max_sweeps, 0, _MOST_SWEEPS))
        found.mle.warn()
        return IteratedFit(found.mle, found)

    def summary(self) -> str:
        """Return the verdict, the estimates and the diagnoses as text."""
        from thetahat.report.text import summary

        return summary(self._result)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from thetahat.report.html import fragment

        return fragment(self._result)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each parameter: its estimate, standard error and 95% Wald interval."""
        from thetahat.report.tables import to_frame

        return to_frame(self._result)

    def to_json(self) -> str:
        """Return the fit as strict JSON."""
        from thetahat.report.serial import to_json

        return to_json(self._result)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page: the model, the verdict, the estimates and plots."""
        from thetahat.report.html import write_report

        write_report(self._result, path)

    def plot(self, kind: Literal["fit", "residuals", "likelihood", "separation"] | None = None) -> Figure:
        """Return a figure of the fit against the data, or of the residuals, the maxima or a separation."""
        from thetahat.report.plots.fits import plot_fit

        return plot_fit(self._result, kind)

    def conf_int(
        self,
        level: float = 0.95,
        method: Literal["wald", "profile", "bootstrap"] = "wald",
        params: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Return the `lower` and `upper` ends of an interval for each parameter, or for those in `params`."""
        from thetahat.api.inference import conf_int

        return conf_int(self._result, level, method, params)

    def derive(self, expressions: str | Sequence[str] | Mapping[str, str], level: float = 0.95) -> Derived:
        """Estimate functions of the parameters, with standard errors by the delta method."""
        from thetahat.api.inference import derive

        return derive(self._result, expressions, level)

    def test(
        self,
        hypothesis: str | Sequence[str],
        method: Literal["lr", "wald", "score", "bootstrap"] | None = None,
        *,
        reps: int | None = None,
        seed: int | None = None,
    ) -> Test:
        """Test equations in the parameters, such as "b == 0"; by the likelihood ratio where there is one."""
        from thetahat.api.inference import test

        return test(self._result, hypothesis, method, reps, seed)

    def profile(self, name: str, level: float = 0.95) -> Profile:
        """Return the profile likelihood of one parameter, with its interval."""
        from thetahat.api.inference import profile

        return profile(self._result, name, level)

    def region(self, first: str, second: str, levels: Sequence[float] = (0.68, 0.95)) -> Region:
        """Return the profile likelihood of two parameters, with their joint confidence regions."""
        from thetahat.api.inference import region

        return region(self._result, first, second, levels)

    def bootstrap(
        self,
        reps: int = 1000,
        kind: Literal["rows", "parametric"] = "rows",
        *,
        seed: int | None = None,
        executor: Executor | None = None,
    ) -> Bootstrap:
        """Refit every stage to resampled rows (whole clusters, if there are any) or to draws from the fit."""
        from thetahat.api.simulation import bootstrap

        return bootstrap(self._result, reps, kind, seed, executor)

    def simulate(self, data: Any = None, *, n: int | None = None, seed: int | None = None) -> pd.DataFrame:
        """Return new outcomes, for the fit's own covariates or those in `data`; or `n` rows, if it has none."""
        from thetahat.api.simulation import simulate_fit

        return simulate_fit(self._result, data, n, seed)

    def predict(
        self, new: Any = None, what: str | None = None, *, quantile: float | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Return each row's mean, a `quantile`, or the shorthand or expression `what`, with intervals."""
        from thetahat.api.prediction import predict

        return predict(self._result, new, what, quantile, level)

    def residuals(self, *, seed: int | None = None) -> pd.Series[float] | pd.DataFrame:
        """Return quantile residuals, which are standard normal if the model is right."""
        from thetahat.api.prediction import residuals

        return residuals(self._result, seed)

    def check(self) -> pd.DataFrame:
        """Return the regularity conditions A1 to A6 and the information-matrix test, with their evidence."""
        from thetahat.api.prediction import check

        return check(self._result)

    def _names(self) -> pd.Index[str]:
        return _index(self._result.names).view()  # a view, so that renaming one index renames no other
