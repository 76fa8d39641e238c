"""One suite for every family, and for samples of the ways in which combinators nest."""

import pickle

import numpy as np
import pytest
from families import CASES, FAMILIES, log_density
from scipy import stats

from thetahat import distributions
from thetahat.distributions.facts import Evidence
from thetahat.graph import column, evaluate, gradient, hessian

Y = column("y")
LEVELS = np.array([1e-9, 1e-4, 0.03, 0.31, 0.52, 0.77, 0.98, 1 - 1e-4, 1 - 1e-9])


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case.text)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def law(case):
    return case.law


@pytest.fixture(scope="module")
def points(case, law):
    return law.quantile(LEVELS, case.values)


@pytest.fixture(scope="module")
def draws(case, law):
    return law.draw(np.random.default_rng(1), case.values, (1500,))[0]


def at(expr, case, y, moved=()):
    return evaluate([expr], {**case.values, **dict(moved), Y: y})[0] + np.zeros(np.shape(y))


def test_every_family_has_a_case():
    families = {
        name
        for name in distributions.__all__
        if isinstance(kind := getattr(distributions, name), type) and issubclass(kind, distributions.Family)
    }
    assert families - {"Family"} == {case.law.name for case in FAMILIES}


def test_density_and_tails_agree_with_scipy(case, law, points):
    reference = case.reference()
    assert at(law.logpdf(Y), case, points) == pytest.approx(
        log_density(reference, points), rel=1e-10, abs=1e-12
    )
    assert at(law.loglik(Y), case, points) == pytest.approx(at(law.logpdf(Y), case, points), rel=1e-14)
    # Some of SciPy's tails are complements, good only to the absolute tolerance; test_limits goes further.
    assert np.exp(at(law.logcdf(Y), case, points)) == pytest.approx(
        reference.cdf(points), rel=1e-9, abs=2e-15
    )
    assert np.exp(at(law.logsf(Y), case, points)) == pytest.approx(reference.sf(points), rel=1e-9, abs=2e-15)


def test_nothing_lies_outside_the_support(case, law):
    low, high = evaluate(law.support(), case.values)
    under, over = np.array([-np.inf, low - 1.5]), np.array([np.inf, high + 1.5])
    if law.angles():
        under, over = under[:1], over[:1]
    assert np.all(at(law.logpdf(Y), case, np.r_[under, over]) == -np.inf)
    assert np.all(at(law.logcdf(Y), case, under) == -np.inf)
    assert np.all(at(law.logsf(Y), case, over) == -np.inf)
    assert at(law.logsf(Y), case, under) == pytest.approx(0, abs=1e-14)
    assert at(law.logcdf(Y), case, over) == pytest.approx(0, abs=1e-14)
    assert np.isnan(at(law.logpdf(Y), case, np.nan))
    if law.discrete:
        assert at(law.logpdf(Y), case, low + 0.5) == -np.inf


def test_total_mass_is_one_and_the_mean_matches(case, law, points):
    if law.discrete:
        y = np.arange(points[0], 2 * points[-1] + 1)
        weights = np.ones(len(y))
    else:
        # Gauss-Legendre panels between quantiles, and at the points where some density jumps or bends.
        tail = np.geomspace(1e-13, 0.5, 28)
        cuts = np.r_[law.quantile(np.r_[tail, 1 - tail], case.values), np.arange(-2, 9)]
        cuts = np.unique(np.clip(cuts, cuts[0], cuts[28]))
        nodes, unit = np.polynomial.legendre.leggauss(24)
        half = np.diff(cuts)[:, None] / 2
        y, weights = cuts[:-1, None] + half * (1 + nodes), half * unit
    mass = weights * np.exp(at(law.logpdf(Y), case, y))
    assert mass.sum() == pytest.approx(1, abs=2e-9)
    mean = at(law.mean(), case, 0.0)
    if law.name == "Cauchy":
        assert np.isnan(mean)
    elif law.angles():
        assert mean == pytest.approx(np.angle(np.sum(mass * np.exp(1j * y))))
    else:
        assert mean == pytest.approx(np.sum(mass * y), rel=1e-7, abs=1e-7)


