"""A1 and A2: the log density has derivatives, and they pass under the integral."""

from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Array
from thetahat.distributions import Distribution
from thetahat.errors import ModelError
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.surfaces.objective import derivatives_at
from thetahat.expectation import expect
from thetahat.graph import (
    PARAMETER,
    Expr,
    Values,
    column,
    constant,
    directional,
    evaluate,
    rows_of,
    symbols_of,
)
from thetahat.inference.conditions.site import Finding, Site, judged
from thetahat.inference.jumps import has_jump
from thetahat.inference.links import widened
from thetahat.inference.outcomes import holding
from thetahat.kernels import compute
from thetahat.language.model import Law
from thetahat.messages import listing

_INTEGRATED_ROWS = 20
_TOLERANCE = 1e-3


def _direction(symbols: Sequence[Expr], sizes: Array) -> dict[Expr, Expr]:
    """Return a direction with no special relation to the model, along which any faulty partial shows."""
    rates = sizes * np.random.default_rng(0).uniform(0.5, 1, len(symbols))
    return {symbol: constant(rate) for symbol, rate in zip(symbols, rates)}


def derivatives_exist(site: Site) -> Finding:
    if site.kinked or not site.exists or site.diagnosed("boundary", "nonregular"):
        causes = site.diagnosed("boundary", "nonregular", "separation", "unbounded", "not_converged")
        return Finding("fail", f"The estimate is not a smooth interior maximum. {causes}".strip())
    if site.opaque:
        finite = np.isfinite(derivatives_at(*widened(site.step, site.inputs))[2]).all()
        return judged(
            finite,
            f"The estimate is interior, and two numerical derivatives are {'' if finite else 'not '}finite "
            "there. The function was not traced, so a third is not checked.",
        )
    everything = (*site.task.free, *site.inputs)
    if has_jump(site.step, everything):
        return Finding("fail", "A row's log-likelihood jumps as an estimate moves.")
    own, both = (_direction(symbols, np.ones(len(symbols))) for symbols in (site.task.free, everything))
    loglik = plan_of(site.task).loglik
    second = directional(directional([loglik], own), both)
    orders = [*directional([loglik], both), *second, *directional(second, both)]
    for order, rows in zip(("first", "second", "third"), compute(orders, site.values)):
        if (bad := ~np.isfinite(np.broadcast_to(rows, site.task.sample.size))).any():
            return Finding(
                "fail", f"A {order} derivative is not finite in {site.row_label(int(bad.argmax()))}."
            )
    return Finding(
        "pass", "The estimate is interior and on no kink; three derivatives are finite in every row."
    )


def derivatives_commute(site: Site) -> Finding:
    plan, size = plan_of(site.task), site.task.sample.size
    if not np.isfinite(site.point).all():
        return site.irregular
    moving, remark = {*site.task.free, *site.inputs}, ""
    parts = []
    for law, condition in plan.stated:
        rows = np.flatnonzero(holding(condition, site.values, size))
        rows = (
            rows[np.unique(np.linspace(0, len(rows) - 1, _INTEGRATED_ROWS).astype(int))]
            if len(rows)
            else rows
        )
        parts.append((law, values := rows_of(site.values, rows), len(rows)))
        for end, steep in _moving_ends(law.distribution, values):
            if owners := [p.name for p in symbols_of([end], PARAMETER) if p in moving]:
                remark = f"The support of {law.distribution.name} depends on {listing(owners)}"
                if steep:
                    return Finding("fail", f"{remark}, and the density does not vanish smoothly at its end.")
                remark += ", but the density and its slope vanish at its end."
    if len(parts) < max(len(plan.terms), 1):
        return Finding("not checkable", "A function or `loglik +=` states no law under which to integrate.")
    remark = remark or "The support is free of parameters."
    if not site.exists:
        return Finding("not checkable", f"{remark} There is no fitted law under which to integrate.")
    try:
        bias, gap = np.max([_identities(site, *part) for part in parts], axis=0)
    except ModelError as error:
        return Finding("not checkable", f"{remark} {error}")
    if np.isnan(bias + gap) or (not site.regular and max(bias, gap) > _TOLERANCE):
        return Finding("not checkable", f"{remark} The integrals cannot be trusted at this estimate.")
    return judged(
        max(bias, gap) < _TOLERANCE,
        f"{remark} Under the fitted law, the score's mean is {bias:.1g} of its standard deviation, and its "
        f"variance differs from minus the mean Hessian by {gap:.1g} of itself (limit {_TOLERANCE:g}).",
    )


def _moving_ends(law: Distribution, values: Values) -> list[tuple[Expr, bool]]:
    """Return the finite ends that parameters may move, and whether the density is too steep at each."""
    if law.discrete:
        return [(end, True) for end in law.support()]
    finite = [edge for edge in law.edges() if np.isfinite(evaluate([edge.end], values)[0]).any()]
    return [(edge.end, bool((evaluate([edge.power], values)[0] <= 2).any())) for edge in finite]


def _identities(site: Site, law: Law, values: Values, size: int) -> tuple[float, float]:
    """Return the relative errors of E[s] = 0 and E[s s] = -E[Hessian], along one general direction."""
    if any(not y.symbols.isdisjoint(site.task.free) for y in law.observed):
        raise ModelError(
            "What is observed depends on the parameters, so there is no fixed space to integrate over."
        )
    outcomes = tuple(column(f"`outcome {j}") for j in range(len(law.observed)))
    direction = _direction(site.task.free, np.sqrt(np.abs(site.inverse.diagonal())))
    (score,) = directional([law.distribution.loglik(*outcomes)], direction)
    roots = [score, score * score, *directional([score], direction)]
    mean, square, curvature = expect(roots, [(law.distribution, outcomes)], values, size)
    if not square.any():
        return 0.0, 0.0
    return float(np.abs(mean).mean() / np.sqrt(square.mean())), float(
        np.abs(square + curvature).sum() / square.sum()
    )
