"""Confidence intervals for parameters: Wald's, and those from the profile likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from thetahat.arrays import Array
from thetahat.estimation.run import Step
from thetahat.inference.profile_surface import Peak, likelihood_step
from thetahat.inference.profiles import Curve, Profiler
from thetahat.inference.result import Result

NO_LIKELIHOOD = "Wald: there is no likelihood to profile"


@dataclass(eq=False)
class Intervals:
    """The `ends` of some parameters' intervals. `remarks` say, by name, how one departs from the plain method.

    `warnings` say why the numbers may mislead.
    """

    ends: list[tuple[float, float]] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def wald_ends(estimates: Array, errors: Array, level: float) -> Array:
    """Return the lower and the upper ends (2, P)."""
    return np.asarray(estimates + np.outer([-1, 1], -ndtri((1 - level) / 2) * errors))


def lacks_a_footing(result: Result, step: Step) -> bool:
    """Say whether a stage rests on an earlier estimate that has no valid standard error."""
    run = result.run
    earlier = [result.names.index(s.name) for s in step.task.known if s not in run.settings.fixed]
    return result.kind != "naive" and not run.regular[0, earlier].all()


class Profiling:
    """Finds profile intervals one by one, each in its own stage, and keeps them in `intervals`."""

    def __init__(self, result: Result, level: float) -> None:
        self._result, self._level = result, level
        self._peaks: dict[Step, Peak] = {}
        self.intervals = Intervals()

    def add(self, place: int) -> Profiler | None:
        result, found = self._result, self.intervals
        symbol, profiler = result.model.parameters[place], None
        step = likelihood_step(result, frozenset([symbol]))
        if step is None:
            low, high = wald_ends(result.values[place], result.se[place], self._level)[:, 0]
            remark = "none: it is fixed" if symbol in result.run.settings.fixed else NO_LIKELIHOOD
        elif lacks_a_footing(result, step):
            low, high, remark = math.nan, math.nan, "none: it rests on an estimate with no standard error"
        else:
            if step not in self._peaks:
                self._peaks[step] = Peak(result, step)
            profiler = Profiler(self._peaks[step], step.task.free.index(symbol), self._level)
            (low, high), remark = profiler.interval(), profiler.remark
            if profiler.is_doubtful and math.isfinite(min(abs(low), abs(high))):
                found.warnings.append(f"The interval for {symbol.name} may be too narrow, as it is {remark}.")
        found.ends.append((float(low), float(high)))
        if remark:
            found.remarks[symbol.name] = remark
        return profiler

    def finish(self) -> Intervals:
        self.intervals.warnings += [peak.surprise for peak in self._peaks.values() if peak.surprise]
        return self.intervals


@np.errstate(all="ignore")
def profile_intervals(result: Result, places: Sequence[int], level: float) -> Intervals:
    profiling = Profiling(result, level)
    for place in places:
        profiling.add(place)
    return profiling.finish()


@np.errstate(all="ignore")
def profile_curve(result: Result, place: int, level: float) -> tuple[Intervals, Curve]:
    """Return one parameter's interval and curve; with no likelihood, the curve is Wald's parabola."""
    profiling, estimate, error = Profiling(result, level), result.values[place], result.se[place]
    wald_cutoff = float(ndtri((1 - level) / 2)) ** 2 / 2
    if profiler := profiling.add(place):
        (values, falls), cutoff = profiler.curve(), profiler.cutoff
    else:
        steps = np.linspace(-1.3, 1.3, 61) * math.sqrt(2 * wald_cutoff)
        values, falls, cutoff = estimate + error * steps, steps**2 / 2, wald_cutoff
    parabola = ((values - estimate) / error) ** 2 / 2 * cutoff / wald_cutoff
    return profiling.finish(), Curve(values, falls, parabola, cutoff)
