"""Random values of a plausible size for a parameter that no law's guess reaches.

The size comes from what the parameter meets in the graph: in `exp(-b * x)` it is about 1 / x, and in
`x - c` it lies among the x. So the draws do not depend on units.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.distributions.facts import Target
from thetahat.graph import Expr, evaluate, ops, postorder
from thetahat.graph.expr import INDEX

_SHIFTS = (ops.add, ops.subtract, *ops.COMPARISONS, ops.minimum, ops.maximum)
_SCALINGS = (ops.multiply, ops.divide, ops.power)
_PASSAGES = (*_SCALINGS, ops.negative, ops.sqrt, ops.exp)  # a size can be carried back through these


class Progress(Protocol):
    """A guess under way: the values so far, for S views of m rows."""

    values: dict[Expr, Array]
    unset: set[Expr]
    views: Array
    all_rows: Array
    vary: Mask
    rng: np.random.Generator


class Hints:
    def __init__(self, root: Expr, progress: Progress) -> None:
        self._progress = progress
        self._consumers: dict[Expr, list[Expr]] = defaultdict(list)
        for node in postorder([root]):
            if any(symbol.op is INDEX for symbol in node.symbols):
                continue  # inside a loop, a node has no value of its own
            for arg in node.args:
                self._consumers[arg].append(node)

    def _meeting(self, symbol: Expr) -> tuple[Expr, Expr] | None:
        """Return the nearest operation that joins an expression of `symbol` alone to the rows, and that one."""
        frontier = [symbol]
        for node in frontier:
            for consumer in self._consumers[node]:
                if consumer.varies and consumer.op in _SHIFTS + _SCALINGS:
                    return node, consumer
                if consumer.op in _PASSAGES and not consumer.varies and consumer not in frontier:
                    frontier.append(consumer)
        return None

    def _partner(self, node: Expr, consumer: Expr) -> Expr:
        return consumer.args[consumer.args[0] is node]

    def in_order(self, symbols: Sequence[Expr]) -> list[Expr]:
        """Put inner parameters first, since the sizes of outer ones depend on them."""

        def waits_for(symbol: Expr) -> int:
            meeting = self._meeting(symbol)
            return len(self._progress.unset & meeting[1].symbols) if meeting else 0

        return sorted(symbols, key=waits_for)

    def _rows(self, expr: Expr) -> Array:
        progress = self._progress
        (values,) = evaluate([expr], dict.fromkeys(progress.unset, np.ones(1)) | progress.values)
        return np.broadcast_to(np.where(np.isfinite(values), values, 0), progress.views.shape)

    def for_predictor(self, node: Expr) -> Target:
        for consumer in self._consumers[node]:
            if consumer.op is ops.subtract and self._progress.unset.isdisjoint(
                (other := self._partner(node, consumer)).symbols
            ):
                return Target(node, self._rows(other), self._progress.views)
        # As a mean or a variance in itself, it cannot start at 0.
        positive = any(
            user.op in (ops.log, ops.sqrt) or (user.op is ops.divide and user.args[1] is node)
            for user in self._consumers[node]
        )
        return Target(node, np.full((1, 1), float(positive)), self._progress.views)

    def draw(self, symbol: Expr, target: Target | None) -> Target:
        """Return a target that sets `symbol`. A view that does not vary gets the most ordinary value."""
        progress = self._progress
        weights, rng, vary = progress.all_rows, progress.rng, progress.vary[:, None]

        def chance(probability: float) -> Mask:
            return vary & (rng.random(vary.shape) < probability)

        def factor(decades: float, negative: float) -> Array:
            # Half of the draws stay near 1; the others range widely.
            power = decades * rng.uniform(-1, 1, vary.shape) * np.where(chance(0.5), 0.4, 1)
            return np.asarray(np.where(vary, 10**power, 1) * np.where(chance(negative), -1, 1))

        def size(values: Array) -> Array:
            root = np.sqrt(np.vecdot(weights, values * values) / weights.sum(axis=1))[:, None]
            return np.where(root > 0, root, 1)

        meeting = self._meeting(symbol)
        if meeting is None or len(progress.unset & meeting[0].symbols) > 1:
            # As a loading does, it may make up its argument's size alone, or with one other factor.
            level = 1 if target is None else size(np.broadcast_to(np.nan_to_num(target.value), weights.shape))
            power = np.where(chance(0.5), chance(0.5), 0.5)
            return Target(symbol, level**power * factor(1.5, 0.25), weights)

        node, consumer = meeting
        rows = self._rows(self._partner(node, consumer))
        if consumer.op in _SHIFTS:
            picked = np.take_along_axis(
                rows, np.argmax(weights * rng.random(weights.shape), axis=1)[:, None], 1
            )
            among = np.where(vary, picked, (np.vecdot(weights, rows) / weights.sum(axis=1))[:, None])
            cancelling = -among if consumer.op is ops.add else among
            value = np.where(
                chance(0.7 if consumer.op is ops.add else 0.25), size(rows) * factor(2, 0.25), cancelling
            )
        elif consumer.op is ops.power:
            value = factor(1, 0.4 if node is consumer.args[1] else 0)
        elif consumer.op is ops.multiply:
            value = np.where(chance(0.15), 1, 1 / size(rows)) * factor(2, 0.35)
        else:
            value = np.where(chance(0.15), 1, size(rows)) * factor(2, 0.2)
        if node is not symbol:  # sqrt, exp and squares reach only one sign, which the ordinary value shows
            (usual,) = evaluate([node], progress.values | {symbol: np.ones(1)})
            value = (
                np.where(chance(0.7) | ~vary, np.copysign(value, usual), value)
                if consumer.op in _SCALINGS
                else value
            )
        return Target(node, value, weights)
