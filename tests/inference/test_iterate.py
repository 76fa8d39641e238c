import numpy as np
import pytest
from scipy import special, stats

import thetahat as th

rng = np.random.default_rng(7)
COUNTS = rng.poisson(2, 3000) + rng.binomial(10, 0.7, 3000)
SIGNAL = ["p := sqrt((mean(x) - var(x)) / 10)", "x ~ Sum(Poisson(theta), Binomial(10, p))"]
X = rng.normal(1, 2, 300)
DATA = {"x": X, "y": 0.5 * X + rng.normal(size=300)}


def test_sweeps_climb_to_the_full_mle_at_the_stated_rate():
    staged, full = th.fit(SIGNAL, COUNTS), th.fit(SIGNAL[1], COUNTS)
    found = staged.iterate()
    names = ["p", "theta"]
    np.testing.assert_allclose(found.params, full.params[names], rtol=1e-8)
    np.testing.assert_allclose(found.se, full.se[names], rtol=1e-6)
    assert found.reached and found.aic == pytest.approx(full.aic)

    path = found.path
    np.testing.assert_array_equal(path.loc[0, names], staged.params)
    assert (np.diff(path.loglik) > -1e-9).all()
    errors = path.theta - full.params["theta"]
    assert errors[16] / errors[15] == pytest.approx(found.rate, rel=1e-2)
    assert abs(found.one_step["theta"] - full.params["theta"]) < 0.1 * abs(errors[0])
    assert not staged.iterate(max_sweeps=2).reached


def test_margins_and_a_copula_make_the_bivariate_normal():
    copula = "(cdf(Normal(m1, s1), x), cdf(Normal(m2, s2), y)) ~ GaussianCopula(r)"
    full = th.fit("(x, y) ~ BivariateNormal(m1, m2, s1, s2, r)", DATA)
    for last in (copula, "(x, y) ~ BivariateNormal(m1, m2, s1, s2, r)"):
        found = th.fit(["x ~ Normal(m1, s1); y ~ Normal(m2, s2)", last], DATA).iterate()
        assert found.loglik == pytest.approx(full.loglik, rel=1e-10)
        np.testing.assert_allclose(found.se[full.se.index], full.se, rtol=1e-6)


def test_conditional_stages_multiply():
    stages = ["x ~ Normal(m, s)", "y ~ Normal(b*x + 2*m - 2, t)"]
    found = th.fit(stages, DATA, fixed={"t": 1}).iterate()
    assert found.reached
    assert found.loglik == pytest.approx(th.fit("\n".join(stages), DATA, fixed={"t": 1}).loglik, rel=1e-12)


def test_a_function_that_is_not_traced_iterates_too():
    def gamma(x, a, b: th.Positive):
        return stats.gamma.logpdf(x, a, scale=b)

    x = special.expit(X)
    found = th.fit(["a := mean(x)**2 / var(x)", gamma], {"x": x}).iterate(max_sweeps=3)
    assert found.params["a"] == pytest.approx(stats.gamma.fit(x, floc=0)[0], rel=1e-6)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("x ~ Normal(m, s)", "only one stage"),
        (["m := mean(x)", "s := sd(x)"], "no `~`"),
        (["u := ecdf(x); v := ecdf(y)", "(u, v) ~ GaussianCopula(r)"], "margin"),
        (["x ~ Normal(m, s)", "c := s / m"], "'c'"),
        (["m := mean(y)", "x ~ Normal(m, s)"], "'y'"),
        (["s := sd(x)", "x / s ~ Normal(m, 1)"], "left of"),
        (["x ~ Normal(a*y, s)", "y ~ Normal(b*x, s)"], "depend on each other"),
        (["x ~ Normal(m, s)", "x ~ Normal(m, t) if y > 0"], "twice"),
        (["x ~ Normal(m, s)", "loglik += -(x - m - d)**2"], "hand-written"),
    ],
)
def test_stages_that_define_no_joint_likelihood_are_refused(spec, reason):
    with pytest.raises(th.ModelError, match=reason):
        th.fit(spec, DATA).iterate()
