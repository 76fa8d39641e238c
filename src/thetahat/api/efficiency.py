"""The map of relative efficiency, as users hold it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from thetahat.simulation.efficiency import efficiency_table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class EfficiencyMap:
    """Efficiencies over a grid of the parameters in `axes`.

    `table` has a row for each point, parameter and estimator: the axes' values, `parameter`, `estimator`,
    `variance` (n times the asymptotic one) and `efficiency` (the MLE's variance over that).
    """

    axes: tuple[str, ...]
    table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()

    def plot(self, parameter: str | None = None) -> Figure:
        """Return a figure of each estimator's efficiency, for one parameter or for all."""
        from thetahat.report.plots.efficiency import plot_efficiency

        return plot_efficiency(self.axes, self.table, parameter)

    def __repr__(self) -> str:
        return repr(self.table)


def efficiency_map(
    model: object, params: Mapping[str, Any], estimators: Mapping[str, object] | None = None, data: Any = None
) -> EfficiencyMap:
    """Return `efficiency` over a grid: one or two of `params` are sequences of values."""
    return EfficiencyMap(*efficiency_table(model, params, estimators, data))
