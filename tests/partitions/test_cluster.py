"""Fits on a real cluster of worker processes, on the loopback interface."""

import os

import pytest
from distributed import Client, LocalCluster

import thetahat as th

COUNTS = "y ~ Poisson(exp(linear(x + z + g + C(k))))"
STAGES = ["m := mean(x)", "v := var(t) if k == 1", "t ~ StudentT(df, a + b*(x - m), sqrt(v)*r)"]


@pytest.fixture(scope="module", autouse=True)
def client():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (COUNTS, {"cluster": "town", "weights": "w", "fixed": {"C(k)[T.7]": 0}}),
        ("hit ~ Bernoulli(logistic(linear(gappy + g)))", {"missing": "drop", "cov": "expected"}),
        (STAGES, {"sampling_weights": "sw"}),
        ("mean(y - exp(a + b*z)) == 0; mean(z*(y - exp(a + b*z))) == 0", {}),
    ],
)
def test_answers(lazy, data, agree, model, options):
    agree(model, lazy, data, **options)


def test_empty_partitions_and_faults(lazy, data, agree):
    kept = lazy.query("index < 1000 or index > 6000").persist()
    agree(COUNTS, kept, data.query("index < 1000 or index > 6000"))
    with pytest.raises(th.DataError, match=r"^In partition 0: A value is missing"):
        th.fit("gappy ~ Normal(m, s)", kept)


def test_a_worker_that_dies_mid_fit_changes_no_digit(lazy, data, agree, tmp_path):
    def read(part):
        if 4000 in part.index:
            with open(tmp_path / "reads", "a") as reads:
                print(os.getpid(), file=reads)
            if len((tmp_path / "reads").read_text().split()) == 8:  # among the Newton steps
                (tmp_path / "died").write_text(str(os.getpid()))
                os._exit(1)
        return part

    found, _ = agree(COUNTS, lazy.map_partitions(read, meta=lazy._meta), data, cluster="firm")
    readers = (tmp_path / "reads").read_text().split()
    assert readers[8:] and (tmp_path / "died").read_text() not in readers[8:]
    assert found.to_json() == th.fit(COUNTS, lazy, cluster="firm").to_json()
