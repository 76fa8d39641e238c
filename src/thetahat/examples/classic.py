"""Textbook problems of maximum likelihood."""

import math

import numpy as np

import thetahat as th
from thetahat.examples.printing import say, show, show_table
from thetahat.examples.samples import DENSITY, HARDNESS, POSITIVE_COUNTS, TRIALS, zorn_sample

LOGISTIC = "y ~ Bernoulli(logistic(b0 + b1*x))"


def geometric() -> dict[str, th.Fit]:
    say("""Each of 128 observations counts the trials up to a first success (Larsen and Marx, Table 5.2.1).
        The data are a frequency table, so its counts are the weights.""")
    fit = th.fit("x ~ Geometric(p)", TRIALS, weights="count")
    show(fit)
    say(f"In closed form, the MLE is 1 / mean = {1 / np.average(TRIALS['x'], weights=TRIALS['count']):.6f}.")
    return {"fit": fit}


def truncated_poisson() -> dict[str, th.Fit]:
    say("""In these 49 counts (Larsen and Marx, Table 5.2.2), a zero could not be observed. The MLE of the
        truncated Poisson has no closed form.""")
    exact = th.fit("x ~ Truncated(Poisson(lam), low=1)", POSITIVE_COUNTS, weights="count")
    show(exact)

    say('With the last classes pooled as "4 or more", each row says only that lo < x <= hi.')
    classes = {"lo": [0, 1, 2, 3], "hi": [1, 2, 3, math.inf], "count": [27, 10, 8, 4]}
    pooled = th.fit("(lo, hi) ~ Interval(Truncated(Poisson(lam), low=1))", classes, weights="count")
    show(pooled)
    return {"exact": exact, "pooled": pooled}


def bivariate_normal() -> dict[str, th.Fit]:
    say("""Ten pairs from a standard bivariate normal with rho = 0.5. The distribution gives rho its range,
        so the search never leaves (-1, 1).""")
    x, y = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 10, method="cholesky").T
    fit = th.fit("(x, y) ~ BivariateNormal(0, 0, 1, 1, rho)", {"x": x, "y": y})
    show(fit)
    lower, upper = fit.conf_int(method="profile").to_numpy()[0]
    say(f"""With so few pairs the likelihood is lopsided, and the profile interval, {lower:.3f} to {upper:.3f},
        is the better one. The sample correlation, {np.corrcoef(x, y)[0, 1]:.3f}, is not the MLE, since it
        ignores the known means and variances.""")
    return {"fit": fit}


def cauchy() -> dict[str, th.Fit]:
    say("""Twenty draws from a Cauchy distribution centred on 0. Their mean is no better than one draw, since
        it has the same distribution, but the MLE's variance falls as 2/n.""")
    x = np.random.default_rng(4).standard_cauchy(20)
    fit = th.fit("x ~ Cauchy(mu, 1)", x)
    show(fit)
    show_table(["estimator", "mu"], [["MLE", fit.params["mu"]], ["median", np.median(x)], ["mean", x.mean()]])
    return {"fit": fit}


def janka() -> dict[str, th.Fit]:
    say("""The Janka hardness of 36 timbers, in hundreds of pounds, against their density (Williams 1959).
        With normal errors the MLE is least squares, and its variance has the divisor n.""")
    model = "hardness ~ Normal(alpha + beta*density, var=sigma2)"
    data = {"density": DENSITY, "hardness": HARDNESS / 100}
    fit = th.fit(model, data)
    show(fit)

    say("A start is only one candidate among the automatic ones, so a poor one does no harm:")
    started = th.fit(model, data, start={"alpha": 0, "beta": 1, "sigma2": 1})
    show_table(
        ["start", *fit.params.index, "status"],
        [["none", *fit.params, fit.status], ["(0, 1, 1)", *started.params, started.status]],
    )
    return {"fit": fit, "started": started}


def zorn() -> dict[str, th.Fit]:
    say("""Zorn's (2005) design: x and the noise are standard normal, and y = 1 where x + alpha * noise >= 0.
        Here is a logistic regression on 100 rows, at alpha = 1.""")
    fits = {alpha: th.fit(LOGISTIC, zorn_sample(alpha)) for alpha in (1, 0.5, 0.1)}
    show(fits[1])

    say("""As alpha shrinks, the classes overlap less. The slope and its error grow, and the 95% profile
        interval becomes lopsided. The example `separation` goes on to alpha = 0.01.""")
    rows = []
    for alpha, fit in fits.items():
        ends = fit.conf_int(method="profile", params="b1").to_numpy()[0]
        rows.append([alpha, fit.params["b0"], fit.params["b1"], fit.se["b1"], *ends, fit.status])
    show_table(["alpha", "b0", "b1", "std. error", "lower", "upper", "status"], rows)
    return {f"alpha-{alpha}": fit for alpha, fit in fits.items()}
