import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import thetahat as th
from thetahat.simulation.goodness import Observed, anderson_darling

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 150
    x = rng.normal(size=n)
    columns = {"x": x, "y": rng.gamma(3, np.exp(x / 3)), "k": rng.poisson(np.exp(x / 2))}
    columns |= {"w": rng.integers(1, 3, n), "lost": rng.random(n) < 0.2, "hit": rng.integers(0, 2, n)}
    return pd.DataFrame(columns).assign(z=lambda frame: frame["y"] * frame["hit"])


def test_criteria_are_statsmodels_and_the_best_comes_first(data):
    flat, sloped = (th.fit(f"k ~ Poisson(exp(linear({terms})))", data) for terms in ("1", "x"))
    table = th.compare({"flat": flat}, sloped=sloped)
    peers = [smf.poisson(f"k ~ {terms}", data).fit(disp=0) for terms in ("x", "1")]
    assert list(table.index) == ["sloped", "flat"]
    assert_allclose(
        table[["loglik", "k", "aic", "bic"]], [(p.llf, len(p.params), p.aic, p.bic) for p in peers]
    )
    odds = np.exp((peers[0].aic - peers[1].aic) / 2)
    assert_allclose(table["aic_weight"], np.array([1, odds]) / (1 + odds))
    assert len(th.compare(flat, flat)) == 2


@pytest.mark.parametrize(
    "models",
    [
        ("y ~ LogNormal(m, s)", "y ~ Gamma(a, mean=exp(linear(x)))"),
        ("y ~ LogNormal(m, s)", "log(y) ~ Normal(m, s); loglik += -log(y)"),
        ("(x, y) ~ BivariateNormal(a, b, s, t, r)", "y ~ Normal(b, t); x ~ Normal(a, s)"),
        ("hit ~ Bernoulli(p)", "hit ~ Categorical(logits=[0, a])"),
        ("k ~ Poisson(m)", "k ~ Hurdle(Poisson(m), p)"),
        ("z ~ Censored(Normal(m, s), left=z <= 0)", "z ~ ZeroInflated(Gamma(a, rate=b), p)"),
        ("y ~ Normal(m, s)", "y ~ Normal(a, s) if hit; y ~ Normal(b, s) if not hit"),
    ],
)
def test_other_laws_for_the_same_observations_are_compared(data, models):
    assert set(th.compare(*(th.fit(model, data) for model in models)).index) == set(models)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ("y ~ Normal(m, s)", "log(y) ~ Normal(m, s)", "transformed"),
        ("y ~ Normal(m, s)", "y ~ Normal(m, s); x ~ Normal(a, b)", "one describes"),
        ("y ~ Normal(m, s)", "y ~ Normal(m, s) if hit", "observations"),
        ("y ~ Normal(m, s)", "y ~ Censored(Normal(m, s), right=lost)", "censoring"),
        ("k ~ Normal(m, s)", "k ~ Poisson(m)", "density"),
        ("z ~ Normal(m, s)", "z ~ ZeroInflated(Gamma(a, rate=b), p)", "density"),
    ],
)
def test_different_observations_are_refused(data, first, second, reason):
    with pytest.raises(th.DataError, match=reason):
        th.compare(th.fit(first, data), th.fit(second, data))


def test_rows_are_matched_by_label_and_weight(data):
    model, ones = "hit ~ Bernoulli(p)", data.index[data["hit"] == 1]
    assert_allclose(th.compare(th.fit(model, data), th.fit(model, data[::-1]))["delta_aic"], 0, atol=1e-9)
    with pytest.raises(th.DataError, match="different rows"):
        th.compare(th.fit(model, data.drop(ones[0])), th.fit(model, data.drop(ones[1])))
    with pytest.raises(th.DataError, match="weights differ"):
        th.compare(
            *(th.fit(model, data.assign(w=w), weights="w") for w in (data["w"], np.roll(data["w"], 1)))
        )


def test_a_fit_with_no_valid_aic_is_refused(data):
    plain = th.fit("y ~ Normal(m, s)", data)
    with pytest.raises(th.ModelError, match="plugs in"):
        th.compare(plain, th.fit(["m := mean(y)", "y ~ Normal(m, s)"], data))
    with pytest.raises(th.ModelError, match="sampling weights"):
        th.compare(plain, th.fit("y ~ Normal(m, s)", data, sampling_weights="w"))


