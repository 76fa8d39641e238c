"""A small writer of LLVM IR as text. No optimiser runs on it, so what is written is what is compiled."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, TypeAlias

LANES = 8
Number: TypeAlias = "Value | float"


class Type(NamedTuple):
    element: str
    lanes: int = 1

    @cache  # noqa: B019  There are only a dozen types.
    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell this type."""
        return f"v{self.lanes}" * (self.lanes > 1) + self.element.replace("double", "f64")


VOID, POINTER, INTEGER, DOUBLE = Type("void"), Type("ptr"), Type("i64"), Type("double")
VECTOR = Type("double", LANES)


def _operator(real: str, whole: str, *, reflected: bool = False) -> Callable[[Value, Number], Value]:
    def apply(self: Value, other: Number) -> Value:
        a, b = self.f.alike(other, self) if reflected else self.f.alike(self, other)
        instruction = real if a.type.element == "double" else whole
        result = Type("i1", a.type.lanes) if "cmp" in instruction else a.type
        return self.f.emit(result, f"{instruction} {a}, {b.name}")

    return apply


class Value:
    """A register or a constant. Arithmetic on it writes instructions, and spreads scalars over lanes."""

    __slots__ = ("f", "name", "type")

    def __init__(self, f: Function, type: Type, name: str) -> None:
        self.f, self.type, self.name = f, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", "udiv"), _operator("fdiv", "udiv", reflected=True)
    __lt__, __gt__ = _operator("fcmp olt", "icmp slt"), _operator("fcmp ogt", "icmp sgt")
    __le__, __ge__ = _operator("fcmp ole", "icmp sle"), _operator("fcmp oge", "icmp sge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")

    def __neg__(self) -> Value:
        return self.f.emit(self.type, f"fneg {self}")

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.intrinsic("fabs")

    def intrinsic(self, name: str, *others: Number) -> Value:
        return self.f.call(f"llvm.{name}.{self.type.suffix}", self.type, *self.f.alike(self, *others))

    def fma(self, factor: Number, term: Number) -> Value:
        """Return self * factor + term, with one rounding where the processor can."""
        return self.intrinsic("fmuladd", factor, term)

    def cast(self, instruction: str, element: str) -> Value:
        target = Type(element, self.type.lanes)
        return self.f.emit(target, f"{instruction} {self} to {target}")

    def choose(self, chosen: Number, otherwise: Number) -> Value:
        """Return `chosen` where this condition holds."""
        a, b = self.f.alike(chosen, otherwise, lanes=self.type.lanes)
        return self.f.emit(a.type, f"select {self}, {a}, {b}")

    def any(self) -> Value:
        return self.f.call(f"llvm.vector.reduce.or.{self.type.suffix}", Type("i1"), self)

    def lane(self, place: Number) -> Value:
        return self.f.emit(Type(self.type.element), f"extractelement {self}, {self.f.value(place, INTEGER)}")

    def shuffle(self, other: Value, places: Sequence[int]) -> Value:
        order = self.f.integers(places, "i32")
        return self.f.emit(Type(self.type.element, len(places)), f"shufflevector {self}, {other}, {order}")

    def at(self, offset: Number, element: str = "double") -> Value:
        """Return the address `offset` elements beyond this one."""
        if isinstance(offset, Value):
            return self.f.emit(Type("ptr", offset.type.lanes), f"getelementptr {element}, {self}, {offset}")
        return self.f.emit(POINTER, f"getelementptr {element}, {self}, i64 {offset}") if offset else self

    def load(self, type: Type = VECTOR, mask: Value | None = None, otherwise: float = 0) -> Value:
        """Read from this address, or from each of these. Lanes outside `mask` touch no memory."""
        if mask is None:
            return self.f.emit(type, f"load {type}, {self}, align 8")
        name = "load.{}.p0" if self.type.lanes == 1 else f"gather.{{}}.v{type.lanes}p0"
        name = "llvm.masked." + name.format(type.suffix)
        return self.f.call(
            name, type, self, self.f.value(4, Type("i32")), mask, self.f.value(otherwise, type)
        )

    def store(self, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            self.f.lines.append(f"store {value}, {self}, align 8")
        else:
            alignment = self.f.value(4, Type("i32"))
            self.f.call(f"llvm.masked.store.{value.type.suffix}.p0", VOID, value, self, alignment, mask)

    def increase(self, value: Value, mask: Value | None = None) -> None:
        self.store(self.load(value.type, mask) + value, mask)

    def fields(self, count: int, first: int = 0) -> list[Value]:
        """Read consecutive integers from this address."""
        return [self.at(first + place).load(INTEGER) for place in range(count)]


class Function:
    """One function being written. `needs` holds what it calls and reads, by name, with the declarations."""

    def __init__(self, name: str, *parameters: Type) -> None:
        self.name = name
        self.args = [Value(self, type, f"%a{place}") for place, type in enumerate(parameters)]
        self.lines = ["entry:"]
        self.needs: dict[str, str] = {}
        self._block = "entry"

    def finish(self, result: Value | None = None) -> str:
        """Return the definition."""
        head = f"define {result.type if result else VOID} @{self.name}({', '.join(map(str, self.args))})"
        attributes = 'nounwind "min-legal-vector-width"="512"'
        return "\n".join([f"{head} {attributes} {{", *self.lines, f"ret {result or VOID}", "}"])

    def emit(self, type: Type, instruction: str) -> Value:
        name = f"%v{len(self.lines)}"
        self.lines.append(instruction if type is VOID else f"{name} = {instruction}")
        return Value(self, type, name)

    def value(self, number: Number, type: Type = VECTOR) -> Value:
        """Return a constant of this type, or a value spread over its lanes."""
        if not isinstance(number, Value):
            text = literal(number) if type.element == "double" else str(int(number))
            return Value(self, type, text if type.lanes == 1 else f"splat ({type.element} {text})")
        if number.type.lanes == type.lanes:
            return number
        wide = Type(number.type.element, type.lanes)
        first = self.emit(wide, f"insertelement {wide} poison, {number}, i64 0")
        return self.emit(wide, f"shufflevector {first}, {wide} poison, <{type.lanes} x i32> zeroinitializer")

    def alike(self, *numbers: Number, lanes: int = 1) -> list[Value]:
        element = "double"
        for number in numbers:
            if isinstance(number, Value):
                element, lanes = number.type.element, max(lanes, number.type.lanes)
        type = Type(element, lanes)
        return [self.value(number, type) for number in numbers]

    def integers(self, numbers: Sequence[int], element: str = "i64") -> Value:
        listed = ", ".join(f"{element} {number}" for number in numbers)
        return Value(self, Type(element, len(numbers)), f"<{listed}>")

    def lanes_below(self, count: Value) -> Value:
        return self.integers(range(LANES)) < count

    def table(self, numbers: Sequence[float]) -> Value:
        name = f"{self.name}.table{len(self.lines)}"
        listed = ", ".join(f"double {literal(number)}" for number in numbers)
        self.needs[name] = f"@{name} = private constant [{len(numbers)} x double] [{listed}]"
        return Value(self, POINTER, f"@{name}")

    def call(self, callee: str | Value, result: Type, *args: Value) -> Value:
        """Call a function by name, or by its address as an integer."""
        if isinstance(callee, Value):
            target = callee.cast("inttoptr", "ptr").name
        else:
            target = f"@{callee}"
            if callee not in self.needs:
                self.needs[callee] = f"declare {result} {target}({', '.join(str(arg.type) for arg in args)})"
        return self.emit(result, f"call {result} {target}({', '.join(map(str, args))})")

    def _enter(self, label: str, branch: str) -> None:
        self.lines += [branch, f"{label}:"]
        self._block = label

    @contextmanager
    def repeat(self, test: Callable[[], Value], *carried: list[Value]) -> Iterator[None]:
        """Run the body while `test` holds. What it assigns to the `carried` lists outlives each round."""
        label, before = f"b{len(self.lines)}", self._block
        self._enter(label, f"br label %{label}")
        line = len(self.lines)
        for values in carried:
            values[:] = [self.emit(old.type, f"phi {old.type} [{old.name}, %{before}]") for old in values]
        merged = [list(values) for values in carried]
        self._enter(f"{label}.body", f"br {test()}, label %{label}.body, label %{label}.end")
        yield
        for values, phis in zip(carried, merged):
            for value in values:
                self.lines[line] += f", [{value.name}, %{self._block}]"
                line += 1
            values[:] = phis
        self._enter(f"{label}.end", f"br label %{label}")

    @contextmanager
    def loop(self, start: Number, stop: Number, step: int = 1, *carried: list[Value]) -> Iterator[Value]:
        counter = [self.value(start, INTEGER)]
        with self.repeat(lambda: counter[0] < stop, counter, *carried):
            yield counter[0]
            counter[0] += step

    @contextmanager
    def when(self, condition: Value, values: list[Value]) -> Iterator[None]:
        """Run the body if `condition` holds, in which case its assignments to `values` take effect."""
        label, before, skipped = f"b{len(self.lines)}", self._block, list(values)
        self._enter(label, f"br {condition}, label %{label}, label %{label}.end")
        yield
        inside = self._block
        self._enter(f"{label}.end", f"br label %{label}.end")
        values[:] = [
            self.emit(old.type, f"phi {old.type} [{old.name}, %{before}], [{new.name}, %{inside}]")
            for old, new in zip(skipped, values)
        ]


def literal(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex()
