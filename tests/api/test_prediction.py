import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.genmod import families
from statsmodels.miscmodels.ordinal_model import OrderedModel

import thetahat as th

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")
Z = stats.norm.ppf(0.975)


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 200
    x = rng.normal(size=n)
    y = 1 + x + rng.normal(size=n)
    columns = {
        "x": x,
        "y": y,
        "g": rng.choice(["a", "b", "c"], n),
        "hit": 1 * (y > 1),
        "count": rng.poisson(np.exp(x / 2)),
        "time": rng.weibull(2, n) * np.exp(x / 3),
        "lost": rng.random(n) < 0.3,
        "grade": np.digitize(y, [0, 2]),
    }
    return pd.DataFrame(columns, index=[f"r{i}" for i in range(n)])


NEW = pd.DataFrame({"x": [-3.0, 0.0, 4.0], "g": ["c", "a", "c"]}, index=[7, 8, 9])


def delta_se(function, fit):
    point, steps = fit.params.to_numpy(), 1e-4 * np.diag(fit.se)
    slopes = np.array([(function(*(point + h)) - function(*(point - h))) / (2 * h.sum()) for h in steps])
    return np.sqrt(np.einsum("i...,ij,j...->...", slopes, fit.cov.to_numpy(), slopes))


@pytest.mark.parametrize(
    ("model", "outcome", "family"),
    [
        ("hit ~ Bernoulli(logistic(linear(x + g)))", "hit", families.Binomial()),
        ("count ~ Poisson(exp(linear(x + g)))", "count", families.Poisson()),
    ],
)
def test_means_and_intervals_are_those_of_a_glm(data, model, outcome, family):
    found = th.fit(model, data).predict(NEW, level=0.9)
    peer = smf.glm(f"{outcome} ~ x + g", data, family=family).fit(tol=1e-13)
    assert_allclose(found, peer.get_prediction(NEW).summary_frame(alpha=0.1), rtol=1e-6)
    assert list(found.index) == [7, 8, 9]
    assert list(found.columns) == ["estimate", "se", "lower", "upper"]


def test_a_shorthand_needs_only_its_own_columns(data):
    fit = th.fit("eta = a + b*x; y ~ Normal(eta + c*time, s)", data)
    found = fit.predict({"x": [2.0]}, "exp(eta)").iloc[0]
    eta, se = (
        fit.params["a"] + 2 * fit.params["b"],
        np.sqrt([1, 2] @ fit.cov.loc[["a", "b"], ["a", "b"]] @ [1, 2]),
    )
    assert_allclose(found, np.exp(eta) * np.array([1, se, np.exp(-Z * se), np.exp(Z * se)]))
    with pytest.raises(th.DataError, match="'time'"):
        fit.predict({"x": [2.0]})


@pytest.mark.parametrize("share", [0.01, 0.5, 1 - 1e-9])
def test_quantiles_of_a_censored_outcome_are_the_underlying_laws(data, share):
    fit = th.fit("time ~ Censored(Gamma(k, scale=exp(a + b*x)), right=lost)", data)

    def truth(k, a, b):
        return stats.gamma.isf(1 - share, k, scale=np.exp(a + b * NEW["x"].to_numpy()))

    found = fit.predict(NEW, quantile=share)
    assert_allclose(found["estimate"], truth(*fit.params), rtol=1e-7)
    assert_allclose(found["se"], delta_se(truth, fit), rtol=1e-5)
    assert (found["lower"] > 0).all()


def test_a_counts_quantile_has_no_error(data):
    fit = th.fit("count ~ Poisson(exp(a + b*x))", data)
    found = fit.predict(NEW, quantile=0.9)
    assert_allclose(found["estimate"], stats.poisson.ppf(0.9, fit.predict(NEW)["estimate"]))
    assert found[["se", "lower", "upper"]].isna().all(axis=None)


