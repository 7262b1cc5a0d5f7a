"""Exact kernel ridge, for regression and for classes."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from mercer._arrays import (
    Floats,
    MatrixLike,
    Rows,
    as_dense,
    check_targets,
    check_weights,
    read_only,
)
from mercer._base import Derived, KernelEstimator, KernelLike, all_or_nothing
from mercer._estimators.classes import (
    AgainstRest,
    ClassWeight,
    find_classes,
    signs_against_rest,
)
from mercer._expansion import Expansion
from mercer._memory import memory_budget, require_memory
from mercer._parameters import check_alphas, check_choice, check_flag, check_positive
from mercer._progress import part_of, progress_bar
from mercer._solvers.primal import primal_bytes, solve_primal
from mercer._solvers.ridge import RidgeSettings, solve_ridge
from mercer._threads import limit_blas, thread_count
from mercer.kernels import Linear
from mercer.kernels._gamma import Sample


@dataclass(eq=False, repr=False)
class _Ridge(KernelEstimator):
    alpha: ArrayLike = 1
    _: KW_ONLY
    kernel: KernelLike = "linear"
    gamma: float | str | None = None
    degree: float = 3
    coef0: float = 1
    fit_intercept: bool = False
    solver: str = "auto"
    tol: float = 1e-10
    max_memory: float | None = None
    verbose: bool | int = False
    n_jobs: int | None = None

    @property
    def coef_(self) -> Floats:
        """The weight of each feature, a row for each target; for the linear kernel only."""
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel.")
        weights = as_dense(self._expansion().weights)
        return np.asarray(weights[0] if self.dual_coef_.ndim == 1 else weights)

    def _fit(self, X: Rows, y: Floats, weights: Floats, sample_weights: Floats) -> Self:
        """`sample_weights` choose gamma, and `weights` are those of the loss."""
        intercept = check_flag("fit_intercept", self.fit_intercept)
        settings = RidgeSettings(
            solver=check_choice("solver", self.solver, ("auto", "cholesky", "cg", "primal")),
            tol=check_positive("tol", self.tol),
            memory=memory_budget(self.max_memory),
            threads=thread_count(self.n_jobs),
        )
        targets = y.reshape(len(y), -1)
        alphas = check_alphas(self.alpha, targets.shape[1])
        rows = np.flatnonzero(weights)
        self._kernel = self._resolve_kernel(Sample(X, rows, sample_weights[rows]))
        coef, bias = np.zeros(targets.shape), np.zeros(targets.shape[1])
        self._primal_coef = None
        with limit_blas(self.n_jobs), progress_bar(type(self).__name__, self.verbose) as progress:
            if self._is_primal(len(rows), X, settings):
                model, coef = solve_primal(
                    X, targets, weights, alphas, settings.threads, intercept=intercept
                )
                self._primal_coef, bias, self.solver_ = model.coef, model.intercept, "primal"
            else:
                gram, distinct = self._kernel._source().square(X, rows), np.unique(alphas)
                for done, alpha in enumerate(distinct):
                    block = np.ix_(rows, alphas == alpha)
                    part = part_of(progress, done / len(distinct), (done + 1) / len(distinct))
                    coef[block], bias[alphas == alpha], self.solver_ = solve_ridge(
                        gram,
                        targets[block],
                        weights[rows],
                        alpha,
                        settings,
                        part,
                        intercept=intercept,
                    )
        self.dual_coef_ = read_only(coef.reshape(y.shape))
        self.intercept_ = float(bias[0]) if y.ndim == 1 else read_only(bias)
        self.X_fit_ = read_only(self._kernel._source().centres(X, np.arange(len(y))))
        self._fitted = (self.X_fit_, self.dual_coef_)
        self._packed: Derived[Expansion] = Derived()
        return self

    def _is_primal(self, row_count: int, X: Rows, settings: RidgeSettings) -> bool:
        is_linear = isinstance(self._kernel, Linear)
        if settings.solver != "primal":
            is_smaller = is_linear and X.shape[1] < row_count
            return (
                settings.solver == "auto"
                and is_smaller
                and primal_bytes(X.shape[1]) <= settings.memory
            )
        if not is_linear:
            raise ValueError(f'solver="primal" needs the linear kernel; got {self._kernel!r}.')
        what = f'solver="primal" on {X.shape[1]:,} features'
        require_memory(primal_bytes(X.shape[1]), settings.memory, what, 'Use solver="cg".')
        return True

    def _values(self, X: MatrixLike) -> Floats:
        X = self._check_queries(X)
        with limit_blas(self.n_jobs):
            values = self._expansion()(X, thread_count(self.n_jobs))
        return values[:, 0] if self.dual_coef_.ndim == 1 else values

    def _primal_weights(self) -> Floats | None:
        is_as_fitted = self._fitted[0] is self.X_fit_ and self._fitted[1] is self.dual_coef_
        return self._primal_coef if is_as_fitted else None

    def _expansion(self) -> Expansion:
        def make() -> Expansion:
            centres, coef = self.X_fit_, self.dual_coef_.reshape(len(self.dual_coef_), -1)
            # At a small alpha, the weights would lose their digits on the way through the dual.
            if (weights := self._primal_weights()) is not None:
                centres, coef = weights.T, np.eye(coef.shape[1])
            intercept = np.atleast_1d(self.intercept_)
            return Expansion(self._kernel, centres, np.arange(len(coef)), coef, intercept)

        return self._packed.get((self.X_fit_, self.dual_coef_, self.intercept_), make)


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRidge(MultiOutputMixin, RegressorMixin, _Ridge):
    """Minimises Σ wᵢ(yᵢ − f(xᵢ))² + alpha · ‖f‖², to float64 accuracy.

    Parameters
    ----------
    alpha : the penalty; one number, or one for each target.
    kernel : a name, a kernel object, or a function of two single rows and `kernel_params`.
    gamma, degree, coef0 : of a named kernel. gamma is 1 / features by default.
    fit_intercept : whether f has a constant term, which is not penalised.
    solver : "cholesky" factorises half the matrix. "cg" never stores it. "primal" solves for the
        weights of a linear kernel. "auto" takes the fastest that fits in `max_memory`.
    tol : the relative residual at which "cg" stops.
    max_memory : for the solver, in MB. By default, half of what the process may use.
    verbose : whether to show a progress bar.
    n_jobs : the number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    dual_coef_ : the weight of each training row in f; a column for each target if y is 2-D.
    intercept_ : the constant term, or 0.
    X_fit_ : the training rows.
    solver_ : the solver that was used; "lstsq" if the system was singular or indefinite.
    """

    kernel_params: dict[str, Any] | None = None

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one target, or a column for each of several. A weight of k counts as k copies."""
        X, y = self._check_training(X, y, multi_output=True)
        targets = check_targets(y)
        weights = check_weights(sample_weight, len(targets))
        if self._has_kernel("linear") and self.gamma is not None:
            warnings.warn(
                f"gamma={self.gamma!r} has no effect on the linear kernel, which is the default. "
                'Did you mean kernel="rbf"?',
                stacklevel=3,
            )
        return self._fit(X, targets, weights, weights)

    def predict(self, X: MatrixLike) -> Floats:
        """f of each row, in float64."""
        return self._values(X)


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRidgeClassifier(AgainstRest, _Ridge):
    """Kernel ridge on targets of ±1, for each class against the rest.

    `class_weight` is a weight for each label, or "balanced". A kernel function gets blocks of rows.
    The other parameters and the attributes are those of `KernelRidge`.
    """

    kernel: KernelLike = "rbf"
    gamma: float | str = "scale"
    class_weight: ClassWeight = None
    fit_intercept: bool = True

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y. A weight of k counts as k copies of the row."""
        X, y = self._check_training(X, y)
        self.classes_, factors, labels, weights = find_classes(y, sample_weight, self.class_weight)
        signs = signs_against_rest(labels, len(factors))
        return self._fit(
            X, signs[:, 0] if len(factors) == 2 else signs, factors[labels] * weights, weights
        )
