"""What goes into a run through a model's stages, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from thetahat.arrays import Array, Mask
from thetahat.estimation.results import Diagnosis, Estimates, Status
from thetahat.estimation.task import Task
from thetahat.graph import Expr
from thetahat.language.model import Model, Ranks
from thetahat.language.sample import Sample


@dataclass(frozen=True, eq=False)
class Plugin:
    """Estimates of a model's G `given` parameters from an independent sample.

    `values` and `points` are as in `Estimates`: (G,), or (R, G) if they differ by replicate. `covariance`
    (G, G) is finite, with zeros for a constant and where `regular` (G,) is False.
    """

    values: Array
    points: Array
    covariance: Array
    regular: Mask
    status: Status = "converged"


@dataclass(frozen=True, eq=False)
class Settings:
    """A `fixed` or `start` value is a number, or an array (R,) if it differs by replicate."""

    fixed: Mapping[Expr, float | Array] = field(default_factory=dict)
    start: Mapping[Expr, float | Array] = field(default_factory=dict)
    plugin: Plugin | None = None
    firth: bool = False
    seed: int = 0
    column_names: Sequence[str] = ()  # which a flat parameter may be a slip for


@dataclass(frozen=True, eq=False)
class Step:
    """One stage, done. `task.known` has the parameters that it uses, and its sample the earlier margins."""

    task: Task
    estimates: Estimates


@dataclass(frozen=True, eq=False)
class Run:
    """Every stage's result for R replicates. Arrays are (R, P), over `model.parameters`.

    `sample` includes the rank margins. `regular` is False for a fixed parameter, and for one that rests on an
    earlier estimate with no valid standard error. The other fields mean what they do in `Estimates`.
    """

    model: Model
    sample: Sample
    settings: Settings
    steps: tuple[Step, ...]
    values: Array
    points: Array
    regular: Mask
    statuses: list[Status]
    diagnoses: dict[int, tuple[Diagnosis, ...]]

    def inputs_of(self, step: Step) -> tuple[Expr, ...]:
        """Return the estimates that are plugged into a step."""
        return tuple(symbol for symbol in step.task.known if symbol not in self.settings.fixed)

    @property
    def random_steps(self) -> list[Step]:
        """Return the steps that take something from the data, unlike those whose parameters are all fixed."""
        return [step for step in self.steps if step.task.free or isinstance(step.task.stage, Ranks)]

    @property
    def staged(self) -> bool:
        """Say whether the last stage follows estimates of any kind."""
        return self.settings.plugin is not None or any(s is not self.steps[-1] for s in self.random_steps)
