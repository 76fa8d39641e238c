"""A4 and A5: over the reach of its errors, the likelihood is near to its quadratic approximation."""

from dataclasses import replace

import numpy as np

from thetahat.estimation.stages.demands import broken_limits
from thetahat.estimation.stages.weighting import fit_weighted
from thetahat.estimation.surfaces.objective import derivatives_at
from thetahat.inference.conditions.site import MOST_MOVED, Finding, Site, among, judged
from thetahat.inference.intervals import profile_intervals, wald_ends
from thetahat.inference.links import likelihood_link

_MOST_BEND = 1.0  # standard errors
_MOST_FACTOR = 5.0
_MOST_SHIFT = 0.5  # half-widths


def plug_in_is_stable(site: Site) -> Finding:
    result, task, inputs = site.result, site.task, site.inputs
    if not result.run.staged:
        return Finding("pass", "Nothing is plugged in, so there is nothing to bound.")
    if not site.regular:
        return site.irregular
    places = [result.model.parameters.index(symbol) for symbol in inputs]
    moved = np.flatnonzero(result.se[places] > 0)
    if not len(moved):
        return Finding(
            "not checkable", "No parameter with a standard error is plugged in, so none can be moved."
        )
    # The other earlier estimates follow by their regression, which keeps each move a plausible one.
    reach = 2 * np.nan_to_num(result.covariance[np.ix_(places, places)] / result.se[places][:, None])
    moves = np.vstack([reach[moved[:MOST_MOVED]], -reach[moved[:MOST_MOVED]]])
    labels = [
        f"{inputs[j].name} 2 standard errors {way}" for way in ("up", "down") for j in moved[:MOST_MOVED]
    ]
    known = {symbol: value.repeat(len(moves)) for symbol, value in task.known.items()}
    known |= {symbol: known[symbol] + move for symbol, move in zip(inputs, moves.T)}
    start = {symbol: np.full(len(moves), value) for symbol, value in zip(task.free, site.point)}
    batch = replace(task, sample=replace(task.sample, replicates=len(moves)), known=known, start=start)
    for limit, broken in broken_limits(batch, inputs):
        return Finding("fail", f"With {labels[int(broken.argmax())]}, it leaves its range: {limit.needs}.")
    found = fit_weighted(batch)
    for label, status in zip(labels, found.statuses):
        if status != "converged":
            return Finding("fail", f"With {label}, the last stage's status is {status!r}.")
    slope = likelihood_link(site.step, inputs).slope[0]
    bends = np.abs(found.points - site.point - moves @ slope.T) / result.se[site.places]
    if np.isnan(bends).any():
        return site.irregular
    move, worst = np.unravel_index(bends.argmax(), bends.shape)
    return judged(
        bends.max() < _MOST_BEND,
        f"In refits, the estimates leave the line of slope D by at most {bends.max():.2g} standard errors "
        f"(limit {_MOST_BEND:g}): {site.names[worst]} does, with {labels[move]}."
        + among(len(moves) // 2, len(moved)),
    )


def likelihood_is_quadratic(site: Site) -> Finding:
    if site.kinked:
        return Finding("not checkable", "The maximum is on a kink, where there is no Hessian.")
    if not site.regular:
        return site.irregular
    result = site.result
    # A linear predictor's coefficients are the least likely to be at fault.
    order = np.argsort([symbol in result.model.coefficients for symbol in site.task.free], kind="stable")
    chosen = order[:MOST_MOVED].tolist()
    factors, summit = [], derivatives_at(site.task, site.point[None])[1][0]
    for j in chosen:
        trace = site.inverse[j] / np.sqrt(site.inverse[j, j])
        for side in (-2, 2):
            value, slope, _ = derivatives_at(site.task, (site.point + side * trace)[None])
            curvature = (summit - slope[0]) @ trace / side  # the mean on the way there
            if not (np.isfinite(value[0]) and curvature > 0):
                fault = "is not concave" if np.isfinite(value[0]) else "is not defined"
                return Finding(
                    "fail", f"Two standard errors along {site.names[j]}, the log-likelihood {fault}."
                )
            factors.append(max(curvature, 1 / curvature))
    places = [site.places[j] for j in chosen]
    wald = wald_ends(result.values[places], result.se[places], 0.95).T
    shifts = (np.abs(profile_intervals(result, places, 0.95).ends - wald) / (np.diff(wald) / 2)).max(axis=1)
    return judged(
        max(factors) < _MOST_FACTOR and not (shifts >= _MOST_SHIFT).any(),
        f"Over 2 standard errors the mean curvature departs by a factor of at most {max(factors):.3g} "
        f"({site.names[chosen[int(np.argmax(factors)) // 2]]}; limit {_MOST_FACTOR:g}). The ends of the 95% Wald "
        f"and profile intervals differ by at most {shifts.max():.2g} half-widths "
        f"({site.names[chosen[int(shifts.argmax())]]}; limit {_MOST_SHIFT:g})."
        + among(len(chosen), len(order)),
    )
