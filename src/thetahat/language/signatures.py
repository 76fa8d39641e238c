"""What each argument of a user's function stands for: a column, an earlier result or new parameters."""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count, takewhile
from numbers import Real
from typing import Annotated, Any, get_args, get_origin

import numpy as np

from thetahat.data import Table
from thetahat.data.columns import NUMBERS
from thetahat.errors import ModelError
from thetahat.graph import Expr, column, ops, parameter
from thetahat.language import annotations
from thetahat.language.annotations import Between, Vector
from thetahat.language.model import Levels, Source

_OURS = re.compile(r"\b(Positive|Unit|Correlation|Between|Vector)\b")
REAL = Between(-math.inf, math.inf)


@dataclass(frozen=True)
class Argument:
    """One argument's value: the only one of `exprs`, or all of them along a last axis if `stacked`.

    With `levels` it is text, and its expression gives the positions.
    """

    name: str
    exprs: tuple[Expr, ...]
    stacked: bool = False
    levels: Levels | None = None
    positional: bool = False

    @property
    def varies(self) -> bool:
        return self.exprs[0].varies


@dataclass
class Signature:
    """`ranges` has every new parameter, in order. `label` names the function in messages."""

    label: str
    arguments: list[Argument] = field(default_factory=list)
    sources: dict[Expr, Source] = field(default_factory=dict)
    ranges: dict[Expr, Between] = field(default_factory=dict)
    starts: dict[Expr, float] = field(default_factory=dict)

    def add_column(self, table: Table, name: str, positional: bool = False) -> None:
        found = table.column(name)
        if found.values.ndim == 2:
            parts = {column(f"{name}[{j}]"): Source(name, part=j) for j in range(found.values.shape[1])}
            self.sources |= parts
            self.arguments.append(Argument(name, tuple(parts), stacked=True, positional=positional))
            return
        expr, levels = column(name), found.levels
        self.sources[expr] = Source(name, levels)
        if levels is not None and (numbers := [x for x in levels if isinstance(x, NUMBERS)]) == list(levels):
            expr, levels = ops.select(expr, *map(float, numbers)), None
        self.arguments.append(Argument(name, (expr,), levels=levels, positional=positional))


def name_of(function: object) -> str:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def open_arguments(function: Callable[..., object]) -> list[inspect.Parameter]:
    """Return the named arguments that a call can still give."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError) as error:
        raise ModelError(f"The arguments of {name_of(function)} have no names. Wrap it in a def.") from error
    bound = function.keywords if isinstance(function, partial) else {}
    return [
        each
        for each in signature.parameters.values()
        if each.name not in bound and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def read_signature(function: Callable[..., object], table: Table, earlier: Mapping[str, Expr]) -> Signature:
    arguments = open_arguments(function)
    signature = Signature(f"{name_of(function)}({', '.join(each.name for each in arguments)})")
    for each in arguments:
        name, positional = each.name, each.kind is each.POSITIONAL_ONLY
        notes = _notes(function, each)
        elements = [earlier[key] for key in takewhile(earlier.__contains__, _element_names(name))]
        if name in earlier or elements:
            exprs = (earlier[name],) if name in earlier else tuple(elements)
            if any(isinstance(note, Vector) and note.size != len(elements) for note in notes):
                raise ModelError(f"In {signature.label}, '{name}' differs in length from the earlier one.")
            signature.arguments.append(Argument(name, exprs, name not in earlier, positional=positional))
        elif name in table.names:
            if notes:
                raise ModelError(
                    f"In {signature.label}, '{name}' is annotated as a parameter, but is also a column. "
                    "Rename the argument, or remove its annotation."
                )
            signature.add_column(table, name, positional)
        elif notes or each.default is each.empty or _is_start(each.default, table.size):
            if not notes and len(name) > 1:
                _refuse_slip(signature.label, name, table)
            _add_parameters(signature, each, notes)
    return signature


def _element_names(name: str) -> Iterator[str]:
    return (f"{name}[{place}]" for place in count())


def _is_start(default: Any, size: int) -> bool:
    """Any other default, such as a text, a flag or an array as long as the data, is the function's own."""
    if isinstance(default, list | tuple | np.ndarray) and np.iterable(default):
        return 0 < len(default) != size and all(_is_start(x, size) and np.ndim(x) == 0 for x in default)
    return isinstance(default, Real) and not isinstance(default, bool)


def _refuse_slip(label: str, name: str, table: Table) -> None:
    for other in table.names:
        if other.casefold() == name.casefold():
            raise ModelError(
                f"In {label}, '{name}' differs from the column '{other}' only by letter case. "
                "If it is a parameter, rename it or annotate it with a range."
            )


def _add_parameters(signature: Signature, each: inspect.Parameter, notes: list[Between | Vector]) -> None:
    name, label = each.name, signature.label
    default: Any = None if each.default is each.empty else each.default
    size = next((note.size for note in notes if isinstance(note, Vector)), None)
    if size is None and np.ndim(default):
        size = np.size(default)
    limits = next((note for note in notes if isinstance(note, Between)), REAL)
    names = [name] if size is None else [key for key, _ in zip(_element_names(name), range(size))]
    symbols = tuple(map(parameter, names))
    signature.ranges |= dict.fromkeys(symbols, limits)
    signature.arguments.append(
        Argument(name, symbols, size is not None, None, each.kind is each.POSITIONAL_ONLY)
    )
    if default is None:
        return
    try:
        starts = np.broadcast_to(np.asarray(default, dtype=np.float64), len(symbols)).tolist()
    except (TypeError, ValueError):
        raise ModelError(f"In {label}, the start of '{name}' must be {len(symbols)} number(s).") from None
    if not all(math.isfinite(start) and limits.low <= start <= limits.high for start in starts):
        raise ModelError(
            f"In {label}, the start of '{name}' must be finite and between {limits.low:g} and "
            f"{limits.high:g}, but it is {default!r}."
        )
    signature.starts |= dict(zip(symbols, starts))


def _notes(function: Callable[..., object], each: inspect.Parameter) -> list[Between | Vector]:
    """Return the ranges and shapes in an annotation; others, such as `float`, say nothing here."""
    note = each.annotation
    if isinstance(note, str):
        try:
            note = eval(note, _namespace(function))  # the user's own Python, as typing evaluates it
        except Exception as error:
            if _OURS.search(note):
                raise ModelError(
                    f"The annotation {note!r} of '{each.name}' cannot be evaluated: {error}. As text, "
                    "it sees only global names and those that the function itself uses."
                ) from error
    parts = get_args(note) if get_origin(note) is Annotated else (note,)
    if any(part is Between or part is Vector for part in parts):
        raise ModelError(f"The annotation of '{each.name}' needs numbers, as in Vector(3) or Between(0, 5).")
    return [part for part in parts if isinstance(part, Between | Vector)]


def _namespace(function: Any) -> dict[str, Any]:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    # The fallbacks serve imports that were made inside an enclosing function.
    names = vars(annotations) | {"th": annotations, "thetahat": annotations, "Annotated": Annotated}
    names |= function.__globals__
    return names | dict(inspect.getclosurevars(function).nonlocals)
