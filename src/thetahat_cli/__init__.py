"""The command line. It stands outside the library, whose import is too slow for --help to wait for."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from thetahat_cli.parsers import parse
from thetahat_cli.wording import CallError, as_flags, tell

# The last two are what a shell reports for SIGINT and SIGPIPE.
WRONG_CALL, INTERRUPTED, CLOSED_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more on exit, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except Exception as error:
        if os.environ.get("THETAHAT_TRACEBACK"):
            raise
        tell(f"error: {_explained(error)}")
        return WRONG_CALL
    return status


def _run(argv: Sequence[str]) -> int:
    try:
        call = parse(argv)
    except SystemExit:  # argparse has printed the help or the version
        return 0
    # Imports make many objects and no garbage, and searching them for it would take a quarter of a small fit's run.
    gc.disable()
    try:
        command = import_module(f"thetahat_cli.{call.command}")
    finally:
        gc.freeze()
        gc.enable()
    if call.threads is not None:
        from thetahat import set_threads

        set_threads(call.threads)
    return int(command.run(call))


def _explained(error: Exception) -> str:
    if isinstance(error, CallError):
        return str(error)
    from thetahat import DataError, ModelError

    if isinstance(error, ModelError | DataError):
        return as_flags(str(error))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this job."
    return (
        f"Unexpected {type(error).__name__}: {error}\n"
        "This is a fault in thetahat. Set THETAHAT_TRACEBACK=1 to see where it arose."
    )


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    tell(f"warning: {as_flags(str(message))}")
