import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import QuadMesh
from scipy import special, stats

import thetahat as th
from thetahat.report.plots.canvas import png
from thetahat.report.plots.efficiency import plot_efficiency
from thetahat.report.plots.survival import kaplan_meier, turnbull

pytestmark = pytest.mark.filterwarnings("error")


def line(axes, label):
    return next(each for each in axes.lines if each.get_label() == label).get_xydata().T


def dots(axes, label):
    return next(each for each in axes.collections if each.get_label() == label).get_offsets().T


def test_a_figure_shows_in_a_notebook_and_leaves_no_state(peaks):
    assert peaks.plot("fit")._repr_png_().startswith(b"\x89PNG")
    assert "matplotlib.pyplot" not in sys.modules or not sys.modules["matplotlib.pyplot"].get_fignums()


def test_a_mixture_shows_its_density_and_its_parts(fit):
    rng = np.random.default_rng(2)
    fitted = fit("x ~ Mixture([Normal(a, s), Normal(b, t)], [w, 1 - w])", rng.normal([0, 5, 5] * 100))
    (axes,), p = fitted.plot().axes, fitted.params
    x, density = line(axes, "fitted")
    np.testing.assert_allclose(
        density, p.w * stats.norm.pdf(x, p.a, p.s) + (1 - p.w) * stats.norm.pdf(x, p.b, p.t)
    )
    assert sum(bar.get_height() * bar.get_width() for bar in axes.patches) == pytest.approx(1)
    assert [part.get_label() for part in axes.collections] == ["component 1", "component 2"]


@pytest.mark.parametrize("option", ["weights", "sampling_weights"])
def test_masses_honour_weights(fit, option):
    fitted = fit("k ~ Poisson(rate)", {"k": [0, 1, 3, 9], "f": [10, 25, 15, 0]}, **{option: "f"})
    (axes,) = fitted.plot().axes
    assert [bar.get_height() for bar in axes.patches] == pytest.approx([0.2, 0.5, 0, 0.3, 0, 0])
    np.testing.assert_allclose(line(axes, "fitted")[1], stats.poisson.pmf(range(6), 1.4))


def test_far_tails_are_cut_and_counted(fit):
    (axes,) = fit("x ~ Cauchy(m, s)", [*np.linspace(-3, 3, 99), 1e9]).plot("fit").axes
    assert axes.get_xlim()[1] < 10
    assert axes.get_title("left") == "1% of the data lie beyond this range"


def test_a_regression_is_drawn_against_the_covariate_that_matters(regression, people):
    (axes,), p = regression.plot().axes, regression.params
    held = np.quantile(people.noise, 0.5, method="inverted_cdf")
    assert (axes.get_xlabel(), axes.get_title("left")) == ("age", f"fitted at noise = {held:.3g}")
    x, y = line(axes, "m")
    np.testing.assert_allclose(y, p.Intercept + p.age * x + p.noise * held + p["sex[T.m]"])


def test_the_band_is_the_delta_method_on_the_link(fit, people):
    fitted = fit("ill ~ Bernoulli(logistic(linear(age)))", people)
    band = fitted.plot().axes[0].collections[-1].get_paths()[0].vertices
    row = np.array([1, people.age.max()])
    ends = special.expit(stats.norm.interval(0.95, row @ fitted.params, np.sqrt(row @ fitted.cov @ row)))
    np.testing.assert_allclose(np.unique(band[band[:, 0] == row[1], 1]), ends)


def test_unequal_trials_are_drawn_as_shares(fit):
    data = {"dose": [0, 1, 2, 3, 4], "n": [0, 10, 40, 5, 20], "dead": [0, 2, 15, 4, 19]}
    fitted = fit("dead ~ Binomial(n, logistic(a + b*dose))", data)
    x, y = line(fitted.plot().axes[0], "fitted mean, 95% band")
    np.testing.assert_allclose(y, special.expit(fitted.params.a + fitted.params.b * x))


def test_class_probabilities_sum_to_one(fit, people):
    data = people.assign(size=np.digitize(people.height, [130, 145]))
    (axes,) = fit("size ~ OrderedProbit(linear(age), [c1, c2])", data).plot().axes
    np.testing.assert_allclose(sum(line(axes, label)[1] for label in "012"), 1)


def test_each_statement_gets_a_panel_of_its_own_rows(fit, people):
    data = people.assign(height=people.height.where(people.ill == 1))
    drawn = fit(["ill ~ Bernoulli(p)", "height ~ Normal(linear(age), s) if ill == 1"], data).plot()
    assert [axes.get_xlabel() for axes in drawn.axes] == ["ill", "age"]
    assert len(drawn.axes[1].collections[0].get_offsets()) == people.ill.sum()


