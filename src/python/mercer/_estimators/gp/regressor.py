"""Gaussian process regression."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state

from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators.base import KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.gp import plan as process_plan
from mercer._estimators.gp.plan import FEW_MONOMIALS, TargetSizes, capped
from mercer._estimators.gp.prediction import FittedProcess
from mercer._solvers.gp.evidence import Exact, Posterior, Process, Sparse
from mercer._solvers.gp.learning import Learner, Learnt, within_bounds
from mercer._solvers.gp.noise import resolvable_share
from mercer._solvers.gp.starts import MAX_OWN_SCALES, Survey, draw_inducing
from mercer._solvers.gp.weight_space import WeightSpace, is_polynomial, monomials_of
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    check_targets,
    check_weights,
    read_only,
    take_rows,
)
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget, require_memory
from mercer._support.parameters import check_bounds, check_flag, check_integer, check_real
from mercer._support.progress import progress_bar
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample
from mercer.kernels._limits import Bounds
from mercer.kernels._translation import has_noise, split_noise

_USUAL_NOISE = 0.1

# A fit holds up to three float64 arrays of the shape of y.
_BYTES_PER_TARGET = 24.0

# The share of the targets' size by which the jitter may move the mean without a warning.
_HARMLESS_SHIFT = 1e-2


@dataclass(eq=False, repr=False)
class GPRegressor(MultiOutputMixin, RegressorMixin, FittedProcess):
    """A Gaussian process that learns its kernel's parameters, and the noise, from the likelihood.

    Parameters
    ----------
    kernel : where learning starts. A kernel object keeps its form, and its `fixed` and `bounded`
        steer its parameters. scikit-learn's kernels work too, and their WhiteKernel is the noise.
        A name gets an amplitude; by default that is an RBF kernel with a length scale for each of
        up to 64 features.
    gamma, degree, coef0 : of a named kernel.
    noise : the variance of the noise to start from, after `normalize_y`.
    noise_bounds : (low, high), or "fixed". By default the noise is at least 1e-8 of the targets'.
    optimize : False keeps the kernel and the noise as they are.
    n_restarts : how many more times to learn, from random values near the first.
    normalize_y : whether to give the targets mean 0 and variance 1 first. Predictions are in their
        own units either way.
    n_inducing : for many rows: how many, drawn at random, carry the variational form.
    max_memory : for a fit or a covariance, in MB. By default, half of what the process may use.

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
    noise: float = _USUAL_NOISE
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
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one target, or several that share the kernel and the noise.

        A row's noise is `noise` over its weight, so a row of weight 0 is left out.
        """
        self._check_options()
        given, y = self._check_training(X, y, multi_output=True)
        y = check_targets(y)
        weights = check_weights(sample_weight, len(y))
        if self.optimize:
            weights = process_plan.without_copies(given, y, weights, thread_count(self.n_jobs))
        X, kept = self._weighted_rows(given, weights)
        y, weights = (y, weights) if X is given else (y[kept], weights[kept])
        budget = memory_budget(self.max_memory)
        require_memory(_BYTES_PER_TARGET * y.size, budget, f"y of shape {y.shape}", "Split it.")
        targets, varies = self._standardised(y, capped(weights))
        try:
            with limit_blas(self.n_jobs):
                posterior = self._solve(X, targets, varies, weights)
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
        restarts = check_integer("n_restarts", self.n_restarts, at_least=0)
        if self.n_inducing is not None:
            check_integer("n_inducing", self.n_inducing, at_least=1)
            if self.noise == 0 and not self.optimize and not callable(self.kernel):
                raise ValueError("n_inducing needs a noise above 0.")
        if not check_flag("optimize", self.optimize):
            has_bounds = not (self.noise_bounds is None or isinstance(self.noise_bounds, str))
            for name in ["n_restarts"] * (restarts > 0) + ["noise_bounds"] * has_bounds:
                warnings.warn(f"{name} has no effect with optimize=False.", stacklevel=4)

    def _weighted_rows(self, X: Rows, weights: Floats) -> tuple[Rows, Indices]:
        """Return the rows that have weight, and their numbers."""
        kept = np.flatnonzero(weights)
        if len(kept) == len(weights):
            return X, kept
        is_stored = self._has_kernel("precomputed") and X.shape[0] == X.shape[1]
        return X[np.ix_(kept, kept)] if is_stored else take_rows(X, kept), kept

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

    def _solve(self, X: Rows, targets: Floats, varies: Indices, weights: Floats) -> Posterior:
        """Set `kernel_` and `noise_`. A constant target says nothing of them, so it has no say."""
        telling = targets[:, varies] if 0 < len(varies) < targets.shape[1] else targets
        sizes, random = TargetSizes.of(telling, weights), check_random_state(self.random_state)
        sample = Sample(X, np.arange(len(weights)), capped(weights))
        survey = Survey.of(sample, is_stored=self._has_kernel("precomputed"))
        whole = self._first_kernel(survey, sizes.square)
        kernel, _ = split_noise(whole)
        noise, bounds = self._noise(whole, sizes, in_monomials=False)
        is_noisy = bounds[0] > 0 if self.optimize else noise > 0
        process_of = self._form(kernel, is_noisy, survey, weights, targets.shape[1], random)
        process, learnt = process_of(telling), Learnt(kernel, noise)
        if self.optimize:
            learnt = self._learn(process, whole, survey, sizes, weights, random)
        self.kernel_, self.noise_ = chosen = learnt.kernel, learnt.noise
        if telling is targets:
            return process.posterior(*chosen)
        evidence = process.likelihood(*chosen)
        return process_of(targets).posterior(*chosen)._replace(evidence=evidence)

    def _learn(
        self,
        process: Process,
        whole: Kernel,
        survey: Survey,
        sizes: TargetSizes,
        weights: Floats,
        random: np.random.RandomState,
    ) -> Learnt:
        (kernel, _), X, share = split_noise(whole), survey.sample.X, 0.0
        noise, (low, high) = self._noise(
            whole, sizes, in_monomials=isinstance(process, WeightSpace)
        )
        is_usual = noise == _USUAL_NOISE and whole is kernel and self.normalize_y
        noises = sizes.noises(None if is_usual else noise) if low < high else [noise]
        if low < high and isinstance(process, Exact | Sparse):
            share = resolvable_share(len(weights))
            process = process._replace(least_share=share)
        is_named = isinstance(self.kernel, str)
        plan = process_plan.plan_for(
            kernel,
            noises,
            survey,
            sizes,
            is_automatic=is_named and str(self.gamma) == "scale",
            is_cheap=isinstance(process, WeightSpace) and process.size <= FEW_MONOMIALS,
        )
        learner = Learner(process, (low, high), tied=is_named and X.shape[1] > MAX_OWN_SCALES)
        with progress_bar(type(self).__name__, self.verbose) as progress:
            learnt = learner.best(plan, self.n_restarts, random, progress)
        # Learning cannot tell apart the noises that are too small for every row.
        diagonal = learnt.kernel._self_values(X, thread_count(self.n_jobs))
        least = min(share * float((diagonal * weights).min()), high)
        return learnt._replace(noise=max(learnt.noise, least))

    def _first_kernel(self, survey: Survey, size: float) -> Kernel:
        if callable(self.kernel):
            return self._given_kernel()
        kernel = self._resolve_kernel(survey.sample)
        if self._has_kernel("rbf") and str(self.gamma) == "scale":
            kernel = process_plan.default_rbf(survey)
        if self._has_kernel("precomputed") or not self.optimize:
            return kernel
        return process_plan.with_amplitude(kernel, survey, size, is_centred=self.normalize_y)

    def _noise(
        self, kernel: Kernel, sizes: TargetSizes, *, in_monomials: bool
    ) -> tuple[float, Bounds]:
        """Return the noise and its bounds. Beside a WhiteKernel, `noise` counts only if set."""
        level, (low, high) = process_plan.white_noise(split_noise(kernel)[1])
        noise, limits = float(self.noise), self.noise_bounds
        if has_noise(kernel) and limits is None:
            noise, limits = 0.0 if noise == _USUAL_NOISE else noise, "fixed"
        if limits is None:
            least, most = sizes.noise_bounds(noise, in_monomials=in_monomials)
        elif isinstance(limits, str) and limits == "fixed":
            least, most = noise, noise
        else:
            least, most = check_bounds("noise (noise_bounds)", limits)
        return noise + level, (least + low, most + high)

    def _form(
        self,
        kernel: Kernel,
        is_noisy: bool,
        survey: Survey,
        weights: Floats,
        outputs: int,
        random: np.random.RandomState,
    ) -> Callable[[Floats], Process]:
        """Return what makes the process for some targets, if `max_memory` has room for it."""
        X, size, threads = survey.sample.X, len(weights), thread_count(self.n_jobs)
        budget, held = memory_budget(self.max_memory), _BYTES_PER_TARGET * size * outputs
        count = size if self.n_inducing is None else min(self.n_inducing, size)
        start = within_bounds(kernel) if self.optimize else kernel
        if is_noisy and is_polynomial(start):
            order = size // 4 if self.n_inducing is None else count
            limit = process_plan.monomial_limit(survey, order, learns=self.optimize)
            limit = min(limit, int((max(budget - held, 0) / 160) ** 0.5))
            if monomials := monomials_of(start, X.shape[1], limit):
                return lambda y: WeightSpace(X, y, monomials, threads, weights, budget)
        if self.n_inducing is None:
            what = f"The exact process on {size:,} rows"
            require_memory(8.0 * size**2 + held, budget, what, "Set n_inducing.")
            return lambda y: Exact(X, y, threads, weights)
        needed = 80.0 * count**2 + held
        require_memory(needed, budget, f"n_inducing={count:,}", "Use fewer.")
        inducing = draw_inducing(survey, weights, count, random)
        return lambda y: Sparse(X, y, inducing, threads, weights, budget - needed)
