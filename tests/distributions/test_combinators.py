"""What each combinator means, on discrete and continuous laws."""

import numpy as np
import pytest
from families import FAMILIES, build, log_density
from scipy import stats

from thetahat.distributions import Censored, Interval, Truncated
from thetahat.distributions.facts import Evidence
from thetahat.errors import ModelError
from thetahat.graph import column, derivative, evaluate, parameter

Y, HIGH, LEFT, RIGHT = map(column, ("y", "high", "left", "right"))
NAN, INF = np.nan, np.inf


def value(expr, **symbols):
    kinds = {"y": Y, "high": HIGH, "left": LEFT, "right": RIGHT}
    return evaluate(
        [expr], {kinds[name] if name in kinds else parameter(name): x for name, x in symbols.items()}
    )[0]


def passes(law, *observed, **symbols):
    return np.logical_and.reduce(
        np.broadcast_arrays(*(value(c.holds, **symbols) for c in law.checks(*observed)))
    )


@pytest.mark.parametrize("case", FAMILIES, ids=lambda case: case.text)
def test_every_family_can_be_censored_binned_and_truncated(case):
    law, reference = case.law, case.reference()
    low, high = np.sort(law.draw(np.random.default_rng(5), case.values, (40,))[0])[[5, 37]]
    step = 1 if law.discrete else 0  # X >= y includes y itself
    exact = log_density(reference, high)

    rows = {"y": [high, low, high], "left": [0, 1, 0], "right": [0, 0, 1], **case.truth}
    censored = Censored(law, left=LEFT, right=RIGHT)
    expected = [exact, np.log(reference.cdf(low)), np.log(reference.sf(high - step))]
    assert value(censored.loglik(Y), **rows) == pytest.approx(expected, rel=1e-9)
    assert passes(censored, Y, **rows).all()

    rows = {"y": [high, low, NAN, low, -INF], "high": [high, high, low, NAN, INF], **case.truth}
    between = reference.cdf(high) - reference.cdf(low)
    expected = [exact, *np.log([between, reference.cdf(low), reference.sf(low), 1])]
    loglik = Interval(law).loglik(Y, HIGH)
    assert value(loglik, **rows) == pytest.approx(expected, rel=1e-9)
    assert passes(Interval(law), Y, HIGH, **rows).all()
    assert np.isfinite(value(derivative(loglik, next(iter(case.values))), **rows)).all()

    kept = reference.cdf(high) - reference.cdf(low - step)
    cut = Truncated(law, low=low, high=high)
    assert value(cut.loglik(Y), y=high, **case.truth) == pytest.approx(exact - np.log(kept), rel=1e-9)


def test_censoring_around_truncation_is_late_entry():
    law = build("Censored(Truncated(Weibull(2, 3), low=high), right=right)", high=HIGH, right=RIGHT)
    rows = {"y": np.array([2.0, 2.0, 0.5]), "high": 1, "right": [0, 1, 1]}
    assert value(law.loglik(Y), **rows)[:2] == pytest.approx([np.log(4 / 9) - 3 / 9, -3 / 9])
    assert passes(law, Y, **rows).tolist() == [True, True, False]


def test_censoring_checks_each_row_by_its_kind():
    law = build("Censored(Weibull(k, s), left=left, right=right)", left=LEFT, right=RIGHT)
    rows = {"y": [0, 0, 0, 1, 1], "left": [0, 1, 0, 1, 0], "right": [0, 0, 1, 1, 2]}
    assert passes(law, Y, **rows).tolist() == [False, False, True, False, False]


def test_interval_checks():
    rows = {"y": [2, 2.2, -3, INF, 1.5, 2], "high": [1, 2.7, -1, INF, 1.5, 2]}
    assert passes(build("Interval(Poisson(m))"), Y, HIGH, **rows).tolist() == [False] * 5 + [True]


def test_an_interval_of_angles_may_cross_the_cut():
    reference = stats.vonmises(2, 3)
    found = value(build("Interval(VonMises(3, 2))").loglik(Y, HIGH), y=[2.5, 4], high=[4, 6])
    assert np.exp(found) == pytest.approx(np.diff(reference.cdf([2.5, 4, 6])), rel=1e-10)


@pytest.mark.parametrize("text", ["Censored(Normal(0, 1), right=1)", "Interval(Normal(0, 1))"])
def test_a_censored_law_cannot_be_drawn_from(text):
    law = build(text)
    assert law.uncensored().name == "Normal"
    with pytest.raises(ModelError, match="does not say how rows come to be censored"):
        law.draw(np.random.default_rng(0), {}, (3,))


def test_zeros_added_to_a_continuous_law():
    law, gamma = build("ZeroInflated(Gamma(2, rate=1), 0.25)"), stats.gamma(2)
    assert np.exp(value(law.loglik(Y), y=[0, 1])) == pytest.approx([0.25, 0.75 * gamma.pdf(1)])
    assert np.exp(value(law.logcdf(Y), y=[-1, 0, 1])) == pytest.approx([0, 0.25, 0.25 + 0.75 * gamma.cdf(1)])
    assert law.quantile(np.array([0.1, 0.625]), {}) == pytest.approx([0, gamma.median()], abs=1e-14)
    assert value(Censored(law, right=1).loglik(Y), y=0) == pytest.approx(0, abs=1e-15)
    assert passes(law, Y, y=[-1, 0, 1]).tolist() == [False, True, True]


