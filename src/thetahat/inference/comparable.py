"""Whether fits are to the same observations, without which their likelihoods cannot be compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from numbers import Real

import numpy as np
import pandas as pd

from thetahat.arrays import Array, Indices
from thetahat.errors import DataError, ModelError
from thetahat.graph import Values, rows_of
from thetahat.inference.outcomes import holding, labels_of, outcome_names, values_for
from thetahat.inference.residuals import known_range, log_tails
from thetahat.inference.result import Result
from thetahat.kernels import compute
from thetahat.language.binding import numbers_of
from thetahat.language.model import Law, Likelihood
from thetahat.messages import listing


def require_comparable(results: Mapping[str, Result]) -> None:
    """Refuse a fit with no valid AIC, and fits to different observations."""
    for name, result in results.items():
        if not np.isfinite(result.aic):
            raise ModelError(f"{name!r} has no valid AIC: {_why_no_aic(result)}.")
    for first, second in combinations([_Observations(*named) for named in results.items()], 2):
        if difference := first.difference_from(second):
            raise DataError(
                f"{first.name!r} and {second.name!r} are fits to different observations, so their "
                f"likelihoods cannot be compared: {difference}."
            )


def _why_no_aic(result: Result) -> str:
    if result.run.staged:
        return "it plugs in earlier estimates, so a count of parameters is the wrong penalty"
    if result.options.sampling_weights is not None:
        return "with sampling weights its likelihood is not that of the data"
    return f"it has no finite log-likelihood (its status is {result.status!r})"


@dataclass(frozen=True, eq=False)
class _Observations:
    name: str
    result: Result

    @cached_property
    def _weights(self) -> Array:
        table, name = self.result.table, self.result.options.weights
        return np.ones(table.size) if name is None else numbers_of(table, name)

    def _places_in(self, other: "_Observations") -> Indices | slice | None:
        """Return where the other fit has each of this one's rows, or None if it has different ones."""
        own, theirs = (labels_of(each.result.table) for each in (self, other))
        if len(own) != len(theirs):
            return None
        if own.is_unique and theirs.is_unique and ((places := theirs.get_indexer(own)) >= 0).all():
            return places
        unlabelled = any(index.equals(pd.RangeIndex(len(own))) for index in (own, theirs))
        whole = not (self.result.dropped or other.result.dropped)
        return slice(None) if own.equals(theirs) or (unlabelled and whole) else None

    def difference_from(self, other: "_Observations") -> str | None:
        if self.result.nobs != other.result.nobs:
            return f"they have {self.result.nobs:,} and {other.result.nobs:,} observations"
        if (places := self._places_in(other)) is None:
            return "they use different rows"
        if not np.array_equal(self._weights, other._weights[places]):
            return "their weights differ"
        if self._outcomes is None or other._outcomes is None:
            return self._difference_in_columns(other, places)
        if len(self._outcomes) != len(other._outcomes):
            return (
                f"one describes {listing(list(self._outcomes))}, the other {listing(list(other._outcomes))}"
            )
        for name, own in self._outcomes.items():
            others = [ranges[:, places] for ranges in other._outcomes.values()]
            if not any(_agree(own, theirs) for theirs in others):
                if any(_equal(own[1], theirs[1]).all() for theirs in others):
                    return f"one gives {name!r} a probability where the other gives it a density"
                those = (
                    "the other fit's"
                    if name in other._outcomes
                    else f"those of {listing(list(other._outcomes))}"
                )
                return (
                    f"the values or the censoring of {name!r} are not {those}. To compare a transformed outcome, "
                    "state its law on the same scale, as with y ~ LogNormal(...) for log(y) ~ Normal(...)"
                )
        return None

    def _difference_in_columns(self, other: "_Observations", places: Indices | slice) -> str | None:
        """Check what can be checked of a hand-written likelihood, which does not name its outcome."""
        own, theirs = self.result.table, other.result.table
        common = [name for name in own.names if name in theirs.names]
        for name in common:
            if not np.array_equal(
                own.column(name).values, theirs.column(name).values[places], equal_nan=True
            ):
                return f"their columns {name!r} differ"
        return None if common else "they have no column in common"

    @cached_property
    def _outcomes(self) -> dict[str, Array] | None:
        """Return `_ranges` (3, n) for each outcome, NaN in rows that do not count; None if none is stated."""
        result, stage = self.result, self.result.model.stages[-1]
        if not isinstance(stage, Likelihood) or not all(term.law for term in stage.terms):
            return None
        size, free = result.table.size, set(result.run.steps[-1].task.free)
        found: dict[str, Array] = {}
        for term in stage.terms:
            law = term.law
            # A copula of fitted margins observes nothing beyond what they do.
            if law is None or any(not free.isdisjoint(y.symbols) for y in law.observed):
                continue
            values = values_for(result, result.table, [term.loglik, term.condition, *law.observed])
            rows = holding(term.condition, values, size) & (self._weights > 0)
            ranges = _ranges(law, rows_of(values, rows), int(np.count_nonzero(rows)))
            for name, own in zip(outcome_names(law), ranges):
                found.setdefault(name, np.full((3, size), np.nan))[:, rows] = own
        return found


def _ranges(law: Law, values: Values, size: int) -> list[Array]:
    """Return each outcome's (low, high] from `known_range`, and whether that holds all the mass below."""
    whole = law.distribution.uncensored()
    if whole.dimension > 1:
        return [np.array([y, y, np.zeros(size)]) for y in compute(law.observed, values)]
    low, high = known_range(law, values, size)
    if law.levels is not None:
        numeric = all(isinstance(level, Real) for level in law.levels)
        codes = (
            np.array(law.levels, dtype=float) if numeric else np.argsort(np.argsort([*map(str, law.levels)]))
        )
        high = np.asarray(codes[high.astype(np.intp)], dtype=float)
        return [np.array([high - 1, high, np.zeros(size)])]
    if not (low < high).any():
        return [np.array([low, high, np.zeros(size)])]
    before = log_tails(whole, low, values)[0]
    if whole.mixed:
        low = np.where(log_tails(whole, high, values)[0] > before + 1e-9, low, high)
    return [np.array([low, high, (before == -np.inf) & (low < high)])]


def _equal(first: Array, second: Array) -> np.ndarray:
    return np.isclose(first, second, rtol=1e-14, atol=0, equal_nan=True)


def _agree(first: Array, second: Array) -> bool:
    # A value censored at 0 and a point mass at 0 are one event, though their lower ends differ.
    lows = (first[0] == second[0]) | (first[2] + second[2] == 2)
    lows |= _equal(first[0], second[0]) & ((first[0] < first[1]) == (second[0] < second[1]))
    return bool((lows & _equal(first[1], second[1])).all())
