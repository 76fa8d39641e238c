"""Rank margins, and the sums over higher rows by which they correct a covariance."""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.stages.batches import by_row, counted, weighted_sum
from thetahat.estimation.task import Task
from thetahat.language.model import Ranks
from thetahat.language.sample import Sample


class Ranking:
    """The order of a stage's rows in each replicate. Sampling weights are scaled to add up to n."""

    def __init__(self, task: Task) -> None:
        stage, sample, values = task.stage, task.sample, task.values()
        assert isinstance(stage, Ranks)
        self.inside = counted(None, stage.condition, values, sample) != 0
        self.weights = counted(sample.weights, stage.condition, values, sample)
        self.count = counted(sample.frequencies, stage.condition, values, sample).sum(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            self.scale = self.count / self.weights.sum(axis=1, keepdims=True)

        x = by_row(stage.of, values, sample)
        self.inside &= ~np.isnan(x)
        x = x[:1] if x.strides[0] == 0 else x  # replicates that share their values share one sort
        self._order = np.argsort(x, axis=1)
        ordered = np.take_along_axis(x, self._order, axis=1)
        # Ties with a row take the sorted places from its `_first` up to, but not including, its `_end`.
        places, edge = np.arange(sample.size + 1), np.ones((len(x), sample.size + 1), dtype=bool)
        edge[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
        first = np.maximum.accumulate(np.where(edge, places, 0), axis=1)[:, :-1]
        end = np.minimum.accumulate(np.where(edge, places, sample.size)[:, ::-1], axis=1)[:, -2::-1]
        self._first, self._end = np.empty_like(first), np.empty_like(first)
        np.put_along_axis(self._first, self._order, first, axis=1)
        np.put_along_axis(self._end, self._order, end, axis=1)

    def _below(self, terms: Array) -> Array:
        """Return, for each row, the sum of `terms` (R, n) over lower rows, plus half that over its ties."""
        sums = np.zeros((len(terms), terms.shape[1] + 1))
        np.cumsum(np.take_along_axis(terms, self._order, axis=1), axis=1, out=sums[:, 1:])
        lower, with_ties = (np.take_along_axis(sums, ends, axis=1) for ends in (self._first, self._end))
        return np.asarray((lower + with_ties) / 2)

    def margin(self) -> Array:
        ranks = self._below(self.weights) * self.scale + 0.5
        return np.where(self.inside, ranks / (self.count + 1), np.nan)

    def correction(self, slopes: Array) -> Array:
        """Return what each row adds to an equation by moving the others' ranks (Genest et al. 1995).

        `slopes` (R, n) are the derivatives of the equation's rows in the margin.
        """
        lower = self._below(np.where(self.weights > 0, self.weights * slopes, 0))
        # The sum over higher rows is a constant less this, and centring removes the constant.
        mean = weighted_sum(self.weights, lower)[:, None] * self.scale / self.count
        return np.where(self.inside, (mean - lower) * self.scale / (self.count + 1), 0)


def with_margin(task: Task) -> Sample:
    stage, sample = task.stage, task.sample
    assert isinstance(stage, Ranks)
    margin = Ranking(task).margin()
    return replace(
        sample, columns={**sample.columns, stage.margin: margin[0] if len(margin) == 1 else margin}
    )
