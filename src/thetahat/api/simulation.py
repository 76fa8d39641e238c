"""Simulated tables, bootstraps and Monte Carlo studies, from the arguments that users give."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from thetahat.api.options import one_of, read_count, read_seed, read_settings, read_share
from thetahat.api.prediction import new_rows
from thetahat.api.replicates import Bootstrap, Study
from thetahat.data import Column, Table, as_table
from thetahat.data.memory import frame_table
from thetahat.errors import FitWarning, ModelError
from thetahat.inference.result import Kind, Result
from thetahat.language.binding import bind
from thetahat.language.faults import require_column
from thetahat.language.model import Model
from thetahat.language.reading import mentioned_names, read_model
from thetahat.messages import listing
from thetahat.report.progress import progress_bar
from thetahat.simulation.bootstrap import Scheme, fitted_parameters, resample
from thetahat.simulation.design import Design, covariates_of, law_of, read_design
from thetahat.simulation.draws import MOST_ROWS, drawn_columns, expanded, recipes_of
from thetahat.simulation.study import Contender, run_study

if TYPE_CHECKING:
    import pandas as pd

_MOST_REPS = 100_000_000
_STREAM = 0x73696D  # or the noise would repeat covariates that were drawn from NumPy with the same seed
_ESTIMATOR_OPTIONS = ("model", "start", "fixed", "cov", "penalty", "cluster", "sampling_weights")


def simulate(
    model: object,
    params: Mapping[str, Any],
    n: int | None = None,
    *,
    data: Any = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Return outcomes drawn from a model: `n` rows, or one for each row of the covariates in `data`.

    Without a `seed`, each call gives new draws.
    """
    table = _covariates(n, data, [model])
    return _simulated(read_design(model, params, table), table, data, seed)


def simulate_fit(result: Result, data: Any, n: int | None, seed: int | None) -> pd.DataFrame:
    model, table, weights = law_of(result.model), result.table, result.options.weights
    if isinstance(data, numbers.Real):
        raise ModelError(
            f"The first argument is a table of covariates. For a number of rows, write n={data}."
        )
    drawn, parameters = drawn_columns(model), fitted_parameters(result.run)
    if n is not None:
        table = _covariates(n, data, [])
        if covariates := sorted(set(model.columns) - drawn.keys()):
            raise ModelError(
                f"The model has covariates, {listing(covariates)}, so give data= in place of n=."
            )
    elif data is not None:
        table = new_rows(data, model, drawn)
    elif weights is not None:
        rows = expanded(bind(result.model, table, weights=weights)).rows
        assert rows is not None
        names = [name for name in table.names if name != weights or name in mentioned_names(result.spec)]
        table = frame_table(names, table.take(rows).column, range(len(rows)))
    return _simulated(Design(model, parameters, covariates_of(model, table, drawn)), table, data, seed)


def bootstrap(result: Result, reps: int, kind: str, seed: int | None, executor: Executor | None) -> Bootstrap:
    if isinstance(kind, str) and kind.startswith("cluster"):
        raise ModelError(
            'To resample clusters, pass cluster= to th.fit; kind="rows" then draws whole clusters.'
        )
    scheme: Scheme = one_of("kind", kind, get_args(Scheme))
    reps, seed = (
        read_count("reps", reps, 2, _MOST_REPS),
        result.run.settings.seed if seed is None else read_seed(seed),
    )
    if result.status == "failed":
        raise ModelError("The fit failed, so there is no estimate to bootstrap. See its diagnoses.")
    with progress_bar("Bootstrap", reps) as progress:
        found = resample(result.run, reps, scheme, seed, _executor(executor), progress)
    made = Bootstrap(found)
    if made.notes:
        warnings.warn(" ".join(made.notes), FitWarning, stacklevel=3)
    return made


def study(
    model: object,
    params: Mapping[str, Any],
    n: int | None = None,
    *,
    data: Any = None,
    reps: int = 1000,
    estimators: Mapping[str, object] | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    level: float = 0.95,
) -> Study:
    """Simulate from a model many times, and apply each estimator to every sample.

    Args:
        model: the text, or the list of stages, that the data follow.
        params: the true value of each of its parameters.
        n: the number of rows in a sample, for a model without covariates.
        data: the covariates, which every sample shares.
        reps: the number of samples.
        estimators: by name, a text, a function or a list of stages; or a dict with that as its "model", and
            any of `fit`'s start, fixed, cov, penalty, cluster and sampling_weights. The default is the MLE.
        seed: settles every result; without one, a new one is taken and kept as `Study.seed`.
        executor: any `concurrent.futures` executor, to share the work among processes or machines.
        level: of the Wald intervals whose coverage is counted.
    """
    reps, level, seed = read_count("reps", reps, 2, _MOST_REPS), read_share("level", level), _seed(seed)
    if estimators is not None and not (isinstance(estimators, Mapping) and estimators):
        raise ModelError('estimators= takes one or more models by name, as in {"moments": "m := mean(x)"}.')
    given = {str(name): _options(name, value) for name, value in (estimators or {}).items()}
    table = _covariates(n, data, [model, *(options["model"] for options in given.values())])
    design = read_design(model, params, table)
    pilot = design.pilot(table) if given else table
    contenders = {
        name: _contender(read_model(options["model"], pilot), options, design, table)
        for name, options in given.items()
    } or {"mle": _contender(design.model, {}, design, table)}
    with progress_bar("Study", reps) as progress:
        outcomes = run_study(design, contenders, reps, seed, _executor(executor), progress)
    return Study(design.model.text[0], table.size, reps, seed, level, outcomes)


