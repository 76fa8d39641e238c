"""Where a law's density changes quickly, and its value close to a pole: what integration needs to know."""

from collections.abc import Iterable
from functools import reduce, singledispatch

from thetahat.distributions.base import Distribution
from thetahat.distributions.bounded import Uniform
from thetahat.distributions.combinator import Combinator
from thetahat.distributions.formulas import larger, smaller
from thetahat.distributions.mixtures import WithZeros
from thetahat.distributions.positive import Exponential
from thetahat.distributions.truncation import Shifted
from thetahat.graph import CONSTANT, INF, ONE, ZERO, Expr, column, ops, postorder
from thetahat.graph.expr import INDEX
from thetahat.graph.ops import exp, floor, hold, log, sqrt, where

OUTCOME = column("`outcome")


def finite_ends(law: Distribution) -> list[Expr]:
    return [end for end in law.support() if abs(end) is not INF]


@singledispatch
def spreads(law: Distribution) -> tuple[Expr, Expr]:
    """Return roughly the least and the greatest length over which the density changes."""
    if isinstance(law, Combinator):
        finest, widest = zip(*map(spreads, law.parts))
        return reduce(smaller, finest), reduce(larger, widest)
    # A bell's height gives its width.
    spread = larger(ONE, 0.4 * exp(-law.logpdf(floor(law.mean())))) if law.discrete else law.spread()
    return spread, spread


@singledispatch
def landmarks(law: Distribution) -> list[Expr]:
    """Return the centres, kinks and jumps inside the support. At run time some may be outside it, or NaN."""
    if isinstance(law, Combinator):
        by = law.by if isinstance(law, Shifted) else ZERO
        marks = [mark + by for part in law.parts for mark in landmarks(part) + finite_ends(part)]
        marks += [ZERO] * isinstance(law, WithZeros)
    elif law.discrete:
        marks = [hold(law.mean())]
    else:
        # A law that measures from its end can still have its bulk far from there. Each mark costs a piece.
        has_bulk = finite_ends(law) and not isinstance(law, Exponential | Uniform)
        marks = _origins(law.logpdf(OUTCOME)) + ([hold(law.mean())] if has_bulk else []) or [ZERO]
    return inside(law, marks)


def inside(law: Distribution, marks: Iterable[Expr]) -> list[Expr]:
    """Return the distinct marks that are not ends of the support."""
    return [mark for mark in dict.fromkeys(marks) if mark not in law.support() and abs(mark) is not INF]


def _origins(density: Expr) -> list[Expr]:
    """Return each point that the formula measures the outcome from, or compares it with.

    Reading them off the graph serves users' own families too.
    """
    origins = {OUTCOME: ZERO}
    folded: dict[Expr, Expr] = {}
    found = []
    for node in postorder([density]):
        for side, arg in enumerate(node.args):
            other = node.args[-1 - side]
            fixed = not any(symbol is OUTCOME or symbol.op is INDEX for symbol in other.symbols)
            if arg in folded:
                found += [folded[arg]] * (node.op not in ops.COMPARISONS)
            elif arg not in origins or node.op is floor:
                continue
            elif node.op is ops.absolute:
                folded[node] = origins[arg]
            elif fixed and node.op is ops.add:
                origins[node] = origins[arg] - other
            elif fixed and node.op is ops.subtract and side == 0:
                origins[node] = origins[arg] + other
            elif fixed and (node.op is ops.subtract or node.op in ops.COMPARISONS):
                found.append(origins[arg] + other)
            elif node.op not in ops.COMPARISONS:
                found.append(origins[arg])
    return found


def log_density_at(law: Distribution, cut: Expr, offset: Expr) -> Expr:
    """Return the log density at cut + offset.

    Beside a pole at an end other than 0 that sum loses the offset, so the pole's power takes over there.
    """
    y, correction = cut + offset, ZERO
    for edge in law.ends():
        if edge.end is ZERO or (edge.power.op is CONSTANT and edge.power.payload >= 1):
            continue
        end, inwards = hold(edge.end), -1 if edge.upper else 1
        margin = (end + inwards * sqrt(2.0**-54 * abs(end) * hold(law.spread()))) - end
        share = ((cut - edge.end) + offset) / margin
        close = (edge.power < 1) & (share > 0) & (share < 1)
        y = where(close, edge.end + margin, y)
        correction = where(close, (edge.power - 1) * log(share), correction)
    return law.logpdf(y) + correction
