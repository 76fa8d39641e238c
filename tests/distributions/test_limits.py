"""Accuracy where formulas usually fail: far in the tails, near limits of the parameters, at closed ends."""

import mpmath as mp
import numpy as np
import pytest
from families import build

from thetahat.graph import column, evaluate, gradient, hessian, parameter

Y = column("y")


def with_derivatives(expr, point, y):
    symbols = [parameter(name) for name in point]
    first = gradient(expr, symbols)
    second = hessian(first, symbols)
    results = evaluate([expr, *first, *second.values()], dict(zip(symbols, point.values())) | {Y: y})
    orders = [(), *((k,) for k in range(len(symbols))), *second]
    return {tuple(order.count(k) for k in range(len(symbols))): float(r) for order, r in zip(orders, results)}


def negative_binomial(y, log_mean, log_size):
    m, k = mp.exp(log_mean), mp.exp(log_size)
    ways = mp.loggamma(y + k) - mp.loggamma(k) - mp.loggamma(y + 1)
    return ways + k * mp.log(k / (k + m)) + y * mp.log(m / (k + m))


def student(y, log_df, m):
    df = mp.exp(log_df)
    front = mp.loggamma((df + 1) / 2) - mp.loggamma(df / 2) - mp.log(df * mp.pi) / 2
    return front - (df + 1) / 2 * mp.log1p((y - m) ** 2 / df)


def beta_binomial(y, log_a, log_b):
    a, b = mp.exp(log_a), mp.exp(log_b)
    return mp.log(mp.binomial(12, y) * mp.rf(a, y) * mp.rf(b, 12 - y) / mp.rf(a + b, 12))


def gamma(y, log_shape, log_mean):
    a = mp.exp(log_shape)
    rate = a / mp.exp(log_mean)
    return a * mp.log(rate) + (a - 1) * mp.log(y) - rate * y - mp.loggamma(a)


def gpd(y, shape, log_scale):
    z = y / mp.exp(log_scale)
    return -log_scale - (1 + shape) * (mp.log1p(shape * z) / shape if shape else z)


def gev(y, shape, log_scale):
    z = y / mp.exp(log_scale)
    return gpd(y, shape, log_scale) - mp.exp(-(mp.log1p(shape * z) / shape if shape else z))


def gompertz(y, shape, log_rate):
    return log_rate + shape * y - mp.exp(log_rate) * (mp.expm1(shape * y) / shape if shape else y)


SHAPES = [0, 1e-12, -1e-7, 1e-4, 0.0499, 0.0501, -0.051, 0.3]
NEAR_LIMITS = [
    *(
        ("NegativeBinomial(mean=exp(a), size=exp(b))", negative_binomial, y, 1.5, log_size)
        for y in (0, 9)
        for log_size in (-12, 0.5, 11, 23, 35, 60)
    ),
    *(("StudentT(exp(a), b, 1)", student, 2.5, log_df, 0.1) for log_df in (-5, 1, 11, 23, 35, 60)),
    *(("BetaBinomial(12, exp(a), exp(b))", beta_binomial, 5, a, a + 0.4) for a in (-9, 1, 12, 35)),
    ("Gamma(exp(a), mean=exp(b))", gamma, 1e-300, -7, 0),
    ("Gamma(exp(a), mean=exp(b))", gamma, 20, -7, 0),
    *(("GPD(0, exp(b), a)", gpd, 2, shape, 0) for shape in SHAPES),
    *(("GEV(0, exp(b), a)", gev, y, shape, 0) for shape in SHAPES for y in (-1, 2)),
    *(("Gompertz(a, exp(b))", gompertz, 2, shape, -1) for shape in SHAPES),
]


