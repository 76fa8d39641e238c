"""Replicates in seeded blocks, run here or by an executor. A block depends only on the seed and its index."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias, TypeVar

import numpy as np

from thetahat.estimation.stages.sequence import needs_of
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.task import Task
from thetahat.kernels import single_blas_thread
from thetahat.language.model import Likelihood, Model, OpaqueLikelihood, OpaqueStatistic, Stage
from thetahat.language.sample import Sample

_Found = TypeVar("_Found")
Progress: TypeAlias = Callable[[int], None]  # hears how many more replicates are done
Job: TypeAlias = Callable[[np.random.Generator, range], _Found]
_Block: TypeAlias = tuple[int, range]

_BLOCK_CELLS = 1 << 18
_MOST_IN_BLOCK, _MOST_SEARCHED, _MOST_OPAQUE = 1024, 256, 32  # dearer fits go in smaller blocks
_MOST_PENDING = 64


@dataclass(frozen=True)
class Blocks:
    """Blocks of `size` replicates."""

    size: int

    @staticmethod
    def for_models(models: Iterable[Model], rows: int) -> "Blocks":
        """Return blocks whose columns and matrices take a few megabytes each."""
        stages = [(model, stage) for model in models for stage in model.stages]
        most = min(_most_replicates(model, stage) for model, stage in stages)
        cells = max(rows, *(len(model.parameters) ** 2 for model, _ in stages))
        return Blocks(max(1, min(most, _BLOCK_CELLS // cells)))

    def run(
        self,
        job: Job[_Found],
        count: int,
        seed: int,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> list[_Found]:
        """Return `job(rng, replicates)` for each block, in order."""
        blocks = enumerate(
            range(first, min(first + self.size, count)) for first in range(0, count, self.size)
        )
        here = ((block, _run(job, seed, index, block)) for index, block in blocks)
        done = here if executor is None else _submitted(executor, job, seed, blocks)
        results = []
        with closing(done), single_blas_thread():  # once, and not anew for each block
            for block, found in done:
                results.append(found)
                if progress is not None:
                    progress(len(block))
        return results


def _most_replicates(model: Model, stage: Stage) -> int:
    if isinstance(stage, OpaqueLikelihood | OpaqueStatistic):
        return _MOST_OPAQUE
    if isinstance(stage, Likelihood) and stage.parameters:
        task = Task(stage, Sample({}, 0), stage.parameters, constraints=needs_of(model, stage)[1])
        return _MOST_IN_BLOCK if plan_of(task).single_peak else _MOST_SEARCHED
    return _MOST_IN_BLOCK


def _run(job: Job[_Found], seed: int, index: int, block: range) -> _Found:
    with single_blas_thread():
        return job(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,))), block)


def _submitted(
    executor: Executor, job: Job[_Found], seed: int, blocks: Iterator[_Block]
) -> Generator[tuple[range, _Found]]:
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
