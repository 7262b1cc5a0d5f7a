"""Compress the SVMs to a tenth of their centres, and race their batches against CatBoost's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import mercer
from bench.auto import catboost_model
from bench.measure import ONCE, Stopwatch
from bench.svm import machine
from bench.table import Table
from bench.workloads import SUITE, SVM_WORKLOADS, Split

# shuttle has few support vectors to begin with.
COMPRESSED = tuple(name for name in SUITE if name != "shuttle")


def compressed(name: str, data: Split) -> tuple[Any, Any, float]:
    """Return the SVM, its compressed form and the seconds for that. Neither sees a test row."""
    workload = SVM_WORKLOADS[name]
    svm = machine("mercer", workload.kind, **workload.options).fit(data.X, data.y)
    small, cost = ONCE(partial(mercer.compress, svm, data.X, n_centres=len(svm.support_) // 10))
    return svm, small, cost.seconds


def rate_and_score(model: Any, data: Split, stopwatch: Stopwatch) -> tuple[float, float]:
    """The rate is in thousands of test rows a second."""
    _, cost = stopwatch(partial(model.predict, data.X_test))
    return len(data.y_test) / cost.seconds / 1e3, model.score(data.X_test, data.y_test)


def measure_compression(
    stopwatch: Stopwatch, workloads: Iterable[str] = COMPRESSED
) -> Iterator[Table]:
    table = Table(
        "SVMs at a tenth of their centres",
        *("Workload:<11", "Centres", "Kept", "Seconds", "error_:.4f"),
        *("Score:.4f", "Score lost:.4f", "Rate before", "Rate after"),
    )
    for name in workloads:
        data = SVM_WORKLOADS[name].load()
        svm, small, seconds = compressed(name, data)
        (slow, before), (fast, after) = (rate_and_score(x, data, stopwatch) for x in (svm, small))
        sizes = len(svm.support_), small.n_centres_
        table.add(name, *sizes, seconds, small.error_, before, before - after, slow, fast)
    yield table


def compare_rates(
    stopwatch: Stopwatch, workloads: Iterable[str] = ("w7a", "ijcnn1", "magic")
) -> Iterator[Table]:
    columns = "Workload:<11", "Rate", "Predict × CatBoost", "Score:.4f", "CatBoost's score:.4f"
    table = Table("Compressed SVMs against CatBoost", *columns)
    for name in workloads:
        data = SVM_WORKLOADS[name].load()
        peer = catboost_model(not SVM_WORKLOADS[name].regression).fit(data.X, data.y)
        (rate, score), (its_rate, its_score) = (
            rate_and_score(model, data, stopwatch) for model in (compressed(name, data)[1], peer)
        )
        table.add(name, rate, rate / its_rate, score, its_score)
    yield table
