"""Each compiled operation: against mpmath where it is smooth, and against NumPy and SciPy at the edges."""

import itertools

import mpmath
import numpy as np
import pytest
from graph.exact_ops import BINARY, UNARY

from thetahat.graph import column, derivative, evaluate, ops
from thetahat.graph.expr import OPS
from thetahat.kernels import jit
from thetahat.kernels.pointwise import run_compiled

X, Y, Z = map(column, "xyz")
COUNT = 60
rng = np.random.default_rng(1)


def compiled(expr, *arrays):
    return run_compiled([expr], dict(zip((X, Y, Z), arrays)), arrays[0].shape)[0]


def even(low, high):
    return rng.uniform(low, high, COUNT)


def decades(low, high):
    return 10 ** even(low, high)


def both_signs(low, high):
    return decades(low, high) * rng.choice([-1, 1], COUNT)


def ulps(found, exact, *arrays, floor=0.0):
    """Return the worst error in units of the last place of the truth, or of `floor` if that is larger."""
    with mpmath.workdps(60):
        truth = [exact(*map(mpmath.mpf, args)) for args in zip(*arrays)]
        return max(
            float(abs(value - true) / np.spacing(max(abs(float(true)), floor)))
            for value, true in zip(found, truth)
        )


GAMMA = [even(0, 3), even(3, 20), decades(-20, 12)]
NORMAL = [even(-38, 38), even(-4, 4), both_signs(-20, 0)]
# name, the bound in ulp, the size below which the error is absolute, and the arguments
CASES = [
    ("exp", 1.5, 0, [even(-745, 709.7), even(-745, -705), both_signs(-20, 1)]),
    ("expm1", 3, 0, [even(-50, 709.7), even(-2, 2), both_signs(-300, 0)]),
    ("log", 1.5, 0, [decades(-323, 308), even(0.5, 2), 1 + both_signs(-15, -1)]),
    ("log1p", 1.5, 0, [decades(-320, 308), even(-1, 2), both_signs(-18, 0)]),
    ("log1pmx", 6, 0, [decades(0, 300), even(-1, 3), both_signs(-30, 0)]),
    ("log1mexp", 3, 0, [-decades(-300, 2.8), even(-3, 0)]),
    ("logistic", 3, 0, [even(-740, 50), even(-4, 4)]),
    ("log_logistic", 3, 0, [even(-800, 740), even(-4, 4)]),
    ("tanh", 4, 0, [even(-25, 25), even(-1, 1), both_signs(-300, 0)]),
    ("sqrt", 0.5, 0, [decades(-320, 300)]),
    *[(name, 2, 0, [even(-100, 100), both_signs(-20, 20)]) for name in ("sin", "cos", "tan", "atan")],
    ("lgamma", 6, 0, [*GAMMA, decades(12, 300), 1 + both_signs(-15, -1), 2 + both_signs(-15, -1)]),
    ("lgamma", 6, 1, [even(-30, 0)]),
    ("polygamma0", 8, 1, GAMMA),
    *[(f"polygamma{k}", 4 + 3 * k, 0, GAMMA) for k in range(1, 5)],
    *[(f"polygamma{k}", 16, 1 + 15 * k * k, [even(-30, 0), -decades(-20, 0)]) for k in range(3)],
    *[(f"stirling{k}", 6 * (k + 1), 0, [even(10, 30), decades(1, 12)]) for k in range(4)],
    *[(f"stirling{k}", 32, 1, [even(0, 10), decades(-20, 0)]) for k in range(4)],
    ("erf", 3, 0, [even(-7, 7), even(-1.5, 1.5), both_signs(-300, 0)]),
    ("normcdf", 6, 0, NORMAL),
    ("log_normcdf", 6, 0, [*NORMAL, -decades(1, 9)]),
    ("inverse_mills", 6, 0, [*NORMAL, -decades(1, 9)]),
    ("norminv", 6, 0, [even(0, 1), decades(-30, 0)]),
]


@pytest.mark.parametrize(("name", "bound", "floor", "parts"), CASES, ids=[case[0] for case in CASES])
def test_functions_are_within_a_few_ulp(name, bound, floor, parts):
    build, exact = UNARY[name]
    x = rng.permutation(np.concatenate(parts))  # lanes of one vector take different branches
    assert ulps(compiled(build(X), x), exact, x, floor=floor) <= bound


