"""Exact kernel ridge, for regression and for classes."""

import math
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators.base import KernelEstimator, KernelLike, all_or_nothing
from mercer._estimators.classes import (
    AgainstRest,
    ClassWeight,
    find_classes,
    signs_against_rest,
)
from mercer._estimators.expansion import Expansion, Groups
from mercer._estimators.features.monomial_form import MonomialExpansion, Monomials
from mercer._estimators.fields import (
    CLASSES,
    KERNEL,
    NUMBER,
    TEXT,
    AnyOf,
    Centres,
    Fields,
    Maybe,
    Reals,
    Rebuilt,
    Sometimes,
)
from mercer._solvers.regression.exact import LostDigitsError, RidgeSettings, solve_ridge
from mercer._solvers.regression.outliers import LinearModel
from mercer._solvers.regression.primal import primal_bytes, qr_bytes, solve_by_qr, solve_primal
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

# From this many rows, and this many for each feature, the features are faster than the matrix.
_MANY_ROWS = 1000
_ROWS_PER_FEATURE = 10


class _PrimalWeights(Maybe):
    def read(self, owner: Any, name: str) -> Any:
        return owner._primal_weights()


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

    _saved: ClassVar[Fields] = {
        **KERNEL,
        "dual_coef_": Reals("rows", "targets?"),
        "X_fit_": Centres("rows"),
        "intercept_": AnyOf(Reals("targets"), NUMBER),
        "solver_": TEXT,
        "primal_coef": _PrimalWeights(Reals("primal width", "targets")),
        "primal_offset": Sometimes(Reals("features")),
        "fitted": Rebuilt(lambda ridge: (ridge.X_fit_, ridge.dual_coef_)),
    }

    @property
    def coef_(self) -> Floats:
        """The weight of each feature, a row for each target; for the linear kernel only."""
        check_is_fitted(self)
        if not isinstance(self._kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel.")
        shape = (np.size(self.intercept_), self.n_features_in_)
        require_room(shape, 8, "coef_", "Use dual_coef_ and X_fit_, which stay sparse.")
        weights = as_dense(cast(Expansion, self._expansion()).weights)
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
        self._primal_coef = None
        self.__dict__.pop("_primal_offset", None)
        with limit_blas(self.n_jobs), progress_bar(type(self).__name__, self.verbose) as progress:
            if self._is_primal(len(rows), X, len(alphas), settings):
                model, coef = solve_primal(
                    X,
                    targets,
                    weights,
                    alphas,
                    settings.memory,
                    settings.threads,
                    intercept=intercept,
                )
                self._primal_coef, bias, self.solver_ = model.coef, model.intercept, "primal"
            elif len(rows) == len(y):
                coef, bias = self._solve(X, rows, targets, weights, alphas, settings, progress)
            else:
                coef, problem = np.zeros(targets.shape), (targets[rows], weights[rows], alphas)
                coef[rows], bias = self._solve(X, rows, *problem, settings, progress)
        self.dual_coef_ = read_only(coef.reshape(y.shape))
        self.intercept_ = float(bias[0]) if y.ndim == 1 else read_only(bias)
        self.X_fit_ = read_only(self._kernel._centres(X, np.arange(len(y))))
        self._fitted = (self.X_fit_, self.dual_coef_)
        self._packed: Derived[Expansion | MonomialExpansion] = Derived()
        return self

    def _solve(
        self,
        X: Rows,
        rows: Indices,
        targets: Floats,
        weights: Floats,
        alphas: Floats,
        settings: RidgeSettings,
        progress: Progress,
    ) -> tuple[Floats, Floats]:
        """Solves the dual system, unless the kernel has few features or loses its digits there."""
        count = Monomials.count_of(self._kernel, X.shape[1]) if len(X.shape) == 2 else math.inf
        has_primal = alphas.all() and qr_bytes(len(rows), count, len(alphas)) <= settings.memory
        intercept = bool(self.fit_intercept)
        is_tall = len(rows) >= max(_MANY_ROWS, _ROWS_PER_FEATURE * count)
        if not (has_primal and is_tall and settings.solver == "auto"):
            with suppress(LostDigitsError):
                coef, bias, self.solver_ = solve_ridge(
                    self._kernel._gram(X, settings.threads, rows),
                    targets,
                    weights,
                    alphas,
                    settings,
                    progress,
                    intercept=intercept,
                    strict=bool(has_primal),
                )
                return coef, bias
        X = take_rows(X, rows)
        self._primal_offset = Monomials.offset_of(X)
        features = Monomials(self._kernel, self._primal_offset)(X)
        model, coef = solve_by_qr(
            features, targets, weights, alphas, settings.threads, intercept=intercept
        )
        self._primal_coef, self.solver_ = model.coef, "primal"
        return coef, model.intercept

    def _is_primal(self, row_count: int, X: Rows, targets: int, settings: RidgeSettings) -> bool:
        if not isinstance(self._kernel, Linear):
            if settings.solver == "primal":
                raise ValueError(f'solver="primal" needs the linear kernel; got {self._kernel!r}.')
            return False
        needed = primal_bytes(X.shape[1], targets)
        if settings.solver != "primal":
            is_smaller = X.shape[1] < row_count and needed <= settings.memory
            return settings.solver == "auto" and is_smaller
        what = f'solver="primal" on {X.shape[1]:,} features'
        require_memory(needed, settings.memory, what, 'Use solver="cg".')
        return True

    def _values(self, X: MatrixLike) -> Floats:
        X = self._check_queries(X)
        with limit_blas(self.n_jobs):
            values = self._expansion()(X, thread_count(self.n_jobs))
        return values[:, 0] if self.dual_coef_.ndim == 1 else values

    def _primal_weights(self) -> Floats | None:
        is_as_fitted = self._fitted[0] is self.X_fit_ and self._fitted[1] is self.dual_coef_
        return self._primal_coef if is_as_fitted else None

    def _expansion(self) -> Expansion | MonomialExpansion:
        def make() -> Expansion | MonomialExpansion:
            kernel, intercept = self._kernel, np.atleast_1d(self.intercept_)
            if (weights := self._primal_weights()) is None:
                coef = self.dual_coef_.reshape(len(self.dual_coef_), -1)
                return Expansion(kernel, self.X_fit_, np.arange(len(coef)), coef, intercept)
            # At a small alpha, the weights would lose their digits on the way through the dual.
            if not isinstance(kernel, Linear):
                monomials = Monomials(kernel, self._primal_offset)
                return MonomialExpansion(monomials, LinearModel(weights, intercept))
            each = np.arange(weights.shape[1])  # target's weights are a centre of its own
            ones, groups = np.ones((len(each), 1)), Groups(each + 1, each[:, None])
            return Expansion(kernel, weights.T, each, ones, intercept, groups)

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
    solver_ : the solver that was used; "lstsq" if the system was singular or indefinite. It is also
        "primal" for a linear or polynomial kernel that has far fewer features than there are rows,
        or whose values had too few digits for these rows.
    """

    kernel_params: dict[str, Any] | None = None

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one target, or a column for each of several. A weight of k counts as k copies."""
        X, y = self._check_training(X, y, multi_output=True)
        targets = check_targets(y)
        weights = check_weights(sample_weight, len(targets))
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

    _saved: ClassVar[Fields] = {**_Ridge._saved, **CLASSES}

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y. A weight of k counts as k copies of the row."""
        X, y = self._check_training(X, y)
        self.classes_, factors, labels, weights = find_classes(y, sample_weight, self.class_weight)
        signs = signs_against_rest(labels, len(factors))
        return self._fit(
            X, signs[:, 0] if len(factors) == 2 else signs, factors[labels] * weights, weights
        )