def _options(name: object, estimator: object) -> Mapping[str, Any]:
    if not isinstance(estimator, Mapping):
        return {"model": estimator}
    for key in estimator:
        if key not in _ESTIMATOR_OPTIONS:
            raise ModelError(
                f"The estimator {name!r} has {key!r}, but takes only {listing(_ESTIMATOR_OPTIONS)}."
            )
    if "model" not in estimator:
        raise ModelError(f'The estimator {name!r} needs its "model", as in {{"model": ..., "cov": "naive"}}.')
    return estimator


def _contender(model: Model, options: Mapping[str, Any], design: Design, table: Table) -> Contender:
    fit_options = {key: options.get(key) for key in ("start", "fixed", "penalty")}
    settings = read_settings(model, **fit_options, plugin=None, seed=None)
    if len(settings.fixed) == len(model.parameters):
        raise ModelError(f"`{model.text[-1]}` has no parameter to estimate.")
    columns = {key: options[key] for key in ("cluster", "sampling_weights") if options.get(key) is not None}
    for key, name in columns.items():
        require_column(table, name, f"{key}=")
    covariates = covariates_of(model, table, drawn_columns(design.model), **columns)
    asked = None if options.get("cov") is None else one_of("cov", options["cov"], get_args(Kind))
    return Contender(model, settings, covariates=covariates, asked=asked)


def _covariates(n: object, data: Any, specs: Iterable[object]) -> Table:
    if (n is None) == (data is None):
        raise ModelError("Give either n=, the number of rows, or data=, a table of covariates.")
    if data is None:
        return frame_table([], np.asarray, range(read_count("n", n, 1, MOST_ROWS)))
    return as_table(data, wanted=lambda: [name for spec in specs for name in mentioned_names(spec)])


def _seed(seed: object) -> int:
    return int(np.random.default_rng().integers(2**53)) if seed is None else read_seed(seed)


def _executor(executor: Executor | None) -> Executor | None:
    if executor is None or isinstance(executor, Executor):
        return executor
    hint = " For a Dask client, pass client.get_executor()." if hasattr(executor, "get_executor") else ""
    raise ModelError(f"executor= takes a concurrent.futures executor, not a {type(executor).__name__}.{hint}")


def _simulated(design: Design, table: Table, data: Any, seed: int | None) -> pd.DataFrame:
    import pandas as pd

    outcomes = design.outcomes(design.draw(np.random.default_rng([_seed(seed), _STREAM]), 1))
    if isinstance(data, pd.DataFrame) or hasattr(data, "to_pandas"):
        frame: pd.DataFrame = data.copy() if isinstance(data, pd.DataFrame) else data.to_pandas()
    else:
        cells = {name: np.nan if name in outcomes else _cells(table.column(name)) for name in table.names}
        if isinstance(data, Mapping):  # whose columns keep their types
            cells |= {name: data[name] for name in table.names if np.ndim(data.get(name, 0)) == 1}
        labels: Any = table.index()
        frame = pd.DataFrame(cells, index=labels)
    sources = design.model.sources
    counts = {
        sources[s].name
        for recipe in recipes_of(design.model)
        if recipe.law.discrete
        for s, _ in recipe.targets
    }
    for name, outcome in outcomes.items():
        values = outcome.values
        whole = (
            name in counts
            and outcome.levels is None
            and (np.abs(values) < 2**53).all()
            and not (values % 1).any()
        )
        frame[name] = values.astype(np.int64) if whole else _cells(outcome)
    return frame


def _cells(column: Column) -> Any:
    import pandas as pd

    if column.levels is None:
        return column.values if column.values.ndim == 1 else list(column.values)
    codes = np.nan_to_num(column.values, nan=-1).astype(np.intp)
    cells = pd.Categorical.from_codes(codes, pd.Index(column.levels))
    plain = (
        not any(isinstance(level, str) for level in column.levels)
        and cells.categories.is_monotonic_increasing
    )
    # Only a categorical type keeps an order that sorting would not give.
    return cells if column.own_order and not plain else np.asarray(cells)
