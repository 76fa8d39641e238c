"""What every command shares: help, exits, the console and the wording of errors."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import thetahat as th
from thetahat_cli.wording import as_flags

COMMAND = [sys.executable, "-m", "thetahat"]


@pytest.mark.parametrize("argv", [["--help"], ["--version"], ["fit", "--help"], ["example", "--help"]])
def test_help_and_version_import_no_numpy(argv):
    program = [sys.executable, "-X", "importtime", "-c", "from thetahat_cli import main; main()"]
    done = subprocess.run([*program, *argv], capture_output=True, check=True)
    assert b"argparse" in done.stderr and b"numpy" not in done.stderr


def test_a_commands_help_names_distributions_that_exist(run):
    listed = run("help", "fit").out.partition("common distributions:")[2].partition("examples:")[0]
    names = re.findall(r"(\w+)\(", listed)
    assert len(names) > 10 and set(names) <= set(dir(th))


def test_a_misspelt_command_is_corrected(refused):
    assert "Did you mean distributions?" in refused("distribution", "d.csv")


def test_a_plain_fit_is_lean_and_prints_on_an_ascii_console(run):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "-", "k ~ Poisson(λ)"],
        input=Path("d.csv").read_bytes(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert done.returncode == 0 and rb"Poisson(\u03bb)" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert imported.isdisjoint(["matplotlib", "formulaic", "scipy.stats", "scipy.optimize", "jinja2", "rich"])


def test_a_closed_pipe_is_no_error_to_print():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "example"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def raising(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def test_an_interrupt_exits_130(run, monkeypatch):
    monkeypatch.setattr("thetahat_cli.fit.fit", raising(KeyboardInterrupt()))
    assert run("fit", "d.csv", "k ~ Poisson(lam)") == (130, "", "thetahat: interrupted\n")


def test_a_fault_shows_its_traceback_only_on_request(run, monkeypatch):
    monkeypatch.setattr("thetahat_cli.fit.fit", raising(IndexError("out of bounds")))
    status, out, err = run("fit", "d.csv", "k ~ Poisson(lam)")
    assert (status, out) == (2, "")
    assert "IndexError: out of bounds" in err and "THETAHAT_TRACEBACK" in err
    monkeypatch.setenv("THETAHAT_TRACEBACK", "1")
    with pytest.raises(IndexError):
        run("fit", "d.csv", "k ~ Poisson(lam)")


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ('Use cov="murphy-topel" or pass start=.', "Use --cov murphy-topel or pass --start."),
        ("Pass sampling_weights='w'.", "Pass --sampling-weights w."),
        ("if named in families=: A", "if named in --families: A"),
        ("or pass fixed={...}.", "or pass --fixed."),
        ("such as sep=';' in th.read (--sep ';').", "such as --sep ';'."),
        (
            "names=['a', 'b'] in th.read (--names a,b) or skip=1 in th.read (--skip 1)",
            "--names a,b or --skip 1",
        ),
    ],
)
def test_options_are_respelled_as_flags(python, shell):
    assert as_flags(python) == shell


@pytest.mark.parametrize(
    "text",
    [
        "Consider Geometric(p, start=1).",
        "Write Geometric(p, start=) or MultivariateNormal(means, cov=).",
        'line 1: Wrong.\n    y ~ Normal(m, s) if data="a"\n                        ^^^^',
    ],
)
def test_model_text_is_not_respelled(text):
    assert as_flags(text) == text
