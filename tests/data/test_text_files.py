import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from thetahat.data import as_table, read, read_table
from thetahat.errors import DataError

CLEAN = "x,größe,city\n1.5,1200,Zürich\n-2.25,35,New York\n3,4000000,Malmö\n"
TRUTH = {"x": [1.5, -2.25, 3.0], "größe": [1200, 35, 4000000], "city": ["Zürich", "New York", "Malmö"]}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
HEAD, *ROWS = CLEAN.splitlines(keepends=True)

FORMS = {
    "clean": CLEAN,
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "semicolons and decimal commas": SEMICOLONS,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "ctrl-z": CLEAN + "\x1a",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "title": "Heights\n" + CLEAN,
    "title with as many commas": "Heights, by city, in 2024\n\n" + CLEAN,
    "padded title": "Heights,,\nYear,2024,\n,,\n" + CLEAN,
    "title with a comma over semicolons": "Heights, 2024\n" + SEMICOLONS,
    "comments": "# made by hand\n# x in metres\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "empty rows": "\n" + HEAD + "\n" + ROWS[0] + ",,\n  \n" + ROWS[1] + ROWS[2] + ",,\n\n",
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator in rows": HEAD + "".join(ROWS).replace("\n", ",\n"),
    "trailing separator in header": HEAD.replace("\n", ",\n") + "".join(ROWS),
    "leading columns": "".join(",," + line for line in (HEAD, *ROWS)),
    "excel hint": "sep=;\n" + SEMICOLONS,
    "write.csv": '"",' + HEAD + "".join(f'"{i}",{row}' for i, row in enumerate(ROWS, 1)),
    "write.table": '"x" "größe" "city"\n"1" 1.5 1200 "Zürich"\n"4" -2.25 35 "New York"\n"9" 3 4e6 "Malmö"\n',
    "short header with tabs": (HEAD + "".join(f"r{i},{row}" for i, row in enumerate(ROWS))).replace(
        ",", "\t"
    ),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("4000000", '"4,000,000"'),
    "thousands points": SEMICOLONS.replace("1200", "1.200").replace("4000000", "4.000.000"),
    "thousands spaces": SEMICOLONS.replace("1200", "1 200").replace("4000000", "4\u202f000\u202f000"),
    "lakhs": CLEAN.replace("4000000", '"40,00,000"'),
    "signs": CLEAN.replace("-", "−").replace("1.5", "+1.5"),
    "aligned": "    x  größe  city\n  1.5   1200  Zürich\n-2.25     35  New York\n    3  4e+06  Malmö\n",
}


def stream(content):
    return io.BytesIO(content.encode() if isinstance(content, str) else content)


def cells(table):
    columns = {name: table.column(name) for name in table.names}
    return {
        name: [c.levels[int(i)] for i in c.values] if c.levels else c.values.tolist()
        for name, c in columns.items()
    }


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(form):
    assert read(stream(FORMS[form])).to_dict("list") == TRUTH
    assert cells(read_table(stream(FORMS[form]), wanted=["x", "mu"])) == TRUTH


