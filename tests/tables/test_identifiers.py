"""Columns that name or count the rows are left out. Measurements and times stay."""

import numpy as np
import pandas as pd
import pytest

from mercer import TableEncoder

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


def kind_of(cells, **options):
    table = pd.DataFrame({"x": cells, "other": np.sin(np.arange(len(cells)))})
    return TableEncoder(**options).fit(table).kinds_[0]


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
