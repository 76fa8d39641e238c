"""Which columns a model needs in which rows: a statement needs its own only where its `if` can hold."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.data import Table
from thetahat.errors import DataError
from thetahat.graph import COLUMN, ONE, ZERO, Expr, ops, postorder, symbols_of, truths
from thetahat.language.faults import quoted
from thetahat.language.model import (
    Equations,
    Law,
    Likelihood,
    Model,
    Moment,
    OpaqueLikelihood,
    OpaqueStatistic,
    Ranks,
    Stage,
)

Faults: TypeAlias = list[tuple[Expr, Mask]]


@dataclass(frozen=True)
class Statement:
    """`exprs` are what the statement computes; a `law` stands for its own log-likelihood.

    One that `branches` needs no value in a branch of a `where` that is not taken. A likelihood's starts and
    designs read every row, so it does.
    """

    source: str
    condition: Expr
    exprs: tuple[Expr, ...]
    law: Law | None = None
    mentions: tuple[Law, ...] = ()
    branches: bool = False


_STATEMENTS: WeakKeyDictionary[Model, list[Statement]] = WeakKeyDictionary()


def statements_of(stage: Stage) -> Iterator[Statement]:
    if isinstance(stage, Likelihood):
        for term in stage.terms:
            yield Statement(term.source, term.condition, (term.loglik,), term.law, term.mentions)
    elif isinstance(stage, Equations):
        for equation in stage.equations:
            yield Statement(equation.source, equation.condition, (equation.expr,), branches=True)
    elif isinstance(stage, Moment):
        args = tuple(arg for statistic in stage.statistics for arg in statistic.args)
        yield Statement(stage.source, stage.condition, args, branches=True)
    elif isinstance(stage, Ranks):
        yield Statement(stage.source, stage.condition, (stage.of,))
    elif isinstance(stage, OpaqueLikelihood | OpaqueStatistic):
        yield Statement(stage.source, ONE, stage.columns)


def open_ends(law: Law | None) -> tuple[Expr, ...]:
    """Return the ends of an observed interval, which may be empty or infinite."""
    if law is None or law.distribution.uncensored().dimension == law.distribution.dimension:
        return ()
    return law.observed


def inputs_of(model: Model, symbols: Iterable[Expr]) -> set[Expr]:
    """Return `symbols` with the columns from which the rank margins and bases among them are made."""
    made_from = {stage.margin: stage.of for stage in model.stages if isinstance(stage, Ranks)}
    made_from |= {symbol: basis.of for basis in model.bases for symbol in basis.symbols}
    found = set(symbols)
    pending = list(found)
    while pending:
        if (expr := made_from.get(pending.pop())) is not None:
            pending += expr.symbols - found
            found |= expr.symbols
    return found


def unmet_needs(
    model: Model, columns: Mapping[Expr, Array], counted: Mask | bool = True
) -> tuple[Faults, Faults]:
    """Return the columns that are missing, and those that are infinite, with the rows where that matters."""
    flawed = [symbol for symbol, x in columns.items() if np.count_nonzero(np.isfinite(x)) < x.size]
    if not flawed:
        return [], []
    needed: dict[Expr, Mask] = dict.fromkeys(flawed, np.array(False))
    for statement in _statements(model):
        holds, fails = _decided(model, statement.condition, columns)
        uses = [(statement.condition.symbols, ~(holds | fails))]
        if ends := open_ends(statement.law):
            assert statement.law is not None
            empty = [_lacking(inputs_of(model, end.symbols), columns) for end in ends]
            uses.append((ends[0].symbols | ends[1].symbols, ~fails & empty[0] & empty[1]))
            uses.append((statement.law.distribution.uncensored().logpdf(ONE).symbols, ~fails))
        else:
            for expr in statement.exprs:
                uses += (
                    _by_branch(model, expr, ~fails, columns)
                    if statement.branches
                    else [(expr.symbols, ~fails)]
                )
        for symbols, rows in uses:
            for symbol in inputs_of(model, symbols).intersection(needed):
                needed[symbol] = needed[symbol] | (rows & counted)

    def faults(test: np.ufunc) -> Faults:
        return [(symbol, bad) for symbol in flawed if (bad := needed[symbol] & test(columns[symbol])).any()]

    return faults(np.isnan), faults(np.isinf)


def _by_branch(
    model: Model, root: Expr, rows: Mask, columns: Mapping[Expr, Array]
) -> list[tuple[frozenset[Expr], Mask]]:
    """Return each column beneath `root` with the rows in which a `where` may take it."""
    reached, order = {root: rows}, postorder([root])
    for node in reversed(order):
        taken = [reached[node]] * len(node.args)
        if node.op is ops.where:
            holds, fails = _decided(model, node.args[0], columns)
            taken = [reached[node] & ~settled for settled in (holds | fails, fails, holds)]
        for arg, some in zip(node.args, taken):
            reached[arg] = reached[arg] | some if arg in reached else some
    return [(node.symbols, reached[node]) for node in order if node.op is COLUMN]


def conditions_met(model: Model, columns: Mapping[Expr, Array], counted: Mask | bool = True) -> list[bool]:
    """Say for each statement whether its condition may hold in some row."""
    return [
        each.condition is ONE or bool(np.any(~_decided(model, each.condition, columns)[1] & counted))
        for each in _statements(model)
    ]


def refuse_unmet(model: Model, met: Iterable[bool]) -> None:
    for statement, holds in zip(_statements(model), met):
        if not holds:
            used = symbols_of([statement.condition], COLUMN)
            names = [model.sources[symbol].name for symbol in used if symbol in model.sources]
            check = f" Check the values of {quoted(names)}." if names else ""
            raise DataError(f"The condition of `{statement.source}` holds in no row.{check}")


def check_conditions(model: Model, table: Table, columns: Mapping[Expr, Array], counted: Mask | bool) -> None:
    """Refuse an `if` that holds nowhere, and a rank margin that is used outside its own `if`."""
    refuse_unmet(model, conditions_met(model, columns, counted))
    for stage in model.stages:
        if not isinstance(stage, Ranks) or stage.condition is ONE:
            continue
        unranked = _decided(model, stage.condition, columns)[1] & counted
        for statement in _statements(model):
            if any(stage.margin in expr.symbols for expr in statement.exprs):
                rows = np.broadcast_to(
                    unranked & _decided(model, statement.condition, columns)[0], table.size
                )
                if rows.any():
                    raise DataError(
                        f"`{statement.source}` uses {stage.margin.name!r} in {np.count_nonzero(rows):,} rows "
                        f"that `{stage.source}` leaves out (first: {table.row_label(int(np.argmax(rows)))}). "
                        "Give it the same condition."
                    )


def _statements(model: Model) -> list[Statement]:
    if (found := _STATEMENTS.get(model)) is None:
        found = _STATEMENTS[model] = [each for stage in model.stages for each in statements_of(stage)]
    return found


def _lacking(symbols: Iterable[Expr], columns: Mapping[Expr, Array]) -> Mask:
    rows = np.array(False)
    for symbol in symbols:
        if symbol in columns:
            rows = rows | np.isnan(columns[symbol])
    return rows


def _decided(model: Model, condition: Expr, columns: Mapping[Expr, Array]) -> tuple[Mask, Mask]:
    """Return where the condition surely holds and where it surely fails.

    It does neither where the answer rests on an estimate, or on a value that is missing or infinite.
    """
    op, args = condition.op, condition.args
    if op is ops.both or op is ops.either:
        (holds, fails), (also_holds, also_fails) = (_decided(model, arg, columns) for arg in args)
        if op is ops.both:
            return holds & also_holds, fails | also_fails
        return holds | also_holds, fails & also_fails
    if op is ops.equal and args[1] is ZERO:
        return _decided(model, args[0], columns)[::-1]
    if not all(symbol in model.sources for symbol in condition.symbols):
        return np.array(False), np.array(False)
    (true,) = truths([condition], columns)
    known = np.array(True)
    if op not in (ops.equal, ops.not_equal) or args[0] is not args[1]:  # x == x asks whether x is present
        for symbol in condition.symbols:
            known = known & np.isfinite(columns[symbol])
    return true & known, ~true & known
