"""Finding the header among the first rows of a text file or a sheet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

from thetahat.data.notation import MISSING, is_number
from thetahat.data.options import Options, spell_option
from thetahat.errors import DataError
from thetahat.messages import listing

SAMPLE_LINES = 200


class Record(NamedTuple):
    """The cells of one row, which ends on `line`, counted from 1."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Header:
    """The rows begin after `line`. If the header is `short`, the empty first name was added for row names."""

    names: list[str]
    line: int
    short: bool = False


class Sample:
    """The first rows that hold anything, and what most of them look like."""

    def __init__(self, records: Sequence[Record], unit: str = "line") -> None:
        stripped = (Record(line, [cell.strip() for cell in cells]) for line, cells in records)
        self.records = [record for record in stripped if any(record.cells)]
        self.unit = unit
        if not self.records:
            raise DataError("There is nothing in it to read.")
        # Rows with numbers outvote a long preamble, and later rows win a tie.
        votes: Counter[int] = Counter()
        for _, cells in reversed(self.records):
            votes[len(cells)] += 3 if any(map(is_number, cells)) else 1
        self.width = votes.most_common(1)[0][0]
        self.rows = [cells for _, cells in self.records if len(cells) == self.width]
        self.filled_width = median_high(map(filled_width, self.rows))
        self.numeric = [i for i, column in enumerate(zip(*self.rows)) if _mostly_numbers(column)]

    def header(self, options: Options, wanted: frozenset[str]) -> Header:
        if options.names is not None:
            return self._named(list(options.names), options.skip)
        first = self.records[0]
        if options.skip is not None and self._fits(first.cells) and not all(map(is_number, first.cells)):
            return self._as_header(first)
        above = self._above_data() if options.skip is None else []
        candidates = [self._as_header(record) for record in above if self._fits(record.cells)]
        candidates = [c for c in candidates if self._is_worded(c.names) or wanted.intersection(c.names)]
        if not candidates:
            raise self._no_header(above[-1] if above else first)
        if not self.numeric:
            return max(candidates, key=lambda header: self._rank(header, wanted))
        # Of titles and a header that look alike, an empty line sets the titles apart.
        starts = [b.line for a, b in pairwise(above) if b.line > a.line + 1]
        ranks = [(*self._rank(c, wanted), c.line >= max(starts, default=0)) for c in candidates]
        best, *rivals = (c for c, rank in zip(candidates, ranks) if rank == max(ranks))
        if rivals and wanted.isdisjoint(best.names):
            raise DataError(
                f"The header could be {self.unit} {best.line} ({listing(best.names, 3)}) or {self.unit} "
                f"{rivals[-1].line} ({listing(rivals[-1].names, 3)}). Say how many {self.unit}s "
                f"stand above it: {best.line - 1}, or {spell_option('skip', rivals[-1].line - 1)}."
            )
        return best

    def _above_data(self) -> list[Record]:
        for position, (_, cells) in enumerate(self.records):
            if len(cells) >= self.filled_width and self._is_data(cells):
                return self.records[:position]
        return self.records

    def _is_data(self, cells: list[str]) -> bool:
        shown = [cells[i] for i in self.numeric if i < len(cells) and cells[i]]
        return bool(shown) and not any(map(_is_word, shown))

    def _is_worded(self, names: list[str]) -> bool:
        heads = [names[i] for i in self.numeric if i < len(names)]
        return sum(map(_is_word, heads)) >= sum(1 for head in heads if is_number(head))

    def _fits(self, cells: list[str]) -> bool:
        cells = _uncommented(cells)
        return len(cells) >= self.filled_width - 1 and filled_width(cells) <= self.width

    def _as_header(self, record: Record) -> Header:
        names = _uncommented(record.cells)
        short = len(names) < self.filled_width
        return Header([""] * short + names, record.line, short)

    def _rank(self, header: Header, wanted: frozenset[str]) -> tuple[int, ...]:
        names = header.names
        words = sum(_is_word(names[i]) for i in self.numeric if i < len(names))
        return not wanted.isdisjoint(names), words, not header.short, sum(map(bool, names[1:]))

    def _named(self, names: list[str], skip: int | None) -> Header:
        if not self.filled_width <= len(names) <= self.width:
            raise DataError(f"The option names lists {len(names)}, but the rows have {self.width} cells.")
        start = skip or 0
        for line, cells in self._above_data() if self.numeric else self.records[:1]:
            if cells[0].startswith("#") or cells == names:
                start = line
            elif self.numeric and skip is None and not any(map(is_number, cells)):
                raise DataError(
                    f"With names given, {self.unit} {line} would be data, but it looks like a title or a "
                    f"header. To leave it out, add {spell_option('skip', line)}."
                )
            else:
                break
        # Empty lines at the top are not rows.
        return Header(names, max(start, self.records[0].line - 1))

    def _no_header(self, record: Record) -> DataError:
        example = spell_option("names", [f"x{i + 1}" for i in range(min(self.filled_width, 20))])
        place = f"{self.unit} {record.line}"
        if not self._fits(record.cells):
            return DataError(
                f"The header seems to be {place}, which has {len(record.cells)} cells, but the rows have "
                f"{self.width}. Put quotes round any cell that holds the separator, or name the columns with "
                f"{example} and {spell_option('skip', record.line)}."
            )
        return DataError(
            f"There is no header: {place} holds numbers. Name the columns, as with {example}; or, if those "
            f"numbers are names, use {spell_option('skip', record.line - 1)}."
        )


def filled_width(cells: Sequence[str]) -> int:
    """Count the cells up to the last that holds anything."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def _is_word(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def _mostly_numbers(column: Sequence[str]) -> bool:
    numbers = sum(1 for cell in column if is_number(cell))
    # Two words are allowed for a title and the header.
    return numbers > 0 and numbers >= sum(map(_is_word, column)) - 2 * bool(is_number(column[-1])) - 1


def _uncommented(cells: list[str]) -> list[str]:
    """Remove the mark with which NumPy and gnuplot begin a header."""
    return [cells[0].removeprefix("# "), *cells[1:]]
