"""Likelihoods beyond GLMs, against JAX + SciPy, iminuit + Numba and statsmodels. The peers get good starts."""

import math
from functools import partial

import numpy as np
import pandas as pd
from harness import Race

ROWS = 10**6
COVARIATES = [f"x{j}" for j in range(5)]
LINEAR = f"linear({' + '.join(COVARIATES)})"
TEXT = {
    "Student t": "y ~ StudentT(df, m, s)",
    "normal mixture": "y ~ Mixture([Normal(m1, s1), Normal(m2, s2)], [w, 1 - w]); m1 < m2",
    "negative binomial regression": f"y ~ NegativeBinomial(mean=exp({LINEAR}), size=k)",
    "censored Weibull regression": f"y ~ Censored(Weibull(scale=exp({LINEAR}), shape=k), right=censored)",
}


def table(model, rows=ROWS):
    rng = np.random.default_rng(2)
    if model == "Student t":
        return pd.DataFrame({"y": 3 + 2 * rng.standard_t(5, rows)})
    if model == "normal mixture":
        return pd.DataFrame(
            {"y": np.where(rng.random(rows) < 0.35, rng.normal(0, 1, rows), rng.normal(4, 1.5, rows))}
        )
    x = rng.normal(size=(len(COVARIATES), rows))
    frame, mean = pd.DataFrame(dict(zip(COVARIATES, x))), np.exp(1 + np.linspace(-0.3, 0.3, len(x)) @ x)
    if model == "negative binomial regression":
        return frame.assign(y=rng.negative_binomial(2, 2 / (2 + mean)).astype(float))
    times, limits = mean * rng.weibull(1.5, rows), rng.exponential(8, rows)
    return frame.assign(y=np.minimum(times, limits), censored=(limits < times).astype(float))


def _start(model, frame):
    """Return a start, and which of its entries are positive and which lie in (0, 1)."""
    y = frame["y"].to_numpy()
    if model == "Student t":
        return np.array([8, y.mean(), y.std()]), [0, 2], []
    if model == "normal mixture":
        return np.array([y.mean() - y.std(), y.std() / 2, y.mean() + y.std(), y.std() / 2, 0.5]), [1, 3], [4]
    return np.array([np.log(y.mean()), *[0] * len(COVARIATES), 1]), [len(COVARIATES) + 1], []


def thetahat(model):
    import thetahat as th

    def job(frame):
        fit = th.fit(TEXT[model], frame)
        return fit.params, fit.se

    return job


def jax_scipy(model):
    import jax
    import jax.numpy as jnp
    from jax.scipy import special, stats
    from scipy.optimize import minimize

    jax.config.update("jax_enable_x64", True)
    jnp.zeros(1).block_until_ready()

    def rows(p, data):
        y = data["y"]
        if model == "Student t":
            return stats.t.logpdf(y, *p)
        if model == "normal mixture":
            first, second = stats.norm.logpdf(y, p[0], p[1]), stats.norm.logpdf(y, p[2], p[3])
            return jnp.logaddexp(jnp.log(p[4]) + first, jnp.log1p(-p[4]) + second)
        eta, k = p[0] + data["x"] @ p[1:-1], p[-1]
        if model == "negative binomial regression":
            return (
                special.gammaln(y + k)
                - special.gammaln(k)
                + k * jnp.log(k)
                + y * eta
                - (y + k) * jnp.log(k + jnp.exp(eta))
            )
        z = k * (jnp.log(y) - eta)
        return (1 - data["censored"]) * (jnp.log(k) + z) - jnp.exp(z)

    def job(frame):
        data = {name: jnp.asarray(frame[name].to_numpy()) for name in ("y", "censored") if name in frame}
        if COVARIATES[0] in frame:
            data["x"] = jnp.asarray(frame[COVARIATES].to_numpy())
        start, positive, unit = _start(model, frame)
        bounds = [
            (1e-6, None) if j in positive else (1e-6, 1 - 1e-6) if j in unit else (None, None)
            for j in range(len(start))
        ]

        def loss(p, data):
            return -rows(p, data).mean()

        slope = jax.jit(jax.value_and_grad(loss))
        options = {"ftol": 1e-15, "gtol": 1e-8}
        found = minimize(
            lambda p: tuple(map(np.asarray, slope(p, data))), start, jac=True, bounds=bounds, options=options
        )
        hessian = np.asarray(jax.jit(jax.hessian(loss))(found.x, data)) * len(frame)
        return found.x, np.sqrt(np.linalg.inv(hessian).diagonal())

    return job


