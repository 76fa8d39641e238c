"""A fit's description put into words and digits, which the text and the page then only lay out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from thetahat.estimation.diagnoses.words import listed
from thetahat.estimation.results import Status
from thetahat.inference.result import Kind
from thetahat.report.description import Description, Parameter
from thetahat.report.tables import number, printable, to_precision

_TROUBLES: dict[Status, str] = {
    "boundary": "the best point is at the edge of the parameters' range.",
    "unidentified": "the data do not determine every parameter.",
    "nonexistent": "this model has no finite estimate for these data.",
    "failed": "no estimate could be verified.",
}
_COVARIANCES: dict[Kind, str] = {
    "hessian": "observed information",
    "opg": "outer product of the scores",
    "expected": "expected information",
    "sandwich": "sandwich",
    "murphy-topel": "Murphy-Topel",
    "naive": "naive, with any earlier estimates taken as known",
    "bootstrap": "bootstrap",
}
_METHODS = {
    "likelihood": "likelihood",
    "equations": "estimating equations",
    "moments": "sample statistics",
    "statistic": "a function of the data",
}
_MOST_MAXIMA, _MOST_VALUES, _MOST_COLUMNS = 4, 6, 60


@dataclass(frozen=True)
class Summary:
    """Every text in it is printable. `model` has a label for each line, and a row of one cell is a heading."""

    status: Status
    verdict: str
    model: list[tuple[str, str]]
    facts: list[tuple[str, str]]
    header: list[str]
    rows: list[list[str]]
    notes: list[tuple[str, str]]
    maxima: list[str]


def in_words(fit: Description) -> Summary:
    columns = _columns(fit)
    return Summary(
        fit.status,
        _verdict(fit),
        list(_model(fit)),
        [(label, printable(text)) for label, text in _facts(fit) if text],
        ["parameter", *columns],
        list(_rows(fit, list(zip(*columns.values())))),
        [(label, printable(text)) for label, text in _notes(fit)],
        [printable(line) for line in _other_maxima(fit)],
    )


def _verdict(fit: Description) -> str:
    codes = {found.code for found in fit.diagnoses}
    if fit.status != "converged":
        return _TROUBLES[fit.status] + " See the notes."
    if math.isnan(fit.loglik):
        reached = "the estimates solve their equations"
    elif all(parameter.fixed for parameter in fit.parameters):
        reached = "no parameter is free, so the likelihood was only evaluated"
    else:
        likelihood = "pseudo likelihood" if fit.staged else "likelihood"
        local = "local " * ("unbounded" in codes)
        reached = f"a verified {local}maximum of the {'penalised ' * bool(fit.penalty)}{likelihood}"
    if "support" in codes:
        return f"{reached}, but the data seem shifted or truncated."
    return f"{reached}, but another is nearly as high." if "multiple_maxima" in codes else f"{reached}."


def _model(fit: Description) -> Iterator[tuple[str, str]]:
    for stage, text in enumerate(fit.model, 1):
        label = f"Stage {stage}" if len(fit.model) > 1 else "Model"
        lines = [line.strip() for line in text.expandtabs(4).splitlines() if line.strip()]
        yield from ((label * (place == 0), printable(line)) for place, line in enumerate(lines))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _facts(fit: Description) -> Iterator[tuple[str, str]]:
    data = _counted(fit.rows, "row")
    if fit.weights is not None:
        data += f" with frequencies in {fit.weights}"
    if fit.weights is not None or fit.nobs != fit.rows:
        data += f"; {_counted(fit.nobs, 'observation')}{' in the last stage' * fit.staged}"
    if fit.sampling_weights is not None:
        data += f"; sampling weights in {fit.sampling_weights}"
    if fit.dropped:
        data += f"; {_counted(fit.dropped, 'more row')} dropped for missing values"
    yield "Data", data
    yield "Columns", listed(fit.columns, _MOST_COLUMNS)

    errors = _COVARIANCES[fit.cov_kind]
    if fit.clusters is not None:
        errors += f" over {fit.clusters:,} clusters of {fit.cluster}"
    if fit.staged and fit.cov_kind != "naive":
        errors += ", corrected for the earlier estimates"
    method = "Wald" if fit.interval_method == "wald" else fit.interval_method
    yield "Errors", f"{errors}; {100 * fit.interval_level:g}% {method} intervals"

    measures = {"last stage's log-likelihood" if fit.staged else "log-likelihood": fit.loglik}
    measures |= {"AIC": fit.aic, "BIC": fit.bic}
    yield "Fit", ", ".join(f"{name} {x:z.3f}" for name, x in measures.items() if not math.isnan(x))
    if fit.penalty:
        yield "Penalty", "Firth's bias reduction, which the log-likelihood shown leaves out"
    for opaque in fit.numerical_derivatives:
        yield "Method", f"numerical derivatives for {opaque.function}, since {opaque.reason}"


def _columns(fit: Description) -> dict[str, list[str]]:
    """Return the table's columns, but none that would be empty."""

    def figure(value: float, parameter: Parameter) -> str:
        return "" if math.isnan(value) else to_precision(value, parameter.se)

    def error(value: float) -> str:
        return "" if math.isnan(value) else to_precision(value, value)

    def widening(p: Parameter) -> str:
        return f"{p.se / p.naive_se - 1:+z.0%}" if p.naive_se > 0 and p.se > 0 else ""

    percent = f"{100 * fit.interval_level:g}%"
    writers: dict[str, Callable[[Parameter], str]] = {
        "estimate": lambda p: to_precision(p.estimate, p.se),
        "std. error": lambda p: "fixed" if p.fixed else error(p.se) or "none",
        "naive": lambda p: error(p.naive_se) * fit.staged,
        "widened": lambda p: widening(p) * fit.staged,
        f"{percent} lower": lambda p: figure(p.lower, p) * (not p.fixed),
        f"{percent} upper": lambda p: figure(p.upper, p) * (not p.fixed),
        "z": lambda p: "" if math.isnan(p.z) else f"{p.z:z.2f}" if abs(p.z) < 1e4 else f"{p.z:.1e}",
        "p": lambda p: "" if math.isnan(p.p) else "<0.001" if p.p < 0.001 else f"{p.p:.3f}",
    }
    columns = {title: [write(p) for p in fit.parameters] for title, write in writers.items()}
    return {title: _aligned(cells) for title, cells in columns.items() if any(cells)}


