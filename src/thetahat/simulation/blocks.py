"""Replicates in seeded blocks, run here or by an executor. A block depends only on the seed and its index."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future
from itertools import islice
from typing import TypeAlias, TypeVar

import numpy as np

from thetahat.kernels import single_blas_thread

Progress: TypeAlias = Callable[[int], None]  # hears how many more replicates are done
_Found = TypeVar("_Found")

_BLOCK_CELLS = 1 << 18
_MOST_IN_BLOCK = 2048
_MOST_PENDING = 64


def block_size(rows: int, parameters: int) -> int:
    """Return how many replicates keep a block's columns and matrices to a few megabytes each."""
    return max(1, min(_MOST_IN_BLOCK, _BLOCK_CELLS // max(rows, parameters**2, 1)))


def in_blocks(
    job: Callable[[np.random.Generator, range], _Found],
    count: int,
    size: int,
    seed: int,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Iterator[_Found]:
    """Yield `job(rng, replicates)` for each block of `size` replicates, in order."""
    blocks = (
        (index, range(first, min(first + size, count))) for index, first in enumerate(range(0, count, size))
    )
    if executor is None:
        done = ((block, _run(job, seed, index, block)) for index, block in blocks)
    else:
        done = _submitted(executor, job, seed, blocks)
    try:
        for block, found in done:
            if progress is not None:
                progress(len(block))
            yield found
    finally:
        done.close()


def _run(job: Callable[[np.random.Generator, range], _Found], seed: int, index: int, block: range) -> _Found:
    with single_blas_thread():
        return job(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,))), block)


def _submitted(
    executor: Executor,
    job: Callable[[np.random.Generator, range], _Found],
    seed: int,
    blocks: Iterator[tuple[int, range]],
) -> Generator[tuple[range, _Found], None, None]:
    pending: deque[tuple[range, Future[_Found]]] = deque()
    try:
        while True:
            for index, block in islice(blocks, _MOST_PENDING - len(pending)):
                pending.append((block, executor.submit(_run, job, seed, index, block)))
            if not pending:
                return
            yield pending[0][0], pending[0][1].result()
            pending.popleft()
    finally:
        for _, future in pending:
            future.cancel()
