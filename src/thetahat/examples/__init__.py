"""The worked problems that `thetahat example` runs.

Each is a function that prints its account and returns its results by name.
"""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from thetahat.examples import classic, pseudo, studies, troubles
from thetahat.examples.printing import Plottable

Example: TypeAlias = Callable[..., Mapping[str, Plottable]]

# By heading, what each example shows.
_GROUPS: dict[str, dict[Example, str]] = {
    "pseudo likelihood": {
        pseudo.signal_plus_noise: "a plug-in estimate, with corrected and naive standard errors",
        pseudo.efficiency_map: "where the pseudo MLE loses to the MLE, and gains on moments",
    },
    "maximum likelihood": {
        classic.geometric: "counts of trials, where the MLE is 1 / mean",
        classic.truncated_poisson: "counts with no zeros, and with the last class pooled",
        classic.bivariate_normal: "a correlation, which must stay inside (-1, 1)",
        classic.cauchy: "a location for which the sample mean is useless",
        classic.janka: "a normal regression, also from a poor start",
        classic.zorn: "logistic regression as the noise shrinks",
    },
    "when a fit goes wrong": {
        troubles.separation: "Zorn's design with no MLE, and Firth's remedy",
        troubles.cauchy_maxima: "a likelihood with several maxima",
        troubles.geometric_trap: "counting failures where the data count trials",
        troubles.heywood: "a factor model with a variance of 0",
        troubles.mixture_spike: "a likelihood that goes to infinity",
    },
    "Monte Carlo studies": {
        studies.cauchy_study: "the sample mean against the MLE",
        studies.zorn_study: "the share of samples with no MLE as the noise shrinks",
        studies.signal_plus_noise_study: "three estimators beside their asymptotic variances",
    },
}


def _name(example: Example) -> str:
    return example.__name__.replace("_", "-")


EXAMPLES = {_name(example): example for group in _GROUPS.values() for example in group}


def listing() -> str:
    width = max(map(len, EXAMPLES))
    return "\n\n".join(
        "\n".join(
            [f"{heading}:", *(f"  {_name(example):{width}}  {shows}" for example, shows in group.items())]
        )
        for heading, group in _GROUPS.items()
    )
