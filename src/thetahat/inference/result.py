"""The record of a finished fit, from which all inference, simulation and reports start."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal, TypeAlias

import numpy as np

from thetahat.arrays import Array
from thetahat.data import Table
from thetahat.errors import FitWarning
from thetahat.estimation.results import Diagnosis, Maximum, Status
from thetahat.estimation.run import Run
from thetahat.estimation.stages.batches import counted
from thetahat.graph import ONE, ops
from thetahat.language.model import Model
from thetahat.language.needs import statements_of

Kind: TypeAlias = Literal["hessian", "opg", "expected", "sandwich", "murphy-topel", "naive", "bootstrap"]


@dataclass(frozen=True)
class Options:
    """The columns that weight and group the rows. The other options are in `Run.settings`."""

    weights: str | None = None
    sampling_weights: str | None = None
    cluster: str | None = None

    @property
    def named(self) -> dict[str, str]:
        return {option: name for option, name in vars(self).items() if name is not None}


@dataclass(frozen=True, eq=False)
class Result:
    """A `run` of one replicate, with its `covariance` (P, P) of some `kind`, over `names`.

    `spec` is the model as the user gave it. `table` has the used columns, without the `dropped` rows. `naive`
    takes each stage's inputs as known and its likelihood as true; it is None where no correction was made.
    """

    spec: object
    table: Table
    dropped: int
    options: Options
    run: Run
    kind: Kind
    covariance: Array
    naive: Array | None = None

    @property
    def model(self) -> Model:
        return self.run.model

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple([symbol.name for symbol in self.model.parameters])

    @property
    def values(self) -> Array:
        """Return the estimates as users see them: infinite or NaN where they have no finite limit."""
        return np.asarray(self.run.values[0])

    @property
    def points(self) -> Array:
        """Return the finite values at which to evaluate the model."""
        return np.asarray(self.run.points[0])

    @property
    def se(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    @property
    def status(self) -> Status:
        return self.run.statuses[0]

    @property
    def diagnoses(self) -> tuple[Diagnosis, ...]:
        return self.run.diagnoses.get(0, ())

    @property
    def maxima(self) -> tuple[Maximum, ...]:
        return self.run.steps[-1].estimates.maxima

    @property
    def loglik(self) -> float:
        loglik = self.run.steps[-1].estimates.loglik
        return math.nan if loglik is None else float(loglik[0])

    @cached_property
    def nobs(self) -> int:
        """Return the number of observations that the last stage uses, frequencies counted."""
        task = self.run.steps[-1].task
        conditions = [statement.condition for statement in statements_of(task.stage)]
        used = ONE if ONE in conditions else reduce(ops.either, conditions)
        if used is ONE and task.sample.parts is not None:
            return round(task.sample.parts.count)
        return round(
            task.gather(lambda t: float(counted(t.sample.frequencies, used, t.values(), t.sample).sum()))
        )

    @property
    def aic(self) -> float:
        return self._penalised(2)

    @property
    def bic(self) -> float:
        return self._penalised(math.log(max(self.nobs, 1)))

    def warn(self) -> None:
        """Issue a `FitWarning`, if one is due, at the user's call of the function that calls this."""
        troubled = self.status != "converged"
        messages = [d.message for d in self.diagnoses if troubled or d.code in ("support", "multiple_maxima")]
        if troubled:
            messages.insert(0, f"The fit's status is {self.status!r}.")
        if messages:
            warnings.warn(" ".join(messages), FitWarning, stacklevel=3)

    def _penalised(self, cost: float) -> float:
        # A count of parameters is the right penalty only for a true likelihood, maximised over all of them.
        if self.run.staged or self.options.sampling_weights is not None:
            return math.nan
        return cost * len(self.run.steps[-1].task.free) - 2 * self.loglik
