"""The files that a call writes."""

import os
import sys
from argparse import Namespace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from thetahat_cli.wording import CallError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = {"plot": (".png", ".svg", ".pdf"), "report": (".html", ".htm")}


def check_output(call: Namespace, option: str) -> None:
    """Refuse, before any work is done, a path that cannot be written or that the call also reads."""
    if (name := getattr(call, option)) is None:
        return
    path = Path(name)
    if path.is_dir() or name == "-":
        raise CallError(f"--{option} takes the name of a file, not {name!r}.")
    if not path.parent.is_dir():
        raise CallError(f"--{option} cannot write {name}, since there is no folder {path.parent}.")
    if path.exists() and any(os.path.samestat(path.stat(), source) for source in _sources(call)):
        raise CallError(f"--{option} would overwrite {name}, which this command reads. Choose another name.")
    streamed = option == "report" and path.exists() and not path.is_file()  # a pipe or a device
    if not streamed and path.suffix.lower() not in _SUFFIXES[option]:
        raise CallError(
            f"--{option} takes a name that ends in {' or '.join(_SUFFIXES[option])}, not {name!r}."
        )


def _sources(call: Namespace) -> list[os.stat_result]:
    names = [vars(call).get(option) for option in ("file", "model_file", "plugin")]
    paths = [Path(name).expanduser() for name in names if name is not None]
    found = [path.stat() for path in paths if path.exists()]
    return [*found, os.fstat(sys.stdin.fileno())] if call.file == "-" else found


def save_figure(figure: "Figure", path: Path) -> None:
    # Drawn in memory first, so that a failure leaves no half-written file.
    picture = BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=144)
    path.write_bytes(picture.getvalue())
