"""Compare the kernels on series with tslearn's, and those on strings with strkernels'."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import strkernels
from threadpoolctl import threadpool_limits
from tslearn.metrics import cdist_gak

from bench.measure import Stopwatch
from bench.table import Table
from bench.workloads import Split, data_folder
from mercer import SVC, Gram
from mercer._engine.threads import thread_count
from mercer._support.arrays import MatrixLike, Values
from mercer.kernels import GlobalAlignment, Kernel, Subsequence, WeightedDegree

COLUMNS = "Threads", "Seconds", "The peer's", "×", "Difference:.0e"


def read_series(name: str) -> Split:
    """Read a set of the UCR archive, or generate the set "walks"."""
    if name == "walks":
        X = np.random.default_rng(0).normal(size=(40, 60)).cumsum(axis=1)
        return Split(X[:20], X[:20, -1] > 0, X[20:], X[20:, -1] > 0)
    train, test = (
        np.loadtxt(
            data_folder() / "domain" / f"{name.lower()}_{part}.csv.gz", delimiter=",", skiprows=1
        )
        for part in ("train", "test")
    )
    return Split(train[:, :-1], train[:, -1], test[:, :-1], test[:, -1])


def compare_series(
    stopwatch: Stopwatch, names: Iterable[str] = ("GunPoint", "Coffee")
) -> Iterator[Table]:
    """Time the matrix of the first set's rows, and score an SVM on every set."""
    sets = {name: read_series(name) for name in names}
    name, data = next(iter(sets.items()))
    X, sigma = np.vstack([data.X, data.X_test]), default_sigma(data)
    table = Table(f"Global alignment on {name}, {len(X)} series, against tslearn", *COLUMNS)
    for threads in sorted({1, thread_count(None)}):
        cdist_gak(X[:4], sigma=sigma, n_jobs=threads)  # it compiles on its first call
        ours, cost = stopwatch(partial(matrix, GlobalAlignment(sigma=sigma), X, threads))
        theirs, peer = stopwatch(partial(cdist_gak, X, sigma=sigma, n_jobs=threads))
        ratio, difference = peer.seconds / cost.seconds, np.abs(ours / theirs - 1).max()
        table.add(threads, cost.seconds, peer.seconds, ratio, difference)
    yield table

    table = Table(
        "An SVM with the default width and C = 10, and on tslearn's matrix",
        *("Data:<", "sigma", "Accuracy:.3f", "On tslearn's matrix:.3f"),
    )
    for name, data in sets.items():
        sigma = default_sigma(data)
        model = SVC(kernel=GlobalAlignment(), C=10).fit(data.X, data.y)
        stored = SVC(kernel="precomputed", C=10).fit(cdist_gak(data.X, sigma=sigma), data.y)
        K = cdist_gak(data.X_test, data.X, sigma=sigma)
        scores = model.score(data.X_test, data.y_test), stored.score(K, data.y_test)
        table.add(name, sigma, *scores)
    yield table


def default_sigma(data: Split) -> float:
    return float(data.X.std() * data.X.shape[1] ** 0.5)


def compare_strings(stopwatch: Stopwatch, count: int = 1000) -> Iterator[Table]:
    """strkernels adds up the lengths 1 to 3, and does not scale its weighted degree."""
    X = list(map("".join, np.random.default_rng(0).choice([*"ACGT"], (count, 100))))
    table = Table(f"{count:,} strings of 100 letters, against strkernels", "Kernel:<27", *COLUMNS)
    subsequence = strkernels.SubsequenceStringKernel(None, maxlen=3, ssk_lambda=0.5)
    weighted_degree = strkernels.WeightedDegreeStringKernel(None, degree=8)
    every_length = Subsequence(length=1) + Subsequence(length=2) + Subsequence(length=3)
    threads = thread_count(None)
    cases: dict[Any, dict[str, Kernel]] = {
        subsequence: {
            "Subsequence, lengths 1 to 3": every_length,
            "Subsequence, length 3": Subsequence(),
        },
        weighted_degree: {"WeightedDegree, degree 8": 36 * WeightedDegree(degree=8)},
    }
    for peer_kernel, entrants in cases.items():
        peer_kernel(X[:2], X[:2])  # this loads its OpenMP runtime
        with threadpool_limits(threads, "openmp"):
            theirs, peer = stopwatch(partial(peer_kernel, X, X))
        for place, (name, kernel) in enumerate(entrants.items()):
            ours, cost = stopwatch(partial(matrix, kernel, X, threads))
            difference = None if place else np.abs(ours / theirs - 1).max()
            table.add(
                name, threads, cost.seconds, peer.seconds, peer.seconds / cost.seconds, difference
            )
    yield table


def matrix(kernel: Kernel, X: MatrixLike, threads: int) -> Values:
    return Gram(kernel, X, n_jobs=threads).to_array()
