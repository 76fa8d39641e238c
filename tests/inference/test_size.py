"""Adjusted profile intervals cover, and tests hold their size, in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

import thetahat as th

REPS, N = 150, 1000
pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")


def assert_five_percent(misses):
    low, high = stats.binom.interval(0.99, len(misses), 0.05)
    assert low <= sum(misses) <= high


def signal_plus_noise(rng):
    stages = ["p := sqrt((mean(x) - var(x)) / 10)", "x ~ Sum(Poisson(theta), Binomial(10, p))"]
    return th.fit(stages, {"x": rng.poisson(2, N) + rng.binomial(10, 0.7, N)}), "theta", 2


def heckman(rng):
    x, z, u, e = rng.normal(size=(4, N))
    seen = 0.5 * x + z + u > 0
    stages = [
        "i = g0 + g1*x + g2*z; d ~ Bernoulli(normcdf(i))",
        "y ~ Normal(a + b*x + lam * normpdf(i) / normcdf(i), s) if d == 1",
    ]
    y = np.where(seen, 1 + x + 0.95 * u + 0.3 * e, np.nan)
    return th.fit(stages, {"x": x, "z": z, "d": seen, "y": y}), "a", 1


def rank_copula(rng):
    x, noise = rng.normal(size=(2, N))
    stages = ["u := ecdf(x); v := ecdf(y)", "(u, v) ~ GaussianCopula(rho)"]
    return th.fit(stages, {"x": np.exp(x), "y": 0.8 * x + 0.6 * noise}), "rho", 0.8


def independent_plugin(rng):
    background = th.Estimate({"b": rng.normal(3, 0.1)}, [[0.01]])
    return th.fit("x ~ Poisson(b + s)", {"x": rng.poisson(5, N)}, plugin=background), "s", 2


def misses_truth(fit, name, truth):
    low, high = fit.conf_int(method="profile", params=name).to_numpy()[0]
    return not low < truth < high


@pytest.mark.parametrize("design", [signal_plus_noise, heckman, rank_copula, independent_plugin])
def test_adjusted_profile_intervals_cover(design):
    rng = np.random.default_rng(0)
    assert_five_percent([misses_truth(*design(rng)) for _ in range(REPS)])


def overdispersed_pvalue(rng):
    x, z = rng.normal(size=(2, N))
    y = rng.poisson(3 * rng.gamma(1 / (0.2 + x**2 / 4), 0.2 + x**2 / 4))
    fit = th.fit("y ~ Poisson(exp(a + b*x + c*z))", {"x": x, "y": y, "z": z}, cov="sandwich")
    return fit.test("b == c == 0").pvalue


def boundary_pvalue(rng):
    return th.fit("x ~ ZeroInflated(Poisson(m), p)", rng.poisson(1.5, N)).test("p == 0").pvalue


@pytest.mark.parametrize(("pvalue", "reps"), [(overdispersed_pvalue, REPS), (boundary_pvalue, 100)])
def test_tests_hold_their_size(pvalue, reps):
    rng = np.random.default_rng(1)
    assert_five_percent([pvalue(rng) < 0.05 for _ in range(reps)])
