import numpy as np
import pytest
from scipy import special, stats

from thetahat import distributions as d
from thetahat.errors import ModelError
from thetahat.expectation import expect, nodes, weighted_blocks
from thetahat.graph import column, derivative, ops, parameter

X, Y, Z, T = column("x"), column("y"), column("z"), parameter("t")


def moments(law, centre=0.0, scale=1.0):
    (y,), weights = nodes(law, {}, 1)
    return [np.sum(weights * ((y - centre) / scale) ** k) for k in (1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("law", "truth"),
    [
        (d.Normal(3, 1e-3), stats.norm(3, 1e-3)),
        (d.Laplace(1, 2), stats.laplace(1, 2)),
        (d.StudentT(5, 0, 1), stats.t(5)),
        (d.Gamma(0.1, scale=1e6), stats.gamma(0.1, 0, 1e6)),
        (d.Gamma(1e4, rate=1), stats.gamma(1e4)),
        (d.Beta(0.3, 0.2), stats.beta(0.3, 0.2)),
        (d.LogNormal(0, 1), stats.lognorm(1)),
        (d.Weibull(0.7, 2), stats.weibull_min(0.7, 0, 2)),
        (d.Gumbel(0, 1), stats.gumbel_r()),
        (d.GEV(0, 1, -0.3), stats.genextreme(0.3)),
        (d.Pareto(6, 2), stats.pareto(6, 0, 2)),
        (d.Uniform(-1, 4), stats.uniform(-1, 5)),
        (d.SkewNormal(0, 1, 30), stats.skewnorm(30)),
        (d.Shifted(d.Gamma(0.5, rate=1), 7), stats.gamma(0.5, 7)),
        (d.Truncated(d.Normal(0, 1), low=-1, high=2), stats.truncnorm(-1, 2)),
        (d.Sum(d.Normal(0, 1), d.Exponential(scale=2)), stats.exponnorm(2)),
        (d.Bernoulli(0.2), stats.bernoulli(0.2)),
        (d.Binomial(300, 0.9), stats.binom(300, 0.9)),
        (d.Poisson(1e-3), stats.poisson(1e-3)),
        (d.Geometric(1e-9), stats.geom(1e-9)),
        (d.NegativeBinomial(mean=50, size=0.1), stats.nbinom(0.1, 0.1 / 50.1)),
        (d.Sum(d.Poisson(2), d.Poisson(30)), stats.poisson(32)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_four_moments(law, truth):
    mean, variance, skewness, kurtosis = truth.stats("mvsk")
    wanted = [0, 1, skewness, kurtosis + 3]
    assert moments(law, mean, np.sqrt(variance)) == pytest.approx(wanted, rel=1e-10, abs=1e-10)


@pytest.mark.parametrize(
    ("law", "mean", "square"),
    [
        (d.Mixture([d.Normal(0, 0.01), d.Laplace(1000, 5)], [0.5, 0.5]), 500, 500025.00005),
        (d.ZeroInflated(d.Poisson(500), 0.25), 375, 0.75 * 250500),
        (d.Hurdle(d.Exponential(scale=2), 0.25), 1.5, 6),
        (d.Mixture([d.Poisson(2), d.Poisson(900)], [0.5, 0.5]), 451, 405453),
        (d.Sum(d.Poisson(3), d.Normal(0, 0.1)), 3, 12.01),
    ],
)
def test_laws_with_separate_humps(law, mean, square):
    assert moments(law)[:2] == pytest.approx([mean, square], rel=1e-11)


def test_huge_counts_need_few_points():
    law = d.Poisson(1e9)
    assert len(nodes(law, {}, 1)[1]) < 10000
    # The Poisson mass itself has this error at such counts.
    assert moments(law, 1e9, 1e9**0.5) == pytest.approx([0, 1, 1e9**-0.5, 3], abs=1e-5)


def information(law, theta, observed=(Y,)):
    """Return the expected score, its expected square, and minus the expected curvature."""
    score = derivative(law.loglik(*observed), T)
    return np.ravel(expect([score, score * score, -derivative(score, T)], [(law, observed)], {T: theta}, 1))


@pytest.mark.parametrize(
    ("law", "theta", "truth"),
    [
        (d.Cauchy(T, 2), 1, 1 / 8),
        (d.Laplace(T, 2), 1, 1 / 4),
        (d.Gamma(T, rate=1), 0.2, special.zeta(2, 0.2)),
        (d.Shifted(d.Gamma(4, rate=1), T), 0, 1 / 2),
        (d.VonMises(T, 2), 3, 2 * special.i1(2) / special.i0(2)),
        (d.Poisson(T), 1e-12, 1e12),
    ],
)
def test_known_information(law, theta, truth):
    assert information(law, theta)[:2] == pytest.approx([0, truth], rel=1e-10, abs=1e-10)


@pytest.mark.parametrize(
    ("law", "theta"),
    [
        (d.Mixture([d.Normal(0, 1), d.Normal(T, 0.5)], [0.9, 0.1]), 4),
        (d.Truncated(d.Poisson(T), low=30), 2),
        (d.Sum(d.Poisson(T), d.Binomial(10, 0.7)), 2),
        (d.Sum(d.Poisson(3), d.Normal(0, T)), 0.3),
        (d.Sum(d.Normal(0, 1), d.Exponential(scale=T)), 3),
        (d.BivariateNormal(0, 0, 1, 1, T), 0.9),
        (d.GaussianCopula(T), 0.6),
        (d.StudentTCopula(0.5, T), 4),
        (d.ClaytonCopula(T), 3),
        (d.GumbelCopula(T), 2),
        (d.FrankCopula(T), -4),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_the_information_identity(law, theta):
    mean, square, curvature = information(law, theta, (Y, Z)[: law.dimension])
    assert mean == pytest.approx(0, abs=1e-10)
    assert square == pytest.approx(curvature, rel=1e-10, abs=1e-10)


def test_normal_moments_in_many_dimensions():
    cov = 0.5 + 0.5 * np.eye(9)
    y, weights = nodes(d.MultivariateNormal([0] * 9, cov=cov), {}, 1)
    assert np.sum(weights * y[0] ** 2 * y[8] ** 2) == pytest.approx(1.5, rel=1e-12)


def test_laws_nest_and_rows_keep_their_own_values():
    x = np.geomspace(0.01, 50, 300)
    laws = [(d.Poisson(T * X), (Y,)), (d.Normal(Y, 2), (ops.log(Z),))]
    found = expect([Y, ops.log(Z) ** 2, X, T], laws, {X: x, T: 2.0, Y: np.zeros(300)}, 300)
    assert np.array(found) == pytest.approx(np.array([2 * x, 4 + 2 * x + 4 * x * x, x, 2 + 0 * x]), rel=1e-11)


def test_a_later_law_may_use_an_earlier_observed_expression():
    laws = [(d.Normal(1, 2), (ops.log(Y),)), (d.Shifted(d.Normal(ops.log(Y), 1), 3), (Z,))]
    assert expect([Z * Z], laws, {Y: np.ones(2)}, 2)[0] == pytest.approx([21, 21], rel=1e-11)


def test_an_ordered_outcome():
    (found,) = expect([Y], [(d.OrderedLogit(X, [-1, 2]), (Y,))], {X: np.array([0.0, 3.0])}, 2)
    assert found == pytest.approx(special.expit([1, 4]) + special.expit([-2, 1]), rel=1e-13)


def test_blocks_form_a_weighted_data_set():
    x = np.linspace(1, 2, 5000)
    mass, mean = np.zeros((2, 5000))
    for rows, values, weights in weighted_blocks([(d.Exponential(scale=X), (Y,))], {X: x, T: 1.0}, 5000):
        assert values[T] == 1.0
        assert np.array_equal(values[X], x[rows])
        np.add.at(mass, rows, weights)
        np.add.at(mean, rows, weights * values[Y])
    assert np.allclose([mass, mean], [1 + 0 * x, x], rtol=1e-12, atol=0)


def test_unneeded_laws_are_skipped_and_equal_rows_share_their_work():
    laws = [(d.Censored(d.Normal(0, 1), right=X), (Z,)), (d.Poisson(3), (Y,))]
    (found,) = expect([Y], laws, {X: np.zeros(10**6)}, 10**6)
    assert found.shape == (10**6,)
    assert np.allclose(found, 3, rtol=1e-13)


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (d.Censored(d.Normal(0, 1), right=X), "censored"),
        (d.Interval(d.Normal(0, 1)), "censored"),
        (d.Normal(0, -T), "sd must be > 0"),
        (d.Gamma(1e-3, rate=1), "add up to"),
    ],
)
def test_refusals(law, message):
    with pytest.raises(ModelError, match=message):
        nodes(law, {T: 1.0, X: 0.0}, 1)
