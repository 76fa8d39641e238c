import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import thetahat as th
from thetahat.data import as_table
from thetahat.estimation.results import STATUSES
from thetahat.simulation.design import Design, read_design

X = pd.DataFrame({"x": np.linspace(-1, 1, 40), "g": np.arange(40) // 4, "w": np.arange(40) % 3})


def test_the_normal_mle_has_its_exact_moments_and_coverage():
    n, reps = 10, 20_000
    table = th.study("y ~ Normal(m, s)", {"m": 1, "s": 2}, n=n, reps=reps, seed=1, level=0.9).table.loc["mle"]
    m, s, mean_s = table.loc["m"], table.loc["s"], 2 * stats.chi(n - 1).mean() / np.sqrt(n)
    assert abs(m.bias) < 4 * m.bias_mcse
    assert abs(m.sd - 2 / np.sqrt(n)) < 4 * m.sd_mcse
    assert abs(m.rmse - 2 / np.sqrt(n)) < 4 * m.rmse_mcse
    assert abs(m.mean_se - mean_s / np.sqrt(n)) < 4 * m.mean_se_mcse
    assert abs(s["mean"] - mean_s) < 4 * s.bias_mcse
    coverage = 2 * stats.t(n - 1).cdf(special.ndtri(0.95) * np.sqrt((n - 1) / n)) - 1
    assert abs(m.coverage - coverage) < 4 * m.coverage_mcse
    errors = [m.sd / np.sqrt(reps), m.sd / np.sqrt(2 * reps), np.sqrt(coverage * (1 - coverage) / reps)]
    assert [m.bias_mcse, m.sd_mcse, m.coverage_mcse] == pytest.approx(errors, rel=0.05)


def traced(x, y, a, b):
    return y * (a + b * x) - np.exp(a + b * x)


POISSON = "y ~ Poisson(exp(a + b*x))"
STAGES = ["a := log(mean(y))", POISSON]


@pytest.mark.parametrize(
    "options",
    [
        {"model": POISSON},
        {"model": traced},
        {"model": POISSON, "penalty": "firth"},
        {"model": POISSON, "cov": "opg"},
        {"model": POISSON, "cov": "expected"},
        {"model": POISSON, "cluster": "g"},
        {"model": POISSON, "sampling_weights": "w"},
        {"model": POISSON, "fixed": {"a": 1}},
        {"model": "y ~ Normal(linear(bs(x, df=3)), s)"},
        {"model": "mean(y - exp(a + b*x)) == 0; mean(x*(y - exp(a + b*x))) == 0"},
        *({"model": STAGES, "cov": cov} for cov in (None, "naive", "murphy-topel", "expected")),
        {"model": ["u := ecdf(x); v := ecdf(y)", "(u, v) ~ FrankCopula(theta)"]},
    ],
)
def test_replicates_equal_single_fits_of_the_same_samples(options):
    truth = {"a": 1, "b": 0.5}
    study = th.study(POISSON, truth, data=X, reps=3, estimators={"it": options}, seed=4)
    design = read_design(POISSON, truth, as_table(X))
    drawn = design.draw(np.random.default_rng(np.random.SeedSequence(4, spawn_key=(0,))), 3)
    for replicate, y in enumerate(design.outcomes(drawn)["y"].values):
        fit, names = th.fit(data=X.assign(y=y), **options), study.table.loc["it"].index
        np.testing.assert_allclose(study.estimates["it"].loc[replicate], fit.params[names], rtol=1e-6)
        np.testing.assert_allclose(study.se["it"].loc[replicate], fit.se[names], rtol=1e-5)


def test_the_mean_of_cauchy_data_is_cauchy_while_the_mle_is_near_its_limit():
    model = "x ~ Cauchy(m, 1)"
    estimators = {"mle": model, "mean": "m := mean(x)", "median": "m := median(x)"}
    study = th.study(model, {"m": 0}, n=20, reps=2000, estimators=estimators, seed=1)
    assert stats.kstest(study.estimates["mean", "m"], stats.cauchy.cdf).pvalue > 1e-3
    # The information bound is 2/n, which so small a sample misses by a little.
    assert 2 < 20 * study.table.sd["mle", "m"] ** 2 < 2.6
    assert study.table.with_se["median", "m"] == 0
    assert "median" in " ".join(study.notes)
    for axes in study.plot().axes:
        assert 3 < axes.get_xlim()[1] < 10


def test_a_bootstrap_within_each_replicate_can_be_asked_for():
    estimators = {"median": {"model": "m := median(x)", "cov": "bootstrap"}}
    table = th.study("x ~ Normal(m, 1)", {"m": 0}, n=99, reps=40, estimators=estimators, seed=1).table
    assert table.mean_se.item() == pytest.approx(np.sqrt(np.pi / 2 / 99), rel=0.2)


def test_separation_is_counted_and_firth_has_none():
    # With a binary covariate, the MLE exists only if both outcomes occur in both groups.
    model, data = "y ~ Bernoulli(logistic(a + b*x))", {"x": [0] * 8 + [1] * 8}
    estimators = {"mle": model, "firth": {"model": model, "penalty": "firth"}}
    study = th.study(model, {"a": 0, "b": 2}, data=data, reps=150, estimators=estimators, seed=1)
    p = special.expit([0, 2])
    mle = study.table.loc["mle", "b"]
    assert stats.binomtest(int(mle.converged), 150, np.prod(1 - p**8 - (1 - p) ** 8)).pvalue > 1e-3
    assert mle.converged + mle.nonexistent == 150
    assert mle.finite == mle.converged
    assert study.table.converged["firth", "b"] == 150


def test_zorns_design_has_no_mle_exactly_where_the_outcomes_do_not_overlap():
    # y is 1 where x + alpha * noise > 0, so the slope is 1/alpha.
    model, x, shares = "y ~ Bernoulli(logistic(a + b*x))", X.x.to_numpy(), []
    for alpha in (0.5, 0.05):
        truth = {"a": 0, "b": 1 / alpha}
        study = th.study(model, truth, data=X, reps=100, seed=2)
        design = read_design(model, truth, as_table(X))
        drawn = design.draw(np.random.default_rng(np.random.SeedSequence(2, spawn_key=(0,))), 100)
        apart = [x[y == 0].max() < x[y == 1].min() for y in design.outcomes(drawn)["y"].values]
        assert list(study.statuses.mle) == ["nonexistent" if one else "converged" for one in apart]
        shares.append(np.mean(apart))
    assert shares[0] < 0.05 < 0.3 < shares[1]


def test_a_sample_without_a_moment_estimate_is_counted():
    model, moment = "x ~ Sum(Poisson(theta), Binomial(10, p))", "p := sqrt((mean(x) - var(x)) / 10)"
    estimators = {"pmle": [moment, model], "gap": "d := mean(x) - var(x)"}
    study = th.study(model, {"theta": 3, "p": 0.3}, n=30, reps=60, estimators=estimators, seed=1)
    assert (study.estimates["pmle", "p"].isna() == (study.estimates["gap", "d"] < 0)).all()
    assert study.table.nonexistent["pmle", "p"] == (study.estimates["gap", "d"] < 0).sum() > 0
    assert (study.table[list(STATUSES)].sum(axis=1) == 60).all()
    assert np.isnan(study.table.truth["gap", "d"])


def test_samples_outside_an_estimators_support_are_counted_with_the_reason():
    estimators = {"exponential": "x ~ Exponential(scale=m)", "below": "q := mean(x < 0)"}
    study = th.study("x ~ Normal(m, 1)", {"m": 2}, n=10, reps=200, estimators=estimators, seed=1)
    negative = study.estimates["below", "q"] > 0
    assert 0 < negative.sum() < 200
    assert ((study.statuses.exponential == "nonexistent") == negative).all()
    assert "Exponential needs" in repr(study)


def test_an_estimator_that_needs_rows_which_were_not_drawn_is_refused():
    model = "s ~ Bernoulli(p); y ~ Normal(m, 1) if s == 1"
    estimators = {"all": "m := mean(y)", "seen": "m := mean(y) if s == 1"}
    study = th.study(model, {"p": 0.5, "m": 0}, n=50, reps=20, estimators=estimators, seed=1)
    assert list(study.table.converged) == [0, 20]
    assert "'y' is missing" in repr(study)


def test_a_class_that_does_not_occur_has_no_finite_logit():
    model = 'k ~ Categorical(logits=[0, a, b], levels=["p", "q", "r"])'
    estimators = {"mle": "k ~ Categorical(logits=[0, a, b])", "share": 'r := mean(k == "r")'}
    study = th.study(model, {"a": 0, "b": -3}, n=30, reps=40, estimators=estimators, seed=1)
    absent = study.estimates["share", "r"] == 0
    assert absent.any()
    assert ((study.estimates["mle", "b"] == -np.inf) == absent).all()


def test_a_shorthand_gives_the_truth_of_a_derived_quantity():
    estimators = {"mean": "m := mean(x)"}
    study = th.study("m = a/b; x ~ Gamma(a, rate=b)", {"a": 3, "b": 2}, n=9, reps=9, estimators=estimators)
    assert study.table.truth.item() == 1.5


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"reps": 0}, "reps="),
        ({"level": 95}, "level="),
        ({"seed": -1}, "seed="),
        ({"estimators": ["m := mean(x)"]}, "by name"),
        ({"estimators": {"a": {"cov": "naive"}}}, '"model"'),
        ({"estimators": {"a": {"model": "m := mean(x)", "weigths": "w"}}}, "weigths"),
        ({"estimators": {"a": {"model": "m := mean(x)", "cov": "hessian"}}}, "one likelihood"),
    ],
)
def test_refusals(options, reason):
    with pytest.raises(th.ModelError, match=reason):
        th.study("x ~ Poisson(m)", {"m": 1}, n=5, **options)


