"""Intervals, tests, functions of the parameters and profiles, as users ask for them and see them."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from thetahat.api.options import one_of, read_count, read_seed, read_share
from thetahat.arrays import Array
from thetahat.errors import FitWarning, ModelError
from thetahat.estimation.diagnoses.words import listed
from thetahat.graph import PARAMETER, symbols_of
from thetahat.inference.delta import delta
from thetahat.inference.hypotheses import Null, equations_of, wald_test
from thetahat.inference.intervals import profile_curve, profile_intervals, wald_ends
from thetahat.inference.profile_regions import outlines
from thetahat.inference.profile_surface import likelihood_step
from thetahat.inference.profiles import Curve
from thetahat.inference.result import Result
from thetahat.kernels import single_blas_thread
from thetahat.language.reading import read_expression
from thetahat.messages import listing, suggestion
from thetahat.report.progress import progress_bar
from thetahat.report.tables import number, printable, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INTERVAL_REPLICATES, _TEST_REPLICATES, _MOST_REPLICATES = 2000, 499, 1_000_000
_LIKELY_ALPHA = 0.1  # statsmodels takes 1 - level in the same place
_TITLES = {
    "lr": "Likelihood-ratio test",
    "wald": "Wald test",
    "score": "Score test",
    "bootstrap": "Likelihood-ratio test by parametric bootstrap",
}


def conf_int(result: Result, level: float, method: str, params: str | Sequence[str] | None) -> pd.DataFrame:
    """The method is the columns' name, so that it prints; `attrs["remarks"]` has more, by parameter."""
    if method in ("bca", "percentile"):
        raise ModelError(
            f'That interval is a bootstrap\'s: write fit.bootstrap().conf_int(method="{method}").'
        )
    level, method = read_share("level", level), one_of("method", method, ("wald", "profile", "bootstrap"))
    if level <= _LIKELY_ALPHA:
        _warn([f"level={level:g} asks for a {_percent(level)} interval. Did you mean level={1 - level:g}?"])
    names = list(result.names) if params is None else _texts("params=", params)
    places = list(range(len(names))) if params is None else [_place(result, name) for name in names]
    if method == "bootstrap":
        from thetahat.api.simulation import bootstrap

        return bootstrap(result, _INTERVAL_REPLICATES, "rows", None, None).conf_int(level).iloc[places]
    if method == "wald":
        ends = wald_ends(result.values[places], result.se[places], level).T
        return _interval_frame(ends, names, f"{_percent(level)} Wald")
    with _computing():
        found = profile_intervals(result, places, level)
    _warn(found.warnings)
    tags = {name: remark.partition(":")[0] for name, remark in found.remarks.items()}
    groups = {tag: [name for name in tags if tags[name] == tag] for tag in tags.values()}
    parts = [tag if len(some) == len(names) else f"{tag}: {listed(some, 3)}" for tag, some in groups.items()]
    frame = _interval_frame(
        np.reshape(found.ends, (-1, 2)), names, "; ".join([f"{_percent(level)} profile", *parts])
    )
    frame.attrs["remarks"] = found.remarks
    return frame


def _interval_frame(ends: Array, names: list[str], method: str) -> pd.DataFrame:
    return pd.DataFrame(ends, names, pd.Index(["lower", "upper"], name=method))


