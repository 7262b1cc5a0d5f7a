"""Gaussian process classification."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from mercer._engine.duplicates import FEW_DISAGREE, MergedRows
from mercer._engine.threads import thread_count
from mercer._estimators.base import KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.classes import (
    ClassWeight,
    find_classes,
    positive_classes,
    signs_against_rest,
)
from mercer._estimators.gp import setup
from mercer._estimators.gp.arguments import LBFGS
from mercer._estimators.gp.latent import SOLVERS, LatentClassifier, bytes_per_function
from mercer._estimators.summary import Facts
from mercer._solvers.gp.batches import FEW_ROWS, BatchLearner, class_batches
from mercer._solvers.gp.chances import fit_temperature, left_out, log_chances
from mercer._solvers.gp.laplace import LaplaceProcess, constant_likelihood
from mercer._solvers.gp.learning import Learner, Optimizer, Starts
from mercer._solvers.gp.starts import RowStatistics
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, read_only, take_rows
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget
from mercer._support.parameters import Message, check_choice, check_flag, check_integer
from mercer._support.progress import Progress, part_of, progress_bar
from mercer._support.warnings import warn
from mercer.kernels import Constant, Kernel
from mercer.kernels._translation import without_noise

# Learning starts from log odds with this variance.
_AMPLITUDE = 16.0

# Weights up to this quantile are usual ones.
_USUAL_WEIGHTS = 0.9
# A few distinct rows with many copies are a table of cases, so they keep this total weight.
_FEW_ROWS = 100

_CALIBRATION_ROWS = 2000
_BATCH_FUNCTIONS = 3  # A batch learns from its commonest classes.

# Within these limits, exact variances are also the faster ones.
_MAX_FACTOR_ROWS, _MAX_FACTOR_BYTES = 10_000, 2e9


class _Weights(NamedTuple):
    """The weights of the merged rows."""

    final: Floats
    learning: Floats
    shares: Floats  # the part of each row that is one observation

    @classmethod
    def of_counts(cls, weights: Floats) -> Self:
        return cls(weights, weights, 1 / np.maximum(weights, 1))

    @classmethod
    def relative(cls, X: Rows, weights: Floats, threads: int) -> Self:
        """Return weights of which the usual one is 1. Learning sees no larger one.

        A heavy row is like copies that always agree. They would suggest that a row's label is
        certain, and the kernel would follow the noise. But if equal rows often have different
        labels, the weights are real counts.
        """
        places = MergedRows(X, np.zeros(len(weights)), weights, threads)
        repeated = np.count_nonzero(places.weights > 1)
        if repeated and len(weights) - len(places.rows) > FEW_DISAGREE * repeated:
            return cls.of_counts(weights)
        limit = np.quantile(weights, _USUAL_WEIGHTS, method="higher")
        usual = float(np.minimum(weights, limit).mean())
        unit = min(usual, max(usual * len(weights) / _FEW_ROWS, 1))
        learning = np.minimum(weights, usual) / unit
        return cls.of_counts(learning)._replace(final=weights / unit)


@dataclass(eq=False, repr=False)
class GPClassifier(LatentClassifier):
    """Gaussian process classification by Laplace's method, which learns the kernel's parameters.

    The log odds of a class against the rest are a Gaussian process. With more than two classes,
    each has such a function. They share the kernel, and their probabilities are scaled to add up
    to 1.

    Parameters
    ----------
    kernel : str, Kernel or callable, default="rbf"
        The kernel from which learning starts. A kernel object keeps its form, and its `fixed` and
        `bounded` steer its parameters. scikit-learn's kernels work too. A name gets an amplitude
        and a constant term. The default has a length scale for each feature, as in `GPRegressor`.
        None means the default.
    gamma : float or {"scale", "median", "auto"}, default="scale"
        The gamma of a named kernel.
    degree : float, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1
        The offset of the "poly" and "sigmoid" kernels.
    class_weight : dict or "balanced", default=None
        A weight for each label. "balanced" gives every class the same total weight. The kernel is
        learnt without these weights.
    optimize : bool, default=True
        If False, the kernel stays as it is.
    n_restarts : int, default=0
        How many more times to learn, from random values near the first ones.
    calibrate : bool, default=True
        Whether to learn `temperature_` along with the kernel. Without it, the probabilities are too
        far from 0 and 1 where the classes barely overlap.
    solver : {"auto", "cholesky", "vecchia"}, default="auto"
        How to find the latent variances. "cholesky" is exact, and keeps a square matrix for each
        function. "vecchia" uses landmarks and nearby rows. "auto" takes the first up to 10,000
        rows and 2 GB. Past 3,000 rows, or fewer with many classes, only an explicit "cholesky"
        learns the kernel on all rows at once.
    max_memory : float, default=None
        The memory for a fit, in MB. By default it is half of what the process may use.
    random_state : int, RandomState or None, default=None
        The source of the restarts.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. `None` means every core that the process may use.
    optimizer : "fmin_l_bfgs_b", callable or None, default="fmin_l_bfgs_b"
        As in scikit-learn, a function replaces L-BFGS, and None means `optimize=False`.
    n_restarts_optimizer : int, default=0
        scikit-learn's name for `n_restarts`.
    max_iter_predict : int, default=100
        The most Newton steps towards each function's final mode.
    multi_class : "one_vs_rest", default="one_vs_rest"
        The only scheme, because "one_vs_one" gives no probabilities.
    warm_start : bool, default=False
        It has no effect. While the kernel is learnt, each mode always starts from the last one.
    copy_X_train : bool, default=True
        It has no effect, because the model always copies the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_classes_ : int
        Their number.
    kernel_ : Kernel
        The learnt kernel. It works in any other estimator.
    temperature_ : float
        The probabilities of Laplace's method are raised to the power 1 / `temperature_`, and scaled
        to add up to 1. It is 1 unless the leave-one-out predictions clearly favour another value.
    solver_ : str
        The solver that was used.
    log_marginal_likelihood_value_ : float
        Laplace's approximation of the log likelihood. With more than two classes, it is their mean.
    """

    kernel: KernelLike | None = "rbf"  # type: ignore[assignment]
    _: KW_ONLY
    gamma: float | str = "scale"
    degree: float = 3
    coef0: float = 1
    class_weight: ClassWeight = None
    optimize: bool = True
    n_restarts: int = 0
    calibrate: bool = True
    solver: str = "auto"
    max_memory: float | None = None
    random_state: RandomStateLike = None
    verbose: bool | int = False
    n_jobs: int | None = None
    optimizer: str | Optimizer | None = LBFGS
    n_restarts_optimizer: int = 0
    max_iter_predict: int = 100
    multi_class: str = "one_vs_rest"
    warm_start: bool = False
    copy_X_train: bool = True

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the kernel, and fit the labels y.

        Parameters
        ----------
        X : array-like or sparse matrix
            The training rows, or their kernel matrix if the kernel is "precomputed".
        y : array-like of shape (n,)
            The labels.
        sample_weight : array-like of shape (n,), default=None
            A weight of k counts as k copies of the row. When the kernel is learnt, only the
            weights' ratios matter, unless equal rows often have different labels.

        Returns
        -------
        GPClassifier
            This estimator.
        """
        self._check_options()
        given, y = self._check_training(X, y)
        self.classes_, factors, labels, weights = find_classes(y, sample_weight, self.class_weight)
        threads, is_stored = thread_count(self.n_jobs), get_tags(self).input_tags.pairwise
        merged = MergedRows(given, labels.astype(np.float64), weights, threads)
        rows, self.n_classes_ = merged.rows, len(factors)
        X = self._take_training(given, rows)
        self._rows, self._labels, weights = rows, labels[rows], merged.weights
        data = RowStatistics.of(X, weights, is_stored=is_stored)
        self.kernel_ = without_noise(self._first_kernel(data, _AMPLITUDE, is_centred=True))
        self.solver_ = self._choose_solver(len(rows))
        learns = self._learns and bool(self.kernel_._parameters())
        used = _Weights.relative(X, weights, threads) if learns else _Weights.of_counts(weights)
        self._weights, self.temperature_ = factors[self._labels] * used.final, 1.0
        try:
            if learns:
                self.kernel_ = self._learn(data, used.learning)
            with progress_bar(f"{type(self).__name__}, all rows", self.verbose) as progress:
                self._solve(X, part_of(progress, 0, 0.9))
                if learns and self.calibrate:
                    self._calibrate(X, used, factors[self._labels])
        except NotPositiveDefiniteError:
            text = "The kernel matrix is not positive definite, or its values are too large."
            raise ValueError(
                Message(text, kernel="change the {}", features="scale the {}")
            ) from None
        return self

    def log_marginal_likelihood(
        self, theta: ArrayLike | None = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """Return Laplace's approximation of the log likelihood, as a mean over the functions.

        Parameters
        ----------
        theta : array-like, default=None
            The logarithms of the parameters of `kernel_`, or the `theta` of scikit-learn's kernel
            if `kernel` is one. None means the learnt values.
        eval_gradient : bool, default=False
            Whether to return the gradient by `theta` too.
        clone_kernel : bool, default=True
            It has no effect, because kernels are immutable.
        """
        check_is_fitted(self)
        if theta is None:
            if eval_gradient:
                raise ValueError("eval_gradient=True needs a theta.")
            return self.log_marginal_likelihood_value_
        kernel, _, chained = self._at_theta(theta, None)
        X, count = self._centres if self._matrix is None else self._matrix, self._coef.shape[1]
        self._require_memory("cholesky", len(self._rows), min(count, 2))
        try:
            process = self._process(X, self._members(), self._weights)
            value, slopes = process.evidence(without_noise(kernel), 0)
        except NotPositiveDefiniteError:
            value, slopes = -np.inf, np.zeros(len(kernel._parameters()) + 1)
        return (value / count, chained(slopes) / count) if eval_gradient else value / count

    def _fit_facts(self, unit: float) -> Facts:
        return super()._fit_facts(unit) | {"distinct rows": f"{len(self._labels):,}"}

    def _check_options(self) -> None:
        self._check_learning()
        check_integer("max_iter_predict", self.max_iter_predict, at_least=1)
        check_choice("multi_class", self.multi_class, ["one_vs_rest"])
        check_flag("calibrate", self.calibrate)
        check_flag("warm_start", self.warm_start)

    def _choose_solver(self, size: int) -> str:
        solver = check_choice("solver", self.solver, ["auto", *SOLVERS])
        functions = len(positive_classes(self.n_classes_))
        if not self.kernel_._rows_are_features:
            if solver == "vecchia":
                raise ValueError('solver="vecchia" needs the rows, but the kernel is precomputed.')
            solver = "cholesky"
        if solver == "auto":
            exact, other = (functions * bytes_per_function(each, size) for each in SOLVERS)
            # Landmarks and neighbours read the entries many times, which is slow in Python.
            is_small = size <= _MAX_FACTOR_ROWS and exact <= _MAX_FACTOR_BYTES
            suits = is_small or self.kernel_._program() is None
            fits = suits and exact <= max(memory_budget(self.max_memory), other)
            solver = "cholesky" if fits else "vecchia"
        self._require_memory(solver, size, functions)
        return solver

    def _members(self) -> Floats:
        return (signs_against_rest(self._labels, self.n_classes_) + 1) / 2

    def _process(self, X: Rows, members: Floats, weights: Floats) -> LaplaceProcess:
        threads, memory = thread_count(self.n_jobs), memory_budget(self.max_memory)
        return LaplaceProcess(X, members, weights, threads, memory)

    def _learn(self, data: RowStatistics, weights: Floats) -> Kernel:
        X, members = data.sample.X, self._members()
        sizes = setup.TargetSizes(
            _AMPLITUDE, _AMPLITUDE, _AMPLITUDE, [1.0], constant_likelihood(members, weights)
        )
        starts = setup.choose_starts(
            self.kernel_, [0.0], data, sizes, is_automatic=self._is_automatic, is_cheap=False
        )
        starts = setup.with_periods(starts, data, members)
        if not callable(self.kernel) and not self._has_kernel("linear"):
            starts = _with_offset(starts)

        def batch(rows: Indices) -> tuple[Floats, Floats]:
            commonest = np.argsort(-members[rows].sum(axis=0), kind="stable")[:_BATCH_FUNCTIONS]
            return members[np.ix_(rows, commonest)], weights[rows]

        def further() -> Iterator[tuple[LaplaceProcess, float]]:
            for label, rows in class_batches(self._labels, _BATCH_FUNCTIONS).items():
                own = (self._labels[rows, None] == label).astype(np.float64), weights[rows]
                yield self._process(take_rows(X, rows), *own), constant_likelihood(*own)

        learner: Learner | BatchLearner = Learner(self._process(X, members, weights), (0, 0))
        if self._learns_on_batches(*members.shape):
            learner = BatchLearner(
                X,
                lambda rows: self._process(take_rows(X, rows), *batch(rows)),
                lambda rows: constant_likelihood(*batch(rows)),
                setup.plain_metric(self.kernel_, data),
                thread_count(self.n_jobs),
                (0, 0),
                has_second_round=False,  # With labels, it gains little for ten times the work.
                further=list(further()),
            )
        return self._likeliest(learner, starts, check_random_state(self.random_state))[0]

    def _learns_on_batches(self, size: int, functions: int) -> bool:
        if self.solver == "cholesky":
            return False
        needed = min(functions, 2) * bytes_per_function("cholesky", size)
        is_slow = functions * size**3 > FEW_ROWS**3 and size > FEW_ROWS / 3
        return is_slow or needed > memory_budget(self.max_memory)

    def _solve(self, X: Rows, progress: Progress) -> None:
        """Find the modes with the final kernel, and keep what predictions need."""
        gram = self.kernel_._gram(X, thread_count(self.n_jobs))
        process = self._process(X, self._members(), self._weights)
        modes = process.modes(gram, self.max_iter_predict, part_of(progress, 0, 0.7))
        if not all(mode.solution.outcome.converged for mode in modes):
            warn(
                "Newton's method did not reach the mode. Raise max_iter_predict, or lower the "
                "kernel's amplitude.",
                ConvergenceWarning,
            )
        self._centres = read_only(self.kernel_._centres(X, np.arange(X.shape[0])))
        self._matrix = None if self.kernel_._rows_are_features else gram.to_array()
        self._coef = np.column_stack([mode.coef for mode in modes])
        self._noises = np.column_stack([mode.noises for mode in modes])
        self._packed, self._factors = Derived(), Derived()
        pairs = zip(modes, self._spreads(), strict=True)
        evidences = [mode.log_posterior - spread.information for mode, spread in pairs]
        self.log_marginal_likelihood_value_ = float(np.mean(evidences))
        progress(1)

    def _calibrate(self, X: Rows, used: _Weights, factors: Floats) -> None:
        """Set the temperature from the leave-one-out predictions of some training rows."""
        count = _CALIBRATION_ROWS / min(self._coef.shape[1], 4)  # Each function takes as long.
        some = np.arange(0, len(factors), math.ceil(len(factors) / count))
        shares = used.shares[some, None]
        moments = self._moments(take_rows(X, some), None)
        unseen = left_out(*moments, shares * self._coef[some], self._noises[some] / shares)
        weights = used.learning * factors / np.average(factors, weights=used.learning)
        self.temperature_ = fit_temperature(log_chances(*unseen), self._labels[some], weights[some])


def _with_offset(starts: Starts) -> Starts:
    """Add a constant to each kernel, so that the odds far from the rows need not be even."""
    offset = Constant(value=1.0)
    groups: list[list[Kernel]] = [[kernel + offset for kernel in group] for group in starts.groups]
    return starts._replace(groups=groups, fallbacks=[each + offset for each in starts.fallbacks])
