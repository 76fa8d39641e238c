"""Steep ends of a support in a likelihood that states no law, found from how it falls towards a wall.

Where one row's density behaves like distance^(power - 1), so does the likelihood. For a power between 1 and 2 there
is a maximum close to that wall, but the information is infinite.
"""

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.estimation.surfaces.surface import Surface

_REACH = 3.0  # in standard errors
_BISECTIONS = 44
_REGULAR = 1.99  # a power of exactly 2 is mostly a count of 1 whose mean reaches 0
_GAPS = np.array([1e-5, 1e-7, 1e-9])  # as shares of the estimate's distance from the wall


def _values(surface: Surface, parameters: Array, replicates: Indices) -> Array:
    return surface.objective.values(parameters @ surface.basis.from_user.T, replicates)


def ways_to_walls(
    surface: Surface, points: Array, inverses: Array, replicates: Indices
) -> tuple[Array, Mask]:
    """Return moves (R, 2P, P) of each parameter either way, and which of them make some row impossible."""
    region = surface.region
    reach = _REACH * np.sqrt(np.abs(inverses.diagonal(axis1=1, axis2=2)))
    moves = np.kron([[1], [-1]], np.eye(points.shape[1])) * reach[:, None]
    ends = points[:, None] + moves
    # Only a wall that the data set counts, and a function is never called outside its stated ranges.
    own = ~np.array(region.from_data, dtype=bool)
    walled = (ends @ region.slopes[own].T + region.offsets[replicates][:, None, own] > 0).all(axis=2)
    if walled.any():
        owners = np.broadcast_to(replicates[:, None], walled.shape)
        walled[walled] = ~np.isfinite(_values(surface, ends[walled], owners[walled]))
    return moves, walled


def may_hide_an_end(surface: Surface) -> bool:
    plan = surface.plan
    written = bool(plan.walls) or any(surface.region.from_data)
    return not plan.laws and surface.task.sample.sampling_weights is None and (surface.is_opaque or written)


def hidden_steep_ends(surface: Surface, point: Array, inverse: Array) -> Mask:
    """Mark the parameters that move an end of the support at which the information is infinite."""
    which, powers = np.array([surface.replicate]), np.full(len(point), np.inf)
    (moves,), (walled,) = ways_to_walls(surface, point[None], inverse[None], which)
    for move in moves[walled]:
        inside, outside = 0.0, 1.0
        for _ in range(_BISECTIONS):
            middle = (inside + outside) / 2
            possible = np.isfinite(_values(surface, (point + middle * move)[None], which)[0])
            inside, outside = (middle, outside) if possible else (inside, middle)
        heights = _values(surface, point + np.outer(inside * (1 - _GAPS), move), which.repeat(len(_GAPS)))
        first, second = np.diff(heights) / np.diff(np.log(_GAPS))
        powers[move != 0] = 1 + second if abs(first / second - 1) < 0.1 else powers[move != 0]
    # A shape changes the power on its way to the wall, so a way that finds it just above 2 overrules the others.
    return (powers > 1) & (powers < _REGULAR) & ~((powers >= _REGULAR) & (powers < 2.5)).any()
