"""Ridge on a feature map."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from mercer._estimators import fields
from mercer._estimators.base import all_or_nothing, check_further_targets
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.links import Targets
from mercer._estimators.low_rank.base import DEFAULT_LANDMARKS, LINEAR, LowRankModel
from mercer._estimators.low_rank.bases import LandmarkBasis
from mercer._solvers.regression.design_matrix import DesignMatrix
from mercer._solvers.regression.feature_cg import StalledError, is_faster_than_sums, solve_by_cg
from mercer._solvers.regression.normal_equations import NormalEquations
from mercer._solvers.regression.outliers import LinearModel
from mercer._solvers.regression.statistics import SufficientStatistics
from mercer._support.arrays import (
    LAZY_FORMAT,
    Floats,
    MatrixLike,
    Rows,
    check_targets,
    check_weights,
)
from mercer._support.derived import Derived
from mercer._support.parameters import (
    check_alphas,
    check_choice,
    check_flag,
    check_integer,
    check_positive,
)
from mercer._support.pickling import Placeholder
from mercer._support.progress import Progress, progress_bar
from mercer._support.warnings import warn

SOLVERS = ("auto", "cholesky", "cg")


class _RidgeState(NamedTuple):
    """Everything that the model depends on. It is kept so that `partial_fit` can add rows."""

    statistics: SufficientStatistics
    alphas: Floats
    intercept: bool
    standardize: bool


class LowRankRegressor(MultiOutputMixin, RegressorMixin, LowRankModel):
    """What `LowRankRidge` and its search share."""

    standardize: bool

    def predict(self, X: MatrixLike) -> Floats:
        """Return the fitted function at each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The new rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, in float64.
        """
        values = self._values(X)
        return self._link().predict(values)

    def _link(self) -> Targets:
        return Targets(self._is_flat)

    def _check_examples(self, X: MatrixLike, y: ArrayLike) -> tuple[Rows, Floats]:
        X, y = self._check_training(X, y, form=LAZY_FORMAT, multi_output=True)
        return X, check_targets(y)

    def _start(
        self, given: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[DesignMatrix, Floats, Floats]:
        """Check the data and fit the map. Return the design matrix, targets and weights."""
        check_flag("fit_intercept", self.fit_intercept)
        standardize = check_flag("standardize", self.standardize)
        X, y = self._check_examples(given, y)
        weights, self._is_flat = check_weights(sample_weight, len(y)), y.ndim == 1
        design = self._fit_map(given, X, y, weights, as_mapped=standardize)
        return design, y.reshape(len(y), -1), weights

    def _penalty(self, statistics: SufficientStatistics, standardize: bool) -> Floats:
        # Dividing a feature by its deviation multiplies the penalty on it by its variance.
        if standardize:
            return statistics.variances(share_rounding=self._basis.shares_rounding)
        return self._basis.penalty(self._threads())


def _with_constant(sizes: fields.Sizes) -> int:
    return sizes["width"] + 1


def _outlier_width(sizes: fields.Sizes) -> int:
    return sizes["width"] + sizes["targets"] + 1


_STATISTICS = fields.Record(
    SufficientStatistics,
    {
        "feature_origin": fields.Reals("width"),
        "target_origin": fields.Reals("targets"),
        "limit": fields.NUMBER.at("outlier_size"),
        "sums": fields.Figures(_with_constant, _with_constant),
        "cross": fields.Figures(_with_constant, "targets"),
        "squares": fields.Figures("targets"),
        "far": fields.Reals("outliers", _outlier_width).at("outliers"),
    },
)


_SUMS = fields.Record(
    _RidgeState,
    {
        "alphas": fields.Reals("targets"),
        "moments": _STATISTICS.at("statistics"),
        "intercept": fields.FLAG,
        "standardize": fields.FLAG,
    },
)


class _Solution(fields.Remembered, fields.Sometimes):
    """The model that was solved from the statistics. A fit by conjugate gradients has none."""


@dataclass(eq=False, repr=False)
class LowRankRidge(LowRankRegressor):
    """Ridge regression on a feature map ψ.

    It minimises Σ wᵢ(yᵢ − ψ(xᵢ)·θ − b)² + alpha · ‖θ‖². It reads the rows a block at a time and
    keeps only sums, so X may be a memory map that is larger than memory.

    Parameters
    ----------
    features : transformer, default=None
        The feature map ψ. A clone of it is fitted, unless it is a `FrozenEstimator`. `None` means
        up to 1,000 uniform landmarks of an RBF kernel with gamma="scale".
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty.
    standardize : bool, default=False
        Whether to give each output of the map unit variance first.
    fit_intercept : bool, default=True
        Whether there is a constant term b. It is not penalised.
    solver : {"auto", "cholesky", "cg"}, default="auto"
        "cholesky" solves from the sums. "cg" iterates over the rows instead, and falls back on the
        sums if it stalls. "auto" chooses "cg" for many thousands of landmarks.
    tol : float, default=1e-8
        The relative residual at which "cg" stops.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    features_ : transformer
        The fitted map.
    coef_ : ndarray of shape (n_outputs,) or (n_targets, n_outputs)
        The weights θ of the outputs of `features_`, as they are before any standardising.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term b.
    solver_ : str
        The solver that was used.
    """

    features: Any = None
    _: KW_ONLY
    alpha: ArrayLike = 1.0
    standardize: bool = False
    fit_intercept: bool = True
    solver: str = "auto"
    tol: float = 1e-8
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[fields.Fields] = {
        **LowRankModel._saved,
        "is_flat": fields.FLAG,
        "solver_": fields.TEXT,
        "state": fields.OneOf(model=LINEAR, sums=_SUMS),
        "solved": _Solution(LINEAR),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the map, and then one target or several.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        tol = check_positive("tol", self.tol)
        design, targets, weights = self._start(X, y, sample_weight)
        with progress_bar(type(self).__name__, self.verbose) as progress:
            if self._wants_cg(design):
                alphas = check_alphas(self.alpha, targets.shape[1])
                solve = partial(solve_by_cg, intercept=self.fit_intercept, tol=tol)
                with suppress(StalledError):  # The sums take longer, but no more memory.
                    model = solve(design, targets, weights, alphas, progress)
                    self._state: LinearModel | _RidgeState = model
                    self.solver_ = "cg"
                    return self
            self._add(None, design, targets, weights, progress)
            self._model()
        return self

    @all_or_nothing
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows. The result is the model of one `fit` on all rows so far, with the same map.

        The first call fits the map, unless it is frozen. The model is solved when it is next used.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        solver = check_choice("solver", self.solver, SOLVERS)
        check_positive("tol", self.tol)
        statistics = None
        if not hasattr(self, "features_"):
            self._require_landmarks(X, sample_weight)
            if solver == "cg":
                message = 'solver="cg" has no effect on partial_fit, which solves from sums.'
                warn(message)
            rows = self._start(X, y, sample_weight)
        elif isinstance(state := self._state, LinearModel):
            raise ValueError(
                'This model was fitted by conjugate gradients, which solver="auto" chooses for '
                "many landmarks. It keeps no sums to add rows to, and is unchanged. Fit it again "
                'on the earlier rows with solver="cholesky", and then call partial_fit.'
            )
        elif check_flag("standardize", self.standardize) != state.standardize:
            raise ValueError("standardize cannot change between calls of partial_fit.")
        else:
            statistics, rows = state.statistics, self._next_rows(X, y, sample_weight, state)
        # A stream would leave a line for each batch.
        with progress_bar(type(self).__name__, self.verbose, leave=False) as progress:
            self._add(statistics, *rows, progress)
        return self

    def _require_landmarks(self, X: MatrixLike, sample_weight: ArrayLike | None) -> None:
        """Check that the first chunk has enough rows to draw the landmarks from."""
        count = self._check_training(X, form=LAZY_FORMAT).shape[0]
        count = np.count_nonzero(check_weights(sample_weight, count))
        remedy = "Start with a larger chunk, or pass a fitted map in a FrozenEstimator."
        features = self.features
        if features is None and count < DEFAULT_LANDMARKS:
            warn(f"The first chunk allows only {count} landmarks. {remedy}")
        draws = isinstance(features, Nystroem) and isinstance(features.landmarks, str)
        if draws and count < check_integer("n_components", features.n_components, at_least=1):
            raise ValueError(
                f"The first chunk has {count:,} rows, fewer than the {features.n_components:,} "
                f"landmarks. {remedy}"
            )

    def _next_rows(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, state: _RidgeState
    ) -> tuple[DesignMatrix, Floats, Floats]:
        rows = self._function_rows(X)
        targets = check_further_targets(y, rows.shape[0], len(state.alphas))
        weights = check_weights(sample_weight, len(targets), may_be_zero=True)
        return DesignMatrix(self._basis, rows, self._threads()), targets, weights

    def _wants_cg(self, design: DesignMatrix) -> bool:
        solver = check_choice("solver", self.solver, SOLVERS)
        if solver == "cg" and self.standardize:
            raise ValueError('standardize needs the sums, and so solver="cholesky".')
        if solver != "auto" or self.standardize or not isinstance(design.basis, LandmarkBasis):
            return solver == "cg"
        # A fused product runs at about two thirds of a matrix product's rate.
        cost = 1.5 * design.basis.entry_cost(design.X, design.threads)
        return is_faster_than_sums(design.X.shape[0], design.basis.width, cost)

    def _add(
        self,
        earlier: SufficientStatistics | None,
        design: DesignMatrix,
        targets: Floats,
        weights: Floats,
        progress: Progress,
    ) -> None:
        """Add the rows to a copy of the earlier statistics, so that a failure changes nothing."""
        alphas = check_alphas(self.alpha, targets.shape[1])
        statistics = deepcopy(earlier) or SufficientStatistics(design.origins(targets, weights))
        self._set_statistics(design.add_to(statistics, targets, weights, progress), alphas)

    def _set_statistics(self, statistics: SufficientStatistics, alphas: Floats) -> None:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        self._state = _RidgeState(statistics, alphas, intercept, self.standardize)
        self.solver_ = "cholesky"
        self._solved: Derived[LinearModel] = Derived()

    def _model(self) -> LinearModel:
        if isinstance(self._state, LinearModel):
            return self._state
        statistics, alphas, intercept, standardize = self._state

        def solve() -> LinearModel:
            penalty, threads = self._penalty(statistics, standardize), self._threads()
            return NormalEquations(
                statistics, alphas, penalty, threads, intercept=intercept
            ).solve()

        return self._solved.get((), solve)


class _Unsolved(Placeholder):
    """The pickles of format 1 name this class. `io/_migrations.py` converts it."""
