"""Race `AutoClassifier` and `AutoRegressor` against boosted trees on raw tables.

Every entrant has its default settings and the same cores. The loss is the log loss for classes, and
the RMSE for numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import mercer
from bench.generated_tables import MAKERS, Maker, generated, hidden_directions, mixed
from bench.measure import ONCE, Cost, in_own_process
from bench.table import Table
from bench.workloads import data_folder

PEERS = ("CatBoost", "LightGBM")
TEST_ROWS, LEVEL = 4000, 0.9
COVERAGE = f"In the {LEVEL:.0%} interval:.1%"


class Task(NamedTuple):
    """A table whose last column is the target. The first `rows` rows are for training."""

    name: str
    frame: Any
    rows: int
    has_classes: bool


class Result(NamedTuple):
    loss: float
    cost: Cost
    coverage: float | None


def split(name: str, frame: Any, has_classes: bool, rows: int, seed: int) -> Task:
    frame, rows = frame.sample(frac=1, random_state=seed), min(rows, len(frame) * 2 // 3)
    frame, y = frame[: rows + TEST_ROWS], frame.iloc[: rows + TEST_ROWS, -1]
    return Task(name, frame[y.isin(y[:rows])] if has_classes else frame, rows, has_classes)


def read_tasks(folder: Path, rows: int, seed: int) -> Iterator[Task]:
    """The folder's index.csv has the columns name and task, and each table is NAME.csv.gz."""
    for name, task in pd.read_csv(folder / "index.csv", dtype=str)[["name", "task"]].to_numpy():
        has_classes = {"classification": True, "regression": False}[task]
        yield split(name, pd.read_csv(folder / f"{name}.csv.gz"), has_classes, rows, seed)


def generate_tasks(makers: Iterable[Maker], rows: int, seed: int) -> Iterator[Task]:
    for maker in makers:
        for has_classes in (False, True):
            name = f"{maker.__name__}, {'classes' if has_classes else 'numbers'}"
            frame = generated(maker, rows + TEST_ROWS, has_classes, seed)
            yield Task(name, frame, rows, has_classes)


def tasks_of(folder: Path | None, rows: int, seed: int) -> Iterator[Task]:
    """Read the tables of a folder, which is absolute or within MERCER_DATA, or generate some."""
    if folder is None:
        return generate_tasks(MAKERS.values(), rows, seed)
    return read_tasks(folder if folder.is_absolute() else data_folder() / folder, rows, seed)


def _prepared(X: Any) -> tuple[Any, list[str]]:
    """Return the table as a peer needs it, and its text columns. This is not timed."""
    X = X.set_axis([f"column{at}" for at in range(X.shape[1])], axis=1)
    X = X.assign(**{name: X[name].astype("int64") for name in X.select_dtypes("datetime")})
    text = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    X[text] = X[text].astype(object).fillna("?").astype(str).astype("category")
    return X, text


def _auto(X: Any, has_classes: bool, max_time: float | None = None) -> tuple[Any, Any]:
    model = mercer.AutoClassifier if has_classes else mercer.AutoRegressor
    return model(max_time, random_state=0, n_jobs=joblib.cpu_count()), X


def catboost_model(has_classes: bool, **options: Any) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if has_classes else CatBoostRegressor
    return kind(
        thread_count=joblib.cpu_count(), verbose=False, allow_writing_files=False, **options
    )


def _catboost(X: Any, has_classes: bool) -> tuple[Any, Any]:
    X, text = _prepared(X)
    return catboost_model(has_classes, cat_features=text), X


def _lightgbm(X: Any, has_classes: bool) -> tuple[Any, Any]:
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = LGBMClassifier if has_classes else LGBMRegressor
    return model(verbose=-1, n_jobs=joblib.cpu_count()), _prepared(X)[0]


def _linear(X: Any, has_classes: bool) -> tuple[Any, Any]:
    X, text = _prepared(X)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=300), text),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )
    model = LogisticRegression(max_iter=1000) if has_classes else RidgeCV()
    return make_pipeline(encoder, model), X


def _constant(X: Any, has_classes: bool) -> tuple[Any, Any]:
    return DummyClassifier() if has_classes else DummyRegressor(), X


# An entrant returns its model, and the table in the form that the model takes.
Entrant = Callable[[Any, bool], tuple[Any, Any]]
ENTRANTS: dict[str, Entrant] = {
    "mercer": _auto,
    "CatBoost": _catboost,
    "LightGBM": _lightgbm,
    "linear": _linear,
    "constant": _constant,
}


def run(entrant: Entrant, task: Task) -> Result:
    model, X = entrant(task.frame.iloc[:, :-1], task.has_classes)
    target = task.frame.iloc[:, -1]
    y = pd.factorize(target)[0] if task.has_classes else target.to_numpy(float)
    X, X_test, y, y_test = X[: task.rows], X[task.rows :], y[: task.rows], y[task.rows :]
    _, cost = ONCE(lambda: model.fit(X, y))
    if task.has_classes:
        loss = log_loss(y_test, model.predict_proba(X_test), labels=np.unique(y))
        return Result(float(loss), cost, None)
    coverage = None
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(X_test, LEVEL).T
        coverage = float(np.mean((low <= y_test) & (y_test <= high)))
    return Result(float(root_mean_squared_error(y_test, model.predict(X_test))), cost, coverage)


