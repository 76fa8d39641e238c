"""New outcomes from the law that a model's `~` statements state."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions.base import Distribution
from thetahat.distributions.censoring import Censored
from thetahat.errors import DataError, ModelError
from thetahat.graph import ZERO, Expr, Values, column, evaluate, ops, truths
from thetahat.inference.inversion import solved
from thetahat.inference.joint import law_key, margins_of, stated_terms
from thetahat.inference.lawless import names_in
from thetahat.language.model import Law, Levels, Model, Term
from thetahat.language.sample import Sample

MOST_ROWS = 100_000_000
_DRAWN = column("`drawn")


@dataclass(frozen=True, eq=False)
class Recipe:
    """How one statement is drawn: from `law`, through a copula's `margins`, then into `targets`.

    A target is a column with its value in terms of the draw.
    """

    term: Term
    law: Distribution
    margins: tuple[Law, ...]
    targets: tuple[tuple[Expr, Expr], ...]


def drawn_sample(
    model: Model, sample: Sample, parameters: Mapping[Expr, float], rng: np.random.Generator, replicates: int
) -> Sample:
    """Return `sample`, a row for each observation, with its outcomes redrawn and its covariates shared.

    An outcome is (R, n), or (n,) for one replicate, and NaN in the rows that its `if` leaves out.
    """
    sample = expanded(sample)
    shape = (replicates, sample.size) if replicates > 1 else (sample.size,)
    columns = dict(sample.columns)
    done: dict[str, Array] = {}
    for recipe in recipes_of(model):
        values: Values = {**parameters, **columns}
        (holds,) = truths([recipe.term.condition], values)
        rows = None if holds.all() else np.broadcast_to(holds, shape)
        if rows is not None:
            values = {s: np.broadcast_to(x, shape)[rows] if np.ndim(x) else x for s, x in values.items()}
        found = _draw(recipe, values, rng, shape if rows is None else (int(rows.sum()),))
        for (symbol, _), drawn in zip(recipe.targets, found):
            source = model.sources[symbol]
            whole = columns[symbol].copy() if source.name in done else None
            if whole is not None and not np.isnan(done[source.name][... if rows is None else rows]).all():
                raise ModelError(
                    f"Cannot draw {source.name!r}: `{recipe.term.source}` gives it a second law in some rows."
                )
            if rows is None:
                whole = drawn
            else:
                whole = np.full(shape, np.nan) if whole is None else whole
                whole[rows] = drawn
            done[source.name] = whole
            columns |= derived_columns(model, columns, source.name, whole, source.levels)
    return replace(sample, columns=columns, replicates=replicates)


def expanded(sample: Sample) -> Sample:
    """Return the sample with each row repeated by its frequency."""
    if sample.frequencies is None:
        return sample
    if (total := sample.frequencies.sum()) > MOST_ROWS:
        raise ModelError(
            f"This needs a row for each of {total:,.0f} observations; the limit is {MOST_ROWS:,}."
        )
    rows = np.arange(sample.size).repeat(sample.frequencies.astype(np.intp))
    return replace(sample, frequencies=None).take(rows)


def drawn_columns(model: Model) -> dict[str, Expr]:
    """Return the name of each column that is drawn, with the symbol that holds it."""
    return {
        model.sources[symbol].name: symbol for recipe in recipes_of(model) for symbol, _ in recipe.targets
    }


def derived_columns(
    model: Model,
    columns: Mapping[Expr, Array],
    name: str,
    values: Array,
    levels: Levels | None,
    *,
    anew: bool = False,
) -> dict[Expr, Array]:
    """Return each of the model's columns that is made from `name`, given its `values` coded by `levels`.

    Centres and knots are the model's own, or are settled `anew` by each replicate, as its own fit would.
    """
    found = {
        symbol: _recoded(values, levels, source.levels)
        for symbol, source in model.sources.items()
        if source.name == name
    }
    for basis in model.bases:
        if not basis.of.symbols.isdisjoint(found) and basis.of.symbols <= {*columns, *found}:
            (inputs,) = evaluate([basis.of], {**columns, **found})
            finite = np.isfinite(inputs)
            parts = np.full((len(basis.symbols), *inputs.shape), np.nan)
            if anew:
                for which in np.ndindex(inputs.shape[:-1]):
                    rows = finite[which]
                    with suppress(DataError):  # its columns stay missing, so the replicate is refused
                        parts[:, *which][:, rows] = basis.compute.unsettled()(inputs[which][rows]).T
            else:
                parts[:, finite] = basis.compute(inputs[finite]).T
            found.update(zip(basis.symbols, parts))
    return found


@lru_cache(maxsize=128)
def recipes_of(model: Model) -> tuple[Recipe, ...]:
    """Return the statements in the order of drawing, or raise a `ModelError` that says why there is none."""
    terms = stated_terms(model, "Simulation")
    # A copula draws its margins' outcomes itself.
    covered = {(law_key(law), term.condition) for term in terms for law in margins_of(term)}
    pending = [_recipe(model, t) for t in terms if t.law and (law_key(t.law), t.condition) not in covered]
    ordered: list[Recipe] = []
    while pending:
        awaited = names_in(model, [symbol for recipe in pending for symbol, _ in recipe.targets])
        ready = [recipe for recipe in pending if awaited.isdisjoint(names_in(model, _inputs(recipe)))]
        if not ready:
            raise ModelError(
                f"Cannot draw from `{pending[0].term.source}`: its law or its `if` depends on its own outcome."
            )
        ordered += ready
        pending = [recipe for recipe in pending if recipe not in ready]
    return tuple(ordered)


def _inputs(recipe: Recipe) -> Collection[Expr]:
    laws = [recipe.law, *(margin.distribution for margin in recipe.margins)]
    exprs = [recipe.term.condition, *(value for _, value in recipe.targets)]
    exprs += [need.expr for law in laws for need in law.requirements()]
    return frozenset[Expr]().union(*(expr.symbols for expr in exprs))


def _recipe(model: Model, term: Term) -> Recipe:
    assert term.law is not None
    law, margins, drawn = term.law.distribution, tuple(margins_of(term)), _DRAWN
    if law.uncensored() is not law:
        law, drawn = law.uncensored(), _censored(term)
    targets = []
    for side in [margin.observed[0] for margin in margins] or term.law.observed:
        if (target := solved(side, drawn)) is None:
            raise ModelError(
                f"Cannot draw from `{term.source}`: its left side does not determine one column, as "
                "`log(y)` or `x - 1` would."
            )
        targets.append(target)
    return Recipe(term, law, margins, tuple(targets))


def _censored(term: Term) -> Expr:
    """Return what is seen of a draw, where the conditions compare the outcome with its limits."""
    assert term.law is not None
    law, y, seen = term.law.distribution, term.law.observed[0], _DRAWN
    refusal = ModelError(
        f"Cannot draw from `{term.source}`: it does not say how rows come to be censored. A censoring rule "
        "compares the outcome with a known limit, as in left=y <= 0."
    )
    if not isinstance(law, Censored):
        raise refusal
    for flag, place, clip in ((law.left, 0, ops.maximum), (law.right, 1, ops.minimum)):
        if flag is ZERO:
            continue
        if not (
            y in flag.args if flag.op is ops.equal else flag.op is ops.less_equal and flag.args[place] is y
        ):
            raise refusal
        seen = clip(seen, flag.args[1 - flag.args.index(y)])
    return seen


def _draw(recipe: Recipe, values: Values, rng: np.random.Generator, shape: tuple[int, ...]) -> list[Array]:
    source = recipe.term.source
    raw = sides = recipe.law.draw(rng, values, shape)
    if recipe.margins:
        sides = tuple(margin.distribution.quantile(u, values) for margin, u in zip(recipe.margins, raw))
    found = {}
    for (symbol, value), side in zip(recipe.targets, sides):
        (found[symbol],) = evaluate([value], {**values, _DRAWN: side})
        if value is not _DRAWN and not np.isfinite(found[symbol]).all():
            raise ModelError(
                f"Cannot draw from `{source}`: its law gives values that its left side never takes."
            )
    if recipe.margins:
        assert recipe.term.law is not None
        if not np.allclose(evaluate(recipe.term.law.observed, {**values, **found}), raw, atol=1e-6):
            raise ModelError(
                f"Cannot draw from `{source}`: its left side is not each continuous margin's cdf."
            )
    return list(found.values())


def _recoded(values: Array, old: Levels | None, new: Levels | None) -> Array:
    """Turn numbers, or positions among `old`, into numbers or positions among `new`: NaN if there is none."""
    if old == new:
        return values
    found = np.full(values.shape, np.nan)
    for place, level in enumerate(old or new or ()):
        if old is None:
            found[values == level] = place
        elif new is None:
            found[values == place] = np.nan if isinstance(level, str) else level
        elif level in new:
            found[values == place] = new.index(level)
    return found
