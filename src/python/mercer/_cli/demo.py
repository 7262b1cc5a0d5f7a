"""`mercer demo` fits the Auto models and boosted trees on three tables, and compares them.

All that it prints is ASCII and fits in 80 columns, so any console shows it.
"""

import textwrap
import time
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from mercer._cli.demo_table import used_cars
from mercer._engine.info import build_info
from mercer._engine.runtimes import limit_openmp
from mercer._support.wording import counted
from mercer._tables.auto.models import AutoClassifier, AutoRegressor

_CARS, _LEVEL, _BAR_WIDTH = 800, 0.9, 20
_LINE = "{:<22}{:>6}  {:<9}{:>7}{:>7}{:>10}{:>8}"

_NEXT = """\
mercer fit train.csv --target price --model auto -o model.mercer
mercer predict model.mercer new.csv -o predictions.csv"""


class _Trial(NamedTuple):
    """A fitted Auto model, and the rows that it has not seen."""

    model: Any
    X: pd.DataFrame
    y: pd.Series


def run(options: Namespace) -> None:
    info, cars = build_info(), used_cars(_CARS)
    print(f"mercer {info['version']} ({info['isa']}, {counted(info['threads'], 'thread')})")

    _say(f"Here is a raw table of {_CARS} made-up used cars, with text, dates and gaps:")
    _show(cars.head().fillna("").to_string(index=False, float_format="{:.0f}".format))

    _say(
        "mercer's Auto model needs no preparation. Below, it meets scikit-learn's boosted trees "
        "(HistGradientBoosting) on this table and on two real ones. Neither is tuned. Both are "
        "scored on a quarter of the rows, which they have not seen. A higher score is better:"
    )
    _show(f"{'score':>50}{'time to fit':>19}")
    _show(_LINE.format("table", "rows", "metric", "mercer", "trees", "mercer", "trees"))
    trial = _compare("used cars (made up)", cars.drop(columns="price"), cars["price"])
    _compare("diabetes", *load_diabetes(return_X_y=True, as_frame=True, scaled=False))
    _compare("breast cancer", *load_breast_cancer(return_X_y=True, as_frame=True))
    _say("With so few rows, a small difference between two scores may be chance.")

    _show_importances(trial.model)
    _show_intervals(trial)

    _say("Now try a file of your own, and name its column to predict:")
    _show(_NEXT)
    _say("In Python, that is mercer.AutoRegressor().fit(frame, y), or AutoClassifier.")


def _compare(name: str, X: pd.DataFrame, y: pd.Series) -> _Trial:
    """Fit both models, and print one line of the comparison."""
    if has_classes := y.nunique() == 2:
        ours, trees = AutoClassifier(random_state=0), HistGradientBoostingClassifier()
    else:
        ours, trees = AutoRegressor(random_state=0), HistGradientBoostingRegressor()
    train, test = train_test_split(X.index, stratify=y if has_classes else None, random_state=0)

    def measure(model: Any, table: pd.DataFrame) -> tuple[str, str]:
        start = time.perf_counter()
        model.fit(table.loc[train], y[train])
        seconds = time.perf_counter() - start
        return f"{model.score(table.loc[test], y[test]):.3f}", f"{seconds:.2f} s"

    first = measure(ours, X)
    # On tables this small, more threads gain the trees nothing, and stall them on a busy machine.
    with limit_openmp(1):
        scores, times = zip(first, measure(trees, _for_trees(X)), strict=True)
    _show(_LINE.format(name, len(X), "accuracy" if has_classes else "R2", *scores, *times))
    return _Trial(ours, X.loc[test], y[test])


def _for_trees(X: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its dates as numbers, and its other text as categories."""
    if "registered" in X:
        X = X.assign(registered=(pd.to_datetime(X["registered"]) - pd.Timestamp(0)).dt.days)
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def _show_importances(model: AutoRegressor) -> None:
    _say("The model has learnt how much each column matters to a car's price:")
    shares = model.feature_importances_
    for at in np.argsort(-shares, kind="stable"):
        bar = "#" * round(_BAR_WIDTH * shares[at] / shares.max())
        _show(f"{model.feature_names_in_[at]:<11}{shares[at]:4.0%}  {bar}".rstrip())


def _show_intervals(trial: _Trial) -> None:
    model, X, y = trial
    low, high = model.predict_interval(X, level=_LEVEL).T
    _say(
        f"It also says how sure it is. Its {_LEVEL:.0%} intervals hold the price of "
        f"{np.mean((low <= y) & (y <= high)):.0%} of the unseen cars. These are the first three:"
    )
    cars = X[["body", "registered"]].assign(price=y, predicted=model.predict(X), low=low, high=high)
    _show(cars.head(3).to_string(index=False, float_format="{:.0f}".format, col_space=8))


def _say(text: str) -> None:
    """Print a paragraph. What follows a colon is shown under it."""
    print(f"\n{textwrap.fill(text, 79)}", end="\n\n" if text.endswith(":") else "\n", flush=True)


def _show(text: str) -> None:
    print(textwrap.indent(text, "  "), flush=True)
