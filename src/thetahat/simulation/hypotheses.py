"""The likelihood-ratio test by a parametric bootstrap: samples are drawn from the fit under the null."""

from dataclasses import replace
from functools import partial

import numpy as np

from thetahat.arrays import Array
from thetahat.errors import DataError, ModelError
from thetahat.estimation.stages.batches import task_among
from thetahat.estimation.stages.sequence import estimate
from thetahat.estimation.surfaces.surface import Surface
from thetahat.inference.hypotheses import SINGULAR, Null, Outcome
from thetahat.inference.lawless import lawless_notes, require_varying_stages
from thetahat.inference.restricted import NullFit
from thetahat.simulation.blocks import Blocks, Progress
from thetahat.simulation.bootstrap import with_new_plugin
from thetahat.simulation.draws import drawn_sample, expanded, recipes_of
from thetahat.simulation.merging import merged

_BLOCK = 50  # each replicate is climbed from many starts


def _obstacle(null: Null) -> str | None:
    """Return the reason why samples cannot be drawn under the null, if there is one."""
    run = null.peak.result.run
    if run.sample.clusters is not None or run.sample.sampling_weights is not None:
        return "Draws from the model would ignore the clusters or the sampling weights."
    try:
        recipes_of(run.model)
        require_varying_stages(run, "Simulation")
    except ModelError as error:
        return str(error)
    return None


def ratio_test(
    null: Null, reps: int, seed: int, progress: Progress, *, simulate: bool
) -> tuple[bool, Outcome]:
    """Return whether a bootstrap was used, which it is if asked for or if nothing else is valid."""
    hardship = null.hardship
    if not (simulate or hardship) or null.statistic == np.inf:
        return False, null.outcome(null.statistic)
    if (reason := _obstacle(null)) is None:
        found = _bootstrap(null, reps, seed, progress)
        if not simulate:
            found.notes.append(f"The bootstrap was chosen because {hardship}, so no chi-square law holds.")
        return True, found
    if simulate or hardship == SINGULAR:
        why = f", which is needed because {hardship}" if hardship else ""
        raise ModelError(f"A parametric bootstrap is not possible{why}. {reason}")
    found = null.outcome(null.statistic)
    found.notes.append(f"The p-value is an upper bound, since {hardship} and no samples can be drawn.")
    return False, found


def _bootstrap(null: Null, reps: int, seed: int, progress: Progress) -> Outcome:
    run = null.peak.result.run
    size = min(_BLOCK, Blocks.for_models([run.model], expanded(run.sample).size).size)
    drawn = np.concatenate(Blocks(size).run(partial(_statistics, null), reps, seed, progress=progress))
    usable = drawn[~np.isnan(drawn)]
    if not len(usable):
        raise DataError("None of the samples drawn under the null could be fitted.")
    pvalue = (1 + np.count_nonzero(usable >= null.statistic - 1e-6)) / (1 + len(usable))
    reference = f"{len(usable):,} samples drawn under the null"
    found = Outcome(null.statistic, len(null.restriction.exprs), float(pvalue), reference)
    if lost := reps - len(usable):
        remarks = found.warnings if lost > reps / 20 else found.notes
        remarks.append(f"{lost:,} more samples had no finite maximum, and are left out.")
    found.warnings.extend(lawless_notes(run.model))
    return null.annotated(found)


def _statistics(null: Null, rng: np.random.Generator, block: range) -> Array:
    """Return twice the fall in each new sample, or NaN. Every stage is refitted, and a plug-in redrawn."""
    peak, count = null.peak, len(block)
    run, truth = peak.result.run, null.fit.parameters[0]
    parameters = dict(zip(run.model.parameters, peak.result.points)) | dict(zip(peak.step.task.free, truth))
    settings = with_new_plugin(replace(run.settings, start={}), rng, count)
    sample = merged(run.model, drawn_sample(run.model, run.sample, parameters, rng, count))
    step = estimate(run.model, sample, settings).steps[run.steps.index(peak.step)]
    assert step.estimates.loglik is not None
    live, statistics = np.isfinite(step.estimates.loglik), np.full(count, np.nan)
    if live.any():
        surface, everyone = Surface(task_among(step.task, live)), np.arange(np.count_nonzero(live))
        anchors = np.tile(peak.anchor, (len(everyone), 1))
        surface.calibrate(surface.from_user(anchors, everyone), everyone)
        tops, heights = step.estimates.points[live], step.estimates.loglik[live]
        if settings.firth:
            heights = surface(surface.from_user(tops, everyone), everyone)[0]
        fit = NullFit(surface, null.restriction, anchors)
        fit.search(
            np.array([fit.surface.from_user(x, everyone) for x in (tops, np.broadcast_to(truth, tops.shape))])
        )
        statistics[live] = 2 * np.maximum(heights - fit.heights, 0)
    return statistics
