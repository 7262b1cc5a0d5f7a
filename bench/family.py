"""Measure the SVM searches, probabilities, the nu and one-class SVMs, and a sum of kernels."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import mercer
from bench.measure import Cost, Stopwatch, in_own_process
from bench.svm import LIBRARIES, MODULES
from bench.table import Table
from bench.workloads import CACHE_MB, SVM_WORKLOADS, Split
from mercer.kernels import RBF, Kernel, Polynomial

CS, GAMMAS = 2.0 ** np.arange(-3, 8, 2), 2.0 ** np.arange(-9, 2, 2)
NU = 0.4  # a9a's smaller class allows up to 0.48


def machine(library: str, name: str, **arguments: Any) -> Any:
    warnings.simplefilter("ignore", FutureWarning)  # scikit-learn is retiring `probability`
    return getattr(import_module(MODULES[library]), name)(cache_size=CACHE_MB, **arguments)


def run_search(
    library: str, data: Split, step: int, stopwatch: Stopwatch
) -> tuple[float, float, float, str]:
    Cs, gammas = CS[::step], GAMMAS[::step]
    if library == "mercer":
        search = machine(library, "SVCCV", Cs=Cs, gammas=gammas)
    else:
        search = GridSearchCV(machine(library, "SVC"), {"C": Cs, "gamma": gammas}, n_jobs=2)
    warnings.filterwarnings("ignore", "The best point")
    _, cost = stopwatch(lambda: search.fit(data.X, data.y))
    best = ", ".join(f"{name}={value:g}" for name, value in search.best_params_.items())
    get_reusable_executor().shutdown()  # or this process would wait for its idle workers
    return cost.seconds, search.best_score_, search.score(data.X_test, data.y_test), best


def compare_searches(data: Split, step: int, stopwatch: Stopwatch) -> Iterator[Table]:
    """Compare the searches on a grid that has every `step`-th value of each parameter."""
    table = Table(
        f"A 5-fold search of {len(CS[::step])} C × {len(GAMMAS[::step])} γ on {len(data.y)} rows",
        {
            "library": "<12",
            "seconds": ">8.2f",
            "time / mercer's": ">15.1f",
            "best score": ">10.4f",
            "test score": ">10.4f",
            "best point": "<24",
        },
    )
    ours = 0.0
    for library in LIBRARIES:
        seconds, *results = in_own_process(run_search, library, data, step, stopwatch)
        ours = ours or seconds
        table.add(library, seconds, seconds / ours, *results)
    yield table


def run_probabilities(
    library: str, name: str, probability: bool, data: Split, stopwatch: Stopwatch
) -> tuple[float, float]:
    workload = SVM_WORKLOADS[name]
    model = machine(library, "SVC", C=workload.C, gamma=workload.gamma, probability=probability)
    _, cost = stopwatch(lambda: model.set_params(random_state=0).fit(data.X, data.y))
    loss = log_loss(data.y_test, model.predict_proba(data.X_test)) if probability else np.nan
    return cost.seconds, loss


def compare_probabilities(names: Iterable[str], stopwatch: Stopwatch) -> Iterator[Table]:
    table = Table(
        "probability=True",
        {
            "workload": "<12",
            "fit s": ">7.3f",
            "time / plain fit's": ">18.2f",
            "log loss": ">8.5f",
            "sklearn fit s": ">13.2f",
            "sklearn log loss": ">16.5f",
        },
    )
    for name in names:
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


def compare_nu(names: Iterable[str], stopwatch: Stopwatch) -> Iterator[Table]:
    table = Table(
        f"The nu and one-class machines (nu={NU}; difference: the largest, of decision values)",
        {
            "workload": "<12",
            "machine": "<11",
            "fit s": ">7.3f",
            "sklearn fit s": ">13.2f",
            "time / mercer's": ">15.1f",
            "difference": ">10.1e",
        },
    )
    for name in names:
        data = SVM_WORKLOADS[name].load()
        for kind in ("NuSVC", "NuSVR", "OneClassSVM"):
            (ours, values), (theirs, expected) = (
                in_own_process(run_nu, library, kind, name, data, stopwatch)
                for library in ("mercer", "scikit-learn")
            )
            table.add(name, kind, ours, theirs, theirs / ours, np.abs(values - expected).max())
    yield table


def run_product(kernel: Kernel, X: Any, stopwatch: Stopwatch) -> Cost:
    return stopwatch(lambda: mercer.Gram(kernel, X) @ X[:, 0])[1]


def compare_sum(data: Split, stopwatch: Stopwatch) -> Iterator[Table]:
    table = Table(
        "A sum of kernels, in K·v (nanoseconds an entry)",
        {"dtype": "<7", "RBF": ">6.2f", "RBF + polynomial": ">16.2f", "ratio": ">5.2f"},
    )
    kernels: Sequence[Kernel] = RBF(gamma=0.1), RBF(gamma=0.1) + Polynomial(gamma=0.1)
    for dtype in ("float64", "float32"):
        X = data.X.astype(dtype)
        alone, both = (
            in_own_process(run_product, kernel, X, stopwatch).seconds * 1e9 / len(X) ** 2
            for kernel in kernels
        )
        table.add(dtype, alone, both, both / alone)
    yield table
