"""Support vector regression."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from mercer._arrays import Floats, MatrixLike, check_targets, check_weights, read_only
from mercer._base import KernelLike, all_or_nothing
from mercer._estimators.svm import SupportVectorMachine
from mercer._parameters import check_real
from mercer._solvers.dual import regression


class SVR(RegressorMixin, SupportVectorMachine):
    """Support vector regression: an error costs C for each unit by which it exceeds `epsilon`.

    The other parameters and the attributes are those of `SVC`, for a single problem.
    """

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        fit_intercept: bool = True,
        precision: str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.precision = precision
        self.max_time = max_time
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the targets y. A weight of k counts as k copies of the row."""
        epsilon = check_real("epsilon", self.epsilon, at_least=0)
        X, y = self._check_training(X, y)
        settings = self._settings(X.shape[0])
        targets, weights = check_targets(y), check_weights(sample_weight, X.shape[0])
        merged = self._merge(X, targets, weights)
        problem = regression(
            targets[merged.rows], self.C * merged.weights, epsilon, intercept=self.fit_intercept
        )
        solved = self._solve(X, merged, [problem], settings)
        [solution] = solved.solutions
        self.n_iter_ = solution.steps

        support, coef = merged.spread(solution.coef[None], self.C * weights)
        order = np.argsort(support)
        self.n_support_ = read_only(np.array([len(support)], np.int32))
        self._keep_model(X, support[order], coef[:, order], solved)
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """The fitted function at each row."""
        predictions: Floats = self._map_decisions(X, lambda values: values[:, 0])
        return predictions
