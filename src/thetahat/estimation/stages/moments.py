"""Stages that are formulas in sample statistics, or any function of the data."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import ModelError
from thetahat.estimation.results import Estimates
from thetahat.estimation.stages.batches import by_row, counted, weighted_sum
from thetahat.estimation.task import Task
from thetahat.graph import Expr, evaluate, parameter
from thetahat.language.model import Moment, OpaqueStatistic
from thetahat.language.sample import Sample

_MOST_REPEATS = 100_000_000


@dataclass(frozen=True, eq=False)
class Statistics:
    """A moment stage's `values`: those of `Task.values`, with its statistics and its parameter added.

    Each statistic but a quantile is the mean of its entry in `summands`, under weights that add to `total`.
    """

    values: dict[Expr, Array]
    summands: dict[Expr, Expr]
    total: Array


_OVER_PARTITIONS: WeakKeyDictionary[Task, Statistics] = WeakKeyDictionary()  # where each mean costs a pass


def statistics_of(task: Task, *, population: bool = False) -> Statistics:
    """Compute a moment stage. A `population`'s weights are probabilities, so its variances divide by n."""
    if task.sample.parts is None:
        return _statistics(task, population)
    if task not in _OVER_PARTITIONS:
        _OVER_PARTITIONS[task] = _statistics(task, population)
    return _OVER_PARTITIONS[task]


def _statistics(task: Task, population: bool) -> Statistics:
    stage, sample, values = task.stage, task.sample, task.values()
    assert isinstance(stage, Moment)
    condition = stage.condition

    def weights_of(part: Sample) -> Array:
        return counted(part.weights, condition, {**values, **part.columns}, part)

    def sizes(part: Sample) -> tuple[Array, Array]:
        total = weights_of(part).sum(axis=1)
        if part.sampling_weights is None:
            return total, total
        return counted(part.frequencies, condition, {**values, **part.columns}, part).sum(axis=1), total

    count, total = sample.gather(sizes)

    def keep(symbol: Expr, found: Array) -> Expr:
        values[symbol] = found[0] if sample.replicates == 1 else found[:, None]
        return symbol

    def mean(expr: Expr) -> Array:
        def summed(part: Sample) -> Array:
            return weighted_sum(weights_of(part), by_row(expr, {**values, **part.columns}, part))

        return np.asarray(sample.gather(summed) / total)

    summands = {}
    with np.errstate(all="ignore"):
        bessel = keep(parameter("`n/(n - 1)"), np.ones(len(count)) if population else count / (count - 1))
        for statistic in stage.statistics:
            symbol, summand = statistic.symbol, statistic.args[0]
            if statistic.kind == "quantile":
                scaled = weights_of(sample) * (count / total)[:, None]
                keep(symbol, _quantile(by_row(summand, values, sample), scaled, count, statistic.level))
                continue
            if statistic.kind == "cov":
                # The centres need no equations: a covariance's slope in them is 0.
                gaps = {
                    arg: arg - keep(parameter(f"{symbol.name}`centre {place}"), mean(arg))
                    for place, arg in enumerate(dict.fromkeys(statistic.args))
                }
                summand = bessel * (gaps[statistic.args[0]] * gaps[statistic.args[1]])
            summands[keep(symbol, mean(summand))] = summand
    values[stage.parameters[0]] = evaluate([stage.formula], values)[0]
    return Statistics(values, summands, total)


def _quantile(x: Array, weights: Array, count: Array, level: float) -> Array:
    """Interpolate between order statistics as NumPy does, with each row repeated by its weight."""
    shared = not x.strides[0]  # as the replicates of a bootstrap share their rows, and so their order
    order = np.broadcast_to(np.argsort(x[:1] if shared else x, axis=1), x.shape)
    ordered = weights.take(order[0], axis=1) if shared else np.take_along_axis(weights, order, axis=1)
    reached, last = ordered.cumsum(axis=1), x.shape[1] - 1 - np.argmax(ordered[:, ::-1] > 0, axis=1)
    below, part = np.divmod((count - 1) * level, 1)
    rows = np.arange(len(x))
    # The allowance keeps rounding in scaled weights from moving a whole place.
    places = [np.minimum((reached <= (below + k + 1e-7)[:, None]).sum(axis=1), last) for k in (0, 1)]
    low, high = (x[rows, order[rows, place]] for place in places)
    return np.where((count > 0) & ~np.isnan(x[rows, order[rows, last]]), low + part * (high - low), np.nan)


def _plain(points: Array) -> Estimates:
    count, width = points.shape
    inverse_slope = np.broadcast_to(np.eye(width), (count, width, width))
    return Estimates(points, points, inverse_slope, np.isfinite(points), ["converged"] * count)


def fit_moment(task: Task) -> Estimates:
    found = statistics_of(task).values[task.free[0]]
    return _plain(np.full((task.sample.replicates, 1), found))


def describe_moment(task: Task) -> str:
    """Return a sentence with a lone replicate's estimate and all that it was computed from."""
    stage = task.stage
    assert isinstance(stage, Moment)
    values = statistics_of(task).values
    inputs = {statistic.source: statistic.symbol for statistic in stage.statistics}
    inputs |= {symbol.name: symbol for symbol in task.known}
    shown = " and ".join(f"{name} = {float(values[symbol]):.6g}" for name, symbol in inputs.items())
    return f"With {shown}, `{stage.source}` gives {float(values[stage.parameters[0]]):.6g}."


def fit_statistic(task: Task) -> Estimates:
    """Call the user's function on each replicate, whose frequencies it sees as repeated rows."""
    stage = task.stage
    assert isinstance(stage, OpaqueStatistic)
    if task.sample.sampling_weights is not None:
        raise ModelError("A Statistic sees only the columns, so it cannot honour sampling_weights=.")
    places = [stage.parameters.index(symbol) for symbol in task.free]
    points = np.empty((task.sample.replicates, len(places)))
    for replicate in range(len(points)):
        sample = task.sample.replicate(replicate)
        columns = {symbol: sample.columns[symbol] for symbol in stage.columns}
        if (frequencies := sample.frequencies) is not None:
            if frequencies.sum() > max(_MOST_REPEATS, sample.size):
                raise ModelError(f"A Statistic sees weights as repeated rows, {_MOST_REPEATS:,} at most.")
            columns = {symbol: x.repeat(frequencies.astype(np.intp)) for symbol, x in columns.items()}
        try:
            points[replicate] = stage.call(columns)[places]
        except ModelError:
            if len(points) == 1:
                raise
            points[replicate] = np.nan  # one replicate's trouble must not end the batch
    return _plain(points)