@pytest.mark.parametrize(("text", "truth", "y", "a", "b"), NEAR_LIMITS)
def test_value_and_two_derivatives_stay_accurate_near_limits(text, truth, y, a, b):
    for order, value in with_derivatives(build(text).loglik(Y), {"a": a, "b": b}, y).items():
        with mp.workdps(80):
            exact = mp.diff(lambda a, b: truth(mp.mpf(y), a, b), (a, b), order, h=mp.mpf("1e-18"))
        assert value == pytest.approx(float(exact), abs=3e-13, rel=1e-14)


def test_gamma_with_a_huge_shape_loses_only_what_its_score_must():
    point = {"a": 14.0, "b": 0.0}
    for order, value in with_derivatives(build("Gamma(exp(a), mean=exp(b))").loglik(Y), point, 1.001).items():
        with mp.workdps(60):
            exact = mp.diff(lambda a, b: gamma(mp.mpf(1.001), a, b), (14, 0), order)
        # Derivatives in the mean are multiples of the shape, 1e6, and keep its rounding error.
        assert value == pytest.approx(float(exact), abs=1e-9 if order[1] else 3e-13)


@pytest.mark.parametrize("y", [199, 200, 1e6 + 500, 1e9 + 30_000])
def test_poisson_with_large_counts(y):
    eta = float(np.log(y)) + 1e-5
    with mp.workdps(50):
        exact = float(y * mp.mpf(eta) - mp.exp(eta) - mp.loggamma(y + 1))
    found = with_derivatives(build("Poisson(exp(a))").loglik(Y), {"a": eta}, y)
    assert found[0,] == pytest.approx(exact, abs=3e-15 * y)


def test_weibull_with_a_huge_shape():
    found = with_derivatives(build("Weibull(exp(a), 3)").loglik(Y), {"a": np.log(1e10)}, 3)
    assert list(found.values()) == pytest.approx([np.log(1e10 / 3) - 1, 1, 0], abs=1e-13)


def inverse_gaussian(y, side):
    root = mp.sqrt(5 / mp.mpf(y))
    return mp.ncdf(side * root * (y / 2 - 1)) + side * mp.exp(5) * mp.ncdf(-root * (mp.mpf(y) / 2 + 1))


def skew_normal_tail(start, shape):
    def scaled(t):
        return mp.npdf(start + t) * mp.ncdf(shape * (start + t)) / top

    top = mp.npdf(start) * mp.ncdf(shape * start)
    return 2 * top * mp.quad(scaled, [0, 0.01, 0.1, 1, 5])


def von_mises_arc(low, high):
    return mp.quad(lambda t: mp.exp(200 * (mp.cos(t) - mp.cos(2))), [low, -2.3, -2.05, high]) * (
        mp.exp(200 * mp.cos(2)) / (2 * mp.pi * mp.besseli(0, 200))
    )


