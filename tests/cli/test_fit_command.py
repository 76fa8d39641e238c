import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

LINE = "y ~ Normal(a + b*x, s)"
COUNTS = "k ~ Poisson(lam)"
SEPARATED = "sign ~ Bernoulli(logistic(a + b*x))"


@pytest.fixture
def fitted(run):
    def parameters(*argv):
        status, out, err = run("fit", *argv, "--json")
        assert (status, err) == (0, "")
        return {p["name"]: p for p in json.loads(out, parse_constant=pytest.fail)["parameters"]}

    return parameters


def test_a_converged_fit_prints_its_summary_and_nothing_else(run):
    status, out, err = run("fit", "d.csv", LINE)
    assert (status, err) == (0, "")
    assert out.startswith("Converged") and LINE in out and "\x1b" not in out


def test_another_status_exits_1_and_is_said_once_with_flags(run):
    status, out, err = run("fit", "d.csv", SEPARATED)
    assert (status, err) == (1, "")
    assert "--penalty firth" in " ".join(out.split()) and "penalty=" not in out
    assert run("fit", "d.csv", SEPARATED, "--penalty", "firth").status == 0


def test_json_is_strict_and_leaves_the_warning_on_stderr(run):
    status, out, err = run("fit", "d.csv", SEPARATED, "--json")
    assert status == 1
    assert json.loads(out, parse_constant=pytest.fail)["status"] == "nonexistent"
    assert err.startswith("thetahat: warning: ") and "separation" in err


def test_weights_and_fixed_values_reach_the_fit(fitted, frame):
    found = fitted("d.csv", LINE, "--weights", "w", "--fixed", "a=0", "--fixed", "s=1", "--start", "b=-3")
    information = (frame.w * frame.x**2).sum()
    assert found["b"]["estimate"] == pytest.approx((frame.w * frame.x * frame.y).sum() / information)
    assert found["b"]["se"] == pytest.approx(information**-0.5)


def test_a_name_may_hold_commas_and_equals_signs(fitted):
    name = "bs(x, df=4)[1]"
    found = fitted("d.csv", "y ~ Normal(linear(bs(x, df=4)), s)", "--fixed", f"{name}=0.5, s=2")
    assert (found[name]["estimate"], found["s"]["estimate"]) == (0.5, 2)


def test_the_covariance_options_reach_the_fit(fitted, frame):
    design = sm.add_constant(frame.x)
    robust = sm.OLS(frame.y, design).fit(cov_type="HC0").bse["x"]
    assert fitted("d.csv", LINE, "--cov", "sandwich")["b"]["se"] == pytest.approx(robust)
    weighted = sm.WLS(frame.y, design, frame.w).fit(cov_type="HC0").bse["x"]
    assert fitted("d.csv", LINE, "--sampling-weights", "w")["b"]["se"] == pytest.approx(weighted)
    grouping = {"groups": frame.g.factorize()[0], "use_correction": False}
    clustered = sm.OLS(frame.y, design).fit(cov_type="cluster", cov_kwds=grouping).bse["x"]
    assert fitted("d.csv", LINE, "--cluster", "g")["b"]["se"] == pytest.approx(clustered * (6 / 5) ** 0.5)


def test_stages_come_from_arguments_or_from_a_file(fitted, frame):
    found = fitted("d.csv", "m := mean(y)", "--threads", "1", "y ~ Normal(m, s)")
    assert found["s"]["estimate"] == pytest.approx(frame.y.std(ddof=0))
    Path("m.txt").write_bytes(b"\xef\xbb\xbfm := mean(y)  # first\r\n---\r\ny ~ Normal(m, s)\r\n")
    assert fitted("d.csv", "--model-file", "m.txt") == found


def test_wald_and_profile_intervals_follow_the_level(fitted, frame):
    mean, total, z = frame.k.mean(), frame.k.sum(), stats.norm.ppf(0.9)
    wald = fitted("d.csv", COUNTS, "--level", "0.8")["lam"]
    assert wald["upper"] == pytest.approx(mean + z * (mean / 60) ** 0.5)
    upper = optimize.brentq(lambda m: 2 * (total * np.log(mean / m) + 60 * (m - mean)) - z**2, mean, 9)
    profile = fitted("d.csv", COUNTS, "--level", "0.8", "--intervals", "profile")["lam"]
    assert profile["upper"] == pytest.approx(upper)