def minuit(model, frame):
    """Return the fitted Minuit object."""
    import numba
    from iminuit import Minuit

    @numba.njit(parallel=True, fastmath=True)
    def student(p, y):
        total = 0.0
        for i in numba.prange(len(y)):
            total += math.log1p(((y[i] - p[1]) / p[2]) ** 2 / p[0])
        constant = math.lgamma((p[0] + 1) / 2) - math.lgamma(p[0] / 2) - 0.5 * math.log(p[0]) - math.log(p[2])
        return (p[0] + 1) / 2 * total - len(y) * constant

    @numba.njit(parallel=True, fastmath=True)
    def mixture(p, y):
        total = 0.0
        for i in numba.prange(len(y)):
            first = p[4] / p[1] * math.exp(-0.5 * ((y[i] - p[0]) / p[1]) ** 2)
            total -= math.log(first + (1 - p[4]) / p[3] * math.exp(-0.5 * ((y[i] - p[2]) / p[3]) ** 2))
        return total

    y, cost = frame["y"].to_numpy(), student if model == "Student t" else mixture
    start, positive, unit = _start(model, frame)
    fit = Minuit(lambda p: cost(p, y), start)
    fit.errordef, fit.tol = Minuit.LIKELIHOOD, 0.01
    for j in positive + unit:
        fit.limits[j] = (0, 1 if j in unit else None)
    return fit.migrad().hesse()


def iminuit_numba(model):
    import iminuit  # noqa: F401
    import numba

    numba.njit(lambda x: x + 1)(1)  # Numba's first compilation loads the rest of it, which is import time

    def job(frame):
        fit = minuit(model, frame)
        return fit.values, fit.errors

    return job


def statsmodels(model):
    import statsmodels.api as sm

    def job(frame):
        x = np.c_[np.ones(len(frame)), frame[COVARIATES].to_numpy()]
        fit = sm.NegativeBinomial(frame["y"].to_numpy(), x, check_rank=False).fit(
            disp=0, gtol=1e-7, maxiter=200
        )
        alpha = fit.params[-1]
        return [*fit.params[:-1], 1 / alpha], [*fit.bse[:-1], fit.bse[-1] / alpha**2]

    return job


def thetahat_profiles(model):
    import thetahat as th

    return lambda frame: _as_answer(th.fit(TEXT[model], frame).conf_int(method="profile").to_numpy())


def minos(model):
    iminuit_numba(model)

    def job(frame):
        fit = minuit(model, frame).minos(cl=0.95)
        return _as_answer(
            np.array([[x + e.lower, x + e.upper] for x, e in zip(fit.values, fit.merrors.values())])
        )

    return job


def _as_answer(ends):
    return ends.mean(axis=1), ends[:, 1] - ends[:, 0]


def races():
    peers = {
        "Student t": [iminuit_numba, jax_scipy],
        "normal mixture": [iminuit_numba, jax_scipy],
        "negative binomial regression": [statsmodels, jax_scipy],
        "censored Weibull regression": [jax_scipy],
    }
    for model, others in peers.items():
        contenders = {f.__name__.replace("_", " + "): partial(f, model) for f in (thetahat, *others)}
        yield Race(f"{model}, 1e6 rows", partial(table, model), contenders, 10)
    model = "normal mixture"
    contenders = {"thetahat": partial(thetahat_profiles, model), "MINOS + numba": partial(minos, model)}
    yield Race(f"{model} with profile intervals, 1e5 rows", partial(table, model, 10**5), contenders, 5)
