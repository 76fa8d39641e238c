"""How options and their values are read."""

import argparse
import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from thetahat_cli.wording import CallError


class Parser(argparse.ArgumentParser):
    """A parser that guesses at no abbreviation, and refuses an option that is given twice."""

    def __init__(self, prog: str, **texts: Any) -> None:
        super().__init__(
            prog, allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **texts
        )
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise CallError(f"{message}\nSee `{self.prog} --help`.")


class _Once(argparse.Action):
    def __call__(self, parser: object, call: argparse.Namespace, value: object, flag: object = None) -> None:
        if flag is not None and getattr(call, self.dest) is not None:
            raise argparse.ArgumentError(self, "it is given twice")
        setattr(call, self.dest, value)


class ByName(argparse.Action):
    """Gathers (name, value) pairs, over any number of uses, into one mapping."""

    def __call__(self, parser: object, call: argparse.Namespace, pairs: Any, flag: object = None) -> None:
        found = getattr(call, self.dest) or {}
        for name, value in pairs:
            if name in found:
                raise argparse.ArgumentError(self, f"{name!r} is given twice")
            found[name] = value
        setattr(call, self.dest, found)


class Version(argparse.Action):
    """Looks the version up in the package's metadata only when it is asked for, since --help must be quick."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("thetahat", version("thetahat"))
        parser.exit()


def whole(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"it takes a whole number of at least {least}, not {text!r}")
        return int(text)

    return read


def level(text: str) -> float:
    if not 0 < _number(text) < 1:
        raise argparse.ArgumentTypeError(f"it takes a number between 0 and 1, such as 0.95, not {text!r}")
    return float(text)


def assignments(text: str) -> list[tuple[str, float]]:
    pairs = []
    for piece in _pieces(text):
        name, _, value = piece.rpartition("=")
        if not name.strip() or not math.isfinite(_number(value)):
            raise argparse.ArgumentTypeError(f"it takes names with numbers, as in a=1,b=2.5, not {piece!r}")
        pairs.append((name.strip(), float(value)))
    return pairs


def families(text: str) -> str | list[str]:
    return text if text in ("counts", "continuous") else [piece.strip() for piece in _pieces(text)]


def _pieces(text: str) -> Iterator[str]:
    """Split at the commas outside brackets, since a coefficient may be called `bs(x, df=4)[1]`."""
    start = depth = 0
    for place, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            yield text[start:place]
            start = place + 1
    yield text[start:]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
