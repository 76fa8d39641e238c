"""Each operation's value and derivatives against mpmath."""

import mpmath
import numpy as np
import pytest
from graph.exact_ops import BINARY, UNARY

from thetahat.graph import ZERO, column, derivative, directional, evaluate, gradient, hessian, ops, parameter
from thetahat.graph.expr import OPS

A, B, X = parameter("a"), parameter("b"), column("x")
POINTS = {
    "log1mexp": [-30, -0.7, -1e-3],
    "norminv": [1e-3, 0.3, 0.9],
    "log1p": [-0.9, 1e-9, 30],
    "log1pmx": [-0.9, 1e-9, 30],
    **{name: [0.01, 1.7, 12, 300] for name in UNARY if name.startswith(("polygamma", "stirling", "lgamma"))},
    **{name: [1e-3, 0.7, 30] for name in ("log", "sqrt")},
}


@pytest.mark.parametrize("name", UNARY)
def test_one_argument_to_second_order(name):
    build, exact = UNARY[name]
    expr = build(A)
    for order in range(3):
        for a in POINTS.get(name, [-9, -0.6, 0.3, 8]):
            with mpmath.workdps(60):
                truth = float(mpmath.diff(exact, a, order))
            # Each derivative of the inverse Mills ratio cancels two digits at -9.
            tolerance = 1e-9 if name == "inverse_mills" else 1e-12
            assert evaluate([expr], {A: a})[0] == pytest.approx(truth, rel=tolerance, abs=1e-55)
        expr = derivative(expr, A)


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("point", [(0.4, 1.7), (3.0, -2.5)])
def test_two_arguments_to_second_order(name, point):
    build, exact = BINARY[name]
    first = gradient(build(A, B), [A, B])
    second = hessian(first, [A, B])
    found = {(0, 0): build(A, B), (1, 0): first[0], (0, 1): first[1]}
    found |= {(2 - i - j, i + j): second.get((i, j), ZERO) for i, j in [(0, 0), (0, 1), (1, 1)]}
    for orders, expr in found.items():
        with mpmath.workdps(40):
            truth = float(mpmath.diff(exact, point, orders))
        assert evaluate([expr], dict(zip((A, B), point)))[0] == pytest.approx(truth, rel=1e-13, abs=1e-30)


def test_no_rule_is_left_untested():
    tested = {name.rstrip("01234") if name not in OPS else name for name in [*UNARY, *BINARY]}
    assert {name for name, op in OPS.items() if op.partials is not None} <= tested


def to_second_order(expr, values):
    first = derivative(expr, A)
    return np.array(np.broadcast_arrays(*evaluate([expr, first, derivative(first, A)], values)))


@pytest.mark.parametrize(
    "expr",
    [
        ops.where(X > 0, ops.sqrt(A * X), A * A),
        ops.select(X > 0, A * A, ops.sqrt(A * X)),
        A * A + ops.times(X + 1, ops.log(A * X)),
    ],
)
def test_an_untaken_branch_leaks_no_nan(expr):
    assert to_second_order(expr, {A: 3.0, X: -1.0}).tolist() == [9, 6, 2]


def test_a_term_that_has_underflowed_cancels_an_overflow():
    assert to_second_order(ops.exp(-ops.exp(A)), {A: 800.0}).tolist() == [0, 0, 0]


def test_a_power_of_zero_is_flat_in_its_exponent():
    assert to_second_order(X**A, {A: 2.5, X: 0.0}).tolist() == [0, 0, 0]


def test_steps_and_held_values_are_constant():
    assert derivative(ops.floor(A) + ops.sign(A) + (A < 1) + ops.hold(A * A), A) is ZERO


def test_a_direction_combines_partials():
    (rate,) = directional([A * A * B], {A: X, B: 2 * X})
    assert evaluate([rate], {A: 3.0, B: 5.0, X: 2.0})[0] == 30 * 2 + 9 * 4


def test_loops_differentiate_term_by_term():
    # The log of the exponential series is a, even where every term overflows.
    series = ops.log_sum_over(3000, lambda j: j * ops.log(A) - ops.lgamma(j + 1))
    np.testing.assert_allclose(to_second_order(series, {A: 900.0}), [900, 1, 0], rtol=1e-12, atol=1e-12)
    powers = ops.sum_over(X, lambda j: ops.sum_over(j, lambda k: A * A * k))
    assert to_second_order(powers, {A: 3.0, X: np.array([0.0, 4.0])}).tolist() == [[0, 36], [0, 24], [0, 8]]
