"""A true model with its parameters and covariates: the source of simulated samples."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from thetahat.data import Column, Table
from thetahat.data.memory import frame_table
from thetahat.errors import ModelError
from thetahat.estimation.stages.supplied import by_symbol, check_truth
from thetahat.graph import PARAMETER, Expr, symbols_of
from thetahat.inference.joint import joint_model, stated_terms
from thetahat.inference.lawless import names_in
from thetahat.language.binding import bind
from thetahat.language.model import Model
from thetahat.language.names import stages_of
from thetahat.language.needs import inputs_of
from thetahat.language.reading import read_model
from thetahat.language.sample import Sample
from thetahat.simulation.draws import derived_columns, drawn_columns, drawn_sample, recipes_of

_PILOT_CELLS, _MOST_PILOTS = 1 << 15, 256


@dataclass(frozen=True, eq=False)
class Design:
    """`model` is one likelihood, and `covariates` the columns that it does not draw."""

    model: Model
    truth: Mapping[Expr, float]
    covariates: Sample

    def draw(self, rng: np.random.Generator, replicates: int) -> Sample:
        return drawn_sample(self.model, self.covariates, self.truth, rng, replicates)

    def outcomes(self, drawn: Sample) -> dict[str, Column]:
        """Return the drawn columns by name. Classes keep all their levels, whether or not they occur."""
        return {
            name: Column(
                drawn.columns[symbol], levels := self.model.sources[symbol].levels, levels is not None
            )
            for name, symbol in drawn_columns(self.model).items()
        }

    def pilot(self, table: Table) -> Table:
        """Return `table` with one sample's outcomes, from which estimators learn the columns' kinds and levels.

        Of several samples it takes the most varied, so that a rare level is not missed.
        """
        count = int(np.clip(_PILOT_CELLS // table.size, 1, _MOST_PILOTS))
        drawn = self.draw(np.random.default_rng(0), count)
        variety = np.zeros(count)
        for outcome in self.outcomes(drawn).values():
            variety += (np.diff(np.sort(outcome.values)) > 0).sum(axis=-1)
        outcomes = self.outcomes(drawn.replicate(int(variety.argmax())))
        names = list(dict.fromkeys([*table.names, *outcomes]))
        return frame_table(names, lambda name: outcomes.get(name) or table.column(name), table.index())

    def columns_for(self, model: Model, covariates: Sample, drawn: Sample) -> Sample:
        """Return another model's sample, from its own `covariates` and the outcomes that were `drawn`."""
        columns = dict(covariates.columns)
        if covariates.rows is not None:  # it leaves out those of weight 0
            drawn = drawn.take(covariates.rows)
        for name, outcome in self.outcomes(drawn).items():
            columns |= derived_columns(model, columns, name, outcome.values, outcome.levels, anew=True)
        return replace(covariates, columns=columns, replicates=drawn.replicates)


def read_design(spec: object, params: object, table: Table) -> Design:
    if not any(isinstance(stage, str) for stage in stages_of(spec)):
        raise ModelError(
            "Simulation needs to know which law each outcome follows, and a function does not say. State the "
            'model as text, such as "y ~ Normal(a + b*x, s)".'
        )
    stated = read_model(spec, table, simulated=True)
    model = law_of(stated)
    truth = by_symbol("params", params, stated)
    conditions = [recipe.term.condition for recipe in recipes_of(model)]
    needed = dict.fromkeys([*model.parameters, *symbols_of(conditions, PARAMETER)])
    check_truth(truth, needed, model)
    return Design(model, truth, covariates_of(model, table, drawn_columns(model)))


def law_of(model: Model) -> Model:
    """Return the one likelihood that a model's stages define, with only the columns and parameters of it."""
    terms = stated_terms(model, "Simulation")
    used = inputs_of(model, [s for t in terms for e in (t.loglik, t.condition) for s in e.symbols])
    joint = joint_model(model, terms)
    return replace(
        joint,
        sources={symbol: source for symbol, source in model.sources.items() if symbol in used},
        bases=tuple(basis for basis in model.bases if not used.isdisjoint(basis.symbols)),
    )


def covariates_of(model: Model, table: Table, drawn: Collection[str], **options: str | None) -> Sample:
    """Return the model's checked columns, but for those made from the `drawn` ones. `options` are `bind`'s."""
    sources = {symbol: source for symbol, source in model.sources.items() if source.name not in drawn}
    bases = tuple(basis for basis in model.bases if names_in(model, basis.symbols).isdisjoint(drawn))
    return bind(replace(model, sources=sources, bases=bases), table, partition=False, **options)
