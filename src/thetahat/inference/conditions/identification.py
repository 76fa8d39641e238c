"""A3 and A6: the data inform every direction, and no other parameters fit them as well."""

import numpy as np

from thetahat.arrays import Array
from thetahat.estimation.searching.search import search
from thetahat.estimation.structure.plan import plan_of
from thetahat.estimation.surfaces.objective import derivatives_at, scores_at
from thetahat.estimation.surfaces.surface import Surface
from thetahat.inference.conditions.site import MOST_CURVED, MOST_MOVED, STEP, Finding, Site, judged
from thetahat.inference.links import score_products, widened

_LEAST_EIGENVALUE = 1e-10
_MOST_SHARE = 0.9
_SAME_HEIGHT = 1e-3


def information_is_definite(site: Site) -> Finding:
    if flat := site.diagnosed("unidentified", "separation"):
        return Finding("fail", f"The information is singular. {flat}")
    if not site.regular:
        return site.irregular
    own = len(site.point)
    if site.kinked:
        information = np.linalg.inv(site.inverse)
    else:
        information = -derivatives_at(*widened(site.step, site.inputs))[2][0, :own]
    if not np.isfinite(information).all():
        return Finding(
            "fail", "The information, or its cross term with the earlier estimates, is not finite."
        )
    units = np.sqrt(np.abs(information.diagonal()))
    least = np.linalg.eigvalsh(information[:, :own] / np.outer(units, units))[0]
    evidence = (
        f"Scaled to a unit diagonal, the information's least eigenvalue is {least:.2g} "
        f"(limit {_LEAST_EIGENVALUE:g})."
    )
    holds = least > _LEAST_EIGENVALUE
    if holds and site.by_row:
        shares = {"information": _row_shares(site)}
        if site.inputs:
            shares["cross information"] = _cross_shares(site)
        scales = site.task.sample.sampling_weights  # a row's frequency is no one observation's
        for name, unweighted in shares.items():
            rows = unweighted if scales is None else unweighted * scales
            holds &= rows.max() < _MOST_SHARE
            evidence += (
                f" The weightiest observation, {site.row_label(int(rows.argmax()))}, has {rows.max():.2g} of one "
                f"parameter's {name} (limit {_MOST_SHARE})."
            )
    return judged(holds, evidence)


def _row_shares(site: Site) -> Array:
    """Return each observation's largest share of the information in any direction."""
    if site.kinked or len(site.point) > MOST_CURVED:
        solver = np.linalg.pinv(score_products(site.step, (), site.axes[None])[0], hermitian=True)
        scores = (site.scores(site.point, rows) for rows in site.blocks(len(site.point)))
        return np.concatenate([np.vecdot(s @ solver, s) for s in scores])
    found = []
    for _, _, up, down in site.neighbourhoods():
        # The norm of a row's Hessian is its eigenvalue wherever one direction stands out.
        found.append(np.linalg.norm((down - up) / (2 * STEP), axis=(1, 2)))
    return np.concatenate(found)


def _cross_shares(site: Site) -> Array:
    """Return each observation's largest share of the squared scores in any earlier estimate."""
    task, points = widened(site.step, site.inputs)
    blocks = list(site.blocks(len(task.free)))

    def squares(rows: np.ndarray) -> Array:
        return np.asarray(scores_at(task, points, rows)[0, :, len(site.point) :] ** 2)

    totals = sum((site.weights[rows] @ squares(rows) for rows in blocks), np.finfo(float).tiny)
    return np.concatenate([(squares(rows) / totals).max(axis=1) for rows in blocks])


def parameters_are_identified(site: Site) -> Finding:
    if flat := site.diagnosed("unidentified"):
        return Finding("fail", flat)
    if not site.regular:
        return site.irregular
    plan = plan_of(site.task)
    if plan.single_peak:
        return Finding("pass", "No direction is flat, and a likelihood of this form has only one maximum.")
    laws = [law for law, _ in plan.laws]
    mixed = any(len(law.distribution.shares(*law.observed)) > 1 for law in laws)
    if not mixed and (twin := _twin(site)) is not None:
        where = ", ".join(f"{name} = {value:.4g}" for name, value in twin.items())
        return Finding("fail", f"A second maximum is as high as the estimate, at {where}.")
    gaps = [site.result.loglik - found.loglik for found in site.result.maxima[1:] if not found.spurious]
    rivals = f"the next maximum is {min(gaps):.3g} lower" if gaps else "the search found no second maximum"
    relabelled = " Relabelled copies of a mixture's components are not counted." * mixed
    return judged(not gaps or min(gaps) > _SAME_HEIGHT, f"No direction is flat, and {rivals}.{relabelled}")


def _twin(site: Site) -> dict[str, float] | None:
    """Look for a maximum of the same height, which a fit takes for a repeat, and return where it differs."""
    surface, size = Surface(site.task), len(site.point)
    found = search(surface).found
    # The commonest twin differs by signs, as where only a square enters.
    signs = np.vstack([np.ones(size), -np.ones(size), 1 - 2 * np.eye(size)[:MOST_MOVED]])
    starts = surface.from_user(site.point * signs)
    flipped = surface.climb(starts[np.isfinite(starts).all(axis=1)])
    found = found.joined(flipped)
    level = found.converged & (np.abs(found.values - flipped.values[0]) < _SAME_HEIGHT)
    angles = {
        p for law, _ in plan_of(site.task).laws for angle in law.distribution.angles() for p in angle.symbols
    }
    own = surface.to_user(flipped.points[:1])[0]  # which the rounding of a kink moves off the estimate
    for point in surface.to_user(found.points)[level]:
        far = (np.abs(point - own) > np.sqrt(site.inverse.diagonal()) / 2) & [
            p not in angles for p in site.task.free
        ]
        if far.any():
            return surface.named(point, far)
    return None
