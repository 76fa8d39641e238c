"""An estimator applied to a batch of samples. Every replicate comes back, with a status."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.data.memory import frame_table
from thetahat.errors import DataError
from thetahat.estimation.results import STATUSES, Status
from thetahat.estimation.run import Run, Settings, Step
from thetahat.estimation.stages.sequence import estimate, symbols_in
from thetahat.estimation.structure.plan import plan_of
from thetahat.graph import COLUMN, Expr
from thetahat.inference.links import is_likelihood
from thetahat.language.checks import check_stage, passes_screens
from thetahat.language.model import Equations, Likelihood, Model, OpaqueLikelihood
from thetahat.language.needs import unmet_needs
from thetahat.language.sample import Sample
from thetahat.simulation.merging import merged, stacked

_CODES = {status: code for code, status in enumerate(STATUSES)}


@dataclass(frozen=True, eq=False)
class Replicates:
    """Estimates and standard errors (R, P), with each replicate's place in `STATUSES`.

    An estimate is infinite where it diverges and NaN where there is none. `refusal` is the first reason why
    the estimator could not take a replicate's data; such a replicate's status is "nonexistent".
    `diagnosis` is what was found wrong with the first replicate, if anything.
    """

    values: Array
    se: Array
    codes: Indices
    refusal: str | None = None
    diagnosis: str | None = None

    @staticmethod
    def blank(count: int, width: int) -> "Replicates":
        values, se = np.full((2, count, width), np.nan)
        return Replicates(values, se, np.full(count, _CODES["nonexistent"], dtype=np.int8))

    @staticmethod
    def joined(parts: Iterable["Replicates"]) -> "Replicates":
        values, se, codes, refusals, diagnoses = zip(
            *((p.values, p.se, p.codes, p.refusal, p.diagnosis) for p in parts)
        )
        arrays = np.concatenate(values), np.concatenate(se), np.concatenate(codes)
        return Replicates(*arrays, next(filter(None, refusals), None), diagnoses[0])

    def put(self, places: Indices, part: "Replicates") -> None:
        self.values[places], self.se[places], self.codes[places] = part.values, part.se, part.codes

    @property
    def counts(self) -> dict[Status, int]:
        return dict(zip(STATUSES, np.bincount(self.codes, minlength=len(STATUSES)).tolist()))

    @property
    def tally(self) -> str:
        return ", ".join(f"{count:,} {status}" for status, count in self.counts.items() if count)


def starts_from(
    model: Model, values: Mapping[Expr, float], fixed: Mapping[Expr, object]
) -> dict[Expr, float]:
    """Return those of `values` that can serve as a start."""
    searched = [s for s in model.stages if isinstance(s, Likelihood | OpaqueLikelihood | Equations)]
    return {p: values[p] for stage in searched for p in stage.parameters if p in values and p not in fixed}


@dataclass(frozen=True, eq=False)
class Estimator:
    """A model with its options. It gives no standard errors, unless `errors` is overridden."""

    model: Model
    settings: Settings

    def on(self, sample: Sample) -> Replicates:
        """Fit the replicates whose data pass the checks of a single fit, which a batch does not run."""
        sample = merged(self.model, sample)
        if self._refusal(sample) is None:
            return self.on_valid(sample)
        refusals = [self._refusal(lone(sample, which)) for which in range(sample.replicates)]
        kept = np.flatnonzero([refusal is None for refusal in refusals])
        whole = Replicates.blank(sample.replicates, len(self.model.parameters))
        if len(kept):
            whole.put(kept, self._among(sample, kept))
        return replace(whole, refusal=next(filter(None, refusals), None))

    def on_valid(self, sample: Sample) -> Replicates:
        sample = lone(sample, 0) if sample.replicates == 1 else sample
        try:
            run = estimate(self.model, sample, self.settings)
        except DataError as error:
            if sample.replicates == 1:
                return replace(Replicates.blank(1, len(self.model.parameters)), refusal=str(error))
            halves = np.array_split(np.arange(sample.replicates), 2)
            return Replicates.joined(self._among(sample, half) for half in halves)
        codes = np.fromiter(map(_CODES.__getitem__, run.statuses), np.int8, sample.replicates)
        values = np.where((codes == _CODES["failed"])[:, None], np.nan, run.values)
        diagnosis = " ".join(each.message for each in run.diagnoses.get(0, ()))
        found = Replicates(
            values, np.where(np.isfinite(values), self.errors(run), np.nan), codes, None, diagnosis
        )
        if sample.replicates > 1:
            # A fit of its own searches more widely, and is not troubled by the rows that were not drawn.
            doubtful = codes == _CODES["failed"]
            if not all(map(_has_one_peak, run.steps)):
                doubtful |= (codes == _CODES["unidentified"]) | (codes == _CODES["nonexistent"])
            for place in np.flatnonzero(doubtful)[:, None]:
                found.put(place, self._among(sample, place))
        return found

    def errors(self, run: Run) -> Array:
        return np.full(run.values.shape, np.nan)

    def _refusal(self, sample: Sample) -> str | None:
        columns, fixed = sample.columns, self.settings.fixed
        for faults in unmet_needs(self.model, columns):
            for symbol, _ in faults:
                return f"{symbol.name!r} is missing, infinite or of an unknown level in rows that need it."
        bare = Sample(columns, sample.size, sample.replicates)
        for stage in self.model.stages:
            # Rank margins do not exist yet, and always lie where a copula needs them.
            present = all(symbol in columns for symbol in symbols_in(stage) if symbol.op is COLUMN)
            if present and not passes_screens(stage, bare, fixed, ()):
                rows = (
                    stacked(bare)
                    if any(x.ndim == 2 for x in columns.values())
                    else Sample(columns, bare.size)
                )
                try:
                    check_stage(stage, rows, frame_table([], np.asarray, range(rows.size)), fixed, ())
                except DataError as error:
                    return str(error).partition("\n")[0]
        return None

    def _among(self, sample: Sample, chosen: Indices) -> Replicates:
        settings = self.settings
        if (plugin := settings.plugin) is not None and plugin.values.ndim == 2:
            plugin = replace(plugin, values=plugin.values[chosen], points=plugin.points[chosen])
            settings = replace(settings, plugin=plugin)
        return replace(self, settings=settings).on_valid(sample.among(chosen))


def _has_one_peak(step: Step) -> bool:
    return not (is_likelihood(step) and step.task.free) or plan_of(step.task).single_peak


def lone(sample: Sample, which: int) -> Sample:
    """Return one replicate, without the rows that it does not hold."""
    one = sample.replicate(which)
    return (
        one if one.frequencies is None or one.frequencies.all() else one.take(np.flatnonzero(one.frequencies))
    )
