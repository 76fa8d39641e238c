"""The names in a model that could be columns, found without any data."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from thetahat.errors import ModelError
from thetahat.language import functions
from thetahat.language.expressions import CONSTANTS
from thetahat.language.parser import Statement, parse_statements
from thetahat.language.tokens import Text
from thetahat.language.tree import Node
from thetahat.language.vocabulary import LAW_FUNCTIONS


def stages_of(spec: object) -> tuple[object, ...]:
    stages = tuple(spec) if isinstance(spec, list | tuple) else (spec,)
    if not stages:
        raise ModelError("The model is an empty list. Give a text, a function, or a list of stages.")
    return stages


def statements_of(text: str, number: int, count: int) -> tuple[Statement, ...]:
    return parse_statements(Text(text, number if count > 1 else None))


def observed_names(spec: object) -> list[str]:
    """Return the names on the left of `~`, through shorthands.

    A model with no `~` observes what its densities are evaluated at, or else what its statistics summarise.
    """
    return list(_names(_texts(spec))[0])


def mentioned_names(spec: object) -> list[str]:
    """Return every name that could be a column, the observed ones first."""
    observed, others = _names(_texts(spec))
    arguments = [name for stage in stages_of(spec) for name in functions.mentioned_names(stage)]
    return list(dict.fromkeys([*observed, *others, *arguments]))


def _texts(spec: object) -> tuple[str, ...]:
    return tuple(stage if isinstance(stage, str) else "" for stage in stages_of(spec))


@lru_cache(maxsize=256)
def _names(texts: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    stages = [statements_of(text, number, len(texts)) for number, text in enumerate(texts, 1)]
    # The names that each defined name is made of; an estimate is made of none.
    behind: dict[str, list[str]] = {name: [] for name in (*CONSTANTS, "None")}
    for statement in (statement for stage in stages for statement in stage if statement.kind == "parameters"):
        behind.update({name.value: [] for name in statement.left.args})

    def free(nodes: Iterable[Node]) -> list[str]:
        names = (part.value for node in nodes for part in node.walk() if part.kind == "name")
        return list(dict.fromkeys(found for name in names for found in behind.get(name, [name])))

    observed: list[str] = []
    evaluated: list[str] = []
    summarised: list[str] = []
    mentioned: list[str] = []
    for statements in stages:
        earlier = set(mentioned).difference(observed, evaluated, summarised)
        for statement in statements:
            left, right = statement.left, statement.right
            mentioned += free(_value_parts(statement))
            evaluated += free(
                node.args[-1] for node in right.walk() if node.calls(*LAW_FUNCTIONS) and node.args
            )
            if statement.kind == "~":
                # In `x - m ~ ...`, a name that an earlier stage did not observe is taken for its estimate.
                for side in left.args if left.kind == "tuple" else [left]:
                    observed += [name for name in free([side]) if name not in earlier] or free([side])
            elif statement.kind == "=" or (statement.kind == ":=" and right.calls("ecdf")):
                behind[left.value] = free([right])
            elif statement.kind == ":=":
                summarised += free([right])
                behind[left.value] = []
    return tuple(dict.fromkeys(observed or evaluated or summarised)), tuple(dict.fromkeys(mentioned))


def _value_parts(statement: Statement) -> Iterator[Node]:
    if statement.kind in ("~", "=="):
        yield statement.left
    if statement.kind not in ("range", "parameters"):
        yield statement.right
    if statement.condition is not None:
        yield statement.condition
