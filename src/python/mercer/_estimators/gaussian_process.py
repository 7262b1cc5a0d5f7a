"""Gaussian process regression."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state

from mercer._arrays import Floats, MatrixLike, Rows, as_dense, batches, check_targets, read_only
from mercer._base import Derived, KernelEstimator, KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.diagonals import own_values
from mercer._expansion import Expansion
from mercer._memory import memory_budget, require_memory, require_room
from mercer._native import core
from mercer._parameters import check_bounds, check_flag, check_integer, check_real
from mercer._progress import progress_bar
from mercer._solvers.cholesky import NotPositiveDefiniteError
from mercer._solvers.evidence import Exact, Process, Sparse
from mercer._solvers.learning import Learnt, learn, likeliest
from mercer._sources import Against
from mercer._threads import limit_blas, safe_blas, thread_count
from mercer.kernels import RBF, Constant, Kernel
from mercer.kernels._limits import Bounds
from mercer.kernels._gamma import Sample, median_distance

# Each scale costs a pass over the matrix at every step.
_MAX_OWN_SCALES = 64

# As shares of the targets' mean square. Below the first, the likelihood is mostly rounding.
_LEAST_NOISE = 1e-8
_MOST_NOISE = 1e3


@dataclass(eq=False, repr=False)
class GPRegressor(MultiOutputMixin, RegressorMixin, KernelEstimator):
    """A Gaussian process that learns its kernel's parameters, and the noise, from the likelihood.

    Parameters
    ----------
    kernel : where learning starts. A kernel object keeps its form, and its `fixed` and `bounded`
        steer its parameters. A name gets an amplitude too; by default that is an RBF kernel with a
        length scale for each of up to 64 features.
    gamma, degree, coef0 : of a named kernel.
    noise : the variance of the noise to start from, after `normalize_y`.
    noise_bounds : (low, high), or "fixed". By default the noise is at least 1e-8 of the targets'.
    optimize : False keeps the kernel and the noise as they are.
    n_restarts : how many more times to learn, from random values near the first.
    normalize_y : whether to give the targets mean 0 and variance 1 first. Predictions are in their
        own units either way.
    n_inducing : for many rows: how many, drawn at random, carry the variational form.
    max_memory : for the exact form, in MB. By default, half of what the process may use.

    Attributes
    ----------
    kernel_, noise_ : as learnt. `kernel_` works in any other estimator.
    log_marginal_likelihood_value_ : at those; with `n_inducing`, its lower bound.
    """

    kernel: KernelLike = "rbf"
    _: KW_ONLY
    gamma: float | str = "scale"
    degree: float = 3
    coef0: float = 1
    noise: float = 0.1
    noise_bounds: Bounds | str | None = None
    optimize: bool = True
    n_restarts: int = 0
    normalize_y: bool = True
    n_inducing: int | None = None
    max_memory: float | None = None
    random_state: RandomStateLike = None
    verbose: bool | int = False
    n_jobs: int | None = None

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Fit one target, or several that share the kernel and the noise."""
        optimize, noise = (
            check_flag("optimize", self.optimize),
            check_real("noise", self.noise, at_least=0),
        )
        restarts = check_integer("n_restarts", self.n_restarts, at_least=0)
        X, y = self._check_training(X, y, multi_output=True)
        targets = self._standardised(check_targets(y))
        size = float(np.mean(targets**2)) or 1.0
        bounds, random = self._noise_bounds(size), check_random_state(self.random_state)
        process, learnt = (
            self._process(X, targets, random),
            Learnt(self._first_kernel(X, size), noise),
        )
        if isinstance(process, Sparse) and noise == 0 and not optimize:
            raise ValueError("n_inducing needs a noise above 0.")
        try:
            with (
                limit_blas(self.n_jobs),
                progress_bar(type(self).__name__, self.verbose) as progress,
            ):
                if optimize:
                    first, *others = self._starts(process, learnt, size, bounds)
                    results = [learn(process, first, bounds, restarts, random, progress)]
                    results += [
                        learn(process, each, bounds, 0, random, progress) for each in others
                    ]
                    learnt = likeliest(process, results)
                posterior = process.posterior(*learnt)
        except NotPositiveDefiniteError:
            raise ValueError(
                f"The kernel matrix with noise={noise:g} is not positive definite. Raise noise, or "
                "use a kernel that is."
            ) from None
        self.kernel_, self.noise_ = learnt
        self._rows, self._coef, self._root, self.log_marginal_likelihood_value_ = posterior
        self._centres = read_only(self.kernel_._source().centres(X, self._rows))
        self._packed: Derived[tuple[Expansion, Against]] = Derived()
        return self

    def predict(
        self,
        X: MatrixLike,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        diagonal: ArrayLike | None = None,
    ) -> Any:
        """The mean of the function, and perhaps its standard deviation or covariance.

        These leave out the noise. With a precomputed kernel, the first needs the rows' `diagonal`.
        """
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both.")
        X, threads = self._check_queries(X), thread_count(self.n_jobs)
        expansion, against = self._packed.get((self.kernel_,), self._pack)

        def explained(rows: Rows) -> Floats:
            return np.asarray(
                self._root @ core.to_array(against(rows), single=False, threads=threads)
            )

        with limit_blas(self.n_jobs):
            mean = self._shaped(expansion(X, threads) * self._scale + self._offset)
            if return_std:
                parts = [
                    np.square(explained(batch)).sum(axis=0)
                    for _, batch in batches(X, len(self._rows))
                ]
                variances = own_values(
                    self.kernel_._source(), X, diagonal, threads
                ) - np.concatenate(parts)
                return mean, self._shaped(np.sqrt(np.maximum(variances, 0))[:, None] * self._scale)
            if not return_cov:
                return mean
            if self._has_kernel("precomputed"):
                raise ValueError("A precomputed kernel does not hold the covariance of new rows.")
            require_room(
                (3, len(mean), len(mean)), 8, "The covariance", "Use return_std, or fewer rows."
            )
            known = explained(X)
            covariance = core.to_array(
                self.kernel_._source().square(X), single=False, threads=threads
            )
            with safe_blas(len(mean)):
                covariance -= known.T @ known
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))
        return mean, self._shaped(covariance[:, :, None] * self._scale**2)

    def sample_y(
        self, X: MatrixLike, n_samples: int = 1, random_state: RandomStateLike = 0
    ) -> Floats:
        """Draws of the function at these rows, along the last axis."""
        count = check_integer("n_samples", n_samples, at_least=1)
        mean, covariance = self.predict(X, return_cov=True)
        values, vectors = np.linalg.eigh(covariance.reshape(len(mean), len(mean), -1)[:, :, 0])
        root = vectors * np.sqrt(np.maximum(values, 0)) / self._scale[0]
        normal = check_random_state(random_state).normal(size=(len(mean), len(self._scale), count))
        draws = np.tensordot(root, normal, 1) * self._scale[:, None]
        return np.asarray(mean[..., None] + draws.reshape(*mean.shape, count))

    def _shaped(self, values: Floats) -> Floats:
        return values[..., 0] if self._is_flat else values

    def _pack(self) -> tuple[Expansion, Against]:
        centres = self._centres, self._rows
        mean = Expansion(self.kernel_, *centres, self._coef, np.zeros(len(self._scale)))
        return mean, self.kernel_._source().against(*centres)

    def _standardised(self, y: Floats) -> Floats:
        self._is_flat, targets = y.ndim == 1, y.reshape(len(y), -1)
        largest = np.abs(targets).max(axis=0)
        if extreme := [size for size in largest if size and not 1e-100 < size < 1e100]:
            raise ValueError(
                f"A target of size {extreme[0]:.3g} has no variance in float64. Scale the targets."
            )
        self._offset, self._scale = np.zeros(targets.shape[1]), np.ones(targets.shape[1])
        if check_flag("normalize_y", self.normalize_y):
            self._offset = targets.mean(axis=0)
            self._scale = np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 1)
        return np.asarray((targets - self._offset) / self._scale)

    def _noise_bounds(self, size: float) -> Bounds:
        if self.noise_bounds is None:
            return _LEAST_NOISE * size, max(_MOST_NOISE * size, self.noise)
        is_fixed = isinstance(self.noise_bounds, str) and self.noise_bounds == "fixed"
        if is_fixed and self.noise == 0:
            if self.optimize:
                raise ValueError("Learning with a fixed noise needs one above 0, such as 1e-8.")
            return 0, 0
        return check_bounds(
            "noise (noise_bounds)", (self.noise,) * 2 if is_fixed else self.noise_bounds
        )

    def _process(self, X: Rows, targets: Floats, random: np.random.RandomState) -> Process:
        size, threads, budget = (
            len(targets),
            thread_count(self.n_jobs),
            memory_budget(self.max_memory),
        )
        if self.n_inducing is None:
            require_memory(
                8.0 * size**2, budget, f"The exact process on {size:,} rows", "Set n_inducing."
            )
            return Exact(X, targets, threads)
        count = min(check_integer("n_inducing", self.n_inducing, at_least=1), size)
        require_memory(80.0 * count**2, budget, f"n_inducing={count:,}", "Use fewer.")
        return Sparse(X, targets, np.sort(random.permutation(size)[:count]), threads)

    def _starts(self, process: Process, given: Learnt, size: float, bounds: Bounds) -> list[Learnt]:
        """From a start that is too smooth, or whose noise is far off, learning stays lost."""
        kernels, noises = [given.kernel], [given.noise]
        if self._has_kernel("rbf") and str(self.gamma) == "scale":
            scales = np.asarray(given.kernel.get_params()["k2__length_scale"])
            kernels += [
                given.kernel.with_params(k2__length_scale=scales / by) for by in (4, 16, 64)
            ]
        if bounds[0] < bounds[1] and not 1e-3 * size <= given.noise <= size:
            noises.append(0.1 * size)
        return [
            likeliest(process, [Learnt(kernel, noise) for kernel in kernels])
            for noise in np.clip(noises, *bounds).tolist()
        ]

    def _first_kernel(self, X: Rows, size: float) -> Kernel:
        sample = Sample.unweighted(X)
        if self._has_kernel("rbf") and str(self.gamma) == "scale":
            kernel: Kernel = RBF(length_scale=_first_scales(sample))
        else:
            kernel = self._resolve_kernel(sample)
        if not isinstance(self.kernel, str) or self._has_kernel("precomputed") or not self.optimize:
            return kernel
        own = own_values(kernel._source(), sample.some(1000).X, None, 1).mean()
        return Constant(value=size / own if own > 0 else 1.0) * kernel


def _first_scales(sample: Sample) -> Any:
    width = sample.X.shape[1]
    if width > _MAX_OWN_SCALES:
        return math.sqrt(median_distance(sample) or 1) / 2
    rows = as_dense(sample.some(10_000).X).astype(np.float64)
    return (
        np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1) * width / (1 + math.sqrt(width)) / 2
    )
