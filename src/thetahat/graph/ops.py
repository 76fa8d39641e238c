"""The table of operations: each one's value and its partial derivatives. Truth is 1 and falsehood 0."""

import math
import uuid
from collections.abc import Callable, Iterable

import numpy as np
from scipy import special

from thetahat.graph import numeric
from thetahat.graph.expr import INDEX, LARGEST, SUM, ZERO, Expr, Op, Operand, as_expr, intern

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_TWO_OVER_SQRT_PI = 2 / math.sqrt(math.pi)


add = Op("add", np.add, lambda out, a, b: (1, 1))
subtract = Op("subtract", np.subtract, lambda out, a, b: (1, -1))
multiply = Op("multiply", np.multiply, lambda out, a, b: (b, a))
divide = Op("divide", np.divide, lambda out, a, b: (1 / b, -out * (1 / b)))
negative = Op("negative", np.negative, lambda out, a: (-1,))
# a * b, but 0 wherever a is 0, even if b is infinite or NaN: the 0 * log(0) of a likelihood.
times: Op = Op("times", numeric.times)
power: Op = Op(
    "power", np.power, lambda out, a, b: (times(b, a ** (b - 1)), times(out, log(a))), vanishing=True
)
sqrt = Op("sqrt", np.sqrt, lambda out, a: (0.5 / out,))
sign = Op("sign", np.sign)
floor = Op("floor", np.floor)
absolute = Op("absolute", np.abs, lambda out, a: (sign(a),))
# The identity, taken as constant by differentiation: for shifts and scales that cancel from a result.
hold = Op("hold", np.positive)

less = Op("less", np.less)
less_equal = Op("less_equal", np.less_equal)
equal = Op("equal", np.equal)
not_equal = Op("not_equal", np.not_equal)
both = Op("both", np.logical_and)
either = Op("either", np.logical_or)
COMPARISONS = (less, less_equal, equal, not_equal)
CONNECTIVES = (both, either)

# These have no partials: their derivative makes the same choice, so an untaken branch leaks no NaN.
where = Op("where", np.where)
# select(k, c0, c1, ...) is choice k, and NaN for any other k.
select = Op("select", numeric.select)
minimum = Op("minimum", np.minimum)
maximum = Op("maximum", np.maximum)

exp = Op("exp", np.exp, lambda out, a: (out,), vanishing=True)
expm1 = Op("expm1", np.expm1, lambda out, a: (exp(a),), vanishing=True)
log: Op = Op("log", np.log, lambda out, a: (1 / a,))
log1p = Op("log1p", np.log1p, lambda out, a: (1 / (1 + a),))
log1pmx = Op("log1pmx", numeric.log1pmx, lambda out, a: (-a / (1 + a),))  # log(1 + a) - a
# log(1 - exp(a)). The partial is written so that its own derivative cannot overflow.
log1mexp = Op("log1mexp", numeric.log1mexp, lambda out, a: (exp(a) / expm1(a),), vanishing=True)
logistic: Op = Op("logistic", special.expit, lambda out, a: (out * logistic(-a),), vanishing=True)
log_logistic = Op("log_logistic", special.log_expit, lambda out, a: (logistic(-a),), vanishing=True)
logaddexp = Op(
    "logaddexp", np.logaddexp, lambda out, a, b: (logistic(a - b), logistic(-(a - b))), vanishing=True
)

sin: Op = Op("sin", np.sin, lambda out, a: (cos(a),))
cos: Op = Op("cos", np.cos, lambda out, a: (-sin(a),))
tan = Op("tan", np.tan, lambda out, a: (1 + out * out,))
atan = Op("atan", np.arctan, lambda out, a: (1 / (1 + a * a),))
tanh = Op("tanh", np.tanh, lambda out, a: (4 * logistic(2 * a) * logistic(-(2 * a)),))

# polygamma(k, x) and stirling(k, x) take a constant order k. stirling(0, x) is what Stirling's formula
# leaves of lgamma(x) for x > 0: differences of lgamma built on it stay accurate for huge arguments.
polygamma: Op = Op("polygamma", numeric.polygamma, lambda out, k, x: (0, polygamma(k + 1, x)))
stirling: Op = Op("stirling", numeric.stirling, lambda out, k, x: (0, stirling(k + 1, x)))
lgamma = Op("lgamma", special.gammaln, lambda out, a: (polygamma(0, a),))

erf = Op("erf", special.erf, lambda out, a: (_TWO_OVER_SQRT_PI * exp(-(a * a)),), vanishing=True)
normcdf = Op("normcdf", special.ndtr, lambda out, z: (normpdf(z),), vanishing=True)
log_normcdf = Op("log_normcdf", special.log_ndtr, lambda out, z: (inverse_mills(z),), vanishing=True)
# normpdf(z) / normcdf(z)
inverse_mills: Op = Op(
    "inverse_mills", numeric.inverse_mills, lambda out, z: (-times(out, z + out),), vanishing=True
)
norminv = Op("norminv", special.ndtri, lambda out, p: (exp(0.5 * (out * out) + LOG_SQRT_2PI),))


def normpdf(z: Operand) -> Expr:
    z = as_expr(z)
    return exp(-0.5 * (z * z) - LOG_SQRT_2PI)


def logit(p: Operand) -> Expr:
    return log(p) - log1p(-p)


def is_missing(x: Operand) -> Expr:
    return not_equal(x, x)


def total(terms: Iterable[Operand]) -> Expr:
    """Return the sum as a balanced tree, which keeps long sums shallow."""
    level = [as_expr(term) for term in terms] or [ZERO]
    while len(level) > 1:
        level = [a + b for a, b in zip(level[::2], level[1::2])] + level[len(level) // 2 * 2 :]
    return level[0]


def new_index() -> Expr:
    # Unique across processes too, so that a pickled loop can be nested in a new one.
    return intern(INDEX, (), uuid.uuid4().hex)


def sum_over(count: Operand, term: Callable[[Expr], Operand]) -> Expr:
    """Return term(0) + ... + term(count - 1). The count may differ by row, and is not differentiated.

    A count that is NaN or not positive gives 0. The caller keeps it finite and modest.
    """
    index = new_index()
    return SUM(term(index), index, count)


def log_sum_over(count: Operand, log_term: Callable[[Expr], Operand]) -> Expr:
    """Return the log of the sum of exp(log_term(j)) for j below `count`, without overflow or underflow."""
    index = new_index()
    body = as_expr(log_term(index))
    peak = LARGEST(body, index, count)
    shift = where(abs(peak) < math.inf, peak, 0)
    return shift + log(SUM(exp(body - shift), index, count))
