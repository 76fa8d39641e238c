import numpy as np
import pandas as pd
import pytest

from thetahat.data import as_table
from thetahat.errors import DataError
from thetahat.graph import ONE, column, ops, parameter
from thetahat.language.binding import bind, columns_of, incomplete_rows
from thetahat.language.model import Basis, Likelihood, Model, Ranks, Source, Term

X, Y, S, G, U = map(column, "xysgu")
A = parameter("a")
NAN, INF = np.nan, np.inf


def model_of(loglik, condition=ONE, earlier=(), sources=None, bases=()):
    stage = Likelihood(parameters=(A,), source="last", terms=(Term(loglik, "the term", condition),))
    plain = {s: Source(s.name) for s in (X, Y, S) if s in loglik.symbols | condition.symbols}
    return Model((*earlier, stage), plain | (sources or {}), ("text",), bases=bases)


def refusal(model, data, **options):
    with pytest.raises(DataError) as caught:
        bind(model, as_table(data), **options)
    return str(caught.value)


def test_numeric_columns_are_not_copied():
    x = np.arange(5.0)
    assert np.shares_memory(bind(model_of(A * X), as_table({"x": x})).columns[X], x)


def test_missing_values_are_counted_and_the_first_is_named():
    data = pd.DataFrame({"x": [1, 2, NAN, NAN], "y": [1, NAN, NAN, 4], "unused": NAN}, index=list("abcd"))
    message = refusal(model_of(A * X + Y), data)
    assert "3 of 4 rows (first: row 'b', in 'y')" in message
    assert 'missing="drop"' in message
    assert incomplete_rows(model_of(A * X + Y), as_table(data), []).tolist() == [False, True, True, True]


def test_infinite_values_are_refused_and_never_dropped():
    data = {"x": [1, -INF, 3]}
    assert "'x' is infinite in 1 of 3 rows (first: row 1, -inf)" in refusal(model_of(A * X), data)
    assert incomplete_rows(model_of(A * X), as_table(data), []) is None


@pytest.mark.parametrize(
    ("condition", "dropped"),
    [
        (ops.equal(S, 1), [4]),
        (ops.equal(S, 1) & (X > 0), [4]),
        ((X > 0) & ops.equal(S, 1), [4]),
        (~(ops.equal(S, 0) | (X < 0)), [4]),
        (X > 0, [2]),
        (ops.equal(S, 1) & (A > 0), [4]),
        (S > A, [1, 2, 4]),
        (ops.equal(Y, Y), []),
    ],
)
def test_columns_are_needed_only_where_the_condition_can_hold(condition, dropped):
    table = as_table({"s": [1, 0, 0, 1, NAN], "x": [1, -1, NAN, 2, 3], "y": [1, NAN, NAN, 2, 3]})
    rows = incomplete_rows(model_of(A * Y, condition), table, [])
    assert ([] if rows is None else np.flatnonzero(rows).tolist()) == dropped


def test_needs_pass_through_rank_margins():
    ranks = Ranks(parameters=(), source="u := ecdf(x) if s == 1", margin=U, of=X, condition=ops.equal(S, 1))
    sources = {X: Source("x"), S: Source("s")}
    data = {"s": [1, 0, 1], "x": [1, NAN, 3]}
    assert bind(model_of(A * U, ops.equal(S, 1), [ranks], sources), as_table(data)).size == 3
    assert "in 'x'" in refusal(model_of(A * U, ONE, [ranks], sources), data)
    assert "leaves out (first: row 1)" in refusal(
        model_of(A * U, ONE, [ranks], sources), data | {"x": [1, 2, 3]}
    )


def test_bases_are_computed_where_their_input_is_and_checked_where_needed():
    square = column("square")
    basis = Basis((square,), ops.log(X), lambda v: v[:, None] ** 2)
    options = {"sources": {X: Source("x")}, "bases": (basis,)}
    data = {"s": [1, 0, 0], "x": [np.e**2, -1, NAN]}
    sample = bind(model_of(A * square, S > 0, **options), as_table(data))
    np.testing.assert_allclose(sample.columns[square], [4, NAN, NAN])
    assert "in 'x'" in refusal(model_of(A * square, **options), data)
    assert "from 'x' in 1 of 2 rows (first: row 1, -1)" in refusal(
        model_of(A * square, **options), {"x": [1, -1]}
    )


