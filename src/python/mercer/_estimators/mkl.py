"""Multiple kernel learning: an SVM that also learns a weight for each of several kernels."""

import math
import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from mercer._engine.duplicates import MergedRows
from mercer._engine.gram import Gram
from mercer._engine.threads import thread_count
from mercer._estimators.base import KernelLike, RowEstimator, all_or_nothing
from mercer._estimators.centring import centre_linear_terms
from mercer._estimators.classes import ClassWeight, find_classes
from mercer._estimators.expansion import Expansion
from mercer._estimators.fields import (
    CLASSES,
    CONVERGED,
    INPUTS,
    NUMBER,
    Count,
    Fields,
    Figures,
    FittedKernel,
    Integers,
    Part,
    Sometimes,
)
from mercer._estimators.links import Link
from mercer._estimators.summary import Facts
from mercer._estimators.svm.classifiers import SVC
from mercer._estimators.svm.one_vs_one import require_few_classes
from mercer._estimators.svm.regressors import SVR
from mercer._solvers.kernel_weights import aligned_weights, lp_step, robust_variance
from mercer._support.arrays import (
    Floats,
    MatrixLike,
    Rows,
    as_dense,
    check_targets,
    check_weights,
    take_rows,
)
from mercer._support.parameters import check_choice, check_integer, check_positive, check_real
from mercer._support.progress import Progress, part_of, progress_bar
from mercer._support.warnings import warn
from mercer.kernels import RBF, Kernel
from mercer.kernels._custom import as_kernel
from mercer.kernels._gamma import Sample, choose_gamma, with_data_scales
from mercer.kernels._named import named_kernel

# The default kernels have these multiples of the median rule's gamma.
_DEFAULT_GAMMAS = (0.1, 1, 10)

# A kernel with less weight than this is left out of the sum. Its weight is still updated, so it can
# come back.
_NEGLIGIBLE_WEIGHT = 1e-9


