"""What the Hessian at a stopping point says: a regular maximum, or which coordinate is in doubt."""

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.solver.lanes import is_long, solve_across
from thetahat.solver.trust_region import Scales, Solution

_LOOSE = 10  # a standard error this many times a large move means that the likelihood hardly turns down
_WEAK = 1e-4
_REMOTE = 1e4


def _scaled(hessians: Array) -> tuple[Array, Array]:
    """Return minus the Hessians with a unit diagonal, and the outer products that undo the scaling."""
    roots = np.sqrt(np.abs(hessians.diagonal(axis1=-2, axis2=-1)))
    roots = np.where(roots > 0, roots, 1e-150)
    outer = roots[..., :, None] * roots[..., None, :]
    return -hessians / outer, outer


def _inverses(curvature: Array) -> Array:
    if is_long(curvature):
        return solve_across(curvature, np.broadcast_to(np.eye(curvature.shape[1]), curvature.shape))
    try:
        return np.linalg.inv(curvature)
    except np.linalg.LinAlgError:
        return np.linalg.inv(curvature + 1e-14 * np.eye(curvature.shape[1]))


def regular_covariances(found: Solution, scales: Scales, single_peak: bool) -> tuple[Mask, Array]:
    """Return which lanes are plainly regular maxima, and the inverse of minus their Hessians."""
    curvature, outer = _scaled(found.hessians)
    if not found.converged.all():
        curvature[~found.converged] = np.eye(curvature.shape[1])
    inverse = _inverses(curvature)
    covariances = inverse / outer
    inflation = np.abs(inverse.diagonal(axis1=1, axis2=2)).max(axis=1)
    variances = covariances.diagonal(axis1=1, axis2=2)
    regular = found.converged & (inflation < 1e9)
    # A point that has run very far is no yardstick for its own error: out there, rounding makes false peaks.
    widest = _LOOSE * np.minimum(
        scales.at(found.points), np.where(scales.logarithmic, 1, _REMOTE * scales.units)
    )
    regular &= ((variances > 0) & (variances < widest**2)).all(axis=1)
    if not single_peak:
        # Just off a curved ridge, the curvature along it is about the score: tiny, but not zero.
        decrement = np.abs(np.vecdot(found.gradients, (covariances @ found.gradients[:, :, None])[:, :, 0]))
        regular &= (inflation < 10) | (inflation * np.sqrt(decrement) < _WEAK)
    return regular, covariances


class Curvature:
    """The quadratic model of one lane, over the coordinates that are not `held`."""

    def __init__(self, gradient: Array, hessian: Array, held: Mask) -> None:
        self.free = np.flatnonzero(~held)
        self._size = len(held)
        curvature, self._outer = _scaled(hessian[np.ix_(self.free, self.free)])
        self._values, self._vectors = np.linalg.eigh(np.nan_to_num(curvature, posinf=0, neginf=0))
        self._gradient = gradient[self.free]
        self.least = float(self._values[0]) if len(self.free) else 1.0
        inverse = (self._vectors / np.maximum(np.abs(self._values), 1e-16)) @ self._vectors.T
        with np.errstate(over="ignore"):
            self._covariance = np.minimum(inverse / self._outer, 1e290).clip(-1e290)

    @property
    def covariance(self) -> Array:
        """Return the inverse of minus the Hessian, with zeros for what is held."""
        whole = np.zeros((self._size, self._size))
        whole[np.ix_(self.free, self.free)] = self._covariance
        return whole

    @property
    def flat_directions(self) -> Array:
        """Return as columns the directions in which there is no curvature at all."""
        vectors = self._vectors[:, np.abs(self._values) < 1e-13]
        directions = np.zeros((self._size, vectors.shape[1]))
        directions[self.free] = vectors * (np.abs(vectors) > 1e-6) / np.sqrt(self._outer.diagonal())[:, None]
        return directions

    @property
    def decrement(self) -> float:
        with np.errstate(all="ignore"):
            return float(self._gradient @ self._covariance @ self._gradient)

    def doubtful(self, scales: Scales, point: Array) -> int | None:
        """Return the coordinate along which a maximum is least sure, or None if it is sure along all."""
        if not len(self.free):
            return None
        looseness = np.sqrt(self._covariance.diagonal()) / scales.at(point)[self.free]
        if looseness.max() > _LOOSE:
            # A boundary goes first: once it is held, what seemed flat because of it may be so no longer.
            bounded = looseness * scales.logarithmic[self.free]
            return int(self.free[np.argmax(bounded if bounded.max() > _LOOSE else looseness)])
        if self.least < _WEAK:
            return int(self.free[np.argmax(np.abs(self._vectors[:, 0]))])
        if not self.decrement < 1e-6:
            return int(self.free[np.argmax(np.abs(self._gradient) / np.sqrt(self._outer.diagonal()))])
        return None
