"""Columns that a stage reads though no law covers them, which draws and expectations hold fixed."""

from collections.abc import Iterable

from thetahat.errors import ModelError
from thetahat.estimation.run import Run
from thetahat.estimation.stages.sequence import symbols_in
from thetahat.graph import Expr
from thetahat.inference.joint import outcomes, stated_terms
from thetahat.language.model import Likelihood, Model
from thetahat.language.needs import inputs_of
from thetahat.messages import listing


def names_in(model: Model, symbols: Iterable[Expr]) -> set[str]:
    """Return the table's columns from which some symbols are made."""
    return {model.sources[symbol].name for symbol in inputs_of(model, symbols) if symbol in model.sources}


def require_varying_stages(run: Run, purpose: str, advice: str = "") -> None:
    """Refuse a fit with a stage that would give the same estimate in every sample from its laws."""
    model = run.model
    drawn = names_in(model, [symbol for term in stated_terms(model, purpose) for symbol in outcomes(term)])
    for step in run.random_steps:
        if (names := names_in(model, symbols_in(step.task.stage))) and names.isdisjoint(drawn):
            raise ModelError(
                f"{purpose} needs a law for the columns in `{step.task.stage.source}`. The model gives none, "
                f"so that estimate would never vary. {advice}".rstrip()
            )


def lawless_notes(model: Model) -> list[str]:
    """Return a note on the columns that only statistics or equations read, if there are any."""
    read = {stage: names_in(model, symbols_in(stage)) for stage in model.stages}
    stated = [names for stage, names in read.items() if isinstance(stage, Likelihood)]
    if not (lawless := sorted(set[str]().union(*read.values()).difference(*stated))):
        return []
    return [
        f"No `~` statement mentions {listing(lawless)}, so those values are held fixed, and what the model "
        "describes is taken to be independent of them. That is wrong if they are outcomes."
    ]
