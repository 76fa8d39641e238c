"""Where partitions come from, and who works on them: Dask's scheduler, or threads that stream Parquet."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from thetahat.data.files import naming, parquet_folder, reading_parquet
from thetahat.data.table import T
from thetahat.errors import DataError, ModelError
from thetahat.kernels import thread_count

if TYPE_CHECKING:
    import pandas as pd

Job: TypeAlias = "Callable[[pd.DataFrame, str], T]"  # of a partition and its name

_FAN_IN = 8
_PIECE_CELLS = 1 << 21
_CELLS_AT_ONCE = 1 << 25  # being worked on, whatever the number of cores


class Source(Protocol):
    keys: Sequence[object]

    def __len__(self) -> int: ...

    def load(self, names: list[str]) -> pd.DataFrame: ...

    def gather(self, names: list[str], job: Job[T], combine: Callable[[T, T], T]) -> T:
        """Combine the partitions' results in an order that scheduling does not change."""


class DaskFrame:
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.keys: Sequence[object] = list(frame.columns)

    def __len__(self) -> int:
        return len(self._frame)

    def load(self, names: list[str]) -> pd.DataFrame:
        frame: pd.DataFrame = self._frame[names].compute()
        return frame

    def gather(self, names: list[str], job: Job[T], combine: Callable[[T, T], T]) -> T:
        from dask import delayed

        # As nodes of the graph, the two functions are sent once and not with every task.
        work, join = (delayed(function, traverse=False) for function in (job, combine))
        parts = self._frame[names].to_delayed()
        level = [delayed(_attempt)(work, part, f"partition {k}") for k, part in enumerate(parts)]
        while len(level) > 1:
            level = [delayed(_fold)(join, *level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
        result: T | ValueError = level[0].compute()
        if isinstance(result, ValueError):
            raise result
        return result


def _attempt(job: Job[T], frame: pd.DataFrame, name: str) -> T | ValueError:
    """Return a refusal as a value, so that the user sees the first partition's and not the quickest's."""
    try:
        return job(frame, name)
    except (DataError, ModelError) as error:
        return error


def _fold(combine: Callable[[T, T], T], *results: Any) -> Any:
    errors = [result for result in results if isinstance(result, ValueError)]
    return errors[0] if errors else reduce(combine, results)


class ParquetFolder:
    """A partition is a run of one file's row groups."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with naming(path), reading_parquet():
            self._dataset = parquet_folder(path)
            self._files = list(self._dataset.get_fragments())
            self._sizes = [[group.num_rows for group in file.row_groups] for file in self._files]
        self.keys = self._dataset.schema.names

    def __len__(self) -> int:
        return sum(map(sum, self._sizes))

    def load(self, names: list[str]) -> pd.DataFrame:
        """Return these columns, with the index that pandas stored unless it is one of them."""
        stored = (self._dataset.schema.pandas_metadata or {}).get("index_columns", [])
        index = [name for name in stored if name in self.keys]
        labelled = set(index).isdisjoint(names)
        with naming(self._path), reading_parquet():
            table = self._dataset.to_table(columns=names + index * labelled)
            frame: pd.DataFrame = table.to_pandas(split_blocks=True, ignore_metadata=not labelled)
        return frame

    def _pieces(self, width: int) -> Iterator[tuple[Any, int]]:
        """Yield each partition, with the place of its first row in its file."""
        for file, sizes in zip(self._files, self._sizes):
            first = start = rows = 0
            for end, size in enumerate(sizes, 1):
                rows += size
                if rows * width >= _PIECE_CELLS or end == len(sizes):
                    yield file.subset(row_group_ids=list(range(first, end))), start
                    first, start, rows = end, start + rows, 0

    def gather(self, names: list[str], job: Job[T], combine: Callable[[T, T], T]) -> T:
        def work(piece: Any, start: int) -> T:
            with naming(piece.path), reading_parquet():
                table = piece.to_table(self._dataset.schema, columns=names, use_threads=False)
                frame = table.to_pandas(split_blocks=True, use_threads=False, ignore_metadata=True)
            frame.index += start
            return job(frame, str(Path(piece.path).relative_to(self._path)))

        largest = max(len(names) * max(max(sizes, default=0) for sizes in self._sizes), _PIECE_CELLS)
        threads = max(min(thread_count(), _CELLS_AT_ONCE // largest), 1)
        with ThreadPoolExecutor(threads) as pool:
            futures = (pool.submit(work, *piece) for piece in self._pieces(len(names)))
            return _in_pairs(_results(futures, ahead=2 * threads), combine)


def _results(futures: Iterator[Future[T]], ahead: int) -> Iterator[T]:
    waiting: deque[Future[T]] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    yield from (future.result() for future in waiting)


def _in_pairs(results: Iterator[T], combine: Callable[[T, T], T]) -> T:
    """Combine as a binary tree, since a result that grows, as a list of clusters does, is copied each time."""
    stack: list[T] = []
    for count, result in enumerate(results, 1):
        while count % 2 == 0:
            count, result = count // 2, combine(stack.pop(), result)
        stack.append(result)
    return reduce(combine, stack)
