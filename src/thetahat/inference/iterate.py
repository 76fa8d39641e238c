"""From staged estimates to the full maximum likelihood estimate, by turns or in one Newton step."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.errors import ModelError
from thetahat.estimation.run import Step
from thetahat.estimation.stages.equations import balanced_inverse
from thetahat.estimation.stages.sequence import estimate, symbols_in
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.structure.ranges import inequalities
from thetahat.estimation.surfaces.objective import derivatives_at, objective_of
from thetahat.estimation.task import Task
from thetahat.graph import COLUMN, ONE, derivative, evaluate, parameters_in
from thetahat.inference.covariance import covariance, naive_covariance
from thetahat.inference.joint import joint_model, law_key, margins_of, outcomes, stated_terms
from thetahat.inference.kinds import choose_kind
from thetahat.inference.links import is_likelihood, is_on_a_kink, score_products
from thetahat.inference.result import Result
from thetahat.language.model import Likelihood, Model, Ranks, Term
from thetahat.messages import listing
from thetahat.solver.trust_region import Quadratic, Scales, maximise

_PURPOSE = "Iterating"
_CLOSE = 1e-6  # in standard errors


@dataclass(frozen=True, eq=False)
class Iteration:
    """The full `mle`, and the way there over its free parameters, `names`.

    `path` has a row for the staged estimates and for each sweep, and `logliks` the joint log-likelihood of
    each. `reached` says that the path ended at the MLE. Near it, a sweep multiplies the error by `rate`.
    """

    mle: Result
    names: tuple[str, ...]
    path: Array
    logliks: Array
    reached: bool
    rate: float
    one_step: Array


def iterate(result: Result, max_sweeps: int) -> Iteration:
    """Maximise the joint likelihood over the earlier stages' parameters and over the last one's, in turn."""
    model, staged = _joint(result), dict(zip(result.model.parameters, result.points))
    start = {symbol: value for symbol, value in staged.items() if symbol not in result.run.settings.fixed}
    run = estimate(model, result.run.sample, replace(result.run.settings, start=start), result.table)
    kind = choose_kind(run)
    naive = naive_covariance(run, kind)
    mle = replace(
        result,
        run=run,
        kind=kind,
        covariance=covariance(run, kind)[0],
        naive=None if naive is None else naive[0],
    )
    (step,) = run.steps
    task, target = step.task, step.estimates.points[0]
    first = np.array([staged[symbol] for symbol in task.free])
    last = np.array([symbol in result.run.steps[-1].task.free for symbol in task.free])
    errors = np.sqrt(np.abs(step.estimates.inverse_slope[0].diagonal()))
    errors = np.where(errors > 0, errors, 1 + np.abs(target))

    def is_there(point: Array) -> bool:
        return run.statuses[0] == "converged" and bool((np.abs(point - target) <= _CLOSE * errors).all())

    climber = _Climber(task, errors)
    path, logliks = [first], [climber.at(first)[0][0]]
    while len(path) <= max_sweeps and not is_there(path[-1]):
        point, loglik = climber.climb(climber.climb(path[-1], ~last)[0], last)
        if (np.abs(point - path[-1]) <= 1e-6 * _CLOSE * errors).all():
            break
        path.append(point)
        logliks.append(loglik)
    names = tuple(symbol.name for symbol in task.free)
    rate = _rate(step, last)
    return Iteration(
        mle, names, np.array(path), np.array(logliks), is_there(path[-1]), rate, _one_step(step, first)
    )


class _Climber:
    def __init__(self, task: Task, errors: Array) -> None:
        self._objective, self._errors = objective_of(task), errors
        self._region = inequalities(plan_of(task).slacks, task)

    def at(self, point: Array) -> Quadratic:
        change = self._objective.basis.from_user
        values, gradients, hessians = self._objective((change @ point)[None], np.zeros(1, dtype=np.intp))
        inside = (self._region.slopes @ point + self._region.offsets[0] >= 0).all()
        return values if inside else np.array([-np.inf]), gradients @ change, change.T @ hessians @ change

    def climb(self, point: Array, block: Mask) -> tuple[Array, float]:
        point = point.copy()

        def function(parts: Array, lanes: Indices) -> Quadratic:
            point[block] = parts[0]
            values, gradients, hessians = self.at(point)
            return values, gradients[:, block], hessians[:, block][:, :, block]

        scales = Scales(np.zeros(np.count_nonzero(block), dtype=bool), self._errors[block])
        found = maximise(function, point[None, block], scales, tolerance=1e-10, iterations=50)
        point[block] = found.points[0]
        return point, float(found.values[0])


def _rate(step: Step, last: Mask) -> float:
    """Return the largest squared canonical correlation between the two blocks of estimates."""
    if step.estimates.statuses[0] != "converged":
        return np.nan
    matrix = step.estimates.inverse_slope[0]
    matrix = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    cross = matrix[last][:, ~last]
    sweep = np.linalg.solve(matrix[last][:, last], cross) @ np.linalg.solve(matrix[~last][:, ~last], cross.T)
    return float(np.abs(np.linalg.eigvals(sweep)).max())


def _one_step(step: Step, point: Array) -> Array:
    _, gradient, hessian = derivatives_at(step.task, point[None])
    sizes = np.sqrt(np.abs(hessian[0].diagonal()))
    concave = np.isfinite(hessian).all() and sizes.all()
    concave = concave and np.linalg.eigvalsh(hessian[0] / np.outer(sizes, sizes))[-1] < 0
    information = -hessian
    if not concave or is_on_a_kink(step):
        # The scores' outer product has the same limit, and its step goes uphill.
        there = Step(step.task, replace(step.estimates, points=point[None]))
        information = score_products(there, (), np.eye(len(point))[None])
    inverse, flat = balanced_inverse(information)
    return np.where(flat[0], np.nan, point + inverse[0] @ gradient[0])


def _joint(result: Result) -> Model:
    """Return the model with one stage for all its parameters, or raise the reason why there is none."""
    model, run = result.model, result.run
    if run.settings.plugin is not None:
        raise ModelError(f"{_PURPOSE} needs the plug-in's own data. Fit both samples in one model instead.")
    likelihoods = [step.task.stage for step in run.steps if is_likelihood(step)]
    if not run.staged or not run.steps[-1].task.free:
        raise ModelError("There is nothing to iterate: the fit has only one stage with free parameters.")
    if not np.isfinite(result.values).all():
        raise ModelError(
            f"{_PURPOSE} starts from finite estimates, but the fit's status is {result.status!r}."
        )
    if len(likelihoods) == 1 and not any(isinstance(stage, Ranks) for stage in model.stages):
        stage = likelihoods[0]
        terms = list(stage.terms) if isinstance(stage, Likelihood) else []
    else:
        stage = joint_model(model, terms := stated_terms(model, _PURPOSE)).stages[0]
        _refuse_double_counting(terms, result)
    _refuse_missing_jacobian(terms)
    used = symbols_in(stage).union(stage.parameters)
    if outside := [symbol.name for symbol in model.parameters if symbol not in used]:
        raise ModelError(
            f"{_PURPOSE} needs one likelihood for all parameters, and none holds {listing(outside)}."
        )
    for other in model.stages:
        if unmodelled := sorted(symbol.name for symbol in symbols_in(other) - used if symbol.op is COLUMN):
            raise ModelError(
                f"{_PURPOSE} would lose what {listing(unmodelled)} says: no likelihood holds it."
            )
    return replace(
        model, stages=(replace(stage, parameters=model.parameters, number=1),), text=(stage.source,)
    )


def _refuse_double_counting(terms: list[Term], result: Result) -> None:
    values = {**result.run.sample.columns, **dict(zip(result.model.parameters, result.points))}
    for one, other in combinations([term for term in terms if not margins_of(term)], 2):
        if (
            set(outcomes(one)) & set(outcomes(other))
            and evaluate([one.condition & other.condition], values)[0].any()
        ):
            raise ModelError(
                f"{_PURPOSE} would count an outcome twice, in `{one.source}` and `{other.source}`."
            )


def _refuse_missing_jacobian(terms: list[Term]) -> None:
    """A density for f(y; b) is one for y only if f is a shift, or a copula's margins stand beside it."""
    stated = {law_key(term.law) for term in terms if term.law}
    for term in terms:
        if parameters_in(term.condition):
            raise ModelError(
                f"{_PURPOSE} needs fixed rows, but those of `{term.source}` depend on an estimate."
            )
        if term.law is None or ((margins := margins_of(term)) and stated.issuperset(map(law_key, margins))):
            continue
        for side in filter(parameters_in, term.law.observed):
            if term.law.distribution.discrete or not any(derivative(side, y) is ONE for y in outcomes(term)):
                raise ModelError(
                    f"{_PURPOSE} needs a likelihood for the data, but the left of `{term.source}` changes "
                    "with the parameters."
                )
