"""Every stage of a fit, refitted to resampled rows or to draws from the fit itself."""

import warnings
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtr, ndtri

from thetahat.arrays import Array, Mask
from thetahat.errors import FitWarning, ModelError
from thetahat.estimation.run import Run, Settings
from thetahat.estimation.structure.plan import plan_of
from thetahat.graph import Expr, evaluate
from thetahat.inference.lawless import lawless_notes, require_varying_stages
from thetahat.inference.links import is_likelihood
from thetahat.inference.result import Result
from thetahat.inference.whitening import whitening
from thetahat.language.sample import Sample
from thetahat.messages import listing
from thetahat.simulation.blocks import Blocks, Progress
from thetahat.simulation.draws import drawn_sample, expanded
from thetahat.simulation.replicates import Estimator, Replicates, starts_from
from thetahat.simulation.resampling import Jackknife, Resampler

Scheme: TypeAlias = Literal["rows", "parametric"]

COVARIANCE_REPS = 1000


@dataclass(frozen=True, eq=False)
class Resampled:
    """A run's bootstrap replicates. A fixed parameter has no summaries."""

    run: Run
    scheme: Scheme
    seed: int
    replicates: Replicates

    @cached_property
    def _free(self) -> Mask:
        return np.array([symbol not in self.run.settings.fixed for symbol in self.run.model.parameters], bool)

    @cached_property
    def finite(self) -> Mask:
        """Return the replicates (R, P) over which each parameter's standard error is taken."""
        return np.isfinite(self.replicates.values) & self._free

    @cached_property
    def covariance(self) -> Array:
        """Return the variances over `finite`, with the correlations of the replicates that have them all."""
        values, finite = self.replicates.values, self.finite
        known = finite.sum(axis=0) > 1
        correlation = np.full((len(known), len(known)), np.nan)
        with np.errstate(all="ignore"):
            gaps = np.where(finite, values - values.sum(axis=0, where=finite) / finite.sum(axis=0), 0)
            sd = np.where(known, np.sqrt((gaps * gaps).sum(axis=0) / (finite.sum(axis=0) - 1)), np.nan)
            if len(complete := gaps[finite[:, known].all(axis=1)]) > 1:
                complete = complete - complete.mean(axis=0)
                products = complete.T @ complete
                sizes = np.sqrt(products.diagonal())
                correlation = np.where(products == 0, 0, products / np.outer(sizes, sizes))
        np.fill_diagonal(correlation, 1)
        return np.asarray(correlation * np.outer(sd, sd))

    def interval(self, level: float, method: Literal["percentile", "bca"]) -> Array:
        """Return the ends (P, 2). A replicate that diverges counts as beyond every other."""
        tails = np.array([1 - level, 1 + level]) / 2
        ends = np.full((len(self._free), 2), np.nan)
        for place in np.flatnonzero(self._free).tolist():
            values = self.replicates.values[:, place]
            values = np.sort(values[~np.isnan(values)])
            if len(values) > 1:
                ends[place] = quantiles(
                    values, tails if method == "percentile" else self._bca(place, values, tails)
                )
        return ends

    def _bca(self, place: int, values: Array, tails: Array) -> Array:
        """Return the tail probabilities, corrected for bias and acceleration (Efron 1987)."""
        estimate = self.run.values[0, place]
        # A replicate that equals the estimate differs from it by rounding, or by the solver's tolerance.
        slack = 1e-6 * np.sqrt(self.covariance[place, place])
        bias = ndtri((np.mean(values < estimate - slack) + np.mean(values <= estimate + slack)) / 2)
        with np.errstate(all="ignore"):
            shifted = bias + ndtri(tails)
            room = 1 - self._acceleration[place] * shifted
            return np.where(room > 0, ndtr(bias + shifted / room), np.nan)

    @cached_property
    def _acceleration(self) -> Array:
        jackknife = Jackknife(self.run.model, _data_of(self.run))
        estimator, repeats = _estimator(self.run), jackknife.repeats
        blocks = jackknife.blocks.run(
            lambda _, units: estimator.on_valid(jackknife.without(units)), len(repeats), 0
        )
        values = Replicates.joined(blocks).values
        with np.errstate(all="ignore"):
            influences = repeats @ values / repeats.sum() - values
            variance = repeats @ influences**2
            if self.run.settings.plugin is not None:  # its normal error adds spread, and no skewness
                variance = self.covariance.diagonal()
            # A median among ties is the same whichever row is left out.
            still = np.ptp(values, axis=0) <= 1e-12 * np.abs(values[0])
            return np.where(still, 0, repeats @ influences**3 / (6 * variance**1.5))

    def _swapped(self) -> int:
        """Count the replicates in which a mixture's components come in another order than in the estimate."""
        step, values = self.run.steps[-1], np.vstack([self.run.values, self.replicates.values])
        swapped = np.zeros(len(values), dtype=bool)
        for law, _ in plan_of(step.task).laws if is_likelihood(step) and step.task.free else []:
            parts = [part for _, part in law.distribution.shares(*law.observed) if part.dimension == 1]
            centres = [part.mean() if part.discrete or part.mixed else part.centre() for part in parts]
            scalars = [centre for centre in centres if centre.symbols and not centre.varies]
            for a, b in combinations(evaluate(scalars, dict(zip(self.run.model.parameters, values.T))), 2):
                swapped |= (a < b) & (a[0] > b[0]) | (a > b) & (a[0] < b[0])
        return int(swapped.sum())

    def caveats(self) -> list[str]:
        """Return what a reader of the summaries must know."""
        found, count = [], len(self.finite)
        left_out = np.where(self._free, count - self.finite.sum(axis=0), 0)
        if left_out.any():
            names = [symbol.name for symbol, some in zip(self.run.model.parameters, left_out) if some]
            found.append(
                f"Up to {left_out.max():,} of {count:,} bootstrap replicates have no finite estimate of "
                f"{listing(names)} ({self.replicates.tally}). Standard errors leave those out, so they may "
                "be too small; intervals keep the ones that diverge."
            )
        if swapped := self._swapped():
            found.append(
                f"In {swapped:,} of {count:,} replicates the mixture's components change places. If that is only a "
                "swap of labels, the errors are too large; state an order, such as m1 < m2."
            )
        if self.replicates.refusal:
            found.append(f"Some replicates' data were refused. In the first: {self.replicates.refusal}")
        return found + (lawless_notes(self.run.model) if self.scheme == "parametric" else [])


