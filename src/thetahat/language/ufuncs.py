"""The ufuncs of NumPy and scipy.special that a trace can follow, each as an expression."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy import special

from thetahat.distributions.special import log_bessel_i0e, log_beta_p, log_gamma_p, log_gamma_q
from thetahat.graph import INF, ONE, Expr, ops
from thetahat.graph.ops import exp, floor, lgamma, log, log1p, sqrt, times, where
from thetahat.language.vocabulary import FUNCTIONS, OPERATORS

_SQRT2 = math.sqrt(2)
# The graph has these under NumPy's names.
_ARITHMETIC = "add subtract multiply divide negative power sqrt sign floor absolute minimum maximum"
_ELEMENTARY = "exp expm1 log log1p logaddexp sin cos tan tanh"


def truncate(x: Expr) -> Expr:
    return ops.sign(x) * floor(abs(x))


def _arcsinh(x: Expr) -> Expr:
    return log1p(x + x * x / (1 + sqrt(1 + x * x)))


def _signs(*args: Expr) -> Expr:
    """Return the sign of a product of gamma functions, each negative between -1 and 0, -3 and -2, ..."""
    return reduce(ops.multiply, [where((x < 0) & (floor(x) > 2 * floor(x / 2)), -1, 1) for x in args])


def _betaln(a: Expr, b: Expr) -> Expr:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def _binom(n: Expr, k: Expr) -> Expr:
    return _signs(n + 1, k + 1, n - k + 1) * exp(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1))


def _boxcox(x: Expr, power: Expr) -> Expr:
    return log(x) * _exprel(power * log(x))


def _exprel(x: Expr) -> Expr:
    """(exp(x) - 1) / x. Near 0 the quotient's derivatives cancel, so there it is a series."""
    series = ONE
    for order in range(12, 1, -1):
        series = 1 + x / order * series
    return where(abs(x) < 0.1, series, ops.expm1(x) / x)


# These give True or False, which NumPy adds and multiplies as `or` and `and`.
TRUTHS: dict[np.ufunc, Callable[..., Expr]] = {
    np.less: ops.less,
    np.less_equal: ops.less_equal,
    np.greater: OPERATORS[">"],
    np.greater_equal: OPERATORS[">="],
    np.equal: ops.equal,
    np.not_equal: ops.not_equal,
    np.logical_and: ops.both,
    np.logical_or: ops.either,
    np.logical_xor: lambda a, b: ops.not_equal(~a, ~b),
    np.logical_not: lambda a: ~a,
    np.isnan: ops.is_missing,
    np.isfinite: lambda a: abs(a) < INF,
    np.isinf: lambda a: ops.equal(abs(a), INF),
}
BITWISE: dict[np.ufunc, np.ufunc] = {
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}

NUMBERS: dict[np.ufunc, Callable[..., Expr]] = {
    **{getattr(np, name): getattr(ops, name) for name in f"{_ARITHMETIC} {_ELEMENTARY}".split()},
    np.positive: lambda x: x,
    np.float_power: ops.power,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.cbrt: lambda x: ops.sign(x) * abs(x) ** (1 / 3),
    np.hypot: lambda a, b: sqrt(a * a + b * b),
    np.fabs: ops.absolute,
    np.ceil: lambda x: -floor(-x),
    np.trunc: truncate,
    np.floor_divide: OPERATORS["//"],
    np.remainder: OPERATORS["%"],
    np.exp2: lambda x: exp(x * math.log(2)),
    np.log2: FUNCTIONS["log2"][0],
    np.log10: FUNCTIONS["log10"][0],
    np.arctan: ops.atan,
    np.arcsin: lambda x: 2 * ops.atan(x / (1 + sqrt((1 - x) * (1 + x)))),
    np.arccos: lambda x: 2 * ops.atan(sqrt((1 - x) / (1 + x))),
    np.sinh: lambda x: 0.5 * (ops.expm1(x) - ops.expm1(-x)),
    np.cosh: lambda x: 0.5 * (exp(x) + exp(-x)),
    np.arcsinh: lambda x: where(x < 0, -_arcsinh(-x), _arcsinh(x)),
    np.arctanh: lambda x: 0.5 * (log1p(x) - log1p(-x)),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    special.expit: ops.logistic,
    special.log_expit: ops.log_logistic,
    special.logit: ops.logit,
    special.log1p: log1p,
    special.expm1: ops.expm1,
    special.exprel: _exprel,
    special.boxcox: _boxcox,
    special.xlogy: lambda a, b: times(a, log(b)),
    special.xlog1py: lambda a, b: times(a, log1p(b)),
    special.gamma: lambda x: _signs(x) * exp(lgamma(x)),
    special.gammaln: lgamma,
    special.loggamma: lambda x: where(x < 0, math.nan, lgamma(x)),
    special.digamma: lambda x: ops.polygamma(0, x),
    special.betaln: _betaln,
    special.beta: lambda a, b: _signs(a, b, a + b) * exp(_betaln(a, b)),
    special.binom: _binom,
    special.erf: ops.erf,
    special.erfc: lambda x: 2 * ops.normcdf(-_SQRT2 * x),
    special.erfcx: lambda x: math.sqrt(2 / math.pi) / ops.inverse_mills(-_SQRT2 * x),
    special.ndtr: ops.normcdf,
    special.log_ndtr: ops.log_normcdf,
    special.ndtri: ops.norminv,
    special.gammainc: lambda a, x: exp(log_gamma_p(a, x)),
    special.gammaincc: lambda a, x: exp(log_gamma_q(a, x)),
    special.betainc: lambda a, b, x: exp(log_beta_p(a, b, x, 1 - x)),
    special.i0: lambda x: exp(log_bessel_i0e(abs(x)) + abs(x)),
    special.i0e: lambda x: exp(log_bessel_i0e(abs(x))),
}
