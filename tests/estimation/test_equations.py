import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize

import thetahat as th

rng = np.random.default_rng(2)
N = 300
Z, NOISE = rng.normal(size=(2, N))
X = Z + NOISE + rng.normal(size=N)
Y = 1 + 2 * X + NOISE


def troubled(model, data):
    with pytest.warns(th.FitWarning):
        return th.fit(model, data)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_instrumental_variables_in_any_units(unit):
    instruments, regressors = sm.add_constant(Z), sm.add_constant(X)
    bread = np.linalg.inv(instruments.T @ regressors)
    slope = bread @ instruments.T @ Y
    influence = instruments * (Y - regressors @ slope)[:, None] @ bread.T
    fit = th.fit("e = y - a - b*x; mean(e) == 0; mean(z*e) == 0", {"x": X * unit, "y": Y, "z": Z / unit})
    np.testing.assert_allclose(fit.params * [1, unit], slope, rtol=1e-10)
    np.testing.assert_allclose(fit.se * [1, unit], np.linalg.norm(influence, axis=0), rtol=1e-10)


@pytest.mark.parametrize(("level", "unit"), [(1, 1), (1e8, 1e4), (1e-8, 1e-4)])
def test_exponential_mean_needs_no_start(level, unit):
    y = np.random.default_rng(3).poisson(np.exp(1 + 0.5 * Z))
    truth = sm.GLM(y, sm.add_constant(Z), sm.families.Poisson()).fit(cov_type="HC0", tol=1e-13)
    fit = th.fit("e = y - exp(a + b*z); mean(e) == 0; mean(z*e) == 0", {"y": y * level, "z": Z * unit})
    np.testing.assert_allclose(fit.params * [1, unit] - [np.log(level), 0], truth.params, rtol=1e-8)
    np.testing.assert_allclose(fit.se * [1, unit], truth.bse, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1, 1e3, 1e9])
def test_gamma_moments_in_any_units(unit):
    x = np.exp(Z / 2) * unit
    fit = th.fit("mean(x - a*b) == 0; mean(x**2 - a*(a + 1)*b**2) == 0", {"x": x})
    np.testing.assert_allclose(fit.params, [x.mean() ** 2 / x.var(), x.var() / x.mean()], rtol=1e-9)


def test_raw_years_and_their_squares():
    year = np.random.default_rng(4).integers(1990, 2021, N).astype(float)
    model = "e = y - a - b*t - c*t**2; mean(e) == 0; mean(t*e) == 0; mean(t**2*e) == 0"
    raw, centred = (th.fit(model, {"y": Y, "t": t}) for t in (year, year - 2005))
    assert raw.params["c"] == pytest.approx(centred.params["c"], rel=1e-5)
    assert raw.se["c"] == pytest.approx(centred.se["c"], rel=1e-3)


def test_hubers_location_far_from_the_first_starts():
    x = 1000 + Z
    root = optimize.brentq(lambda m: np.clip(x - m, -1.3, 1.3).sum(), 990, 1010, xtol=1e-13)
    fit = th.fit("mean(maximum(-1.3, minimum(1.3, x - m))) == 0", {"x": x})
    assert fit.params["m"] == pytest.approx(root, abs=1e-9)
    se = np.linalg.norm(np.clip(x - root, -1.3, 1.3)) / np.sum(np.abs(x - root) < 1.3)
    assert fit.se["m"] == pytest.approx(se)


def test_a_range_or_a_start_chooses_the_root():
    size, model = np.sqrt(np.mean(Z**2)), "mean(z**2 - s**2) == 0"
    assert th.fit(f"{model}; s < 0", {"z": Z}).params["s"] == pytest.approx(-size)
    assert th.fit(model, {"z": Z}, start={"s": -5}).params["s"] == pytest.approx(-size)
    assert th.fit(f"{model}; s > 0", {"z": Z * 1e9}).params["s"] == pytest.approx(size * 1e9)


def test_a_singular_jacobian_spares_the_other_unknowns():
    fit = troubled("mean(x - m) == 0; mean(y - a - b) == 0; mean(2*(y - a - b)) == 0", {"x": X, "y": Y})
    assert (fit.status, fit.diagnoses[0].params) == ("unidentified", ("a", "b"))
    assert fit.params[["a", "b"]].isna().all() and fit.se[["a", "b"]].isna().all()
    assert fit.se["m"] == pytest.approx(X.std() / np.sqrt(N))


def test_collinear_regressors_are_unidentified_though_there_is_no_root():
    fit = troubled("e = y - a*x - 2*b*x; mean(x*e) == 0; mean(z*e) == 0", {"x": X, "y": Y, "z": Z})
    assert fit.status == "unidentified"


@pytest.mark.parametrize(
    "model",
    [
        "mean(z**2 + s**2) == 0",
        "mean(z**2 * exp(-s)) == 0",
        "mean((z**2 >= 0) - logistic(s)) == 0",
        "mean(z**2 + s) == 0; s > 0",
    ],
)
def test_no_root_is_a_failure_with_no_number(model):
    fit = troubled(model, {"z": Z})
    assert (fit.status, fit.diagnoses[0].code) == ("failed", "not_converged")
    assert np.isnan(fit.params["s"]) and np.isnan(fit.se["s"])


def test_a_step_function_points_to_quantiles():
    fit = troubled("mean(z < q) == 0.3333", {"z": Z})
    assert fit.status == "failed" and "quantile" in fit.diagnoses[0].message
