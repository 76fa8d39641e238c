"""A graph as two machine-code routines: a prologue for each point, and a step for each block of rows."""

from collections.abc import Iterable, Mapping, Sequence

from thetahat.graph import CONSTANT, Expr, postorder
from thetahat.graph.expr import INDEX
from thetahat.graph.schedule import Loop, schedule
from thetahat.kernels.driver import PITCH, RESERVED, STEP
from thetahat.kernels.expansion import expand
from thetahat.kernels.ir import DOUBLE, INTEGER, LANES, POINTER, VECTOR, VOID, Function, Type, Value
from thetahat.kernels.jit import Source
from thetahat.kernels.lowering import CALLS, Lowering

_USUAL_COUNT = 30  # the guess at a loop's length where the data decide it


def cost(steps: Iterable[Expr | Loop]) -> float:
    """Return a rough time for one row, in nanoseconds."""
    total = 0.0
    for step in steps:
        if isinstance(step, Loop):
            count = step.count.payload if step.count.op is CONSTANT else _USUAL_COUNT
            total += (min(count, 1e9) if count > 0 else 0) * (cost(step.steps) + 0.1)
        else:
            total += 1.5 if step.op in CALLS else 0.05
    return total


def _shared(roots: Sequence[Expr]) -> list[Expr]:
    """Return the largest parts of the graph that are the same for all rows and in all rounds of a loop."""
    found: list[Expr] = []

    def is_shared(node: Expr) -> bool:
        if node.varies or node.op is CONSTANT or any(symbol.op is INDEX for symbol in node.symbols):
            return False
        found.append(node)
        return True

    postorder(roots, skip=is_shared)
    return found


class RowKernel:
    """Code that weights and adds up `summed`, weights and keeps `kept`, and writes out `written`.

    Its sources are the weights, `columns`, then an array for each of `written`. In the workspace it reads a
    column at `predictors_at`, writes one at `kept_at`, and leaves a vector to be added up at `summed_at`.
    `renamed` replaces symbols first.
    """

    def __init__(
        self,
        scalars: Sequence[Expr],
        constants: Sequence[Expr],
        columns: Sequence[Expr],
        predictors: Sequence[Expr] = (),
        *,
        summed: Sequence[Expr] = (),
        kept: Sequence[Expr] = (),
        written: Sequence[Expr] = (),
        renamed: Mapping[Expr, Expr] | None = None,
    ) -> None:
        self.used = RESERVED
        self.predictors_at = self._allot(predictors, PITCH)
        self.kept_at = self._allot(kept, PITCH)
        self._sums_start = self.used
        self.summed_at = self._allot(summed, LANES)
        self._column_sources = {symbol: 1 + place for place, symbol in enumerate(columns)}
        self._written_sources = {root: 1 + len(columns) + place for place, root in enumerate(written)}

        wanted = list(dict.fromkeys([*summed, *kept, *written]))
        self._roots: dict[Expr, list[Expr]] = {}
        for root, expanded in zip(wanted, expand(wanted, renamed or {})):
            self._roots.setdefault(expanded, []).append(root)
        self._shared_at = self._allot(_shared(list(self._roots)), 1)
        self.used += -self.used % LANES

        steps = schedule(list(self._roots), ready=frozenset(self._shared_at))
        setup = schedule(list(self._shared_at))
        self.constants, self.prologue_cost = len(constants), LANES * cost(setup)
        self.cost = cost(steps) + 0.1 * len(wanted) + 0.2 * len(columns)
        self.source = Source(self._write_prologue(setup, scalars, constants), self._write_rows(steps))

    def _allot(self, nodes: Iterable[Expr], size: int) -> dict[Expr, int]:
        places = {node: self.used + k * size for k, node in enumerate(dict.fromkeys(nodes))}
        self.used += len(places) * size
        return places

    def _write_prologue(
        self, steps: Sequence[Expr | Loop], scalars: Sequence[Expr], constants: Sequence[Expr]
    ) -> Function:
        f = Function("prologue", POINTER, POINTER, POINTER)
        *given, work = f.args
        homes = {
            s: (base, k) for base, symbols in zip(given, (scalars, constants)) for k, s in enumerate(symbols)
        }

        def fetch(symbol: Expr) -> Value:
            base, place = homes[symbol]
            return f.value(base.at(place).load(DOUBLE))

        lowering = Lowering(f, fetch, live=f.value(1, Type("i1", LANES)))
        for node, value in lowering.finished(steps, self._shared_at):
            work.at(self._shared_at[node]).store(value.lane(0))
        return f

    def _write_rows(self, steps: Sequence[Expr | Loop]) -> Function:
        f = Function("rows", *STEP)
        _, pointers, count, work, _, _ = f.args
        cleared = f.value(8 * LANES * len(self.summed_at), INTEGER)
        zero, volatile = f.value(0, Type("i8")), f.value(0, Type("i1"))
        f.call("llvm.memset.p0.i64", VOID, work.at(self._sums_start), zero, cleared, volatile)
        with f.loop(0, count, LANES) as row:
            inside, here = f.lanes_below(count - row), work.at(row)

            def source(place: int) -> Value:
                return pointers.at(place).load(POINTER).at(row)

            weight = source(0).load(VECTOR, inside)
            live = weight.differs(0)
            # Padding lanes hold 1, which takes no function down its slow path.
            data = {s: source(place).load(VECTOR, inside, 1) for s, place in self._column_sources.items()}

            def fetch(node: Expr) -> Value:
                if node in self._shared_at:
                    return f.value(work.at(self._shared_at[node]).load(DOUBLE))
                return here.at(self.predictors_at[node]).load() if node in self.predictors_at else data[node]

            for node, value in Lowering(f, fetch, live).finished(steps, self._roots):
                for root in self._roots[node]:
                    if root in self._written_sources:
                        source(self._written_sources[root]).store(value, inside)
                    if root in self.kept_at:
                        here.at(self.kept_at[root]).store(live.choose(weight * value, 0))
                    if root in self.summed_at:
                        total = work.at(self.summed_at[root])
                        before = total.load()
                        total.store(live.choose(weight.fma(value, before), before))
        return f
