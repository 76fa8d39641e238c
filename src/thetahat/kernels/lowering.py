"""Graph nodes to vector instructions."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from thetahat.graph import CONSTANT, Expr, Op, ops
from thetahat.graph.expr import SUM
from thetahat.graph.schedule import Loop
from thetahat.kernels import elementary, special
from thetahat.kernels.expansion import BELL, SCALED_TAIL
from thetahat.kernels.ir import DOUBLE, VECTOR, Function, Value

LONGEST_LOOP = 2.0**30  # a longer loop gives NaN, since machine code cannot be interrupted


def _maximum(a: Value, b: Value) -> Value:
    return ((a > b) | a.differs(a)).choose(a, b)


_ARITHMETIC: dict[Op, Callable[..., Value]] = {
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
    ops.divide: operator.truediv,
    ops.negative: operator.neg,
    ops.absolute: abs,
    ops.times: lambda a, b: a.differs(0).choose(a * b, 0),
    ops.sqrt: lambda a: a.intrinsic("sqrt"),
    ops.floor: lambda a: a.intrinsic("floor"),
    ops.sign: lambda a: (a > 0).choose(1, (a < 0).choose(-1, abs(a))),
    ops.minimum: lambda a, b: ((a < b) | a.differs(a)).choose(a, b),
    ops.maximum: _maximum,
}
CALLS: dict[Op, Callable[..., Value]] = {
    ops.exp: elementary.exp,
    ops.expm1: elementary.expm1,
    ops.log: elementary.log,
    ops.log1p: elementary.log1p,
    ops.log1pmx: elementary.log1pmx,
    ops.power: elementary.power,
    ops.lgamma: special.lgamma,
    ops.polygamma: special.polygamma,
    ops.stirling: special.stirling,
    ops.erf: special.erf,
    ops.norminv: special.norminv,
    SCALED_TAIL: special.scaled_tail,
    BELL: special.bell,
    **{op: partial(elementary.libm, op.name) for op in (ops.sin, ops.cos, ops.tan, ops.atan)},
}
# Truths stay masks until they are used as numbers.
_COMPARISONS: dict[Op, Callable[..., Value]] = {
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.equal: Value.equals,
    ops.not_equal: Value.differs,
}
_CONNECTIVES: dict[Op, Callable[..., Value]] = {ops.both: operator.and_, ops.either: operator.or_}


class Lowering:
    """Writes a schedule into `f`. `fetch` reads the nodes that it does not compute; `live` lanes count."""

    def __init__(self, f: Function, fetch: Callable[[Expr], Value], live: Value) -> None:
        self._f, self._fetch, self._live = f, fetch, live
        self._known: dict[Expr, Value] = {}

    def _run(self, steps: Iterable[Expr | Loop]) -> Iterator[Expr]:
        """Write the steps, and yield each node as soon as it has its value."""
        for step in steps:
            if isinstance(step, Loop):
                self._loop(step)
                yield from step.results
            elif step.args:
                self._known[step] = self._compute(step)
                yield step

    def _value(self, node: Expr) -> Value:
        if node in self._known:
            return self._known[node]
        # Reading again at each use is cheaper than holding a register.
        return self._f.value(node.payload) if node.op is CONSTANT else self._fetch(node)

    def _number(self, node: Expr) -> Value:
        value = self._value(node)
        return value.choose(1, 0) if value.type.element == "i1" else value

    def _truth(self, node: Expr) -> Value:
        value = self._value(node)
        return value if value.type.element == "i1" else value.differs(0)

    def _compute(self, node: Expr) -> Value:
        op, args = node.op, node.args
        if op is ops.where:
            return self._truth(args[0]).choose(self._number(args[1]), self._number(args[2]))
        if op is ops.select:
            return self._select(*args)
        if op in _CONNECTIVES:
            return _CONNECTIVES[op](*map(self._truth, args))
        if op is ops.polygamma or op is ops.stirling:
            return CALLS[op](int(args[0].payload), self._number(args[1]))
        return (_ARITHMETIC.get(op) or _COMPARISONS.get(op) or CALLS[op])(*map(self._number, args))

    def _select(self, index: Expr, *choices: Expr) -> Value:
        k = self._number(index)
        if not all(choice.op is CONSTANT for choice in choices):
            result = self._f.value(math.nan)
            for place, choice in enumerate(choices):
                result = k.equals(place).choose(self._number(choice), result)
            return result
        table = self._f.table([*(choice.payload for choice in choices), math.nan])
        k = k if index.varies else k.lane(0)
        valid = (k >= 0) & (k < len(choices)) & k.equals(k.intrinsic("floor"))
        address = table.at(valid.choose(k, len(choices)).cast("fptosi", "i32"))
        return address.load(VECTOR, valid, math.nan) if index.varies else self._f.value(address.load(DOUBLE))

    def _loop(self, loop: Loop) -> None:
        f, outer = self._f, self._live
        count = self._number(loop.count)
        endless = count > LONGEST_LOOP
        # Lanes that all hold the same count must stay alike: a lookup reads only the first of them.
        count = (outer & ~endless if loop.count.varies else ~endless).choose(count, 0)
        index = [f.value(0)]
        totals = [endless.choose(math.nan, 0 if result.op is SUM else -math.inf) for result in loop.results]
        places: dict[Expr, list[int]] = {}
        for place, result in enumerate(loop.results):
            places.setdefault(result.args[0], []).append(place)
        with f.repeat(lambda: (index[0] < count).any(), index, totals):
            running = index[0] < count
            self._live = outer & running
            self._known[loop.index] = index[0]
            for body, reduced in self.finished(loop.steps, places):
                for place in places[body]:
                    combine = operator.add if loop.results[place].op is SUM else _maximum
                    totals[place] = running.choose(combine(totals[place], reduced), totals[place])
            index[0] += 1
        self._live = outer
        self._known.update(zip(loop.results, totals))

    def finished(self, steps: Iterable[Expr | Loop], roots: Iterable[Expr]) -> Iterator[tuple[Expr, Value]]:
        """Write the steps, and yield each root with its value as early as possible, to free its register."""
        waiting = dict.fromkeys(roots)
        for node in self._run(steps):
            if node in waiting:
                del waiting[node]
                yield node, self._number(node)
        for node in waiting:
            yield node, self._number(node)
