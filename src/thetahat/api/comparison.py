"""Fits side by side: models of the same observations, and families for one column."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy.special import softmax

from thetahat.api.families import SLOW_IF_CENSORED, choose_families
from thetahat.api.fit import Fit
from thetahat.api.fitting import fit
from thetahat.api.options import read_count, read_seed
from thetahat.data import Table, as_table
from thetahat.errors import DataError, FitWarning, ModelError
from thetahat.inference.comparable import require_comparable
from thetahat.inference.result import Result
from thetahat.language.binding import numbers_of
from thetahat.language.faults import require_column
from thetahat.messages import listing
from thetahat.report.ranking import ranking_text
from thetahat.simulation.goodness import Goodness, goodness_of_fit, law_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_REPS = 100_000
_STREAM = 0x676F66  # keeps the draws apart from those of data simulated with the same seed


def compare(*fits: Fit | Mapping[str, Fit] | Sequence[Fit], **named: Fit) -> pd.DataFrame:
    """Rank fits to the same observations by AIC. They are named by keyword, a mapping, or their models.

    Raises:
        DataError: if they differ in rows, weights, outcomes, or in being discrete or continuous.
        ModelError: if one has no valid AIC.
    """
    pairs: list[tuple[object, object]] = []
    for given in (*fits, named):
        if isinstance(given, Mapping):
            pairs += given.items()
        else:
            pairs += [(None, each) for each in (given if isinstance(given, list | tuple) else [given])]
    results: dict[str, Result] = {}
    seen: Counter[str] = Counter()
    for label, each in pairs:
        if not isinstance(each, Fit):
            raise ModelError(f"compare takes fits from th.fit, not {type(each).__name__}.")
        name = _model_name(each._result) if label is None else str(label)
        seen[name] += 1
        results[name if seen[name] == 1 else f"{name} [{seen[name]}]"] = each._result
    if not results:
        raise ModelError("compare needs at least one fit.")
    require_comparable(results)
    return _ranked(results).rename_axis("model")


def _model_name(result: Result) -> str:
    lines = (line.partition("#")[0].strip() for text in result.model.text for line in text.splitlines())
    return getattr(result.spec, "__name__", None) or "; ".join(filter(None, lines))


def _ranked(results: Mapping[str, Result]) -> pd.DataFrame:
    """Return the criteria, best first. A fit with no finite log-likelihood has none, and comes last."""
    rows = [(r.loglik, len(r.run.steps[-1].task.free), r.aic, r.bic) for r in results.values()]
    table = pd.DataFrame(rows, index=list(results), columns=["loglik", "k", "aic", "bic"])
    valid = np.isfinite(table["aic"])
    for criterion in ("aic", "bic"):
        table[criterion] = table[criterion].where(valid)
        table[f"delta_{criterion}"] = delta = table[criterion] - table[criterion].min()
        table[f"{criterion}_weight"] = np.where(valid, softmax(-delta.fillna(1e300).to_numpy() / 2), np.nan)
    table["status"] = [result.status for result in results.values()]
    return table.sort_values("aic", kind="stable")


@dataclass(frozen=True, eq=False, repr=False)
class Distributions:
    """Families fitted to one `column`. `table` and `fits` go by name, best first.

    `unsuitable` has the reason why a family cannot have produced the data. The `untried` ones are slow to fit
    to censored data, and must be asked for by name.
    """

    column: str
    table: pd.DataFrame
    fits: dict[str, Fit]
    unsuitable: dict[str, str]
    untried: list[str]

    @property
    def best(self) -> Fit:
        """The fit of the lowest AIC."""
        if self.table["aic"].isna().all():
            raise DataError(f"No family has a maximum for {self.column!r}; see the diagnoses in `fits`.")
        return next(iter(self.fits.values()))

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()

    def plot(self, top: int = 4) -> Figure:
        """Return a figure of the `top` families against the data."""
        from thetahat.report.plots.comparison import plot_families

        shown = {name: each._result for name, each in self.fits.items() if np.isfinite(each.aic)}
        if not shown or top < 1:
            raise ModelError("There is nothing to plot: that takes top >= 1, and a family with a maximum.")
        return plot_families(dict(list(shown.items())[:top]))

    def __repr__(self) -> str:
        results = {name: each._result for name, each in self.fits.items()}
        return ranking_text(self.column, self.table, results, list(self.unsuitable), self.untried)


def fit_distributions(
    x: Any,
    column: str | None = None,
    *,
    left: Any = None,
    right: Any = None,
    weights: Any = None,
    families: str | Sequence[str] | None = None,
    reps: int = 199,
    missing: Literal["raise", "drop"] | None = None,
    seed: int | None = None,
) -> Distributions:
    """Fit every suitable family to one column, rank them by AIC, and test how well each fits.

    Args:
        x: the values or, with `column`, any data that `fit` takes; the next three are then column names.
        column: the name of the column of values.
        left: true where the value is only an upper bound (X <= x).
        right: true where the value is only a lower bound (X >= x).
        weights: whole-number frequencies.
        families: "counts", "continuous", or a list of families' names and of laws such as "Binomial(10, p)".
            By default, whole numbers >= 0 are counts.
        reps: the bootstrap samples behind each p-value; 0 for no p-values.
        missing: "drop" leaves out rows with a gap, which are otherwise an error.
        seed: the same seed gives the same p-values.
    """
    reps = read_count("reps", reps, 0, _MOST_REPS)
    options = {"left": left, "right": right, "weights": weights}
    table, column, names = _columns(
        x, column, {key: each for key, each in options.items() if each is not None}
    )
    flags = ", ".join(f"{side}=`{names[side]}`" for side in ("left", "right") if side in names)
    laws = choose_families(families, numbers_of(table, column), table.names)
    untried = [name for name in SLOW_IF_CENSORED if flags and name in laws and name not in (families or ())]
    fits, unsuitable = {}, {}
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the table has each status
        for name, law in laws.items():
            if name in untried:
                continue
            text = f"`{column}` ~ " + (f"Censored({law}, {flags})" if flags else law)
            try:
                fits[name] = fit(text, table, weights=names.get("weights"), missing=missing, seed=seed)
            except DataError as error:
                unsuitable[name] = str(error)
    if not fits:
        raise DataError(Counter(unsuitable.values()).most_common(1)[0][0])
    results = {name: each._result for name, each in fits.items()}
    _require_one_kind(results)

    ranked, tests = _ranked(results).rename_axis("family"), {}
    for name, result in results.items():
        rng = np.random.default_rng([read_seed(seed), _STREAM])
        tests[name] = asdict(goodness_of_fit(result, reps, rng) if np.isfinite(result.aic) else Goodness())
    ranked = ranked.join(pd.DataFrame.from_dict(tests, orient="index"))
    return Distributions(column, ranked, {name: fits[name] for name in ranked.index}, unsuitable, untried)


def _columns(x: Any, column: str | None, options: dict[str, Any]) -> tuple[Table, str, dict[str, str]]:
    """Return a table of just the used columns, with the name of the values and of each option."""
    if column is None and not all(isinstance(each, str) for each in options.values()):
        name = _series_name(x, taken=list(options))
        return as_table({name: x, **options}), name, {option: option for option in options}
    wanted = [name for name in (column, *options.values()) if isinstance(name, str)]
    table = as_table(x, wanted=lambda: wanted, observed=lambda: [column or _series_name(x, taken=[])])
    if column is None:
        others = [name for name in table.names if name not in wanted]
        if len(others) != 1:
            raise DataError(f"Name the column to fit, as the second argument: {listing(table.names)}.")
        column = others[0]
    for option, name in {"column": column, **options}.items():
        require_column(table, name, f"{option}=")
    return table.select(dict.fromkeys([column, *options.values()])), column, options


def _series_name(x: object, taken: Sequence[str]) -> str:
    name = getattr(x, "name", None)
    return name if isinstance(name, str) and name and name not in taken and "`" not in name else "x"


def _require_one_kind(results: Mapping[str, Result]) -> None:
    laws = {name: law_of(result).distribution for name, result in results.items()}
    kinds = {(law.discrete, law.mixed): name for name, law in laws.items()}
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise ModelError(
            f"{first} and {second} cannot be ranked together: one gives a probability where the other gives a "
            "density."
        )