@dataclass(frozen=True, eq=False, repr=False)
class Derived:
    """Functions of the parameters. One text gives numbers, and a list of texts gives Series."""

    _names: list[str]
    _estimates: Array
    _covariance: Array
    _single: bool
    level: float
    method = "delta"

    @property
    def estimate(self) -> float | pd.Series[float]:
        return self._column("estimate")

    @property
    def se(self) -> float | pd.Series[float]:
        """NaN where a parameter that it rests on has none."""
        return self._column("se")

    @property
    def lower(self) -> float | pd.Series[float]:
        return self._column("lower")

    @property
    def upper(self) -> float | pd.Series[float]:
        return self._column("upper")

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(self._covariance, self._names, self._names, copy=True)

    def to_frame(self) -> pd.DataFrame:
        errors = np.sqrt(self._covariance.diagonal())
        lower, upper = wald_ends(self._estimates, errors, self.level)
        columns = {"estimate": self._estimates, "se": errors, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=self._names)

    def _column(self, name: str) -> float | pd.Series[float]:
        column = self.to_frame()[name]
        return float(column.iloc[0]) if self._single else column

    def __repr__(self) -> str:
        frame = self.to_frame()
        table = text_table(["", *frame.columns], frame.itertuples())
        return f"Delta method, with {_percent(self.level)} Wald intervals\n{table}"


def derive(result: Result, expressions: str | Sequence[str] | Mapping[str, str], level: float) -> Derived:
    level = read_share("level", level)
    texts = _texts("derive", list(expressions.values()) if isinstance(expressions, Mapping) else expressions)
    names = list(expressions) if isinstance(expressions, Mapping) else texts
    exprs = [read_expression(text, result.model) for text in texts]
    for text, expr in zip(texts, exprs):
        if expr.varies:
            raise ModelError(f"{text!r} depends on the data. For a value in each row, use predict(what=...).")
    with _computing():
        return Derived(names, *delta(result, exprs), isinstance(expressions, str), level)


@dataclass(frozen=True, repr=False)
class Test:
    """`method` is "lr", "wald", "score" or "bootstrap", and `reference` names the law behind the p-value.

    An adjusted `statistic` has been divided by its factor, or by the mean of its weights.
    """

    hypothesis: str
    method: str
    statistic: float
    df: int
    pvalue: float
    reference: str
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        numbers = f"statistic {number(self.statistic)}, df {self.df}, p-value {number(self.pvalue, 4)}"
        return _lines(
            f"{_TITLES[self.method]} of {self.hypothesis}",
            numbers,
            f"Reference: {self.reference}.",
            *self.notes,
        )


def test(
    result: Result, hypothesis: str | Sequence[str], method: str | None, reps: int | None, seed: int | None
) -> Test:
    texts = _texts("test", hypothesis)
    equations = equations_of(result, texts)
    step = likelihood_step(result, frozenset(symbols_of(equations, PARAMETER)))
    method = one_of("method", method, tuple(_TITLES)) if method is not None else "lr" if step else "wald"
    if method in ("wald", "score") and (reps is not None or seed is not None):
        raise ModelError(f"reps= and seed= are for a bootstrap, which the {method} test does not use.")
    count = _TEST_REPLICATES if reps is None else read_count("reps", reps, 2, _MOST_REPLICATES)
    seed = result.run.settings.seed if seed is None else read_seed(seed)
    with _computing():
        if method == "wald":
            found = wald_test(result, equations, step)
        elif step is None:
            raise ModelError('No one likelihood estimates all of the tested parameters. Use method="wald".')
        elif method == "score":
            found = Null(result, step, equations).score()
        else:
            from thetahat.simulation.hypotheses import ratio_test

            null = Null(result, step, equations)
            with progress_bar("Bootstrap test", count) as progress:
                simulated, found = ratio_test(null, count, seed, progress, simulate=method != "lr")
            method = "bootstrap" if simulated else "lr"
    _warn(found.warnings)
    notes = (*found.notes, *found.warnings)
    return Test("; ".join(texts), method, found.statistic, found.df, found.pvalue, found.reference, notes)


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """One parameter's profile likelihood, with the `lower` and `upper` ends of its interval."""

    name: str
    estimate: float
    lower: float
    upper: float
    level: float
    method: str
    notes: tuple[str, ...]
    _curve: Curve

    @property
    def cutoff(self) -> float:
        """The fall in the log-likelihood at which the interval ends."""
        return self._curve.cutoff

    def to_frame(self) -> pd.DataFrame:
        """Return, for each `value`, the profile's `fall` below the maximum and that of the `wald` parabola."""
        return pd.DataFrame(
            {"value": self._curve.values, "fall": self._curve.falls, "wald": self._curve.parabola}
        )

    def plot(self) -> Figure:
        from thetahat.report.plots.profiles import plot_profile

        return plot_profile(
            self.name, self._curve, (self.lower, self.upper), f"{_percent(self.level)} interval"
        )

    def __repr__(self) -> str:
        ends = f"{_percent(self.level)} interval {number(self.lower, 7)} to {number(self.upper, 7)}"
        return _lines(
            f"{self.name}: estimate {number(self.estimate, 7)}, {ends}",
            f"Method: {self.method}.",
            *self.notes,
        )


