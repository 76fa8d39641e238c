"""Signal plus noise, the problem of Gong and Samaniego (1981)."""

import numpy as np

import thetahat as th
from thetahat.examples.printing import Plottable, say, show, show_table

MODEL = "x ~ Sum(Poisson(theta), Binomial(10, p))"
NOISE = "p := sqrt((mean(x) - var(x)) / 10)"
ESTIMATORS = {"pseudo MLE": [NOISE, MODEL], "moments": [NOISE, "theta := mean(x) - 10*p"]}


def signal_plus_noise() -> dict[str, th.Fit]:
    say("""Each of 2,000 counts is a Poisson signal with mean theta = 2, plus Binomial(10, p) noise with
        p = 0.7. Only the sum is seen. The pseudo MLE takes p from the sample's moments, plugs it in, and
        maximises the likelihood over theta alone.""")
    rng = np.random.default_rng(1)
    data = {"x": rng.poisson(2, 2000) + rng.binomial(10, 0.7, 2000)}
    pseudo = th.fit([NOISE, MODEL], data)
    show(pseudo)

    say("Beside it, the full MLE (stage 2 by itself) and the moment estimate mean(x) - 10*p:")
    fits = {
        "pseudo MLE": pseudo,
        "pseudo MLE, naive error": th.fit([NOISE, MODEL], data, cov="naive"),
        "full MLE": th.fit(MODEL, data),
        "moments": th.fit(ESTIMATORS["moments"], data),
    }
    show_table(
        ["estimator", "theta", "std. error", "p"],
        [[name, fit.params["theta"], fit.se["theta"], fit.params["p"]] for name, fit in fits.items()],
    )
    ratio = pseudo.se["theta"] / fits["pseudo MLE, naive error"].se["theta"]
    say(f"""The naive error takes p as known. The corrected one is {ratio:.1f} times as large, and close to
        the full MLE's: the plug-in costs little, but ignoring it would cost a lot.""")
    return {"pseudo": pseudo, "mle": fits["full MLE"]}


def efficiency_map() -> dict[str, Plottable]:
    say("""How much is lost by not maximising over everything? Each cell is the MLE's asymptotic variance for
        theta over another estimator's, summed exactly from the model:""")
    show(f"  {MODEL}")
    grid = {"theta": [0.1, 0.2, 0.5, 1, 2, 5, 10], "p": [0.3, 0.5, 0.7, 0.8, 0.9, 0.95]}
    found = th.efficiency_map(MODEL, grid, ESTIMATORS)
    for name, stages in ESTIMATORS.items():
        show(f"{name}: {', then '.join(stages)}")
        cells = found.table.query("parameter == 'theta' and estimator == @name")
        ratios = cells.pivot(index="theta", columns="p", values="efficiency")
        show_table(
            ["theta", *(f"p = {p}" for p in ratios.columns)],
            [[theta, *(f"{ratio:.4f}" for ratio in row)] for theta, *row in ratios.itertuples()],
        )
    say("""In variance, MLE < pseudo MLE < moments everywhere. The pseudo MLE gains most on the moments where
        the signal is weak and p is high.""")
    return {"map": found}
