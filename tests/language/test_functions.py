import math
import pickle
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from thetahat.data import as_table
from thetahat.distributions import lookup
from thetahat.errors import DataError, ModelError
from thetahat.graph import column, evaluate, ops, parameter
from thetahat.language import ufuncs
from thetahat.language.annotations import Between, Correlation, Positive, Statistic, Unit, Vector
from thetahat.language.binding import bind
from thetahat.language.functions import mentioned_names, read_function
from thetahat.language.model import Likelihood, OpaqueLikelihood
from thetahat.language.public_laws import public_law

Normal = public_law(lookup("Normal"))
RNG, N = np.random.default_rng(0), 600
DATA = {
    "x": RNG.normal(size=N),
    "y": RNG.gamma(2, size=N),
    "k": RNG.integers(0, 3, N),
    "d": RNG.random(N) < 0.4,
    "j": RNG.integers(0, 2, N),
    "sex": RNG.choice(["f", "m", "o"], N),
    "X": RNG.normal(size=(N, 3)),
}
HELD = DATA["y"]
V2, V3 = Vector(2), Vector(3)


def read(function, data=DATA, earlier=None):
    return read_function(function, as_table(data), earlier or {}, 1)


def both_values(function, data=DATA):
    """Return the stage, its values at some point, and the function's own on the user's arrays."""
    model = read(function, data)
    (stage,) = model.stages
    point = {symbol: 0.31 + 0.13 * place for place, symbol in enumerate(stage.parameters)}
    arguments = {name: np.array(data[name]) for name in mentioned_names(function) if name in data}
    for symbol, value in point.items():
        name, bracket, _ = symbol.name.partition("[")
        arguments[name] = np.append(arguments.get(name, []), value) if bracket else value
    values = {**bind(model, as_table(data)).columns, **point}
    found = (
        evaluate([stage.terms[0].loglik], values)[0] if isinstance(stage, Likelihood) else stage.call(values)
    )
    return stage, found, function(**arguments)


def regression(X, y, beta: V3, s: Positive):
    return -0.5 * ((y - X @ beta) / s) ** 2 - np.log(s)


def matrix_forms(X, x, y, beta: V3):
    design = np.column_stack([np.ones(len(x)), x, X[:, 2]])
    rest = X[:, 1:].dot(beta[1:]) + (X * beta).sum(axis=1) + beta @ X.T + np.dot(design, beta)
    return -((y - rest - X.mean(1) * beta.sum() - np.max(X, axis=1)) ** 2)


def vector_forms(x, k, j, beta: V3, c):
    a, b, _ = beta
    steps = np.cumsum(np.concatenate([[0], np.exp(beta[:2])]))
    return -(
        (
            x
            - beta[k]
            - a * b
            - steps[k]
            - np.column_stack([x, j]) @ np.array([c, 2 * c])
            - beta[-1] * (beta @ beta)
        )
        ** 2
    )


def softmax(x, k, a: V2):
    logits = np.stack([0 * x, a[0] * x, a[1] + x], axis=1)
    return np.select([k == 0, k == 1], [0, logits[:, 1]], logits[..., 2]) - np.logaddexp.reduce(
        logits, axis=1
    )


def in_place(x, y, d, a, b):
    rows = np.zeros(len(x))
    rows += a * x
    x -= b
    more = np.zeros_like(x)
    more[d] = np.log(y[d]) * a
    more[~d] -= x[~d] ** 2
    return rows + more


def text_and_flags(x, sex, d, a, b):
    flags = ((x > 0) + (x > 1)) + 2.0 * (d & (sex != "m")) + np.isin(sex, ["f", "o"]).astype(int)
    return -((np.clip(x, -1, None) - a * (sex == "f") - b * flags) ** 2)


def mixture(x, w: Unit, m, s: Positive):
    return np.log(w * Normal(0, 1).pdf(x) + (1 - w) * Normal(m, var=s).pdf(x))


def overflows_when_large(y, a):
    return np.log(1 - 1 / (1 + np.exp(-a * 20 * y)))


