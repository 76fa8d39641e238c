"""Points and probabilities for continuous laws, by quadrature between their landmarks."""

from itertools import pairwise

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.base import Distribution
from thetahat.distributions.landmarks import OUTCOME, landmarks, log_density_at, spreads
from thetahat.distributions.quadrature import STEP, Span
from thetahat.graph import INF, ONE, Expr, Values, column, evaluate
from thetahat.graph.ops import where

_LOW, _HIGH, _FINEST, _WIDEST, _INDEX, _STEP = (
    column(f"`{name}") for name in ("low", "high", "finest", "widest", "index", "step")
)
_SPAN = Span(_HIGH - _LOW, _LOW <= -INF, _FINEST, _WIDEST, depth=600)
_NODE = _SPAN.node(_INDEX, _STEP)
_CUT = where(_NODE.from_high, _HIGH, _LOW)
_HALVINGS = 5
_SETTLED = 1e-7  # the rule with half the nodes agrees this well; the error itself is about the square
_FARTHEST = 1e60  # in spreads: its fourth power is still a float


def continuous_rule(law: Distribution, values: Values, rows: int, step: float = STEP) -> tuple[Array, Array]:
    """Return (K, rows) points and probabilities, which total 1 unless the law defeats the rule."""
    low, high, *marks = (
        np.broadcast_to(x, rows) for x in evaluate([*law.support(), *landmarks(law)], values)
    )
    cuts = np.sort([low, *(np.clip(np.where(np.isnan(x), low, x), low, high) for x in marks), high], axis=0)
    finest, widest = evaluate(spreads(law), values)
    finite = np.where(np.isfinite(cuts), cuts, np.nan)
    scales = {_FINEST: finest, _WIDEST: widest + np.fmax.reduce(finite) - np.fmin.reduce(finite)}
    log_density = log_density_at(law, _CUT, _NODE.offset)
    for _ in range(_HALVINGS + 1):
        pieces = [
            _piece(log_density, {**values, **scales, _LOW: a, _HIGH: b, _STEP: step}, low, high)
            for a, b in pairwise(cuts)
            if np.any(a < b)
        ]
        if not np.any(sum(gap for _, _, gap in pieces) > _SETTLED):
            break
        step /= 2
    points, weights = ([piece[k] for piece in pieces] for k in (0, 1))
    if law.mixed:
        atoms = np.exp(evaluate([law.log_between(OUTCOME, OUTCOME, ONE)], {**values, OUTCOME: cuts})[0])
        points.append(cuts)
        weights.append(np.where(np.isfinite(cuts) & (np.diff(cuts, axis=0, prepend=-np.inf) > 0), atoms, 0))
    return np.concatenate(points), np.concatenate(weights)


def _piece(log_density: Expr, values: Values, lowest: Array, highest: Array) -> tuple[Array, Array, Array]:
    """Return the points and weights between two cuts, and how far the rule with half of them differs."""
    low, high = values[_LOW], values[_HIGH]
    count = np.where(low < high, evaluate([_SPAN.count(_STEP)], values)[0], 0)
    index = np.arange(count.max())[:, None]
    cut, offset, log_weight, height = evaluate(
        [_CUT, _NODE.offset, _NODE.log_weight, log_density], {**values, _INDEX: index}
    )
    distance = np.abs(offset) / values[_FINEST]
    weights = np.exp(log_weight + height)
    # A score may grow like a power of the distance, or like its reciprocal at an end of the support.
    at_end = ((cut == lowest) | (cut == highest)) & (distance > 1e-100)
    growth = np.maximum((1 + distance) ** 4, np.where(at_end, distance**-2.0, 0))
    kept = (index < count) & (distance < _FARTHEST) & (weights < np.inf) & (weights * growth > 1e-20)
    weights = np.where(kept, weights, 0)
    # The log density is rough wherever the scores are, as between the components of a mixture.
    height = np.where(kept, height - np.take_along_axis(height + 0 * weights, weights.argmax(0)[None], 0), 0)
    signed = weights * (-1) ** index
    gap = np.abs(signed.sum(axis=0)) + 0.1 * np.abs((signed * height).sum(axis=0))
    return np.clip(cut + offset, np.nextafter(low, high), np.nextafter(high, low)), weights, gap
