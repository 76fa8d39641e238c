"""Firth's penalty: half the log-determinant of the expected information, with two derivatives."""

from functools import lru_cache
from itertools import combinations_with_replacement, product

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import ModelError
from thetahat.estimation.structure.plan import Plan, plan_of
from thetahat.estimation.surfaces.basis import WorkingBasis, contracted
from thetahat.estimation.surfaces.designs import row_blocks
from thetahat.estimation.surfaces.scores import with_predictors
from thetahat.estimation.task import Task
from thetahat.graph import Expr, evaluate, gradient, ops

# One term of the Hessian costs rows * P^3. Where that is too dear, the rows are so many that it is negligible.
_DEAREST = 2e9


@lru_cache(maxsize=64)
def _weights(plan: Plan) -> list[Expr]:
    """Return each row's information between pairs of slots, then its first and its second derivatives."""
    if not plan.cells:
        raise ModelError(
            'penalty="firth" is for Bernoulli, binomial, Poisson, categorical and ordered models.'
        )
    slots = plan.split.slots
    cells = plan.split.roots[-len(plan.cells) :]
    slopes = [gradient(cell, slots) for cell in cells]
    pairs = {
        (j, k): ops.total(
            ops.where(condition, ops.times(ops.exp(cell), slope[j] * slope[k]), 0)
            for cell, slope, (_, condition) in zip(cells, slopes, plan.cells)
        )
        for j, k in combinations_with_replacement(range(len(slots)), 2)
    }
    weights = [pairs[min(j, k), max(j, k)] for j, k in product(range(len(slots)), repeat=2)]
    first = [slope for weight in weights for slope in gradient(weight, slots)]
    return [*weights, *first, *(slope for entry in first for slope in gradient(entry, slots))]


class FirthPenalty:
    def __init__(self, task: Task, basis: WorkingBasis) -> None:
        self._task, self._basis, self._weights = task, basis, _weights(plan_of(task))

    def __call__(self, point: Array, replicate: int) -> tuple[float, Array, Array]:
        task, basis = self._task.replicate(replicate), self._basis
        size, width, slots = task.sample.size, len(point), len(basis.split.slots)
        values = with_predictors(basis.split, task.values((basis.to_user @ point)[None]))
        weights = np.ones(size) if task.sample.weights is None else task.sample.weights
        found = np.array([np.where(weights > 0, w * weights, 0) for w in evaluate(self._weights, values)])
        level, first, second = (
            part.reshape(*[slots] * order, size)
            for order, part in enumerate(np.split(found, [slots**2, slots**2 + slots**3]), start=2)
        )
        blocks = list(row_blocks(size, width * max(slots, width)))

        information = np.zeros((width, width))
        for rows in blocks:
            information += contracted(level[..., rows], basis.slot_matrices(rows, replicate))
        try:
            factor = np.linalg.cholesky(information + np.diag(basis.redundant))
        except np.linalg.LinAlgError:
            return -np.inf, np.zeros(width), np.zeros((width, width))
        whitening = np.linalg.inv(factor).T

        slope, bend = np.zeros(width), np.zeros((width, width))
        change = np.zeros((width * width, width)) if size * width**3 < _DEAREST else None
        for rows in blocks:
            design = basis.slot_matrices(rows, replicate)
            white = design @ whitening
            leverage = np.einsum("jna,kna->jkn", white, white)
            slope += np.einsum("ln,lna->a", np.einsum("jkln,jkn->ln", first[..., rows], leverage), design)
            bend += contracted(np.einsum("jklmn,jkn->lmn", second[..., rows], leverage), design)
            if change is not None:
                for j, k in np.ndindex(slots, slots):
                    outer = (white[j][:, :, None] * white[k][:, None, :]).reshape(len(rows), -1)
                    change += outer.T @ np.einsum("ln,lna->na", first[j, k][:, rows], design)
        if change is not None:
            bend -= change.T @ change
        return float(np.log(factor.diagonal()).sum()), slope / 2, bend / 2