def quantiles(ordered: Array, levels: Array) -> Array:
    """Interpolate as NumPy does, but give an infinite end where a neighbour is infinite."""
    below, part = np.divmod(np.nan_to_num(levels) * (len(ordered) - 1), 1)
    low, high = ordered[below.astype(np.intp)], ordered[np.ceil(below + part).astype(np.intp)]
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(levels), np.nan, np.where(np.isinf(low), low, low + part * (high - low)))


def resample(
    run: Run,
    reps: int,
    scheme: Scheme,
    seed: int,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Resampled:
    job = _Rows(run) if scheme == "rows" else _Parametric(run)
    return Resampled(
        run, scheme, seed, Replicates.joined(job.blocks.run(job, reps, seed, executor, progress))
    )


def bootstrap_covariance(result: Result, progress: Progress | None = None) -> Array:
    """Return the covariance (P, P) of the row bootstrap, with a warning if it leaves replicates out."""
    run = result.run
    if not run.regular.any():
        return np.full((len(result.names), len(result.names)), np.nan)
    found = resample(run, COVARIANCE_REPS, "rows", run.settings.seed, progress=progress)
    if (~found.finite & run.regular).any():
        warnings.warn(" ".join(found.caveats()), FitWarning, stacklevel=3)
    return found.covariance


def fitted_parameters(run: Run) -> dict[Expr, float]:
    """Return the values from which to draw, or refuse a fit that has none."""
    if (status := run.statuses[0]) in ("nonexistent", "failed"):
        raise ModelError(f"The fit's status is {status!r}, so it has no estimates to draw from.")
    return dict(zip(run.model.parameters, run.points[0].tolist()))


def _estimator(run: Run) -> Estimator:
    # An estimate at a limit is no start: replicates would stay there.
    values = {s: float(x) for s, x, fine in zip(run.model.parameters, run.points[0], run.regular[0]) if fine}
    start = dict(run.settings.start) | starts_from(run.model, values, run.settings.fixed)
    return Estimator(run.model, replace(run.settings, start=start))


def with_new_plugin(settings: Settings, rng: np.random.Generator, count: int) -> Settings:
    """Return the settings with `count` draws of their plug-in, if they have one."""
    if (plugin := settings.plugin) is None:
        return settings
    errors = rng.standard_normal((count, len(plugin.covariance))) @ whitening(plugin.covariance)
    return replace(
        settings, plugin=replace(plugin, values=plugin.values + errors, points=plugin.points + errors)
    )


def _replugged(estimator: Estimator, rng: np.random.Generator, count: int) -> Estimator:
    return replace(estimator, settings=with_new_plugin(estimator.settings, rng, count))


def _data_of(run: Run) -> Sample:
    """Return the sample as it was before any stage added its ranks."""
    return run.steps[0].task.sample


class _Rows:
    def __init__(self, run: Run) -> None:
        self.estimator, self.resampler = _estimator(run), Resampler(run.model, _data_of(run))
        self.blocks = self.resampler.blocks

    def __call__(self, rng: np.random.Generator, block: range) -> Replicates:
        sample = self.resampler.resampled(rng, len(block))
        return _replugged(self.estimator, rng, len(block)).on_valid(sample)


class _Parametric:
    def __init__(self, run: Run) -> None:
        if run.sample.clusters is not None:
            raise ModelError(
                'The model draws independent rows, so it cannot honour cluster=. Use kind="rows".'
            )
        require_varying_stages(run, "Simulation", 'Use kind="rows".')
        self.parameters, self.estimator = fitted_parameters(run), _estimator(run)
        self.sample = expanded(_data_of(run))
        self.blocks = Blocks.for_models([run.model], self.sample.size)

    def __call__(self, rng: np.random.Generator, block: range) -> Replicates:
        sample = drawn_sample(self.estimator.model, self.sample, self.parameters, rng, len(block))
        return _replugged(self.estimator, rng, len(block)).on(sample)
