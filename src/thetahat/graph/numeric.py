"""Values of the operations that NumPy and SciPy do not offer as one call."""

import math
from typing import Any

import numpy as np
from scipy import special

# Stirling's series is sum B_2j / (2j (2j - 1)) x^(1 - 2j); ten terms reach full precision from here up.
STIRLING_FROM = 10.0
_BERNOULLI = (
    1 / 6,
    -1 / 30,
    1 / 42,
    -1 / 30,
    5 / 66,
    -691 / 2730,
    7 / 6,
    -3617 / 510,
    43867 / 798,
    -174611 / 330,
)


def times(a: Any, b: Any) -> Any:
    return np.where(a == 0, 0.0, a * b)


def select(index: Any, *choices: Any) -> Any:
    valid = (index >= 0) & (index < len(choices)) & (index == np.floor(index))
    stacked = np.stack(np.broadcast_arrays(*choices, np.nan))
    place = np.where(valid, index, len(choices)).astype(np.intp)
    return stacked[(place, *np.indices(stacked.shape[1:], sparse=True))]


def log1pmx(x: Any) -> Any:
    # With r = x / (2 + x), log(1 + x) = 2 (r + r^3/3 + ...) and 2r - x = -rx, so nothing cancels.
    r = x / (2 + x)
    series = r * (2 * r * r * np.polyval([1 / (2 * j + 3) for j in range(17, -1, -1)], r * r) - x)
    return np.where(np.abs(r) < 1 / 3, series, np.where(x == np.inf, -np.inf, np.log1p(x) - x))


def log1mexp(a: Any) -> Any:
    # Near 0 the subtraction cancels; far below 0 the outer log loses the digits (Maechler 2012).
    return np.where(a > -math.log(2), np.log(-np.expm1(a)), np.log1p(-np.exp(a)))


def inverse_mills(z: Any) -> Any:
    return math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2))


def polygamma(order: Any, x: Any) -> Any:
    return special.digamma(x) if order == 0 else special.polygamma(int(order), x)


def stirling_coefficients(order: int) -> list[float]:
    """Return c such that stirling(order, x) is sum c[j] x^-(2j + 1 + order) for large x."""
    return [
        (-1) ** order * bernoulli * math.factorial(2 * j + order) / math.factorial(2 * j + 2)
        for j, bernoulli in enumerate(_BERNOULLI)
    ]


def stirling(order: Any, x: Any) -> Any:
    """Return a derivative of lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2."""
    k = int(order)
    series = np.polyval(stirling_coefficients(k)[::-1], 1 / (x * x)) / x ** (k + 1)
    if k == 0:
        direct = special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * math.log(2 * math.pi)
    elif k == 1:
        direct = special.digamma(x) - np.log(x) + 0.5 / x
    else:
        leading = math.factorial(k - 2) / x ** (k - 1) + 0.5 * math.factorial(k - 1) / x**k
        direct = special.polygamma(k - 1, x) - (-1) ** k * leading
    return np.where(x >= STIRLING_FROM, series, direct)
