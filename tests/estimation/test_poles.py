"""Densities that are infinite at an end of their support, where a climb ends on rounding errors."""

import numpy as np
import pytest
from scipy import stats

import thetahat as th


def weibull(y, k: th.Positive, s: th.Positive, m):
    return stats.weibull_min.logpdf(y, k, m, s)


def total(y, k: th.Positive, s: th.Positive, m):
    return weibull(y, k, s, m).sum()


def gamma(y, k: th.Positive, s: th.Positive, m):
    return stats.gamma.logpdf(y, k, m, s)


@pytest.mark.parametrize(("model", "threshold"), [(weibull, 10), (total, 10), (gamma, -3)])
def test_an_untraceable_threshold_that_runs_into_a_row_is_no_estimate(quiet_fit, model, threshold):
    y = threshold + 2 * np.random.default_rng(0).weibull(0.7, 60)
    fit = quiet_fit(model, {"y": y})
    assert (fit.status, [d.code for d in fit.diagnoses]) == ("nonexistent", ["unbounded"])
    np.testing.assert_allclose(fit.params, [np.nan, np.nan, y.min()])
    assert fit.se.isna().all()


def test_beside_an_untraceable_wall_the_errors_come_from_the_hessian(quiet_fit):
    y = 10 + 2 * np.random.default_rng(0).weibull(0.7, 60)
    fit = quiet_fit(lambda y, t, s: stats.expon.logpdf(y, t, s), {"y": y})
    assert fit.se["s"] == pytest.approx((y.mean() - y.min()) / np.sqrt(60), rel=1e-5)


def test_a_spike_at_a_moving_end_leaves_no_stray_numbers(quiet_fit):
    fit = quiet_fit("y ~ GPD(0, s, xi)", np.random.default_rng(4).uniform(size=10))
    assert fit.status == "nonexistent"
    assert fit.params.isna().all()
    assert "end of the support" in fit.diagnoses[0].message


def test_a_spike_on_tied_rows_does_not_hide_the_regular_maximum():
    y = np.repeat([-1.0, 0, 1, 2, 3], [5, 6, 4, 2, 3])
    shape, location, scale = stats.genextreme.fit(y, 0)
    np.testing.assert_allclose(th.fit("y ~ GEV(m, s, xi)", y).params, [location, scale, -shape], atol=1e-3)


def test_an_exact_fit_determines_no_more_than_the_design_does(quiet_fit):
    fit = quiet_fit("y ~ Normal(a + b*x, s)", {"x": [1.3, 1.3], "y": [2.0, 2]})
    np.testing.assert_array_equal(fit.params, [np.nan, np.nan, 0])
