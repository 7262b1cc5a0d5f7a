"""Measure the speed on hard problems, with a small cache, on one thread, and for one query."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bench.measure import Stopwatch, in_own_process
from bench.race import Problem, Race, machine_of, run_fit
from bench.table import Table
from bench.workloads import CACHE_MB, SVM_WORKLOADS, generate_classes
from mercer import Gram
from mercer.kernels import RBF

TURNS = 5


def problem_of(name: str, **options: Any) -> Problem:
    workload = SVM_WORKLOADS[name]
    return Problem(workload.regression, {"C": workload.C, "gamma": workload.gamma} | options)


def compare_hard(names: Iterable[str], stopwatch: Stopwatch) -> Iterator[Table]:
    table = Table(f"Hard SVM fits (cache_size={CACHE_MB})", {"workload": "<12"} | Race.COLUMNS)
    with Race(stopwatch, patience=30) as race:
        for name in names:
            table.add(name, *race.run(problem_of(name), SVM_WORKLOADS[name].load()))
    yield table


def compare_resources(names: Iterable[str], stopwatch: Stopwatch) -> Iterator[Table]:
    table = Table(
        f"SVM fits with less (otherwise cache_size={CACHE_MB} and every core)",
        {"workload": "<12", "fit s": ">7.3f", "cache_size=200 s": ">16.3f", "slower by": ">9.2f"}
        | {"one thread s": ">12.3f", "threads gain": ">12.2f"},
    )
    for name in names:
        data = SVM_WORKLOADS[name].load()
        problems = [problem_of(name), problem_of(name, cache_size=200), problem_of(name, n_jobs=1)]
        usual, small, alone = (
            in_own_process(run_fit, "mercer", problem, data, stopwatch).seconds
            for problem in problems
        )
        table.add(name, usual, small, small / usual, alone, alone / usual)
    yield table


def time_one_row(centres: int, features: int, calls: int) -> list[float]:
    """The libraries take turns. With so small a C, every training row is a support vector."""
    data = generate_classes(2 * centres, features, 2)
    rows = np.concatenate([np.flatnonzero(data.y == k)[: centres // 2] for k in (0, 1)])
    timers = []
    for library in ("mercer", "scikit-learn"):
        model = machine_of(library, Problem(False, {"C": 1e-3})).fit(data.X[rows], data.y[rows])
        assert len(model.support_) == centres
        names = {"model": model, "row": data.X_test[:1]}
        timers.append(timeit.Timer("model.predict(row)", globals=names))
    turns = [[timer.timeit(calls) / calls for timer in timers] for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def compare_latency(shapes: Iterable[tuple[int, int]], calls: int) -> Iterator[Table]:
    table = Table(
        "Predicting one row",
        {"support vectors": ">15,", "features": ">8"}
        | {"µs": ">7.0f", "scikit-learn µs": ">15.0f", "ratio": ">6.1f"},
    )
    for centres, features in shapes:
        ours, theirs = in_own_process(time_one_row, centres, features, calls)
        table.add(centres, features, 1e6 * ours, 1e6 * theirs, theirs / ours)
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


def compare_rates(size: int, widths: Iterable[int], stopwatch: Stopwatch) -> Iterator[Table]:
    table = Table(
        f"Fused K·v on {size:,} rows, beside a square matrix product of order {size // 2:,}",
        {
            "features": ">8",
            "type": "<7",
            "GFLOP/s": ">7.0f",
            "product's": ">9.0f",
            "share": ">5.0%",
        },
    )
    for features in widths:
        for dtype in ("float64", "float32"):
            fused, square = in_own_process(measure_rates, size, features, dtype, stopwatch)
            table.add(features, dtype, fused, square, fused / square)
    yield table