def test_bootstrap_intervals_follow_the_seed_and_the_replicates(fitted, frame):
    def upper(reps, seed):
        return fitted("d.csv", COUNTS, "--intervals", "bootstrap", "--reps", reps, "--seed", seed)["lam"][
            "upper"
        ]

    assert upper("2000", "1") == pytest.approx(frame.k.mean() + 1.96 * frame.k.sem(), abs=0.3 * frame.k.sem())
    assert upper("200", "1") == upper("200", "1")
    assert len({upper("200", "1"), upper("200", "2"), upper("2000", "1")}) == 3


def test_a_saved_fit_is_plugged_in_with_its_uncertainty(run, fitted, frame):
    Path("first.json").write_text(run("fit", "d.csv", COUNTS, "--json").out)
    Path("e.csv").write_text("k\n7\n9\n5\n11\n")
    found = fitted("e.csv", "k ~ Poisson(lam + extra)", "--plugin", "first.json", "--cov", "sandwich")
    assert found["extra"]["estimate"] == pytest.approx(8 - frame.k.mean())
    assert found["extra"]["se"] == pytest.approx((np.var([7, 9, 5, 11]) / 4 + frame.k.mean() / 60) ** 0.5)


def test_a_plugin_must_be_an_independent_regular_fit(run, refused):
    Path("same.json").write_text(run("fit", "d.csv", COUNTS, "--json").out)
    assert "these very data" in refused("fit", "d.csv", "y ~ Normal(lam, s)", "--plugin", "same.json")
    Path("none.json").write_text(run("fit", "d.csv", SEPARATED, "--json").out)
    Path("e.csv").write_text("z\n1\n2\n4\n")
    assert "no valid standard error" in refused("fit", "e.csv", "z ~ Normal(b, s)", "--plugin", "none.json")
    for text in ("x,y", "[]", '{"format_version": 1}'):
        Path("other.json").write_text(text)
        assert "is not a fit" in refused("fit", "d.csv", LINE, "--plugin", "other.json")


def test_standard_input_and_the_readers_flags(fitted, monkeypatch):
    text = "Größen\n1,5|7\n2,5|8\n5|9\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode("cp1252"))))
    flags = "--sep", "|", "--decimal", ",", "--skip", "1", "--names", "v,u", "--encoding", "cp1252"
    assert fitted("-", "v ~ Normal(m, s)", *flags)["m"]["estimate"] == pytest.approx(3)


@pytest.mark.parametrize(("sheet", "mean"), [("1", 2), ("2024", 2), ("0", 5), ("first", 8)])
def test_a_sheet_goes_by_name_or_position(fitted, sheet, mean):
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.active)
    for name, value in {"first": 8, "2024": 2, "0": 5}.items():
        page = book.create_sheet(name)
        for cell in ("k", value - 1, value + 1):
            page.append([cell])
    book.save("b.xlsx")
    assert fitted("b.xlsx", COUNTS, "--sheet", sheet)["lam"]["estimate"] == pytest.approx(mean)


def test_missing_values_are_refused_with_the_flag_that_drops_them(refused, fitted):
    Path("gaps.csv").write_text("k,j\n1,1\nNA,1\n3,1\n")
    assert "pass --missing drop to" in refused("fit", "gaps.csv", COUNTS)
    assert fitted("gaps.csv", COUNTS, "--missing", "drop")["lam"]["estimate"] == pytest.approx(2)


def test_the_report_has_the_intervals_that_were_asked_for(run):
    status, out, _ = run(
        "fit", "d.csv", COUNTS, "--report", "r.html", "--intervals", "profile", "--level", ".9"
    )
    assert status == 0 and "90% profile" in out
    assert "90% profile" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("target", ["d.csv", "./d.csv", "m.txt", "link.html"])
def test_the_report_never_overwrites_an_input(refused, target):
    Path("m.txt").write_text(LINE)
    os.link("d.csv", "link.html")
    before = Path(target).read_bytes()
    assert "would overwrite" in refused("fit", "d.csv", "--model-file", "m.txt", "--report", target)
    assert Path(target).read_bytes() == before


