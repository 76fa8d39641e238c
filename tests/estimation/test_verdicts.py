"""Each way in which a maximum can be irregular or absent, against closed forms."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import thetahat as th

INF, NAN = np.inf, np.nan
RNG = np.random.default_rng(5)
X, Z, NOISE = RNG.normal(size=(3, 80))
GROUP = RNG.choice(list("abcd"), 80)
BINARY = (RNG.random(80) < special.expit(X)).astype(float)
COUNTS = RNG.binomial(6, 0.5, 80)
SAME = np.full(9, 0.25)
DATA = {"x": X, "z": Z, "g": GROUP, "y": BINARY, "n": COUNTS}


def codes(fit):
    return [diagnosis.code for diagnosis in fit.diagnoses]


def assert_params(fit, expected, rtol=1e-7):
    np.testing.assert_allclose(fit.params[list(expected)], list(expected.values()), rtol=rtol, atol=0)


def student(x, df: th.Positive, m, s: th.Positive):
    constant = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - 0.5 * np.log(df * np.pi)
    return constant - np.log(s) - (df + 1) / 2 * np.log1p(((x - m) / s) ** 2 / df)


FLAT = np.linspace(0, 1, 40)
BOUNDARIES = {
    "uniform": ("x ~ Uniform(a, b)", X, {"a": X.min(), "b": X.max()}),
    "uniform by centre": ("x ~ Uniform(m - h, m + h)", X, {"m": (X.min() + X.max()) / 2, "h": np.ptp(X) / 2}),
    "uniform by hand": ("loglik += where(x <= t, -log(t), -INF); t > 0", FLAT, {"t": 1}),
    "pareto": ("x ~ Pareto(a, low)", 2 + FLAT, {"low": 2, "a": 1 / np.log(1 + FLAT / 2).mean()}),
    "threshold": ("x ~ Shifted(Exponential(scale=s), t)", 1e6 + FLAT, {"t": 1e6, "s": 0.5}),
    "no counts": ("x ~ Poisson(lam)", np.zeros(20), {"lam": 0}),
    "all successes": ("x ~ Bernoulli(p)", np.ones(20), {"p": 1}),
    "negative binomial": ("x ~ NegativeBinomial(mean=m, size=k)", COUNTS, {"k": INF, "m": COUNTS.mean()}),
    "beta binomial": ("x ~ BetaBinomial(10, a, b)", [4, 5, 5, 6, 5, 4, 6, 5], {"a": INF, "b": INF}),
    "no inflation": ("x ~ ZeroInflated(Poisson(lam), p)", COUNTS, {"p": 0, "lam": COUNTS.mean()}),
    "light tails": ("x ~ StudentT(df, m, s)", FLAT, {"df": INF, "m": 0.5, "s": FLAT.std()}),
    "half normal": ("x ~ SkewNormal(m, s, a)", FLAT**3 + 1, {"a": INF}),
    "no skew": (
        "x ~ Sum(Normal(m, s), Exponential(scale=t))",
        -np.exp(X / 3),
        {"t": 0, "m": -np.exp(X / 3).mean()},
    ),
    "gumbel limit": ("x ~ Shifted(Weibull(k, s), t)", -np.exp(X), {"k": INF, "s": INF, "t": -INF}),
    "normal limit": ("x ~ Shifted(LogNormal(m, s), t)", -np.exp(X / 3), {"s": 0, "t": -INF}),
    "exponential limit": ("x ~ Truncated(Normal(m, s), low=0)", X**2, {"m": -INF, "s": INF}),
}


@pytest.mark.parametrize("name", BOUNDARIES)
def test_a_boundary_is_reported_at_its_exact_limit(quiet_fit, name):
    model, x, expected = BOUNDARIES[name]
    fit = quiet_fit(model, {"x": x})
    assert fit.status == "boundary"
    assert_params(fit, expected)
    assert np.isnan(fit.se[next(iter(expected))])


def test_the_others_errors_hold_a_boundary_there(quiet_fit):
    fit = quiet_fit("n ~ NegativeBinomial(mean=exp(linear(x)), size=k)", DATA)
    poisson = sm.Poisson(COUNTS, sm.add_constant(X)).fit(disp=0)
    np.testing.assert_allclose(fit.se[:2], poisson.bse, rtol=1e-6)
    assert fit.loglik == pytest.approx(poisson.llf, abs=1e-9)


def test_a_broken_order_ties_its_parameters(quiet_fit):
    fit = quiet_fit("x + 1 ~ Normal(m1, s); z ~ Normal(m2, s); m1 < m2", DATA)
    assert fit.status == "boundary"
    assert_params(fit, dict.fromkeys(["m1", "m2"], (X + 1 + Z).mean() / 2))


@pytest.mark.parametrize(
    "model", [student, lambda x, df, m, s: stats.t.logpdf(x, df, m, s)], ids=["traced", "opaque"]
)
def test_rounding_errors_in_a_function_make_no_false_peak(quiet_fit, model):
    fit = quiet_fit(model, {"x": FLAT})
    assert fit.status != "converged"
    assert_params(fit, {"df": INF, "s": FLAT.std()}, rtol=1e-4)


def test_a_frontier_in_large_units_is_not_taken_for_a_spike(quiet_fit):
    y, model = 1 + 2 * X + NOISE**2, "y ~ Shifted(Exponential(scale=s), a + b*x)"
    small, large = (quiet_fit(model, {"x": X, "y": unit * y}) for unit in (1, 1e7))
    np.testing.assert_allclose(large.params, 1e7 * small.params, rtol=1e-6)


def test_a_frontier_agrees_with_its_linear_program(quiet_fit):
    y = 1 + 2 * X + NOISE**2
    fit = quiet_fit("y ~ Shifted(Exponential(rate=r), a + b*x)", {"x": X, "y": y})
    design = np.c_[np.ones(80), X]
    best = optimize.linprog(-design.sum(axis=0), A_ub=design, b_ub=y, bounds=(None, None)).x
    assert fit.status == "boundary"
    assert_params(fit, {"a": best[0], "b": best[1], "r": 1 / (y - design @ best).mean()})


def test_a_limit_lost_in_rounding_has_its_height_extrapolated(quiet_fit):
    fit = quiet_fit("x ~ Truncated(Normal(m, s), low=0)", X**2)
    assert fit.loglik == pytest.approx(-80 * (1 + np.log(np.mean(X**2))), abs=1e-6)


def test_an_opaque_wall_is_followed_to_its_corner(quiet_fit):
    x = 5 + X**2
    fit = quiet_fit(lambda x, t, s: stats.expon.logpdf(x, t, s), {"x": x})
    assert fit.status == "boundary"
    assert_params(fit, {"t": x.min(), "s": x.mean() - x.min()}, rtol=1e-6)


def test_an_identity_link_stops_where_a_mean_is_zero(quiet_fit):
    y = np.r_[np.zeros(20), np.arange(20)]
    fit = quiet_fit("y ~ Poisson(a + b*x)", {"x": FLAT, "y": y})
    assert fit.status == "boundary"
    assert_params(fit, {"a": 0, "b": y.sum() / FLAT.sum()})
    assert fit.se["b"] == pytest.approx(np.sqrt(y.sum()) / FLAT.sum(), rel=1e-5)


UNBOUNDED = {
    "normal": ("x ~ Normal(m, s)", {"x": SAME}, {"m": 0.25, "s": 0}),
    "one row": ("x ~ Normal(m, s)", {"x": [3.0]}, {"m": 3, "s": 0}),
    "laplace": ("x ~ Laplace(m, s)", {"x": SAME}, {"m": 0.25, "s": 0}),
    "gamma": ("x ~ Gamma(a, rate=b)", {"x": SAME}, {"a": INF, "b": INF}),
    "beta": ("x ~ Beta(a, b)", {"x": SAME}, {"a": INF, "b": INF}),
    "weibull": ("x ~ Weibull(k, s)", {"x": SAME}, {"k": INF, "s": 0.25}),
    "exact line": ("y ~ Normal(a + b*x, s)", {"x": X, "y": 1 + 2 * X}, {"a": 1, "b": 2, "s": 0}),
    "exact curve": (
        "y ~ Normal(a*x/(k + x), s)",
        {"x": FLAT, "y": 5 * FLAT / (2 + FLAT)},
        {"a": 5, "k": 2, "s": 0},
    ),
    "log of a scale": ("x ~ Normal(m, exp(v))", {"x": SAME}, {"m": 0.25, "v": -INF}),
    "constant group": (
        "y ~ Normal(a + b*d, exp(c + e*d))",
        {"d": X > 1, "y": np.where(X > 1, 2, Z)},
        {"e": -INF},
    ),
    "comonotone": ("(u, v) ~ FrankCopula(t)", {"u": FLAT[1:-1], "v": FLAT[1:-1]}, {"t": INF}),
    "tied cauchy": ("x ~ Cauchy(m, s)", {"x": [1, 1, 1, 1, 1, 1, 2, 3, 5]}, {"m": 1, "s": 0}),
    "perfect correlation": ("(x, y) ~ BivariateNormal(m1, m2, s1, s2, r)", {"x": X, "y": 2 * X}, {"r": 1}),
    "threshold": ("x ~ Shifted(Gamma(a, rate=b), t)", {"x": 10 + X**2}, {"t": 10 + (X**2).min()}),
    "short tail": ("x ~ GPD(0, s, k)", {"x": 1 - FLAT[:-1] ** 3}, {}),
}


@pytest.mark.parametrize("name", UNBOUNDED)
def test_an_unbounded_likelihood_has_no_estimate(quiet_fit, name):
    model, data, expected = UNBOUNDED[name]
    fit = quiet_fit(model, data)
    assert (fit.status, codes(fit), fit.loglik) == ("nonexistent", ["unbounded"], INF)
    assert_params(fit, expected)
    assert fit.se.isna().all()


def test_minus_the_log_likelihood_is_pointed_out(quiet_fit):
    def loss(x, m, s: th.Positive):
        return 0.5 * ((x - m) / s) ** 2 + np.log(s)

    fit = quiet_fit(loss, DATA)
    assert fit.status == "nonexistent"
    assert "minus the log-likelihood" in fit.diagnoses[0].message


FLATS = {
    "sum": ("x ~ Normal(a + b, s)", "a b", {"s": X.std()}),
    "product": ("x + 3 ~ Normal(a*b, s)", "a b", {"s": X.std()}),
    "variances": ("x ~ Normal(m, var=u + v); u > 0; v > 0", "u v", {"m": X.mean()}),
    "probabilities": ("y ~ Bernoulli(p*q); 0 < p < 1; 0 < q < 1", "p q", {}),
    "probit scale": ("y ~ Bernoulli(normcdf((a + b*x) / s)); s > 0", "a b s", {}),
    "dummy trap": ("u = z > 0; v = z <= 0; y ~ Bernoulli(logistic(linear(x + u + v)))", "Intercept u v", {}),
    "empty column": ("o = 0*z; x ~ Normal(linear(o), s)", "o", {"Intercept": X.mean(), "s": X.std()}),
    "ordered intercept": ("k = (z > 0) + y; k ~ OrderedLogit(a + b*x, [c, d])", "a c d", {}),
    "wide window": ("x ~ Uniform(m - 3, m + 3)", "m", {}),
}


@pytest.mark.parametrize("name", FLATS)
def test_a_flat_direction_is_named_and_spares_the_rest(quiet_fit, name):
    model, flat, expected = FLATS[name]
    fit = quiet_fit(model, DATA)
    assert (fit.status, codes(fit)) == ("unidentified", ["unidentified"])
    assert (
        sorted(fit.diagnoses[0].params) == sorted(fit.params.index[fit.params.isna()]) == sorted(flat.split())
    )
    assert fit.se.isna().equals(fit.params.isna())
    assert_params(fit, expected)


def test_coincident_components_get_no_error_that_depends_on_their_weights(quiet_fit):
    # Counts that vary less than a Poisson's are fitted best by one rate, the mean, with any weights.
    y = np.random.default_rng(0).binomial(6, 0.5, 400)
    fit = quiet_fit("y ~ Mixture([Poisson(a), Poisson(b)], [w, 1 - w]); x ~ Normal(m, 1)", {"y": y, "x": -y})
    assert fit.status in ("unidentified", "boundary")
    # Only a component with all but all of the weight has an error, that of a single Poisson.
    errors = fit.se[["a", "b", "w"]].dropna()
    assert list(errors) in ([], [pytest.approx(np.sqrt(y.mean() / 400), rel=0.02)])
    assert fit.se["m"] == pytest.approx(1 / 20)


def test_a_misspelt_column_is_suggested(quiet_fit):
    fit = quiet_fit("y ~ Normal(a + b*agee, s)", {"age": X, "y": Z})
    assert "Did you mean the column 'age'" in fit.diagnoses[0].message


def test_a_change_point_is_flat_between_two_rows(quiet_fit):
    y = 2 * (X > 0.3) + 0.3 * Z
    fit = quiet_fit("y ~ Normal(where(x < k, a, b), s)", {"x": X, "y": y})
    assert fit.status == "unidentified"
    assert_params(fit, {"k": NAN, "a": y[X < 0.3].mean(), "b": y[X > 0.3].mean()})


SEPARATIONS = {
    "complete": ("x > 0.2 ~ Bernoulli(logistic(a + b*x))", {"a": -INF, "b": INF}),
    "gap at zero": ("x > 0 ~ Bernoulli(normcdf(a + b*x))", {"a": NAN, "b": INF}),
    "cloglog": ("x > 0.2 ~ Bernoulli(1 - exp(-exp(a + b*x)))", {"a": -INF, "b": INF}),
    "cauchit": ("y or z > 1 ~ Bernoulli(0.5 + atan(a + b*x + c*(z > 1)) / PI)", {"c": INF}),
    "tiny units": ("x > 0 ~ Bernoulli(logistic(b * x * 1e-9))", {"b": INF}),
    "median dose": ("x > 0.2 ~ Bernoulli(logistic(b*(x - m)))", {"b": INF, "m": NAN}),
    "reference level": ('y*(g != "a") ~ Bernoulli(logistic(linear(g)))', {"Intercept": -INF, "g[T.b]": INF}),
    "counts": ('n*(g != "c") ~ Poisson(exp(linear(x + g)))', {"g[T.c]": -INF}),
    "only ones": ('1 + n*(g != "c") ~ Truncated(Poisson(exp(linear(g))), low=1)', {"g[T.c]": -INF}),
    "link by cdf": ("x > 0.2 ~ Bernoulli(cdf(StudentT(4, 0, 1), a + b*x))", {"a": -INF, "b": INF}),
    "no deaths": ('exp(z) ~ Censored(Weibull(k, exp(linear(g))), right=g == "b")', {"g[T.b]": INF}),
    "ordered": (
        "k = (x > -0.5) + (x > 0.5); k ~ OrderedLogit(linear(x), [c, d])",
        {"x": INF, "c": -INF, "d": INF},
    ),
    "classes": (
        "k = where(x > 1, 2, y); k ~ Categorical(logits=[0, a + b*x, c + d*x])",
        {"c": -INF, "d": INF},
    ),
}


@pytest.mark.parametrize("name", SEPARATIONS)
def test_separation_under_any_link_and_spelling(quiet_fit, name):
    model, expected = SEPARATIONS[name]
    fit = quiet_fit(model, DATA)
    assert (fit.status, codes(fit)) == ("nonexistent", ["separation"])
    assert_params(fit, expected)
    assert fit.se.isna().equals(~np.isfinite(fit.params))


def test_finite_coefficients_keep_their_limits_and_the_rows_are_named(quiet_fit):
    fit = quiet_fit('y*(g != "c") ~ Bernoulli(logistic(a + b*x + c*(g == "c")))', DATA)
    rest = sm.Logit(BINARY[GROUP != "c"], sm.add_constant(X[GROUP != "c"])).fit(disp=0)
    np.testing.assert_allclose(
        [*fit.params[:2], *fit.se[:2], fit.loglik], [*rest.params, *rest.bse, rest.llf], rtol=1e-6
    )
    assert list(fit.diagnoses[0].rows) == np.flatnonzero(GROUP == "c").tolist()
    assert 'penalty="firth"' in fit.diagnoses[0].message


@pytest.mark.parametrize(
    ("model", "limits"),
    [("logistic(b*(x - m)))", {"b": INF, "m": 3}), ("normcdf((x - m) / s)); s > 0", {"s": 0, "m": 3})],
)
def test_a_median_dose_has_a_limit_where_the_classes_meet(quiet_fit, model, limits):
    fit = quiet_fit(f"y ~ Binomial(5, {model}", {"x": [1, 2, 3, 4, 5], "y": [0, 0, 2, 5, 5]})
    assert_params(fit, limits)
    assert fit.loglik == pytest.approx(stats.binom.logpmf(2, 5, 0.4), abs=1e-9)


def test_firth_adds_a_half_to_each_cell():
    table = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "count": [7, 3, 0, 9]}
    fit = th.fit("y ~ Bernoulli(logistic(linear(x)))", table, weights="count", penalty="firth")
    assert_params(fit, {"Intercept": np.log(3.5 / 7.5), "x": np.log(9.5 / 0.5 * 7.5 / 3.5)})


@pytest.mark.parametrize(
    "loss",
    ["maximum(0.25*r, -0.75*r)", "r*(0.25 - (r < 0))", "where(r < 0, -0.75*r, 0.25*r)", "abs(r)/2 - r/4"],
)
def test_a_kink_is_found_however_it_is_written(loss):
    y = 1 + 2 * X + Z
    fit = th.fit(f"r = y - a - b*x; loglik += -({loss})/s - log(s)", {"x": X, "y": y})
    costs, rows = np.r_[0, 0, [0.25] * 80, [0.75] * 80], np.c_[np.ones(80), X, np.eye(80), -np.eye(80)]
    best = optimize.linprog(costs, A_eq=rows, b_eq=y, bounds=[(None, None)] * 2 + [(0, None)] * 160)
    assert (fit.status, codes(fit)) == ("converged", ["nonregular"])
    assert_params(fit, {"a": best.x[0], "b": best.x[1], "s": best.fun / 80})


def test_laplace_errors_come_from_the_expected_information():
    x = X[1:]
    fit, scale = th.fit("x ~ Laplace(m, b)", x), np.abs(x - np.median(x)).mean()
    assert_params(fit, {"m": np.median(x), "b": scale})
    np.testing.assert_allclose(fit.se, scale / np.sqrt(len(x)), rtol=1e-7)


def test_a_tie_between_the_middle_two_rows_is_no_flat_direction(quiet_fit):
    fit = quiet_fit("x ~ Laplace(m, b)", [-50.2, -50.1, -50, 50, 50.1, 50.2])
    assert (fit.status, codes(fit)) == ("converged", ["nonregular"])
    assert abs(fit.params["m"]) <= 50
    assert fit.params["b"] == pytest.approx(50.1)
    assert quiet_fit("x ~ Laplace(m + k, b)", X).status == "unidentified"


def test_an_opaque_kink_gets_no_false_precision():
    x = X[1:]
    fit = th.fit(lambda x, m, b: stats.laplace.logpdf(x, m, b), {"x": x})
    assert codes(fit) == ["nonregular"]
    assert fit.params["m"] == pytest.approx(np.median(x), abs=1e-7)
    assert fit.se["m"] == pytest.approx(fit.params["b"] / np.sqrt(len(x)), rel=0.02)


def test_a_steep_threshold_has_no_error_but_the_others_do(rng):
    fit = th.fit("x ~ Shifted(Gamma(a, rate=b), t)", 10 + rng.gamma(1.5, size=400))
    assert (fit.status, codes(fit)) == ("converged", ["unbounded", "nonregular"])
    assert fit.se.isna().tolist() == [False, False, True]


@pytest.mark.parametrize("model", ["x ~ Geometric(p, start=0)", "x ~ Poisson(lam)"])
def test_counts_that_never_reach_their_lowest_value(rng, model):
    with pytest.warns(th.FitWarning, match="never 0"):
        fit = th.fit(model, rng.geometric(0.6, 200))
    assert (fit.status, codes(fit)) == ("converged", ["support"])


def test_a_function_that_is_one_law_gets_that_laws_diagnoses(quiet_fit):
    fit = quiet_fit(lambda y, lam: th.Poisson(lam).logpdf(y), {"y": np.tile([1, 1, 2, 3], 50)})
    assert codes(fit) == ["support"]


def test_a_whole_number_is_not_estimated_as_a_real_one():
    with pytest.raises(th.ModelError, match="N must be a whole number"):
        th.fit("n ~ Binomial(N, p)", DATA)


def test_ranges_that_leave_no_room_are_an_error():
    with pytest.raises(th.ModelError, match="ranges"):
        th.fit("x ~ Normal(m, s); s < m; m < -1", DATA)
    with pytest.raises(th.DataError, match="support"):
        th.fit("x ~ Uniform(0, t); t < 0.5", FLAT)


def test_a_likelihood_that_is_nowhere_finite_fails_without_numbers(quiet_fit):
    fit = quiet_fit("loglik += log(-exp(m*x))", DATA)
    assert (fit.status, codes(fit)) == ("failed", ["not_converged"])
    assert fit.params.isna().all()


@pytest.mark.parametrize(("size", "unit"), [(60, 1), (60, 1e-6), (20_000, 1e5)])
def test_a_minimax_line_needs_no_feasible_start(quiet_fit, rng, size, unit):
    x = rng.uniform(0, 10, size)
    y = 1 + 2 * x + rng.random(size)
    rows = np.c_[np.ones(size), x]
    limits = np.block([[rows, -np.ones((size, 1))], [-rows, -np.ones((size, 1))]])
    a, b, h = unit * optimize.linprog([0, 0, 1], A_ub=limits, b_ub=np.r_[y, -y], bounds=(None, None)).x
    fit = quiet_fit("y ~ Uniform(a + b*x - h, a + b*x + h)", {"x": x, "y": unit * y})
    assert fit.status == "boundary"
    assert_params(fit, {"a": a, "b": b, "h": h}, rtol=1e-6)


@pytest.mark.parametrize("seed", [1, 2, 15, 33, 52, 70, 88])
def test_a_truncated_normal_has_a_maximum_only_if_the_data_spread_less_than_an_exponential(quiet_fit, seed):
    x = np.random.default_rng(seed).exponential(1, 15)
    fit = quiet_fit("x ~ Truncated(Normal(m, s), low=0)", x)
    assert fit.status == ("boundary" if x.std() > x.mean() else "converged")
    assert not (fit.predict().iloc[:, 0] <= 0).any()


def test_a_hand_written_skew_normal_at_its_limit_has_no_error_for_its_location(quiet_fit):
    def skew(y, m, s: th.Positive, k):
        return -0.5 * ((y - m) / s) ** 2 - np.log(s) + special.log_ndtr(k * (y - m) / s)

    y = np.abs(np.random.default_rng(0).normal(size=25))
    scale = np.sqrt(np.mean((y - y.min()) ** 2))
    np.testing.assert_allclose(quiet_fit(skew, {"y": y}).se, [NAN, scale / np.sqrt(50), NAN], rtol=1e-5)
