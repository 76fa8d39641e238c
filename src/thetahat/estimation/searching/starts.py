"""Start values. Each law guesses its arguments from the data, and the guesses are solved for parameters.

Links are inverted, and whatever enters linearly is fitted by least squares. Only what is left, such as the
rate in `a * exp(-rate * x)`, is drawn at random.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import special

from thetahat.arrays import Array, Indices, Mask
from thetahat.distributions.facts import Evidence, Target
from thetahat.estimation.searching.hints import Hints
from thetahat.estimation.structure.linear import LinearForm, linear_form
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.task import Task
from thetahat.graph import ONE, ZERO, Expr, evaluate, ops
from thetahat.language.model import Law

_WIDEST_REGRESSION = 64

_INVERSES: dict[object, Callable[[Array], Array]] = {
    ops.exp: np.log,
    ops.expm1: np.log1p,
    ops.log: np.exp,
    ops.log1p: np.expm1,
    ops.sqrt: np.square,
    ops.absolute: np.abs,
    ops.logistic: special.logit,
    ops.normcdf: special.ndtri,
    ops.tanh: np.arctanh,
    ops.atan: np.tan,
    ops.negative: np.negative,
}
# For a known second argument, and for a known first one.
_SOLUTIONS: dict[object, tuple[Callable[[Array, Array], Array], Callable[[Array, Array], Array]]] = {
    ops.add: (np.subtract, np.subtract),
    ops.subtract: (np.add, lambda value, known: known - value),
    ops.multiply: (np.divide, np.divide),
    ops.divide: (np.multiply, lambda value, known: known / value),
    ops.power: (
        lambda value, known: value ** (1 / known),
        lambda value, known: np.log(value) / np.log(known),
    ),
}


class Guesser:
    """Finds one start for each of S weighted views of the rows; view s belongs to `replicates[s]`.

    A view that `vary` marks is meant to find other maxima. `drew` tells whether any parameter had to be drawn.
    """

    def __init__(
        self,
        task: Task,
        views: Array,
        replicates: Indices,
        vary: Mask,
        box: Callable[[], tuple[Array, Array]],
        rng: np.random.Generator,
    ) -> None:
        self.task, self.plan, self.replicates = task, plan_of(task), replicates
        self.vary, self.rng, self._box = vary, rng, box
        self.values: dict[Expr, Array] = {s: self._by_view(v) for s, v in task.sample.columns.items()}
        self.values |= {symbol: value[replicates, None] for symbol, value in task.known.items()}
        weights = task.sample.weights
        self.all_rows = (
            np.ones(views.shape) if weights is None else np.broadcast_to(self._by_view(weights), views.shape)
        )
        self.views: Array = views * self.all_rows
        self.unset = set(task.free)
        self.drew = False

    def _by_view(self, values: Array) -> Array:
        return values if values.ndim == 1 else values[self.replicates]

    def guess(self, given: Mapping[Expr, Array]) -> Array:
        """Return the starts (S, P), keeping the values (R,) that are `given`."""
        for symbol, value in given.items():
            if symbol in self.unset:
                self._set(symbol, value[self.replicates, None])
        with np.errstate(all="ignore"):
            for law, condition in self.plan.laws:
                if self.unset:
                    self._follow(law, condition)
            if self.unset:
                self._without_a_law()
        starts = np.empty((len(self.views), len(self.task.free)))
        for j, symbol in enumerate(self.task.free):
            starts[:, j : j + 1] = self.values[symbol]
        return starts

    def known(self, expr: Expr) -> Array | None:
        if not self.unset.isdisjoint(expr.symbols):
            return None
        return self.values[expr] if expr in self.values else evaluate([expr], self.values)[0]

    def _set(self, symbol: Expr, value: Array) -> None:
        self.values[symbol] = np.where(np.isfinite(value), value, 0.5)
        self.unset.discard(symbol)

    def _follow(self, law: Law, condition: Expr) -> None:
        observed = [self.known(expr) for expr in (*law.observed, condition)]
        *outcomes, counted = (y for y in observed if y is not None)
        if len(outcomes) < len(law.observed):
            return
        views, all_rows = self.views, self.all_rows
        if condition is not ONE:
            all_rows = all_rows * (counted != 0)
            views = np.where((views * all_rows).any(axis=1, keepdims=True), views * (counted != 0), all_rows)
            # Guesses may look at rows of weight 0, so those take the place of a row that counts.
            first = np.argmax(all_rows > 0, axis=1)[:, None]
            outcomes = [np.broadcast_to(y, views.shape) for y in outcomes]
            outcomes = [np.where(all_rows > 0, y, np.take_along_axis(y, first, axis=1)) for y in outcomes]
        y = tuple(np.broadcast_to(values, views.shape) for values in outcomes)
        evidence = Evidence(y, views, self.known, self.vary, self.rng)
        targets = law.distribution.guess(evidence)
        if self.vary.any():
            targets = [self._levelled(target) for target in targets]
        # A scale is best guessed from the residuals, once a location that follows the rows has been fitted.
        by_row = [target for target in targets if target.expr.varies and target.value.shape[-1] > 1]
        if 0 < len(by_row) < len(targets) and not law.distribution.shares(*law.observed):
            self._settle(by_row)
            targets = law.distribution.guess(replace(evidence, weights=all_rows))
        self._settle(targets)

    def _levelled(self, target: Target) -> Target:
        """In every fourth view ask for one value in all rows: a fitted line may leave the argument's range."""
        if target.value.shape[-1] == 1:
            return target
        level = np.vecdot(target.weights, np.nan_to_num(target.value)) / target.weights.sum(axis=1)
        chosen = self.vary & (np.arange(len(self.vary)) % 4 == 3)
        return replace(target, value=np.where(chosen[:, None], level[:, None], target.value))

    def _without_a_law(self) -> None:
        hints = Hints(self.plan.loglik, self)
        while self.unset:
            # A predictor starts where it explains what it is subtracted from, and otherwise at 0 or 1.
            nodes = [node for node in self.plan.split.nodes if not self.unset.isdisjoint(node.symbols)]
            if nodes:
                self._settle([hints.for_predictor(nodes[0])])
            else:
                self._draw([p for p in self.task.free if p in self.unset], hints, None)

    def _settle(self, targets: Sequence[Target]) -> None:
        pending = list(targets)
        while pending:
            pending.sort(key=lambda target: len(self.unset & target.expr.symbols))
            before = len(self.unset)
            pending = [stuck for target in pending for stuck in self._solve(target)]
            if pending and len(self.unset) == before:
                target = pending[0]
                unknown = tuple(p for p in self.task.free if p in self.unset and p in target.expr.symbols)
                coefficients = [p for p in unknown if p not in self.plan.split.scalars]
                if len(coefficients) > 12:
                    for symbol in coefficients:
                        self._set(symbol, np.zeros((1, 1)))
                else:
                    self._draw(_nonlinear(target.expr, unknown), Hints(target.expr, self), target)

    def _draw(self, symbols: Sequence[Expr], hints: Hints, target: Target | None) -> None:
        self.drew = True
        for symbol in hints.in_order(symbols):
            self._solve(hints.draw(symbol, target))
            place = self.task.free.index(symbol)
            low, high = (end[self.replicates, place, None] for end in self._box())
            value = self.values.get(symbol, np.ones((1, 1)))
            share = np.where(self.vary, self.rng.uniform(0.02, 0.98, len(self.vary)), 0.5)[:, None]
            reflected = np.where(value <= low, low + np.abs(value - low), high - np.abs(value - high))
            inside = np.where(np.isfinite(high - low), low + share * (high - low), reflected)
            self._set(symbol, np.where((low < value) & (value < high), value, inside))

    def _solve(self, target: Target) -> list[Target]:
        """Set the parameters that `target` determines; return what is left of it, if it does not."""
        expr, value, weights = target.expr, target.value, target.weights
        while unknown := frozenset(self.unset & expr.symbols):
            form = linear_form(expr, unknown)
            if unknown.isdisjoint(form.rest.symbols):
                self._regress(form, value, weights)
                break
            known = [self.known(arg) for arg in expr.args]
            if expr.op is ops.where and known[0] is not None:
                parts = zip(expr.args[1:], (weights * (known[0] != 0), weights * (known[0] == 0)))
                return [stuck for part, w in parts for stuck in self._solve(Target(part, value, w))]
            if expr.op in _INVERSES:
                expr, value = expr.args[0], _INVERSES[expr.op](value)
            elif expr.op is ops.multiply and expr.args[0] is expr.args[1]:
                expr, value = expr.args[0], np.sqrt(np.abs(value))
            elif expr.op in _SOLUTIONS and (given := [(i, k) for i, k in enumerate(known) if k is not None]):
                side, other = given[0]
                expr, value = expr.args[1 - side], _SOLUTIONS[expr.op][1 - side](value, other)
            else:
                return [Target(expr, value, weights)]
        return []

    def _regress(self, form: LinearForm, value: Array, weights: Array) -> None:
        if form.rest is not ZERO:
            value = value - evaluate([form.rest], self.values)[0]
        flat = value.shape[-1] == 1
        if not flat:
            usable = np.isfinite(value)
            weights, value = weights * usable, np.where(usable, value, 0)
        intercept = next((p for p, term in form.terms.items() if term is ONE), None)
        owners = list(dict.fromkeys(form.parameters))
        if (intercept is not None and (flat or len(owners) == 1)) or len(owners) > _WIDEST_REGRESSION:
            level = value if flat else (np.vecdot(weights, value) / weights.sum(axis=1))[:, None]
            self.values |= dict.fromkeys(owners, np.zeros((1, 1)))
            self.unset.difference_update(owners)
            for symbol in [p for p in owners if p not in form.terms] if intercept is None else [intercept]:
                self._set(symbol, level)
            return
        columns = evaluate(
            [ops.total(e for p, e in form.columns() if p is owner) for owner in owners], self.values
        )
        design = np.nan_to_num(
            np.stack(np.broadcast_arrays(*columns, weights[:1])[:-1], axis=1), posinf=0, neginf=0
        )
        sizes = np.abs(design).max(axis=2, keepdims=True)
        design = design / np.where(sizes > 0, sizes, 1)
        weighted = design * weights[:, None]
        gram = weighted @ design.transpose(0, 2, 1)
        gram += np.eye(len(owners)) * (1e-13 * gram.trace(axis1=1, axis2=2) + 1e-300)[:, None, None]
        solution = np.linalg.solve(gram, weighted @ np.broadcast_to(value, weights.shape)[..., None])
        for j, symbol in enumerate(owners):
            self._set(symbol, solution[:, j] / np.where(sizes > 0, sizes, 1)[:, j])


@lru_cache(maxsize=256)
def _nonlinear(expr: Expr, unknown: tuple[Expr, ...]) -> list[Expr]:
    """Return parameters to draw, so that `expr` is linear in the others; at least one."""
    linear: frozenset[Expr] = frozenset()
    for symbol in unknown:
        wider = linear | {symbol}
        if wider.isdisjoint(linear_form(expr, wider).rest.symbols):
            linear = wider
    return [symbol for symbol in unknown if symbol not in linear] or [unknown[0]]
