import pickle

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

from thetahat import distributions as d
from thetahat.distributions.facts import Evidence
from thetahat.errors import ModelError
from thetahat.graph import PARAMETER, column, evaluate, gradient, hessian, ops, parameter, postorder
from thetahat.kernels.pointwise import run_compiled

Y, A, B, C = column("y"), parameter("a"), parameter("b"), parameter("c")


def at(expr, y):
    return evaluate([expr], {Y: np.asarray(y, dtype=float)})[0]


def irwin_hall(y):
    return np.log(np.minimum(np.minimum(y, 3 - y), 1) / 2)


def arcsine_plus_uniform(y):
    return np.log(stats.arcsine.cdf(y) - stats.arcsine.cdf(y - 1))


def two_normals(y):
    return np.logaddexp(stats.norm(-40, 5**0.5).logpdf(y), stats.norm(60, 4.01**0.5).logpdf(y)) - np.log(2)


CLOSED_FORMS = {
    "normals": (d.Normal(1, 3), d.Normal(2, 4), stats.norm(3, 5).logpdf, [-400, -50, 0, 3, 7, 90]),
    "narrow, wide": (d.Normal(0, 1e-6), d.Normal(5, 1e3), stats.norm(5, 1e3).logpdf, [-2e4, 0, 5, 300]),
    "wide, narrow": (d.Normal(5, 1e3), d.Normal(0, 1e-6), stats.norm(5, 1e3).logpdf, [-2e4, 0, 5, 300]),
    "ex-Gaussian": (
        d.Normal(250, 30),
        d.Exponential(scale=45),
        stats.exponnorm(1.5, 250, 30).logpdf,
        [-600, 100, 250, 295, 400, 9000],
    ),
    "heavy tails": (d.Cauchy(0, 1), d.Cauchy(2, 0.01), stats.cauchy(2, 1.01).logpdf, [-1e9, 0, 2, 50, 1e5]),
    "Voigt": (
        d.Cauchy(0, 0.1),
        d.Normal(0, 2),
        lambda y: np.log(special.voigt_profile(y, 2, 0.1)),
        [0, 1, 8, 14, 1e4],
    ),
    "poles": (
        d.Gamma(0.1, rate=2),
        d.Gamma(0.3, rate=2),
        stats.gamma(0.4, 0, 0.5).logpdf,
        [1e-9, 0.1, 3, 200],
    ),
    "far bulk": (d.Gamma(1e4, rate=1), d.Gamma(3, rate=1), stats.gamma(10003).logpdf, [9000, 1e4, 10300]),
    "kinks": (
        d.Laplace(0, 1),
        d.Laplace(1, 1),
        lambda y: np.log((1 + abs(y - 1)) / 4) - abs(y - 1),
        [-90, 1, 2],
    ),
    "jumps": (d.Uniform(0, 1), d.Uniform(0, 2), irwin_hall, [1e-9, 0.5, 1, 1.5, 2.9]),
    "pole at 1": (d.Beta(0.5, 0.5), d.Uniform(0, 1), arcsine_plus_uniform, [0.2, 1, 1.3, 1.99]),
    "Gumbel": (d.Gumbel(0, 1), d.Normal(0, 1e-7), stats.gumbel_r.logpdf, [-2, 0, 3, 30]),
    "mixture": (
        d.Mixture([d.Normal(-40, 1), d.Normal(60, 0.1)], [0.5, 0.5]),
        d.Normal(0, 2),
        two_normals,
        [-45, 10, 59],
    ),
    "Poissons": (d.Poisson(3), d.Poisson(40), stats.poisson(43).logpmf, [0, 5, 43, 100, 2000]),
    "binomials": (d.Binomial(7, 0.3), d.Binomial(500, 0.3), stats.binom(507, 0.3).logpmf, [0, 150, 507]),
    "geometrics": (
        d.Geometric(0.01, start=0),
        d.Geometric(0.01, start=0),
        stats.nbinom(2, 0.01).logpmf,
        [0, 200, 9000],
    ),
    "nested": (d.Sum(d.Poisson(1), d.Poisson(2)), d.Poisson(4), stats.poisson(7).logpmf, [0, 7, 90]),
}


@pytest.mark.parametrize("case", CLOSED_FORMS)
def test_density_matches_a_closed_form(case):
    first, second, truth, y = CLOSED_FORMS[case]
    law = d.Sum(first, second)
    assert at(law.logpdf(Y), y) == pytest.approx(truth(np.array(y, dtype=float)), rel=1e-12, abs=1e-10)
    assert law.accuracy(Y) is None or at(law.accuracy(Y), y).max() < 1e-6


def test_nested_continuous_parts():
    law = d.Sum(d.Sum(d.Normal(0, 1), d.Normal(1, 2)), d.Normal(0, 2))
    y = np.array([4.0, -20.0])
    (found,) = run_compiled([law.logpdf(Y)], {Y: y}, y.shape)
    assert found == pytest.approx(stats.norm(1, 3).logpdf(y), abs=1e-10)


