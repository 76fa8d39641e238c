"""Laws of several outcomes at once, and the normal ones among them."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.arguments import (
    all_of,
    as_list,
    as_number,
    bind,
    data_checks,
    guarded,
    refuse_invalid,
    share_no_parameter,
    validate,
)
from thetahat.distributions.base import Distribution, LinkOf
from thetahat.distributions.facts import Check, Evidence, Requirement, Target
from thetahat.distributions.registry import register
from thetahat.distributions.rows import Rows
from thetahat.distributions.special import binormcdf
from thetahat.errors import ModelError
from thetahat.graph import INF, ONE, Expr, Values, as_expr, evaluate
from thetahat.graph.ops import LOG_SQRT_2PI, is_missing, log, sqrt, total, where

MOST_DIMENSIONS = 12
_SHRINK = 0.98  # keeps a guessed correlation matrix positive definite


class Joint(Distribution):
    """A continuous law of `dimension` outcomes, whose arguments must meet `needs`."""

    dimension = 2

    def __init__(self, needs: Sequence[Requirement]) -> None:
        validate(needs)
        self.needs = tuple(needs)

    @abstractmethod
    def log_density(self, y: Sequence[Expr]) -> Expr:
        """Return the log density for valid arguments and a y inside the support."""

    @abstractmethod
    def from_normals(self, z: Sequence[Array], values: Values) -> tuple[Array, ...]:
        """Return outcomes that follow this law if z are independent standard normals."""

    def possible(self, y: Expr) -> Expr:
        return abs(y) < INF

    def _outcomes(self, y: Sequence[Expr]) -> list[Expr]:
        if len(y) != self.dimension:
            raise ModelError(f"{self.name} describes {self.dimension} outcomes, but was given {len(y)}.")
        return [as_expr(x) for x in y]

    def logpdf(self, *y: Expr) -> Expr:
        x = self._outcomes(y)
        outside = where(total(map(is_missing, x)), math.nan, -INF)
        return guarded(where(all_of(map(self.possible, x)), self.log_density(x), outside), self.needs)

    def loglik(self, *y: Expr) -> Expr:
        return guarded(self.log_density(self._outcomes(y)), self.needs, fitting=True)

    def _refuse(self, what: str) -> NoReturn:
        raise ModelError(f"{self.name} has {self.dimension} outcomes, so it has no single {what}.")

    def logcdf(self, *y: Expr) -> Expr:
        self._refuse("distribution function")

    def logsf(self, *y: Expr) -> Expr:
        self._refuse("survival function")

    def mean(self) -> Expr:
        self._refuse("mean")

    def quantile(self, q: Array, values: Values) -> Array:
        self._refuse("quantile")

    def support(self) -> tuple[Expr, Expr]:
        return -INF, INF

    def requirements(self) -> Sequence[Requirement]:
        return self.needs

    def checks(self, *y: Expr) -> Sequence[Check]:
        return data_checks(self.needs)

    def draw(self, rng: np.random.Generator, values: Values, shape: tuple[int, ...]) -> tuple[Array, ...]:
        refuse_invalid(self.needs, values)
        return self.from_normals([rng.standard_normal(shape) for _ in range(self.dimension)], values)


def unknown_targets(evidence: Evidence, guesses: Sequence[tuple[Expr, Array]]) -> list[Target]:
    return [Target(expr, value, evidence.weights) for expr, value in guesses if evidence.known(expr) is None]


class _Normals(Joint):
    """Normal outcomes with `means`, and a covariance whose Cholesky factor has the rows `factor`."""

    means: Sequence[Expr]
    factor: Sequence[Sequence[Expr]]

    def log_density(self, y: Sequence[Expr]) -> Expr:
        # The factor and its reciprocals hold no outcome, so they are computed once and not in every row.
        z: list[Expr] = []
        for x, mean, row in zip(y, self.means, self.factor):
            z.append((x - mean - total(entry * earlier for entry, earlier in zip(row, z))) * (1 / row[-1]))
        constant = total(log(row[-1]) for row in self.factor) + self.dimension * LOG_SQRT_2PI
        return -0.5 * total(part * part for part in z) - constant

    def from_normals(self, z: Sequence[Array], values: Values) -> tuple[Array, ...]:
        return tuple(
            mean + sum(entry * part for entry, part in zip(evaluate(row, values), z))
            for mean, row in zip(evaluate(self.means, values), self.factor)
        )

    def width(self) -> Expr:
        return math.prod((row[-1] for row in self.factor), start=ONE)

    def _moments(self, rows: Rows) -> tuple[list[tuple[Expr, Array]], list[Array], list[Array]]:
        """Return guesses for the means, each outcome's standard deviation, and its standardised values."""
        observed = rows.evidence.y
        centres = [rows.given(mean, rows.mean(y)) for mean, y in zip(self.means, observed)]
        sds = [rows.sd(y, centre) for y, centre in zip(observed, centres)]
        means = [
            (mean, y if mean.varies else centre) for mean, y, centre in zip(self.means, observed, centres)
        ]
        return means, sds, [(y - centre) / sd for y, centre, sd in zip(observed, centres, sds)]


