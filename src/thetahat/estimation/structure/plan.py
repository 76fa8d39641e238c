"""What the structure of a likelihood stage says before any data are seen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, reduce

from thetahat.distributions.classes import Ordered
from thetahat.errors import ModelError
from thetahat.estimation.structure.kinks import smooth_kinks
from thetahat.estimation.structure.linear import Split, known_parameters, linear_form, split_predictors
from thetahat.estimation.structure.ranges import guards_of, slacks_of
from thetahat.estimation.task import Task
from thetahat.graph import ONE, ZERO, Expr, ops, postorder
from thetahat.graph.expr import SUM
from thetahat.kernels import Sums
from thetahat.language.model import Constraint, Law, Likelihood, Stage, Term


def stage_loglik(stage: Likelihood) -> Expr:
    """Return each row's log-likelihood, with 0 for a term whose condition fails."""
    return ops.total(ops.where(term.condition, term.loglik, 0) for term in stage.terms)


def _with_its_law(term: Term) -> Term:
    """A hand-written term that is just one law's log density says what `~` would."""
    whole = [law for law in term.mentions if law.distribution.logpdf(*law.observed) is term.loglik]
    return replace(term, law=whole[0], mentions=()) if whole and not term.law else term


def _written(terms: Sequence[Term]) -> list[Expr]:
    """Return what the user wrote out in full. Within the library's own functions, kinks always cancel."""
    parts = [
        part
        for term in terms
        if not term.mentions
        for part in (
            [need.expr for need in term.law.distribution.requirements()] if term.law else [term.loglik]
        )
    ]
    return [part for part in parts if not any(node.op is SUM for node in postorder([part]))]