@pytest.mark.parametrize(
    ("levels", "cells", "codes"),
    [
        (("b", "a", "c"), ["c", "a", None], [2, 1, NAN]),
        ((30, 10, 20), [10.0, NAN, 30.0], [1, NAN, 0]),
        ((30, 10, 20), pd.Categorical([20, 30, 20]), [2, 0, 2]),
    ],
)
def test_new_data_are_coded_by_the_models_levels(levels, cells, codes):
    model = model_of(A * G + X, sources={G: Source("g", levels)})
    columns = columns_of(model, as_table({"g": cells}), [G])
    assert list(columns) == [G]
    np.testing.assert_array_equal(columns[G], codes)


@pytest.mark.parametrize(
    ("levels", "cells"), [(("a", "b"), ["a", "z"]), ((1, 2), [1, 7]), ((1, 2), ["1", "x"])]
)
def test_an_unseen_level_is_refused_unless_its_row_is_left_out(levels, cells):
    sources = {G: Source("g", levels)}
    with pytest.raises(DataError, match="'g' has a level that the model does not know"):
        columns_of(model_of(A * G, sources=sources), as_table({"g": cells}))
    assert "does not know" in refusal(model_of(A * G, sources=sources), {"g": cells})
    if cells[0] in levels:
        assert bind(model_of(A * G, S > 0, sources=sources), as_table({"g": cells, "s": [1, 0]})).size == 2


def test_new_data_must_have_the_columns_in_the_same_form():
    parts = {column(f"X[{j}]"): Source("X", part=j) for j in range(2)}
    matrix = np.arange(10_000.0).reshape(-1, 2)
    model = model_of(A * ops.total(parts), sources=parts)
    np.testing.assert_array_equal(list(columns_of(model, as_table({"X": matrix})).values()), matrix.T)
    assert "matrix of 2 columns" in refusal(model, {"X": np.ones((4, 3))})
    assert "'x' is a matrix" in refusal(model_of(A * X), {"x": matrix})
    assert "Did you mean 'X'?" in refusal(model_of(A * X), {"X": [1]})
    assert "'x' is used as a number, but holds text, such as 'n/a' in row 2" in refusal(
        model_of(A * X), {"x": ["1", "2", "n/a"]}
    )


@pytest.mark.parametrize(
    ("w", "option", "words"),
    [
        ([1, -2, 1], "weights", "'w' breaks this in 1 of 3 rows (first: row 1, -2)"),
        ([1, INF, 1], "sampling_weights", "negative or infinite"),
        ([1, 1, 0.5], "weights", "sampling_weights='w'"),
        ([1, NAN, 1], "weights", "(first: row 1, in 'w')"),
        ([0, 0, 0], "sampling_weights", "'w' are 0 in every row"),
        (["a", "b", "c"], "weights", "holds text"),
        (["a", "a", "a"], "cluster", "'w' is 'a' in every row"),
        (["a", None, "b"], "cluster", "(first: row 1, in 'w')"),
    ],
)
def test_bad_weights_and_clusters_name_their_column(w, option, words):
    assert words in refusal(model_of(A * X), {"x": [1, 2, 3], "w": w}, **{option: "w"})


def test_other_refusals():
    model = model_of(A * X, S > 5)
    data = {"x": [1, 2], "s": [1, 9], "count": [1, 0]}
    assert "Did you mean 'count'?" in refusal(model, data, weights="counts")
    assert "name of a column" in refusal(model, data, weights=np.ones(2))
    assert "holds in no row. Check the values of 's'" in refusal(model, data, weights="count")
    assert "no rows" in refusal(model, {"x": [], "s": []})


def test_rows_of_weight_zero_are_left_out_whatever_they_hold():
    data = {"x": [1, NAN, 3, 4], "w": [2, 0, 1, 1], "v": [0.5, 1, 2, 0], "c": ["k", None, "m", "a"]}
    sample = bind(model_of(A * X), as_table(data), weights="w", sampling_weights="v", cluster="c")
    assert sample.rows.tolist() == [0, 2]
    assert sample.columns[X].tolist() == [1, 3]
    assert sample.weights.tolist() == [1, 2]
    assert sample.clusters.tolist() == [0, 1]
    assert incomplete_rows(model_of(A), as_table(data), ["c"]).tolist() == [False, True, False, False]
