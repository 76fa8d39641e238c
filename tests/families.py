"""The laws that tests run over: model text with true parameters, each with an independent reference."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

from thetahat import distributions
from thetahat.graph import ops, parameter


@dataclass(frozen=True)
class Case:
    """`reference()` gives an object with SciPy's logpdf or logpmf, and its cdf and sf."""

    text: str
    truth: dict[str, float]
    reference: Callable = field(repr=False)

    @property
    def law(self):
        return build(self.text)

    @property
    def values(self):
        return {parameter(name): value for name, value in self.truth.items()}


def build(text, **symbols):
    """Return the law that a test's own text names; unknown names are parameters."""
    tree = ast.parse(text, mode="eval")
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    scope = {
        name: distributions.lookup(name)
        or (getattr(ops, name) if len(name) > 2 and name in _OPS else parameter(name))
        for name in names
    }
    return eval(compile(tree, "<law>", "eval"), scope | symbols)


_OPS = ("exp", "log", "logistic", "normcdf", "sqrt")


class Cut:
    """A SciPy law given low <= X <= high."""

    def __init__(self, law, low=-math.inf, high=math.inf):
        self.law, self.discrete = law, hasattr(law, "logpmf")
        self.low, self.high = low - self.discrete, high
        self.mass = self._between(self.low, high)
        setattr(self, "logpmf" if self.discrete else "logpdf", self._log_density)

    def _between(self, a, b):
        a, b = (np.clip(end, self.low, self.high) for end in (a, b))
        return np.where(
            self.law.cdf(b) < 0.5, self.law.cdf(b) - self.law.cdf(a), self.law.sf(a) - self.law.sf(b)
        )

    def _log_density(self, y):
        inside = (y >= self.low + self.discrete) & (y <= self.high)
        return np.where(inside, log_density(self.law, y) - np.log(self.mass), -np.inf)

    def cdf(self, y):
        return self._between(self.low, y) / self.mass

    def sf(self, y):
        return self._between(y, self.high) / self.mass


class Blend:
    """A mixture of SciPy laws."""

    def __init__(self, laws, weights):
        self.pairs = list(zip(weights, laws))
        setattr(self, "logpmf" if hasattr(laws[0], "logpmf") else "logpdf", self._log_density)

    def _log_density(self, y):
        return special.logsumexp([np.log(w) + log_density(law, y) for w, law in self.pairs], axis=0)

    def cdf(self, y):
        return sum(w * law.cdf(y) for w, law in self.pairs)

    def sf(self, y):
        return sum(w * law.sf(y) for w, law in self.pairs)


def log_density(reference, y):
    return reference.logpmf(y) if hasattr(reference, "logpmf") else reference.logpdf(y)


def _table(shares):
    return stats.rv_discrete(values=(range(len(shares)), shares))()


def _ordered(link, eta, cuts):
    return _table(np.diff([0, *link(np.array(cuts) - eta), 1]))


def _zeros(law, p):
    return Blend([_table([1.0]), law], [p, 1 - p])


class _Circular:
    """SciPy's von Mises law, with its tails counted from -π."""

    def __init__(self, loc, kappa):
        self.law = stats.vonmises(kappa, loc)
        self.logpdf = self.law.logpdf

    def cdf(self, y):
        return self.law.cdf(y) - self.law.cdf(-math.pi)

    def sf(self, y):
        return self.law.cdf(math.pi) - self.law.cdf(y)


