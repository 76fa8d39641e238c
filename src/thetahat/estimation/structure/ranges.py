"""The parameters' ranges as linear inequalities: from the user, the distributions and the data's extremes."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.censoring import Censored
from thetahat.estimation.structure.linear import LinearForm, linear_form
from thetahat.estimation.task import Task
from thetahat.graph import CONSTANT, INF, ONE, ZERO, Expr, ops, postorder
from thetahat.kernels import compute
from thetahat.language.model import Constraint, Law, Term


@dataclass(frozen=True)
class Slack:
    """`form` >= 0 in every row where `condition` holds."""

    form: LinearForm
    condition: Expr


@dataclass(frozen=True, eq=False)
class Inequalities:
    """`slopes` (M, P) @ parameters + `offsets` (R, M) >= 0. `from_data` marks the ends of a support."""

    slopes: Array
    offsets: Array
    from_data: tuple[bool, ...]

    def box(self) -> tuple[Array, Array]:
        """Return the lower and upper ends (R, P) that concern one parameter alone."""
        shape = len(self.offsets), self.slopes.shape[1]
        low, high = np.full(shape, -np.inf), np.full(shape, np.inf)
        for slope, offset in zip(self.slopes, self.offsets.T):
            if np.count_nonzero(slope) == 1:
                j = int(np.argmax(slope != 0))
                (low if slope[j] > 0 else high)[:, j] = -offset / slope[j]
        return low, high


def _branches(expr: Expr, condition: Expr, free: frozenset[Expr]) -> Iterator[tuple[Expr, Expr]]:
    """A range on a choice that the data make holds for each thing chosen."""
    if expr.op is ops.where and free.isdisjoint(expr.args[0].symbols):
        yield from _branches(expr.args[1], condition & expr.args[0], free)
        yield from _branches(expr.args[2], condition & ~expr.args[0], free)
    elif expr.op is ops.select and free.isdisjoint(expr.args[0].symbols):
        for choice in expr.args[1:]:
            yield from _branches(choice, condition, free)
    else:
        yield expr, condition


def _domains(root: Expr, scales: Container[Expr] = ()) -> Iterator[Expr]:
    """Yield what must be positive for `root` to be a number, apart from what a `where` guards.

    `scales` are known to be positive.
    """
    for node in postorder([root], skip=lambda node: node.op in (ops.where, ops.select)):
        if node.op in (ops.log, ops.sqrt, ops.log1p):
            positive = node.args[0] + (node.op is ops.log1p)
            yield positive
            if positive.op is ops.divide and (positive.args[1] in scales or positive.args[1].op is ops.exp):
                yield positive.args[0]


def guards_of(root: Expr) -> Iterator[Expr]:
    """Yield the slacks of `where(a < b, ..., -inf)` among the summands of `root`."""
    pending = [root]
    for node in pending:
        if node.op in (ops.add, ops.subtract):
            pending += node.args if node.op is ops.add else node.args[:1]
        elif node.op is ops.where and -INF in node.args[1:]:
            inside = node.args[2] is -INF
            pending.append(node.args[1 if inside else 2])
            tests = [node.args[0]]
            for test in tests:
                if test.op is (ops.both if inside else ops.either):
                    tests += test.args
                elif test.op in (ops.less, ops.less_equal):
                    yield test.args[1] - test.args[0] if inside else test.args[0] - test.args[1]


def _must_be_positive(
    terms: Sequence[Term], laws: Sequence[tuple[Law, Expr]], free: frozenset[Expr], scales: Container[Expr]
) -> Iterator[tuple[Expr, Expr]]:
    for law, condition in laws:
        for need in law.distribution.requirements():
            for expr, where in _branches(need.expr, condition, free):
                ends = ((need.low, expr - need.low), (need.high, need.high - expr))
                yield from ((slack, where) for end, slack in ends if math.isfinite(end))
            yield from ((slack, condition) for slack in _domains(need.expr))
    for term in terms:
        if term.law is None:
            yield from (
                (slack, term.condition) for slack in (*_domains(term.loglik, scales), *guards_of(term.loglik))
            )
        else:  # a law that is merely mentioned may be one part of a mixture, whose support binds no row
            yield from ((slack, term.condition & where) for slack, where in _within_support(term.law))


def _within_support(law: Law) -> Iterator[tuple[Expr, Expr]]:
    outer, inner = law.distribution, law.distribution.uncensored()
    if inner.dimension == 1 and not inner.discrete and inner.edges():
        low, high = inner.support()
        left, right = (outer.left, outer.right) if isinstance(outer, Censored) else (ZERO, ZERO)
        if low is not -INF:
            yield law.observed[-1] - low, ~right
        if high is not INF:
            yield high - law.observed[0], ~left


def slacks_of(
    terms: Sequence[Term],
    laws: Sequence[tuple[Law, Expr]],
    constraints: Sequence[Constraint],
    free: frozenset[Expr],
) -> tuple[list[Slack], list[tuple[Expr, Expr]]]:
    """Return the ranges that are linear inequalities, and the walls: the other slacks, with their conditions.

    Beyond a wall the likelihood is 0 or undefined.
    """
    slacks, walls = [], []
    candidates = [
        *((c.slack, ONE) for c in constraints),
        *_must_be_positive(terms, laws, free, {c.slack for c in constraints}),
    ]
    for expr, condition in dict.fromkeys(candidates):
        form = linear_form(expr, free)
        linear = form.terms and not form.factors and free.isdisjoint(form.rest.symbols | condition.symbols)
        one_direction = len(form.terms) == 1 or all(term.op is CONSTANT for term in form.terms.values())
        if linear and one_direction:
            slacks.append(Slack(form, condition))
        elif not free.isdisjoint(expr.symbols) and expr.op not in (ops.exp, ops.logistic, ops.normcdf):
            walls.append((expr, condition))
    return slacks, walls


def inequalities(slacks: Sequence[Slack], task: Task) -> Inequalities:
    """Return the tightest bound in each direction, over the rows of each replicate."""
    replicates = task.sample.replicates
    found: dict[tuple[float, ...], tuple[Array, bool]] = {}
    for slack in slacks:
        terms, rest = slack.form.terms, slack.form.rest
        constant = all(term.op is CONSTANT for term in terms.values())
        if constant and rest.op is CONSTANT:
            slopes, offset = {p: term.payload for p, term in terms.items()}, np.full(replicates, rest.payload)
        elif (bound := _tightest(slack, constant, task)) is None:
            continue
        else:
            slopes, offset = bound
        size = max(map(abs, slopes.values()))
        if size > 0 and np.isfinite(offset).any():
            key = tuple(slopes.get(p, 0.0) / size for p in task.free)
            old, from_data = found.get(key, (offset / size, False))
            found[key] = np.minimum(old, offset / size), from_data or rest.varies
    return Inequalities(
        np.array(list(found)).reshape(len(found), len(task.free)),
        np.array([offset for offset, _ in found.values()]).reshape(len(found), replicates).T,
        tuple(from_data for _, from_data in found.values()),
    )


def _tightest(slack: Slack, constant: bool, task: Task) -> tuple[dict[Expr, float], Array] | None:
    terms, sample = slack.form.terms, task.sample
    rest, counted, slope = compute(
        [slack.form.rest, slack.condition, next(iter(terms.values()))], task.values()
    )
    counted = (counted != 0) & (True if sample.weights is None else sample.weights > 0)
    if constant:
        slopes = {p: float(term.payload) for p, term in terms.items()}
    else:
        counted = counted & (slope != 0)
        signs = np.unique(np.sign(np.broadcast_to(slope, counted.shape)[counted]))
        if len(signs) != 1:
            return None
        slopes, rest = dict.fromkeys(terms, float(signs[0])), rest / np.where(counted, np.abs(slope), 1)
    rest, counted = np.broadcast_arrays(np.atleast_1d(rest), counted)
    lowest = np.fmin.reduce(rest, axis=-1, where=counted != 0, initial=np.inf)
    return slopes, np.broadcast_to(lowest, sample.replicates)
