"""Sums, gradients and Hessians against the interpreter and dense linear algebra."""

import pickle

import numpy as np
import pytest

from thetahat.graph import column, constant, derivative, evaluate, ops, parameter
from thetahat.kernels import Design, Factor, Sums, set_threads
from thetahat.kernels.driver import BLOCK

X, Y, ETA, ZETA = map(column, ["x", "y", "eta", "zeta"])
A, B, C = map(parameter, "abc")
# Every pair of variables has a mixed derivative.
MODEL = -0.5 * ((Y - ETA) * ops.exp(-ZETA * A)) ** 2 + ops.log_logistic(B * ETA + C * A) - ZETA * B
NONE = np.empty((1, 0))


def reference(expr, scalars, etas, constants, columns, designs, weights, size, point, replicate=0):
    """Return the value, gradient and Hessian by the chain rule on dense matrices."""

    def pick(values):
        return values if values.ndim == 1 else values[replicate]

    blocks = [np.ones((size, 1))] * len(scalars) + [d.dense(np.arange(size), replicate) for d in designs]
    pieces = np.split(point, np.cumsum([block.shape[1] for block in blocks])[:-1])
    variables = [*scalars, *etas]
    values = {symbol: pick(given) for symbol, given in columns.items()} | constants
    values |= {symbol: block @ piece for symbol, block, piece in zip(variables, blocks, pieces)}
    w = np.ones(size) if weights is None else pick(weights)

    def weighted(root):
        return w * np.where(w != 0, evaluate([root], values)[0], 0)

    first = [derivative(expr, symbol) for symbol in variables]
    hessian = [
        [(left.T * weighted(derivative(slope, symbol))) @ right for symbol, right in zip(variables, blocks)]
        for slope, left in zip(first, blocks)
    ]
    gradient = np.concatenate([weighted(slope) @ block for slope, block in zip(first, blocks)])
    return weighted(expr).sum(), gradient, np.block(hessian)


def check(expr, scalars, etas, constants, columns, designs, weights, size, replicates=(0,)):
    width = len(scalars) + sum(design.width for design in designs)
    points = np.random.default_rng(size).uniform(0.05, 0.4, (len(replicates), width)) / np.sqrt(width)
    bound = Sums(expr, scalars, etas, list(constants)).bind(columns, designs, weights, size)
    found = bound(points, np.tile(list(constants.values()), (len(points), 1)), np.array(replicates))
    for place, (point, replicate) in enumerate(zip(points, replicates)):
        expected = reference(
            expr, scalars, etas, constants, columns, designs, weights, size, point, replicate
        )
        for got, want in zip(found, expected):
            assert np.isfinite(want).all()
            np.testing.assert_allclose(got[place], want, rtol=0, atol=1e-12 * np.abs(want).max(initial=1))
    np.testing.assert_array_equal(found[2], found[2].transpose(0, 2, 1))


def make_design(rng, size, dense, factors=(), replicates=None):
    def shape():
        return (replicates, size) if replicates and rng.random() < 0.5 else size

    return Design(
        [rng.normal(size=shape()) if j else None for j in range(dense)],
        rng.normal(size=dense) / 4,
        [
            Factor(
                rng.integers(-1, width, shape(), np.int32), width, rng.normal(size=shape()) if k % 2 else None
            )
            for k, width in enumerate(factors)
        ],
    )


def check_model(size, first, second, replicates=None):
    rng = np.random.default_rng(size)
    shape = (replicates, size) if replicates else size
    designs = [make_design(rng, size, *spec, replicates) for spec in (first, second)]
    weights = rng.integers(0, 3, shape) * 1.0
    used = (2, 0, 2, 1) if replicates else (0,)
    check(MODEL, [A, B], [ETA, ZETA], {C: 0.3}, {Y: rng.normal(size=shape)}, designs, weights, size, used)


def test_every_row_count_to_beyond_two_blocks():
    rng = np.random.default_rng(0)
    most = 2 * BLOCK + 10
    x, y, codes = rng.normal(size=most), rng.normal(size=most), rng.integers(-1, 2, most, np.int32)
    point = np.array([0.5, 0.1, 0.2, 0.3, 0.4])
    kernel = Sums(-0.5 * (Y - ETA - A) ** 2, [A], [ETA], [])
    matrix = np.column_stack([np.ones(most), np.ones(most), x - 1, codes == 0, codes == 1])
    for n in range(most + 1):
        design = Design([None, x[:n]], np.array([0.0, 1.0]), [Factor(codes[:n], 2)])
        found = kernel.bind({Y: y[:n]}, [design], None, n)(point[None], NONE)
        residuals = y[:n] - matrix[:n] @ point
        expected = -0.5 * residuals @ residuals, residuals @ matrix[:n], -matrix[:n].T @ matrix[:n]
        for got, want in zip(found, expected):
            np.testing.assert_allclose(got[0], want, rtol=1e-12, atol=1e-11)


