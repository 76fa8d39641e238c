"""Calls and their errors, guards, the facts that laws declare, and families that users add."""

import numpy as np
import pytest
from families import build
from scipy import stats

from thetahat import distributions
from thetahat.distributions import Family, argument, registry
from thetahat.errors import ModelError
from thetahat.graph import CONSTANT, PARAMETER, column, constant, evaluate, ops, parameter, postorder

X, Y = column("x"), column("y")
A = parameter("a")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Gamma(a, b)", r"needs a name.*rate=.*scale=.*mean="),
        ("Exponential(a)", r"needs a name.*rate=.*scale="),
        ("NegativeBinomial(a, b)", r"needs a name.*mean=\.\.\., size="),
        ("Truncated(Poisson(a), 1)", r"needs a name.*low="),
        ("Normal(a)", r"cannot take 1 argument\. Write Normal\(mean, sd\)"),
        ("Poisson(a, b)", "cannot take 2 arguments"),
        ("Normal(a, sigma=b)", "has no argument 'sigma'"),
        ("Normal(a, mean=b)", "cannot take these arguments together"),
        ("Beta(a, precision=b)", "cannot take these arguments together"),
        ("Normal(a, 0)", "Normal's sd must be > 0, but it is 0"),
        ("Normal(1e999, 1)", "must be finite"),
        ("Bernoulli(1.5)", "must be >= 0 and <= 1"),
        ("Binomial(2.5, a)", "whole number"),
        ("Geometric(a, start=b)", "cannot be estimated"),
        ("Uniform(3, 2)", "high - low must be > 0"),
        ("Normal([a], 1)", "must be a number"),
        ("Normal('a', 1)", "the text 'a'"),
        ("Categorical(logits=[a])", "at least 2"),
        ("OrderedLogit(a, b)", "must be a list"),
        ("OrderedLogit(a, [1, 0])", "cutpoint 1 to cutpoint 2"),
        ("Shifted(a, 1)", "must be a distribution"),
        ("Shifted(Poisson(a), 0.5)", "whole number"),
        ("Truncated(Normal(a, 1), low=2, high=1)", "high - low"),
        ("Truncated(Gamma(a, rate=1), high=0)", "no possible value"),
        ("Truncated(Poisson(a), low=1.2, high=1.7)", "no possible value"),
        ("Truncated(Censored(Poisson(a), left=1), low=1)", "outermost"),
        ("Censored(Normal(a, 1), right=5)", "a condition"),
        ("Censored(Normal(a, 1), left=0)", "not a limit.*left=y <= 0"),
        ("Mixture([Normal(a, 1), GaussianCopula(b)], [w, 1 - w])", "same number of outcomes"),
        ("Censored(Normal(a, 1))", r"left=\.\.\."),
        ("Mixture([Normal(a, 1), Normal(b, 1)], [w])", "one weight for each"),
        ("Mixture([Normal(a, 1), Normal(b, 1)], [w, v])", "sum to 1"),
        ("Mixture([Normal(a, 1), Normal(b, 1)], [0.5, 0.4])", "sum to 1"),
        ("Mixture([Normal(a, 1), Poisson(b)], [w, 1 - w])", "all discrete or all continuous"),
        ("Hurdle(Poisson(a), 2)", "p_zero must be"),
    ],
)
def test_wrong_calls_are_explained(text, message):
    with pytest.raises(ModelError, match=message):
        build(text)


@pytest.mark.parametrize(
    ("text", "a", "y"),
    [
        ("Poisson(a * x)", -1, 0),
        ("Bernoulli(a * x)", 1.5, 1),
        ("Bernoulli(exp(a * x))", 1, 1),
        ("Binomial(2, a * x)", -0.5, 0),
        ("Normal(0, a * x)", -1, 0),
        ("NegativeBinomial(mean=1, size=a * x)", -3, 0),
        ("Uniform(0, a)", 1, 2),
        ("GEV(0, 1, a)", -1, 2),
        ("Shifted(Exponential(rate=1), a)", 3, 2),
        ("Truncated(Normal(0, 1), low=a)", 3, 2),
        ("OrderedLogit(0, [1, a])", 0.5, 0),
        ("ZeroInflated(Poisson(1), a * x)", -0.1, 1),
        ("Hurdle(Poisson(a * x), 0.5)", -1, 0),
        ("Mixture([Poisson(1), Poisson(2)], [a * x, 1 - a * x])", 1.1, 1),
    ],
)
def test_impossible_parameters_never_give_a_likelihood(text, a, y):
    (value,) = evaluate([build(text, x=X).loglik(Y)], {A: a, X: 1, Y: y})
    assert not value > -np.inf


