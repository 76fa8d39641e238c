"""Maximum likelihood and pseudo maximum likelihood, with no start values.

Each distribution of model text is here too, for use in model functions: `th.Normal(m, s).logpdf(y)`.
"""

from typing import Any

from thetahat import distributions as _distributions
from thetahat.api.comparison import compare, fit_distributions
from thetahat.api.efficiency import efficiency_map
from thetahat.api.fit import Fit
from thetahat.api.fitting import fit
from thetahat.api.plugin import Estimate
from thetahat.api.simulation import simulate, study
from thetahat.data import read
from thetahat.distributions import Family, argument
from thetahat.errors import DataError, FitWarning, ModelError
from thetahat.graph import ops as math  # noqa: F401  Left out of __all__, where it would hide the standard one.
from thetahat.kernels import set_threads
from thetahat.language.annotations import Between, Correlation, Positive, Statistic, Unit, Vector
from thetahat.language.public_laws import public_law as _public_law
from thetahat.simulation.efficiency import efficiency

__version__ = "0.1.0"
__all__ = [
    "Between", "Correlation", "DataError", "Estimate", "Family", "Fit", "FitWarning", "ModelError", "Positive",
    "Statistic", "Unit", "Vector", "argument", "compare", "efficiency", "efficiency_map", "fit",
    "fit_distributions", "read", "set_threads", "simulate", "study",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if (law := _distributions.lookup(name)) is None:
        raise AttributeError(f"module 'thetahat' has no attribute {name!r}")
    return _public_law(law)


def __dir__() -> list[str]:
    return sorted([*__all__, *_distributions.names(), "math"])