def test_contours_hold_their_share_of_a_normal_pair(fit, people):
    fitted = fit("(age, height) ~ BivariateNormal(a, b, s, t, r)", people)
    p, contours = fitted.params, fitted.plot().axes[0].collections[1]
    peak = 1 / (2 * np.pi * p.s * p.t * np.sqrt(1 - p.r**2))
    # The contour that holds a share q lies at (1 - q) times the peak; the grid leaves out about 1% of the mass.
    np.testing.assert_allclose(contours.levels / peak, [0.05, 0.2, 0.5], atol=0.015)


def test_survival_estimates_agree_with_scipy_and_each_other():
    rng = np.random.default_rng(3)
    times, events, counts = rng.integers(1, 15, 60) + 0.0, rng.random(60) < 0.7, rng.integers(1, 4, 60)
    truth = stats.ecdf(stats.CensoredData.right_censored(times.repeat(counts), ~events.repeat(counts))).sf
    steps, alive = kaplan_meier(times, events, counts, np.zeros(60))
    np.testing.assert_allclose(alive, truth.evaluate(steps), atol=1e-12)
    np.testing.assert_allclose(turnbull(times, np.where(events, times, np.inf), counts)[1], alive, atol=1e-6)


def test_late_entry_keeps_a_row_out_of_the_earlier_risk_sets():
    _, alive = kaplan_meier(
        np.array([1.0, 3, 4]), np.array([True, True, False]), np.ones(3), np.array([0, 0, 2])
    )
    assert alive.tolist() == [0.5, 0.25, 0.25]


def test_a_pooled_truncated_count_is_drawn_on_the_footing_of_its_data(fit):
    data = {"x": [1, 2, 3, 4], "f": [18, 18, 12, 7]}
    fitted = fit("x ~ Censored(Truncated(Poisson(lam), low=1), right=x >= 4)", data, weights="f")
    (axes,), law = fitted.plot().axes, stats.poisson(fitted.params.lam)
    x, y = line(axes, "fitted")
    np.testing.assert_allclose(y, law.sf(x) / law.sf(0))
    np.testing.assert_allclose(axes.lines[0].get_ydata(), np.array([55, 37, 19, 7]) / 55)


def test_residuals_are_drawn_against_normal_quantiles_and_fitted_values(fit, people):
    fitted = fit("height ~ Normal(linear(age), s)", people, weights="times")
    rows, p = people.loc[people.index.repeat(people.times)], fitted.params
    means = p.Intercept + p.age * rows.age
    quantiles, trend = fitted.plot("residuals").axes
    scores = (rows.height - means) / p.s
    np.testing.assert_allclose(trend.collections[0].get_offsets().T, [means, scores], atol=1e-9)
    edge = stats.norm.isf(0.5 / len(rows))
    np.testing.assert_allclose(
        quantiles.lines[1].get_xydata()[[0, -1]], [[-edge, scores.min()], [edge, scores.max()]]
    )


def test_rival_maxima_are_marked_on_the_likelihood(peaks):
    (axes,), data = peaks.plot().axes, np.array([-6, -5.5, 0, 0.2, 5, 5.3, 5.8])
    x, y = axes.lines[0].get_xydata().T
    np.testing.assert_allclose(
        y, stats.cauchy.logpdf(data, x[:, None], 0.5).sum(axis=1) - peaks.loglik, atol=1e-9
    )
    marked = [each.get_xdata()[0] for each in axes.lines if each.get_marker() == "o"]
    assert marked == [maximum.params["m"] for maximum in peaks.maxima]


def test_separated_rows_stand_out(fit, separated):
    data = {"x": [1, 2, 3, 3, 4, 5, 5], "y": [0, 0, 0, 1, 1, 1, 1]}
    (axes,) = fit("y ~ Bernoulli(logistic(a + b*x))", data).plot().axes
    assert set(dots(axes, "separated rows")[0]) == {1, 2, 4, 5}
    assert dots(axes, "other rows").tolist() == [[3, 3], [0, 1]]
    assert separated.plot().axes[0].get_title("left").endswith("every row")


def test_a_separating_combination_parts_the_outcomes(fit, people):
    data = people.assign(y=1 * (people.age + 8 * people.noise + 9 * (people.sex == "m") > 50))
    x, y = dots(
        fit("y ~ Bernoulli(logistic(linear(age + noise + sex)))", data).plot().axes[0], "separated rows"
    )
    assert x[y < 0.5].max() < 0 < x[y > 0.5].min()


def test_what_cannot_be_drawn_is_refused_with_the_reason(fit, opaque, regression):
    assert [axes.get_xlabel() for axes in opaque.plot().axes] == ["mu", "s"]
    for fitted, kind, reason in [
        (opaque, "fit", "no `~` statement"),
        (opaque, "residuals", "no residuals"),
        (regression, "separation", "No rows"),
        (regression, "qq", "one of 'fit'"),
        (fit("m := mean(x)", [1.0, 2.0]), "likelihood", "no likelihood"),
        (fit("x ~ Normal(m, s)", [2.0, 2.0, 2.0]), "fit", "nonexistent"),
    ]:
        with pytest.raises(th.ModelError, match=reason):
            fitted.plot(kind)