@pytest.mark.parametrize(
    "function", [regression, matrix_forms, vector_forms, softmax, in_place, text_and_flags, mixture]
)
def test_a_trace_has_the_functions_values(function):
    stage, found, expected = both_values(function)
    assert isinstance(stage, Likelihood), stage.reason
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)


def test_the_users_own_rounding_does_not_reject_a_trace():
    assert isinstance(read(overflows_when_large).stages[0], Likelihood)


@pytest.mark.parametrize("ufunc", [*ufuncs.NUMBERS, *ufuncs.TRUTHS], ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc_agrees_with_its_library(ufunc):
    arrays = np.random.default_rng(1).uniform(-2.7, 2.7, (ufunc.nin, 400))
    arrays[:, :200] = np.abs(arrays[:, :200]) / 3
    symbols = [column(f"v{place}") for place in range(ufunc.nin)]
    found = evaluate([(ufuncs.NUMBERS | ufuncs.TRUTHS)[ufunc](*symbols)], dict(zip(symbols, arrays)))[0]
    with np.errstate(all="ignore"):
        expected = ufunc(*arrays).astype(float)
    real = np.isfinite(expected)
    np.testing.assert_allclose(found[real], expected[real], rtol=1e-10)


@pytest.mark.parametrize(
    "function",
    [
        lambda y, m, s: -len(y) / 2 * np.log(2 * np.pi * s**2) - np.sum((y - m) ** 2) / (2 * s**2),
        lambda y, m, s: Normal(m, s).logpdf(y).sum() - m**2,
        lambda y, m: -(y - m) @ (y - m) + y.size * np.mean(y * m),
        lambda y, d, r: d.sum() * np.log(r) - r * y[d].sum() - r * y[~d].sum(),
    ],
)
def test_the_rows_of_a_total_are_recovered(function):
    stage, found, expected = both_values(function)
    assert isinstance(stage, Likelihood), stage.reason
    assert found.shape == (N,)
    assert found.sum() == pytest.approx(expected, rel=1e-12)


def guarded(x, m):
    try:
        return -((x - max(m, 0.0)) ** 2)
    except Exception:
        return -((x - m) ** 2)


def changes_its_data(x, m):
    x -= float(m)
    return -(x**2)


@pytest.mark.parametrize(
    ("function", "reason", "by_row"),
    [
        (lambda x, m: stats.norm.logpdf(x, m), "scipy.stats", True),
        (lambda x, m: -((x - x.mean() - m) ** 2), "sum or mean", True),
        (lambda x, m: -((np.cumsum(x) - m) ** 2), "cumsum", True),
        (lambda x, m: -((x[::-1] - m * x) ** 2), "by position", True),
        (lambda x, k, m: -((x[k] - m) ** 2), "plain call", True),
        (lambda x, m: -((x - x.max() * m) ** 2), "all rows", True),
        (lambda x, m: -((x[:, None] - m * x) ** 2).sum(1), "different rows", True),
        (lambda x, m: -((x - math.exp(m)) ** 2), "plain number", True),
        (lambda x, m: -((HELD - m * x) ** 2), "holds an array", True),
        (lambda x, m: m * x if isinstance(x, np.ndarray) else m + x, "plain call", True),
        (lambda x, d, j, m: stats.norm.logpdf(x, np.array([m, 1])[j]) * np.where(~d, 2, 1), "", True),
        (lambda x, sex, m: np.array([-((v - m * (s == "f")) ** 2) for v, s in zip(x, sex)]), "loops", True),
        (guarded, "branches", True),
        (changes_its_data, "plain number", True),
        (lambda x, m: -np.log(np.sum((x - m) ** 2)), "not a sum", False),
        (lambda x, m: -((x[1:] - m * x[:-1]) ** 2), "by position", False),
    ],
)
def test_what_cannot_be_traced_is_called(function, reason, by_row):
    before = DATA["x"].copy()
    stage, found, expected = both_values(function)
    assert isinstance(stage, OpaqueLikelihood)
    assert reason in stage.reason
    assert stage.by_row == by_row
    np.testing.assert_allclose(found, expected if by_row else np.sum(expected))
    np.testing.assert_array_equal(DATA["x"], before)


def test_a_function_with_rows_of_its_own_refuses_to_be_resampled():
    (stage,) = read(lambda x, m: -((HELD - m * x) ** 2)).stages
    with pytest.raises(ModelError, match="resampled"):
        stage.call({column("x"): DATA["x"][::-1], parameter("m"): 1.0})


def test_a_trace_is_never_reused():
    power = [2]

    def loglik(x, m):
        return -(abs(x - m) ** power[0])

    first = read(loglik).stages[0].terms[0].loglik
    assert read(loglik).stages[0] is read(loglik).stages[0]
    power[0] = 3
    assert read(loglik).stages[0].terms[0].loglik is not first


class Callable:
    def __call__(self, y, s: "Positive"):
        return Normal(0, s).logpdf(y)


def test_annotations_defaults_and_other_callables():
    def loglik(
        y: "NoSuchType",  # noqa: F821
        a: "Between(2, 5)",
        /,
        r: Correlation = 0.5,
        beta=(1, 2),
        *,
        c: Annotated[float, V2, Positive] = 3,
        link="log",
        scale=1.0,
    ):
        return (y * a + r + beta.sum() + c.sum()) * scale * (link == "log")

    model = read(partial(loglik, scale=2.0))
    assert [symbol.name for symbol in model.parameters] == ["a", "r", "beta[0]", "beta[1]", "c[0]", "c[1]"]
    assert [c.source for c in model.constraints] == [
        "a > 2",
        "a < 5",
        "r > -1",
        "r < 1",
        "c[0] > 0",
        "c[1] > 0",
    ]
    assert list(model.starts.values()) == [0.5, 1, 2, 3, 3]
    model = read(Callable())
    assert model.constraints[0].slack is parameter("s")
    assert model.stages[0].terms[0].mentions[0].observed == (column("y"),)


def uses_earlier(y, u, eta, beta: V2, s):
    return stats.norm.logpdf(y, eta + u * beta[1], s)


@pytest.mark.parametrize("traced", [False, True])
def test_earlier_estimates_shorthands_and_margins(traced):
    a, b0, b1, s = map(parameter, ["a", "beta[0]", "beta[1]", "s"])
    earlier = {"u": column("u"), "eta": a * column("z"), "beta[0]": b0, "beta[1]": b1}
    function = (lambda y, u, eta, beta, s: Normal(eta + u * beta[1], s).logpdf(y)) if traced else uses_earlier
    (stage,) = pickle.loads(pickle.dumps(read(function, earlier=earlier))).stages
    assert stage.parameters == (s,)
    y, x = DATA["y"], DATA["x"]
    values = {column("y"): y, column("u"): x, column("z"): x**2, a: 2, b0: 3, b1: 4, s: 5}
    found = evaluate([stage.terms[0].loglik], values)[0] if traced else stage.call(values)
    np.testing.assert_allclose(found, stats.norm.logpdf(y, 2 * x**2 + 4 * x, 5))
    assert traced or set(stage.earlier) == {a, b0, b1}


def annotated_column(x: Positive, m):
    return x * m


def bad_start(x, s: Positive = -1):
    return x * s


def short_vector(x, k, beta: V2):
    return x * beta[k]


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda Sex, x, m: x * m, ModelError, "differs from the column 'sex' only by letter case"),
        (lambda theta, data: 0, ModelError, "names a column"),
        (lambda x: x, ModelError, "no parameter"),
        (lambda x, m, z: x * m, ModelError, "does not depend on 'z'"),
        (lambda x, m: -Normal(m, 1).logpdf(x), ModelError, "minus the log-likelihood"),
        (lambda x, m: -np.sum(Normal(m, 1).logpdf(x)), ModelError, "minus the log-likelihood"),
        (lambda x, m: np.mean(-((x - m) ** 2)), ModelError, "mean over the rows"),
        (lambda x, theta: x * theta[0], ModelError, "th.Vector"),
        (lambda x, m: None, ModelError, "returns NoneType"),
        (lambda X, m: X * m, ModelError, "shape (600, 3)"),
        (lambda x, m: Normal(m).logpdf(x), ModelError, "Normal(mean, sd)"),
        (lambda sex, m: m * (sex == "F"), ModelError, "Did you mean 'f'?"),
        (lambda sex, m: -((sex - m) ** 2), DataError, "'sex' is used as a number"),
        (short_vector, DataError, "from 0 to 1, but 'k' breaks this"),
        (annotated_column, ModelError, "also a column"),
        (bad_start, ModelError, "start of 's'"),
        (3, ModelError, "not int"),
    ],
)
def test_slips_are_named(function, error, words):
    with pytest.raises(error) as caught:
        read(function)
    assert words in str(caught.value)


