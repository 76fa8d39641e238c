"""The command line's messages, and the library's in its terms."""

import difflib
import re
import sys
from collections.abc import Iterable


class CallError(Exception):
    """The command was called wrongly."""


_OPTIONS = (
    "start|fixed|weights|sampling_weights|cov|cluster|penalty|plugin|missing|seed|"
    "params|data|n|reps|left|right|families"
)
# An option is followed by a quoted value or by none. `start=0` and `cov=[[...]]` belong to model text.
_OPTION = re.compile(rf"""\b({_OPTIONS})=(?:["']([^"'\n]+)["']|\{{\.\.\.\}}|(?=[.,:]?(?:\s|$)))""")
_BOTH_WAYS = re.compile(r"\w+=(?:\[.*?\]|'.*?'|\".*?\"|\d+) in th\.read \((--\w+ (?:'.*?'|[^)])+)\)")
_PHRASES = {
    "fit.maxima": "the maxima",
    "column= needs": "COLUMN needs",
    "th.study": "thetahat study",
    "read the file with th.read and make it categorical": "make all of its cells text",
}


def tell(message: str) -> None:
    print(f"thetahat: {message}", file=sys.stderr)


def nearest(word: str, known: Iterable[str]) -> str:
    """As the language's `suggestion`, which is too heavy an import for --help."""
    return "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(word, known, 1))


def as_flags(text: str) -> str:
    """Respell Python's options as flags: `missing="drop"` becomes `--missing drop`."""
    lines = text.split("\n")
    # A line above carets quotes the user's own text.
    quoted = [set(below) == {" ", "^"} for below in [*lines[1:], ""]]
    return "\n".join(line if keep else _respelled(line) for line, keep in zip(lines, quoted))


def _respelled(line: str) -> str:
    line = _OPTION.sub(_flag, _BOTH_WAYS.sub(r"\1", line))
    for python, shell in _PHRASES.items():
        line = line.replace(python, shell)
    return line


def _flag(option: re.Match[str]) -> str:
    return f"--{option[1].replace('_', '-')} {option[2] or ''}".rstrip()
