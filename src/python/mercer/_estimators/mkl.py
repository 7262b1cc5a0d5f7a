"""Multiple kernel learning: an SVM that also weighs a list of kernels."""

import math
import operator
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from mercer._engine.duplicates import MergedRows
from mercer._engine.gram import Gram
from mercer._engine.linalg import eigh, matmul
from mercer._engine.scales import outlying_rows
from mercer._engine.threads import thread_count
from mercer._estimators.base import KernelLike, RowEstimator, all_or_nothing
from mercer._estimators.centring import centre_linear_terms
from mercer._estimators.classes import ClassWeight, find_classes
from mercer._estimators.expansion import Expansion
from mercer._estimators.fields import (
    CLASSES,
    INPUTS,
    NUMBER,
    Count,
    Fields,
    Figures,
    FittedKernel,
    Part,
)
from mercer._estimators.svm.classifiers import SVC
from mercer._estimators.svm.one_vs_one import require_few_classes
from mercer._estimators.svm.regressors import SVR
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
from mercer._support.progress import progress_bar
from mercer.kernels import RBF, Kernel
from mercer.kernels._base import ProgramKernel
from mercer.kernels._custom import as_kernel
from mercer.kernels._gamma import Sample, choose_gamma
from mercer.kernels._named import named_kernel

_DEFAULT_WIDTHS = (0.1, 1, 10)

# A kernel of less weight is left out of the sum. It can come back, since its weight still grows.
_NEGLIGIBLE = 1e-9

