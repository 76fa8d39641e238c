import numpy as np
import pytest
from numpy.testing import assert_allclose

import thetahat as th
from thetahat.inference import expected

FIRST = "x ~ Normal(a*z, s)"


def sample(size):
    z, u, v, w = np.random.default_rng(4).normal(size=(4, size))
    x = z + u
    return {"z": z, "x": x, "y": 0.5 * x + 0.4 * u + v, "d": x + w > 0}


def test_two_normal_stages_on_many_rows_match_their_closed_form():
    data = sample(5000)
    fit = th.fit([FIRST, "y ~ Normal(b*a*z, t)"], data, cov="expected")
    a, s, b, t = fit.params[["a", "s", "b", "t"]]
    assert fit.se["b"] == pytest.approx(np.sqrt((t**2 + (b * s) ** 2) / (a**2 * data["z"] @ data["z"])), 1e-9)


@pytest.mark.parametrize(
    ("later", "exact"),
    [
        ("y ~ Normal(b*(x - a), t)", {"x", "y"}),
        ("k := var(x**4)", {"x"}),
        ("k := var(x**5)", set()),
        ("y ~ Normal(b*x**2, t)", {"y"}),
        ("y ~ Normal(b*x, 1); d ~ Bernoulli(logistic(c*y))", set()),
        ("y ~ Normal(b*x, t) if d == 1; d ~ Bernoulli(p)", {"x", "y"}),
    ],
)
def test_few_points_are_taken_only_where_they_are_exact(later, exact, monkeypatch):
    found, original = [], expected.polynomial_outcomes
    data = sample(40)
    model = ["x ~ Normal(a, s)", later]
    monkeypatch.setattr(
        expected, "polynomial_outcomes", lambda *args: found.append(original(*args)) or found[0]
    )
    quick = th.fit(model, data, cov="expected")
    assert {symbol.name for symbol in found[0]} == exact
    if exact:
        monkeypatch.setattr(expected, "polynomial_outcomes", lambda *_: set())
        assert_allclose(quick.se, th.fit(model, data, cov="expected").se, rtol=1e-7)


def test_efficiency_takes_few_points_unless_an_estimator_needs_more():
    stages, z = [FIRST, "y ~ Normal(b*a*z, t)"], sample(2000)["z"]
    table = th.efficiency(stages, {"a": 1, "s": 2, "b": 3, "t": 1}, {"staged": stages}, {"z": z})
    assert table.loc["b", "staged"] == pytest.approx(37 / np.mean(z * z), 1e-9)
    table = th.efficiency("x ~ Normal(m, 2)", {"m": 0}, {"log": "m := log(mean(exp(x))) - 2"})
    assert table.loc["m", "log"] == pytest.approx(np.expm1(4), 1e-7)
