"""Interned expression nodes: two expressions of the same structure are the same object."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import numpy as np

Operand: TypeAlias = "Expr | float"

OPS: dict[str, Op] = {}


@dataclass(eq=False)
class Op:
    """An operation: its value in NumPy and its partial derivatives as expressions.

    `partials(out, *args)` gives one entry for each argument; an operation without it is piecewise constant.
    Where the partials of a `vanishing` operation are 0, they cancel an inner derivative that has overflowed.
    """

    name: str
    compute: Callable[..., Any] | None = None
    partials: Callable[..., Sequence[Operand]] | None = None
    vanishing: bool = False
    rewrites: list[Callable[..., Expr | None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        OPS[self.name] = self

    def __call__(self, *operands: Operand) -> Expr:
        """Return the node for this operation, with constants folded and rewrites applied."""
        args = tuple([arg if isinstance(arg, Expr) else constant(arg) for arg in operands])
        if self.compute is not None and args[0].op is CONSTANT and all(arg.op is CONSTANT for arg in args):
            with np.errstate(all="ignore"):
                return constant(self.compute(*(np.float64(arg.payload) for arg in args)))
        for rewrite in self.rewrites:
            if (simpler := rewrite(*args)) is not None:
                return simpler
        return intern(self, args)

    def __repr__(self) -> str:
        return self.name


CONSTANT = Op("constant")
COLUMN = Op("column")
PARAMETER = Op("parameter")
INDEX = Op("index")
# A loop's arguments are (body, index, count): the index runs over 0, 1, ..., count - 1.
SUM = Op("sum")
LARGEST = Op("largest")
LOOPS = (SUM, LARGEST)


def _operator(name: str, *, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    if reflected:
        return lambda self, other: OPS[name](other, self)
    return lambda self, other: OPS[name](self, other)


class Expr:
    """A node of the graph. `==` is identity, so that nodes can be keys; `equal` compares values.

    `symbols` holds the columns, parameters and unbound loop indices beneath it, and `varies` says whether
    a column is among them. A leaf's `payload` is its value or its name.
    """

    __slots__ = ("__weakref__", "_symbols", "args", "op", "payload", "varies")
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators

    def __init__(self, op: Op, args: tuple[Expr, ...], payload: Any) -> None:
        self.op, self.args, self.payload = op, args, payload
        self.varies: bool = op is COLUMN
        symbols: frozenset[Expr] = frozenset()
        for arg in args:
            self.varies |= arg.varies
            if not (beneath := arg.symbols) <= symbols:
                symbols = beneath if symbols <= beneath else symbols | beneath
        self._symbols = symbols - {args[1]} if op in LOOPS else symbols

    @property
    def symbols(self) -> frozenset[Expr]:
        # A leaf does not store itself: the cycle would keep it interned until a collection.
        return self._symbols if self.args or self.op is CONSTANT else frozenset((self,))

    @property
    def name(self) -> str:
        return str(self.payload)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", reflected=True)
    __and__, __or__ = _operator("both"), _operator("either")

    def __neg__(self) -> Expr:
        return OPS["negative"](self)

    def __abs__(self) -> Expr:
        return OPS["absolute"](self)

    def __invert__(self) -> Expr:
        return OPS["equal"](self, 0.0)

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no truth value until it is evaluated; use where(cond, a, b)")

    def __repr__(self) -> str:
        return self._text(depth=6)

    def _text(self, depth: int) -> str:
        if not self.args:
            return self.name
        inner = ", ".join(arg._text(depth - 1) for arg in self.args) if depth else "..."
        return f"{self.op.name}({inner})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat list, because pickle recurses and graphs can be deep.
        order = {node: place for place, node in enumerate(postorder([self]))}
        return _restore, (
            [(node.op.name, [order[arg] for arg in node.args], node.payload) for node in order],
        )


def _restore(records: list[tuple[str, list[int], Any]]) -> Expr:
    nodes: list[Expr] = []
    for name, args, payload in records:
        op = OPS[name]
        nodes.append(
            constant(payload) if op is CONSTANT else intern(op, tuple(nodes[i] for i in args), payload)
        )
    return nodes[-1]


_interned: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()
_interning = threading.RLock()


def intern(op: Op, args: tuple[Expr, ...], payload: Any = None) -> Expr:
    """Return the one node of this structure, with no rewriting."""
    # Constants go by their bits: NaN must equal itself, and -0.0 must differ from 0.0.
    key = (op, args, payload.hex() if op is CONSTANT else payload)
    node = _interned.get(key)
    if node is None:
        with _interning:
            node = _interned.setdefault(key, Expr(op, args, payload))
    return node


def constant(value: float) -> Expr:
    return intern(CONSTANT, (), float(value))


def column(name: str) -> Expr:
    """Return the symbol for a value that differs from row to row."""
    return intern(COLUMN, (), name)


def parameter(name: str) -> Expr:
    """Return the symbol for a value that all rows share."""
    return intern(PARAMETER, (), name)


def as_expr(operand: Operand) -> Expr:
    return operand if isinstance(operand, Expr) else constant(operand)


ZERO, ONE, INF = constant(0.0), constant(1.0), constant(math.inf)


def postorder(roots: Iterable[Expr], skip: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Return each node once, after its arguments. What `skip` accepts is left out and not entered."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            if skip is None or not skip(node):
                stack.append((node, True))
                stack.extend([(arg, False) for arg in reversed(node.args) if arg not in seen])
    return order


def symbols_of(roots: Iterable[Expr], kind: Op, without: Container[Expr] = ()) -> list[Expr]:
    """Return the columns or the parameters beneath `roots`, in order of first appearance."""
    return [node for node in postorder(roots) if node.op is kind and node not in without]


def parameters_in(*exprs: Expr) -> frozenset[Expr]:
    return frozenset(symbol for expr in exprs for symbol in expr.symbols if symbol.op is PARAMETER)


def substitute(roots: Sequence[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    """Return `roots` with some nodes replaced, and what lies above those rewritten afresh."""
    new = dict(replacements)
    for node in postorder(roots, skip=replacements.__contains__):
        args = tuple([new[arg] for arg in node.args])
        new[node] = node if args == node.args else node.op(*args)
    return [new[root] for root in roots]