@dataclass(eq=False, repr=False)
class _MultipleKernels(RowEstimator):
    kernels: Sequence[KernelLike] | None = None
    _: KW_ONLY
    method: str = "lp"
    p: float = 2.0
    C: float = 1.0
    tol: float = 1e-3
    max_iter: int = 200
    cache_size: float = 200
    verbose: bool | int = False
    n_jobs: int | None = None

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the prediction of `estimator_` for each row of X."""
        X = self._check_queries(X)
        return np.asarray(self.estimator_.predict(X))

    def _fit_facts(self, unit: float) -> Facts:
        support = f"{len(self.estimator_.support_):,}"
        return super()._fit_facts(unit) | {"support vectors": support}

    def _function(self) -> Expansion:
        return cast(Expansion, self.estimator_._function())

    def _link(self) -> Link:
        return cast(Link, self.estimator_._link())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _readers(self) -> list[Kernel]:
        given = self.kernels if isinstance(self.kernels, list | tuple) else ()
        return [as_kernel(each) if callable(each) else RBF() for each in given]

    def _fit(self, svm: Any, X: Rows, y: NDArray[Any], keys: Floats, weights: Floats) -> Self:
        """Fit `svm` and the kernels' weights. `keys` are the targets, or the classes' numbers."""
        method = check_choice("method", self.method, ("lp", "align", "uniform"))
        p = check_real("p", self.p, at_least=1)
        max_iter = check_integer("max_iter", self.max_iter, at_least=1)
        for name in ("p", "max_iter"):
            if method != "lp" and (value := getattr(self, name)) != getattr(_MultipleKernels, name):
                warn(f"{name}={value!r} has no effect on {method=}.")
        tol, threads = check_positive("tol", self.tol), thread_count(self.n_jobs)
        svm.set_params(C=self.C, tol=tol, cache_size=self.cache_size, n_jobs=self.n_jobs)

        # On merged rows, every sum is the same however the rows were repeated or weighted.
        merged = MergedRows(X, keys, weights, threads)
        rows, weights = merged.rows, merged.weights
        X, y, keys = take_rows(X, rows), y[rows], keys[rows]
        kernels = self._resolve_kernels(Sample(X, np.arange(len(y)), weights))
        sizes = np.array([_size(each, X, weights, threads) for each in kernels])
        if not (sizes >= 0).all():
            raise ValueError(f"{kernels[sizes.argmin()]!r} is not positive definite.")
        scales = 1 / np.where(sizes > 0, sizes, 1)

        mix = np.full(len(kernels), len(kernels) ** (-1 / p if method == "lp" else -1.0))
        is_settled = True
        with progress_bar(type(self).__name__, self.verbose) as progress:
            if method == "align":
                part = part_of(progress, 0, 0.8)
                mix = _aligned(
                    kernels, scales, X, keys, weights, is_classifier(self), threads, part
                )
            for self.n_iter_ in range(1, max_iter + 1):
                self.weights_, self.kernel_ = mix, _weighted_sum(kernels, mix, scales)
                svm.set_params(kernel=self.kernel_, warm_start=True).fit(X, y, weights)
                self.objective_ = float(svm.objective_.sum())
                if method != "lp":
                    break
                norms = np.array([_squared_norm(svm, each, threads) for each in kernels])
                mix, gap = lp_step(mix, norms * scales, p)
                if gap <= tol * abs(self.objective_):
                    break
                progress(math.log(gap / abs(self.objective_)) / math.log(tol / 2))
            else:
                is_settled = False
                warn(f"The weights were still changing after {max_iter=} fits.", ConvergenceWarning)
        self._converged = is_settled and not svm.fit_status_
        self.estimator_ = svm.set_params(warm_start=False)
        self._positions = rows[svm.support_]  # of the support vectors, among the caller's rows
        return self

    def _resolve_kernels(self, sample: Sample) -> list[Kernel]:
        given = self.kernels
        if given is None:
            gamma = choose_gamma("median", sample, of_distances=True)
            return [RBF(gamma=gamma * factor) for factor in _DEFAULT_GAMMAS]
        if not isinstance(given, list | tuple) or not given or "precomputed" in given:
            raise ValueError(
                f"kernels must be a list of kernels, names or functions; got {given!r}."
            )
        return [
            named_kernel(each, sample, gamma="scale", degree=None, coef0=None)
            if isinstance(each, str)
            else with_data_scales(self._by_position(as_kernel(each)), sample)
            for each in given
        ]


def _size(kernel: Kernel, X: Rows, weights: Floats, threads: int) -> float:
    """Return k(x, x) if that is constant, and otherwise the rows' variance in feature space."""
    diagonal = kernel._self_values(X, threads)
    if np.ptp(diagonal) <= 1e-12 * abs(diagonal[0]):
        return float(np.average(diagonal, weights=weights))
    centred = centre_linear_terms(kernel)
    return robust_variance(centred._gram(X, threads), centred._self_values(X, threads), weights)


def _aligned(
    kernels: Sequence[Kernel],
    scales: Floats,
    X: Rows,
    keys: Floats,
    weights: Floats,
    are_classes: bool,
    threads: int,
    progress: Progress,
) -> Floats:
    # In a product with a Python kernel, each block would be centred on a different row.
    if all(each._steps() for each in kernels):
        kernels = [centre_linear_terms(each) for each in kernels]

    shares = iter(np.linspace(0.2, 1, math.comb(len(kernels) + 1, 2), endpoint=False))

    def product(first: int, second: int) -> Gram:
        progress(next(shares, 1))
        return (kernels[first] * kernels[second])._gram(X, threads)

    grams = (each._gram(X, threads) for each in kernels)  # each packs the rows, so one at a time
    return aligned_weights(
        grams, product, scales, keys, weights / weights.sum(), threads, are_classes=are_classes
    )


def _weighted_sum(kernels: Sequence[Kernel], mix: Floats, scales: Floats) -> Kernel:
    used = np.flatnonzero(mix > _NEGLIGIBLE_WEIGHT).tolist()
    total: Kernel = reduce(operator.add, (mix[at] * scales[at] * kernels[at] for at in used))
    return total


