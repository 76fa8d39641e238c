"""Predictions for the rows of a table: means, class probabilities, quantiles and any expression."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Array
from thetahat.data import Table
from thetahat.distributions import Distribution, Normal
from thetahat.errors import ModelError
from thetahat.graph import CONSTANT, INF, ONE, Expr, Values, column, ops, postorder, rows_of
from thetahat.inference.bands import FIELDS, LINKED, Bands, split_link
from thetahat.inference.outcomes import (
    NORMALS,
    complete,
    holding,
    main_laws,
    outcome_names,
    require_one_law,
    stated_laws,
    values_for,
)
from thetahat.inference.result import Result
from thetahat.kernels import compute
from thetahat.language.model import Law, Term
from thetahat.language.needs import inputs_of
from thetahat.language.reading import read_expression

_QUANTILE = column("`quantile")


@dataclass(frozen=True, eq=False)
class Prediction:
    """`bands` has an array (n, 4) of `FIELDS` for each outcome or class; `title` says what they estimate."""

    title: str
    bands: dict[Hashable, Array]


@dataclass(frozen=True, eq=False)
class _Target:
    """`outer`, a function of `inner`, where `condition` holds. A quantile needs its `law` inverted first."""

    name: Hashable
    inner: Expr
    outer: Expr
    condition: Expr = ONE
    law: Distribution | None = None


def predict(
    result: Result, table: Table, what: str | None = None, quantile: float | None = None, level: float = 0.95
) -> Prediction:
    """Predict the outcomes, or the one outcome or expression `what`. A row with a gap gets NaN."""
    laws = [(law, term) for law, term in stated_laws(result) if what in (*law.outcomes, *outcome_names(law))]
    if what is None or laws:
        laws = laws or main_laws(result, "mean or quantile to predict, only expressions (what=)")
        title, targets = _of_outcomes(result, table, laws, what, quantile)
    elif quantile is not None:
        raise ModelError(f"quantile= is for an outcome, but {what!r} is not on the left of a `~`.")
    else:
        title, targets = what, [_Target(what, *split_link(read_expression(what, result.model)))]

    exprs = [expr for target in targets for expr in (target.inner, target.outer, target.condition)]
    values = values_for(result, table, exprs) | dict.fromkeys([LINKED, _QUANTILE], np.array(0.0))
    bands = Bands(result, level)
    found = {target.name: np.full((table.size, len(FIELDS)), np.nan) for target in targets}
    taken = {name: np.zeros(table.size, dtype=bool) for name in found}
    for target in targets:
        rows = holding(target.condition, values, table.size)
        require_one_law(str(target.name), taken[target.name], rows)
        rows &= complete([target.inner, target.outer], values, table.size)
        # Without covariates, one row stands for all.
        alike = not any(np.ndim(values[symbol]) for symbol in target.inner.symbols | target.outer.symbols)
        needed = rows & (rows.cumsum() == 1) if alike else rows
        own, size = values if needed.all() else rows_of(values, needed), np.count_nonzero(needed)
        found[target.name][rows] = (
            bands(target.inner, target.outer, own, int(size))
            if quantile is None
            else _quantiles(bands, target, quantile, own, int(size))
        )
    return Prediction(title, found)


def _of_outcomes(
    result: Result, table: Table, laws: list[tuple[Law, Term]], what: str | None, quantile: float | None
) -> tuple[str, list[_Target]]:
    names = [name for law, _ in laws for name in outcome_names(law)]
    targets, titles = [], []
    for law, term in laws:
        condition = term.condition
        sources = [result.model.sources.get(s) for s in inputs_of(result.model, condition.symbols)]
        # New data that do not say whether a lone `if` holds are asking about rows where it does.
        if names.count(outcome_names(law)[0]) == 1 and any(s and s.name not in table.names for s in sources):
            condition = ONE
        for name, margin in _margins(law):
            if what in law.outcomes and name in law.outcomes and name != what:
                continue
            if law.levels is not None:
                if quantile is not None:
                    raise ModelError(f"{name!r} has classes, not quantiles. Predict their probabilities.")
                titles.append(f"probabilities of {name}")
                for label, cell in zip(law.levels, margin.cells()):
                    key = label if len(set(names)) == 1 else f"{name} = {label}"
                    targets.append(_Target(key, cell - ops.log1mexp(cell), ops.logistic(LINKED), condition))
            elif quantile is None:
                titles.append(f"mean of {name}")
                targets.append(_Target(name, *_mean(margin), condition))
            else:
                titles.append(f"{quantile:g} quantile of {name}")
                targets.append(_Target(name, *_quantile(margin, quantile), condition, margin))
    return ", ".join(dict.fromkeys(titles)), targets


def _margins(law: Law) -> Iterator[tuple[str, Distribution]]:
    whole = law.distribution.uncensored()
    if isinstance(whole, NORMALS):
        for name, mean, row in zip(law.outcomes, whole.means, whole.factor):
            yield name, Normal(mean, var=ops.total(entry * entry for entry in row))
    else:
        yield outcome_names(law)[0], whole


def _is_positive(law: Distribution) -> bool:
    low, high = law.support()
    return low.op is CONSTANT and low.payload >= 0 and high is INF


def _mean(law: Distribution) -> tuple[Expr, Expr]:
    inner, outer = split_link(mean := law.mean())
    if mean.op is CONSTANT and math.isnan(mean.payload):
        raise ModelError(f"{law.name} has no mean. Predict its median, with quantile=0.5.")
    # A log link with a further factor, such as a Weibull's gamma function or a share of zeros.
    logarithmic = mean.op is ops.multiply and any(node.op is ops.exp for node in postorder([mean]))
    if logarithmic and outer is LINKED and _is_positive(law):
        return ops.log(mean), ops.exp(LINKED)
    return inner, outer


def _tail(law: Distribution, probability: float) -> Expr:
    return law.logcdf(_QUANTILE) if probability <= 0.5 else law.logsf(_QUANTILE)


def _quantile(law: Distribution, probability: float) -> tuple[Expr, Expr]:
    """Return an expression equal to `_QUANTILE` whose derivatives are those that keep its tail constant."""
    tail = _tail(law, probability)
    drift = (tail - ops.hold(tail)) * (-1 if probability <= 0.5 else 1)
    if law.discrete:  # a step function, of which only the dependence on each parameter matters
        return _QUANTILE + drift, LINKED
    moved = _QUANTILE + ops.times(ops.hold(ops.exp(tail - law.logpdf(_QUANTILE))), drift)
    return (ops.log(moved), ops.exp(LINKED)) if _is_positive(law) else (moved, LINKED)


def _quantiles(bands: Bands, target: _Target, probability: float, values: Values, size: int) -> Array:
    law = target.law
    assert law is not None
    inputs = {symbol: values[symbol] for symbol in target.inner.symbols}
    valid = np.broadcast_to(~np.isnan(compute([law.logcdf(_QUANTILE)], inputs)[0]), size)
    points = np.full(size, np.nan)
    if valid.any():
        points[valid] = law.quantile(np.array(probability), rows_of(inputs, valid))
    values = {**values, _QUANTILE: points}
    found = bands(target.inner, target.outer, values, size)
    tail = compute([_tail(law, probability)], values)[0]
    on_a_step = law.discrete | (np.abs(tail - math.log(min(probability, 1 - probability))) > 1e-6)
    found[on_a_step, 1:] = np.nan
    return found
