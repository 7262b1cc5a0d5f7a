"""The estimators that choose an SVM's parameters by cross-validation."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.base import all_or_nothing
from mercer._estimators.fields import (
    INPUTS,
    NUMBER,
    TABLE,
    AnyOf,
    Count,
    Fields,
    Integers,
    Part,
    Rebuilt,
)
from mercer._estimators.search import grids
from mercer._estimators.search.folds import Splitting, without_test_rows
from mercer._estimators.svm.classifiers import SVC
from mercer._estimators.svm.cv.cross_validation import CrossValidation
from mercer._estimators.svm.cv.schedule import Schedule
from mercer._estimators.svm.cv.space import search_space
from mercer._estimators.svm.options import ClassifierOptions, SolverOptions
from mercer._estimators.svm.regressors import SVR
from mercer._support.arrays import Floats, MatrixLike, check_weights, is_frame
from mercer._support.progress import progress_bar
from mercer.kernels._gamma import Sample


@dataclass(kw_only=True, eq=False, repr=False)
class _Search(Splitting, SolverOptions):
    Cs: int | ArrayLike = 7
    gammas: int | ArrayLike = 7
    cv: Any = None
    scoring: Any = None
    fit_intercept: bool = True

    @all_or_nothing
    def fit(
        self,
        /,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Score the points of the grid, and fit the best on all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their square matrix if the kernel is "precomputed".
        y : array-like of shape (n_samples,)
            The labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row, in the fits and also in the scores.
        groups : array-like of shape (n_samples,), default=None
            The group of each row, for the splitter.
        **params : dict
            Further metadata that the splitter requests, with scikit-learn's metadata routing.

        Returns
        -------
        self : object
            The fitted search.
        """
        arguments = self._split_arguments(sample_weight, groups, params)
        rows, y = self._check_training(X, y)
        settings = self._settings(len(y))
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one name or one scorer; got {self.scoring!r}.")
        machine = self._machine()._with_input_of(self)
        data = machine._training_set(rows, y, sample_weight)
        self.scorer_ = check_scoring(machine, self.scoring)
        space = search_space(machine, data, self.Cs, self.gammas, getattr(self, "epsilons", None))

        table = X if is_frame(X) else rows  # splitters and scorers may ask for columns by name
        weights = check_weights(sample_weight, len(y))
        point_count = math.prod(len(axis.values) for axis in space.axes.values())
        folds = self._folds(table, y, weights, arguments, point_count)
        score_weights = None if sample_weight is None else weights
        if space.axes["C"].is_automatic and data.is_regression:
            # A regression error has no limit, so one far or heavy row could decide the choice.
            sample = Sample.weighted(rows, weights)
            far = grids.far_rows(space.kernel, sample, data.threads)
            folds = without_test_rows(folds, sample.rows[far], weights)
            score_weights = None if sample_weight is None else grids.scoring_weights(weights)

        cv = CrossValidation(machine, space, self.scoring, table, y, weights, score_weights, folds)
        with progress_bar(type(self).__name__, self.verbose) as progress:
            schedule = Schedule(cv, data, settings, progress)
            run = schedule.run if self.max_time is None else schedule.run_in_time
            best, self.best_estimator_ = run()
        self.cv_results_ = schedule.points.results(space.params)
        means = self.cv_results_["mean_test_score"]
        if not schedule.ran_out_of_time:
            schedule.report_problems()
        self.best_params_ = space.params(best)
        self.best_index_ = self.cv_results_["params"].index(self.best_params_)
        self.best_score_ = float(means[self.best_index_])
        self.n_splits_, self.n_iter_ = len(folds), self.best_estimator_.n_iter_
        return self

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the prediction of `best_estimator_` for each row of X."""
        return np.asarray(self._best().predict(X))

    @property
    def coef_(self) -> Any:
        """The weights of `best_estimator_`, for the linear kernel only."""
        return self._best().coef_

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _machine(self) -> Any:
        """Return an unfitted SVM with the parameters that it shares with the search."""
        machine = SVC() if is_classifier(self) else SVR()
        shared = machine.get_params(deep=False).keys() & self.get_params(deep=False).keys()
        return machine.set_params(**{name: getattr(self, name) for name in shared - {"verbose"}})


def _saved_fields(machine: type) -> Fields:
    return {
        **INPUTS,
        "best_estimator_": Part(machine),
        "best_params_": TABLE,
        "best_score_": NUMBER,
        "best_index_": Count(),
        "cv_results_": TABLE,
        "n_splits_": Count(),
        "n_iter_": AnyOf(Integers("pairs"), Count()),
        "scorer_": Rebuilt(lambda search: check_scoring(search._machine(), search.scoring)),
    }


@dataclass(kw_only=True, eq=False, repr=False)
class SVCCV(ClassifierMixin, ClassifierOptions, _Search):
    """An `SVC` whose C and gamma are chosen by cross-validation.

    `SVC` describes the shared parameters. This class takes every parameter of `SVC` except `C`,
    `gamma` and `warm_start`. The rules "scale", "median" and "balanced" are resolved once, on all
    rows.

    Parameters
    ----------
    Cs : int or array-like, default=7
        The values of C to try, or a count of values over a range that suits the data. The search
        goes past the edge of a range while that helps. At the edge of a list, it warns.
    gammas : int or array-like, default=7
        The values of gamma to try, or a count, as for `Cs`. A list may hold "scale" and "median".
        A kernel object keeps its own gamma unless this is a list. With a count and the kernel "rbf"
        or "laplacian", each point is also tried with a gamma for each column, if the columns'
        scales are very different. For `GlobalAlignment`, gamma stands for 1 / (2 · sigma²), and a
        count tunes sigma if that is "scale".
    cv : int, splitter or list of splits, default=None
        How to split the rows. None means 5 folds.
    scoring : str or callable, default=None
        The name of a score, or a scorer. None means accuracy.
    max_time : float, default=None
        The seconds for the search and the final fit. The search starts from the untuned model, and
        tries as many points as can converge in that time.

    Attributes
    ----------
    best_estimator_ : SVC
        The best model, fitted on all rows. It makes the predictions.
    best_params_ : dict
        Its arguments for `SVC`. With a gamma for each column, "kernel" takes the place of "gamma".
    best_score_ : float
        Its mean score over the folds.
    best_index_ : int
        Its place in `cv_results_`.
    cv_results_ : dict
        The scores of every point, as in `GridSearchCV` but without the times.
    n_splits_ : int
        The number of folds.
    scorer_ : callable
        The scorer.
    """

    _saved: ClassVar[Fields] = _saved_fields(SVC)
    _default_score = "accuracy"

    @property
    def classes_(self) -> NDArray[Any]:
        return np.asarray(self._best().classes_)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the decision values of `best_estimator_`."""
        return np.asarray(self._best().decision_function(X))

    @available_if(ClassifierOptions._has_probabilities)
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the probabilities of `best_estimator_`."""
        return np.asarray(self._best().predict_proba(X))

    @available_if(ClassifierOptions._has_probabilities)
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return np.asarray(self._best().predict_log_proba(X))


@dataclass(kw_only=True, eq=False, repr=False)
class SVRCV(RegressorMixin, _Search):
    """An `SVR` whose C, gamma and epsilon are chosen by cross-validation.

    `SVCCV` describes the attributes, and the parameters `Cs`, `gammas`, `cv`, `scoring` and
    `max_time`. Here the default score is R², and `best_estimator_` is an `SVR`.

    `SVC` describes the other shared parameters: `kernel`, `degree`, `coef0`, `fit_intercept`,
    `tol`, `max_iter`, `precision`, `shrinking`, `cache_size`, `verbose` and `n_jobs`.

    Parameters
    ----------
    epsilons : int or array-like, default=3
        The values of epsilon to try, or a count. The ranges of epsilon and C follow the targets'
        standard deviation.
    """

    epsilons: int | ArrayLike = 3

    _saved: ClassVar[Fields] = _saved_fields(SVR)
    _default_score = "r2"
