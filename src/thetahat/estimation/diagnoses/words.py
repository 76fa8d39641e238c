"""Phrases that the diagnoses share."""

import math
from collections.abc import Iterable


def listed(items: Iterable[str], most: int = 8) -> str:
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def limit_text(value: float) -> str:
    return f"{value:.10g}" if math.isfinite(value) else "+inf" if value > 0 else "-inf"


def limits_text(limits: dict[str, float]) -> str:
    """Say where parameters go, such as "s goes to 0 and k goes to +inf"."""
    return listed(f"{name} goes to {limit_text(x)}" for name, x in limits.items() if not math.isnan(x))
