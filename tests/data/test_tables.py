import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from thetahat.data import as_table, stray_cell
from thetahat.data.memory import COPY_LIMIT
from thetahat.errors import DataError

nan = np.nan
BIG = 2**60


def column(cells):
    return as_table({"x": cells}).column("x")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch, dict])
def test_every_kind_of_table(make):
    table = as_table(make({"x": [1.5, None, 3.0], "g": ["b", "a", None], "ok": [True, False, True]}))
    assert (table.names, table.size) == (("x", "g", "ok"), 3)
    assert_array_equal(table.column("x").values, [1.5, nan, 3])
    assert_array_equal(table.column("g").values, [1, 0, nan])
    assert table.column("ok").values.tolist() == [1, 0, 1]
    assert table.column("x") is table.column("x")
    assert as_table(table) is table


@pytest.mark.parametrize(
    "cells",
    [
        [1, None, 0],
        [True, pd.NA, False],
        [Decimal(1), pd.NaT, Decimal(0)],
        np.ma.array([1, 7, 0], mask=[0, 1, 0]),
        np.ma.array([1.0, 7, 0], mask=[0, 1, 0]),
        *(pd.Series([1, None, 0], dtype=t) for t in ("Int8", "Float32", "boolean", "int64[pyarrow]", object)),
        pd.Series([1, nan, 0], dtype="Sparse[float]"),
        pl.Series([True, None, False]),
        pl.Series([1, None, 0]),
        pl.Series([Decimal(1), None, Decimal(0)]),
        pa.chunked_array([[1, None], [0]]),
    ],
)
def test_numbers_with_gaps(cells):
    found = column(cells)
    assert found.levels is None
    assert found.values.dtype == np.float64
    assert_array_equal(found.values, [1, nan, 0])


@pytest.mark.parametrize(
    "cells",
    [
        ["b", "B", nan, "a"],
        pd.Series(["b", "B", None, "a"], dtype="string[python]"),
        pd.Series(["b", "B", None, "a"], dtype=pd.ArrowDtype(pa.string())),
        pl.Series(["b", "B", None, "a"], dtype=pl.Categorical),
        np.ma.array([b"b", b"B", b"z", b"a"], mask=[0, 0, 1, 0]),
    ],
)
def test_text_is_sorted(cells):
    found = column(cells)
    assert (found.levels, found.own_order) == (("B", "a", "b"), False)
    assert_array_equal(found.values, [2, 0, nan, 1])


@pytest.mark.parametrize(
    "cells",
    [
        pd.Categorical(["high", None, "low"], ["low", "mid", "high"]),
        pl.Series(["high", None, "low"], dtype=pl.Enum(["low", "mid", "high"])),
        pa.DictionaryArray.from_arrays([2, None, 0], ["low", "mid", "high"]),
    ],
)
def test_a_categorical_keeps_its_order_without_unused_levels(cells):
    found = column(cells)
    assert (found.levels, found.own_order) == (("low", "high"), True)
    assert_array_equal(found.values, [1, nan, 0])


def test_whole_levels_are_integers():
    assert repr(column(pd.Series([2.0, 1.0], dtype="category")).levels) == "(1, 2)"


def test_floats_are_not_copied():
    x = np.arange(5.0)
    frame = pd.DataFrame({"x": x, "y": x})
    backed = pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(pa.array(x))})
    for data in ({"x": x}, pl.DataFrame({"x": x}), pa.table({"x": x}), backed):
        assert np.shares_memory(as_table(data).column("x").values, x)
    assert np.shares_memory(as_table(frame).column("y").values, frame["y"].to_numpy())


def test_matrices_and_structured_arrays():
    matrix = np.arange(6).reshape(2, 3).T
    for cells in (matrix, matrix.tolist(), pl.Series(matrix)):
        assert_array_equal(column(cells).values, matrix)
    table = as_table(np.array([(1, "a"), (2, "b")], dtype=[("x", float), ("g", "U1")]))
    assert table.column("x").values.flags.c_contiguous
    assert table.column("g").levels == ("a", "b")


