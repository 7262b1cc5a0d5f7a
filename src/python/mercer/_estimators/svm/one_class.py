"""The one-class SVM, which detects novel rows and outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.base import all_or_nothing
from mercer._estimators.links import Inliers
from mercer._estimators.svm.base import SupportVectorMachine
from mercer._solvers.dual import one_class
from mercer._support.arrays import Floats, Indices, MatrixLike, check_weights
from mercer._support.parameters import check_fraction


@dataclass(kw_only=True, eq=False, repr=False)
class OneClassSVM(OutlierMixin, SupportVectorMachine):
    """An outlier detector that learns a region holding most of the training rows.

    `SVC` describes the shared parameters: `kernel`, `degree`, `gamma`, `coef0`, `tol`, `max_iter`,
    `max_time`, `warm_start`, `precision`, `shrinking`, `cache_size`, `verbose` and `n_jobs`.
    Besides `offset_`, it has the attributes of `SVR`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this fraction of the training rows lie outside the region.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        The value of `score_samples` at the edge of the region.
    """

    nu: float = 0.5

    @property
    def offset_(self) -> Floats:
        return np.asarray(-self.intercept_)

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the region.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their square matrix if the kernel is "precomputed".
        y : None
            It is ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X = self._check_training(X)
        data = self._merged(X, check_weights(sample_weight, X.shape[0]))
        self._train(data, [one_class(data.bounds(1), check_fraction("nu", self.nu))])
        return self

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return a value for each row of X, which is negative for an outlier."""
        return np.asarray(self._predict(X))

    def score_samples(self, X: MatrixLike) -> Floats:
        """Return the decision function without its offset. A lower value is more unusual."""
        return np.asarray(self._predict(X, self._link().score_samples))

    def predict(self, X: MatrixLike) -> Indices:
        """Return 1 for each inlier, and −1 for each outlier."""
        return np.asarray(self._predict(X, self._link().predict))

    def _link(self) -> Inliers:
        check_is_fitted(self)
        return Inliers(self.offset_[0])
