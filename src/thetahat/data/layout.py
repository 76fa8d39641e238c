"""Splitting lines into cells, and finding the separator that accounts for them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from thetahat.data.header import Header, Record, Sample, filled_width
from thetahat.data.notation import is_number
from thetahat.data.options import SPACES, Options, spell_option
from thetahat.errors import DataError

# Aligned text whose cells have single spaces in them.
WIDE_SPACES = "  "
# No text holds this control character.
ONE_COLUMN = "\x01"
SEPARATORS = ("\t", ";", ",", "|", SPACES, WIDE_SPACES)


@dataclass(frozen=True)
class Layout:
    """One reading of the first lines, with the error that rules it out in place of a header."""

    sep: str
    sample: Sample
    header: Header | DataError

    def score(self, wanted: frozenset[str], rivals: Sequence["Layout"]) -> tuple[float, ...]:
        """Rank readings by the model's names that they show, then by how much like a table they look."""
        sample, header = self.sample, self.header
        cells = [cell for row in sample.rows for cell in row if cell]
        numbers = sum(1 for cell in cells if is_number(cell)) / len(cells)
        if isinstance(header, DataError):
            return 0, True, False, False, len(sample.rows) / len(sample.records), numbers
        shown = len(wanted.intersection(header.names))
        likelier = [rival.sep for rival in rivals[: rivals.index(self)] if rival.sep != SPACES]
        fully_split = not any(sep in name for sep in likelier for name in header.names)
        widths = [len(cells) for line, cells in sample.records if line > header.line]
        regular = widths.count(sample.width) / max(len(widths), 1)
        return shown, fully_split, bool(sample.numeric), not header.short, regular, numbers


def split(lines: Iterable[str], sep: str, skip: int = 0) -> Iterator[Record]:
    """Yield the records of `lines`, which follow `skip` others in the file."""
    if sep == SPACES:
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    elif sep == WIDE_SPACES:
        lines = (re.sub(r"\s{2,}", "\t", line.strip()) + "\n" for line in lines)
    pending: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            pending.append(line)
            yield line

    delimiter = "\t" if sep == WIDE_SPACES else sep
    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if len(pending) > 1 and _swallows_rows(pending, delimiter, len(cells)):
                raise csv.Error
            yield Record(skip + reader.line_num, [] if pending[0].isspace() else cells)
            pending.clear()
    except csv.Error:
        raise DataError(
            f"On line {skip + reader.line_num - len(pending) + 1} a quote is left open, or a cell is longer "
            f"than {csv.field_size_limit():,} characters. Close or remove the quote."
        ) from None


def find_layout(
    lines: Sequence[str], skip: int, options: Options, wanted: frozenset[str], observed: Sequence[str]
) -> tuple[str, Header]:
    """Return the separator and header of the one reading that best explains the first lines."""
    text = "".join(lines)
    seps = [options.sep] if options.sep else [sep for sep in SEPARATORS if sep in text] + [ONE_COLUMN]
    layouts = [_reading(lines, skip, sep, options, wanted) for sep in seps]
    *others, last = layouts
    rivals = [layout for layout in others if layout.sample.width > 1]
    if not rivals and last.sample.width == len(observed) == 1 and options.names is None:
        if isinstance(last.header, DataError) and is_number(last.sample.records[0].cells[0]):
            last = _reading(lines, skip, last.sep, replace(options, names=observed), wanted)
    elif rivals and _may_be_one_column(last, rivals):
        _refuse_ambiguous_numbers(last, rivals, options, wanted)
        rivals.insert(0, last)
    best = max(rivals, key=lambda layout: layout.score(wanted, rivals)) if rivals else last
    if isinstance(best.header, DataError):
        raise best.header
    return best.sep, best.header


def _reading(lines: Sequence[str], skip: int, sep: str, options: Options, wanted: frozenset[str]) -> Layout:
    records = []
    try:
        for line, cells in split(lines, sep, skip):
            records.append(Record(line, cells[1:] if sep == SPACES and cells[:1] == ["#"] else cells))
    except DataError as error:
        # The sample may end inside a quote; if the fault is real, reading the rows meets it again.
        if not any(filled_width(cells) for _, cells in records):
            return Layout(sep, Sample([Record(1, ["".join(lines)])]), error)
    sample = Sample(records)
    try:
        header = sample.header(options, wanted)
        if header.short:
            _check_row_names(sample, header, sep, quoted=lines[header.line - skip - 1].startswith('"'))
    except DataError as error:
        return Layout(sep, sample, error)
    return Layout(sep, sample, header)


def _check_row_names(sample: Sample, header: Header, sep: str, *, quoted: bool) -> None:
    """Refuse a header that is one short, unless the first column is plainly R's row names."""
    rows = [cells for line, cells in sample.records if line > header.line]
    firsts = [cells[0] for cells in rows]
    counting = any(firsts == [str(i + start) for i in range(len(rows))] for start in (0, 1))
    labels = len(set(firsts)) == len(rows) and (quoted or counting or not any(map(is_number, firsts)))
    # A decimal comma adds a cell to every row too.
    pairs = (re.search(r"(^|,)-?\d+,\d+(,|$)", ",".join(cells)) for cells in rows)
    if not labels or (sep == "," and sample.width > 2 and not quoted and all(pairs)):
        raise DataError(
            f"The header on line {header.line} has {len(header.names) - 1} names, but the rows have "
            f"{sample.width} cells. Put quotes round numbers and text that hold the separator; or, if the "
            f"first cell is a row's name, use {spell_option('names', ['row', *header.names[1:]])} and "
            f"{spell_option('skip', header.line)}."
        )


def _may_be_one_column(whole: Layout, rivals: list[Layout]) -> bool:
    """Say whether what splits the rows, as in 5,72 or New York, may belong to their cells."""
    if isinstance(whole.header, DataError):
        return False
    name = whole.header.names[0]
    spaced = ", " in name and bool(whole.sample.numeric)
    return all(rival.sep not in name or (rival.sep == "," and spaced) for rival in rivals)


def _refuse_ambiguous_numbers(
    whole: Layout, rivals: list[Layout], options: Options, wanted: frozenset[str]
) -> None:
    if isinstance(whole.header, DataError) or not whole.sample.numeric or options.decimal == ",":
        return
    for rival in rivals:
        if isinstance(rival.header, Header) and len(wanted.intersection(rival.header.names)) < 2:
            line, (cell,) = whole.sample.records[-1]
            raise DataError(
                f"On line {line}, {cell!r} could be one number or two cells. Use "
                f"{spell_option('decimal', ',')} for one, or {spell_option('sep', rival.sep)} for two."
            )


def _swallows_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Tell a stray quote from a cell that really has several lines."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return all(line.count(delimiter) == width - 1 for line in lines)
