import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

from thetahat.distributions.special import (
    binormcdf,
    log_bessel_i0e,
    log_beta_p,
    log_gamma_p,
    log_gamma_q,
    log_integral,
)
from thetahat.graph import INF, column, evaluate, gradient, hessian, ops
from thetahat.kernels.pointwise import run_compiled

A, B, X = column("a"), column("b"), column("x")


def at(expr, **columns):
    return evaluate([expr], {column(name): np.asarray(x, dtype=float) for name, x in columns.items()})[0]


def assert_derivatives(expr, truth, symbols, point, scales):
    """Compare both orders with mpmath's differences, in units of `scales`, the arguments' natural steps."""
    first = gradient(expr, symbols)
    second = hessian(first, symbols)
    orders = [*np.eye(len(symbols), dtype=int), *(np.bincount(ij, minlength=len(symbols)) for ij in second)]
    found = evaluate([*first, *second.values()], dict(zip(symbols, point)))
    with mp.workdps(20):
        for order, value in zip(orders, found):
            unit = np.prod(np.power(scales, order, dtype=float))
            wanted = float(mp.diff(truth, point, order.tolist()))
            assert value * unit == pytest.approx(wanted * unit, rel=1e-9, abs=1e-11)


def gamma_p(a, x):
    return a * mp.log(x) - x - mp.loggamma(a + 1) + mp.log(mp.hyp1f1(1, a + 1, x, maxterms=10**6))


def gamma_q(a, x):
    return mp.log(mp.gammainc(a, x, mp.inf, regularized=True))


def beta_p(a, b, x):
    return mp.log(mp.betainc(a, b, 0, x, regularized=True))


def test_gamma_tails_match_scipy_at_random():
    rng = np.random.default_rng(0)
    a, level = 10 ** rng.uniform(-3, 3, 4000), 10 ** -rng.exponential(3, 4000)
    x = np.concatenate([special.gammaincinv(a, level), special.gammainccinv(a, level), a + 0.999, a + 1.001])
    a, x = np.tile(a, 4)[x > 1e-300], x[x > 1e-300]
    assert np.abs(at(log_gamma_p(A, X), a=a, x=x) - np.log(special.gammainc(a, x))).max() < 1e-12
    # A tail of 1e-4 that is found as a complement loses four digits.
    assert np.abs(at(log_gamma_q(A, X), a=a, x=x) - np.log(special.gammaincc(a, x))).max() < 3e-11


@pytest.mark.parametrize(("a", "x"), [(1e-3, 1e-300), (5, 1e-200), (1e3, 3), (1e8, 0.9999e8), (1e8, 0.9e8)])
def test_far_lower_gamma_tail(a, x):
    with mp.workdps(40):
        assert at(log_gamma_p(A, X), a=a, x=x) == pytest.approx(float(gamma_p(mp.mpf(a), x)), rel=1e-12)


@pytest.mark.parametrize(("a", "x"), [(1e-3, 900), (5, 1e300), (1e3, 1e5), (1e8, 2e8)])
def test_far_upper_gamma_tail(a, x):
    with mp.workdps(40):
        assert at(log_gamma_q(A, X), a=a, x=x) == pytest.approx(float(gamma_q(a, x)), rel=1e-12)


def test_a_huge_shape_reaches_the_known_limit():
    a = np.array([1e10, 1e14])
    assert at(log_gamma_p(A, X), a=a, x=a) == pytest.approx(
        np.log(0.5 + 1 / (3 * np.sqrt(2 * np.pi * a))), abs=1e-9
    )


@pytest.mark.parametrize(("a", "x"), [(0.01, 1e-8), (0.5, 0.3), (2, 3), (3.3, 80), (900, 880), (900, 100)])
def test_gamma_derivatives(a, x):
    scales = (min(a, a**0.5), min(x, x**0.5))
    assert_derivatives(log_gamma_p(A, X), gamma_p, [A, X], (a, x), scales)
    assert_derivatives(log_gamma_q(A, X), gamma_q, [A, X], (a, x), scales)


