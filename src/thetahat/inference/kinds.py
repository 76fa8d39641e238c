"""Which kind of covariance a run gets by default, and which are not valid for it."""

from thetahat.errors import ModelError
from thetahat.estimation.run import Run, Step
from thetahat.estimation.stages.sequence import symbols_in
from thetahat.estimation.structure.plan import plan_of
from thetahat.inference.jumps import has_jump
from thetahat.inference.kinks import has_many_ties
from thetahat.inference.links import is_likelihood, is_on_a_kink
from thetahat.inference.result import Kind
from thetahat.language.model import Moment, OpaqueLikelihood, OpaqueStatistic, Ranks


def choose_kind(run: Run, asked: Kind | None = None) -> Kind:
    """Return the kind of covariance to use, or raise a `ModelError` if the one `asked` for is not valid."""
    if asked == "bootstrap":
        return asked
    sample, last = run.sample, run.steps[-1]
    lone = is_likelihood(last) and all(step is last for step in run.random_steps)
    design = "cluster" if sample.clusters is not None else None
    design = design if sample.sampling_weights is None else "sampling_weights"
    if design and asked not in (None, "sandwich"):
        raise ModelError(f'cov="{asked}" cannot honour {design}=. Leave cov out, or use "bootstrap".')
    usual: Kind = "hessian" if lone and not design and not _may_be_a_loss(last) else "sandwich"
    reason = lacks_formula(run, last, naive=True) if asked == "naive" else without_formula(run)
    if reason := reason or (_without_kernel(run) if (asked or usual) == "sandwich" else None):
        if asked is not None:
            raise ModelError(f'cov="{asked}" is not valid here, since {reason}. Use cov="bootstrap".')
        return "bootstrap"
    if run.settings.firth and not design and asked != "sandwich":
        if asked not in (None, "expected"):
            raise ModelError(
                f'With Firth\'s penalty, cov= is "expected", "sandwich" or "bootstrap", not "{asked}".'
            )
        return "expected"
    if asked in ("hessian", "opg") and not lone:
        raise ModelError(
            f'cov="{asked}" is for a model that is one likelihood. Here, use "sandwich", "murphy-topel" or '
            '"expected", which allow for every stage, or "naive", which takes earlier ones as known.'
        )
    return asked or usual


def _may_be_a_loss(step: Step) -> bool:
    """A hand-written kink is often a quantile's loss, with no scale, whose scores alone say nothing of precision."""
    return is_on_a_kink(step) and plan_of(step.task).has_written_kink


def _without_kernel(run: Run) -> str | None:
    """Return the reason why the curvature at some stage's kink cannot be estimated, if there is one."""
    for step in filter(is_on_a_kink, run.random_steps):
        if isinstance(step.task.stage, OpaqueLikelihood):
            return f"`{step.task.stage.source}` cannot be traced, and has no curvature at its maximum"
        if has_many_ties(step):
            return f"many rows tie on the kink of `{step.task.stage.source}`"
    return None


def without_formula(run: Run) -> str | None:
    """Return the reason why no formula gives the run's covariance, if there is one."""
    return next(filter(None, (lacks_formula(run, step) for step in run.random_steps)), None)


def lacks_formula(run: Run, step: Step, *, naive: bool = False) -> str | None:
    """Return the reason why a step has no formula, even a `naive` one that takes its inputs as known."""
    stage = step.task.stage
    margins = [other.margin for other in run.model.stages if isinstance(other, Ranks)]
    ranked = [margin for margin in margins if margin in symbols_in(stage)]
    moving = [] if naive else [*run.inputs_of(step), *ranked]
    if isinstance(stage, OpaqueStatistic):
        return f"`{stage.source}` is a function with no known derivative"
    if isinstance(stage, Moment) and stage.takes_quantile:
        return f"`{stage.source}` takes a quantile"
    if isinstance(stage, Ranks):
        return f"the ranks in `{stage.source}` jump as earlier estimates move" if moving else None
    if isinstance(stage, OpaqueLikelihood):
        needs_rows = not naive and len(run.random_steps) > 1
        if needs_rows and (ranked or not stage.by_row):
            return f"`{stage.source}` gives no exact scores for each row"
    elif (moving or not is_likelihood(step)) and has_jump(step, moving):
        return f"`{stage.source}` jumps as an estimate moves"
    return None
