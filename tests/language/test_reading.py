"""Model text to stages, expressions and constraints."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from thetahat.data import as_table
from thetahat.errors import DataError, ModelError
from thetahat.graph import column, evaluate, parameter
from thetahat.language.binding import columns_of
from thetahat.language.model import Equations, Likelihood, Moment, Ranks
from thetahat.language.reading import (
    mentioned_names,
    observed_names,
    read_expression,
    read_hypotheses,
    read_model,
)

FRAME = pd.DataFrame(
    {
        "y": [0.5, 1.5, 2.0, 4.0],
        "x": [1.0, 2.0, 3.0, 5.0],
        "age": [20, 30, 30, 50],
        "sex": ["f", "m", "m", "f"],
        "partner": ["m", "m", "x", "m"],
        "grade": pd.Categorical(["lo", "hi", "mid", "lo"], ["lo", "mid", "hi"]),
        "dose": pd.Categorical([10, 20, 10, 40]),
        "yield": [1.0, 2.0, 3.0, 4.0],
        "a # b; c": [4.0, 3.0, 2.0, 1.0],
        "größe": [1.0, 1.0, 2.0, 2.0],
    }
)
TABLE = as_table(FRAME)
X = FRAME.x.to_numpy()


def read(spec, **options):
    return read_model(spec, TABLE, **options)


def names(symbols):
    return [symbol.name for symbol in symbols]


def value_of(expr, model, **parameters):
    values = columns_of(model, TABLE) | {parameter(name): value for name, value in parameters.items()}
    return evaluate([expr], values)[0]


def compute(text):
    model = read(f"v = {text}\ny ~ Normal(m, 1)")
    return value_of(model.shorthands["v"], model)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2*x^2", 1 + 2 * X**2),
        ("-x**2", -(X**2)),
        ("2^-x*3", 2**-X * 3),
        ("2**x**0.5", 2 ** (X**0.5)),
        ("x/2/4 - 1 - x", X / 8 - 1 - X),
        ("-x % 3 + x // 2", -X % 3 + X // 2),
        ("1_000 + .5 + 5. + 1e-1", 1005.6),
        ("1 < x <= 3", [0, 1, 1, 0]),
        ("not x > 2 and x != 1 or x == 5", [0, 1, 0, 1]),
        ('sex == "f"', [1, 0, 0, 1]),
        ("'f' != sex", [0, 1, 1, 0]),
        ("sex == partner", [0, 1, 0, 0]),
        ('grade >= "mid"', [0, 1, 1, 0]),
        ("dose / 10 + (dose == 20)", [1, 3, 1, 4]),
        ("yield + `a # b; c` + größe  # a comment; with 'marks", [6, 6, 7, 7]),
        ("(x +  # goes on\n 1) \\\n * 2", 2 * X + 2),
        ("where(x > 2, b=PI, a=-INF)", [math.pi, math.pi, -math.inf, -math.inf]),
        ("lgamma(x) + erf(x) + log10(x)", special.gammaln(X) + special.erf(X) + np.log10(X)),
        ("logit(logistic(x)) + norminv(normcdf(x/5))", 1.2 * X),
        ("logpdf(Poisson(2), x) + sf(Normal(1, 2), x)", stats.poisson.logpmf(X, 2) + stats.norm.sf(X, 1, 2)),
        ("pdf(Normal(0, var=4), x) + cdf(Poisson(3), x)", stats.norm.pdf(X, 0, 2) + stats.poisson.cdf(X, 3)),
        (" - ".join(["x"] * 40), -38 * X),
        ("x" + "*x/2" * 10, X**11 / 1024),
    ],
)
def test_expressions_have_pythons_values(text, expected):
    np.testing.assert_allclose(compute(text), expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_random_arithmetic_is_grouped_as_python_groups_it(seed):
    rng = np.random.default_rng(seed)

    def draw(depth):
        if depth == 0:
            return rng.choice(["x", "-x", "1.5", "x**2", "2.0**-x"])
        text = f"{draw(depth - 1)} {rng.choice(list('+-*/'))} {draw(rng.integers(depth))}"
        return rng.choice([text, f"({text})", f"-({text})"])

    text = draw(4) + " + x"
    with np.errstate(all="ignore"):
        expected = eval(text.replace("1.5", "c"), {"x": X, "c": np.float64(1.5)})
    np.testing.assert_allclose(compute(text.replace("**", "^")), expected, rtol=1e-12)


def test_a_term_holds_its_law_and_condition():
    model = read("log(y) ~ Normal(lambda + β*x, s) if age - 20")
    (term,) = model.stages[0].terms
    assert names(model.parameters) == ["lambda", "β", "s"]
    assert term.law.outcomes == ("log(y)",)
    np.testing.assert_array_equal(value_of(term.condition, model), [0, 1, 1, 1])
    found = value_of(term.loglik, model, **{"lambda": 1, "β": 2, "s": 3})
    np.testing.assert_allclose(found, stats.norm.logpdf(np.log(FRAME.y), 1 + 2 * X, 3))


def test_parameters_belong_to_the_first_stage_that_uses_them():
    model = read(["later = c*x; first = b + a*x; y ~ Normal(first, s)", "age ~ Normal(g*first + later, s)"])
    assert [names(stage.parameters) for stage in model.stages] == [["b", "a", "s"], ["c", "g"]]
    assert [stage.number for stage in model.stages] == [1, 2]


def test_steps_of_one_text_run_when_their_inputs_are_ready():
    model = read("x ~ Normal(m, s); u := ecdf(y); c := mean(age); y ~ Normal(c + u, s); r := m / s")
    assert [type(stage) for stage in model.stages] == [Ranks, Moment, Likelihood, Moment]
    assert [names(stage.parameters) for stage in model.stages] == [[], ["c"], ["m", "s"], ["r"]]
    assert column("u") not in model.sources


def test_moments_list_inner_statistics_first_and_once():
    (stage,) = read(
        "k := mean((x - mean(x))**4) / var(x)**2 + corr(x, y) + quantile(x, 0.5) - median(x)"
    ).stages
    assert [found.source for found in stage.statistics] == [
        *("mean(x)", "mean((x - mean(x))**4)", "var(x)", "cov(x, y)", "var(y)", "quantile(x, 0.5)")
    ]
    values = dict(zip([found.symbol for found in stage.statistics], [0, 32, 4, 3, 9, 7]))
    assert evaluate([stage.formula], values)[0] == 32 / 16 + 3 / 6


def test_equations():
    model = read("e = y - a - b*x; mean(e) == 0; mean(x*e) == mean(y) if age > 20")
    (stage,) = model.stages
    assert isinstance(stage, Equations) and names(stage.parameters) == ["a", "b"]
    np.testing.assert_allclose(value_of(stage.equations[1].expr, model, a=0, b=0), (X - 1) * FRAME.y)


def test_ranges_become_linear_slacks_and_mean_the_coefficient():
    model = read("age > 0; y ~ Normal(linear(age) + a*x, s); -1 < a <= 2*s < INF; a + s/2 < 1")
    slacks = [value_of(found.slack, model, age=7, a=0.25, s=3) for found in model.constraints]
    assert slacks == [7, 1.25, 5.75, -0.75]


def test_declared_parameters_win_over_columns_and_slips():
    model = read("y ~ Normal(x + AGE + pi + e**x, 1)\nparameters x, AGE, pi, e")
    assert names(model.parameters) == ["x", "AGE", "pi", "e"]


def test_mentions_pass_through_shorthands():
    model = read("D = Normal(m, s); f = pdf(D, x); loglik += log(f); loglik += m*y")
    first, second = model.stages[0].terms
    assert [law.observed for law in first.mentions] == [(column("x"),)] and not second.mentions


def test_given_names_are_earlier_estimates():
    model = read("eta = linear(x); y - c ~ Normal(b*eta, s)", given=["eta.Intercept", "eta.x", "c"])
    assert names(model.stages[0].parameters) == ["b", "s"]
    with pytest.raises(ModelError, match="none of the plug-in's"):
        read("y ~ Normal(m, s)", given=["c"])
    with pytest.raises(ModelError, match="'Intercept' too"):
        read("y ~ Normal(linear(x), s)", given=["Intercept", "age"])


def test_functions_and_text_share_names():
    def second(age, mu, b):
        return -((age - b * mu) ** 2)

    model = read(["mu = a*x; y ~ Normal(mu, 1)", second, "r := a / b; b > 0"])
    assert [names(stage.parameters) for stage in model.stages] == [["a"], ["b"], ["r"]]
    assert {source.name for source in model.sources.values()} == {"x", "y", "age"}


@pytest.mark.parametrize(
    ("text", "levels", "positions"),
    [
        ("sex ~ Categorical(logits=[0, a])", ("f", "m"), [0, 1, 1, 0]),
        ("sex ~ OrderedLogit(0, [a], levels=['m', 'f'])", ("m", "f"), [1, 0, 0, 1]),
        ("grade ~ OrderedProbit(0, [a, b])", ("lo", "mid", "hi"), [0, 2, 1, 0]),
        ("age ~ OrderedProbit(0, [a, b])", (20, 30, 50), [0, 1, 1, 2]),
        ("age ~ Categorical(logits=[0, a, b, c], levels=[50, 40, 30, 20])", (50, 40, 30, 20), [3, 2, 2, 0]),
        ("v = -age; v ~ OrderedLogit(0, [a, b])", (-50, -30, -20), [2, 1, 1, 0]),
        ("grade ~ Categorical(logits=[0, a]) if x != 3", ("lo", "hi"), [0, 1, np.nan, 0]),
    ],
)
def test_a_categorical_outcome_is_observed_as_a_position(text, levels, positions):
    model = read(text)
    law = model.stages[0].terms[0].law
    assert law.levels == levels
    np.testing.assert_array_equal(value_of(law.observed[0], model), positions)


def test_simulated_outcomes_need_no_table():
    text = "k ~ Categorical(logits=[0, a, b]); g ~ Categorical(logits=[0, c], levels=['u', 'v'])\n"
    model = read_model(text + "y ~ Normal(linear(g + k), s)", None, simulated=True)
    assert [term.law.levels for term in model.stages[0].terms] == [(0, 1, 2), ("u", "v"), None]
    assert names(model.parameters) == ["a", "b", "c", "Intercept", "g[T.v]", "k", "s"]


MISTAKES = [
    ("", "empty"),
    ([], "empty list"),
    ("y ~ Normal(m, s", "never closed"),
    ("y ~ Normal(m, s])", "no bracket"),
    ("y ~ Normal(2m, s)", "operator or a comma"),
    ("v = x +\n1", "use brackets"),
    ("y ~ Normal(m − 1, s)", "plain ASCII"),
    ("y ~ Normal(sex == 'f, s)", "quote is not closed"),
    ("y ~ Nromal(m, s)", "Did you mean 'Normal'"),
    ("y ~ Normal(sqr(m), s)", "Did you mean 'sqrt'"),
    ("y ~ dnorm(m, s)", r"Normal\(mean, sd\)"),
    ("y ~ Bernoulli(logit(linear(x)))", r"write logistic\("),
    ("p = norminv(a + b*x); y ~ Binomial(5, p)", r"write normcdf\("),
    ("y ~ Bernoulli(probit(linear(x)))", r"normcdf\(eta\)"),
    ("y ~ NegBin(m, k)", "NegativeBinomial"),
    ("y ~ Normal(a + b(x), s)", r"write b\*\("),
    ("y ~ Normal(b*(sex == f), s)", 'write "f"'),
    ("y ~ Normal(linear('x + age'), s)", "not in quotes"),
    ("y ~ Normal(linear(~x), s)", "no left side"),
    ("y ~ w*Normal(0, 1) + (1 - w)*Normal(m, 1)", "Write Mixture"),
    ("x, y ~ GaussianCopula(r)", "go in brackets"),
    ("loglik -= (y - m)**2", "no `-=`"),
    ("loglik += logpdf(y, Normal(m, s))", r"logpdf\(Normal\(m, s\), y\)"),
    ("y ~ x + age", "A regression is"),
    ("y ~ x", "A regression is"),
    ("y ~ Normal", "needs its arguments"),
    ("y ~ Normal(m)", "line 1"),
    ("y ~ Normal(m, sd=s, sd=t)", "twice"),
    ("y ~ Normal(m, s, levels=[1])", "no `levels`"),
    ("y ~ Normal(log(x, 2), s)", "too many"),
    ("y ~ Normal(a if x > 1 else b, s)", r"where\(condition"),
    ("mu <- a + x", "Write `=`"),
    ("y ~ Normal(m, s) if x > 1 & x < 3", "`and`"),
    ("y ~ Normal(m, s) if !x", "`not`"),
    ("y ~ Normal(b*Age, s)", "'Age'.*'age'"),
    ("y ~ Normal(pi*x, s)", "PI"),
    ("y ~ Normal(inf, s)", "INF"),
    ("y ~ Normal(e^(b*x), s)", r"exp\("),
    ("y ~ Normal(b*`a # b`, s)", "Did you mean 'a # b; c'"),
    ("y ~ Normal(b*(sex == 'F'), s)", "'f', 'm'"),
    ("y ~ Normal(b*(sex < 'm'), s)", "no order"),
    ("y ~ Normal(b*(x == 'f'), s)", "compared with a number"),
    ("y ~ Normal(x:age, s)", "interaction"),
    ("y ~ Normal(mean(x), s)", "after `:=`"),
    ("agee ~ Normal(m, s)", "not a column.*'age'"),
    ("d = y - m; d ~ Normal(0, s)", "'m' is not a column or an earlier estimate"),
    ("1 ~ Normal(m, s)", "must depend on a column"),
    ("(x, y) ~ Normal(m, s)", "one value"),
    ("y ~ Normal(m, s) if x > m", "'m' is not a column.*after .if."),
    ("y ~ Normal(mu, s); mu = a*x", "before its first use"),
    ("y ~ Normal(b*x, s); x = 2", "already in use"),
    ("v = 1; v = 2", "already defined"),
    ("v = v + 1", "already a parameter"),
    ("v = x if x > 1", "take an `if`"),
    ("v = a*x; y ~ Normal(m, s)", "'a' is a parameter, but no"),
    ("parameters q; y ~ Normal(m, s)", "'q' is a parameter, but no"),
    ("loglik = -(y - m)**2", "Nothing here is estimated"),
    ("ll += y", "Only `loglik`"),
    ("loglik += -(z - m)**2", "no column"),
    ("Normal(m, s)", "not a statement"),
    (["y ~ Normal(m, s)", "x ~ Normal(m, s)"], "stage 2, line 1.*nothing to estimate"),
    ("y ~ Normal(m, sigma); sigm > 0", "Did you mean 'sigma'"),
    ("y ~ Normal(m, s); x > 0", "is a column"),
    ("y ~ Normal(m, s); m*s < 1", "linear"),
    ("y ~ Normal(m, s); 0 < 1", "restricts no"),
    ("y ~ Normal(m, s); m == 0", "fixed="),
    ("p := x", "inside a statistic"),
    ("p := 0.5", "fixed number"),
    ("p := mean(x) * q", "'q' is not a column"),
    ("p := mean(x) * p", "'p' is not a column"),
    ("p := mean(x); p := var(x)", "twice"),
    ("p := quantile(x, 50)", "between 0 and 1"),
    ("u := 2 * ecdf(x)", "whole right side"),
    ("mean(y - a - b*x) == 0", "1 for 2: 'a', 'b'"),
    ("mean(y - a - b*x) == 0; mean(x) == 0", "no unknown"),
    ("y ~ Normal(linear(x), exp(linear(age)))", "At most one"),
    ("y ~ Normal(Intercept + linear(x), s)", "name of another parameter"),
    ("eta = linear(age); y ~ Normal(eta + eta.agee, s)", "Did you mean 'eta.age'"),
    ("v = b*x; y ~ Normal(linear(v), s)", "data alone"),
    ("sex ~ OrderedLogit(0, [c])", "order is not known"),
]


@pytest.mark.parametrize(("spec", "message"), MISTAKES)
def test_a_mistake_is_named(spec, message):
    with pytest.raises(ModelError, match=message):
        read(spec)


def test_an_error_points_at_its_place():
    with pytest.raises(ModelError) as caught:
        read(["m := mean(x)", "# noise\n  y ~ Normal(m, epx(s))"])
    first, line, carets = str(caught.value).splitlines()
    assert first.startswith("stage 2, line 2:")
    assert line[carets.index("^") : len(carets)] == "epx(s)"


def test_data_of_the_wrong_kind_name_their_column():
    with pytest.raises(DataError, match=r"'sex' is text.*'f', 'm'"):
        read("sex ~ Bernoulli(p)")
    with pytest.raises(DataError, match="2 classes, but 'grade' has 3"):
        read("grade ~ Categorical(logits=[0, a])")
    with pytest.raises(DataError, match=r"'x' is text.*row 1 has '2O'"):
        read_model("x ~ Normal(m, s)", as_table({"x": ["1", "2O", "3"]}))


def test_mangled_text_gives_only_our_errors():
    rng = np.random.default_rng(0)
    pieces = [
        "x",
        "sex",
        "'f'",
        "a",
        "0",
        "1",
        "(",
        ")",
        "[",
        "]",
        ",",
        "-",
        "*",
        "^",
        ":",
        "==",
        "<",
        "=",
        "~",
        ";",
    ]
    pieces += [
        " if ",
        " not ",
        "linear(",
        "C(",
        "mean(",
        "Normal(",
        "logpdf(",
        "levels=",
        "()",
        "[]",
        ":=",
        "",
    ]
    texts = [
        "eta = linear ( x * C ( sex ) ) ; y ~ Normal ( eta , s ) if x > 1 ; 0 < s < 9",
        "p := mean ( x ) / quantile ( y , 0.5 ) ; loglik += logpdf ( Poisson ( a * p ) , x )",
        "parameters a , b ; grade ~ Categorical ( logits= [ 0 , a , b ] ) ; mean ( x - c ) == 0",
    ]
    refused = 0
    for _ in range(1500):
        words = texts[rng.integers(len(texts))].split()
        for place in rng.integers(len(words), size=rng.integers(1, 3)):
            words[place] = rng.choice(pieces)
        try:
            read(" ".join(words))
        except (ModelError, DataError):
            refused += 1
    assert 1000 < refused < 1500


def test_long_and_deep_models_within_the_limits():
    assert (
        len(read("y ~ Normal(" + " + ".join(f"b{i}*x**{i}" for i in range(500)) + ", s)").parameters) == 501
    )
    assert len(read("y ~ Normal(" + "exp(" * 97 + "m" + ")" * 97 + ", s)").parameters) == 2


@pytest.mark.parametrize(
    "text",
    [
        "(" * 5000 + "x" + ")" * 5000,
        "-" * 5000 + "x",
        "x**" * 5000 + "x",
        "(" * 60 + "x" + "*x+x<x)" * 60,
        "x+" * 100_000 + "x",
        "+".join(f"b{i}" for i in range(10_001)),
    ],
    ids=["brackets", "signs", "powers", "chains", "characters", "parameters"],
)
def test_text_past_a_limit_is_refused(text):
    with pytest.raises(ModelError, match="limit"):
        read(f"y ~ Normal({text}, s)")


def test_a_reading_is_reused_only_where_the_table_gives_the_same_answers():
    text = "y ~ Normal(linear(x + sex + C(age)), s)"
    first = read(text)
    assert read_model(text, as_table(FRAME.assign(x=X + 1, age=[50, 30, 20, 20]))) is first
    for change in ({"age": [20, 30, 30, 60]}, {"sex": list("fxxf")}, {"x": list("abab")}, {"s": X}):
        assert names(read_model(text, as_table(FRAME.assign(**change))).parameters) != names(first.parameters)
    assert read(text) is first


def test_threads_get_the_reading_for_their_own_table():
    def count(levels):
        table = as_table({"y": np.zeros(12), "g": np.arange(12.0) % levels})
        return len(read_model("y ~ Normal(linear(C(g)), 1)", table).parameters)

    wanted = [2, 3, 4, 5, 6, 7] * 30
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, wanted)) == wanted


@pytest.mark.parametrize(
    ("spec", "observed"),
    [
        ("mu = a + b*x; log(y)*PI ~ Normal(mu, s) if z > 0", ["y"]),
        ("d = after - before; d ~ Normal(m, s)", ["after", "before"]),
        (["m := mean(x)", "x - m ~ Normal(0, s)"], ["x"]),
        (["x ~ Normal(m, s)", "y - m ~ Normal(0, t)"], ["x", "y"]),
        (["u := ecdf(x); v := ecdf(y)", "(u, v) ~ GumbelCopula(t)"], ["x", "y"]),
        ("loglik += logpdf(Poisson(lam), x)", ["x"]),
        ("m := mean(x)", ["x"]),
    ],
)
def test_observed_names(spec, observed):
    assert observed_names(spec) == observed


def test_mentioned_names_put_the_observed_first():
    spec = ["parameters s; mu = linear(`a b`); y ~ Normal(mu, s) if z > 0", lambda w, t: w * t]
    assert mentioned_names(spec) == ["y", "a b", "z", "w", "t"]


QUERIED = "eta = linear(age + C(sex)); y ~ Normal(eta + a*x, s)"


def test_expressions_about_a_model():
    model = read(QUERIED)
    slope, male = parameter("eta.age"), parameter("eta.C(sex)[T.m]")
    assert read_expression("eta.age / `eta.C(sex)[T.m]`", model) is slope / male
    assert read_expression("eta.C(sex)[T.m] * x + eta", model) is male * column("x") + model.shorthands["eta"]
    assert read_expression("age", read("y ~ Normal(linear(age), s)")) is parameter("age")
    with pytest.raises(ModelError, match=r"Did you mean 'eta\.age'"):
        read_expression("exp(eta.ag)", model)


@pytest.mark.parametrize(
    "text", ["a == 0; s == 0", "a = 0, s = 0", "a == 0 and s == 0", ["a == 0", "0 == s"], "a == s == 0"]
)
def test_hypotheses(text):
    assert read_hypotheses(text, read(QUERIED)) == [parameter("a"), parameter("s")]


@pytest.mark.parametrize(
    "text", ["", "a", "a > 0", "a == x", "1 == 1", "a == a", "q == 0", "a == 0 or s == 1"]
)
def test_wrong_hypotheses(text):
    with pytest.raises(ModelError):
        read_hypotheses(text, read(QUERIED))
