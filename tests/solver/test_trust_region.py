import numpy as np
import pytest
from scipy import optimize

from thetahat.solver.cones import Cone
from thetahat.solver.step import bounded_step, newton_step
from thetahat.solver.trust_region import Scales, maximise


def climb(function, starts, **options):
    starts = np.array(starts, dtype=float)
    scales = Scales(np.zeros(starts.shape[1], dtype=bool), np.ones(starts.shape[1]))

    def batched(points, lanes):
        return tuple(np.array(part, dtype=float) for part in zip(*map(function, points)))

    return maximise(batched, starts, scales, **{"tolerance": 1e-12, "iterations": 200} | options)


def rosenbrock(x):
    return -optimize.rosen(x), -optimize.rosen_der(x), -optimize.rosen_hess(x)


@pytest.mark.parametrize("lanes", [1, 3, 100])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_newton_step_solves_or_refuses(rng, lanes, size):
    roots = rng.normal(size=(lanes, size, size + 2))
    curvature, gradient = roots @ roots.transpose(0, 2, 1), rng.normal(size=(lanes, size))
    expected = np.linalg.solve(curvature, gradient[..., None])[..., 0]
    curvature[0, -1, -1] = -1
    steps = newton_step(gradient, curvature)
    assert np.isnan(steps[0]).any()
    np.testing.assert_allclose(steps[1:], expected[1:], rtol=1e-9)


def test_bounded_step_beats_every_point_of_the_disc(rng):
    curvature = rng.normal(size=(200, 2, 2))
    curvature += curvature.transpose(0, 2, 1)
    gradient = rng.normal(size=(200, 2)) * rng.choice([0, 1e-9, 1], (200, 1))
    step = bounded_step(gradient, curvature, np.ones(200))
    angles, radii = np.meshgrid(np.linspace(0, 2 * np.pi, 90), np.linspace(0, 1, 20))
    disc = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=-1).reshape(-1, 2)
    best = (gradient @ disc.T - 0.5 * np.einsum("ka,nab,kb->nk", disc, curvature, disc)).max(axis=1)
    gain = np.vecdot(gradient, step) - 0.5 * np.einsum("na,nab,nb->n", step, curvature, step)
    assert (np.linalg.norm(step, axis=1) <= 1.05).all()
    assert (gain >= best - 1e-7).all()


def test_every_lane_reaches_the_end_of_a_curved_valley(rng):
    found = climb(rosenbrock, rng.normal(scale=3, size=(30, 2)))
    assert found.converged.all()
    np.testing.assert_allclose(found.points, 1, atol=1e-9)


def test_a_lane_does_not_depend_on_its_batch(rng):
    starts = rng.normal(size=(4, 2))
    np.testing.assert_array_equal(
        climb(rosenbrock, starts).points[2], climb(rosenbrock, starts[2:3]).points[0]
    )


def test_a_saddle_is_left():
    def product(x):
        a, b = x
        error = a * b - 1
        return (
            -(error**2),
            [-2 * error * b, -2 * error * a],
            -2 * np.array([[b * b, error + a * b], [error + a * b, a * a]]),
        )

    assert climb(product, [[0, 0]]).points.prod() == pytest.approx(1, abs=1e-6)


def test_a_limit_at_infinity_is_not_called_converged():
    found = climb(lambda x: (-np.exp(-x[0]), np.exp(-x), [-np.exp(-x)]), [[0]])
    assert not found.converged[0]
    assert found.values[0] == pytest.approx(0, abs=1e-12)


def test_steps_outside_the_domain_are_rejected_and_bad_starts_stay():
    found = climb(lambda x: (np.log(x[0]) - x[0], 1 / x - 1, [-1 / x**2]), [[50], [-1]])
    assert found.points[:, 0] == pytest.approx([1, -1])
    assert found.values[1] == -np.inf


def test_cone_tells_strict_forms_and_signs():
    forms = np.array([[1.0, 0, 0], [-1, 0, 0], [0, 1, 1], [0, 1, -1]])
    cone = Cone(forms, np.eye(3))
    assert cone.strict.tolist() == [False, False, True, True]
    np.testing.assert_array_equal([cone.sign_of(axis) for axis in np.eye(3)], [0, 1, np.nan])
