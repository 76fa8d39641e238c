import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import thetahat as th
from thetahat.simulation.draws import drawn_sample

N = 4000


def follows(x, law):
    return stats.kstest(x, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("left", "forward"),
    [
        ("y", lambda y: y),
        ("log(y)", np.log),
        ("(y - 1) / 2", lambda y: (y - 1) / 2),
        ("logit(y)", lambda y: np.log(y / (1 - y))),
        ("sqrt(y)", np.sqrt),
        ("3 - 1/y", lambda y: 3 - 1 / y),
        ("y**0.3", lambda y: y**0.3),
    ],
)
def test_an_invertible_left_side_gives_its_column(left, forward):
    drawn = th.simulate(f"{left} ~ Normal(m, s)", {"m": 2, "s": 0.3}, n=N, seed=1)
    assert list(drawn) == ["y"]
    assert follows(forward(drawn.y), stats.norm(2, 0.3))


def test_a_line_may_use_an_outcome_of_any_other():
    text = "y ~ Normal(b*x, 1) if s == 1; x ~ Normal(0, 2); s ~ Bernoulli(p)"
    drawn = th.simulate(text, {"b": 3, "p": 0.3}, n=N, seed=2)
    assert drawn.s.dtype == np.int64
    assert stats.binomtest(drawn.s.sum(), N, 0.3).pvalue > 1e-3
    assert (drawn.y.isna() == (drawn.s == 0)).all()
    assert follows((drawn.y - 3 * drawn.x).dropna(), stats.norm())


def test_each_condition_has_its_own_law():
    data = {"g": np.tile(["a", "b"], N)}
    drawn = th.simulate(
        'y ~ Normal(m, 1) if g == "a"; y ~ Exponential(rate=2) if g == "b"', {"m": 5}, data=data, seed=3
    )
    assert follows(drawn.y[::2], stats.norm(5))
    assert follows(drawn.y[1::2], stats.expon(scale=0.5))


def test_classes_come_as_their_levels_and_serve_later_lines():
    text = 'k ~ OrderedLogit(0, [c1, c2], levels=["low", "mid", "high"]); y ~ Normal(d*(k == "high"), 1)'
    drawn = th.simulate(text, {"c1": -1, "c2": 0.5, "d": 9}, n=N, seed=4)
    assert list(drawn.k.cat.categories) == ["low", "mid", "high"]
    shares = np.diff([0, *stats.logistic.cdf([-1, 0.5]), 1])
    assert stats.chisquare(drawn.k.value_counts(sort=False), N * shares).pvalue > 1e-3
    assert follows(drawn.y - 9 * (drawn.k == "high"), stats.norm())


def test_numbered_classes_are_numbers_in_later_lines():
    text = "k ~ Categorical(logits=[0, a], levels=[10, 20]); y ~ Normal(k, 1)"
    drawn = th.simulate(text, {"a": 0}, n=N, seed=5)
    assert set(drawn.k) == {10, 20}
    assert follows(drawn.y - drawn.k, stats.norm())


def test_a_copula_joins_its_margins():
    stages = [
        "x ~ Normal(m, 1); y ~ Exponential(rate=r)",
        "(cdf(Normal(m, 1), x), cdf(Exponential(rate=r), y)) ~ ClaytonCopula(theta)",
    ]
    drawn = th.simulate(stages, {"m": 1, "r": 2, "theta": 2}, n=N, seed=6)
    assert follows(drawn.x, stats.norm(1))
    assert follows(drawn.y, stats.expon(scale=0.5))
    assert stats.kendalltau(drawn.x, drawn.y).statistic == pytest.approx(0.5, abs=0.03)


def test_a_censoring_rule_is_applied():
    text = "y ~ Censored(Normal(m, 1), left=y <= 0, right=y >= top)"
    drawn = th.simulate(text, {"m": 0.5}, data={"top": np.full(N, 2.0)}, seed=7)
    assert drawn.y.between(0, 2).all()
    assert stats.binomtest((drawn.y == 0).sum(), N, stats.norm.cdf(-0.5)).pvalue > 1e-3
    assert stats.binomtest((drawn.y == 2).sum(), N, stats.norm.sf(1.5)).pvalue > 1e-3


