import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import thetahat as th
from thetahat.simulation import merging, replicates

LAW = "x ~ Sum(Poisson(theta), Binomial(10, p))"
MOMENT = "p := sqrt((mean(x) - var(x)) / 10)"
GROUPS = {"g": np.arange(240) % 2, "site": np.arange(240) // 60, "w": 1.0 + np.arange(240) % 3 // 2}
LOGIT = "y ~ Bernoulli(logistic(a + b*g))"
SELECTED = "d ~ Bernoulli(q); y ~ Poisson(m) if d == 1"

STUDIES = {
    # Some of these samples have no moment estimate, and some a signal of 0.
    "signal": (LAW, {"theta": 1, "p": 0.3}, {"n": 200}, {"mle": LAW, "pmle": [MOMENT, LAW]}),
    "weights and clusters": (
        LOGIT,
        {"a": -3.5, "b": 2},
        {"data": GROUPS},
        {"mle": LOGIT, "survey": {"model": LOGIT, "cluster": "site", "sampling_weights": "w"}},
    ),
    "missing outcomes": (SELECTED, {"q": 0.5, "m": 2}, {"n": 200}, {"mle": SELECTED}),
    "rows that others lack": (
        "x ~ Poisson(m)",
        {"m": 5},
        {"n": 100},
        {
            "ends": "x ~ Uniform(low, high)",
            "refusing": "x ~ Geometric(p)",
            "quantile": "m := quantile(x, 0.97)",
            "ranks": ["u := ecdf(x)", "m := mean(u * x)"],
        },
    ),
}


@pytest.mark.parametrize("name", STUDIES)
def test_merging_equal_rows_changes_no_replicate(name, monkeypatch):
    model, truth, rows, estimators = STUDIES[name]
    sizes = []

    def watched(model, sample):
        found = merging.merged(model, sample)
        sizes.append(found.size / sample.size)
        return found

    studies = []
    for merged in (watched, lambda _, sample: sample):
        monkeypatch.setattr(replicates, "merged", merged)
        studies.append(th.study(model, truth, **rows, reps=24, estimators=estimators, seed=1))
    assert max(sizes) < 1 / 3
    assert_array_equal(*(study.statuses for study in studies))
    assert_allclose(*(study.estimates for study in studies), rtol=1e-5, atol=1e-7)
    assert_allclose(*(study.se for study in studies), rtol=1e-4, atol=1e-7)


def test_a_function_sees_every_row():
    count = th.Statistic(lambda x: {"rows": len(x)})
    study = th.study("x ~ Poisson(m)", {"m": 2}, 500, reps=8, estimators={"count": count}, seed=1)
    assert (study.estimates == 500).all(axis=None)


def test_corrected_intervals_cover_where_naive_ones_do_not():
    estimators = {"corrected": [MOMENT, LAW], "naive": {"model": [MOMENT, LAW], "cov": "naive"}}
    table = th.study(LAW, {"theta": 2, "p": 0.7}, 1000, reps=2000, estimators=estimators, seed=1).table
    assert 0.93 < table.loc[("corrected", "theta"), "coverage"] < 0.97
    assert table.loc[("naive", "theta"), "coverage"] < 0.7