def profile(result: Result, name: str, level: float) -> Profile:
    level, place = read_share("level", level), _place(result, name)
    with _computing():
        found, curve = profile_curve(result, place, level)
    method = _method(result, found.remarks.get(name, ""))
    if np.isnan(found.ends).any():
        raise ModelError(f"There is no profile of {name!r}. Its interval is {found.remarks[name]}.")
    _warn(found.warnings)
    return Profile(
        name, float(result.values[place]), *found.ends[0], level, method, tuple(found.warnings), curve
    )


@dataclass(frozen=True, eq=False, repr=False)
class Region:
    """Two parameters' joint confidence regions, by level."""

    names: tuple[str, str]
    method: str
    notes: tuple[str, ...]
    _estimate: Array
    _parts: Mapping[float, list[Array]]

    def to_frame(self) -> pd.DataFrame:
        """Return the points of each closed outline, indexed by `level` and `part`; ±inf where it is open."""
        frames = {
            (level, part): pd.DataFrame(outline, columns=list(self.names))
            for level, parts in self._parts.items()
            for part, outline in enumerate(parts)
        }
        return pd.concat(frames, names=["level", "part", "point"])

    def plot(self) -> Figure:
        from thetahat.report.plots.profiles import plot_region

        parts = {_percent(level): self._parts[level] for level in reversed(list(self._parts))}
        return plot_region(self.names, self._estimate, parts)

    def __repr__(self) -> str:
        title = f"Joint region for {listed(self.names)} at {listed(map(_percent, self._parts))}"
        return _lines(title, f"Method: {self.method}.", *self.notes, "See plot() or to_frame().")


def region(result: Result, first: str, second: str, levels: float | Sequence[float]) -> Region:
    places = [_place(result, first), _place(result, second)]
    chosen = sorted(
        {read_share("level", level) for level in (levels if isinstance(levels, Iterable) else [levels])}
    )
    if first == second or not chosen:
        raise ModelError("A region needs two different parameters and at least one level.")
    with _computing():
        found = outlines(result, places, chosen)
    _warn(found.warnings)
    method = _method(result, found.remark)
    return Region((first, second), method, tuple(found.warnings), result.values[places], found.parts)


@contextmanager
def _computing() -> Iterator[None]:
    with np.errstate(all="ignore"), single_blas_thread():
        yield


def _method(result: Result, remark: str) -> str:
    plain = "penalised profile likelihood" if result.run.settings.firth else "profile likelihood"
    tag, _, detail = remark.partition(": ")
    return f"{'' if tag == 'Wald' else plain + ', '}{tag} ({detail})" if remark else plain


def _lines(*lines: str) -> str:
    return "\n".join(textwrap.fill(printable(line), 100) for line in lines)


def _texts(what: str, given: object) -> list[str]:
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ModelError(f"{what} takes a text or a list of texts, not {given!r}.")
    return [str(text) for text in texts]


def _percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def _place(result: Result, name: object) -> int:
    if not isinstance(name, str) or name not in result.names:
        advice = suggestion(str(name), result.names) or f" Its parameters are {listing(result.names)}."
        raise ModelError(f"The model has no parameter {name!r}.{advice}")
    return result.names.index(name)


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, FitWarning, stacklevel=4)
