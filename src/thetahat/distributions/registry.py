"""The distributions that model text can name."""

from typing import TypeVar

from thetahat.distributions.base import Distribution

_Kind = TypeVar("_Kind", bound=type[Distribution])

_classes: dict[str, type[Distribution]] = {}
_version = 0


def register(cls: _Kind) -> _Kind:
    """Make a class usable in model text under its own name, in place of any earlier one of that name."""
    global _version
    cls.name = cls.__name__
    _classes[cls.name] = cls
    _version += 1
    return cls


def lookup(name: str) -> type[Distribution] | None:
    return _classes.get(name)


def names() -> list[str]:
    return sorted(_classes)


def version() -> int:
    """Return a number that changes with every registration, for caches of parsed models to key on."""
    return _version
