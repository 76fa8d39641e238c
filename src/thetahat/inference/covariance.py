"""The covariance of all of a run's estimates."""

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.run import Run
from thetahat.inference.expected import expected_covariance
from thetahat.inference.kinds import lacks_formula
from thetahat.inference.linking import linked_covariance
from thetahat.inference.links import is_likelihood
from thetahat.inference.result import Kind


def covariance(run: Run, kind: Kind) -> Array:
    """Return (R, P, P) over `run.model.parameters`, with NaN where there is no valid standard error.

    `kind` is one that `choose_kind` allows, other than "bootstrap".
    """
    last = run.steps[-1]
    if kind == "hessian" and len(last.task.free) == run.values.shape[1]:
        return masked(run, last.estimates.inverse_slope)
    if not run.regular.any():
        return np.full((*run.values.shape, run.values.shape[1]), np.nan)
    with np.errstate(all="ignore"):
        if kind == "expected" and (run.staged or not is_likelihood(last)):
            return masked(run, expected_covariance(run))
        matrices = linked_covariance(run, kind)
    for step in run.steps if kind == "naive" else ():
        if lacks_formula(run, step, naive=True):
            own = [run.model.parameters.index(symbol) for symbol in step.task.free]
            matrices[:, own, own] = np.nan
    return masked(run, matrices)


def naive_covariance(run: Run, kind: Kind) -> Array | None:
    """Return the covariance that takes earlier stages as known and likelihoods as true, if it differs."""
    corrected = run.staged or (kind in ("sandwich", "bootstrap") and is_likelihood(run.steps[-1]))
    return covariance(run, "naive") if corrected and kind != "naive" else None


def masked(run: Run, matrices: Array) -> Array:
    variances = matrices.diagonal(axis1=1, axis2=2)
    valid = run.regular & (variances >= 0) & (variances < np.inf)
    return matrices if valid.all() else np.where(valid[:, :, None] & valid[:, None, :], matrices, np.nan)
