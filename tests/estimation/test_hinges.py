"""A broken stick, whose rounded kink has false maxima, against least squares on a grid of knots."""

import numpy as np
import pytest
from scipy import stats

import thetahat as th
from thetahat.simulation.design import Design

MODEL = "y ~ Normal(a + b*maximum(x - c, 0), s)"
X = np.linspace(0.1, 5, 25)


def profile(y, knot):
    residuals = y - stats.linregress(bent := np.maximum(X - knot, 0), y).slope * bent
    return stats.norm.logpdf(residuals, residuals.mean(), residuals.std()).sum()


@pytest.mark.parametrize("seed", [2, 4, 7])
def test_maxima_and_profile_intervals_are_those_of_the_true_likelihood(quiet_fit, seed):
    y = 0.7 * np.maximum(X - 2.5, 0) + 0.5 * np.random.default_rng(seed).normal(size=25)
    fit = quiet_fit(MODEL, {"x": X, "y": y})
    assert all(found.params["c"] < X.max() for found in fit.maxima)
    knots = np.linspace(0.1, 4.99, 979)
    inside = knots[[profile(y, knot) > fit.loglik - stats.chi2.ppf(0.95, 1) / 2 for knot in knots]]
    np.testing.assert_allclose(
        fit.conf_int(method="profile", params="c").loc["c"], inside[[0, -1]], atol=0.005
    )


def test_replicates_equal_their_own_fits(quiet_fit, monkeypatch):
    samples, draw = [], Design.draw
    monkeypatch.setattr(Design, "draw", lambda *args: samples.append(draw(*args)) or samples[-1])
    x = np.linspace(0.1, 5, 200)
    study = th.study(MODEL, {"a": 0, "b": 0.7, "c": 2.5, "s": 0.5}, data={"x": x}, reps=12, seed=1)
    (outcomes,) = (values for values in samples[0].columns.values() if values.ndim == 2)
    for replicate, y in enumerate(outcomes):
        fit = quiet_fit(MODEL, {"x": x, "y": y})
        np.testing.assert_allclose(study.estimates["mle"].loc[replicate], fit.params, atol=1e-6)
        np.testing.assert_allclose(study.se["mle"].loc[replicate], fit.se, rtol=1e-4)
