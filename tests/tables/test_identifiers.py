"""Columns that name or count the rows are left out. Measurements and times stay."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from mercer import SVR, TableEncoder

RANDOM = np.random.default_rng(0)
ROWS = np.arange(300)

IDENTIFIERS = {
    "from 0": ROWS,
    "from 1": ROWS + 1,
    "few": ROWS[1:11],
    "floats": ROWS + 1.0,
    "falling": ROWS[::-1],
    "shuffled": RANDOM.permutation(ROWS),
    "holes": np.delete(ROWS, [3, 50, 51, 52, 200]),
    "a gap": np.where(ROWS == 7, np.nan, ROWS),
    "a repeat": np.append(ROWS, 5),
    "later half": ROWS[150:] + 1,
    "outer folds": np.delete(ROWS, slice(100, 200)),
    "random half": RANDOM.permutation(ROWS)[:150],
    "a tenth": RANDOM.permutation(5000)[:500],
    "serial numbers": ROWS + 100_001,
    "past any year": ROWS + 2001,
    "past any month": ROWS + 200_001,
    "past any day": ROWS + 20_230_001,
    "digits": ROWS.astype(str),
    "padded": [f"{row:05}" for row in ROWS],
    "text": [f"row_{row}" for row in ROWS],
    "categories": pd.Categorical([f"row_{row}" for row in ROWS]),
    "hashes": [RANDOM.bytes(8).hex() for _ in ROWS],
}
FEATURES = {
    "years": np.arange(1950, 2021),
    "unix seconds": 1_700_000_000 + ROWS,
    "unix milliseconds": 1_700_000_000_000 + ROWS,
    "days of a month": 20240101 + ROWS[:31],
    "months": 202301 + ROWS[:24] // 12 * 100 + ROWS[:24] % 12,
    "dates": pd.date_range("2020-01-01", periods=300),
    "dates as text": pd.date_range("2020-01-01", periods=300).astype(str),
    "linspace": np.linspace(0, 10, 300),
    "sorted": np.sort(RANDOM.normal(size=300)),
    "sorted ages": np.sort(RANDOM.integers(0, 300, 300)),
    "distinct prices": np.sort(RANDOM.choice(10**6, 300, replace=False)),
    "running total": np.cumsum(RANDOM.integers(1, 12, 300)),
    "every fifth": 5 * ROWS,
    "wavelengths": 400 + ROWS,
    "around zero": ROWS - 150,
    "groups": ROWS // 3,
    "tiny": ROWS[:5],
}


def kind_of(cells, y=None, **options):
    table = pd.DataFrame({"x": cells, "other": np.sin(np.arange(len(cells)))})
    return TableEncoder(**options).fit(table, y).kinds_[0]


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_identifiers_are_left_out(name):
    assert kind_of(IDENTIFIERS[name]) == "identifier"


@pytest.mark.parametrize("name", FEATURES)
def test_features_stay(name):
    assert kind_of(FEATURES[name]) in ("number", "date")


def test_random_whole_numbers_are_not_taken_for_counters(rng):
    for rows in (10, 15, 30, 100, 300):
        X = rng.integers(0, rows * rng.integers(1, 20, 300), (rows, 300))
        assert (TableEncoder().fit(X).kinds_ == "identifier").sum() <= 1


def test_a_column_can_be_kept():
    assert kind_of(ROWS, numeric=["x"]) == "number"
    assert kind_of(IDENTIFIERS["text"], categorical=["x"]) == "category"


@pytest.mark.parametrize("cells", [ROWS, ROWS.astype(str), ROWS.astype(object)])
def test_the_only_column_stays(cells):
    encoder = TableEncoder().fit(pd.DataFrame({"x": cells, "name": IDENTIFIERS["text"], "k": 1}))
    assert list(encoder.kinds_) == ["number", "identifier", "constant"]


NOISE = RANDOM.normal(size=300)
TRENDS = {
    "line": ROWS / 50 + NOISE,
    "steep line": 2 * ROWS + NOISE,
    "growth": np.exp(ROWS / 100),
    "seasons": np.sin(ROWS / 8) + NOISE / 4,
    "running total": np.cumsum(RANDOM.poisson(20, 300)),
    "under a stronger column": 10 * np.sin(ROWS) + ROWS / 50 + NOISE,
}
NO_TRENDS = {
    "noise": NOISE,
    "sorted": np.sort(NOISE),
    "falling": -np.sort(np.exp(NOISE)),
    "sorted with ties": np.sort(np.round(10 * NOISE)),
    "sorted within groups": np.sort(NOISE.reshape(5, 60)).ravel(),
    "classes": ROWS // 100,
    "classes in two files": ROWS // 75 % 2,
}


@pytest.mark.parametrize("name", TRENDS)
def test_a_time_index_stays(name):
    order = np.random.default_rng(0).permutation(ROWS)
    table = pd.DataFrame({"day": ROWS, "other": np.sin(ROWS), "ticket": order}).iloc[order]
    kinds = TableEncoder().fit(table, TRENDS[name][order]).kinds_
    assert list(kinds) == ["number", "number", "identifier"]


@pytest.mark.parametrize("name", NO_TRENDS)
def test_a_target_does_not_save_row_numbers(name):
    assert kind_of(ROWS, NO_TRENDS[name]) == "identifier"


def test_a_life_table_is_learnt_in_every_fold(rng):
    table = pd.DataFrame({"age": np.arange(18, 91), "other": rng.normal(size=73)})
    y = table.age / 20 + rng.normal(0, 0.1, 73)
    model, folds = make_pipeline(TableEncoder(), SVR()), KFold(shuffle=True, random_state=0)
    assert cross_val_score(model, table, y, cv=folds).min() > 0.8


def test_a_file_that_is_sorted_by_another_column_has_no_time_index(rng):
    iris = load_iris(as_frame=True).frame.assign(row=range(150))
    y = iris.pop("petal length (cm)")
    assert TableEncoder().fit(iris, y).kinds_[-1] == "identifier"
    x = np.sort(rng.uniform(0, 30, 300))
    assert TableEncoder().fit(np.c_[x, ROWS], np.sin(x)).kinds_[-1] == "identifier"


@pytest.mark.parametrize(
    "cells",
    [
        501 + ROWS[:150],
        np.delete(ROWS[:20], [2, 5, 11, 12]),
        100_000 + np.sort(RANDOM.choice(2000, 150, replace=False)),
    ],
)
def test_a_doubtful_counter_is_left_out_if_it_gives_the_classes_away(cells):
    assert kind_of(cells, np.arange(len(cells)) % 2) == "number"
    assert kind_of(cells, np.arange(len(cells)) < len(cells) / 2) == "identifier"


def test_a_table_of_ranks_keeps_them(rng):
    X = np.c_[ROWS, NOISE, rng.normal(size=(300, 12)).argsort(axis=0)]
    assert list(TableEncoder().fit(X, ROWS // 100).kinds_) == ["identifier", *["number"] * 13]
