import pickle

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

from thetahat import distributions as d
from thetahat.distributions.copulas import reduced_t_quantile
from thetahat.distributions.facts import Evidence
from thetahat.errors import ModelError
from thetahat.graph import PARAMETER, column, derivative, evaluate, ops, parameter

U, V, W, T, DF = column("u"), column("v"), column("w"), parameter("t"), parameter("df")
COV = [[2.0, 0.6, -0.4], [0.6, 1.0, 0.3], [-0.4, 0.3, 3.0]]


def guess(law, y):
    def known(expr):
        return None if any(s.op is PARAMETER for s in expr.symbols) else evaluate([expr], {})[0]

    views = tuple(x[None] for x in y)
    evidence = Evidence(views, np.ones_like(views[0]), known, np.array([False]), np.random.default_rng(0))
    return {target.expr: target.value.item() for target in law.guess(evidence)}


def test_normal_densities_and_orthants():
    y = np.random.default_rng(0).normal(0, 5, (3, 20))
    values = dict(zip([U, V, W], y))
    law = pickle.loads(pickle.dumps(d.MultivariateNormal([1, 2, 3], cov=COV)))
    truth = stats.multivariate_normal([1, 2, 3], COV).logpdf(y.T)
    assert evaluate([law.logpdf(U, V, W)], values)[0] == pytest.approx(truth, rel=1e-13)
    law = d.BivariateNormal(1, 2, 2, 3, -0.5)
    truth = stats.multivariate_normal([1, 2], [[4, -3], [-3, 9]]).logpdf(y[:2].T)
    assert evaluate([law.logpdf(U, V)], values)[0] == pytest.approx(truth, rel=1e-13)
    assert np.exp(evaluate([law.logcdf(1, 2), law.logsf(1, 2)], {})) == pytest.approx([1 / 6, 1 / 6])


def test_draws_and_guesses_recover_a_covariance():
    y = d.MultivariateNormal([1, 2, 3], cov=COV).draw(np.random.default_rng(0), {}, (50000,))
    means = [parameter(f"m{i}") for i in range(3)]
    cov = [[parameter(f"c{min(i, j)}{max(i, j)}") for j in range(3)] for i in range(3)]
    found = guess(d.MultivariateNormal(means, cov=cov), y)
    assert [found[mean] for mean in means] == pytest.approx([1, 2, 3], abs=0.03)
    assert np.array([[found[entry] for entry in row] for row in cov]) == pytest.approx(
        np.array(COV), abs=0.06
    )


