import io
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout

import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import mercer
from mercer._cli import main
from mercer._cli.demo_table import used_cars


@pytest.fixture(scope="module")
def report():
    with redirect_stdout(io.StringIO()) as output:
        assert main(["demo"]) == 0
    return output.getvalue()


def scores(report, table):
    [found] = re.findall(rf"{table}.* ([\d.]+) +([\d.]+) +[\d.]+ s +[\d.]+ s", report)
    return [float(each) for each in found]


def test_any_console_shows_it(report):
    assert report.isascii()
    assert max(map(len, report.splitlines())) < 80


def test_the_table_is_raw_and_is_called_made_up(report):
    cars = used_cars(100)
    assert cars["km"].isna().any()
    assert cars["condition"].isna().any()
    assert cars["registered"].str.fullmatch(r"\d{4}-\d\d-\d\d").all()
    assert "made-up" in report


def test_the_model_learns_each_table(report):
    for table, least in {"used cars": 0.9, "diabetes": 0.25, "breast cancer": 0.93}.items():
        assert scores(report, table)[0] > least
    shares = {name: int(share) for name, share in re.findall(r"(?m)^  (\w+) +(\d+)%", report)}
    assert shares["registered"] > 30
    assert shares["colour"] < 3  # It has no part in the price.


def test_the_trees_get_every_column(report):
    X = used_cars(800).astype(dict.fromkeys(["body", "fuel", "condition", "colour"], "category"))
    X["registered"] = [pd.Timestamp(each).toordinal() for each in X["registered"]]
    y = X.pop("price")
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    with threadpool_limits(1):
        expected = HistGradientBoostingRegressor().fit(X_train, y_train).score(X_test, y_test)
    assert scores(report, "used cars")[1] == pytest.approx(expected, abs=6e-4)


def test_the_commands_that_it_suggests_work(report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cars = used_cars(70)
    cars[:60].to_csv("train.csv", index=False)
    cars[60:].drop(columns="price").to_csv("new.csv", index=False)
    commands = re.findall(r"(?m)^  mercer (.*)", report)
    assert [main(shlex.split(each)) for each in commands] == [0, 0]
    assert len(pd.read_csv("predictions.csv")) == 10


def test_version():
    output = subprocess.check_output([sys.executable, "-m", "mercer", "--version"], text=True)
    assert output == f"mercer {mercer.__version__}\n"
