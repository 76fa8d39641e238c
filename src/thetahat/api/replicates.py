"""Bootstraps and Monte Carlo studies as users see them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from thetahat.api.options import one_of, read_share
from thetahat.arrays import Array
from thetahat.errors import FitWarning
from thetahat.estimation.results import STATUSES, Status
from thetahat.report.tables import printable, text_table
from thetahat.simulation.bootstrap import Resampled
from thetahat.simulation.replicates import Replicates
from thetahat.simulation.study import Outcome, summarise

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_PRINTED = ("truth", "mean", "bias", "sd", "mean_se", "rmse", "coverage")


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """A fit's bootstrap replicates. Each parameter's `se` is over the replicates in which it is finite."""

    _found: Resampled

    @property
    def seed(self) -> int:
        return self._found.seed

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for every replicate: ±inf where an estimate diverges, and NaN where there is none."""
        import pandas as pd

        return pd.DataFrame(self._found.replicates.values, columns=self._names(), copy=True)

    @property
    def statuses(self) -> pd.Series[str]:
        """Every replicate's status."""
        return _statuses(self._found.replicates)

    @property
    def counts(self) -> dict[Status, int]:
        """The number of replicates with each status."""
        return self._found.replicates.counts

    @property
    def se(self) -> pd.Series[float]:
        import pandas as pd

        return pd.Series(np.sqrt(self._found.covariance.diagonal()), self._names(), name="se")

    @property
    def cov(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self._found.covariance, self._names(), self._names(), copy=True)

    @property
    def notes(self) -> list[str]:
        """What the summaries leave out, and any reason to doubt them."""
        status = self._found.run.statuses[0]
        doubt = (
            f"The fit's status is {status!r}, and a bootstrap is only known to be valid at a regular maximum."
        )
        return [doubt] * (status != "converged") + self._found.caveats()

    def conf_int(
        self, level: float = 0.95, method: Literal["percentile", "bca"] = "percentile"
    ) -> pd.DataFrame:
        """Return the `lower` and `upper` ends of percentile, or bias-corrected and accelerated, intervals."""
        level, method = read_share("level", level), one_of("method", method, ("percentile", "bca"))
        if (reps := len(self._found.finite)) + 1 < (needed := round(2 / (1 - level))):
            message = f"{reps:,} replicates cannot reach the tails of this interval, so it is too short."
            warnings.warn(
                f"{message} Use at least {needed:,}, and better ten times that.", FitWarning, stacklevel=2
            )
        return self._interval(level, method)

    def _interval(self, level: float, method: Literal["percentile", "bca"]) -> pd.DataFrame:
        import pandas as pd

        title = f"{100 * level:.10g}% bootstrap, {'BCa' if method == 'bca' else method}"
        columns = pd.Index(["lower", "upper"], name=title)
        return pd.DataFrame(self._found.interval(level, method), self._names(), columns)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each parameter, with the 95% percentile interval and the `finite` replicates."""
        import pandas as pd

        found = self._found
        finite = found.finite.sum(axis=0)
        with np.errstate(invalid="ignore"):
            bias = found.replicates.values.sum(axis=0, where=found.finite) / finite - found.run.values[0]
        frame = pd.DataFrame({"estimate": found.run.values[0], "bias": bias, "se": self.se}, self._names())
        return frame.join(self._interval(0.95, "percentile").rename_axis(columns=None)).assign(finite=finite)

    def plot(self) -> Figure:
        """Return a figure of each parameter's replicates, with the estimate and the percentile interval."""
        from thetahat.report.plots.sampling import plot_bootstrap

        return plot_bootstrap(self._found)

    def __repr__(self) -> str:
        found, frame = self._found, self.to_frame()
        unit = "rows" if found.run.sample.clusters is None else "clusters"
        title = f"Bootstrap of {unit}" if found.scheme == "rows" else "Parametric bootstrap"
        return "\n".join(
            [
                f"{title}: {len(found.finite):,} replicates ({found.replicates.tally}), seed {self.seed}",
                "",
                text_table(["", *frame.columns], frame.itertuples()),
                "",
                "Intervals are 95% percentile intervals.",
                *map(printable, self.notes),
            ]
        )

    def _names(self) -> list[str]:
        return [symbol.name for symbol in self._found.run.model.parameters]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A Monte Carlo study of `reps` samples of `n` rows. Coverage is that of Wald intervals at `level`."""

    model: str
    n: int
    reps: int
    seed: int
    level: float
    _outcomes: Mapping[str, Outcome]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each estimator and parameter.

        `mean`, `bias`, `sd` and `rmse` are over the `finite` estimates, and `mean_se` and `coverage` over the
        replicates `with_se`. Columns that end in `_mcse` are Monte Carlo errors; the last five count statuses.
        """
        import pandas as pd

        parts = [summarise(outcome, self.level) for outcome in self._outcomes.values()]
        return pd.DataFrame(
            {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}, self._labels()
        )

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for every replicate, and a column for each estimator and parameter."""
        return self._by_replicate([outcome.replicates.values for outcome in self._outcomes.values()])

    @property
    def se(self) -> pd.DataFrame:
        """The standard errors of `estimates`."""
        return self._by_replicate([outcome.replicates.se for outcome in self._outcomes.values()])

    @property
    def statuses(self) -> pd.DataFrame:
        """A row for every replicate, and a column for each estimator."""
        import pandas as pd

        return pd.DataFrame({name: _statuses(outcome.replicates) for name, outcome in self._outcomes.items()})

    @property
    def notes(self) -> list[str]:
        """What the table's summaries leave out."""
        notes = []
        for name, outcome in self._outcomes.items():
            found = outcome.replicates
            finite, with_se = (np.isfinite(x).sum(axis=0) for x in (found.values, found.se))
            if finite.min() < self.reps:
                notes.append(f"{name}: summaries are over the finite estimates, as few as {finite.min():,}.")
            if (with_se < finite).any():
                notes.append(
                    f"{name}: mean_se and coverage are over the replicates with a standard error, as few as "
                    f"{with_se.min():,}."
                )
            if found.diagnosis and not found.counts["converged"]:
                notes.append(f"{name}: no replicate converged. In the first: {found.diagnosis}")
            if found.refusal:
                notes.append(f"{name}: some samples were refused. In the first: {found.refusal}")
        return notes

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()

    def plot(self) -> Figure:
        """Return a figure of each estimator's sampling distribution against its normal limit."""
        from thetahat.report.plots.sampling import plot_study

        return plot_study(self._outcomes)

    def __repr__(self) -> str:
        rows = [[*label, *numbers] for label, *numbers in self.table[[*_PRINTED, "bias_mcse"]].itertuples()]
        tallies = [f"{name}: {outcome.replicates.tally}" for name, outcome in self._outcomes.items()]
        return "\n".join(
            [
                f"Study of {self.reps:,} samples of {self.n:,} rows, seed {self.seed}",
                *(f"  {printable(line)}" for line in self.model.splitlines()),
                "",
                text_table(["estimator", "parameter", *_PRINTED, "bias_mcse"], rows, left=(0, 1)),
                "",
                f"Coverage is that of {100 * self.level:g}% Wald intervals.",
                *map(printable, tallies + self.notes),
            ]
        )

    def _labels(self) -> pd.MultiIndex:
        import pandas as pd

        pairs = [(estimator, name) for estimator, outcome in self._outcomes.items() for name in outcome.names]
        # Levels in order of appearance keep the index sorted in pandas' sense, so look-ups do not warn.
        levels = [list(dict.fromkeys(labels)) for labels in zip(*pairs)]
        codes = [[level.index(label) for label in labels] for level, labels in zip(levels, zip(*pairs))]
        return pd.MultiIndex(levels, codes, names=["estimator", "parameter"])

    def _by_replicate(self, parts: list[Array]) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(np.hstack(parts), columns=self._labels()).rename_axis("replicate")


def _statuses(found: Replicates) -> pd.Series[str]:
    import pandas as pd

    return pd.Series(pd.Categorical.from_codes(found.codes, pd.Index(STATUSES)), name="status")
