"""Tables too large to hold: Dask frames and folders of Parquet files, whose partitions return sums."""

from thetahat.partitions.binding import bind_partitions, read_against, refusal, refuse_jumps
from thetahat.partitions.opening import open_table
from thetahat.partitions.table import PartitionedTable

__all__ = ["PartitionedTable", "bind_partitions", "open_table", "read_against", "refusal", "refuse_jumps"]