@pytest.mark.parametrize("mean", [3, 5000])
@pytest.mark.parametrize("noise", [stats.norm(0, 0.2), stats.norm(0, 30), stats.cauchy(0, 1)])
def test_a_window_loses_nothing(mean, noise):
    family = d.Normal if noise.dist.name == "norm" else d.Cauchy
    y, k = mean + np.array([-300, -2.5, 0.3, 8, 700]), np.arange(9000)[:, None]
    truth = special.logsumexp(stats.poisson(mean).logpmf(k) + noise.logpdf(y - k), axis=0)
    law = d.Sum(family(*noise.args), d.Poisson(mean))
    assert at(law.logpdf(Y), y) == pytest.approx(truth, rel=1e-13, abs=1e-13 + 1e-14 * mean)


def test_counts_in_the_millions():
    y = [7e6, 7.002e6, 7.5e6]
    with mp.workdps(30):
        truth = [float(k * mp.log(7e6) - 7e6 - mp.loggamma(k + 1)) for k in y]
    # The Poisson mass itself has this error at such counts.
    assert at(d.Sum(d.Poisson(3e6), d.Poisson(4e6)).logpdf(Y), y) == pytest.approx(truth, abs=3e-8)


@pytest.mark.parametrize(
    ("law", "truth", "y"),
    [
        (d.Sum(d.Normal(1, 3), d.Normal(2, 4)), stats.norm(3, 5), [-np.inf, -100, 3, 9, 100, np.inf]),
        (d.Sum(d.Cauchy(0, 1), d.Cauchy(0, 2)), stats.cauchy(0, 3), [-1e6, 1, 1e6]),
        (d.Sum(d.Normal(1, 2), d.Exponential(scale=3)), stats.exponnorm(1.5, 1, 2), [-9, 0, 4, 90]),
        (d.Sum(d.Gamma(0.5, rate=1), d.Exponential(rate=1)), stats.gamma(1.5), [-1, 0, 1e-4, 2, 100]),
        (d.Sum(d.Uniform(0, 1), d.Uniform(0, 1)), stats.triang(0.5, 0, 2), [-1, 0.3, 1, 1.6, 3]),
        (d.Sum(d.Poisson(3), d.Poisson(40)), stats.poisson(43), [-1, 0, 30.5, 43, 150]),
        (d.Sum(d.Binomial(3, 0.2), d.Binomial(9, 0.2)), stats.binom(12, 0.2), [-1, 0, 2.5, 11, 12]),
    ],
)
def test_tails(law, truth, y):
    assert at(law.logcdf(Y), y) == pytest.approx(truth.logcdf(y), abs=1e-10)
    assert at(law.logsf(Y), y) == pytest.approx(truth.logsf(y), abs=1e-10)


def ex_gaussian(y, a, b, c):
    return -mp.log(c) + (a - y) / c + b * b / (2 * c * c) + mp.log(mp.ncdf((y - a) / b - b / c))


def normal_laplace(y, a, b, c):
    return mp.log((mp.exp(ex_gaussian(y, a, b, c)) + mp.exp(ex_gaussian(-y, -a, b, c))) / 2)


def poisson_normal(y, a, b, c):
    return mp.log(mp.fsum(mp.exp(-a) * a**k / mp.factorial(k) * mp.npdf(y - k, b, c) for k in range(40)))


def gammas(y, a, b, c):
    return (a + b) * mp.log(c) + (a + b - 1) * mp.log(y) - c * y - mp.loggamma(a + b)


@pytest.mark.parametrize(
    ("law", "truth"),
    [
        (d.Sum(d.Normal(A, B), d.Exponential(scale=C)), ex_gaussian),
        (d.Sum(d.Normal(A, B), d.Gamma(1, scale=C)), ex_gaussian),
        (d.Sum(d.Exponential(scale=C / 18), d.Normal(A, B)), lambda y, a, b, c: ex_gaussian(y, a, b, c / 18)),
        (d.Sum(d.Exponential(scale=C / 25), d.Normal(A, B)), lambda y, a, b, c: ex_gaussian(y, a, b, c / 25)),
        (d.Sum(d.Laplace(A, C), d.Normal(0, B)), normal_laplace),
        (d.Sum(d.Poisson(A), d.Normal(B, C)), poisson_normal),
        (d.Sum(d.Gamma(A, rate=C), d.Gamma(B, rate=C)), gammas),
    ],
)
def test_derivatives_in_both_evaluators(law, truth):
    y, point = np.array([0.1, 0.5, 9.0]), (0.5, 0.7, 1.3)
    first = gradient(law.loglik(Y), [A, B, C])
    second = hessian(first, [A, B, C])
    orders = [*np.eye(3, dtype=int), *(np.bincount(pair, minlength=3) for pair in second)]
    with mp.workdps(25):
        wanted = [
            [mp.diff(lambda *p, x=x: truth(mp.mpf(x), *p), point, k.tolist()) for x in y] for k in orders
        ]
    roots, values = [*first, *second.values()], {Y: y, **dict(zip([A, B, C], point))}
    for found in (evaluate(roots, values), run_compiled(roots, values, y.shape)):
        assert np.array(found) == pytest.approx(np.array(wanted, dtype=float), abs=1e-9)


