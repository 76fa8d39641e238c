"""Pseudo likelihood: Heckman's two steps against delicatessen, and how the cost grows with the rows."""

import time
from functools import partial

import numpy as np
import pandas as pd
from harness import Race
from scipy import special

HECKMAN = [
    "sel = linear(x + z); seen ~ Bernoulli(normcdf(sel))",
    "y ~ Normal(linear(x) + lambda * normpdf(sel) / normcdf(sel), s) if seen == 1",
]


def selected(rows=10**5):
    x, z, u, v = np.random.default_rng(3).normal(size=(4, rows))
    seen = 0.3 + 0.5 * x + z + u > 0
    return pd.DataFrame(
        {"x": x, "z": z, "seen": seen * 1.0, "y": np.where(seen, 1 + 2 * x + 0.6 * u + 0.8 * v, np.nan)}
    )


def thetahat(compiled=False):
    import thetahat as th

    def job(frame):
        fit = th.fit(HECKMAN, frame)
        return fit.params, fit.se

    if compiled:
        job(selected())
    return job


def _mills(index):
    return np.sqrt(2 / np.pi) / special.erfcx(-index / np.sqrt(2))


def delicatessen():
    """The equations are written out, since its own for a probit take minutes at this size."""
    from delicatessen import MEstimator

    def job(frame):
        x, z, seen, y = frame.fillna(0).to_numpy().T
        first, sign = np.stack([np.ones(len(x)), x, z]), 2 * seen - 1

        def equations(theta):
            index = theta[:3] @ first
            second = np.stack([first[0], x, _mills(index)])
            residual = seen * (y - theta[3:6] @ second)
            probit = sign * _mills(sign * index) * first
            return np.vstack([probit, residual * second, residual**2 - seen * theta[6] ** 2])

        fit = MEstimator(equations, init=[0, 0, 0.5, 0, 0, 0, 1])
        fit.estimate(solver="hybr", dx=1e-6)
        return [*fit.theta[:-1], abs(fit.theta[-1])], np.sqrt(fit.variance.diagonal())

    return job


def races():
    for compiled in (False, True):
        title = "Heckman's two steps, 1e5 rows" + ", fitted a second time" * compiled
        contenders = {"thetahat": partial(thetahat, compiled), "delicatessen": delicatessen}
        # The standard errors are the point here, so they must agree more closely.
        yield Race(title, selected, contenders, 10, agreement=1e-4)


def _seconds(job, *args):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        job(*args)
        times.append(time.perf_counter() - began)
    return min(times)


def growth():
    """Yield lines on how time grows, with the kernels already compiled."""
    import thetahat as th

    rng = np.random.default_rng(4)
    counts = (rng.poisson(2, 10**7) + rng.binomial(10, 0.7, 10**7)).astype(float)
    stages = ["p := sqrt((mean(x) - var(x)) / 10)", "x ~ Sum(Poisson(theta), Binomial(10, p))"]
    fit, counting = (
        _seconds(th.fit, stages, {"x": counts}),
        _seconds(lambda: np.bincount(counts.astype(np.intp))),
    )
    yield f"Signal plus noise on 1e7 rows: {1000 * fit:.0f} ms; counting its values: {1000 * counting:.0f} ms."

    ranks = ["u := ecdf(x); v := ecdf(y)", "(u, v) ~ GaussianCopula(rho)"]
    for title, model in (
        ("A copula by ranks", ranks),
        ("Logistic regression", "y > 0 ~ Bernoulli(logistic(a + b*x))"),
    ):
        times = []
        for rows in (10**5, 10**6, 10**7):
            x, noise = rng.normal(size=(2, rows))
            times.append(f"{1000 * _seconds(th.fit, model, {'x': x, 'y': x + noise}):.0f}")
        yield f"{title} on 1e5, 1e6 and 1e7 rows: {', '.join(times)} ms."
