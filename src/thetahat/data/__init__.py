"""Tables and files as checked columns. Knows nothing of models."""

from thetahat.data.files import read, read_table
from thetahat.data.sources import as_table
from thetahat.data.strays import stray_cell
from thetahat.data.table import Column, Table

__all__ = ["Column", "Table", "as_table", "read", "read_table", "stray_cell"]
