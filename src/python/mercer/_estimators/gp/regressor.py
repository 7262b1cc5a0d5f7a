"""Gaussian process regression."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from mercer._engine.threads import thread_count
from mercer._estimators.base import (
    KernelLike,
    RandomStateLike,
    all_or_nothing,
    check_further_targets,
)
from mercer._estimators.gp.arguments import LBFGS
from mercer._estimators.gp.fitting import LearningProcess
from mercer._estimators.gp.setup import DEFAULT_NOISE, NoiseArguments
from mercer._estimators.gp.solvers import BYTES_PER_TARGET, SOLVERS
from mercer._estimators.gp.training import Training, check_variances, first_copies
from mercer._solvers.gp.learning import Optimizer
from mercer._solvers.gp.posterior import Prior
from mercer._solvers.gp.starts import RowStatistics
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import (
    MatrixLike,
    check_targets,
    check_weights,
    join_rows,
    read_only,
    take_rows,
)
from mercer._support.memory import memory_budget, require_memory
from mercer._support.parameters import check_choice, check_flag, check_integer, check_real
from mercer.kernels import RBF, Kernel
from mercer.kernels._parameters import Bounds
from mercer.kernels._translation import split_noise, translated


@dataclass(eq=False, repr=False)
class GPRegressor(MultiOutputMixin, RegressorMixin, LearningProcess):
    """Gaussian process regression, which learns the kernel's parameters and the noise.

    Parameters
    ----------
    kernel : str, Kernel or callable, default="rbf"
        The kernel from which learning starts. A kernel object keeps its form, and its `fixed` and
        `bounded` steer its parameters. scikit-learn's kernels work too, and their WhiteKernel is
        the noise. A name gets an amplitude. The default has a length scale for each feature.
        With more than 64 features it falls back to one shared scale, unless the data clearly
        favour separate ones. None means the default.
    gamma : float or {"scale", "median", "auto"}, default="scale"
        The gamma of a named kernel.
    degree : float, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1
        The offset of the "poly" and "sigmoid" kernels.
    noise : float, default=0.1
        The variance of the noise to start from, after `normalize_y`.
    noise_bounds : (float, float) or "fixed", default=None
        The bounds of the noise. By default it is at least 1e-8 of the targets' variance.
    optimize : bool, default=True
        If False, the kernel and the noise stay as they are.
    n_restarts : int, default=0
        How many more times to learn, from random values near the first ones.
    normalize_y : bool, default=True
        Whether to give the targets mean 0 and variance 1 first. Predictions are in the targets' own
        units either way.
    solver : {"auto", "cholesky", "ridge", "vecchia"}, default="auto"
        "cholesky" is exact. "ridge" has the exact mean and close deviations. "vecchia" approximates
        both, in time that grows only as the rows do. "auto" takes the first up to 10,000 rows, and
        the second up to 100,000. Past 3,000 rows, only an explicit "cholesky" learns the kernel on
        all rows at once. The others learn it on batches.
    n_inducing : int, default=None
        If set, the model is the variational approximation on this many rows, drawn at random. It is
        small and quick to predict with, but often far less accurate.
    max_memory : float, default=None
        The memory for a fit or a covariance, in MB. By default it is half of what the process may
        use.
    random_state : int, RandomState or None, default=None
        The source of the restarts and of the inducing rows.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.
    alpha : float or array-like of shape (n,), default=None
        The known variance of the noise, after `normalize_y`, for all rows or for each. As in
        scikit-learn, no other noise is then learnt, unless a WhiteKernel or `noise_bounds` asks.
    optimizer : "fmin_l_bfgs_b", callable or None, default="fmin_l_bfgs_b"
        As in scikit-learn, a function replaces L-BFGS, and None means `optimize=False`.
    n_restarts_optimizer : int, default=0
        scikit-learn's name for `n_restarts`.
    copy_X_train : bool, default=True
        It has no effect, because the model always copies the rows.
    n_targets : int, default=None
        The number of targets of the prior. `fit` checks that y has as many.

    Attributes
    ----------
    kernel_ : Kernel
        The learnt kernel. It works in any other estimator.
    noise_ : float
        The variance of the noise of a row of weight 1. It includes an `alpha` that is a number.
    log_marginal_likelihood_value_ : float
        The log likelihood at those values. With the "ridge" and "vecchia" solvers it is Vecchia's
        approximation, and with `n_inducing` it is a lower bound.
    """

    kernel: KernelLike | None = "rbf"  # type: ignore[assignment]
    _: KW_ONLY
    gamma: float | str = "scale"
    degree: float = 3
    coef0: float = 1
    noise: float = DEFAULT_NOISE
    noise_bounds: Bounds | str | None = None
    optimize: bool = True
    n_restarts: int = 0
    normalize_y: bool = True
    solver: str = "auto"
    n_inducing: int | None = None
    max_memory: float | None = None
    random_state: RandomStateLike = None
    verbose: bool | int = False
    n_jobs: int | None = None
    alpha: ArrayLike | None = None
    optimizer: str | Optimizer | None = LBFGS
    n_restarts_optimizer: int = 0
    copy_X_train: bool = True
    n_targets: int | None = None

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one target, or several that share the kernel and the noise.

        Parameters
        ----------
        X : array-like or sparse matrix
            The training rows, or their kernel matrix if the kernel is "precomputed".
        y : array-like of shape (n,) or (n, n_targets)
            The targets.
        sample_weight : array-like of shape (n,), default=None
            A row's noise is `noise` divided by its weight. A row of weight 0 is left out.

        Returns
        -------
        GPRegressor
            This estimator.
        """
        return self._fit(X, y, sample_weight)

    @all_or_nothing
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        alpha: ArrayLike | None = None,
    ) -> Self:
        """Add rows, and keep the kernel and the noise. If the model is not fitted, fit it.

        The result is that of a fit on all the rows with `kernel_`, `noise_` and `optimize=False`.
        If `solver_` is "cholesky", one more row takes time in proportion to n², and not to n³. The
        other solvers solve for all the rows again.

        Parameters
        ----------
        X : array-like or sparse matrix
            The new rows.
        y : array-like of shape (n,) or (n, n_targets)
            Their targets.
        sample_weight : array-like of shape (n,), default=None
            Their weights, as in `fit`.
        alpha : float or array-like of shape (n,), default=None
            Their known noise, beside `noise_`. It is needed if each earlier row had its own.

        Returns
        -------
        GPRegressor
            This estimator.
        """
        if not hasattr(self, "_posterior"):
            return self._fit(X, y, sample_weight, alpha)
        earlier = self._kept("partial_fit", needs_features=True)
        X = self.kernel_._without_unread(self._check_queries(X))
        count = X.shape[0]
        y = check_further_targets(y, count, len(self._scale))
        weights = check_weights(sample_weight, count, may_be_zero=True)
        alphas = self._new_alphas(alpha, count)
        more, kept = Training.of(X, y, weights, alphas, np.arange(count), earlier.is_normalised)
        self._training = earlier.followed_by(more)
        if len(kept):
            data, scaling = self._training.standardised(
                join_rows(self._centres, take_rows(X, kept))
            )
            limits = thread_count(self.n_jobs), memory_budget(self.max_memory)
            with _naming_the_noise(self.noise_):
                self._solve(
                    lambda each: self._posterior.extended(self.kernel_, self.noise_, each, *limits),
                    data,
                    scaling,
                )
            self._rows = np.append(self._rows, len(earlier.weights) + kept)
            self._centres = read_only(data.X)
        return self

    def _fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        alpha: ArrayLike | None = None,
    ) -> Self:
        self._check_options()
        given, y = self._check_training(X, y, multi_output=True)
        y = check_targets(y)
        self._is_flat, y = y.ndim == 1, y.reshape(len(y), -1)
        if self.n_targets not in (None, y.shape[1]):
            raise ValueError(f"n_targets is {self.n_targets}, but y has {y.shape[1]} targets.")
        budget = memory_budget(self.max_memory)
        require_memory(BYTES_PER_TARGET * y.size, budget, f"y of shape {y.shape}", "Split it.")
        weights = check_weights(sample_weight, len(y))
        if alpha is None and self._has_row_alphas:
            alpha = self.alpha
        alphas = None if alpha is None else check_variances(alpha, len(y))
        firsts, self._has_own_noises = np.arange(len(y)), alphas is not None
        if self._learns and alphas is None:
            firsts = first_copies(given, y, weights, thread_count(self.n_jobs))
        training, kept = Training.of(given, y, weights, alphas, firsts, bool(self.normalize_y))
        X = given if len(kept) == len(y) else self._take_training(given, kept)
        data, scaling = training.standardised(X)
        noise = self._noise_arguments()
        with _naming_the_noise(self.noise if noise.alpha is None else noise.alpha):
            rows = self._learn_and_solve(data, scaling, noise)
        if (idle := training.unweighted) is not None:
            training = training._replace(unweighted=read_only(self.kernel_._without_unread(idle)))
        self._training = training if self.n_inducing is None else None
        self._rows = kept if self.n_inducing is None else kept[rows]
        self._centres = read_only(self.kernel_._centres(given, self._rows))
        return self

    def _check_options(self) -> None:
        check_real("noise", self.noise, at_least=0)
        check_flag("normalize_y", self.normalize_y)
        if self.n_targets is not None:
            check_integer("n_targets", self.n_targets, at_least=1)
        check_choice("solver", self.solver, SOLVERS)
        if self.n_inducing is not None:
            check_integer("n_inducing", self.n_inducing, at_least=1)
            if self.solver != "auto":
                raise ValueError(f'n_inducing has its own solver, but solver is "{self.solver}".')
            is_noisy = self.noise or callable(self.kernel) or self.alpha is not None
            if not (is_noisy or self._learns):
                raise ValueError("n_inducing needs a noise above 0.")
        has_bounds = not (self.noise_bounds is None or isinstance(self.noise_bounds, str))
        self._check_learning(*["noise_bounds"] * has_bounds)

    @property
    def _has_row_alphas(self) -> bool:
        return self.alpha is not None and np.ndim(self.alpha) > 0

    def _noise_arguments(self) -> NoiseArguments:
        """Return what is said of the noise that all rows share."""
        alpha = 0.0 if self._has_own_noises else None
        if self.alpha is not None and not self._has_row_alphas:
            alpha = float(check_variances(self.alpha, 1)[0])
        return NoiseArguments(float(self.noise), self.noise_bounds, alpha)

    def _noise_beside_theta(self) -> float:
        whole = translated(self.kernel)
        has_whites = whole is not self.kernel and split_noise(whole)[1]
        return self._noise_arguments().beside_white(whole) if has_whites else self.noise_

    def _or_prior(self, X: MatrixLike) -> Self:
        if hasattr(self, "_posterior"):
            return self
        self._check_options()
        prior = copy.copy(self).set_params(optimize=False)
        X = prior._check_training(X)
        if self._has_default_kernel:
            whole: Kernel = RBF(length_scale=1.0)
        elif self._has_kernel("precomputed"):
            raise ValueError("A precomputed kernel has no prior for new rows. Call fit first.")
        else:
            data = RowStatistics.of(X, np.ones(X.shape[0]), is_stored=False)
            whole = prior._first_kernel(data, 1, is_centred=False)
        prior._has_own_noises = self._has_row_alphas
        prior.kernel_, prior.noise_ = split_noise(whole)[0], prior._noise_arguments().start(whole)
        outputs = self.n_targets or 1
        prior._offset, prior._scale = np.zeros(outputs), np.ones(outputs)
        prior._posterior, prior._is_flat = Prior(outputs), outputs == 1
        prior._centres, prior._rows = np.empty((0, 0)), np.empty(0, np.int64)
        return prior


@contextmanager
def _naming_the_noise(noise: float) -> Iterator[None]:
    try:
        yield
    except NotPositiveDefiniteError:
        raise ValueError(
            f"The kernel matrix with noise={noise:g} is not positive definite. Raise noise, or use "
            "a kernel that is."
        ) from None
