"""Parameter values that users supply by name, checked against their model."""

import math
import numbers
from collections.abc import Iterable, Mapping

from thetahat.errors import ModelError
from thetahat.estimation.stages.demands import limits_of
from thetahat.graph import Expr, evaluate
from thetahat.language.model import Model
from thetahat.messages import listing, suggestion


def by_symbol(option: str, given: object, model: Model) -> dict[Expr, float]:
    """Return a mapping by name as one by parameter. A vector's name takes a sequence for its entries."""
    if not hasattr(given, "items"):
        raise ModelError(f"{option}= takes values by name, such as {{'b': 0}}, not a {type(given).__name__}.")
    symbols = {symbol.name: symbol for symbol in model.parameters}
    found = {}
    for key, value in given.items():
        pairs = [(key, value)]
        if entries := [name for name in symbols if key not in symbols and name.startswith(f"{key}[")]:
            if not hasattr(value, "__len__") or len(value) != len(entries):
                raise ModelError(f"{option}= needs {len(entries)} numbers for the vector {key!r}.")
            pairs = list(zip(entries, value))
        for name, number in pairs:
            if name not in symbols:
                near = suggestion(str(name), symbols) or f" Its parameters are {listing(list(symbols))}."
                raise ModelError(f"{option}= names {name!r}, which is no parameter of the model.{near}")
            if not isinstance(number, numbers.Real) or not math.isfinite(number):
                raise ModelError(f"{option}= needs a finite number for {name!r}, not {number!r}.")
            found[symbols[name]] = float(number)
    return found


def check_truth(truth: Mapping[Expr, float], needed: Iterable[Expr], model: Model) -> None:
    """Refuse `params=` unless it gives every `needed` parameter, each within its range."""
    if absent := [symbol.name for symbol in needed if symbol not in truth]:
        raise ModelError(f"params= has no value for {listing(absent)}. Covariates belong in data=.")
    check_ranges("params", truth, model)


def check_ranges(option: str, values: Mapping[Expr, float], model: Model) -> None:
    for stage in model.stages:
        for limit in limits_of(stage, model.constraints):
            if limit.holds.symbols <= values.keys() and not evaluate([limit.holds], values)[0]:
                shown = " and ".join(f"{s.name} = {v:g}" for s, v in values.items() if s in limit.parameters)
                raise ModelError(f"{option}= gives {shown}, but {limit.needs}.")
