"""What a text learns from a table. Each question is recorded, so that a reading can be reused."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import cast

import numpy as np

from thetahat.arrays import Array
from thetahat.data.notation import is_number
from thetahat.data.strays import UNIT_SIGNS, stray_cell
from thetahat.data.table import Table
from thetahat.errors import DataError
from thetahat.graph import ONE, Expr, column, evaluate, ops
from thetahat.language.binding import columns_of
from thetahat.language.limits import MAX_DENSE_COLUMNS
from thetahat.language.model import Basis, Levels, Model, Source
from thetahat.language.tree import Node
from thetahat.messages import listing

_COUNTED_ROWS = 2_000  # from here on, marking whole numbers in a table is quicker than sorting them


@dataclass(frozen=True, eq=False)
class Coded:
    """A variable held as its `position` among `levels`. `name` is the column's, or the expression's text."""

    position: Expr
    levels: Levels
    name: str
    own_order: bool = False

    @property
    def numbers(self) -> tuple[float, ...] | None:
        """Return the levels if all are numbers, as a categorical column's can be."""
        numeric = all(isinstance(level, Real) for level in self.levels)
        return cast(tuple[float, ...], self.levels) if numeric else None

    def among(self, levels: Levels, otherwise: float = math.nan) -> Expr:
        """Return the position among other levels."""
        places = {level: place for place, level in enumerate(levels)}
        return ops.select(self.position, *[places.get(level, otherwise) for level in self.levels])


class Columns:
    """The columns that a model has used so far. Those `to_draw` exist only once they are simulated."""

    def __init__(self, table: Table | None, to_draw: Iterable[str] = ()) -> None:
        self.table = table
        present = () if table is None else table.names
        self.to_draw = [name for name in to_draw if name not in present]
        self.names = dict.fromkeys([*present, *self.to_draw])
        self.used: dict[str, Expr | Coded] = {}
        self.sources: dict[Expr, Source] = {}
        self.bases: list[Basis] = []
        self.answers: list[tuple[Callable[[Table], object], object]] = []

    def get(self, node: Node) -> Expr | Coded:
        name = node.value
        if name not in self.used:
            symbol, levels, own_order = column(name), None, False
            if self.table is not None and name not in self.to_draw:
                levels, own_order, dimensions, _ = kind = _kind(name, self.table)
                self.answers.append((partial(_kind, name), kind))
                if dimensions != 1:
                    raise node.error(f"'{name}' is a matrix, which only a model function can use.", DataError)
            self.sources[symbol] = Source(name, levels)
            self.used[name] = symbol if levels is None else Coded(symbol, levels, name, own_order)
        return self.used[name]

    def values(self, expr: Expr, node: Node) -> Array:
        """Return an expression of data alone for each row."""
        return _values(expr, self._inputs([expr], node), self._table(node))

    def _table(self, node: Node) -> Table:
        if self.table is None:
            raise node.error("There are no data from which to find this one's levels. Give levels=[...].")
        return self.table

    def _inputs(self, exprs: list[Expr], node: Node) -> Model:
        """Return a model of no stages that says how to get the columns of `exprs`."""
        if not all(self.computable(expr) for expr in exprs):
            raise node.error("Levels and knots can only be found from columns that are in the data.")
        return Model((), dict(self.sources), (), bases=tuple(self.bases))

    def computable(self, expr: Expr) -> bool:
        """Say whether the table alone settles an expression: no estimate, rank or draw is in it."""
        derived = {symbol for basis in self.bases for symbol in basis.symbols}
        return all(
            symbol in self.sources and self.sources[symbol].name not in self.to_draw
            for symbol in expr.symbols - derived
        )

    def _distinct(self, expr: Expr, condition: Expr, node: Node) -> tuple[float, ...]:
        table = self._table(node)
        question = partial(_distinct, expr, condition, self._inputs([expr, condition], node))
        self.answers.append((question, answer := question(table)))
        return answer

    def factor(self, value: Expr | Coded, node: Node, levels: Levels | None, condition: Expr) -> Coded:
        """Code a variable by the `levels` given, or else by those that occur where `condition` holds."""
        position = value.position if isinstance(value, Coded) else value
        if levels is not None and not self.computable(position):
            return self._code(value, node, levels, levels)
        everywhere = value.levels if isinstance(value, Coded) else self._distinct(value, ONE, node)
        occurring = everywhere
        if condition is not ONE and self.computable(condition) and self.computable(position):
            found = self._distinct(position, condition, node)
            occurring = (
                tuple(everywhere[int(place)] for place in found) if isinstance(value, Coded) else found
            )
        if not occurring:
            raise node.error(f"'{node.source}' has no values in the rows that count.", DataError)
        if levels is not None and (others := sorted(set(occurring) - set(levels), key=str)):
            message = (
                f"'{node.source}' holds {listing(others)}, but its levels are given as {listing(levels)}."
            )
            raise node.error(message, DataError)
        return self._code(value, node, everywhere, occurring if levels is None else levels)

    def _code(self, value: Expr | Coded, node: Node, everywhere: Levels, levels: Levels) -> Coded:
        if isinstance(value, Coded) and value.levels == levels:
            return value
        if not set(everywhere) <= set(levels):
            # Rows that do not count hold further levels, which the column must still be able to take.
            whole = self._code(value, node, everywhere, everywhere)
            return Coded(whole.among(levels), levels, whole.name, whole.own_order)
        source = self.sources.get(value.position if isinstance(value, Coded) else value)
        if source is not None:
            coded = Coded(self.new_symbol(f"C({source.name})", levels), levels, source.name)
            self.sources[coded.position] = Source(source.name, levels)
            if source.name in self.to_draw and not coded.numbers:
                self.used[source.name] = coded
            return coded
        if isinstance(value, Coded):
            return Coded(value.among(levels), levels, value.name)
        return Coded(_position(value, levels, node), levels, node.source)

    def new_symbol(self, name: str, levels: Levels | None = None) -> Expr:
        """Return a column symbol that is not the table's, nor in use with other levels."""
        while name in self.names or self.sources.get(column(name), Source(name, levels)).levels != levels:
            name += "'"
        return column(name)

    def sources_for(self, used: set[Expr]) -> dict[Expr, Source]:
        """Return the sources, less the plain form of a column that was only `used` in a coded form."""
        used = used.union(*(basis.of.symbols for basis in self.bases))
        recoded = {
            column(source.name) for symbol, source in self.sources.items() if symbol.name != source.name
        }
        return {
            symbol: source
            for symbol, source in self.sources.items()
            if symbol in used or symbol not in recoded
        }

    def stray_cell(self, coded: Coded) -> str | None:
        """If most cells of a text column are numbers, describe the first one that is not."""
        if coded.own_order or self.table is None or coded.name not in self.table.names:
            return None
        if not any(is_number(str(level).strip().strip(UNIT_SIGNS)) for level in coded.levels):
            return None
        self.answers.append((question := partial(_stray_cell, coded.name), answer := question(self.table)))
        return answer