@pytest.mark.parametrize(
    "text",
    [
        "Normal(a * x, s)",
        "Poisson(exp(a * x))",
        "Binomial(x, logistic(a * x))",
        "Binomial(5, 1 - exp(-exp(a * x)))",
        "Gamma(k, mean=exp(a * x))",
    ],
)
def test_idle_guards_are_left_out(text):
    nodes = postorder([build(text, x=X).loglik(Y)])
    assert not any(node.op is CONSTANT and np.isnan(node.payload) for node in nodes)


@pytest.mark.parametrize(
    ("text", "x", "y", "needs"),
    [
        ("Poisson(a)", 1, 2.5, "Poisson needs whole numbers >= 0"),
        ("Gamma(a, rate=1)", 1, 0, "Gamma needs values > 0"),
        ("Binomial(x, a)", 3, 4, "Binomial needs whole numbers >= 0 and <= its n"),
        ("Binomial(x, a)", 3.5, 1, "Binomial's n must be a whole number"),
        ("Normal(a, x)", 0, 1, "Normal's sd must be > 0"),
        ("Pareto(a, b)", 1, -1, "Pareto needs values > 0"),
        ("Truncated(Poisson(a), low=1)", 1, 0, "Truncated needs values >= 1"),
        ("Shifted(Poisson(a), 10)", 1, 9, "Poisson needs whole numbers >= 0 once 10 is subtracted"),
        ("Mixture([Poisson(a), Poisson(b)], [x, 0.5])", 0.4, 1, "Mixture's weights must sum to 1"),
    ],
)
def test_checks_name_what_the_data_break(text, x, y, needs):
    checks = build(text, x=X).checks(Y)
    assert [check.needs for check in checks if not evaluate([check.holds], {X: x, Y: y})[0]] == [needs]


def link_of(expr):
    if not any(symbol.op is PARAMETER for symbol in expr.symbols):
        return "known"
    links = {"parameter": "scalar", "multiply": "identity", "exp": "exp", "logistic": "logistic"}
    return links.get(expr.op.name, "other")


@pytest.mark.parametrize(
    ("text", "single"),
    [
        ("Normal(a * x, s)", True),
        ("Normal(a * x, a)", False),
        ("Normal(a * x, exp(b * x))", False),
        ("Normal(exp(a * x), s)", False),
        ("Cauchy(a, 1)", False),
        ("Bernoulli(logistic(a * x))", True),
        ("NegativeBinomial(mean=exp(a * x), size=k)", True),
        ("Censored(Weibull(k, exp(a * x)), right=x)", True),
        ("Censored(Truncated(Weibull(k, s), low=1), right=x)", False),
        ("Truncated(Poisson(exp(a * x)), low=1)", True),
        ("Truncated(Logistic(a, s), low=1)", False),
        ("Hurdle(Poisson(exp(a * x)), p)", True),
        ("Hurdle(Poisson(exp(a * x)), logistic(a * x))", False),
        ("ZeroInflated(Poisson(a), p)", False),
        ("Shifted(Weibull(k, s), 3)", True),
        ("Shifted(Weibull(k, s), t)", False),
        ("OrderedProbit(a * x, [c, d])", True),
    ],
)
def test_single_peak(text, single):
    assert build(text, x=X).single_peak(link_of) is single


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("Weibull(a, 1)", []),
        ("Uniform(0, a)", [(2, 1, True, False)]),
        ("GPD(0, 1, -a)", [(0.5, 0.5, True, True)]),
        ("Shifted(Exponential(rate=1), a)", [(2, 1, False, False)]),
        ("Shifted(Gamma(a, rate=1), a + 1)", [(3, 2, False, True)]),
        ("Shifted(Weibull(3, 1), a)", [(2, 3, False, False)]),
        ("Censored(Shifted(LogNormal(0, a), a), right=x)", [(2, np.inf, False, True)]),
        ("Truncated(Normal(0, 1), low=0, high=a)", [(2, 1, True, False)]),
    ],
)
def test_edges(text, edges):
    found = build(text, x=X).edges()
    assert [(*evaluate([e.end, e.power], {A: 2}), e.upper, e.spike) for e in found] == edges


