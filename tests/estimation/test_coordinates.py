import numpy as np
import pytest

from thetahat.estimation.structure.linear import split_predictors
from thetahat.estimation.structure.ranges import Inequalities
from thetahat.estimation.surfaces.coordinates import Coordinates
from thetahat.graph import column, evaluate, ops, parameter

REGIONS = {
    "box": ([[1, 0, 0], [0, 1, 0], [0, -1, 0]], [0, 1, 1]),
    "order": ([[-1, 1, 0], [0, -1, 1]], [0, 0]),
    "simplex": ([[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, -1, -1]], [0, 0, 0, 1]),
    "ordered shares": ([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [-1, 1, 0]], [0, 0, 1, 1, 0]),
}


def region(name):
    slopes, offsets = REGIONS[name]
    return Inequalities(
        np.array(slopes, dtype=float), np.array([offsets], dtype=float), (False,) * len(slopes)
    )


@pytest.mark.parametrize("name", REGIONS)
@pytest.mark.parametrize("leading", [None, [[0, 1, 0]], [[1, 0, -2]]])
def test_coordinates_cover_the_region_and_nothing_else(rng, name, leading):
    space, first = region(name), np.zeros(4000, dtype=int)
    chart = Coordinates(space, None if leading is None else np.array(leading, dtype=float))
    points = chart.to_points(rng.normal(scale=3, size=(4000, 3)), first)
    assert (points @ space.slopes.T + space.offsets > -1e-12).all()
    trials = rng.uniform(-1, 1, (4000, 3))
    inside = trials[(trials @ space.slopes.T + space.offsets > 0).all(axis=1)]
    which = first[: len(inside)]
    np.testing.assert_allclose(chart.to_points(chart.from_points(inside, which), which), inside, atol=1e-12)


@pytest.mark.parametrize("name", REGIONS)
def test_the_pulled_back_model_has_the_right_derivatives(rng, name):
    chart, slope, bend = Coordinates(region(name)), rng.normal(size=3), rng.normal(size=(3, 3))
    bend += bend.T

    def model(coordinates):
        local = chart.linearised(coordinates, np.zeros(len(coordinates), dtype=int))
        x = local.points
        return local.pull_back(
            (x @ slope + np.vecdot(x, x @ bend) / 2, slope + x @ bend, np.tile(bend, (len(x), 1, 1)))
        )

    at = rng.normal(size=(1, 3))
    (_, (gradient,), (hessian,)), ahead, behind = (
        model(at),
        model(at + 1e-5 * np.eye(3)),
        model(at - 1e-5 * np.eye(3)),
    )
    np.testing.assert_allclose(gradient, (ahead[0] - behind[0]) / 2e-5, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(hessian, (ahead[1] - behind[1]) / 2e-5, rtol=1e-7, atol=1e-9)


def test_a_hand_written_sum_is_one_predictor_however_it_is_used():
    a, b, c, s = parameters = tuple(map(parameter, "abcs"))
    x, y = column("x"), column("y")
    eta = a + b * x / 2 - c * x**2 + ops.log(x)
    root = y * eta - ops.exp(eta) / s
    split = split_predictors((root,), parameters)
    ((symbol, form),) = split.predictors.items()
    assert split.scalars == (s,)
    values = {x: np.array([1.0, 3]), y: np.array([2.0, 5]), a: 0.1, b: 0.2, c: 0.3, s: 0.4}
    (linear,) = evaluate([ops.total(p * term for p, term in form.columns())], values)
    np.testing.assert_allclose(evaluate(split.roots, values | {symbol: linear}), evaluate([root], values))
