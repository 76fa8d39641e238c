"""The summary as plain text."""

import textwrap

from thetahat.inference.result import Result
from thetahat.report.description import describe
from thetahat.report.tables import Intervals, text_table
from thetahat.report.wording import in_words

_WIDTH, _LABEL_WIDTH = 92, 9


def summary(result: Result, intervals: Intervals | None = None) -> str:
    said = in_words(describe(result, intervals))
    blocks = [
        [_wrapped(f"{said.status.capitalize()}: ", said.verdict, 2)],
        [
            _wrapped(f"{label} ".ljust(_LABEL_WIDTH), text, _LABEL_WIDTH + 2)
            for label, text in said.model + said.facts
        ],
        [text_table(said.header, said.rows)] if said.rows else [],
        *([_wrapped(f"Note ({code}): ", message, 2)] for code, message in said.notes),
        ["Other maxima:", *(_wrapped("  ", line, 4) for line in said.maxima)] if said.maxima else [],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _wrapped(lead: str, text: str, indent: int) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
