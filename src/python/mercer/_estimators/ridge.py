"""Kernel ridge regression."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from mercer._arrays import Floats, MatrixLike, check_targets, check_weights, read_only
from mercer._base import Derived, KernelEstimator, KernelLike, all_or_nothing
from mercer._expansion import Expansion
from mercer._parameters import check_flag, check_real
from mercer._solvers.ridge import solve_ridge
from mercer._threads import limit_blas, thread_count
from mercer.kernels._gamma import Sample


class KernelRidge(MultiOutputMixin, RegressorMixin, KernelEstimator):
    """Minimises Σ wᵢ(yᵢ − f(xᵢ))² + alpha · ‖f‖², by a Cholesky solve that is accurate to float64.

    Parameters
    ----------
    alpha : the penalty; one number, or one for each target.
    kernel : a name, a kernel object, or a function of two single rows and `kernel_params`.
    gamma, degree, coef0 : of a named kernel. gamma is 1 / features by default.
    fit_intercept : whether f has a constant term, which is not penalised.
    n_jobs : the number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    dual_coef_ : the weight of each training row in f; a column for each target if y is 2-D.
    intercept_ : the constant term, or 0.
    X_fit_ : the training rows.
    """

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: KernelLike = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one target, or a column for each of several. A weight of k counts as k copies."""
        has_intercept = check_flag("fit_intercept", self.fit_intercept)
        threads = thread_count(self.n_jobs)
        X, y = self._check_training(X, y, multi_output=True)
        y = check_targets(y)
        targets = y.reshape(len(y), -1)
        alphas = self._alpha_of_each(targets.shape[1])
        weights = check_weights(sample_weight, len(y))
        rows = np.flatnonzero(weights)
        self._kernel = self._resolve_kernel(Sample(X, rows, weights[rows]))
        if self._has_kernel("linear") and self.gamma is not None:
            warnings.warn(
                f"gamma={self.gamma!r} has no effect on the linear kernel, which is the default. "
                'Did you mean kernel="rbf"?',
                stacklevel=3,
            )

        source = self._kernel._source()
        gram = source.square(X, rows)
        coef, intercept = np.zeros(targets.shape), np.zeros(targets.shape[1])
        with limit_blas(self.n_jobs):
            for alpha in np.unique(alphas):
                block = np.ix_(rows, alphas == alpha)
                coef[block], intercept[alphas == alpha] = solve_ridge(
                    gram,
                    targets[block],
                    weights[rows],
                    alpha,
                    intercept=has_intercept,
                    threads=threads,
                )
        self.dual_coef_ = read_only(coef.reshape(y.shape))
        self.intercept_ = float(intercept[0]) if y.ndim == 1 else read_only(intercept)
        self.X_fit_ = read_only(source.centres(X, np.arange(len(y))))
        self._packed: Derived[Expansion] = Derived()
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """f of each row, in float64."""
        X = self._check_queries(X)
        state = (self.X_fit_, self.dual_coef_, self.intercept_)
        values = self._packed.get(state, self._make_expansion)(X, thread_count(self.n_jobs))
        return values[:, 0] if self.dual_coef_.ndim == 1 else values

    def _make_expansion(self) -> Expansion:
        coef = self.dual_coef_.reshape(len(self.dual_coef_), -1)
        intercept = np.broadcast_to(self.intercept_, coef.shape[1])
        return Expansion(self._kernel, self.X_fit_, np.arange(len(coef)), coef, intercept)

    def _alpha_of_each(self, target_count: int) -> Floats:
        alphas = [check_real("alpha", alpha, at_least=0) for alpha in np.ravel(self.alpha).tolist()]
        if len(alphas) not in (1, target_count):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {target_count} targets.")
        return np.broadcast_to(alphas, target_count)
