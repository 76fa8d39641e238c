"""The estimate at which the conditions are checked, and what a check returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from thetahat.arrays import Array, Indices
from thetahat.estimation.results import Code
from thetahat.estimation.surfaces.objective import scores_at
from thetahat.graph import Expr
from thetahat.inference.links import blocks_of, is_on_a_kink
from thetahat.inference.result import Result
from thetahat.inference.whitening import whitening
from thetahat.language.model import OpaqueLikelihood

MOST_MOVED = 12  # parameters that a check moves one at a time
MOST_CURVED = 30  # parameters for which each row's Hessian is found
STEP = 0.01  # of a difference, in standard errors


@dataclass(frozen=True)
class Finding:
    result: Literal["pass", "fail", "not checkable"]
    evidence: str


def judged(holds: bool | np.bool_, evidence: str) -> Finding:
    return Finding("pass" if holds else "fail", evidence)


class Site:
    """A fit's last stage, which is a likelihood in its own parameters given the earlier `inputs`."""

    def __init__(self, result: Result) -> None:
        self.result, self.step = result, result.run.steps[-1]
        self.task, found = self.step.task, self.step.estimates
        self.inputs = result.run.inputs_of(self.step)
        self.names = [symbol.name for symbol in self.task.free]
        self.point, self.inverse = found.points[0], found.inverse_slope[0]
        self.kinked = is_on_a_kink(self.step)
        self.opaque = isinstance(self.task.stage, OpaqueLikelihood)
        self.by_row = not isinstance(self.task.stage, OpaqueLikelihood) or self.task.stage.by_row
        self.places = [result.model.parameters.index(symbol) for symbol in self.task.free]
        self.exists = bool(np.isfinite(result.loglik)) and result.status not in ("failed", "nonexistent")
        self.regular = self.exists and bool(result.run.regular[0, self.places].all())
        weights = self.task.sample.weights
        self.weights = np.ones(self.task.sample.size) if weights is None else weights

    def diagnosed(self, *codes: Code) -> str:
        return " ".join(found.message for found in self.result.diagnoses if found.code in codes)

    @property
    def irregular(self) -> Finding:
        return Finding(
            "not checkable", "This needs a regular maximum, with a standard error for every estimate."
        )

    @cached_property
    def values(self) -> dict[Expr, Array]:
        return self.task.values(self.point[None])

    @cached_property
    def axes(self) -> Array:
        """Return uncorrelated directions, one a row, each one standard error long."""
        return whitening(self.inverse)

    def row_label(self, row: int) -> str:
        places = self.task.sample.rows
        return self.result.table.row_label(row if places is None else int(places[row]))

    def blocks(self, width: int) -> Iterator[Indices]:
        return blocks_of([self.step], width)

    def scores(self, point: Array, rows: Indices) -> Array:
        """Return each row's score along `axes`."""
        return np.asarray(scores_at(self.task, point[None], rows)[0] @ self.axes.T)

    def neighbourhoods(self) -> Iterator[tuple[Indices, Array, Array, Array]]:
        """Yield rows with their scores (m, P), and those (m, P, P) a `STEP` up and down each axis."""
        for rows in self.blocks(len(self.point) ** 2):
            up, down = (
                np.stack([self.scores(self.point + side * STEP * axis, rows) for axis in self.axes], axis=1)
                for side in (1, -1)
            )
            yield rows, self.scores(self.point, rows), up, down


def among(chosen: int, total: int) -> str:
    return "" if chosen == total else f" This covers {chosen} of the {total:,} parameters."