def test_an_ordered_outcome_has_class_probabilities(data):
    fit = th.fit("grade ~ OrderedLogit(b*x, [c1, c2])", data)
    found = fit.predict(NEW)
    peer = OrderedModel(data["grade"], data[["x"]], distr="logit").fit(method="newton", disp=0)
    assert_allclose(found["estimate"], peer.predict(NEW[["x"]]), rtol=1e-4)
    middle = delta_se(
        lambda b, c1, c2: special.expit(c2 - b * NEW["x"]) - special.expit(c1 - b * NEW["x"]), fit
    )
    assert_allclose(found["se"][1], middle, rtol=1e-6)
    assert ((found["lower"] > 0) & (found["upper"] < 1)).all(axis=None)


def test_several_outcomes_are_named_and_can_be_picked(data):
    fit = th.fit("(x, y) ~ BivariateNormal(m1, m2, s1, s2, r); log(time) ~ Normal(m, s)", data)
    found = fit.predict()
    assert_allclose(
        found["estimate"].iloc[0], [data["x"].mean(), data["y"].mean(), np.log(data["time"]).mean()]
    )
    assert "mean of log(time)" in found.columns.names[0]
    assert_allclose(fit.predict(what="y")["se"], data["y"].std(ddof=0) / np.sqrt(len(data)))


def test_each_row_follows_the_statement_whose_condition_holds(data):
    fit = th.fit('y ~ Normal(a, s) if g == "a"; y ~ Normal(b, s) if g == "b"', data)
    found = fit.predict({"g": ["b", "a", "c", None]})["estimate"]
    assert_allclose(found, [fit.params["b"], fit.params["a"], np.nan, np.nan])


def test_an_unseen_level_is_an_error_and_a_gap_is_nan(data):
    fit = th.fit('y ~ Normal(a + b*(x > 0) + c*(g == "a"), s)', data)
    with pytest.raises(th.DataError, match="'g' has a level"):
        fit.predict({"x": [1.0], "g": ["z"]})
    found = fit.predict({"x": [np.nan, 1.0, 1.0], "g": ["a", "a", None]})
    assert found.isna().all(axis=1).tolist() == [True, False, True]


def test_aliased_coefficients_still_predict_what_is_estimable(data):
    fit = th.fit("y ~ Normal(linear(x + twice), s)", data.assign(twice=2 * data["x"]))
    found = fit.predict({"x": [1.0, 1.0], "twice": [2.0, 0.0]})
    assert_allclose(found.iloc[0], th.fit("y ~ Normal(linear(x), s)", data).predict({"x": [1.0]}).iloc[0])
    assert found.iloc[1].isna().all()


@pytest.mark.parametrize("level", ["a", "b"])
def test_separation_touches_only_the_separated_level(data, level):
    data = data.assign(hit=data["hit"].where(data["g"] != level, 0))
    found = th.fit("hit ~ Bernoulli(logistic(linear(g)))", data).predict({"g": [level, "c"]})
    rest = data.loc[data["g"] == "c", "hit"]
    assert_allclose(found["estimate"], [0, rest.mean()], atol=1e-8)
    assert_allclose(found["se"], [np.nan, rest.std(ddof=0) / np.sqrt(len(rest))], rtol=1e-6)


def test_a_fixed_parameter_is_a_constant_and_a_boundary_one_has_no_error(data):
    held = th.fit("y ~ Normal(a + b*x, s)", data, fixed={"b": 1})
    assert_allclose(held.predict(NEW)["se"], held.se["a"])
    fit = th.fit("time ~ Uniform(0, top); y ~ Normal(m, s)", data)
    assert fit.predict()["se"].iloc[0].isna().tolist() == [True, False]


def test_a_later_stage_carries_the_earlier_ones_error(data):
    fit = th.fit(["m := mean(x)", "y ~ Normal(a + b*(x - m), s)"], data)
    plain = th.fit("y ~ Normal(a + b*x, s)", data, cov="sandwich")
    assert_allclose(fit.predict(NEW), plain.predict(NEW), rtol=1e-6)


