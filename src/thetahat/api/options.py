"""The options of a fit, checked against its model."""

import numbers
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from thetahat.errors import ModelError
from thetahat.estimation.run import Plugin, Settings
from thetahat.estimation.stages.supplied import by_symbol, check_ranges
from thetahat.graph import Expr
from thetahat.language.model import Equations, Likelihood, Model, Moment, OpaqueStatistic, Ranks
from thetahat.messages import listing, suggestion

_Choice = TypeVar("_Choice", bound=str)


def one_of(option: str, value: object, choices: tuple[_Choice, ...]) -> _Choice:
    for choice in choices:
        if isinstance(value, str) and value == choice:
            return choice
    near = suggestion(value, choices) if isinstance(value, str) else ""
    raise ModelError(f"{option}= takes {' or '.join(map(repr, choices))}, not {value!r}.{near}")


def read_count(option: str, value: object, least: int, most: int) -> int:
    """A whole float, such as 1e4, counts too."""
    real = float(value) if isinstance(value, numbers.Real) and not isinstance(value, bool) else np.nan
    if real.is_integer() and least <= real <= most:
        return int(real)
    shown = repr(value) if np.isscalar(value) else f"a {type(value).__name__}"
    raise ModelError(f"{option}= takes a whole number from {least} to {most:,}, not {shown}.")


def read_share(option: str, value: object) -> float:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise ModelError(f"{option}= takes a number between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def read_seed(seed: object) -> int:
    if seed is None:
        return 0
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise ModelError(f"seed= takes a whole number of at least 0, not {seed!r}.")
    return int(seed)


def read_settings(
    model: Model, *, start: object, fixed: object, penalty: object, plugin: Plugin | None, seed: object
) -> Settings:
    if isinstance(model.stages[-1], Ranks):
        raise ModelError(
            f"`{model.stages[-1].source}` estimates nothing. Follow it with a stage that uses it."
        )
    held = {} if fixed is None else by_symbol("fixed", fixed, model)
    starts = {} if start is None else by_symbol("start", start, model)
    if held or starts:
        _check_roles(model, held, starts)
        check_ranges("fixed", held, model)
        check_ranges("start", held | starts, model)
    if penalty is not None:
        one_of("penalty", penalty, ("firth",))
        if len(model.stages) > 1 or not isinstance(model.stages[0], Likelihood):
            raise ModelError(
                "Firth's penalty removes the bias of one likelihood, so it takes no other stages."
            )
    return Settings(held, starts, plugin, penalty is not None, read_seed(seed))


def _check_roles(model: Model, held: Mapping[Expr, float], starts: Mapping[Expr, float]) -> None:
    for symbol in model.given:
        if symbol in held or symbol in starts:
            raise ModelError(f"{symbol.name!r} comes from the plug-in, so it takes no fixed or start value.")
    if both := [symbol.name for symbol in held if symbol in starts]:
        raise ModelError(f"fixed= and start= both name {listing(both)}. A fixed parameter needs no start.")
    for stage in model.stages:
        started = [symbol.name for symbol in stage.parameters if symbol in starts]
        if started and isinstance(stage, Moment | OpaqueStatistic):
            raise ModelError(f"`{stage.source}` is computed directly, so {listing(started)} takes no start.")
        known = [symbol.name for symbol in stage.parameters if symbol in held]
        if isinstance(stage, Equations) and 0 < len(known) < len(stage.parameters):
            raise ModelError(
                f"Fixing {listing(known)} leaves more equations than unknowns. Write the value into the "
                "model, and remove an equation."
            )
