"""Kinks, walls and poles at which derivatives mean nothing, above all numerical ones: judged by values alone."""

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.estimation.diagnoses import boundary, nonregular, unbounded
from thetahat.estimation.judging.curvature import Curvature
from thetahat.estimation.judging.verdict import Verdict
from thetahat.estimation.surfaces.objective import scores_at
from thetahat.estimation.surfaces.surface import Surface
from thetahat.language.model import OpaqueLikelihood

_MOST_PARAMETERS = 6  # beyond this a simplex search proves nothing
_RESTARTS = 8
_VISIBLE = 1e-2  # a fall in the log-likelihood
_RETREATS = 10.0 ** np.arange(-14, -3)  # as shares of a large move


def is_smooth_at(surface: Surface, point: Array, height: float, covariance: Array) -> bool:
    """Say whether the function falls as its Hessian says, a twentieth of a standard error away."""
    moving = covariance.diagonal() != 0
    moves = 0.05 * covariance[moving] / np.sqrt(covariance.diagonal()[moving])[:, None]
    drops = height - surface.values(point + np.vstack([moves, -moves])).reshape(2, -1).mean(axis=0)
    return bool((np.abs(np.log(drops / (0.5 * 0.05**2))) < 0.5).all())


def at_a_pole(surface: Surface, point: Array) -> Verdict | None:
    """Return the verdict if only rounding keeps the function finite here, as when a threshold meets a row.

    From a pole of the density, each tenfold retreat loses as much as the last. From a maximum it loses far more.
    """
    # A start far from the pole can leave a unit that is much too large.
    axes = np.vstack([np.diag(surface.scales.at(point)), np.diag(point)])
    ways = np.vstack([axes, -axes])
    # Only a way that loses visibly at once is worth the whole retreat.
    height, *nearby = surface.values(np.vstack([point, point + 1e-7 * ways]))
    concerned = np.zeros(len(point), dtype=bool)
    for way in ways[height - np.array(nearby) > _VISIBLE]:
        falls = -np.diff(surface.values(point + np.outer(_RETREATS, way)))
        steady = (falls[1:] > _VISIBLE) & (np.abs(falls[1:] / falls[:-1] - 1) < 0.2)
        concerned |= (way != 0) & (steady[2:] & steady[1:-1] & steady[:-2]).any()
    if not concerned.any():
        return None
    concerned = surface.jacobian(point[None])[0] @ concerned != 0
    verdict = Verdict.none(point, unbounded.at_a_pole(tuple(surface.named(point, concerned))))
    if concerned.sum() == 1:  # several share the pole along a whole ridge, so their values are arbitrary
        verdict.values = np.where(concerned, surface.to_user(point[None])[0], np.nan)
    return verdict


def is_informed(surface: Surface, point: Array) -> bool:
    """Say whether the rows' scores span every direction, so that what seems flat lies between kinks."""
    task, stage = surface.task.replicate(surface.replicate), surface.task.stage
    if not (isinstance(stage, OpaqueLikelihood) and stage.by_row):
        return False
    scores = np.nan_to_num(scores_at(task, surface.to_user(point[None]), np.arange(task.sample.size))[0])
    sizes = np.linalg.norm(scores, axis=0)
    return bool(sizes.all() and len(scores) > len(point) and np.linalg.cond(scores / sizes) < 1e3)


def direct_search(surface: Surface, point: Array) -> Verdict | None:
    """Return the verdict on the maximum near `point`, if restarted simplex searches agree on one."""
    from scipy.optimize import minimize, minimize_scalar

    size = len(point)
    if size > _MOST_PARAMETERS:
        return None

    def depth(at: Array) -> float:
        return float(np.nan_to_num(-surface.values(at[None])[0], nan=np.inf, posinf=np.inf))

    rng, lowest = np.random.default_rng(surface.task.seed), depth(point)
    widths = _widths(surface, point, -lowest)
    for _ in range(_RESTARTS):
        simplex = np.vstack([np.zeros(size), np.linalg.qr(rng.normal(size=(size, size)))[0]])
        options = {"initial_simplex": simplex, "xatol": 1e-9, "fatol": 1e-11, "maxfev": 600 * size}
        found = minimize(
            lambda x, at=point: depth(at + x * widths), np.zeros(size), method="Nelder-Mead", options=options
        )
        point, before, lowest = point + found.x * widths, lowest, float(found.fun)
        # A simplex flattens against a wall, along which one coordinate at a time can still move.
        for axis in np.diag(widths):
            along = minimize_scalar(
                lambda x, at=point, way=axis: depth(at + x * way), bounds=(-1, 1), options={"xatol": 1e-9}
            )
            if along.fun < lowest:
                point, lowest = point + along.x * axis, float(along.fun)
        if found.success and before - lowest < 1e-9:
            return _verdict(surface, point, -lowest, widths)
    return None


def _widths(surface: Surface, point: Array, height: float) -> Array:
    """Return about how far each coordinate can move, its easier way, before the likelihood falls by 1."""
    ladder = np.outer(
        np.geomspace(1e-8, 10, 19),
        np.where(surface.scales.logarithmic, 1, np.abs(point) + surface.scales.units),
    )
    widths = []
    for axis, moves in zip(np.eye(len(point)), ladder.T):
        easier = np.fmax(*surface.values(point + np.outer([*moves, *-moves], axis)).reshape(2, -1))
        widths.append(moves[np.argmax(~(easier > height - 1))] if not easier[-1] > height - 1 else np.nan)
    return np.array(widths)


def _verdict(surface: Surface, point: Array, height: float, widths: Array) -> Verdict | None:
    task, stage = surface.task.replicate(surface.replicate), surface.task.stage
    assert isinstance(stage, OpaqueLikelihood)
    steps = 1e-4 * widths
    sides = surface.to_user(point + np.vstack([np.diag(steps), -np.diag(steps)]))
    rows = np.array([np.atleast_1d(stage.call(task.values(side[None]))) for side in sides])
    slopes = (rows[: len(point)] - rows[len(point) :]) / (2 * steps[:, None])
    walled = ~np.isfinite(slopes).all(axis=1)
    slopes[walled] = 0
    weights = 1 if task.sample.weights is None else task.sample.weights
    information = (slopes * widths[:, None] * weights) @ (slopes * widths[:, None]).T + np.diag(walled)
    if not stage.by_row or not np.linalg.cond(information) < 1e10:
        return None
    jacobian, values = surface.jacobian(point[None])[0], surface.to_user(point[None])[0]
    curved = _along_walls(surface, point, height, walled)
    spread = widths * ~walled
    covariance = np.outer(spread, spread) * np.linalg.inv(information) if curved is None else curved
    verdict = Verdict.plain(point, height, values, jacobian, covariance)
    verdict.regular &= ~jacobian[:, walled].any(axis=1)
    if walled.any():
        verdict.note("boundary", boundary.at_wall(surface.named(values, ~verdict.regular)))
    else:
        verdict.note("converged", nonregular.on_a_kink(tuple(surface.named(values)), expected=False))
    verdict.kinked = curved is None
    return verdict


def _along_walls(surface: Surface, point: Array, height: float, walled: Mask) -> Array | None:
    """Return the covariance from the Hessian in the coordinates that meet no wall, if it describes them."""
    if not walled.any():
        return None
    _, (gradient,), (hessian,) = surface(point[None])
    curvature = Curvature(gradient, hessian, walled)
    sound = curvature.least > 0 and is_smooth_at(surface, point, height, curvature.covariance)
    return curvature.covariance if sound else None
