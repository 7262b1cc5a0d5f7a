"""Exact kernel ridge, for regression and for classes."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelLike, all_or_nothing
from mercer._estimators.classes import AgainstRest, ClassWeight, find_classes, signs_against_rest
from mercer._estimators.dual_model import DualFunction, DualModel
from mercer._estimators.features.monomial_form import ExactFeatures, column_offsets, feature_count
from mercer._estimators.links import Targets
from mercer._solvers.regression.exact import LostDigitsError, RidgeProblem, solve_ridge
from mercer._solvers.regression.primal import primal_bytes, qr_bytes, solve_by_qr, solve_primal
from mercer._solvers.regression.system import RidgeSettings
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    check_targets,
    check_weights,
    take_rows,
)
from mercer._support.memory import memory_budget, require_memory
from mercer._support.parameters import check_alphas, check_choice, check_flag, check_positive
from mercer._support.progress import Progress, progress_bar
from mercer.kernels import Linear
from mercer.kernels._gamma import Sample

# The features are faster than the matrix if there are at least `_MANY_ROWS` rows, and
# `_ROWS_PER_FEATURE` rows for each feature.
_MANY_ROWS = 1000
_ROWS_PER_FEATURE = 10


@dataclass(eq=False, repr=False)
class _Ridge(DualModel):
    """The fit that the regressor and the classifier share."""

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

    _saved: ClassVar[fields.Fields] = {**DualModel._saved, "solver_": fields.TEXT}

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
            function, self.solver_ = self._solve(X, rows, problem, settings, progress)
        self._keep(X, rows, function, is_flat=y.ndim == 1)
        return self

    def _solve(
        self, X: Rows, rows: Indices, problem: RidgeProblem, settings: RidgeSettings, show: Progress
    ) -> tuple[DualFunction, str]:
        """Solve on X's own columns, on the kernel matrix, or on the kernel's exact features.

        The features are used if they are few, or if the matrix loses the solution's digits.
        """
        kernel, threads, alphas = self._kernel, thread_count(self.n_jobs), problem.alphas
        if self._solves_on_columns(len(rows), X, len(alphas), settings):
            model, dual = solve_primal(X, problem, settings.memory, threads, show)
            return DualFunction(dual, model.intercept, model.coef), "primal"
        problem, count = problem.of_rows(rows), feature_count(kernel, X.shape)
        has_features = alphas.all() and qr_bytes(len(rows), count, len(alphas)) <= settings.memory
        is_tall = len(rows) >= max(_MANY_ROWS, _ROWS_PER_FEATURE * count)
        if not (has_features and is_tall and settings.solver == "auto"):
            with suppress(LostDigitsError):
                spare = settings.memory / 4 if settings.solver == "cg" else 0
                gram, strict = kernel._reused_gram(X, threads, rows, spare), bool(has_features)
                coef, bias, solver = solve_ridge(gram, problem, settings, show, strict=strict)
                return DualFunction(coef, bias), solver
        X = take_rows(X, rows)
        offset = column_offsets(X)
        model, dual = solve_by_qr(ExactFeatures(kernel, offset).block(X), problem, threads)
        return DualFunction(dual, model.intercept, model.coef, offset), "primal"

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
        The training rows. A copy of another row replaces each row of weight 0.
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

    def _link(self) -> Targets:
        return Targets(is_flat=self.dual_coef_.ndim == 1)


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
        The training rows. A copy of another row replaces each row of weight 0.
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
