"""The laws that test statistics are referred to: weighted sums of chi-squares, and mixtures of those."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri

from thetahat.arrays import Array


@dataclass(frozen=True, eq=False)
class Reference:
    """The law of the sum of `weights` times independent chi-squares of one degree of freedom.

    On a `boundary` the smallest term is absent half of the time (Self and Liang 1987). That is exact for
    equal weights, and otherwise errs towards large p-values.
    """

    weights: Array
    boundary: bool = False

    @property
    def df(self) -> int:
        return len(self.weights)

    @property
    def scale(self) -> float:
        return float(self.weights.mean())

    def pvalue(self, statistic: float) -> float:
        if statistic <= 0:
            return 1.0
        tail = _tail(self.weights, statistic)
        return (tail + _tail(np.sort(self.weights)[1:], statistic)) / 2 if self.boundary else tail

    def quantile(self, level: float) -> float:
        plain = float(chdtri(self.df, 1 - level))
        if np.ptp(self.weights) == 0:
            return self.scale * plain
        from scipy.optimize import brentq

        ends = plain * self.weights.min() / 2, plain * self.weights.max() * 2
        return float(brentq(lambda x: self.pvalue(x) - (1 - level), *ends, xtol=1e-12 * ends[0] + 1e-300))

    def __str__(self) -> str:
        if self.boundary:
            law = f"an equal mixture of chi-square({self.df - 1}) and chi-square({self.df})"
        else:
            law = f"chi-square({self.df})"
        if np.ptp(self.weights) > 0:
            return f"{law} with weights {', '.join(f'{weight:.4g}' for weight in self.weights)}"
        return law if self.scale == 1 else f"{law} times the factor {self.scale:.4g}"


def _tail(weights: Array, x: float) -> float:
    """Invert the moment generating function along a ray from its saddle point, where nothing cancels."""
    if not len(weights) or x > 1e6 * weights.sum():
        return 0.0
    if np.ptp(weights) == 0:
        return float(chdtrc(len(weights), x / weights[0]))
    from scipy.optimize import brentq

    x, weights = x / weights.max(), weights / weights.max()
    saddle = brentq(lambda s: (weights / (1 - 2 * weights * s)).sum() - x - 1 / s, 1e-12, 0.5 - 1e-15)
    step = 0.04
    ray = min(saddle, 0.5 - saddle) * np.exp(np.arange(-40, 70, step) + 1j * np.pi / 3)
    s = saddle + ray
    logs = -0.5 * np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) - s * x
    return min(float((np.exp(logs) * ray / s).imag.sum()) * step / np.pi, 1.0)
