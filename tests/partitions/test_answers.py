"""A fit to partitions equals the fit to the same rows in memory."""

import json
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import thetahat as th
from thetahat.partitions import opening

COUNTS = "y ~ Poisson(exp(linear(x + z + g + C(k))))"


def regression(t, z, a, b, s: th.Positive):
    return -0.5 * ((t - a - b * z) / s) ** 2 - np.log(s)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov": "sandwich"},
        {"cov": "opg"},
        {"cov": "expected"},
        {"cluster": "town"},
        {"cluster": "firm", "weights": "w", "fixed": {"C(k)[T.7]": 0}},
        {"sampling_weights": "sw"},
    ],
    ids=str,
)
def test_options(lazy, data, agree, options):
    found, expected = agree(COUNTS, lazy, data, **options)
    for field in ("rows", "clusters", "columns", "cov_kind"):
        assert json.loads(found.to_json())[field] == json.loads(expected.to_json())[field]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("t ~ StudentT(df, linear(z), s)", {}),
        ("mixed ~ Mixture([Normal(m1, s1), Normal(m2, s2)], [p, 1 - p]); m1 < m2", {}),
        ("life ~ Shifted(Weibull(shape, scale), threshold)", {}),
        ("k ~ OrderedLogit(linear(z), [c1, c2, c3])", {}),
        ("t ~ Normal(linear(z * g), s)", {}),
        ('t ~ Normal(a + b*z, s) if g == "a"', {}),
        ("t ~ Normal(1, 2)", {}),
        (regression, {}),
        ("t ~ Normal(a + b*z, s)", {"plugin": th.Estimate({"b": 1.0}, 0.001)}),
        (["m := mean(x)", "v := var(t) if k == 1", "t ~ Normal(a + b*(x - m), var=v*r)"], {"weights": "w"}),
        (["r := corr(t, z)", "t ~ Normal(a + r*z, s)"], {"sampling_weights": "sw", "cluster": "firm"}),
        (["z ~ Normal(m, s)", "t ~ Normal(a + b*(z - m)/s, r)"], {"cov": "murphy-topel"}),
        (["m := mean(t)", "t ~ Normal(m, s)"], {"cov": "expected"}),
        ("mean(y - exp(a + b*z)) == 0; mean(z*(y - exp(a + b*z))) == 0", {"cluster": "town"}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value))[:40],
)
def test_models(lazy, data, agree, model, options):
    agree(model, lazy, data, **options)


def test_a_kink(lazy, data, agree):
    found, _ = agree("t ~ Laplace(m, s)", lazy.loc[1:], data[1:])
    assert found.params["m"] == pytest.approx(data.t[1:].median(), rel=1e-9)


@pytest.mark.parametrize(
    ("model", "code"),
    [
        ("u ~ Uniform(0, top)", "boundary"),
        ("trials ~ NegativeBinomial(mean=m, size=r)", "boundary"),
        ("t ~ Normal(a * b, s)", "unidentified"),
        ("y + 1 ~ Poisson(m)", "support"),
    ],
)
def test_verdicts_rest_on_all_the_rows(lazy, data, agree, model, code):
    with pytest.warns(th.FitWarning):
        found, expected = agree(model, lazy, data)
    assert found.diagnoses[0].code == code
    assert code == "unidentified" or found.diagnoses[0].message == expected.diagnoses[0].message


def test_a_rare_outcome_is_not_taken_for_separation(data, agree):
    rare = data.assign(hit=data.index.isin([10, 5000, 7000, 8995]) * 1, late=data.g == "a")
    found, _ = agree("hit ~ Bernoulli(logistic(linear(z + late)))", dd.from_pandas(rare, npartitions=5), rare)
    assert found.status == "converged"


def test_dropped_rows_take_their_levels_along(lazy, data, agree):
    found, _ = agree("hit ~ Bernoulli(logistic(linear(gappy + g)))", lazy, data, missing="drop")
    assert list(found.params.index) == ["Intercept", "gappy", "g[T.c]", "g[T.d]"]
    assert json.loads(found.to_json())["dropped"] == data.gappy.isna().sum()


def test_empty_partitions(lazy, data, agree):
    agree(COUNTS, lazy.query("index < 1000 or index > 6000"), data.query("index < 1000 or index > 6000"))


def test_a_categorical_keeps_its_own_order(data, agree):
    graded = data.assign(g=pd.Categorical(data.g, ["d", "a", "unused", "c", "b"], ordered=True))
    found, _ = agree("t ~ Normal(linear(g), s)", dd.from_pandas(graded, npartitions=5), graded)
    assert list(found.params.index) == ["Intercept", "g[T.a]", "g[T.c]", "g[T.b]", "s"]


def test_scheduling_changes_no_digit(data):
    many, found = dd.from_pandas(data, npartitions=10), []
    for scheduler in ("synchronous", "threads"):
        with dask.config.set(scheduler=scheduler):
            found.append(th.fit(COUNTS, many, cluster="firm").to_json())
    assert found[0] == found[1]


def test_a_saved_fit_leaves_its_partitions_behind(lazy, data, agree):
    found, expected = agree("t ~ Normal(linear(z + g), s) if k != 1", lazy, data)
    assert found.test("z == 1", "wald").pvalue == pytest.approx(
        expected.test("z == 1", "wald").pvalue, rel=1e-4
    )
    saved = pickle.loads(pickle.dumps(found))
    assert saved._result.table._source is None
    assert saved.summary() == expected.summary()
    pd.testing.assert_frame_equal(saved.conf_int(), expected.conf_int())
    pd.testing.assert_frame_equal(saved.predict(data.tail(40)), expected.predict(data.tail(40)))
    assert saved.derive("z / s").se == pytest.approx(expected.derive("z / s").se, rel=1e-5)


def test_a_small_table_is_simply_loaded(lazy, data, monkeypatch):
    monkeypatch.setattr(opening, "LOADED_CELLS", 2 * len(data))
    model = "t ~ Normal(linear(bs(z, df=4)), s)"
    pd.testing.assert_series_equal(th.fit(model, lazy).residuals(), th.fit(model, data).residuals())


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize(
    "model", ["y ~ Poisson(exp(a + b*z))", ["m := mean(t)", "y ~ Poisson(exp(a + b*(t - m)))"]]
)
def test_sampling_weights_of_any_size(agree, data, model, unit):
    scaled = data.assign(sw=data.sw * unit)
    found, _ = agree(model, dd.from_pandas(scaled, npartitions=3), scaled, sampling_weights="sw", weights="w")
    usual = th.fit(model, data, sampling_weights="sw", weights="w")
    np.testing.assert_allclose(found.se, usual.se, rtol=1e-5)
