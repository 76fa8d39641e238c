import numpy as np
import pandas as pd
import pytest

import thetahat as th

rng = np.random.default_rng(9)
OFF, ON = rng.poisson(3, 50), rng.poisson(5, 400)
BACKGROUND, SIGNAL = "x ~ Poisson(b)", "x ~ Poisson(b + s)"


@pytest.mark.parametrize("cov", [None, "expected", "murphy-topel"])
def test_a_background_adds_its_variance(cov):
    fit = th.fit(SIGNAL, ON, plugin=th.fit(BACKGROUND, OFF), cov=cov)
    first = OFF.mean() / 50
    slope = ON.var() / ON.mean() if cov == "murphy-topel" else 1  # by products of scores
    np.testing.assert_allclose(fit.params, [OFF.mean(), ON.mean() - OFF.mean()], rtol=1e-9)
    truth = first * np.outer([1, -slope], [1, -slope]) + np.diag([0, ON.mean() / 400])
    np.testing.assert_allclose(fit.cov, truth, rtol=1e-7)
    assert np.isnan(fit.aic)


def test_naive_leaves_the_plugin_out_and_moments_take_it_in():
    known = th.Estimate({"b": 3}, 0.04)
    assert th.fit(SIGNAL, ON, plugin=known, cov="naive").se["s"] ** 2 == pytest.approx(ON.mean() / 400)
    assert th.fit("s := mean(x) - b", {"x": ON}, plugin=known).se["s"] ** 2 == pytest.approx(
        ON.var() / 400 + 0.04
    )


def test_an_estimate_matches_its_covariance_by_label():
    cov = pd.DataFrame([[4, 1], [1, 1]], index=["c", "b"], columns=["c", "b"]) / 100
    fit = th.fit("x ~ Poisson(b + 2*c + s)", {"x": ON}, plugin=th.Estimate(pd.Series({"b": 1, "c": 1}), cov))
    assert fit.se["s"] ** 2 == pytest.approx(ON.mean() / 400 + (1 + 4 * 4 + 4 * 1) / 100)


@pytest.mark.parametrize(
    "cov", [[1, 1], [[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [[1, 0], [0, np.nan]], {"a": 1}, "x"]
)
def test_an_estimate_needs_a_covariance_matrix(cov):
    with pytest.raises(th.ModelError, match="covariance"):
        th.Estimate({"a": 0, "b": 0}, cov)


@pytest.mark.parametrize("data", [{"x": ON}, {"x": np.r_[ON, np.nan]}])
def test_a_plugin_from_the_same_data_is_refused(data):
    first = th.fit(BACKGROUND, data, missing="drop")
    with pytest.raises(
        th.ModelError, match=r"th.fit\(\['x ~ Poisson\(b\)', 'x ~ Poisson\(b \+ s\)'\], data\)"
    ):
        th.fit(SIGNAL, pd.DataFrame(data), plugin=first, missing="drop")


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["c"], {}, "uses none"),
        (["b", "x"], {}, "both supply 'x'"),
        (["b", "S"], {}, "'S' is unused"),
        (["b"], {"fixed": {"b": 1}}, "comes from the plug-in"),
    ],
)
def test_names_that_miss_or_clash_are_errors(names, options, message):
    with pytest.raises(th.ModelError, match=message):
        th.fit(SIGNAL, {"x": ON}, plugin=th.Estimate(dict.fromkeys(names, 1), np.eye(len(names))), **options)


def test_a_plugin_on_a_boundary_passes_that_on():
    with pytest.warns(th.FitWarning):
        first = th.fit(BACKGROUND, np.zeros(10))
    with pytest.warns(th.FitWarning, match="plug-in"):
        fit = th.fit(SIGNAL, ON, plugin=first)
    assert fit.status == "boundary" and fit.se.isna().all()
    assert fit.params["s"] == pytest.approx(ON.mean())


def test_the_same_rows_are_recognised_in_another_order_and_under_another_name(rng):
    x, z = rng.normal(size=(2, 40))
    first = th.fit("x ~ Normal(m + b*z, s)", {"x": x, "z": z})
    for model, table in (
        ("x ~ Normal(m, t)", {"x": x[::-1], "z": z[::-1]}),
        ("u ~ Normal(m + v, t)", {"u": x[::-1], "v": z[::-1]}),
    ):
        with pytest.raises(th.ModelError, match="these very data"):
            th.fit(model, table, plugin=first)


def test_equal_tallies_in_another_sample_are_no_sign_of_the_same_data(rng):
    dose, hit = np.arange(40.0), np.arange(40) % 2
    for model in ("hit ~ Bernoulli(logistic(a))", "hit ~ Bernoulli(logistic(a + b*dose))"):
        first, other = th.fit(model, {"dose": dose, "hit": hit}), {"dose": dose, "hit": rng.permutation(hit)}
        assert th.fit("hit ~ Bernoulli(logistic(a + c))", other, plugin=first).status == "converged"


def test_counts_are_recognised_when_there_are_enough_of_them():
    gappy = {"x": np.r_[ON, np.nan]}
    for first, second in (({"x": ON}, gappy), (gappy, {"x": ON}), ({"x": ON}, {"x": np.sort(ON)})):
        with pytest.raises(th.ModelError, match="these very data"):
            th.fit(SIGNAL, second, plugin=th.fit(BACKGROUND, first, missing="drop"), missing="drop")
    assert th.fit(SIGNAL, [3], plugin=th.fit(BACKGROUND, [3])).se["s"] == pytest.approx(np.sqrt(6))
