"""A model and a partitioned table, joined into a sample whose every partition has been checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from thetahat.data import Table
from thetahat.data.table import T
from thetahat.errors import DataError, ModelError
from thetahat.estimation.run import Run
from thetahat.inference.jumps import has_jump
from thetahat.inference.result import Options
from thetahat.language.binding import bind
from thetahat.language.model import Likelihood, Model, Moment, OpaqueLikelihood, OpaqueStatistic, Ranks
from thetahat.language.names import stages_of
from thetahat.language.needs import conditions_met, refuse_unmet, statements_of
from thetahat.language.reading import read_model
from thetahat.language.sample import Labels, Parts, Sample, joined
from thetahat.partitions.absent import ABSENT, LOAD_THEM, PartitionedSample
from thetahat.partitions.table import PartitionedTable

_GLIMPSED_ROWS = 4096


def refusal(what: str, otherwise: str = "") -> ModelError:
    return ModelError(
        f"{what} needs all the rows in memory, but they lie in partitions. {otherwise}{LOAD_THEM}"
    )


def read_against(spec: object, table: PartitionedTable, *, given: Sequence[str] = ()) -> Model:
    """Read a model with the levels of all the partitions, and refuse one that is no sum over them."""
    model = read_model(spec, table.outline(), given=given)
    for basis in model.bases:
        name = basis.symbols[0].name.removesuffix("]").rpartition("[")[0] or basis.symbols[0].name
        raise refusal(f"`{name}`", "Terms with numbers of your own, such as I((x - 40) / 10), do not. ")
    for stage in model.stages:
        if isinstance(stage, Ranks):
            raise refusal(f"`{stage.source}` takes ranks, which")
        if isinstance(stage, Moment) and stage.takes_quantile:
            raise refusal(f"`{stage.source}` takes a quantile, which")
        if isinstance(stage, OpaqueStatistic):
            raise refusal(f"The Statistic `{stage.source}`")
        if isinstance(stage, OpaqueLikelihood):
            raise refusal(f"`{stage.source}` cannot be traced ({stage.reason}), so it")
    if not all(isinstance(stage, str) for stage in stages_of(spec)):
        for stage, again in zip(model.stages, read_model(spec, table.outline(copies=2), given=given).stages):
            if [each.exprs for each in statements_of(stage)] != [each.exprs for each in statements_of(again)]:
                raise refusal(f"`{stage.source}` asks for the number of rows, so it")
    return model


def refuse_jumps(run: Run) -> None:
    """Newton steps on all the rows cannot move a threshold, so it would stay where the pilot put it."""
    for step in run.steps:
        if isinstance(stage := step.task.stage, Likelihood) and has_jump(step, step.task.free):
            raise refusal(f"`{stage.source}` jumps at an estimated threshold, and the search for that")


class _Census(NamedTuple):
    size: int
    frequency: float
    weight: float
    met: Any
    labels: Labels | None
    glimpse: Sample

    def merged(self, other: "_Census") -> "_Census":
        return _Census(
            self.size + other.size,
            self.frequency + other.frequency,
            self.weight + other.weight,
            np.logical_or(self.met, other.met),
            None if self.labels is None or other.labels is None else np.union1d(self.labels, other.labels),
            joined(self.glimpse, other.glimpse),
        )


@dataclass(frozen=True, eq=False)
class _Checked:
    """Each partition as a sample, checked anew whenever it is read."""

    table: Table
    model: Model
    options: Options

    def __call__(self, function: Callable[[Sample, Table], T | None], combine: Callable[[T, T], T]) -> T:
        def of_rows(rows: Table) -> Any:
            sample = bind(self.model, rows, partition=True, **vars(self.options))
            return function(sample, rows) if sample.size else None

        return self.table.gather(of_rows, combine)


def bind_partitions(model: Model, table: Table, options: Options, seed: int) -> Sample:
    """Return a sample whose rows stay in their partitions, or raise a `DataError` that names one at fault."""

    def count(part: Sample, _: Table) -> _Census:
        # A row from each partition, in case few have a positive weight.
        glimpse = part.drawn(_GLIMPSED_ROWS / table.size, seed)
        totals = part.size, part.total(part.frequencies), part.total(part.weights)
        met = conditions_met(model, part.columns)
        return _Census(*totals, met, part.labels, glimpse if glimpse.size else part.take(np.arange(1)))

    checked = _Checked(table, model, options)
    census: _Census | None = checked(count, _Census.merged)
    if census is None:
        raise DataError("The weights are 0 in every row, so there is nothing to fit.")
    refuse_unmet(model, census.met)
    groups = 0 if census.labels is None else len(census.labels)
    if groups == 1:
        raise DataError(f"Clustered errors need two clusters or more, but {options.cluster!r} has one value.")
    return PartitionedSample(
        Parts(checked, census.frequency, census.weight, groups, census.glimpse),
        columns=dict.fromkeys(model.sources, ABSENT),
        size=census.size,
        frequencies=None if options.weights is None else ABSENT,
        sampling_weights=None if options.sampling_weights is None else ABSENT,
        clusters=ABSENT if groups else None,
    )
