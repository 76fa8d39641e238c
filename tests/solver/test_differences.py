import numpy as np
import pytest
from scipy import special, stats

from thetahat.errors import ModelError
from thetahat.solver.differences import Differences

INF = np.inf


def counted(rows, low, high, weights=None):
    low, high, calls = np.array(low, float), np.array(high, float), []

    def watched(point):
        assert (point >= low).all() and (point <= high).all()
        calls.append(point)
        return rows(point)

    return Differences(watched, weights, low, high), calls


def assert_close(found, gradient, hessian, tolerance=1.0):
    """The gradient is judged in standard errors, and the Hessian in every direction."""
    root = np.linalg.inv(np.linalg.cholesky(-hessian))
    assert np.abs(root @ (found[1] - gradient)).max() < 1e-7 * tolerance
    assert np.abs(root @ (found[2] - hessian) @ root.T).max() < 1e-6 * tolerance


@pytest.mark.parametrize("n", [3, 100, 20_000])
@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (0, 1e-9), (5e9, 1e9), (1e9, 1)])
@pytest.mark.parametrize("declared", [False, True])
def test_a_normal_likelihood_in_any_units(n, centre, unit, declared):
    y = centre + unit * np.random.default_rng(n).normal(size=n)
    m, s = y.mean() + 0.01 * unit / n, y.std() * (1 + 0.01 / n)
    z = (y - m) / s
    rows = lambda p: -0.5 * ((y - p[0]) / p[1]) ** 2 - np.log(p[1])  # noqa: E731
    differences, calls = counted(rows, [-INF, 0 if declared else -INF], [INF, INF])
    scores = np.column_stack([z, z * z - 1]) / s
    hessian = -np.array([[n, 2 * z.sum()], [2 * z.sum(), (3 * z * z - 1).sum()]]) / s**2
    assert_close(differences(np.array([m, s])), scores.sum(0), hessian)
    calls.clear()
    differences(np.array([m, s]))
    assert len(calls) <= 17  # 13 for the derivatives, and perhaps one longer step is tried
    np.testing.assert_allclose(differences.row_gradients(np.array([m, s])) * s, scores * s, atol=1e-6)


@pytest.mark.parametrize("shape", [1e-3, 1, 1e4])
def test_a_weighted_gamma_likelihood(shape):
    rng = np.random.default_rng(1)
    logs = stats.loggamma.rvs(shape, size=200, random_state=rng)
    y, w = np.exp(logs), rng.integers(0, 4, 200).astype(float)
    rate, n = shape / np.average(y, weights=w), w.sum()

    def rows(p):
        return np.where(
            w > 0, p[0] * np.log(p[1]) + (p[0] - 1) * logs - p[1] * y - special.gammaln(p[0]), np.nan
        )

    gradient = np.array([n * (np.log(rate) - special.digamma(shape)) + w @ logs, 0])
    hessian = n * np.array([[-special.polygamma(1, shape), 1 / rate], [1 / rate, -shape / rate**2]])
    found = counted(rows, [0, 0], [INF, INF], w)[0](np.array([shape, rate]))
    # At the extreme shapes the rows are made of terms of 1e3 to 1e5, whose rounding costs most of a digit.
    assert_close(found, gradient, hessian, tolerance=1 if shape == 1 else 5)


@pytest.mark.parametrize("total", [False, True])
def test_extreme_correlation(total):
    rng = np.random.default_rng(2)
    year = rng.uniform(1990, 2020, 300)
    X = np.column_stack([np.ones(300), year, year**2 / 1000])
    beta = np.array([-4020.0, 4.01, -1.0])
    p = special.expit(X @ beta)
    y = rng.random(300) < p

    def rows(b):
        values = special.log_expit(np.where(y, 1, -1) * (X @ b))
        return values.sum() if total else values

    value, gradient, hessian = counted(rows, [-INF] * 3, [INF] * 3)[0](beta)
    r = np.linalg.inv(np.linalg.qr(X * np.sqrt(p * (1 - p))[:, None], mode="r"))
    assert value == pytest.approx(np.sum(rows(beta)))
    assert np.abs(r.T @ (gradient - X.T @ (y - p))).max() < 1e-7
    # A Hessian of condition 1e11 keeps only about five digits of its inverse in floats.
    np.testing.assert_allclose(np.diag(np.linalg.inv(-hessian)), (r * r).sum(1), rtol=1e-4)


@pytest.mark.parametrize("w", [0, 1e-12, 1e-4, 1])
@pytest.mark.parametrize("declared", [False, True])
def test_derivatives_at_and_near_an_end(w, declared):
    a, b = np.random.default_rng(3).uniform(0.5, 2, (2, 50))

    def rows(p):
        if not 0 <= p[0] <= 1:
            raise ValueError("out of range")
        return np.log(p[0] * a + (1 - p[0]) * b + p[1]) - 20 * p[1] ** 2

    ends = ([0, 0], [1, INF]) if declared else ([-INF, -INF], [INF, INF])
    slopes = np.column_stack([a - b, np.ones(50)]) / (w * a + (1 - w) * b)[:, None]
    hessian = -slopes.T @ slopes - np.diag([0, 2000])
    assert_close(counted(rows, *ends)[0](np.array([w, 0.0])), slopes.sum(0), hessian)


@pytest.mark.parametrize(
    "mean", [lambda p: p[0] + p[1], lambda p: p[0] * p[1], lambda p: 2 * p[0] + 0 * p[1]]
)
def test_a_flat_direction_stays_flat(mean):
    y = np.random.default_rng(4).normal(size=100)
    y += 4 - y.mean()
    differences, _ = counted(lambda p: -0.5 * (y - mean(p)) ** 2, [-INF] * 2, [INF] * 2)
    for _ in range(5):
        flat, steep = np.sort(np.abs(np.linalg.eigvalsh(differences(np.array([2.0, 2.0]))[2])))
        assert flat < 1e-9 * steep
        assert steep == pytest.approx(100 * sum((mean(2 + e) - 4) ** 2 for e in np.eye(2)), rel=1e-6)


def test_noise_in_the_function_leads_to_long_steps():
    rng = np.random.default_rng(5)
    y = rng.normal(size=100)
    differences, _ = counted(lambda p: -0.5 * (y - p[0]) ** 2 + 1e-7 * rng.normal(size=100), [-INF], [INF])
    assert differences(np.array([y.mean()]))[2][0, 0] == pytest.approx(-100, rel=1e-3)


def test_newton_steps_from_far_away_reach_the_maximum():
    x = np.linspace(0, 1e4, 60)
    y = np.random.default_rng(6).poisson(np.exp(1 + 2e-4 * x))
    X = np.column_stack([np.ones(60), x])
    differences, _ = counted(lambda b: y * (X @ b) - np.exp(X @ b), [-INF] * 2, [INF] * 2)
    point = np.array([10.0, 2e-3])
    for _ in range(40):
        found = differences(point)
        point = point - np.linalg.solve(found[2], found[1])
    mean = np.exp(X @ point)
    assert_close((0, np.zeros(2), found[2]), X.T @ (y - mean), -(X.T * mean) @ X)


def test_outside_the_domain_there_is_no_value_but_model_errors_pass():
    differences, _ = counted(lambda p: np.log(p), [-INF], [INF])
    value, gradient, hessian = differences(np.array([-1.0]))
    assert value == differences.value(np.array([-1.0])) == -INF
    assert np.isnan(gradient).all() and np.isnan(hessian).all()

    def refuses(point):
        raise ModelError("no")

    with pytest.raises(ModelError):
        counted(refuses, [-INF], [INF])[0](np.ones(1))