def test_a_single_value_stands_for_every_row():
    assert as_table({"n": 10, "x": [1, 2]}).column("n").values.tolist() == [10, 10]


@pytest.mark.parametrize("make", [list, tuple, np.array, pd.Series, pl.Series, pa.array])
def test_a_bare_column_takes_the_one_observed_name(make):
    assert as_table(make([1, 2]), observed=lambda: ["t"]).column("t").values.tolist() == [1, 2]
    with pytest.raises(DataError, match="has 'a', 'b'"):
        as_table(make([1, 2]), observed=lambda: ["a", "b"])


def test_frames_never_ask_for_the_models_names():
    assert as_table(pd.DataFrame({"x": [1]}), wanted=pytest.fail, observed=pytest.fail).size == 1


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (pd.to_datetime(["2024-01-01"] * 2), "dates"),
        (pd.Series(pd.to_datetime(["2024-01-01"] * 2, utc=True)), "dates"),
        ([date(2024, 1, 1), None], "dates"),
        (pl.Series([date(2024, 1, 1), None]), "dates"),
        ([1j, 2], "complex"),
        ([BIG, BIG + 1], r"2\*\*53"),
        ([BIG**2, BIG**2 + 1], r"2\*\*53"),
        (pd.array([BIG, BIG + 1, None]), r"2\*\*53"),
        (pl.Series([BIG, BIG + 1, None]), r"2\*\*53"),
        ([[1], [2, 3]], "different lengths"),
        (pd.Series([[1], [2, 3]]), "lists"),
        (np.zeros((2, 2, 2)), "dimensions"),
    ],
)
def test_an_unusable_column_fails_when_used(cells, message):
    table = as_table({"x": cells})
    with pytest.raises(DataError, match=f"'x' .*{message}"):
        table.column("x")


def test_repeated_and_odd_names_fail_when_used():
    table = as_table(pd.DataFrame([[1, 2, 3, 4]], columns=["a", "a", 2020, "b"]))
    assert table.column("b").values.tolist() == [4]
    for name, message in {"a": "2 columns are called 'a'", "2020": "not text", "c": "no column 'c'"}.items():
        with pytest.raises(DataError, match=message):
            table.column(name)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1], "y": [1, 2]}, "'y' has 2 rows, but 'x' has 1"),
        ({"x": pd.Series([1, 2]), "y": pd.Series([1, 2], [1, 0])}, "different indexes"),
        (pd.DataFrame([[1, 2]]), "column 0 is not text"),
        ({}, "no columns"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_table(data, message):
    with pytest.raises(DataError, match=message):
        as_table(data)


def test_taken_rows_keep_their_labels_and_lose_absent_levels():
    table = as_table(pd.DataFrame({"g": ["a", "b", "c"]}, index=["u", "v", "w"])).take(np.array([2, 0, 2]))
    assert (table.column("g").levels, table.column("g").values.tolist()) == (("a", "c"), [1, 0, 1])
    assert (table.row_label(0), list(table.index())) == ("row 'w'", ["w", "u", "w"])


@pytest.mark.parametrize("size", [1000, COPY_LIMIT + 1])
def test_a_selection_pickles_alone_and_outlasts_edits(size):
    if size > COPY_LIMIT and pd.__version__ < "3":
        pytest.skip("pandas copies on write from version 3")
    frame = pd.DataFrame({name: np.ones(size) for name in "xyz"})
    kept = as_table(frame).select(["x"]).select(["x"])
    frame.loc[0, "x"] = 5
    assert len(stored := pickle.dumps(kept)) < 8 * size + 2000
    assert pickle.loads(stored).column("x").values.sum() == size


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        (["1.5", None, "oops", "2"], 2),
        ([1.5, "?", 2], 1),
        (["NA", "NA", "NA", "4"], 0),
        (["1,5", "2,5", "3.5"], 2),
        ([f"{i}.5%" for i in range(20)], 0),
        (["0", "1", "3+", "2", "3+"], None),
        (["a", "b", "7"], None),
        (pd.Categorical(["1", "2", "other"]), None),
        ([1.5, 2], None),
    ],
)
def test_stray_cells(cells, row):
    assert stray_cell(column(cells)) == row
