"""Models that join an encoder and an estimator, and predict the target as the file writes it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OutlierMixin,
    RegressorMixin,
    clone,
    is_classifier,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from mercer._estimators.classes import (
    AgainstRest,
    ClassWeight,
    find_classes,
    signs_against_rest,
)
from mercer._estimators.summary import Facts, Summarised, fit_facts
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, as_dense, check_targets
from mercer._support.memory import require_room
from mercer._support.pickling import Versioned
from mercer._tables.auto.base import AutoModel
from mercer._tables.levels import find_levels, level_values, places
from mercer._tables.scaling import dense_scaling
from mercer._tables.table_encoder import TableEncoder


@dataclass(eq=False, repr=False)
class TableModel(Versioned, Summarised):
    """If `encoder` is None, the estimator takes the raw table, and `encoder_` is its own."""

    encoder: Any
    estimator: Any

    @property
    def n_features_in_(self) -> int:
        return int(self.encoder_.n_features_in_)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return np.asarray(self.encoder_.feature_names_in_)

    @property
    def n_centres_(self) -> int:
        """Only a model that `compress` made has this and `error_`."""
        return int(self.estimator_.n_centres_)

    @property
    def error_(self) -> float:
        return float(self.estimator_.error_)

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Fit clones of the encoder and the estimator: `encoder_` and `estimator_`."""
        return self._fit(X, y, clone(self.estimator).fit)

    def _fit(self, X: MatrixLike, y: Any, train: Callable[[Rows, Any], Any]) -> Self:
        targets = self._learn_targets(y)
        if self.encoder is None:
            self.estimator_ = train(X, targets)
            self.encoder_ = self.estimator_.encoder_
            return self
        self.encoder_ = clone(self.encoder)
        if isinstance(self.encoder_, TableEncoder):
            self.encoder_.target_type = "classes" if is_classifier(self) else "numbers"
        self.estimator_ = train(self._as_taken(self.encoder_.fit_transform(X, targets)), targets)
        return self

    def _input_facts(self) -> Facts:
        layout, facts = getattr(self.encoder_, "_layout", None), {}
        if layout and not isinstance(self, TableOutlierDetector):
            facts["target"] = f"column {layout.target!r}"
        reader = self.estimator_ if isinstance(self.estimator_, AutoModel) else self.encoder_
        return facts | reader._input_facts()

    def _fit_facts(self, unit: float) -> Facts:
        return fit_facts(self.estimator_, unit * getattr(self, "unit_", 1))

    def _learn_targets(self, y: Any) -> Any:
        """Learn how to encode the target, and return the values that the estimator must predict."""
        return None

    def _apply(self, method: str, X: MatrixLike, *arguments: Any) -> NDArray[Any]:
        check_is_fitted(self, "estimator_")
        rows = X if self.encoder is None else self._as_taken(self.encoder_.transform(X))
        return np.asarray(getattr(self.estimator_, method)(rows, *arguments))

    def _as_taken(self, rows: Rows) -> Rows:
        if not isinstance(self.estimator, AutoModel):
            return rows
        require_room(rows.shape, 8, "The dense rows", "Use fewer rows at a time.")
        return as_dense(rows)


def _estimator_has(method: str) -> Callable[[TableModel], bool]:
    """A compressed `estimator_` may have other methods than the one that was fitted."""
    return lambda model: hasattr(getattr(model, "estimator_", model.estimator), method)


class TableClassifier(ClassifierMixin, TableModel):
    """`labels_` are the `classes_` as they were typed. `estimator_` predicts their positions."""

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        codes = self._apply("predict", X)
        return np.asarray(self.classes_[codes])

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: MatrixLike) -> Floats:
        return self._apply("decision_function", X)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: MatrixLike) -> Floats:
        return self._apply("predict_proba", X)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: Any = None) -> float:
        """Return the accuracy. A label may be as it was typed, or as pandas reads it."""
        predicted, actual = self._apply("predict", X), self._codes(y)
        check_consistent_length(predicted, actual)
        return float(np.average(predicted == actual, weights=sample_weight))

    def _codes(self, y: ArrayLike) -> Indices:
        return places(self.labels_, column_or_1d(np.asarray(y, dtype=object)))

    def _learn_targets(self, y: Any) -> Indices:
        self.labels_ = find_levels(y)
        self.classes_ = level_values(self.labels_)
        if ((codes := self._codes(y)) < 0).any():
            raise ValueError(f"The label at position {(codes < 0).argmax()} is missing.")
        return codes


@dataclass(eq=False, repr=False)
class TableRegressor(RegressorMixin, TableModel):
    """`estimator_` predicts (y − `offset_`) / `unit_`, which is y itself unless `standardize`."""

    standardize: bool = True

    def predict(self, X: MatrixLike) -> Floats:
        return self._in_units(self._apply("predict", X))

    @available_if(_estimator_has("predict_interval"))
    def predict_interval(self, X: MatrixLike, level: float = 0.9) -> Floats:
        return self._in_units(self._apply("predict_interval", X, level))

    def _in_units(self, standardised: Floats) -> Floats:
        return np.asarray(standardised * self.unit_ + self.offset_)

    def _learn_targets(self, y: Any) -> Floats:
        targets = column_or_1d(check_targets(y))
        scale = "standard" if self.standardize else "none"
        [offset], [factor] = dense_scaling(targets[:, None], scale)
        self.offset_, self.unit_ = float(offset), float(1 / (factor or 1))
        return np.asarray((targets - self.offset_) / self.unit_)


class TableOutlierDetector(OutlierMixin, TableModel):
    def predict(self, X: MatrixLike) -> Indices:
        """Return 1 for an inlier, and −1 for an outlier."""
        return self._apply("predict", X)

    def decision_function(self, X: MatrixLike) -> Floats:
        return self._apply("decision_function", X)

    def score_samples(self, X: MatrixLike) -> Floats:
        return self._apply("score_samples", X)


@dataclass(eq=False, repr=False)
class SignClassifier(AgainstRest, Versioned, BaseEstimator):
    """A classifier that fits a regressor to targets of ±1, for each class against the rest."""

    regressor: Any
    class_weight: ClassWeight = None

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        self.classes_, factors, labels, _ = find_classes(np.asarray(y), None, self.class_weight)
        signs = signs_against_rest(labels, len(factors))
        self.regressor_ = clone(self.regressor).fit(X, signs, factors[labels])
        if hasattr(self.regressor_, "n_features_in_"):  # strings have none
            self.n_features_in_ = self.regressor_.n_features_in_
        return self

    def _values(self, X: MatrixLike) -> Floats:
        return np.asarray(self.regressor_.predict(X))
