"""Which kind of covariance a run gets by default, and which are not valid for it."""

from thetahat.errors import ModelError
from thetahat.estimation.run import Run
from thetahat.estimation.sequence import symbols_in
from thetahat.inference.covariance import is_lone_likelihood
from thetahat.inference.jumps import has_jump
from thetahat.inference.links import is_likelihood
from thetahat.inference.result import Kind
from thetahat.language.model import Moment, OpaqueLikelihood, OpaqueStatistic, Ranks


def choose_kind(run: Run, asked: Kind | None = None) -> Kind:
    """Return the kind of covariance to use, or raise a `ModelError` if the one `asked` for is not valid."""
    if asked == "bootstrap":
        return asked
    sample, lone = run.sample, is_lone_likelihood(run)
    design = "cluster" if sample.clusters is not None else None
    design = design if sample.sampling_weights is None else "sampling_weights"
    if design and asked not in (None, "sandwich"):
        raise ModelError(f'cov="{asked}" cannot honour {design}=. Leave cov out, or use "bootstrap".')
    if reason := without_formula(run, naive=asked == "naive") if run.staged or not lone else None:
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
    return asked or ("hessian" if lone and not design else "sandwich")


def without_formula(run: Run, *, naive: bool = False) -> str | None:
    """Return the reason why no formula gives the covariance, or each stage's `naive` one, if there is one."""
    margins = {stage.margin for stage in run.model.stages if isinstance(stage, Ranks)}
    for step in run.random_steps:
        stage = step.task.stage
        inputs = [] if naive else [symbol for symbol in step.task.known if symbol not in run.settings.fixed]
        ranked = [] if naive else sorted(margins & symbols_in(stage), key=str)
        if isinstance(stage, OpaqueStatistic):
            return f"`{stage.source}` is a function with no known derivative"
        if isinstance(stage, Moment) and any(found.kind == "quantile" for found in stage.statistics):
            return f"`{stage.source}` takes a quantile"
        if isinstance(stage, Ranks) and (inputs or ranked):
            return f"the ranks in `{stage.source}` jump as earlier estimates move"
        if isinstance(stage, OpaqueLikelihood):
            if ranked or (not stage.by_row and not naive and len(run.random_steps) > 1):
                return f"`{stage.source}` gives no exact scores for each row"
        elif (inputs or ranked or not is_likelihood(step)) and has_jump(step, [*inputs, *ranked]):
            return f"`{stage.source}` jumps as an estimate moves"
    return None
