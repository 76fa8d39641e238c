"""The working basis: the free parameters as a kernel sees them, with their predictors' designs."""

import copy
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from types import MappingProxyType

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.estimation.structure.linear import Split
from thetahat.estimation.surfaces.designs import Rebasing, design_of, rebase
from thetahat.graph import Expr, Values


@lru_cache(maxsize=256)
def _arrangement(split: Split, free: tuple[Expr, ...]) -> tuple[Indices, Indices]:
    """Return the free parameter behind each working coordinate, and the coordinate at each kernel place."""
    coordinate = {symbol: j for j, symbol in enumerate(dict.fromkeys(split.layout))}
    place = {symbol: j for j, symbol in enumerate(free)}
    return np.array([place[p] for p in coordinate], np.intp), np.array(
        [coordinate[p] for p in split.layout], np.intp
    )


class WorkingBasis:
    """The user's parameters are `to_user` @ the working coordinates, and a kernel's point is those at `gather`.

    Only the coefficients in `movable` are mixed; every other parameter is a working coordinate itself.
    The `absorbers` of a predictor with no intercept move with it when it is centred.
    A subsample takes the `rebasings` of the whole sample, so that points carry over.
    """

    def __init__(
        self,
        split: Split,
        free: tuple[Expr, ...],
        movable: Collection[Expr],
        values: Values,
        size: int,
        *,
        complete: bool = False,
        absorbers: Mapping[Expr, Sequence[Expr]] = MappingProxyType({}),
        rebasings: Sequence[Rebasing | None] | None = None,
    ) -> None:
        self.split = split
        self.owners, self.gather = _arrangement(split, free)
        self.shared = len(self.gather) > len(free)
        self.to_user = np.zeros((len(free), len(free)))
        self.to_user[self.owners, np.arange(len(free))] = 1
        self.redundant: Mask = np.zeros(len(free), dtype=bool)  # combinations of columns that vanish
        self.designs = []
        self.rebasings: list[Rebasing | None] = []
        first = len(split.scalars)
        for number, (symbol, form) in enumerate(split.predictors.items()):
            cuts = absorbers.get(symbol, ())
            like = None if rebasings is None else rebasings[number]
            dummies = like is not None and max(like.places) >= len(form.terms)
            design = design_of(form, values, size, complete=complete, dummies=dummies)
            change = rebase(design, form.parameters, movable, size, bool(cuts)) if rebasings is None else like
            if change is not None:
                design = change.apply(design, size)
                coordinates = self.gather[first:][change.places]
                self.to_user[self.owners[coordinates][:, None], coordinates] = change.to_user
                for cut in cuts:
                    self.to_user[free.index(cut), coordinates] = change.centers @ change.to_user
                if change.kept is not None:
                    self.redundant[coordinates] = ~change.kept
            self.designs.append(design)
            self.rebasings.append(change)
            first += design.width

    @cached_property
    def from_user(self) -> Array:
        if len(self.owners) < 64:
            return np.linalg.inv(self.to_user)
        # Most of a large basis is a factor's levels, which are not mixed.
        square, inverse = self.to_user[self.owners], np.eye(len(self.owners))
        changed = square != inverse
        mixed = np.ix_(*[np.flatnonzero(changed.any(axis=0) | changed.any(axis=1))] * 2)
        inverse[mixed] = np.linalg.inv(square[mixed])
        return inverse[:, np.argsort(self.owners)]

    def without_rows(self) -> "WorkingBasis":
        """Return a copy that is light enough to send to another process."""
        other = copy.copy(self)
        other.designs = []
        return other

    def merged(self, values: Array, axis: int) -> Array:
        """Add up, along one axis, the kernel's places that belong to the same working coordinate."""
        if not self.shared:
            return values
        total = np.zeros((len(self.owners), *np.delete(values.shape, axis)))
        np.add.at(total, self.gather, np.moveaxis(values, axis, 0))
        return np.moveaxis(total, 0, axis)

    def slot_matrices(self, rows: Indices, replicate: int = 0) -> Array:
        """Return the slope of each scalar and predictor in the working coordinates: (slots, rows, P)."""
        scalars = len(self.split.scalars)
        slopes = np.zeros((len(self.split.slots), len(rows), len(self.gather)))
        slopes[np.arange(scalars), :, np.arange(scalars)] = 1
        first = scalars
        for slot, design in enumerate(self.designs, start=scalars):
            slopes[slot, :, first : first + design.width] = design.dense(rows, replicate)
            first += design.width
        return self.merged(slopes, axis=2)


def contracted(weights: Array, slopes: Array) -> Array:
    """Return the sum over slots j, k and rows of weights[j, k] * slopes[j]' slopes[k]."""
    width = slopes.shape[2]
    weighted: Array = np.einsum("jkn,kna->jna", weights, slopes)
    return slopes.reshape(-1, width).T @ weighted.reshape(-1, width)
