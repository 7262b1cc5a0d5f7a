"""Novelty detection."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from mercer._engine.dual import DualProblem, DualSolution
from mercer._estimators.base import all_or_nothing
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.training import Training
from mercer._solvers.dual import one_class
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, check_weights
from mercer._support.parameters import check_fraction


@dataclass(kw_only=True, eq=False, repr=False)
class OneClassSVM(OutlierMixin, SupportVectorMachine):
    """Learns a region that holds all but at most a share `nu` of the training rows.

    The other parameters and the attributes are those of `SVC`, for a single problem. `offset_` is
    the score at the region's edge.
    """

    nu: float = 0.5

    @property
    def offset_(self) -> Floats:
        offset: Floats = -self.intercept_
        return offset

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the rows of X. A weight of k counts as k copies of the row."""
        return self._fit(self._check_training(X), y, sample_weight)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Negative for an outlier."""
        return self._decisions(X)

    def score_samples(self, X: MatrixLike) -> Floats:
        """The decision function without its offset: lower is more unusual."""
        scores: Floats = self._decisions(X) + self.offset_
        return scores

    def predict(self, X: MatrixLike) -> Indices:
        """1 for an inlier, and −1 for an outlier."""
        return np.where(self._decisions(X) < 0, -1, 1)

    def _prepare(self, X: Rows, y: Any, sample_weight: ArrayLike | None) -> Training:
        return self._unlabelled(X, np.zeros(X.shape[0]), check_weights(sample_weight, X.shape[0]))

    def _problems(self, training: Training) -> list[DualProblem]:
        return [one_class(training.bounds(1), check_fraction("nu", self.nu))]

    def _intercept(self, solution: DualSolution) -> float:
        # Rows on the edge are inliers. They stay so only if the offset is just below all of them.
        lowest = solution.lowest_rise
        below = lowest - self.tol * solution.gap_unit / 5 - 1e-12 * abs(lowest)
        return -below if below < -solution.intercept else solution.intercept
