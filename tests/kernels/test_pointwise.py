"""Row-by-row evaluation, loops included, against the interpreter and closed forms."""

import numpy as np
import pytest

from thetahat.graph import column, constant, evaluate, ops, parameter
from thetahat.kernels import compute, pointwise
from thetahat.kernels.pointwise import run_compiled

X, Y, A, B = column("x"), column("y"), parameter("a"), parameter("b")


@pytest.mark.parametrize(("size", "compiles"), [(7, False), (50_003, True)])
def test_compute_keeps_the_shapes_of_the_interpreter(monkeypatch, size, compiles):
    shapes = []
    monkeypatch.setattr(
        pointwise, "run_compiled", lambda *args: shapes.append(args[2]) or run_compiled(*args)
    )
    rng = np.random.default_rng(0)
    # A parameter may vary by row, and a column may be one number.
    values = {X: rng.random(size), Y: 0.5, A: rng.random((3, 1)), B: rng.random((3, size))}

    def dear(z):
        return ops.sum_over(20, lambda j: ops.log1p(z * j))

    roots = [dear(X * Y), dear(A * X), dear(B + Y), dear(A), X, constant(2), ops.exp(Y), dear(X * Y)]
    for got, want in zip(compute(roots, values), evaluate(roots, values), strict=True):
        assert np.shape(got) == np.shape(want)
        np.testing.assert_allclose(got, want, rtol=1e-14)
    assert shapes == ([(size,), (3, size)] if compiles else [])


COUNTS = np.array([0, 1, 5, np.nan, -3, 2.5, 40, 1, 0, 17, 3])
ROUNDS = np.ceil(np.where(COUNTS > 0, COUNTS, 0))


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (ops.sum_over(X, lambda j: j), ROUNDS * (ROUNDS - 1) / 2),
        (ops.sum_over(X, lambda j: A), 2 * ROUNDS),
        (ops.sum_over(X, lambda j: ops.sum_over(j, lambda k: k)), ROUNDS * (ROUNDS - 1) * (ROUNDS - 2) / 6),
        (ops.sum_over(A, lambda j: ops.sum_over(X, lambda k: j + 1)), 3 * ROUNDS),
        (ops.sum_over(4, lambda j: ops.select(j, 1, 2, 4, 8) * A) + X, 30 + COUNTS),
        (ops.sum_over(X, lambda j: ops.select(j, 1, 2, 4)), np.where(ROUNDS > 3, np.nan, 2**ROUNDS - 1)),
        (ops.sum_over(X, lambda j: ops.sqrt(ops.floor(X + 0.5) - 1 - j) * 0 + 1), ROUNDS),
        (ops.exp(ops.log_sum_over(X, lambda j: j * ops.log(A) - 2000) + 2000), 2**ROUNDS - 1),
    ],
)
def test_loops_take_a_count_for_each_row(expr, expected):
    values = {X: COUNTS, A: 2.0}
    np.testing.assert_allclose(run_compiled([expr], values, COUNTS.shape)[0], expected, rtol=1e-12)
    np.testing.assert_allclose(evaluate([expr], values)[0], expected, rtol=1e-12)


def test_an_endless_loop_gives_nan_at_once():
    (found,) = run_compiled([ops.sum_over(X, lambda j: 1)], {X: np.array([3, np.inf, 1e18])}, (3,))
    np.testing.assert_equal(found, [3, np.nan, np.nan])