def test_beta_tails_match_scipy_at_random():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-3, 3, (2, 8000))
    x = np.where(
        rng.random(8000) < 0.7,
        special.betaincinv(a, b, 10 ** -rng.exponential(3, 8000)),
        (a + 1) / (a + b + 2),
    )
    a, b, x = (v[(x > 1e-300) & (x < 1)] for v in (a, b, x))
    lower, upper = (at(e, a=a, b=b, x=x) for e in (log_beta_p(A, B, X, 1 - X), log_beta_p(B, A, 1 - X, X)))
    assert np.abs(lower - np.log(special.betainc(a, b, x))).max() < 3e-11
    assert np.abs(upper - np.log(special.betaincc(a, b, x))).max() < 3e-11


@pytest.mark.parametrize("df", [0.1, 3, 1e8, 1e15])
def test_beta_keeps_the_digits_of_an_x_near_one(df):
    t = np.array([1e-5, 0.5, 2, 30])
    found = at(log_beta_p(df / 2, 0.5, A, B), a=df / (df + t * t), b=t * t / (df + t * t))
    assert found == pytest.approx(np.log(2 * special.stdtr(df, -t)), rel=1e-12, abs=1e-13)


@pytest.mark.parametrize(
    "point", [(0.01, 0.02, 0.3), (2, 3, 0.4), (2, 3, 0.9), (300, 0.5, 0.2), (50, 800, 0.07)]
)
def test_beta_derivatives(point):
    a, b, x = point
    scales = (min(a, a**0.5), min(b, b**0.5), x * (1 - x))
    assert_derivatives(log_beta_p(A, B, X, 1 - X), beta_p, [A, B, X], point, scales)


def test_ends_and_invalid_shapes():
    x = [-1, 0, np.inf, np.nan]
    np.testing.assert_array_equal(at(log_gamma_p(2, X), x=x), [-np.inf, -np.inf, 0, np.nan])
    np.testing.assert_array_equal(at(log_gamma_q(2, X), x=x), [0, 0, -np.inf, np.nan])
    np.testing.assert_array_equal(at(log_beta_p(2, 3, X, 1 - X), x=[0, 1, np.nan]), [-np.inf, 0, np.nan])
    assert np.isnan([at(log_gamma_p(A, 1), a=-1), at(log_beta_p(A, 1, 0.5, 0.5), a=0)]).all()
    assert at(gradient(log_gamma_q(A, X), [A])[0], a=2, x=0) == 0


def test_wild_arguments_still_give_probabilities():
    a, b, x = 10 ** np.random.default_rng(0).uniform(-100, 100, (3, 5000))
    for expr in (log_gamma_p(A, X), log_gamma_q(A, X), log_beta_p(A, B, X / (1 + X), 1 / (1 + X))):
        assert np.all(at(expr, a=a, b=b, x=x) <= 1e-12)


def test_bessel():
    k = np.concatenate([[0], np.geomspace(1e-6, 1e12, 400)])
    assert at(log_bessel_i0e(X), x=k) == pytest.approx(np.log(special.i0e(k)), rel=1e-14, abs=1e-14)
    for k in (0.3, 19.0, 5e4):
        assert_derivatives(log_bessel_i0e(X), lambda k: mp.log(mp.besseli(0, k)) - k, [X], (k,), (k,))


def test_integrals_with_any_ends():
    def bell(t):
        return -0.5 * (t - A) ** 2 - ops.LOG_SQRT_2PI

    x = np.array([-200, -3, 0, 2, 60, np.inf])
    for a in (0, 40):
        assert at(log_integral(bell, -INF, X, 1), x=x, a=a) == pytest.approx(
            special.log_ndtr(x - a), abs=1e-11
        )
    assert at(log_integral(bell, -INF, INF, 30), a=1) == pytest.approx(0, abs=1e-12)
    assert at(log_integral(lambda t: -ops.log1p(t * t), X, INF, 1), x=5) == pytest.approx(
        np.log(np.arctan(0.2)), abs=1e-12
    )
    assert at(log_integral(bell, 1, X, 1), x=1, a=0) == -np.inf
    integral = log_integral(bell, B, X, 1)
    assert_derivatives(
        integral, lambda a, b, x: mp.log(mp.ncdf(x - a) - mp.ncdf(b - a)), [A, B, X], (1, -1, 3), (1, 1, 1)
    )


