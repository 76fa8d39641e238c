"""Information from the scores: their expected outer product under the model, or the observed one."""

from functools import lru_cache
from itertools import product

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.distributions.base import Distribution
from thetahat.errors import ModelError
from thetahat.estimation.searching.pilot import pilot_of, refuse_collinear
from thetahat.estimation.structure.linear import Split, split_predictors
from thetahat.estimation.structure.plan import Plan, plan_of
from thetahat.estimation.surfaces.basis import WorkingBasis, contracted
from thetahat.estimation.surfaces.designs import row_blocks
from thetahat.estimation.surfaces.objective import over_active_rows, without_idle_rows
from thetahat.estimation.surfaces.scores import with_predictors
from thetahat.estimation.task import Task
from thetahat.expectation import expect
from thetahat.graph import COLUMN, Expr, Values, column, gradient, ops, postorder
from thetahat.kernels import compute

_PROBE_ROWS, _FEWEST_PROBE_ROWS = 64, 4


def has_expectations(plan: Plan) -> bool:
    laws = [law.distribution for law, _ in plan.stated]
    return 0 < len(laws) == len(plan.terms) and all(law.uncensored() is law for law in laws)


@lru_cache(maxsize=64)
def _products(plan: Plan, expected: bool) -> tuple[Split, list[Expr], list[tuple[Expr, ...]]]:
    """Return the products of the slots' scores, and the symbols that stand for each law's outcome in them."""
    loglik, outcomes = plan.loglik, []
    if expected:
        if not has_expectations(plan):
            raise ModelError(
                "The expected information needs a model that can be drawn from: every term a `~` statement, with no "
                'censoring. Use cov="hessian" or cov="opg".'
            )
        # An outcome such as log(y) may have been rewritten beyond recognition, so it gets a symbol of its own.
        outcomes = [
            tuple(y if y.op is COLUMN else column(f"`outcome {k} {j}") for j, y in enumerate(law.observed))
            for k, (law, _) in enumerate(plan.stated)
        ]
        terms = zip(plan.stated, outcomes)
        loglik = ops.total(
            ops.where(condition, law.distribution.loglik(*y), 0) for (law, condition), y in terms
        )
    split = split_predictors((loglik,), plan.free, avoid=tuple(y for outcome in outcomes for y in outcome))
    scores = gradient(split.roots[0], split.slots)
    pairs = product(range(len(scores)), repeat=2)
    return split, [scores[min(pair)] * scores[max(pair)] for pair in pairs], outcomes


def _basis(task: Task, expected: bool, like: WorkingBasis | None = None) -> WorkingBasis:
    plan, size, rebasings = plan_of(task), task.sample.size, None if like is None else like.rebasings
    split = _products(plan, expected)[0]
    return WorkingBasis(
        split, task.free, split.exclusive, task.values(), size, complete=plan.complete, rebasings=rebasings
    )


def _in_working_basis(task: Task, points: Array, expected: bool) -> tuple[Array, WorkingBasis]:
    if task.sample.parts is None:
        basis = _basis(task := without_idle_rows(task), expected)
        return _summed(task, points, expected, basis), basis
    basis = _basis(pilot_of(task), expected).without_rows()
    refuse_collinear(task, basis)
    return over_active_rows(
        task, lambda part: _summed(part, points, expected, _basis(part, expected, basis))
    ), basis


