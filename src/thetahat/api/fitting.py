"""The way of a fit: from a model, data and options to a `Fit`."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import compress
from typing import Any, Literal, get_args

import numpy as np

from thetahat.api.fit import Fit
from thetahat.api.gaps import complete_rows
from thetahat.api.options import one_of, read_settings
from thetahat.api.plugin import Estimate, read_plugin, refuse_near_misses
from thetahat.data import Table, as_table
from thetahat.estimation.results import Diagnosis
from thetahat.estimation.stages.sequence import estimate
from thetahat.inference.covariance import covariance, masked, naive_covariance
from thetahat.inference.kinds import choose_kind, without_formula
from thetahat.inference.result import Kind, Options, Result
from thetahat.kernels import single_blas_thread
from thetahat.language.binding import bind, collapse
from thetahat.language.faults import require_column
from thetahat.language.model import Model
from thetahat.language.reading import mentioned_names, observed_names, read_model
from thetahat.language.sample import Sample
from thetahat.messages import listing
from thetahat.partitions import (
    PartitionedTable,
    bind_partitions,
    open_table,
    read_against,
    refusal,
    refuse_jumps,
)
from thetahat.report.progress import progress_bar

_LARGE = 10_000  # rows times parameters, from which BLAS might start threads of its own


def fit(
    model: object,
    data: Any,
    *,
    start: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    cov: Kind | None = None,
    cluster: str | None = None,
    penalty: Literal["firth"] | None = None,
    plugin: Fit | Estimate | None = None,
    missing: Literal["raise", "drop"] | None = None,
    seed: int | None = None,
) -> Fit:
    """Fit a model by maximum likelihood or, given a list of stages, by pseudo maximum likelihood.

    Args:
        model: model text, a function that gives each row's log-likelihood, or a list of stages.
        data: a data frame, a mapping of columns, a file's path, or the one observed column. A large Dask
            frame or folder of Parquet files is fitted without being loaded.
        start: values by name to try as a start, beside the automatic ones.
        fixed: values by name at which to hold parameters.
        weights: the column of whole-number frequencies.
        sampling_weights: the column of survey weights, which imply the sandwich.
        cov: "hessian", "opg", "expected", "sandwich", "murphy-topel", "naive" or "bootstrap".
        cluster: the column that groups dependent rows, which implies the sandwich.
        penalty: "firth" for Firth's bias reduction.
        plugin: estimates from an independent sample, plugged in by name with their uncertainty.
        missing: "drop" leaves out rows that lack a needed value, which are otherwise an error.
        seed: for the random starts and the bootstrap; the same seed gives the same fit.

    Raises:
        ModelError: if the model or an option is wrong.
        DataError: if the data cannot be read, or the model cannot have produced them.
    """
    asked = None if cov is None else one_of("cov", cov, get_args(Kind))
    drop = missing is not None and one_of("missing", missing, ("drop", "raise")) == "drop"
    options = Options(weights, sampling_weights, cluster)
    extra = options.named

    def wanted() -> list[str]:
        return [*mentioned_names(model), *(name for name in extra.values() if isinstance(name, str))]

    table = open_table(data, wanted) or as_table(data, wanted=wanted, observed=lambda: observed_names(model))
    if (partitioned := isinstance(table, PartitionedTable)) and (penalty == "firth" or asked == "bootstrap"):
        raise refusal('penalty="firth"' if penalty == "firth" else 'cov="bootstrap"')
    for option, name in extra.items():
        require_column(table, name, f"{option}=")
    given, outside = ((), None) if plugin is None else read_plugin(plugin, model, table)
    parsed, size = _read(model, table, given), table.size
    if drop and (table := complete_rows(parsed, table, options)).size < size:
        parsed = _read(model, table, given)  # levels and knots follow the rows that are left
    if given:
        refuse_near_misses(parsed)
    settings = read_settings(parsed, start=start, fixed=fixed, penalty=penalty, plugin=outside, seed=seed)
    settings = replace(settings, column_names=table.names)

    table = table.select(
        dict.fromkeys([*(source.name for source in parsed.sources.values()), *extra.values()])
    )
    sample = (
        bind_partitions(parsed, table, options, settings.seed)
        if partitioned
        else _bind(parsed, table, options)
    )
    with single_blas_thread() if sample.size * len(parsed.parameters) >= _LARGE else nullcontext():
        run = estimate(parsed, sample, settings, table)
        if partitioned:
            refuse_jumps(run)
        kind = choose_kind(run, asked)
        if (resampled := kind == "bootstrap") and partitioned:
            raise refusal(f"Since {without_formula(run)}, standard errors take a bootstrap, which")
        matrix = np.empty((0, 0)) if resampled else covariance(run, kind)[0]
        naive = naive_covariance(run, kind)
        result = Result(
            model, table, size - table.size, options, run, kind, matrix, None if naive is None else naive[0]
        )
        if resampled:
            from thetahat.simulation.bootstrap import COVARIANCE_REPS, bootstrap_covariance

            with progress_bar("Bootstrap", COVARIANCE_REPS) as progress:
                matrix = bootstrap_covariance(result, progress)
            result = replace(result, covariance=masked(run, matrix[None])[0])
    result = result if kind == "hessian" else _with_gaps_explained(result)
    if partitioned:
        _ = result.nobs  # counted now, while the partitions are at hand
    result.warn()
    return Fit(result)


def _read(spec: object, table: Table, given: Sequence[str]) -> Model:
    if isinstance(table, PartitionedTable):
        return read_against(spec, table, given=given)
    return read_model(spec, table, given=given)


def _bind(model: Model, table: Table, options: Options) -> Sample:
    sample = bind(model, table, **vars(options))
    return sample if model.sees_rows else collapse(sample)


def _with_gaps_explained(result: Result) -> Result:
    run, variances, notes = result.run, result.covariance.diagonal(), []
    estimated = run.regular[0] & (np.arange(len(variances)) >= len(result.model.given))
    gaps, zeros = (
        tuple(compress(result.names, marks))
        for marks in (run.regular[0] & np.isnan(variances), estimated & (variances == 0))
    )
    if gaps:
        other = "sandwich" if result.kind in ("murphy-topel", "opg", "expected") else "bootstrap"
        advice = "" if result.kind == other else f' Try cov="{other}".'
        message = f'cov="{result.kind}" gives no finite, positive variance for {listing(gaps)}.{advice}'
        notes.append(Diagnosis("nonregular", gaps, message))
    if zeros:
        message = (
            f"The standard error of {listing(zeros)} is 0, since no row of this sample can move the estimate, as "
            "with equal values or a median among ties. That does not make it exact: another sample may differ."
        )
        notes.append(Diagnosis("nonregular", zeros, message))
    return replace(result, run=replace(run, diagnoses={0: (*result.diagnoses, *notes)})) if notes else result