def test_a_rare_level_of_a_drawn_factor_is_known_to_the_estimator():
    estimators = {"factor": "y ~ Normal(linear(C(g)), 1)", "share": "p := mean(g)"}
    study = th.study(
        "g ~ Bernoulli(0.03); y ~ Normal(g, 1)", {}, n=10, reps=30, estimators=estimators, seed=3
    )
    absent = study.estimates["share", "p"] == 0
    assert 0 < absent.sum() < 30
    assert ((study.statuses.factor == "unidentified") == absent).all()


def test_columns_that_are_aliased_in_every_sample_leave_the_rest_estimated():
    model = "x ~ Normal(0, 1); y ~ Normal(x, 1)"
    estimators = {"twice": "y ~ Normal(a + b*x + c*(2*x), s)", "once": "y ~ Normal(a + b*x, s)"}
    study = th.study(model, {}, n=20, reps=5, estimators=estimators, seed=1)
    assert (study.statuses.twice == "unidentified").all()
    assert study.estimates.twice[["b", "c"]].isna().all(axis=None)
    np.testing.assert_allclose(study.se.twice[["a", "s"]], study.se.once[["a", "s"]], rtol=1e-6)


def test_a_transform_of_a_drawn_column_is_settled_by_each_sample():
    estimators = {"scaled": "y ~ Normal(linear(scale(x)), s)", "mean": "m := mean(y)"}
    estimators["spline"] = "y ~ Normal(linear(bs(x, df=4)), s)"
    study = th.study(
        "x ~ Normal(0, 1); y ~ Normal(b*x, 1)", {"b": 2}, n=30, reps=50, estimators=estimators, seed=1
    )
    np.testing.assert_allclose(
        study.estimates["scaled", "Intercept"], study.estimates["mean", "m"], atol=1e-9
    )
    assert (study.statuses == "converged").all(axis=None)