def test_a_hurdle_keeps_the_positive_part_of_a_normal():
    law = build("Hurdle(Normal(0, 1), 0.25)")
    assert np.exp(value(law.logpdf(Y), y=[-1, 0, 1])) == pytest.approx([0, 0.25, 1.5 * stats.norm.pdf(1)])
    assert value(law.mean()) == pytest.approx(0.75 * np.sqrt(2 / np.pi))


@pytest.mark.parametrize(
    ("text", "mean"),
    [
        ("Truncated(Normal(1000, 1), low=0)", 1000),
        ("Truncated(Normal(0, 1), low=40)", np.exp(stats.norm.logpdf(40) - stats.norm.logsf(40))),
        ("Truncated(Gamma(1e4, rate=1), high=1e6)", 1e4),
        ("Truncated(Pareto(1.1, 1), low=5)", 55),
        ("Truncated(Pareto(0.5, 1), low=5)", INF),
        ("Truncated(Pareto(0.5, 1), high=4)", 2),
        ("Truncated(Cauchy(0, 1), low=0, high=1)", 2 * np.log(2) / np.pi),
        ("Truncated(Poisson(1e7), low=1)", 1e7),
        ("Truncated(Poisson(1e-9), low=1)", 1 + 5e-10),
        ("Truncated(Geometric(0.01), low=2000)", 2099),
    ],
)
def test_truncated_means(text, mean):
    assert value(build(text).mean()) == pytest.approx(mean, rel=1e-10)


def test_draws_far_in_a_tail():
    (y,) = build("Truncated(Normal(0, 1), low=40)").draw(np.random.default_rng(0), {}, (500,))
    assert stats.kstest(y, stats.truncnorm(40, INF).cdf).pvalue > 1e-3


def test_arguments_that_differ_by_row_broadcast():
    law, mean = build("Hurdle(Poisson(y), 0.5)", y=Y), np.array([0.01, 1e3])
    (y,) = law.draw(np.random.default_rng(0), {Y: mean}, (400, 2))
    assert y.mean(axis=0) == pytest.approx(value(law.mean(), y=mean), rel=0.15)
    assert law.quantile(np.array([[0.25], [0.75]]), {Y: mean}).tolist() == [[0, 0], [1, 1000]]


def test_shares_are_posterior_probabilities_through_any_nesting():
    inner = "Mixture([Normal(0, 1), Normal(1, 1)], [0.5, 0.5])"
    law = build(f"Shifted(Mixture([{inner}, Exponential(rate=1)], [0.8, 0.2]), 1)")
    joint = np.array([0.4 * stats.norm.pdf(2), 0.4 * stats.norm.pdf(1), 0.2 * np.exp(-2)])
    assert [value(share, y=3) for share, _ in law.shares(Y)] == pytest.approx(joint / joint.sum())
    assert value(law.shares(Y)[2][0], y=0) == 0


def test_an_added_zero_takes_its_part_of_the_shares():
    law = build("ZeroInflated(Mixture([Bernoulli(0.5), Bernoulli(0.75)], [0.5, 0.5]), 0.5)")
    shares = np.array([value(share, y=[0, 1]) for share, _ in law.shares(Y)])
    assert shares == pytest.approx(np.array([[2 / 11, 0.4], [1 / 11, 0.6]]))


def targets(law, *y, weights=None, vary=False):
    y = [np.atleast_2d(np.asarray(part, dtype=float)) for part in y]
    weights = np.ones(y[0].shape) if weights is None else weights

    def known(expr):
        return None if expr.symbols else evaluate([expr], {})[0]

    evidence = Evidence(tuple(y), weights, known, np.full(len(weights), vary), np.random.default_rng(0))
    return {target.expr.name: target.value for target in law.guess(evidence)}


def test_a_mixture_starts_from_equal_quantiles_in_order():
    start = targets(build("Mixture([Normal(a, 1), Normal(b, 1)], [w, 1 - w])"), [9, 1, 11, 3])
    assert [start[name].item() for name in "abw"] == pytest.approx([2, 10, 0.5])


@pytest.mark.parametrize(
    "text", ["Shifted(Weibull(k, s), t)", "Pareto(k, t)", "Uniform(t, 99)", "Truncated(Normal(m, s), low=t)"]
)
def test_a_threshold_starts_under_rows_of_no_weight_too(text):
    y, weights = np.tile([1.0, 5, 6, 9], (20, 1)), np.tile([0.0, 1, 1, 1], (20, 1))
    start = targets(build(text), y, weights=weights, vary=True)["t"]
    assert np.all(start < 1)
    assert len(np.unique(start)) == 20


@pytest.mark.parametrize("inner", ["Weibull(k, s)", "NegativeBinomial(mean=s, size=k)", "Normal(s, k)"])
def test_open_intervals_give_a_start(inner):
    start = targets(build(f"Interval({inner})"), [0, NAN, 4, 2, NAN], [3, 2, INF, 2, NAN])
    assert 1 < start["s"].item() < 4
    assert 0 < start["k"].item() < 100
