"""What partitions cannot do is refused by name, and never computed from some of the rows."""

import dask.dataframe as dd
import numpy as np
import pytest
import scipy.stats

import thetahat as th


def untraceable(t, m):
    return scipy.stats.norm.logpdf(t, m)


def averaged(t, m):
    return -((t - m) ** 2) / len(t)


@pytest.mark.parametrize(
    ("model", "options", "named"),
    [
        ("m := median(t)", {}, r"median\(t\)` takes a quantile"),
        (["v := ecdf(t)", "v ~ Beta(a, b)"], {}, "takes ranks"),
        ("t ~ Normal(linear(bs(z, df=4)), s)", {}, r"`bs\(z, df=4\)`"),
        ("t ~ Normal(linear(center(z)), s)", {}, r"`center\(z\)`"),
        ("t ~ Normal(a + b*(z > cut), s)", {}, "jumps at an estimated threshold"),
        (untraceable, {}, "cannot be traced"),
        (averaged, {}, "asks for the number of rows"),
        (th.Statistic(lambda t: {"m": np.mean(t)}), {}, "The Statistic"),
        ("hit ~ Bernoulli(logistic(a + b*z))", {"penalty": "firth"}, "firth"),
        ("t ~ Normal(m, s)", {"cov": "bootstrap"}, "bootstrap"),
        (["m := mean(t)", "p := mean(t > m)"], {}, "jumps as an estimate moves"),
    ],
)
def test_models(lazy, model, options, named):
    with pytest.raises(th.ModelError, match=f"{named}.* needs all the rows in memory"):
        th.fit(model, lazy, **options)


@pytest.mark.parametrize("model", ["t ~ Normal(m, s)", "t ~ Normal(linear(z + g), s)"])
def test_methods_that_need_the_rows(lazy, model):
    fit = th.fit(model, lazy)
    for call in [
        fit.residuals,
        fit.predict,
        fit.simulate,
        fit.check,
        fit.plot,
        lambda: fit.plot("likelihood"),
        lambda: fit.profile("s"),
        lambda: fit.conf_int(method="profile"),
        lambda: fit.test("s == 1"),
        lambda: fit.test("s == 1", "score"),
        lambda: fit.bootstrap(5),
        lambda: fit.bootstrap(5, "parametric"),
        lambda: th.compare(fit, fit),
    ]:
        with pytest.raises(th.DataError, match="needs all the rows in memory"):
            call()


@pytest.mark.parametrize(
    ("model", "named"),
    [
        ("t ~ Normal(linear(x + z + I(2*z)), s)", r"^'z'.*'I\(2 ?\* ?z\)'"),
        ('hit * (g != "c") ~ Bernoulli(logistic(linear(z + g)))', r"^'g\[T.c\]'"),
    ],
)
def test_a_proof_of_separation_or_collinearity(lazy, model, named):
    with pytest.raises(th.DataError, match=f"{named} may have no estimate"):
        th.fit(model, lazy)


@pytest.mark.parametrize("model", ["hit ~ Bernoulli(a + b*z)", "life ~ Uniform(0, a + b*z)"])
def test_a_maximum_against_a_wall(lazy, data, model):
    with pytest.warns(th.FitWarning, match="meets its limit in some row"):
        th.fit(model, data)
    with pytest.raises(th.DataError, match=r"'a', 'b' seems to lie where .* meets its limit in some row"):
        th.fit(model, lazy)


def test_a_fault_names_its_first_partition_and_row(data):
    faulty = data.assign(y=data.y.mask(data.index.isin([4000, 8000]), -9), z=data.z.mask(data.index == 6000))
    lazy = dd.from_pandas(faulty, npartitions=5)
    with pytest.raises(th.DataError, match=r"^In partition 2: Poisson needs.*'y'.*row 4000, -9"):
        th.fit("y ~ Poisson(m)", lazy)
    with pytest.raises(th.DataError, match=r"^In partition 3: A value is missing.*row 6000, in 'z'"):
        th.fit("z ~ Normal(m, s)", lazy)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("t ~ Normal(m, s) if k == 99", {}, "holds in no row"),
        ("t ~ Normal(m, s)", {"weights": "zero"}, "0 in every row"),
        ("t ~ Normal(m, s)", {"cluster": "zero"}, "two clusters or more"),
        ("t ~ Normal(m + void, s)", {"missing": "drop"}, "leaves none"),
        (["m := mean(t)", "y ~ Binomial(2 * m, p)"], {}, "do not suit these stages"),
    ],
)
def test_faults_that_only_the_whole_shows(lazy, model, options, message):
    with pytest.raises(th.DataError, match=message):
        th.fit(model, lazy.assign(zero=0, void=np.nan), **options)


def test_data_that_change_between_passes(lazy):
    rng = np.random.default_rng(0)
    shifting = lazy.map_partitions(lambda part: part[rng.integers(900) :], meta=lazy._meta)
    with pytest.raises(th.DataError, match="must not change"):
        th.fit("t ~ Normal(m, s)", shifting)


def test_a_plugin_from_the_same_rows_however_they_are_cut(lazy, data):
    for rows in (data, lazy.repartition(npartitions=3)):
        with pytest.raises(th.ModelError, match="these very data"):
            th.fit("t ~ Normal(a + m*z, s)", lazy, plugin=th.fit("hit ~ Bernoulli(m)", rows))
    other = th.fit("hit ~ Bernoulli(m)", data[::-1])
    assert th.fit("t ~ Normal(a + m*z, s)", lazy, plugin=other).status == "converged"
