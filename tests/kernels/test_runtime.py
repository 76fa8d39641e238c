"""The caches, the threads and the process around the kernels."""

import ctypes
import gc
import mmap
import multiprocessing
import os
import platform
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from thetahat.errors import ModelError
from thetahat.graph import column, ops, parameter
from thetahat.kernels import Design, Factor, Sums, jit, set_threads, single_blas_thread, sums, thread_count

Y, ETA, A = column("y"), column("eta"), parameter("a")
ONE, NONE = np.ones((1, 1)), np.empty((1, 0))
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, mprotect and signals")


def bind_new(factor, size=300_000):
    """Compile a kernel of its own for each factor; its sum is factor * size."""
    return Sums(factor * ops.exp(A * Y), [A], [], []).bind({Y: np.zeros(size)}, [], None, size)


def test_graphs_of_one_shape_share_their_code():
    def build(y, a):
        return Sums(ops.sum_over(y, lambda j: ops.exp(a * j)), [a], [], [])._compiled.kernel.source.code_for(
            0
        )

    assert build(Y, A) is build(column("other"), parameter("name"))


def test_a_repeated_model_is_not_derived_again():
    assert Sums(A * Y, [A], [], [])._compiled is Sums(A * Y, (A,), (), ())._compiled


def test_evicted_code_is_freed_but_not_while_it_is_in_use(monkeypatch):
    for module, name in ((jit, "_cached"), (sums, "_compile"), (sums, "_program")):
        cached = getattr(module, name)
        assert cached.cache_parameters()["maxsize"] == jit.CACHED_KERNELS
        monkeypatch.setattr(module, name, lru_cache(maxsize=2)(cached.__wrapped__))
    bound = bind_new(101, 10)
    code = weakref.ref(bound._job._program.code)
    for factor in (102, 103, 104):
        bind_new(factor, 10)
    gc.collect()
    assert bound(ONE, NONE)[0] == 1010
    del bound
    gc.collect()
    assert code() is None


def test_threads_compile_and_run_at_once():
    common = bind_new(2)

    def work(factor):
        return bind_new(factor)(ONE, NONE)[0][0] + common(ONE, NONE)[0][0]

    factors = [3, 4, 5, 6] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, factors)) == [(factor + 2) * 300_000 for factor in factors]


def test_a_kernel_is_optimised_once_its_work_repays_that():
    source = Sums(77 * ops.exp(A * Y), [A], [], [])._compiled.kernel.source
    quick = source.code_for(1e6)
    assert source.code_for(1e6) is quick
    optimised = [source.code_for(1e6) for _ in range(100)][-1]
    assert optimised is not quick
    assert source.code_for(0) is optimised


@pytest.mark.parametrize(("threads", "warmed"), [("2", True), ("1", False), ("many", False)])
def test_the_import_compiles_shared_routines_only_with_a_thread_to_spare_and_leaves_none(threads, warmed):
    script = (
        "import threading, thetahat; from thetahat.kernels import jit;"
        "[thread.join(60) for thread in threading.enumerate()[1:]];"
        "print('thetahat.exp' in jit._library, threading.active_count())"
    )
    environment = {**os.environ, "THETAHAT_THREADS": threads}
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, env=environment
    )
    assert (done.stdout, done.stderr) == (f"{warmed} 1\n", "")


def _in_child():
    assert bind_new(-7)(ONE, NONE)[0] == -2_100_000


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_compilation_works():
    bind_new(2)(ONE, NONE)  # starts the pool
    compiler = threading.Thread(target=lambda: [bind_new(factor) for factor in range(200, 206)])
    compiler.start()
    time.sleep(0.01)
    child = multiprocessing.get_context("fork").Process(target=_in_child, daemon=True)
    child.start()
    compiler.join()
    child.join(30)
    assert child.exitcode == 0


@posix
def test_a_long_batch_can_be_interrupted():
    bound = Sums(ops.sum_over(1000, lambda j: ops.log(A + j * Y)), [A], [], []).bind(
        {Y: np.ones(100)}, [], None, 100
    )
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            bound(np.ones((500_000, 1)), np.empty((500_000, 0)))  # most of a minute, if left alone
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert time.perf_counter() - start < 3


@posix
@pytest.mark.parametrize("size", [1, 7, 9, 259])
def test_nothing_beyond_the_end_of_an_array_is_read(size):
    def before_unreadable_page(dtype):
        memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
        page = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        return memory[: mmap.PAGESIZE].view(dtype)[-size:]

    ones, codes = before_unreadable_page(np.float64), before_unreadable_page(np.int32)
    ones[:] = 1
    design = Design([ones], np.zeros(1), [Factor(codes, 1, ones), Factor(codes, 20, ones)])
    bound = Sums(ETA * Y, [], [ETA], []).bind({Y: ones}, [design], ones, size)
    assert bound(np.ones((1, 22)), NONE)[0] == 3 * size


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names a processor of this family")
def test_a_processor_without_wide_vectors_or_fused_multiplication():
    script = (
        "import sys, pytest; from thetahat.kernels import jit; jit.host();"
        "jit.llvm.get_host_cpu_name = lambda: 'x86-64';"
        "jit.llvm.get_host_cpu_features = jit.llvm.FeatureMap; jit.host.cache_clear();"
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    chosen = [
        "-k",
        "ulp or magnify or every_shape or loops",
        "-p",
        "no:cacheprovider",
        str(Path(__file__).parent),
    ]
    unwarmed = {**os.environ, "THETAHAT_THREADS": "1"}  # or the import would compile for this processor
    done = subprocess.run(
        [sys.executable, "-c", script, *chosen], capture_output=True, text=True, check=False, env=unwarmed
    )
    assert done.returncode == 0, done.stdout


def test_the_cap_on_threads(monkeypatch):
    monkeypatch.setenv("THETAHAT_THREADS", "3")
    set_threads(5)
    assert thread_count() == 5
    set_threads(None)
    assert thread_count() == 3
    for wrong in (0, -1, 1.5, True):
        with pytest.raises(ModelError, match="whole number"):
            set_threads(wrong)
    monkeypatch.setenv("THETAHAT_THREADS", "many")
    with pytest.raises(ModelError, match="THETAHAT_THREADS"):
        thread_count()


def test_blas_stays_at_one_thread_until_the_last_user_leaves():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with single_blas_thread():
        if not counts():
            pytest.skip("this BLAS has no control of threads")
    with threadpool_limits(2, user_api="blas"):
        first, second = single_blas_thread(), single_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}
