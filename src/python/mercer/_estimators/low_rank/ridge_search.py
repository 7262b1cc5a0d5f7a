"""Ridge on a feature map, with its alpha chosen by cross-validation."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine.gram import Gram
from mercer._engine.scales import feature_variance, outlying_rows, robust_deviation
from mercer._estimators.base import all_or_nothing
from mercer._estimators.features.fourier import RandomFourierFeatures, RBFSampler
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.fields import FLAG, NUMBER, TABLE, Fields, Figures
from mercer._estimators.low_rank.base import LINEAR, LowRankModel, unfrozen
from mercer._estimators.low_rank.ridge import LowRankRegressor
from mercer._estimators.search import grids
from mercer._estimators.search.adaptive_grid import search_axis
from mercer._estimators.search.folds import Fold, Splitting, without_test_rows
from mercer._solvers.regression.design_matrix import ORIGIN_ROWS, DesignMatrix
from mercer._solvers.regression.normal_equations import NormalEquations
from mercer._solvers.regression.statistics import SufficientStatistics
from mercer._support.arrays import Floats, Indices, MatrixLike
from mercer._support.memory import memory_budget, require_room
from mercer._support.parameters import check_integer
from mercer._support.progress import Progress, ignore_progress, part_of, progress_bar
from mercer._support.warnings import warn
from mercer.kernels._gamma import Sample

# A further alpha is tried if the last lowered the error by this share.
_LEAST_GAIN = 1e-3
# Errors come from sums. Below this share of the targets' variance, rounding would rank them.
_LEAST_ERROR = 1e-12
# The sums of up to this many folds are kept. The others are computed as they are needed.
_KEPT_SUMS = 10
_WORKING_SUMS = 5
# A fold's training sums are found by subtraction from the total only if at least this share of the
# weight remains.
_LEAST_REST = 1e-3
_RANDOM_FUNCTIONS = 4
_FOURIER_MAPS = (RandomFourierFeatures, RBFSampler)


class _FoldStatistics:
    """The sufficient statistics of all rows, and of each fold's training and test rows."""

    def __init__(
        self,
        design: DesignMatrix,
        targets: Floats,
        weights: Floats,
        folds: list[Fold],
        progress: Progress,
    ) -> None:
        self._design, self._targets, self._weights = design, targets, weights
        kept = min(len(folds), _room_for_sums(design.basis.width, targets.shape[1]))
        self._origins = design.origins(targets, weights)
        self._folds, self._tests = folds, []
        left = np.ones(len(weights))
        for at, fold in enumerate(folds[:kept]):
            share = part_of(progress, at / len(folds), (at + 1) / len(folds))
            self._tests.append(self._of(fold.tested(weights), share))
            np.subtract.at(left, fold.test, 1)
        if left.min() < 0:  # The test sets overlap.
            self.total = self._of(weights)
        else:
            rest = self._of(left * weights, part_of(progress, kept / len(folds), 1))
            self.total = sum(self._tests, rest)

    def of_fold(self, at: int) -> tuple[SufficientStatistics, SufficientStatistics]:
        """Return the statistics of the training rows, and of the test rows."""
        fold, weights = self._folds[at], self._weights
        test = self._tests[at] if at < len(self._tests) else self._of(fold.tested(weights))
        untested = np.setdiff1d(fold.absent, fold.test)
        is_rest = len(fold.repeated) == 0 and len(untested) + len(fold.test) == len(fold.absent)
        is_rest = is_rest and 2 * len(untested) < len(weights) - len(fold.absent)
        if not is_rest or fold.trained(weights).sum() < _LEAST_REST * self.total.weight:
            return self._of(fold.trained(weights)), test
        train = self.total - test
        if len(untested):
            train -= self._of(np.bincount(untested, None, len(weights)) * weights)
        return train, test

    def _of(self, weights: Floats, progress: Progress = ignore_progress) -> SufficientStatistics:
        return self._design.statistics(self._origins, self._targets, weights, progress)


