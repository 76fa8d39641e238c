import numpy as np
import pytest
from scipy import special, stats

import thetahat as th


def signal_plus_noise(n):
    model, p = f"x ~ Sum(Poisson(theta), Binomial({n}, p))", f"p := sqrt((mean(x) - var(x)) / {n})"
    return model, {"pmle": [p, model], "moments": [p, f"theta := mean(x) - {n} * p"]}


def closed_forms(theta, n, p):
    x, q, t = np.arange(120), 1 - p, 1 / (2 * n * p)
    mass = np.convolve(stats.poisson.pmf(x, theta), stats.binom.pmf(x, n, p))[:60]
    x = x[:60]
    by_theta = np.r_[0, mass[:-1]] / mass - 1
    scores = np.array([by_theta, (x - theta - n * p - theta * by_theta) / (p * q)])
    (i11, i12), (_, i22) = scores * mass @ scores.T
    g22, g23 = theta + n * p * q, theta + n * p * q * (1 - 2 * p)
    g33 = theta + 2 * g22**2 + n * p * q * (1 - 6 * p * q)
    return [
        i22 / (i11 * i22 - i12**2),
        1 / i11 + (i12 / i11) ** 2 * t**2 * (g22 - 2 * g23 + g33),
        (1 - n * t) ** 2 * g22 + 2 * n * t * (1 - n * t) * g23 + (n * t) ** 2 * g33,
    ]


@pytest.mark.parametrize(("theta", "n", "p"), [(0.1, 5, 0.8), (0.5, 1, 0.5), (3, 10, 0.3), (10, 5, 0.9)])
def test_signal_plus_noise(theta, n, p):
    model, estimators = signal_plus_noise(n)
    table = th.efficiency(model, {"theta": theta, "p": p}, estimators)
    assert list(table) == ["mle", "pmle", "moments"]
    np.testing.assert_allclose(table.loc["theta"], closed_forms(theta, n, p), rtol=1e-9)


def test_gamma_by_quadrature_and_a_parameter_that_an_estimator_lacks():
    a = 2.5
    estimators = {"moments": "a := mean(x)**2 / var(x)"}
    table = th.efficiency("x ~ Gamma(a, rate=b)", {"a": a, "b": 1e6}, estimators)
    np.testing.assert_allclose(
        table.loc["a"], [a / (a * special.polygamma(1, a) - 1), 2 * a * (a + 1)], rtol=1e-8
    )
    assert np.isnan(table.loc["b", "moments"])


def test_covariates_and_estimators_under_a_wrong_law():
    x, z = np.linspace(0, 1, 7), np.linspace(0, 1, 7) ** 2

    def squares(y, x, a, b):
        return -((y - a - b * x) ** 2)

    estimators = {
        "normal": "y ~ Normal(a + b*x, s)",
        "function": squares,
        "instrument": "e = y - a - b*x; mean(e) == 0; mean(z*e) == 0",
    }
    table = th.efficiency("y ~ Poisson(a + b*x)", {"a": 1, "b": 4}, estimators, {"x": x, "z": z})
    design, mean = np.column_stack([np.ones(7), x]), 1 + 4 * x
    for name, weights in zip(table, [design.T / mean, design.T, design.T, np.array([np.ones(7), z])]):
        influence = np.linalg.solve(weights @ design, weights)
        np.testing.assert_allclose(table.loc[["a", "b"], name], 7 * influence**2 @ mean, rtol=1e-7)


def test_a_kinked_law_and_a_transformed_outcome():
    table = th.efficiency("log(x) ~ Laplace(m, s)", {"m": 1, "s": 0.1}, {"mean": "m := mean(log(x))"})
    np.testing.assert_allclose(table.loc["m"], [0.01, 0.02], rtol=1e-7)


@pytest.mark.parametrize(("df", "variance"), [(1, np.inf), (2, np.inf), (2.5, 5)])
def test_heavy_tails_can_make_a_variance_infinite(df, variance):
    table = th.efficiency(f"x ~ StudentT({df}, m, 1)", {"m": 0}, {"mean": "m := mean(x)"})
    np.testing.assert_allclose(table.loc["m"], [(df + 3) / (df + 1), variance], rtol=1e-7)


def test_an_outcome_that_only_some_rows_have():
    table = th.efficiency("d ~ Bernoulli(p); y ~ Poisson(m) if d == 1", {"p": 0.25, "m": 3})
    np.testing.assert_allclose(table["mle"], [0.25 * 0.75, 3 / 0.25], rtol=1e-9)


def test_margins_first_lose_nothing_under_a_normal_copula():
    stages = [
        "x ~ Normal(m, s); y ~ Normal(k, t)",
        "(cdf(Normal(m, s), x), cdf(Normal(k, t), y)) ~ GaussianCopula(r)",
    ]
    table = th.efficiency(stages, {"m": 0, "s": 1, "k": 1, "t": 2, "r": 0.5}, {"margins": stages})
    np.testing.assert_allclose(table.loc["r"], (1 - 0.5**2) ** 2, rtol=1e-7)


def test_a_map_is_tidy_and_ordered():
    model, estimators = signal_plus_noise(5)
    found = th.efficiency_map(model, {"theta": [0.1, 1], "p": np.array([0.4, 0.6, 0.8])}, estimators)
    assert found.axes == ("theta", "p")
    signal = found.table.query("parameter == 'theta'")
    ratios = signal.pivot(index=["theta", "p"], columns="estimator", values="efficiency")
    assert len(ratios) == 6 and ((ratios.moments < ratios.pmle) & (ratios.pmle < ratios.mle)).all()
    mle, pmle, _ = closed_forms(0.1, 5, 0.8)
    assert ratios.pmle[0.1, 0.8] == pytest.approx(mle / pmle)


@pytest.mark.parametrize(
    ("model", "params", "estimator", "reason"),
    [
        ("x ~ Gamma(a, rate=2)", {"a": 2}, "a := mean(x)", "not consistent"),
        ("x ~ Gamma(a, rate=2)", {"a": 2}, "x ~ Normal(a, 1)", "not consistent"),
        ("x ~ Normal(m, 1)", {"m": 0}, "m := median(x)", "quantile"),
        ("x ~ Normal(m, 1)", {"m": 0}, "x ~ Laplace(m, 1)", "kink"),
        ("x ~ Normal(m, 1)", {"m": 0}, "p := mean(x > 1)", "jump"),
        ("x ~ Uniform(0, t)", {"t": 1}, None, "support"),
        ("x ~ Normal(m, s)", {"m": 0}, None, "no value for 's'"),
        ("x ~ Normal(m, s)", {"m": 0, "s": -1}, None, "s = -1"),
    ],
)
def test_what_has_no_such_variance_is_refused(model, params, estimator, reason):
    with pytest.raises(th.ModelError, match=reason):
        th.efficiency(model, params, estimator and {"other": estimator})


@pytest.mark.parametrize(("df", "variance"), [(4, np.inf), (4.1, 15.5), (4.2, 8)])
def test_a_slowly_converging_variance_is_not_taken_for_an_infinite_one(df, variance):
    moments = {"moments": f"s := sqrt(mean(x^2) * {(df - 2) / df})"}
    table = th.efficiency(f"x ~ StudentT({df}, 0, s)", {"s": 1}, moments)
    assert table.loc["s", "moments"] == pytest.approx(variance, rel=1e-5)
