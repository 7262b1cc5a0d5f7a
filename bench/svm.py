"""Compare SVM fits and predictions with scikit-learn and sklearnex."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from statistics import geometric_mean

from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

from bench.measure import Cost, Stopwatch, in_own_process
from bench.table import Table
from bench.workloads import CACHE_MB, SVM_WORKLOADS, Split

MODULES = {"mercer": "mercer", "scikit-learn": "sklearn.svm", "sklearnex": "sklearnex.svm"}
LIBRARIES = [name for name, module in MODULES.items() if find_spec(module.partition(".")[0])]
OURS, SKLEARN = ("mercer", "float64"), ("scikit-learn", "float64")
PEERS = [SKLEARN]
if "sklearnex" in LIBRARIES:
    PEERS += [("sklearnex", "float64"), ("sklearnex", "float32")]


@dataclass(frozen=True)
class Run:
    fit: Cost
    predict: Cost
    score: float
    support: int


def run_case(library: str, name: str, data: Split, stopwatch: Stopwatch) -> Run:
    workload = SVM_WORKLOADS[name]
    machine = getattr(import_module(MODULES[library]), "SVR" if workload.regression else "SVC")
    model, fit = stopwatch(
        lambda: machine(C=workload.C, gamma=workload.gamma, cache_size=CACHE_MB).fit(data.X, data.y)
    )
    predicted, predict = stopwatch(lambda: model.predict(data.X_test))
    score = (r2_score if workload.regression else accuracy_score)(data.y_test, predicted)
    return Run(fit, predict, float(score), len(model.support_))


def ratios(runs: dict[tuple[str, str], Run]) -> dict[str, float | None]:
    """Return how many times faster mercer is. scikit-learn always computes in float64."""

    def predict(peer: tuple[str, str], dtype: str) -> float | None:
        ours = runs["mercer", dtype].predict.seconds
        return runs[peer].predict.seconds / ours if peer in runs else None

    fastest = min(run.fit.seconds for (library, _), run in runs.items() if library != "mercer")
    return {
        "fit: fastest peer": fastest / runs[OURS].fit.seconds,
        "fit: sklearn": runs[SKLEARN].fit.seconds / runs[OURS].fit.seconds,
        "predict: sklearnex 64": predict(("sklearnex", "float64"), "float64"),
        "predict: sklearnex 32": predict(("sklearnex", "float32"), "float32"),
        "predict: sklearn 64": predict(SKLEARN, "float64"),
        "predict: sklearn 32": predict(SKLEARN, "float32"),
    }


def megabytes(data: Split) -> float:
    X = data.X
    return float(X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 1e6


def compare_svms(names: Iterable[str], stopwatch: Stopwatch) -> Iterator[Table]:
    entrants = [OURS, ("mercer", "float32"), *PEERS]
    details = Table(
        f"SVMs (RBF kernel, cache_size={CACHE_MB})",
        {
            "workload": "<12",
            "library": "<12",
            "input": "<7",
            "fit s": ">8.3f",
            "predict s": ">9.4f",
            "fit MB": ">7.0f",
            "data MB": ">7.0f",
            "predict MB": ">10.0f",
            "test score": ">10.4f",
            "vectors": ">7",
        },
    )
    speedups = {}
    for name in names:
        data, runs = SVM_WORKLOADS[name].load(), {}
        for library, dtype in entrants:
            typed = data.astype(dtype)
            run = runs[library, dtype] = in_own_process(run_case, library, name, typed, stopwatch)
            times = run.fit.seconds, run.predict.seconds
            memory = run.fit.megabytes, megabytes(typed), run.predict.megabytes
            details.add(name, library, dtype, *times, *memory, run.score, run.support)
        speedups[name] = ratios(runs)
    yield details

    headings = next(iter(speedups.values()))
    summary = Table(
        "SVMs: how many times faster mercer is",
        {"workload": "<14"} | {heading: f">{len(heading)}.1f" for heading in headings},
    )
    for name, row in speedups.items():
        summary.add(name, *row.values())
    columns = [[ratio for row in speedups.values() if (ratio := row[key])] for key in headings]
    summary.add(
        "geometric mean", *(geometric_mean(column) if column else None for column in columns)
    )
    yield summary
