"""Distributions: a small class for each family, and combinators that build laws from laws."""

from thetahat.distributions.arguments import argument
from thetahat.distributions.base import Distribution
from thetahat.distributions.bounded import Beta, Uniform, VonMises
from thetahat.distributions.censoring import Censored, Interval
from thetahat.distributions.classes import Categorical, OrderedLogit, OrderedProbit
from thetahat.distributions.convolution import Sum
from thetahat.distributions.copulas import (
    ClaytonCopula,
    FrankCopula,
    GaussianCopula,
    GumbelCopula,
    StudentTCopula,
)
from thetahat.distributions.counts import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    Geometric,
    NegativeBinomial,
    Poisson,
)
from thetahat.distributions.extremes import GEV, GPD, Gumbel, Pareto
from thetahat.distributions.family import Family
from thetahat.distributions.location import Cauchy, Laplace, Logistic, Normal, SkewNormal, StudentT
from thetahat.distributions.mixtures import Hurdle, Mixture, ZeroInflated
from thetahat.distributions.multivariate import BivariateNormal, MultivariateNormal
from thetahat.distributions.positive import (
    Exponential,
    Gamma,
    Gompertz,
    InverseGaussian,
    LogLogistic,
    LogNormal,
    Weibull,
)
from thetahat.distributions.registry import lookup, names, register, version
from thetahat.distributions.special import binormcdf
from thetahat.distributions.truncation import Shifted, Truncated

__all__ = [
    "GEV",
    "GPD",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "BivariateNormal",
    "Categorical",
    "Cauchy",
    "Censored",
    "ClaytonCopula",
    "Distribution",
    "Exponential",
    "Family",
    "FrankCopula",
    "Gamma",
    "GaussianCopula",
    "Geometric",
    "Gompertz",
    "Gumbel",
    "GumbelCopula",
    "Hurdle",
    "Interval",
    "InverseGaussian",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "Mixture",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OrderedLogit",
    "OrderedProbit",
    "Pareto",
    "Poisson",
    "Shifted",
    "SkewNormal",
    "StudentT",
    "StudentTCopula",
    "Sum",
    "Truncated",
    "Uniform",
    "VonMises",
    "Weibull",
    "ZeroInflated",
    "argument",
    "binormcdf",
    "lookup",
    "names",
    "register",
    "version",
]
