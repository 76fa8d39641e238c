"""How each kind of covariance links a run's stages."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.run import Run, Step
from thetahat.estimation.surfaces.information import inverse_information
from thetahat.graph import Expr
from thetahat.inference.influence import Chain
from thetahat.inference.kinks import has_kernel_slopes, kernel_slopes
from thetahat.inference.links import (
    Link,
    held_whitening,
    is_likelihood,
    likelihood_link,
    other_links,
    score_products,
)
from thetahat.inference.result import Kind
from thetahat.language.model import Moment


def linked_covariance(run: Run, kind: Kind, *, population: bool = False) -> Array:
    """Return (R, P, P), whether or not it is valid. A `population`'s weights are probabilities."""
    steps = [step for step in run.steps if step.estimates.regular.any()]
    links = [link for step in steps for link in _links(run, step, kind, population)]
    correlated = kind == "murphy-topel" and len(run.random_steps) > 1
    matrices = Chain(run, links).covariance(correlated=correlated, ranked=kind != "naive")
    if kind == "naive":
        stage_of = _naive_blocks(run)
        stages = np.array([stage_of.get(symbol, -1) for symbol in run.model.parameters])
        matrices = np.where(stages[:, None] == stages, matrices, 0)
    return (matrices + matrices.mT) / 2


def _naive_blocks(run: Run) -> dict[Expr, int]:
    """Return each parameter's block of the naive covariance. Consecutive formulas in a text share one."""
    blocks: dict[Expr, int] = {}
    block, previous = 0, None
    for stage in run.model.stages:
        text = stage.number if isinstance(stage, Moment) else None
        block, previous = block + (text is None or text != previous), text
        blocks.update(dict.fromkeys(stage.parameters, block))
    return blocks


def _links(run: Run, step: Step, kind: Kind, population: bool) -> Iterator[Link]:
    inputs = run.inputs_of(step)
    if kind == "naive":
        blocks = _naive_blocks(run)
        own = {blocks[symbol] for symbol in step.task.stage.parameters}
        inputs = tuple(symbol for symbol in inputs if blocks.get(symbol) in own)
    if not is_likelihood(step):
        yield from other_links(step, inputs, population=population)
    elif kind == "opg":
        yield _outer_product_link(step, inputs)
    elif kind == "expected":  # with inputs, the expectation is over a population instead
        found = step.estimates
        variance = inverse_information(step.task, found.points, found.regular, expected=True)
        yield replace(likelihood_link(step, ()), variance=variance)
    elif kind == "sandwich" and has_kernel_slopes(step) and not population:
        yield _kinked_link(step, inputs)
    else:
        link = likelihood_link(step, inputs, by_products=kind == "murphy-topel")
        yield link if kind == "sandwich" else replace(link, variance=link.inverse)


def _kinked_link(step: Step, inputs: tuple[Expr, ...]) -> Link:
    """A replicate whose maximum lies between the kinks keeps its Hessian, as it would in a fit of its own."""
    assert step.estimates.kinked is not None
    kinked, (inverse, slope) = step.estimates.kinked[:, None, None], kernel_slopes(step, inputs)
    link = likelihood_link(step, () if kinked.all() else inputs)
    slope = slope if kinked.all() else np.where(kinked, slope, link.slope)
    return replace(link, inputs=inputs, slope=slope, inverse=np.where(kinked, inverse, link.inverse))


def _outer_product_link(step: Step, inputs: tuple[Expr, ...]) -> Link:
    """Invert the scores' products in a basis that whitens the Hessian, and holds what that holds."""
    own, basis = len(step.task.free), held_whitening(step)
    products = score_products(step, inputs, basis)
    square = products[:, :, :own] + np.eye(own) * ~basis.any(axis=2, keepdims=True)
    sizes = np.sqrt(square.diagonal(axis1=1, axis2=2))
    units = sizes[:, :, None] * sizes[:, None, :]
    levels, axes = np.linalg.eigh(np.nan_to_num(square / units, posinf=0, neginf=0))
    solver = basis.mT @ (axes / np.where(levels > 1e-13, levels, np.nan)[:, None, :] @ axes.mT / units)
    variance = solver @ basis
    return Link(step, step.task.free, inputs, -solver @ products[:, :, own:], variance, variance=variance)