def test_what_has_no_answer_is_refused_with_the_reason(data):
    def loglik(y, m):
        return -((y - m) ** 2) / 2

    fit = th.fit(loglik, data)
    assert_allclose(fit.predict(what="2*m")["estimate"], 2 * data["y"].mean())
    for call, reason in [
        (fit.predict, "does not say how"),
        (fit.residuals, "does not say how"),
        (lambda: fit.predict(what="m", quantile=0.5), "for an outcome"),
        (lambda: fit.predict(what="m", level=95), "between 0 and 1"),
        (th.fit("y ~ Cauchy(m, s)", data).predict, "no mean"),
    ]:
        with pytest.raises(th.ModelError, match=reason):
            call()


def test_normal_residuals_keep_their_digits_in_both_tails():
    y = pd.Series([-60.0, -0.5, 0.5, 60.0], index=list("abcd"))
    found = th.fit("y ~ Normal(m, 1)", {"y": y}).residuals()
    assert list(found.index) == list("abcd")
    assert_allclose(found, y, rtol=1e-10)


def test_count_residuals_are_seeded_lie_in_their_steps_and_cover_merged_rows():
    y = np.random.default_rng(0).poisson(2, 5000)
    fit = th.fit("y ~ Poisson(m)", y)
    shares, law = stats.norm.cdf(fit.residuals(seed=1)), stats.poisson(y.mean())
    assert ((law.cdf(y - 1) < shares) & (shares <= law.cdf(y))).all()
    assert stats.kstest(shares, "uniform").pvalue > 0.05
    assert fit.residuals(seed=1).equals(fit.residuals(seed=1))
    assert not fit.residuals(seed=1).equals(fit.residuals(seed=2))


@pytest.mark.parametrize(
    "model",
    [
        "seen ~ Censored(Exponential(rate=r), right=seen < time)",
        "floored ~ Censored(Exponential(rate=r), left=floored <= 1)",
        "(low, high) ~ Interval(Exponential(rate=r))",
        "some ~ ZeroInflated(Exponential(rate=r), p)",
    ],
)
def test_residuals_of_coarse_rows_are_standard_normal(model):
    rng = np.random.default_rng(2)
    time, limit = rng.exponential(size=(2, 1500))
    columns = {"time": time, "seen": np.minimum(time, limit), "floored": np.maximum(time, 1)}
    columns |= {"low": np.minimum(np.floor(time), 2), "high": np.where(time < 2, np.ceil(time), np.nan)}
    columns["some"] = time * (limit > 0.5)
    assert stats.kstest(th.fit(model, columns).residuals(), "norm").pvalue > 0.05


def test_residuals_are_nan_where_the_condition_fails(data):
    found = th.fit("y ~ Normal(m, s) if hit", data.assign(y=data["y"].where(data["hit"] == 1))).residuals()
    assert_allclose(found, stats.zscore(data["y"].where(data["hit"] == 1), nan_policy="omit"), atol=1e-7)


def test_joint_normal_residuals_are_conditional(data):
    found = th.fit("(x, y) ~ BivariateNormal(m1, m2, s1, s2, r)", data).residuals()
    assert_allclose(found["x"], stats.zscore(data["x"]), atol=1e-6)
    assert_allclose(found["y"], stats.zscore(smf.ols("y ~ x", data).fit().resid), atol=1e-6)


def test_repeated_counts_keep_their_own_rows():
    counts = np.random.default_rng(5).poisson(3, 200)
    fit = th.fit("k ~ Poisson(m)", counts)
    law, shares = stats.poisson(counts.mean()), special.ndtr(fit.residuals())
    assert ((law.cdf(counts - 1) - 1e-9 < shares) & (shares < law.cdf(counts) + 1e-9)).all()
    assert fit.predict(quantile=0.9)["estimate"].tolist() == [law.ppf(0.9)] * 200
