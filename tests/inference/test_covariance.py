import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import thetahat as th
from thetahat.data import as_table
from thetahat.estimation.run import Settings
from thetahat.estimation.stages.sequence import estimate
from thetahat.inference.kinds import choose_kind
from thetahat.language.binding import bind
from thetahat.language.reading import read_model

rng = np.random.default_rng(5)
N = 400
X, Z = rng.normal(size=(2, N))
T = rng.binomial(1, special.expit(0.3 + Z))
Y = rng.poisson(np.exp(0.2 + 0.3 * X + special.expit(0.3 + Z)))
DATA = pd.DataFrame({"x": X, "z": Z, "t": T, "y": Y, "g": rng.integers(0, 25, N), "w": rng.integers(1, 4, N)})
DESIGN = sm.add_constant(X)
POISSON = "y ~ Poisson(exp(a + b*x))"
TWO = ["q = logistic(c + d*z); t ~ Bernoulli(q)", "y ~ Poisson(exp(a + b*x + k*q))"]


def slopes(function, point, step=1e-6):
    shifts = step * np.eye(len(point))
    return np.stack([(function(point + h) - function(point - h)) / (2 * step) for h in shifts], axis=-1)


def two_stage_scores(point):
    c, d, a, b, k = point
    q = special.expit(c + d * Z)
    residual = Y - np.exp(a + b * X + k * q)
    return np.column_stack([T - q, (T - q) * Z, residual, residual * X, residual * q])


def sandwich(scores, point, weights=1.0, squares=None):
    bread = np.linalg.inv(slopes(lambda p: (scores(p).T * weights).sum(axis=1), point))
    return bread @ (scores(point).T * (weights if squares is None else squares)) @ scores(point) @ bread.T


def test_one_likelihood_matches_statsmodels():
    model = sm.Poisson(Y, DESIGN)
    plain = model.fit(disp=0, tol=1e-12)
    scores = model.score_obs(plain.params)
    clustered = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": DATA.g, "use_correction": False})
    for options, truth in [
        ({}, plain.cov_params()),
        ({"cov": "expected"}, plain.cov_params()),
        ({"cov": "murphy-topel"}, plain.cov_params()),
        ({"cov": "opg"}, np.linalg.inv(scores.T @ scores)),
        ({"cov": "sandwich"}, model.fit(disp=0, cov_type="HC0").cov_params()),
        ({"cluster": "g"}, clustered.cov_params() * 25 / 24),
    ]:
        np.testing.assert_allclose(th.fit(POISSON, DATA, **options).cov, truth, rtol=1e-6)


@pytest.mark.parametrize(("option", "power"), [("weights", 1), ("sampling_weights", 2)])
def test_stacked_equations_with_weights(option, power):
    fit, w = th.fit(TWO, DATA, **{option: "w"}), DATA.w.to_numpy()
    truth = sandwich(two_stage_scores, fit.params.to_numpy(), w, w**power)
    np.testing.assert_allclose(fit.cov, truth, rtol=1e-5)


def test_murphy_topel_and_naive():
    fit = th.fit(TWO, DATA, cov="murphy-topel")
    point = fit.params.to_numpy()
    scores, jacobian = two_stage_scores(point), slopes(lambda p: two_stage_scores(p).sum(axis=0), point)
    v1, v2 = np.linalg.inv(-jacobian[:2, :2]), np.linalg.inv(-jacobian[2:, 2:])
    q = special.expit(point[0] + point[1] * Z)
    c = scores[:, 2:].T @ (sm.add_constant(Z) * (scores[:, 2] * point[4] * q * (1 - q))[:, None])
    r = scores[:, 2:].T @ scores[:, :2]
    cross = v2 @ (r - c) @ v1
    second = v2 + v2 @ (c @ v1 @ c.T - r @ v1 @ c.T - c @ v1 @ r.T) @ v2
    np.testing.assert_allclose(fit.cov, np.block([[v1, cross.T], [cross, second]]), rtol=1e-5)
    naive = np.block([[v1, 0 * cross.T], [0 * cross, v2]])
    np.testing.assert_allclose(th.fit(TWO, DATA, cov="naive").cov, naive, rtol=1e-5)


def test_expected_covariance_of_two_likelihoods():
    fit = th.fit(TWO, DATA, cov="expected")
    c, d, a, b, k = fit.params
    q, first = special.expit(c + d * Z), sm.add_constant(Z)
    mean, second = np.exp(a + b * X + k * q), np.column_stack([DESIGN, q])
    v1, v2 = np.linalg.inv(first.T * q * (1 - q) @ first), np.linalg.inv(second.T * mean @ second)
    slope = -v2 @ (second.T * mean * k * q * (1 - q) @ first)
    np.testing.assert_allclose(fit.cov.iloc[2:, 2:], v2 + slope @ v1 @ slope.T, rtol=1e-8)


