"""Race Gaussian processes by their test error against their training time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import groupby
from operator import itemgetter

import numpy as np
from scipy.stats import norm

import mercer
from bench.checkpoint import Checkpoint
from bench.measure import ONCE, in_own_process, seconds_of
from bench.table import Table
from bench.workloads import Loader, Split, read_kin40k

COLUMNS = "Training s", "Prediction s", "RMSE:.4f", "Log density:.2f"
TEST_ROWS = 1000
SIZES = (2000, 5000, 10_000, 20_000)
PATIENCE = 3  # a peer that trains step by step gets this many times mercer's time
SIMILAR = 1.5  # the summary counts results within this many times mercer's time

# Each peer's library, and its function in bench/process_<library>.py.
PEERS = {
    "GPyTorch, exact": ("gpytorch", "exact"),
    "GPyTorch, subset and Cholesky": ("gpytorch", "cholesky"),
    "GPyTorch, subset and CG": ("gpytorch", "conjugate_gradients"),
    "GPyTorch, variational": ("gpytorch", "stochastic"),
    "GPBoost, Vecchia": ("gpboost", "vecchia"),
    "GPBoost, exact then Vecchia": ("gpboost", "exact_then_vecchia"),
}

Score = tuple[str, float, float, float, float]  # the columns after "Model"


def score(checkpoint: Checkpoint, data: Split) -> Score:
    X, y = data.X_test[:TEST_ROWS], data.y_test[:TEST_ROWS]
    (means, deviations), cost = ONCE(partial(checkpoint.predict, X))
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


def race_processes(load: Loader = read_kin40k, sizes: Iterable[int] = SIZES) -> Iterator[Table]:
    data, notes = load(), []
    table = Table("Gaussian processes against time", "Model:<29", "Setting:<21", *COLUMNS)
    for rows in [*(each for each in sizes if each < len(data.y)), len(data.y)]:
        table.add("mercer", *in_own_process(run_mercer, data.head(rows), "auto"))
    seconds = table.rows[-1]["Training s"]
    table.add("mercer, Vecchia", *in_own_process(run_mercer, data, "vecchia"))
    for name, (library, function) in PEERS.items():
        if find_spec(library) is None:
            notes.append(f"Skipped {name}: {library} is not installed (see the bench-gp extra).")
            continue
        try:
            for each in in_own_process(run_peer, library, function, data, PATIENCE * seconds):
                table.add(name, *each)
        except (MemoryError, TimeoutError) as error:
            notes.append(f"Stopped {name}: {error}.")
    print("", *notes, sep="\n")
    yield table

    best = Table("Each model's best result in about mercer's time", "Entrant:<29", *COLUMNS)
    in_time = [row for row in table.rows if row["Training s"] <= SIMILAR * seconds]
    for name, own in groupby(in_time, itemgetter("Model")):
        _, _, *results = min(own, key=itemgetter("RMSE")).values()
        best.add(name, *results)
    yield best
