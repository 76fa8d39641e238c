"""A Python function as a stage: traced into a graph where that gives its values, and otherwise called."""

import math
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.data import Table
from thetahat.errors import DataError, ModelError
from thetahat.graph import COLUMN, CONSTANT, ONE, Expr, Values, evaluate, ops, symbols_of
from thetahat.language.annotations import Statistic
from thetahat.language.binding import numbers_of
from thetahat.language.calling import Caller, complete_rows, data_of, trial_points, with_stand_ins
from thetahat.language.faults import quoted, tally
from thetahat.language.model import Constraint, Law, Likelihood, Model, Stage, Term
from thetahat.language.opaque import opaque_likelihood, read_statistic
from thetahat.language.signatures import Signature, open_arguments, read_signature
from thetahat.language.tracing import Tape, Traced, Untraceable
from thetahat.messages import listing

_CHECKED_ROWS = 256
_TOLERANCE = 1e-9  # relative; the graph's stable forms differ from the user's by rounding
_LIBRARIES = ("scipy", "pandas", "statsmodels", "sklearn", "jax", "torch", "mpmath")


def mentioned_names(function: object) -> list[str]:
    """Return the names of a stage's arguments, any of which could be a column."""
    function = function.function if isinstance(function, Statistic) else function
    return [each.name for each in open_arguments(function)] if callable(function) else []


def read_function(function: object, table: Table | None, earlier: Mapping[str, Expr], number: int) -> Model:
    """Return a model of the one stage. `earlier` has what its arguments can take from the stages before."""
    if not (callable(function) or isinstance(function, Statistic)):
        raise ModelError(f"A model is a text, a function or a list of stages, not {type(function).__name__}.")
    if table is None:
        raise ModelError(
            "A function cannot be drawn from, and without data it has no columns. Use model text."
        )
    if isinstance(function, Statistic):
        return read_statistic(function.function, table, earlier, number)
    signature = read_signature(function, table, earlier)
    if not any(argument.varies for argument in signature.arguments):
        raise ModelError(
            f"No argument of {signature.label} names a column. It must take the data as arguments, and each "
            f"parameter as another. The columns are {listing(table.names)}."
        )
    if not signature.ranges:
        raise ModelError(
            f"{signature.label} has no parameter to estimate: every argument is already known. If it computes "
            "an estimate, and not a log-likelihood, wrap it in th.Statistic."
        )
    stage = _stage(Caller(function, tuple(signature.arguments)), signature, table, number)
    return Model(
        (stage,),
        signature.sources,
        (signature.label,),
        tuple(_constraints(signature)),
        starts=signature.starts,
    )


def _constraints(signature: Signature) -> Iterator[Constraint]:
    for symbol, limits in signature.ranges.items():
        if limits.low > -math.inf:
            yield Constraint(symbol - limits.low, f"{symbol.name} > {limits.low:.15g}")
        if limits.high < math.inf:
            yield Constraint(limits.high - symbol, f"{symbol.name} < {limits.high:.15g}")


def _stage(caller: Caller, signature: Signature, table: Table, number: int) -> Stage:
    tape = Tape(table.size)
    try:
        trace = _trace(caller, tape)
        _check_lookups(tape, signature, table)
        if not _Audit(caller, signature, table, trace).passes():
            tape.refuse("its trace did not give the same values as a plain call")
    except (ModelError, DataError) as error:
        raise type(error)(f"In {signature.label}: {error}") from error
    except Exception as error:
        reason = _reason(error, tape)
    else:
        _refuse_slips(trace, signature)
        return _likelihood(
            tuple(signature.ranges), trace.loglik, tuple(tape.mentions), signature.label, number
        )
    try:
        return opaque_likelihood(caller, signature, table, reason, number)
    except ModelError:
        if tape.text_as_number is not None:
            numbers_of(table, tape.text_as_number)  # raises the clearer error
        raise


@lru_cache(maxsize=128)
def _likelihood(
    parameters: tuple[Expr, ...], loglik: Expr, mentions: tuple[Law, ...], source: str, number: int
) -> Likelihood:
    """Equal traces give the same stage, so that what later steps work out about it is worked out once."""
    term = Term(loglik, source, mentions=mentions)
    return Likelihood(parameters=parameters, source=source, number=number, terms=(term,))


def _reason(error: Exception, tape: Tape) -> str:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package, *modules = frame.f_globals.get("__name__", "").split(".")
        if package in _LIBRARIES and (public := [name for name in modules[:1] if not name.startswith("_")]):
            return f"it calls {package}.{public[0]}"
    return tape.refusal or f"tracing it raised {type(error).__name__}: {error}"


@dataclass(frozen=True)
class _Trace:
    """One row's `loglik`, and the function's own `result`: the same, or a `total` in the tape's sums."""

    tape: Tape
    loglik: Expr
    result: Expr
    total: bool


def _trace(caller: Caller, tape: Tape) -> _Trace:
    inputs = []
    for argument in caller.arguments:
        shape = (1,) * argument.varies + (len(argument.exprs),) * argument.stacked
        cells = np.fromiter(argument.exprs, dtype=object).reshape(shape)
        inputs.append(Traced(tape, cells, -len(shape) if argument.varies else None, levels=argument.levels))
    with np.errstate(all="ignore"):
        result = tape.lift(caller.apply(inputs))
    if tape.refusal is not None:
        raise Untraceable(tape.refusal)
    if result.cells.size != 1 or result.truth:
        tape.refuse("it does not return one number for each row")
    expr = result.cells.item()
    total = result.axis is None
    loglik = _spread(expr, tape) if total else ops.where(result.kept, expr, 0)
    if not loglik.symbols.isdisjoint(tape.totals):
        tape.refuse("a row's value depends on a sum or mean over the rows")
    return _Trace(tape, loglik, expr, total or result.kept is not ONE)


