"""linear(...) against formulaic's own model matrices."""

import pickle
import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import pytest

from thetahat.data import as_table
from thetahat.errors import DataError, ModelError
from thetahat.graph import ZERO, column, evaluate, ops, parameter
from thetahat.language.binding import columns_of
from thetahat.language.reading import read_model


def make_frame(size=120, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.normal(size=size),
            "x": rng.uniform(1, 5, size),
            "z": rng.normal(size=size),
            "ph.ecog": rng.uniform(1, 2, size),
            "k": rng.choice([2, 5, 10], size),
            "g": rng.choice(["a", "b", "c"], size),
            "h": rng.choice(["u", "v"], size),
            "o": pd.Categorical(rng.choice(["lo", "mid", "hi"], size), ["lo", "mid", "hi"]),
        }
    )


FRAME = make_frame()


def read(text, frame=FRAME):
    return read_model(text, as_table(frame))


def design(model, frame, name="eta"):
    """Return the predictor's columns, by giving each coefficient in turn the value 1."""
    coefficients = [symbol for symbol in model.parameters if symbol in model.coefficients]
    values = columns_of(model, as_table(frame), [model.shorthands[name]])
    values |= dict(zip(coefficients, np.eye(len(coefficients))[:, :, None]))
    matrix = np.broadcast_to(evaluate([model.shorthands[name]], values)[0], (len(coefficients), len(frame)))
    return pd.DataFrame(matrix.T, columns=[symbol.name.removeprefix(f"{name}.") for symbol in coefficients])


def assert_matches_formulaic(formula):
    expected = formulaic.model_matrix(formula, FRAME)
    found = design(read(f"eta = linear({formula})\ny ~ Normal(eta, s)"), FRAME)
    assert list(found.columns) == list(expected.columns)
    np.testing.assert_allclose(found, expected.to_numpy(dtype=float), rtol=1e-13, atol=1e-14)


FORMULAS = """
1; x; x + z + x; 0 + x; x - 1; -1 + x + g; x + 0 + 1; g; 0 + g + h; 0 + x + g; o + C(k); C(g); `ph.ecog` + x
g*h; g:h; 0 + g:h; g + g:h; h + g:h; x*g; g*x; x:g; 0 + x:g; x + x:g; g/x; g/h; (g + h)/x; x*z; x:z + z
g*h*o; g:h:o; 0 + g*h*x; (x + z + g)**2; (x + g + h)^3 - x:g; x + z - z; (x + z):(g + h); g:h + x; x:x
I(x**2); I(x  ** 2+1); I((x+z)*2); I(x-(z-1)); I((x-z)-1); I(-x); I(x/1e3); I(x**-1); I((-x)**2); I(x > 3)
log(x):g; np.log(x); log10(x); exp(z) + log(`ph.ecog`); I(x*z)*h
C(g, contr.treatment('b')); C(g, contr.treatment(base="c"))*x; C(k, contr.treatment(5)); C(g, contr.SAS)
C(g, Treatment(reference='b')); C(g, levels=['c', 'a', 'b']); C(k, levels=[10, 2, 5]):x; C(k*2)
C(g, contr.sum); 0 + C(g, contr.sum); C(g, contr.sum)*h; C(k, Sum)*C(g, Sum); C(g, contr.helmert)
C(g, contr.helmert(scale=True)); C(o, contr.diff); C(o, contr.poly); 0 + C(o, contr.poly) + x
bs(x, df=4); bs(x, knots=[2, 3.5], degree=2); bs(x, df=5, include_intercept=True); bs(x, df=4):g
0 + bs(x, df=5, include_intercept=True) + g; cr(x, df=3); cr(x, df=3, constraints='center'); cc(x, df=3)
poly(x, 3); poly(x, degree=2, raw=True); poly(z, 2):poly(x, 2); center(x) + scale(z); scale(log(x), ddof=0)*h
standardize(x); poly(center(x), 2); poly(x, 1); center(x) + I(center(x)**2)
"""


