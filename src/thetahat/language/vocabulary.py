"""The operators and functions of model text, and advice for the names that other languages use."""

import math
from collections.abc import Callable

from thetahat.graph import Expr, ops

OPERATORS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "+": ops.add,
    "-": ops.subtract,
    "*": ops.multiply,
    "/": ops.divide,
    "//": lambda a, b: ops.floor(a / b),
    "%": lambda a, b: a - b * ops.floor(a / b),
    "**": ops.power,
    "^": ops.power,
    "<": ops.less,
    "<=": ops.less_equal,
    ">": lambda a, b: b < a,
    ">=": lambda a, b: b <= a,
    "==": ops.equal,
    "!=": ops.not_equal,
    "and": ops.both,
    "or": ops.either,
}

_UNARY = "exp log log1p expm1 sqrt sin cos tan atan tanh logistic logit lgamma erf floor"
_NORMAL = "normpdf normcdf log_normcdf norminv"
# Each function with the names of its arguments.
FUNCTIONS: dict[str, tuple[Callable[..., Expr], tuple[str, ...]]] = {
    **{name: (getattr(ops, name), ("x",)) for name in f"{_UNARY} {_NORMAL}".split()},
    **{name: (getattr(ops, name), ("a", "b")) for name in ("logaddexp", "minimum", "maximum")},
    "abs": (ops.absolute, ("x",)),
    "log2": (lambda x: ops.log(x) / math.log(2), ("x",)),
    "log10": (lambda x: ops.log(x) / math.log(10), ("x",)),
    "I": (lambda x: x, ("x",)),
    "where": (ops.where, ("cond", "a", "b")),
}

LAW_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "logpdf": lambda law, *x: law.logpdf(*x),
    "logcdf": lambda law, *x: law.logcdf(*x),
    "logsf": lambda law, *x: law.logsf(*x),
    "pdf": lambda law, *x: ops.exp(law.logpdf(*x)),
    "cdf": lambda law, *x: ops.exp(law.logcdf(*x)),
    "sf": lambda law, *x: ops.exp(law.logsf(*x)),
}

STATISTICS = ("mean", "var", "sd", "cov", "corr", "median", "quantile")
RESCALINGS = ("center", "scale", "standardize")  # give one column, so they can stand inside an expression
TRANSFORMS = ("bs", "cr", "cs", "cc", "poly", *RESCALINGS)

# Where each belongs, for when it stands elsewhere.
MISPLACED = {
    **dict.fromkeys(STATISTICS, "is a sample statistic, and belongs after `:=`, as in m := mean(x)"),
    "mean": "belongs after `:=`, as in m := mean(x), or is a whole side of mean(...) == 0",
    "ecdf": "must be the whole right side of `:=`, as in u := ecdf(x)",
    "linear": "cannot stand here. Define it first, as in eta = linear(x)",
    **dict.fromkeys(("C", "offset", *TRANSFORMS), "can only be a term of a formula in linear(...)"),
}

SPELLINGS = {
    "dnorm": "Normal(mean, sd), or normpdf(z) for the standard density",
    "dpois": "Poisson(mean)",
    "dbinom": "Binomial(n, p)",
    "dnbinom": "NegativeBinomial(mean=, size=)",
    "dexp": "Exponential(rate=)",
    "dgamma": "Gamma(shape, rate=)",
    "dlnorm": "LogNormal(meanlog, sdlog)",
    "dunif": "Uniform(low, high)",
    "dt": "StudentT(df, loc, scale)",
    "c": "a list as [a, b], or a factor as C(g)",
    "ns": "cr(x, df=4, constraints='center')",
    **dict.fromkeys(("N", "Gaussian"), "Normal(mean, sd)"),
    **dict.fromkeys(("pnorm", "Phi", "ndtr"), "normcdf(z)"),
    **dict.fromkeys(("qnorm", "ndtri"), "norminv(p)"),
    **dict.fromkeys(("T", "t", "Student"), "StudentT(df, loc, scale)"),
    **dict.fromkeys(("NB", "NegBin", "negbin", "nbinom"), "NegativeBinomial(mean=, size=)"),
    **dict.fromkeys(("factorial", "lfactorial"), "lgamma(x + 1) for the log of a factorial"),
    **dict.fromkeys(("choose", "lchoose", "comb", "lbeta", "betaln"), "its log with lgamma"),
    **dict.fromkeys(("plogis", "expit", "sigmoid", "inv_logit", "invlogit"), "logistic(x)"),
    **dict.fromkeys(("factor", "as.factor"), "C(g) in linear(...)"),
    **dict.fromkeys(("max", "pmax"), "maximum(a, b)"),
    **dict.fromkeys(("min", "pmin"), "minimum(a, b)"),
    "probit": "normcdf(eta) for a probit model's probability, or norminv(p) for its inverse",
    "cloglog": "1 - exp(-exp(eta)) for the probability",
    "gamma": "Gamma(shape, rate=) for the distribution, or lgamma(x) for the log of the function",
    "ZIP": "ZeroInflated(Poisson(mean), p_zero)",
    "Multinomial": "Categorical(logits=[0, e1, e2]), with a row for each outcome",
    "Surv": "time ~ Censored(D, right=event == 0)",
    "cbind": "successes ~ Binomial(trials, p)",
    "sum": "the term of one row: the sum over rows is implied",
    "qlogis": "logit(p)",
    "ifelse": "where(cond, a, b)",
    "gammaln": "lgamma(x)",
    "std": "sd(x)",
    "pow": "a ** b",
    "ln": "log(x)",
}