FAR_TAILS = [
    ("Normal(0, 1)", "logcdf", -40, lambda: mp.ncdf(-40)),
    ("Normal(0, 1)", "logsf", 1000, lambda: mp.ncdf(-1000)),
    ("LogNormal(0, 1)", "logcdf", 1e-30, lambda: mp.ncdf(mp.log(1e-30))),
    ("LogNormal(0, 1)", "logsf", 1e30, lambda: mp.ncdf(-mp.log(1e30))),
    ("Exponential(rate=2)", "logcdf", 1e-200, lambda: -mp.expm1(-2e-200)),
    ("Exponential(rate=2)", "logsf", 1e4, lambda: mp.exp(-2e4)),
    ("Gamma(7, rate=1)", "logcdf", 1e-100, lambda: mp.gammainc(7, 0, 1e-100, regularized=True)),
    ("Gamma(7, rate=1)", "logsf", 2000, lambda: mp.gammainc(7, 2000, regularized=True)),
    ("Weibull(5, 1)", "logcdf", 1e-100, lambda: -mp.expm1(-(mp.mpf(1e-100) ** 5))),
    ("Weibull(5, 1)", "logsf", 10, lambda: mp.exp(-1e5)),
    ("Beta(30, 40)", "logcdf", 1e-20, lambda: mp.betainc(30, 40, 0, 1e-20, regularized=True)),
    ("Beta(30, 40)", "logsf", 1 - 2**-40, lambda: mp.betainc(40, 30, 0, 2**-40, regularized=True)),
    ("Cauchy(0, 1)", "logcdf", -1e100, lambda: mp.atan(1 / mp.mpf(1e100)) / mp.pi),
    ("Cauchy(0, 1)", "logsf", 1e100, lambda: mp.atan(1 / mp.mpf(1e100)) / mp.pi),
    ("StudentT(40, 0, 1)", "logcdf", -1e20, lambda: mp.betainc(20, 0.5, 0, 4e-39, regularized=True) / 2),
    ("StudentT(1e18, 0, 1)", "logsf", 12, lambda: mp.ncdf(-12)),
    ("Logistic(0, 1)", "logcdf", -1000, lambda: 1 / (1 + mp.exp(1000))),
    ("LogLogistic(9, 1)", "logsf", 1e50, lambda: 1 / (1 + mp.mpf(1e50) ** 9)),
    ("Laplace(0, 1)", "logsf", 1000, lambda: mp.exp(-1000) / 2),
    ("Gumbel(0, 1)", "logcdf", -10, lambda: mp.exp(-mp.exp(10))),
    ("Gumbel(0, 1)", "logsf", 1000, lambda: -mp.expm1(-mp.exp(-1000))),
    ("GEV(0, 1, 0.125)", "logcdf", -7, lambda: mp.exp(-(8**8))),
    ("GEV(0, 1, 0.125)", "logsf", 8e60, lambda: mp.mpf(1e60) ** -8),
    ("GPD(0, 1, 0.5)", "logcdf", 1e-200, lambda: mp.mpf(1e-200)),
    ("GPD(0, 1, 0.5)", "logsf", 2e200, lambda: mp.mpf(1e200) ** -2),
    ("Pareto(4, 1)", "logsf", 1e200, lambda: mp.mpf(1e200) ** -4),
    ("InverseGaussian(2, 5)", "logcdf", 1e-3, lambda: inverse_gaussian(1e-3, 1)),
    ("InverseGaussian(2, 5)", "logsf", 3000, lambda: inverse_gaussian(3000, -1)),
    ("SkewNormal(0, 1, 3)", "logcdf", -15, lambda: skew_normal_tail(15, -3)),
    ("SkewNormal(0, 1, 3)", "logsf", 45, lambda: skew_normal_tail(45, 3)),
    ("VonMises(0, 200)", "logcdf", -2, lambda: von_mises_arc(-mp.pi, -2)),
    ("VonMises(0, 200)", "logsf", 2, lambda: von_mises_arc(-mp.pi, -2)),
    ("Gompertz(1, 2)", "logcdf", 1e-200, lambda: mp.mpf(2e-200)),
    ("Gompertz(1, 2)", "logsf", 20, lambda: mp.exp(-2 * mp.expm1(20))),
    ("Poisson(2000)", "logcdf", 3, lambda: mp.gammainc(4, 2000, regularized=True)),
    ("Poisson(2)", "logsf", 400, lambda: mp.gammainc(401, 0, 2, regularized=True)),
    ("Binomial(3000, 0.5)", "logcdf", 1, lambda: 3001 * mp.mpf(2) ** -3000),
    ("Binomial(3000, 0.5)", "logsf", 2998, lambda: 3001 * mp.mpf(2) ** -3000),
    ("Geometric(0.5)", "logsf", 5000, lambda: mp.mpf(2) ** -5000),
    ("NegativeBinomial(mean=1, size=1)", "logsf", 4999, lambda: mp.mpf(2) ** -5000),
    ("NegativeBinomial(mean=900, size=1e20)", "logcdf", 3, lambda: mp.gammainc(4, 900, regularized=True)),
    ("BetaBinomial(60, 2, 900)", "logsf", 59, lambda: mp.rf(2, 60) / mp.rf(902, 60)),
    ("Categorical(logits=[0, 3, -900])", "logsf", 1, lambda: mp.exp(-900) / (1 + mp.exp(3))),
    ("OrderedProbit(0, [-50, -49])", "logpdf", 1, lambda: mp.ncdf(-49) - mp.ncdf(-50)),
    ("OrderedProbit(0, [49, 50])", "logpdf", 1, lambda: mp.ncdf(-49) - mp.ncdf(-50)),
    ("OrderedLogit(0, [900, 901])", "logpdf", 1, lambda: mp.exp(-900) - mp.exp(-901)),
    ("Bernoulli(normcdf(-40 + 0 * a))", "loglik", 1, lambda: mp.ncdf(-40)),
    ("Truncated(Normal(0, 1), low=40)", "logsf", 41, lambda: mp.ncdf(-41) / mp.ncdf(-40)),
    ("Truncated(Normal(0, 1), high=-40)", "logcdf", -41, lambda: mp.ncdf(-41) / mp.ncdf(-40)),
    ("Mixture([Normal(0, 1), Normal(1, 1)], [0.5, 0.5])", "logsf", 60, lambda: mp.ncdf(-59) / 2),
]


