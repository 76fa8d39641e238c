"""Families on the whole line, with a location and a scale."""

import numpy as np
from scipy import special

from thetahat.arrays import Array
from thetahat.distributions.arguments import argument
from thetahat.distributions.family import At, Family, Shape, Start
from thetahat.distributions.rows import Rows
from thetahat.graph import Expr
from thetahat.graph.ops import LOG_SQRT_2PI, log, log_normcdf, sqrt


class LocationScale(Family, abstract=True):
    loc: Expr
    scale: Expr

    def standard(self, y: Expr) -> Expr:
        # The reciprocal of a scalar is taken once, not in every row.
        return (y - self.loc) * (1 / self.scale)

    def mean(self) -> Expr:
        return self.loc

    def width(self) -> Expr:
        return self.given.get("var", self.scale)

    def spread(self) -> Expr:
        return self.scale


class Normal(LocationScale):
    loc = argument(name="mean")
    scale = argument(0, name="sd")
    var = argument(0)
    forms = ("mean, sd", "mean, var=")
    peaks = ({"mean": "identity", "sd": "", "var": ""}, {"sd": "exp", "var": "exp"})
    keeps_peak = ("censored", "truncated")

    def complete(self) -> None:
        if "var" in self.given:
            self.scale = sqrt(self.var)

    def log_density(self, y: Expr) -> Expr:
        if "var" in self.given:
            return (y - self.loc) ** 2 * (-0.5 / self.var) - (0.5 * log(self.var) + LOG_SQRT_2PI)
        return -0.5 * self.standard(y) ** 2 - (log(self.scale) + LOG_SQRT_2PI)

    def log_below(self, y: Expr) -> Expr:
        return log_normcdf(self.standard(y))

    def log_above(self, y: Expr) -> Expr:
        return log_normcdf(-self.standard(y))

    def invert(self, q: Array, at: At) -> Array:
        return at(self.loc) + at(self.scale) * np.asarray(special.ndtri(q))

    def sample(self, rng: np.random.Generator, shape: Shape, at: At) -> Array:
        return at(self.loc) + at(self.scale) * rng.standard_normal(shape)

    def start(self, rows: Rows) -> Start:
        centre = rows.given(self.loc, rows.mean(rows.y))
        sd = rows.sd(rows.y, centre)
        return {"mean": rows.y if self.loc.varies else centre, "sd": sd, "var": sd * sd}
