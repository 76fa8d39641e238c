"""White's (1982) information-matrix test: under a true model, the scores' variance B equals the curvature A.

The usual statistic divides B - A by a covariance made from the same rows, which is so noisy that it rejects
a true model far too often. These forms measure B against A alone, and find the null distribution instead.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.errors import ModelError
from thetahat.estimation.run import Step
from thetahat.estimation.stages.sequence import estimate
from thetahat.estimation.surfaces.objective import derivatives_at
from thetahat.inference.conditions.site import MOST_CURVED, STEP, Finding, Site, judged
from thetahat.inference.links import score_products
from thetahat.inference.whitening import whitening
from thetahat.simulation.draws import drawn_sample
from thetahat.simulation.merging import merged
from thetahat.simulation.replicates import starts_from
from thetahat.simulation.sequential import sequential_pvalue

LEVEL = 0.01
_REPS, _RESAMPLES = 299, 499
_MOST_DRAWN_ROWS, _MOST_POOLED_ROWS = 20_000, 2_000
_FEWEST_ROWS = 100
_STREAM = 0x696D74  # keeps the draws apart from those of data simulated with the same seed


def information_matrix_test(site: Site) -> Finding:
    if reason := _obstacle(site):
        return Finding("not checkable", reason)
    (ratios,) = _ratios(site.step)
    if np.allclose(ratios, 1, atol=1e-6):
        return Finding(
            "not checkable", "The model is saturated, so the two informations agree whatever the data."
        )
    try:
        pvalue, method = information_pvalue(site)
    except ModelError as error:
        return Finding("not checkable", str(error))
    span = " to ".join(dict.fromkeys(f"{ratio:.3g}" for ratio in ratios[[0, -1]].clip(0)))
    return judged(
        pvalue > LEVEL,
        f"The scores' variance is {span} times the curvature, which a true model makes 1: p = {pvalue:.2g} "
        f"{method} (limit {LEVEL}).",
    )


def _obstacle(site: Site) -> str | None:
    options = site.result.options
    if not site.regular or site.kinked:
        return "This needs a smooth, regular maximum."
    if options.cluster is not None or options.sampling_weights is not None:
        return "With clusters or sampling weights the likelihood is not taken to be true."
    if site.result.run.settings.plugin is not None:
        return "The test would have to redraw the plug-in's own sample."
    if not site.by_row:
        return "This needs each row's log-likelihood, but the function returns their total."
    if len(site.point) > MOST_CURVED:
        return f"The test takes at most {MOST_CURVED} parameters."
    return None


def information_pvalue(site: Site) -> tuple[float, str]:
    """Return the p-value with its method, or raise a `ModelError` if no method would hold its size."""
    result = site.result
    rng = np.random.default_rng([result.run.settings.seed, _STREAM])
    if result.nobs <= _MOST_DRAWN_ROWS:
        try:
            statistic = float(_distance(_ratios(site.step))[0])
            pvalue, reps = sequential_pvalue(statistic, partial(_replicates, site, rng), _REPS)
            if np.isnan(pvalue):
                raise ModelError("Most samples drawn from the fit have no regular maximum.")
            return pvalue, f"from {reps} samples drawn from the fit"
        except ModelError as error:
            if result.run.staged or result.nobs < _FEWEST_ROWS:
                needs = f"Without draws, the test needs one stage and {_FEWEST_ROWS} observations."
                raise ModelError(f"{error} {needs}") from None
    if result.run.staged:
        raise ModelError(
            f"With several stages the test is a bootstrap, of at most {_MOST_DRAWN_ROWS:,} rows."
        )
    return _resampled_pvalue(site, rng), "from resampled rows"


def _ratios(step: Step) -> Array:
    """Return the eigenvalues (R, P) of B / A, NaN for a replicate with no regular maximum."""
    found, unit = step.estimates, np.eye(len(step.task.free))
    usable = np.asarray(found.regular.all(axis=1) & np.isfinite(found.inverse_slope).all(axis=(1, 2)))
    products = score_products(step, (), whitening(np.where(usable[:, None, None], found.inverse_slope, unit)))
    usable &= np.isfinite(products).all(axis=(1, 2))
    ratios = np.linalg.eigvalsh(np.where(usable[:, None, None], products, unit))
    return np.where(usable[:, None], ratios, np.nan)


def _distance(ratios: Array) -> Array:
    # Cube roots make a variance's ratio near to symmetric, and are finite where a direction has no score.
    return np.asarray(((np.cbrt(ratios) - 1) ** 2).sum(axis=1))


def _replicates(site: Site, rng: np.random.Generator, count: int) -> Array:
    result, run = site.result, site.result.run
    parameters = dict(zip(result.model.parameters, result.points))
    sample = drawn_sample(result.model, run.steps[0].task.sample, parameters, rng, count)
    settings = replace(run.settings, start=starts_from(result.model, parameters, run.settings.fixed))
    return _distance(_ratios(estimate(result.model, merged(result.model, sample), settings).steps[-1]))


def _resampled_pvalue(site: Site, rng: np.random.Generator) -> float:
    """Refer the squared norm of B - A, over its estimated variance, to a bootstrap of the rows' influences."""
    size = len(site.point)
    first, second = np.triu_indices(size)
    twice = np.where(first == second, 1, np.sqrt(2))  # an entry off the diagonal stands for two

    def entries(matrices: Array) -> Array:
        return np.asarray(matrices[..., first, second] * twice)

    def curvature(point: Array) -> Array:
        return entries(-site.axes @ derivatives_at(site.task, point[None])[2][0] @ site.axes.T)

    # `slopes` say how B - A moves with the estimates, whose own errors are the summed scores.
    slopes = np.array(
        [curvature(site.point - STEP * a) - curvature(site.point + STEP * a) for a in site.axes]
    )
    products, totals = np.zeros((len(first) + size,) * 2), np.zeros(len(first) + size)
    counts, kept = _pool(site.weights, rng), []
    for rows, scores, up, down in site.neighbourhoods():
        weights = site.weights[rows]
        gaps = entries(scores[:, :, None] * scores[:, None, :] + (up - down) / (2 * STEP))
        terms = np.hstack([gaps, scores])
        products += (terms.T * weights) @ terms
        totals += weights @ terms
        kept.append(terms[counts[rows] > 0])
        for side, moved in ((1, up.swapaxes(0, 1)), (-1, down.swapaxes(0, 1))):
            slopes += side * entries((moved.mT * weights) @ moved)
    influence = np.vstack([np.eye(len(first)), slopes / (2 * STEP)])
    mean, nobs = totals @ influence / site.result.nobs, site.result.nobs
    statistic = nobs * (mean @ mean) / (np.sum(products @ influence * influence) / nobs - mean @ mean)
    # A sample that lacks the rare large scores has both too small a B and too small a variance for it, which
    # no resampling of its rows can show. So the variance is raised by as much as B falls short of A.
    statistic *= min(_ratios(site.step)[0, 0], 1)

    counts, total = counts[counts > 0], counts.sum()
    centred = np.vstack(kept) @ influence
    centred -= counts @ centred / total
    drawn = rng.multinomial(total, counts / total, _RESAMPLES)
    squares = ((drawn @ centred) ** 2).sum(axis=1)
    null = squares / (drawn @ (centred**2).sum(axis=1) - squares / total)
    return float(1 + np.count_nonzero(null >= statistic)) / (1 + _RESAMPLES)


def _pool(frequencies: Array, rng: np.random.Generator) -> Indices:
    """Return how often each row is in the pool to resample, which is a random part of large data."""
    if np.count_nonzero(frequencies) <= _MOST_POOLED_ROWS:
        return frequencies.astype(np.int64)
    return rng.multinomial(_MOST_POOLED_ROWS, frequencies / frequencies.sum())