def race(title: str, tasks: Iterable[Task], peers: Sequence[str]) -> Table:
    table = Table(
        title,
        *("Table:<25", "Rows", "Loss", *(f"Loss ÷ {peer}'s:.3f" for peer in peers)),
        *("Fit s", *(f"{peer} s" for peer in peers), COVERAGE),
    )
    for task in tasks:
        ours, *others = (in_own_process(run, ENTRANTS[name], task) for name in ("mercer", *peers))
        ratios = [ours.loss / each.loss for each in others]
        seconds = [each.cost.seconds for each in (ours, *others)]
        table.add(task.name, task.rows, ours.loss, *ratios, *seconds, ours.coverage)
    return table


def compare_auto(
    tables: Path | None = Path("tables"),
    sizes: Iterable[int] = (3000, 30_000),
    seed: int = 0,
    peers: Sequence[str] = PEERS,
) -> Iterator[Table]:
    races = {
        rows: race(f"Up to {rows:,} rows, shuffle {seed}", tasks_of(tables, rows, seed), peers)
        for rows in sizes
    }
    yield from races.values()

    summary = Table(
        f"Geometric means, and then the tables one by one against {peers[0]}",
        *("Most rows", "Tables", *(f"Loss ÷ {peer}'s:.3f" for peer in peers)),
        *(*(f"Time ÷ {peer}'s" for peer in peers), "Won", "Median:.3f", "Worst:.3f"),
    )
    for rows, table in races.items():
        losses = [[row[f"Loss ÷ {peer}'s"] for row in table.rows] for peer in peers]
        times = [[row["Fit s"] / row[f"{peer} s"] for row in table.rows] for peer in peers]
        first, means = losses[0], map(geometric_mean, losses + times)
        summary.add(rows, len(first), *means, sum(x < 1 for x in first), median(first), max(first))
    yield summary


def compare_with_constant(rows: int, seed: int) -> Table:
    table = Table(
        f"Pure noise, and a product of two hidden directions in 100 columns, on {rows:,} rows",
        *("Target:<26", "Loss", "Loss ÷ a constant's:.3f", "R²:.3f", "Fit s"),
    )
    random = np.random.default_rng(seed)
    tasks = list(generate_tasks([hidden_directions], rows, seed))
    for name, frame, _, has_classes in generate_tasks([mixed], rows, seed):
        frame = frame.assign(target=random.permutation(frame["target"].to_numpy()))
        tasks.append(Task(name.replace("mixed", "noise"), frame, rows, has_classes))
    for task in tasks:
        ours, constant = in_own_process(run, _auto, task), run(_constant, task).loss
        variance = task.frame["target"][rows:].var(ddof=0)
        r2 = None if task.has_classes else 1 - ours.loss**2 / variance
        table.add(task.name, ours.loss, ours.loss / constant, r2, ours.cost.seconds)
    return table


def compare_deadline(folder: Path | None, rows: int, max_time: float, seed: int) -> Table:
    """It takes the tables that have this many training rows, and a generated one."""
    table = Table(
        f"max_time={max_time:g} on {rows:,} rows",
        *("Table:<16", "Fit s", "Loss", "A linear model's", "A constant's"),
    )
    public = tasks_of(folder, rows, seed) if folder else ()
    for task in chain(public, generate_tasks([mixed], rows, seed)):
        if task.rows == rows:
            ours = in_own_process(run, partial(_auto, max_time=max_time), task)
            others = (in_own_process(run, each, task).loss for each in (_linear, _constant))
            table.add(task.name, ours.cost.seconds, ours.loss, *others)
    return table


def check_auto(
    tables: Path | None = Path("tables"), scale: float = 1, seed: int = 0
) -> Iterator[Table]:
    yield compare_with_constant(round(3000 * scale), seed)
    yield compare_deadline(tables, round(30_000 * scale), 10 * scale, seed)


def _run_on_last_rows(most: int, rows: int, seed: int) -> Result:
    """Every size has the same test rows. The table is made here, since it is too large to send."""
    frame = generated(mixed, most + TEST_ROWS, False, seed)
    return run(_auto, Task("mixed", frame[most - rows :], rows, False))


def measure_large(sizes: Sequence[int] = (100_000, 1_000_000), seed: int = 0) -> Iterator[Table]:
    table = Table(
        "AutoRegressor on generated rows of 20 mixed columns",
        *("Rows", "Fit s", "Fit GB:.1f", "RMSE:.3f", COVERAGE),
    )
    for rows in sizes:
        loss, cost, coverage = in_own_process(_run_on_last_rows, max(sizes), rows, seed)
        table.add(rows, cost.seconds, cost.megabytes and cost.megabytes / 1e3, loss, coverage)
    yield table