@pytest.mark.parametrize(("largest_log", "bound"), [(30, 2), (705, 16), (745, 16)])
def test_power_does_not_magnify_the_error_of_its_logarithm(largest_log, bound):
    base = np.concatenate([decades(-320, 300), even(0.5, 2), 1 + both_signs(-12, -1)])
    exponent = rng.uniform(-largest_log, min(largest_log, 709), len(base)) / np.log(base)
    assert ulps(compiled(X**Y, base, exponent), BINARY["power"][1], base, exponent) <= bound


def test_logaddexp_is_within_a_few_ulp():
    a, b = np.concatenate([even(-900, 900), even(-3, 3)]), np.concatenate([even(-900, 900), even(-3, 3)])
    assert ulps(compiled(ops.logaddexp(X, Y), a, b), BINARY["logaddexp"][1], a, b, floor=1) <= 2


SIZES = [0.0, 5e-324, 1e-310, 1e-200, 0.5, 1.0, 2.0, 3.0, 710.0, 746.0, 1e200, 1.7e308, np.inf]
EDGES = np.array([np.nan, *SIZES, *(-size for size in SIZES)])
STEPS = {name: (getattr(ops, name), None) for name in ("sign", "floor", "hold")}
TESTS = ("less", "less_equal", "equal", "not_equal", "both", "either")


def assert_matches_interpreter(expr, *arrays):
    (expected,) = evaluate([expr], dict(zip((X, Y, Z), arrays)))
    np.testing.assert_allclose(compiled(expr, *arrays), expected, rtol=1e-13, atol=1e-307)


@pytest.mark.parametrize("name", UNARY | STEPS)
def test_edge_values_of_one_argument(name):
    x = EDGES
    if name.startswith(("polygamma", "stirling", "lgamma")):
        # At the poles the sign is a convention, and SciPy overflows early at subnormals.
        x = x[~((x <= 0) | (x < 1e-305))]
    assert_matches_interpreter((UNARY | STEPS)[name][0](X), x)


def test_gamma_functions_at_their_poles_and_at_subnormals():
    x = np.array([0.0, -1.0, -7.0, 5e-324])
    np.testing.assert_allclose(compiled(ops.lgamma(X), x), [np.inf, np.inf, np.inf, 1074 * np.log(2)])
    np.testing.assert_equal(compiled(ops.polygamma(0, X), x), [-np.inf, np.nan, np.nan, -np.inf])
    np.testing.assert_equal(compiled(ops.polygamma(1, X), x), np.inf)


@pytest.mark.parametrize("name", [*BINARY, *TESTS])
def test_edge_values_of_two_arguments(name):
    assert_matches_interpreter(OPS[name](X, Y), *np.array(list(itertools.product(EDGES, EDGES))).T)


@pytest.mark.parametrize("name", ["expm1", "log1p", "sqrt", "erf"])
def test_negative_zero_keeps_its_sign(name):
    assert np.signbit(compiled(OPS[name](X), np.array([-0.0, 0.0]))).tolist() == [True, False]


@pytest.mark.parametrize(
    "expr",
    [ops.where(X, Y, 7), ops.where(X < Y, X < 1, Y), ops.select(X, 5, 6, 7), ops.select(X, Y, 6, X < Y)],
    ids=str,
)
def test_choices(expr):
    assert_matches_interpreter(expr, *np.array(list(itertools.product(EDGES, EDGES))).T)


def test_no_operation_is_left_untested():
    tested = {name.rstrip("01234") if name not in OPS else name for name in UNARY}
    tested |= {*BINARY, *STEPS, *TESTS, "where", "select"}
    assert {name for name, op in OPS.items() if op.compute is not None} <= tested


@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_the_optimiser_changes_no_digit(name, monkeypatch):
    function = UNARY[name][0](X * Y + 0.3) if name in UNARY else OPS[name](X * Y + 0.3, Y)
    expr = function * X + derivative(function, Y) / 3
    arrays = np.random.default_rng(2).lognormal(size=(2, 500)) * np.resize([1, 1, -1], 500)
    found = []
    for optimise in (False, True):
        monkeypatch.setattr(jit.Source, "code_for", lambda s, _, o=optimise: jit.Code(s._text, s._names, o))
        found.append(compiled(expr, *arrays))
    np.testing.assert_array_equal(*found)
