"""Each example against published figures, closed forms or SciPy and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize, special, stats

from thetahat import examples

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.errors.FitWarning")


def run(name, **options):
    return examples.EXAMPLES[name](**options)


def columns(fit, *names):
    return [fit._result.table.column(name).values for name in names]


def codes(fit):
    return [found.code for found in fit.diagnoses]


def argmax(f, low, high):
    return optimize.minimize_scalar(lambda t: -f(t), bounds=(low, high), options={"xatol": 1e-10}).x


def signal_pmf(theta, p):
    return np.convolve(stats.poisson.pmf(np.arange(80), theta), stats.binom.pmf(np.arange(11), 10, p))[:80]


def signal_variances(theta, p):
    """Return n Var of the MLE, pseudo MLE and moment estimate of theta, and the naive one, by hand."""
    f, x, q = signal_pmf(theta, p), np.arange(80), 1 - p
    of_theta = np.append(0, f[:-1]) / f - 1
    scores = np.array([of_theta, (x - theta - 10 * p - theta * of_theta) / (p * q)])
    information = (scores * f) @ scores.T
    centred = x - f @ x
    of_p = (centred - centred**2 + f @ centred**2) / (20 * p)
    naive = 1 / information[0, 0]
    pseudo = naive + (information[0, 1] * naive) ** 2 * (f @ of_p**2)
    return np.linalg.inv(information)[0, 0], pseudo, f @ (centred - 10 * of_p) ** 2, naive


def test_signal_plus_noise(capsys):
    fits = run("signal-plus-noise")
    (x,) = columns(fits["pseudo"], "x")

    def loglik(theta, p):
        return np.log(signal_pmf(theta, p)[x.astype(int)]).sum()

    p = np.sqrt((x.mean() - x.var(ddof=1)) / 10)
    theta = argmax(lambda t: loglik(t, p), 1, 3)
    assert list(fits["pseudo"].params) == approx([p, theta])
    # At the MLE, theta + 10p is the sample mean.
    best = argmax(lambda t: loglik(t, (x.mean() - t) / 10), 1, 3)
    assert fits["mle"].params["theta"] == approx(best)
    # The printed errors are a sample's, so they match their expectations only to order 1/sqrt(n).
    mle, pseudo, moments, naive = np.sqrt(np.array(signal_variances(theta, p)) / len(x))
    rows = [line.rsplit(None, 3) for line in capsys.readouterr().out.splitlines()]
    printed = {row[0]: row[2] for row in rows if len(row) == 4}
    expected = {"full MLE": mle, "pseudo MLE": pseudo, "moments": moments, "pseudo MLE, naive error": naive}
    assert {name: float(printed[name]) for name in expected} == approx(expected, rel=0.06)


def test_efficiency_map():
    table = run("efficiency-map")["map"].table.query("parameter == 'theta'")
    variances = table.pivot(index=["theta", "p"], columns="estimator", values="variance")
    assert len(variances) == 42
    for point, found in zip(variances.index, variances[["mle", "pseudo MLE", "moments"]].to_numpy()):
        assert found == approx(signal_variances(*point)[:3], rel=1e-7)
        assert found[0] < found[1] < found[2]


def test_geometric():
    fit, p = run("geometric")["fit"], 128 / 221
    assert [fit.params["p"], fit.se["p"]] == approx([p, p * np.sqrt((1 - p) / 128)])


def test_truncated_poisson():
    fits = run("truncated-poisson")
    assert [fit.params["lam"] for fit in fits.values()] == approx([1.39848, 1.32022], abs=5e-6)
    assert [fit.se["lam"] for fit in fits.values()] == approx([0.1992, 0.1983], abs=1e-4)


def test_bivariate_normal():
    fit = run("bivariate-normal")["fit"]
    x, y = columns(fit, "x", "y")
    roots = np.roots([1, -np.mean(x * y), np.mean(x**2 + y**2) - 1, -np.mean(x * y)])
    assert list(fit.params) == approx(roots[np.isreal(roots)].real)


def test_cauchy():
    fit = run("cauchy")["fit"]
    (x,) = columns(fit, "x")
    assert fit.params["mu"] == approx(stats.cauchy.fit(x, fscale=1)[0], abs=1e-4)
    assert codes(fit) == [] and abs(x.mean()) > 5


def test_janka():
    for fit in run("janka").values():
        assert list(fit.params[["alpha", "beta"]]) == approx([-11.605, 0.57507], abs=5e-6)
        assert np.sqrt(fit.params["sigma2"] * 36 / 34) == approx(1.831, abs=5e-4)


def test_zorn():
    fits = run("zorn")
    assert len(fits) == 3
    for fit in fits.values():
        x, y = columns(fit, "x", "y")
        peer = sm.Logit(y, sm.add_constant(x)).fit(disp=False)
        assert list(fit.params) == approx(peer.params, rel=1e-9)
        # The Hessian is the one from before the last Newton step, which leaves five digits.
        assert list(fit.se) == approx(peer.bse, rel=1e-6)


def test_separation(capsys):
    plain, firth = run("separation").values()
    x, y = columns(plain, "x", "y")
    assert x[y == 0].max() < x[y == 1].min()
    assert (plain.status, codes(plain), plain.params["b1"]) == ("nonexistent", ["separation"], np.inf)

    def penalised(b0, b1):
        eta, design = b0 + b1 * x, sm.add_constant(x)
        information = (design.T * special.expit(eta) * special.expit(-eta)) @ design
        return special.log_expit((2 * y - 1) * eta).sum() + np.linalg.slogdet(information)[1] / 2

    def profile(b1):
        return max(penalised(argmax(lambda b0: penalised(b0, b1), a, a + 2), b1) for a in range(-10, 10, 2))

    assert firth.params["b1"] == approx(argmax(profile, 10, 40), rel=1e-5)
    ends = firth.conf_int(method="profile").loc["b1"]
    assert [2 * (penalised(*firth.params) - profile(end)) for end in ends] == approx([3.841459] * 2)
    assert "is {:.1f} to {:.1f}.".format(*ends) in capsys.readouterr().out


def test_cauchy_maxima():
    fit = run("cauchy-maxima")["fit"]
    (x,) = columns(fit, "x")
    grid = np.arange(-10, 10, 1e-3)
    heights = stats.cauchy.logpdf(x, grid[:, None]).sum(axis=1)
    peaks = 1 + np.flatnonzero(np.diff(np.sign(np.diff(heights))) < 0)
    expected = grid[peaks[np.argsort(-heights[peaks])]]
    assert [found.params["mu"] for found in fit.maxima] == approx(expected, abs=1e-3)
    assert codes(fit) == ["multiple_maxima"] and abs(expected[1] - np.median(x)) < 0.5


def test_geometric_trap():
    wrong, right = run("geometric-trap").values()
    assert (wrong.params["p"], codes(wrong)) == (approx(128 / (221 + 128)), ["support"])
    assert (right.params["p"], codes(right)) == (approx(128 / 221), [])


def test_heywood():
    fit = run("heywood")["fit"]
    s = np.cov(columns(fit, "x1", "x2", "x3"), ddof=0)
    assert s[0, 0] < s[0, 1] * s[0, 2] / s[1, 2]
    assert (fit.status, fit.params["u1"]) == ("boundary", 0)
    # With u1 = 0 the factor is x1, and the others are regressions on it.
    assert list(fit.params[["l1", "l2", "l3"]]) == approx(s[0] / np.sqrt(s[0, 0]))
    assert list(fit.params[["u2", "u3"]]) == approx((s.diagonal() - s[0] ** 2 / s[0, 0])[1:])


def test_mixture_spike():
    fit = run("mixture-spike")["fit"]
    (x,) = columns(fit, "x")
    shares = np.array([x < 2.5, x >= 2.5], dtype=float)
    for _ in range(300):  # EM
        means = shares @ x / shares.sum(axis=1)
        sds = np.sqrt((shares * (x - means[:, None]) ** 2).sum(axis=1) / shares.sum(axis=1))
        joint = shares.mean(axis=1)[:, None] * stats.norm.pdf(x, means[:, None], sds[:, None])
        shares = joint / joint.sum(axis=0)
    assert list(fit.params[["m1", "m2", "s1", "s2"]]) == approx([*means, *sds])
    assert (fit.status, codes(fit)) == ("converged", ["unbounded"])


def test_cauchy_study():
    study = run("cauchy-study")["sampling"]
    assert study.reps == 10_000
    assert stats.kstest(study.estimates["mean", "mu"], "cauchy").pvalue > 0.01
    # To second order, the variance is 2/n + 5/n^2.
    assert study.table.loc[("MLE", "mu"), "sd"] == approx(np.sqrt(2 / 20 + 5 / 20**2), rel=0.04)


def test_zorn_study():
    studies = run("zorn-study", reps=60)
    x, noise = np.random.default_rng(0).standard_normal((2, 5000, 100))
    for label, study in studies.items():
        y = x + float(label.removeprefix("alpha-")) * noise >= 0
        share = np.mean(np.where(y, -np.inf, x).max(axis=1) < np.where(y, x, np.inf).min(axis=1))
        low, high = stats.binom.interval(0.999, 60, share)
        assert low <= (study.statuses["logit"] == "nonexistent").sum() <= high
        assert set(study.statuses["logit"]) <= {"converged", "nonexistent"}


def test_signal_plus_noise_study(capsys):
    study = run("signal-plus-noise-study")["sampling"]
    printed = capsys.readouterr().out
    for name, limit in zip(["mle", "pseudo MLE", "moments"], signal_variances(0.3, 0.9)):
        # A variance from 2,000 replicates has a relative error of sqrt(2/2000) = 3.2%; allow three of those.
        assert study.n * study.table.loc[(name, "theta"), "sd"] ** 2 == approx(limit, rel=0.095)
        assert 0.93 < study.table.loc[(name, "theta"), "coverage"] < 0.97
        assert f" {limit:.3f}\n" in printed
