"""The rows that have every value that a model and its options need."""

from functools import partial

import numpy as np

from thetahat.data import Table
from thetahat.errors import DataError
from thetahat.inference.result import Options
from thetahat.language.binding import incomplete_rows
from thetahat.language.model import Model
from thetahat.partitions import PartitionedTable


def complete_rows(model: Model, table: Table, options: Options) -> Table:
    gaps_in = partial(incomplete_rows, model, extra=list(options.named.values()))
    if isinstance(table, PartitionedTable):
        table = table.without(gaps_in)
    elif (gaps := gaps_in(table)) is None:
        return table
    else:
        table = table.take(np.flatnonzero(~gaps))
    if not table.size:
        raise DataError('Every row lacks a value that the model needs, so missing="drop" leaves none.')
    return table