# Wild rows are left out of a kernel's size if they multiply it by more than this.
_WILD_RATIO = 4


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
        """The prediction of `estimator_`."""
        X = self._check_queries(X)
        return np.asarray(self.estimator_.predict(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _takes_objects(self) -> bool:
        given = self.kernels if isinstance(self.kernels, list | tuple) else ()
        return any(as_kernel(each)._takes_objects() for each in given if callable(each))

    def _fit(self, machine: Any, X: Rows, y: NDArray[Any], keys: Floats, weights: Floats) -> Self:
        """`keys` are the targets, or the classes' numbers."""
        method = check_choice("method", self.method, ("lp", "align", "uniform"))
        p, max_iter = (
            check_real("p", self.p, at_least=1),
            check_integer("max_iter", self.max_iter, at_least=1),
        )
        for name in ("p", "max_iter"):
            if method != "lp" and (value := getattr(self, name)) != getattr(_MultipleKernels, name):
                warnings.warn(f"{name}={value!r} has no effect on {method=}.", stacklevel=2)
        threads = thread_count(self.n_jobs)
        # On merged rows, every sum is the same however the rows were repeated or weighted.
        merged = MergedRows(X, keys, weights, threads)
        X, y, keys, weights = (
            take_rows(X, merged.rows),
            y[merged.rows],
            keys[merged.rows],
            merged.weights,
        )
        kernels = self._listed(Sample(X, np.arange(len(y)), weights))
        sizes = np.array([_size(each, X, weights, threads) for each in kernels])
        if not (sizes >= 0).all():
            raise ValueError(f"{kernels[sizes.argmin()]!r} is not positive definite.")
        self._kernels, self._scales = kernels, 1 / np.where(sizes > 0, sizes, 1)
        machine.set_params(
            C=self.C,
            tol=check_positive("tol", self.tol),
            cache_size=self.cache_size,
            n_jobs=self.n_jobs,
            warm_start=True,
        )

        mix = np.full(len(kernels), len(kernels) ** (-1 / p if method == "lp" else -1.0))
        if method == "align":
            mix = self._aligned(X, keys, weights / weights.sum())
        with progress_bar(type(self).__name__, self.verbose) as progress:
            for self.n_iter_ in range(1, max_iter + 1):
                self.weights_, self.kernel_ = mix, self._sum(mix)
                machine.set_params(kernel=self.kernel_).fit(X, y, weights)
                self.objective_ = float(machine.objective_.sum())
                if method != "lp":
                    break
                mix, gap = _improved(mix, self._squared_norms(machine), p)
                if gap <= self.tol * abs(self.objective_):
                    break
                progress(math.log(gap / abs(self.objective_)) / math.log(self.tol / 2))
            else:
                warnings.warn(
                    f"The weights were still changing after max_iter={max_iter} fits.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        self.estimator_ = machine.set_params(warm_start=False)
        return self

    def _agreement(
        self, gram: Gram, keys: Floats, shares: Floats, threads: int
    ) -> tuple[Floats, float]:
        """Return the mean of each row of K, and K's inner product with the targets' matrix."""
        signal = shares * (keys - np.average(keys, weights=shares))
        means, image = gram.matmul(np.column_stack([shares, signal])).T
        return means, float((signal * image).sum())

    def _listed(self, sample: Sample) -> list[Kernel]:
        if self.kernels is None:
            gamma = choose_gamma("median", sample, of_distances=True)
            return [RBF(gamma=gamma * width) for width in _DEFAULT_WIDTHS]
        if (
            not isinstance(self.kernels, list | tuple)
            or not self.kernels
            or "precomputed" in self.kernels
        ):
            raise ValueError(
                f"kernels must be a list of kernels, names or functions; got {self.kernels!r}."
            )
        return [
            named_kernel(each, sample, gamma="scale", degree=None, coef0=None)
            if isinstance(each, str)
            else as_kernel(each)
            for each in self.kernels
        ]

    def _sum(self, mix: Floats) -> Kernel:
        terms = zip(mix, self._scales, self._kernels, strict=True)
        total: Kernel = reduce(
            operator.add,
            (share * scale * kernel for share, scale, kernel in terms if share > _NEGLIGIBLE),
        )
        return total

    def _squared_norms(self, machine: Any) -> Floats:
        """βᵀKβ for each kernel, summed over the pairs of classes."""
        centres, coef, groups = (
            machine.support_vectors_,
            as_dense(machine.dual_coef_).T,
            machine._groups(),
        )
        if len(coef) == 0:
            return np.zeros(len(self._kernels))
        outputs, zeros = (
            np.repeat(groups.outputs, machine.n_support_, axis=0),
            0 * machine.intercept_,
        )
        functions = (
            Expansion(centre_linear_terms(each), centres, machine.support_, coef, zeros, groups)
            for each in self._kernels
        )
        values = (function(centres, thread_count(self.n_jobs)) for function in functions)
        norms = [(coef * np.take_along_axis(each, outputs, axis=1)).sum() for each in values]
        return np.asarray(np.maximum(norms, 0) * self._scales)

    def _aligned(self, X: Rows, keys: Floats, shares: Floats) -> Floats:
        """The non-negative mix nearest to the centred targets' own matrix (Cortes et al., 2012)."""
        kernels, threads = self._kernels, thread_count(self.n_jobs)
        programs = [centre_linear_terms(each)._steps() or [] for each in kernels]

        def gram(*places: int) -> Gram:
            """Of one kernel, or of the product of two."""
            if not all(programs):
                return reduce(operator.mul, (kernels[at] for at in places))._gram(X, threads)
            steps = [step for at in places for step in programs[at]]
            return ProgramKernel([*steps, *["*"] * (len(places) - 1)])._gram(X, threads)

        grams = map(gram, range(len(kernels)))
        images = [self._agreement(each, keys, shares, threads) for each in grams]
        means, agreement = (np.array(part) for part in zip(*images, strict=True))
        totals = np.einsum("ij,j->i", means, shares)
        overlaps = np.outer(totals, totals) - 2 * matmul(means * shares, means.T, threads)
        for second, first in combinations_with_replacement(range(len(kernels)), 2):
            overlaps[first, second] += _quadratic(gram(first, second), shares, threads)
        values, vectors = eigh(overlaps * np.outer(self._scales, self._scales), threads)
        kept = values > 1e-13 * max(values[-1], 1e-3)
        roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
        mix = (
            nnls((vectors * roots).T, (agreement * self._scales) @ vectors / roots)[0]
            if kept.any()
            else 0 * values
        )
        return np.asarray(mix / mix.sum() if mix.any() else np.full(len(mix), 1 / len(mix)))


def _quadratic(gram: Gram, vector: Floats, threads: int) -> float:
    return float((vector * gram.matmul(vector[:, None])[:, 0]).sum())


def _size(kernel: Kernel, X: Rows, weights: Floats, threads: int) -> float:
    """k(x, x) if that is constant. Otherwise the variance, without rows that would swamp it."""
    centred = centre_linear_terms(kernel)
    diagonal = kernel._self_values(X, threads)
    if np.ptp(diagonal) <= 1e-12 * abs(diagonal[0]):
        return float(np.average(diagonal, weights=weights))
    diagonal = centred._self_values(X, threads)

    def variance(kept: Floats) -> float:
        shares = kept / kept.sum()
        return float((shares * diagonal).sum()) - _quadratic(
            centred._gram(X, threads), shares, threads
        )

    plain, is_wild = variance(weights), outlying_rows(diagonal, weights)
    bulk = variance(weights * ~is_wild) if is_wild.any() else plain
    return bulk if 0 < _WILD_RATIO * bulk < plain else plain


def _improved(mix: Floats, norms: Floats, p: float) -> tuple[Floats, float]:
    """The best weights for the present functions (Kloft et al., 2011), and the duality gap."""
    if not (mix * norms).any():
        return mix, 0
    dual_norm = norms.max() * np.linalg.norm(
        norms / norms.max(), math.inf if p == 1 else p / (p - 1)
    )
    better = (mix**2 * norms / norms.max()) ** (1 / (p + 1))
    return better / np.linalg.norm(better, p), float(dual_norm - mix @ norms) / 2


def _multiple_kernels(machine: type) -> Fields:
    return {
        **INPUTS,
        "estimator_": Part(machine),
        "kernel_": FittedKernel(),
        "weights_": Figures("kernels"),
        "objective_": NUMBER,
        "n_iter_": Count(),
    }


@dataclass(kw_only=True, eq=False, repr=False)
class MKLClassifier(ClassifierMixin, _MultipleKernels):
    """An `SVC` on Σ weights_[m] · kernels[m] / (that kernel's size).

    The size is k(x, x) if that is constant, and otherwise the rows' variance in feature space.

    Parameters
    ----------
    kernels : kernel objects, names, or functions of two blocks. By default, three RBF kernels.
    method : "lp" finds the weights with the widest margin. "align" matches the kernel to the labels
        beforehand. "uniform" is the plain average, which is often hard to beat.
    p : for "lp", the norm in which the weights have length 1. With 1, few kernels are left.
    tol, max_iter : for "lp", the relative duality gap at which it stops, and the most SVM fits.
    C, class_weight, cache_size : as in `SVC`.

    Attributes
    ----------
    weights_ : of each kernel. All pairs of classes share them.
    kernel_, estimator_ : the weighted sum, and the SVM on it.
    objective_ : that SVM's dual objective, summed over the pairs of classes.
    """

    class_weight: ClassWeight = None

    _saved: ClassVar[Fields] = {**_multiple_kernels(SVC), **CLASSES}

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels y. A weight of k counts as k copies of the row."""
        X, y = self._check_training(X, y)
        self.classes_, factors, labels, weights = find_classes(y, sample_weight, self.class_weight)
        require_few_classes(len(self.classes_), len(labels))
        machine = SVC(class_weight=dict(zip(self.classes_.tolist(), factors.tolist(), strict=True)))
        return self._fit(machine, X, np.asarray(y), labels.astype(np.float64), weights)

    def decision_function(self, X: MatrixLike) -> Floats:
        """The decision function of `estimator_`."""
        X = self._check_queries(X)
        return np.asarray(self.estimator_.decision_function(X))

    def _agreement(
        self, gram: Gram, keys: Floats, shares: Floats, threads: int
    ) -> tuple[Floats, float]:
        # The targets are each class's centred indicator. Only its own block tells them apart.
        means = gram.matmul(shares[:, None])[:, 0]
        total, agreement = (shares * means).sum(), 0.0
        for rows in np.split(np.arange(len(keys)), np.flatnonzero(np.diff(keys)) + 1):
            own, share = shares[rows], shares[rows].sum()
            agreement += _quadratic(gram.subset(rows, rows), own, threads)
            agreement += share * (share * total - 2 * (own * means[rows]).sum())
        return means, agreement


@dataclass(kw_only=True, eq=False, repr=False)
class MKLRegressor(RegressorMixin, _MultipleKernels):
    """An `SVR`, with its `epsilon`, on a weighted sum of kernels. See `MKLClassifier`."""

    epsilon: float = 0.1

    _saved: ClassVar[Fields] = _multiple_kernels(SVR)

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the targets y. A weight of k counts as k copies of the row."""
        X, y = self._check_training(X, y)
        targets = check_targets(y)
        return self._fit(
            SVR(epsilon=self.epsilon),
            X,
            targets,
            targets,
            check_weights(sample_weight, len(targets)),
        )
