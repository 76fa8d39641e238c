"""The one joint law that a model's likelihood stages define, if they define one."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from thetahat.distributions.copulas import Copula
from thetahat.errors import ModelError
from thetahat.graph import COLUMN, ONE, Expr, symbols_of
from thetahat.language.model import Law, Likelihood, Model, OpaqueLikelihood, Ranks, Term


def law_key(law: Law) -> Hashable:
    """Return what two statements of the same law for the same outcome have in common."""
    distribution = law.distribution
    return distribution.name, tuple(distribution.requirements()), distribution.support(), law.observed


def outcomes(term: Term) -> list[Expr]:
    assert term.law is not None
    return symbols_of(term.law.observed, COLUMN)


def margins_of(term: Term) -> list[Law]:
    """Return the laws whose distribution functions a copula observes, or nothing for any other term."""
    if term.law is None or not isinstance(term.law.distribution, Copula):
        return []
    univariate = [law for law in term.mentions if len(law.observed) == 1]
    found = {law.distribution.logcdf(*law.observed).symbols: law for law in univariate}
    margins = [found[side.symbols] for side in term.law.observed if side.symbols in found]
    return margins if len(margins) == len(term.law.observed) else []


def stated_terms(model: Model, purpose: str) -> list[Term]:
    """Return the `~` statements that no later one replaces, each after those whose outcomes it depends on."""
    kept: list[Term] = []
    for stage in model.stages:
        if isinstance(stage, Ranks):
            raise ModelError(f"{purpose} needs a law for each margin, and `{stage.source}` gives none.")
        terms = stage.terms if isinstance(stage, Likelihood) else ()
        if isinstance(stage, OpaqueLikelihood) or any(term.law is None for term in terms):
            raise ModelError(
                f"{purpose} needs to know which law each outcome follows, and `{stage.source}` is a "
                "hand-written likelihood. State it with `~`."
            )
        kept = [old for old in kept if not any(_replaces(new, old) for new in terms)] + list(terms)
    if not kept:
        raise ModelError(f"{purpose} needs a law for the data, and the model has no `~` statement.")

    def waits_for(term: Term) -> list[Term]:
        inputs = (term.loglik.symbols | term.condition.symbols).difference(outcomes(term))
        return [other for other in kept if not inputs.isdisjoint(outcomes(other))]

    try:
        return list(TopologicalSorter({term: waits_for(term) for term in kept}).static_order())
    except CycleError as error:
        sources = " and ".join(f"`{term.source}`" for term in error.args[1][1:])
        raise ModelError(f"{purpose} needs one joint law, but {sources} depend on each other.") from None


def _replaces(new: Term, old: Term) -> bool:
    covers = new.condition in (ONE, old.condition) and set(outcomes(old)) <= set(outcomes(new))
    # A copula multiplies the margins that it is built on.
    return covers and not (old.law is not None and law_key(old.law) in map(law_key, margins_of(new)))


def joint_model(model: Model, terms: Sequence[Term]) -> Model:
    """Return the model with one likelihood stage of these terms, over the parameters that they hold."""
    used = frozenset[Expr]().union(*(term.loglik.symbols for term in terms))
    parameters = tuple(symbol for symbol in model.parameters if symbol in used)
    source = "\n".join(term.source for term in terms)
    stage = Likelihood(parameters=parameters, source=source, terms=tuple(terms))
    constraints = tuple(constraint for constraint in model.constraints if constraint.slack.symbols <= used)
    return replace(model, stages=(stage,), text=(source,), constraints=constraints, given=())
