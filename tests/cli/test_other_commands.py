import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from thetahat import examples

NORMAL = ["x ~ Normal(m, 2)", "--params", "m=1"]
PNG = b"\x89PNG"


@pytest.fixture
def document(run):
    def parsed(*argv):
        status, out, err = run(*argv, "--json")
        assert (status, err) == (0, "")
        return json.loads(out, parse_constant=pytest.fail)

    return parsed


def test_distributions_ranks_a_lone_column_and_draws_it(run):
    np.savetxt("t.txt", np.random.default_rng(0).lognormal(0, 1.5, 200))
    status, out, err = run("distributions", "t.txt", "--reps", "0", "--plot", "p.png")
    assert (status, err) == (0, "")
    assert out.index("LogNormal") < out.index("Exponential")
    assert Path("p.png").read_bytes().startswith(PNG)


def test_distributions_gives_each_familys_estimates(document, frame):
    found = document("distributions", "d.csv", "y", "--families", "Normal,Laplace", "--reps", "19")
    rows = {row["family"]: row for row in found["table"]}
    assert found["column"] == "y" and set(rows) == {"Normal", "Laplace"}
    estimates = stats.norm.fit(frame.y)
    assert list(rows["Normal"]["params"].values()) == pytest.approx(estimates)
    assert rows["Normal"]["loglik"] == pytest.approx(stats.norm(*estimates).logpdf(frame.y).sum())


def test_distributions_honours_censoring_and_weights(document):
    Path("t.csv").write_text("t,lost,n\n1.5,0,2\n2.5,0,1\n4.5,1,2\n")
    flags = "--right", "lost", "--weights", "n", "--families", "Exponential", "--reps", "0"
    (row,) = document("distributions", "t.csv", *flags)["table"]
    assert row["loglik"] == pytest.approx(3 * np.log(3 / 14.5) - 3)


def test_a_study_compares_named_estimators(document):
    estimators = "--estimator", "mle", "--estimator", "two steps=c := mean(x)", "m := 2*c"
    found = document(
        "study", *NORMAL, "--n", "16", "--reps", "2000", "--seed", "1", "--level", ".8", *estimators
    )
    rows = {(row["estimator"], row["parameter"]): row for row in found["table"]}
    assert (found["n"], found["reps"], found["seed"]) == (16, 2000, 1)
    mle = rows["mle", "m"]
    assert mle["mean_se"] == pytest.approx(0.5)
    assert mle["coverage"] == pytest.approx(0.8, abs=0.03)
    assert rows["two steps", "m"]["mean"] == pytest.approx(2 * mle["mean"])


def test_a_study_takes_covariates_from_a_file(run, document, frame):
    call = "study", "z ~ Normal(b*x, 1)", "--params", "b=1", "--data", "d.csv", "--reps", "50", "--seed", "2"
    assert document(*call)["table"][0]["mean_se"] == pytest.approx((frame.x**2).sum() ** -0.5)
    status, out, _ = run(*call, "--plot", "s.svg")
    assert status == 0 and "50 samples of 60 rows" in out
    assert "<svg" in Path("s.svg").read_text(encoding="utf-8")


def test_examples_are_listed(run):
    status, out, _ = run("example")
    assert status == 0 and all(f"  {name} " in out for name in examples.EXAMPLES)


def test_an_example_exits_0_whatever_its_verdict_and_saves_its_figures(run):
    status, out, err = run("example", "separation", "--plot", "new/figures")
    assert status == 0 and "Nonexistent" in out and "warning" not in err
    saved = sorted(Path("new/figures").iterdir())
    assert [path.name for path in saved] == ["separation-firth.png", "separation-plain.png"]
    assert all(path.read_bytes().startswith(PNG) for path in saved)


def test_an_example_study_takes_its_replicates(run):
    assert "Study of 30 samples" in run("example", "cauchy-study", "--reps", "30").out


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["distributions", "d.csv"], "Name the column"),
        (["distributions", "d.csv", "yy"], "Did you mean 'y'"),
        (["distributions", "d.csv", "y", "--right", "gone"], "--right needs the column"),
        (["distributions", "d.csv", "y", "--plot", "d.csv"], "would overwrite"),
        (["distributions", "d.csv", "y", "--plot", "p.doc"], ".png"),
        (["study", *NORMAL], "either --n, the number of rows, or --data"),
        (["study", NORMAL[0], "--n", "9"], "--params"),
        (["study", "x ~ Normal(m, s)", "--params", "m=0", "--n", "9"], "--params has no value for 's'"),
        (["study", *NORMAL, "--n", "9", "--sep", ";"], "--data"),
        (["study", *NORMAL, "y ~ Normal(m, 1)", "--n", "9"], "one text"),
        (["study", *NORMAL, "--n", "9", "--estimator", "m := mean(x)"], "NAME=MODEL"),
        (["study", *NORMAL, "--n", "9", "--estimator", "mle", "--estimator", "mle"], "twice"),
        (["example", "jamka"], "Did you mean janka?"),
        (["example", "janka", "--reps", "5"], "for the studies"),
        (["example", "--plot", "figures"], "Name the example"),
    ],
)
def test_a_wrong_call_exits_2_and_names_the_cause(refused, argv, cause):
    assert cause in refused(*argv)
