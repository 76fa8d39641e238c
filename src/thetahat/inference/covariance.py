"""The covariance of all of a run's estimates. The kinds differ only in how they link the stages."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.run import Run, Step
from thetahat.graph import Expr
from thetahat.inference.influence import Chain
from thetahat.inference.links import (
    Link,
    is_likelihood,
    likelihood_link,
    other_links,
    score_products,
    widened,
)
from thetahat.inference.result import Kind


def covariance(run: Run, kind: Kind) -> Array:
    """Return (R, P, P) over `run.model.parameters`, with NaN where there is no valid standard error.

    `kind` is one that `choose_kind` allows, other than "bootstrap".
    """
    if kind == "hessian" and len(run.steps[-1].task.free) == run.values.shape[1]:
        return masked(run, run.steps[-1].estimates.inverse_slope)
    with np.errstate(all="ignore"):
        if not run.regular.any():
            return np.full((*run.values.shape, run.values.shape[1]), np.nan)
        if kind == "expected" and not is_lone_likelihood(run):
            from thetahat.inference.expected import expected_covariance

            return masked(run, expected_covariance(run))
        return masked(run, linked_covariance(run, kind))


def naive_covariance(run: Run, kind: Kind) -> Array | None:
    """Return the covariance that takes earlier stages as known and likelihoods as true, if it differs."""
    corrected = run.staged or (kind in ("sandwich", "bootstrap") and is_likelihood(run.steps[-1]))
    return covariance(run, "naive") if corrected and kind != "naive" else None


def is_lone_likelihood(run: Run) -> bool:
    return is_likelihood(run.steps[-1]) and all(step is run.steps[-1] for step in run.random_steps)


def masked(run: Run, matrices: Array) -> Array:
    variances = matrices.diagonal(axis1=1, axis2=2)
    valid = run.regular & (variances >= 0) & (variances < np.inf)
    return matrices if valid.all() else np.where(valid[:, :, None] & valid[:, None, :], matrices, np.nan)


def linked_covariance(run: Run, kind: Kind, *, population: bool = False) -> Array:
    """Return the covariance before it is masked. A `population`'s weights are probabilities."""
    links = [link for step in run.steps if step.task.free for link in _links(run, step, kind, population)]
    correlated = kind == "murphy-topel" and len(run.random_steps) > 1
    matrices = Chain(run, links).covariance(correlated=correlated, ranked=kind != "naive")
    if kind == "naive":
        stage_of = {symbol: k for k, step in enumerate(run.steps) for symbol in step.task.stage.parameters}
        stages = np.array([stage_of.get(symbol, -1) for symbol in run.model.parameters])
        matrices = np.where(stages[:, None] == stages, matrices, 0)
    return (matrices + matrices.mT) / 2


def _links(run: Run, step: Step, kind: Kind, population: bool) -> Iterator[Link]:
    inputs = () if kind == "naive" else tuple(s for s in step.task.known if s not in run.settings.fixed)
    if not is_likelihood(step):
        yield from other_links(step, inputs, population=population)
    elif kind in ("opg", "expected"):
        yield _information_link(step, inputs, kind)
    else:
        link = likelihood_link(step, inputs, by_products=kind == "murphy-topel")
        yield link if kind == "sandwich" else replace(link, variance=link.inverse)


def _information_link(step: Step, inputs: tuple[Expr, ...], kind: Kind) -> Link:
    """Invert another information in a basis that whitens the observed one, and holds what that one holds."""
    own, basis = len(step.task.free), _whitening(step)
    if kind == "opg":
        information = score_products(step, inputs, basis)
    else:
        from thetahat.estimation.information import expected_information

        information = basis @ expected_information(*widened(step, inputs))[:, :own]
        information[:, :, :own] = information[:, :, :own] @ basis.mT
    square = information[:, :, :own] + np.eye(own) * ~basis.any(axis=2, keepdims=True)
    sizes = np.sqrt(np.abs(square.diagonal(axis1=1, axis2=2)))
    units = sizes[:, :, None] * sizes[:, None, :]
    levels, axes = np.linalg.eigh(np.nan_to_num(square / units, posinf=0, neginf=0))
    solver = basis.mT @ (axes / np.where(levels > 1e-13, levels, np.nan)[:, None, :] @ axes.mT / units)
    variance = solver @ basis
    return Link(step, step.task.free, inputs, -solver @ information[:, :, own:], variance, variance=variance)


def _whitening(step: Step) -> Array:
    """Return L (R, P, P) with L'L near the inverse observed information; a held direction is a zero row."""
    inverse = np.nan_to_num(step.estimates.inverse_slope)
    sizes = np.sqrt(np.abs(inverse.diagonal(axis1=1, axis2=2)))
    units = np.where(sizes > 0, sizes, 1)
    levels, axes = np.linalg.eigh(inverse / units[:, :, None] / units[:, None, :])
    held = np.array([status != "converged" for status in step.estimates.statuses])[:, None] & (levels < 1e-13)
    return np.asarray(
        np.where(held, 0, np.sqrt(np.maximum(levels, 1e-16)))[..., None] * axes.mT * sizes[:, None]
    )
