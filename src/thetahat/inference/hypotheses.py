"""Wald, likelihood-ratio and score tests, each referred to the law that holds under its null."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import ModelError
from thetahat.estimation.run import Step
from thetahat.estimation.searching.pilot import pilot_of
from thetahat.estimation.surfaces.information import has_expectations, inverse_information
from thetahat.estimation.surfaces.objective import scores_at
from thetahat.graph import PARAMETER, Expr, constant, substitute, symbols_of
from thetahat.inference.delta import delta
from thetahat.inference.intervals import lacks_a_footing
from thetahat.inference.links import is_on_a_kink
from thetahat.inference.profile_surface import Peak
from thetahat.inference.reference import Reference
from thetahat.inference.restricted import NullFit
from thetahat.inference.restriction import UNSATISFIED, Restriction
from thetahat.inference.result import Result
from thetahat.language.model import OpaqueLikelihood
from thetahat.language.reading import read_hypotheses

SINGULAR = "under this null some parameter is unidentified, or the likelihood has no slope in it"
SEVERAL = "under this null several parameters lie at the ends of their ranges"
_SCORE_CELLS = 2_000_000


@dataclass(eq=False)
class Outcome:
    """`reference` names the law behind the p-value. `warnings` say why the numbers may mislead."""

    statistic: float
    df: int
    pvalue: float
    reference: str
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def equations_of(result: Result, hypothesis: str | Sequence[str]) -> list[Expr]:
    """Return expressions in the estimated parameters that are 0 under the hypothesis."""
    fixed = {symbol: constant(float(value)) for symbol, value in result.run.settings.fixed.items()}
    equations = substitute(read_hypotheses(hypothesis, result.model), fixed)
    if not all(equation.symbols for equation in equations):
        raise ModelError(
            "An equation of the hypothesis concerns only fixed parameters. Fit without fixing them."
        )
    return equations


def _outcome(statistic: float, reference: Reference, restriction: Restriction) -> Outcome:
    found = Outcome(statistic / reference.scale, reference.df, reference.pvalue(statistic), str(reference))
    if restriction.repeats:
        found.notes.append(f"Equations that follow from the others are not counted: {restriction.repeats}.")
    return found


def wald_test(result: Result, equations: Sequence[Expr], step: Step | None) -> Outcome:
    used = symbols_of(equations, PARAMETER)
    places = [j for j, symbol in enumerate(result.model.parameters) if symbol in used]
    restriction = Restriction(equations, tuple(result.model.parameters[j] for j in places))
    values, covariance = delta(result, restriction.exprs)
    if np.isinf(restriction.levels).any() or not (covariance.diagonal() > 0).all():
        raise ModelError(
            "The Wald test needs standard errors for all that is tested, and a null inside the range."
            + ' Use method="lr".' * (step is not None)
        )
    if restriction.curved:
        restriction.slopes(restriction.nearest(result.values[places], result.se[places]), result.se[places])
    if step is not None:
        # A pilot has the ranges and the scores' directions of all the partitions.
        at_hand = step if step.task.sample.parts is None else replace(step, task=pilot_of(step.task))
        Null(result, at_hand, equations).require_ordinary()
    errors = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(errors, errors)
    if np.linalg.eigvalsh(correlations)[0] < 1e-14:
        raise ModelError(
            "The tested quantities have a singular covariance, as when there are too few clusters or one "
            "estimate is a function of the others. Test fewer of them."
        )
    statistic = float(values / errors @ np.linalg.solve(correlations, values / errors))
    return _outcome(statistic, Reference(np.ones(len(values))), restriction)


class Null:
    """A hypothesis about the parameters of one likelihood stage."""

    def __init__(self, result: Result, step: Step, equations: Sequence[Expr]) -> None:
        if lacks_a_footing(result, step):
            raise ModelError("This stage rests on an estimate with no standard error, so no test is valid.")
        self.peak = peak = Peak(result, step)
        self.restriction = restriction = Restriction(equations, step.task.free)
        self._fit = fit = NullFit(peak.surface, restriction, peak.anchor[None])
        self._sides = fit.sides()
        self._top = peak.inside(fit.surface, peak.points)
        self._impossible = bool(np.isnan(fit.held).any())
        if np.isinf(fit.held).any():
            raise ModelError("Only a parameter with a range, such as a size, can be tested against INF.")
        if self._impossible and not (peak.edges[:, :-1] @ restriction.forms[np.isnan(fit.held[0])].T).any():
            raise ModelError("The hypothesis puts a parameter outside its range.")

    def require_ordinary(self) -> None:
        """Refuse a null at which an estimate is not asymptotically normal, without fitting it."""
        if self._sides.any() or self._impossible:
            raise ModelError('The Wald test is not valid at the end of a range. Use method="lr".')
        if not self.restriction.curved and self._is_singular(self._fit):
            raise ModelError(f'The Wald test is not valid here: {SINGULAR}. Use method="bootstrap".')

    @cached_property
    def fit(self) -> NullFit:
        fit, peak = self._fit, self.peak
        if self._impossible:
            fit.heights[:] = -np.inf
            return fit
        others = [fit.surface.from_user(point[None]) for _, point in peak.summits[1:]]
        fit.search(np.array([self._top[None], *others]))
        if self._sides.any() or not fit.surface.plan.single_peak or not np.isfinite(fit.heights[0]):
            fit.refit(exact=bool(self._sides.any()))
        if np.isnan(fit.heights[0]):
            raise ModelError(UNSATISFIED)
        peak.visit(fit.heights[0], fit.surface, fit.points[0])
        return fit

    @property
    def statistic(self) -> float:
        """Return twice the fall, with 0 for one that is within the error of the two maxima."""
        fall = self.peak.height - float(self.fit.heights[0])
        return 2 * fall if fall > 1e-9 + 1e-11 * self.peak.surface.count * self._sides.any() else 0.0

    @cached_property
    def hardship(self) -> str | None:
        """Return the reason why no chi-square law holds, if there is one."""
        fit = self.fit
        if self.statistic == math.inf:
            return None
        if self._is_singular(fit):
            return SINGULAR
        others = fit.section.at_limits(fit.points[0]) & ~fit.section.frozen
        ends = np.count_nonzero(self._sides)
        return SEVERAL if ends and ends + others.sum() > 1 and not len(self.peak.edges) else None

    def _is_singular(self, fit: NullFit) -> bool:
        """Say whether the rows' scores span fewer directions under the null than at the estimate."""
        surface, task = fit.surface, fit.surface.task
        kept = ~fit.section.at_limits(fit.points[0])
        if surface.plan.single_peak or not kept.any() or not np.isfinite(surface.values(fit.points)[0]):
            return False
        rows = np.arange(0, task.sample.size, 1 + task.sample.size * len(kept) // _SCORE_CELLS)

        def scores(point: Array, parameters: Array) -> Array:
            if isinstance(task.stage, OpaqueLikelihood) and not task.stage.by_row:
                return np.asarray(surface(point)[2][0][:, kept & ~fit.section.frozen])
            by_row = np.nan_to_num(scores_at(task, parameters, rows)[0], posinf=0, neginf=0)
            return np.asarray(by_row @ surface.jacobian(point)[0][:, kept])

        both = np.array([scores(fit.points, fit.parameters), scores(self._top[None], self.peak.points[None])])
        sizes = np.linalg.norm(both, axis=1).max(axis=0)
        null, full = np.linalg.svd(np.nan_to_num(both / sizes), compute_uv=False)
        return bool(((null < 1e-5) & (null < 1e-3 * full) & (full > 1e-8)).any())

    @cached_property
    def _forms(self) -> Array:
        fit = self.fit
        units = np.abs(fit.surface.jacobian(fit.points)[0]) @ fit.surface.scales.units
        return self.restriction.slopes(fit.parameters[0], units)

    def outcome(self, statistic: float) -> Outcome:
        """Refer a statistic to a chi-square law; with several ends reached, that errs towards a large p."""
        peak, forms = self.peak, self._forms
        weights, edge = peak.weights(forms), peak.edge_reference(forms)
        if weights is None and 0 < statistic < math.inf:
            raise ModelError(
                f"The test must be adjusted by the {peak.result.kind} covariance, but a tested parameter has "
                'no standard error. For a model that can be drawn from, use method="bootstrap".'
            )
        mixed = bool(self._sides.any()) and self.hardship is None
        reference = edge or Reference(np.ones(len(forms)) if weights is None else weights, mixed)
        return self.annotated(_outcome(statistic, reference, self.restriction))

    def annotated(self, found: Outcome) -> Outcome:
        peak, tested = self.peak, self._forms.any(axis=0)
        status = peak.step.estimates.statuses[0]
        if self.statistic == math.inf:
            found.notes.append("No values were found under the hypothesis that make the data possible.")
        if status == "unidentified" and np.isnan(peak.values[tested]).any():
            found.notes.append("The data do not determine each tested parameter, so df may be too large.")
        if peak.is_nonregular(self._forms):
            found.notes.append("At a nonregular maximum this law is only a rough guide.")
        found.warnings += filter(None, [peak.surprise])
        return found

    def score(self) -> Outcome:
        """Measure the step that Fisher's scoring would take from the null, in its own standard errors."""
        if self.hardship:
            raise ModelError(f'The score test is not valid here: {self.hardship}. Use method="bootstrap".')
        if self.statistic == math.inf or self.peak.edge_reference(self._forms):
            raise ModelError('The score test is not valid for the end of a support. Use method="lr".')
        if self.peak.is_nonregular(self._forms):
            raise ModelError('The score test is not valid at a nonregular maximum. Use method="lr".')
        gradient, inverse = self._score_and_inverse()
        forms = self._forms
        covariance = forms @ inverse @ forms.T
        errors = np.sqrt(covariance.diagonal())
        steps = forms @ inverse @ gradient / errors
        if not np.isfinite(steps).all():
            raise ModelError('The information under the null cannot be inverted. Use method="lr".')
        statistic = steps @ np.linalg.solve(covariance / np.outer(errors, errors), steps)
        # A step out of the range is no evidence against the null (Silvapulle and Silvapulle 1995).
        outward = np.maximum(steps[: len(self._sides)] * self._sides, 0)
        inward = float(statistic - outward @ outward)
        return self.outcome(inward if inward > 1e-12 * (outward @ outward) else 0.0)

    def _score_and_inverse(self) -> tuple[Array, Array]:
        """Return the score and the inverse information: expected if it can be, else observed if that is positive."""
        fit = self.fit
        surface, task, point = fit.surface, fit.surface.task, fit.points.copy()
        # Nearer to an infinite end than this, derivatives lose more digits than they gain.
        levels = self.restriction.levels
        point[:, fit.section.at] = np.where(np.isinf(levels), fit.section.holding(levels, 1e-6), fit.held)
        working = surface.coordinates.to_points(point, np.zeros(1, dtype=np.intp))
        _, (gradient,), (hessian,) = surface.objective(working, np.zeros(1, dtype=np.intp))
        basis, parameters = surface.basis, surface.to_user(point)
        limits = fit.section.at_limits(point[0]) & ~fit.section.frozen
        regular = np.count_nonzero(surface.coordinates.forms[limits] @ basis.from_user, axis=0) == 0
        if self.peak.is_corrected and is_on_a_kink(self.peak.step):  # the weights are relative to this one
            return gradient @ basis.from_user, self.peak.naive
        expected = has_expectations(surface.plan)
        if not expected and not surface.plan.kinks:
            kept = regular[basis.owners]
            units = np.sqrt(np.abs(hessian.diagonal()[kept]))
            scaled, change = -hessian[kept][:, kept] / np.outer(units, units), basis.to_user[:, kept] / units
            if np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > 0:
                return gradient @ basis.from_user, change @ np.linalg.solve(scaled, change.T)
        if surface.is_opaque:
            return gradient, np.full(hessian.shape, np.nan)
        return gradient @ basis.from_user, inverse_information(
            task, parameters, regular[None], expected=expected
        )[0]
