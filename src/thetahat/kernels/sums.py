"""Weighted sums over rows, with exact gradients and Hessians."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.graph import COLUMN, ONE, PARAMETER, ZERO, Expr, directional, gradient, hessian, symbols_of
from thetahat.kernels.design import Design
from thetahat.kernels.driver import Job, Program, Sources, step
from thetahat.kernels.jit import CACHED_KERNELS, Code
from thetahat.kernels.predictors import Layout, Shape
from thetahat.kernels.rows import RowKernel

Symbols = tuple[Expr, ...]
Cross = tuple[Symbols, Symbols]
_USUAL_PASSES = 5


class Sums:
    """The weighted sum over rows of `expr`, with its derivatives by `scalars` and by coefficients.

    Each of `predictors` is a column that stands for a design times its coefficients. `constants` are
    parameters that are not differentiated. The other columns of `expr`, listed in `columns`, are data.
    Given two sets of those variables to `cross`, only second derivatives by one of each are taken: all else is 0.
    """

    def __init__(
        self,
        expr: Expr,
        scalars: Sequence[Expr],
        predictors: Sequence[Expr],
        constants: Sequence[Expr],
        cross: Cross | None = None,
    ) -> None:
        self._arguments = expr, tuple(scalars), tuple(predictors), tuple(constants), cross
        self._compiled = _compile(*self._arguments)
        self.columns = self._compiled.columns
        self.cost = self._compiled.kernel.cost  # roughly, the nanoseconds that a row takes

    def __reduce__(self) -> tuple[type[Sums], tuple[Expr, Symbols, Symbols, Symbols, Cross | None]]:
        return Sums, self._arguments

    def bind(
        self, columns: Mapping[Expr, Array], designs: Sequence[Design], weights: Array | None, size: int
    ) -> BoundSums:
        """Attach data of `size` rows, without copying. Each array is (n,), or (R, n) for R replicates."""
        sources = Sources(size)
        sources.add(weights)
        for symbol in self.columns:
            sources.add(columns[symbol])
        shapes = []
        for design in designs:
            if len(design.centers) != len(design.columns):
                raise ValueError("a design needs one centre for each dense column")
            sources.add_whole(design.centers)
            for values in design.columns:
                sources.add(values)
            for factor in design.factors:
                sources.add(factor.codes, np.int32)
                sources.add(factor.values)
            shapes.append((len(design.columns), tuple([factor.width for factor in design.factors])))
        code = self._compiled.kernel.source.code_for(_USUAL_PASSES * self.cost * sources.cells)
        return BoundSums(Job(_program(self._compiled, code, tuple(shapes)), sources))


class BoundSums:
    """`Sums` on its data. It may be called from several threads at once."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __call__(
        self, points: Array, constants: Array, replicates: Indices | None = None
    ) -> tuple[Array, Array, Array]:
        """Return values (B,), gradients (B, P) and Hessians (B, P, P).

        `points` (B, P) holds the scalars, then each design's coefficients. `constants` is (B, C), and
        `replicates` (B,) says which replicate each point uses, by default the first.
        """
        records = self._job(points, constants, replicates)
        batch, width = points.shape
        return records[:, 0], records[:, 1 : 1 + width], records[:, 1 + width :].reshape(batch, width, width)


class _Compiled:
    """The row kernel of an expression. Entry (i, j) is a second derivative; -1 stands for no variable."""

    def __init__(
        self, expr: Expr, scalars: Symbols, predictors: Symbols, constants: Symbols, cross: Cross | None
    ) -> None:
        variables = [*scalars, *predictors]
        if len({*variables, *constants}) < len(variables) + len(constants):
            raise ValueError("a symbol is listed twice among the scalars, predictors and constants")
        if unknown := symbols_of([expr], PARAMETER, without={*scalars, *constants}):
            raise ValueError(f"the parameters {unknown} are neither scalars nor constants")
        entries = _all_entries(expr, variables) if cross is None else _cross_entries(expr, variables, *cross)
        entries = {pair: entry for pair, entry in entries.items() if entry is not ZERO}
        summed = {pair: entry for pair, entry in entries.items() if pair[1] < len(scalars)}
        kept = {pair: entry for pair, entry in entries.items() if pair not in summed}

        self.scalars = len(scalars)
        self.columns = tuple(symbols_of([expr], COLUMN, without=predictors))
        self.kernel = RowKernel(
            scalars, constants, self.columns, predictors, summed=[*summed.values()], kept=[*kept.values()]
        )
        self.summed_at = {pair: self.kernel.summed_at[entry] for pair, entry in summed.items()}
        self.kept_at = {pair: self.kernel.kept_at[entry] for pair, entry in kept.items()}


def _all_entries(expr: Expr, variables: Sequence[Expr]) -> dict[tuple[int, int], Expr]:
    first = gradient(expr, variables)
    return {(-1, -1): expr, **{(-1, j): entry for j, entry in enumerate(first)}, **hessian(first, variables)}


def _cross_entries(
    expr: Expr, variables: Sequence[Expr], left: Symbols, right: Symbols
) -> dict[tuple[int, int], Expr]:
    first, entries = gradient(expr, left), {}
    for other in right:
        for symbol, entry in zip(left, directional(first, {other: ONE})):
            i, j = sorted((variables.index(symbol), variables.index(other)))
            entries[i, j] = entry
    return entries


_compile = lru_cache(maxsize=CACHED_KERNELS)(_Compiled)


@lru_cache(maxsize=CACHED_KERNELS)
def _program(compiled: _Compiled, code: Code, shapes: tuple[Shape, ...]) -> Program:
    kernel = compiled.kernel
    predictors_at = list(kernel.predictors_at.values())
    if len(shapes) != len(predictors_at):
        raise ValueError(f"expected {len(predictors_at)} designs, one for each predictor, not {len(shapes)}")
    layout = Layout(
        shapes, compiled.scalars, predictors_at, compiled.kept_at, 1 + len(compiled.columns), kernel.used
    )
    return Program(
        kernel,
        code,
        [*layout.before, *step(code.addresses["rows"]), *layout.after],
        [(at, (i + 1) * layout.width + j + 1) for (i, j), at in compiled.summed_at.items()],
        width=layout.width,
        sources=layout.sources,
        used=layout.used,
        cost=kernel.cost + layout.cost,
    )
