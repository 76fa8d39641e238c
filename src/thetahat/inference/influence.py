"""The covariance of linked estimating equations, inv(A) B inv(A)'.

A is block triangular, so a row's influence inv(A) psi comes by forward substitution. Taking it before the
outer product loses half as many digits on an ill-conditioned design as forming B first would.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.estimation.run import Run
from thetahat.estimation.stages.batches import counted
from thetahat.estimation.stages.ranks import Ranking
from thetahat.estimation.stages.sequence import symbols_in
from thetahat.graph import ONE, Expr
from thetahat.inference.delta import carried
from thetahat.inference.links import Link, blocks_of
from thetahat.language.model import Ranks
from thetahat.language.sample import Labels, Sample, added


class _Products(NamedTuple):
    """What some rows add to a sandwich. The last axis of `by_cluster` follows the clusters' `labels`."""

    total: Array
    apparent: tuple[Array, ...]
    labels: Labels | None
    by_cluster: Array

    def merged(self, other: "_Products") -> "_Products":
        labels, by_cluster = self.labels, self.by_cluster
        if self.labels is not None and other.labels is not None:
            labels, places = np.unique(np.concatenate([self.labels, other.labels]), return_inverse=True)
            by_cluster = np.zeros((*by_cluster.shape[:2], len(labels)))
            by_cluster[..., places[: len(self.labels)]] = self.by_cluster
            by_cluster[..., places[len(self.labels) :]] += other.by_cluster
        return _Products(self.total + other.total, added(self.apparent, other.apparent), labels, by_cluster)


class Chain:
    """The `links` of a run in order. Arrays have a column for each parameter and each hidden unknown."""

    def __init__(self, run: Run, links: Sequence[Link]) -> None:
        self.run, self.links = run, links
        symbols = dict.fromkeys([*run.model.parameters, *(s for link in links for s in link.unknowns)])
        self._place = {symbol: place for place, symbol in enumerate(symbols)}
        self._shape = run.sample.replicates, len(symbols), len(symbols)

    def covariance(self, *, correlated: bool, ranked: bool = True) -> Array:
        """Return (R, P, P). Unless `correlated`, a link that knows its `variance` stands alone."""
        run = self.run
        sampled = [link for link in self.links if link.terms and (correlated or link.variance is None)]
        total, apparent = self._from_rows(sampled, ranked) if sampled else (np.zeros(self._shape), {})
        sources = [
            (k.unknowns, k.variance - apparent.get(k, 0)) for k in self.links if k.variance is not None
        ]
        if run.settings.plugin is not None:
            sources.append((run.model.given, run.settings.plugin.covariance))
        for symbols, variance in sources:
            errors = np.zeros((self._shape[0], len(symbols), self._shape[1]))
            errors[:, np.arange(len(symbols)), self._places(symbols)] = 1
            effect = self._pass_on(errors)
            reached = (effect != 0).any(axis=1)  # a stage that is NaN must not spoil those before it
            total += np.where(reached[:, :, None] & reached[:, None, :], carried(effect.mT, variance), 0)
        shown = len(run.model.parameters)
        return total[:, :shown, :shown]

    def _places(self, symbols: Sequence[Expr]) -> Indices:
        return np.array([self._place[symbol] for symbol in symbols], dtype=np.intp)

    def _pass_on(self, errors: Array) -> Array:
        """Add to each link's errors (R, m, Q), in place, what it inherits from its inputs."""
        for link in self.links:
            if link.inputs:
                errors[..., self._places(link.unknowns)] += (
                    errors[..., self._places(link.inputs)] @ link.slope.mT
                )
        return errors

    def _from_rows(self, links: Sequence[Link], ranked: bool) -> tuple[Array, Mapping[Link, Array]]:
        """Return the summed outer products of the rows' influence, and each link's own part in them."""
        corrections = self._rank_corrections(links) if ranked else {}
        found = self.run.sample.gather(partial(self._products, links, corrections), _Products.merged)
        total = found.total
        if groups := self.run.sample.groups:
            total = found.by_cluster @ found.by_cluster.mT * groups / (groups - 1)
        return total, dict(zip([link for link in links if link.variance is not None], found.apparent))

    def _products(
        self, links: Sequence[Link], corrections: Mapping[Link, Array], sample: Sample
    ) -> _Products:
        count, width, _ = self._shape
        weights = counted(sample.weights, ONE, {}, sample)
        total = np.zeros(self._shape)
        apparent = {link: np.zeros(link.inverse.shape) for link in links if link.variance is not None}
        by_cluster = np.zeros((count, width, sample.groups))
        for rows in blocks_of([link.step for link in links], width, sample):
            cut = np.s_[..., rows[0] : rows[-1] + 1]
            scale = weights[cut]
            if sample.clusters is None and sample.frequencies is not None:
                # Repeats of a row are independent, so its frequency counts once in the outer product.
                scale = scale / np.sqrt(np.where(scale > 0, sample.frequencies[cut], 1))
            errors = np.zeros((count, width, len(rows))).mT
            for link in links:
                assert link.terms is not None
                own = link.solve(link.terms(sample, rows).mT).mT
                if sample.weights is not None:
                    own = np.where(scale[..., None] > 0, own * scale[..., None], 0)
                if link in apparent:
                    apparent[link] += own.mT @ own
                if link in corrections:
                    own = own + link.solve(corrections[link][cut]).mT * scale[..., None]
                errors[..., self._places(link.unknowns)] = own
            self._pass_on(errors)
            if sample.clusters is None:
                total += errors.mT @ errors
                continue
            for replicate, place in np.ndindex(count, width):
                np.add.at(by_cluster[replicate, place], sample.clusters[cut], errors[replicate, :, place])
        return _Products(total, tuple(apparent.values()), sample.labels, by_cluster)

    def _rank_corrections(self, links: Sequence[Link]) -> dict[Link, Array]:
        """Return what each row adds to a link's terms through the ranks, as (R, P, n)."""
        corrections: dict[Link, Array] = {}
        for step in self.run.steps:
            if isinstance(stage := step.task.stage, Ranks):
                ranking = Ranking(step.task)
                for link in links:
                    if link.by_margin is not None and stage.margin in symbols_in(link.step.task.stage):
                        slopes = np.moveaxis(link.by_margin(stage.margin), -1, 0)
                        found = np.stack([ranking.correction(slope) for slope in slopes], axis=1)
                        corrections[link] = corrections.get(link, 0) + found
        return corrections
