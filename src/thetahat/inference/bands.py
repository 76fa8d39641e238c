"""An expression's estimate in each row, with its standard error and interval by the delta method."""

from functools import cached_property

import numpy as np
from scipy import special

from thetahat.arrays import Array, Mask
from thetahat.distributions.base import has_parameters
from thetahat.estimation.surfaces.designs import row_blocks
from thetahat.estimation.surfaces.objective import derivatives_at
from thetahat.estimation.surfaces.scores import row_gradients
from thetahat.graph import Expr, Values, column, derivative, ops, rows_of, substitute
from thetahat.inference.delta import in_best_basis, is_drowned
from thetahat.inference.linking import linked_covariance
from thetahat.inference.result import Result
from thetahat.kernels import compute

FIELDS = ("estimate", "se", "lower", "upper")
LINKED = column("`linked")

_LINKS = (ops.exp, ops.expm1, ops.logistic, ops.normcdf, ops.tanh)
_AFFINE = (ops.add, ops.subtract, ops.multiply, ops.negative, ops.divide)
_NEGLIGIBLE = 1e-6


def split_link(expr: Expr) -> tuple[Expr, Expr]:
    """Return what stands inside the innermost link, and `expr` as a monotone function of it, as `LINKED`."""
    inner = node = expr
    while len(moving := [arg for arg in node.args if has_parameters(arg)]) == 1:
        has_pole = node.op is ops.divide and moving[0] is node.args[1] and moving[0].op is not ops.exp
        if node.op in _LINKS:
            inner = moving[0]
        elif node.op not in _AFFINE or has_pole:
            break
        node = moving[0]
    return inner, substitute([expr], {inner: LINKED})[0]


class Bands:
    """Estimates functions of a fit's parameters and of data, with intervals at `level`."""

    def __init__(self, result: Result, level: float) -> None:
        self._result, self._reach = result, special.ndtri(0.5 + level / 2)
        symbols = result.model.parameters
        self._places = np.flatnonzero([symbol not in result.run.settings.fixed for symbol in symbols])
        self._symbols = [symbols[j] for j in self._places]
        self._limits, self._points = result.values[self._places], result.points[self._places]
        self._lost = ~np.isfinite(self._limits)
        self._irregular = np.isnan(result.se[self._places]) & ~self._lost

    @cached_property
    def _geometry(self) -> tuple[Array, Array, Array]:
        """Return a finite covariance, and the lost parameters' units and free directions in those units.

        Where coefficients diverge or are aliased, a combination that no free direction moves still has an
        estimate, and its variance is the same whichever of them were held.
        """
        result, lost, step = self._result, self._lost, self._result.run.steps[-1]
        own = np.ix_(self._places, self._places)
        lone = not result.run.staged and result.kind != "bootstrap" and np.isfinite(result.loglik)
        if not (lost.any() and lone):
            return np.nan_to_num(result.covariance[own]), np.ones(lost.sum()), np.eye(lost.sum())
        information = -derivatives_at(step.task, step.estimates.points)[2][0]
        inverse = step.estimates.inverse_slope[0]
        units = np.sqrt(np.abs(information.diagonal()[lost]))
        units[~(units > 0)] = 1
        free = (np.eye(len(lost)) - inverse @ information)[np.ix_(lost, lost)]
        covariance = (
            inverse if result.kind == "hessian" else linked_covariance(result.run, result.kind)[0][own]
        )
        return covariance, units, free * units[:, None] / units

    def __call__(self, inner: Expr, outer: Expr, values: Values, size: int) -> Array:
        """Return `FIELDS` as an array (size, 4) for `outer`, a function of `inner` as from `split_link`."""
        found = np.empty((size, len(FIELDS)))
        with np.errstate(all="ignore"):
            for rows in row_blocks(size, len(self._symbols)):
                found[rows] = self._block(inner, outer, rows_of(values, rows), len(rows))
        return found

    def _block(self, inner: Expr, outer: Expr, values: Values, size: int) -> Array:
        covariance, units, free = self._geometry
        centre = np.broadcast_to(compute([inner], values)[0], size)
        slopes = row_gradients(inner, self._symbols, values, (size,))
        turned, covariance = in_best_basis(self._result, slopes, covariance)
        variances = np.vecdot(turned @ covariance, turned)
        error = np.sqrt(np.where(is_drowned(turned, covariance, variances), np.nan, variances))
        scaled = slopes[:, self._lost] / units
        adrift = ~(np.linalg.norm(scaled @ free, axis=1) <= _NEGLIGIBLE * np.linalg.norm(scaled, axis=1))
        error[adrift | (slopes[:, self._irregular] != 0).any(axis=1) | ~np.isfinite(centre)] = np.nan

        def at(expr: Expr, linked: Array) -> Array:
            return np.broadcast_to(compute([expr], {**values, LINKED: linked})[0], size)

        estimate, rate = at(outer, centre), at(derivative(outer, LINKED), centre)
        if adrift.any():
            # Only the parameters that a row depends on go to their limits, since 0 * inf is no number.
            moves = (slopes != 0) & self._lost
            limits = {
                self._symbols[j]: np.where(moves[:, j], self._limits[j], self._points[j])
                for j in np.flatnonzero(self._lost)
            }
            limit = at(outer, compute([inner], {**values, **limits})[0])
            settled = self._settled(slopes * rate[:, None], moves) & np.isnan(limit)
            # Two parameters that run off together may cancel, which putting in their limits would not show.
            modest = np.abs(centre) < 1e-3 * np.where(moves, np.abs(self._points), 0).max(axis=1)
            limit = np.where((moves.sum(axis=1) > 1) & np.isinf(limit) & modest, np.nan, limit)
            estimate = np.where(adrift & ~settled, limit, estimate)
        ends = [at(outer, centre + side * self._reach * error) for side in (-1, 1)]
        return np.column_stack([estimate, np.abs(rate) * error, np.minimum(*ends), np.maximum(*ends)])

    def _settled(self, slopes: Array, moves: Mask) -> Mask:
        """Return the rows that have reached their limit: doubling the lost parameters would not move them."""
        change = np.where(moves, np.abs(slopes * self._points), 0).sum(axis=1)
        # Along a flat direction the point is arbitrary, and its being near 0 says nothing.
        return np.asarray((change < _NEGLIGIBLE) & (moves & np.isinf(self._limits)).any(axis=1))