def test_contrasts_and_cells():
    values = {A: 2, Y: np.arange(3)}
    contrasts = evaluate(build("Categorical(logits=[0, a, 5])").contrasts(Y), values)
    assert np.array(contrasts).tolist() == [[0, 2, 5], [-2, 0, 3], [-5, -3, 0]]
    assert np.array(evaluate(build("OrderedLogit(a, [0, 5])").contrasts(Y), values)).tolist() == [
        [-2, 3, 1],
        [1, 2, -3],
    ]
    assert np.exp(evaluate(build("Binomial(10, 0.3)").cells(), {})) == pytest.approx([7, 3])


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_classes", dict(registry._classes))


@pytest.mark.usefixtures("own_registry")
@pytest.mark.parametrize("sigma", [1e-6, 2, 1e9])
def test_a_density_alone_makes_a_whole_family(sigma):
    before = distributions.version()

    class Rayleigh(Family):
        sigma = argument(low=0)
        lowest = 0

        def log_density(self, y):
            return ops.log(y) - 2 * ops.log(self.sigma) - 0.5 * (y / self.sigma) ** 2

    assert distributions.lookup("Rayleigh") is Rayleigh
    assert distributions.version() != before
    law, reference, y = Rayleigh(A), stats.rayleigh(scale=sigma), sigma * np.array([1e-5, 1, 2, 12])
    lower, upper, mean = evaluate([law.logcdf(Y), law.logsf(Y), law.mean()], {A: sigma, Y: y})
    assert lower == pytest.approx(reference.logcdf(y), rel=1e-10, abs=0)
    assert upper == pytest.approx(reference.logsf(y), rel=1e-10, abs=0)
    assert mean == pytest.approx(reference.mean(), rel=1e-10, abs=0)
    assert law.quantile(np.array(0.3), {A: sigma}) == pytest.approx(reference.ppf(0.3), rel=1e-10, abs=0)


@pytest.mark.usefixtures("own_registry")
def test_a_narrow_density_far_from_zero_is_found():
    class Sech(Family):
        loc = argument()

        def log_density(self, y):
            return -ops.logaddexp(y - self.loc, self.loc - y) - np.log(np.pi / 2)

    law = Sech(constant(-5e4))
    lower, mean = evaluate([law.logcdf(Y), law.mean()], {Y: -5e4 + 1})
    assert [lower, mean] == pytest.approx([stats.hypsecant.logcdf(1), -5e4], rel=1e-10)


@pytest.mark.usefixtures("own_registry")
def test_a_mass_function_alone_makes_a_whole_family():
    class LogSeries(Family):
        p = argument(0, 1)
        discrete, lowest = True, 1

        def log_density(self, y):
            return y * ops.log(self.p) - ops.log(y) - ops.log(-ops.log1p(-self.p))

    law, reference = LogSeries(constant(0.6)), stats.logser(0.6)
    upper, mean = evaluate([law.logsf(Y), law.mean()], {Y: np.array([1, 5, 200])})
    assert np.exp(upper) == pytest.approx(
        [reference.pmf(np.arange(k, 999)).sum() for k in (2, 6, 201)], rel=1e-11, abs=0
    )
    assert mean == pytest.approx(reference.mean(), rel=1e-12)
    assert law.draw(np.random.default_rng(0), {}, (2000,))[0].mean() == pytest.approx(mean, abs=0.1)


@pytest.mark.usefixtures("own_registry")
def test_wrong_declarations_are_explained():
    with pytest.raises(ModelError, match="needs a method log_density"):
        type("Bare", (Family,), {})
    with pytest.raises(ModelError, match=r'argument\(name="mean"\)'):
        type("Clash", (Family,), {"mean": argument()})
