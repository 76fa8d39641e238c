"""Monte Carlo studies and the bootstrap of a small logistic regression, against JAX and a statsmodels loop."""

from functools import partial

import numpy as np
from harness import Race
from regressions import table
from scipy.special import expit

REPS = 10_000
MODEL = "y ~ Bernoulli(logistic(a + b*x0 + c*x1))"
TRUTH = {"a": 0.3, "b": 0.5, "c": -0.4}


def _design(frame):
    return np.c_[np.ones(len(frame)), frame[["x0", "x1"]]]


def _draws(kind, frame):
    """Return each replicate's outcomes and row weights."""
    rng, size = np.random.default_rng(0), len(frame)
    if kind == "study":
        return 1.0 * (rng.random((REPS, size)) < expit(_design(frame) @ list(TRUTH.values()))), np.ones(
            (REPS, size)
        )
    picks = rng.integers(size, size=(REPS, size)) + size * np.arange(REPS)[:, None]
    counts = np.bincount(picks.ravel(), minlength=REPS * size).reshape(REPS, size)
    return np.tile(frame["y"].to_numpy(), (REPS, 1)), counts.astype(float)


def _summary(estimates):
    return np.mean(estimates, axis=0), np.std(estimates, axis=0)


def thetahat(kind):
    import thetahat as th

    def job(frame):
        if kind == "study":
            return _summary(th.study(MODEL, TRUTH, data=frame[["x0", "x1"]], reps=REPS, seed=0).estimates)
        return _summary(th.fit(MODEL, frame).bootstrap(REPS, seed=0).estimates)

    return job


def jax_newton(kind):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jnp.zeros(1).block_until_ready()

    @jax.jit
    def solve(x, y, weights):
        def information(p):
            return jnp.einsum("rn,na,nb->rab", weights * p * (1 - p), x, x)

        def step(_, beta):
            p = jax.nn.sigmoid(beta @ x.T)
            return beta + jnp.linalg.solve(information(p), ((weights * (y - p)) @ x)[..., None])[..., 0]

        beta = jax.lax.fori_loop(0, 6, step, jnp.zeros((REPS, x.shape[1])))
        return beta, jnp.sqrt(
            jnp.diagonal(jnp.linalg.inv(information(jax.nn.sigmoid(beta @ x.T))), axis1=1, axis2=2)
        )

    return lambda frame: _summary(np.asarray(solve(_design(frame), *_draws(kind, frame))[0]))


def statsmodels_loop(kind):
    import statsmodels.api as sm

    def job(frame):
        x, estimates = _design(frame), []
        for y, weights in zip(*_draws(kind, frame)):
            rows = np.repeat(np.arange(len(y)), weights.astype(int))
            fit = sm.Logit(y[rows], x[rows], check_rank=False).fit(disp=0)
            estimates.append([fit.params, fit.bse])
        return _summary(np.array(estimates)[:, 0])

    return job


def races():
    for kind in ("study", "bootstrap"):
        for peer, goal in ((jax_newton, 5), (statsmodels_loop, 40)):
            contenders = {f.__name__.replace("_", " "): partial(f, kind) for f in (thetahat, peer)}
            # The contenders draw different samples, so they agree only up to Monte Carlo error.
            yield Race(
                f"{kind}, 10,000 logistic fits of 100 rows",
                partial(table, "logistic", 100, 2),
                contenders,
                goal,
                0.06,
            )