def _spread(total: Expr, tape: Tape) -> Expr:
    """Return a row's share of a total that is linear in sums over rows; all rows share the rest equally."""
    if total in tape.totals:
        return tape.totals[total]
    summed = [not arg.symbols.isdisjoint(tape.totals) for arg in total.args]
    if not any(summed):
        return total / tape.count()
    if total.op in (ops.add, ops.subtract, ops.negative):
        return total.op(*[_spread(arg, tape) for arg in total.args])
    if (total.op is ops.multiply and not all(summed)) or (total.op is ops.divide and not summed[1]):
        return total.op(*[_spread(arg, tape) if is_sum else arg for arg, is_sum in zip(total.args, summed)])
    return tape.refuse("its result is not a sum over the rows")


class _Audit:
    """Holds a trace against plain calls on a few rows, which is enough since no row depends on another."""

    def __init__(self, caller: Caller, signature: Signature, table: Table, trace: _Trace) -> None:
        self.caller, self.signature, self.trace = caller, signature, trace
        self.data = {}
        for symbol, source in signature.sources.items():
            values = table.column(source.name).values
            self.data[symbol] = values if source.part is None else values[:, source.part]
        step = -(-table.size // _CHECKED_ROWS) or 1
        few = {symbol: values[::step] for symbol, values in self.data.items()}
        self.rows = complete_rows(with_stand_ins(signature, few, -(-table.size // step)))

    def passes(self) -> bool:
        """A disagreement may be the user's own rounding, so a later point that would show it can clear it."""
        worst = 0.0
        for point in trial_points(self.signature):
            if (pair := self._values(point)) is None:
                continue
            traced, plain = pair
            if not (finite := np.isfinite(plain)).any():
                continue
            gaps = np.abs(traced[finite] - plain[finite])
            allowed = _TOLERANCE * (1 + np.abs(plain[finite]))
            if not (gaps <= allowed).all():
                worst = max(worst, np.nan_to_num(gaps, nan=1.0, posinf=1.0).max(), 1e-6)
            elif 2 * len(gaps) >= len(plain) and (not worst or allowed.max() < min(worst, 1)):
                return True
        return not worst

    def _values(self, point: Values) -> tuple[Array, Array] | None:
        rows = self.rows
        traced = self._traced(point, rows)
        if self.trace.total and (finite := np.isfinite(traced)).any() and not finite.all():
            rows = {symbol: values[finite] for symbol, values in rows.items()}
            traced = self._traced(point, rows)
        if not len(traced):
            return None
        self.caller, result = self.caller.settle({**rows, **point}, self.data)
        plain = np.asarray(result, dtype=np.float64)
        if self.trace.total:
            return traced.sum(keepdims=True), plain.sum().reshape(1)
        return traced, plain.reshape(len(traced))

    def _traced(self, point: Values, rows: Mapping[Expr, Array]) -> Array:
        size, trace = len(next(iter(rows.values()))), self.trace
        if trace.tape.used_size and size not in (0, trace.tape.size):
            trace = _trace(self.caller, Tape(size))
        return np.broadcast_to(evaluate([trace.loglik], {**rows, **point})[0], size)


def _check_lookups(tape: Tape, signature: Signature, table: Table) -> None:
    for index, length in dict.fromkeys(tape.lookups):
        symbols = symbols_of([index], COLUMN)
        if symbols and index.symbols <= signature.sources.keys():
            names = [signature.sources[symbol].name for symbol in symbols]
            (places,) = evaluate([index], data_of(signature, table))
            if (bad := (places < 0) | (places >= length) | (places > np.floor(places))).any():
                raise DataError(
                    f"an index into a vector of length {length} must be a whole number from 0 to "
                    f"{length - 1}, but {quoted(names)} breaks this in {tally(table, bad, names[0])}."
                )


def _refuse_slips(trace: _Trace, signature: Signature) -> None:
    label, tape = signature.label, trace.tape
    if idle := [symbol.name for symbol in signature.ranges if symbol not in trace.loglik.symbols]:
        raise ModelError(f"{label} does not depend on {listing(idle)}, and the data have no such column.")
    terms = list(_signed_terms(trace.loglik))
    if tape.mentions and all(sign < 0 for sign, _ in terms):
        densities = {law.distribution.logpdf(*law.observed) for law in tape.mentions}
        if all(term in densities for _, term in terms):
            raise ModelError(
                f"{label} returns minus the log-likelihood, as a minimiser would want. Remove the minus sign."
            )
    if any(term in tape.means for term in (trace.result, -trace.result)):
        raise ModelError(
            f"{label} returns a mean over the rows, whose standard errors would be those of a single row. "
            "Return each row's log-likelihood."
        )


def _signed_terms(expr: Expr) -> Iterator[tuple[float, Expr]]:
    pending = [(1.0, expr)]
    while pending:
        sign, node = pending.pop()
        if node.op in (ops.add, ops.subtract):
            pending += [(sign, node.args[0]), (sign if node.op is ops.add else -sign, node.args[1])]
        elif node.op is ops.negative:
            pending.append((-sign, node.args[0]))
        elif node.op is ops.multiply and node.args[0].op is CONSTANT:
            pending.append((sign * node.args[0].payload, node.args[1]))
        else:
            yield sign, node
