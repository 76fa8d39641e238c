from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import thetahat as th
from thetahat.data import as_table
from thetahat.estimation.run import Settings
from thetahat.estimation.stages.sequence import estimate
from thetahat.graph import column
from thetahat.inference.covariance import covariance
from thetahat.language.binding import bind
from thetahat.language.reading import read_model
from thetahat.language.sample import Sample

SIGNAL = ["p := sqrt((mean(x) - var(x)) / 2)", "x ~ Sum(Poisson(theta), Binomial(2, p))"]


def bound(spec, data, **options):
    table = as_table(data)
    model = read_model(spec, table)
    return model, bind(model, table, **options)


def test_bad_replicates_neither_break_nor_touch_the_batch():
    rng = np.random.default_rng(0)
    x = (rng.poisson(0.5, (4, 200)) + rng.binomial(2, 0.8, (4, 200))).astype(float)
    x[1], x[2] = rng.geometric(0.2, 200), rng.integers(5, 7, 200)  # p is not real, and above 1
    model, _ = bound(SIGNAL, {"x": x[0]})
    run = estimate(model, Sample({column("x"): x}, 200, 4), Settings())
    errors = np.sqrt(covariance(run, "sandwich").diagonal(axis1=1, axis2=2))
    assert run.statuses == ["converged", "nonexistent", "nonexistent", "converged"]
    assert np.isnan(run.values[1:3, 1]).all() and np.isnan(errors[1:3, 1]).all()
    for replicate in (0, 3):
        alone = th.fit(SIGNAL, x[replicate])
        np.testing.assert_allclose(run.values[replicate], alone.params, rtol=1e-8)
        np.testing.assert_allclose(errors[replicate], alone.se, rtol=1e-6)


@pytest.mark.parametrize(
    "spec",
    [
        ["u := ecdf(x); v := ecdf(y)", "(u, v) ~ GaussianCopula(r)"],
        ["e = y - a - b*x; mean(e) == 0; mean(x*e) == 0", "s := sd(e) if x > 0"],
        ["x ~ Normal(m, s)", "y ~ Normal(a + b*(x - m)**2, t)"],
    ],
)
def test_a_batch_of_frequencies_equals_fits_to_repeated_rows(spec):
    rng = np.random.default_rng(1)
    x = rng.normal(size=80).round(1)
    data = {"x": x, "y": x + rng.normal(size=80)}
    counts = rng.multinomial(80, np.full(80, 1 / 80), size=3)
    model, sample = bound(spec, data)
    run = estimate(model, replace(sample, replicates=3, frequencies=counts.astype(float)), Settings())
    for values, matrix, repeats in zip(run.values, covariance(run, "sandwich"), counts):
        alone = th.fit(spec, {name: cells.repeat(repeats) for name, cells in data.items()})
        np.testing.assert_allclose(values, alone.params, rtol=1e-7)
        np.testing.assert_allclose(matrix, alone.cov, rtol=1e-5, atol=1e-12)


def test_ranks_average_ties_among_the_rows_of_their_condition():
    rng = np.random.default_rng(2)
    x, g = rng.integers(0, 6, 50).astype(float), rng.integers(0, 2, 50)
    x[g == 0] = np.nan
    model, sample = bound(["u := ecdf(x) if g == 1", "m := mean(u) if g == 1"], {"x": x, "g": g})
    margin = estimate(model, sample, Settings()).sample.columns[column("u")]
    np.testing.assert_allclose(margin[g == 1], stats.rankdata(x[g == 1]) / (g.sum() + 1))


def test_a_boundary_is_passed_on_only_to_stages_that_rest_on_it():
    rng = np.random.default_rng(3)
    data = {"x": rng.normal(-1, 1, 100), "y": rng.normal(size=100)}
    with pytest.warns(th.FitWarning, match="rests on 'm'"):
        fit = th.fit(["x ~ Normal(m, s); m > 0", "y ~ Normal(m, t)", "c := 2*s", "d := 2*m"], data)
    assert fit.status == "boundary"
    assert fit.params["t"] == pytest.approx(np.sqrt(np.mean(data["y"] ** 2))) and fit.params["d"] == 0
    assert fit.se.isna().to_dict() == {"m": True, "s": False, "t": True, "c": False, "d": True}
    assert fit.se["c"] == pytest.approx(2 * fit.se["s"])


@pytest.mark.parametrize(
    ("first", "status"),
    [
        ("g ~ Bernoulli(logistic(b*x))", "nonexistent"),
        ("x ~ Normal(b + c, 1)", "unidentified"),
        ("mean(x**2 + b**2) == 0", "failed"),
    ],
)
def test_no_estimate_follows_from_one_that_does_not_exist(first, status):
    x = np.linspace(-1, 1, 20)
    with pytest.warns(th.FitWarning):
        fit = th.fit(["k := mean(y)", first, "y ~ Normal(b*x, t)"], {"x": x, "g": x > 0, "y": np.sin(9 * x)})
    assert fit.status == status
    assert np.isnan([fit.params["t"], fit.se["t"], fit.loglik]).all()
    assert fit.se["k"] == pytest.approx(np.sin(9 * x).std() / np.sqrt(20))