@pytest.mark.parametrize(
    ("text", "options", "truth"),
    [
        ("x\n5,72\n6,1\n7\n", {}, {"x": [5.72, 6.1, 7]}),
        ("x\n5,72\n6,10\n7,33\n", {}, {"x": [5.72, 6.1, 7.33]}),
        ("body mass\n5,72\n5,10\n", {}, {"body mass": [5.72, 5.1]}),
        ("x\n1,5\n2,5\n3,5\n", {"decimal": ","}, {"x": [1.5, 2.5, 3.5]}),
        ("x\n1,5\n2,5\n3,5\n", {"sep": ","}, {"x": [5, 5, 5]}),
        ("x,y\n5,72\n6,10\n", {}, {"x": [5, 6], "y": [72, 10]}),
        ("x y\n1 234\n5 678\n", {}, {"x": [1, 5], "y": [234, 678]}),
        ("x\n1 234\n5 678\n", {}, {"x": [1234, 5678]}),
        ("x\n7\n", {}, {"x": [7]}),
        ("g\nNew York\nSan Jose\n", {}, {"g": ["New York", "San Jose"]}),
        ("g,h\na b,None\nc d,F\n", {}, {"g": ["a b", "c d"], "h": ["None", "F"]}),
        ("who;n\nLi, A;3\nWu, B;4\n", {}, {"who": ["Li, A", "Wu, B"], "n": [3, 4]}),
        ("g;h;x\na;b;1,5\nc;d;2,5\n", {}, {"g": ["a", "c"], "h": ["b", "d"], "x": [1.5, 2.5]}),
        ("id,note\n1,a 2 3 4\n2,b 5 6 7\n", {}, {"id": [1, 2], "note": ["a 2 3 4", "b 5 6 7"]}),
        ('x,note\n1,"a\nb"\n2,"say ""hi"""\n', {}, {"x": [1, 2], "note": ["a\nb", 'say "hi"']}),
        ('x,pipe\n1,5" wide\n2,6" wide\n', {}, {"x": [1, 2], "pipe": ['5" wide', '6" wide']}),
        ("b,c\nTRUE,true\nFALSE,False\n", {}, {"b": [True, False], "c": [True, False]}),
        ("# x y\n1 2\n3 4\n", {}, {"x": [1, 3], "y": [2, 4]}),
        ("x,y\n1.234,2\n5.678,3\n", {}, {"x": [1.234, 5.678], "y": [2, 3]}),
        ("x;y\n1.234;2,5\n5.678;3\n", {}, {"x": [1234, 5678], "y": [2.5, 3]}),
        ("x;y\n1.234;2.5\n5.678;3\n", {}, {"x": [1.234, 5.678], "y": [2.5, 3]}),
        ("x;y\n1,234;2\n", {"decimal": ","}, {"x": [1.234], "y": [2]}),
        ("x;y\n1,234;2\n", {"decimal": "."}, {"x": [1234], "y": [2]}),
        ("x\n-Inf\n1e-3\n.5\n", {}, {"x": [-np.inf, 0.001, 0.5]}),
        (" 1.5  2\n 3.5  4\n", {"names": ["a", "b"]}, {"a": [1.5, 3.5], "b": [2, 4]}),
        ("5,72\n6,10\n", {"names": "a"}, {"a": [5.72, 6.1]}),
        ("5,72\n6,10\n", {"names": "a,b"}, {"a": [5, 6], "b": [72, 10]}),
        ("x,y\n1,2\n", {"names": ["a", "b"], "skip": 1}, {"a": [1], "b": [2]}),
        ("g,2019,2020\na,1,2\n", {"skip": 0}, {"g": ["a"], "2019": [1], "2020": [2]}),
        ("g,x,2020\na,1,2\nb,3,4\n", {}, {"g": ["a", "b"], "x": [1, 3], "2020": [2, 4]}),
        ("Speeds\nx\n1\n2\n", {"skip": 1}, {"x": [1, 2]}),
        ("x:y\n1:2\n", {"sep": ":"}, {"x": [1], "y": [2]}),
        ("x\ty\n1\t2\n", {"sep": "tab"}, {"x": [1], "y": [2]}),
        ("město\nPlzeň\n".encode("cp1250"), {"encoding": "cp1250"}, {"město": ["Plzeň"]}),
        ("µ,σ²,名\n1,2,3\n", {}, {"µ": [1], "σ²": [2], "名": [3]}),
        ("é\n1\n".encode("cp1252"), {}, {"é": [1]}),
        ("°C,g\n1,½\n", {}, {"°C": [1], "g": ["½"]}),
        ("firm,x\nA,1\nB,2\nTotal,50\n", {}, {"firm": ["A", "B", "Total"], "x": [1, 2, 50]}),
    ],
)
def test_layouts_that_look_alike(text, options, truth):
    assert read(stream(text), **options).to_dict("list") == truth


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n3,4\n5,6,7\n", {}, "3 cells on line 4"),
        ("x,y\n1,2,9\n3,4\n5,6\n", {}, "3 cells on line 2"),
        ("x,y\n1\n3,4\n5,6\n", {}, "1 cell on line 2"),
        ("x,y,z\n1,2,3\n4,5\n7,8,9\n", {}, "2 cells on line 3"),
        ("x y z\n1 2 3\n4   6\n7 8 9\n", {}, "2 cells on line 3"),
        ("x;y\n1,5;2\n3,5\n5,5;6\n", {}, "1 cell on line 3"),
        ("x,y\n1,2\n3,4\n\nSource: a survey\n", {}, "line 5 .'Source: a survey'"),
        ("x,y,z\n1,2\n3,4\n", {}, "line 1, which has 3 cells"),
        ("id,y\n1,2,5\n2,3,5\n3,1,5\n", {}, "line 1 has 2 names, but the rows have 3"),
        ("x y\n5 2 5\n7 3 5\n", {}, "line 1 has 2 names, but the rows have 3"),
        ("g,x\na,1\nb,2\nTotal,3\n", {}, "line 4, 'Total'"),
        ('x,g\n1,"a\n2,b\n3,c\n', {}, "line 2 a quote is left open"),
        ('x,g\n1,a\n2,"\n3,"\n4,d\n', {}, "line 3 a quote is left open"),
        ('"x,g\n1,a\n2,b\n', {}, "line 1 a quote is left open"),
        ("1.5 2\n3.5 4\n", {}, "no header: line 1.*--names x1,x2"),
        ("a b,1\nc d,2\n", {}, "no header: line 1"),
        ("5,72\n6,10\n", {}, "no header"),
        ("1,2\n3,4\nx,y\n", {}, "no header"),
        ("Speeds\nx\n1\n2\n", {}, "line 1 .*line 2 .*--skip 1"),
        ("x\n1,5\n2,5\n3,5\n", {}, "one number or two cells.*--decimal ,.*--sep ,"),
        ("mass, kg\n5,72\n6,10\n", {}, "one number or two cells"),
        ("x;y\n1;1.234\n2;5.678\n", {}, "'y', '1.234' on line 2.*--decimal"),
        ('x,y\n1,12\n2,"5,678"\n', {}, "'y', '5,678' on line 3.*--decimal"),
        ("x;y\n1;2\n2;5,5\n", {"decimal": "."}, "'5,5' on line 3 is no number"),
        ("x,y\n1,2\n", {"names": ["a", "b"]}, "line 1 would be data.*--skip 1"),
        ("1,2\n3,4\n", {"names": ["a", "b", "c"]}, "lists 3, but the rows have 2"),
        ("x,y\n", {}, "no rows below the header"),
        ("x,y\n1,2\n", {"skip": 5}, "skipping 5"),
        ("", {}, "empty"),
        (" \n\n", {}, "nothing in it"),
        (bytes(range(256)) * 4, {}, "not Excel, Parquet or Stata, nor text"),
        ("é\n1\n".encode("cp1252"), {"encoding": "utf-8"}, "encoding 'utf-8'"),
        (CLEAN, {"encoding": "klingon"}, "encoding 'klingon'"),
        (CLEAN, {"sheet": "A"}, "sheet does not apply"),
        (CLEAN, {"sep": "::"}, "one character"),
        (CLEAN, {"decimal": ";"}, "decimal must be"),
        (CLEAN, {"skip": -1}, "skip must be"),
    ],
)
def test_a_file_in_doubt_is_refused_with_the_cause(text, options, message):
    with pytest.raises(DataError, match=message):
        read(stream(text), **options)


