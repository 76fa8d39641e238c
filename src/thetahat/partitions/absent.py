"""Stand-ins for rows that are not in memory, so that nothing can be computed from just some of them."""

from typing import Any, NoReturn

from numpy.lib.mixins import NDArrayOperatorsMixin

from thetahat.errors import DataError
from thetahat.language.sample import Parts, Sample

LOAD_THEM = (
    "Load the columns that you use, or a random part of the rows, and fit those: th.read(folder) loads a "
    "folder, and frame.compute() a Dask table."
)


def refuse_rows(*_: object, **__: object) -> NoReturn:
    raise DataError(
        "This needs all the rows in memory, but they lie in partitions. A fit to partitions has its summary, "
        f'Wald intervals, test(..., method="wald"), derive(...) and predict(new). {LOAD_THEM}'
    )


class _Absent(NDArrayOperatorsMixin):
    __array__ = __array_ufunc__ = __array_function__ = __getitem__ = __len__ = refuse_rows

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # pickle and copy look for optional methods
            raise AttributeError(name)
        refuse_rows()


ABSENT: Any = _Absent()


class PartitionedSample(Sample):
    """It has no altered copies, such as a bootstrap's, since its partitions would know nothing of the change."""

    def __init__(self, parts: Parts | None = None, **fields: Any) -> None:
        if parts is None:
            refuse_rows()
        super().__init__(**fields)
        vars(self)["parts"] = parts

    def replicate(self, which: int) -> Sample:
        return self
