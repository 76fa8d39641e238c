"""Checks that a stage's data, and the estimates plugged into it, are ones that its model allows."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from weakref import WeakKeyDictionary

import numpy as np

from thetahat.arrays import Mask
from thetahat.data import Table
from thetahat.distributions.arguments import describe_range, in_range
from thetahat.distributions.facts import Requirement
from thetahat.errors import DataError, ModelError
from thetahat.graph import COLUMN, ONE, PARAMETER, Expr, Op, Values, evaluate, ops, symbols_of, truths
from thetahat.language.faults import quoted, spell_cell, spell_number
from thetahat.language.model import Stage
from thetahat.language.needs import Statement, open_ends, statements_of
from thetahat.language.sample import Sample

_BLOCK = 1 << 14

# An infinite argument leaves these infinite or NaN; others, such as exp and minimum, can absorb it.
_KEEP_INFINITY = {ops.add, ops.subtract, ops.multiply, ops.times, ops.negative, ops.absolute}
_KEEP_INFINITY |= {ops.log, ops.log1p, ops.sqrt, ops.lgamma, ops.where, ops.select}
# Finite arguments give these a finite value, so they need no check of their own.
_TOTAL = {ops.add, ops.subtract, ops.multiply, ops.times, ops.negative, ops.absolute, ops.sign, ops.floor}
_TOTAL |= {ops.where, ops.minimum, ops.maximum, ops.both, ops.either, ops.hold, *ops.COMPARISONS}
_TOTAL |= {ops.logistic, ops.log_logistic, ops.logaddexp, ops.erf, ops.normcdf, ops.log_normcdf}
_TOTAL |= {ops.sin, ops.cos, ops.tan, ops.atan, ops.tanh}
# Arguments at which these are surely finite: far cheaper to test than the function is to compute.
_SAFE_AT: dict[Op, Callable[..., Expr]] = {
    ops.log: lambda x: x > 0,
    ops.lgamma: lambda x: x > 0,
    ops.stirling: lambda order, x: x > 0,
    ops.log1p: lambda x: x > -1,
    ops.exp: lambda x: x < 700,
}


@dataclass(frozen=True)
class _Probe:
    """In the rows where `guard` is true, `holds` must be; `screen` is a cheaper condition that implies it.

    A row is excused where `unless` has a finite value, which shows that it takes another branch.
    """

    guard: Expr
    holds: Expr
    screen: Expr
    subject: Expr
    needs: str
    source: str
    unless: Expr | None = None


_Plan = tuple[tuple[Expr, ...], list[_Probe]]
_PLANS: WeakKeyDictionary[Stage, dict[frozenset[Expr], _Plan]] = WeakKeyDictionary()


def check_stage(stage: Stage, sample: Sample, table: Table, known: Values, free: Collection[Expr]) -> None:
    """Raise a `DataError` if no values of the `free` parameters could have produced the sample."""
    screens, probes = _plan(stage, frozenset(known).difference(free))
    if screens and sample.parts is not None:
        sample.parts.gather(lambda part, rows: check_stage(stage, part, rows, known, free), lambda *_: None)
        return
    if passes_screens(stage, sample, known, free):
        return
    values = {**known, **sample.columns}
    weights = sample.weights
    for probe in probes:
        guard, holds = truths([probe.guard, probe.holds], values)
        bad = guard & ~holds & (np.ones(sample.size, bool) if weights is None else weights > 0)
        if bad.any() and probe.unless is not None:
            anywhere = dict.fromkeys(probe.unless.symbols, 0.5)
            bad &= ~np.isfinite(evaluate([probe.unless], anywhere | values)[0])
        if bad.any():
            raise _explain(probe, bad, sample, table, values)


def passes_screens(stage: Stage, sample: Sample, known: Values, free: Collection[Expr]) -> bool:
    """Say whether quick tests show that `check_stage` would accept every replicate."""
    screens, _ = _plan(stage, frozenset(known).difference(free))
    for start in range(0, sample.size if screens else 0, _BLOCK):
        block = sample if sample.size <= _BLOCK else sample.take(slice(start, start + _BLOCK))
        for truth in truths(screens, {**known, **block.columns}):
            if np.count_nonzero(truth) < truth.size:
                return False
    return True


def _plan(stage: Stage, known: frozenset[Expr]) -> _Plan:
    if (plans := _PLANS.get(stage)) is None:
        plans = _PLANS[stage] = {}
    if known not in plans:
        probes = [probe for statement in statements_of(stage) for probe in _Prober(statement, known).probes()]
        probes = [probe for probe in probes if probe.holds is not ONE]
        screens = (p.screen if p.guard is ONE else ~p.guard | p.screen for p in probes)
        plans[known] = tuple(dict.fromkeys(screens)), probes
    return plans[known]


class _Prober:
    """Finds what can be tested of one statement before its free parameters have values."""

    def __init__(self, statement: Statement, known: frozenset[Expr]) -> None:
        self.statement, self.known = statement, known
        self.seen: set[tuple[Expr, Expr, bool]] = set()

    def settled(self, *exprs: Expr) -> bool:
        return all(s.op is COLUMN or s in self.known for expr in exprs for s in expr.symbols)

    def probes(self) -> Iterator[_Probe]:
        statement = self.statement
        guard, law = statement.condition, statement.law
        yield from self.hazards(guard, ONE, finite=False)
        if not self.settled(guard):
            return
        if law is None:
            for mention in statement.mentions:
                for requirement in mention.distribution.requirements():
                    yield from self.argument(requirement, guard, unless=statement.exprs[0])
            for expr in statement.exprs:
                yield from self.hazards(expr, guard, finite=True)
            return
        ends = open_ends(law)
        for y in law.observed:
            present = [ops.equal(symbol, symbol) for symbol in symbols_of([y], COLUMN)] if ends else []
            yield from self.hazards(y, reduce(_within, present, guard), finite=not ends)
        for requirement in law.distribution.requirements():
            yield from self.argument(requirement, guard)
        for check in law.distribution.checks(*law.observed):
            if self.settled(check.holds, check.subject):
                yield _Probe(guard, check.holds, check.holds, check.subject, check.needs, statement.source)

    def argument(self, requirement: Requirement, guard: Expr, unless: Expr | None = None) -> Iterator[_Probe]:
        expr, closed = requirement.expr, requirement.closed
        settled = self.settled(expr)
        may_be_infinite = settled and all(closed)  # as the end of a truncation may
        yield from self.hazards(expr, guard, finite=not may_be_infinite, throughout=True, unless=unless)
        if settled:
            holds = in_range(requirement)
            needs = f"{requirement.label} must be {describe_range(requirement.low, requirement.high, closed)}"
            yield _Probe(guard, holds, holds, expr, needs, self.statement.source, unless)

    def hazards(
        self, root: Expr, guard: Expr, *, finite: bool, throughout: bool = False, unless: Expr | None = None
    ) -> Iterator[_Probe]:
        """Probe each settled part of `root` that can be NaN or, where that spoils a `finite` root, infinite.

        With `throughout`, any infinity that meets a free parameter spoils it, as in a linear predictor.
        """
        found = []
        stack = [(root, guard, finite)]
        while stack:
            node, guard, finite = entry = stack.pop()
            if not node.args or entry in self.seen or not (node.varies or node.symbols & self.known):
                continue
            self.seen.add(entry)
            settled = self.settled(node)
            if settled and node.op not in _TOTAL:
                holds = abs(node) < math.inf if finite else ops.equal(node, node)
                screen = _SAFE_AT[node.op](*node.args) if node.op in _SAFE_AT else holds
                what = "a division" if node.op is ops.divide else f"{node.op.name}(...)"
                needs = f"{what} must give a finite number"
                found.append(_Probe(guard, holds, screen, node, needs, self.statement.source, unless))
            keeps = node.op in _KEEP_INFINITY or (throughout and not settled)
            for place, (arg, branch) in enumerate(_branches(node)):
                if self.settled(branch):
                    numerator = node.op is ops.divide and place == 0
                    stack.append((arg, _within(guard, branch), finite and (keeps or numerator)))
        # Smaller parts first, so that the error names where the trouble starts.
        yield from reversed(found)


def _within(guard: Expr, condition: Expr) -> Expr:
    return condition if guard is ONE else guard if condition is ONE else guard & condition


def _branches(node: Expr) -> list[tuple[Expr, Expr]]:
    """Pair each argument with the condition under which its value counts."""
    first, *rest = node.args
    if node.op is ops.where:
        return [(first, ONE), (rest[0], first), (rest[1], ~first)]
    if node.op is ops.select:
        return [(first, ONE), *((arg, ops.equal(first, k)) for k, arg in enumerate(rest) if arg.args)]
    if node.op in (ops.times, ops.both, ops.either):
        return [(first, ONE), (rest[0], ~first if node.op is ops.either else first)]
    return [(arg, ONE) for arg in node.args]


def _explain(probe: _Probe, bad: Mask, sample: Sample, table: Table, values: Values) -> ValueError:
    subject = probe.subject
    parts = [subject, probe.holds]
    estimates = [f"{s.name} = {float(values[s]):.6g}" for s in symbols_of(parts, PARAMETER)]
    given = f", given {' and '.join(estimates)}" if estimates else ""
    places = np.arange(sample.size) if sample.rows is None else sample.rows
    position = int(np.flatnonzero(bad)[np.argmin(places[bad])])
    row = int(places[position])

    def spell(expr: Expr) -> str:
        if expr.op is COLUMN and expr.name in table.names:
            return spell_cell(table, expr.name, row)
        return spell_number(np.broadcast_to(evaluate([expr], values)[0], sample.size)[position])

    columns = symbols_of(parts, COLUMN)
    if not columns:
        error = DataError if estimates else ModelError
        return error(f"In `{probe.source}`, {probe.needs}, but it is {spell(subject)}{given}.")

    counts = np.ones(sample.size) if sample.frequencies is None else sample.frequencies
    unit = "rows" if sample.frequencies is None or counts.sum() == table.size else "observations"
    cells = [f"{column.name} = {spell(column)}" for column in columns if column is not subject]
    first = spell(subject) + (f" with {' and '.join(cells)}" if cells else "")
    names = quoted(column.name for column in symbols_of([subject], COLUMN) or columns)
    return DataError(
        f"{probe.needs}, but {names} breaks this in {counts[bad].sum():,.0f} of {counts.sum():,.0f} {unit} "
        f"(first: {table.row_label(row)}, {first}){given}.\n"
        f"Correct or drop those rows, or change `{probe.source}`."
    )
