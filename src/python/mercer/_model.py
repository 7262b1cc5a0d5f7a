"""Any fitted model as a preparation of its rows, a function and a link."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mercer._engine.threads import thread_count
from mercer._estimators.base import RowEstimator
from mercer._estimators.expansion import Function
from mercer._estimators.links import Highest, Labels, Link, Targets
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows
from mercer._tables.auto.base import AutoModel
from mercer._tables.models import SignClassifier, TableClassifier, TableModel, TableRegressor

SCALERS = (
    *(preprocessing.StandardScaler, preprocessing.RobustScaler),
    *(preprocessing.MinMaxScaler, preprocessing.MaxAbsScaler),
)


_METHODS = ("predict", "decision_function", "predict_proba", "predict_interval", "transform")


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


@dataclass(kw_only=True)
class TransformedTargets(Targets):
    """The targets of `inner`, after the transformer's `inverse_transform`."""

    inner: Targets
    transformer: Any

    def columns(self, values: Floats) -> Floats:
        targets = self.transformer.inverse_transform(self.inner.columns(values))
        return np.asarray(targets, np.float64).reshape(values.shape)


def require_fitted(model: Any) -> None:
    if not hasattr(model, "fit"):
        raise TypeError(f"The first argument must be a fitted model; got {model!r:.80}.")
    check_is_fitted(model)


def require_refitted(estimator: Any) -> None:
    if hasattr(estimator, "cv_results_") and not getattr(estimator, "refit", True):
        name = type(estimator).__name__
        raise ValueError(f"This {name} holds no fitted model. Fit it with refit=True.")


def foreign_method(estimator: object) -> str | None:
    """Return a method that comes from neither mercer nor scikit-learn, as in a user's subclass.

    The fitted attributes then do not say what the estimator computes.
    """
    for name in _METHODS:
        owner = next((each for each in type(estimator).__mro__ if name in vars(each)), None)
        if owner and owner.__module__.partition(".")[0] not in ("mercer", "sklearn"):
            return name
    return None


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


def steps_of(model: Any) -> list[Any]:
    """Return the transformers and the estimator without their wrappers, in the order of running."""
    if (parts := inner_estimator(model)) is not None:
        return [each for part in (*parts[0], parts[1]) for each in steps_of(part)]
    if model is None or isinstance(model, str):  # Such a step of a pipeline does nothing.
        return []
    return [model.encoder_, model] if isinstance(model, AutoModel) else [model]


def column_parts(transformer: ColumnTransformer) -> Iterator[tuple[str, Any, Indices]]:
    """Yield the name, the step and the columns' positions of each part that has an output.

    The positions have no axis if the step gets one column as a list of items, such as documents.
    """
    import pandas as pd

    names = getattr(transformer, "feature_names_in_", None)
    places = pd.Series(np.arange(transformer.n_features_in_), names)
    for name, step, chosen in transformer.transformers_:
        if (outputs := transformer.output_indices_[name]).start < outputs.stop:
            keys = [chosen.start, chosen.stop] if isinstance(chosen, slice) else np.ravel(chosen)
            by = places.loc if any(isinstance(key, str) for key in keys) else places.iloc
            is_list = not (isinstance(chosen, slice) or np.isscalar(chosen))
            yield name, step, np.asarray(by[keys if is_list else chosen])


def model_of(model: Any, *, any_targets: bool = False) -> Model:
    """Take apart a fitted estimator, or a pipeline or a search that ends in one.

    With `any_targets`, it also takes targets that went through more than a scaler of one target.
    """
    require_fitted(model)
    if (parts := inner_estimator(model)) is not None:
        inner = model_of(parts[1], any_targets=any_targets)
        link = _outer_link(model, inner.link)
        if isinstance(link, TransformedTargets) and not any_targets:
            raise TypeError(
                f"The model's targets go through {link.transformer!r}, which is not a scaler of "
                "one target. Use its regressor_, which predicts the transformed targets."
            )
        return inner._replace(steps=[*parts[0], *inner.steps], link=link)
    require_refitted(model)
    if not (isinstance(model, RowEstimator) and hasattr(model, "_link")):
        raise TypeError(
            f"{type(model).__name__} is not one of mercer's models that predict with a fitted "
            "function, such as an SVM, ridge regression, a Gaussian process or an Auto model."
        )
    if method := foreign_method(model):
        raise TypeError(
            f"{type(model).__name__} has its own {method}, so its fitted function may not give its "
            "answers. Use the class of mercer that it is derived from."
        )
    fitted: Any = model
    return Model([], model, fitted._function(), fitted._link())


def _outer_link(model: Any, link: Link) -> Link:
    if isinstance(model, SignClassifier):
        return Highest(model.classes_)
    if isinstance(model, TableClassifier) and isinstance(link, Labels):
        return replace(link, classes=model.classes_[link.classes])
    has_units = isinstance(model, TableRegressor | TransformedTargetRegressor)
    if not (has_units and isinstance(link, Targets)):
        return link
    is_flat, units = link.is_flat and not has_target_axis(model), target_units(model)
    if units is None or len(units[0]) > 1 or isinstance(link, TransformedTargets):
        return TransformedTargets(is_flat, inner=link, transformer=model.transformer_)
    [scale], [offset] = units
    return replace(
        link,
        is_flat=is_flat,
        scale=scale * link.scale,
        offset=scale * link.offset + offset,
        floor=scale * link.floor + offset,
    )


def has_target_axis(wrapper: Any) -> bool:
    """Return whether a wrapper makes a column of its regressor's flat predictions."""
    return getattr(wrapper, "_training_dim", 1) == 2


def target_units(wrapper: Any) -> tuple[Floats, Floats] | None:
    """Return the scales and offsets that turn a wrapped regressor's predictions into targets.

    The result is None if the targets went through a curve, such as a logarithm.
    """
    if isinstance(wrapper, TableRegressor):
        return np.array([wrapper.unit_]), np.array([wrapper.offset_])
    step = wrapper.transformer_
    if type(step) is preprocessing.FunctionTransformer and step.inverse_func is None:
        return np.ones(1), np.zeros(1)
    if type(step) not in SCALERS:
        return None
    far = 2.0**100  # A large step keeps the digits of the scale beside a large offset.
    offsets, ends = step.inverse_transform(np.outer([0, far], np.ones(step.n_features_in_)))
    return (ends - offsets) / far, offsets
