"""Every public estimator, and generated data for it, for the sections that cover them all."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

import mercer

_EXPORTS = [getattr(mercer, name) for name in mercer.__all__]

# These variants reach code that the default arguments do not.
_VARIANTS: dict[str, Any] = {
    "SVC, linear": mercer.SVC(kernel="linear"),
    "SVC, probability": mercer.SVC(probability=True),
    "KernelRidge, rbf": mercer.KernelRidge(kernel="rbf"),
    "KernelRidge, cg": mercer.KernelRidge(kernel="rbf", solver="cg"),
    "KernelLogisticRegression, linear": mercer.KernelLogisticRegression(kernel="linear"),
    "KernelQuantileRegressor, three": mercer.KernelQuantileRegressor([0.1, 0.5, 0.9]),
    "KernelPCA, rbf": mercer.KernelPCA(kernel="rbf"),
    "KernelPCA, 5 of rbf": mercer.KernelPCA(5, kernel="rbf"),
    "GPRegressor, sparse": mercer.GPRegressor(n_inducing=50),
    "Nystroem, rpcholesky": mercer.Nystroem(landmarks="rpcholesky"),
}


def every_estimator() -> dict[str, Any]:
    """Return each class with its defaults, and the variants. Random ones get a seed."""
    models = {
        kind.__name__: kind()
        for kind in _EXPORTS
        if isinstance(kind, type) and issubclass(kind, BaseEstimator)
    }
    models = dict(sorted((models | _VARIANTS).items()))
    for model in models.values():
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
    return models


def with_threads(model: Any, n_jobs: int | None) -> Any:
    return model.set_params(n_jobs=n_jobs) if "n_jobs" in model.get_params() else model


class Size(NamedTuple):
    rows: int
    features: int = 5
    outputs: int = 2  # classes, or targets where the model takes several
    queries: int = 500


def takes_outputs(model: Any) -> bool:
    return bool(is_classifier(model) or model.__sklearn_tags__().target_tags.multi_output)


def generate(model: Any, size: Size) -> tuple[Any, Any, Any]:
    """Return training rows, targets that suit the model, and rows to predict."""
    random = np.random.default_rng(0)
    X = random.normal(size=(size.rows, size.features))
    signal = np.sin(X[:, :1]) + X[:, 1:2] + random.normal(0, 0.3, (size.rows, size.outputs))
    y: Any = signal if takes_outputs(model) else signal[:, 0]
    if is_classifier(model):
        y = signal[:, 0].argsort().argsort() * size.outputs // size.rows
    return X, y, random.normal(size=(size.queries, size.features))


def fit_and_use(model: Any, X: Any, y: Any, queries: Any) -> None:
    model.fit(X, y)
    if isinstance(model, mercer.GPRegressor):
        model.predict(queries, return_std=True)
    elif isinstance(model, mercer.KernelLearner):
        model.kernel_(queries, X[:100])
    else:
        (model.predict if hasattr(model, "predict") else model.transform)(queries)
