"""Maximum likelihood and pseudo maximum likelihood, with no start values.

Names are imported when first used, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thetahat.api.comparison import compare as compare
    from thetahat.api.comparison import fit_distributions as fit_distributions
    from thetahat.api.fit import Fit as Fit
    from thetahat.api.fitting import fit as fit
    from thetahat.api.plugin import Estimate as Estimate
    from thetahat.api.simulation import simulate as simulate
    from thetahat.api.simulation import study as study
    from thetahat.data import read as read
    from thetahat.distributions import Family as Family
    from thetahat.distributions import argument as argument
    from thetahat.errors import DataError as DataError
    from thetahat.errors import FitWarning as FitWarning
    from thetahat.errors import ModelError as ModelError
    from thetahat.kernels import set_threads as set_threads
    from thetahat.language.annotations import Between as Between
    from thetahat.language.annotations import Correlation as Correlation
    from thetahat.language.annotations import Positive as Positive
    from thetahat.language.annotations import Statistic as Statistic
    from thetahat.language.annotations import Unit as Unit
    from thetahat.language.annotations import Vector as Vector
    from thetahat.simulation.efficiency import efficiency as efficiency
    from thetahat.simulation.efficiency import efficiency_map as efficiency_map

_NAMES_BY_MODULE = {
    "api.comparison": ["compare", "fit_distributions"],
    "api.fit": ["Fit"],
    "api.fitting": ["fit"],
    "api.plugin": ["Estimate"],
    "api.simulation": ["simulate", "study"],
    "data": ["read"],
    "distributions": ["Family", "argument"],
    "errors": ["DataError", "FitWarning", "ModelError"],
    "kernels": ["set_threads"],
    "language.annotations": ["Between", "Correlation", "Positive", "Statistic", "Unit", "Vector"],
    "simulation.efficiency": ["efficiency", "efficiency_map"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def _laws() -> dict[str, Any]:
    distributions = import_module("thetahat.distributions")
    return {
        name: getattr(distributions, name) for name in distributions.names() if name in distributions.__all__
    }


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        value = getattr(import_module(f"thetahat.{_MODULES[name]}"), name)
    elif name == "math":
        value = import_module("thetahat.graph.ops")
    elif name == "__version__":
        value = import_module("importlib.metadata").version("thetahat")
    elif name == "__all__":
        value = sorted([*_MODULES, *_laws()])  # not `math`, which would hide the standard library's
    elif name[:1].isupper() and name in _laws():
        value = import_module("thetahat.language.public_laws").public_law(_laws()[name])
    else:
        raise AttributeError(f"module 'thetahat' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES, *_laws(), "math"})
