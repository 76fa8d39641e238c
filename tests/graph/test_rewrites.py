"""Both sides of each rewrite."""

import itertools

import mpmath
import numpy as np
import pytest
from graph.exact_ops import BINARY, UNARY

from thetahat.graph import CONSTANT, ONE, ZERO, column, constant, evaluate, ops, substitute
from thetahat.graph.expr import intern
from thetahat.graph.rewrites import REWRITES, WILDCARDS, A, B, X, Y

U, V = column("u"), column("v")


def exactly(node, values):
    if not node.args:
        return mpmath.mpf(node.payload if node.op is CONSTANT else values[node])
    return (UNARY | BINARY)[node.op.name][1](*(exactly(arg, values) for arg in node.args))


@pytest.mark.parametrize("rewrite", REWRITES, ids=lambda rewrite: str(rewrite.pattern))
def test_the_result_has_the_exact_value_of_the_pattern(rewrite):
    checked = 0
    for x, y in itertools.product([-45, -2, -0.3, -1e-20, 1e-20, 0.4, 3, 45], [-900, 0.7]):
        values = {X: x, Y: y, A: 0.3, B: 1.9}
        with mpmath.workdps(480):  # enough to hold 1 - normcdf(45)
            truth = exactly(rewrite.pattern, values)
        if isinstance(truth, mpmath.mpf):  # and not complex, as it is outside the domain
            assert evaluate([rewrite.result], values)[0] == pytest.approx(float(truth), rel=1e-13, abs=1e-300)
            checked += 1
    assert checked >= 8


@pytest.mark.parametrize("rewrite", REWRITES, ids=lambda rewrite: str(rewrite.pattern))
def test_the_result_keeps_the_limits_of_the_pattern(rewrite):
    edges = [0.0, np.inf, -np.inf, np.nan]
    x, y = np.array(list(itertools.product(edges, [*edges, 1.0]))).T
    values = {X: x, Y: y, A: 0.3, B: 1.9}
    before, after = np.broadcast_arrays(*evaluate([rewrite.pattern, rewrite.result], values))
    defined = ~np.isnan(before)
    np.testing.assert_allclose(after[defined], before[defined], rtol=1e-15)
    assert np.isnan(after[np.isnan(x)]).all()


@pytest.mark.parametrize("rewrite", REWRITES, ids=lambda rewrite: str(rewrite.pattern))
def test_each_rewrite_fires(rewrite):
    names = {wildcard: column(wildcard.name[1:]) for wildcard in WILDCARDS}
    built, expected = substitute([rewrite.pattern, rewrite.result], names)
    assert built is expected


def test_sums_and_products_match_in_either_order():
    assert ops.log(ops.exp(U) + 1) is ops.log(1 + ops.exp(U)) is -ops.log_logistic(-U)
    assert ops.log(ops.exp(U) * V) is ops.log(V) + U


@pytest.mark.parametrize(
    ("op", "args"),
    [
        *[(op, args) for op in (ops.add, ops.subtract) for args in [(U, 0), (0, U), (U, -V), (-U, V)]],
        *[(op, args) for op in (ops.multiply, ops.times) for k in (0, 1, -1, 3) for args in [(U, k), (k, U)]],
        *[(ops.power, (U, k)) for k in (-8, -3, -1, -0.5, 0, 0.5, 1, 2, 5, 8)],
        (ops.divide, (U, 1)),
        (ops.negative, (-U,)),
        *[(ops.where, args) for args in [(0, U, V), (2, U, V), (V, U, U)]],
        *[(ops.select, (k, U, V)) for k in (0, 1, 2, 0.5)],
        (ops.both, (U, ZERO)),
        (ops.either, (U, ONE)),
    ],
    ids=str,
)
def test_identities_of_arithmetic(op, args):
    edges = [0.0, 0.3, -1.7, np.inf, np.nan]
    values = dict(zip((U, V), np.array(list(itertools.product(edges, edges))).T))
    plain = intern(op, tuple(arg if hasattr(arg, "op") else constant(arg) for arg in args))
    np.testing.assert_allclose(*np.broadcast_arrays(*evaluate([op(*args), plain], values)), rtol=1e-15)
