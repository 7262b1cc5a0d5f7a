"""Any fitted model as a preparation of its rows, a function and a link."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from mercer._engine.threads import thread_count
from mercer._estimators.base import RowEstimator
from mercer._estimators.expansion import Function
from mercer._estimators.links import Highest, Labels, Link, Targets
from mercer._support.arrays import Floats, MatrixLike, Rows
from mercer._tables.models import SignClassifier, TableClassifier, TableModel, TableRegressor

_SCALERS = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)


class Model(NamedTuple):
    """A model whose `predict(X)` is `link.predict(function(rows(X), threads))`, and so on.

    Two estimators add something of their own to that. `GPClassifier` tempers its function by the
    variance, and an Auto model looks up the rows that had copies in training.
    """

    steps: Sequence[Any]  # the fitted transformers before the estimator
    estimator: Any  # the innermost one, which holds the function
    function: Function
    link: Link  # It gives the answers of the outermost estimator, in its labels or units.

    @property
    def threads(self) -> int:
        return thread_count(self.estimator.n_jobs)

    def rows(self, X: MatrixLike) -> Rows:
        """Return the rows that the function reads, for an input of the whole model."""
        for step in self.steps:
            X = step.transform(X)
        return self.estimator._function_rows(X)

    def values(self, X: MatrixLike) -> Floats:
        return self.function(self.rows(X), self.threads)


def inner_estimator(model: Any) -> tuple[list[Any], Any] | None:
    """Return the transformers and the fitted estimator that a model wraps, if it wraps one."""
    if isinstance(model, FrozenEstimator):
        return [], model.estimator
    if isinstance(model, Pipeline):
        return [step for _, step in model.steps[:-1] if hasattr(step, "transform")], model[-1]
    if isinstance(model, TableModel):
        return [] if model.encoder is None else [model.encoder_], model.estimator_
    if isinstance(model, SignClassifier | TransformedTargetRegressor):
        return [], model.regressor_
    return ([], model.best_estimator_) if hasattr(model, "best_estimator_") else None


def model_of(model: Any) -> Model:
    """Take apart a fitted estimator, or a pipeline or a search that ends in one."""
    if not hasattr(model, "fit"):
        raise TypeError(f"The first argument must be a fitted model; got {model!r:.80}.")
    check_is_fitted(model)
    if (parts := inner_estimator(model)) is not None:
        inner = model_of(parts[1])
        return inner._replace(steps=[*parts[0], *inner.steps], link=_outer_link(model, inner.link))
    if not (isinstance(model, RowEstimator) and hasattr(model, "_link")):
        raise TypeError(
            f"{type(model).__name__} is not one of mercer's models that predict with a fitted "
            "function, such as an SVM, ridge regression, a Gaussian process or an Auto model."
        )
    fitted: Any = model
    return Model([], model, fitted._function(), fitted._link())


def _outer_link(model: Any, link: Link) -> Link:
    if isinstance(model, SignClassifier):
        return Highest(model.classes_)
    if isinstance(model, TableClassifier) and isinstance(link, Labels):
        return replace(link, classes=model.classes_[link.classes])
    if isinstance(model, TableRegressor) and isinstance(link, Targets):
        return _rescaled(link, model.unit_, model.offset_)
    if isinstance(model, TransformedTargetRegressor) and isinstance(link, Targets):
        scaler = model.transformer_
        if not (isinstance(scaler, _SCALERS) and scaler.n_features_in_ == 1):
            raise TypeError(
                f"The model's targets go through {scaler!r}, which is not a scaler of one target. "
                "Use its regressor_, which predicts the transformed targets."
            )
        # A large step keeps the digits of the scale beside a large offset.
        [offset], [far] = scaler.inverse_transform([[0.0], [2.0**100]])
        return _rescaled(link, (far - offset) / 2.0**100, offset)
    return link


def _rescaled(link: Targets, scale: float, offset: float) -> Targets:
    return replace(
        link,
        scale=scale * link.scale,
        offset=scale * link.offset + offset,
        floor=scale * link.floor + offset,
    )
