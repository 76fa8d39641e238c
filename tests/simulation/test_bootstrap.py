import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thetahat as th
from thetahat.simulation.resampling import Resampler

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.normal(size=60),
        "y": RNG.gamma(2, size=60),
        "s": RNG.integers(0, 2, 60),
        "group": np.arange(60) // 5,
        "w": RNG.uniform(0.2, 3, 60),
        "f": RNG.integers(0, 4, 60),
    }
)
REPS = 8000
NEAR = {"rel": 4 / np.sqrt(2 * REPS)}  # four Monte Carlo errors of a standard deviation


def test_the_variance_of_a_mean():
    boot = th.fit("m := mean(y)", DATA).bootstrap(REPS)
    assert boot.se["m"] == pytest.approx(DATA.y.std(ddof=0) / np.sqrt(60), **NEAR)
    assert boot.counts["converged"] == len(boot.estimates) == REPS
    assert boot.notes == []


@pytest.mark.parametrize("kind", ["rows", "parametric"])
@pytest.mark.parametrize("data", [{"y": [0] * 22 + [1] * 18, "f": [1] * 40}, {"y": [0, 1], "f": [22, 18]}])
def test_a_proportion_has_the_exact_binomial_law(kind, data):
    boot = th.fit("y ~ Bernoulli(p)", data, weights="f").bootstrap(REPS, kind)
    counts, law = np.round(40 * boot.estimates.p), stats.binom(40, 0.45)
    assert max(abs(np.mean(counts <= k) - law.cdf(k)) for k in range(41)) < 1.95 / np.sqrt(REPS)
    assert list(40 * boot.conf_int().loc["p"]) == pytest.approx(law.ppf([0.025, 0.975]))


def test_clusters_are_drawn_whole():
    data = DATA.assign(y=DATA.y + DATA.group)
    boot = th.fit("y ~ Normal(m, 1)", data, cluster="group").bootstrap(REPS)
    assert boot.se["m"] == pytest.approx(data.groupby("group").y.mean().std(ddof=0) / np.sqrt(12), **NEAR)
    assert "clusters" in repr(boot)


def test_sampling_weights_stay_with_their_rows():
    fit = th.fit("y ~ Normal(m, 1)", DATA, sampling_weights="w")
    assert fit.bootstrap(REPS).se["m"] == pytest.approx(fit.se["m"], **NEAR)


def test_a_plugin_is_redrawn_from_its_covariance():
    fit = th.fit(
        "y ~ Normal(a + b + c, 1)", DATA, plugin=th.Estimate({"a": 1, "b": 0}, [[0.04, 0.03], [0.03, 0.09]])
    )
    boot = fit.bootstrap(REPS, "parametric")
    assert list(boot.se) == pytest.approx([0.2, 0.3, np.sqrt(0.19 + 1 / 60)], **NEAR)
    assert boot.cov.loc["a", "c"] == pytest.approx(-0.07, abs=0.005)


