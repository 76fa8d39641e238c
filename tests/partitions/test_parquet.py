"""A folder of Parquet files is streamed, with no need of Dask."""

import json

import pandas as pd
import pytest

import thetahat as th
from thetahat.kernels import thread_count
from thetahat.partitions import open_table, opening, sources
from thetahat_cli import main

COUNTS = "y ~ Poisson(exp(linear(x + z + g + C(k))))"


@pytest.fixture
def folder(data, tmp_path, monkeypatch):
    """Three files of several partitions each, and an empty one. The column `day` suits no model."""
    monkeypatch.setattr(sources, "_PIECE_CELLS", 2000)
    dated = data.assign(day=pd.Timestamp("2020-01-01"))
    for number, (first, last) in enumerate([(0, 4000), (4000, 4000), (4000, 7000), (7000, None)]):
        dated[first:last].to_parquet(tmp_path / f"part-{number}.parquet", row_group_size=700, index=False)
    return tmp_path


def test_answers(folder, data, agree):
    agree(COUNTS, folder, data, cluster="town")
    agree(["m := mean(gappy)", "t ~ Normal(a + b*(gappy - m), s)"], str(folder), data, missing="drop")


def test_the_thread_count_changes_no_digit(folder, monkeypatch):
    found = []
    for threads in ("1", "3"):
        monkeypatch.setenv("THETAHAT_THREADS", threads)
        found.append(th.fit(COUNTS, folder, cluster="firm").to_json())
    assert found[0] == found[1]


def test_a_column_in_the_folders_names(data, tmp_path, agree):
    data.to_parquet(tmp_path, partition_cols=["g"], index=False)
    agree(COUNTS, tmp_path, data)


def test_a_fault_names_its_file_and_row(folder, data):
    data[4000:7000].drop(columns="z").to_parquet(folder / "part-2.parquet", index=False)
    with pytest.raises(th.DataError, match=r"^In part-2.parquet: A value is missing.*row 0, in 'z'"):
        th.fit(COUNTS, folder)
    faulty = data[:4000].assign(y=data.y.mask(data.index == 3210, -9))
    faulty.to_parquet(folder / "part-0.parquet", row_group_size=700, index=False)
    with pytest.raises(th.DataError, match=r"^In part-0.parquet: Poisson needs.*row 3210, -9"):
        th.fit("y ~ Poisson(m)", folder)


def test_a_small_folder_is_loaded_with_its_index(data, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "LOADED_CELLS", 10**6)
    some = data[data.k == 1]
    some.to_parquet(tmp_path / "part.parquet")
    model = "t ~ Normal(a + b*z, s)"
    pd.testing.assert_series_equal(th.fit(model, tmp_path).residuals(), th.fit(model, some).residuals())


def test_a_partition_is_worked_on_by_one_thread(folder, monkeypatch):
    monkeypatch.setenv("THETAHAT_THREADS", "3")
    assert open_table(folder, lambda: ["y"]).gather(lambda _: thread_count(), max) == 1
    assert thread_count() == 3


def test_the_command_line_streams_a_folder(folder, data, tmp_path_factory, capsys):
    assert main(["fit", str(folder), "z ~ Normal(m, s)", "--json"]) == 0
    saved = tmp_path_factory.mktemp("fits") / "first.json"
    saved.write_text(capsys.readouterr().out)
    estimates = [parameter["estimate"] for parameter in json.loads(saved.read_text())["parameters"]]
    assert estimates == pytest.approx([data.z.mean(), data.z.std(ddof=0)], rel=1e-8)

    assert main(["fit", str(folder), "t ~ Normal(a + m*z, r)", "--plugin", str(saved)]) == 2
    assert "these very data" in capsys.readouterr().err
    assert main(["fit", str(folder), "m := median(z)"]) == 2
    assert "needs all the rows in memory" in capsys.readouterr().err
