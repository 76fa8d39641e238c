"""The rule that suits each kind of law."""

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.arguments import refuse_invalid
from thetahat.distributions.base import Distribution
from thetahat.distributions.convolution import Sum
from thetahat.distributions.copulas import StudentTCopula
from thetahat.distributions.mixtures import Mixture
from thetahat.distributions.multivariate import Joint
from thetahat.distributions.quadrature import STEP
from thetahat.errors import ModelError
from thetahat.expectation.continuous import continuous_rule
from thetahat.expectation.discrete import discrete_rule
from thetahat.graph import Values, evaluate

_MOST_HERMITE_NODES, _MOST_PRODUCT_NODES = 64, 8192
_LOST_MASS = 1e-6


def nodes(distribution: Distribution, values: Values, rows: int) -> tuple[tuple[Array, ...], Array]:
    """Return (K, rows) points for each dimension, and weights such that sum(weights * f(points)) is E[f(Y)].

    `values` holds numbers or (rows,) arrays. f should be smooth wherever the density is, and grow no faster
    than a fourth power. Points of weight 0 only fill the array, and are possible outcomes too.
    """
    require_whole_outcome(distribution)
    refuse_invalid(distribution.requirements(), values)
    if isinstance(distribution, Mixture) and distribution.dimension > 1:
        places, masses = zip(*(nodes(part, values, rows) for part in distribution.parts))
        shared = [share * mass for share, mass in zip(evaluate(distribution.weights, values), masses)]
        return tuple(np.concatenate(each) for each in zip(*places)), np.concatenate(shared)
    with np.errstate(all="ignore"):
        if isinstance(distribution, Joint):
            points, weights = _normal_rule(distribution, values)
        else:
            point, weights = _univariate_rule(distribution, values, rows)
            points = (point,)
    shape = (len(weights), rows)
    return tuple(np.broadcast_to(point, shape) for point in points), np.broadcast_to(weights, shape)


def require_whole_outcome(law: Distribution) -> None:
    if law.uncensored() is not law:
        raise ModelError(
            f"Cannot take an expectation under {law.name}: the model does not say how rows come to be "
            "censored, so it gives no law for what is observed."
        )


def _univariate_rule(law: Distribution, values: Values, rows: int, step: float = STEP) -> tuple[Array, Array]:
    if law.discrete:
        points, weights = discrete_rule(law, values, rows)
    elif isinstance(law, Sum) and law.first.discrete:
        # The density has a bump for each count. Its scores turn sharply between bumps, so the step is finer.
        (a, p), (b, q) = (_univariate_rule(part, values, rows, STEP / 2) for part in (law.first, law.second))
        points, weights = (a[:, None] + b).reshape(-1, rows), (p[:, None] * q).reshape(-1, rows)
    else:
        points, weights = continuous_rule(law, values, rows, step)
    mass = weights.sum(axis=0)
    safe = points[weights.argmax(axis=0), np.arange(rows)]
    # A probability of a huge count is itself only this accurate.
    if not np.all(right := np.abs(mass - 1) <= _LOST_MASS + 1e-14 * np.abs(safe) * law.discrete):
        raise ModelError(
            f"Cannot take an accurate expectation under {law.name} at these values: its probabilities add "
            f"up to {mass[~right][0]:.8g} over the numbers that a float can hold."
        )
    used = (weights > 0).any(axis=1)
    return np.where(weights > 0, points, safe)[used], weights[used] / mass


def _normal_rule(law: Joint, values: Values) -> tuple[tuple[Array, ...], Array]:
    """Return a product of Gauss-Hermite rules. Even the three points of a high dimension fit degree 5."""
    if isinstance(law, StudentTCopula):
        # Given an extreme u, v flips sharply from one corner to the other, which takes a close, even grid.
        roots = np.linspace(-8.5, 8.5, 241)
        masses = np.exp(-0.5 * roots * roots)
    else:
        count = min(max(int(_MOST_PRODUCT_NODES ** (1 / law.dimension)), 3), _MOST_HERMITE_NODES)
        roots, masses = np.polynomial.hermite_e.hermegauss(count)
    grid = np.indices((len(roots),) * law.dimension).reshape(law.dimension, -1)
    weights = (masses / masses.sum())[grid].prod(axis=0)
    used = weights > 1e-19
    return law.from_normals([roots[index[used], None] for index in grid], values), weights[used, None]
