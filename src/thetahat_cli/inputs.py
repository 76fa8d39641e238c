"""The model and the table that a call names."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from thetahat.data import Table, read_table
from thetahat_cli.parsers import READER_FLAGS
from thetahat_cli.wording import CallError

_STAGE_BREAK = re.compile(r"^[ \t]*-{3,}[ \t]*$\n?", re.MULTILINE)
_STATEMENT = re.compile(r"\S\s*[~=<>]=?\s*\S")
_SAMPLE = "'y ~ Normal(a + b*x, s)'"


def given(call: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the options that the call sets, so that the others keep the library's defaults."""
    return {name: getattr(call, name) for name in names if getattr(call, name) is not None}


def check_order(call: Namespace) -> None:
    misplaced = _STATEMENT.search(call.file) and not os.path.exists(call.file)
    if misplaced and call.model_file is None and not (call.stages and _STATEMENT.search(call.stages[-1])):
        raise CallError(f"Name the data's file first, then the model: thetahat fit data.csv {_SAMPLE}")


def read_stages(call: Namespace) -> list[str]:
    if call.model_file is None:
        return checked_stages(call.stages)
    if call.stages:
        raise CallError(f"There are two models: --model-file, and {call.stages[0]!r}. Give one.")
    return _STAGE_BREAK.split(read_text(call.model_file))


def checked_stages(stages: Sequence[str]) -> list[str]:
    """Catch the slips of the shell, which the model's own errors would not explain."""
    if not stages:
        raise CallError(f"There is no model. Give its text, such as {_SAMPLE}, or --model-file.")
    for stage in stages:
        if _STATEMENT.search(stage):
            continue
        if os.path.isfile(stage):
            raise CallError(
                f"{stage!r} is a file, not model text. To read a model from it, use --model-file."
            )
        if len(stages) > 1:
            raise CallError(
                f"{stage!r} is no whole stage: the shell may have split the model at its spaces. Put each "
                f"stage in quotes, as in {_SAMPLE}."
            )
    return list(stages)


def read_text(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CallError(f"{path} is not UTF-8 text. Save it with that encoding.") from None


def read_data(call: Namespace, wanted: Sequence[str], observed: Sequence[str]) -> Table:
    if call.file == "-" and sys.stdin.isatty():
        raise CallError("- stands for standard input, but nothing is piped in. Name a file.")
    source = sys.stdin.buffer if call.file == "-" else call.file
    return read_table(source, wanted=wanted, observed=observed, **given(call, *READER_FLAGS))
