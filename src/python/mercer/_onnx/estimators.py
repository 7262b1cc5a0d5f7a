"""The outputs of each kind of model."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.gp.latent import LatentClassifier
from mercer._estimators.gp.prediction import FittedProcess
from mercer._estimators.kernel_learner import KernelLearner
from mercer._estimators.kmeans import KernelKMeans
from mercer._estimators.links import Highest, Softmax, Targets
from mercer._estimators.neighbors import KernelNeighborsClassifier, KernelNeighborsRegressor
from mercer._model import has_target_axis, inner_estimator, target_units
from mercer._onnx import auto, neighbors
from mercer._onnx.columns import Table, as_matrix
from mercer._onnx.functions import function_values
from mercer._onnx.graph import ExportError, Tensor
from mercer._onnx.links import DEFAULT_LEVEL, LINKS, Answers, flattened
from mercer._onnx.posteriors import class_probabilities, noise_of, posterior_variances
from mercer._onnx.rules import rule_for
from mercer._onnx.steps import cluster_distances, finite_rows, transform
from mercer._tables.auto.models import AutoClassifier, AutoRegressor
from mercer._tables.models import SignClassifier, TableClassifier, TableRegressor


def answers_of(model: Any, table: Table, level: float | None) -> Answers:
    if isinstance(model, str) or model is None:  # A pipeline may end in "passthrough".
        return _transformed(model, table, level)
    check_is_fitted(model)
    if (parts := inner_estimator(model)) is not None:
        for step in parts[0]:
            table = transform(step, table)
        return _as_given_by(model, answers_of(parts[1], table, level))
    default = _function_and_link if hasattr(model, "_link") else _transformed
    return rule_for({object: default, **ESTIMATORS}, model)(model, table, level)


def _linked(link: object, values: Tensor, level: float | None) -> Answers:
    return rule_for(LINKS, link)(link, values, level)


def _function_and_link(model: Any, table: Table, level: float | None) -> Answers:
    return _linked(model._link(), function_values(model._function(), finite_rows(table)), level)


def _transformed(step: Any, table: Table, level: float | None) -> Answers:
    features = as_matrix(transform(step, table))
    return Answers({"features": lambda: features})


def _as_given_by(wrapper: Any, inner: Answers) -> Answers:
    """Return an estimator's answers in the labels or the units of the model that holds it.

    `model_of` puts these into the link, but not every estimator here has one.
    """
    if isinstance(wrapper, SignClassifier):
        values = inner.outputs["prediction"]()
        columns = values.unsqueeze(1) if len(values.shape) == 1 else values
        return _linked(Highest(wrapper.classes_), columns, None)
    if isinstance(wrapper, TableClassifier):
        return inner._replace(classes=wrapper.classes_[inner.classes])
    if not isinstance(wrapper, TableRegressor | TransformedTargetRegressor):
        return inner
    if (units := target_units(wrapper)) is None:
        raise ExportError(
            "The model cannot be exported, because its targets go through "
            f"{wrapper.transformer_!r}, which is not a scaler. Export its regressor_."
        )

    def converted(name: str) -> Tensor:
        values = inner.outputs[name]()
        if len(values.shape) == 1 and has_target_axis(wrapper):
            values = values.unsqueeze(1)
        scales, offsets = (each[:, None] if len(values.shape) == 3 else each for each in units)
        return values * scales + offsets

    names = [name for name in ("prediction", "interval") if name in inner.outputs]
    return Answers({name: partial(converted, name) for name in names})


def _process_means(model: FittedProcess, X: Tensor) -> Tensor:
    """`predict` scales the sums. To scale each coefficient would round them differently."""
    if model._posterior.coef is None:
        return function_values(model._function(), X)
    return function_values(model._standardised_mean(), X) * model._scale + model._offset


def _process(model: FittedProcess, table: Table, level: float | None) -> Answers:
    X, is_flat = finite_rows(table), model._is_flat
    means = _process_means(model, X)
    variances = cache(lambda: posterior_variances(model, X))

    def deviations(noise: float) -> Tensor:
        return (variances() + noise).sqrt() * model._scale

    def interval() -> Tensor:
        radii = ndtri((1 - (level or DEFAULT_LEVEL)) / 2) * np.array([1, -1])
        ends = means.unsqueeze(2) + deviations(noise_of(model)).unsqueeze(2) * radii
        return flattened(ends, is_flat)

    return Answers(
        {
            "prediction": lambda: flattened(means, is_flat),
            "std": lambda: flattened(deviations(0), is_flat),
            "interval": interval,
        }
    )


def _latent(model: LatentClassifier, table: Table, level: float | None) -> Answers:
    X = finite_rows(table)
    means = function_values(model._function(), X)
    chances = cache(lambda: class_probabilities(model, means, X))
    by_mean = _linked(model._link(), means, level).outputs["label"]
    label = by_mean if means.width == 1 else lambda: chances().argmax()
    return Answers({"label": label, "probabilities": chances}, model.classes_)


def _clusters(model: KernelKMeans, table: Table, level: float | None) -> Answers:
    X = finite_rows(table)
    values = function_values(model._expansion(), X)
    distances = partial(cluster_distances, model, X, values)
    return Answers({"label": (-values).argmax, "distances": distances})


def _linear(model: Ridge | LogisticRegression, table: Table, level: float | None) -> Answers:
    values = finite_rows(table).dots(np.atleast_2d(model.coef_)) + model.intercept_
    if isinstance(model, Ridge):
        return _linked(Targets(model.coef_.ndim == 1), values, level)
    is_ovr = getattr(model, "multi_class", "") == "ovr" or model.solver == "liblinear"
    if is_ovr and values.width > 1:
        raise ExportError("A one-against-rest LogisticRegression cannot be exported.")
    return _linked(Softmax(model.classes_), values, level)


# Any other model is its function and its link, or else a transformer.
ESTIMATORS: dict[type, Callable[[Any, Table, float | None], Answers] | str] = {
    AutoClassifier: auto.classify,
    AutoRegressor: auto.regress,
    FittedProcess: _process,
    KernelKMeans: _clusters,
    KernelLearner: "it predicts nothing. Export a model that was fitted with its kernel_.",
    KernelNeighborsClassifier: lambda model, table, _: neighbors.classify(
        model, finite_rows(table)
    ),
    KernelNeighborsRegressor: lambda model, table, _: neighbors.regress(model, finite_rows(table)),
    LatentClassifier: _latent,
    LogisticRegression: _linear,
    Ridge: _linear,
}