def _squared_norm(svm: Any, kernel: Kernel, threads: int) -> float:
    """Return βᵀKβ for the SVM's β and this kernel, summed over the pairs of classes."""
    if len(svm.support_) == 0:
        return 0.0
    centres, coef, zeros = svm.support_vectors_, as_dense(svm.dual_coef_).T, 0 * svm.intercept_
    kernel = centre_linear_terms(kernel)
    values = Expansion(kernel, centres, svm.support_, coef, zeros, svm._groups())(centres, threads)
    return max(float((coef * np.take_along_axis(values, svm._problem_of_coef().T, 1)).sum()), 0)


def _saved_fields(svm: type) -> Fields:
    return {
        **INPUTS,
        "estimator_": Part(svm),
        "kernel_": FittedKernel(),
        "weights_": Figures("kernels"),
        "objective_": NUMBER,
        "n_iter_": Count(),
        **CONVERGED,
        "positions": Sometimes(Integers("centres")),
    }


@dataclass(kw_only=True, eq=False, repr=False)
class MKLClassifier(ClassifierMixin, _MultipleKernels):
    """An `SVC` on a weighted sum of kernels, whose weights it learns.

    Each kernel is first divided by its size. That is k(x, x) if it is constant, and otherwise the
    rows' variance in feature space.

    Parameters
    ----------
    kernels : list, default=None
        Kernel objects, names, or functions of two blocks of rows. None means three RBF kernels.
    method : {"lp", "align", "uniform"}, default="lp"
        "lp" finds the weights with the widest margin. "align" matches the kernel to the labels
        before the fit. "uniform" is the plain average, which is often hard to beat.
    p : float, default=2.0
        For "lp", the norm in which the weights have length 1. With 1, few kernels keep any weight.
    C : float, default=1.0
        The cost of a margin violation.
    class_weight : dict or "balanced", default=None
        A weight for each label, as in `SVC`.
    tol : float, default=1e-3
        The SVM's tolerance. For "lp", it is also the relative duality gap at which the fit stops.
    max_iter : int, default=200
        For "lp", the most SVM fits.
    cache_size : float, default=200
        The most memory for kernel rows, in MB.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. None means every core that the process may use.

    Attributes
    ----------
    weights_ : ndarray of shape (n_kernels,)
        The weight of each kernel. All pairs of classes share them.
    kernel_ : Kernel
        The weighted sum.
    estimator_ : SVC
        The SVM on that kernel. It makes the predictions.
    objective_ : float
        That SVM's dual objective, summed over the pairs of classes.
    n_iter_ : int
        The number of SVM fits.
    """

    class_weight: ClassWeight = None

    _saved: ClassVar[Fields] = {**_saved_fields(SVC), **CLASSES}

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y, and return the estimator. A weight of k counts as k copies of a row."""
        X, y = self._check_training(X, y)
        self.classes_, factors, labels, weights = find_classes(y, sample_weight, self.class_weight)
        require_few_classes(len(self.classes_), len(labels))
        svm = SVC(class_weight=dict(zip(self.classes_.tolist(), factors.tolist(), strict=True)))
        return self._fit(svm, X, np.asarray(y), labels.astype(np.float64), weights)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the decision values of `estimator_`."""
        X = self._check_queries(X)
        return np.asarray(self.estimator_.decision_function(X))


@dataclass(kw_only=True, eq=False, repr=False)
class MKLRegressor(RegressorMixin, _MultipleKernels):
    """An `SVR` on a weighted sum of kernels, whose weights it learns.

    `MKLClassifier` describes the shared parameters: `kernels`, `method`, `p`, `C`, `tol`,
    `max_iter`, `cache_size`, `verbose` and `n_jobs`. It also describes the attributes. Here
    `estimator_` is an `SVR`, and "align" matches the kernel to the targets.

    Parameters
    ----------
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    """

    epsilon: float = 0.1

    _saved: ClassVar[Fields] = _saved_fields(SVR)

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the targets y and return the estimator. A weight of k counts as k copies of a row."""
        X, y = self._check_training(X, y)
        targets = check_targets(y)
        weights = check_weights(sample_weight, len(targets))
        return self._fit(SVR(epsilon=self.epsilon), X, targets, targets, weights)
