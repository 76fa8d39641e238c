"""The worked problems that `thetahat example` runs.

Each is a function that prints its account and returns its results by name. Nothing heavy is imported here,
since the command line's help lists them.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plottable(Protocol):
    def plot(self) -> "Figure": ...


# A heading, the module, and what each of its examples shows.
_GROUPS = [
    (
        "pseudo likelihood",
        "pseudo",
        {
            "signal-plus-noise": "a plug-in estimate, with corrected and naive standard errors",
            "efficiency-map": "where the pseudo MLE loses to the MLE, and gains on moments",
        },
    ),
    (
        "maximum likelihood",
        "classic",
        {
            "geometric": "counts of trials, where the MLE is 1 / mean",
            "truncated-poisson": "counts with no zeros, and with the last class pooled",
            "bivariate-normal": "a correlation, which must stay inside (-1, 1)",
            "cauchy": "a location for which the sample mean is useless",
            "janka": "a normal regression, also from a poor start",
            "zorn": "logistic regression as the noise shrinks",
        },
    ),
    (
        "when a fit goes wrong",
        "troubles",
        {
            "separation": "Zorn's design with no MLE, and Firth's remedy",
            "cauchy-maxima": "a likelihood with several maxima",
            "geometric-trap": "counting failures where the data count trials",
            "heywood": "a factor model with a variance of 0",
            "mixture-spike": "a likelihood that goes to infinity",
        },
    ),
    (
        "Monte Carlo studies",
        "studies",
        {
            "cauchy-study": "the sample mean against the MLE",
            "zorn-study": "the share of samples with no MLE as the noise shrinks",
            "signal-plus-noise-study": "three estimators beside their asymptotic variances",
        },
    ),
]
_MODULES = {name: module for _, module, examples in _GROUPS for name in examples}
NAMES = tuple(_MODULES)


def listing() -> str:
    width = max(map(len, NAMES))
    return "\n\n".join(
        "\n".join([f"{heading}:", *(f"  {name:{width}}  {shows}" for name, shows in examples.items())])
        for heading, _, examples in _GROUPS
    )


def find(name: str) -> Callable[..., Mapping[str, Plottable]]:
    module = import_module(f"thetahat.examples.{_MODULES[name]}")
    example: Callable[..., Mapping[str, Plottable]] = getattr(module, name.replace("-", "_"))
    return example
