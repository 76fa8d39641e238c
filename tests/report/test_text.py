import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import thetahat as th
from thetahat.report.tables import Intervals, number, printable, text_table, to_precision
from thetahat.report.text import summary


def cells(text, name):
    return next(
        line.split()[1:] for line in text.split("---\n")[1].splitlines() if line.split()[:1] == [name]
    )


def prose(fit):
    return " ".join(str(fit).split())


def test_a_whole_summary(fit):
    # The mean is 3, its standard error sqrt(3 / 4), and the log-likelihood 12 log 3 - 12 - log(2! 3! 6!).
    assert str(fit("k ~ Poisson(rate)", [1, 2, 3, 6])).splitlines() == [
        "Converged: a verified maximum of the likelihood.",
        "",
        "Model    k ~ Poisson(rate)",
        "Data     4 rows",
        "Columns  k",
        "Errors   observed information; 95% Wald intervals",
        "Fit      log-likelihood -7.881, AIC 17.762, BIC 17.148",
        "",
        "parameter  estimate  std. error  95% lower  95% upper",
        "-----------------------------------------------------",
        "rate          3.000       0.866      1.303      4.697",
    ]


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (1e9 + 0.1234, 0.13, "1000000000.123"),
        (1.23456e-9, 1.3e-11, "1.2346e-09"),
        (3e-13, 2e-9, "0.00e-09"),
        (-1e-5, 0.5, "0.000"),
        (12345.6, 999.6, "12346"),
        (4.2e15, 1.1e14, "4.200e+15"),
        (-math.inf, math.nan, "-inf"),
        (0.25, 0, "0.25"),
    ],
)
def test_digits_follow_the_standard_error(value, error, expected):
    assert to_precision(value, error) == expected


def test_rounding_never_costs_a_hundredth_of_the_error():
    rng = np.random.default_rng(0)
    errors = 10 ** rng.uniform(-200, 200, 3000)
    for value, error in zip(errors * rng.normal(size=3000) * 10 ** rng.uniform(-3, 11, 3000), errors):
        assert abs(float(to_precision(value, error)) - value) < error / 100


def test_plain_numbers_and_tables():
    assert [number(x) for x in (math.pi, 1234567.8, -0.0, 1e-9, 3e20)] == [
        "3.1416",
        "1234568",
        "0",
        "1e-09",
        "3e+20",
    ]
    table = text_table(["name", "x"], [["a heading that is long"], ["東京都", 0.5], ["b", 120]])
    assert table.splitlines() == [
        "name      x",
        "-" * 11,
        "a heading that is long",
        "東京都  0.5",
        "b       120",
    ]


def test_control_characters_do_not_reach_the_terminal(hostile):
    assert all(line.isprintable() for line in str(hostile).split("\n"))
    assert printable("é\x1b\x9b\u202e\n\xa0") == "é\\x1b\\x9b\\u202e\\n\xa0"


def test_zero_is_tested_only_where_it_makes_sense(fit, people, regression):
    z = regression.params["noise"] / regression.se["noise"]
    assert cells(str(regression), "noise")[4:] == [f"{z:.2f}", f"{2 * stats.norm.sf(abs(z)):.3f}"]
    assert len(cells(str(regression), "s")) == 4
    text = str(fit("height ~ Normal(mu, sqrt(v)); age ~ Gamma(k, rate=1/s)", people))
    assert {name: len(cells(text, name)) for name in ("mu", "v", "k", "s")} == {
        "mu": 6,
        "v": 4,
        "k": 4,
        "s": 4,
    }


def test_stages_show_what_the_correction_did(fit, people, staged):
    naive = fit("x ~ Sum(Poisson(theta), Binomial(10, p))", people, fixed={"p": staged.params["p"]}).se[
        "theta"
    ]
    text = str(staged)
    assert cells(text, "theta")[2:4] == [f"{naive:.3f}", f"{staged.se['theta'] / naive - 1:+.0%}"]
    assert (
        text.index("Stage 1, by")
        < text.index("\n  p ")
        < text.index("Stage 2, by")
        < text.index("\n  theta ")
    )
    assert "AIC" not in text


def test_the_rows_weights_and_clusters_are_accounted_for(fit, people):
    gaps = people.assign(age=people.age.mask(people.index < 7))
    said = prose(
        fit("height ~ Normal(linear(age), s)", gaps, weights="times", cluster="town", missing="drop")
    )
    assert (
        f"293 rows with frequencies in times; {people.times[7:].sum()} observations; 7 more rows dropped"
        in said
    )
    assert "Columns height and age Errors sandwich over 30 clusters of town" in said
    said = prose(fit("height ~ Normal(mu, s)", people, sampling_weights="times"))
    assert "sampling weights in times" in said
    assert "AIC" not in said


def test_trouble_comes_first_and_leaves_no_false_number(separated):
    assert str(separated).startswith("Nonexistent: ")
    assert cells(str(separated), "age") == ["inf", "none"]
    assert f"Note (separation): {separated.diagnoses[0].message}" in prose(separated)
    assert max(map(len, str(separated).splitlines())) <= 100


def test_fixed_values_and_other_maxima(peaks):
    assert "another is nearly as high" in str(peaks).splitlines()[0]
    assert cells(str(peaks), "s") == ["0.5", "fixed"]
    assert [f"log-likelihood {m.loglik:.3f} at m=" in str(peaks) for m in peaks.maxima] == [False, True, True]


def test_unusual_methods_are_named(fit, people, opaque):
    assert "numerical derivatives for bell(height, mu, s), since it calls scipy.stats" in prose(opaque)
    assert "Firth" in prose(fit("old ~ Bernoulli(logistic(linear(age)))", people, penalty="firth"))
    plugged = fit("height ~ Normal(mu, s)", people, plugin=th.Estimate({"s": 13.0}, [[0.25]]))
    assert "Plugged in from an independent sample s 13.000 0.500" in prose(plugged)


def test_other_intervals_are_shown_under_their_own_name(separated):
    ends = Intervals(np.array([-np.inf, 2.5]), np.array([-90, np.inf]), "profile", 0.9, {"age": "rough"})
    text = summary(separated._result, ends)
    assert cells(text, "age") == ["inf", "none", "2.5", "inf"]
    assert all(part in text for part in ("90% profile intervals", "90% lower", "For age: rough."))


def test_the_frame_has_wald_intervals(regression):
    frame = regression.to_frame()
    assert list(frame.columns) == ["estimate", "se", "lower", "upper"]
    assert list(frame.index) == list(regression.params.index)
    np.testing.assert_allclose(
        frame[["lower", "upper"]].T, stats.norm.interval(0.95, regression.params, regression.se)
    )


def test_text_and_json_need_no_heavy_library():
    code = (
        "import sys, thetahat as th; fit = th.fit('x ~ Normal(m, s)', {'x': [1.0, 2.0, 4.0]});"
        "before = set(sys.modules); str(fit), fit.to_json();"
        "print({'pandas', 'matplotlib', 'jinja2', 'scipy.stats'} & set(sys.modules) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
