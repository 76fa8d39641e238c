"""A model and a table, joined into a sample whose every needed value is present and finite."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.data import Column, Table, stray_cell
from thetahat.data.columns import NUMBERS
from thetahat.errors import DataError
from thetahat.graph import Expr, evaluate
from thetahat.language.collapsing import collapse
from thetahat.language.faults import quoted, require_column, spell_cell, tally
from thetahat.language.model import Basis, Levels, Model, Source
from thetahat.language.needs import check_conditions, inputs_of, unmet_needs
from thetahat.language.sample import Sample
from thetahat.messages import listing

__all__ = ["bind", "collapse", "columns_of", "incomplete_rows", "numbers_of"]

# The code of a value that is none of its source's levels. Unlike NaN, missing="drop" does not remove it.
_UNSEEN = np.inf
_TRANSPOSED_ROWS = 2048


def columns_of(model: Model, table: Table, symbols: Iterable[Expr] | None = None) -> dict[Expr, Array]:
    """Return the values of the model's column symbols, or of those that the expressions `symbols` need."""
    sources: Collection[Expr] = model.sources
    bases: Sequence[Basis] = model.bases
    if symbols is not None:
        wanted = inputs_of(model, [symbol for expr in symbols for symbol in expr.symbols])
        sources = [symbol for symbol in sources if symbol in wanted]
        bases = [basis for basis in bases if not wanted.isdisjoint(basis.symbols)]
    columns = _sources(model, table, sources)
    for symbol, values in columns.items():
        if model.sources[symbol].levels is not None and (unseen := values == _UNSEEN).any():
            raise _unusable(model.sources[symbol], table, unseen)
    _add_bases(bases, columns)
    return columns


def incomplete_rows(model: Model, table: Table, extra: Sequence[str] = ()) -> Mask | None:
    """Return the rows that lack a needed value, or one in an `extra` column; None if there are none."""
    gaps = [rows for _, rows in unmet_needs(model, _sources(model, table, model.sources))[0]]
    gaps += [np.isnan(_option(table, name, "A weight or cluster").values) for name in extra]
    rows = _union(gaps, table.size)
    return rows if rows.any() else None


def bind(
    model: Model,
    table: Table,
    *,
    weights: str | None = None,
    sampling_weights: str | None = None,
    cluster: str | None = None,
    partition: bool = False,
) -> Sample:
    """Return the rows of positive weight, or raise a `DataError` that names the column at fault.

    A `partition` need not have a weight, a second cluster or a row for each `if`: others may.
    """
    if table.size == 0:
        names = quoted(source.name for source in model.sources.values())
        raise DataError(f"The data have no rows, so there are no values of {names or 'anything'} to fit.")
    columns = _sources(model, table, model.sources)
    frequencies = None if weights is None else _weights(table, weights, "weights")
    scales = None if sampling_weights is None else _weights(table, sampling_weights, "sampling_weights")
    sample = Sample(columns, table.size, frequencies=frequencies, sampling_weights=scales)

    counted: Mask | bool = True
    if (product := sample.weights) is not None and not product.all():
        counted = product > 0
        if not (partition or counted.any()):
            names = quoted(name for name in (weights, sampling_weights) if name is not None)
            raise DataError(f"The weights in {names} are 0 in every row, so there is nothing to fit.")

    _check_present(model, table, columns, counted)
    if not partition:
        check_conditions(model, table, columns, counted)
    if model.bases:
        _add_bases(model.bases, columns)
        _check_bases(model, table, columns, counted)
    if not isinstance(counted, bool):
        sample = sample.take(np.flatnonzero(counted))
    return sample if cluster is None else _clustered(sample, table, cluster, counted, partition)


def numbers_of(table: Table, name: str) -> Array:
    """Return a column that is used as a number; a categorical one gives its levels, if those are numbers."""
    column = table.column(name)
    if column.levels is None:
        return column.values
    if all(isinstance(level, NUMBERS) for level in column.levels):
        return _recode(column, column.levels)
    stray = stray_cell(column)
    row = int(np.argmin(np.isnan(column.values))) if stray is None else stray
    raise DataError(
        f"Column {name!r} is used as a number, but holds text, such as {spell_cell(table, name, row)} in "
        f"{table.row_label(row)}."
    )


def _sources(model: Model, table: Table, symbols: Iterable[Expr]) -> dict[Expr, Array]:
    columns = {}
    matrices: dict[str, Array] = {}
    for symbol in symbols:
        source = model.sources[symbol]
        name = source.name
        require_column(table, name, "The model")
        if source.part is not None:
            if name not in matrices:
                matrices[name] = _matrix(model, table, name)
            values = matrices[name][source.part]
        elif table.column(name).values.ndim != 1:
            raise DataError(f"Column {name!r} is a matrix, but the model takes one value a row from it.")
        elif source.levels is None:
            values = numbers_of(table, name)
        else:
            values = _positions(table.column(name), source.levels)
        columns[symbol] = values
    return columns


def _matrix(model: Model, table: Table, name: str) -> Array:
    """Return a matrix's columns as contiguous rows."""
    values = numbers_of(table, name)
    width = sum(source.name == name for source in model.sources.values())
    if values.shape[1:] != (width,):
        raise DataError(f"The model takes {name!r} as a matrix of {width} columns, not {values.shape}.")
    parts = np.empty(values.shape[::-1])
    for start in range(0, table.size, _TRANSPOSED_ROWS):  # by blocks, so that memory is read once
        parts[:, start : start + _TRANSPOSED_ROWS] = values[start : start + _TRANSPOSED_ROWS].T
    return parts


