"""Gaussian process regression."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, get_tags

from mercer._engine.threads import thread_count
from mercer._estimators.base import KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.gp import setup
from mercer._estimators.gp.arguments import LBFGS
from mercer._estimators.gp.prediction import FittedProcess
from mercer._estimators.gp.setup import FEW_MONOMIALS, TargetSizes
from mercer._solvers.gp.evidence import ExactProcess, Posterior, Process, SparseProcess
from mercer._solvers.gp.learning import Learner, Optimizer, within_bounds
from mercer._solvers.gp.noise import resolvable_share
from mercer._solvers.gp.starts import RowStatistics, draw_inducing
from mercer._solvers.gp.weight_space import MonomialProcess, is_polynomial, monomials_of
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    check_targets,
    check_weights,
    read_only,
    take_rows,
)
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget, require_memory
from mercer._support.parameters import check_bounds, check_flag, check_integer, check_real
from mercer.kernels import Kernel
from mercer.kernels._parameters import Bounds
from mercer.kernels._translation import has_noise, split_noise

_DEFAULT_NOISE = 0.1

# A fit holds up to three float64 arrays of the shape of y.
_BYTES_PER_TARGET = 24.0

# The share of the targets' size by which the jitter may move the mean without a warning.
_HARMLESS_SHIFT = 1e-2


@dataclass(eq=False, repr=False)
class GPRegressor(MultiOutputMixin, RegressorMixin, FittedProcess):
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
    n_inducing : int, default=None
        If set, the model is the variational approximation on this many rows, drawn at random. Use
        it for many rows.
    max_memory : float, default=None
        The memory for a fit or a covariance, in MB. By default it is half of what the process may
        use.
    random_state : int, RandomState or None, default=None
        The source of the restarts and of the inducing rows.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.
    optimizer : "fmin_l_bfgs_b", callable or None, default="fmin_l_bfgs_b"
        As in scikit-learn, a function replaces L-BFGS, and None means `optimize=False`.
    n_restarts_optimizer : int, default=0
        scikit-learn's name for `n_restarts`.
    copy_X_train : bool, default=True
        It has no effect, because the model always copies the rows.

    Attributes
    ----------
    kernel_ : Kernel
        The learnt kernel. It works in any other estimator.
    noise_ : float
        The learnt variance of the noise.
    log_marginal_likelihood_value_ : float
        The log likelihood at those values. With `n_inducing`, it is a lower bound.
    """

    kernel: KernelLike | None = "rbf"  # type: ignore[assignment]
    _: KW_ONLY
    gamma: float | str = "scale"
    degree: float = 3
    coef0: float = 1
    noise: float = _DEFAULT_NOISE
    noise_bounds: Bounds | str | None = None
    optimize: bool = True
    n_restarts: int = 0
    normalize_y: bool = True
    n_inducing: int | None = None
    max_memory: float | None = None
    random_state: RandomStateLike = None
    verbose: bool | int = False
    n_jobs: int | None = None
    optimizer: str | Optimizer | None = LBFGS
    n_restarts_optimizer: int = 0
    copy_X_train: bool = True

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
        self._check_options()
        given, y = self._check_training(X, y, multi_output=True)
        y = check_targets(y)
        weights = check_weights(sample_weight, len(y))
        if self._learns:
            weights = setup.without_copies(given, y, weights, thread_count(self.n_jobs))
        X, kept, is_stored = given, np.flatnonzero(weights), get_tags(self).input_tags.pairwise
        if len(kept) < len(y):
            is_square = is_stored and X.shape[0] == X.shape[1]
            X = X[np.ix_(kept, kept)] if is_square else take_rows(X, kept)
            y, weights = y[kept], weights[kept]
        budget = memory_budget(self.max_memory)
        require_memory(_BYTES_PER_TARGET * y.size, budget, f"y of shape {y.shape}", "Split it.")
        data = RowStatistics.of(X, weights, is_stored=is_stored)
        targets, varies = self._standardised(y, data.sample.weights)
        try:
            posterior = self._solve(data, targets, varies)
        except NotPositiveDefiniteError:
            raise ValueError(
                f"The kernel matrix with noise={self.noise:g} is not positive definite. Raise "
                "noise, or use a kernel that is."
            ) from None
        if posterior.jitter_shift > _HARMLESS_SHIFT * np.abs(targets).max():
            warnings.warn(
                f"A noise of {self.noise_:g} is lost in the rounding of this kernel matrix, so a "
                "larger one was used. Raise noise, or standardise the features.",
                stacklevel=3,
            )
        self._rows, self._coef = kept[posterior.rows], posterior.coef
        self._factor = posterior.factor
        self._root, self._monomials = posterior.root, posterior.monomials
        self.log_marginal_likelihood_value_ = posterior.evidence
        self._centres = read_only(self.kernel_._centres(given, self._rows))
        self._packed = Derived()
        return self

    def _check_options(self) -> None:
        check_real("noise", self.noise, at_least=0)
        if self.n_inducing is not None:
            check_integer("n_inducing", self.n_inducing, at_least=1)
            if self.noise == 0 and not self._learns and not callable(self.kernel):
                raise ValueError("n_inducing needs a noise above 0.")
        has_bounds = not (self.noise_bounds is None or isinstance(self.noise_bounds, str))
        self._check_learning(*["noise_bounds"] * has_bounds)

    def _standardised(self, y: Floats, weights: Floats) -> tuple[Floats, Indices]:
        """Return the targets, and the columns that vary by more than rounding."""
        self._is_flat, y = y.ndim == 1, y.reshape(len(y), -1)
        largest = np.abs(y).max(axis=0)
        if extreme := [size for size in largest if size and not 1e-100 < size < 1e100]:
            raise ValueError(
                f"A target of size {extreme[0]:.3g} has no variance in float64. Scale the targets."
            )
        varies = np.ptp(y, axis=0) > 4 * np.spacing(largest)
        self._offset, self._scale = np.zeros(y.shape[1]), np.ones(y.shape[1])
        if not check_flag("normalize_y", self.normalize_y):
            return y, np.flatnonzero(varies)
        shares = weights / weights.sum()
        self._offset = y[0] + np.einsum("i,ij->j", shares, y - y[0])
        targets = (y - self._offset) * varies
        deviations = np.sqrt(np.einsum("i,ij,ij->j", shares, targets, targets))
        self._scale = np.where(deviations > 0, deviations, 1)
        targets /= self._scale
        return targets, np.flatnonzero(varies)

    def _solve(self, data: RowStatistics, targets: Floats, varies: Indices) -> Posterior:
        """Set `kernel_` and `noise_` from the targets that vary, and return the posterior."""
        informative = targets[:, varies] if 0 < len(varies) < targets.shape[1] else targets
        sizes = TargetSizes.of(informative, data.weights)
        random, whole = (
            check_random_state(self.random_state),
            self._first_kernel(data, sizes.square, is_centred=self.normalize_y),
        )
        kernel, _ = split_noise(whole)
        noise, bounds = self._noise(whole, sizes, in_monomials=False)
        is_noisy = bounds[0] > 0 if self._learns else noise > 0
        process_of = self._choose_process(kernel, is_noisy, data, targets.shape[1], random)
        process = process_of(informative)
        chosen = (
            self._learn(process, whole, data, sizes, random) if self._learns else (kernel, noise)
        )
        self.kernel_, self.noise_ = chosen
        if informative is targets:
            return process.posterior(*chosen)
        evidence = process.likelihood(*chosen)
        return process_of(targets).posterior(*chosen)._replace(evidence=evidence)

    def _learn(
        self,
        process: Process,
        whole: Kernel,
        data: RowStatistics,
        sizes: TargetSizes,
        random: np.random.RandomState,
    ) -> tuple[Kernel, float]:
        """Return the likeliest kernel and noise. `whole` is the start, with its white noise."""
        kernel, share, in_monomials = (
            split_noise(whole)[0],
            0.0,
            isinstance(process, MonomialProcess),
        )
        noise, (low, high) = self._noise(whole, sizes, in_monomials=in_monomials)
        is_usual = noise == _DEFAULT_NOISE and whole is kernel and self.normalize_y
        noises = sizes.noises(None if is_usual else noise) if low < high else [noise]
        if low < high and isinstance(process, ExactProcess | SparseProcess):
            share = resolvable_share(data.sample.size)
            process = process._replace(least_share=share)
        is_cheap = isinstance(process, MonomialProcess) and process.size <= FEW_MONOMIALS
        starts = setup.choose_starts(
            kernel, noises, data, sizes, is_automatic=self._is_automatic, is_cheap=is_cheap
        )
        kernel, noise = self._likeliest(Learner(process, (low, high)), starts, random)
        # Learning cannot tell apart the noises that are too small for every row.
        diagonal = kernel._self_values(data.sample.X, thread_count(self.n_jobs))
        least = min(share * float((diagonal * data.weights).min()), high)
        return kernel, max(noise, least)

    def _noise(
        self, kernel: Kernel, sizes: TargetSizes, *, in_monomials: bool
    ) -> tuple[float, Bounds]:
        """Return the noise and its bounds. Beside a WhiteKernel, `noise` counts only if set."""
        level, (low, high) = setup.white_noise(split_noise(kernel)[1])
        noise, limits = float(self.noise), self.noise_bounds
        if has_noise(kernel) and limits is None:
            noise, limits = 0.0 if noise == _DEFAULT_NOISE else noise, "fixed"
        if limits is None:
            least, most = sizes.noise_bounds(noise, in_monomials=in_monomials)
        elif isinstance(limits, str) and limits == "fixed":
            least, most = noise, noise
        else:
            least, most = check_bounds("noise (noise_bounds)", limits)
        return noise + level, (least + low, most + high)

    def _choose_process(
        self,
        kernel: Kernel,
        is_noisy: bool,
        data: RowStatistics,
        outputs: int,
        random: np.random.RandomState,
    ) -> Callable[[Floats], Process]:
        """Return what makes the process for some targets, if `max_memory` has room for it."""
        X, weights, size = data.sample.X, data.weights, data.sample.size
        threads = thread_count(self.n_jobs)
        budget, held = memory_budget(self.max_memory), _BYTES_PER_TARGET * size * outputs
        count = size if self.n_inducing is None else min(self.n_inducing, size)
        start = within_bounds(kernel) if self._learns else kernel
        if is_noisy and is_polynomial(start):
            order = size // 4 if self.n_inducing is None else count
            limit = setup.monomial_limit(data, order, learns=self._learns)
            limit = min(limit, int((max(budget - held, 0) / 160) ** 0.5))
            if monomials := monomials_of(start, X.shape[1], limit):
                return lambda y: MonomialProcess(X, y, monomials, threads, weights, budget)
        if self.n_inducing is None:
            what = f"The exact process on {size:,} rows"
            require_memory(8.0 * size**2 + held, budget, what, "Set n_inducing.")
            return lambda y: ExactProcess(X, y, threads, weights)
        needed = 80.0 * count**2 + held
        require_memory(needed, budget, f"n_inducing={count:,}", "Use fewer.")
        inducing = draw_inducing(data, count, random)
        return lambda y: SparseProcess(X, y, inducing, threads, weights, budget - needed)
