import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thetahat as th
from thetahat.inference.conditions.site import Site
from thetahat.simulation.information_test import information_pvalue

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(7), 400
    x = rng.normal(size=n)
    columns = {"x": x, "y": 1 + x + rng.normal(size=n), "time": rng.weibull(4, n), "twice": 2 * x}
    columns |= {"hit": 1 * (rng.logistic(size=n) < x), "far": np.append(1e4, x[1:])}
    columns |= {
        "sum": rng.poisson(0.5, n) + rng.binomial(10, 0.8, n),
        "wide": rng.negative_binomial(2, 0.3, n),
    }
    return pd.DataFrame(columns).assign(two=x + 6 * (rng.random(n) < 0.4), rare=np.arange(n) < 2)


def traced(x, y, a, b, s: th.Positive):
    return -0.5 * ((y - a - b * x) / s) ** 2 - np.log(s)


def opaque(y, m, s: th.Positive):
    return stats.norm.logpdf(y, m, s)


@pytest.mark.parametrize(
    ("model", "unchecked"),
    [
        ("y ~ Normal(linear(x), s)", []),
        ("hit ~ Bernoulli(logistic(linear(x)))", []),
        ("time ~ Weibull(k, s)", []),
        ("two ~ Mixture([Normal(a, s), Normal(b, s)], [w, 1 - w])", []),
        (["p := sqrt((mean(sum) - var(sum)) / 10)", "sum ~ Sum(Poisson(theta), Binomial(10, p))"], []),
        (["u := ecdf(x); v := ecdf(y)", "(u, v) ~ GaussianCopula(r)"], ["A4", "IM"]),
        ("hit ~ Bernoulli(p)", ["IM"]),
        (traced, ["A2"]),
        (opaque, ["A2"]),
        ("m := mean(x)", ["A1", "A2", "A3", "A4", "A5", "A6", "IM"]),
    ],
)
def test_regular_models_pass_what_can_be_checked(data, model, unchecked):
    results = th.fit(model, data).check()["result"]
    assert results[results != "pass"].to_dict() == dict.fromkeys(unchecked, "not checkable")


@pytest.mark.parametrize(
    ("condition", "model", "evidence"),
    [
        ("A1", "y ~ Laplace(m, s)", "kink"),
        ("A1", "y ~ Normal(m, s); m < 0", "interior"),
        ("A1", ["c := mean(x)", "y ~ Normal(a + b*(x > c), s)"], "jumps"),
        ("A2", "time ~ Uniform(0, top)", "depends on 'top'"),
        ("A2", "y ~ Laplace(m, s)", "Hessian"),
        ("A3", "y ~ Normal(linear(x + twice), s)", "singular"),
        ("A3", "y ~ Normal(linear(far), s)", "row 0"),
        ("A4", ["p := mean(rare)", "wide ~ ZeroInflated(Poisson(m), p)"], "leaves its range"),
        ("A4", ["m := mean(x)", "y ~ Normal(a + 400*(m - mean_x)**2, s)"], "slope D"),
        ("A5", "rare ~ Bernoulli(p)", "not defined"),
        ("A6", "y ~ Normal(a + b, s)", "cannot determine"),
        ("A6", "y ~ Normal(a**2, s)", "second maximum"),
        ("IM", "wide ~ Poisson(m)", "drawn from the fit"),
        ("IM", "loglik += wide*log(m) - m; m > 0", "resampled rows"),
    ],
)
def test_each_check_fails_on_a_model_that_breaks_it(data, condition, model, evidence):
    row = th.fit(model, data.assign(mean_x=data["x"].mean())).check().loc[[condition]]
    assert row["result"].item() == "fail"
    assert row["evidence"].str.contains(evidence).item()


def test_a_skewed_likelihood_fails_by_its_profile_interval():
    row = th.fit("y ~ Normal(m, s)", [0.1, 0.9, 2.3, 1.4, -0.5]).check().loc["A5"]
    assert row["result"] == "fail"
    assert "half-widths (s;" in row["evidence"]


def test_the_evidence_is_printed_in_full(data):
    table = th.fit("y ~ Normal(m, s)", data).check()
    printed = " ".join(repr(table).split())
    assert all(text in printed and text in table._repr_html_() for text in table["evidence"])


def test_the_ratio_of_informations_is_a_poissons_dispersion(data):
    dispersion = data["wide"].var(ddof=0) / data["wide"].mean()
    assert f"is {dispersion:.3g} times" in th.fit("wide ~ Poisson(m)", data).check().loc["IM", "evidence"]


def outer_product_pvalue(x, z):
    """Chesher and Lancaster's form for a normal regression with standardised residuals z."""
    terms = [z, x * z, z**2 - 1, x * (z**2 - 1), x**2 * (z**2 - 1), z**3 - 3 * z, x * (z**3 - 3 * z)]
    matrix = np.column_stack([*terms, z**4 - 5 * z**2 + 2])
    return stats.chi2.sf(matrix.sum(axis=0) @ np.linalg.lstsq(matrix, np.ones(len(z)))[0], 5)


@pytest.mark.parametrize(("model", "n"), [("y ~ Normal(a + b*x, s)", 40), (traced, 100)])
def test_the_information_matrix_test_holds_its_size_where_the_usual_form_does_not(model, n):
    rng, ours, usual = np.random.default_rng(8), [], []
    for seed in range(150):
        x, noise = rng.normal(size=(2, n))
        fit = th.fit(model, {"x": x, "y": x + noise}, seed=seed)
        a, b, s = fit.params[["a", "b", "s"]]
        ours.append(information_pvalue(Site(fit._result))[0] <= 0.05)
        usual.append(outer_product_pvalue(x, (x + noise - a - b * x) / s) <= 0.05)
    assert stats.binomtest(sum(ours), len(ours), 0.05, alternative="greater").pvalue > 0.05
    assert np.mean(usual) > 0.3
