"""Exact kernel ridge, for regression and for classes."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelEstimator, KernelLike, all_or_nothing
from mercer._estimators.classes import AgainstRest, ClassWeight, find_classes, signs_against_rest
from mercer._estimators.expansion import Expansion, Groups
from mercer._estimators.features.monomial_form import ExactFeatures, column_offsets, feature_count
from mercer._solvers.regression.design_matrix import BasisExpansion
from mercer._solvers.regression.exact import LostDigitsError, RidgeProblem, solve_ridge
from mercer._solvers.regression.outliers import LinearModel
from mercer._solvers.regression.primal import primal_bytes, qr_bytes, solve_by_qr, solve_primal
from mercer._solvers.regression.system import RidgeSettings
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    as_dense,
    check_targets,
    check_weights,
    read_only,
    take_rows,
)
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget, require_memory, require_room
from mercer._support.parameters import check_alphas, check_choice, check_flag, check_positive
from mercer._support.progress import Progress, progress_bar
from mercer.kernels import Linear
from mercer.kernels._gamma import Sample

# The features are faster than the matrix if there are at least `_MANY_ROWS` rows, and
# `_ROWS_PER_FEATURE` rows for each feature.
_MANY_ROWS = 1000
_ROWS_PER_FEATURE = 10


class _Solution(NamedTuple):
    dual_coef: Floats
    intercept: Floats
    solver: str
    primal_coef: Floats | None = None  # the weights of the kernel's exact features
    offset: Floats | None = None  # the argument of those `ExactFeatures`


class _PrimalWeights(fields.Maybe):
    """The field of the primal weights, which saves them only while they are valid."""

    def read(self, owner: Any, name: str) -> Any:
        return owner._primal_weights()


@dataclass(eq=False, repr=False)
class _Ridge(KernelEstimator):
    """The fit and the function that the regressor and the classifier share."""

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

    _saved: ClassVar[fields.Fields] = {
        **fields.KERNEL,
        "dual_coef_": fields.Reals("rows", "targets?"),
        "X_fit_": fields.Centres("rows"),
        "intercept_": fields.AnyOf(fields.Reals("targets"), fields.NUMBER),
        "solver_": fields.TEXT,
        "primal_coef": _PrimalWeights(fields.Reals("primal width", "targets")),
        "primal_offset": fields.Sometimes(fields.Reals("features")),
        "fitted": fields.Rebuilt(lambda ridge: (ridge.X_fit_, ridge.dual_coef_)),
    }

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        if state["primal_coef"] is not None and not isinstance(state["kernel"], Linear):
            fields.require(state.get("primal_offset") is not None, "primal_offset is missing")
            width = feature_count(state["kernel"], (1, sizes["features"]))
            fields.require(width == sizes["primal width"], "primal_coef does not suit the kernel")

    @property
    def coef_(self) -> Floats:
        """The weight of each feature, with a row for each target. It needs the linear kernel."""
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel.")
        shape = (np.size(self.intercept_), self.n_features_in_)
        require_room(shape, 8, "coef_", "Use dual_coef_ and X_fit_, which stay sparse.")
        weights = as_dense(cast(Expansion, self._expansion()).weights)
        return np.asarray(weights[0] if self.dual_coef_.ndim == 1 else weights)

    def _fit(self, X: Rows, y: Floats, weights: Floats, sample_weights: Floats) -> Self:
        """Fit with `weights` in the loss. `sample_weights` are those that choose gamma."""
        intercept = check_flag("fit_intercept", self.fit_intercept)
        settings = RidgeSettings(
            solver=check_choice("solver", self.solver, ("auto", "cholesky", "cg", "primal")),
            tol=check_positive("tol", self.tol),
            memory=memory_budget(self.max_memory),
        )
        targets, rows = y.reshape(len(y), -1), np.flatnonzero(weights)
        alphas = check_alphas(self.alpha, targets.shape[1])
        self._kernel = self._resolve_kernel(Sample(X, rows, sample_weights[rows]))
        with progress_bar(type(self).__name__, self.verbose) as progress:
            problem = RidgeProblem(targets, weights, alphas, intercept)
            solution = self._solve(X, rows, problem, settings, progress)
        coef, bias, self.solver_, self._primal_coef, self._primal_offset = solution
        if len(coef) < len(y):  # The solver left out the rows without weight.
            coef = np.zeros(targets.shape)
            coef[rows] = solution.dual_coef
        self.dual_coef_ = read_only(coef.reshape(y.shape))
        self.intercept_ = float(bias[0]) if y.ndim == 1 else read_only(bias)
        self.X_fit_ = read_only(self._kernel._centres(X, np.arange(len(y))))
        self._fitted = (self.X_fit_, self.dual_coef_)
        self._packed: Derived[Expansion | BasisExpansion] = Derived()
        return self

    def _solve(
        self, X: Rows, rows: Indices, problem: RidgeProblem, settings: RidgeSettings, show: Progress
    ) -> _Solution:
        """Solve on X's own columns, on the kernel matrix, or on the kernel's exact features.

        The features are used if they are few, or if the matrix loses the solution's digits.
        """
        kernel, threads, alphas = self._kernel, thread_count(self.n_jobs), problem.alphas
        if self._solves_on_columns(len(rows), X, len(alphas), settings):
            model, dual = solve_primal(X, problem, settings.memory, threads)
            return _Solution(dual, model.intercept, "primal", model.coef)
        problem, count = problem.of_rows(rows), feature_count(kernel, X.shape)
        has_features = alphas.all() and qr_bytes(len(rows), count, len(alphas)) <= settings.memory
        is_tall = len(rows) >= max(_MANY_ROWS, _ROWS_PER_FEATURE * count)
        if not (has_features and is_tall and settings.solver == "auto"):
            with suppress(LostDigitsError):
                gram, strict = kernel._gram(X, threads, rows), bool(has_features)
                return _Solution(*solve_ridge(gram, problem, settings, show, strict=strict))
        X = take_rows(X, rows)
        offset = column_offsets(X)
        model, dual = solve_by_qr(ExactFeatures(kernel, offset).block(X), problem, threads)
        return _Solution(dual, model.intercept, "primal", model.coef, offset)

    def _solves_on_columns(self, rows: int, X: Rows, targets: int, settings: RidgeSettings) -> bool:
        if not isinstance(self._kernel, Linear):
            if settings.solver == "primal":
                raise ValueError(f'solver="primal" needs the linear kernel; got {self._kernel!r}.')
            return False
        needed = primal_bytes(X.shape[1], targets)
        if settings.solver != "primal":
            is_smaller = X.shape[1] < rows and needed <= settings.memory
            return settings.solver == "auto" and is_smaller
        what = f'solver="primal" on {X.shape[1]:,} features'
        require_memory(needed, settings.memory, what, 'Use solver="cg".')
        return True

    def _values(self, X: MatrixLike) -> Floats:
        X = self._check_queries(X)
        values = self._expansion()(X, thread_count(self.n_jobs))
        return values[:, 0] if self.dual_coef_.ndim == 1 else values

    def _primal_weights(self) -> Floats | None:
        """Return the primal weights, unless the user has replaced the dual ones or the rows."""
        is_as_fitted = self._fitted[0] is self.X_fit_ and self._fitted[1] is self.dual_coef_
        return self._primal_coef if is_as_fitted else None

    def _expansion(self) -> Expansion | BasisExpansion:
        """Return the fitted function."""

        def make() -> Expansion | BasisExpansion:
            kernel, intercept = self._kernel, np.atleast_1d(self.intercept_)
            if (weights := self._primal_weights()) is None:
                coef = self.dual_coef_.reshape(len(self.dual_coef_), -1)
                return Expansion(kernel, self.X_fit_, np.arange(len(coef)), coef, intercept)
            # At a small alpha, the weights would lose their digits on the way through the dual.
            if not isinstance(kernel, Linear):
                features = ExactFeatures(kernel, cast(Floats, self._primal_offset))
                return BasisExpansion(features, LinearModel(weights, intercept))
            each = np.arange(weights.shape[1])  # Each target's weights act as one centre.
            ones, groups = np.ones((len(each), 1)), Groups(each + 1, each[:, None])
            return Expansion(kernel, weights.T, each, ones, intercept, groups)

        return self._packed.get((self.X_fit_, self.dual_coef_, self.intercept_), make)


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRidge(MultiOutputMixin, RegressorMixin, _Ridge):
    """Kernel ridge regression, solved to float64 accuracy.

    It minimises Σ wᵢ(yᵢ − f(xᵢ))² + alpha · ‖f‖².

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
        The strength of the penalty.
    kernel : str, Kernel or callable, default="linear"
        A name, a kernel object, or a function of two single rows and `kernel_params`.
    gamma : float or {"scale", "median", "auto"}, default=None
        The gamma of a named kernel. `None` means 1 / n_features.
    degree : float, default=3
        The degree of "poly".
    coef0 : float, default=1
        The constant term of a named kernel.
    fit_intercept : bool, default=False
        Whether f has a constant term. That term is not penalised.
    solver : {"auto", "cholesky", "cg", "primal"}, default="auto"
        "cholesky" factorises the kernel matrix, and stores half of it. "cg" uses conjugate
        gradients, and never stores it. "primal" solves for the weights of a linear kernel. "auto"
        takes the fastest that fits in `max_memory`.
    tol : float, default=1e-10
        The relative residual at which "cg" stops. It is checked in float64.
    max_memory : float, default=None
        The solver's memory, in MB. `None` means half of what the process may use.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.
    kernel_params : dict, default=None
        Keyword arguments for a kernel function.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The weight of each training row in f.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term, or 0.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The training rows.
    solver_ : str
        The solver that was used. It is "lstsq" if the system was singular or indefinite. It is also
        "primal" for a linear or polynomial kernel that has far fewer features than there are rows,
        or whose values had too few digits for these rows.
    """

    kernel_params: dict[str, Any] | None = None

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one target, or several.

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
        X, y = self._check_training(X, y, multi_output=True)
        targets = check_targets(y)
        weights = check_weights(sample_weight, len(targets))
        return self._fit(X, targets, weights, weights)

    def predict(self, X: MatrixLike) -> Floats:
        """Return f of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The new rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, in float64.
        """
        return self._values(X)


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRidgeClassifier(AgainstRest, _Ridge):
    """Kernel ridge on targets of ±1, for each class against the rest.

    Parameters
    ----------
    alpha : float or array-like of shape (n_functions,), default=1
        The strength of the penalty. There is one function for two classes, and otherwise one for
        each class.
    kernel : str, Kernel or callable, default="rbf"
        A name, a kernel object, or a function of two blocks of rows.
    gamma : float or {"scale", "median", "auto"}, default="scale"
        The gamma of a named kernel.
    degree : float, default=3
        The degree of "poly".
    coef0 : float, default=1
        The constant term of a named kernel.
    fit_intercept : bool, default=True
        Whether each function has a constant term. That term is not penalised.
    solver : {"auto", "cholesky", "cg", "primal"}, default="auto"
        "cholesky" factorises the kernel matrix, and stores half of it. "cg" uses conjugate
        gradients, and never stores it. "primal" solves for the weights of a linear kernel. "auto"
        takes the fastest that fits in `max_memory`.
    tol : float, default=1e-10
        The relative residual at which "cg" stops. It is checked in float64.
    max_memory : float, default=None
        The solver's memory, in MB. `None` means half of what the process may use.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
        The weight of each training row in each function.
    intercept_ : float or ndarray of shape (n_classes,)
        The constant term of each function, or 0.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The training rows.
    solver_ : str
        The solver that was used, as in `KernelRidge`.
    """

    kernel: KernelLike = "rbf"
    gamma: float | str = "scale"
    class_weight: ClassWeight = None
    fit_intercept: bool = True

    _saved: ClassVar[fields.Fields] = {**_Ridge._saved, **fields.CLASSES}

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        AgainstRest._check_saved(state, sizes)
        _Ridge._check_saved(state, sizes)

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        X, y = self._check_training(X, y)
        self.classes_, factors, labels, weights = find_classes(y, sample_weight, self.class_weight)
        signs = signs_against_rest(labels, len(factors))
        targets = signs[:, 0] if len(factors) == 2 else signs
        return self._fit(X, targets, factors[labels] * weights, weights)
