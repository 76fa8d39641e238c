"""A fit's outcomes as the plots need them: observed values, weights, covariates and the fitted law."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.distributions.base import Distribution
from thetahat.errors import ModelError
from thetahat.graph import COLUMN, ONE, Expr, column, evaluate, symbols_of
from thetahat.inference.result import Result
from thetahat.kernels import compute
from thetahat.language.model import Law, Levels, Likelihood, Stage
from thetahat.language.needs import inputs_of
from thetahat.language.sample import Sample
from thetahat.report.plots.canvas import literal

_TYPICAL_ROWS = 500


@dataclass(frozen=True, eq=False)
class Covariate:
    """A column, with all the `symbols` that are made from it. The first holds its values, or its codes."""

    name: str
    symbols: tuple[Expr, ...]
    levels: Levels | None


@dataclass(frozen=True, eq=False)
class Outcome:
    """One `~` statement, with the `sample` of rows in which it holds. `shape` is the law to be drawn."""

    result: Result
    stage: Stage
    law: Law
    shape: Distribution
    sample: Sample

    @cached_property
    def parameters(self) -> dict[Expr, Array]:
        return dict(zip(self.result.model.parameters, self.result.points))

    @cached_property
    def weights(self) -> Array:
        weights = self.sample.weights
        return np.ones(self.sample.size) if weights is None else weights

    @property
    def count(self) -> float:
        frequencies = self.sample.frequencies
        return self.sample.size if frequencies is None else float(frequencies.sum())

    @cached_property
    def observed(self) -> list[Array]:
        found = [self.by_row(expr) for expr in self.law.observed]
        if self.shape.angles() and len(found) == 1 and np.ptp(found[0]) > 2 * np.pi:
            return [(found[0] + np.pi) % (2 * np.pi) - np.pi]
        return found

    @cached_property
    def arguments(self) -> list[Expr]:
        """Return stand-ins for the outcome, at which the law can be evaluated anywhere."""
        return [column(f"`outcome {k}") for k in range(self.shape.dimension)]

    @cached_property
    def covariates(self) -> list[Covariate]:
        """Return those that the law rests on and that vary, the most influential first."""
        model, groups = self.result.model, dict[str, list[Expr]]()
        loglik = self.shape.logpdf(*self.arguments)
        for symbol in symbols_of([loglik], COLUMN):
            if symbol not in self.arguments:
                sources = [s for s in inputs_of(model, [symbol]) if s in model.sources]
                source = model.sources[sources[0]] if len(sources) == 1 else None
                name = symbol.name if source is None or source.part is not None else source.name
                groups.setdefault(name, []).extend([symbol] if source is None else [sources[0], symbol])
        found = []
        for name, symbols in groups.items():
            levels = {s: model.sources[s].levels if s in model.sources else None for s in symbols}
            first = max(levels, key=lambda symbol: levels[symbol] is not None)
            if np.ptp(self.sample.columns[first]) != 0:
                found.append(Covariate(name, tuple(dict.fromkeys([first, *symbols])), levels[first]))
        return sorted(found, key=self._influence, reverse=True) if len(found) > 1 else found

    @cached_property
    def typical(self) -> Sample:
        """Return few enough rows to average over."""
        rows, shares = representatives(self.weights, _TYPICAL_ROWS)
        return replace(self.sample.take(rows), frequencies=None, sampling_weights=shares)

    def label(self, place: int = 0) -> str:
        return literal(self.law.outcomes[place])

    def values_of(self, covariate: Covariate) -> Array:
        return self.sample.columns[covariate.symbols[0]]

    def by_row(self, expr: Expr) -> Array:
        (values,) = compute([expr], {**self.sample.columns, **self.parameters})
        return np.broadcast_to(values, self.sample.size)

    def average(self, expr: Expr, *grids: Array) -> Array:
        """Return the mean over the rows' covariates of `expr`, with its `arguments` at each point of `grids`."""
        at = {symbol: grid[:, None] for symbol, grid in zip(self.arguments, grids)}
        (values,) = compute([expr], {**self.typical.columns, **self.parameters, **at})
        rows = np.broadcast_to(values, (len(grids[0]), self.typical.size))
        return np.asarray(np.average(rows, axis=1, weights=self.typical.weights))

    def among(self, rows: Mask) -> "Outcome":
        return replace(self, sample=self.sample.take(np.flatnonzero(rows)))

    def _influence(self, covariate: Covariate) -> float:
        """Measure how far the rows' log-likelihoods move when the covariate is shuffled among them."""
        columns = self.typical.columns
        # Stand-ins keep the outcome still, should it be made from the covariate.
        seen = [column(f"`outcome {k}") for k in range(len(self.law.observed))]
        still = dict(zip(seen, evaluate(self.law.observed, {**columns, **self.parameters})))
        loglik = self.law.distribution.logpdf(*seen)
        order = np.random.default_rng(0).permutation(self.typical.size)

        def rows(changed: Mapping[Expr, Array]) -> Array:
            return evaluate([loglik], {**columns, **self.parameters, **still, **changed})[0]

        moves = np.abs(rows({symbol: columns[symbol][order] for symbol in covariate.symbols}) - rows({}))
        # Under separation, a shuffle makes rows impossible.
        return float(np.log1p(np.nan_to_num(moves)).sum())


def outcomes_of(result: Result, stages: Iterable[Stage]) -> list[Outcome]:
    """Return an outcome for each `~` statement in `stages`, or refuse if there is none."""
    found = []
    for stage in stages:
        for term in stage.terms if isinstance(stage, Likelihood) else ():
            if term.law is not None:
                whole = Outcome(
                    result, stage, term.law, term.law.distribution.uncensored(), result.run.sample
                )
                found.append(
                    whole if term.condition is ONE else whole.among(whole.by_row(term.condition) != 0)
                )
    if not found:
        raise ModelError("This model has no `~` statement, so it names no outcome and no law to draw.")
    return found


def representatives(weights: Array, count: int) -> tuple[Indices, Array]:
    """Return at most `count` rows that stand for all, and the share of the whole that each one has."""
    if len(weights) <= count:
        return np.arange(len(weights)), weights / weights.sum()
    # One draw from each equal slice of the total weight: even over sorted data, and blind to any period.
    marks = (np.arange(count) + np.random.default_rng(0).random(count)) / count
    totals = np.cumsum(weights)
    return np.searchsorted(totals, marks * totals[-1]), np.full(count, 1 / count)