@pytest.mark.parametrize("gap", ["", "NA", ".", "#N/A", "NaN", " NA "])
def test_missing_values(gap):
    table = read_table(stream(f"x,g,b,i\n1.5,a,TRUE,1\n{gap},{gap},{gap},2\n2,b,FALSE,3\n"))
    for name, truth in {"x": [1.5, np.nan, 2], "g": [0, np.nan, 1], "b": [1, np.nan, 0]}.items():
        np.testing.assert_array_equal(table.column(name).values, truth)


def test_an_empty_line_among_one_column_is_a_missing_value():
    table = read_table(stream("x\n1\n\n3\n\n\n"))
    np.testing.assert_array_equal(table.column("x").values, [1, np.nan, 3])
    assert table.row_label(1) == "line 3"


@pytest.mark.parametrize("cell", ["oops", "<0.1", "#DIV/0!", "2,5", "0x1F"])
@pytest.mark.parametrize("row", [0, 2, 4])
@pytest.mark.parametrize("number", ["1.5", "7"])
def test_a_stray_word_fails_only_its_own_column(cell, row, number):
    rows = [f"{cell if i == row else '0.25' if cell == '2,5' else number};{i}\n" for i in range(5)]
    table = read_table(stream("Title\n\nx;y\n" + "".join(rows)), wanted=["x", "y"])
    assert table.column("y").values.tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(DataError, match=f"'x' is mostly numbers, but line {row + 4} has '{cell}'"):
        table.column("x")


