"""Composite operations spelt out in simpler ones, so that related ones share their costly parts."""

import math
from collections.abc import Callable, Mapping, Sequence

from thetahat.graph import ONE, Expr, Op, ops, postorder
from thetahat.graph.expr import intern

SCALED_TAIL = Op("scaled_tail")  # normcdf(-z) exp(z^2 / 2) for z >= 0
BELL = Op("bell")  # exp(-z^2 / 2)


def _plain(op: Op, *args: Expr) -> Expr:
    """Build a node without the rewrites, which would put the composite back together."""
    return intern(op, args)


def _decay(x: Expr) -> Expr:
    return ops.exp(-abs(x))


def _logistic(x: Expr) -> Expr:
    larger = _plain(ops.divide, ONE, 1 + _decay(x))
    return ops.where(x < 0, _decay(x) * larger, larger)


def _log_logistic(x: Expr) -> Expr:
    return ops.where(x < 0, x, -0.0) - _plain(ops.log1p, _decay(x))


def _logaddexp(a: Expr, b: Expr) -> Expr:
    gain = ops.where(ops.equal(a, b), math.log(2), _plain(ops.log1p, _decay(a - b)))  # inf - inf is NaN
    return ops.where(a < b, b, a) + gain


def _log1mexp(a: Expr) -> Expr:
    return ops.where(a > -math.log(2), _plain(ops.log, -ops.expm1(a)), _plain(ops.log1p, -ops.exp(a)))


def _tanh(x: Expr) -> Expr:
    drop = ops.expm1(-2 * abs(x))
    return ops.sign(x) * (-drop / (drop + 2))


def _tail(z: Expr) -> Expr:
    return SCALED_TAIL(abs(z)) * BELL(abs(z))


def _log_normcdf(z: Expr) -> Expr:
    # One logarithm serves both sides; above 0, the last term restores what 1 - tail rounds away.
    body = 1 - _tail(z)
    rest = ops.where(z < 0, -0.5 * z * z, (_plain(ops.subtract, ONE, body) - _tail(z)) / body)
    return ops.log(ops.where(z < 0, SCALED_TAIL(abs(z)), body)) + rest


def _inverse_mills(z: Expr) -> Expr:
    density = ops.where(z < 0, 1, BELL(abs(z))) * (1 / math.sqrt(2 * math.pi))
    return density / ops.where(z < 0, SCALED_TAIL(abs(z)), 1 - _tail(z))


_EXPANSIONS: dict[Op, Callable[..., Expr]] = {
    ops.hold: lambda x: x,
    ops.logistic: _logistic,
    ops.log_logistic: _log_logistic,
    ops.logaddexp: _logaddexp,
    ops.log1mexp: _log1mexp,
    ops.tanh: _tanh,
    ops.normcdf: lambda z: ops.where(z < 0, _tail(z), 1 - _tail(z)),
    ops.log_normcdf: _log_normcdf,
    ops.inverse_mills: _inverse_mills,
}


def expand(roots: Sequence[Expr], symbols: Mapping[Expr, Expr]) -> list[Expr]:
    """Return `roots` without composite operations, and with these `symbols` replaced."""
    new = dict(symbols)
    for node in postorder(roots, skip=symbols.__contains__):
        args = tuple([new[arg] for arg in node.args])
        if node.op in _EXPANSIONS:
            new[node] = _EXPANSIONS[node.op](*args)
        else:
            new[node] = node if args == node.args else intern(node.op, args)
    return [new[root] for root in roots]
