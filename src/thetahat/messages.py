"""Pieces of the messages that name things."""

import difflib
from collections.abc import Iterable, Sequence


def listing(items: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence, with a space before it, that offers the nearest of `known`; or nothing."""
    folded = {other.casefold(): other for other in known}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""
