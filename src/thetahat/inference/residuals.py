"""Quantile residuals (Dunn and Smyth 1996), which are standard normal if the model is right."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from thetahat.arrays import Array
from thetahat.distributions import Censored, Distribution, Interval
from thetahat.errors import ModelError
from thetahat.graph import Expr, Values, column, ops, rows_of
from thetahat.inference.outcomes import (
    NORMALS,
    holding,
    main_laws,
    outcome_names,
    require_one_law,
    values_for,
)
from thetahat.inference.result import Result
from thetahat.kernels import compute
from thetahat.language.model import Law

_END = column("`end")
_STREAM = 0x726573  # keeps the draws apart from those of data simulated with the same seed


def quantile_residuals(result: Result, seed: int | None = None) -> dict[str, Array]:
    """Return each outcome's residuals for the rows of `result.table`, NaN where an `if` leaves a row out."""
    laws, size = main_laws(result, "residuals"), result.table.size
    if not np.isfinite(result.loglik):
        raise ModelError(f"This fit has no residuals: its status is {result.status!r}, with no fitted law.")
    rng = np.random.default_rng([result.run.settings.seed if seed is None else seed, _STREAM])
    exprs = [expr for law, term in laws for expr in (term.loglik, term.condition, *law.observed)]
    values = values_for(result, result.table, exprs)
    found = {name: np.full(size, np.nan) for law, _ in laws for name in outcome_names(law)}
    taken = {name: np.zeros(size, dtype=bool) for name in found}
    for law, term in laws:
        rows = holding(term.condition, values, size)
        own = values if rows.all() else rows_of(values, rows)
        for name, scores in zip(outcome_names(law), _scores(law, own, rng, int(np.count_nonzero(rows)))):
            require_one_law(name, taken[name], rows)
            found[name][rows] = scores
    return found


def _scores(law: Law, values: Values, rng: np.random.Generator, size: int) -> Iterator[Array]:
    whole = law.distribution
    if isinstance(whole, NORMALS):
        # Each outcome given the earlier ones (Rosenblatt 1952), so that the residuals are independent too.
        scores: list[Expr] = []
        for y, mean, row in zip(law.observed, whole.means, whole.factor):
            scores.append((y - mean - ops.total(a * z for a, z in zip(row, scores))) / row[-1])
        yield from compute(scores, values)
        return
    low, high = known_range(law, values, size)
    below, above = log_tails(whole.uncensored(), high, values)
    if (low < high).any():
        share = 1 - rng.random(size)
        before, beyond = log_tails(whole.uncensored(), low, values)
        with np.errstate(divide="ignore", invalid="ignore"):
            below = np.logaddexp(np.log(share) + below, np.log1p(-share) + before)
            above = np.logaddexp(np.log(share) + above, np.log1p(-share) + beyond)
    # Only the smaller tail keeps its digits.
    yield np.where(below < above, 1, -1) * special.ndtri_exp(np.minimum(below, above))


def known_range(law: Law, values: Values, shape: int | tuple[int, int]) -> tuple[Array, Array]:
    """Return the ends of (low, high], in which each outcome lies. They are equal for a point of no mass."""
    whole, inner = law.distribution, law.distribution.uncensored()
    observed = [np.broadcast_to(y, shape) for y in compute(law.observed, values)]
    low = high = observed[-1]
    if inner.discrete or inner.mixed:
        low = np.ceil(high) - 1 if inner.discrete else np.nextafter(high, -np.inf)
    if isinstance(whole, Interval):
        low = np.where(observed[0] == high, low, np.where(np.isnan(observed[0]), -np.inf, observed[0]))
        return low, np.where(np.isnan(high), np.inf, high)
    if isinstance(whole, Censored):
        left, right = compute([whole.left, whole.right], values)
        return np.where(left != 0, -np.inf, low), np.where(right != 0, np.inf, high)
    return low, high


def log_tails(law: Distribution, ends: Array, values: Values) -> tuple[Array, Array]:
    """Return log P(Y <= end) and log P(Y > end)."""
    tails = [law.logcdf(_END), law.logsf(_END)]
    if law.discrete and not any(np.ndim(values[symbol]) for symbol in tails[0].symbols - {_END}):
        # A tail can be a long sum, and counts repeat.
        distinct, places = np.unique(ends, return_inverse=True)
        below, above = (
            np.broadcast_to(x, len(distinct))[places] for x in compute(tails, {**values, _END: distinct})
        )
    else:
        below, above = compute(tails, {**values, _END: ends})
    return below, above
