"""Asymptotic variances of estimators at given parameters, by exact summation or quadrature."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.data import Column, Table, as_table
from thetahat.data.memory import frame_table
from thetahat.errors import ModelError
from thetahat.estimation.run import Run, Settings
from thetahat.estimation.stages.batches import weighted_sum
from thetahat.estimation.stages.moments import statistics_of
from thetahat.estimation.stages.sequence import needs_of, solve_stage
from thetahat.estimation.stages.supplied import by_symbol, check_truth
from thetahat.estimation.task import Task
from thetahat.graph import Expr, column, evaluate
from thetahat.inference.expected import population_covariance, step_at
from thetahat.inference.joint import joint_model, outcomes, stated_terms
from thetahat.inference.kinds import without_formula
from thetahat.inference.links import is_likelihood, likelihood_link, other_links
from thetahat.inference.polynomials import polynomial_outcomes
from thetahat.inference.population import population
from thetahat.language.binding import columns_of
from thetahat.language.model import Model, Moment, OpaqueStatistic, Ranks, Term
from thetahat.language.reading import mentioned_names, read_model
from thetahat.language.sample import Sample
from thetahat.messages import listing
from thetahat.simulation.design import covariates_of

if TYPE_CHECKING:
    import pandas as pd

_BIAS = 1e-5  # in standard deviations of one observation: far above the error of quadrature
_MOST_POINTS = 10_000


def efficiency(
    model: object, params: Mapping[str, Any], estimators: Mapping[str, object] | None = None, data: Any = None
) -> pd.DataFrame:
    """Return n times each estimator's asymptotic variance, with a row for each parameter.

    The data follow `model` at `params`, and `data` holds the covariates. The column "mle" comes first, then
    the `estimators`, each a model or a list of stages. A parameter that an estimator lacks is NaN.
    """
    import pandas as pd

    return pd.DataFrame(_Comparison(model, estimators, data).at(params)).rename_axis("parameter")


def efficiency_table(
    model: object, params: Mapping[str, Any], estimators: Mapping[str, object] | None = None, data: Any = None
) -> tuple[tuple[str, ...], pd.DataFrame]:
    """Return the names of the `params` that are sequences of values, and `efficiency` over their grid."""
    import pandas as pd

    comparison, labels = (
        _Comparison(model, estimators, data),
        ["parameter", "estimator", "variance", "efficiency"],
    )
    axes = {name: list(values) for name, values in dict(params).items() if np.ndim(values) == 1}
    if len(axes) not in (1, 2) or not 0 < np.prod([len(values) for values in axes.values()]) <= _MOST_POINTS:
        raise ModelError(
            f"A map needs a sequence of values for one or two parameters, and {_MOST_POINTS:,} points at most."
        )
    if clashes := [name for name in axes if name in labels]:
        raise ModelError(f"{listing(clashes)} names a column of the map's table. Rename that parameter.")
    records = []
    for point in product(*axes.values()):
        found = comparison.at({**params, **dict(zip(axes, point))})
        for estimator, variances in found.items():
            for name, variance in variances.items():
                records.append((*point, name, estimator, variance, found["mle"].get(name, np.nan) / variance))
    return tuple(axes), pd.DataFrame(records, columns=[*axes, *labels])


class _Comparison:
    def __init__(self, spec: object, estimators: Mapping[str, object] | None, data: Any) -> None:
        if not isinstance(estimators, Mapping | None):
            raise ModelError('estimators= takes models by name, as in {"moments": "m := mean(x)"}.')
        self.specs = dict(estimators or {})
        specs = [spec, *self.specs.values()]
        self.table = None if data is None else as_table(data, wanted=lambda: _mentioned(specs))
        stated = read_model(spec, self.table, simulated=True)
        self.terms = stated_terms(stated, "Efficiency")
        self.model = joint_model(stated, self.terms)
        self.drawn = {symbol for term in self.terms for symbol in outcomes(term)}
        self.covariates = Sample({}, 1)
        if self.table is not None:
            self.covariates = _covariates(self.model, self.table, self.drawn)

    def at(self, params: Mapping[str, Any]) -> dict[str, dict[str, float]]:
        truth = by_symbol("params", params, self.model)
        check_truth(truth, self.model.parameters, self.model)
        polynomial = polynomial_outcomes(self.terms, [self.model])
        sample, table, models = self._population(truth, polynomial)
        # Estimators are read against a population, and only then show whether a few points will do.
        if (fewer := polynomial_outcomes(self.terms, [self.model, *models.values()])) != polynomial:
            sample, table, models = self._population(truth, fewer)
        _refuse_infinite_information(self.terms, sample, truth)
        found = {} if "mle" in self.specs else {"mle": self._variances("mle", self.model, sample, truth)}
        for name, model in models.items():
            # The truth's own splines keep their knots.
            shared = {s: sample.columns[s] for basis in self.model.bases for s in basis.symbols}
            own = replace(sample, columns=columns_of(model, table) | shared)
            found[name] = self._variances(name, model, own, truth)
        return found

    def _population(
        self, truth: Mapping[Expr, float], polynomial: set[Expr]
    ) -> tuple[Sample, Table, dict[str, Model]]:
        sample = population(self.terms, self.covariates, truth, polynomial)
        table = self._as_table(sample)
        return sample, table, {name: read_model(spec, table) for name, spec in self.specs.items()}

    def _as_table(self, sample: Sample) -> Table:
        assert sample.rows is not None
        sources = {self.model.sources[symbol]: symbol for symbol in self.drawn}
        drawn = {source.name: Column(sample.columns[s], source.levels, True) for source, s in sources.items()}
        given = None if self.table is None else self.table.take(sample.rows)
        names = list(dict.fromkeys([*drawn, *(given.names if given else ())]))
        return frame_table(
            names,
            lambda name: drawn[name] if given is None or name in drawn else given.column(name),
            range(sample.size),
        )

    def _variances(
        self, name: str, model: Model, sample: Sample, truth: Mapping[Expr, float]
    ) -> dict[str, float]:
        values: dict[Expr, Array] = {}
        steps = []
        with np.errstate(all="ignore"):
            for stage in model.stages:
                if isinstance(stage, Ranks | OpaqueStatistic):
                    raise ModelError(
                        f"No sum or integral gives the variance of `{stage.source}`. Use th.study."
                    )
                earlier, constraints = needs_of(model, stage)
                task = Task(stage, sample, stage.parameters, {s: values[s] for s in earlier}, constraints)
                steps.append(step_at(task, _limit(task, truth), self.terms))
                values.update(zip(task.free, steps[-1].estimates.points.T))
            points = np.array([list(values.values())])[:, :, 0]
            regular: list[Mask] = []
            soundness: dict[Expr, bool] = {}
            for step in steps:
                regular.append(step.estimates.regular & all(soundness[s] for s in step.task.known))
                soundness.update(zip(step.task.free, regular[-1][0]))
            run = Run(
                model, sample, Settings(), tuple(steps), points, points, np.hstack(regular), ["converged"], {}
            )
            if reason := without_formula(run):
                raise ModelError(
                    f"No sum or integral gives the variance of {name!r}, since {reason}. Use th.study."
                )
            variances = np.where(run.regular[0], population_covariance(run).diagonal(), np.nan)
            _refuse_bias(name, run, truth, np.sqrt(variances))
        return {symbol.name: float(variance) for symbol, variance in zip(model.parameters, variances)}


def _mentioned(specs: Iterable[object]) -> list[str]:
    return [name for spec in specs for name in mentioned_names(spec)]


def _covariates(model: Model, table: Table, drawn: set[Expr]) -> Sample:
    """Return the checked covariates, as rows of equal probability."""
    columns = dict(covariates_of(model, table, [model.sources[symbol].name for symbol in drawn]).columns)
    # A column that only an estimator uses, such as an instrument, needs every row kept apart too.
    columns[column("`row")] = np.arange(table.size, dtype=float)
    return Sample(columns, table.size, frequencies=np.full(table.size, 1 / table.size))


def _limit(task: Task, truth: Mapping[Expr, float]) -> Array:
    """Return the values (1, P) to which a stage's estimates tend, taking those in `truth` on trust."""
    if isinstance(task.stage, Moment):
        return np.full((1, 1), statistics_of(task, population=True).values[task.free[0]])
    if all(symbol in truth for symbol in task.free):
        return np.array([[truth[symbol] for symbol in task.free]])
    assert task.sample.frequencies is not None
    # As a thousand observations, without the remote points that would mislead the start values.
    counts = 1000 * task.sample.frequencies
    sample = replace(task.sample, frequencies=counts, rows=None).take(
        np.flatnonzero(counts > 1e-14 * counts.max())
    )
    start = {symbol: np.array([truth[symbol]]) for symbol in task.free if symbol in truth}
    found = solve_stage(replace(task, sample=sample, start=start))
    if found.statuses[0] != "converged":
        raise ModelError(f"On endless data, `{task.stage.source}` has the status {found.statuses[0]!r}.")
    return found.points


