"""Distributions: a small class for each family, and combinators that build laws from laws."""

from thetahat.distributions.arguments import argument
from thetahat.distributions.base import Distribution
from thetahat.distributions.counts import Bernoulli, Binomial, Poisson
from thetahat.distributions.family import Family
from thetahat.distributions.location import Normal
from thetahat.distributions.registry import lookup, names, register, version

__all__ = [
    "Bernoulli",
    "Binomial",
    "Distribution",
    "Family",
    "Normal",
    "Poisson",
    "argument",
    "lookup",
    "names",
    "register",
    "version",
]
