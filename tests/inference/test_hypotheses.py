"""Tests and the delta method, against statsmodels, closed forms and published values."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, optimize, stats

import thetahat as th
from thetahat.inference.reference import Reference

LOGIT = "y ~ Bernoulli(logistic(a + b*x + c*z))"
MIXTURE = "x ~ Mixture([Normal(a, s), Normal(b, s)], [w, 1 - w])"
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::thetahat.FitWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 200))
    return {
        "x": x,
        "z": z,
        "y": (0.3 + 0.5 * x + 0.2 * z > rng.logistic(size=200)) * 1.0,
        "g": np.arange(200) // 5,
    }


@pytest.fixture(scope="module")
def fit(data):
    return th.fit(LOGIT, data)


def glm(data, *columns, **options):
    design = np.column_stack([np.ones(200), *columns])
    return sm.GLM(data["y"], design, sm.families.Binomial()).fit(tol=1e-13, **options)


def test_the_three_tests_agree_with_statsmodels(data, fit):
    x, z = data["x"], data["z"]
    full = glm(data, x, z)
    for text, kept, extra, rows in [
        ("c == 0", [x], [z], [[0, 0, 1]]),
        ("b == c", [x + z], [z], [[0, 1, -1]]),
        ("b == c == 0", [], [x, z], [[0, 1, 0], [0, 0, 1]]),
    ]:
        null = glm(data, *kept)
        truths = {
            "lr": 2 * (full.llf - null.llf),
            "wald": full.wald_test(rows, scalar=True).statistic,
            "score": null.score_test(np.column_stack(extra)).statistic.item(),
        }
        for method, truth in truths.items():
            found = fit.test(text, method)
            assert (found.method, found.df) == (method, len(rows))
            assert (found.statistic, found.pvalue) == pytest.approx((truth, stats.chi2.sf(truth, len(rows))))
    assert repr(fit.test("c == 0")).startswith("Likelihood-ratio test of c == 0")


def test_mendels_peas():
    # Mendel (1866): 5,474 round and 1,850 wrinkled seeds against 3 to 1; Pearson's statistic is 0.2629.
    peas = th.fit("x ~ Binomial(7324, p)", [5474])
    assert peas.test("p == 3/4", "score").statistic == pytest.approx(0.2629, abs=5e-5)
    truth = stats.power_divergence([5474, 1850], [5493, 1831], lambda_=0)
    assert peas.test("p == 3/4").pvalue == pytest.approx(truth.pvalue)


@pytest.mark.parametrize("method", ["lr", "score"])
@pytest.mark.parametrize(
    ("curved", "linear"),
    [("exp(b) == 1", "b == 0"), ("b / c == 1; a == 0", "b == c; a == 0"), ("exp(b) == exp(-4)", "b == -4")],
)
def test_the_form_of_a_hypothesis_does_not_matter(fit, method, curved, linear):
    assert fit.test(curved, method).statistic == pytest.approx(fit.test(linear, method).statistic)


def test_a_curved_null_finds_the_best_branch(data, fit):
    def loss(b):
        return (
            -sm.GLM(data["y"], np.ones(200), sm.families.Binomial(), offset=b * data["x"] - data["z"] / b)
            .fit()
            .llf
        )

    least = min(optimize.minimize_scalar(loss, bounds=side).fun for side in [(-9, -0.1), (0.1, 9)])
    assert fit.test("b * c == -1").statistic == pytest.approx(2 * (fit.loglik + least))


def test_the_null_fit_is_global_where_there_are_several_maxima():
    x = np.array([-6, -5.9, -5.8, 0.5, 5, 6, 7.5, 9])
    fit = th.fit("x ~ Cauchy(m, s)", x)
    heights = stats.cauchy.logpdf(x[:, None], np.linspace(-10, 10, 40_001), 0.2).sum(axis=0)
    for text in ("s == 0.2", "log(s) == log(0.2)"):
        assert fit.test(text).statistic == pytest.approx(2 * (fit.loglik - heights.max()), abs=1e-4)


def test_a_tiny_coefficient_stays_where_it_is_held():
    t = np.linspace(180, 275, 40)
    y = 2.6 - 5e-8 * np.exp(0.06 * t) + 0.05 * np.random.default_rng(1).normal(size=40)
    text, data = "y ~ Normal(a - b * exp(c * t), s)", {"t": t, "y": y}
    fit, null = th.fit(text, data), th.fit(text, data, fixed={"b": 1e-9})
    assert fit.test("b == 1e-9").statistic == pytest.approx(2 * (fit.loglik - null.loglik))


@pytest.mark.parametrize("method", ["lr", "wald", "score"])
def test_redundant_contradictory_and_impossible_equations(fit, method):
    found = fit.test(["b == 0", "c == 0", "b + 2*c == 0"], method)
    assert (found.df, found.statistic) == (2, pytest.approx(fit.test("b == c == 0", method).statistic))
    for text, message in {
        "b == 0; c == 0; b + c == 1": "contradict",
        "b == c; b / c == 1": "not independent",
        "exp(b) == -1": "No values",
    }.items():
        with pytest.raises(th.ModelError, match=message):
            fit.test(text, method)


def test_a_poisson_null_is_on_the_boundary():
    x = np.random.default_rng(2).negative_binomial(8, 0.7, 100)
    fit = th.fit("x ~ NegativeBinomial(mean=m, size=k)", x)
    ratio = 2 * (fit.loglik - stats.poisson.logpmf(x, x.mean()).sum())
    score = (((x - x.mean()) ** 2 - x).sum() / x.mean()) ** 2 / 200
    for method, truth in {"lr": ratio, "score": score}.items():
        found = fit.test("k == INF", method)
        assert (found.statistic, found.pvalue) == pytest.approx(
            (truth, stats.chi2.sf(truth, 1) / 2), rel=1e-4
        )
    joint = 2 * (fit.loglik - stats.poisson.logpmf(x, 3).sum())
    assert fit.test("k == INF; m == 3").pvalue == pytest.approx(stats.chi2.sf(joint, [1, 2]).mean())
    with pytest.raises(th.ModelError, match="outside its range"):
        fit.test("k == -1")


def test_a_null_at_the_very_end_of_a_range():
    x = np.append(np.random.default_rng(3).poisson(60, 200), 0)
    fit = th.fit("x ~ ZeroInflated(Poisson(m), p)", x)
    assert fit.test("p == 0").statistic == pytest.approx(
        2 * (fit.loglik - stats.poisson.logpmf(x, x.mean()).sum())
    )
    with pytest.raises(th.ModelError, match="end of a range"):
        fit.test("p == 0", "wald")


@pytest.mark.parametrize("method", ["lr", "score"])
def test_an_estimate_on_the_tested_boundary_is_no_evidence(method):
    found = th.fit("x ~ NegativeBinomial(mean=m, size=k)", [2, 3, 3, 4, 4, 5]).test("k == INF", method)
    assert (found.statistic, found.pvalue) == (0, 1)


def test_the_end_of_a_support_has_an_exact_test():
    fit = th.fit("x ~ Uniform(0, t)", [0.2, 0.5, 0.7, 0.8])
    assert fit.test("t == 1").pvalue == pytest.approx(0.8**4)
    assert fit.test("t == 0.75").pvalue == 0


@pytest.mark.parametrize("text", ["w == 0", "a == b"])
def test_a_mixtures_null_is_simulated(text):
    rng = np.random.default_rng(4)
    x = np.append(rng.normal(size=30), rng.normal(5, 1, 20))
    fit = th.fit(MIXTURE, x)
    found = fit.test(text, reps=39)
    assert (found.method, found.pvalue) == ("bootstrap", 1 / 40)
    assert found.statistic == pytest.approx(2 * (fit.loglik - stats.norm.logpdf(x, x.mean(), x.std()).sum()))
    assert "unidentified" in repr(found)
    assert fit.test("w == 0.5").method == "lr"
    for method in ("wald", "score"):
        with pytest.raises(th.ModelError, match="not valid"):
            fit.test(text, method)


def test_a_hard_null_with_no_draws_is_refused():
    x = np.random.default_rng(5).normal(size=40) + np.repeat([0, 3], 20)
    fit = th.fit("loglik += log((1 - w) * normpdf(x) + w * normpdf(x - m)); 0 < w < 1", {"x": x})
    with pytest.raises(th.ModelError, match="bootstrap is not possible"):
        fit.test("w == 0")


def test_the_bootstrap_recovers_students_test():
    x = np.array([0.9, -0.4, 1.7, 0.6, 1.1])
    fit = th.fit("x ~ Normal(m, s)", x)
    found = fit.test("m == 0", "bootstrap", reps=3000, seed=1)
    # The Monte Carlo error is 0.005, and the chi-square would be 0.05 lower.
    assert found.pvalue == pytest.approx(stats.ttest_1samp(x, 0).pvalue, abs=0.015)
    assert fit.test("m == 0", "bootstrap", reps=60, seed=1) == fit.test(
        "m == 0", "bootstrap", reps=60, seed=1
    )


def test_the_bootstrap_redraws_a_plug_in():
    x = np.random.default_rng(6).poisson(5, 50)
    fit = th.fit("x ~ Poisson(b + s)", {"x": x}, plugin=th.Estimate({"b": 3.0}, [[0.3]]))
    assert fit.test("s == 1", "bootstrap", reps=800).pvalue == pytest.approx(
        fit.test("s == 1").pvalue, abs=0.04
    )


def test_clusters_adjust_the_ratio(data, fit):
    robust = th.fit(LOGIT, data, cluster="g")
    factor = (robust.se["c"] / fit.se["c"]) ** 2
    for method in ("lr", "score"):
        assert robust.test("c == 0", method).statistic == pytest.approx(
            fit.test("c == 0", method).statistic / factor
        )
    big, small = np.linalg.eigvals(np.linalg.solve(fit.cov.iloc[1:, 1:], robust.cov.iloc[1:, 1:])).real
    truth = two_term_tail(big, small, fit.test("b == c == 0").statistic)
    assert robust.test("b == c == 0").pvalue == pytest.approx(truth)
    with pytest.raises(th.ModelError, match="clusters"):
        robust.test("c == 0", "bootstrap")


def two_term_tail(a, b, x):
    """Integrate over the angle of the two normals, whose squared radius is exponential."""
    tail, _ = integrate.quad(
        lambda t: np.exp(-x / 2 / (a * np.cos(t) ** 2 + b * np.sin(t) ** 2)),
        0,
        np.pi / 2,
        epsabs=0,
        epsrel=1e-12,
    )
    return tail * 2 / np.pi


@pytest.mark.parametrize("x", [1e-3, 1, 30, 900])
def test_weighted_sums_of_chi_squares_far_into_the_tail(x):
    assert Reference(np.array([5, 0.01])).pvalue(x) == pytest.approx(
        two_term_tail(5, 0.01, x), rel=1e-9, abs=0
    )
    nearly_equal = Reference(1 + 1e-13 * np.arange(60))
    assert nearly_equal.pvalue(x) == pytest.approx(stats.chi2.sf(x, 60), rel=1e-8, abs=0)


def test_stages_without_one_likelihood_get_walds_test(data):
    fit = th.fit(["m := mean(x)", "z ~ Normal(m + d, s)"], data)
    assert [fit.test(text).method for text in ("m == 0", "m == d", "d == 0")] == ["wald", "wald", "lr"]
    assert fit.test("m == 0").statistic == pytest.approx(200 * data["x"].mean() ** 2 / data["x"].var())
    with pytest.raises(th.ModelError, match='method="wald"'):
        fit.test("m == 0", "lr")


def test_an_opaque_function(data):
    def loglik(x, m, s: th.Positive):
        return stats.norm.logpdf(x, m, s)

    opaque, text = th.fit(loglik, data), th.fit("x ~ Normal(m, s)", data)
    for hypothesis in ("m == 0.2", "m / s == 0.2"):
        assert opaque.test(hypothesis).statistic == pytest.approx(text.test(hypothesis).statistic)


def test_fixed_parameters_are_constants(data):
    fit = th.fit(LOGIT, data, fixed={"c": 0.25})
    assert fit.test("b == 2*c").statistic == fit.test("b == 0.5").statistic
    assert fit.derive("b / c").se == pytest.approx(4 * fit.se["b"])
    with pytest.raises(th.ModelError, match="fixed"):
        fit.test("c == 0")


def test_derive(fit):
    _, b, c = fit.params
    slopes = np.array([[0, np.exp(b), 0], [0, 1 / c, -b / c**2]])
    one, both = fit.derive("exp(b)", 0.9), fit.derive(["exp(b)", "b / c"])
    assert (one.estimate, one.se) == pytest.approx((np.exp(b), np.exp(b) * fit.se["b"]))
    assert (one.lower, one.upper) == pytest.approx(stats.norm.interval(0.9, one.estimate, one.se))
    assert both.cov.to_numpy() == pytest.approx(slopes @ fit.cov.to_numpy() @ slopes.T)
    assert both.se["exp(b)"] == one.se
    assert "Delta method" in repr(both)
    with pytest.raises(th.ModelError, match="predict"):
        fit.derive("b * x")


def test_derive_at_a_limit():
    fit = th.fit("x ~ NegativeBinomial(mean=m, size=k)", [2, 3, 3, 4, 4, 5])
    found = fit.derive(["m + m**2 / k", "2 * m"])
    assert list(found.estimate) == pytest.approx([3.5, 7])
    assert list(found.se) == pytest.approx([np.nan, 2 * fit.se["m"]], nan_ok=True)


def test_derive_survives_cancellation():
    t = np.arange(-10.0, 11)
    y = t**2 / 50 + np.random.default_rng(7).normal(size=21)
    near, far = (th.fit("y ~ Normal(a + b*t + c*t**2, s)", {"y": y, "t": t + shift}) for shift in (0, 1e5))
    assert far.derive("a + b*1e5 + c*1e10").se == pytest.approx(near.se["a"], rel=1e-5)


def test_two_parameters_at_their_ends_are_simulated():
    x = np.random.default_rng(8).negative_binomial(3, 0.5, 80) * (np.arange(80) > 15)
    fit = th.fit("x ~ ZeroInflated(NegativeBinomial(mean=m, size=k), p)", x)
    found = fit.test("k == INF; p == 0", reps=19)
    assert (found.method, found.pvalue) == ("bootstrap", 1 / 20)
    assert found.statistic == pytest.approx(2 * (fit.loglik - stats.poisson.logpmf(x, x.mean()).sum()))
