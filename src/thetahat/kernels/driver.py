"""The machine-code loop over points, chunks and blocks of rows, and the tables that steer it.

A *source* is an array, given as its address and its strides in bytes by replicate and by row. A *step* is a
routine's address, the step's length, and the routine's own fields. A *record* receives the sums of one chunk
at one point: the value, the gradient, then the Hessian. Steps add each mixed entry on one side of the
diagonal, either side, and the driver makes it symmetric.
"""

import ctypes
import threading
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from thetahat.arrays import Array, Indices
from thetahat.kernels.ir import DOUBLE, INTEGER, LANES, POINTER, VOID, Value
from thetahat.kernels.jit import Code, link, routine
from thetahat.kernels.threads import run_split

BLOCK = 256  # rows whose working columns stay in cache
PITCH = BLOCK + LANES  # the distance between working columns, so that they fall in different cache sets
ZEROS, ONES, RESERVED = 0, PITCH, 2 * PITCH  # each workspace starts with these two columns
# A step's arguments: its fields, the sources at this block, the count of rows, workspace, point and record.
STEP = (POINTER, POINTER, INTEGER, POINTER, POINTER, POINTER)

_CHUNK_NANOSECONDS = 100_000
_MOST_CHUNKS = 64
_MOST_PARTIALS = 1 << 22  # numbers held in the records of unfinished points
_ANY_REPLICATE = 2**62

_ALL_ONES = np.ones(BLOCK)


def address(values: NDArray[Any]) -> int:
    if values.flags.writeable and values.size:  # several times quicker than the general way
        return ctypes.addressof(ctypes.c_char.from_buffer(values.data))
    return values.ctypes.data


_ONES_SOURCE = (address(_ALL_ONES), 0, 0)


def step(code: int, *fields: int) -> list[int]:
    return [code, len(fields) + 2, *fields]


def _drive(program: Value, sources: Value, work: Value, *addresses: Value) -> None:
    points, constants, replicates, records, first, last = addresses
    f = program.f
    prologue, width, fixed, pointers_at, source_count, sums_end, steps_end = program.fields(7)
    size, chunks, chunk_rows = sources.fields(3)
    pointers = work.at(pointers_at)
    with f.loop(first, last) as item:
        place = item / chunks
        point, record = points.at(place * width), records.at(item * (width * width + width + 1))
        replicate = replicates.at(place).load(INTEGER)
        f.call(prologue, VOID, point, constants.at(place * fixed), work)
        start = (item - place * chunks) * chunk_rows
        stop = (start + chunk_rows).intrinsic("smin", size)
        with f.loop(start, stop, BLOCK) as row:
            with f.loop(0, source_count) as k:
                base, by_replicate, by_row = sources.at(k * 3).fields(3, first=3)
                pointers.at(k).store(base + replicate * by_replicate + row * by_row)
            cursor = [sums_end]
            with f.repeat(lambda: cursor[0] < steps_end, cursor):
                code, length = program.at(cursor[0]).fields(2)
                count = (stop - row).intrinsic("smin", BLOCK)
                f.call(code, VOID, program.at(cursor[0] + 2), pointers, count, work, point, record)
                cursor[0] += length
            with f.loop(7, sums_end, 2) as k:
                lanes_at, target = program.at(k).fields(2)
                total = work.at(lanes_at).load()
                while (half := total.type.lanes // 2) > 1:
                    total = total.shuffle(total, range(half)) + total.shuffle(total, range(half, 2 * half))
                record.at(target).increase(total.lane(0) + total.lane(1))
        hessian = record.at(width + 1)
        with f.loop(1, width) as i, f.loop(0, i) as j:
            lower, upper = hessian.at(i * width + j), hessian.at(j * width + i)
            entry = lower.load(DOUBLE) + upper.load(DOUBLE)
            lower.store(entry)
            upper.store(entry)


DRIVE = routine("drive", _drive, *[POINTER] * 7, INTEGER, INTEGER)


@cache
def driver() -> Callable[..., None]:
    # Its nested loops would take the optimiser longer than they ever take to run.
    entry = link([DRIVE], optimise=False)[DRIVE]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 7, ctypes.c_int64, ctypes.c_int64)(entry)


