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


def test_a_variance_that_vanishes_in_one_row_is_a_pole(quiet_fit):
    rng = np.random.default_rng(0)
    x, _, z = rng.uniform(1, 10, 80), rng.random(80), rng.normal(size=80)
    fit = quiet_fit("y ~ Normal(a + b*x, var=c + d*x)", {"x": x, "y": x + z * (x - 1)})
    assert (fit.status, fit.loglik) == ("nonexistent", np.inf)


def test_an_end_written_by_hand_has_the_interval_of_a_stated_one(quiet_fit):
    x = 10 + 2 * np.random.default_rng(1).exponential(1, 40)
    fit = quiet_fit(lambda x, t, s: np.where(x >= t, -(x - t) / s - np.log(s), -np.inf), {"x": x})
    # The fall is n log((mean - t) / (mean - min)), and twice that is chi-square on 2 degrees of freedom.
    lowest = x.mean() - (x.mean() - x.min()) * np.exp(stats.chi2.ppf(0.95, 2) / 80)
    np.testing.assert_allclose(fit.conf_int(method="profile").loc["t"], [lowest, x.min()], rtol=1e-6)


def test_there_is_no_score_test_where_the_information_is_infinite():
    fit = th.fit("x ~ Shifted(Weibull(k, s), t)", 10 + 2 * np.random.default_rng(1).weibull(1.5, 60))
    with pytest.raises(th.ModelError, match="nonregular"):
        fit.test("t == 9.8", method="score")


def traced_weibull(y, k: th.Positive, s: th.Positive, m):
    return np.log(k / s) + (k - 1) * np.log((y - m) / s) - ((y - m) / s) ** k


@pytest.mark.parametrize("model", [weibull, traced_weibull])
@pytest.mark.parametrize("shape", [1.5, 3])
def test_infinite_information_is_found_without_a_stated_law(model, shape):
    y = 10 + 2 * np.random.default_rng(1).weibull(shape, 200)
    fit, stated = th.fit(model, {"y": y}), th.fit("y ~ Shifted(Weibull(k, s), m)", y)
    assert np.isnan(fit.se["m"]) == (shape < 2)
    np.testing.assert_allclose(fit.se, stated.se, rtol=1e-4)


def test_a_batch_finds_infinite_information_too():
    truth, estimators = {"k": 1.4, "s": 2, "m": 10}, {"it": traced_weibull}
    study = th.study("y ~ Shifted(Weibull(k, s), m)", truth, n=300, reps=5, seed=1, estimators=estimators)
    assert study.se["it"].isna().sum().tolist() == [0, 0, 5]


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_hand_written_identity_link_starts_inside_and_stays_regular(unit):
    x = np.linspace(0, 3, 15)
    data = {"x": x, "y": unit * np.r_[1, np.random.default_rng(0).poisson(0.5 + x[1:])]}
    fit, stated = th.fit("loglik += y*log(a + b*x) - (a + b*x)", data), th.fit("y ~ Poisson(a + b*x)", data)
    np.testing.assert_allclose([fit.params, fit.se], [stated.params, stated.se], rtol=1e-5)
