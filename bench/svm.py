"""Compare SVM fits and predictions with scikit-learn and sklearnex."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import geometric_mean
from typing import Any

from sklearn.metrics import accuracy_score, r2_score

from bench.measure import Cost, Stopwatch, in_own_process
from bench.table import Table
from bench.workloads import CACHE_MB, SUITE, SVM_WORKLOADS, Split

MODULES = {"mercer": "mercer", "scikit-learn": "sklearn.svm", "sklearnex": "sklearnex.svm"}
LIBRARIES = [name for name, module in MODULES.items() if find_spec(module.partition(".")[0])]
OURS, SKLEARN = ("mercer", "float64"), ("scikit-learn", "float64")
SKLEARNEX = [("sklearnex", "float64"), ("sklearnex", "float32")]
PEERS = [peer for peer in (SKLEARN, *SKLEARNEX) if peer[0] in LIBRARIES]
RATIOS = (
    "Fit × fastest peer",
    "Fit × scikit-learn",
    "Predict × sklearnex",
    "Predict × sklearnex in float32",
    "Predict × scikit-learn",
)
MEAN = "Geometric mean"


@dataclass(frozen=True)
class Run:
    fit: Cost
    predict: Cost
    score: float
    support: int


def machine(library: str, kind: str, **options: Any) -> Any:
    return getattr(import_module(MODULES[library]), kind)(**{"cache_size": CACHE_MB} | options)


def run_case(library: str, name: str, data: Split, stopwatch: Stopwatch) -> Run:
    workload = SVM_WORKLOADS[name]
    new = partial(machine, library, workload.kind, **workload.options)
    new()  # This imports the library.
    model, fit = stopwatch(lambda: new().fit(data.X, data.y))
    predicted, predict = stopwatch(lambda: model.predict(data.X_test))
    score = (r2_score if workload.regression else accuracy_score)(data.y_test, predicted)
    return Run(fit, predict, float(score), len(model.support_))


def ratios(runs: dict[tuple[str, str], Run]) -> list[float | None]:
    """Return the values of `RATIOS`. A prediction is compared with mercer's on the same dtype."""
    ours = runs[OURS].fit.seconds
    fits = [min(runs[peer].fit.seconds for peer in PEERS) / ours, runs[SKLEARN].fit.seconds / ours]
    return fits + [
        runs[peer].predict.seconds / runs["mercer", peer[1]].predict.seconds
        if peer in runs
        else None
        for peer in (*SKLEARNEX, SKLEARN)
    ]


def compare_svms(stopwatch: Stopwatch, workloads: Iterable[str] = SUITE) -> Iterator[Table]:
    details = Table(
        f"SVMs (RBF kernel, cache_size={CACHE_MB})",
        *("Workload:<12", "Library:<12", "Input:<7", "Fit s", "Predict s"),
        *("Fit MB:,.0f", "Predict MB:,.0f", "Test score:.4f", "Support vectors"),
    )
    rows = []
    for name in workloads:
        data, runs = SVM_WORKLOADS[name].load(), {}
        for library, dtype in OURS, ("mercer", "float32"), *PEERS:
            typed = data.astype(dtype)
            run = runs[library, dtype] = in_own_process(run_case, library, name, typed, stopwatch)
            times = run.fit.seconds, run.predict.seconds
            memory = run.fit.megabytes, run.predict.megabytes
            details.add(name, library, dtype, *times, *memory, run.score, run.support)
        fit, shape = runs[OURS].fit, "{:,} × {:,}".format(*data.X.shape)
        costs = fit.seconds, fit.megabytes, runs[OURS].predict.seconds
        rows.append((name, shape, *costs, *ratios(runs)))
    yield details

    summary = Table(
        "SVMs: how many times faster mercer is",
        *("Workload:<14", "Rows × features:<", "Fit s", "Fit MB:,.0f", "Predict s", *RATIOS),
    )
    for row in rows:
        summary.add(*row)
    if len(rows) > 1:
        columns = ([row[heading] for row in summary.rows] for heading in RATIOS)
        means = [geometric_mean(column) if all(column) else None for column in columns]
        summary.add(MEAN, None, None, None, None, *means)
    yield summary