class _Workspace(threading.local):
    size = 0

    def reserve(self, size: int) -> int:
        """Return the address of at least `size` numbers that are this thread's own, on a cache line."""
        if size > self.size:
            memory = np.zeros(size + LANES)
            self._memory = memory[-address(memory) % 64 // 8 :]
            self._memory[ONES:RESERVED] = 1
            self._address, self.size = address(self._memory), size
        return self._address


_workspace = _Workspace()


class Kernel(Protocol):
    """What a program must know of its row kernel, whose prologue runs once for each chunk of each point."""

    prologue_cost: float
    constants: int


class Program:
    """The steps to run on each block. `sums` pairs places in the workspace with their places in a record.

    `width` is the length of a point, `used` the workspace that the steps take, and `cost` nanoseconds a row.
    The program keeps the kernel's `code` alive.
    """

    def __init__(
        self,
        kernel: Kernel,
        code: Code,
        steps: Sequence[int],
        sums: Iterable[tuple[int, int]],
        *,
        width: int,
        sources: int,
        used: int,
        cost: float,
    ) -> None:
        pairs = [place for pair in sums for place in pair]
        sums_end = 7 + len(pairs)
        prologue = code.addresses["prologue"]
        header = [prologue, width, kernel.constants, used, sources, sums_end, sums_end + len(steps)]
        self.table = array("q", [*header, *pairs, *steps])
        self.kernel, self.width, self.workspace, self.cost = kernel, width, used + sources, cost
        self.record = 1 + width + width * width
        self.code, self.drive = code, driver()


class Sources:
    """Arrays of `size` rows, checked so that machine code cannot read beyond them, and kept alive."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.table: list[int] = []
        self.replicates = _ANY_REPLICATE  # as many as the shortest array has
        self._arrays: list[NDArray[Any]] = []

    @property
    def cells(self) -> int:
        """Return the rows of all replicates."""
        return self.size * (1 if self.replicates == _ANY_REPLICATE else self.replicates)

    def add(self, values: NDArray[Any] | None, dtype: type = np.float64) -> None:
        """Add an array of shape (n,) or (R, n), or ones for None."""
        if values is None:
            self.table += _ONES_SOURCE
            return
        values = np.ascontiguousarray(values, dtype)
        shape, itemsize = values.shape, values.itemsize
        if shape[-1] != self.size or len(shape) > 2:
            raise ValueError(f"expected an array of {self.size} rows, not one of shape {shape}")
        if len(shape) == 2:
            self.replicates = min(self.replicates, shape[0])
        self._arrays.append(values)
        self.table += (address(values), (len(shape) - 1) * self.size * itemsize, itemsize)

    def add_whole(self, values: Array) -> None:
        """Add an array that every block sees from its start."""
        self._arrays.append(np.ascontiguousarray(values, np.float64))
        self.table += (address(self._arrays[-1]), 0, 0)


class Job:
    """A program on its sources. The chunks depend on these alone, so threads change no digit."""

    def __init__(self, program: Program, sources: Sources) -> None:
        self._program, self._sources = program, sources
        cost = program.cost * sources.size
        overhead = program.kernel.prologue_cost + 4 * program.record + 50
        # Even the cheapest rows are split, because shorter running sums round less.
        worthwhile = int(max(cost, sources.size) / (_CHUNK_NANOSECONDS + 2 * overhead))
        chunks = max(1, min(worthwhile, _MOST_CHUNKS, _MOST_PARTIALS // program.record))
        rows = LANES * max(1, -(-sources.size // (chunks * LANES)))
        self._chunks = max(1, -(-sources.size // rows))
        self._item_cost = cost / self._chunks + overhead
        self._table = array("q", [sources.size, self._chunks, rows, *sources.table])

    def __call__(self, points: Array, constants: Array, replicates: Indices | None) -> Array:
        """Return a record for each point."""
        program, chunks, batch = self._program, self._chunks, len(points)
        points = np.ascontiguousarray(points, np.float64)
        constants = np.ascontiguousarray(constants, np.float64)
        if points.shape != (batch, program.width) or constants.shape != (batch, program.kernel.constants):
            raise ValueError(
                f"expected points of shape {batch, program.width} and constants of shape"
                f" {batch, program.kernel.constants}, not {points.shape} and {constants.shape}"
            )
        if replicates is None:
            replicates, highest = np.zeros(batch, np.int64), 0
        else:
            replicates = np.ascontiguousarray(replicates, np.int64)
            if replicates.shape != (batch,):
                raise ValueError(f"expected {batch} replicate numbers, not shape {replicates.shape}")
            highest = int(replicates.view(np.uint64).max(initial=0))  # negative ones come out huge
        if batch and highest >= self._sources.replicates:
            raise IndexError("a replicate number is outside the data")
        if chunks == 1:
            return self._run(points, constants, replicates)
        totals = np.empty((batch, program.record))
        group = max(1, _MOST_PARTIALS // (chunks * program.record))
        for first in range(0, batch, group):
            some = slice(first, first + group)
            records = self._run(points[some], constants[some], replicates[some])
            with np.errstate(all="ignore"):
                records.reshape(-1, chunks, program.record).sum(axis=1, out=totals[some])
        return totals

    def _run(self, points: Array, constants: Array, replicates: Indices) -> Array:
        program = self._program
        records = np.zeros((len(points) * self._chunks, program.record))

        # The closure holds the arrays, so they outlive a thread that an interrupt leaves running.
        def run(first: int, last: int) -> None:
            program.drive(
                program.table.buffer_info()[0],
                self._table.buffer_info()[0],
                _workspace.reserve(program.workspace),
                address(points),
                address(constants),
                address(replicates),
                address(records),
                first,
                last,
            )

        run_split(run, len(records), self._item_cost)
        return records