@pytest.mark.parametrize("formula", [part.strip() for part in FORMULAS.strip().replace("\n", ";").split(";")])
def test_names_order_and_values_are_formulaics(formula):
    assert_matches_formulaic(formula)


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_are_formulaics(seed):
    rng = np.random.default_rng(seed)

    def draw(depth):
        if depth == 0 or rng.random() < 0.25:
            return rng.choice(["x", "z", "g", "h", "C(k)"])
        text = f"{draw(depth - 1)} {rng.choice(list('++*:/'))} {draw(depth - 1)}"
        return f"({text})" if rng.random() < 0.5 else text

    assert_matches_formulaic(rng.choice(["", "0 + "]) + draw(3))


def test_a_factor_is_one_select_over_a_column_of_positions():
    model = read("eta = linear(0 + C(k)); y ~ Normal(eta, s)")
    coefficients = [parameter(f"eta.C(k)[{level}]") for level in (2, 5, 10)]
    assert model.shorthands["eta"] is ops.select(column("C(k)"), *coefficients)
    assert {(source.name, source.levels) for source in model.sources.values()} == {
        ("y", None),
        ("k", (2, 5, 10)),
    }


def test_whole_levels_are_named_as_integers_however_stored():
    for k in (FRAME.k.astype(float), FRAME.k.astype(float).astype("category")):
        assert read("y ~ Normal(linear(C(k)), 1)", FRAME.assign(k=k)).parameters[1].name == "C(k)[T.5]"


@pytest.mark.parametrize("levels", [[-3, 0, 7], [0.5, 1, 2], [1, 2, 1e12], [1, 2, np.nan]])
def test_levels_of_a_long_column(levels):
    frame = {"y": np.zeros(3000), "k": np.tile(np.array(levels, dtype=float), 1000)}
    source = read("y ~ Normal(linear(C(k)), 1)", frame).sources[column("C(k)")]
    assert list(source.levels) == [level for level in levels if not np.isnan(level)]


def test_expressions_mean_what_they_mean_elsewhere():
    found = design(read("w = x + 1; eta = linear(0 + I(k^2) + w); y ~ Normal(eta, s)"), FRAME)
    assert list(found.columns) == ["I(k ^ 2)", "w"]
    np.testing.assert_array_equal(found, np.column_stack([FRAME.k**2, FRAME.x + 1]))


def test_an_offset_has_no_coefficient():
    model = read("eta = linear(offset(log(x))); y ~ Normal(eta, s)")
    assert model.shorthands["eta"] is parameter("eta.Intercept") + ops.log(column("x"))


def test_a_spline_keeps_its_knots_through_pickling_and_for_new_data():
    text = "eta = linear(bs(x, df=5) + scale(z)); y ~ Normal(eta, s)"
    new = FRAME.iloc[:7]
    expected = formulaic.model_matrix("bs(x, df=5) + scale(z)", FRAME).to_numpy()[:7]
    np.testing.assert_allclose(design(pickle.loads(pickle.dumps(read(text))), new), expected)
    assert not np.allclose(
        design(read(text, make_frame(seed=1)), new.assign(x=3.0)), design(read(text), new.assign(x=3.0))
    )
    with pytest.raises(DataError, match=r"bs\(x, df=5\)"):
        design(read(text), new.assign(x=99.0))


def test_missing_values_stay_missing():
    frame = FRAME.astype({"k": float}).copy()
    frame.loc[0, "x"], frame.loc[1, "k"], frame.loc[2, "g"] = np.nan, np.nan, None
    found = design(read("eta = linear(center(x) + C(k + 1) + g:h); y ~ Normal(eta, s)", frame), frame)
    assert list(np.flatnonzero(found.isna().any(axis=1))) == [0, 1, 2]


def test_levels_are_those_of_the_rows_that_count():
    model = read('y ~ Normal(linear(g + C(k)), s) if g != "a" and k > 2')
    assert [symbol.name for symbol in model.parameters] == ["Intercept", "g[T.c]", "C(k)[T.10]", "s"]
    values = columns_of(model, as_table(FRAME)) | dict(zip(model.parameters, (0, 1, 2, 1)))
    (mean,) = evaluate([model.stages[0].terms[0].law.distribution.mean()], values)
    counted = (FRAME.g != "a") & (FRAME.k > 2)
    np.testing.assert_array_equal(mean, np.where(counted, (FRAME.g == "c") + 2 * (FRAME.k == 10), np.nan))


