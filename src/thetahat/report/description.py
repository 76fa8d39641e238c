"""All that is said about a fit, as plain data. The text, the page and the JSON are renderings of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from thetahat.estimation.results import Diagnosis, Maximum, Status
from thetahat.estimation.stages.demands import broken_limits
from thetahat.estimation.structure.plan import plan_of
from thetahat.graph import Expr
from thetahat.inference.result import Kind, Result
from thetahat.language.model import Equations, Likelihood, Moment, OpaqueLikelihood, OpaqueStatistic, Stage
from thetahat.report.tables import Intervals, wald_intervals

_METHODS: dict[type[Stage], str] = {
    Likelihood: "likelihood",
    OpaqueLikelihood: "likelihood",
    Equations: "equations",
    Moment: "moments",
    OpaqueStatistic: "statistic",
}
_ROWS_TRIED = 64
_JUST_BELOW_ZERO = np.array([-1e-200])  # its inverse is negative, and its square is 0


@dataclass(frozen=True)
class Parameter:
    """A number that does not apply is NaN. A plugged-in parameter has no `stage`."""

    name: str
    stage: int | None
    method: str
    fixed: bool
    estimate: float
    se: float
    naive_se: float
    lower: float
    upper: float
    z: float
    p: float


@dataclass(frozen=True)
class Untraced:
    function: str
    reason: str


@dataclass(frozen=True)
class Description:
    """The fields are those of the JSON format, which docs/reports.md documents."""

    status: Status
    model: tuple[str, ...]
    staged: bool
    penalty: str | None
    numerical_derivatives: tuple[Untraced, ...]
    nobs: int
    rows: int
    dropped: int
    columns: tuple[str, ...]
    weights: str | None
    sampling_weights: str | None
    cluster: str | None
    clusters: int | None
    loglik: float
    aic: float
    bic: float
    cov_kind: Kind
    interval_method: str
    interval_level: float
    interval_remarks: Mapping[str, str]
    parameters: tuple[Parameter, ...]
    diagnoses: tuple[Diagnosis, ...]
    maxima: tuple[Maximum, ...]


def describe(result: Result, intervals: Intervals | None = None) -> Description:
    model, options = result.model, result.options
    intervals = intervals or wald_intervals(result)
    return Description(
        status=result.status,
        model=model.text,
        staged=result.run.staged,
        penalty="firth" if result.run.settings.firth else None,
        numerical_derivatives=tuple(
            Untraced(stage.source, stage.reason)
            for stage in model.stages
            if isinstance(stage, OpaqueLikelihood)
        ),
        nobs=result.nobs,
        rows=result.table.size,
        dropped=result.dropped,
        columns=model.columns,
        weights=options.weights,
        sampling_weights=options.sampling_weights,
        cluster=options.cluster,
        clusters=result.run.sample.groups or None,
        loglik=result.loglik,
        aic=result.aic,
        bic=result.bic,
        cov_kind=result.kind,
        interval_method=intervals.method,
        interval_level=intervals.level,
        interval_remarks=intervals.remarks,
        parameters=_parameters(result, intervals),
        diagnoses=result.diagnoses,
        maxima=result.maxima,
    )


def _parameters(result: Result, intervals: Intervals) -> tuple[Parameter, ...]:
    model, se = result.model, result.se
    origins = {p: (stage.number, _METHODS[type(stage)]) for stage in model.stages for p in stage.parameters}
    naive = np.full(len(se), np.nan) if result.naive is None else np.sqrt(result.naive.diagonal())
    numbers = np.column_stack([result.values, se, naive, intervals.lower, intervals.upper]).tolist()
    testable = _may_be_zero(result)
    found = []
    for symbol, (estimate, error, naive_error, lower, upper) in zip(model.parameters, numbers):
        z = estimate / error if symbol in testable and error > 0 else math.nan
        stage, method = origins.get(symbol, (None, "plugin"))
        fixed, p = symbol in result.run.settings.fixed, math.erfc(abs(z) / math.sqrt(2))
        found.append(
            Parameter(symbol.name, stage, method, fixed, estimate, error, naive_error, lower, upper, z, p)
        )
    return tuple(found)


def _may_be_zero(result: Result) -> set[Expr]:
    """Return the parameters for which a test of 0 makes sense: coefficients, and those with no range."""
    model = result.model
    solved = [
        step.task for step in result.run.steps if not isinstance(step.task.stage, Moment | OpaqueStatistic)
    ]
    open_ended = {symbol for task in solved for symbol in task.free} - model.coefficients
    open_ended.difference_update(*(constraint.slack.symbols for constraint in model.constraints))
    points = dict(zip(model.parameters, result.points[:, None]))
    for task in solved:
        open_ended -= plan_of(task).constrained
        # A range can also be implied, as that of s is by rate=1/s.
        few = task.sample.at_hand.take(slice(_ROWS_TRIED))
        for symbol in open_ended.intersection([*task.free, *task.known]):
            if any(
                broken_limits(replace(task, sample=few, known={**points, symbol: _JUST_BELOW_ZERO}), [symbol])
            ):
                open_ended.remove(symbol)
    return open_ended | model.coefficients