FAMILIES = [
    Case("Normal(m, s)", {"m": 1.5, "s": 2}, lambda: stats.norm(1.5, 2)),
    Case("Normal(m, var=v)", {"m": -3, "v": 0.25}, lambda: stats.norm(-3, 0.5)),
    Case("LogNormal(m, s)", {"m": 0.5, "s": 0.8}, lambda: stats.lognorm(0.8, scale=math.exp(0.5))),
    Case("Exponential(rate=r)", {"r": 2.5}, lambda: stats.expon(scale=0.4)),
    Case("Exponential(scale=s)", {"s": 3}, lambda: stats.expon(scale=3)),
    Case("Gamma(a, rate=r)", {"a": 2.5, "r": 0.5}, lambda: stats.gamma(2.5, scale=2)),
    Case("Gamma(a, scale=s)", {"a": 0.6, "s": 3}, lambda: stats.gamma(0.6, scale=3)),
    Case("Gamma(a, mean=m)", {"a": 40, "m": 8}, lambda: stats.gamma(40, scale=0.2)),
    Case("Weibull(k, s)", {"k": 1.7, "s": 3}, lambda: stats.weibull_min(1.7, scale=3)),
    Case("Beta(a, b)", {"a": 2, "b": 5}, lambda: stats.beta(2, 5)),
    Case("Beta(mean=m, precision=k)", {"m": 0.3, "k": 3}, lambda: stats.beta(0.9, 2.1)),
    Case("Cauchy(m, s)", {"m": 1, "s": 2}, lambda: stats.cauchy(1, 2)),
    Case("StudentT(df, m, s)", {"df": 4, "m": 1, "s": 2}, lambda: stats.t(4, 1, 2)),
    Case("Logistic(m, s)", {"m": -1, "s": 0.7}, lambda: stats.logistic(-1, 0.7)),
    Case("LogLogistic(k, s)", {"k": 3, "s": 2}, lambda: stats.fisk(3, scale=2)),
    Case("Laplace(m, s)", {"m": 2, "s": 1.5}, lambda: stats.laplace(2, 1.5)),
    Case("Gumbel(m, s)", {"m": 2, "s": 1.5}, lambda: stats.gumbel_r(2, 1.5)),
    Case("GEV(m, s, xi)", {"m": 2, "s": 1.5, "xi": 0.2}, lambda: stats.genextreme(-0.2, 2, 1.5)),
    Case("GEV(m, s, xi)", {"m": 2, "s": 1.5, "xi": -0.25}, lambda: stats.genextreme(0.25, 2, 1.5)),
    Case("GPD(1, s, xi)", {"s": 2, "xi": 0.3}, lambda: stats.genpareto(0.3, 1, 2)),
    Case("GPD(m, s, xi)", {"m": 1, "s": 2, "xi": -0.2}, lambda: stats.genpareto(-0.2, 1, 2)),
    Case("Pareto(a, s)", {"a": 3.5, "s": 2}, lambda: stats.pareto(3.5, scale=2)),
    Case("InverseGaussian(m, k)", {"m": 2, "k": 5}, lambda: stats.invgauss(0.4, scale=5)),
    Case("SkewNormal(m, s, a)", {"m": 1, "s": 2, "a": 3}, lambda: stats.skewnorm(3, 1, 2)),
    Case("VonMises(m, k)", {"m": 1, "k": 2}, lambda: _Circular(1, 2)),
    Case("Gompertz(a, r)", {"a": 0.5, "r": 0.1}, lambda: stats.gompertz(0.2, scale=2)),
    Case("Uniform(a, b)", {"a": -1, "b": 3}, lambda: stats.uniform(-1, 4)),
    Case("Bernoulli(p)", {"p": 0.3}, lambda: stats.bernoulli(0.3)),
    Case("Bernoulli(normcdf(b))", {"b": 0.4}, lambda: stats.bernoulli(special.ndtr(0.4))),
    Case("Binomial(12, p)", {"p": 0.3}, lambda: stats.binom(12, 0.3)),
    Case("Poisson(m)", {"m": 3.5}, lambda: stats.poisson(3.5)),
    Case("Poisson(exp(b))", {"b": 5.5}, lambda: stats.poisson(math.exp(5.5))),
    Case("Geometric(p)", {"p": 0.3}, lambda: stats.geom(0.3)),
    Case("Geometric(p, start=0)", {"p": 0.6}, lambda: stats.geom(0.6, loc=-1)),
    Case("NegativeBinomial(mean=m, size=k)", {"m": 6, "k": 2}, lambda: stats.nbinom(2, 0.25)),
    Case("BetaBinomial(10, a, b)", {"a": 2, "b": 3}, lambda: stats.betabinom(10, 2, 3)),
    Case("Categorical(logits=[0, a, b])", {"a": 0.5, "b": -1}, lambda: _table(special.softmax([0, 0.5, -1]))),
    Case(
        "OrderedLogit(0.3, [a, b, c])",
        {"a": -1, "b": 0.2, "c": 2},
        lambda: _ordered(special.expit, 0.3, [-1, 0.2, 2]),
    ),
    Case("OrderedProbit(m, [0, c])", {"m": 0.4, "c": 1.2}, lambda: _ordered(special.ndtr, 0.4, [0, 1.2])),
]