def _aligned(cells: Sequence[str]) -> list[str]:
    """Pad numbers on the right, so that their decimal points line up when they are set flush right."""
    tails = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    longest = max((tail for cell, tail in zip(cells, tails) if "e" not in cell), default=0)
    return [cell + " " * (longest - tail) * cell[-1:].isdigit() for cell, tail in zip(cells, tails)]


def _rows(fit: Description, cells: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    groups = groupby(zip(fit.parameters, cells), key=lambda pair: (pair[0].stage, pair[0].method))
    for (stage, method), members in groups:
        if method == "plugin":
            yield ["Plugged in from an independent sample"]
        elif fit.staged:
            yield [f"Stage {stage}, by {_METHODS[method]}"]
        yield from (["  " * fit.staged + printable(parameter.name), *row] for parameter, row in members)


def _notes(fit: Description) -> Iterator[tuple[str, str]]:
    yield from ((found.code, found.message) for found in fit.diagnoses)
    remarks = fit.interval_remarks
    for remark in dict.fromkeys(remarks.values()):
        yield "intervals", f"For {listed(name for name in remarks if remarks[name] == remark)}: {remark}."


def _other_maxima(fit: Description) -> Iterator[str]:
    # The first is the estimate itself, if there is one.
    others = fit.maxima[fit.status in ("converged", "boundary") :]
    for maximum in others[:_MOST_MAXIMA]:
        where = listed((f"{name}={number(x)}" for name, x in maximum.params.items()), _MOST_VALUES)
        yield f"log-likelihood {maximum.loglik:z.3f}{' (spurious)' * maximum.spurious} at {where}"
    if len(others) > _MOST_MAXIMA:
        yield f"and {len(others) - _MOST_MAXIMA} more"