class Plan:
    """The graph of a stage made ready for its `free` parameters. An opaque function has no terms."""

    def __init__(
        self, stage: Stage, free: tuple[Expr, ...], constraints: tuple[Constraint, ...], firth: bool
    ) -> None:
        self.free, self.firth = free, firth
        self.unknown = frozenset(free)
        self.terms: Sequence[Term] = (
            list(map(_with_its_law, stage.terms)) if isinstance(stage, Likelihood) else ()
        )
        self.loglik = stage_loglik(stage) if isinstance(stage, Likelihood) else ZERO
        self.condition = reduce(ops.either, dict.fromkeys([term.condition for term in self.terms] or [ONE]))
        self.laws: list[tuple[Law, Expr]] = [
            (law, term.condition)
            for term in self.terms
            for law in ([term.law] if term.law else term.mentions)
        ]
        # Laws that the outcome is said to follow, as against those that a hand-written term merely uses.
        self.stated = [(term.law, term.condition) for term in self.terms if term.law]
        for law, _ in self.laws:
            if whole := [
                p.name for p in free if any(p in arg.symbols for arg in law.distribution.whole_arguments())
            ]:
                raise ModelError(
                    f"{whole[0]} must be a whole number, which cannot be estimated by climbing. If it is a column, "
                    f"check its name; otherwise give it a value, or compare fits with fixed={{{whole[0]!r}: ...}}."
                )
        self.written = _written(self.terms)
        self.smoothed, self.kinks = smooth_kinks(self.loglik, self.unknown, self.written)
        self.slacks, self.walls = slacks_of(self.terms, self.laws, constraints, self.unknown)
        self.constrained = frozenset(p for slack in self.slacks for p in slack.form.terms)

    def _from_every_law(self, found: list[Sequence[Expr]]) -> list[tuple[Expr, Expr]]:
        if len(found) < len(self.terms) or not all(found):
            return []
        return [(expr, condition) for exprs, (_, condition) in zip(found, self.stated) for expr in exprs]

    @cached_property
    def contrasts(self) -> list[tuple[Expr, Expr]]:
        """Each contrast with its condition, if every term is a law that has contrasts."""
        return self._from_every_law([law.distribution.contrasts(*law.observed) for law, _ in self.stated])

    @cached_property
    def cells(self) -> list[tuple[Expr, Expr]]:
        """Each log expected count with its condition, if Firth's penalty is asked for and applies."""
        return self._from_every_law(
            [law.distribution.cells() for law, _ in self.stated] if self.firth else []
        )

    @cached_property
    def split(self) -> Split:
        """The log-likelihood, then the contrasts, then the cells, over the same predictors."""
        roots = (self.smoothed, *(expr for expr, _ in self.contrasts + self.cells))
        etas = tuple(law.distribution.eta for law, _ in self.stated if isinstance(law.distribution, Ordered))
        return split_predictors(roots, self.free, always=etas)

    @cached_property
    def movable(self) -> frozenset[Expr]:
        return self.split.exclusive - self.constrained

    @cached_property
    def ranged(self) -> frozenset[Expr]:
        """The parameters whose range has infinity as an end: laws' own arguments, and scalars with a bound."""
        arguments = {need.expr for law, _ in self.laws for need in law.distribution.requirements()}
        return self.unknown & (arguments | self.constrained.intersection(self.split.scalars))

    @cached_property
    def is_discrete(self) -> bool:
        """Whether the likelihood is a probability, and so cannot be unbounded."""
        return 0 < len(self.stated) == len(self.terms) and all(
            law.distribution.discrete for law, _ in self.stated
        )

    @cached_property
    def has_moving_ends(self) -> bool:
        """Whether a law's support, or a `where(..., -inf)` written by hand, may end at a parameter."""
        guarded = any(term.law is None and any(True for _ in guards_of(term.loglik)) for term in self.terms)
        return guarded or any(law.distribution.edges() for law, _ in self.laws)

    @cached_property
    def has_written_kink(self) -> bool:
        """Whether a term that uses none of the library's laws has a kink."""
        own = [term.loglik for term in self.terms if not term.law and not term.mentions]
        return any(smooth_kinks(loglik, self.unknown, [loglik])[1] for loglik in own)

    @cached_property
    def angles(self) -> list[int]:
        """The places of the parameters that matter only modulo 2π."""
        angles = {angle for law, _ in self.laws for angle in law.distribution.angles()}
        return [j for j, p in enumerate(self.free) if p in angles and p not in self.constrained]

    @cached_property
    def absorbers(self) -> dict[Expr, tuple[Expr, ...]]:
        """For the predictor of an ordered outcome, the cutpoints that play the part of its intercept."""
        laws = [law.distribution for law, _ in self.stated]
        if len(self.terms) != 1 or not laws or not isinstance(law := laws[0], Ordered):
            return {}
        cuts = tuple(law.cutpoints)
        bare = len(set(cuts) & (self.unknown - law.eta.symbols)) == len(cuts)
        places = zip(self.split.predictors, self.split.nodes)
        whole = linear_form(law.eta, self.unknown).terms
        return {
            symbol: cuts
            for symbol, node in places
            if bare
            and node.symbols <= law.eta.symbols
            and self.split.predictors[symbol].terms.items() <= whole.items()
        }

    @cached_property
    def constants(self) -> tuple[Expr, ...]:
        return known_parameters(self.split)

    @cached_property
    def sums(self) -> Sums:
        return Sums(self.split.roots[0], self.split.scalars, tuple(self.split.predictors), self.constants)

    def cross_sums(self, count: int) -> Sums:
        """Return sums that give only the Hessian's block between the first `count` parameters and the rest."""
        split = self.split
        left, right = split.slots_of(self.free[:count]), split.slots_of(self.free[count:])
        return Sums(split.roots[0], split.scalars, tuple(split.predictors), self.constants, (left, right))

    @cached_property
    def complete(self) -> bool:
        """Whether every row needs every column, so that none of them holds a NaN."""
        return all(term.condition is ONE for term in self.terms)

    @cached_property
    def single_peak(self) -> bool:
        """Whether theory says that there is at most one local maximum, which makes one start enough."""
        own = [term.loglik.symbols & self.unknown for term in self.terms]
        return (
            0 < len(self.stated) == len(self.terms)
            and sum(map(len, own)) == len(self.free)
            and all(law.distribution.single_peak(self._link_of) for law, _ in self.stated)
        )

    def _link_of(self, argument: Expr) -> str:
        def is_known(expr: Expr) -> bool:
            return self.unknown.isdisjoint(expr.symbols)

        if is_known(argument):
            return "known"
        if argument in self.unknown:
            return "scalar"
        if argument.op is ops.multiply:  # an exposure times a rate
            rates = [arg for arg in argument.args if not is_known(arg)]
            argument = rates[0] if len(rates) == 1 and rates[0].op is ops.exp else argument
        link, inner = "identity", argument
        if argument.op in (ops.exp, ops.logistic, ops.normcdf):
            link, inner = argument.op.name, argument.args[0]
        elif (hazard := ops.log(-ops.log1p(-argument))).op is not ops.log:
            link, inner = "cloglog", hazard
        return link if is_known(linear_form(inner, self.unknown).rest) else "other"


_plan = lru_cache(maxsize=256)(Plan)


def plan_of(task: Task) -> Plan:
    return _plan(task.stage, task.free, task.constraints, task.firth)
