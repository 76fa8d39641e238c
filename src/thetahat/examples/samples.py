"""The examples' data: published figures, and seeded draws."""

import numpy as np

from thetahat.arrays import Array

# Larsen and Marx, An Introduction to Mathematical Statistics and Its Applications, Tables 5.2.1 and 5.2.2.
TRIALS = {"x": [1, 2, 3, 4, 5, 6], "count": [72, 35, 11, 6, 2, 2]}
POSITIVE_COUNTS = {"x": [1, 2, 3, 4, 5, 6], "count": [27, 10, 8, 1, 2, 1]}

# E. J. Williams (1959), Regression Analysis: the density and Janka hardness of 36 Australian timbers.
# fmt: off
DENSITY = np.array([
    24.7, 24.8, 27.3, 28.4, 28.4, 29.0, 30.3, 32.7, 35.6, 38.5, 38.8, 39.3,
    39.4, 39.9, 40.3, 40.6, 40.7, 40.7, 42.9, 45.8, 46.9, 48.2, 51.5, 51.5,
    53.4, 56.0, 56.5, 57.3, 57.6, 59.2, 59.8, 66.0, 67.4, 68.8, 69.1, 69.1,
])
HARDNESS = np.array([
    484, 427, 413, 517, 549, 648, 587, 704, 979, 914, 1070, 1020,
    1210, 989, 1160, 1010, 1100, 1130, 1270, 1180, 1400, 1760, 1710, 2010,
    1880, 1980, 1820, 2020, 1980, 2310, 1940, 3260, 2700, 2890, 2740, 3140,
])
# fmt: on


def zorn_sample(alpha: float) -> dict[str, Array]:
    """Draw 100 rows to the design of Zorn (2005), Political Analysis 13; the same ones for every `alpha`."""
    x, noise = np.random.default_rng(3).standard_normal((2, 100))
    return {"x": x, "y": (x + alpha * noise >= 0).astype(float)}
