import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import thetahat as th

rng = np.random.default_rng(8)
N = 200
X = rng.normal(size=N)
Y = rng.poisson(np.exp(0.5 + 0.3 * X))
DATA = pd.DataFrame({"x": X, "y": Y, "w": rng.integers(0, 4, N)})
POISSON = "y ~ Poisson(exp(a + b*x))"


def test_a_fit_has_the_numbers_of_statsmodels():
    fit, truth = th.fit(POISSON, DATA), sm.Poisson(Y, sm.add_constant(X)).fit(disp=0)
    assert list(fit.params.index) == list(fit.cov.columns) == ["a", "b"]
    np.testing.assert_allclose([fit.params, fit.se], [truth.params, truth.bse], rtol=1e-6)
    np.testing.assert_allclose([fit.loglik, fit.aic, fit.bic], [truth.llf, truth.aic, truth.bic], rtol=1e-12)
    assert (fit.nobs, fit.status, fit.diagnoses, len(fit.maxima)) == (N, "converged", (), 1)


def test_a_fixed_parameter_is_a_known_constant():
    fit, written = th.fit(POISSON, DATA, fixed={"b": 0.25}), th.fit("y ~ Poisson(exp(a + 0.25*x))", DATA)
    assert fit.params["b"] == 0.25 and np.isnan(fit.se["b"])
    assert (fit.se["a"], fit.aic) == pytest.approx((written.se["a"], written.aic))
    everything = th.fit(POISSON, DATA, fixed=fit.params)
    assert everything.aic == pytest.approx(-2 * fit.loglik)


def test_a_fixed_first_stage_costs_nothing():
    fit = th.fit(["m := mean(x)", "x ~ Normal(m, s)"], DATA, fixed={"m": 0})
    written = th.fit("x ~ Normal(0, s)", DATA)
    assert (fit.se["s"], fit.aic) == pytest.approx((written.se["s"], written.aic))


def test_criteria_are_nan_where_their_penalty_is_wrong():
    assert np.isnan(th.fit(["m := mean(x)", "x ~ Normal(m, s)"], DATA).aic)
    assert np.isnan(th.fit(POISSON, DATA, sampling_weights="w").bic)


def test_weights_are_repeated_rows_and_merging_changes_nothing():
    weighted = th.fit(POISSON, DATA.assign(w=DATA.w * 20), weights="w", cov="sandwich")
    repeated = th.fit(POISSON, DATA.loc[DATA.index.repeat(DATA.w * 20)], cov="sandwich")
    np.testing.assert_allclose(weighted.cov, repeated.cov, rtol=1e-8)
    assert weighted.nobs == repeated.nobs == 20 * DATA.w.sum()


def test_missing_rows_are_an_error_unless_dropped_with_their_levels():
    data = DATA.assign(
        g=np.where(DATA.index < 5, "a", np.where(X > 0, "b", "c")), y=DATA.y.mask(DATA.index < 5)
    )
    model = "y ~ Poisson(exp(linear(g)))"
    with pytest.raises(th.DataError, match="5 of 200"):
        th.fit(model, data)
    pd.testing.assert_series_equal(th.fit(model, data, missing="drop").params, th.fit(model, data[5:]).params)


def test_firths_estimate_of_a_proportion_adds_a_half():
    fit = th.fit("y ~ Bernoulli(logistic(a))", {"y": np.zeros(9)}, penalty="firth")
    assert fit.params["a"] == pytest.approx(np.log(0.5 / 9.5))
    assert fit.se["a"] == pytest.approx((9 * 0.05 * 0.95) ** -0.5)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ Poisson(rate)", {"fixed": {"rat": 1}}, "Did you mean 'rate'"),
        ("y ~ Poisson(rate)", {"start": {"rate": -1}}, "start= gives rate = -1"),
        ("x ~ Normal(m, s)", {"fixed": {"s": 0}}, "fixed= gives s = 0"),
        ("x ~ Normal(m, s); m < s", {"fixed": {"m": 2, "s": 1}}, "m < s"),
        (POISSON, {"fixed": {"a": np.nan}}, "finite number"),
        (POISSON, {"start": [0, 0]}, "by name"),
        (POISSON, {"fixed": {"a": 0}, "start": {"a": 1}}, "both"),
        (POISSON, {"cov": "sandwhich"}, "Did you mean 'sandwich'"),
        (POISSON, {"missing": True}, "'drop'"),
        (POISSON, {"penalty": "ridge"}, "'firth'"),
        (POISSON, {"seed": 1.5}, "whole number"),
        (POISSON, {"plugin": {"a": 1}}, "fixed="),
        ("u := ecdf(x)", {}, "estimates nothing"),
        ("m := mean(x)", {"start": {"m": 1}}, "takes no start"),
        (["a := mean(x)", POISSON], {"penalty": "firth"}, "one likelihood"),
        ("mean(x - a) == 0; mean(y - a - b) == 0", {"fixed": {"a": 0}}, "more equations"),
    ],
)
def test_a_wrong_option_is_refused(model, options, message):
    with pytest.raises(th.ModelError, match=message):
        th.fit(model, DATA, **options)


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(th.FitWarning, match="boundary") as caught:
        th.fit("y ~ Poisson(m)", np.zeros(5))
    assert caught[0].filename == __file__


def test_a_fit_pickles_and_no_edit_reaches_it():
    x = X.copy()
    fit = th.fit(
        ["u := ecdf(x); m := mean(x)", "y ~ Poisson(exp(a*u + m))"], {"x": x, "y": Y, "idle": [None] * N}
    )
    expected, params = fit.params.copy(), fit.params
    x[:], params.iloc[0], params.index.name = 0, 9, "edited"
    restored = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_series_equal(restored.params, expected)
    np.testing.assert_array_equal(restored._result.table.column("x").values, X)


def test_importing_the_package_loads_nothing_that_a_plain_fit_can_do_without():
    heavy = {"scipy.stats", "scipy.optimize", "matplotlib", "formulaic", "jinja2", "dask"}
    code = f"import sys, thetahat; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_name_resolves():
    assert {"fit", "Normal", "Statistic", "efficiency", *th.__all__} <= set(dir(th))
    assert all(getattr(th, name) is not None for name in th.__all__)
    assert th.Normal(0, 1).cdf(0.0) == 0.5 and not hasattr(th, "Nromal")
