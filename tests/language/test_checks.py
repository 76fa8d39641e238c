import numpy as np
import pytest

from thetahat.data import as_table
from thetahat.distributions import Bernoulli, Binomial, Normal, Poisson
from thetahat.errors import DataError
from thetahat.graph import COLUMN, ONE, column, ops, parameter, symbols_of
from thetahat.language.binding import bind, collapse
from thetahat.language.checks import check_stage
from thetahat.language.model import Law, Likelihood, Model, Source, Term

X, Y, N = map(column, "xyn")
A, P = parameter("a"), parameter("p")


def follows(distribution, y=Y, condition=ONE):
    return Term(distribution.loglik(y), "y ~ D", condition, Law(distribution, (y,)))


def check(term, data, known=None, **options):
    stage = Likelihood(parameters=(A,), source="", terms=(term,))
    sources = {s: Source(s.name) for s in symbols_of([term.loglik, term.condition], COLUMN)}
    table = as_table(data)
    sample = collapse(bind(Model((stage,), sources, ()), table, **options))
    check_stage(stage, sample, table, known or {}, [A])


def refusal(*args, **options):
    with pytest.raises(DataError) as caught:
        check(*args, **options)
    return str(caught.value)


def test_values_outside_the_support_are_counted_through_merged_rows():
    y = np.tile([0.0, 1, 2, 3], 10_000)
    y[[30_017, 30_500, 39_999]] = -9, 2.5, -9
    assert refusal(follows(Poisson(A)), {"y": y}).startswith(
        "Poisson needs whole numbers >= 0, but 'y' breaks this in 3 of 40,000 rows (first: row 30017, -9)."
    )


def test_a_fault_in_a_late_block_is_found():
    x = np.random.default_rng(0).uniform(1, 2, 40_000)
    x[-1] = 0
    assert "(first: row 39999, -inf with x = 0)" in refusal(
        follows(Normal(A * ops.log(X), 1)), {"x": x, "y": x}
    )


def test_rows_that_do_not_count_are_not_checked():
    data = {"y": [1, -1, 2], "x": [1, 0, 1]}
    check(follows(Poisson(A), condition=X > 0), data)
    check(follows(Poisson(A)), data, weights="x")
    check(follows(Poisson(A), condition=X > P), data, {P: 0.5})
    assert "row 1, -1" in refusal(follows(Poisson(A), condition=X > P), data, {P: -0.5})


def test_known_arguments_must_be_in_range():
    data = {"y": [1, 0, 1], "n": [2, -3, 1], "x": [0.1, 0.2, 0.9]}
    assert "must be >= 0 and <= 1, but it is 1.25, given p = 1.25" in refusal(
        follows(Bernoulli(P)), data, {P: 1.25}
    )
    assert "row 2, 1.8 with x = 0.9), given p = 2" in refusal(follows(Bernoulli(P * X)), data, {P: 2.0})
    assert "'n' breaks this in 1 of 3 rows (first: row 1, -3)" in refusal(follows(Binomial(N, A)), data)
    check(follows(Bernoulli(P)), data, {P: 1.0})


@pytest.mark.parametrize(
    "term",
    [
        follows(Normal(A * ops.log(X), 1)),
        follows(Bernoulli(ops.logistic(A / 2 + ops.log(X + 1)))),
        follows(Normal(A, 1), ops.sqrt(X)),
        follows(Normal(A * (1 / (X + 1)), 1)),
        follows(Normal(A, 1), condition=ops.log(X) > 0),
        Term(-((A - ops.log(X)) ** 2), "by hand"),
        Term(A * (ops.sqrt(X) > 1), "by hand"),
    ],
)
def test_a_function_of_the_data_must_be_finite(term):
    message = refusal(term, {"x": [2, -1, 3], "y": [0, 1, 1]})
    assert "'x' breaks this in 1 of 3 rows (first: row 1," in message
    assert "x = -1" in message


@pytest.mark.parametrize(
    "loglik",
    [
        ops.where(X > 0, A * ops.log(X), 0),
        A * ops.times(X, ops.log(X)),
        -ops.exp(A * ops.log(X)),
        A * ops.maximum(ops.log(X), -5),
        A * ops.select(X, 1, ops.log(X)),
        A * ops.lgamma(X - 0.5),
    ],
)
def test_an_infinity_that_never_reaches_the_result_is_allowed(loglik):
    check(Term(loglik, "by hand"), {"x": [0, 1]})


def test_a_mentioned_law_has_ranges_only_where_it_is_used_and_no_support():
    law = Law(Normal(A, X), (Y,))
    density = law.distribution.logpdf(Y)
    data = {"x": [1, 0], "y": [1, 2.5]}
    assert "Normal's sd must be > 0, but 'x'" in refusal(Term(density, "", mentions=(law,)), data)
    check(Term(ops.where(X > 0, density, 0), "", mentions=(law,)), data)
    count = Law(Poisson(A), (Y,))
    check(Term(ops.logaddexp(count.distribution.logpdf(Y), -Y), "", mentions=(count,)), data)
