"""The expected covariance of any stages (Gong and Samaniego 1981): their sandwich over the population."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import FitWarning, ModelError
from thetahat.estimation.results import Estimates
from thetahat.estimation.run import Run, Step
from thetahat.estimation.stages.equations import balanced_inverse, equation_rows
from thetahat.estimation.stages.rowsums import summed_jacobian
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.surfaces.objective import derivatives_at
from thetahat.estimation.task import Task
from thetahat.inference.joint import law_key, margins_of, outcomes, stated_terms
from thetahat.inference.lawless import lawless_notes, require_varying_stages
from thetahat.inference.linking import linked_covariance
from thetahat.inference.links import score_products
from thetahat.inference.polynomials import has_corner, polynomial_outcomes
from thetahat.inference.population import population
from thetahat.language.model import Equations, Likelihood, Moment, Stage, Term
from thetahat.language.needs import statements_of

_RARE, _REMOTE = 1e-10, 1e-40


def expected_covariance(run: Run) -> Array:
    """Return (R, P, P), with every sum over rows replaced by its expectation under the fitted laws."""
    terms = stated_terms(run.model, 'cov="expected"')
    require_varying_stages(run, 'cov="expected"', 'Use cov="sandwich".')
    for note in lawless_notes(run.model):
        warnings.warn(f'{note} If so, use cov="sandwich".', FitWarning, stacklevel=4)
    polynomial = polynomial_outcomes(terms, [run.model])
    matrices = np.full((*run.values.shape, run.values.shape[1]), np.nan)
    for replicate in np.flatnonzero(np.isfinite(run.values).all(axis=1)).tolist():
        point = dict(zip(run.model.parameters, run.points[replicate]))
        sample = population(terms, run.sample.replicate(replicate), point, polynomial)
        steps = []
        for step in run.steps:
            task = replace(step.task.replicate(replicate), sample=sample)
            steps.append(step_at(task, step.estimates.points[[replicate]], terms))
        lone = replace(run, sample=sample, steps=tuple(steps))
        matrices[replicate] = population_covariance(lone)
    return matrices


def population_covariance(run: Run) -> Array:
    """Return (P, P) for a run on a population. A variance that the remotest outcomes still move is infinite."""
    matrix = linked_covariance(run, "sandwich", population=True)[0]
    weights = run.sample.frequencies
    assert weights is not None

    def trimmed(share: float) -> Array:
        sample = replace(run.sample, frequencies=np.where(weights < share * weights.max(), 0, weights))
        return np.asarray(
            linked_covariance(replace(run, sample=sample), "sandwich", population=True)[0].diagonal()
        )

    if (weights < _REMOTE * weights.max()).any():
        whole, near = matrix.diagonal(), trimmed(_REMOTE)
        if (moved := whole > 1.001 * near).any():
            # A sum that converges slowly is moved too, but by ever less.
            endless = np.flatnonzero(moved & (whole - near > 0.3 * (near - trimmed(_RARE))))
            matrix[endless, endless] = np.inf
    return np.asarray(matrix)


def step_at(task: Task, points: Array, truth: Sequence[Term]) -> Step:
    """Return a stage as if it had been solved at `points` (1, P), on a population that follows `truth`."""
    stage, width = task.stage, len(task.free)
    _refuse_corners(stage, truth)
    # Under its own law a score's expected slope is minus its variance, which holds on a kink too.
    own_law = np.array([isinstance(stage, Likelihood) and _follows(stage.terms, truth)])
    unit = np.eye(width)[None]
    estimates = Estimates(points, points, unit, np.isfinite(points), ["converged"], kinked=own_law)
    if not width or isinstance(stage, Moment):
        return Step(task, estimates)
    if isinstance(stage, Equations):
        slope = -summed_jacobian(equation_rows(stage), task.free, task.values(points), task.sample)
    elif own_law[0]:
        slope = score_products(Step(task, estimates), (), unit)
    elif isinstance(stage, Likelihood) and plan_of(task).kinks and not any(map(margins_of, stage.terms)):
        raise ModelError(f"`{stage.source}` has a kink, so no sum or integral gives its expected slope.")
    else:
        slope = -derivatives_at(task, points)[2]
    inverse, flat = balanced_inverse(slope)
    return Step(task, replace(estimates, inverse_slope=inverse, regular=~flat))


def _refuse_corners(stage: Stage, truth: Sequence[Term]) -> None:
    """Quadrature would step over a jump or a corner in a continuous outcome, and lose most of its digits."""
    continuous = {
        y for term in truth if term.law and not term.law.distribution.discrete for y in outcomes(term)
    }
    for statement in statements_of(stage):
        law = statement.law
        exprs = statement.exprs if law is None else [need.expr for need in law.distribution.requirements()]
        # A hand-written density has branches of its own, at which it is smooth.
        roots = [statement.condition, *(() if law is None and statement.mentions else exprs)]
        if has_corner(roots, continuous):
            raise ModelError(
                f"`{statement.source}` has a jump or a kink in a continuous outcome, so its expectation cannot "
                "be integrated accurately."
            )


def _follows(terms: Sequence[Term], truth: Sequence[Term]) -> bool:
    """Say whether `terms` are factors of the true density. A copula's margins are not: they are dependent."""
    true = {(law_key(term.law), term.condition) for term in truth if term.law and not margins_of(term)}
    joined = {law_key(law) for term in truth for law in margins_of(term)}
    keys = [(term.law and law_key(term.law), term.condition) for term in terms]
    return all(key in true and key[0] not in joined for key in keys)
