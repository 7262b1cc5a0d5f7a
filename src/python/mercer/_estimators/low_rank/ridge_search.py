"""Ridge on a feature map, with its alpha chosen by cross-validation."""

from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from mercer._arrays import Floats, MatrixLike
from mercer._base import all_or_nothing
from mercer._estimators import grids
from mercer._estimators.folds import Fold, weighted_folds
from mercer._estimators.low_rank.ridge import LowRankRegressor
from mercer._memory import require_room
from mercer._parameters import check_positive
from mercer._progress import Progress, part_of, progress_bar, unshown
from mercer._solvers.moments import LinearModel, Moments
from mercer._threads import limit_blas


class LowRankRidgeCV(LowRankRegressor):
    """`LowRankRidge` with the alpha of least cross-validated squared error.

    The map is fitted once, on all rows. If the test sets partition the rows, as in k-fold, one pass
    gives the sums of every fold, and those score every alpha.

    Parameters
    ----------
    alphas : the values to try; or a count, for that many from 1e-6 to 100.
    cv : a number of folds (5 by default), a scikit-learn splitter, or a list of splits.

    The other parameters are `LowRankRidge`'s.

    Attributes
    ----------
    alpha_, best_params_ : the choice.
    best_score_ : minus its mean squared error, averaged over the folds.
    mse_path_ : that error for each of `alphas_` and each fold.
    features_, coef_, intercept_ : of the model with that alpha, on all rows.
    """

    def __init__(
        self,
        features: Any = None,
        alphas: int | ArrayLike = 17,
        cv: Any = None,
        *,
        standardize: bool = False,
        fit_intercept: bool = True,
        verbose: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        self.features = features
        self.alphas = alphas
        self.cv = cv
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.verbose = verbose
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every alpha, and solve the best on all rows. `groups` goes to the splitter."""
        check = partial(check_positive, "alpha")
        self.alphas_ = np.array(grids.axis("alphas", self.alphas, lambda: (1e-6, 100), check))
        with limit_blas(self.n_jobs), progress_bar(type(self).__name__, self.verbose) as progress:
            design, targets, weights = self._start(X, y, sample_weight)
            folds = weighted_folds(
                check_cv(self.cv),
                design.X,
                targets[:, 0] if self._is_flat else targets,
                groups,
                weights,
            )
            shape = (len(folds) + 5, design.basis.width, design.basis.width)
            require_room(shape, 8, "The folds' sums", "Use fewer folds or features.")
            empty = design.empty_moments(targets.__getitem__, weights)

            def sums(of_rows: Floats, progress: Progress = unshown) -> Moments:
                return design.add_to(
                    empty.emptied(), targets.__getitem__, of_rows, progress=progress
                )

            def tested(fold: Fold) -> Floats:
                return np.bincount(fold.test, minlength=len(weights)) * weights

            edges = np.linspace(0, 0.9, len(folds) + 1)
            tests = [
                sums(tested(fold), part_of(progress, *edges[at : at + 2]))
                for at, fold in enumerate(folds)
            ]
            is_partition = np.array_equal(sum(map(tested, folds)), weights)
            total = reduce(Moments.plus, tests) if is_partition else sums(weights)
            errors = []
            for fold, test in zip(folds, tests, strict=True):
                is_rest = np.array_equal(fold.weights + tested(fold), weights)
                train = total.plus(test, -1) if is_rest else sums(fold.weights)
                errors.append(
                    [
                        test.mean_squared_errors(model).mean()
                        for model in self._solve(train, self.alphas_)
                    ]
                )
            self.mse_path_ = np.array(errors).T
            grids.warn_if_alphas_fall_short(self.alphas, self.alphas_, self.mse_path_.mean(axis=1))
            best = self.mse_path_.mean(axis=1).argmin()
            self.alpha_, self.best_score_ = (
                float(self.alphas_[best]),
                -float(self.mse_path_[best].mean()),
            )
            self.best_params_ = {"alpha": self.alpha_}
            [self._best] = self._solve(total, self.alphas_[[best]])
        return self

    def _solve(self, moments: Moments, alphas: Floats) -> list[LinearModel]:
        penalty, count = (
            self._penalty(moments, self.standardize),
            len(moments.origin) - moments.width,
        )
        return [
            moments.solve(np.full(count, alpha), penalty, intercept=self.fit_intercept)
            for alpha in alphas
        ]

    def _model(self) -> LinearModel:
        return self._best
