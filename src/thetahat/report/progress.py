"""A progress bar for long work: on a terminal's stderr or in a notebook, and nothing when piped."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

_PATIENCE = 0.5  # seconds; quicker work shows nothing, and does not pay for importing Rich


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each further amount of work that is done."""
    due, done = time.monotonic() + _PATIENCE, 0
    show: Callable[[int], None] | None = None
    with ExitStack() as stack:

        def advance(amount: int) -> None:
            nonlocal done, show
            done += amount
            if show is None and done < total and time.monotonic() >= due:
                show = stack.enter_context(_bar(label, total))
            if show is not None:
                show(done)

        yield advance


@contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    if console.is_jupyter:
        with _notebook_bar(label, total) as show:
            yield show
        return
    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    shown = sys.stderr is not None and sys.stderr.isatty()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not shown) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def _notebook_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Rich's live display needs ipywidgets there; an updated output needs nothing."""
    display = import_module("IPython.display").display
    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(done: int) -> None:
        text = f"{label} {done:,}/{total:,}"
        html = f'<progress value="{done}" max="{total}"></progress> {text}'
        handle.update({"text/plain": text, "text/html": html}, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)
