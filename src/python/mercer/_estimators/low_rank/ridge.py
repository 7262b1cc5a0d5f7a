"""Ridge on a feature map."""

import warnings
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from mercer._engine.threads import limit_blas
from mercer._estimators.base import all_or_nothing
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.fields import (
    FLAG,
    NUMBER,
    TEXT,
    Fields,
    Figures,
    OneOf,
    Reals,
    Record,
    Remembered,
    Sizes,
    Sometimes,
)
from mercer._estimators.low_rank.base import DEFAULT_LANDMARKS, LINEAR, LowRankModel
from mercer._estimators.low_rank.bases import LandmarkBasis
from mercer._solvers.regression.design_matrix import DesignMatrix
from mercer._solvers.regression.feature_cg import StalledError, is_faster_than_sums, solve_by_cg
from mercer._solvers.regression.statistics import LinearModel, SufficientStatistics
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
from mercer._support.progress import Progress, progress_bar

SOLVERS = ("auto", "cholesky", "cg")


class _RidgeProblem(NamedTuple):
    """All that the model depends on."""

    moments: SufficientStatistics
    alphas: Floats
    intercept: bool
    standardize: bool


class LowRankRegressor(MultiOutputMixin, RegressorMixin, LowRankModel):
    standardize: bool

    def predict(self, X: MatrixLike) -> Floats:
        """The fitted function at each row, in float64."""
        values = self._values(X)
        return values[:, 0] if self._is_flat else values

    def _check_examples(self, X: MatrixLike, y: ArrayLike) -> tuple[Rows, Floats]:
        X, y = self._check_training(X, y, form=LAZY_FORMAT, multi_output=True)
        return X, check_targets(y)

    def _start(
        self, given: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[DesignMatrix, Floats, Floats]:
        """Fits the map. Returns the features of these rows, their targets and their weights."""
        check_flag("fit_intercept", self.fit_intercept)
        standardize = check_flag("standardize", self.standardize)
        X, y = self._check_examples(given, y)
        weights, self._is_flat = check_weights(sample_weight, len(y)), y.ndim == 1
        return (
            self._fit_map(given, X, y, weights, as_mapped=standardize),
            y.reshape(len(y), -1),
            weights,
        )

    def _penalty(self, moments: SufficientStatistics, standardize: bool) -> Floats:
        # Dividing a feature by its deviation multiplies the penalty on it by its variance.
        if standardize:
            return moments.variances(are_mixed=self._basis.mixes_rounding)
        return self._basis.penalty(self._threads())


def _with_constant(sizes: Sizes) -> int:
    return sizes["width"] + 1


_MOMENTS = Record(
    SufficientStatistics,
    {
        "feature_origin": Reals("width"),
        "target_origin": Reals("targets"),
        "limit": NUMBER,
        "sums": Figures(_with_constant, _with_constant),
        "cross": Figures(_with_constant, "targets"),
        "squares": Figures("targets"),
        "far": Reals("far rows", lambda sizes: _with_constant(sizes) + sizes["targets"]),
    },
)


_SUMS = Record(
    _RidgeProblem,
    {"alphas": Reals("targets"), "moments": _MOMENTS, "intercept": FLAG, "standardize": FLAG},
)


class _Solution(Remembered, Sometimes):
    """Of the sums, which a fit by conjugate gradients does not have."""


class LowRankRidge(LowRankRegressor):
    """Minimises Σ wᵢ(yᵢ − ψ(xᵢ)·θ − b)² + alpha · ‖θ‖² for a feature map ψ.

    It reads the rows a block at a time and keeps only sums, so X may be a memory map that is larger
    than memory.

    Parameters
    ----------
    features : the map, of which a clone is fitted; or a `FrozenEstimator`, used as it is. `None` is
        up to 1,000 uniform landmarks of an RBF kernel with gamma="scale".
    alpha : the penalty; one number, or one for each target.
    standardize : whether to give each output of the map unit variance first.
    fit_intercept : whether there is a b, which is not penalised.
    solver : "cholesky" solves from the sums. "cg" iterates over the rows instead, which "auto"
        chooses for many thousands of landmarks. If it stalls, the sums take over.
    tol : the relative residual at which "cg" stops.
    verbose : whether to show a progress bar.
    n_jobs : the number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    features_ : the fitted map.
    coef_, intercept_ : θ and b, for the outputs of `features_` as they are.
    solver_ : the solver that was used.
    """

    _saved: ClassVar[Fields] = {
        **LowRankModel._saved,
        "is_flat": FLAG,
        "solver_": TEXT,
        "state": OneOf(model=LINEAR, sums=_SUMS),
        "solved": _Solution(LINEAR),
    }

    def __init__(
        self,
        features: Any = None,
        *,
        alpha: ArrayLike = 1.0,
        standardize: bool = False,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-8,
        verbose: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        self.features = features
        self.alpha = alpha
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.verbose = verbose
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one target, or a column for each of several."""
        tol = check_positive("tol", self.tol)
        with limit_blas(self.n_jobs), progress_bar(type(self).__name__, self.verbose) as progress:
            design, targets, weights = self._start(X, y, sample_weight)
            if self._wants_cg(design):
                alphas = check_alphas(self.alpha, targets.shape[1])
                with suppress(StalledError):  # the sums take longer, but no more memory
                    self._state: LinearModel | _RidgeProblem = solve_by_cg(
                        design,
                        targets,
                        weights,
                        alphas,
                        progress,
                        intercept=self.fit_intercept,
                        tol=tol,
                    )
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
        """
        solver = check_choice("solver", self.solver, SOLVERS)
        check_positive("tol", self.tol)
        with limit_blas(self.n_jobs), progress_bar(type(self).__name__, self.verbose) as progress:
            if not hasattr(self, "features_"):
                self._require_landmarks(X, sample_weight)
                if solver == "cg":
                    message = 'solver="cg" has no effect on partial_fit, which solves from sums.'
                    warnings.warn(message, stacklevel=3)
                self._add(None, *self._start(X, y, sample_weight), progress)
                return self
            state = self._state
            if isinstance(state, LinearModel):
                raise ValueError(
                    "This model was fitted by conjugate gradients, which keeps no sums to add rows "
                    'to. Fit it with solver="cholesky".'
                )
            if check_flag("standardize", self.standardize) != state.standardize:
                raise ValueError("standardize cannot change between calls of partial_fit.")
            self._add(state.moments, *self._next_rows(X, y, sample_weight, state), progress)
        return self

    def _require_landmarks(self, X: MatrixLike, sample_weight: ArrayLike | None) -> None:
        count = self._check_training(X, form=LAZY_FORMAT).shape[0]
        count = np.count_nonzero(check_weights(sample_weight, count))
        remedy = "Start with a larger chunk, or pass a fitted map in a FrozenEstimator."
        features = self.features
        if features is None and count < DEFAULT_LANDMARKS:
            warnings.warn(f"The first chunk allows only {count} landmarks. {remedy}", stacklevel=4)
        draws = isinstance(features, Nystroem) and isinstance(features.landmarks, str)
        if draws and count < check_integer("n_components", features.n_components, at_least=1):
            raise ValueError(
                f"The first chunk has {count:,} rows, fewer than the {features.n_components:,} "
                f"landmarks. {remedy}"
            )

    def _next_rows(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, state: _RidgeProblem
    ) -> tuple[DesignMatrix, Floats, Floats]:
        rows = self._for_map(X, self._check_queries(X, LAZY_FORMAT))
        targets = check_targets(y)
        expected = (rows.shape[0], len(state.alphas))
        if targets.ndim == 0 or targets.reshape(len(targets), -1).shape != expected:
            raise ValueError(
                f"y has shape {targets.shape}, but the rows and targets are {expected}."
            )
        weights = check_weights(sample_weight, len(targets), may_be_zero=True)
        return (
            DesignMatrix(self._basis, rows, self._threads()),
            targets.reshape(expected),
            weights,
        )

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
        alphas = check_alphas(self.alpha, targets.shape[1])
        moments = earlier.plus() if earlier else design.empty_moments(targets.__getitem__, weights)
        design.add_to(moments, targets.__getitem__, weights, progress=progress)
        self._adopt(moments, alphas)

    def _adopt(self, moments: SufficientStatistics, alphas: Floats) -> None:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        self._state, self.solver_ = (
            _RidgeProblem(moments, alphas, intercept, self.standardize),
            "cholesky",
        )
        self._solved: Derived[LinearModel] = Derived()

    def _model(self) -> LinearModel:
        if isinstance(self._state, LinearModel):
            return self._state
        moments, alphas, intercept, standardize = self._state

        def solve() -> LinearModel:
            penalty = self._penalty(moments, standardize)
            return moments.solve(alphas, penalty, self._threads(), intercept=intercept)

        return self._solved.get((), solve)