def test_an_indefinite_covariance_gives_nan():
    law = d.MultivariateNormal([0, 0], cov=[[1, T * DF], [DF * T, 1]])
    found = evaluate([law.loglik(U, V)], {U: 0.1, V: 0.2, DF: 1, T: np.array([0.5, 1, 2])})[0]
    assert np.isnan(found).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.MultivariateNormal([0, 0], cov=[[1, T], [DF, 1]]), "symmetric"),
        (lambda: d.MultivariateNormal([0, 0], cov=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: d.MultivariateNormal([0, 0], cov=[[1, 0]]), "2 rows of 2"),
        (lambda: d.MultivariateNormal([0] * 40, cov=np.eye(40)), "from 2 to"),
        (lambda: d.BivariateNormal(0, 0, 1, 1, 1), "rho"),
        (lambda: d.GumbelCopula(0.5), ">= 1"),
        (lambda: d.FrankCopula(T).logcdf(U), "no single distribution function"),
        (lambda: d.FrankCopula(T).logpdf(U), "2 outcomes"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ModelError, match=message):
        build()


def test_a_bivariate_normal_has_one_peak_only_when_all_is_free():
    def link_of(expr):
        return "scalar" if expr.op is PARAMETER else "known"

    m1, m2, s1, s2 = map(parameter, "abcd")
    assert d.BivariateNormal(m1, m2, s1, s2, T).single_peak(link_of)
    assert not d.BivariateNormal(0, 0, 1, 1, T).single_peak(link_of)
    assert not d.BivariateNormal(m1, m1, s1, s2, T).single_peak(link_of)


def clayton(u, v, t):
    return mp.log((1 + t) * (u * v) ** (-1 - t) * (u**-t + v**-t - 1) ** (-2 - 1 / t))


def gumbel(u, v, t):
    x, y = -mp.log(u), -mp.log(v)
    norm = (x**t + y**t) ** (1 / t)
    return mp.log(mp.exp(-norm) / (u * v) * (x * y) ** (t - 1) * norm ** (1 - 2 * t) * (norm + t - 1))


def frank(u, v, t):
    return mp.log(
        -t * mp.expm1(-t) * mp.exp(-t * (u + v)) / (mp.expm1(-t) + mp.expm1(-t * u) * mp.expm1(-t * v)) ** 2
    )


def gaussian(u, v, t):
    x, y = (mp.sqrt(2) * mp.erfinv(2 * p - 1) for p in (u, v))
    return -mp.log(1 - t * t) / 2 - (t * t * (x * x + y * y) - 2 * t * x * y) / (2 * (1 - t * t))


CORNERS = np.array([[0.3, 0.6], [0.5, 0.5], [1e-12, 3e-12], [1e-10, 1 - 1e-10], [1 - 1e-9, 1 - 1e-11]]).T


@pytest.mark.parametrize(
    ("family", "truth", "thetas"),
    [
        (d.ClaytonCopula, clayton, [1e-9, 0.05, 2, 80]),
        (d.GumbelCopula, gumbel, [1, 1.001, 2, 80]),
        (d.FrankCopula, frank, [-80, -2, -1e-9, 1e-9, 0.09, 5, 80]),
        (d.GaussianCopula, gaussian, [-0.999, 0, 0.5]),
    ],
)
def test_copulas_and_their_derivatives_in_the_corners(family, truth, thetas):
    roots = [family(T).logpdf(U, V)]
    for _ in range(2):
        roots.append(derivative(roots[-1], T))
    for theta in thetas:
        found = evaluate(roots, {U: CORNERS[0], V: CORNERS[1], T: theta})
        with mp.workdps(70):
            wanted = [
                list(mp.diffs(lambda t, u=u, v=v: truth(mp.mpf(u), mp.mpf(v), t), theta, 2))
                for u, v in CORNERS.T
            ]
        assert np.transpose(found) == pytest.approx(np.array(wanted, dtype=float), rel=1e-10, abs=1e-10)


def test_independence_is_a_regular_point():
    values = {U: 0.3, V: 0.6, T: 0.0}
    for law, score in (
        (d.FrankCopula(T), -0.04),
        (d.ClaytonCopula(T), (1 + np.log(0.3)) * (1 + np.log(0.6))),
    ):
        density = law.loglik(U, V)
        assert evaluate([density, derivative(density, T)], values) == pytest.approx([0, score], abs=1e-14)


def test_a_margin_that_rounds_to_one_keeps_its_digits():
    density = d.GaussianCopula(0.5).loglik(ops.exp(ops.log_normcdf(T)), ops.exp(ops.log_normcdf(T)))
    assert evaluate([density], {T: 12.0})[0] == pytest.approx(144 / 3 - 0.5 * np.log(0.75), rel=1e-12)


@pytest.mark.parametrize("df", [0.2, 0.5, 1, 2.5, 30, 1e4, 1e10])
def test_t_quantile(df):
    u = np.r_[np.geomspace(1e-20, 0.4, 80), 0.45, 0.499, 0.5]
    t = evaluate([reduced_t_quantile(U, DF)], {U: u, DF: df})[0] * np.sqrt(df)
    assert special.stdtr(df, t) == pytest.approx(u, rel=1e-12, abs=0)


@pytest.mark.parametrize("u", [1e-6, 0.5, 0.8])
def test_t_quantile_derivatives(u):
    def truth(u, df):
        def tail(x):
            return mp.mpf(0.5) + x * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -x * x) / mp.beta(df / 2, 0.5) - u

        return mp.findroot(tail, (start := special.stdtrit(3.5, float(u)) / 3.5**0.5, start + 1e-9))

    root = reduced_t_quantile(U, DF)
    for first, second, order in ((U, U, (2, 0)), (U, DF, (1, 1)), (DF, DF, (0, 2))):
        found = evaluate([derivative(derivative(root, first), second)], {U: u, DF: 3.5})[0]
        with mp.workdps(20):
            assert found == pytest.approx(float(mp.diff(truth, (u, 3.5), order)), rel=1e-9, abs=1e-12)


def test_t_copula():
    x = stats.t(4).ppf(CORNERS)
    truth = stats.multivariate_t([0, 0], [[1, 0.7], [0.7, 1]], 4).logpdf(x.T) - stats.t(4).logpdf(x).sum(
        axis=0
    )
    laws = [d.StudentTCopula(0.7, 4), d.StudentTCopula(0.7, 1e18), d.GaussianCopula(0.7)]
    found, limit, gaussian = evaluate([law.logpdf(U, V) for law in laws], dict(zip([U, V], CORNERS)))
    assert found == pytest.approx(truth, abs=1e-10)
    assert limit == pytest.approx(gaussian, abs=1e-10)


@pytest.mark.parametrize(
    ("law", "theta", "tau"),
    [
        (d.GaussianCopula(T), -0.5, -1 / 3),
        (d.StudentTCopula(T, 3), 0.5, 1 / 3),
        (d.ClaytonCopula(T), 2, 0.5),
        (d.GumbelCopula(T), 4, 0.75),
        (d.FrankCopula(T), -5.7363, -0.5),
    ],
)
def test_copula_draws_checks_and_guesses(law, theta, tau):
    u, v = law.draw(np.random.default_rng(0), {T: theta}, (20000,))
    assert stats.kendalltau(u, v).statistic == pytest.approx(tau, abs=0.015)
    assert stats.kstest(v, "uniform").pvalue > 0.001
    assert guess(law, (u, v))[T] == pytest.approx(theta, rel=0.2)
    outside = {U: np.array([0, 0.5, 1]), V: 0.5, T: theta}
    assert evaluate([law.checks(U, V)[0].holds], outside)[0].tolist() == [0, 1, 0]
    assert np.isneginf(evaluate([law.logpdf(U, V)], outside)[0]).tolist() == [True, False, True]
