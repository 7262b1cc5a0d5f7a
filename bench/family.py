"""Measure the SVM searches, probabilities, the nu and one-class SVMs, and a sum of kernels."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import mercer
from bench.measure import Cost, Stopwatch, in_own_process
from bench.svm import LIBRARIES, machine
from bench.table import Table
from bench.versus import Versus
from bench.workloads import SVM_WORKLOADS, Split
from mercer.kernels import RBF, Kernel, Polynomial

CS, GAMMAS = 2.0 ** np.arange(-3, 8, 2), 2.0 ** np.arange(-9, 2, 2)
NU = 0.4  # a9a's smaller class allows up to 0.48


def run_search(library: str, data: Split, step: int, stopwatch: Stopwatch) -> tuple[Cost, str]:
    Cs, gammas = CS[::step], GAMMAS[::step]
    if library == "mercer":
        search = machine(library, "SVCCV", Cs=Cs, gammas=gammas)
    else:
        search = GridSearchCV(machine(library, "SVC"), {"C": Cs, "gamma": gammas}, n_jobs=2)
    warnings.filterwarnings("ignore", "The best point")
    _, cost = stopwatch(lambda: search.fit(data.X, data.y))
    best = ", ".join(f"{name}={value:g}" for name, value in search.best_params_.items())
    get_reusable_executor().shutdown()  # or this process would wait for its idle workers
    return cost, f"{search.best_score_:.4f} at {best}"


def compare_searches(stopwatch: Stopwatch, name: str = "magic", step: int = 1) -> Iterator[Table]:
    """Compare the searches on a grid that has every `step`-th value of each parameter."""
    data = SVM_WORKLOADS[name].load().head(5000)
    table = Versus(f"A 5-fold search on {name}", "best score:<36")
    case = f"{len(CS[::step])} C × {len(GAMMAS[::step])} γ, {len(data.y):,} rows"
    table.compare(case, run_search, {each: each for each in LIBRARIES}, data, step, stopwatch)
    yield table


def run_probabilities(
    library: str, name: str, probability: bool, data: Split, stopwatch: Stopwatch
) -> tuple[float, float]:
    warnings.simplefilter("ignore", FutureWarning)  # scikit-learn is retiring `probability`
    model = machine(library, "SVC", **SVM_WORKLOADS[name].options, probability=probability)
    _, cost = stopwatch(lambda: model.set_params(random_state=0).fit(data.X, data.y))
    loss = log_loss(data.y_test, model.predict_proba(data.X_test)) if probability else np.nan
    return cost.seconds, loss


def compare_probabilities(
    stopwatch: Stopwatch, workloads: Iterable[str] = ("magic", "ijcnn1", "shuttle", "letter")
) -> Iterator[Table]:
    table = Table(
        "probability=True",
        *("Workload:<12", "Fit s", "Time ÷ a plain fit's", "Log loss:.4f"),
        *("scikit-learn's s", "scikit-learn's log loss:.4f"),
    )
    for name in workloads:
        data = SVM_WORKLOADS[name].load()
        (plain, _), (seconds, loss), theirs = (
            in_own_process(run_probabilities, library, name, probability, data, stopwatch)
            for library, probability in [
                ("mercer", False),
                ("mercer", True),
                ("scikit-learn", True),
            ]
        )
        table.add(name, seconds, seconds / plain, loss, *theirs)
    yield table


def run_nu(
    library: str, kind: str, name: str, data: Split, stopwatch: Stopwatch
) -> tuple[float, Any]:
    model = machine(library, kind, nu=NU, gamma=SVM_WORKLOADS[name].gamma)
    _, cost = stopwatch(lambda: model.fit(data.X, data.y))
    return cost.seconds, getattr(model, "decision_function", model.predict)(data.X_test[:1000])


def compare_nu(
    stopwatch: Stopwatch, workloads: Iterable[str] = ("a9a", "magic")
) -> Iterator[Table]:
    table = Table(
        f"The nu and one-class SVMs (nu={NU}), with the largest difference in decision values",
        *("Workload:<12", "Model:<11", "Fit s", "× scikit-learn", "Difference:.1e"),
    )
    for name in workloads:
        data = SVM_WORKLOADS[name].load()
        for kind in ("NuSVC", "NuSVR", "OneClassSVM"):
            (ours, values), (theirs, expected) = (
                in_own_process(run_nu, library, kind, name, data, stopwatch)
                for library in ("mercer", "scikit-learn")
            )
            table.add(name, kind, ours, theirs / ours, np.abs(values - expected).max())
    yield table


def run_product(kernel: Kernel, X: Any, stopwatch: Stopwatch) -> Cost:
    return stopwatch(lambda: mercer.Gram(kernel, X) @ X[:, 0])[1]


def compare_sum(stopwatch: Stopwatch, name: str = "magic") -> Iterator[Table]:
    data, title = SVM_WORKLOADS[name].load(), "A sum of kernels in K·v, in nanoseconds an entry"
    table = Table(title, "Type:<", "RBF", "RBF + polynomial", "Ratio")
    kernels: Sequence[Kernel] = RBF(gamma=0.1), RBF(gamma=0.1) + Polynomial(gamma=0.1)
    for dtype in ("float64", "float32"):
        X = data.X.astype(dtype)
        alone, both = (
            in_own_process(run_product, kernel, X, stopwatch).seconds * 1e9 / len(X) ** 2
            for kernel in kernels
        )
        table.add(dtype, alone, both, both / alone)
    yield table