def test_every_family_is_ranked_or_accounted_for():
    x = np.random.default_rng(4).lognormal(0, 1, 200)
    found = th.fit_distributions(pd.Series(x, name="Scale"), reps=0)
    assert found.table.index[0] == "LogNormal"
    assert found.best is found.fits["LogNormal"]
    assert found.table["aic"].dropna().is_monotonic_increasing
    assert list(found.unsuitable) == ["Beta"]
    for name, law in {"Gamma": stats.gamma, "Weibull": stats.weibull_min}.items():
        assert found.table.loc[name, "loglik"] == pytest.approx(law.logpdf(x, *law.fit(x, floc=0)).sum())
    assert all(name in repr(found) for name in [*found.fits, "Beta"])
    assert len(found.plot().axes) == 2


def test_a_family_with_no_maximum_stays_in_the_table_with_no_rank():
    found = th.fit_distributions([2.5] * 10, families=["Normal", "Exponential"], reps=0)
    assert found.table["status"].to_dict() == {"Exponential": "converged", "Normal": "nonexistent"}
    assert_allclose(found.table["aic_weight"], [1, np.nan])


def test_frequencies_count_as_rows_and_overdispersion_is_found():
    x = np.random.default_rng(5).negative_binomial(2, 0.3, 3000)
    values, counts = np.unique(x, return_counts=True)
    table = th.fit_distributions({"v": values, "n": counts}, "v", weights="n", reps=99).table
    same = th.fit_distributions(x, reps=0).table
    assert_allclose(table[["aic", "statistic"]], same[["aic", "statistic"]], rtol=1e-5)
    assert table.loc["Poisson", "pvalue"] == 0.01 < 0.05 < table.loc["NegativeBinomial", "pvalue"]


def test_the_statistic_and_its_p_value_are_those_of_scipys_bootstrap():
    x = np.random.default_rng(11).gamma(12, size=80)
    found = th.fit_distributions(x, families=["Gumbel"], reps=2000).table.iloc[0]
    peer = stats.goodness_of_fit(stats.gumbel_r, x, statistic="ad", n_mc_samples=500, rng=0)
    assert found["statistic"] == pytest.approx(peer.statistic, rel=0.02)  # ours is an integral on a grid
    assert found["pvalue"] == pytest.approx(peer.pvalue, abs=4 * np.sqrt(peer.pvalue / 500))


def test_ranges_that_tile_the_unit_interval_fit_perfectly():
    ends = np.array([[0, 0.2, 0.7, 1]])
    assert anderson_darling(ends[:, :-1], ends[:, 1:], np.array([2.0, 5.0, 3.0])) == pytest.approx(
        0, abs=1e-20
    )


def test_redrawn_limits_follow_the_kaplan_meier_estimate():
    right = np.array([False, True, False, True, False])
    observed = Observed(np.arange(1.0, 6), np.ones(5), ~np.ones(5, dtype=bool), right)
    limits = observed.right_limits(np.arange(5), np.random.default_rng(0), 20_000)
    assert_allclose([np.mean(limits[:, 0] == at) for at in (2, 4, np.inf)], [1 / 4, 3 / 8, 3 / 8], atol=0.015)
    assert (limits[:, 1] == 2).all()
    assert np.isinf(limits[:, 4]).all()


@pytest.mark.parametrize("kind", ["exact", "counts", "censored", "large"])
def test_p_values_hold_their_size(kind):
    rng, pvalues = np.random.default_rng(6), []
    for seed in range(60):
        x, options = rng.exponential(size=1500 if kind == "large" else 60), {"families": ["Exponential"]}
        if kind == "counts":
            x, options = rng.poisson(2, 60), {"families": ["Poisson"]}
        elif kind == "censored":
            limits = 0.2 + rng.exponential(2, 60)
            x, options = np.clip(x, 0.2, limits), {**options, "left": x < 0.2, "right": x > limits}
        pvalues.append(th.fit_distributions(x, reps=40, seed=seed, **options).table["pvalue"].iloc[0])
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("options", "error", "reason"),
    [
        ({"families": ["Gama"]}, th.ModelError, "Gamma"),
        ({"families": ["Normal", "Poisson"]}, th.ModelError, "density"),
        ({"families": ["Beta"]}, th.DataError, "Beta"),
        ({"reps": -1}, th.ModelError, "reps"),
        ({"right": [True]}, th.DataError, "rows"),
        ({"weights": [1, np.nan, 1, 1]}, th.DataError, "missing"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(options, error, reason):
    with pytest.raises(error, match=reason):
        th.fit_distributions([1, 2, 2, 5], **options)
