"""Compress the SVMs to a tenth of their centres, and race their batches against CatBoost's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import joblib

import mercer
from bench.measure import Stopwatch
from bench.table import Table
from bench.workloads import CACHE_MB, SVM_WORKLOADS, Split


def _catboost(data: Split, is_regression: bool) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if is_regression else CatBoostClassifier
    quiet = {"verbose": False, "allow_writing_files": False}
    return kind(thread_count=joblib.cpu_count(), **quiet).fit(data.X, data.y)


def measure_compression(names: Iterable[str], stopwatch: Stopwatch, races: bool) -> Iterator[Table]:
    """Compression sees only the training rows. A rate is in thousands of test rows a second."""
    columns = {"workload": "<11", "centres": ">7,d", "kept": ">5,d", "fit s": ">5.2f"}
    columns |= {"compress s": ">10.1f", "error_": ">6.4f", "score": ">6.4f", "lost": ">7.4f"}
    columns |= {"rate before": ">11,.0f", "rate after": ">10,.0f"}
    columns |= {"CatBoost's rate": ">15,.0f", "its score": ">9.4f"} if races else {}
    table = Table("SVMs at a tenth of their centres" + ", against CatBoost" * races, columns)
    for name in names:
        workload = SVM_WORKLOADS[name]
        data, kind = workload.load(), mercer.SVR if workload.regression else mercer.SVC
        svm = kind(C=workload.C, gamma=workload.gamma, cache_size=CACHE_MB)
        fit = Stopwatch(0)(partial(svm.fit, data.X, data.y))[1]
        count = len(svm.support_)
        small, cost = Stopwatch(0)(partial(mercer.compress, svm, data.X, n_centres=count // 10))
        models = [svm, small, *([_catboost(data, workload.regression)] if races else [])]
        before, after, *peer = (each.score(data.X_test, data.y_test) for each in models)
        seconds = (stopwatch(partial(each.predict, data.X_test))[1].seconds for each in models)
        rates = [len(data.y_test) / each / 1e3 for each in seconds]
        sizes = count, small.n_centres_
        times = fit.seconds, cost.seconds
        table.add(name, *sizes, *times, small.error_, before, before - after, *rates, *peer)
    yield table
