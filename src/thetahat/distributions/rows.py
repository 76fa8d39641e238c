"""Weighted summaries of the views in an `Evidence`, from which families make their rough starts."""

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.facts import Evidence
from thetahat.graph import Expr


class Rows:
    """S weighted views of the observations `y`, an (S, m) array. Every summary has the shape (S, 1)."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.y = evidence.y[0]
        self.known = evidence.known
        self.total: Array = np.add.reduce(evidence.weights, axis=1, keepdims=True)

    def mean(self, x: Array) -> Array:
        sums: Array = np.vecdot(self.evidence.weights, x)
        return sums[:, None] / self.total

    def log_mean_exp(self, x: Array) -> Array:
        x = np.where(self.evidence.weights > 0, x, -np.inf)
        peak: Array = x.max(axis=1, keepdims=True)
        return peak + np.log(self.mean(np.exp(x - peak)))

    def quantile(self, x: Array, level: float) -> Array:
        x, weights = np.broadcast_arrays(x, self.evidence.weights)
        views, order = np.arange(len(x))[:, None], np.argsort(x, axis=1)
        reached = np.cumsum(weights[views, order], axis=1) >= level * self.total
        return np.take_along_axis(x, order[views, reached.argmax(axis=1)[:, None]], axis=1)

    def sd(self, x: Array, centre: Array | float) -> Array:
        """Return the root mean square distance from `centre`, or a stand-in where that is 0."""
        distance = x - centre
        sd = np.sqrt(self.mean(distance * distance))
        usable = (sd * 1e15 > np.abs(centre)) & (sd < np.inf)  # equal values leave the mean's rounding error
        return sd if usable.all() else self._mend(sd * usable.all(axis=1, keepdims=True), x, distance)

    def mad(self, x: Array, centre: Array | float) -> Array:
        """Return the median distance from `centre`, or a stand-in where that is 0."""
        return self._mend(self.quantile(np.abs(x - centre), 0.5), x, x - centre)

    def _mend(self, spread: Array, x: Array, distance: Array) -> Array:
        # A view of equal values borrows from all rows; if those are equal too, only their size is left.
        for other in (distance, x):
            spread = np.where(
                (spread > 0) & (spread < np.inf), spread, np.abs(other).mean(1, keepdims=True) / 4
            )
        return np.where(spread > 0, spread, 1.0)

    def given(self, expr: Expr, otherwise: Array) -> Array:
        """Return an argument's known values, or the guess `otherwise` if it has free parameters."""
        known = self.known(expr)
        return otherwise if known is None else known

    def varied(self, usual: Array | float, low: float, high: float, *, log: bool = False) -> Array:
        """Return `usual`, but a draw between `low` and `high` in the views that are to vary."""
        vary = self.evidence.vary[:, None]
        if not vary.any():
            return usual + np.zeros(vary.shape)
        u = self.evidence.rng.random(vary.shape)
        return np.where(vary, low * (high / low) ** u if log else low + (high - low) * u, usual)

    def below(self, x: Array) -> Array:
        """Return a threshold strictly under x in all rows, whatever their weights."""
        least: Array = x.min(axis=1, keepdims=True)
        reach = self._mend(np.median(x, axis=1, keepdims=True) - least, x, x - least)
        gap = reach * self.varied(max(0.02, x.shape[1] ** -0.5), 1e-3, 10, log=True)
        return np.minimum(least - gap, np.nextafter(least, -np.inf))
