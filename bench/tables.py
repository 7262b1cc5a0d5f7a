"""Compare the reader and `TableEncoder` with pandas, scikit-learn and LightGBM."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import mercer
from bench.measure import ONCE, Cost, Stopwatch, in_own_process, in_turns
from bench.table import Table

# Of every 20 columns: 12 of numbers, 5 of categories, a flag, a date and a code with many levels.
_LEVELS = (3, 4, 6, 10, 12)
_SHOPS = 5000


def mixed_table(rows: int, groups: int = 1) -> tuple[Any, Any]:
    """Return 20 mixed columns for each group, and labels."""
    random, columns = np.random.default_rng(0), {}
    for group in range(groups):
        for at in range(12):
            values = random.poisson(20, rows) if at % 3 == 2 else random.normal(size=rows)
            values = (np.exp(values) if at % 3 == 1 else values).round(3)
            gaps = (random.random(rows) < 0.05) & (at < 2)
            columns[f"number{group}_{at}"] = np.where(gaps, np.nan, values)
        for name, count in [
            *((f"category{group}_{x}", x) for x in _LEVELS),
            (f"shop{group}", _SHOPS),
        ]:
            levels = np.array([f"level {at}" for at in range(count)], object)
            columns[name] = levels[random.integers(0, count, rows)]
        columns[f"flag{group}"] = random.random(rows) < 0.3
        seconds = random.integers(1_600_000_000, 1_700_000_000, rows)
        columns[f"date{group}"] = seconds.astype("M8[s]").astype(str)
    return pd.DataFrame(columns), columns["number0_3"] + random.normal(size=rows) > 0


def encode_with_peer(frame: Any, y: Any) -> Any:
    """Encode as a careful user of scikit-learn would. A date becomes only its elapsed time."""
    frame = frame.assign(date0=pd.to_datetime(frame["date0"]).astype("int64"))
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    return make_column_transformer(
        (numbers, [name for name in frame if name.startswith(("number", "date"))]),
        (OneHotEncoder(), [name for name in frame if name.startswith(("category", "flag"))]),
        (TargetEncoder(), ["shop0"]),
    ).fit_transform(frame, y)


def _read_and_encode(is_ours: bool, path: Path, y: Any) -> tuple[float, Cost, int]:
    read = mercer.io.read_table if is_ours else pd.read_csv
    encode = mercer.TableEncoder().fit_transform if is_ours else encode_with_peer

    def action() -> tuple[float, int]:
        start = time.perf_counter()
        frame = read(path)
        return time.perf_counter() - start, encode(frame, y).shape[1]

    (reading, width), cost = ONCE(action)
    return reading, cost, width


def compare_encoding(rows: int) -> Table:
    table = Table(
        f"Reading and encoding {rows:,} rows of 20 mixed columns",
        *("Entrant:<32", "Read s", "Encode s", "Total s", "MB:,.0f", "Outputs"),
    )
    frame, y = mixed_table(rows)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "table.csv"), index=False)
        for name, is_ours in [("mercer", True), ("read_csv and ColumnTransformer", False)]:
            reading, cost, width = in_own_process(_read_and_encode, is_ours, path, y)
            table.add(name, reading, cost.seconds - reading, cost.seconds, cost.megabytes, width)
    return table


def compare_one_row(seconds: float) -> Table:
    from lightgbm import LGBMClassifier

    table = Table(
        "One row from a pandas frame, through models that were fitted on 2,000 rows",
        *("Columns:<12", "Encoder ms", "With SVC ms", "LightGBM ms", "×"),
    )
    for groups, is_mixed in [(1, True), (4, True), (2, False), (7, False)]:
        frame, y = mixed_table(2000, groups)
        if not is_mixed:
            frame = frame.select_dtypes("number").iloc[:, : 20 if groups == 2 else 80]
        # LightGBM takes neither text nor dates, and converting them is not timed.
        prepared = frame.assign(
            **{x: pd.to_datetime(frame[x]).astype("int64") for x in frame if "date" in x},
            **{x: frame[x].astype("category") for x in frame if x.startswith(("cat", "shop"))},
        )
        ours = make_pipeline(mercer.TableEncoder(), mercer.SVC()).fit(frame, y)
        peer = LGBMClassifier(verbose=-1, n_jobs=1).fit(prepared, y)
        actions = [
            partial(ours[0].transform, frame[7:8]),
            partial(ours.predict, frame[7:8]),
            partial(peer.predict, prepared[7:8]),
        ]
        name = f"{frame.shape[1]} {'mixed' if is_mixed else 'numeric'}"
        encoder, whole, theirs = (1e3 * each for each in in_turns(actions, seconds))
        table.add(name, encoder, whole, theirs, theirs / whole)
    return table


def compare_tables(stopwatch: Stopwatch, rows: int = 1_000_000) -> Iterator[Table]:
    yield compare_one_row(stopwatch.budget / 2)
    yield compare_encoding(rows)
