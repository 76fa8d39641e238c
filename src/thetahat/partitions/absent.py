"""Stand-ins for rows that are not in memory, so that nothing can be computed from just some of them."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NoReturn

from numpy.lib.mixins import NDArrayOperatorsMixin

from thetahat.data.table import T, Table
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

    def __init__(self, parts: Parts | None = None, **arrays: Any) -> None:
        if parts is None:
            refuse_rows()
        super().__init__(**arrays)
        vars(self)["parts"] = parts

    def replicate(self, which: int) -> Sample:
        return self

    def in_weight_units(self, unit: float) -> Sample:
        old = self.parts
        assert old is not None

        def gather(function: Callable[[Sample, Table], T | None], combine: Callable[[T, T], T]) -> T:
            return old.gather(lambda part, rows: function(part.in_weight_units(unit), rows), combine)

        new = replace(old, gather=gather, weight=old.weight / unit, glimpse=old.glimpse.in_weight_units(unit))
        return PartitionedSample(new, **{field.name: getattr(self, field.name) for field in fields(self)})
