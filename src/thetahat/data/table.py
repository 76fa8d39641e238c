"""A user's table, as named columns of floats."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from thetahat.arrays import Array, Indices
from thetahat.data.digests import Digest, digest_of

T = TypeVar("T")


@dataclass(frozen=True)
class Column:
    """Contiguous float64 `values`, NaN where missing; (n, k) for a matrix that a model function takes.

    A text or categorical column has `levels`, only those that occur, and its values are their positions.
    `own_order` says that a categorical type, not sorting, gave the levels their order.
    """

    values: Array
    levels: tuple[Hashable, ...] | None = None
    own_order: bool = False


class Table(ABC):
    """Columns are converted when first asked for, so unused ones cost nothing and cannot fail."""

    names: tuple[str, ...]
    size: int

    @abstractmethod
    def column(self, name: str) -> Column: ...

    @abstractmethod
    def take(self, rows: Indices) -> "Table":
        """Return these rows, which keep their labels; levels that no longer occur are dropped."""

    @abstractmethod
    def select(self, names: Iterable[str]) -> "Table":
        """Return just these columns, in a table fit to keep or pickle."""

    @abstractmethod
    def row_label(self, row: int) -> str:
        """Name a row as its owner would look for it, such as "row 17" or "line 18"."""

    @abstractmethod
    def index(self) -> Sequence[Hashable]:
        """Return the labels that results with a value for each row should carry."""

    def digest(self, name: str) -> Digest:
        return digest_of(self.column(name))

    def gather(self, function: Callable[["Table"], T], combine: Callable[[T, T], T]) -> T:
        """Return a function of all the rows, which over partitions is its results combined."""
        return function(self)
