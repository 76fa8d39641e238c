import io
import sys
import types

import pytest

from thetahat.report import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def work(total=10):
    with progress.progress_bar("Study", total) as advance:
        for _ in range(total):
            advance(1)


@pytest.mark.parametrize(
    ("stream", "patience", "shown"), [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)]
)
def test_only_long_work_on_a_terminal_shows_a_bar(monkeypatch, capsys, stream, patience, shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    monkeypatch.setattr(sys, "stderr", stderr := stream())
    work()
    assert "10/10" in stderr.getvalue() if shown else not stderr.getvalue()
    assert not capsys.readouterr().out


def test_a_notebook_gets_one_output_that_is_updated_and_cleared(monkeypatch):
    updates = []
    handle = types.SimpleNamespace(update=lambda bundle, raw: updates.append(bundle["text/plain"]))
    monkeypatch.setitem(
        sys.modules, "IPython.display", types.SimpleNamespace(display=lambda *_, **__: handle)
    )
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    work(2)
    assert updates == ["Study 1/2", "Study 2/2", ""]
