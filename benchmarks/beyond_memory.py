"""Fit a folder of Parquet files under a memory cap that its columns would not fit in.

    python benchmarks/beyond_memory.py [--rows 100000000] [--cap 4]

The files go into a temporary folder, at about 16 bytes a row. The fit runs in a process of its own, whose
data segment (its heap, private mappings and threads' stacks) the kernel caps; that takes Linux.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import thetahat as th
from thetahat.partitions import opening

MODEL = "y ~ Bernoulli(logistic(linear(a + b + c + d + C(g))))"
TRUTH = {"Intercept": -0.5, "a": 0.8, "b": -0.4, "c": 0.2, "d": 0.0, "C(g)[T.1]": 0.3, "C(g)[T.2]": -0.3}
COLUMNS, FILE_ROWS = 6, 1_000_000


def write(folder: Path, rows: int) -> None:
    for number, first in enumerate(range(0, rows, FILE_ROWS)):
        rng, size = np.random.default_rng(number), min(FILE_ROWS, rows - first)
        columns = {name: rng.standard_normal(size, dtype=np.float32) for name in "abcd"}
        g = rng.integers(0, 3, size, dtype=np.int8)
        eta = TRUTH["Intercept"] + sum(TRUTH[name] * x.astype(float) for name, x in columns.items())
        eta += np.array([0, TRUTH["C(g)[T.1]"], TRUTH["C(g)[T.2]"]])[g]
        table = pa.table({**columns, "g": g, "y": eta > rng.logistic(size=size)})
        parquet.write_table(table, folder / f"part-{number:05}.parquet", use_dictionary=["g"])


def fit(folder: Path, cap: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    opening.LOADED_CELLS = 0  # so that a trial on fewer rows is streamed too
    wall, cpu = time.perf_counter(), time.process_time()
    fitted = th.fit(MODEL, folder)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    errors = (fitted.params - [TRUTH[name] for name in fitted.params.index]) / fitted.se
    print(fitted, end="\n\n")
    print(f"furthest from the truth: {errors.abs().max():.1f} standard errors")
    print(f"time: {wall:.1f} s ({cpu:.1f} s of CPU)")
    print(f"peak resident memory: {peak / 1e9:.2f} GB, under a cap of {cap / 1e9:g} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--cap", type=float, default=4, help="in GB")
    call = parser.parse_args()
    with TemporaryDirectory() as name, ProcessPoolExecutor(1, get_context("spawn")) as child:
        write(folder := Path(name), call.rows)
        stored = sum(file.stat().st_size for file in folder.iterdir())
        print(
            f"{call.rows:,} rows: {stored / 1e9:.2f} GB of Parquet, {call.rows * COLUMNS * 8 / 1e9:.2f} GB as floats\n"
        )
        child.submit(fit, folder, int(call.cap * 1e9)).result()


if __name__ == "__main__":
    main()
