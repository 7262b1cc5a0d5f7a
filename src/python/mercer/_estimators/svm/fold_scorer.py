"""Scores a stage of a search as the fitted machine that it stands for, so that any scorer works."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError

from mercer._engine.dual import DualProblem, DualSolution
from mercer._estimators.search.folds import Fold
from mercer._estimators.svm.training import Matrix, Training
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, take_rows


def accuracy(model: Any, X: MatrixLike, y: ArrayLike, sample_weight: Floats | None = None) -> float:
    """scikit-learn's scorer spends longer checking the labels than a fold's prediction takes."""
    return float(np.average(model.predict(X) == y, weights=sample_weight))


def report_failure(failure: ValueError | None, scores: Floats) -> None:
    if failure is None:
        return
    if np.isnan(scores.mean(axis=-1)).all():
        raise failure
    warnings.warn(f"Some scores are NaN, because the scorer failed: {failure}", stacklevel=2)


class FoldScorer:
    def __init__(
        self,
        machine: Any,
        training: Training,
        problems: Sequence[DualProblem],
        scorer: Any,
        X: Rows,
        y: NDArray[Any],
        weights: Floats | None,
    ) -> None:
        self._machine, self._training, self._scorer = machine, training, scorer
        self._X, self._y, self._weights = X, y, weights
        self._cells = machine._cells(training, problems)
        self.failure: ValueError | None = None

    def __call__(
        self, point: dict[str, float], matrix: Matrix, fold: Fold, solutions: list[DualSolution]
    ) -> float:
        """NaN if the scorer refuses the model's predictions."""
        model = copy.copy(self._machine)
        vars(model).update(point)
        if not isinstance(model.kernel, str):
            model.kernel = matrix.kernel
        elif hasattr(matrix.kernel, "gamma"):
            model.gamma = matrix.kernel.gamma
        weights = fold.trained(self._training.weights)
        model._adopt(self._training, weights, matrix, self._cells, solutions)
        try:
            try:
                return self._score(model, fold.test)
            except NotFittedError:  # the scorer needs probabilities, which cost folds of their own
                return self._score(self._calibrated(model, weights), fold.test)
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
                warnings.warn("The scorer takes no sample_weight, so it gets none.", stacklevel=2)
                self._weights = None
        return float(self._scorer(model, X, y))
