"""The arguments with which every Gaussian process chooses its first kernel and learns from it."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.gaussian_process.kernels import Kernel as TheirKernel
from sklearn.utils import get_tags

from mercer._estimators.base import KernelEstimator
from mercer._estimators.gp import setup
from mercer._estimators.summary import Facts
from mercer._solvers.gp.batches import BatchLearner
from mercer._solvers.gp.learning import Learner, Optimizer, Starts
from mercer._solvers.gp.starts import RowStatistics
from mercer._support.arrays import Floats, Indices, Rows, take_rows
from mercer._support.memory import memory_budget
from mercer._support.parameters import check_choice, check_flag, check_integer
from mercer._support.progress import progress_bar
from mercer._support.warnings import warn
from mercer.kernels import Kernel
from mercer.kernels._gamma import with_data_scales
from mercer.kernels._translation import split_noise, translated

LBFGS = "fmin_l_bfgs_b"

# Our parameters are simple functions of scikit-learn's, so central differences with this step give
# their slopes to about ten digits.
_LOG_STEP = 1e-5


class ProcessEstimator(KernelEstimator):
    """An estimator that learns its kernel. It takes scikit-learn's names beside its own."""

    kernel: Any  # None stands for "rbf"
    gamma: float | str
    optimize: bool
    optimizer: str | Optimizer | None
    n_restarts: int
    n_restarts_optimizer: int
    copy_X_train: bool
    max_memory: float | None
    verbose: bool | int

    kernel_: Kernel

    @property
    def _learns(self) -> bool:
        return bool(self.optimize) and self.optimizer is not None

    @property
    def _is_automatic(self) -> bool:
        """Whether the caller chose no scale for the kernel."""
        return not callable(self.kernel) and str(self.gamma) == "scale"

    @property
    def _has_default_kernel(self) -> bool:
        return self._is_automatic and (self.kernel is None or self._has_kernel("rbf"))

    def _check_learning(self, *only_for_learning: str) -> None:
        """Check the arguments. `only_for_learning` names further ones that the caller has set."""
        check_flag("optimize", self.optimize)
        check_flag("copy_X_train", self.copy_X_train)
        if not (self.optimizer is None or callable(self.optimizer)):
            check_choice("optimizer", self.optimizer, [LBFGS])
        names = "n_restarts", "n_restarts_optimizer"
        given = [name for name in names if check_integer(name, getattr(self, name), at_least=0)]
        if len(given) > 1 and self.n_restarts != self.n_restarts_optimizer:
            raise ValueError("n_restarts and n_restarts_optimizer mean the same. Set only one.")
        reason = "optimizer=None" if self.optimize else "optimize=False"
        for name in () if self._learns else (*given, *only_for_learning):
            warn(f"{name} has no effect with {reason}.")

    def _take_training(self, X: Rows, rows: Indices) -> Rows:
        """Return these training rows, or their own matrix if the kernel is precomputed."""
        is_square = get_tags(self).input_tags.pairwise and X.shape[0] == X.shape[1]
        return X[np.ix_(rows, rows)] if is_square else take_rows(X, rows)

    def _prediction_budget(self) -> float:
        # The default costs more to look up than a small prediction, and never limits a batch.
        return np.inf if self.max_memory is None else memory_budget(self.max_memory)

    def _first_kernel(self, data: RowStatistics, size: float, *, is_centred: bool) -> Kernel:
        """Return the kernel to learn from. One that is named gets the amplitude `size`."""
        if callable(self.kernel):
            return with_data_scales(self._given_kernel(), data.sample)
        named = copy.copy(self)
        named.kernel = "rbf" if self.kernel is None else self.kernel
        kernel = named._resolve_kernel(data.sample)
        if self._has_default_kernel:
            kernel = setup.default_rbf(data)
        if not kernel._rows_are_features or not self._learns:
            return kernel
        return setup.with_amplitude(kernel, data, size, is_centred=is_centred)

    def _fit_facts(self, unit: float) -> Facts:
        facts = super()._fit_facts(unit)
        if hasattr(self, "_is_likeliest"):
            facts["learning"] = "converged" if self._is_likeliest else "stopped before it converged"
        return facts

    def _likeliest(
        self, learner: Learner | BatchLearner, starts: Starts, random: np.random.RandomState
    ) -> tuple[Kernel, float]:
        """Return the kernel and the noise that the optimizer finds, with its restarts."""
        if callable(self.optimizer):
            learner = learner._replace(optimizer=self.optimizer)
        restarts = max(self.n_restarts, self.n_restarts_optimizer)
        with progress_bar(f"{type(self).__name__}, kernel", self.verbose) as progress:
            best = learner.best(starts, restarts, random, progress)
        self._is_likeliest = bool(best.converged)
        return best.kernel, best.noise

    def _at_theta(
        self, theta: ArrayLike, noise: float | None
    ) -> tuple[Kernel, float, Callable[[Floats], Floats]]:
        """Return the kernel and the noise for the `theta` of `log_marginal_likelihood`.

        The third result turns the slopes by the logarithms of their parameters into those by
        `theta`. `noise` is the part that no WhiteKernel sets, or None if the model has none.
        """
        point = np.asarray(theta, np.float64)
        is_theirs = isinstance(self.kernel, TheirKernel)
        count = self.kernel.n_dims if is_theirs else len(self.kernel_._parameters())
        may_add_noise = noise is not None and not is_theirs
        if point.shape not in ((count,), (count + may_add_noise,)) or not (abs(point) < 700).all():
            extra = ", and may end with that of the noise" if may_add_noise else ""
            raise ValueError(
                f"theta must hold the finite logarithms of the kernel's {count} parameters{extra}; "
                f"got {theta!r}."
            )
        if not is_theirs:
            values = [*np.exp(point), noise or 0.0]
            kernel = self.kernel_._with_theta(values[:count])
            return kernel, float(values[count]), lambda slopes: slopes[: len(point)]

        def ours(logarithms: Floats) -> tuple[Kernel, float]:
            kernel, whites = split_noise(translated(self.kernel.clone_with_theta(logarithms)))
            return self._by_position(kernel), (noise or 0.0) + setup.white_noise(whites)[0]

        def our_theta(logarithms: Floats) -> Floats:
            kernel, level = ours(logarithms)
            return np.log([*kernel._theta(), level or 1.0])

        def chained(slopes: Floats) -> Floats:
            changes = (
                our_theta(point + s) - our_theta(point - s) for s in _LOG_STEP * np.eye(count)
            )
            return np.array([(change * slopes).sum() / (2 * _LOG_STEP) for change in changes])

        return *ours(point), chained