def _position(value: Expr, levels: Levels, node: Node) -> Expr:
    if len(levels) > MAX_DENSE_COLUMNS:
        message = f"This has {len(levels):,} levels; the limit for an expression is {MAX_DENSE_COLUMNS}."
        raise node.error(f"{message} Make it a column of the data.")
    if (numbers := Coded(value, levels, node.source).numbers) is None:
        raise node.error(f"This is a number, but its levels are given as {listing(levels)}.")
    found = ops.total(place * ops.equal(value, level) for place, level in enumerate(numbers, 1))
    return ops.where(found, found - 1, math.nan)


def _kind(name: str, table: Table) -> tuple[Levels | None, bool, int, type]:
    found = table.column(name)
    # True equals 1, but names a coefficient differently.
    return found.levels, found.own_order, found.values.ndim, type(found.levels and found.levels[0])


def _values(expr: Expr, inputs: Model, table: Table) -> Array:
    source = inputs.sources.get(expr)
    if source is not None and (found := table.column(source.name)).levels == source.levels:
        return found.values
    return evaluate([expr], columns_of(inputs, table, [expr]))[0]


def _distinct(expr: Expr, condition: Expr, inputs: Model, table: Table) -> tuple[float, ...]:
    """Return the finite values that occur, sorted, with whole numbers as integers."""
    return table.gather(partial(_occurring, expr, condition, inputs), lambda a, b: tuple(sorted({*a, *b})))


def _occurring(expr: Expr, condition: Expr, inputs: Model, table: Table) -> tuple[float, ...]:
    values = _values(expr, inputs, table)
    if condition is not ONE:
        values = values[_values(condition, inputs, table) != 0]
    if values.size >= _COUNTED_ROWS:
        low, high = values.min(), values.max()
        small = -(2**31) < low <= high < min(2**31, low + values.size)
        if small and np.array_equal(whole := values.astype(np.intp), values):
            whole -= int(low)
            return tuple((np.flatnonzero(np.bincount(whole)) + int(low)).tolist())
    return tuple(int(v) if v.is_integer() else v for v in np.unique(values).tolist() if math.isfinite(v))


def _stray_cell(name: str, table: Table) -> str | None:
    found = table.column(name)
    levels = found.levels or ()
    if (row := stray_cell(found)) is not None:
        return f"among its numbers, {table.row_label(row)} has {levels[int(found.values[row])]!r}"
    if all(is_number(str(level)) for level in levels):
        return f"its numbers, such as {levels[0]!r}, are stored as text"
    return None
