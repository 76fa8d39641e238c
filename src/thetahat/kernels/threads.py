"""The one pool of threads, its cap, and the control of BLAS's own threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar

import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded to be found.
from threadpoolctl import ThreadpoolController

from thetahat.errors import ModelError

# In estimated nanoseconds: the least work that repays waking a thread, and the most between looks at Ctrl-C.
_WORTH_A_THREAD = 200_000
_LONGEST_SLICE = 10_000_000
_BLAS = ThreadpoolController().select(user_api="blas")


class _State:
    def __init__(self) -> None:
        self.cap: int | None = None
        self.blas_users = 0
        self.blas_limit = ExitStack()
        self.renew()

    def renew(self) -> None:
        """Start afresh, as a forked child must: it has none of its parent's threads."""
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="thetahat")  # started on demand


_state = _State()
_alone: ContextVar[bool] = ContextVar("alone", default=False)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_state.renew)


def set_threads(count: int | None) -> None:
    """Cap the threads that one computation uses. The thread count changes no digit of any result.

    None restores the default: THETAHAT_THREADS if it is set, else the CPUs available to the process.
    """
    _state.cap = None if count is None else _checked(str(count), "the number of threads")


def _checked(text: str, name: str) -> int:
    if not (text.strip().isdecimal() and int(text) > 0):
        raise ModelError(f"{name} must be a whole number of at least 1, not {text}")
    return int(text)


@contextmanager
def single_thread() -> Iterator[None]:
    """Keep the calling thread's work to itself, BLAS's too, as one of many workers should."""
    token = _alone.set(True)
    try:
        with single_blas_thread():
            yield
    finally:
        _alone.reset(token)


def thread_count() -> int:
    if _alone.get():
        return 1
    if _state.cap is not None:
        return _state.cap
    if text := os.environ.get("THETAHAT_THREADS"):
        return _checked(text, "THETAHAT_THREADS")
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_split(run: Callable[[int, int], None], items: int, item_cost: float) -> None:
    """Call `run(first, last)` on slices that cover the items, each of which takes `item_cost` nanoseconds."""
    worthwhile = min(items, int(items * item_cost / _WORTH_A_THREAD))
    if worthwhile < 2:
        run(0, items)
        return
    threads = min(thread_count(), worthwhile)
    # Several slices for each thread even out the load when one is held up.
    length = max(1, min(items // min(worthwhile, 8 * threads), int(_LONGEST_SLICE / item_cost)))
    starts = deque(range(0, items, length))

    def drain() -> None:
        with suppress(IndexError):
            while True:
                first = starts.popleft()
                run(first, min(first + length, items))

    helpers: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # no thread can start, as at shutdown: this one does it all
            helpers.extend(_state.pool.submit(drain) for _ in range(threads - 1))
        drain()
    finally:
        starts.clear()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Hold BLAS at one thread until the last user, in any thread, has left."""
    with _state.lock:
        if not _state.blas_users:
            _state.blas_limit.enter_context(_BLAS.limit(limits=1))
        _state.blas_users += 1
    try:
        yield
    finally:
        with _state.lock:
            _state.blas_users -= 1
            if not _state.blas_users:
                _state.blas_limit.close()
