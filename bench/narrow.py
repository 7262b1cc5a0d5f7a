"""Measure exact SVMs with narrow kernels, on up to a million rows."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

import mercer
from bench.measure import ONCE, Stopwatch, in_own_process
from bench.svm import PEERS, machine
from bench.table import Table
from bench.workloads import CHECKED_ROWS, COVTYPE_GAMMA, COVTYPE_ROWS, Split, read_covtype

COVTYPE = {"C": 32, "gamma": COVTYPE_GAMMA}
PRODUCT_DEPTH = 64
MAX_TIMED_ENTRIES = 10**10
COLUMNS = (
    *("Rows", "Fit s", "Bare products", "Fit MB:,.0f", "Predict s", "Support vectors"),
    *("Accuracy:.4f", "KKT gap:.5f", "Sampled gap:.5f"),
)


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


def fit_ours(data: Split, options: dict[str, Any], stopwatch: Stopwatch) -> tuple[Any, ...]:
    model, fit = stopwatch(lambda: mercer.SVC(**options).fit(data.X, data.y))
    predicted, predict = stopwatch(lambda: model.predict(data.X_test))
    products = fit.seconds / bare_product_seconds(len(data.y), len(model.support_))
    quality = np.mean(predicted == data.y_test), model.kkt_gap_[0], sampled_gap(model, data)
    return fit.seconds, products, fit.megabytes, predict.seconds, len(model.support_), *quality


def fit_peer(library: str, data: Split) -> tuple[float, float]:
    model = machine(library, "SVC", **COVTYPE)
    _, fit = ONCE(lambda: model.fit(data.X, data.y))
    return fit.seconds, float(model.score(data.X_test, data.y_test))


def measure_covtype(
    stopwatch: Stopwatch, sizes: tuple[int, int] = (100_000, COVTYPE_ROWS)
) -> Iterator[Table]:
    """Fit both sizes, and the smaller with sklearnex in float32. The other peers are not timed."""
    data, (library, dtype) = read_covtype(), PEERS[-1]
    title = f"SVC(C=32, gamma=32) on covtype, beside {library} in {dtype}"
    table = Table(title, *COLUMNS, "×", "Its accuracy:.4f")
    seconds, accuracy = in_own_process(fit_peer, library, data.head(sizes[0]).astype(dtype))
    for rows in sizes:
        ours = in_own_process(fit_ours, data.head(rows), COVTYPE, stopwatch)
        table.add(rows, *ours, *(seconds / ours[0], accuracy) if rows == sizes[0] else (None, None))
    yield table


def noisy_cube(rows: int) -> Split:
    """Return rows in the unit cube, with a wavy boundary and a tenth of the labels flipped."""

    def draw(count: int, seed: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        random = np.random.default_rng(seed)
        X = random.random((count, 3))
        return X, np.sign(np.sin(12 * X).sum(axis=1)) * np.where(random.random(count) < 0.1, -1, 1)

    return Split(*draw(rows, 0), *draw(20_000, 1))


def measure_cube(stopwatch: Stopwatch, rows: int = 1_000_000) -> Iterator[Table]:
    """Fit a tenth of the rows and then all, at each width."""
    table = Table("SVC on a noisy cube", "γ", *COLUMNS)
    for gamma in 1000, 10_000:
        for count in rows // 10, rows:
            results = in_own_process(fit_ours, noisy_cube(count), {"gamma": gamma}, stopwatch)
            table.add(gamma, count, *results)
    yield table