def test_the_score_survives_at_the_end_of_a_range():
    (score,) = gradient(d.Sum(d.Poisson(A), d.Binomial(10, 0.5)).loglik(Y), [A])
    mass = stats.binom(10, 0.5).pmf
    assert evaluate([score], {Y: 4.0, A: 0.0})[0] == pytest.approx(mass(3) / mass(4) - 1, abs=1e-9)


def test_counts_past_the_reach_of_floats_give_nan():
    assert np.isnan(at(d.Sum(d.Poisson(1e28), d.Normal(0, 1e29)).logpdf(Y), [0.0]))


def test_an_integrated_kink_is_not_shown_as_one():
    loglik = d.Sum(d.Laplace(A, B), d.Normal(0, 1)).loglik(Y)
    assert not any(node.op is ops.sign for node in postorder(gradient(loglik, [A, B])))


def test_a_poor_integral_says_so():
    law, y = d.Sum(d.Gamma(0.005, rate=1), d.Gamma(2, rate=1)), [1.0]
    error = abs(at(law.logpdf(Y), y) - stats.gamma(2.005).logpdf(y))
    assert error > 1e-3
    assert at(law.accuracy(Y), y) > 1e-3


@pytest.mark.parametrize("first", [d.Poisson(A), d.Binomial(4, A), d.Exponential(rate=A)])
def test_impossible_values_and_invalid_arguments(first):
    density = d.Sum(first, d.Exponential(rate=1)).logpdf(Y)
    found = evaluate([density], {A: np.array([0.5, 0.5, 0.5, -1]), Y: np.array([-1, np.inf, np.nan, 1])})[0]
    np.testing.assert_array_equal(found, [-np.inf, -np.inf, np.nan, np.nan])


def test_checks_draws_and_quantiles():
    law = pickle.loads(pickle.dumps(d.Sum(d.Poisson(2), d.Poisson(3))))
    (check,) = law.checks(Y)
    assert at(check.holds, [-1, 0, 1.5]).tolist() == [0, 1, 0]
    assert (
        law.quantile(np.array([0.01, 0.5, 0.999]), {}).tolist()
        == stats.poisson(5).ppf([0.01, 0.5, 0.999]).tolist()
    )
    (y,) = law.draw(np.random.default_rng(0), {}, (20000,))
    assert (y.mean(), y.var()) == pytest.approx((5, 5), rel=0.04)


@pytest.mark.parametrize(
    ("law", "truth"),
    [
        (d.Sum(d.Poisson(A), d.Binomial(10, B)), (2, 0.7)),
        (d.Sum(d.Poisson(A), d.Normal(0, B)), (3, 1.5)),
        (d.Sum(d.Normal(A, B), d.Exponential(scale=C)), (250, 30, 45)),
        (d.Sum(d.Uniform(A, B), d.Gamma(2, scale=C)), (5, 9, 0.3)),
        (d.Sum(d.Poisson(A), d.Gamma(B, rate=C)), (0.3, 0.8, 1)),
    ],
)
def test_guesses_keep_every_row_possible(law, truth):
    rng = np.random.default_rng(1)
    (y,) = law.draw(rng, dict(zip([A, B, C], truth)), (40,))

    def known(expr):
        return None if any(s.op is PARAMETER for s in expr.symbols) else evaluate([expr], {})[0]

    views = np.tile(y, (4, 1))
    targets = law.guess(Evidence((views,), np.ones_like(views), known, np.arange(4) > 0, rng))
    loglik = evaluate([law.loglik(Y)], {Y: y, **{target.expr: target.value for target in targets}})[0]
    best = evaluate([law.loglik(Y)], {Y: y, **dict(zip([A, B, C], truth))})[0]
    assert np.isfinite(loglik).all()
    assert loglik[0].mean() > best.mean() - 0.5


@pytest.mark.parametrize("delay", [1e-9, 1e-3, 0.08, 0.09, 1, 1e6])
def test_the_ex_gaussian_keeps_its_digits_as_either_part_vanishes(delay):
    y = np.array([-30, -3, 0, 0.5, 4, 50])
    with mp.workdps(60):
        truth = [float(ex_gaussian(mp.mpf(x), 0, mp.mpf(1), mp.mpf(delay))) for x in y]
    law = d.Sum(d.Normal(0, 1), d.Exponential(scale=delay))
    assert at(law.logpdf(Y), y) == pytest.approx(truth, rel=1e-13)


def test_refusals():
    normal = d.Normal(0, 1)
    with pytest.raises(ModelError, match="must be a distribution"):
        d.Sum(normal, 3)
    with pytest.raises(ModelError, match="partly both"):
        d.Sum(normal, d.ZeroInflated(d.Exponential(rate=1), 0.5))
    with pytest.raises(ModelError, match="at most 3"):
        d.Sum(d.Sum(normal, normal), d.Sum(normal, normal))