def test_a_bug_in_the_function_is_reported_as_its_own():
    with pytest.raises(ModelError, match=r"raised NameError \(line \d+ of .*test_functions") as caught:
        read(lambda x, m: x * m * undefined)  # noqa: F821
    assert isinstance(caught.value.__cause__, NameError)


@pytest.mark.parametrize("cells", [[], [np.nan, np.nan], [1.0, np.nan, 2.0, 4.0]])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, m: -((x - m) ** 2),
        lambda x, m: -len(x) * m - np.sum((x - m) ** 2),
        lambda x, m: stats.norm.logpdf(x, m),
    ],
)
def test_empty_or_incomplete_data_are_left_for_binding_to_explain(function, cells):
    with pytest.raises(DataError, match="'x'"):
        bind(read(function, {"x": cells}), as_table({"x": cells}))


def test_bad_annotations_are_refused():
    for make in (lambda: Between(1, 1), lambda: Between("a", 2), lambda: Vector(0), lambda: Vector(1.5)):
        with pytest.raises(ModelError):
            make()


FRAME = pd.DataFrame({name: DATA[name] for name in ("x", "y", "d", "sex")}).assign(
    gaps=np.where(DATA["d"], np.nan, 1), when=pd.Timestamp("2020-01-01")
)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, d, sex, trim=0.1: {"m": stats.trim_mean(x[d], trim), "p": np.mean(sex == "f")},
        lambda frame: pd.Series({"m": stats.trim_mean(frame.x[frame.d], 0.1), "p": frame.sex.eq("f").mean()}),
    ],
)
def test_a_statistic_takes_columns_or_a_frame(function):
    model = read(Statistic(function), FRAME)
    (stage,) = model.stages
    assert [symbol.name for symbol in stage.parameters] == ["m", "p"]
    half = FRAME[::2]
    found = stage.call(bind(model, as_table(FRAME)).take(slice(None, None, 2)).columns)
    np.testing.assert_allclose(found, [stats.trim_mean(half.x[half.d], 0.1), (half.sex == "f").mean()])


def test_a_statistic_may_not_skip_missing_values_in_silence():
    with pytest.raises(DataError, match="'gaps'"):
        bind(read(Statistic(lambda frame: {"m": frame.gaps.mean()}), FRAME), as_table(FRAME))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x.mean(), "numbers by name"),
        (lambda x: {"m": x}, "numbers by name"),
        (lambda x, sexx: {}, "Did you mean 'sex'?"),
        (lambda frame: {"m": frame["z"]}, "KeyError"),
        (lambda x, a: {"m": a}, "cannot use 'a'"),
    ],
)
def test_a_wrong_statistic_is_explained(function, words):
    with pytest.raises(ModelError) as caught:
        read(Statistic(function), FRAME, {"a": ops.exp(parameter("a"))})
    assert words in str(caught.value)


def test_special_functions_trace_together():
    stage, found, expected = both_values(
        lambda k, y, a, b: special.xlogy(k, a) - special.betaln(a, b + k) + np.log(special.gammaincc(a, y))
    )
    assert isinstance(stage, Likelihood)
    np.testing.assert_allclose(found, expected, rtol=1e-10)
