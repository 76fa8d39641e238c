"""A stage's likelihood, made ready to be maximised again with some linear forms of its parameters held."""

from functools import cached_property

import numpy as np

from thetahat.arrays import Array, Mask
from thetahat.errors import ModelError
from thetahat.estimation.diagnoses.unbounded import at_a_singular_end, fits_exactly, is_spurious, on_a_spike
from thetahat.estimation.run import Step
from thetahat.estimation.searching.candidates import Candidates
from thetahat.estimation.surfaces.surface import Surface
from thetahat.graph import Expr
from thetahat.inference.kinks import has_kernel_slopes, kernel_slopes
from thetahat.inference.links import is_likelihood
from thetahat.inference.reference import Reference
from thetahat.inference.result import Result
from thetahat.solver.trust_region import Solution

_FAR = 12.0  # a logarithmic coordinate this far from its ordinary value is at its limit


def likelihood_step(result: Result, symbols: frozenset[Expr]) -> Step | None:
    """Return the step whose likelihood estimates all of these parameters, if there is one."""
    return next((s for s in result.run.steps if is_likelihood(s) and symbols <= set(s.task.free)), None)


def _ranged(surface: Surface) -> Mask:
    return np.array([symbol in surface.plan.constrained for symbol in surface.task.free])


class Peak:
    """The maximum of one likelihood stage, of `height`; penalised, if the fit was.

    `anchor` holds ordinary values of the parameters: the estimates, unless some of them lie at a limit.
    """

    def __init__(self, result: Result, step: Step) -> None:
        self.result, self.step, found = result, step, step.estimates
        if found.loglik is None or not np.isfinite(found.loglik[0]) or found.statuses[0] == "failed":
            causes = " ".join(diagnosis.message for diagnosis in result.diagnoses)
            raise ModelError(f"The likelihood has no finite maximum to measure a fall from. {causes}")
        self.names = [symbol.name for symbol in step.task.free]
        self.values, self.points, self.regular = found.values[0], found.points[0], found.regular[0]
        self.naive: Array = found.inverse_slope[0]
        self.surface = surface = Surface(step.task)
        if result.kind in ("sandwich", "bootstrap") and has_kernel_slopes(step):
            self.naive = kernel_slopes(step)[0][0]  # how the likelihood falls, even if its law is wrong
        self.anchor = self.points
        if not self.regular.all():
            self.anchor = surface.to_user(Candidates(surface).ordinary({})[0])[0]
        surface.calibrate(surface.from_user(self.anchor[None]))
        self.height = float(found.loglik[0])
        if step.task.firth:
            self.height = float(surface(self.inside(surface, self.points)[None])[0][0])
        self.higher: tuple[float, dict[str, float]] | None = None

    @property
    def summits(self) -> list[tuple[float, Array]]:
        """Return the height and place of each true local maximum, the estimate first."""
        others = [m for m in self.step.estimates.maxima[1:] if not m.spurious]
        return [(self.height, self.points), *((m.loglik, np.array([*m.params.values()])) for m in others)]

    def inside(self, surface: Surface, parameters: Array) -> Array:
        """Return the coordinates of parameters that rounding may have left on an end of their range."""
        if self.regular.all() or not surface.plan.constrained:
            return np.asarray(surface.from_user(parameters[None])[0])
        inward = self.anchor - parameters
        trials = surface.from_user(parameters + np.outer([0, *np.geomspace(1e-15, 1e-5, 11)], inward))
        misses = np.abs(surface.to_user(trials) - parameters) > 1e-5 * np.abs(inward)
        return np.asarray(trials[np.argmin((misses & _ranged(surface)).sum(axis=1))])

    def visit(self, value: float, surface: Surface, point: Array) -> None:
        """Remember the highest point that is clearly above the fit's own maximum."""
        if value > (self.higher[0] if self.higher else self.height + 1e-4 + 1e-9 * surface.count):
            self.higher = value, dict(zip(self.names, surface.to_user(point[None])[0].tolist()))

    @property
    def surprise(self) -> str | None:
        if self.higher is None:
            return None
        start = ", ".join(f"{name!r}: {value:.6g}" for name, value in self.higher[1].items())
        return (
            f"A point was found {self.higher[0] - self.height:.3g} log-likelihood units higher than the fit's "
            f"maximum, from which the fall is still measured. Refit with start={{{start}}}."
        )

    @property
    def is_corrected(self) -> bool:
        """Say whether the estimates vary by more, or less, than this likelihood's curvature says."""
        run, kind = self.result.run, self.result.kind
        follows = run.settings.plugin is not None or self.step is not run.random_steps[0]
        return kind in ("sandwich", "bootstrap") or (follows and kind != "naive")

    def is_nonregular(self, forms: Array) -> bool:
        """Say whether no known law fits these forms: their information is infinite or 0, or they meet a wall."""
        found, plan, which = self.step.estimates, self.surface.plan, forms.any(axis=0)
        hidden_end = self.surface.is_opaque or (bool(plan.walls) and plan.has_moving_ends)
        walled = found.statuses[0] == "boundary" and hidden_end and np.isfinite(self.values[which]).all()
        irregular = which & ~self.regular & ~(walled & _ranged(self.surface))
        return bool(irregular.any() and (found.statuses[0] == "converged" or walled))

    def weights(self, forms: Array) -> Array | None:
        """Return Liang and Self's (1996) eigenvalues for these forms, or None if they need a missing error."""
        if not self.is_corrected:
            return np.ones(len(forms))
        used = np.flatnonzero(forms.any(axis=0))
        places = [self.result.names.index(self.names[j]) for j in used]
        corrected = forms[:, used] @ self.result.covariance[np.ix_(places, places)] @ forms[:, used].T
        if not np.isfinite(corrected).all():
            return None
        naive = forms @ self.naive @ forms.T
        units = np.sqrt(np.outer(naive.diagonal(), naive.diagonal()))
        weights = np.linalg.eigvals(np.linalg.solve(naive / units, corrected / units)).real
        return np.sort(np.maximum(weights, 0))[::-1]

    @cached_property
    def edges(self) -> Array:
        """Return the slopes and then the offset (M, P + 1) of each bound that a support's end sets."""
        region = self.surface.region
        moving = self.surface.plan.has_moving_ends
        bounds = np.column_stack([region.slopes, region.offsets[0]])
        return np.asarray(bounds[np.array(region.from_data, bool) & moving])

    def edge_reference(self, forms: Array) -> Reference | None:
        """Return the law of twice the fall, if the ends of a support alone decide some of these forms.

        The gap between such an end and the nearest row is exponential, and so is the fall across it: each
        end that pushes a form the same way adds two degrees of freedom.
        """
        values = np.where(np.isfinite(self.values), self.values, self.points)
        slopes, offsets = self.edges[:, :-1], self.edges[:, -1]
        edges = slopes[slopes @ values + offsets <= 1e-14 * np.abs(slopes) @ np.abs(values)]
        if self.regular.all() or not len(edges):
            return None
        shares = forms @ np.linalg.pinv(edges)
        decided = (np.abs(shares @ edges - forms) <= 1e-9 * np.abs(forms).max(axis=1)[:, None]).all(axis=1)
        if not decided.any():
            return None
        signs = np.sign(np.round(shares[decided] / np.abs(shares[decided]).max(axis=1)[:, None], 9))
        pushing = np.maximum((signs > 0).sum(axis=1), (signs < 0).sum(axis=1)).sum()
        return Reference(np.ones(2 * min(pushing, signs.any(axis=0).sum()) + np.count_nonzero(~decided)))


