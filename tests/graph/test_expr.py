"""Nodes, their order of evaluation, and their travel between processes."""

import math
import pickle
import weakref

import numpy as np
import pytest

from thetahat.graph import (
    COLUMN,
    column,
    constant,
    derivative,
    evaluate,
    ops,
    parameter,
    substitute,
    symbols_of,
)
from thetahat.graph.schedule import Loop, schedule

X, Y, A = column("x"), column("y"), parameter("a")


def test_equal_structures_are_one_node():
    assert ops.exp(X * A) is ops.exp(column("x") * parameter("a"))
    assert column("a") is not A
    assert constant(math.nan) is constant(math.nan)
    assert constant(0.0) is not constant(-0.0)
    assert ops.log(2) * 3 is constant(math.log(2) * 3)
    assert np.float64(2) * X is 2 * X


def test_a_node_that_nobody_holds_is_freed():
    node = weakref.ref(column("passing") + 1)
    assert node() is None


def test_an_expression_has_no_truth_value():
    with pytest.raises(TypeError, match="where"):
        bool(X < 1)


def test_symbols_leave_out_bound_indices():
    loop = ops.sum_over(Y, lambda j: A * j + X)
    assert loop.symbols == {X, Y, A}
    assert symbols_of([loop], COLUMN) == [X, Y]
    assert loop.varies
    assert not ops.sum_over(3, lambda j: A * j).varies


def test_substitution_rewrites_afresh():
    assert substitute([ops.log(X)], {X: ops.logistic(A)}) == [ops.log_logistic(A)]


def test_deep_graphs_pickle_differentiate_and_evaluate():
    deep = ops.sum_over(2, lambda j: j * A)
    for _ in range(3000):
        deep = deep + A * X
    assert pickle.loads(pickle.dumps(deep)) is deep
    assert evaluate([deep, derivative(deep, A)], {A: 2.0, X: 1.0}) == [6002, 3001]


def test_loops_over_one_range_are_fused_and_their_invariants_hoisted():
    total = ops.sum_over(Y, lambda j: ops.exp(A * X) * j)
    steps = schedule([total, derivative(total, A)])
    (loop,) = [step for step in steps if isinstance(step, Loop)]
    assert len(loop.results) == 2
    assert ops.exp(A * X) in steps[: steps.index(loop)]


def test_a_long_loop_broadcasts_over_replicates_and_rows():
    x, a = np.array([0.0, 70_000.0, 3.0]), np.array([[1.0], [2.0]])
    (found,) = evaluate([ops.sum_over(X, lambda j: A * j)], {X: x, A: a})
    np.testing.assert_array_equal(found, a * x * (x - 1) / 2)


def test_total_adds_any_number_of_terms():
    for count in range(8):
        assert evaluate([ops.total(X * k for k in range(count))], {X: 1.0})[0] == sum(range(count))