def test_functions_as_stages_give_the_same_errors_traced_or_not():
    def traced(y, x, q, a, b, k):
        return th.Poisson(np.exp(a + b * x + k * q)).logpdf(y)

    def opaque(y, x, z, c, d, a, b, k):
        return stats.poisson.logpmf(y, np.exp(a + b * x + k * special.expit(c + d * z)))

    for function in (traced, opaque):
        np.testing.assert_allclose(th.fit([TWO[0], function], DATA).se, th.fit(TWO, DATA).se, rtol=1e-5)


def test_rank_correction_matches_its_double_sum_with_ties():
    x, y = X.round(1), (X + Z).round(1)
    fit = th.fit(["u := ecdf(x); v := ecdf(y)", "(u, v) ~ GaussianCopula(r)"], {"x": x, "y": y})
    u, v, r = stats.rankdata(x) / (N + 1), stats.rankdata(y) / (N + 1), fit.params["r"]

    def score(shift):
        a, b, s = special.ndtri(u + shift[0]), special.ndtri(v + shift[1]), r + shift[2]
        return (s * (1 - s * s) + (1 + s * s) * a * b - s * (a * a + b * b)) / (1 - s * s) ** 2

    rates, total = slopes(score, np.zeros(3), 1e-7), score(np.zeros(3))
    for rate, raw in zip(rates.T, (x, y)):
        moved = ((raw > raw[:, None]) + 0.5 * (raw == raw[:, None])) @ rate / (N + 1)
        total = total + moved - moved.mean()
    assert fit.se["r"] == pytest.approx(np.linalg.norm(total) / -rates[:, 2].sum(), rel=1e-6)


@pytest.mark.parametrize("cov", ["sandwich", "opg", "expected"])
def test_raw_years_and_squares_keep_their_digits(cov):
    year = 1990.0 + DATA.g
    model = "y ~ Poisson(exp(linear(s + I(s**2))))"
    raw, centred = (th.fit(model, {"y": Y, "s": s}, cov=cov) for s in (year, year - 2002))
    assert raw.se.iloc[2] == pytest.approx(centred.se.iloc[2], rel=1e-7)


def test_an_ill_conditioned_first_stage_keeps_the_second_stages_digits():
    model = ["q = logistic(linear(z + s + I(s**2))); t ~ Bernoulli(q)", "y ~ Poisson(exp(a + b*x + k*q))"]
    raw = th.fit(model, DATA.assign(s=1990.0 + DATA.g, x=X * 1e9))
    centred = th.fit(model, DATA.assign(s=DATA.g - 12.0))
    np.testing.assert_allclose(raw.se[["a", "b", "k"]] * [1, 1e9, 1], centred.se[["a", "b", "k"]], rtol=1e-7)


def test_a_kinked_stage_takes_its_slope_from_the_scores():
    draws = np.random.default_rng(6)
    data = {"x": draws.normal(size=4000), "y": draws.laplace(size=4000)}
    fit = th.fit(["m := mean(x)", "y ~ Laplace(m + d, s)"], data)
    assert fit.se["d"] == pytest.approx(np.sqrt(2 / 4000), rel=0.05)  # a median less a mean


def test_blocks_of_rows_add_up(monkeypatch):
    spec = ["u := ecdf(x); m := mean(z)", "y ~ Poisson(exp(a + b*u + k*(z - m)))"]
    whole = th.fit(spec, DATA, cluster="g", weights="w")
    monkeypatch.setattr("thetahat.estimation.surfaces.designs._BLOCK_CELLS", 1)
    np.testing.assert_allclose(th.fit(spec, DATA, cluster="g", weights="w").cov, whole.cov, rtol=1e-9)


def run_of(spec):
    table = as_table(DATA)
    model = read_model(spec, table)
    return estimate(model, bind(model, table), Settings(), table)


