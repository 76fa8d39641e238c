"""Square roots of covariances, found on the scale of correlations so that small variances survive."""

import numpy as np

from thetahat.arrays import Array


def principal_axes(covariance: Array) -> tuple[Array, Array]:
    """Return the correlations' eigenvalues (..., P) and, as rows, their eigenvectors in the original units."""
    sizes = np.sqrt(np.abs(covariance.diagonal(axis1=-2, axis2=-1)))[..., None, :]
    units = np.where(sizes > 0, sizes, 1)
    levels, axes = np.linalg.eigh(covariance / units / units.mT)
    return levels, axes.mT * sizes


def whitening(covariance: Array) -> Array:
    """Return L (..., P, P) with L'L = `covariance`."""
    levels, axes = principal_axes(covariance)
    return np.asarray(np.sqrt(np.maximum(levels, 0))[..., None] * axes)