def opaque(y, shape: th.Positive):
    return stats.expon.logpdf(y, scale=shape)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("s ~ Bernoulli(logistic(linear(x + y)))", {}),
        ("s ~ Bernoulli(logistic(linear(x)))", {"penalty": "firth"}),
        ("y ~ Gamma(a, rate=b)", {"weights": "f"}),
        ("y ~ Gamma(a, rate=b)", {"fixed": {"a": 2}, "cluster": "group"}),
        (["m := median(y)", "y ~ Gamma(a, mean=m)"], {}),
        (["u := ecdf(x); v := ecdf(y)", "(u, v) ~ GaussianCopula(rho)"], {}),
        ("y ~ Uniform(0, top)", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::thetahat.FitWarning")
def test_replicates_equal_single_fits_of_the_same_rows(model, options):
    fit = th.fit(model, DATA, **options)
    run, rng = fit._result.run, np.random.default_rng(np.random.SeedSequence(5, spawn_key=(0,)))
    sample = Resampler(run.model, run.steps[0].task.sample).resampled(rng, 3)
    rows = np.arange(60) if sample.rows is None else sample.rows
    alone = {key: value for key, value in options.items() if key in ("penalty", "fixed")}
    singles = [
        th.fit(model, DATA.iloc[rows.repeat(f.astype(int))], **alone).params for f in sample.frequencies
    ]
    np.testing.assert_allclose(fit.bootstrap(3, seed=5).estimates, singles, rtol=1e-6)


def test_an_untraced_function_is_refitted():
    boot = th.fit(opaque, DATA).bootstrap(3)
    traced = th.fit(th.Statistic(lambda y: {"shape": y.mean()}), DATA).bootstrap(3)
    np.testing.assert_allclose(boot.estimates, traced.estimates, rtol=1e-6)


def test_a_statistic_sees_rows_in_random_order():
    fit = th.fit(th.Statistic(lambda y: {"first": y[0]}), DATA)
    assert fit.se["first"] == pytest.approx(DATA.y.std(ddof=0), rel=0.15)


@pytest.mark.parametrize("model", ["m := var(y)", th.Statistic(lambda y: {"m": y.var(ddof=1)})])
@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_intervals_agree_with_scipy_on_the_same_replicates(model, method):
    boot = th.fit(model, DATA).bootstrap(500)
    same = type("Same", (), {"bootstrap_distribution": boot.estimates.m.to_numpy()})
    options = {"n_resamples": 0, "bootstrap_result": same, "confidence_level": 0.9, "method": method}
    truth = stats.bootstrap([DATA.y], lambda y, axis: y.var(ddof=1, axis=axis), **options)
    assert list(boot.conf_int(0.9, method).loc["m"]) == pytest.approx(truth.confidence_interval, rel=1e-9)


@pytest.mark.parametrize("counted", [True, False])
def test_the_acceleration_of_a_mean_is_its_skewness_over_six(counted):
    y = np.random.default_rng(1).poisson(1, 1500) ** 2.0
    values, counts = np.unique(y, return_counts=True)
    fit = (
        th.fit("m := mean(y)", {"y": values, "f": counts}, weights="f")
        if counted
        else th.fit("m := mean(y)", y)
    )
    # Groups of rows give it only roughly.
    truth = pytest.approx(stats.skew(y) / np.sqrt(1500) / 6, rel=1e-8 if counted else 0.3)
    assert fit.bootstrap(2)._found._acceleration[0] == truth


def test_replicates_that_separate_are_counted_and_open_the_interval():
    fit = th.fit("y ~ Bernoulli(logistic(a))", {"y": [0] * 2 + [1] * 8})
    with pytest.warns(th.FitWarning, match="of 200 bootstrap replicates have no finite estimate of 'a'"):
        boot = fit.bootstrap(200)
    diverged = np.isinf(boot.estimates.a)
    assert (diverged == (boot.statuses == "nonexistent")).all()
    assert stats.binomtest(diverged.sum(), 200, 0.8**10).pvalue > 1e-3
    assert boot.se["a"] == pytest.approx(boot.estimates.a[~diverged].std())
    assert boot.conf_int().upper["a"] == np.inf
    assert boot.to_frame().finite["a"] == 200 - diverged.sum()
    assert "not finite" in boot.plot().axes[0].get_title("right")


def test_an_absent_level_costs_only_its_own_coefficient():
    fit = th.fit("y ~ Normal(linear(C(g)), 1)", DATA.assign(g=["a"] * 58 + ["b"] * 2))
    with pytest.warns(th.FitWarning, match="unidentified"):
        finite = fit.bootstrap(60).to_frame().finite
    assert finite["Intercept"] == 60 > finite["C(g)[T.b]"]


def test_the_default_covariance_of_a_median_is_seeded():
    first, again, other = (th.fit("m := median(y)", DATA, seed=seed).se["m"] for seed in (1, 1, 2))
    assert first == again != other
    assert first == pytest.approx(stats.bootstrap([DATA.y], np.median, rng=0).standard_error, rel=0.1)


def test_a_fixed_parameter_has_no_summary():
    boot = th.fit("y ~ Gamma(a, rate=b)", DATA, fixed={"a": 2}).bootstrap(50)
    assert list(boot.se.isna()) == list(boot.conf_int(method="bca").lower.isna()) == [True, False]


@pytest.mark.parametrize(
    ("model", "options", "call", "reason"),
    [
        ("y ~ Exponential(rate=r)", {}, {"reps": 1}, "reps="),
        ("y ~ Exponential(rate=r)", {}, {"kind": "row"}, "kind="),
        ("y ~ Exponential(rate=r)", {}, {"executor": 4}, "executor="),
        ("y ~ Exponential(rate=r)", {"cluster": "group"}, {"kind": "parametric"}, "cannot honour cluster"),
        (["m := mean(x)", "y ~ Normal(m, sd)"], {}, {"kind": "parametric"}, "would never vary"),
        ("loglik += log(r) - r*y", {}, {"kind": "parametric"}, "hand-written"),
    ],
)
def test_refusals(model, options, call, reason):
    with pytest.raises(th.ModelError, match=reason):
        th.fit(model, DATA, **options).bootstrap(**call)


def lawless_data():
    rng = np.random.default_rng(2)
    return {"z": rng.normal(size=80), "y": rng.normal(size=80)}


def test_a_formula_in_earlier_estimates_varies_with_them():
    boot = th.fit(["y ~ Normal(m, s)", "twice := 2 * m"], lawless_data()).bootstrap(20, "parametric")
    assert boot.se["twice"] == pytest.approx(2 * boot.se["m"])


def test_a_bootstrap_test_refuses_a_stage_that_draws_would_not_move():
    fit = th.fit(["m := mean(z)", "y ~ Normal(m + shift, s)"], lawless_data())
    with pytest.raises(th.ModelError, match="never vary"):
        fit.test("shift == 0", "bootstrap")


def test_draws_say_which_averaged_columns_they_hold_fixed():
    fit = th.fit(["c := mean(z * y)", "y ~ Normal(c + shift, s)"], lawless_data())
    with pytest.warns(th.FitWarning, match="No `~` statement mentions 'z'"):
        fit.bootstrap(10, "parametric")
    with pytest.warns(th.FitWarning, match="No `~` statement mentions 'z'"):
        fit.test("shift == 0", "bootstrap", reps=10)
    with pytest.warns(th.FitWarning, match="No `~` statement mentions 'z'"):
        th.fit(["c := mean(z * y)", "y ~ Normal(c + shift, s)"], lawless_data(), cov="expected")


def test_firth_replicates_that_lack_a_level_are_unidentified_even_alone_in_a_block(monkeypatch):
    data = {"g": [*"aaaaabbbbbc"], "y": [0, 1, 1, 0, 1, 0, 0, 1, 0, 1, 1]}
    fit = th.fit("y ~ Bernoulli(logistic(linear(C(g))))", data, penalty="firth")
    for size in (1, 16):
        monkeypatch.setattr("thetahat.simulation.blocks._MOST_SEARCHED", size)
        monkeypatch.setattr("thetahat.simulation.blocks._MOST_IN_BLOCK", size)
        with pytest.warns(th.FitWarning, match="no finite estimate"):
            counts = fit.bootstrap(10).counts
        assert counts["unidentified"] > 0 == counts["failed"]


def test_too_few_replicates_for_the_level_are_warned_of():
    boot = th.fit("m := mean(x)", np.arange(9.0)).bootstrap(20)
    with pytest.warns(th.FitWarning, match="at least 200"):
        boot.conf_int(0.99)


def test_swapped_labels_of_a_mixture_are_pointed_out(quiet_fit):
    rng, model = np.random.default_rng(2), "x ~ Mixture([Normal(m1, s1), Normal(m2, s2)], [w, 1 - w])"
    noise, second = rng.normal(size=80), rng.random(80) < 0.4
    with pytest.warns(th.FitWarning, match="change places"):
        quiet_fit(model, noise + 2.5 * second).bootstrap(60)
    assert not quiet_fit(model, noise + 9 * second).bootstrap(60).notes
