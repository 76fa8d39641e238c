"""A model's stages, estimated in order, each given the earlier ones."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.data import Table
from thetahat.errors import DataError
from thetahat.estimation.results import Code, Diagnosis, Estimates, Status, worst
from thetahat.estimation.run import Run, Settings, Step
from thetahat.estimation.stages.batches import blank, spread, task_among
from thetahat.estimation.stages.demands import broken_limits
from thetahat.estimation.stages.equations import fit_equations
from thetahat.estimation.stages.moments import describe_moment, fit_moment, fit_statistic
from thetahat.estimation.stages.ranks import with_margin
from thetahat.estimation.stages.weighting import fit_weighted
from thetahat.estimation.task import Task
from thetahat.graph import Expr, evaluate, parameters_in
from thetahat.language.checks import check_stage
from thetahat.language.model import (
    Constraint,
    Equations,
    Likelihood,
    Model,
    Moment,
    OpaqueLikelihood,
    OpaqueStatistic,
    Ranks,
    Stage,
)
from thetahat.language.needs import inputs_of, statements_of
from thetahat.language.sample import Sample
from thetahat.messages import listing

_CODES: dict[Status, Code] = {
    "converged": "nonregular",
    "boundary": "boundary",
    "unidentified": "unidentified",
    "nonexistent": "nonregular",
    "failed": "not_converged",
}


def estimate(model: Model, sample: Sample, settings: Settings, table: Table | None = None) -> Run:
    """Estimate every stage in each replicate.

    Given the `table` of a lone replicate, data that the model cannot have produced raise a `DataError`.
    Otherwise such a replicate has the status "nonexistent" and NaN from that stage on.
    """
    progress = _Progress(model, sample, settings, table if sample.replicates == 1 else None)
    for stage in model.stages:
        progress.advance(stage)
    return progress.finish()


@lru_cache(maxsize=512)
def symbols_in(stage: Stage) -> frozenset[Expr]:
    """Return the columns and parameters that a stage reads."""
    exprs = [expr for statement in statements_of(stage) for expr in (statement.condition, *statement.exprs)]
    exprs += [stage.formula] if isinstance(stage, Moment) else []
    exprs += stage.earlier if isinstance(stage, OpaqueLikelihood) else []
    return frozenset[Expr]().union(*(expr.symbols for expr in exprs))


@lru_cache(maxsize=512)
def needs_of(model: Model, stage: Stage) -> tuple[tuple[Expr, ...], tuple[Constraint, ...]]:
    """Return the earlier parameters that a stage rests on, and the constraints that fall to it."""
    before = model.stages[: model.stages.index(stage)]
    earlier = (*model.given, *(symbol for other in before for symbol in other.parameters))
    constraints = tuple(
        constraint
        for constraint in model.constraints
        if constraint.slack.symbols <= {*earlier, *stage.parameters}
        and not constraint.slack.symbols.isdisjoint(stage.parameters)
    )
    used = inputs_of(model, symbols_in(stage)) | parameters_in(*(c.slack for c in constraints))
    return tuple(symbol for symbol in earlier if symbol in used), constraints


def solve_stage(task: Task) -> Estimates:
    if isinstance(task.stage, Likelihood | OpaqueLikelihood):
        return fit_weighted(task)
    if not task.free:
        return blank(task, "converged")
    if isinstance(task.stage, Equations):
        return fit_equations(task)
    return fit_statistic(task) if isinstance(task.stage, OpaqueStatistic) else fit_moment(task)


class _Progress:
    def __init__(self, model: Model, sample: Sample, settings: Settings, table: Table | None) -> None:
        self.model, self.sample, self.settings, self.table = model, sample, settings, table
        self.place = {symbol: j for j, symbol in enumerate(model.parameters)}
        shape = sample.replicates, len(self.place)
        self.values, self.points = np.empty(shape), np.empty(shape)
        self.regular = np.ones(shape, dtype=bool)
        self.statuses: list[Status] = ["converged"] * sample.replicates
        self.diagnoses: dict[int, tuple[Diagnosis, ...]] = {}
        self.steps: list[Step] = []
        for symbol, value in settings.fixed.items():
            self.values[:, self.place[symbol]] = self.points[:, self.place[symbol]] = value
        if (plugin := settings.plugin) is not None:
            given = np.s_[:, : len(model.given)]
            self.values[given], self.points[given] = plugin.values, plugin.points
            self.regular[given] = plugin.regular
            if plugin.status != "converged":
                self.statuses = [plugin.status] * sample.replicates
                names = tuple(symbol.name for symbol, fine in zip(model.given, plugin.regular) if not fine)
                message = f"The plug-in's own fit has the status {plugin.status!r}; see its diagnoses."
                self._note(0, Diagnosis(_CODES[plugin.status], names, message))

    def advance(self, stage: Stage) -> None:
        earlier, constraints = needs_of(self.model, stage)
        task = self._task(stage, earlier, constraints)
        live = self._usable(stage, earlier) if earlier else None
        if self.table is not None and (live is None or live[0]):
            self._check(task, self.table, earlier)
        elif live is not None:
            for _, broken in broken_limits(task, earlier):
                live &= ~broken
        if live is None or live.all():
            estimates = solve_stage(task)
        elif live.any():
            estimates = spread(solve_stage(task_among(task, live)), live, task)
        else:
            estimates = blank(task, "nonexistent")
        if isinstance(stage, Ranks):
            self.sample = with_margin(task)
        elif task.free and isinstance(stage, Moment | OpaqueStatistic):
            estimates = self._in_range(task, estimates)
        self._record(task, estimates, earlier, live)

    def finish(self) -> Run:
        for symbol in self.settings.fixed:
            self.regular[:, self.place[symbol]] = False
        outcome = self.values, self.points, self.regular, self.statuses, self.diagnoses
        return Run(self.model, self.sample, self.settings, tuple(self.steps), *outcome)

    def _task(self, stage: Stage, earlier: tuple[Expr, ...], constraints: tuple[Constraint, ...]) -> Task:
        settings, count = self.settings, self.sample.replicates
        free = tuple([symbol for symbol in stage.parameters if symbol not in settings.fixed])
        held = [*earlier, *(symbol for symbol in stage.parameters if symbol in settings.fixed)]
        # A likelihood may be undefined at the very end of a range, while a formula should be exact there.
        source = self.points if isinstance(stage, Likelihood | OpaqueLikelihood) else self.values
        known = {symbol: source[:, self.place[symbol]].copy() for symbol in held}
        starts: Mapping[Expr, float | Array] = {**self.model.starts, **settings.start}
        start = {symbol: np.full(count, starts[symbol], dtype=float) for symbol in free if symbol in starts}
        label = Task.row_label if self.table is None else self.table.row_label
        return Task(
            stage,
            self.sample,
            free,
            known,
            constraints,
            start,
            settings.firth,
            settings.seed,
            label,
            settings.column_names,
        )

    def _usable(self, stage: Stage, earlier: tuple[Expr, ...]) -> Mask:
        """Return the replicates whose earlier estimates are numbers, or limits that a likelihood can take."""
        values = self.values[:, [self.place[symbol] for symbol in earlier]]
        usable = np.asarray(np.isfinite(values).all(axis=1))
        if not usable.all() and isinstance(stage, Likelihood | OpaqueLikelihood):
            usable |= (np.array(self.statuses) == "boundary") & ~np.isnan(values).any(axis=1)
        return usable

    def _check(self, task: Task, table: Table, earlier: tuple[Expr, ...]) -> None:
        for limit, _ in broken_limits(task, earlier) if earlier else ():
            origins = " ".join(self._origin(symbol) for symbol in earlier if symbol in limit.parameters)
            raise DataError(
                f"{origins} But in `{task.stage.source}`, {limit.needs}. The data do not suit these stages; "
                "one likelihood for all the parameters may still fit them."
            )
        known = {symbol: value[0] for symbol, value in task.known.items()}
        check_stage(task.stage, task.sample, table, known, task.free)

    def _origin(self, symbol: Expr) -> str:
        for step in self.steps:
            if symbol in step.task.free and isinstance(step.task.stage, Moment):
                return describe_moment(step.task)
        return f"{symbol.name} = {self.values[0, self.place[symbol]]:.6g} is plugged in."

    def _in_range(self, task: Task, estimates: Estimates) -> Estimates:
        """Refuse a statistic that is not real or that breaks a range statement: clipping would bias it."""
        faults = [(~np.isfinite(estimates.points).all(axis=1), "That is no real number")]
        for constraint in task.constraints:
            slack = evaluate([constraint.slack], task.values(estimates.points))[0]
            faults.append((np.ravel(slack < 0), f"But the model needs {constraint.source}"))
        for bad, fault in faults:
            if bad.any() and self.table is not None and estimates.statuses[0] == "converged":
                found = ", ".join(f"{s.name} = {v:.6g}" for s, v in zip(task.free, estimates.points[0]))
                origin = f"`{task.stage.source}` gives {found}."
                origin = describe_moment(task) if isinstance(task.stage, Moment) else origin
                raise DataError(f"{origin} {fault}, so the data do not suit this estimator.")
        good = ~np.any([bad for bad, _ in faults], axis=0)
        if good.all():
            return estimates
        points = np.where(good[:, None], estimates.points, np.nan)
        statuses: list[Status] = ["converged" if fine else "nonexistent" for fine in good]
        return replace(
            estimates, values=points, points=points, regular=np.isfinite(points), statuses=statuses
        )

    def _record(self, task: Task, estimates: Estimates, earlier: tuple[Expr, ...], live: Mask | None) -> None:
        self.steps.append(Step(task, estimates))
        own = np.array([self.place[symbol] for symbol in task.free], dtype=np.intp)
        self.values[:, own], self.points[:, own] = estimates.values, estimates.points
        self.regular[:, own] = estimates.regular
        statuses = list(estimates.statuses)
        for replicate, found in estimates.diagnoses.items():
            self._note(replicate, *found)
        if live is not None:
            sound = self.regular[:, [self.place[symbol] for symbol in earlier]]
            for replicate in np.flatnonzero(~sound.all(axis=1)).tolist():
                self.regular[replicate, own] = False
                causes = [symbol.name for symbol, fine in zip(earlier, sound[replicate]) if not fine]
                self._pass_on(replicate, task, causes, estimated=bool(live[replicate]))
                if not live[replicate] and self.statuses[replicate] not in ("converged", "boundary"):
                    statuses[replicate] = self.statuses[replicate]  # the cause, and not its consequence
        if statuses != self.statuses:
            self.statuses = [
                old if new == old else worst(old, new) for old, new in zip(self.statuses, statuses)
            ]

    def _pass_on(self, replicate: int, task: Task, causes: list[str], *, estimated: bool) -> None:
        if names := tuple(symbol.name for symbol in task.free):
            lack = "a valid standard error" if estimated else "a finite estimate"
            message = (
                f"A later stage rests on {listing(causes)}, without {lack}, so there is none for "
                f"{listing(names)} either. Mend the earlier stage, or hold its parameters with fixed=."
            )
            self._note(replicate, Diagnosis(_CODES[self.statuses[replicate]], names, message))

    def _note(self, replicate: int, *found: Diagnosis) -> None:
        self.diagnoses[replicate] = (*self.diagnoses.get(replicate, ()), *found)
