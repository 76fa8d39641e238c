"""The sandwich at a maximum on a kink, against the asymptotic variance of a quantile, q(1 - q) / (n f²)."""

import numpy as np
import pytest
from scipy import stats

import thetahat as th

SIZE = 40_000
RNG = np.random.default_rng(3)
Z, NOISE = RNG.normal(size=(2, SIZE))
CLOSE = 0.1  # three times the noise of a density estimated from these rows


def error_of_quantile(level, size=SIZE):
    return np.sqrt(level * (1 - level) / size) / stats.norm.pdf(stats.norm.ppf(level))


@pytest.mark.parametrize("unit", [1e-3, 100])
@pytest.mark.parametrize(
    ("model", "level"),
    [
        ("x ~ Laplace(m, s)", 0.5),
        ("loglik += -abs(x - m)", 0.5),
        ("r = x - m; loglik += -r*(0.9 - (r < 0))", 0.9),
    ],
)
def test_a_quantile_of_normal_data_in_any_units(model, level, unit):
    fit = th.fit(model, {"x": unit * Z}, cov="sandwich")
    assert fit.se["m"] == pytest.approx(unit * error_of_quantile(level), rel=CLOSE)


def test_a_hand_written_loss_gets_the_sandwich_by_default():
    fit = th.fit(lambda x, m: -np.abs(x - m), {"x": 100 * Z})
    assert fit.se["m"] == pytest.approx(100 * error_of_quantile(0.5), rel=CLOSE)


def test_the_kernel_leaves_the_other_parameters_alone():
    fit = th.fit("x ~ Laplace(m, s)", {"x": Z}, cov="sandwich")
    assert fit.se["s"] == pytest.approx(np.abs(Z - np.median(Z)).std() / np.sqrt(SIZE), rel=1e-3)


def test_the_error_passes_into_and_out_of_a_kinked_stage():
    data = {"x": 10 * Z, "y": NOISE}
    after = th.fit(["loglik += -abs(x - m)", "y ~ Normal(a + m, s)"], data)
    assert after.se["a"] == pytest.approx(np.hypot(10 * error_of_quantile(0.5), SIZE**-0.5), rel=CLOSE)
    before = th.fit(["m := mean(x)", "y ~ Laplace(a + m, s)"], data)
    assert before.cov.loc["a", "m"] == pytest.approx(-100 / SIZE, rel=0.05)


def test_frequencies_equal_repeated_rows_and_idle_rows_do_not_count():
    counts = np.arange(501) % 3 + 1
    weighted = th.fit("x ~ Laplace(m, s)", {"x": Z[:501], "w": counts}, weights="w", cov="sandwich")
    rows = np.append(Z[:501].repeat(counts), np.full(900, 0.01))
    repeated = th.fit(
        "x ~ Laplace(m, s) if k", {"x": rows, "k": np.arange(len(rows)) < counts.sum()}, cov="sandwich"
    )
    np.testing.assert_allclose(weighted.se, repeated.se, rtol=1e-5)


def test_profiles_and_tests_follow_the_sandwich():
    fit = th.fit("loglik += -abs(x - m)", {"x": 100 * Z}, cov="sandwich")
    error = 100 * error_of_quantile(0.5)
    assert np.ptp(fit.conf_int(method="profile").to_numpy()) == pytest.approx(2 * 1.96 * error, rel=0.2)
    for method in ("wald", "lr", "score"):
        found = fit.test(f"m = {fit.params['m'] + 4 * error}", method=method)
        assert np.sqrt(found.statistic) == pytest.approx(4, rel=0.2)


def test_intervals_cover_under_the_wrong_law():
    estimators = {"median": {"model": "y ~ Laplace(a + b*x, t)", "cov": "sandwich"}}
    truth, covariates = {"a": 1, "b": 2, "s": 3}, {"x": Z[:400]}
    study = th.study(
        "y ~ Normal(a + b*x, s)", truth, data=covariates, reps=400, estimators=estimators, seed=1
    )
    np.testing.assert_allclose(study.table["coverage"].dropna(), 0.95, atol=0.03)


def test_an_untraceable_kink_has_no_sandwich():
    with pytest.raises(th.ModelError, match="no curvature"):
        th.fit(lambda x, m, b: stats.laplace.logpdf(x, m, b), {"x": Z[:79]}, cov="sandwich")


def test_neither_a_wild_row_nor_a_law_beside_the_loss_spoils_the_error():
    fit = th.fit("z ~ Normal(c, s); loglik += -abs(x - m)", {"x": np.append(1e12, 1e-3 * Z[1:]), "z": NOISE})
    assert fit.se["m"] == pytest.approx(1e-3 * error_of_quantile(0.5), rel=CLOSE)


def test_many_ties_on_the_kink_call_for_the_bootstrap():
    data = {"x": np.random.default_rng(0).poisson(4.67, 1001)}
    # The median is 4 or 5 with about equal chances.
    assert th.fit("loglik += -abs(x - m)", data).se["m"] == pytest.approx(0.5, abs=0.05)
    with pytest.raises(th.ModelError, match="many rows tie"):
        th.fit("loglik += -abs(x - m)", data, cov="sandwich")


def test_a_concave_loss_has_no_twin():
    fit = th.fit("loglik += -abs(y - a - b*x)", {"x": Z[:2000], "y": 100 * (1 + Z + NOISE)[:2000]})
    assert "A second maximum" not in str(fit.check())
