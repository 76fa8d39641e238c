"""Profile intervals, curves and regions, against closed forms and profiles found by SciPy."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import thetahat as th
from thetahat.estimation.surfaces.surface import Surface

FALL = stats.chi2.ppf(0.95, 1) / 2
LOGIT = "y ~ Bernoulli(logistic(a + b*x))"
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def troubled(*args, **options):
    with pytest.warns(th.FitWarning):
        return th.fit(*args, **options)


def ends(fit, name, level=0.95):
    return fit.conf_int(level, "profile", name).loc[name].to_numpy()


def highest(loglik, start):
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxiter": 5000}
    return -optimize.minimize(lambda p: -loglik(*p), start, method="Nelder-Mead", options=options).fun


def logit_loglik(x, y, a, b):
    return special.log_expit((2 * y - 1) * (a + b * x)).sum()


def normal_mean_ends(x, level=0.95):
    return x.mean() + np.array([-1, 1]) * x.std() * np.sqrt(np.expm1(stats.chi2.ppf(level, 1) / len(x)))


@pytest.mark.parametrize(("n", "centre", "unit"), [(3, 0, 1), (40, 1e6, 1), (40, 0, 1e-9), (5000, 0, 1e9)])
@pytest.mark.parametrize("level", [0.01, 0.95, 0.999999])
@pytest.mark.filterwarnings("ignore:level=0.01")
def test_a_normal_mean_has_its_closed_form(n, centre, unit, level):
    x = centre + unit * np.random.default_rng(n).normal(size=n)
    fit = th.fit("x ~ Normal(m, s)", x)
    assert ends(fit, "m", level) == pytest.approx(normal_mean_ends(x, level), rel=0, abs=1e-6 * fit.se["m"])


def traced(x, m, s: th.Positive):
    return -0.5 * ((x - m) / s) ** 2 - np.log(s)


def opaque(x, m, s: th.Positive):
    return stats.norm.logpdf(x, m, s)


@pytest.mark.parametrize("model", [traced, opaque])
def test_functions_are_profiled_too(model):
    x = np.random.default_rng(0).normal(2, 3, 25)
    assert ends(th.fit(model, {"x": x}), "m") == pytest.approx(normal_mean_ends(x), abs=1e-6)


def test_each_coefficient_of_raw_years_and_their_squares():
    year = np.arange(1990.0, 2020)
    y = 0.01 * (year - 2000) ** 2 + np.random.default_rng(1).normal(size=30)
    fit = th.fit("y ~ Normal(linear(year + I(year**2)), s)", {"y": y, "year": year})
    reach = (fit.conf_int(method="profile")["upper"] - fit.params) / fit.se
    assert reach.drop("s").to_numpy() == pytest.approx(np.sqrt(30 * np.expm1(2 * FALL / 30)), abs=1e-6)


def test_a_gev_shape_whose_support_moves():
    x = stats.genextreme.rvs(-0.2, size=25, random_state=2)
    fit = th.fit("x ~ GEV(m, s, k)", x)
    for k in ends(fit, "k"):
        top = highest(lambda m, s, k=k: stats.genextreme.logpdf(x, -k, m, abs(s)).sum(), [0, 5])
        assert fit.loglik - top == pytest.approx(FALL, abs=1e-6)


def test_a_kinked_likelihood():
    x = np.random.default_rng(3).laplace(size=31)
    for m in ends(th.fit("x ~ Laplace(m, s)", x), "m"):
        assert 31 * np.log(np.abs(x - m).sum() / np.abs(x - np.median(x)).sum()) == pytest.approx(
            FALL, abs=1e-6
        )


def test_firth_profiles_the_penalised_likelihood():
    x = np.linspace(-1, 2, 12)
    y, design = (x > 0.1) * 1.0, np.column_stack([np.ones(12), x])

    def penalised(a, b):
        weights = special.expit(a + b * x) * special.expit(-a - b * x)
        return logit_loglik(x, y, a, b) + np.linalg.slogdet(design.T * weights @ design)[1] / 2

    fit = th.fit(LOGIT, {"x": x, "y": y}, penalty="firth")
    top = penalised(*fit.params)
    for b in ends(fit, "b"):
        best = max(highest(lambda a, b=b: penalised(a, b), [start]) for start in (-b / 2, -0.1, b / 2))
        assert top - best == pytest.approx(FALL, abs=1e-6)
    assert fit.test("b == 0").statistic == pytest.approx(
        2 * (top - highest(lambda a: penalised(a, 0), [0.1]))
    )


def test_separation_gives_one_sided_intervals():
    x = np.linspace(-1, 2, 12)
    y = (x > 0.6) * 1.0
    fit = troubled(LOGIT, {"x": x, "y": y})
    (no_least, a), (b, no_greatest) = ends(fit, "a"), ends(fit, "b")
    assert (no_least, no_greatest) == (-np.inf, np.inf)
    assert highest(lambda b: logit_loglik(x, y, a, b), [1]) == pytest.approx(-FALL, abs=1e-6)
    assert highest(lambda a: logit_loglik(x, y, a, b), [-1]) == pytest.approx(-FALL, abs=1e-6)
    assert fit.conf_int().isna().all(axis=None)


def test_a_uniform_end_has_its_exact_interval():
    x = np.random.default_rng(4).uniform(0, 3, 15)
    fit = troubled("x ~ Uniform(0, t)", x)
    assert ends(fit, "t", 0.9) == pytest.approx([x.max(), x.max() / 0.1 ** (1 / 15)], rel=1e-8)
    assert "end of a support" in repr(fit.conf_int(method="profile"))


def test_ends_of_other_supports():
    x = 1 + np.random.default_rng(5).exponential(size=20)
    low, high = ends(troubled("x ~ Shifted(Exponential(scale=s), t)", x), "t")
    assert high == x.min()
    assert 20 * np.log((x.mean() - low) / (x.mean() - high)) == pytest.approx(-np.log(0.05))
    # A half-width is decided by both ends, so its fall is the sum of two exponentials.
    low, high = ends(troubled("x ~ Uniform(m - h, m + h)", x), "h")
    assert 20 * np.log(high / low) == pytest.approx(stats.gamma.ppf(0.95, 2))


def test_a_variance_of_zero_which_the_other_profile_leaves():
    y, v = np.array([0.1, -0.3, 0.5, 0.2, -1.0]), np.array([0.2, 0.3, 0.2, 0.1, 1.0])
    fit = troubled("y ~ Normal(m, var=v + t); t > 0", {"y": y, "v": v})

    def loglik(m, t):
        return stats.norm.logpdf(y, m, np.sqrt(v + t)).sum()

    low, t = ends(fit, "t")
    assert low == 0
    assert fit.loglik - highest(lambda m: loglik(m, t), [0]) == pytest.approx(FALL, abs=1e-6)
    for m in ends(fit, "m", 0.999):
        fall = fit.loglik - highest(lambda root, m=m: loglik(m, root**2), [1])
        assert fall == pytest.approx(stats.chi2.ppf(0.999, 1) / 2, abs=1e-6)
        assert fall < fit.loglik - loglik(m, 0) - 0.1


@pytest.mark.filterwarnings("ignore::thetahat.FitWarning")
@pytest.mark.parametrize("x", [[2, 3, 3, 4, 4, 5], [0, 1, 3, 4, 4, 7]])
def test_a_size_is_open_where_the_poisson_limit_is_within_reach(x):
    fit = th.fit("x ~ NegativeBinomial(mean=m, size=k)", x)
    k, high = ends(fit, "k")
    assert high == np.inf
    assert fit.loglik - stats.nbinom.logpmf(x, k, k / (k + np.mean(x))).sum() == pytest.approx(FALL, abs=1e-6)


def test_a_stated_range_or_a_wall_ends_the_interval():
    x = np.array([-0.7, 0.3, 1.3])
    high = 0.3 + np.sqrt(2 * FALL / 3)
    assert ends(th.fit("x ~ Normal(m, 1); m > 0", x), "m") == pytest.approx([0, high])
    walled = th.fit("loglik += where(m**3 > -0.125, -(x - m)**2 / 2, -INF)", {"x": x})
    assert ends(walled, "m") == pytest.approx([-0.5, high])


def test_every_maximum_above_the_cutoff_is_covered():
    x = np.array([-9, -8.9, 9, 9.2])
    fit = troubled("x ~ Cauchy(m, 1)", x)
    low, high = ends(fit, "m")
    assert low < -9 < 9.2 < high
    assert fit.loglik - stats.cauchy.logpdf(x[:, None], [low, high]).sum(axis=0) == pytest.approx(FALL)
    curve = fit.profile("m").to_frame()
    truth = fit.loglik - stats.cauchy.logpdf(x[:, None], curve["value"]).sum(axis=0)
    assert curve["fall"].to_numpy() == pytest.approx(truth, abs=1e-8)


def test_a_ridge_with_no_maximum_of_its_own_is_followed():
    x = np.random.default_rng(0).standard_cauchy((3, 5))[2]
    fit = th.fit("x ~ Cauchy(m, s)", x)
    heights = stats.cauchy.logpdf(x[:, None], np.linspace(x.min(), x.max(), 200_001), ends(fit, "s")[0])
    assert fit.loglik - heights.sum(axis=0).max() == pytest.approx(FALL, abs=1e-5)


def test_a_threshold_model_is_open_towards_its_gumbel_limit():
    x = np.random.default_rng(0).weibull(3, (4, 40))[3]
    fit = th.fit("x ~ Shifted(Weibull(k, s), t)", x)
    assert fit.loglik - stats.gumbel_l.logpdf(x, *stats.gumbel_l.fit(x)).sum() < FALL
    assert (ends(fit, "k")[1], ends(fit, "s")[1], ends(fit, "t")[0]) == (np.inf, np.inf, -np.inf)


def test_a_shape_is_open_where_the_likelihood_turns_unbounded_above_the_cutoff():
    x = np.random.default_rng(3).beta(2, 1.3, 30)
    fit = th.fit("x ~ GEV(m, s, k)", x)
    # At k = -1 the law is a reflected exponential, and below that its density is infinite at the end.
    assert fit.loglik - stats.expon.logpdf(x.max() - x, scale=np.mean(x.max() - x)).sum() < FALL
    assert ends(fit, "k")[0] == -np.inf


def test_a_higher_point_is_reported():
    # The bump is too narrow for the search to notice, and stands where the walk first lands.
    text = f"loglik += -(x - m)**2 / 2 + where(abs(m - {np.sqrt(2 * FALL)}) < 1e-4, 5, 0)"
    with pytest.warns(th.FitWarning, match="3.08 log-likelihood units higher"):
        assert "higher" in repr(th.fit(text, {"x": [0.0]}).profile("m"))


def test_an_unidentified_parameter_has_its_whole_range():
    x = np.random.default_rng(6).normal(size=20)
    fit = troubled("x ~ Normal(m, s * t); s > 0; t > 0", x)
    assert list(ends(fit, "s")) == [0, np.inf]
    assert ends(fit, "m") == pytest.approx(normal_mean_ends(x), abs=1e-6)


def test_an_unbounded_likelihood_is_refused():
    with pytest.raises(th.ModelError, match="no finite maximum"):
        troubled("x ~ Normal(m, s)", [2.0, 2.0, 2.0]).conf_int(method="profile")


def test_a_plug_in_widens_the_cutoff_and_keeps_a_wald_interval():
    x = np.random.default_rng(7).poisson(5, 200)
    fit = th.fit("x ~ Poisson(b + s)", {"x": x}, plugin=th.Estimate({"b": 3.0}, [[0.04]]))
    factor = fit.se["s"] ** 2 / (x.mean() / 200)
    found = fit.conf_int(method="profile")
    assert found.columns.name == "95% profile; Wald: b; adjusted: s"
    assert list(found.loc["b"]) == list(fit.conf_int().loc["b"])
    for s in found.loc["s"]:
        assert fit.loglik - stats.poisson.logpmf(x, 3 + s).sum() == pytest.approx(factor * FALL)


def test_an_earlier_parameter_is_profiled_in_its_own_stage():
    x, y = np.random.default_rng(8).normal(size=(2, 30))
    stages = ["x ~ Normal(m, s)", "y ~ Normal(m + d, t)"]
    fit = th.fit(stages, {"x": x, "y": y}, cov="murphy-topel")
    assert ends(fit, "m") == pytest.approx(normal_mean_ends(x), abs=1e-6)


def test_the_scale_of_sampling_weights_does_not_matter():
    rng = np.random.default_rng(9)
    x, w = rng.gamma(2, size=50), rng.uniform(1, 3, 50)
    small, large = (
        th.fit("x ~ Gamma(k, scale=s)", {"x": x, "w": w * size}, sampling_weights="w") for size in (1e-3, 1e4)
    )
    assert ends(small, "k") == pytest.approx(ends(large, "k"), abs=1e-6)


def test_a_correction_that_cannot_be_made_is_announced():
    x = np.linspace(-1, 2, 12)
    fit = troubled(LOGIT, {"x": x, "y": x > 0.6}, cov="sandwich")
    with pytest.warns(th.FitWarning, match="not adjusted"):
        fit.conf_int(method="profile", params="b")


def test_a_large_regular_fit_costs_few_passes(monkeypatch):
    fit = th.fit("x ~ StudentT(df, m, s)", np.random.default_rng(10).standard_t(4, 20_000))
    lanes, call = [], Surface.__call__
    monkeypatch.setattr(Surface, "__call__", lambda *args: lanes.append(len(args[1])) or call(*args))
    fit.conf_int(method="profile")
    assert sum(lanes) <= 8 * 3


def test_a_region_is_a_level_curve_of_the_profile():
    x = np.random.default_rng(11).gamma(2, size=10)
    fit = th.fit("x ~ Gamma(k, scale=s)", x)
    region = fit.region("s", "k")
    for level, outline in region.to_frame().groupby(level="level"):
        heights = stats.gamma.logpdf(x[:, None], outline["k"], scale=outline["s"]).sum(axis=0)
        assert fit.loglik - heights == pytest.approx(-np.log(1 - level), abs=1e-6)
        widest = ends(fit, "s", stats.chi2.cdf(stats.chi2.ppf(level, 2), 1))
        assert [outline["s"].min(), outline["s"].max()] == pytest.approx(widest)
    assert region.plot().axes[0].get_xlabel() == "s"


def test_a_region_may_be_open():
    fit = troubled("x ~ NegativeBinomial(mean=m, size=k)", [2, 3, 3, 4, 4, 5])
    for region in (fit.region("m", "k", [0.9]), fit.region("k", "m", [0.9])):
        assert region.to_frame()["k"].max() == np.inf
        assert np.isfinite(region.plot().axes[0].axis()).all()
    assert len(fit.profile("k").plot().axes[0].lines) == 2  # the curve and its cut-off, but no parabola


def test_without_a_likelihood_the_region_is_walds_ellipse():
    fit = th.fit("m := mean(x); v := var(x)", {"x": np.random.default_rng(12).gamma(2, size=40)})
    region = fit.region("m", "v", [0.9])
    gaps = (region.to_frame() - fit.params).to_numpy()
    assert np.vecdot(gaps @ np.linalg.inv(fit.cov), gaps) == pytest.approx(stats.chi2.ppf(0.9, 2))
    assert "Wald" in repr(region)
    assert "Wald" in repr(fit.profile("m"))


def test_wald_intervals_and_bad_arguments():
    fit = th.fit("x ~ Normal(m, s)", [1.0, 2.0, 6.0], fixed={"s": 2})
    found = fit.conf_int(0.9)
    assert list(found.columns) == ["lower", "upper"]
    assert "90% Wald" in repr(found)
    assert list(found.loc["m"]) == pytest.approx(stats.norm.interval(0.9, 3, 2 / np.sqrt(3)))
    assert fit.conf_int(method="profile").loc["s"].isna().all()
    for message, call in {
        "between 0 and 1": lambda: fit.conf_int(95),
        "profile": lambda: fit.conf_int(method="profil"),
        "no parameter 'mu'": lambda: fit.conf_int(params=["mu"]),
        "fixed": lambda: fit.profile("s"),
        "two different": lambda: fit.region("m", "m"),
    }.items():
        with pytest.raises(th.ModelError, match=message):
            call()


def test_bootstrap_intervals_are_near_walds_for_a_mean():
    fit = th.fit("x ~ Normal(m, s)", np.random.default_rng(13).normal(size=100))
    found = fit.conf_int(method="bootstrap", params="m")
    assert found.to_numpy() == pytest.approx(fit.conf_int(params="m").to_numpy(), abs=0.03)
