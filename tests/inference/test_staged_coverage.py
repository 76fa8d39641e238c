"""Corrected 95% Wald intervals cover; the naive ones would not."""

import numpy as np

from thetahat.data import as_table
from thetahat.estimation.run import Plugin, Settings
from thetahat.estimation.stages.sequence import estimate
from thetahat.graph import parameter
from thetahat.inference.covariance import covariance
from thetahat.inference.kinds import choose_kind
from thetahat.language.reading import read_model
from thetahat.language.sample import Sample

REPS, N = 1000, 1000  # the Monte Carlo error is 0.007


def check(spec, columns, name, truth, *, frequencies=None, plugin=None, given=()):
    model = read_model(spec, as_table({k: np.atleast_2d(x)[0] for k, x in columns.items()}), given=given)
    values = {symbol: columns[source.name].astype(float) for symbol, source in model.sources.items()}
    size = next(iter(values.values())).shape[-1]
    run = estimate(model, Sample(values, size, REPS, frequencies), Settings(plugin=plugin))
    place = model.parameters.index(parameter(name))
    corrected, naive = (
        np.mean((run.values[:, place] - truth) ** 2 < 1.96**2 * covariance(run, kind)[:, place, place])
        for kind in (choose_kind(run), "naive")
    )
    assert set(run.statuses) == {"converged"}
    assert 0.93 <= corrected <= 0.97
    assert naive < corrected - 0.01


def test_signal_plus_noise():
    rng = np.random.default_rng(0)
    x = rng.poisson(2, (REPS, N)) + rng.binomial(10, 0.7, (REPS, N))
    counts = np.array([np.bincount(row, minlength=x.max() + 1) for row in x], dtype=float)
    spec = ["p := sqrt((mean(x) - var(x)) / 10)", "x ~ Sum(Poisson(theta), Binomial(10, p))"]
    check(spec, {"x": np.arange(x.max() + 1)}, "theta", 2, frequencies=counts)


def test_heckman():
    rng = np.random.default_rng(1)
    (x, z), (u, e) = rng.normal(size=(2, N)), rng.normal(size=(2, REPS, N))
    seen = 0.5 * x + z + u > 0
    y = np.where(seen, 1 + x + 0.95 * u + 0.3 * e, np.nan)
    spec = [
        "i = linear(x + z); d ~ Bernoulli(normcdf(i))",
        "y ~ Normal(linear(x) + lam * normpdf(i) / normcdf(i), s) if d == 1",
    ]
    check(spec, {"x": x, "z": z, "d": seen, "y": y}, "Intercept", 1)


def test_rank_copula():
    rng = np.random.default_rng(2)
    x, noise = rng.normal(size=(2, REPS, N))
    spec = ["u := ecdf(x); v := ecdf(y)", "(u, v) ~ GaussianCopula(rho)"]
    check(spec, {"x": np.exp(x), "y": 0.8 * x + 0.6 * noise}, "rho", 0.8)


def test_independent_plugin():
    rng = np.random.default_rng(3)
    background = rng.normal(3, 0.1, (REPS, 1))
    plugin = Plugin(background, background, np.array([[0.01]]), np.array([True]))
    counts = {"x": rng.poisson(5, (REPS, N))}
    check("x ~ Poisson(b + s)", counts, "s", 2, plugin=plugin, given=["b"])
