"""The smooth operations in mpmath, as the truth for values and derivatives."""

import mpmath as mp

from thetahat.graph import ops


def _stirling(order, x):
    if order == 0:
        return mp.loggamma(x) - (x - mp.mpf(0.5)) * mp.log(x) + x - mp.log(2 * mp.pi) / 2
    if order == 1:
        return mp.psi(0, x) - mp.log(x) + 1 / (2 * x)
    leading = mp.factorial(order - 2) / x ** (order - 1) + mp.factorial(order - 1) / (2 * x**order)
    return mp.psi(order - 1, x) - (-1) ** order * leading


# name: (the graph's function, mpmath's)
UNARY = {
    name: (getattr(ops, name), exact)
    for name, exact in {
        **{name: getattr(mp, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "erf")},
        **{name: getattr(mp, name) for name in ("sin", "cos", "tan", "atan", "tanh")},
        "negative": lambda x: -x,
        "absolute": abs,
        "log1pmx": lambda x: mp.log1p(x) - x,
        "log1mexp": lambda x: mp.log(-mp.expm1(x)) if mp.re(x) > -1 else mp.log1p(-mp.exp(x)),
        "logistic": lambda x: 1 / (1 + mp.exp(-x)),
        "log_logistic": lambda x: -mp.log1p(mp.exp(-x)),
        "lgamma": lambda x: mp.re(mp.loggamma(x)),
        "normcdf": mp.ncdf,
        "log_normcdf": lambda z: mp.log(mp.ncdf(z)) if z < 0 else mp.log1p(-mp.ncdf(-z)),
        "inverse_mills": lambda z: mp.npdf(z) / mp.ncdf(z),
        "norminv": lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1),
    }.items()
}
for k in range(5):
    UNARY[f"polygamma{k}"] = (lambda x, k=k: ops.polygamma(k, x), lambda x, k=k: mp.psi(k, x))
for k in range(4):
    UNARY[f"stirling{k}"] = (lambda x, k=k: ops.stirling(k, x), lambda x, k=k: _stirling(k, x))

BINARY = {
    "add": (ops.add, lambda a, b: a + b),
    "subtract": (ops.subtract, lambda a, b: a - b),
    "multiply": (ops.multiply, lambda a, b: a * b),
    "divide": (ops.divide, lambda a, b: a / b),
    "times": (ops.times, lambda a, b: a * b),
    "power": (ops.power, lambda a, b: a**b),
    "minimum": (ops.minimum, min),
    "maximum": (ops.maximum, max),
    "logaddexp": (ops.logaddexp, lambda a, b: mp.log(mp.exp(a) + mp.exp(b))),
}
