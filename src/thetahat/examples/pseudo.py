"""Signal plus noise, the problem of Gong and Samaniego (1981)."""

import numpy as np

import thetahat as th
from thetahat.examples.printing import say, show, show_table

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

    say("Beside it, the full MLE (stage 2 by itself) and the moment estimate, theta := mean(x) - 10*p:")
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