@register
class BivariateNormal(_Normals):
    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = bind(self.name, ["mean1, mean2, sd1, sd2, rho"], args, kwargs)
        given = {name: as_number(value, f"{self.name}'s {name}") for name, value in bound.items()}
        ranges = [(-math.inf, math.inf)] * 2 + [(0, math.inf)] * 2 + [(-1, 1)]
        super().__init__(
            [Requirement(given[name], *ends, f"{self.name}'s {name}") for name, ends in zip(given, ranges)]
        )
        self.means, self.sds = [given["mean1"], given["mean2"]], [given["sd1"], given["sd2"]]
        self.rho = rho = given["rho"]
        self.factor = [[self.sds[0]], [self.sds[1] * rho, self.sds[1] * sqrt((1 - rho) * (1 + rho))]]

    def _log_orthant(self, y: Sequence[Expr], side: int) -> Expr:
        a, b = (side * (x - mean) / sd for x, mean, sd in zip(self._outcomes(y), self.means, self.sds))
        return guarded(log(binormcdf(a, b, self.rho)), self.needs)

    def logcdf(self, *y: Expr) -> Expr:
        """Return the log probability that both outcomes are at most y."""
        return self._log_orthant(y, 1)

    def logsf(self, *y: Expr) -> Expr:
        """Return the log probability that both outcomes exceed y."""
        return self._log_orthant(y, -1)

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        rows = Rows(evidence)
        means, sds, (first, second) = self._moments(rows)
        rho = rows.varied(_SHRINK * rows.mean(first * second), -0.95, 0.95)
        return unknown_targets(evidence, [*means, *zip(self.sds, sds), (self.rho, rho)])

    def single_peak(self, link_of: LinkOf) -> bool:
        # With any of them known, the likelihood in rho can have two peaks.
        arguments = [need.expr for need in self.needs]
        return all(link_of(arg) == "scalar" for arg in arguments) and share_no_parameter(
            ([arg] for arg in arguments), link_of
        )


@register
class MultivariateNormal(_Normals):
    def __init__(self, *args: object, **kwargs: object) -> None:
        bound = bind(self.name, ["means, cov="], args, kwargs)
        label = f"{self.name}'s"
        self.means = [
            as_number(x, f"Each of {label} means") for x in as_list(bound["means"], f"{label} means")
        ]
        self.dimension = size = len(self.means)
        if not 2 <= size <= MOST_DIMENSIONS:
            raise ModelError(f"{self.name} takes from 2 to {MOST_DIMENSIONS} outcomes, but has {size} means.")
        self.cov = [
            [as_number(x, f"Each entry of {label} cov") for x in as_list(row, f"Each row of {label} cov")]
            for row in as_list(bound["cov"], f"{label} cov")
        ]
        if [len(row) for row in self.cov] != [size] * size:
            raise ModelError(f"{self.name} has {size} means, so its cov needs {size} rows of {size} entries.")
        self._require_symmetry()
        self.factor, pivots = _cholesky(self.cov)
        needs = [
            Requirement(mean, -math.inf, math.inf, f"{label} mean {i + 1}")
            for i, mean in enumerate(self.means)
        ]
        needs += [Requirement(self.cov[i][i], 0, math.inf, f"{label} variance {i + 1}") for i in range(size)]
        definite = (
            f"for {label} cov to be positive definite, the variance of outcome {{}} given the earlier ones"
        )
        needs += [Requirement(pivots[i], 0, math.inf, definite.format(i + 1)) for i in range(1, size)]
        super().__init__(needs)

    def _require_symmetry(self) -> None:
        """Compare the triangles at arbitrary points, since a * b and b * a are different expressions."""
        rng = np.random.default_rng(0)
        for i, row in enumerate(self.cov):
            for j in range(i):
                pair = (row[j], self.cov[j][i])
                symbols = sorted(pair[0].symbols | pair[1].symbols, key=repr)
                lower, upper = evaluate(pair, {symbol: rng.random(8) for symbol in symbols})
                if not np.allclose(lower, upper, rtol=1e-10, atol=0, equal_nan=True):
                    raise ModelError(
                        f"{self.name}'s cov must be symmetric, but the entry in row {i + 1}, column {j + 1} "
                        f"differs from that in row {j + 1}, column {i + 1}."
                    )

    def guess(self, evidence: Evidence) -> Sequence[Target]:
        rows = Rows(evidence)
        guesses, sds, z = self._moments(rows)
        shrink = rows.varied(_SHRINK, 0.3, _SHRINK)
        for i, row in enumerate(self.cov):
            guesses += [(row[j], shrink * sds[i] * sds[j] * rows.mean(z[i] * z[j])) for j in range(i)]
            guesses.append((row[i], sds[i] ** 2))
        return unknown_targets(evidence, guesses)

    def single_peak(self, link_of: LinkOf) -> bool:
        entries = [entry for i, row in enumerate(self.cov) for entry in row[: i + 1]]
        return (
            all(link_of(entry) == "scalar" for entry in entries)
            and {link_of(mean) for mean in self.means} in ({"scalar"}, {"known"})
            and share_no_parameter(([arg] for arg in (*entries, *self.means)), link_of)
        )


def _cholesky(cov: Sequence[Sequence[Expr]]) -> tuple[list[list[Expr]], list[Expr]]:
    """Return the rows of the lower factor, and the squares of its diagonal."""
    factor: list[list[Expr]] = []
    pivots = []
    for i, entries in enumerate(cov):
        row: list[Expr] = []
        for entry, above in zip(entries, factor):
            row.append((entry - total(a * b for a, b in zip(row, above))) * (1 / above[-1]))
        pivots.append(entries[i] - total(a * a for a in row))
        factor.append([*row, sqrt(pivots[-1])])
    return factor, pivots