@pytest.mark.parametrize(
    ("text", "prefix"),
    [
        ("o ~ OrderedLogit(linear(x + h), [c1, c2])", ""),
        ("o ~ OrderedProbit(linear(0 + x + h) + z, [c1, c2])", ""),
        ("eta = linear(x + h); both = eta - z; o ~ OrderedLogit(both, [c1, c2])", "eta."),
    ],
)
def test_an_ordered_predictor_has_no_intercept_but_codes_as_if_it_had(text, prefix):
    assert [symbol.name for symbol in read(text).parameters] == [f"{prefix}x", f"{prefix}h[T.v]", "c1", "c2"]


def test_thousands_of_levels():
    frame = {"y": np.zeros(8000), "k": np.arange(8000.0) // 2}
    model = read("eta = linear(C(k)); y ~ Normal(eta, s)", frame)
    choices = model.shorthands["eta"].args[1].args
    assert len(model.coefficients) == 4000 and choices[1] is ZERO and choices[-1].name == "eta.C(k)[T.3999]"


def test_main_effects_do_not_import_formulaic():
    code = (
        "import sys, numpy\n"
        "from thetahat.data import as_table\n"
        "from thetahat.language.reading import read_model\n"
        "table = as_table({'x': numpy.arange(4.0), 'y': numpy.ones(4)})\n"
        "read_model('y ~ Normal(linear(x + log(x) + C(x)), s)', table)\n"
        "sys.exit('formulaic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x^2", r"I\(x\*\*2\)"),
        ("z + log(x)**2", r"I\(log\(x\)\*\*2\)"),
        ("x/100", r"I\(x/100\)"),
        ("x > 2", r"I\(x > 2\)"),
        ("x - z", "removes a term"),
        ("y ~ x", "no left side"),
        ("x + (1 | g)", "Random effects"),
        ("xx", "not a column.*Did you mean 'x'"),
        ("I(2)", "depend on a column"),
        ("C(g, contr.treatment('d'))", "no level 'd'.*'a', 'b', 'c'"),
        ("C(g, contr.nothing)", "contrasts must be"),
        ("C(g, contr.sum(1, 2))", "cannot be made"),
        ("C(g, levels=['a', 'a'])", "different"),
        ("bs(x, df=1)", "df"),
        ("bs(x, df=1000000)", "up to 300"),
        ("bs(x, _state=1)", "cannot take"),
        ("bs(x, df=z)", "fixed number"),
        ("log(C(g))", "only be a term"),
        ("x:offset(z)", "only be a term"),
        ("open('file')", "no distribution or function 'open'"),
        ("(x + z + g + h)**12", "10,000 terms"),
        (":".join(f"C(k + {i})" for i in range(8)), "At most 7"),
        ("C(x):C(z)", "10,000 coefficients"),
    ],
)
def test_a_wrong_formula_is_refused(formula, message):
    with pytest.raises(ModelError, match=message):
        read(f"y ~ Normal(linear({formula}), s)")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("C(g, levels=['a', 'b'])", "holds 'c'"),
        ("C(x > 0)", "has 1"),
        ("scale(x - x)", "too few"),
        ("poly(k, 3)", "too few"),
    ],
)
def test_data_that_do_not_suit_a_formula_are_refused(formula, message):
    with pytest.raises(DataError, match=message):
        read(f"y ~ Normal(linear({formula}), s)")


def test_numbers_with_a_stray_word_are_a_factor_only_on_request():
    frame = {"y": np.zeros(5), "dose": ["1.5", "2", "n/a?", "3", "2"]}
    with pytest.raises(DataError, match=r"'dose'.*row 2 has 'n/a\?'.*C\(dose\)"):
        read("y ~ Normal(linear(dose), s)", frame)
    assert len(read("y ~ Normal(linear(C(dose)), s)", frame).coefficients) == 4
