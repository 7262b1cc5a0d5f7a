"""Support vector regression."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from mercer._engine.dual import DualProblem
from mercer._estimators.base import all_or_nothing
from mercer._estimators.links import Targets
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._estimators.svm.training_set import TrainingSet
from mercer._solvers.dual import nu_regression, regression
from mercer._support.arrays import Floats, MatrixLike, Rows, check_targets, check_weights
from mercer._support.parameters import check_flag, check_fraction, check_positive, check_real


class Regressor(RegressorMixin, SupportVectorMachine):
    """What `SVR` and `NuSVR` share. They differ only in their `_problems`."""

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the regressor.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their square matrix if the kernel is "precomputed".
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X, y = self._check_training(X, y)
        return self._fit(self._training_set(X, y, sample_weight))

    def predict(self, X: MatrixLike) -> Floats:
        """Return the value of the fitted function at each row of X."""
        return np.asarray(self._predict(X))

    def _link(self) -> Targets:
        return Targets()

    def _training_set(self, X: Rows, y: Any, sample_weight: ArrayLike | None) -> TrainingSet:
        return self._merged(X, check_weights(sample_weight, len(y)), targets=check_targets(y))

    def _fit(self, data: TrainingSet) -> Self:
        self._train(data, self._problems(data))
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class SVR(Regressor):
    """Support vector regression.

    `SVC` describes the shared parameters: `kernel`, `degree`, `gamma`, `coef0`, `tol`, `max_iter`,
    `max_time`, `warm_start`, `precision`, `shrinking`, `cache_size`, `verbose` and `n_jobs`.

    `SVC` also describes the attributes. Their shapes are those for two classes, except that
    `n_support_` has one entry and `n_iter_` is an integer. There is no `classes_`, `class_weight_`,
    `probA_` or `probB_`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each unit by which an error exceeds `epsilon`; `inf` allows no such error.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    fit_intercept : bool, default=True
        Whether to fit a bias.
    """

    C: float = 1.0
    epsilon: float = 0.1
    fit_intercept: bool = True

    _UNBOUNDED_MESSAGE = (
        "C=inf asks for a function within epsilon of every target, but this kernel has none, or "
        "only one too wild to find. Use a finite C, or a larger epsilon."
    )

    def _problems(self, data: TrainingSet) -> list[DualProblem]:
        epsilon = check_real("epsilon", self.epsilon, at_least=0)
        intercept = check_flag("fit_intercept", self.fit_intercept)
        bounds = data.bounds(self._cost())
        return [regression(data.merged_targets, bounds, epsilon, intercept=intercept)]


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVR(Regressor):
    """Support vector regression that finds its own `epsilon`.

    `SVC` describes the shared parameters: `kernel`, `degree`, `gamma`, `coef0`, `tol`, `max_iter`,
    `max_time`, `warm_start`, `precision`, `shrinking`, `cache_size`, `verbose` and `n_jobs`. The
    attributes are those of `SVR`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this fraction of the rows have an error above epsilon, and at least this fraction
        are support vectors.
    C : float, default=1.0
        The cost of each unit by which an error exceeds epsilon. It must be finite.
    """

    nu: float = 0.5
    C: float = 1.0

    def _problems(self, data: TrainingSet) -> list[DualProblem]:
        bounds = data.bounds(check_positive("C", self.C))
        return [nu_regression(data.merged_targets, bounds, check_fraction("nu", self.nu))]