@pytest.mark.parametrize(("text", "formula", "y", "truth"), FAR_TAILS)
def test_far_tails(text, formula, y, truth):
    with mp.workdps(25):
        exact = float(mp.log(truth()))
    (value,) = evaluate([getattr(build(text), formula)(Y)], {Y: y, parameter("a"): 0})
    assert value == pytest.approx(exact, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "point", "y", "expected"),
    [
        ("Bernoulli(a)", 1, 1, [0, 1, -1]),
        ("Bernoulli(a)", 0, 0, [0, -1, -1]),
        ("Binomial(3, a)", 0, 0, [0, -3, -3]),
        ("Binomial(3, a)", 1, 3, [0, 3, -3]),
        ("Geometric(a)", 1, 1, [0, 1, -1]),
        ("Poisson(a)", 0, 0, [0, -1, 0]),
        ("NegativeBinomial(mean=a, size=2)", 0, 0, [0, -1, 0.5]),
        ("ZeroInflated(Geometric(0.5, start=0), a)", 0, 0, [-np.log(2), 1, -1]),
        ("Hurdle(Geometric(0.5), a)", 0, 1, [-np.log(2), -1, -1]),
        ("Mixture([Bernoulli(1), Bernoulli(0.5)], [a, 1 - a])", 0, 1, [-np.log(2), 1, -1]),
        ("Uniform(0, a)", 2, 2, [-np.log(2), -0.5, 0.25]),
        ("Pareto(1, a)", 2, 2, [-np.log(2), 0.5, -0.25]),
        ("Shifted(Exponential(rate=1), a)", 2, 2, [0, 1, 0]),
        ("VonMises(0, a)", 0, 0, [-np.log(2 * np.pi), 1, -0.5]),
    ],
)
def test_closed_ends_have_finite_derivatives(text, point, y, expected):
    found = with_derivatives(build(text).loglik(Y), {"a": point}, y)
    assert [found[0,], found[1,], found.get((2,), 0)] == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("y", [0, 1e-4, 2.8e-3, 2.9e-3])
def test_student_tail_is_smooth_at_its_centre(y):
    found = with_derivatives(build("StudentT(4, a, 1)").logcdf(Y), {"a": 0}, y)

    def closed_form(a):
        t = (y - a) / mp.sqrt(4 + (y - a) ** 2)
        return mp.log(0.5 + t * (3 - t * t) / 4)

    with mp.workdps(40):
        assert list(found.values()) == pytest.approx(
            [float(mp.diff(closed_form, 0, k)) for k in range(3)], rel=1e-10
        )
