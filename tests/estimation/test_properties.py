"""Seeded random problems against exact answers. THETAHAT_TRIALS=3000 makes a long run."""

import os

import numpy as np
import pytest
from scipy import optimize, stats

SEEDS = range(int(os.environ.get("THETAHAT_TRIALS", "40")))


def trials(share=1):
    return map(np.random.default_rng, SEEDS[: len(SEEDS) // share])


def test_the_global_maximum_of_small_cauchy_samples(quiet_fit):
    for rng in trials():
        x = rng.standard_cauchy(rng.integers(2, 12)) * rng.choice([1, 3, 10])
        # Every maximum lies within 1 of an observation.
        grid = (x[:, None] + np.linspace(-1, 1, 401)).ravel()
        fit = quiet_fit("x ~ Cauchy(m, 1)", x)
        assert fit.status == "converged"
        assert fit.loglik > stats.cauchy.logpdf(x[:, None], grid).sum(axis=0).max() - 1e-9


def test_the_best_root_of_the_bivariate_normals_cubic(quiet_fit):
    for rng in trials():
        x, y = rng.normal(scale=rng.choice([0.3, 0.5, 1]), size=(2, n := rng.integers(2, 10)))
        cross, squares = x @ y, x @ x + y @ y
        roots = np.roots([-n, cross, n - squares, cross])
        roots = roots.real[(np.abs(roots.imag) < 1e-9) & (np.abs(roots.real) < 1)]
        heights = -n / 2 * np.log1p(-(roots**2)) - (squares - 2 * roots * cross) / (2 - 2 * roots**2)
        fit = quiet_fit("(x, y) ~ BivariateNormal(0, 0, 1, 1, rho)", {"x": x, "y": y})
        assert fit.params["rho"] == pytest.approx(roots[heights.argmax()], abs=1e-7)
        rival = len(roots) == 3 and np.ptp(np.sort(heights)[1:]) < 10
        assert [d.code for d in fit.diagnoses] == ["multiple_maxima"] * bool(rival)


def test_the_separation_verdict_is_that_of_an_exact_linear_program(quiet_fit):
    for rng in trials():
        n, p = rng.integers(4, 25), rng.integers(1, 4)
        x = np.where(rng.random(p) < 0.5, rng.integers(0, 3, (n, p)), rng.normal(size=(n, p)).round(1))
        y = 2 * x @ rng.normal(size=p) + rng.logistic(size=n) > 0
        forms = np.c_[np.ones(n), x] * (2 * y - 1)[:, None]
        if np.linalg.matrix_rank(forms) <= p:
            continue
        aims = np.vstack([np.eye(p + 1), -np.eye(p + 1)])
        reach = [-optimize.linprog(-aim, A_ub=-forms, b_ub=np.zeros(n), bounds=(-1, 1)).fun for aim in aims]
        up, down = np.reshape(reach, (2, -1)) > 1e-7

        columns = {f"x{j}": x[:, j] * 10.0 ** rng.integers(-6, 7) for j in range(p)}
        link = rng.choice(["logistic({})", "normcdf({})", "1 - exp(-exp({}))"])
        fit = quiet_fit(
            f"y ~ Bernoulli({link.format('linear(' + '+'.join(columns) + ')')})", columns | {"y": y}
        )
        assert fit.status == ("nonexistent" if (up | down).any() else "converged")
        expected = np.where(up & down, np.nan, np.where(up, np.inf, np.where(down, -np.inf, 0)))
        np.testing.assert_array_equal(fit.params.mask(np.isfinite(fit.params + fit.se), 0), expected)


REGULAR = {
    "y ~ Normal(a + b*x, s)": lambda rng, x: x + rng.normal(size=len(x)),
    "y ~ Logistic(a + b*x, s)": lambda rng, x: rng.logistic(x),
    "y ~ Cauchy(a + b*x, s)": lambda rng, x: x + rng.standard_cauchy(len(x)),
    "y ~ StudentT(4, a + b*x, s)": lambda rng, x: x + rng.standard_t(4, len(x)),
    "y ~ GEV(a + b*x, s, k)": lambda rng, x: rng.gumbel(x),
    "y ~ Gamma(k, mean=exp(a + b*x))": lambda rng, x: rng.gamma(2, np.exp(0.3 * x)),
    "y ~ Weibull(k, exp(a + b*x))": lambda rng, x: rng.weibull(2, len(x)),
}


def test_regular_problems_raise_no_alarm_in_any_units(quiet_fit):
    for rng in trials():
        model, x = rng.choice(list(REGULAR)), rng.normal(size=rng.choice([80, 200]))
        y, (across, up) = REGULAR[model](rng, x), 10.0 ** rng.integers(-9, 10, 2)
        good = quiet_fit(model, {"x": x, "y": y})
        odd = quiet_fit(model, {"x": (x + rng.choice([0, 2e3, 1e6])) * across, "y": y * up})
        assert (odd.status, odd.diagnoses) == ("converged", ())
        assert odd.params["b"] / odd.se["b"] == pytest.approx(good.params["b"] / good.se["b"], abs=1e-4)
        assert odd.loglik == pytest.approx(good.loglik - len(x) * np.log(up), abs=1e-6)


def test_a_negative_binomials_size_is_finite_only_if_the_variance_exceeds_the_mean(quiet_fit):
    for rng in trials():
        x = rng.poisson(rng.choice([0.5, 3, 50]), rng.integers(5, 200))
        if abs(x.var() - x.mean()) > 1e-9:
            fit = quiet_fit("x ~ NegativeBinomial(mean=m, size=k)", x)
            assert fit.status == ("converged" if x.var() > x.mean() else "boundary")
            assert fit.params["m"] == pytest.approx(x.mean())


def test_least_absolute_deviations_with_ties(quiet_fit):
    for rng in trials(2):
        n = rng.integers(12, 100)
        x = np.c_[np.ones(n), rng.normal(size=(n, 2)).round(rng.choice([0, 1, 6]))]
        y = (x @ [1, 2, 3] + 3 * rng.laplace(size=n)).round(rng.choice([0, 6]))
        bounds = [(None, None)] * 3 + [(0, None)] * 2 * n
        least = optimize.linprog(
            np.r_[0, 0, 0, np.ones(2 * n)], A_eq=np.c_[x, np.eye(n), -np.eye(n)], b_eq=y, bounds=bounds
        )
        fit = quiet_fit("y ~ Laplace(linear(u + v), s)", {"y": y, "u": x[:, 1], "v": x[:, 2]})
        assert fit.status == "converged"
        assert fit.params["s"] == pytest.approx(least.fun / n, rel=1e-8)


def test_a_heywood_case_ends_on_the_best_face(quiet_fit):
    covariance = "[[a*a + u, a*b, a*c], [a*b, b*b + v, b*c], [a*c, b*c, c*c + w]]"
    model = f"(x0, x1, x2) ~ MultivariateNormal([m0, m1, m2], cov={covariance}); a > 0; u > 0; v > 0; w > 0"
    for rng in trials(4):
        x = np.outer([0.95, 0.6, 0.4], rng.normal(size=40)) + rng.normal(size=(3, 40)) * [[0.3], [0.8], [0.9]]
        s, fit = np.cov(x, ddof=0), quiet_fit(model, {f"x{j}": values for j, values in enumerate(x)})
        squared_loadings = np.array([s[j, j - 1] * s[j, j - 2] / s[j - 1, j - 2] for j in range(3)])
        if ((squared_loadings > 0) & (squared_loadings < s.diagonal())).all():
            status, determinant = "converged", np.linalg.det(s)
        else:  # with one unique variance at 0, the others are two regressions on that variable
            residual = [[s[k, k] - (k != j) * s[j, k] ** 2 / s[j, j] for k in range(3)] for j in range(3)]
            status, determinant = "boundary", np.prod(residual, axis=1).min()
        assert fit.status == status
        assert fit.loglik == pytest.approx(
            -20 * (3 * np.log(2 * np.pi * np.e) + np.log(determinant)), abs=1e-7
        )


def test_a_skew_normal_is_never_below_its_half_normal_limits(quiet_fit):
    for rng in trials(4):
        x = stats.skewnorm.rvs(4, size=25, random_state=rng)
        limits = [
            stats.halfnorm.logpdf(d, scale=np.sqrt(np.mean(d**2))).sum() for d in (x - x.min(), x.max() - x)
        ]
        fit = quiet_fit("x ~ SkewNormal(m, s, a)", x)
        assert fit.status in ("converged", "boundary")
        assert fit.loglik > max(limits) - 1e-5


def test_a_broken_stick_is_never_below_a_grid_of_knots(quiet_fit):
    for rng in trials(4):
        x = np.sort(rng.uniform(0, 10, 40))
        y = 1 + 0.5 * x - np.maximum(x - 6, 0) + 0.7 * rng.normal(size=40)
        designs = (
            np.c_[np.ones(40), x, np.maximum(x - knot, 0)]
            for knot in [*x[2:-2], *np.linspace(x[2], x[-3], 99)]
        )
        least = min(np.linalg.lstsq(design, y)[1].sum() for design in designs)
        fit = quiet_fit("y ~ Normal(a + b*x + c*maximum(x - k, 0), s)", {"x": x, "y": y})
        assert fit.status in ("converged", "unidentified")
        assert fit.params["s"] < np.sqrt(least / 40) + 1e-8