def test_covariates_and_labels_are_kept_and_the_seed_settles_the_draws():
    data = pd.DataFrame({"x": [1.0, 2, 3], "day": pd.date_range("2020-01-01", periods=3)}, index=list("abc"))
    first, again, other = (
        th.simulate("y ~ Normal(b*x, 1)", {"b": 1}, data=data, seed=s) for s in (1, 1, None)
    )
    assert "y" not in data
    assert first[["x", "day"]].equals(data)
    assert first.equals(again)
    assert not first.equals(other)
    assert list(
        th.simulate("y ~ Normal(b*x, 1)", {"b": 1}, data=pl.DataFrame({"x": [1, 2, 3]}), seed=1).y
    ) == list(first.y)


def test_a_fit_draws_a_row_for_each_observation():
    fit = th.fit("y ~ Poisson(lam)", {"y": [0, 1, 2, 9], "w": [2000, 1000, 1000, 0]}, weights="w")
    drawn = fit.simulate(seed=1)
    assert drawn.shape == (4000, 1)
    assert drawn.y.mean() == pytest.approx(0.75, abs=0.05)


def test_a_staged_fit_draws_for_new_covariates():
    data = th.simulate("y ~ Normal(b*x, s)", {"b": 2, "s": 1}, data={"x": np.linspace(0, 1, 50)}, seed=1)
    fit = th.fit(["s := sd(y)", "y ~ Normal(b*x, s)"], data)
    drawn = fit.simulate({"x": np.full(N, 3.0)}, seed=2)
    assert follows(drawn.y, stats.norm(3 * fit.params["b"], fit.params["s"]))


def test_a_collapsed_sample_is_expanded_and_shares_its_covariates():
    data = th.simulate("y ~ Poisson(exp(b*x))", {"b": 1}, data={"x": np.tile([0, 1], N)}, seed=1)
    run = th.fit("y ~ Poisson(exp(b*x))", data)._result.run
    assert run.sample.size < 50
    drawn = drawn_sample(run.model, run.sample, {run.model.parameters[0]: 1.0}, np.random.default_rng(0), 3)
    assert {s.name: x.shape for s, x in drawn.columns.items()} == {"y": (3, 2 * N), "x": (2 * N,)}
    assert drawn.frequencies is None


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda y, m: -((y - m) ** 2), "a function does not say"),
        ("loglik += -(x - m)**2", "hand-written"),
        ("m := mean(x)", "no `~` statement"),
        ("y ~ Censored(Normal(m, 1), right=x > 0)", "how rows come to be censored"),
        ("(lo, hi) ~ Interval(Normal(m, 1))", "how rows come to be censored"),
        ("abs(y) ~ Exponential(rate=m)", "does not determine one column"),
        ("sqrt(y) ~ Normal(m, 9)", "never takes"),
        ("y ~ Normal(m, 1) if y > 0", "its own outcome"),
        ("y ~ Normal(m, 1); y ~ Normal(m, 2) if x > 0", "second law"),
        ("y ~ Normal(m*z, 1)", "no value for 'z'"),
        ("y ~ Normal(mu, 1)", "no parameter"),
        ("y ~ Normal(0, m*x)", "sd must be"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_the_reason(model, reason):
    with pytest.raises(th.ModelError, match=reason):
        th.simulate(model, {"m": 1}, data={"x": np.linspace(-1, 1, 50)}, seed=0)


@pytest.mark.parametrize("size", [{}, {"n": 0}, {"n": 2.5}, {"n": 10**12}, {"n": 2, "data": {"x": [1, 2]}}])
def test_the_size_is_checked(size):
    with pytest.raises(th.ModelError, match="n="):
        th.simulate("y ~ Poisson(m)", {"m": 1}, **size)


def test_a_missing_covariate_is_named():
    with pytest.raises(th.DataError, match="row 1, in 'x'"):
        th.simulate("y ~ Normal(b*x, 1)", {"b": 1}, data={"x": [1, np.nan]})
