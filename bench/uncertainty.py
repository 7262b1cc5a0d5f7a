"""Measure the classifiers that give probabilities, and the quantile model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import gaussian_process
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit

import mercer
from bench.measure import Stopwatch, in_own_process
from bench.table import Table
from bench.workloads import SVM_WORKLOADS, Split

COSTS = (1, 10, 100, 1000)
QUANTILES = (0.1, 0.5, 0.9)


def fit(model: Any, data: Split, stopwatch: Stopwatch) -> tuple[float, float | None, Any]:
    """Return the fit's time and memory, and the probabilities or predictions of the test rows."""
    _, cost = stopwatch(lambda: model.fit(data.X, data.y))
    answers = getattr(model, "predict_proba", model.predict)(data.X_test)
    return cost.seconds, cost.megabytes, answers


def validated(model: Any, data: Split) -> Any:
    """Return the model with the C whose log loss is least on a fifth of the training rows."""
    split = StratifiedShuffleSplit(1, test_size=0.2, random_state=0)
    search = GridSearchCV(model, {"C": COSTS}, scoring="neg_log_loss", cv=split, refit=False)
    return model.set_params(**search.fit(data.X, data.y).best_params_)


def compare_logistic(stopwatch: Stopwatch, name: str = "magic") -> Iterator[Table]:
    """Every model has the SVM suite's gamma. Ridge has the same penalty, alpha = 1 / C."""
    workload = SVM_WORKLOADS[name]
    data, gamma = workload.load(), workload.gamma
    columns = "Model:<26", "C", "Fit s", "Fit MB:,.0f", "Time ÷ ridge's", "Log loss:.4f"
    table = Table(f"Log loss on {name}", *columns)
    landmarks = mercer.Nystroem(gamma=gamma, n_components=1000, random_state=0)
    for kind in (
        mercer.KernelLogisticRegression(gamma=gamma),
        mercer.LowRankLogisticRegression(landmarks),
        mercer.SVC(gamma=gamma, probability=True, random_state=0),
    ):
        model = validated(kind, data)
        ridge = mercer.KernelRidge(1 / model.C, kernel="rbf", gamma=gamma)
        ridge_seconds = in_own_process(fit, ridge, data, stopwatch)[0]
        seconds, megabytes, chances = in_own_process(fit, model, data, stopwatch)
        loss = log_loss(data.y_test, chances)
        table.add(type(model).__name__, model.C, seconds, megabytes, seconds / ridge_seconds, loss)
    yield table


def compare_process_classifiers(
    stopwatch: Stopwatch, name: str = "magic", rows: int = 2000
) -> Iterator[Table]:
    """The first two learn an amplitude and one length scale, from the same start."""
    whole = SVM_WORKLOADS[name].load()
    columns = "Model:<23", "Rows", "Fit s", "Fit MB:,.0f", "Log loss:.4f"
    table = Table(f"Gaussian process classifiers on {name}", *columns)
    kernel, part = 1.0 * gaussian_process.kernels.RBF(1.0), whole.head(rows)
    for label, model, data in (
        ("scikit-learn, one scale", gaussian_process.GaussianProcessClassifier(kernel), part),
        ("mercer, one scale", mercer.GPClassifier(kernel), part),
        ("mercer, default", mercer.GPClassifier(random_state=0), part),
        ("mercer, default", mercer.GPClassifier(random_state=0), whole),
    ):
        seconds, megabytes, chances = in_own_process(fit, model, data, stopwatch)
        table.add(label, len(data.y), seconds, megabytes, log_loss(data.y_test, chances))
    yield table


def measure_quantiles(stopwatch: Stopwatch, name: str = "california") -> Iterator[Table]:
    workload = SVM_WORKLOADS[name]
    data = workload.load()
    shares = (f"Below {each}:.1%" for each in QUANTILES)
    table = Table(f"Quantiles on {name}", "C", "Fit s", "Fit MB:,.0f", "Pinball loss:.4f", *shares)
    for C in (1, workload.C):
        model = mercer.KernelQuantileRegressor(QUANTILES, C, gamma=workload.gamma)
        seconds, megabytes, values = in_own_process(fit, model, data, stopwatch)
        pairs = zip(values.T, QUANTILES, strict=True)
        loss = np.mean([mean_pinball_loss(data.y_test, f, alpha=each) for f, each in pairs])
        table.add(C, seconds, megabytes, loss, *np.mean(data.y_test[:, None] <= values, axis=0))
    yield table
