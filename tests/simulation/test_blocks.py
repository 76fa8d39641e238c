import multiprocessing
import tracemalloc
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import thetahat as th
from thetahat.simulation.blocks import Blocks

MODEL, TRUTH = "y ~ Poisson(exp(a + b*x))", {"a": 1, "b": 0.5}
DATA = {"x": np.linspace(-1, 1, 30)}
REPS = 2049  # the last block has one replicate


def results(executor=None):
    estimators = {"mle": MODEL, "spline": "y ~ Poisson(exp(linear(bs(x, df=3))))"}
    study = th.study(MODEL, TRUTH, data=DATA, reps=REPS, estimators=estimators, seed=3, executor=executor)
    fit = th.fit(MODEL, th.simulate(MODEL, TRUTH, data=DATA, seed=1))
    boots = [fit.bootstrap(REPS, kind, executor=executor).estimates for kind in ("rows", "parametric")]
    return np.hstack([study.estimates, study.se, *boots])


@pytest.fixture(scope="module")
def expected():
    found = results()
    assert np.isfinite(found).all()
    return found


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_change_no_digit(expected, threads):
    th.set_threads(threads)
    try:
        np.testing.assert_array_equal(results(), expected)
    finally:
        th.set_threads(None)


def test_executors_change_no_digit(expected):
    for executor in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))):
        with executor:
            np.testing.assert_array_equal(results(executor), expected)


def test_a_dask_cluster_changes_no_digit(expected, tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    options["scheduler_kwargs"] = {
        "dashboard_address": "127.0.0.1:0"
    }  # else its HTTP server takes a fixed port
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        np.testing.assert_array_equal(results(client.get_executor()), expected)
        with pytest.raises(th.ModelError, match="get_executor"):
            results(client)


def test_few_blocks_wait_and_an_interruption_cancels_them():
    futures = []

    class Stalled:
        def submit(self, *_):
            futures.append(Future())
            if len(futures) == 1:
                futures[0].set_exception(KeyboardInterrupt())
            return futures[-1]

    with pytest.raises(KeyboardInterrupt):
        Blocks(1).run(None, 10**9, 0, Stalled())
    assert 1 < len(futures) < 100
    assert all(future.cancelled() for future in futures[1:])


def test_memory_follows_the_block_and_not_the_replicates():
    fit = th.fit("m := mean(y)", np.random.default_rng(0).normal(size=20_000))
    tracemalloc.start()
    try:
        fit.bootstrap(1000)
        assert tracemalloc.get_traced_memory()[1] < 40e6  # all their frequencies would take 160e6
    finally:
        tracemalloc.stop()
