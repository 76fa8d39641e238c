"""Estimates from an independent sample, to be plugged into a model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from thetahat.api.fit import Fit
from thetahat.api.gaps import complete_rows
from thetahat.arrays import Array
from thetahat.data import Table
from thetahat.data.digests import has_same_rows
from thetahat.errors import DataError, ModelError
from thetahat.estimation.run import Plugin
from thetahat.estimation.stages.sequence import symbols_in
from thetahat.inference.result import Result
from thetahat.language.model import Model
from thetahat.language.reading import mentioned_names
from thetahat.messages import listing
from thetahat.partitions import PartitionedTable


class Estimate:
    """Estimates by name from an independent sample, such as a published one, with their covariance.

    `cov` is a matrix in the order of `params`, a DataFrame labelled by their names, or one variance for one
    estimate. A mapping of variances by name stands for uncorrelated estimates.
    """

    def __init__(self, params: Mapping[str, float], cov: Any) -> None:
        if (
            not hasattr(params, "items")
            or not len(params)
            or not all(isinstance(k, str) for k in dict(params))
        ):
            raise ModelError("An Estimate takes its values by name, as in Estimate({'p': 0.3}, [[0.0004]]).")
        self.params = dict(params)
        names = list(self.params)
        if hasattr(cov, "keys"):
            for labels in [cov.keys(), *([cov.index] if hasattr(cov, "columns") else [])]:
                if absent := [name for name in names if name not in labels]:
                    raise ModelError(f"The Estimate's covariance has no entry for {listing(absent)}.")
            cov = cov.loc[names, names] if hasattr(cov, "columns") else np.diag([cov[name] for name in names])
        try:
            self._values = np.array([float(value) for value in self.params.values()])
            self.cov: Array = np.array(cov, dtype=float, ndmin=2)
        except (TypeError, ValueError) as error:
            raise ModelError(f"An Estimate's values and covariance must be numbers: {error}.") from None
        if self.cov.shape != (len(names), len(names)):
            raise ModelError(f"The covariance of {listing(names)} must be {len(names)} by {len(names)}.")
        if not (np.isfinite(self._values).all() and np.isfinite(self.cov).all()):
            raise ModelError("An Estimate's values and covariance must be finite.")
        scale = np.sqrt(np.abs(self.cov.diagonal()))
        scaled = self.cov / np.outer(*[np.where(scale > 0, scale, 1)] * 2)
        if np.abs(scaled - scaled.T).max() > 1e-6 or np.linalg.eigvalsh(scaled)[0] < -1e-6:
            raise ModelError("An Estimate's covariance must be symmetric and positive semidefinite.")

    def __repr__(self) -> str:
        return f"Estimate({self.params}, {self.cov.tolist()})"


def read_plugin(plugin: object, spec: object, table: Table) -> tuple[tuple[str, ...], Plugin]:
    """Return the names that a `Fit` or an `Estimate` supplies, and its numbers."""
    if isinstance(plugin, Estimate):
        names, values = tuple(plugin.params), plugin._values
        found = Plugin(values, values, plugin.cov, np.ones(len(names), dtype=bool))
    elif isinstance(plugin, Fit):
        first = plugin._result
        _refuse_same_data(first, spec, table)
        constant = [symbol in first.run.settings.fixed for symbol in first.model.parameters]
        names, regular = first.names, np.isfinite(first.se) | np.array(constant, dtype=bool)
        found = Plugin(first.values, first.points, np.nan_to_num(first.covariance), regular, first.status)
    else:
        raise ModelError(
            f"plugin= takes a Fit or an Estimate(params, cov), not a {type(plugin).__name__}. For values "
            "that are known exactly, pass fixed={...}."
        )
    if clashes := [name for name in mentioned_names(spec) if name in names and name in table.names]:
        raise ModelError(f"The plug-in and the data both supply {listing(clashes)}. Rename one of them.")
    return names, found


def refuse_near_misses(model: Model) -> None:
    """A plug-in may have parameters to spare, but not one that a slip of the case leaves to be estimated."""
    used = frozenset().union(*map(symbols_in, model.stages))
    spare = {symbol.name.casefold(): symbol.name for symbol in model.given if symbol not in used}
    for symbol in model.parameters[len(model.given) :]:
        if (name := spare.get(symbol.name.casefold())) is not None:
            raise ModelError(
                f"The plug-in's {name!r} is unused, while the model estimates {symbol.name!r}. Spell them "
                "alike to plug it in, or give the model's another name."
            )


def _refuse_same_data(first: Result, spec: object, table: Table) -> None:
    if _holds_its_data(first, table, mentioned_names(spec)):
        stages = [
            repr(stage) if isinstance(stage, str) else getattr(stage, "__name__", "...")
            for each in (first.spec, spec)
            for stage in (each if isinstance(each, list | tuple) else [each])
        ]
        raise ModelError(
            "The plug-in was fitted to these very data, so its errors are not independent of this fit's. "
            f"Fit both as stages, which accounts for that:\n    th.fit([{', '.join(stages)}], data)"
        )


def _holds_its_data(first: Result, table: Table, mentioned: Sequence[str]) -> bool:
    """Say whether `table` has the rows of the first fit; in memory, in any order and under any names."""
    own, named = first.table, set(first.table.names) <= set(table.names)
    lazy = isinstance(own, PartitionedTable) or isinstance(table, PartitionedTable)
    if named and table.size > own.size and (table.size == own.size + first.dropped or not lazy):
        with suppress(DataError):  # the first model cannot read these columns, so they are not its own
            table = complete_rows(first.model, table.select(own.names), first.options)
    if table.size != own.size:
        return False
    if lazy:
        return named and all(table.digest(name) == own.digest(name) for name in own.names)
    candidates = [name for name in dict.fromkeys([*own.names, *mentioned]) if name in table.names]
    return has_same_rows([own.column(name) for name in own.names], map(table.column, candidates))