def test_names_stay_out_of_math_mode_and_in_the_legend(hostile):
    drawn = hostile.plot()
    png(drawn, dpi=40)  # math mode would fail on these names
    labels = {text.get_text().strip("\u200b") for text in drawn.axes[0].get_legend().get_texts()}
    assert labels == {"_under", r"\$\nonsense\$", "<script>alert(1)</script>", r"\x1b[2J[bold]"}


def test_many_rows_make_few_marks(fit):
    x, noise = np.random.default_rng(4).normal(size=(2, 200_000))
    fitted = fit("y ~ Normal(linear(x), s)", {"x": x, "y": x + noise})
    for axes in [*fitted.plot().axes, *fitted.plot("residuals").axes]:
        sizes = [len(each.get_xdata()) for each in axes.lines] + [
            len(each.get_offsets()) for each in axes.collections
        ]
        assert max(sizes) < 1000


def test_efficiency_is_drawn_as_curves_or_cells():
    rows = [
        (a, b, "m", who, share)
        for a in (1, 2)
        for b in (3, 4)
        for who, share in (("mle", 1), ("rough", a / b))
    ]
    table = pd.DataFrame(rows, columns=["a", "b", "parameter", "estimator", "efficiency"])
    assert line(plot_efficiency(["a"], table[table.b == 4]).axes[0], "rough").tolist() == [
        [1, 2],
        [0.25, 0.5],
    ]
    cells = plot_efficiency(["a", "b"], table).axes[0].images[0].get_array()
    np.testing.assert_allclose(cells, [[1 / 3, 2 / 3], [1 / 4, 2 / 4]])
    with pytest.raises(th.ModelError, match="no estimator to compare"):
        plot_efficiency(["a"], table[table.estimator == "mle"])
    with pytest.raises(th.ModelError, match="of m, not of 'z'"):
        plot_efficiency(["a"], table, "z")


def test_counts_that_the_fit_expects_are_drawn_though_they_never_occur(fit):
    fitted = fit("x ~ Geometric(p, start=0)", {"x": [1, 2, 3], "f": [70, 20, 10]}, weights="f")
    (axes,), law = fitted.plot().axes, stats.geom(fitted.params.p, loc=-1)
    x, masses = line(axes, "fitted")
    assert x.tolist() == [k for k in range(30) if law.pmf(k) >= 0.01]
    np.testing.assert_allclose(masses, law.pmf(x))
    assert axes.patches[0].get_height() == 0


def test_contours_hold_their_share_of_a_law_that_is_wider_than_the_data(fit):
    data = {"x": [-0.5, 0.1, 0.6, -0.2, 0.3], "y": [0.2, 0.5, -0.4, -0.6, 0.1]}
    fitted = fit("(x, y) ~ BivariateNormal(0, 0, 1, 1, r)", data, fixed={"r": 0.6})
    levels = fitted.plot().axes[0].collections[1].levels
    np.testing.assert_allclose(levels * 2 * np.pi * 0.8, [0.05, 0.2, 0.5], atol=0.015)


def test_the_groups_of_a_large_fit_share_one_cloud(fit):
    x, noise = np.random.default_rng(4).normal(size=(2, 12_000))
    fitted = fit("y ~ Normal(linear(x + g), s)", {"x": x, "y": x + noise, "g": ["a", "b", "c"] * 4000})
    (mesh,) = [each for each in fitted.plot().axes[0].collections if isinstance(each, QuadMesh)]
    assert mesh.get_array().sum() == 12_000


@pytest.mark.parametrize("outcome", ["old", "(age > 45)"])
def test_a_separated_fit_is_drawn_against_the_covariate_that_separates(fit, people, outcome):
    fitted = fit(f"{outcome} ~ Bernoulli(logistic(linear(sex + age)))", people)
    assert fitted.plot("fit").axes[0].get_xlabel() == "age"


def test_among_many_parameters_far_maxima_are_marked_but_not_walked_to(fit):
    x = np.array([-3, 0, 0.2, 5, 5.3, 5.5, 5.8])
    fitted = fit("x ~ Cauchy(m, 0.5); y ~ Normal(a, s)", {"x": x, "y": np.arange(7.0)})
    axes = fitted.plot("likelihood").axes[0]
    assert axes.lines[0].get_xdata().min() > 4
    marked = [each.get_xdata()[0] for each in axes.lines if each.get_label() == "other maxima"]
    assert marked and marked[0] == fitted.maxima[1].params["m"] < 1