def test_quantile_inverts_the_tails(case, law, points):
    below = points - 1 if law.discrete else points - 1e-9 * np.abs(points)
    above = points if law.discrete else points + 1e-9 * np.abs(points)
    lower = LEVELS <= 0.5
    for y, sign in ((below, -1), (above, 1)):
        gap = np.where(
            lower, at(law.logcdf(Y), case, y) - np.log(LEVELS), np.log1p(-LEVELS) - at(law.logsf(Y), case, y)
        )
        assert np.all(sign * gap >= -1e-12)
    ends = law.quantile(np.array([0, 1, 1.5]), case.values)
    np.testing.assert_array_equal(ends, [*evaluate(law.support(), case.values), np.nan])


@pytest.mark.parametrize("formula", ["loglik", "logcdf", "logsf"])
def test_derivatives_match_differences(case, law, points, formula):
    y = points[2:-2]
    expr, symbols = getattr(law, formula)(Y), list(case.values)
    first = gradient(expr, symbols)
    second = hessian(first, symbols)
    step = 1e-6
    # One evaluation: the centre, and then each parameter moved up and down.
    moves = np.r_[np.zeros((1, len(symbols))), np.eye(len(symbols)), -np.eye(len(symbols))] * step
    values = {symbol: case.values[symbol] + moves[:, [k]] for k, symbol in enumerate(symbols)} | {Y: y}
    results = evaluate([expr, *first, *second.values()], values)
    value, *rest = (result + np.zeros((len(moves), len(y))) for result in results)
    finite = np.isfinite(value[0])

    def slope(rows, k):
        return (rows[1 + k, finite] - rows[1 + len(symbols) + k, finite]) / (2 * step)

    exact = dict(zip(second, rest[len(symbols) :]))
    for j in range(len(symbols)):
        assert rest[j][0, finite] == pytest.approx(slope(value, j), rel=1e-6, abs=1e-7)
        for i in range(j + 1):
            curvature = exact[i, j][0, finite] if (i, j) in exact else np.zeros(finite.sum())
            assert curvature == pytest.approx(slope(rest[i], j), rel=1e-6, abs=1e-7)


def test_draws_follow_the_law(case, law, draws):
    reference = case.reference()
    u = reference.cdf(draws)
    if law.discrete:
        u = u - np.random.default_rng(2).random(len(draws)) * np.exp(reference.logpmf(draws))
    assert stats.kstest(u, "uniform").pvalue > 1e-3
    assert all(np.all(at(check.holds, case, draws) == 1) for check in law.checks(Y))


def guessed(case, law, y, weights, vary):
    """Return each parameter's guess in each view, solving for it where it stands under a link."""
    known = lambda expr: None if expr.symbols else evaluate([expr], {})[0]  # noqa: E731
    evidence = Evidence((y + 0 * weights,), weights, known, vary, np.random.default_rng(3))
    inverse = {"parameter": lambda x: x, "exp": np.log, "normcdf": stats.norm.ppf}
    found = {}
    for target in law.guess(evidence):
        assert target.value.shape == (len(weights), 1)
        if target.expr.op.name in inverse:
            (symbol,) = target.expr.symbols
            found[symbol] = inverse[target.expr.op.name](target.value)
    assert found.keys() == case.values.keys()
    return found


def test_guesses_give_a_finite_likelihood(case, law, draws):
    y = draws[:200]
    weights = np.ones((30, 200))
    weights[1:] = np.random.default_rng(4).random((29, 200)).argsort(axis=1) < np.arange(29)[:, None] % 5 + 1
    start = guessed(case, law, y, weights, vary=np.arange(30) > 0)
    rows = at(law.logpdf(Y), case, y + 0 * weights, start.items())
    assert np.isfinite(rows[weights > 0]).all()
    assert not np.isnan(rows).any()
    # The first view loses little to the truth. A truncated law starts as if it were whole, so loses more.
    assert rows[0].mean() > at(law.logpdf(Y), case, y).mean() - (1 if law.name == "Truncated" else 0.5)


@pytest.mark.parametrize("count", [1, 5])
def test_guesses_survive_constant_data(case, law, points, count):
    for value in points[[0, 4]]:
        y = np.full(count, value)
        start = guessed(case, law, y, np.ones((2, count)), vary=np.array([False, True]))
        assert np.isfinite(at(law.logpdf(Y), case, np.tile(y, (2, 1)), start.items())).all()


def test_laws_pickle(case, law, points):
    copy = pickle.loads(pickle.dumps(law))
    np.testing.assert_array_equal(at(copy.loglik(Y), case, points), at(law.loglik(Y), case, points))