@pytest.mark.parametrize(
    "spec",
    [
        "m := median(x)",
        [th.Statistic(lambda x: {"m": x.mean()}), "z ~ Normal(m, s)"],
        ["c := mean(x)", "p := mean(x > c)"],
        "p := mean(y > mean(y))",
        ["c := mean(x)", "p := mean(z) if x > c"],
        ["c := mean(x)", lambda y, x, c, a, b: th.Poisson(np.exp(a + b * np.sign(x - c))).logpdf(y)],
        ["c := mean(x)", "y ~ Poisson(exp(a + b*(x > c)))"],
        ["c := mean(x)", "z ~ Normal(m, s) if x > c"],
        ["u := ecdf(x)", "p := mean(z * (u > 0.5))"],
        ["b := cov(x, z)", "u := ecdf(z - b*x)", "r := corr(u, x)"],
        "mean((x - m) * (abs(x - m) < 2)) == 0",
    ],
)
def test_the_bootstrap_is_the_default_where_no_formula_holds(spec):
    run = run_of(spec)
    assert choose_kind(run) == "bootstrap"
    with pytest.raises(th.ModelError, match="bootstrap"):
        choose_kind(run, "sandwich")


@pytest.mark.parametrize(
    "spec",
    [
        ["c := mean(x)", "h := mean(where(x > c, x - c, 0))"],
        ["c := mean(x)", "h := mean(abs(x - c))"],
        ["c := mean(x)", "y ~ Poisson(exp(a + b*(x > 0) + k*maximum(x - c, 0)))"],
        ["k := mean(w)", "h := mean(cdf(Gamma(k, rate=1), w))"],
    ],
)
def test_a_continuous_branch_is_no_jump(spec):
    assert choose_kind(run_of(spec)) == "sandwich"


def test_a_naive_fit_says_why_a_median_has_no_error():
    fit = th.fit(["m := median(x)", "x ~ Normal(m, s)"], DATA, cov="naive")
    assert np.isnan(fit.se["m"]) and fit.se["s"] == pytest.approx(fit.params["s"] / np.sqrt(2 * N))
    assert fit.diagnoses[0].params == ("m",)


@pytest.mark.parametrize(
    ("spec", "options", "reason"),
    [
        (TWO, {"cov": "hessian"}, "one likelihood"),
        (POISSON, {"cov": "opg", "cluster": "g"}, "cluster"),
        (POISSON, {"cov": "hessian", "sampling_weights": "w"}, "sampling_weights"),
        (POISSON, {"cov": "hessian", "penalty": "firth"}, "Firth"),
        (["m := mean(x)", "z ~ Normal(m, s)"], {"cov": "expected"}, "law for the columns"),
        (["m := mean(x)", "loglik += -(x - m - d)**2"], {"cov": "expected"}, "hand-written"),
        (["u := ecdf(x)", "z ~ Normal(b*u, s)"], {"cov": "expected"}, "margin"),
    ],
)
def test_a_covariance_that_is_not_valid_is_refused(spec, options, reason):
    with pytest.raises(th.ModelError, match=reason):
        th.fit(spec, DATA, **options)


def test_an_untraced_stage_on_a_generated_regressor_gets_the_traced_errors():
    first = "x ~ Normal(a1 + a2*z, s1)"

    def traced(y, z, a1, a2, b, c):
        return th.Poisson(np.exp(c + b * (a1 + a2 * z))).logpdf(y)

    def untraced(y, z, a1, a2, b, c):
        return stats.poisson.logpmf(y, np.exp(c + b * (a1 + a2 * z)))

    data = DATA.assign(x=DATA.x + DATA.z)
    np.testing.assert_allclose(
        th.fit([first, untraced], data).se, th.fit([first, traced], data).se, rtol=1e-6
    )


def test_a_covariate_near_1e9_spoils_neither_later_stages_nor_predictions():
    stages = ["m = a + b*x; y ~ Normal(m, s)", "z ~ Normal(c + k*m, s2)"]
    x = np.round(DATA.x * 2**20) / 2**20  # exact after the shift too
    near, far = DATA.assign(x=x), DATA.assign(x=x + 1e9)
    np.testing.assert_allclose(
        th.fit(stages, far).se[["c", "k"]], th.fit(stages, near).se[["c", "k"]], rtol=1e-5
    )
    errors = [th.fit(stages[0], data).predict(data[:3]).se for data in (near, far)]
    np.testing.assert_allclose(*errors, rtol=1e-5)
    # A sandwich is kept only in the user's parameters, where these digits are gone.
    assert th.fit(stages[0], far, cov="sandwich").predict(far[:3]).se.isna().all()


@pytest.mark.parametrize("size", [100, 5000])
def test_the_expected_information_sees_a_rare_group_between_the_extremes(rng, size):
    group = np.arange(size) % 2 * 2.0
    group[[11, 13, 15]] = 1
    fit = th.fit(
        "y ~ Normal(m, where(g == 1, t, s))", {"y": rng.normal(size=size), "g": group}, cov="expected"
    )
    assert fit.se["t"] == pytest.approx(fit.params["t"] / np.sqrt(6))