def _positions(column: Column, levels: Levels) -> Array:
    if column.levels == levels:
        return column.values
    place = {level: position for position, level in enumerate(levels)}
    if column.levels is not None:
        return _recode(column, [place.get(level, _UNSEEN) for level in column.levels])
    pairs = sorted((level, position) for level, position in place.items() if isinstance(level, NUMBERS))
    keys, codes = np.array([*pairs, (np.nan, np.nan)]).T  # NaN sorts last, so missing values land on it
    found = np.searchsorted(keys, column.values)
    return np.where((keys[found] == column.values) | np.isnan(column.values), codes[found], _UNSEEN)


def _recode(column: Column, numbers: Sequence[object]) -> Array:
    lookup = np.array([*numbers, np.nan], dtype=np.float64)
    return lookup[np.where(np.isnan(column.values), -1, column.values).astype(np.intp)]


def _add_bases(bases: Iterable[Basis], columns: dict[Expr, Array]) -> None:
    for basis in bases:
        (inputs,) = evaluate([basis.of], columns)
        finite = np.isfinite(inputs)
        parts = np.full((len(basis.symbols), len(inputs)), np.nan)
        if finite.any():
            parts[:, finite] = basis.compute(inputs[finite]).T
        columns.update(zip(basis.symbols, parts))


def _union(masks: Iterable[Mask], size: int) -> Mask:
    rows = np.zeros(size, dtype=bool)
    for mask in masks:
        rows |= mask
    return rows


def _check_present(model: Model, table: Table, columns: dict[Expr, Array], counted: Mask | bool) -> None:
    missing, infinite = unmet_needs(model, columns, counted)
    if missing:
        rows = _union([rows for _, rows in missing], table.size)
        first = np.argmax(rows)
        names = [model.sources[symbol].name for symbol, gap in missing if gap[first]]
        # Dropping the unselected rows of a selection model would take its first stage's data away.
        advice = " If only one stage needs it, limit that stage with `if`." * (len(model.stages) > 1)
        raise _missing(table, rows, names, advice)
    if infinite:
        symbol, rows = infinite[0]
        raise _unusable(model.sources[symbol], table, rows)


def _check_bases(model: Model, table: Table, columns: dict[Expr, Array], counted: Mask | bool) -> None:
    missing, infinite = unmet_needs(model, columns, counted)
    for symbol, rows in (missing + infinite)[:1]:
        inputs = inputs_of(model, [symbol])
        names = [source.name for other, source in model.sources.items() if other in inputs]
        where = tally(table, rows, names[0])
        raise DataError(f"{symbol.name} cannot be computed from {quoted(names)} in {where}.")


def _missing(table: Table, rows: Mask, names: Iterable[str], advice: str = "") -> DataError:
    return DataError(
        f"A value is missing in {np.count_nonzero(rows):,} of {table.size:,} rows (first: "
        f"{table.row_label(int(np.argmax(rows)))}, in {quoted(names)}). "
        f'Fill them in, or pass missing="drop" to leave those rows out of a fit.{advice}'
    )


def _unusable(source: Source, table: Table, rows: Mask) -> DataError:
    where = tally(table, rows, source.name)
    if source.levels is None:
        return DataError(f"Column {source.name!r} is infinite in {where}. Recode or drop those rows.")
    return DataError(
        f"Column {source.name!r} has a level that the model does not know in {where}. "
        f"Its levels are {listing(source.levels)}."
    )


def _option(table: Table, name: str, purpose: str) -> Column:
    require_column(table, name, purpose)
    column = table.column(name)
    if column.values.ndim != 1:
        raise DataError(f"{purpose} needs one value a row, but column {name!r} is a matrix.")
    return column


def _weights(table: Table, name: str, option: str) -> Array:
    _option(table, name, f"{option}=")
    values = numbers_of(table, name)
    if not (values.min() >= 0 and values.max() < np.inf):
        if (gaps := np.isnan(values)).any():
            raise _missing(table, gaps, [name])
        where = tally(table, (values < 0) | np.isinf(values), name)
        raise DataError(f"Weights cannot be negative or infinite, but {name!r} breaks this in {where}.")
    if option == "weights" and (fractional := values != np.floor(values)).any():
        raise DataError(
            f"weights= counts repeated rows, so it needs whole numbers, but {name!r} breaks this in "
            f"{tally(table, fractional, name)}. For survey or inverse-probability weights, pass "
            f"sampling_weights={name!r}."
        )
    return values


def _clustered(sample: Sample, table: Table, name: str, counted: Mask | bool, partition: bool) -> Sample:
    values, levels = (column := _option(table, name, "cluster=")).values, column.levels
    if (gaps := np.isnan(values) & counted).any():
        raise _missing(table, gaps, [name])
    if (endless := np.isinf(values) & counted).any():
        raise _unusable(Source(name), table, endless)
    labels, codes = np.unique(values if sample.rows is None else values[sample.rows], return_inverse=True)
    if partition:
        labels = labels if levels is None else np.array(levels, dtype=object)[labels.astype(np.intp)]
        return replace(sample, clusters=codes, labels=labels)
    if len(labels) < 2:
        only = spell_cell(table, name, int(np.argmax(counted)))
        raise DataError(f"Clustered errors need two clusters or more, but {name!r} is {only} in every row.")
    return replace(sample, clusters=codes)
