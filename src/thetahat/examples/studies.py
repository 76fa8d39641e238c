"""Monte Carlo studies of the worked problems."""

import numpy as np

import thetahat as th
from thetahat.api.replicates import Study
from thetahat.examples.classic import LOGISTIC
from thetahat.examples.printing import say, show, show_table
from thetahat.examples.pseudo import ESTIMATORS, MODEL


def cauchy_study(reps: int = 10_000) -> dict[str, Study]:
    say("""The mean of 20 Cauchy draws is as wild as one draw, so its sd below never settles as the replicates
        grow. The MLE's is a little above its large-sample value, sqrt(2/20) = 0.316.""")
    model = "x ~ Cauchy(mu, 1)"
    study = th.study(
        model, {"mu": 0}, 20, reps=reps, estimators={"MLE": model, "mean": "mu := mean(x)"}, seed=1
    )
    show(study)

    say("Quantiles compare them better. The quartiles of the mean are those of one draw, -1 and 1.")
    shares = [0.025, 0.25, 0.5, 0.75, 0.975]
    show_table(
        ["estimator", *(f"{share:.1%}" for share in shares)],
        [[name, *study.estimates[name, "mu"].quantile(shares).round(3)] for name in ("MLE", "mean")],
    )
    return {"sampling": study}


def zorn_study(reps: int = 200) -> dict[str, Study]:
    say(f"""In Zorn's (2005) design, x and the noise are standard normal, and y = 1 where
        x + alpha * noise >= 0. For each alpha, {reps:,} samples of 100 rows are drawn and fitted:""")
    design = "x ~ Normal(0, 1); y ~ Bernoulli(normcdf(x / alpha))"
    show(f"  drawn from  {design}\n  fitted by   {LOGISTIC}")
    studies = {
        alpha: th.study(design, {"alpha": alpha}, 100, reps=reps, estimators={"logit": LOGISTIC}, seed=1)
        for alpha in (1, 0.5, 0.1, 0.05, 0.01)
    }
    rows = []
    for alpha, study in studies.items():
        statuses, slopes = study.statuses["logit"], study.estimates["logit", "b1"]
        shares = [f"{(statuses == status).mean():.1%}" for status in ("converged", "nonexistent", "failed")]
        rows.append([alpha, *shares, np.median(slopes)])
    show_table(["alpha", "converged", "no MLE", "failed", "median b1"], rows)
    say("""A sample has no MLE when x separates its classes. Such samples are counted, with b1 = inf, and never
        dropped: a mean over the rest would understate the slope.""")
    return {f"alpha-{alpha}": study for alpha, study in studies.items()}


def signal_plus_noise_study(reps: int = 2000) -> dict[str, Study]:
    say("""A weak Poisson signal in binomial noise, estimated three ways: by the full MLE; by the pseudo MLE,
        which takes p from the moments; and by moments alone.""")
    truth, n = {"theta": 0.3, "p": 0.9}, 2000
    study = th.study(MODEL, truth, n, reps=reps, estimators={"mle": MODEL, **ESTIMATORS}, seed=1)
    show(study)

    say("n times the variance of each estimate of theta, beside its limit, which is summed exactly:")
    limits = th.efficiency(MODEL, truth, ESTIMATORS).loc["theta"]
    theta, rows = study.table.xs("theta", level="parameter"), []
    for name, limit in limits.items():
        sd, error = (theta[column][str(name)] for column in ("sd", "sd_mcse"))
        rows.append([name, f"{n * sd**2:.3f}", f"{2 * n * sd * error:.3f}", f"{limit:.3f}"])
    show_table(["estimator", "simulated", "Monte Carlo error", "asymptotic"], rows)
    return {"sampling": study}
