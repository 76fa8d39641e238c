"""Sampling weights of any size. Tolerances are in units of log-likelihood, so a fit needs weights near 1."""

from dataclasses import replace

from thetahat.estimation.likelihood import fit_likelihood
from thetahat.estimation.results import Estimates
from thetahat.estimation.task import Task


def fit_weighted(task: Task) -> Estimates:
    """Fit a likelihood with weights that average about 1, and scale back. Firth's penalty fixes their scale."""
    unit = task.sample.mean_sampling_weight
    if task.firth or 0.1 < unit < 10:
        return fit_likelihood(task)
    found = fit_likelihood(replace(task, sample=task.sample.in_weight_units(unit)))
    assert found.loglik is not None
    return replace(
        found,
        inverse_slope=found.inverse_slope / unit,
        loglik=found.loglik * unit,
        maxima=tuple(replace(m, loglik=m.loglik * unit) for m in found.maxima),
        factors=found.factors and (found.factors[0], found.factors[1] / unit),
    )
