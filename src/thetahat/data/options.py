"""The options that settle how a file is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote

from thetahat.errors import DataError

SPACES = " "
SEPARATOR_WORDS = {"tab": "\t", r"\t": "\t", "space": SPACES, "whitespace": SPACES, r"\s+": SPACES}


@dataclass
class Options:
    """What the user said of a file; None leaves it to be found."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    names: Sequence[str] | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.sep is not None:
            self.sep = SEPARATOR_WORDS.get(self.sep, self.sep)
            if not isinstance(self.sep, str) or len(self.sep) != 1 or self.sep in '"\r\n':
                raise DataError(f"sep must be one character, 'tab' or 'space', not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip is not None and (not hasattr(self.skip, "__index__") or self.skip < 0):
            raise DataError(f"skip must be a number of lines, 0 or more, not {self.skip!r}.")
        if self.names is not None:
            names = self.names.split(",") if isinstance(self.names, str) else list(self.names)
            if not names or not all(isinstance(name, str) and name.strip() for name in names):
                raise DataError(f"names must be a name for each column, not {self.names!r}.")
            self.names = [name.strip() for name in names]

    def allow(self, kind: str, *allowed: str) -> None:
        for name, value in vars(self).items():
            if value is not None and name not in allowed:
                raise DataError(f"The option {name} does not apply to {kind}. Leave it out.")


def spell_option(name: str, value: str | int | list[str]) -> str:
    """Show an option both ways, since a message cannot know who will read it."""
    flag = ",".join(value) if isinstance(value, list) else str(value)
    return f"{name}={value!r} in th.read (--{name} {quote(flag)})"
