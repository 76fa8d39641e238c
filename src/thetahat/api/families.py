"""The families that `fit_distributions` tries, as model text."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import ModelError
from thetahat.messages import listing, suggestion


def _by_name(*laws: str) -> dict[str, str]:
    return {law.partition("(")[0]: law for law in laws}


_CONTINUOUS = _by_name(
    "Normal(mean, sd)",
    "StudentT(df, loc, scale)",
    "Cauchy(loc, scale)",
    "Logistic(loc, scale)",
    "Laplace(loc, scale)",
    "SkewNormal(loc, scale, shape)",
    "Gumbel(loc, scale)",
    "GEV(loc, scale, shape)",
    "Uniform(low, high)",
    "Exponential(rate=rate)",
    "Gamma(shape, rate=rate)",
    "Weibull(shape, scale)",
    "LogNormal(meanlog, sdlog)",
    "LogLogistic(shape, scale)",
    "InverseGaussian(mean, shape)",
    "Gompertz(shape, rate)",
    "Pareto(shape, scale)",
    "GPD(0, scale, shape)",
    "Beta(a, b)",
)
# Their tails are integrals, whose derivatives make a censored fit a hundred times as dear.
SLOW_IF_CENSORED = ("StudentT", "SkewNormal")
_COUNTS = _by_name(
    "Bernoulli(p)", "Poisson(mean)", "NegativeBinomial(mean=mean, size=size)", "Geometric(p, start=0)"
)
_WITH_ZEROS = {
    f"ZeroInflated{name}": f"ZeroInflated({_COUNTS[name]}, p_zero)"
    for name in ("Poisson", "NegativeBinomial")
}
_WITHOUT_ZEROS = {
    f"ZeroTruncated{name}": f"Truncated({_COUNTS[name]}, low=1)"
    for name in ("Poisson", "NegativeBinomial", "Geometric")
}
_KNOWN = _CONTINUOUS | _COUNTS | _WITH_ZEROS | _WITHOUT_ZEROS | _by_name("VonMises(loc, kappa)")


def choose_families(
    families: str | Sequence[str] | None, x: Array, columns: Collection[str]
) -> dict[str, str]:
    """Return each family's law by its name, with parameters that are none of the `columns`."""
    present = x[~np.isnan(x)]
    if families is None:
        families = "counts" if ((present >= 0) & (present == np.floor(present))).all() else "continuous"
    names = [families] if isinstance(families, str) else list(families)
    if names == ["counts"]:
        names = [*_COUNTS, *(_WITHOUT_ZEROS if present.all() else _WITH_ZEROS)]
    elif names == ["continuous"]:
        names = list(_CONTINUOUS)
    if not names:
        raise ModelError("families= is empty, so there is nothing to fit.")
    for name in names:
        if not isinstance(name, str) or (name not in _KNOWN and "(" not in name):
            hint = suggestion(str(name), _KNOWN) or f" The named ones are {listing(list(_KNOWN))}."
            raise ModelError(
                f'families= takes "counts", "continuous", or a list of names and of laws such as '
                f'"Binomial(10, p)", but not {name!r}.{hint}'
            )
    taken = {name.casefold() for name in columns}

    def unclashed(word: re.Match[str]) -> str:
        return f"{word[0]}_" if word[0] in taken else word[0]

    return {
        name: re.sub(r"\b[a-z_]+\b(?!=)", unclashed, _KNOWN[name]) if name in _KNOWN else name
        for name in names
    }
