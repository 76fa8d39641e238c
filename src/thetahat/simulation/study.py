"""Monte Carlo studies: several estimators, each applied to the same simulated samples."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from thetahat.arrays import Array, Mask
from thetahat.estimation.run import Run
from thetahat.estimation.stages.sequence import estimate
from thetahat.graph import evaluate
from thetahat.inference.covariance import covariance, masked
from thetahat.inference.kinds import choose_kind
from thetahat.inference.result import Kind
from thetahat.language.sample import Sample
from thetahat.simulation.blocks import Blocks, Progress
from thetahat.simulation.bootstrap import resample
from thetahat.simulation.design import Design
from thetahat.simulation.replicates import Estimator, Replicates, lone, starts_from

_INNER_REPS = 200  # of the bootstrap within each replicate


@dataclass(frozen=True, eq=False, kw_only=True)
class Contender(Estimator):
    """An estimator with its own `covariates`, and the kind of covariance that was `asked` for."""

    covariates: Sample
    asked: Kind | None = None

    def errors(self, run: Run) -> Array:
        kind = choose_kind(run, self.asked)
        if kind != "bootstrap":
            return np.sqrt(covariance(run, kind).diagonal(axis1=1, axis2=2))
        errors = np.full(run.values.shape, np.nan)
        if self.asked is not None:  # it costs hundreds of times as much, so it is never the default
            for which in np.flatnonzero(run.regular.any(axis=1)).tolist():
                one = estimate(self.model, lone(run.steps[0].task.sample, which), self.settings)
                inner = resample(one, _INNER_REPS, "rows", self.settings.seed).covariance
                errors[which] = np.sqrt(masked(one, inner[None])[0].diagonal())
        return errors


@dataclass(frozen=True, eq=False)
class Outcome:
    """One estimator's replicates. `truth` (P,) is NaN for a parameter that the true model lacks."""

    names: tuple[str, ...]
    truth: Array
    replicates: Replicates


@dataclass(frozen=True, eq=False)
class _Job:
    design: Design
    contenders: tuple[Contender, ...]

    def __call__(self, rng: np.random.Generator, block: range) -> list[Replicates]:
        drawn = self.design.draw(rng, len(block))
        return [one.on(self.design.columns_for(one.model, one.covariates, drawn)) for one in self.contenders]


def run_study(
    design: Design,
    contenders: Mapping[str, Contender],
    reps: int,
    seed: int,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> dict[str, Outcome]:
    job = _Job(design, tuple(_started(design, contender) for contender in contenders.values()))
    models = [design.model, *(contender.model for contender in contenders.values())]
    blocks = Blocks.for_models(models, design.covariates.size).run(job, reps, seed, executor, progress)
    return {
        name: _outcome(design, contender, Replicates.joined(parts))
        for (name, contender), parts in zip(contenders.items(), zip(*blocks))
    }


def _started(design: Design, contender: Contender) -> Contender:
    settings = contender.settings
    start = starts_from(contender.model, design.truth, settings.fixed) | dict(settings.start)
    return replace(contender, settings=replace(settings, start=start))


def _outcome(design: Design, contender: Contender, found: Replicates) -> Outcome:
    known = {symbol.name: value for symbol, value in design.truth.items()}
    for name, expr in design.model.shorthands.items():
        if expr.symbols <= design.truth.keys():
            known[name] = float(evaluate([expr], design.truth)[0])
    parameters = contender.model.parameters
    free = [place for place, symbol in enumerate(parameters) if symbol not in contender.settings.fixed]
    names = tuple(parameters[place].name for place in free)
    truth = np.array([known.get(name, np.nan) for name in names])
    return Outcome(names, truth, replace(found, values=found.values[:, free], se=found.se[:, free]))


def summarise(outcome: Outcome, level: float) -> dict[str, Array]:
    """Return the columns of the study's table. The Monte Carlo errors assume no law for the estimates."""
    found, truth = outcome.replicates, outcome.truth
    with np.errstate(all="ignore"):
        # Rows are parameters from here on, so that sums run along memory.
        values, se = np.ascontiguousarray(found.values.T), np.ascontiguousarray(found.se.T)
        finite, with_se, errors = np.isfinite(values), np.isfinite(se), values - truth[:, None]
        used = finite.sum(axis=1)
        mean, mean_error = _mean(values, finite)
        variance, variance_error = _mean((values - mean[:, None]) ** 2, finite)
        bessel = np.where(used > 1, used / (used - 1), np.nan)
        sd = np.sqrt(bessel * variance)
        mean_se, mean_se_error = _mean(se, with_se)
        mse, mse_error = _mean(errors * errors, finite)
        covered = np.where(np.isnan(errors), np.nan, np.abs(errors) <= ndtri((1 + level) / 2) * se)
        coverage, coverage_error = _mean(covered, with_se)
        return {
            "truth": truth,
            "mean": mean,
            "bias": mean - truth,
            "sd": sd,
            "mean_se": mean_se,
            "rmse": np.sqrt(mse),
            "coverage": coverage,
            "bias_mcse": mean_error,
            "sd_mcse": bessel * variance_error / (2 * sd),
            "mean_se_mcse": mean_se_error,
            "rmse_mcse": mse_error / (2 * np.sqrt(mse)),
            "coverage_mcse": coverage_error,
            "finite": used,
            "with_se": with_se.sum(axis=1),
            **{status: np.full(len(truth), count) for status, count in found.counts.items()},
        }


def _mean(values: Array, counted: Mask) -> tuple[Array, Array]:
    """Return the mean of each row's `counted` entries, and its standard error."""
    count = counted.sum(axis=1)
    mean = np.where(counted, values, 0).sum(axis=1) / count
    gaps = np.where(counted, values - mean[:, None], 0)
    return mean, np.sqrt(np.vecdot(gaps, gaps) / (count - 1) / count)