@dataclass(eq=False, repr=False)
class LowRankRidgeCV(Splitting, LowRankRegressor):
    """`LowRankRidge` with the alpha of least cross-validated squared error.

    The map is fitted once, on all rows. If the test sets partition the rows, as in k-fold, one pass
    gives the sums of every fold, and those sums score every alpha.

    Parameters
    ----------
    features : transformer, default=None
        The feature map ψ. A clone of it is fitted, unless it is a `FrozenEstimator`. `None` means
        up to 1,000 uniform landmarks of an RBF kernel with gamma="scale".
    alphas : int or array-like, default=17
        The values to try, or how many. A count spans 1e-6 to 100 times roughly a row's weight times
        the variance of the features. That range grows if the data need it, and rows that lie far
        from all others are not tested.
    cv : int, splitter or list of splits, default=None
        The folds. `None` means 5.
    standardize : bool, default=False
        Whether to give each output of the map unit variance first.
    fit_intercept : bool, default=True
        Whether there is a constant term b. It is not penalised.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    alpha_ : float
        The chosen alpha. The model is solved with it on all rows.
    best_params_ : dict
        The choice, as parameters of `LowRankRidge`.
    best_score_ : float
        Minus the mean squared error at that alpha, averaged over the folds.
    alphas_ : ndarray of shape (n_alphas,)
        The alphas that were tried.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The mean squared error of each alpha on each fold.
    features_ : transformer
        The fitted map.
    coef_ : ndarray of shape (n_outputs,) or (n_targets, n_outputs)
        The weights θ of the outputs of `features_`, as they are before any standardising.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term b.
    """

    features: Any = None
    alphas: int | ArrayLike = 17
    cv: Any = None
    _: KW_ONLY
    standardize: bool = False
    fit_intercept: bool = True
    verbose: bool | int = False
    n_jobs: int | None = None

    _default_score = "neg_mean_squared_error"
    _saved: ClassVar[Fields] = {
        **LowRankModel._saved,
        "is_flat": FLAG,
        "best": LINEAR.at("_linear"),
        "best_params_": TABLE,
        "best_score_": NUMBER,
        "alpha_": NUMBER,
        "alphas_": Figures("alphas"),
        "mse_path_": Figures("alphas", "folds"),
    }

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
        """Score the alphas, and solve with the best on all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.
        groups : array-like of shape (n_samples,), default=None
            The group of each row, for the splitter.
        **params : dict
            Metadata that is routed to the splitter.

        Returns
        -------
        self
        """
        arguments = self._split_arguments(sample_weight, groups, params)
        design, targets, weights = self._start(X, y, sample_weight)
        with progress_bar(type(self).__name__, self.verbose) as progress:
            sample = Sample.weighted(design.X, weights)
            penalty = None if self.standardize else self._basis.penalty(design.threads)
            features = unfrozen(self.features_)
            kernel = getattr(features, "_kernel", None)
            is_bounded = isinstance(features, _FOURIER_MAPS) or grids.is_bounded(kernel)
            share = 1 if is_bounded else grids.weakest_share(kernel, sample)
            unit = partial(_alpha_unit, design, sample, penalty)
            axis = grids.alpha_axis(self.alphas, sample.weights, unit, share)
            labels = targets[:, 0] if self._is_flat else targets
            folds = self._folds(design.X, labels, weights, arguments, len(axis.values))
            if axis.is_automatic and not is_bounded:
                folds = without_test_rows(folds, _distant_rows(design, sample), weights)
            sums = _FoldStatistics(design, targets, weights, folds, part_of(progress, 0, 0.8))
            errors: dict[float, Floats] = {}
            few = sample.rows[:: sample.size // ORIGIN_ROWS + 1]
            some = targets[few, :: targets.shape[1] // ORIGIN_ROWS + 1]
            least_error = _LEAST_ERROR * np.mean(robust_deviation(some, weights[few]) ** 2)

            def equations(statistics: SufficientStatistics, alphas: ArrayLike) -> NormalEquations:
                own = self._penalty(statistics, True) if penalty is None else penalty
                return NormalEquations(
                    statistics, np.array(alphas), own, design.threads, intercept=self.fit_intercept
                )

            def fold_errors(at: int, alphas: list[float]) -> list[float]:
                progress(0.8 + 0.2 * at / (len(folds) + 1))
                train, test = sums.of_fold(at)
                return [
                    test.mean_squared_errors(model, design.threads).mean() if model else np.inf
                    for model in equations(train, alphas).path()
                ]

            def errors_at(alphas: list[float]) -> Floats:
                table = np.transpose([fold_errors(at, alphas) for at in range(len(folds))])
                errors.update(zip(alphas, table, strict=True))
                return np.asarray(table.mean(axis=1, keepdims=True).clip(least_error))

            search_axis(axis, errors_at, _LEAST_GAIN)
            self._choose(axis, errors)
            self._linear = equations(sums.total, [self.alpha_] * targets.shape[1]).solve()
        return self

    def _unfitted_map(self, row_count: int) -> Any:
        features = super()._unfitted_map(row_count)
        if isinstance(features, Nystroem) and isinstance(features.landmarks, str):
            count = check_integer("n_components", features.n_components, at_least=1)
            _room_for_sums(min(count, row_count), 1)  # Refuse before the slow fit.
        return features

    def _choose(self, axis: grids.Axis, errors: dict[float, Floats]) -> None:
        """Set the results. An error is inf where rounding made the system singular."""
        alphas = axis.in_order(x for x, folds in errors.items() if np.isfinite(folds).all())
        self.alphas_, self.mse_path_ = np.array(alphas), np.array([errors[x] for x in alphas])
        is_scored = [np.isfinite(folds).all() for folds in self.mse_path_]
        if not any(is_scored):
            raise ValueError("The features' system is singular at every alpha. Raise alphas.")
        if lost := is_scored.count(False):
            warn(f"The features' system is singular at {lost} of the alphas, which are left out.")
        means = np.where(is_scored, self.mse_path_.mean(axis=1), np.inf)
        self.alpha_, self.best_score_ = alphas[means.argmin()], -float(means.min())
        self.best_params_ = {"alpha": self.alpha_}


def _room_for_sums(width: int, targets: int) -> int:
    """Return how many folds can keep their sums, or refuse if there is no room to work at all."""
    shape = (_WORKING_SUMS, width, width + targets)
    require_room(shape, 8, "The folds' sums", "Use fewer features or targets.")
    spare = memory_budget(None) / (8 * width * (width + targets)) - _WORKING_SUMS
    return int(np.clip(spare, 0, _KEPT_SUMS))


def _alpha_unit(design: DesignMatrix, sample: Sample, penalty: Floats | None) -> float:
    """Return roughly a row's weight times the features' variance, as the penalty measures it."""
    variance = 1.0
    if penalty is not None and penalty.ndim == 2:  # the kernel matrix of the landmarks
        variance = feature_variance(Gram.of_array(penalty, 1))
    elif penalty is not None:
        features = design.rows(sample.rows[:: sample.size // ORIGIN_ROWS + 1])
        variance = (robust_deviation(features) ** 2 / penalty).sum()
    return grids.power_of_ten(grids.weight_levels(sample.weights)[0] * (variance or 1))


def _distant_rows(design: DesignMatrix, sample: Sample) -> Indices:
    """Return the rows whose features lie far from all others, found by random projections."""
    coef = np.random.default_rng(0).normal(size=(design.basis.width, _RANDOM_FUNCTIONS))
    squares = np.zeros(sample.size)
    for values in design.times(coef).T:
        squares += (values[sample.rows] - np.median(values[sample.rows])) ** 2
    return sample.rows[outlying_rows(squares)]