def test_the_report_never_overwrites_redirected_input(refused, monkeypatch):
    with open("d.csv") as source:
        monkeypatch.setattr("sys.stdin", source)
        assert "would overwrite" in refused("fit", "-", LINE, "--report", "d.csv")


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["d.csv"], "There is no model"),
        ([LINE], "file first"),
        ([LINE, "d.csv"], "file first"),
        (["d.csv", "k", "/home/me", "Poisson(lam)"], "in quotes"),
        (["d.csv", "k", "~", "Poisson(lam)"], "in quotes"),
        (["d.csv", "d.csv"], "--model-file"),
        (["d.csv", LINE, "--model-file", "d.csv"], "two models"),
        (["d.csv", "--model-file", "absent.txt"], "absent.txt: No such file"),
        (["absent.csv", LINE], "no file 'absent.csv'"),
        (["d.csv", "y ~ Nromal(m, s)"], "Did you mean 'Normal'"),
        (["d.csv", "y ~ Poisson(lam)"], "'y'"),
        (["d.csv", LINE, "--fixed", "c=1"], "--fixed names 'c'"),
        (["d.csv", LINE, "--fixed", "a"], "a=1,b=2"),
        (["d.csv", LINE, "--start", "a=1", "--start", "a=2"], "given twice"),
        (["d.csv", LINE, "--weights", "w", "--weights", "k"], "given twice"),
        (["d.csv", LINE, "--weights", "ww"], "--weights needs the column 'ww'"),
        (["d.csv", LINE, "--cluster", "g", "--cov", "opg"], "--cov opg cannot honour --cluster."),
        (["d.csv", LINE, "--reps", "10"], "--intervals bootstrap"),
        (["d.csv", LINE, "--level", "95"], "such as 0.95"),
        (["d.csv", LINE, "--threads", "0"], "at least 1"),
        (["d.csv", LINE, "--weight", "w"], "--weight"),
        (["d.csv", LINE, "--sheet", "1"], "does not apply"),
        (["d.csv", LINE, "--report", "no/r.html"], "no folder"),
        (["d.csv", LINE, "--report", "."], "name of a file"),
    ],
)
def test_a_wrong_call_exits_2_and_names_the_cause(refused, argv, cause):
    assert cause in refused("fit", *argv)


@pytest.mark.parametrize("name", ["out.pdf", "other.csv"])
def test_a_report_is_not_written_under_another_formats_name(refused, name):
    Path("other.csv").write_text("kept")
    assert "ends in .html" in refused("fit", "d.csv", LINE, "--report", name)
    assert Path("other.csv").read_text() == "kept"


def test_a_figure_is_saved_or_its_absence_explained(run):
    assert run("fit", "d.csv", LINE, "--plot", "line.svg").status == 0
    assert "<svg" in Path("line.svg").read_text(encoding="utf-8")
    status, out, err = run("fit", "d.csv", "m := mean(x)", "--plot", "none.png")
    assert status == 0 and "estimate" in out and "There is no figure" in err
    assert not Path("none.png").exists()


def test_a_misspelt_option_is_corrected(refused):
    assert "Did you mean --intervals?" in refused("fit", "d.csv", LINE, "--interval=profile")


def test_amounts_with_a_sign_are_refused_with_the_cure(refused):
    Path("costs.csv").write_text("k,j\n" + "".join(f"${k}.50,1\n" for k in range(20)))
    assert "as plain numbers" in refused("fit", "costs.csv", "k ~ Normal(m, s)")


def test_a_large_folder_is_fitted_without_being_loaded(run, refused, frame, monkeypatch):
    monkeypatch.setattr("thetahat.partitions.opening.LOADED_CELLS", 0)
    frame.to_parquet("parts", partition_cols=["g"], index=False)
    saved = run("fit", "parts", COUNTS, "--json").out
    assert json.loads(saved)["parameters"][0]["estimate"] == pytest.approx(frame.k.mean())
    assert "in memory" in refused("fit", "parts", COUNTS, "--intervals", "profile")
    Path("first.json").write_text(saved)
    assert "very data" in refused("fit", "parts", "w ~ Poisson(lam + b)", "--plugin", "first.json")
    assert run("fit", "parts", COUNTS, "--report", "r.html", "--plot", "p.png").status == 0
