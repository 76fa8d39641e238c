"""Design matrices for linear predictors, in a basis that keeps the Hessian well conditioned."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf

from thetahat.arrays import Array, Indices, Mask
from thetahat.estimation.structure.linear import FactorTerm, LinearForm
from thetahat.graph import ONE, ZERO, Expr, Values
from thetahat.kernels import compute
from thetahat.kernels.design import Design, Factor
from thetahat.solver.cones import triangle_of

_DENSE_CELLS = 100_000  # a factor with fewer cells than this is simply coded as dummies
_PROBE_ROWS = 2048
_BLOCK_CELLS = 1 << 17
_WEAK = 1e-5  # with less of a column than this unexplained by the others, X'WX would lose too many digits
_ALIASED = 1e-13


def row_blocks(size: int, width: int) -> Iterator[Indices]:
    """Cut the rows into blocks that are small enough to hold as dense matrices."""
    width = max(width, 1)
    # Blocks fit in cache, unless that would leave too few rows to repay the work on each of many columns.
    stride = max(_BLOCK_CELLS // width, min(4096, 8 * _BLOCK_CELLS // width), 256)
    return (np.arange(first, min(first + stride, size)) for first in range(0, size, stride))


def _as_rows(values: Array, size: int, tidy: bool) -> Array:
    if values.shape[-1:] != (size,):
        values = np.broadcast_to(values, (*values.shape[:-1], size))
    # A row that a condition leaves out may be empty, and 0 * NaN would spoil the sums.
    if tidy and not np.isfinite(values.sum()):
        values = np.nan_to_num(values, posinf=0, neginf=0)
    return np.ascontiguousarray(values)


def _factor(term: FactorTerm, values: Values, size: int) -> Factor:
    index, scale = compute([term.index, term.scale], values)
    places = np.cumsum([choice is not ZERO for choice in term.choices], dtype=np.int32)
    codes = np.where([choice is not ZERO for choice in term.choices], places - 1, -1)
    picked = codes[_as_rows(index, size, tidy=True).astype(np.intp)]
    return Factor(picked, int(places[-1]), None if term.scale is ONE else _as_rows(scale, size, tidy=True))


def design_of(
    form: LinearForm, values: Values, size: int, *, complete: bool = False, dummies: bool = False
) -> Design:
    """Return the design, with a column for each of `form.parameters`.

    `complete` promises that the data's own columns hold no NaN; `dummies` asks for dense factors.
    """
    dummies |= size * (len(form.parameters) - len(form.terms)) <= _DENSE_CELLS
    exprs = [expr for _, expr in (form.columns() if dummies else form.terms.items())]
    derived = [expr for expr in exprs if expr is not ONE and expr not in values]
    found = dict(zip(derived, compute(derived, values))) if derived else {}
    columns = [
        None
        if expr is ONE
        else _as_rows(found[expr], size, tidy=True)
        if expr in found
        else _as_rows(np.asarray(values[expr]), size, tidy=not complete)
        for expr in exprs
    ]
    factors = () if dummies else [_factor(term, values, size) for term in form.factors]
    return Design(columns, np.zeros(len(columns)), factors)


@dataclass(frozen=True, eq=False)
class Rebasing:
    """A change of basis among the dense columns `places`: subtract `centers`, then multiply by `rotation`.

    `to_user` maps the new coefficients to those that the user wrote. A combination of columns that vanishes
    becomes an exact zero column, which `kept` marks False.
    """

    places: Sequence[int]
    centers: Array
    to_user: Array
    rotation: Array | None = None
    kept: Mask | None = None

    def apply(self, design: Design, size: int) -> Design:
        columns, centers = list(design.columns), design.centers.copy()
        if self.rotation is None or self.kept is None:
            centers[self.places] = self.centers
            return Design(columns, centers, design.factors)
        # Centring has already set the others apart from an intercept, which needs no column.
        turned = [k for k, j in enumerate(self.places) if columns[j] is not None or self.centers[k]]
        old = [np.ones(1) if (c := columns[self.places[k]]) is None else c for k in turned]
        rotation = (self.rotation * self.kept)[np.ix_(turned, turned)]
        new = np.empty((len(old), *np.broadcast_shapes((size,), *(c.shape for c in old))))
        for rows in row_blocks(size, len(old)):
            block = slice(rows[0], rows[-1] + 1)
            parts = [
                np.broadcast_to(c, new.shape[1:])[..., block] - self.centers[k] for c, k in zip(old, turned)
            ]
            new[..., block] = np.tensordot(rotation.T, np.stack(parts), axes=1)
        for k, values in zip(turned, new):
            columns[self.places[k]] = values
        return Design(columns, centers, design.factors)


def rebase(
    design: Design, owners: Sequence[Expr], movable: Collection[Expr], size: int, absorbed: bool
) -> Rebasing | None:
    """Choose a basis for the columns of `movable` parameters: centred, and orthogonal only if it must be.

    Centring needs an intercept among them, unless a shift of the predictor is `absorbed` elsewhere.
    """
    places = [j for j in range(len(design.columns)) if owners[j] in movable]
    if len(places) < 2 - absorbed:
        return None
    chosen = [design.columns[j] for j in places]
    plain = Design(chosen, np.zeros(len(places)))
    probe = plain.dense(np.arange(0, size, -(-size // max(_PROBE_ROWS, 8 * len(places)))))
    centers, uncenter = np.zeros(len(places)), np.eye(len(places))
    constant = np.flatnonzero((probe[0] != 0) & (probe == probe[0]).all(axis=0)).tolist()
    intercept = next((j for j in constant if (c := chosen[j]) is None or (c == probe[0, j]).all()), None)
    if intercept is not None or absorbed:
        centers = probe.sum(axis=0) / len(probe)
        centers[constant] = probe[0, constant]
    if intercept is not None and not absorbed:
        centers[intercept] = 0
        uncenter[intercept] -= centers / probe[0, intercept]
    probe = probe - centers
    if _well_spread(probe.T @ probe):
        return Rebasing(places, centers, uncenter)

    centered = Design(chosen, centers)
    triangle: Array = np.zeros((len(places), len(places)))
    for rows in row_blocks(size, len(places)):
        triangle = triangle_of(np.vstack([triangle, centered.dense(rows) / np.sqrt(size)]))
    if _well_spread(triangle.T @ triangle):
        return Rebasing(places, centers, uncenter)
    # Rounding errors in a column are relative to its size before centring.
    sizes = np.hypot(np.linalg.norm(triangle, axis=0), centers)
    sizes[sizes == 0] = 1
    turned = np.flatnonzero([column is not None or center != 0 for column, center in zip(chosen, centers)])
    _, singular, directions = np.linalg.svd((triangle / sizes)[:, turned])
    rotation, kept = np.eye(len(places)), np.ones(len(places), dtype=bool)
    kept[turned] = singular > _ALIASED
    # What vanishes in the first replicate need not in the others.
    if not kept.all() and any(column is not None and column.ndim > 1 for column in chosen):
        return Rebasing(places, centers, uncenter)
    rotation[np.ix_(turned, turned)] = (
        directions.T / sizes[turned, None] / np.where(kept[turned], singular, 1)
    )
    to_user = uncenter @ rotation
    to_user[(np.abs(to_user * sizes[:, None]) < 1e-8) & ~kept] = 0
    return Rebasing(places, centers, to_user, rotation, kept)


def _well_spread(gram: Array) -> bool:
    factor, failure = dpotrf(gram)
    return not failure and bool((factor.diagonal() ** 2 > _WEAK * gram.diagonal()).all())
