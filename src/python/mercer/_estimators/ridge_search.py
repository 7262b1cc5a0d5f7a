"""The choice of kernel ridge's parameters by exact leave-one-out."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from mercer._arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    check_targets,
    check_weights,
    take_rows,
)
from mercer._base import KernelEstimator, KernelLike, all_or_nothing
from mercer._estimators import grids, spreading
from mercer._estimators.ridge import KernelRidge
from mercer._estimators.shifts import choose_origin, source_around
from mercer._memory import memory_budget, require_memory
from mercer._native import core
from mercer._parameters import check_flag, check_positive
from mercer._progress import Progress, part_of, progress_bar, unshown
from mercer._solvers.copies import MergedRows
from mercer._solvers.leave_one_out import leave_one_out, leave_one_out_bytes
from mercer._threads import limit_blas, thread_count
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample


def _gram(kernel: Kernel, sample: Sample, intercept: bool) -> core.Gram:
    origin = choose_origin(kernel, sample.X, sample.rows) if intercept else None
    return source_around(kernel, origin).square(sample.X, sample.rows)


class _Outcome(NamedTuple):
    path: Floats  # the error at each alpha
    places: Indices  # of each target's best alpha
    error: float
    residuals: Floats


class _Trial(NamedTuple):
    """Tries every alpha with one kernel."""

    sample: Sample
    targets: Floats
    alphas: Floats
    intercept: bool
    per_target: bool
    n_jobs: int | None

    def run(self, kernel: Kernel, progress: Progress = unshown) -> _Outcome:
        sample, targets, alphas, intercept, per_target, n_jobs = self
        gram, threads = _gram(kernel, sample, intercept), thread_count(n_jobs)
        residuals = leave_one_out(
            gram, targets, sample.weights, alphas, threads, progress, intercept=intercept
        )
        errors = np.average(residuals**2, axis=1, weights=sample.weights)
        path, columns = errors.mean(axis=1), np.arange(targets.shape[1])
        errors[np.isnan(errors)] = np.inf
        places = (errors if per_target else errors.mean(axis=1, keepdims=True)).argmin(axis=0)
        places = np.broadcast_to(places, columns.shape)
        error = errors[places, columns].mean()
        return _Outcome(path, places, error, residuals[places, :, columns].T)


class KernelRidgeCV(MultiOutputMixin, RegressorMixin, KernelEstimator):
    """Kernel ridge with the alpha, and perhaps the gamma, of least leave-one-out squared error.

    The residuals are exact, and come from one reduction of the matrix for each gamma. A row is left
    out together with its exact copies, so a weight of k still counts as k copies.

    Parameters
    ----------
    alphas : the values to try; or a count, for that many from 1e-6 to 100 times the rows' variance
        in the kernel's feature space.
    gammas : values to try instead of `gamma`; or a count, for a range that suits the data.
    alpha_per_target : whether each target gets its own alpha. They share gamma.

    A kernel function gets blocks of rows. The other parameters are `KernelRidge`'s.

    Attributes
    ----------
    alpha_, gamma_, best_params_ : the choice. `gamma_` is `None` if the kernel has no gamma.
    best_estimator_ : the `KernelRidge` with that choice, on all rows. It makes the predictions.
    loo_residuals_ : y less the leave-one-out prediction, at that choice.
    best_score_ : minus their weighted mean square.
    mse_path_ : that mean square for each gamma and each of `alphas_`.
    """

    def __init__(
        self,
        alphas: int | ArrayLike = 17,
        *,
        kernel: KernelLike = "rbf",
        gamma: float | str = "scale",
        gammas: int | ArrayLike | None = None,
        degree: float = 3,
        coef0: float = 1,
        fit_intercept: bool = True,
        alpha_per_target: bool = False,
        max_memory: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.kernel = kernel
        self.gamma = gamma
        self.gammas = gammas
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.alpha_per_target = alpha_per_target
        self.max_memory = max_memory
        self.verbose = verbose
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Score every point of the grid, and fit the best on all rows."""
        rows, y = self._check_training(X, y, multi_output=True)
        y = check_targets(y)
        targets, weights = y.reshape(len(y), -1), check_weights(sample_weight, len(y))
        merged = self._merge(rows, targets, weights)
        sample = Sample(rows, merged.rows, merged.weights)
        kernels = self._kernels(sample)

        def alpha_range() -> tuple[float, float]:
            gram = _gram(kernels[len(kernels) // 2], sample, self.fit_intercept)
            spread = grids.kernel_spread(gram, sample)
            return 1e-6 * spread, 100 * spread

        self.alphas_ = np.array(
            grids.axis("alphas", self.alphas, alpha_range, partial(check_positive, "alpha"))
        )
        with limit_blas(self.n_jobs):
            kernel, places, residuals = self._search(kernels, sample, targets[merged.rows])
        self.alpha_ = (
            self.alphas_[places]
            if self.alpha_per_target and y.ndim == 2
            else float(self.alphas_[places[0]])
        )
        self.gamma_ = kernel.get_params(deep=False).get("gamma")
        self.best_params_: dict[str, Any] = {"alpha": self.alpha_}
        if self.gamma_ is not None:
            self.best_params_["gamma" if isinstance(self.kernel, str) else "kernel__gamma"] = (
                self.gamma_
            )
        self.best_estimator_ = self._model(kernel).fit(X, y, sample_weight)

        all_residuals = np.empty(targets.shape)
        merged.to_copies(residuals, all_residuals)
        if len(unused := np.flatnonzero(weights == 0)):  # no fit saw these
            predictions = self.best_estimator_._expansion()(
                take_rows(rows, unused), thread_count(self.n_jobs)
            )
            all_residuals[unused] = targets[unused] - predictions
        self.loo_residuals_ = all_residuals.reshape(y.shape)
        self.best_score_ = -float(np.average(residuals**2, axis=0, weights=merged.weights).mean())
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """The prediction of `best_estimator_`."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    def _merge(self, X: Rows, targets: Floats, weights: Floats) -> MergedRows:
        keys = np.unique(targets, axis=0, return_inverse=True)[1].ravel().astype(np.float64)
        merged = MergedRows(X, keys, weights, thread_count(self.n_jobs))
        count = len(merged.rows)
        if count < 2:
            raise ValueError("Leave-one-out needs at least two different rows; got 1 sample.")
        what, remedy = f"Leave-one-out on {count:,} rows", "Use fewer rows, or LowRankRidgeCV."
        require_memory(leave_one_out_bytes(count), memory_budget(self.max_memory), what, remedy)
        return merged

    def _kernels(self, sample: Sample) -> list[Kernel]:
        if self.gammas is None:
            return [self._resolve_kernel(sample)]
        if not (isinstance(self.gamma, str) and self.gamma == "scale"):
            raise ValueError("KernelRidgeCV takes gamma or gammas, not both.")
        kernel, gammas = grids.gamma_axis(self, self.gammas, sample)
        return [kernel.with_params(gamma=gamma) for gamma in gammas] or [kernel]

    def _search(
        self, kernels: list[Kernel], sample: Sample, targets: Floats
    ) -> tuple[Kernel, Any, Floats]:
        """The best kernel, the place of each target's best alpha, and the residuals there."""
        intercept = check_flag("fit_intercept", self.fit_intercept)
        per_target = check_flag("alpha_per_target", self.alpha_per_target)
        trial = _Trial(sample, targets, self.alphas_, intercept, per_target, self.n_jobs)
        best, least, paths = None, np.inf, []
        with progress_bar(type(self).__name__, self.verbose) as progress:
            edges = np.linspace(0, 1, len(kernels) + 1)
            outcomes = (
                spreading.spread(trial.run, kernels, sample.X, progress)
                if spreading.has_cluster() and len(kernels) > 1
                else (
                    trial.run(kernel, part_of(progress, *edges[at : at + 2]))
                    for at, kernel in enumerate(kernels)
                )
            )
            for kernel, outcome in zip(kernels, outcomes, strict=True):
                paths.append(outcome.path)
                if outcome.error < least:
                    best, least = (kernel, outcome.places, outcome.residuals), outcome.error
        if best is None:
            raise ValueError(
                "No alpha has a leave-one-out error. Scale the features, or raise alphas."
            )
        self.mse_path_ = np.array(paths)
        grids.warn_if_alphas_fall_short(self.alphas, self.alphas_, np.fmin.reduce(self.mse_path_))
        return best

    def _model(self, kernel: Kernel) -> KernelRidge:
        shared = ("fit_intercept", "max_memory", "n_jobs")
        model = KernelRidge(self.alpha_, **{name: getattr(self, name) for name in shared})
        if not isinstance(self.kernel, str):
            return model.set_params(kernel=kernel)
        return model.set_params(
            kernel=self.kernel, gamma=self.gamma_, degree=self.degree, coef0=self.coef0
        )
