"""Finding the maximum with no start values: every family, nonlinear curves, mixtures and large data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from families import CASES
from scipy import optimize, special, stats

import thetahat as th


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.text)
def test_every_law_recovers_its_parameters_from_its_own_draws(quiet_fit, rng, case):
    (y,) = case.law.draw(rng, case.values, (2000,))
    model = f"y ~ {case.text}"
    fit, at_truth = quiet_fit(model, {"y": y}), quiet_fit(model, {"y": y}, fixed=case.truth)
    assert fit.status in ("converged", "boundary")
    assert 0 <= 2 * (fit.loglik - at_truth.loglik) < stats.chi2.isf(1e-4, len(case.truth) + 2)


CURVES = {
    "a*exp(-b*x) + c": (lambda x, a, b, c: a * np.exp(-b * x) + c, [5e3, 0.04, 100]),
    "a*x / (b + x)": (lambda x, a, b: a * x / (b + x), [2e-4, 12]),
    "a / (1 + exp(b - c*x))": (lambda x, a, b, c: a / (1 + np.exp(b - c * x)), [70, 4, 0.09]),
    "a*exp(-((x - b)/c)**2)": (lambda x, a, b, c: a * np.exp(-(((x - b) / c) ** 2)), [3, 71, 4]),
    "a*sin(b*x + c)": (lambda x, a, b, c: a * np.sin(b * x + c), [2, 0.31, 1]),
    "a*x**b": (lambda x, a, b: a * x**b, [1e-3, 2.4]),
    "a*exp(b/(x + c))": (lambda x, a, b, c: a * np.exp(b / (x + c)), [0.006, 6000, 350]),
    "a*x + b*maximum(x - c, 0)": (lambda x, a, b, c: a * x + b * np.maximum(x - c, 0), [1, -3, 62.3]),
}


@pytest.mark.parametrize("text", CURVES)
def test_nonlinear_curves_reach_what_least_squares_finds_from_the_truth(quiet_fit, rng, text):
    curve, truth = CURVES[text]
    x = np.linspace(1, 100, 60)
    y = curve(x, *truth) + 0.003 * np.ptp(curve(x, *truth)) * rng.normal(size=60)
    best = optimize.least_squares(
        lambda p: y - curve(x, *p), truth, x_scale=np.abs(truth), ftol=1e-15, xtol=1e-15
    )
    fit = quiet_fit(f"y ~ Normal({text}, s)", {"x": x, "y": y})
    assert fit.status == "converged"
    assert fit.params["s"] == pytest.approx(np.sqrt(2 * best.cost / 60), rel=1e-8)


def by_em(x, means, sds):
    weights = np.full((len(means), 1), 1 / len(means))
    means, sds = np.array(means, dtype=float)[:, None], np.array(sds, dtype=float)[:, None]
    for _ in range(1000):
        parts = weights * stats.norm.pdf(x, means, sds)
        shares = parts / parts.sum(axis=0)
        counts = shares.sum(axis=1, keepdims=True)
        weights, means = counts / len(x), shares @ x[:, None] / counts
        sds = np.sqrt((shares * (x - means) ** 2).sum(axis=1, keepdims=True) / counts)
    return np.log(parts.sum(axis=0)).sum()


def two_normals(x, m1, s1: th.Positive, m2, s2: th.Positive, w: th.Unit):
    first, second = np.exp(-0.5 * ((x - m1) / s1) ** 2) / s1, np.exp(-0.5 * ((x - m2) / s2) ** 2) / s2
    return np.log(w * first + (1 - w) * second) - 0.5 * np.log(2 * np.pi)


@pytest.mark.parametrize("model", ["x ~ Mixture([Normal(m1, s1), Normal(m2, s2)], [w, 1 - w])", two_normals])
def test_a_mixture_ignores_spikes_and_spurious_maxima(quiet_fit, rng, model):
    x = np.r_[rng.normal(size=30), rng.normal(3, 1, 30), 8, 8 + 1e-7, 8 + 3e-7]
    fit = quiet_fit(model, {"x": x})
    assert fit.status == "converged"
    assert fit.params[["s1", "s2"]].min() > 0.05
    assert fit.loglik >= by_em(x, [0, 3], [1, 1]) - 1e-8
    assert not fit.maxima[0].spurious


def test_three_components_and_their_simplex(rng):
    x = np.r_[rng.normal(size=80), rng.normal(5, 0.5, 80), rng.normal(10, 2, 60)]
    laws = ", ".join(f"Normal(m{k}, s{k})" for k in range(3))
    fit = th.fit(f"x ~ Mixture([{laws}], [u, v, 1 - u - v]); m0 < m1 < m2", x)
    assert fit.loglik == pytest.approx(by_em(x, [0, 5, 10], [1, 0.5, 2]), abs=1e-8)


@pytest.mark.parametrize(
    "model", ["x ~ Cauchy(m, 1)", lambda x, m: stats.cauchy.logpdf(x, m)], ids=["text", "opaque"]
)
def test_a_start_is_only_one_candidate(model):
    x = np.array([-8.0, -7.9, -7.7, 0, 0.4, 6])
    with pytest.warns(th.FitWarning, match="local maxim"):
        fit = th.fit(model, {"x": x}, start={"m": 0.2})
    best = optimize.minimize_scalar(lambda m: -stats.cauchy.logpdf(x, m).sum(), (-8, -7.5), tol=1e-12)
    assert fit.params["m"] == pytest.approx(best.x, abs=1e-6)
    assert [m.loglik for m in fit.maxima] == sorted((m.loglik for m in fit.maxima), reverse=True)


def test_an_angle_is_reported_within_one_turn(rng):
    x = rng.vonmises(3, 2, 100)
    fit = th.fit("x ~ VonMises(m, k)", x, start={"m": 9.0})
    assert fit.params["m"] == pytest.approx(np.angle(np.exp(1j * x).sum()))


@pytest.mark.parametrize(
    "text", ["y ~ Poisson(exp(a + b*t + c*t**2))", "k ~ OrderedProbit(b*t + c*t**2, [u, v])"]
)
def test_raw_years_and_their_squares(rng, text):
    t = rng.integers(-10, 11, 150).astype(float)
    data = {
        "y": rng.poisson(np.exp(1 + 0.05 * t)),
        "k": np.digitize(t / 10 + rng.normal(size=150), [-0.5, 0.5]),
    }
    centred, raw = th.fit(text, data | {"t": t}), th.fit(text, data | {"t": t + 2010})
    np.testing.assert_allclose(
        [raw.params["c"], raw.se["c"]], [centred.params["c"], centred.se["c"]], rtol=1e-7
    )


def test_large_data_with_rare_levels_agree_with_statsmodels(rng):
    n = 60_000
    frame = pd.DataFrame(
        {"x": rng.normal(size=n), "g": rng.choice(14, n, p=[*[0.0833] * 12, 0.0002, 0.0002])}
    )
    frame["y"] = rng.random(n) < special.expit(frame["x"] + 0.1 * frame["g"] - 1)
    fit = th.fit("y ~ Bernoulli(logistic(linear(C(g) + x)))", frame)
    design = np.c_[np.ones(n), pd.get_dummies(frame["g"]).to_numpy(float)[:, 1:], frame["x"]]
    peer = sm.Logit(frame["y"].to_numpy(float), design).fit(disp=0)
    np.testing.assert_allclose([fit.params, fit.se], [peer.params, peer.bse], rtol=1e-5)


def test_one_separated_row_among_many_is_found(quiet_fit, rng):
    x = rng.normal(size=100_000)
    data = {"x": x, "lone": np.arange(len(x)) == 77, "y": rng.random(len(x)) < special.expit(x)}
    fit = quiet_fit("y ~ Bernoulli(logistic(linear(x + lone)))", data)
    assert fit.params["lone"] == (np.inf if data["y"][77] else -np.inf)
    assert fit.diagnoses[0].rows == (77,)


def test_a_coefficient_shared_by_two_predictors(rng):
    first, second = rng.normal(size=(2, 7, 300))
    y = rng.random(300) < special.expit((first - second).sum(axis=0) / 3)
    data = {f"{side}{j}": row for side, rows in zip("uv", (first, second)) for j, row in enumerate(rows)}
    logits = (" + ".join(f"b{j}*{side}{j}" for j in range(7)) for side in "vu")
    fit = th.fit(f"y ~ Categorical(logits=[{', '.join(logits)}])", data | {"y": y})
    peer = sm.Logit(y, (first - second).T).fit(disp=0)
    np.testing.assert_allclose([fit.params, fit.se], [peer.params, peer.bse], rtol=1e-6)


def test_equal_maxima_count_unless_they_are_relabelled_copies(quiet_fit, rng):
    assert [d.code for d in quiet_fit("x ~ Cauchy(m, 1)", [-5, 5]).diagnoses] == ["multiple_maxima"]
    assert quiet_fit("x ~ Normal(0, var=s**2)", rng.normal(size=30)).diagnoses == ()


def test_a_mixture_that_cannot_collapse_keeps_a_small_component(quiet_fit, rng):
    y = np.r_[rng.exponential(size=60), 40, 70, 100]
    fit = quiet_fit("y ~ Mixture([Exponential(scale=a), Exponential(scale=b)], [w, 1 - w]); a < b", y)
    assert (fit.status, fit.diagnoses) == ("converged", ())
    assert fit.params["w"] == pytest.approx(60 / 63, abs=0.01)


def test_a_shape_is_not_taken_for_a_collapsing_scale(rng):
    y = rng.negative_binomial(2, 0.4, 200) * (rng.random(200) < 0.7)
    text = th.fit("y ~ ZeroInflated(NegativeBinomial(mean=m, size=k), p)", y)

    def loglik(y, m: th.Positive, k: th.Positive, p: th.Unit):
        return np.log(p * (y == 0) + (1 - p) * th.NegativeBinomial(mean=m, size=k).pdf(y))

    np.testing.assert_allclose(th.fit(loglik, {"y": y}).params, text.params, rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_size_of_survey_weights_changes_nothing(rng, unit):
    x, w = rng.normal(size=80), rng.uniform(1, 3, 80)
    data = {"x": x, "y": rng.random(80) < special.expit(x), "w": w, "scaled": w * unit}
    plain, scaled = (
        th.fit("y ~ Bernoulli(logistic(a + b*x))", data, sampling_weights=c) for c in ("w", "scaled")
    )
    np.testing.assert_allclose(
        [*scaled.params, *scaled.se, scaled.loglik / unit], [*plain.params, *plain.se, plain.loglik]
    )