def test_an_integral_that_misses_its_peak_is_nan():
    assert np.isnan(at(log_integral(lambda t: -0.5 * (t - A) ** 2, 0, INF, 1), a=[1e4, 1e6])).all()


def binormal(a, b, rho):
    a, b, s = min(a, b), max(a, b), np.sqrt((1 - rho) * (1 + rho))
    ladder = np.geomspace(1e-9, 80, 120)
    turn = b / rho if rho else 0
    cuts = np.unique(np.minimum(np.r_[a, a - ladder, turn, turn + ladder, turn - ladder, -8:8], a))
    t, w = np.polynomial.legendre.leggauss(20)
    x = cuts[:-1, None] + np.diff(cuts)[:, None] * (t + 1) / 2
    terms = stats.norm.logpdf(x) + special.log_ndtr((b - rho * x) / s)
    return special.logsumexp(terms, b=np.diff(cuts)[:, None] * w / 2)


def test_binormal_has_relative_accuracy():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 600)) * rng.choice([1, 3, 10], (2, 600))
    rho = np.tanh(rng.normal(size=600) * rng.choice([1, 2], 600))
    b[:100] = rho[:100] * a[:100] + rng.normal(size=100) * np.sqrt(1 - rho[:100] ** 2)
    truth = np.array([binormal(*point) for point in zip(a, b, rho)])
    found = at(ops.log(binormcdf(A, B, X)), a=a, b=b, x=rho)
    assert found == pytest.approx(truth, rel=1e-12, abs=1e-11)


def test_binormal_limits():
    rho = np.array([-1 + 1e-10, -0.9, 0, 0.5, 1 - 1e-10, 1])
    assert at(binormcdf(0, 0, X), x=rho) == pytest.approx(np.arccos(-rho) / (2 * np.pi), rel=1e-10)
    a, b = [np.inf, 1, -np.inf, np.inf, 1, 1, -1, 1], [1, np.inf, 1, np.inf, 2, 2, 0.5, 1]
    found = at(binormcdf(A, B, X), a=a, b=b, x=[0.5, -0.9, 0.9, 0, 1, -1, -1, 1.1])
    p = special.ndtr(1)
    assert found == pytest.approx([p, p, 0, 1, p, p - special.ndtr(-2), 0, np.nan], rel=1e-12, nan_ok=True)


def test_binormal_derivatives_match_their_closed_forms_in_a_kernel():
    rng = np.random.default_rng(1)
    a, b, rho = *rng.normal(0, 2, (2, 300)), rng.uniform(-0.99, 0.99, 300)
    a[:20] = b[:20] = rho[:5] = 0
    first = gradient(binormcdf(A, B, X), [A, B, X])
    second = hessian(first, [A, B, X])
    s = np.sqrt(1 - rho * rho)
    by_a, by_b = (stats.norm.pdf(p) * special.ndtr((q - rho * p) / s) for p, q in ((a, b), (b, a)))
    density = stats.norm.pdf(a) * stats.norm.pdf((b - rho * a) / s) / s
    slope_a, slope_b = (a - rho * b) / s**2, (b - rho * a) / s**2
    wanted = {
        first[0]: by_a,
        first[1]: by_b,
        first[2]: density,
        second[0, 0]: -a * by_a - rho * density,
        second[0, 1]: density,
        second[0, 2]: -slope_a * density,
        second[2, 2]: (slope_a * slope_b + rho / s**2) * density,
    }
    mass, *found = run_compiled([binormcdf(A, B, X), *wanted], {A: a, B: b, X: rho}, a.shape)
    held = mass > 1e-200
    for value, truth in zip(found, wanted.values()):
        assert (value / mass)[held] == pytest.approx((truth / mass)[held], rel=1e-8, abs=1e-8)
