"""Measure the speed on hard problems, with a small cache, on one thread, and for one query."""

from __future__ import annotations

import timeit
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.measure import Stopwatch, in_own_process, in_turns
from bench.race import Problem, Race, run_fit
from bench.svm import machine
from bench.table import Table
from bench.workloads import CACHE_MB, SUITE, SVM_WORKLOADS, generate_classes
from mercer import Gram
from mercer.kernels import RBF

HARD = "a9a-hard", "fashion"
CALLS = 500
LATENCY_SHAPES = (200, 20), (2000, 20), (2000, 128), (2000, 784)


def problem_of(name: str, **options: Any) -> Problem:
    workload = SVM_WORKLOADS[name]
    return Problem(workload.kind, workload.options | options)


def compare_hard(stopwatch: Stopwatch, workloads: Iterable[str] = HARD) -> Iterator[Table]:
    table = Table("Hard SVM fits", "Workload:<12", *Race.COLUMNS)
    with Race(stopwatch, patience=30) as race:
        for name in workloads:
            table.add(name, *race.run(problem_of(name), SVM_WORKLOADS[name].load()))
    yield table


def compare_resources(
    stopwatch: Stopwatch, workloads: Iterable[str] = (*SUITE, *HARD)
) -> Iterator[Table]:
    table = Table(
        f"SVM fits with less (otherwise cache_size={CACHE_MB} and every core)",
        *("Workload:<12", "Fit s", "cache_size=200 s", "Slower by", "One thread s", "Threads gain"),
    )
    for name in workloads:
        data = SVM_WORKLOADS[name].load()
        problems = [problem_of(name), problem_of(name, cache_size=200), problem_of(name, n_jobs=1)]
        usual, small, alone = (
            in_own_process(run_fit, "mercer", problem, data, stopwatch).seconds
            for problem in problems
        )
        table.add(name, usual, small, small / usual, alone, alone / usual)
    yield table


def time_one_row(centres: int, features: int, budget: float) -> list[float]:
    """The libraries take turns. With so small a C, every training row is a support vector."""
    data = generate_classes(2 * centres, features, 2)
    rows = np.concatenate([np.flatnonzero(data.y == k)[: centres // 2] for k in (0, 1)])
    timers = []
    for library in ("mercer", "scikit-learn"):
        model = machine(library, "SVC", C=1e-3).fit(data.X[rows], data.y[rows])
        assert len(model.support_) == centres
        names = {"model": model, "row": data.X_test[:1]}
        timers.append(timeit.Timer("model.predict(row)", globals=names))
    return [each / CALLS for each in in_turns([partial(x.timeit, CALLS) for x in timers], budget)]


def compare_latency(stopwatch: Stopwatch) -> Iterator[Table]:
    columns = "Support vectors", "Features", "Microseconds", "× scikit-learn"
    table = Table("Predicting one row", *columns)
    for centres, features in LATENCY_SHAPES:
        ours, theirs = in_own_process(time_one_row, centres, features, stopwatch.budget)
        table.add(centres, features, 1e6 * ours, theirs / ours)
    yield table


def measure_rates(size: int, features: int, dtype: str, stopwatch: Stopwatch) -> list[float]:
    """Return rates in GFLOP/s. For K·v, only the distances' matrix product counts, and not exp."""
    random = np.random.default_rng(0)
    X, Y = random.normal(size=(2, size, features)).astype(dtype)
    A, B, out = random.normal(size=(3, size // 2, size // 2)).astype(dtype)
    gram, v = Gram(RBF(gamma=1 / features), X, Y), np.ones(size, dtype)
    fused = 2 * size**2 * features / stopwatch(lambda: gram @ v)[1].seconds
    square = 2 * len(A) ** 3 / stopwatch(lambda: np.matmul(A, B, out=out))[1].seconds
    return [fused / 1e9, square / 1e9]


def compare_rates(stopwatch: Stopwatch, size: int = 7680) -> Iterator[Table]:
    table = Table(
        f"Fused K·v on {size:,} rows, beside a square matrix product of order {size // 2:,}",
        *("Features", "Type:<", "GFLOP/s", "The product's", "Share:.0%"),
    )
    for features in 128, 256, 784:
        for dtype in ("float64", "float32"):
            fused, square = in_own_process(measure_rates, size, features, dtype, stopwatch)
            table.add(features, dtype, fused, square, fused / square)
    yield table
