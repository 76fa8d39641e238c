"""A Dask frame or a folder of Parquet files as a table: loaded if the used columns are small, else left in place."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from thetahat.data import Table
from thetahat.data.columns import is_instance
from thetahat.data.memory import frame_table
from thetahat.partitions.sources import DaskFrame, ParquetFolder, Source
from thetahat.partitions.table import PartitionedTable

LOADED_CELLS = 1 << 26  # rows times used columns: half a gigabyte of floats


def open_table(data: object, wanted: Callable[[], Sequence[str]]) -> Table | None:
    """Return None for data of any other kind. `wanted()` gives the names that may be used."""
    source: Source
    if is_instance(data, "dask.dataframe", "DataFrame"):
        source = DaskFrame(data)
    elif isinstance(data, str | os.PathLike) and (path := Path(data).expanduser()).is_dir():
        source = ParquetFolder(path.resolve())
    else:
        return None
    used = [name for name in dict.fromkeys(wanted()) if name in source.keys]
    if len(source) * len(used) > LOADED_CELLS:
        return PartitionedTable(source, used)
    frame = source.load(used)
    return frame_table(
        source.keys, lambda name: (frame if name in used else source.load([name]))[name], frame.index
    )