def _summed(task: Task, points: Array, expected: bool, basis: WorkingBasis) -> Array:
    plan, size = plan_of(task), task.sample.size
    split, products, outcomes = _products(plan, expected)
    laws = [(law.distribution, y) for (law, _), y in zip(plan.stated, outcomes)]
    information = np.zeros((*points.shape, points.shape[1]))
    every = with_predictors(split, task.values(points))
    common = _common_to_rows(products, laws, every, len(points), size) if expected else [None] * len(points)
    for replicate, (point, found) in enumerate(zip(points, common)):
        one = task.replicate(replicate)
        if found is None:
            values = {s: x[replicate].squeeze() if np.ndim(x) == 2 else x for s, x in every.items()}
            found = expect(products, laws, values, size) if expected else compute(products, values)
        weights = np.ones(size) if one.sample.weights is None else one.sample.weights
        for rows in row_blocks(size, len(point) * len(split.slots)):
            by_row = np.array(
                [
                    np.where(weights[rows] > 0, np.broadcast_to(f, size)[rows] * weights[rows], 0)
                    for f in found
                ]
            )
            slopes = basis.slot_matrices(rows, replicate)
            information[replicate] += contracted(by_row.reshape(len(slopes), len(slopes), -1), slopes)
    return information


def _row_inputs(products: list[Expr], laws: list[tuple[Distribution, tuple[Expr, ...]]]) -> list[Expr]:
    """Return the largest parts that differ by row and hold no outcome: the expectations depend on these alone."""
    drawn = {y for _, outcomes in laws for y in outcomes}
    roots = [*products, *(need.expr for law, _ in laws for need in law.requirements())]
    parts = [
        *roots,
        *(arg for node in postorder(roots, lambda n: drawn.isdisjoint(n.symbols)) for arg in node.args),
    ]
    return [part for part in dict.fromkeys(parts) if part.varies and drawn.isdisjoint(part.symbols)]


def _common_to_rows(
    products: list[Expr],
    laws: list[tuple[Distribution, tuple[Expr, ...]]],
    values: Values,
    count: int,
    size: int,
) -> list[list[Array] | None]:
    """Return each replicate's expectations, if a probe that holds every input's extremes shows that all rows agree.

    They do in a location model, whose information does not depend on the predictor.
    """
    inputs = [np.nan_to_num(x) for x in compute(_row_inputs(products, laws), values)]
    spread = np.linspace(
        0, size - 1, max(_FEWEST_PROBE_ROWS, min(size // 16, _PROBE_ROWS) // count), dtype=np.intp
    )
    picks = [*spread, *(pick(x, axis=-1) for x in inputs for pick in (np.argmin, np.argmax))]
    if len(picks) > size / 2:
        return [None] * count
    lanes, rows = np.arange(count)[:, None], np.column_stack([np.broadcast_to(row, count) for row in picks])
    probe = {
        s: np.broadcast_to(x, (count, size))[lanes, rows].ravel() if np.ndim(x) else x
        for s, x in values.items()
    }
    found = np.reshape(expect(products, laws, probe, rows.size), (len(products), *rows.shape))
    roots = np.sqrt(found[:: round(len(found) ** 0.5) + 1, :, 0])
    agree = (np.ptp(found, axis=2) <= 1e-9 * (roots[:, None] * roots).reshape(len(found), count)).all(axis=0)
    return [list(found[:, lane, :1]) if agree[lane] else None for lane in range(count)]


def inverse_information(task: Task, points: Array, regular: Mask, *, expected: bool) -> Array:
    """Return the inverse of the expected or the outer-product information, in the user's parameters.

    It is inverted in the working basis, where it is well conditioned. A parameter that is not `regular`
    (R, P) is held fixed if it is at an end of its range, and flat directions are left out.
    """
    information, basis = _in_working_basis(task, points, expected)
    bounded = np.array([p in plan_of(task).constrained for p in task.free])
    kept = ~(bounded & ~regular)[:, basis.owners]
    information = np.where(kept[:, :, None] & kept[:, None, :], information, 0)
    roots = np.sqrt(information.diagonal(axis1=1, axis2=2))
    outer = np.where(roots > 0, roots, 1)[:, :, None] * np.where(roots > 0, roots, 1)[:, None, :]
    usable = np.isfinite(information).all(axis=(1, 2), keepdims=True)
    inverse = np.linalg.pinv(np.where(usable, information / outer, 0), rcond=1e-12, hermitian=True) / outer
    return np.where(usable, basis.to_user @ inverse @ basis.to_user.T, np.nan)