class Section:
    """A surface in which the coordinates `at` hold the linear `forms` (K, P), calibrated `near` (R, P)."""

    def __init__(self, surface: Surface, forms: Array, near: Array) -> None:
        self.surface = surface = surface.leading(forms)
        self.at = surface.coordinates.leading_at
        self.frozen = np.isin(np.arange(forms.shape[1]), self.at)
        everyone = np.arange(len(near))
        self.anchors = surface.from_user(near, everyone)
        self.at_anchors = surface.calibrate(self.anchors, everyone)

    def ends(self, k: int, earlier: Array) -> tuple[float, float]:
        """Return the range of form `k`, given the levels of the `earlier` ones."""
        low, high = self.surface.coordinates.leading_ends(k, earlier[None], np.zeros(1, dtype=np.intp))
        return float(low[0]), float(high[0])

    def holding(self, levels: Array, nearness: float = 1e-12) -> Array:
        """Return the coordinates (R, K) that give the forms these levels, or NaN beyond their range.

        An end of the range is approached, to `nearness` times the anchor's distance from it.
        """
        everyone = np.arange(len(self.anchors))
        levels = np.tile(levels, (len(everyone), 1))
        held = levels.astype(float)
        for k, j in enumerate(self.at):
            if not self.surface.scales.logarithmic[j]:
                continue
            low, high = self.surface.coordinates.leading_ends(k, levels[:, :k], everyone)
            level = levels[:, k]
            for end in (low, high):
                level[:] = np.where(np.isclose(level, end, rtol=1e-14, atol=0), end, level)
            exact = np.log(np.where(low > -np.inf, level - low, 1) / np.where(high < np.inf, high - level, 1))
            side = np.where(level == low, -1, level == high)
            held[:, k] = np.where(side, self.anchors[:, j] - side * np.log(nearness), exact)
            held[(level < low) | (level > high), k] = np.nan
        return held

    def at_limits(self, points: Array) -> Mask:
        return np.asarray(self.surface.scales.logarithmic & (np.abs(points - self.anchors[0]) > _FAR))


def standing(surface: Surface, found: Solution, origins: Array) -> tuple[Array, Array]:
    """Return the heights (T, R) of lanes that take turns among R replicates, with -inf for each spike.

    In the first array a spurious maximum is -inf too, as it is never a fit's estimate. The second lets it
    stand where no lane did better, since what is held may leave a mixture's component with no rows.
    """
    everyone = np.arange(len(origins))
    spikes = on_a_spike(found, surface, np.resize(origins, found.points.shape))
    spikes |= fits_exactly(found, surface)
    if any(edge.spike for law, _ in surface.plan.stated for edge in law.distribution.edges()):
        for lane in np.flatnonzero(~found.converged & ~spikes & np.isfinite(found.values)):
            own = np.array([lane % len(origins)])
            parameters = surface.to_user(found.points[[lane]], own)
            spikes[lane] = bool(at_a_singular_end(surface.task.replicate(own[0]), parameters))
    heights = surface.heights(found, np.resize(everyone, len(spikes)))
    heights = np.where(spikes, -np.inf, heights).reshape(-1, len(origins))
    if surface.plan.single_peak:
        return heights, heights
    turns = found.points.reshape(len(heights), *origins.shape)
    spurious = [is_spurious(surface.task, surface.to_user(points, everyone)) for points in turns]
    strict = np.where(spurious, -np.inf, heights)
    return strict, np.where((strict > -np.inf).any(axis=0), strict, heights)