SHAPES = [
    *[((dense, ()), (7 - dense // 2, ())) for dense in range(10)],
    ((3, (4,)), (2, ())),
    ((0, (5, 2, 30)), (6, (3, 1))),
    ((2, (13, 2, 3, 20)), (0, (14, 12))),
    ((1, (0, 2)), (0, ())),
    ((70, (3,)), (2, (100,))),
]


@pytest.mark.parametrize(("first", "second"), SHAPES)
def test_designs_of_every_shape(first, second):
    check_model(301, first, second)


@pytest.mark.parametrize("size", [1, 13, 20_011])
def test_replicates_share_some_arrays_and_not_others(size):
    check_model(size, (4, (3, 15)), (3, (15, 2)), replicates=3)


def test_symbols_that_the_expression_lacks_and_empty_lists():
    rng = np.random.default_rng(0)
    columns, design = {Y: rng.normal(size=20)}, make_design(rng, 20, 2, (3,))
    check(A * A * Y, [B, A], [ETA], {C: 1.0}, columns, [design], None, 20)
    check(ETA * Y + A, [A], [ZETA, ETA], {}, columns, [design, design], None, 20)
    check(ops.exp(A), [A], [], {}, {}, [], None, 20)
    value, gradient, hessian = Sums(constant(2), [], [], []).bind({}, [], None, 5)(NONE, NONE)
    assert (value.tolist(), gradient.shape, hessian.shape) == ([10], (1, 0), (1, 0, 0))
    assert Sums(A * Y, [A], [], []).bind(columns, [], None, 20)(np.empty((0, 1)), NONE[:0])[2].shape == (
        0,
        1,
        1,
    )


def test_a_row_of_weight_zero_adds_nothing_whatever_its_value():
    y, weights = np.array([np.nan, 2, 0, -1, np.inf, 3]), np.array([0, 1.5, 0, 0, 0, 2])
    design = make_design(np.random.default_rng(0), 6, 2, (2,))
    expr = ops.log(Y) * ETA * ETA * A + ops.sum_over(Y, lambda j: A * j)
    bound = Sums(expr, [A], [ETA], []).bind({Y: y}, [design], weights, 6)
    point = np.full(5, 0.3)
    expected = reference(expr, [A], [ETA], {}, {Y: np.where(weights, y, 1)}, [design], weights, 6, point)
    for got, want in zip(bound(point[None], NONE), expected):
        np.testing.assert_allclose(got[0], want, rtol=1e-13)


def test_an_infinite_derivative_stays_in_its_own_entries():
    design = make_design(np.random.default_rng(0), 9, 3)
    bound = Sums(ops.sqrt(A) * ETA - ETA * ETA, [A], [ETA], []).bind({}, [design], None, 9)
    value, gradient, hessian = bound(np.array([[0.0, 1, 1, 1]]), NONE)
    assert not np.isfinite(hessian[0, 0]).any()
    assert all(np.isfinite(part).all() for part in (value, gradient[0, 1:], hessian[0, 1:, 1:]))


def random_graph(rng, leaves, depth):
    if depth == 0:
        return leaves[rng.integers(len(leaves))]

    def child(*extra):
        return random_graph(rng, [*leaves, *extra], depth - 1)

    def positive():
        return 0.5 + child() ** 2

    makers = [
        lambda: child() + child(),
        lambda: child() * child(),
        lambda: child() - 0.7 * child(),
        lambda: child() / positive(),
        lambda: positive() ** ops.tanh(child()),
        lambda: ops.logaddexp(child(), child()),
        lambda: ops.log_normcdf(child()) * ops.logistic(child()),
        lambda: ops.lgamma(positive()) + ops.stirling(0, positive()),
        lambda: ops.log1mexp(-positive()) + ops.log1pmx(positive()),
        lambda: ops.where(X < Y, child(), ops.sin(child())),
        lambda: ops.select(ops.floor(abs(X)), child(), child(), 2),
        lambda: ops.sum_over(3 * X, lambda j: child(j / 4, j / 3) / 3),
        lambda: ops.log_sum_over(3, lambda j: child(j / 4, ops.select(j, 0.3, -1, 0.5))),
    ]
    return makers[rng.integers(len(makers))]()


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs(seed):
    rng = np.random.default_rng(seed)
    expr = random_graph(rng, [X, Y, A, A, B, C, ETA, ETA], 3)
    columns = {X: rng.uniform(-2, 2, 37), Y: rng.uniform(-1, 1, 37)}
    designs = [make_design(rng, 37, 2)]
    check(expr, [A, B], [ETA], {C: 0.4}, columns, designs, rng.random(37), 37)

    # Central differences check the derivatives without the graph's own rules.
    steps = 1e-5 * np.vstack([np.zeros(4), np.eye(4), -np.eye(4)])
    bound = Sums(expr, [A, B], [ETA], [C]).bind(columns, designs, None, 37)
    value, gradient, hessian = bound(np.array([0.2, 0.3, 0.1, -0.1]) + steps, np.full((9, 1), 0.4))
    for lower, higher in ((value, gradient), (gradient, hessian)):
        scale = np.abs(higher[0]).max() + np.abs(lower).max()
        np.testing.assert_allclose((lower[1:5] - lower[5:]) / 2e-5, higher[0], rtol=0, atol=1e-7 * scale)


def test_a_graph_of_thousands_of_nodes():
    scalars = [parameter(f"p{k}") for k in range(12)]
    expr = ops.log(ops.total(ops.logistic(p * Y + k) for k, p in enumerate(scalars)) + ETA * ETA) ** 2
    rng = np.random.default_rng(0)
    check(expr, scalars, [ETA], {}, {Y: rng.normal(size=30)}, [make_design(rng, 30, 2)], None, 30)


def test_ten_million_rows_lose_few_digits():
    size = 10_000_000
    value, _, _ = Sums(A, [A], [], []).bind({}, [], None, size)(np.array([[0.1]]), NONE)
    assert value[0] == pytest.approx(0.1 * size, rel=2e-14)


@pytest.mark.parametrize(("size", "batch"), [(60_001, 1), (20_000, 3), (100, 700)])
def test_neither_the_threads_nor_the_batch_change_a_digit(size, batch):
    rng = np.random.default_rng(0)
    designs = [make_design(rng, size, 5, (4, 20)), make_design(rng, size, 2)]
    bound = Sums(MODEL, [A, B], [ETA, ZETA], [C]).bind({Y: rng.normal(size=size)}, designs, None, size)
    points, constants = rng.normal(size=(batch, 33)) / 5, rng.normal(size=(batch, 1))
    results = []
    try:
        for count in (1, 2, 5):
            set_threads(count)
            results.append(bound(points, constants))
    finally:
        set_threads(None)
    for one, two, five, alone in zip(*results, bound(points[-1:], constants[-1:])):
        assert one.tobytes() == two.tobytes() == five.tobytes()
        assert one[-1:].tobytes() == alone.tobytes()


def test_arrays_are_not_copied_and_may_be_read_only():
    y = np.ones(10)
    view = y[:]
    view.flags.writeable = False
    bound = Sums(A * Y, [A], [], []).bind({Y: view}, [], None, 10)
    y[3] = 5
    assert bound(np.ones((1, 1)), NONE)[0] == 14


def test_arrays_of_other_types_and_layouts_are_converted():
    bound = Sums(A * Y, [A], [], []).bind({Y: np.arange(10)[::2]}, [], np.ones(5, bool), 5)
    assert bound(np.array([[1, 0], [2, 0]])[:, :1], np.empty((2, 0)))[0].tolist() == [20, 40]


def test_shapes_that_do_not_fit_are_refused():
    kernel, one = Sums(A * Y, [A], [], []), np.ones((1, 1))
    with pytest.raises(ValueError, match="5 rows"):
        kernel.bind({Y: np.ones(4)}, [], None, 5)
    with pytest.raises(ValueError, match="0 designs"):
        kernel.bind({Y: np.ones(4)}, [Design([None], np.zeros(1))], None, 4)
    bound = kernel.bind({Y: np.ones((2, 4))}, [], None, 4)
    with pytest.raises(ValueError, match="points of shape"):
        bound(np.ones((1, 2)), NONE)
    with pytest.raises(ValueError, match="replicate numbers"):
        bound(one, NONE, np.array([0, 1]))
    for replicate in (2, -1):
        with pytest.raises(IndexError):
            bound(one, NONE, np.array([replicate]))
    with pytest.raises(ValueError, match="neither scalars nor constants"):
        Sums(A * B, [A], [], [])
    with pytest.raises(ValueError, match="twice"):
        Sums(A, [A], [], [A])


def test_sums_pickle():
    kernel = pickle.loads(pickle.dumps(Sums(A * Y * C, [A], [], [C])))
    assert kernel.bind({Y: np.arange(4.0)}, [], None, 4)(np.array([[2.0]]), np.array([[3.0]]))[0] == 36


@pytest.mark.parametrize(("left", "right"), [((A, ETA), (B, ZETA)), ((ETA,), (ETA, A)), ((ZETA,), (ETA,))])
def test_crossed_sums_give_that_part_of_the_hessian_alone(rng, left, right):
    designs = [Design([None, rng.normal(size=300)], np.zeros(2)) for _ in range(2)]
    data, point = {Y: rng.normal(size=300)}, rng.uniform(0.1, 0.4, 6)
    crossed = Sums(MODEL, [A, B], [ETA, ZETA], [C], (left, right)).bind(data, designs, None, 300)
    value, gradient, hessian = crossed(point[None], np.array([[0.7]]))
    whole = reference(MODEL, [A, B], [ETA, ZETA], {C: 0.7}, data, designs, None, 300, point)[2]
    wanted = np.outer(*([slot in side for slot in (A, B, ETA, ETA, ZETA, ZETA)] for side in (left, right)))
    np.testing.assert_allclose(hessian[0], np.where(wanted | wanted.T, whole, 0), rtol=1e-11)
    assert not value.any()
    assert not gradient.any()
