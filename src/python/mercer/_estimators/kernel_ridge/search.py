"""The choice of kernel ridge's parameters by exact leave-one-out."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from mercer._engine.duplicates import MergedRows, row_keys
from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelEstimator, KernelLike, all_or_nothing
from mercer._estimators.kernel_ridge import alpha_search
from mercer._estimators.kernel_ridge.alpha_search import AlphaResult, AlphaSearch
from mercer._estimators.kernel_ridge.exact import KernelRidge
from mercer._estimators.search import cluster, grids
from mercer._estimators.search.adaptive_grid import search_axis
from mercer._support.arrays import Floats, MatrixLike, check_targets, check_weights, take_rows
from mercer._support.memory import memory_budget
from mercer._support.parameters import check_flag
from mercer._support.progress import part_of, progress_bar
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample

# Each gamma is expensive, so a further one is tried only if the last lowered the error by this
# share.
_LEAST_GAIN = 0.01
# At this share of the usual gamma, a kernel is nearly linear, so it can use columns of small
# variance beside one of large variance.
_WIDE = 0.001


class _Choice(NamedTuple):
    kernel: Kernel
    result: AlphaResult


@dataclass(eq=False, repr=False)
class KernelRidgeCV(MultiOutputMixin, RegressorMixin, KernelEstimator):
    """Kernel ridge with the alpha, and optionally the gamma, of least leave-one-out squared error.

    The residuals are exact, and come from one reduction of the kernel matrix for each gamma. A row
    is left out together with its exact copies, so a weight of k still counts as k copies.

    Parameters
    ----------
    alphas : int or array-like, default=17
        The values to try, or how many. A count spans 1e-6 to 100 times a row's weight times the
        rows' variance in the kernel's feature space. That range grows if the data need it, and the
        choice ignores the errors of rows that lie far from all others.
    kernel : str, Kernel or callable, default="rbf"
        A name, a kernel object, or a function of two blocks of rows.
    gamma : float or {"scale", "median", "auto"}, default="scale"
        The gamma of a named kernel, if `gammas` is not given.
    gammas : int or array-like, default=None
        The values to try instead of `gamma`, or how many. A count gets a range that suits the data.
        For `GlobalAlignment` they set sigma, with gamma = 1 / (2 · sigma²).
    degree : float, default=3
        The degree of "poly".
    coef0 : float, default=1
        The constant term of a named kernel.
    fit_intercept : bool, default=True
        Whether the function has a constant term. That term is not penalised.
    alpha_per_target : bool, default=False
        Whether each target gets its own alpha. All targets share one gamma.
    max_memory : float, default=None
        The solver's memory, in MB. `None` means half of what the process may use.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
        The chosen alpha.
    gamma_ : float, tuple or None
        The chosen gamma. It is `None` if the kernel has no gamma.
    best_params_ : dict
        The choice, as parameters of `KernelRidge`.
    best_estimator_ : KernelRidge
        The model with that choice, fitted on all rows. It makes the predictions.
    loo_residuals_ : ndarray with the shape of y
        The targets minus their leave-one-out predictions, at that choice.
    best_score_ : float
        Minus the weighted mean square of those residuals.
    alphas_ : ndarray of shape (n_alphas,)
        The alphas that were tried.
    mse_path_ : ndarray of shape (n_gammas, n_alphas)
        The mean square at each point of the grid. It is inf where a point was not tried.
    """

    alphas: int | ArrayLike = 17
    _: KW_ONLY
    kernel: KernelLike = "rbf"
    gamma: float | str = "scale"
    gammas: int | ArrayLike | None = None
    degree: float = 3
    coef0: float = 1
    fit_intercept: bool = True
    alpha_per_target: bool = False
    max_memory: float | None = None
    verbose: bool | int = False
    n_jobs: int | None = None

    _default_score = "neg_mean_squared_error"
    _saved: ClassVar[fields.Fields] = {
        **fields.INPUTS,
        "best_estimator_": fields.Part(KernelRidge),
        "best_params_": fields.TABLE,
        "best_score_": fields.NUMBER,
        "alphas_": fields.Figures("alphas"),
        "mse_path_": fields.Figures("gammas", "alphas"),
        "loo_residuals_": fields.Figures("rows", "targets?"),
        "alpha_": fields.AnyOf(fields.Figures("targets"), fields.NUMBER),
        "gamma_": fields.Maybe(fields.AnyOf(fields.NUMBER, fields.Instance(tuple))),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Score every point of the grid, and fit the best on all rows.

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
        rows, y = self._check_training(X, y, multi_output=True)
        y = check_targets(y)
        targets, weights = y.reshape(len(y), -1), check_weights(sample_weight, len(y))
        threads = thread_count(self.n_jobs)
        merged = MergedRows(rows, row_keys(targets, threads), weights, threads)
        if len(merged.rows) < 2:
            raise ValueError("Leave-one-out needs at least two different rows; got 1 sample.")
        sample = Sample(rows, merged.rows, merged.weights)
        kernel, (_, alphas, _, residuals) = self._search(sample, targets[merged.rows])
        self.alpha_ = alphas if self.alpha_per_target and y.ndim == 2 else float(alphas[0])
        place = grids.GammaPlace.of(kernel)
        self.gamma_ = place.owner.get_params(deep=False).get("gamma")
        self.best_params_: dict[str, Any] = {"alpha": self.alpha_}
        if self.gamma_ is not None or place.is_sigma:
            self.best_params_[place.argument(self)] = kernel.get_params()[place.key]
        shares = merged.weights / merged.weights.sum()
        squares = np.einsum("i,ij,ij->", shares, residuals, residuals)
        self.best_score_ = -float(squares) / targets.shape[1]
        all_residuals = np.empty(targets.shape)
        merged.to_copies(residuals, all_residuals)
        del residuals
        self.best_estimator_ = self._estimator(kernel).fit(X, y, sample_weight)
        if len(unused := np.flatnonzero(weights == 0)):  # No fit saw these rows.
            predictions = self.best_estimator_._function()(take_rows(rows, unused), threads)
            all_residuals[unused] = targets[unused] - predictions
        self.loo_residuals_ = all_residuals.reshape(y.shape)
        return self

    @property
    def coef_(self) -> Floats:
        """The feature weights of `best_estimator_`. It needs the linear kernel."""
        check_is_fitted(self)
        return self.best_estimator_.coef_

    def predict(self, X: MatrixLike) -> Floats:
        """Return the predictions of `best_estimator_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The new rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, in float64.
        """
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    def _gammas(self, sample: Sample) -> tuple[Kernel, grids.Axis | None]:
        """Return the kernel, at the middle of the gammas if there are any."""
        if self.gammas is None:
            return self._resolve_kernel(sample), None
        if not (isinstance(self.gamma, str) and self.gamma == "scale"):
            raise ValueError("KernelRidgeCV takes gamma or gammas, not both.")
        kernel, gammas = grids.gamma_axis(self, self.gammas, sample, default=None)
        return grids.with_gamma(kernel, gammas.middle) if gammas else kernel, gammas

    def _alpha_search(self, kernel: Kernel, sample: Sample, targets: Floats) -> AlphaSearch:
        intercept = check_flag("fit_intercept", self.fit_intercept)
        per_target = check_flag("alpha_per_target", self.alpha_per_target)
        memory = memory_budget(self.max_memory)
        alpha_search.require_room_for(kernel, sample, targets.shape[1], memory)
        unit = cache(partial(alpha_search.alpha_unit, kernel, sample))
        alphas, extended = (
            grids.alpha_axis(self.alphas, sample.weights, unit, share)
            for share in (1, grids.weakest_share(kernel, sample))
        )
        score_weights = sample.weights
        if alphas.is_automatic:  # No single row may decide the choice.
            is_far = grids.far_rows(kernel, sample, thread_count(self.n_jobs))
            score_weights = grids.scoring_weights(score_weights) * ~is_far
        return AlphaSearch(
            sample,
            targets,
            score_weights,
            alphas,
            extended,
            intercept,
            per_target,
            memory,
            self.n_jobs,
        )

    def _search(self, sample: Sample, targets: Floats) -> _Choice:
        """Return the best kernel and its result, and set `alphas_` and `mse_path_`."""
        kernel, gammas = self._gammas(sample)
        search = self._alpha_search(kernel, sample, targets)
        paths: dict[float, dict[float, float]] = {}
        best: _Choice | None = None

        def results(kernels: list[Kernel]) -> Iterator[AlphaResult]:
            shown = part_of(progress, 0.9, 0.9) if paths else part_of(progress, 0, 0.9)
            if cluster.has_cluster() and len(kernels) > 1:
                return iter(cluster.run_tasks(search.run, kernels, sample.X, shown))
            edges = pairwise(np.linspace(0, 1, len(kernels) + 1))
            # Unlike `map`, a generator does not take a kernel's StopIteration for its own end.
            pairs = zip(kernels, edges, strict=True)
            return (search.run(each, part_of(shown, *ends)) for each, ends in pairs)

        def errors_at(values: list[float]) -> Floats:
            nonlocal best
            kernels = [grids.with_gamma(kernel, value) if gammas else kernel for value in values]
            errors = []
            for value, each, result in zip(values, kernels, results(kernels), strict=True):
                paths[value] = result.path
                errors.append([result.error])
                if result.error < (best.result.error if best else np.inf):
                    best = _Choice(each, result)
            return np.array(errors)

        axis = gammas or grids.Axis.listed([1.0])
        has_narrow_columns = search.extended_alphas != search.alphas
        if axis.is_automatic and has_narrow_columns and grids.is_bounded(kernel):
            wide = axis.nearest(axis.middle * _WIDE)
            axis = replace(axis, values=sorted({wide, *axis.values}))
        with progress_bar(type(self).__name__, self.verbose) as progress:
            search_axis(axis, errors_at, _LEAST_GAIN)
        if best is None:
            raise ValueError(
                "No alpha has a leave-one-out error. Scale the features, or raise alphas."
            )
        alphas = search.alphas.in_order(set().union(*paths.values()))
        self.alphas_ = np.array(alphas)
        ordered = [paths[gamma] for gamma in axis.in_order(paths)]
        self.mse_path_ = np.array([[path.get(x, np.inf) for x in alphas] for path in ordered])
        return best

    def _estimator(self, kernel: Kernel) -> KernelRidge:
        """Return an unfitted `KernelRidge` with the chosen parameters."""
        shared = ("fit_intercept", "max_memory", "n_jobs")
        model = KernelRidge(self.alpha_, **{name: getattr(self, name) for name in shared})
        if not isinstance(self.kernel, str):
            return model.set_params(kernel=kernel)
        own = {name: getattr(self, name) for name in ("degree", "coef0") if hasattr(kernel, name)}
        return model.set_params(kernel=self.kernel, gamma=self.gamma_, **own)