def test_the_models_names_settle_the_header():
    assert cells(read_table(stream("Speeds\nx\n1\n2\n"), wanted=["x"])) == {"x": [1, 2]}
    assert cells(read_table(stream("x, y\n1,2\n3,4\n"), wanted=["x", "y"])) == {"x": [1, 3], "y": [2, 4]}


def test_a_lone_column_without_header_takes_the_observed_name(tmp_path):
    (tmp_path / "x.txt").write_text("1.5\n2\n")
    assert cells(as_table(tmp_path / "x.txt", observed=lambda: ["t"])) == {"t": [1.5, 2]}


def test_row_names_become_the_index():
    assert read(stream(",x\nab,1\ncd,2\n")).index.tolist() == ["ab", "cd"]


def test_long_identifiers_stay_apart():
    table = read_table(stream(f"id,x\n{10**22 + 1},1\n{10**22 + 2},2\n"))
    assert table.column("id").values.tolist() == [0, 1]


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(1)
    x = rng.standard_normal(6000) * 10.0 ** rng.integers(-300, 300, 6000)
    return pd.DataFrame({"x": x, "n": np.arange(6000), "g": rng.choice(["a", "b, c"], 6000)})


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": " "}])
@pytest.mark.parametrize("size", [50, 6000])
def test_floats_make_the_round_trip_exactly(large, options, size):
    back = read(stream(large[:size].to_csv(index=False, **options)))
    assert back.to_dict("list") == large[:size].to_dict("list")


@pytest.mark.parametrize(("line", "last"), [("", 6002), (",,", 6002), ('1,2,"a\nb"', 6003), ("1,2,a", 6002)])
def test_a_large_file_knows_its_lines(large, line, last):
    lines = large.to_csv(index=False).splitlines()
    table = read_table(stream("\n".join([*lines[:5000], line, *lines[5000:]])))
    assert table.size == 6000 + line.startswith("1")
    assert table.take(np.array([table.size - 1])).row_label(0) == f"line {last}"


@pytest.mark.parametrize("line", ["1,2", "1,2,a,b", '1,2,"a', "oops,2,a", "1,0x1F,a"])
def test_a_fault_deep_in_a_large_file_is_found(large, line):
    lines = large.to_csv(index=False).splitlines()
    with pytest.raises(DataError, match="line 5001"):
        cells(read_table(stream("\n".join([*lines[:5000], line, *lines[5000:]]))))


def test_a_small_file_imports_no_other_reader():
    script = """
import io, sys
from thetahat.data import read_table
read_table(io.BytesIO(b"x\\n1\\n")).column("x")
print([m for m in ("narwhals", "pyarrow.csv", "pyarrow.parquet", "python_calamine") if m in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_sum_with_no_label_is_no_observation():
    def column(*values):
        return read_table(stream("x\n" + "".join(f"{value}\n" for value in values))).column("x").values

    with pytest.raises(DataError, match=r"line 9\) is the sum"):
        column(2.5, 3, "NA", 4, 3.5, 2, 5, 20)
    for chance in [(2.5, 3, 4, 3.5, 2, 5, 21), (0, 1, 1, 0, 1, 1, 4), (1, 1, 2, 4, 8, 16, 32, 64), (7,)]:
        assert column(*chance).tolist() == list(chance)
