"""The choice of kernel ridge's parameters by exact leave-one-out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from mercer._engine.duplicates import MergedRows, row_keys
from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators.base import KernelEstimator, KernelLike, all_or_nothing
from mercer._estimators.fields import (
    INPUTS,
    NUMBER,
    TABLE,
    AnyOf,
    Fields,
    Figures,
    Instance,
    Maybe,
    Part,
)
from mercer._estimators.kernel_ridge.alpha_search import (
    Outcome,
    Trial,
    alpha_unit,
    require_room_for,
)
from mercer._estimators.kernel_ridge.exact import KernelRidge
from mercer._estimators.search import cluster, grids
from mercer._estimators.search.adaptive_grid import search_axis
from mercer._support.arrays import Floats, MatrixLike, Rows, check_targets, check_weights, take_rows
from mercer._support.memory import memory_budget
from mercer._support.parameters import check_flag
from mercer._support.progress import part_of, progress_bar
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample

# A further gamma costs as much as the first, so the last must have lowered the error by this share.
_LEAST_GAIN = 0.01
# At this share of the usual gamma, a kernel sees narrow columns beside a broad one.
_WIDE = 0.001


class _Choice(NamedTuple):
    kernel: Kernel
    outcome: Outcome


class KernelRidgeCV(MultiOutputMixin, RegressorMixin, KernelEstimator):
    """Kernel ridge with the alpha, and perhaps the gamma, of least leave-one-out squared error.

    The residuals are exact, and come from one reduction of the matrix for each gamma. A row is left
    out together with its exact copies, so a weight of k still counts as k copies.

    Parameters
    ----------
    alphas : the values to try; or a count, for that many from 1e-6 to 100 times a row's weight and
        the rows' variance in the kernel's feature space. That range grows if the data need it, and
        the choice then ignores the errors of rows that lie far from all others.
    gammas : values to try instead of `gamma`; or a count, for a range that suits the data.
    alpha_per_target : whether each target gets its own alpha. They share gamma.

    A kernel function gets blocks of rows. The other parameters are `KernelRidge`'s.

    Attributes
    ----------
    alpha_, gamma_, best_params_ : the choice. `gamma_` is `None` if the kernel has no gamma.
    best_estimator_ : the `KernelRidge` with that choice, on all rows. It makes the predictions.
    loo_residuals_ : y less the leave-one-out prediction, at that choice.
    best_score_ : minus their weighted mean square.
    mse_path_ : that mean square for each gamma and each of `alphas_`; inf where it was not tried.
    """

    _saved: ClassVar[Fields] = {
        **INPUTS,
        "best_estimator_": Part(KernelRidge),
        "best_params_": TABLE,
        "best_score_": NUMBER,
        "alphas_": Figures("alphas"),
        "mse_path_": Figures("gammas", "alphas"),
        "loo_residuals_": Figures("rows", "targets?"),
        "alpha_": AnyOf(Figures("targets"), NUMBER),
        "gamma_": Maybe(AnyOf(NUMBER, Instance(tuple))),
    }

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
        with limit_blas(self.n_jobs):
            merged = self._merge(rows, targets, weights)
            sample = Sample(rows, merged.rows, merged.weights)
            kernel, (_, alphas, _, residuals) = self._search(sample, targets[merged.rows])
        self.alpha_ = alphas if self.alpha_per_target and y.ndim == 2 else float(alphas[0])
        self.gamma_ = kernel.get_params(deep=False).get("gamma")
        self.best_params_: dict[str, Any] = {"alpha": self.alpha_}
        if self.gamma_ is not None:
            self.best_params_["gamma" if isinstance(self.kernel, str) else "kernel__gamma"] = (
                self.gamma_
            )
        squares = np.einsum(
            "i,ij,ij->", merged.weights / merged.weights.sum(), residuals, residuals
        )
        self.best_score_ = -float(squares) / targets.shape[1]
        all_residuals = np.empty(targets.shape)
        merged.to_copies(residuals, all_residuals)
        del residuals
        self.best_estimator_ = self._model(kernel).fit(X, y, sample_weight)
        if len(unused := np.flatnonzero(weights == 0)):  # no fit saw these
            predictions = self.best_estimator_._expansion()(
                take_rows(rows, unused), thread_count(self.n_jobs)
            )
            all_residuals[unused] = targets[unused] - predictions
        self.loo_residuals_ = all_residuals.reshape(y.shape)
        return self

    @property
    def coef_(self) -> Floats:
        """The weights of `best_estimator_`; for the linear kernel only."""
        check_is_fitted(self)
        return self.best_estimator_.coef_

    def predict(self, X: MatrixLike) -> Floats:
        """The prediction of `best_estimator_`."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    def _merge(self, X: Rows, targets: Floats, weights: Floats) -> MergedRows:
        threads = thread_count(self.n_jobs)
        merged = MergedRows(X, row_keys(targets, threads), weights, threads)
        if len(merged.rows) < 2:
            raise ValueError("Leave-one-out needs at least two different rows; got 1 sample.")
        return merged

    def _gammas(self, sample: Sample) -> tuple[Kernel, grids.Axis | None]:
        """Return the kernel, at the middle of the gammas if there are any."""
        if self.gammas is None:
            return self._resolve_kernel(sample), None
        if not (isinstance(self.gamma, str) and self.gamma == "scale"):
            raise ValueError("KernelRidgeCV takes gamma or gammas, not both.")
        kernel, gammas = grids.gamma_axis(self, self.gammas, sample, default=None)
        return kernel.with_params(gamma=gammas.middle) if gammas else kernel, gammas

    def _trial(self, kernel: Kernel, sample: Sample, targets: Floats) -> Trial:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        per_target = check_flag("alpha_per_target", self.alpha_per_target)
        memory = memory_budget(self.max_memory)
        require_room_for(kernel, sample, targets.shape[1], memory)
        unit, scored = cache(partial(alpha_unit, kernel, sample)), sample.weights
        alphas, weaker = (
            grids.alpha_axis(self.alphas, sample.weights, unit, share)
            for share in (1, grids.weakest_share(kernel, sample))
        )
        if alphas.is_automatic:  # no single row may decide the choice
            scored = grids.scoring_weights(scored)
            scored = scored * ~grids.far_rows(kernel, sample, thread_count(self.n_jobs))
        return Trial(
            sample, targets, scored, alphas, weaker, intercept, per_target, memory, self.n_jobs
        )

    def _search(self, sample: Sample, targets: Floats) -> _Choice:
        """Sets `alphas_` and `mse_path_`."""
        kernel, gammas = self._gammas(sample)
        trial = self._trial(kernel, sample, targets)
        paths: dict[float, dict[float, float]] = {}
        best: _Choice | None = None

        def outcomes(kernels: list[Kernel]) -> Iterator[Outcome]:
            shown = part_of(progress, 0.9, 0.9) if paths else part_of(progress, 0, 0.9)
            if cluster.has_cluster() and len(kernels) > 1:
                return iter(cluster.run_tasks(trial.run, kernels, sample.X, shown))
            edges = np.linspace(0, 1, len(kernels) + 1)
            return (
                trial.run(each, part_of(shown, *edges[at : at + 2]))
                for at, each in enumerate(kernels)
            )

        def errors_at(values: list[float]) -> Floats:
            nonlocal best
            kernels = [kernel.with_params(gamma=value) if gammas else kernel for value in values]
            errors = []
            for value, each, outcome in zip(values, kernels, outcomes(kernels), strict=True):
                paths[value] = outcome.path
                errors.append([outcome.error])
                if outcome.error < (best.outcome.error if best else np.inf):
                    best = _Choice(each, outcome)
            return np.array(errors)

        axis = gammas or grids.Axis.listed([1.0])
        if axis.is_automatic and trial.weaker_alphas != trial.alphas and grids.is_bounded(kernel):
            wide = axis.nearest(axis.middle * _WIDE)
            axis = replace(axis, values=sorted({wide, *axis.values}))
        with progress_bar(type(self).__name__, self.verbose) as progress:
            search_axis(axis, errors_at, _LEAST_GAIN)
        if best is None:
            raise ValueError(
                "No alpha has a leave-one-out error. Scale the features, or raise alphas."
            )
        alphas = trial.alphas.in_order(set().union(*paths.values()))
        self.alphas_ = np.array(alphas)
        self.mse_path_ = np.array(
            [
                [paths[gamma].get(alpha, np.inf) for alpha in alphas]
                for gamma in axis.in_order(paths)
            ]
        )
        return best

    def _model(self, kernel: Kernel) -> KernelRidge:
        shared = ("fit_intercept", "max_memory", "n_jobs")
        model = KernelRidge(self.alpha_, **{name: getattr(self, name) for name in shared})
        if not isinstance(self.kernel, str):
            return model.set_params(kernel=kernel)
        own = {name: getattr(self, name) for name in ("degree", "coef0") if hasattr(kernel, name)}
        return model.set_params(kernel=self.kernel, gamma=self.gamma_, **own)
