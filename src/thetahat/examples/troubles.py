"""Problems on which an optimiser's answer would mislead, and the verdicts that say so."""

import numpy as np

import thetahat as th
from thetahat.examples.classic import LOGISTIC
from thetahat.examples.printing import say, show
from thetahat.examples.samples import TRIALS, zorn_sample


def separation() -> dict[str, th.Fit]:
    say("""In Zorn's (2005) design, y = 1 where x + alpha * noise >= 0. At alpha = 0.01, x alone tells the
        classes apart in most samples, as it does in this one. The steeper the curve, the higher the
        likelihood, so no MLE exists.""")
    data = zorn_sample(0.01)
    plain = th.fit(LOGISTIC, data)
    show(plain)

    say('With penalty="firth" (--penalty firth), the estimates are finite.')
    firth = th.fit(LOGISTIC, data, penalty="firth")
    show(firth)
    lower, upper = firth.conf_int(method="profile", params="b1").to_numpy()[0]
    say(f"Wald intervals are poor here. The 95% profile interval for b1 is {lower:.1f} to {upper:.1f}.")
    return {"plain": plain, "firth": firth}


def cauchy_maxima() -> dict[str, th.Fit]:
    x = np.array([-6.3, -6.1, -5.8, -0.9, -0.3, 4.6, 7.4])
    say(f"""A Cauchy likelihood can peak at each cluster of the data, here {", ".join(map(str, x))}. A climb
        from the median, {np.median(x)}, would stop at a lower peak. The search finds the highest, and
        lists the others.""")
    fit = th.fit("x ~ Cauchy(mu, 1)", x)
    show(fit)
    return {"fit": fit}


def geometric_trap() -> dict[str, th.Fit]:
    say("""Some textbooks, and R's dgeom, count the failures before a success, from 0. These data count
        trials, from 1 (Larsen and Marx, Table 5.2.1). The wrong convention still has a clean maximum,
        but it expects many zeros where there are none.""")
    wrong = th.fit("x ~ Geometric(p, start=0)", TRIALS, weights="count")
    show(wrong)

    say("Counting from 1, which is the default, gives quite another p.")
    right = th.fit("x ~ Geometric(p)", TRIALS, weights="count")
    show(right)
    return {"wrong": wrong, "right": right}


def heywood() -> dict[str, th.Fit]:
    say("""Three tests measure one factor, with loadings l and unique variances u. The first is nearly free of
        noise, and to match this sample's covariances u1 would have to be negative: a Heywood case. The
        best that the model can do is u1 = 0.""")
    rng = np.random.default_rng(3)
    factor, noise = rng.standard_normal(60), rng.standard_normal((3, 60))
    data = {"x1": factor + 0.1 * noise[0], "x2": 0.8 * factor + 0.7 * noise[1], "x3": 0.6 * factor + noise[2]}
    model = """
        v1 = l1^2 + u1; v2 = l2^2 + u2; v3 = l3^2 + u3
        (x1, x2, x3) ~ MultivariateNormal([m1, m2, m3],
            cov=[[v1, l1*l2, l1*l3], [l1*l2, v2, l2*l3], [l1*l3, l2*l3, v3]])
        l1 > 0; u1 > 0; u2 > 0; u3 > 0
    """
    fit = th.fit(model, data)
    show(fit)
    return {"fit": fit}


def mixture_spike() -> dict[str, th.Fit]:
    say("""Sixty draws from Normal(0, 1) and forty from Normal(5, 1.5), rounded so that some are tied. A
        component that shrinks onto one value sends the likelihood to infinity, so the highest point is no
        estimate at all. The estimate is the best regular maximum.""")
    rng = np.random.default_rng(1)
    x = np.concatenate([rng.normal(0, 1, 60), rng.normal(5, 1.5, 40)]).round(1)
    fit = th.fit("x ~ Mixture([Normal(m1, s1), Normal(m2, s2)], [w, 1 - w]); m1 < m2", x)
    show(fit)
    return {"fit": fit}
