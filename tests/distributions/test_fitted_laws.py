"""Laws as users meet them: in whole fits, and called on arrays."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import thetahat as th
from thetahat.distributions import registry
from thetahat.distributions.base import is_linear
from thetahat.graph import column, ops, parameter


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_classes", dict(registry._classes))


def test_a_mixture_of_bivariate_normals_is_a_fixed_point_of_em():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 2)) @ [[1, 0.5], [0, 1]] + np.outer(rng.random(400) < 0.3, [0, 6])
    parts = ", ".join(f"BivariateNormal(a{k}, b{k}, s{k}, t{k}, r{k})" for k in (0, 1))
    model, data = f"(x, y) ~ Mixture([{parts}], [w, 1 - w]); b0 < b1", dict(zip("xy", points.T))
    fit = th.fit(model, data)
    p, joint = fit.params, []
    for k, weight in enumerate([p["w"], 1 - p["w"]]):
        a, b, s, t, r = (p[f"{name}{k}"] for name in "abstr")
        joint.append(
            weight * stats.multivariate_normal([a, b], [[s * s, r * s * t], [r * s * t, t * t]]).pdf(points)
        )
    share = joint[0] / sum(joint)
    assert fit.status == "converged" and p["w"] == pytest.approx(0.7, abs=0.06)
    assert fit.loglik == pytest.approx(np.log(sum(joint)).sum(), rel=1e-12)
    assert [p["w"], p["a0"], p["b0"]] == pytest.approx(
        [share.mean(), *share @ points / share.sum()], abs=1e-6
    )
    # The two kinds of information differ by sampling error alone.
    assert th.fit(model, data, cov="expected").se.values == pytest.approx(fit.se.values, rel=0.15)
    assert (fit.simulate(seed=0)["y"] > 3).mean() == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize(("a", "b"), [(1e-8, 2), (0.5, 0.5), (3, 1e9), (3e11, 7e11)])
def test_the_beta_density_keeps_its_digits(a, b):
    y = float(stats.beta.ppf(0.8, max(a, 0.1), b))
    with mp.workdps(50):
        truth = float((mp.mpf(a) - 1) * mp.log(y) + (mp.mpf(b) - 1) * mp.log1p(-y) - mp.log(mp.beta(a, b)))
    # Rounding y alone moves the value by about sqrt(a + b) units in its last place.
    assert th.Beta(a, b).logpdf(y) == pytest.approx(truth, abs=1e-9)


@pytest.mark.usefixtures("own_registry")
def test_a_users_family_works_in_functions_and_may_build_on_another():
    class Rayleigh(th.Family):
        sigma = th.argument(low=0)
        lowest = 0

        def log_density(self, y):
            return th.Weibull(2, math.sqrt(2) * self.sigma).logpdf(y)

    y = np.random.default_rng(0).rayleigh(3, 50)
    assert Rayleigh(3).logpdf(y) == pytest.approx(stats.rayleigh(scale=3).logpdf(y))
    fit = th.fit(lambda y, s: Rayleigh(s).logpdf(y), {"y": y})
    assert fit.params["s"] == pytest.approx(np.sqrt(np.mean(y**2) / 2))
    assert "numerical derivatives" not in fit.summary()


@pytest.mark.usefixtures("own_registry")
def test_numpy_in_a_users_family_is_explained():
    class Decay(th.Family):
        rate = th.argument(low=0)

        def log_density(self, y):
            return np.log(self.rate) - self.rate * y

    with pytest.raises(th.ModelError, match=r"use th\.math\.log"):
        th.fit("y ~ Decay(r)", [1.0, 2.0])


def test_a_function_of_one_row_is_called_on_each():
    def loglik(x, y, beta: th.Vector(2)):
        beta[1] *= x  # no row may see another's changes
        if y == 1:
            return -math.log1p(math.exp(-beta.sum()))
        return -math.log1p(math.exp(beta.sum()))

    rng = np.random.default_rng(0)
    x = rng.normal(size=30)
    data = {"x": x, "y": rng.binomial(1, special.expit(x))}
    fit, exact = th.fit(loglik, data), th.fit("y ~ Bernoulli(logistic(a + b*x))", data)
    assert [*fit.params, *fit.se] == pytest.approx([*exact.params, *exact.se], rel=1e-5)
    assert "one row at a time" in " ".join(fit.summary().split())


def test_a_geometric_zero_is_met_with_the_other_convention():
    with pytest.raises(th.DataError, match="start=0 counts failures"):
        th.fit("y ~ Geometric(p)", [0, 1, 2])


def test_only_linear_predictors_count_as_linear():
    a, b, x = parameter("a"), parameter("b"), column("x")
    assert is_linear(a - b * ops.log(x) + ops.select(x, 0, a))
    assert not any(map(is_linear, [b * (x - a), ops.exp(a) + x, ops.where(x < a, b, 0)]))
