"""Measure exact SVMs with narrow kernels, on up to a million rows."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

import mercer
from bench.measure import Stopwatch, in_own_process
from bench.svm import MODULES, PEERS
from bench.table import Table
from bench.workloads import CACHE_MB, CHECKED_ROWS, COVTYPE_GAMMA, Split, read_covtype

COVTYPE = {"C": 32, "gamma": COVTYPE_GAMMA}
PRODUCT_DEPTH = 64
MAX_TIMED_ENTRIES = 10**10


def bare_product_seconds(rows: int, columns: int) -> float:
    """Time a float32 product of this shape, one block of the result at a time.

    A very large product is timed on some of its rows, and the time is scaled up.
    """
    timed = min(rows, MAX_TIMED_ENTRIES // columns)
    random, block = np.random.default_rng(0), 2048
    left = random.random((timed, PRODUCT_DEPTH), np.float32)
    right = random.random((columns, PRODUCT_DEPTH), np.float32)
    result = np.empty((block, block), np.float32)
    start = time.perf_counter()
    for first in range(0, timed, block):
        for other in range(0, columns, block):
            A, B = left[first : first + block], right[other : other + block]
            np.matmul(A, B.T, out=result[: len(A), : len(B)])
    return (time.perf_counter() - start) * rows / timed


def sampled_gap(model: mercer.SVC, data: Split) -> float:
    """Return the KKT gap of an RBF model among some support vectors and other rows, from SciPy."""
    random, coef = np.random.default_rng(0), model.dual_coef_[0]
    rows = np.concatenate(
        [random.choice(among, CHECKED_ROWS // 2) for among in (model.support_, len(data.y))]
    )
    scores = [
        np.exp(-float(model.gamma) * cdist(data.X[some], model.support_vectors_, "sqeuclidean"))
        @ coef
        for some in np.array_split(rows, 20)
    ]
    signs, beta = data.y[rows], np.bincount(model.support_, coef, len(data.y))[rows]
    slopes, room = np.concatenate(scores) - signs, 1e-9 * model.C
    can_rise = beta < np.maximum(model.C * signs, 0) - room
    can_fall = beta > np.minimum(model.C * signs, 0) + room
    return float(slopes[can_fall].max() - slopes[can_rise].min())


def fit_ours(data: Split, options: dict[str, Any], stopwatch: Stopwatch) -> tuple[float, ...]:
    model, fit = stopwatch(lambda: mercer.SVC(**options).fit(data.X, data.y))
    predicted, predict = stopwatch(lambda: model.predict(data.X_test))
    products = fit.seconds / bare_product_seconds(len(data.y), len(model.support_))
    quality = np.mean(predicted == data.y_test), model.kkt_gap_[0], sampled_gap(model, data)
    return fit.seconds, products, fit.megabytes or 0, predict.seconds, len(model.support_), *quality


def fit_peer(library: str, data: Split) -> tuple[float, float]:
    model = import_module(MODULES[library]).SVC(**COVTYPE, cache_size=CACHE_MB)
    _, fit = Stopwatch(budget=0)(lambda: model.fit(data.X, data.y))
    return fit.seconds, float(model.score(data.X_test, data.y_test))


def results_table(title: str, **first: str) -> Table:
    columns = {
        "rows": ">9,",
        "fit s": ">7.2f",
        "bare products": ">13.2f",
        "fit MB": ">6.0f",
        "predict s": ">9.2f",
        "vectors": ">7,",
        "accuracy": ">8.4f",
        "KKT gap": ">8.5f",
        "sampled gap": ">11.5f",
    }
    return Table(title, first | columns)


def measure_covtype(sizes: tuple[int, int], stopwatch: Stopwatch) -> Iterator[Table]:
    """Fit both sizes, and the smaller with sklearnex in float32. The other peers are not timed."""
    table, data = results_table("SVC(C=32, gamma=32) on covtype"), read_covtype()
    for rows in sizes:
        table.add(rows, *in_own_process(fit_ours, data.head(rows), COVTYPE, stopwatch))
    yield table

    columns = {"peer": "<20", "rows": ">9,", "fit s": ">7.1f", "accuracy": ">8.4f", "×": ">6.1f"}
    peer, (library, dtype) = Table("The same with a peer", columns), PEERS[-1]
    seconds, accuracy = in_own_process(fit_peer, library, data.head(sizes[0]).astype(dtype))
    peer.add(f"{library}, {dtype}", sizes[0], seconds, accuracy, seconds / table.rows[0]["fit s"])
    yield peer


def noisy_cube(rows: int) -> Split:
    """Return rows in the unit cube, with a wavy boundary and a tenth of the labels flipped."""

    def draw(count: int, seed: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        random = np.random.default_rng(seed)
        X = random.random((count, 3))
        return X, np.sign(np.sin(12 * X).sum(axis=1)) * np.where(random.random(count) < 0.1, -1, 1)

    return Split(*draw(rows, 0), *draw(20_000, 1))


def measure_cube(rows: int, gammas: Iterable[float], stopwatch: Stopwatch) -> Iterator[Table]:
    """Fit a tenth of the rows and then all, at each width."""
    table = results_table("SVC on a noisy cube", gamma=">7,.0f")
    for gamma in gammas:
        for count in rows // 10, rows:
            results = in_own_process(fit_ours, noisy_cube(count), {"gamma": gamma}, stopwatch)
            table.add(gamma, count, *results)
    yield table
