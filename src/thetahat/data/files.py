"""Reading a file of any format, which is known by its content."""

import io
import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from thetahat.data.memory import frame_table
from thetahat.data.options import Options
from thetahat.data.table import Table
from thetahat.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    from thetahat.data.grid import Grid

Source: TypeAlias = str | os.PathLike[str] | BinaryIO

WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Before version 13, a Stata file began with its release, its byte order and a 1.
STATA = re.compile(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01")


def read(
    path: Source,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    names: Sequence[str] | None = None,
    sheet: str | int | None = None,
) -> "pd.DataFrame":
    """Read delimited or aligned text, a workbook, Parquet (a file or a folder) or Stata.

    The layout is found from the file. Where that is ambiguous, a `DataError` names the option to give:
    `sep`, the character between cells, or "tab" or "space"; `decimal`, "." or ","; `encoding`, a Python
    codec; `skip`, the number of lines above the header; `names`, the columns of a file with no header;
    `sheet`, a sheet's name, or its position from 0.
    """
    import pandas as pd

    content = _load(path, Options(sep, decimal, encoding, skip, names, sheet), frozenset(), ())
    return content if isinstance(content, pd.DataFrame) else content.frame()


def read_table(
    source: Source,
    *,
    wanted: Iterable[str] = (),
    observed: Iterable[str] = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    names: Sequence[str] | None = None,
    sheet: str | int | None = None,
) -> Table:
    """Read as `read` does, to a table whose rows are named by their lines.

    The names that a model mentions (`wanted`) help to find the header and the sheet. A lone column of
    numbers with no header takes the model's `observed` name, if it has just one.
    """
    from thetahat.data.grid import Grid

    options = Options(sep, decimal, encoding, skip, names, sheet)
    content = _load(source, options, frozenset(wanted), list(set(observed)))
    if isinstance(content, Grid):
        return content.table()
    return frame_table(content.columns.tolist(), content.__getitem__, content.index)


def _load(
    source: Source, options: Options, wanted: frozenset[str], observed: Sequence[str]
) -> "Grid | pd.DataFrame":
    with naming(source):
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            if path.is_dir():
                return _read_parquet(path, options)
            raw = path.read_bytes()
        else:
            raw = source.read()
        if not isinstance(raw, bytes):
            raise DataError("It is open as text. Pass its path, or open it with mode 'rb'.")
        if not raw:
            raise DataError("It is empty.")
        if raw.startswith(b"PAR1\x15") or (raw.startswith(b"PAR1") and raw.endswith(b"\0PAR1")):
            return _read_parquet(raw, options)
        if STATA.match(raw):
            return _read_stata(raw, options)
        if raw.startswith(WORKBOOK):
            from thetahat.data.excel import read_excel

            return read_excel(raw, options, wanted)
        from thetahat.data.text import read_text

        return read_text(raw, options, wanted, observed)


@contextmanager
def naming(source: Source) -> Iterator[None]:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the input"
    try:
        yield
    except FileNotFoundError:
        raise DataError(f"There is no file {name!r}.") from None
    except OSError as error:
        raise DataError(f"Cannot read {name}. {error.strerror or error}.") from None
    except DataError as error:
        raise DataError(f"Cannot read {name}. {error}") from None


@contextmanager
def reading_parquet() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except pa.ArrowException as error:
        raise DataError(f"It is not valid Parquet: {error}") from None


def parquet_folder(path: Path) -> Any:
    """Return a folder as an Arrow dataset, of which no row has been read."""
    import pyarrow as pa
    from pyarrow import dataset

    if not any(path.rglob("*.parquet")):
        raise DataError("It is a folder, and holds no .parquet files. Name one file.")
    parts = dataset.dataset(path, format="parquet", partitioning="hive")
    # Left alone, Arrow drops the columns that the first file lacks.
    schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return dataset.dataset(path, schema, format="parquet", partitioning="hive")


def _read_parquet(source: Path | bytes, options: Options) -> "pd.DataFrame":
    import pyarrow as pa
    from pyarrow import parquet

    with reading_parquet():
        folder = parquet_folder(source) if isinstance(source, Path) else None
        options.allow("Parquet")
        table = parquet.ParquetFile(pa.py_buffer(source)).read() if folder is None else folder.to_table()
        frame: pd.DataFrame = table.to_pandas()
    return frame


def _read_stata(raw: bytes, options: Options) -> "pd.DataFrame":
    import pandas as pd

    options.allow("a Stata file")
    try:
        frame = pd.read_stata(io.BytesIO(raw))
        # A number with labels for just some values, such as 99 for "refused", is no factor.
        factors = frame.select_dtypes("category")
        partial = [
            str(name) for name, cells in factors.items() if cells.cat.categories.inferred_type != "string"
        ]
        if partial:
            frame[partial] = pd.read_stata(io.BytesIO(raw), convert_categoricals=False)[partial]
    except (ValueError, KeyError, struct.error) as error:
        raise DataError(f"It cannot be read as a Stata file: {' '.join(str(error).split())}") from None
    # Stata's missing text is the empty string.
    return frame.mask(frame.eq(""))
