"""Score the SVM of one fold, with any of scikit-learn's scorers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import check_scoring

from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, take_rows
from mercer._support.warnings import warn


class FoldScorer:
    """A scorer of models on some rows of X and y. `failure` is the scorer's last error."""

    def __init__(
        self, machine: Any, scoring: Any, X: Rows, y: NDArray[Any], weights: Floats | None
    ) -> None:
        is_accuracy = is_classifier(machine) and scoring in (None, "accuracy")
        self._scorer: Any = _accuracy if is_accuracy else check_scoring(machine, scoring)
        self._X, self._y, self._weights = X, y, weights
        self.failure: ValueError | None = None

    def __call__(self, model: Any, training_weights: Floats, test: Indices) -> float:
        """Return the score, or NaN if the scorer refuses the model's predictions."""
        try:
            try:
                return self._score(model, test)
            except NotFittedError:  # the scorer needs probabilities, which cost folds of their own
                return self._score(self._calibrated(model, training_weights), test)
        except ValueError as error:
            self.failure = error
            return np.nan

    def _calibrated(self, model: Any, weights: Floats) -> Any:
        if isinstance(model.class_weight, str):
            model.class_weight = dict(zip(model.classes_, model.class_weight_, strict=True))
        return model.set_params(warm_start=True).fit(self._X, self._y, weights)

    def _score(self, model: Any, test: Indices) -> float:
        X, y = take_rows(self._X, test), self._y[test]
        if self._weights is not None:
            try:
                return float(self._scorer(model, X, y, sample_weight=self._weights[test]))
            except TypeError as error:
                if "sample_weight" not in str(error):
                    raise
                warn("The scorer takes no sample_weight, so it gets none.")
                self._weights = None
        return float(self._scorer(model, X, y))


def _accuracy(model: Any, X: MatrixLike, y: ArrayLike, sample_weight: Any = None) -> float:
    """Return the accuracy. scikit-learn's label checks take longer than a fold's prediction."""
    return float(np.average(model.predict(X) == y, weights=sample_weight))