def _refuse_bias(name: str, run: Run, truth: Mapping[Expr, float], spreads: Array) -> None:
    """A variance says nothing of an estimator that tends to the wrong value."""
    assert run.sample.frequencies is not None
    limits = dict(zip(run.model.parameters, run.points[0]))
    for step in run.steps:
        if not isinstance(step.task.stage, Moment):
            link = likelihood_link(step, ()) if is_likelihood(step) else next(other_links(step, ()))
            assert link.terms is not None
            mean = weighted_sum(
                run.sample.frequencies[None], link.terms(run.sample, np.arange(run.sample.size))
            )[0]
            limits.update(zip(link.unknowns, step.estimates.points[0] + link.inverse[0] @ mean))
    for (symbol, limit), spread in zip(limits.items(), spreads):
        if symbol in truth and abs(limit - truth[symbol]) > _BIAS * spread + 1e-12 * abs(limit):
            if name == "mle":
                raise ModelError(f"{symbol.name!r} is at an end of its range, where no variance is defined.")
            raise ModelError(
                f"The estimator {name!r} is not consistent for {symbol.name!r}: it tends to about {limit:.4g}, "
                f"not {truth[symbol]:.4g}. Use th.study to see its bias."
            )


def _refuse_infinite_information(terms: Sequence[Term], sample: Sample, truth: Mapping[Expr, float]) -> None:
    for term in terms:
        assert term.law is not None
        for edge in term.law.distribution.edges():
            if np.any(evaluate([edge.power], {**truth, **sample.columns})[0] <= 2):
                raise ModelError(
                    f"The support of `{term.source}` depends on a parameter, and the information about it is "
                    "infinite, so its variance does not fall as 1/n. Use th.study."
                )
