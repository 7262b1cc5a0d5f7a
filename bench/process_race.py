"""Race Gaussian processes by their test error against their training time.

`python -m bench.process_race bench-results.json PICTURE.png` draws the results.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import norm

import mercer
from bench.checkpoint import Checkpoint, seconds_of
from bench.measure import Stopwatch, in_own_process
from bench.table import Table
from bench.workloads import Split

TITLE = "Gaussian processes against time"
COLUMNS = {
    "model": "<29",
    "setting": "<21",
    "train s": ">7.1f",
    "predict s": ">9.1f",
    "test RMSE": ">9.4f",
    "log density": ">11.3f",
}
TEST_ROWS = 1000
SIZES = (2000, 5000, 10_000, 20_000)
PATIENCE = 3  # a peer that trains step by step gets this many times mercer's time

# Each peer's library, and its function in bench/process_<library>.py.
PEERS = {
    "GPyTorch, exact": ("gpytorch", "exact"),
    "GPyTorch, subset and Cholesky": ("gpytorch", "cholesky"),
    "GPyTorch, subset and CG": ("gpytorch", "conjugate_gradients"),
    "GPyTorch, variational": ("gpytorch", "stochastic"),
    "GPBoost, Vecchia": ("gpboost", "vecchia"),
    "GPBoost, exact then Vecchia": ("gpboost", "exact_then_vecchia"),
}

Score = tuple[str, float, float, float, float]  # the columns after "model"


def score(checkpoint: Checkpoint, data: Split) -> Score:
    X, y = data.X_test[:TEST_ROWS], data.y_test[:TEST_ROWS]
    (means, deviations), cost = Stopwatch(budget=0)(partial(checkpoint.predict, X))
    error = float(np.sqrt(np.mean((means - y) ** 2)))
    density = float(norm.logpdf(y, means, deviations).mean())
    return checkpoint.setting, checkpoint.seconds, cost.seconds, error, density


def run_mercer(data: Split, solver: str) -> Score:
    model = mercer.GPRegressor(solver=solver)
    seconds = seconds_of(model.fit, data.X, data.y)
    predict = partial(model.predict, return_std=True, include_noise=True)
    return score(Checkpoint(f"{len(data.y):,} rows", seconds, predict), data)


def run_peer(library: str, function: str, data: Split, limit: float) -> list[Score]:
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # PyTorch then asks for huge pages, as NumPy does.
    entrant = getattr(import_module(f"bench.process_{library}"), function)
    return [score(checkpoint, data) for checkpoint in entrant(data, limit)]


def race_processes(
    data: Split, sizes: Iterable[int] = SIZES, peers: Iterable[str] = PEERS
) -> Iterator[Table]:
    table, notes = Table(TITLE, COLUMNS), []
    for rows in [*(each for each in sizes if each < len(data.y)), len(data.y)]:
        table.add("mercer", *in_own_process(run_mercer, data.head(rows), "auto"))
    limit = PATIENCE * table.rows[-1]["train s"]
    table.add("mercer, Vecchia", *in_own_process(run_mercer, data, "vecchia"))
    for name in peers:
        library, function = PEERS[name]
        if find_spec(library) is None:
            notes.append(f"Skipped {name}: {library} is not installed (see the bench-gp extra).")
            continue
        try:
            for each in in_own_process(run_peer, library, function, data, limit):
                table.add(name, *each)
        except (MemoryError, TimeoutError) as error:
            notes.append(f"Stopped {name}: {error}.")
    print("", *notes, sep="\n")
    yield table


def draw(results: str, picture: str) -> None:
    from matplotlib import pyplot, ticker  # only the picture needs them

    curves: dict[str, list[dict[str, Any]]] = {}
    for row in json.loads(Path(results).read_text())["tables"][TITLE]:
        curves.setdefault(row["model"], []).append(row)
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9.5, 5), layout="constrained")
    for axes, column in (left, "test RMSE"), (right, "log density"):
        for name, rows in curves.items():
            style = {"mercer": "o-", "GPyTorch": "s--", "GPBoost": "^:"}[name.split(",")[0]]
            points = [(row["train s"], row[column]) for row in rows]
            axes.semilogx(*zip(*points, strict=True), style, label=name, markersize=5)
        axes.set_xlabel("training time, seconds")
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.grid(which="both", alpha=0.2)
    left.set(title="test RMSE (lower is better)", ylim=(0, None))
    right.set(title="mean log density (higher is better)")
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(picture, dpi=110)
    pyplot.close(figure)


if __name__ == "__main__":
    draw(*sys.argv[1:])
