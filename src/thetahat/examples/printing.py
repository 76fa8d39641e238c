"""How the examples print: blocks of text, with an empty line after each."""

import textwrap
from collections.abc import Iterable, Sequence

from thetahat.report.tables import text_table

_WIDTH = 92


def say(paragraph: str) -> None:
    show(textwrap.fill(" ".join(paragraph.split()), _WIDTH, break_on_hyphens=False))


def show(result: object) -> None:
    print(result, end="\n\n", flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    show(text_table(header, rows))
