"""The command reads and writes other formats than CSV, and writes to streams."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import mercer
from mercer._cli import writers
from mercer.io import read_table

LABELS = ["007", "=1+1", "1-2", "<r>a&b</r>", "https://example.org"]


@pytest.fixture
def labelled(cli):
    frame = pd.DataFrame({"id": 2**60 + np.arange(15), "x": np.arange(15) // 3 + 0.5})
    frame.assign(y=np.repeat(LABELS, 3)).to_csv("data", index=False)
    cli("fit data -o model --ignore id --C 100 --gamma 10")
    return frame


@pytest.mark.parametrize("writer", ["to_parquet", "to_excel"])
def test_typed_files_give_the_model_of_their_csv(cli, people, rng, writer):
    people.insert(
        0, "joined", pd.Timestamp("2021") + pd.to_timedelta(rng.integers(0, 900, 60), "D")
    )
    people.insert(0, "member", rng.random(60) < 0.5)
    people.loc[3, ["joined", "income", "city"]] = None
    people.to_csv("text", index=False)
    getattr(people, writer)(stream := io.BytesIO(), index=False)
    Path("typed").write_bytes(stream.getvalue())
    results = []
    for training in ("text", "typed"):
        cli("fit", training, "-o model --probability")
        results += [cli("predict model", data, "--proba") for data in ("text", "typed")]
    assert len({*results}) == 1
    assert "--separator has no effect" in cli.warning("predict model typed --separator ;")


def test_nominal_attributes_are_categories(cli):
    rows = "".join(f"{at % 3 + 1},{at * at % 7},{at % 2}\n" for at in range(30))
    header = "@relation r\n@attribute k {1,2,3}\n@attribute x real\n@attribute y {0,1}\n@data\n"
    Path("data").write_text(header + rows)
    assert "30 rows, 3 columns of ARFF" in cli("fit data -o model")
    assert list(mercer.load("model").encoder_.kinds_) == ["category", "number"]
    assert json.loads(cli("score model data --json"))["rows"] == 30


def test_a_model_that_knows_quoted_labels_still_finds_them(cli, people):
    people.assign(city="'" + people.city + "'", label="'" + people.label + "'").to_csv(
        "data", index=False
    )
    cli("fit data -o literal --quote double")
    cli("fit data -o model")
    assert list(mercer.load("model").classes_) == ["no", "yes"]
    assert cli("predict literal data").replace("'", "") == cli("predict model data")


def test_a_model_of_two_features_settles_the_comma(cli, people):
    people.assign(ratio=people.index % 7)[["age", "ratio", "label"]].to_csv(
        "train", header=False, index=False
    )
    cli("fit train -o model")
    Path("data").write_text("30,5\n40,2\n")
    assert len(cli.table("predict model data")) == 2
    assert "--decimal , or --separator ," in cli.error("fit data -o model")


def test_dates_are_read_in_the_order_of_their_own_file(cli, people, rng):
    days = pd.Timestamp("2021") + pd.to_timedelta(rng.integers(0, 900, 60), "D")
    people.assign(city=days).to_csv("train", index=False)
    people.assign(city=days.strftime("%d/%m/%Y")).to_csv("data", index=False)
    cli("fit train -o model --probability")
    expected = cli.table("predict model train --proba")
    assert cli.table("predict model data --proba").equals(expected)
    pd.read_csv("data")[days.day <= 12].to_csv("unclear", index=False)
    assert "--dayfirst" in cli.error("predict model unclear")
    found = cli.table("predict model unclear --proba --dayfirst true")
    assert found.equals(expected[days.day <= 12].reset_index(drop=True))


def test_times_are_not_libsvm_text(cli):
    Path("data").write_text("".join(f"{at % 2},2021-03-{at + 1:02} 17:15\n" for at in range(20)))
    assert "20 rows, 2 columns" in cli("fit data -o model --target 1")


def test_parquet_output(cli, labelled):
    cli("predict model data --keep id,x -o out.parquet")
    expected = labelled.assign(prediction=np.repeat(LABELS, 3))
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)


def test_workbook_output(cli, labelled):
    cli("predict model data --keep id,x -o out.XLSX")
    header, *rows = openpyxl.load_workbook("out.XLSX", rich_text=False).active.iter_rows()
    assert [cell.value for cell in header] == ["id", "x", "prediction"]
    expected = zip(map(str, labelled.id), labelled.x, np.repeat(LABELS, 3), strict=True)
    assert [tuple(cell.value for cell in row) for row in rows] == list(expected)
    assert {"".join(cell.data_type for cell in row) for row in rows} == {"sns"}


@pytest.mark.parametrize(
    ("labels", "expected"), [(["1", "2"], [1, 2]), (["01", "02"], ["01", "02"])]
)
@pytest.mark.parametrize(
    "name", ["out.parquet", "out.xlsx", "out.csv.xz", "out.tsv.zst", "out.csv.zip"]
)
def test_labels_are_numbers_if_that_keeps_their_spelling(cli, people, name, labels, expected):
    people.assign(label=np.where(people.ratio > 0, *labels)).to_csv("data", index=False)
    cli("fit data -o model --probability")
    cli.warning("predict model data --proba -o", name)
    found = read_table(name)
    assert sorted(found.prediction.unique()) == expected
    np.testing.assert_allclose(found.iloc[:, 1:], mercer.load("model").predict_proba(people), 1e-12)


def test_limits_of_a_sheet_leave_the_old_file(cli, people, monkeypatch):
    cli("fit people.csv -o model")
    Path("out.xlsx").write_text("old")
    people.assign(note="z" * 40_000).to_csv("long", index=False)
    assert "row 2, column 1: " in cli.error("predict model long --keep note -o out.xlsx")
    monkeypatch.setattr(writers, "_SHEET_ROWS", 60)
    monkeypatch.setattr(mercer.SVC, "predict", None, raising=False)
    assert "a sheet holds 59 rows" in cli.error("predict model people.csv -o out.xlsx")
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    assert "excel extra" in cli.error("predict model absent.csv -o out.xlsx")
    assert Path("out.xlsx").read_text() == "old"


@pytest.mark.linux("the names are Linux's")
class TestDescriptors:
    def test_standard_output_appends_only_the_predictions(self, cli, people):
        cli("fit people.csv -o model")
        Path("log").write_text("earlier\n")
        command = [
            sys.executable,
            "-m",
            "mercer",
            "predict",
            "model",
            "people.csv",
            "-o",
            "/dev/stdout",
        ]
        with Path("log").open("a") as log:
            subprocess.run(command, stdout=log, stderr=subprocess.DEVNULL, check=True)
        assert Path("log").read_text() == "earlier\n" + cli("predict model people.csv")

    @pytest.mark.parametrize("mode", ["ab", "wb"])
    @pytest.mark.parametrize(
        "name", ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}", "link"]
    )
    def test_every_writer_goes_on_where_the_stream_is(self, cli, people, name, mode):
        model = mercer.SVC().fit(people[["ratio"]].to_numpy(), people.age % 2)
        for write in (mercer.save, mercer.io.write_libsvm_model):
            write(model, "alone")
            with Path("log").open(mode, buffering=0) as log:
                log.truncate(0)
                log.write(b"before")
                Path("link").unlink(missing_ok=True)
                Path("link").symlink_to(f"/dev/fd/{log.fileno()}")
                write(model, name.format(log.fileno()))
                log.write(b"after")
            assert Path("log").read_bytes() == b"before" + Path("alone").read_bytes() + b"after"

    def test_an_input_is_not_appended_to(self, cli, people):
        with Path("people.csv").open("a") as data:
            assert "overwrite" in cli.error(f"fit people.csv -o /dev/fd/{data.fileno()}")
        assert "60 rows" in cli("fit people.csv -o", os.devnull)