def test_a_statistic_of_the_frame_sees_numbers():
    estimators = {"frame": th.Statistic(lambda d: {"m": d["y"].mean()}), "formula": "m := mean(y)"}
    found = th.study("y ~ Normal(m, 1)", {"m": 2}, n=30, reps=5, estimators=estimators, seed=1).estimates
    np.testing.assert_allclose(found["frame", "m"], found["formula", "m"])


def test_a_study_in_which_nothing_converges_says_why():
    study = th.study(
        "y ~ Normal(b*x, 1)", {"b": 2}, data=X, reps=3, estimators={"slip": "y ~ Normal(b*xx, 1)"}
    )
    assert any("no replicate converged" in note and "xx" in note for note in study.notes)


def test_a_rugged_replicate_is_searched_as_widely_as_its_own_fit(quiet_fit, monkeypatch):
    samples, draw = [], Design.draw
    monkeypatch.setattr(Design, "draw", lambda *args: samples.append(draw(*args)) or samples[-1])
    model = "y ~ Mixture([Normal(m1, s1), Normal(m2, s2)], [w, 1 - w]); m1 < m2"
    found = th.study(model, {"m1": 0, "m2": 2, "s1": 1, "s2": 1, "w": 0.4}, n=200, reps=30, seed=3).estimates
    gaps = []
    for y, (m1, s1, m2, s2, w) in zip(*samples[0].columns.values(), found.to_numpy()):
        height = np.log(w * stats.norm.pdf(y, m1, s1) + (1 - w) * stats.norm.pdf(y, m2, s2)).sum()
        gaps.append(quiet_fit(model, y).loglik - height)
    # Either search may miss a component of a few rows, but neither should be the weaker.
    assert stats.binomtest(int((np.array(gaps) > 1e-4).sum()), int((np.abs(gaps) > 1e-4).sum())).pvalue > 0.05


def test_simulated_noise_is_not_numpys_own_stream_for_that_seed():
    x = np.random.default_rng(1).normal(size=400)
    drawn = th.simulate("y ~ Normal(b*x, 1)", {"b": 0}, data={"x": x}, seed=1)
    assert abs(np.corrcoef(x, drawn["y"])[0, 1]) < 0.2


def test_a_hand_written_mixture_passes_over_components_of_a_few_rows_as_its_own_fit_does():
    def mixture(y, m1, m2, s1: th.Positive, s2: th.Positive, w: th.Unit):
        first, second = (np.exp(-0.5 * ((y - m) / s) ** 2) / s for m, s in ((m1, s1), (m2, s2)))
        return np.log(w * first + (1 - w) * second)

    model = "y ~ Mixture([Normal(m1, s1), Normal(m2, s2)], [w, 1 - w])"
    truth = {"m1": 0, "m2": 4, "s1": 1, "s2": 1, "w": 0.4}
    shares = th.study(model, truth, n=40, reps=100, seed=3, estimators={"it": mixture}).estimates["it", "w"]
    assert 40 * np.minimum(shares, 1 - shares).min() > 4