NESTINGS = [
    Case("Truncated(Normal(m, s), low=0, high=4)", {"m": 1, "s": 1.5}, lambda: Cut(stats.norm(1, 1.5), 0, 4)),
    Case("Truncated(Gamma(a, rate=r), low=2)", {"a": 4, "r": 1}, lambda: Cut(stats.gamma(4), 2)),
    Case("Truncated(StudentT(5, m, s), high=1)", {"m": 0, "s": 1}, lambda: Cut(stats.t(5), high=1)),
    Case("Truncated(Poisson(m), low=1)", {"m": 0.8}, lambda: Cut(stats.poisson(0.8), 1)),
    Case("Truncated(Poisson(m), low=8)", {"m": 2}, lambda: Cut(stats.poisson(2), 8)),
    Case("Truncated(Binomial(20, p), low=3, high=9)", {"p": 0.3}, lambda: Cut(stats.binom(20, 0.3), 3, 9)),
    Case("Shifted(Weibull(k, s), t)", {"k": 3, "s": 2, "t": 10}, lambda: stats.weibull_min(3, 10, 2)),
    Case("Shifted(Exponential(rate=r), t)", {"r": 2, "t": -1}, lambda: stats.expon(-1, 0.5)),
    Case("Shifted(NegativeBinomial(mean=m, size=k), 5)", {"m": 6, "k": 2}, lambda: stats.nbinom(2, 0.25, 5)),
    Case(
        "Mixture([Normal(m1, s1), Normal(m2, s2)], [w, 1 - w])",
        {"m1": 0, "s1": 1, "m2": 6, "s2": 1.5, "w": 0.3},
        lambda: Blend([stats.norm(0, 1), stats.norm(6, 1.5)], [0.3, 0.7]),
    ),
    Case(
        "Mixture([Exponential(rate=r), Normal(m, s)], [0.4, 0.6])",
        {"r": 2, "m": 5, "s": 2},
        lambda: Blend([stats.expon(scale=0.5), stats.norm(5, 2)], [0.4, 0.6]),
    ),
    Case(
        "Mixture([Poisson(a), Poisson(b), Binomial(40, 0.8)], [u, v, 1 - u - v])",
        {"a": 1, "b": 10, "u": 0.3, "v": 0.5},
        lambda: Blend([stats.poisson(1), stats.poisson(10), stats.binom(40, 0.8)], [0.3, 0.5, 0.2]),
    ),
    Case(
        "Truncated(Mixture([Normal(m1, 1), Shifted(Exponential(rate=1), 4)], [w, 1 - w]), low=-1, high=6)",
        {"m1": 0, "w": 0.4},
        lambda: Cut(Blend([stats.norm(), stats.expon(4)], [0.4, 0.6]), -1, 6),
    ),
    Case("ZeroInflated(Poisson(m), p)", {"m": 3, "p": 0.25}, lambda: _zeros(stats.poisson(3), 0.25)),
    Case(
        "Hurdle(NegativeBinomial(mean=m, size=k), p)",
        {"m": 6, "k": 2, "p": 0.4},
        lambda: _zeros(Cut(stats.nbinom(2, 0.25), 1), 0.4),
    ),
    Case(
        "Truncated(ZeroInflated(Geometric(p, start=0), z), high=6)",
        {"p": 0.3, "z": 0.2},
        lambda: Cut(_zeros(stats.geom(0.3, loc=-1), 0.2), -math.inf, 6),
    ),
]

CASES = FAMILIES + NESTINGS
