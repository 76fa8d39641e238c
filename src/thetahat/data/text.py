"""Delimited and aligned text files."""

import io
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from itertools import islice
from math import inf

import numpy as np
import pyarrow as pa

from thetahat.data.grid import Grid, collect
from thetahat.data.header import SAMPLE_LINES, Header
from thetahat.data.layout import WIDE_SPACES, find_layout, split
from thetahat.data.options import SPACES, Options, spell_option
from thetahat.errors import DataError

# Given a free choice, the detector takes short Western files for Asian ones.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Below this many bytes, Arrow's parser does not repay its import.
LARGE = 100_000
BINARY = re.compile(rb"[\x00-\x08\x0e-\x19]")
EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def read_text(raw: bytes, options: Options, wanted: frozenset[str], observed: Sequence[str]) -> Grid:
    options.allow("a text file", "sep", "decimal", "encoding", "skip", "names")
    data = _as_utf8(raw, options.encoding)
    skip = options.skip or 0
    stream = _lines(data, skip)
    # A few lines are enough when they are very long.
    lines = (list(islice(stream, 20)) + stream.readlines(LARGE))[:SAMPLE_LINES]
    if lines and (hint := EXCEL_HINT.fullmatch(lines[0])):
        options.sep = options.sep or hint[1]
        lines[0] = "\n"
    if not lines and skip:
        raise DataError(f"Nothing is left after skipping {skip:,} lines.")
    sep, header = find_layout(lines, skip, options, wanted, observed)
    body = _parse_regular(data, sep, header) if len(data) > LARGE else None
    columns, numbers = body or collect(split(_lines(data, header.line), sep, header.line), header, "line")
    return Grid(header, columns, numbers, "line", options.decimal, semicolons=sep == ";")


def _as_utf8(raw: bytes, encoding: str | None) -> bytes:
    from charset_normalizer import from_bytes

    # Its scores suit prose, not tables (they take a UTF-8 "°C" for cp1252), so the list's order decides.
    found = [] if encoding else [m.encoding for m in from_bytes(raw, cp_isolation=ENCODINGS, threshold=inf)]
    encoding = next((name for name in ENCODINGS if name in found), encoding)
    try:
        data = raw if encoding is None or "utf_8" in found else raw.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise DataError(f"It cannot be read with the encoding {encoding!r}: {error}.") from None
    if encoding is None or b"\0" in data or BINARY.search(data, 0, LARGE):
        raise DataError(
            "It is not Excel, Parquet or Stata, nor text without control characters. If it is compressed, "
            f"unpack it. If it is text, give its encoding, such as {spell_option('encoding', 'utf-16-le')}."
        )
    data = data.removeprefix(BOM_UTF8)
    if b"\r" in data:
        # Python's csv module doubles the carriage return on Windows.
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # DOS programs end a file with Ctrl-Z.
    return data.removesuffix(b"\x1a")


def _after(data: bytes, lines: int) -> io.BytesIO:
    stream = io.BytesIO(data)
    for _ in islice(stream, lines):
        pass
    return stream


def _lines(data: bytes, skip: int) -> io.TextIOWrapper:
    return io.TextIOWrapper(_after(data, skip), encoding="utf-8")


def _parse_regular(data: bytes, sep: str, header: Header) -> tuple[list[pa.ChunkedArray], np.ndarray] | None:
    """Parse at Arrow's speed, or return None unless every line is one whole row."""
    from pyarrow import csv

    spaced_quotes = b'"' in data and b' "' in data
    if sep in (SPACES, WIDE_SPACES) or not sep.isascii() or spaced_quotes:
        return None
    start, end = _after(data, header.line).tell(), len(data)
    while end > start and data[end - 1] == ord("\n"):
        end -= 1
    keys = [str(i) for i in range(len(header.names))]
    try:
        table = csv.read_csv(
            pa.py_buffer(data)[start:end],
            csv.ReadOptions(column_names=keys),
            csv.ParseOptions(delimiter=sep),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != data.count(b"\n", start, end) + 1:
        return None
    return table.columns, np.arange(table.num_rows) + header.line + 1
