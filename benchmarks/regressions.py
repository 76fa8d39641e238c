"""Logistic and Poisson regression against scikit-learn, glum and statsmodels."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Race
from scipy.special import expit

TEXT = {"logistic": "y ~ Bernoulli(logistic(linear({})))", "Poisson": "y ~ Poisson(exp(linear({})))"}


def table(family, rows, columns, levels=0, seed=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(columns, rows)) + 0.5 * rng.normal(size=rows)
    eta = rng.normal(size=columns) @ x * 0.5 / np.sqrt(columns) + 0.3
    frame = pd.DataFrame({f"x{j}": values for j, values in enumerate(x)})
    if levels:
        codes = rng.integers(levels, size=rows)
        eta += rng.normal(scale=0.3, size=levels)[codes]
        frame["g"] = pd.Categorical.from_codes(codes, [f"g{k:03}" for k in range(levels)])
    y = rng.random(rows) < expit(eta) if family == "logistic" else rng.poisson(np.exp(eta))
    return frame.assign(y=y.astype(float)).copy()


def thetahat(family):
    import thetahat as th

    def job(frame):
        fit = th.fit(TEXT[family].format(" + ".join(frame.columns.drop("y"))), frame)
        return fit.params, fit.se

    return job


def thetahat_function():
    import thetahat as th

    def job(frame):
        def loglik(X, y, intercept, beta: th.Vector(frame.shape[1] - 1)):
            eta = intercept + X @ beta
            return y * eta - np.log1p(np.exp(eta))

        fit = th.fit(loglik, {"X": frame.drop(columns="y").to_numpy(), "y": frame["y"]})
        return fit.params, fit.se

    return job


def _design(frame, sparse):
    """Return the columns without an intercept; a factor's dummies are sparse where the peer can use that."""
    numeric = frame.drop(columns=["y", "g"], errors="ignore").to_numpy()
    if "g" not in frame:
        return numeric
    from scipy.sparse import csr_array, hstack

    dummies = csr_array((np.ones(len(frame)), (np.arange(len(frame)), frame["g"].cat.codes)))[:, 1:]
    return (
        hstack([csr_array(numeric), dummies], format="csr") if sparse else np.c_[numeric, dummies.toarray()]
    )


def _errors(family, x, mean):
    weights = mean * (1 - mean) if family == "logistic" else mean
    rooted = x * np.sqrt(weights)[:, None]
    gram, edge = rooted.T @ rooted, x.T @ weights
    gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
    return np.sqrt(np.linalg.inv(np.block([[weights.sum(), edge], [edge[:, None], gram]])).diagonal())


def sklearn(family):
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    def job(frame):
        x, options = _design(frame, sparse=True), {"solver": "newton-cholesky", "tol": 1e-8}
        model = (
            LogisticRegression(C=np.inf, **options)
            if family == "logistic"
            else PoissonRegressor(alpha=0, **options)
        )
        model.fit(x, frame["y"].to_numpy())
        eta = x @ model.coef_.ravel() + model.intercept_
        mean = expit(eta) if family == "logistic" else np.exp(eta)
        return np.append(model.intercept_, model.coef_), _errors(family, x, mean)

    return job


def glum(family):
    from glum import GeneralizedLinearRegressor

    def job(frame):
        name = "binomial" if family == "logistic" else "poisson"
        model = GeneralizedLinearRegressor(family=name, alpha=0, gradient_tol=1e-8, drop_first=True)
        x, y = frame.drop(columns="y"), frame["y"].to_numpy()
        model.fit(x, y)
        errors = model.std_errors(x, y, robust=False, expected_information=True, dispersion=1.0)
        return np.append(model.intercept_, model.coef_), errors

    return job


def statsmodels(family):
    import statsmodels.api as sm

    def job(frame):
        x = np.c_[np.ones(len(frame)), _design(frame, sparse=False)]
        model = (sm.Logit if family == "logistic" else sm.Poisson)(frame["y"].to_numpy(), x, check_rank=False)
        fit = model.fit(disp=0)
        return fit.params, fit.bse

    return job


def small_tables():
    return [table("logistic", 100, 2, seed=seed) for seed in range(1000)]


def repeated(contender):
    job = contender()
    return lambda frames: np.concatenate([np.array(job(frame)) for frame in frames], axis=1)


def thetahat_on_frames():
    import thetahat as th

    def job(frame):
        fit = th.fit("y ~ Bernoulli(logistic(linear(x0 + x1)))", frame)
        return fit.params, fit.se

    return job


def statsmodels_on_frames():
    import statsmodels.api as sm

    def job(frame):
        fit = sm.Logit(frame["y"], sm.add_constant(frame[["x0", "x1"]])).fit(disp=0)
        return fit.params, fit.bse

    return job


def races():
    shapes = [
        ("1e6 × 10", (10**6, 10), 4),
        ("1e5 × 200", (10**5, 200), 2),
        ("1e5 × 10 + 500 levels", (10**5, 10, 500), 2),
    ]
    for title, shape, goal in shapes:
        for family in TEXT:
            contenders = {f.__name__: partial(f, family) for f in (thetahat, sklearn, glum, statsmodels)}
            yield Race(f"{family} regression, {title}", partial(table, family, *shape), contenders, goal)
    contenders = {"thetahat": thetahat_function, "sklearn": partial(sklearn, "logistic")}
    yield Race("logistic as a NumPy function, 1e6 × 10", partial(table, "logistic", 10**6, 10), contenders, 4)
    peers = {
        "statsmodels on the frames": statsmodels_on_frames,
        "statsmodels on bare arrays": partial(statsmodels, "logistic"),
    }
    for name, peer in peers.items():
        contenders = {"thetahat": partial(repeated, thetahat_on_frames), name: partial(repeated, peer)}
        yield Race("1,000 separate logistic fits of 100 rows", small_tables, contenders, 1)
