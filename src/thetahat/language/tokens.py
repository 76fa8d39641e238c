"""Model text cut into tokens, and errors that point at a place in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from thetahat.errors import ModelError
from thetahat.language.limits import MAX_CHARACTERS

# Any character beyond ASCII may be part of a name here; `isidentifier` then has the last word.
_LETTER = r"(?:\w|[^\x00-\x7f\s])"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_PATTERN = rf"""
    (?P<space>[^\S\n]+ | \#[^\n]* | \\\r?\n)
  | (?P<number>(?:{_DIGITS}\.?(?:{_DIGITS})? | \.{_DIGITS})(?:[eE][-+]?[0-9]+)?)
  | (?P<name>{_LETTER}+(?:\.{_LETTER}+)*)
  | (?P<quoted>`[^`\n]+`)
  | (?P<text>"(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*')
  | (?P<operator>\*\* | // | [<>=!:+]= | [-+*/%^<>=~:,;()\[\]\n])
  | (?P<stray>.)
"""
_CLOSERS = {"(": ")", "[": "]"}
_STRAY_ADVICE = {
    "&": "Write `and`.",
    "|": "Write `or`. Random effects such as (1 | g) are not supported.",
    "!": "Write `not`.",
    "$": "Name a column by itself, without its table.",
    "{": "In a formula, write I(...) around arithmetic.",
    ".": "Name each variable; a name that is no identifier goes in backticks.",
    **dict.fromkeys("\"'`", "This quote is not closed on its line."),
}
_EXCERPT = 50  # characters shown on each side of a place


class Token(NamedTuple):
    """`kind` is "number", "name", "quoted", "text", "end", or the operator itself; a new line is ";"."""

    kind: str
    value: str
    start: int
    end: int


@dataclass(frozen=True)
class Text:
    """A text that the user wrote. `stage` is its place among several."""

    content: str
    stage: int | None = None

    def error(self, start: int, end: int, message: str, kind: type[ValueError] = ModelError) -> ValueError:
        before = self.content[:start].split("\n")
        lead, rest = before[-1].lstrip(), self.content[start:].split("\n", 1)[0].rstrip()
        lead = lead if len(lead) <= _EXCERPT else "..." + lead[-_EXCERPT:]
        carets = "^" * max(1, min(end - start, len(rest), _EXCERPT))
        rest = rest if len(rest) <= 2 * _EXCERPT else rest[: 2 * _EXCERPT] + "..."
        place = f"line {len(before)}" if self.stage is None else f"stage {self.stage}, line {len(before)}"
        excerpt = (lead + rest).replace("\t", " ")
        return kind(f"{place}: {message}\n    {excerpt}\n    {' ' * len(lead)}{carets}")


def tokenize(text: Text, verbatim: Sequence[str] = ()) -> list[Token]:
    """Return the tokens, with brackets checked. Each of `verbatim` is one name even without backticks."""
    if len(text.content) > MAX_CHARACTERS:
        raise ModelError(f"The text has {len(text.content):,} characters; the limit is {MAX_CHARACTERS:,}.")
    pattern = _PATTERN
    if verbatim:
        names = "|".join(re.escape(name) for name in sorted(verbatim, key=len, reverse=True))
        pattern = rf"(?P<verbatim>{names})(?!\w) | {pattern}"
    tokens: list[Token] = []
    unclosed: list[Token] = []
    for match in re.finditer(pattern, text.content, re.VERBOSE):
        if match.lastgroup == "space" or (unclosed and match[0] == "\n"):
            continue
        tokens.append(token := _token(text, match))
        if token.kind in _CLOSERS:
            unclosed.append(token)
        elif token.kind in (")", "]") and (not unclosed or _CLOSERS[unclosed.pop().kind] != token.kind):
            raise text.error(token.start, token.end, f"This '{token.kind}' has no bracket that it closes.")
    if unclosed:
        raise text.error(unclosed[-1].start, unclosed[-1].end, "This bracket is never closed.")
    end = len(text.content.rstrip())
    return [*tokens, Token("end", "", end, end)]


def _token(text: Text, match: re.Match[str]) -> Token:
    kind, value = str(match.lastgroup), match[0]
    start, end = match.span()
    if kind == "operator":
        kind = ";" if value == "\n" else value
    elif kind == "quoted":
        value = value[1:-1]
    elif kind == "verbatim":
        kind = "quoted"
    elif kind == "text":
        value = re.sub(r"""\\([\\"'])""", r"\1", value[1:-1])
    elif kind == "stray":
        raise text.error(start, end, f"Unexpected {value!r}. {_STRAY_ADVICE.get(value, '')}".rstrip())
    elif kind == "name" and not value.replace(".", "_").isidentifier():
        message = f"{value!r} is neither a name nor an operator. Write operators and quotes in plain ASCII"
        raise text.error(start, end, f"{message}, and other names in backticks.")
    return Token(kind, value, start, end)
