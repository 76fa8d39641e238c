"""How the examples show their results: as blocks of text with an empty line after each, and as figures."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

from thetahat.report.tables import text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 92


class Plottable(Protocol):
    def plot(self) -> "Figure": ...


def say(paragraph: str) -> None:
    show(textwrap.fill(" ".join(paragraph.split()), _WIDTH, break_on_hyphens=False))


def show(result: object) -> None:
    print(result, end="\n\n", flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    show(text_table(header, rows))
