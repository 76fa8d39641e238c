"""Every kind of stage as estimating equations, linearised at the estimates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.estimation.run import Step
from thetahat.estimation.stages.batches import counted
from thetahat.estimation.stages.equations import equation_rows
from thetahat.estimation.stages.moments import statistics_of
from thetahat.estimation.stages.rowsums import block_of, stacked, summed_jacobian
from thetahat.estimation.structure.plan import stage_loglik
from thetahat.estimation.surfaces.designs import row_blocks
from thetahat.estimation.surfaces.objective import cross_hessian, scores_at
from thetahat.estimation.surfaces.scores import row_gradients
from thetahat.estimation.task import Task
from thetahat.graph import ONE, Expr, Values, derivative, gradient, ops
from thetahat.inference.whitening import principal_axes
from thetahat.language.model import Equations, Likelihood, Moment, OpaqueLikelihood
from thetahat.language.sample import Sample


@dataclass(frozen=True, eq=False)
class Link:
    """The errors of P `unknowns` are `inverse` @ (summed `terms`) + `slope` @ (the errors of `inputs`).

    `terms(sample, rows)` is (R, len(rows), P), and `by_margin(u)` its derivative (R, n, P) in a rank margin;
    a formula has neither. `variance`, if given, replaces what the terms' outer products say of their own.
    """

    step: Step
    unknowns: tuple[Expr, ...]
    inputs: tuple[Expr, ...]
    slope: Array
    inverse: Array
    terms: Callable[[Sample, Indices], Array] | None = None
    by_margin: Callable[[Expr], Array] | None = None
    variance: Array | None = None

    def solve(self, columns: Array) -> Array:
        """Return `inverse` @ `columns`, by the stage's own more accurate way if it is the stage's."""
        found = self.step.estimates
        return found.solve(columns) if self.inverse is found.inverse_slope else self.inverse @ columns


def is_likelihood(step: Step) -> bool:
    return isinstance(step.task.stage, Likelihood | OpaqueLikelihood)


def is_on_a_kink(step: Step) -> bool:
    """Say whether the maximum has no Hessian in some replicate."""
    return step.estimates.kinked is not None and bool(step.estimates.kinked.any())


def widened(step: Step, inputs: Sequence[Expr]) -> tuple[Task, Array]:
    """Return a task in which `inputs` are free too, after the stage's own parameters, and its points."""
    task = step.task
    known = {symbol: value for symbol, value in task.known.items() if symbol not in inputs}
    points = np.column_stack([step.estimates.points, *(task.known[symbol] for symbol in inputs)])
    return replace(task, free=(*task.free, *inputs), known=known, start={}), points


def held_whitening(step: Step) -> Array:
    """Return L (R, P, P) with L'L near the inverse observed information; a held direction is a zero row."""
    levels, axes = principal_axes(np.nan_to_num(step.estimates.inverse_slope))
    held = np.array([status != "converged" for status in step.estimates.statuses])[:, None] & (levels < 1e-13)
    return np.asarray(np.where(held, 0, np.sqrt(np.maximum(levels, 1e-16)))[..., None] * axes)


def blocks_of(steps: Sequence[Step], width: int, part: Sample | None = None) -> Iterator[Indices]:
    """Cut the rows into blocks; into one, if a function that was not traced must see them all anyway."""
    sample = part or steps[0].task.sample
    if any(isinstance(step.task.stage, OpaqueLikelihood) for step in steps):
        return iter([np.arange(sample.size)])
    return row_blocks(sample.size, width * sample.replicates)


def score_products(step: Step, inputs: Sequence[Expr], basis: Array) -> Array:
    """Return the weighted sum of z (z', t'), with z = `basis` @ a row's score and t its score in `inputs`."""
    if step.task.sample.parts is not None:
        return step.task.gather(lambda part: score_products(replace(step, task=part), inputs, basis))
    task, points = widened(step, inputs)
    own, weights = len(step.task.free), counted(task.sample.weights, ONE, {}, task.sample)
    total = np.zeros((len(points), own, len(task.free)))
    for rows in blocks_of([step], len(task.free)):
        scores = np.where(weights[:, rows, None] > 0, scores_at(task, points, rows), 0)
        scores[..., :own] = scores[..., :own] @ basis.mT
        total += (scores[..., :own] * weights[:, rows, None]).mT @ scores
    return total


def likelihood_link(step: Step, inputs: tuple[Expr, ...], *, by_products: bool = False) -> Link:
    """The slope in `inputs` is from the Hessian or, if `by_products` or on a kink, from the scores."""
    task, found = step.task, step.estimates
    own, count = len(task.free), task.sample.replicates
    slope: Array = np.zeros((count, own, len(inputs)))
    products = np.full(count, by_products) | (False if found.kinked is None else found.kinked)
    if inputs and not products.all():
        slope = found.solve(cross_hessian(*widened(step, inputs), own))
    if inputs and products.any():
        slope[products] = -score_products(step, inputs, found.inverse_slope)[products, :, own:]

    def by_margin(margin: Expr) -> Array:
        assert isinstance(task.stage, Likelihood)
        rate = derivative(stage_loglik(task.stage), margin)
        return row_gradients(rate, task.free, task.values(found.points), (count, task.sample.size))

    def terms(sample: Sample, rows: Indices) -> Array:
        return scores_at(replace(task, sample=sample), found.points, rows)

    return Link(step, task.free, inputs, slope, found.inverse_slope, terms, by_margin)


def _equations_link(
    step: Step,
    unknowns: tuple[Expr, ...],
    inputs: tuple[Expr, ...],
    exprs: Sequence[Expr],
    values: Values,
    inverse: Array,
) -> Link:
    sample = step.task.sample
    inputs = tuple(symbol for symbol in inputs if any(symbol in expr.symbols for expr in exprs))

    def terms(part: Sample, rows: Indices) -> Array:
        return stacked(exprs, block_of(part, values, rows)[0], (sample.replicates, len(rows)))

    def by_margin(margin: Expr) -> Array:
        return stacked([derivative(expr, margin) for expr in exprs], values, (sample.replicates, sample.size))

    slope = inverse @ summed_jacobian(exprs, inputs, values, sample)
    return Link(step, unknowns, inputs, slope, inverse, terms, by_margin)


def other_links(step: Step, inputs: tuple[Expr, ...], *, population: bool = False) -> Iterator[Link]:
    """Yield the links of a stage with no likelihood. Each statistic in a formula is a hidden unknown."""
    task, stage, count = step.task, step.task.stage, step.task.sample.replicates
    if isinstance(stage, Equations):
        values = task.values(step.estimates.points)
        yield _equations_link(
            step, task.free, inputs, equation_rows(stage), values, step.estimates.inverse_slope
        )
    elif isinstance(stage, Moment):
        found = statistics_of(task, population=population)
        for symbol, summand in found.summands.items():
            row = ops.where(stage.condition, summand - symbol, 0)
            yield _equations_link(
                step, (symbol,), inputs, [row], found.values, 1 / found.total[:, None, None]
            )
            inputs = (*inputs, symbol)
        slope = stacked(gradient(stage.formula, inputs), found.values, (count, 1))
        yield Link(step, task.free, inputs, slope, np.zeros((count, 1, 1)))
