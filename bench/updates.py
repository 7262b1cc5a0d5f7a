"""Compare a Gaussian process's `partial_fit` with a new fit that keeps the kernel."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.base import clone

from bench.measure import Stopwatch
from bench.table import Table
from mercer import GPRegressor
from mercer.kernels import RBF


def compare_updates(stopwatch: Stopwatch, rows: int = 3000) -> Iterator[Table]:
    """Each case ends with `rows` rows. The longest includes the copying that few calls need."""
    table = Table(
        f"Adding rows to a Gaussian process, up to {rows:,}",
        *("Calls", "Rows in each", "ms for each", "New fit ms", "× a new fit", "Difference:.1e"),
    )
    random = np.random.default_rng(0)
    X, queries = random.normal(size=(rows, 8)), random.normal(size=(100, 8))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + random.normal(0, 0.1, rows)
    model = GPRegressor(RBF(gamma=0.1), noise=0.01, optimize=False, solver="cholesky")

    def updated(first: GPRegressor, calls: int, step: int) -> GPRegressor:
        later = copy.copy(first)
        for start in range(rows - calls * step, rows, step):
            later.partial_fit(X[start : start + step], y[start : start + step])
        return later

    for calls, step in ((1, 1), (rows // 25, 1), (1, rows // 100)):
        first = clone(model).fit(X[: -calls * step], y[: -calls * step])
        whole, refit = stopwatch(partial(clone(model).fit, X, y))
        found, cost = stopwatch(partial(updated, first, calls, step))
        answers = [each.predict(queries, return_std=True) for each in (found, whole)]
        each_call, difference = cost.seconds / calls, np.abs(np.subtract(*answers)).max()
        times = 1e3 * each_call, 1e3 * refit.seconds, refit.seconds / each_call
        table.add(calls, step, *times, float(difference))
    yield table
