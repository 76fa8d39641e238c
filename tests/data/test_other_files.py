import io
from datetime import date

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from thetahat.data import as_table, read, read_table
from thetahat.errors import DataError

FRAME = pd.DataFrame({"x": [0.1, 1.234, -1e-30], "n": [1, 2, 3], "g": ["a", "b", "a"]})


def workbook(**sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize(
    ("suffix", "writer", "options"),
    [
        ("xlsx", "to_excel", {}),
        ("parquet", "to_parquet", {}),
        ("dta", "to_stata", {"write_index": False}),
        ("dta", "to_stata", {"write_index": False, "version": 118}),
    ],
)
def test_formats_are_known_by_content_and_refuse_foreign_options(tmp_path, suffix, writer, options):
    getattr(FRAME, writer)(path := tmp_path / f"data.{suffix}", **options)
    assert read(io.BytesIO(path.read_bytes())).to_dict("list") == FRAME.to_dict("list")
    assert as_table(str(path)).column("x").values.tolist() == FRAME.x.tolist()
    with pytest.raises(DataError, match="sep does not apply"):
        read(path, sep=";")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match=f"Cannot read .*data.{suffix}"):
        read(path)


def test_a_sheet_as_people_lay_it_out():
    rows = [[], [None, "Trial 7"], [], [None, " x ", "ok", "day"], [None, 1.5, True, date(2024, 1, 2)], []]
    table = read_table(workbook(A=[*rows, [None, "#N/A", False], [None, " 2.5", True]]))
    assert table.names == ("x", "ok", "day")
    np.testing.assert_array_equal(table.column("x").values, [1.5, np.nan, 2.5])
    assert table.column("ok").values.tolist() == [1, 0, 1]
    assert table.row_label(1) == "row 7"


def test_a_stray_word_in_a_sheet_is_named_by_its_row():
    with pytest.raises(DataError, match="row 3 has 'lost'"):
        read_table(workbook(A=[["x"], [1], ["lost"], [2]])).column("x")


def test_the_sheet_is_chosen_by_name_position_or_the_model():
    sheets = {"A": [["x"], [1]], "B": [["y"], [2]]}
    with pytest.raises(DataError, match=r"'A', 'B'.*--sheet A"):
        read(workbook(**sheets))
    with pytest.raises(DataError, match="no sheet 'C'"):
        read(workbook(**sheets), sheet="C")
    assert read(workbook(**sheets), sheet="B").y.tolist() == [2]
    # An empty sheet comes first in these workbooks.
    assert read(workbook(**sheets), sheet=1).x.tolist() == [1]
    assert read_table(workbook(**sheets), wanted=["y", "mu"]).names == ("y",)


def test_a_parquet_folder_with_partitions(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["n"], index=False)
    table = as_table(tmp_path)
    assert table.column("x").values.tolist() == FRAME.x.tolist()
    assert table.column("n").values.tolist() == [1, 2, 3]


def test_a_column_that_only_later_parquet_files_have_is_kept(tmp_path):
    FRAME[["n"]].to_parquet(tmp_path / "a.parquet")
    FRAME.to_parquet(tmp_path / "b.parquet")
    assert read(tmp_path).x.isna().tolist() == [True] * 3 + [False] * 3


def test_stata_labels_make_a_factor_only_if_every_value_has_one(tmp_path):
    frame = pd.DataFrame({"sex": [1, 0, 1], "age": [30, 99, 41], "s": ["a", "", "b"]})
    labels = {"sex": {0: "male", 1: "female"}, "age": {99: "refused"}}
    frame.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    table = as_table(tmp_path / "a.dta")
    assert table.column("sex").levels == ("male", "female")
    assert table.column("age").values.tolist() == [30, 99, 41]
    np.testing.assert_array_equal(table.column("s").values, [0, np.nan, 1])


def test_what_is_no_data_file(tmp_path):
    with pytest.raises(DataError, match=r"no file .*absent.csv"):
        as_table(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="is a folder"):
        read(tmp_path)
    with pytest.raises(DataError, match="mode 'rb'"):
        read(io.StringIO("x\n1\n"))


def test_a_sheet_of_notes_is_passed_over():
    assert read(workbook(Notes=[["Read me"], ["Masses in kg"]], Data=[["x"], [1]])).x.tolist() == [1]
