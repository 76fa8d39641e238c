import numpy as np
import pytest

import thetahat as th
from thetahat.data import as_table
from thetahat.estimation.run import Settings
from thetahat.estimation.stages.sequence import estimate
from thetahat.language.binding import bind
from thetahat.language.reading import read_model

rng = np.random.default_rng(1)
N = 60
X, Y = rng.gamma(3, size=N), rng.normal(size=N)
G, W = rng.integers(0, 2, N), rng.integers(1, 5, N)
DATA = {"x": X, "y": Y, "g": G, "w": W}


def point_estimate(text, **options):
    """Without a covariance, which for a quantile would take a bootstrap."""
    table = as_table(DATA)
    model = read_model(text, table)
    return estimate(model, bind(model, table, **options), Settings(), table).values[0, -1]


STATISTICS = {
    "mean(x)": lambda x, y: x.mean(),
    "var(x)": lambda x, y: x.var(ddof=1),
    "sd(log(x))": lambda x, y: np.log(x).std(ddof=1),
    "cov(x, y)": lambda x, y: np.cov(x, y)[0, 1],
    "corr(x, y)": lambda x, y: np.corrcoef(x, y)[0, 1],
    "median(x)": lambda x, y: np.median(x),
    "quantile(x, 0.13)": lambda x, y: np.quantile(x, 0.13),
    "quantile(x, 0.999)": lambda x, y: np.quantile(x, 0.999),
    "mean((x - mean(x))**3)": lambda x, y: np.mean((x - x.mean()) ** 3),
    "median(abs(x - median(x)))": lambda x, y: np.median(np.abs(x - np.median(x))),
}


@pytest.mark.parametrize("formula", STATISTICS)
def test_statistics_match_numpy_with_conditions_and_frequencies(formula):
    truth, kept = STATISTICS[formula], W * (G == 1)
    assert point_estimate(f"t := {formula}") == pytest.approx(truth(X, Y), rel=1e-12)
    found = point_estimate(f"t := {formula} if g == 1", weights="w")
    assert found == pytest.approx(truth(X.repeat(kept), Y.repeat(kept)), rel=1e-12)


def test_sampling_weights_count_rows_for_the_divisor():
    mean = np.average(X, weights=W)
    expected = np.average((X - mean) ** 2, weights=W) * N / (N - 1)
    assert point_estimate("v := var(x)", sampling_weights="w") == pytest.approx(expected, rel=1e-12)


def test_a_variance_keeps_its_digits_far_from_zero():
    assert point_estimate("v := var(x + 1e9)") == pytest.approx(X.var(ddof=1), rel=1e-6)


def test_influence_of_a_variance_has_the_bessel_factor():
    influence = N / (N - 1) * (X - X.mean()) ** 2 - X.var(ddof=1)
    assert th.fit("v := var(x)", DATA).se["v"] == pytest.approx(np.linalg.norm(influence) / N, rel=1e-12)


@pytest.mark.parametrize("model", ["k := mean((x - mean(x))**3)", ["m := mean(x)", "k := mean((x - m)**3)"]])
def test_an_inner_estimate_enters_by_the_chain_rule(model):
    gap = X - X.mean()
    influence = gap**3 - np.mean(gap**3) - 3 * np.mean(gap**2) * gap
    assert th.fit(model, DATA).se["k"] == pytest.approx(np.linalg.norm(influence) / N, rel=1e-12)


def test_a_difference_of_group_means_ignores_gaps_outside_its_conditions():
    data = {"a": np.where(G == 0, X, np.nan), "b": np.where(G == 1, X, np.nan), "g": G}
    fit = th.fit("m0 := mean(a) if g == 0; m1 := mean(b) if g == 1; d := m1 - m0", data)
    assert fit.se["d"] ** 2 == pytest.approx(sum(X[g == G].var() / np.sum(g == G) for g in (0, 1)))
    assert fit.nobs == N


def test_a_formula_that_is_not_real_shows_its_statistics():
    with pytest.raises(th.DataError, match=r"mean\(x\) = 2 and var\(x\) = 12.*no real number"):
        th.fit("p := sqrt(mean(x) - var(x))", {"x": [0, 0, 6]})


def test_a_formula_is_never_clipped_into_a_range():
    data = {"x": [4, 5, 5, 5, 6]}
    with pytest.raises(th.DataError, match=r"mean\(x\) = 5 and var\(x\) = 0.5.*gives 1.5.*Binomial"):
        th.fit(["p := sqrt((mean(x) - var(x)) / 2)", "x ~ Sum(Poisson(t), Binomial(2, p))"], data)
    with pytest.raises(th.DataError, match=r"mean\(x\) = 5.*needs p < 1"):
        th.fit("p := mean(x); p < 1", data)
    with pytest.raises(th.DataError, match=r"mean\(x\) = 5.*possible under its Pareto"):
        th.fit(["low := mean(x)", "x ~ Pareto(a, low)"], data)


def test_a_statistic_sees_frequencies_as_repeated_rows():
    stage = th.Statistic(lambda x: {"t": np.percentile(x, 30)})
    assert point_estimate(stage, weights="w") == pytest.approx(np.percentile(X.repeat(W), 30))
    with pytest.raises(th.ModelError, match="sampling_weights"):
        point_estimate(stage, sampling_weights="w")


@pytest.mark.parametrize(
    "last", ["m := mean(where(seen == 1, y / p, 0))", "mean(where(seen, y / p, 0) - m) == 0"]
)
def test_a_branch_that_is_not_taken_needs_no_value(rng, last):
    seen, y = rng.random(200) < 0.6, rng.normal(size=200)
    fit = th.fit(["seen ~ Bernoulli(p)", last], {"seen": seen, "y": np.where(seen, y, np.nan)})
    assert fit.params["m"] == pytest.approx(y[seen].mean())
    assert fit.se["m"] == pytest.approx(y[seen].std() / np.sqrt(seen.sum()))
    with pytest.raises(th.DataError, match="missing in 1 of"):
        th.fit(["seen ~ Bernoulli(p)", last], {"seen": [1, 1, 0, 0], "y": [1, np.nan, np.nan, 2]})


def test_an_error_of_zero_comes_with_a_caveat():
    fit = th.fit("m := median(k)", np.repeat([0, 1, 2], [10, 80, 10]))
    assert fit.se["m"] == 0
    assert "does not make it exact" in fit.diagnoses[0].message


def test_a_step_function_as_an_equation_is_not_called_unidentified(quiet_fit):
    fit = quiet_fit("mean((x <= m) - 0.5) == 0", {"x": [-2, -1, 1, 2]})
    assert fit.status == "failed"
    assert "median(...)" in fit.diagnoses[0].message


def test_a_condition_that_is_settled_needs_no_more_values():
    data = {"r": [1, 1, 0, 1, 0], "y": [1, 2, np.nan, 4, np.nan]}
    fit = th.fit("m := mean(where(r == 1 and y > 1, 1, 0)); k := mean(where(y == y, y, 0))", data)
    np.testing.assert_allclose(fit.params, [0.4, 1.4])
