"""The search for the highest maximum: from one start where theory allows, else from many; small data first."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from thetahat.arrays import Array, Indices, Mask
from thetahat.estimation.diagnoses.unbounded import heights_off_spikes
from thetahat.estimation.judging.curvature import regular_covariances
from thetahat.estimation.searching.candidates import Candidates, extreme_rows
from thetahat.estimation.searching.feasibility import inside_the_walls
from thetahat.estimation.surfaces.surface import Surface
from thetahat.solver.trust_region import Solution

_STARTS = 24
_WIDER = 4  # times as many more are tried where those end in several places
_EXPLORED_ROWS = 2048
_RUNG = 32  # each subsample has about this share of the next one's rows
_CONTENDING = 25.0  # a maximum this far below the best on a subsample will not overtake it on more rows
_CONTENDERS = 6
# How many slow lanes go on, and for how many iterations; a lane must be able to catch up within the horizon.
_ROUNDS = ((6, 60),)
_PATIENT_ROUNDS = ((12, 40), (8, 100), (4, 300), (2, 1000))
_FIRST_ITERATIONS = {False: 25, True: 60}  # for a patient search or not
_HORIZON = 3000
_HOPEFUL = 2.0  # in a batch, how far below its replicate's best a slow lane may be
_DEAR = 2e5  # nanoseconds for one pass over the explored rows, beyond which fewer starts are tried


@dataclass(frozen=True, eq=False)
class Search:
    """Where each lane ended, and its replicate. `origins` (R, P) are the ordinary starts.

    `starts` counts those that were tried, and `feasible` holds a few at which the likelihood was finite.
    """

    found: Solution
    replicates: Indices
    origins: Array
    starts: int
    feasible: Array | None = None


def distinct(values: Array) -> Indices:
    """Return the finite lanes, best first, without repeats. Relabelled copies of a maximum are repeats.

    The earliest lane stands for its repeats, so the user's start decides between equal maxima.
    """
    order = np.argsort(-values, kind="stable")
    order = order[np.isfinite(values[order])]
    ranked = values[order]
    new = np.flatnonzero(-np.diff(ranked, prepend=np.inf) > 1e-7 + 1e-12 * np.abs(ranked))
    return np.minimum.reduceat(order, new) if len(order) else order


def search(surface: Surface) -> Search:
    task, candidates = surface.task, Candidates(surface)
    single, batched = surface.plan.single_peak, task.sample.replicates > 1
    if batched and all(symbol in task.start for symbol in task.free):
        replicates: Indices = np.arange(task.sample.replicates)
        starts = origins = surface.from_user(np.stack([task.start[p] for p in task.free], axis=1), replicates)
        # With many rows the maximum near a good start is the global one.
        single = single or task.sample.size > _EXPLORED_ROWS
        if not single:
            starts, replicates = _joined((starts, replicates), candidates.ordinary({}))
    else:
        starts, replicates = candidates.ordinary({})
        origins = starts
        single = single and not candidates.drew
        if task.start:
            starts, replicates = _joined(candidates.ordinary(task.start), (starts, replicates))

    rungs = [surface] if batched else _rungs(surface, candidates, single)
    if not single:
        starts, replicates = _joined(
            (starts, replicates), candidates.varied(_start_count(rungs[0], screening=batched), rungs[0])
        )
    found = _explore(rungs[0], starts, replicates, origins[0], candidates.drew)
    uncalibrated = not np.isfinite(found.values).any()
    if batched:
        # With one parameter the first starts already cover the line.
        if not single and not surface.is_opaque and len(task.free) > 1:
            found, replicates = _widened(surface, candidates, found, replicates, origins)
    elif uncalibrated if single else _rugged(rungs[0], found, replicates, origins)[0]:
        more, owners = candidates.varied((1 if single else _WIDER) * _start_count(rungs[0]), rungs[0])
        found = found.joined(
            _explore(rungs[0], more, owners if uncalibrated else None, origins[0], candidates.drew)
        )

    if surface.plan.walls and not batched and not np.isfinite(found.values).any():
        starts, replicates, rungs = inside_the_walls(surface, origins[:1]), replicates[:1], [surface]
        found = _explore(surface, starts, replicates, starts[0], candidates.drew).joined(found)

    tried, feasible = len(found.values), starts[np.isfinite(found.values[: len(starts)])][:3]
    for previous, rung in pairwise(rungs):
        rung.scales, rung.widths = previous.scales, previous.widths
        contenders = contenders_of(previous, found, origins[0])
        found = rung.climb(contenders)
        if not np.isfinite(found.values).any():  # the subsample's maxima leave some other row impossible
            found = rung.climb(starts[:_CONTENDERS])
    return Search(
        found,
        replicates if batched else np.zeros(len(found.values), dtype=np.intp),
        origins,
        tried,
        None if batched else feasible,
    )


def _start_count(surface: Surface, *, screening: bool = False) -> int:
    dear = not surface.is_opaque and surface.plan.sums.cost * surface.task.sample.size > _DEAR
    return _STARTS // (3 if dear else 2 if screening else 1)


def _widened(
    surface: Surface, candidates: Candidates, found: Solution, replicates: Indices, origins: Array
) -> tuple[Solution, Indices]:
    """Search the rugged replicates as widely as their own fits would, a few at a time to bound the memory."""
    rugged = np.flatnonzero(_rugged(surface, found, replicates, origins))
    group = max(1, len(origins) // (2 * _WIDER))
    for first in range(0, len(rugged), group):
        starts, owners = candidates.varied(
            _WIDER * _start_count(surface), surface, rugged[first : first + group]
        )
        more = surface.climb(starts, owners, iterations=_FIRST_ITERATIONS[candidates.drew])
        found, replicates = found.joined(more), np.concatenate([replicates, owners])
    if len(rugged):  # as in a single fit, only the slow lanes that may yet end highest go on
        slow = np.flatnonzero(
            ~found.converged & (_shortfalls(surface, found, replicates, origins) < _HOPEFUL)
        )
        if len(slow):
            found.put(slow, surface.climb(found.points[slow], replicates[slow]))
    return found, replicates


def _joined(*parts: tuple[Array, Indices]) -> tuple[Array, Indices]:
    return np.concatenate([starts for starts, _ in parts]), np.concatenate([owners for _, owners in parts])


def _rungs(surface: Surface, candidates: Candidates, single: bool) -> list[Surface]:
    """Return ever larger subsamples, ending with all the rows."""
    size = surface.task.sample.size
    least = max(_EXPLORED_ROWS, 50 * len(surface.task.free))
    # An opaque function may relate rows to one another, so it always sees all of them.
    if surface.is_opaque or size < (8 if single else 2) * least:
        return [surface]
    sizes = [max(size // _RUNG, least)]
    while sizes[0] > (_RUNG if single else 2) * least:
        sizes.insert(0, max(sizes[0] // _RUNG, least))
    extremes = extreme_rows(surface)
    rungs = []
    for rows in sizes:
        # Neighbours share a cache line, so runs of them are far quicker to gather than single rows.
        run = 8 if rows > 4 * _EXPLORED_ROWS else 1
        firsts = np.sort(candidates.rng.choice(size // run, rows // run, replace=False, shuffle=False))
        rungs.append(surface.on_rows(np.append(run * firsts[:, None] + np.arange(run), extremes)))
    return [*rungs, surface]


def _explore(
    surface: Surface, starts: Array, replicates: Indices | None, origin: Array, patient: bool
) -> Solution:
    """Climb from every start, and then go on with the best of those that are still moving.

    Nonlinear models call for being `patient`: in their long curved valleys a slow lane may yet end highest.
    """
    first = None if replicates is None else surface.calibrate(starts, replicates)
    if len(starts) <= 2 * surface.task.sample.replicates or surface.task.sample.replicates > 1:
        return surface.climb(starts, replicates, first=first)
    found = surface.climb(starts, replicates, first=first, iterations=_FIRST_ITERATIONS[patient])
    pace = np.full(len(starts), np.inf)  # each lane's latest gain for an iteration
    for contenders, iterations in [] if surface.is_opaque else _PATIENT_ROUNDS if patient else _ROUNDS:
        heights = heights_off_spikes(found, surface, origin)
        hopeful = ~found.converged & (found.values + _HORIZON * pace > heights.max())
        if not (
            slow := [lane for lane in dict.fromkeys([0, *distinct(heights)]) if hopeful[lane]][:contenders]
        ):
            break
        further = surface.climb(found.points[slow], iterations=iterations)
        pace[:] = 0
        pace[slow] = (further.values - found.values[slow]) / iterations
        found.put(slow, further)
    return found


def _shortfalls(surface: Surface, found: Solution, replicates: Indices, origins: Array) -> Array:
    """Return how far each lane is below the best of its replicate; infinitely far if it is on a spike."""
    heights, best = heights_off_spikes(found, surface, origins[replicates]), np.full(len(origins), -np.inf)
    np.maximum.at(best, replicates, heights)
    return np.asarray(best[replicates] - heights)


def _rugged(surface: Surface, found: Solution, replicates: Indices, origins: Array) -> Mask:
    """Mark the replicates in which a wider search might find a higher maximum."""
    below = _shortfalls(surface, found, replicates, origins)
    rivals = found.converged & (below > 1e-7 + 1e-12 * np.abs(found.values)) & (below < _CONTENDING)
    agreeing = np.bincount(replicates, below < 1e-3) / np.bincount(replicates)
    return np.asarray((np.bincount(replicates, rivals) > 0) | (agreeing < 0.25))


def contenders_of(surface: Surface, found: Solution, origin: Array) -> Array:
    """Return starts for the next rung. What ran away on few rows may be finite on more, so it comes back."""
    lanes = distinct(heights_off_spikes(found, surface, origin))
    lanes = lanes[found.values[lanes] > found.values[lanes[:1]] - _CONTENDING][:_CONTENDERS]
    if not len(lanes):
        return origin[None]
    best = found.take(lanes)
    regular, _ = regular_covariances(best, surface.scales, surface.plan.single_peak)
    far: Mask = ~regular[:, None] & (np.abs(best.points - origin) > 4 * surface.scales.at(origin))
    back = origin + 4 * np.sign(best.points - origin) * surface.scales.logarithmic
    return np.where(far, back, best.points)
