"""Kernel principal component analysis."""

import math
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from mercer._arrays import (
    Floats,
    MatrixLike,
    Rows,
    Values,
    as_dense,
    check_rows,
    is_single,
    read_only,
)
from mercer._base import Derived, KernelEstimator, KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.ridge import KernelRidge
from mercer._estimators.shifts import choose_origin, source_around
from mercer._expansion import Expansion
from mercer._memory import memory_budget, require_memory
from mercer._native import core
from mercer._parameters import check_choice, check_flag, check_integer, check_real
from mercer._programs import Leaf
from mercer._progress import progress_bar
from mercer._solvers.cholesky import NotPositiveDefiniteError
from mercer._solvers.eigen import block_width, krylov_bytes, largest_eigenpairs
from mercer._solvers.pivoted import randomly_pivoted_cholesky
from mercer._sources import Source, product
from mercer._threads import limit_blas, thread_count
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample

# With fewer rows for each vector of the block, a dense solve is faster.
_ROWS_PER_VECTOR = 40
_DEFAULT_TOL = 1e-8
_DEFAULT_MAX_ITER = 300


def _dense_eigenpairs(
    gram: core.Gram, means: Floats, count: int, threads: int
) -> tuple[Floats, Floats]:
    def centred() -> Values:
        K = core.to_array(gram, single=False, threads=threads)
        K -= means
        K -= means.T - means.mean()
        return K.T

    size = len(means)
    values, vectors = eigh(centred(), overwrite_a=True, subset_by_index=(size - count, size - 1))
    if len(values) < count:  # LAPACK's search for a few can miss some in a tight cluster
        values, vectors = eigh(centred(), overwrite_a=True, driver="ev")
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _suits_components(kernel: Kernel) -> bool:
    """Whether it takes any rows, and not only the columns that it was made for."""
    leaves = [step for step in kernel._steps() or [] if isinstance(step, Leaf)]
    return all(leaf.space[:2] == (None, ()) and leaf.metric != "chi2" for leaf in leaves)


@dataclass(eq=False, repr=False)
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """The principal components of the rows in a kernel's feature space.

    Parameters
    ----------
    n_components : how many to keep. `None` keeps all that have any variance.
    kernel : a name, a kernel object, or a function of two single rows and `kernel_params`.
    fit_inverse_transform, alpha : whether to learn a way back by kernel ridge, and its penalty.
    eigen_solver : "dense" stores the matrix. "arpack" and "randomized" both mean a block Lanczos
        method that does not. "auto" takes that for few components, or to stay in `max_memory`.
    tol, max_iter, random_state : of that method: the relative residual (0 means 1e-8), the most
        products, and the seed of its start.
    remove_zero_eig : whether to drop components of no variance.
    iterated_power, copy_X : scikit-learn's; they have no effect.
    max_memory : for the solver, in MB. By default, half of what the process may use.

    Attributes
    ----------
    eigenvalues_, eigenvectors_, X_fit_, gamma_, dual_coef_, X_transformed_fit_ :
        as in scikit-learn.
    explained_variance_ratio_ : each component's share of the variance in feature space. With
        an indefinite kernel, these can add up to more than 1.
    """

    n_components: int | None = None
    _: KW_ONLY
    kernel: KernelLike = "linear"
    gamma: float | str | None = None
    degree: float = 3
    coef0: float = 1
    kernel_params: dict[str, Any] | None = None
    alpha: float = 1.0
    fit_inverse_transform: bool = False
    eigen_solver: str = "auto"
    tol: float = 0
    max_iter: int | None = None
    iterated_power: int | str = "auto"
    remove_zero_eig: bool = False
    random_state: RandomStateLike = None
    copy_X: bool = True
    max_memory: float | None = None
    verbose: bool | int = False
    n_jobs: int | None = None

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Find the components of the rows of X."""
        inverts = check_flag("fit_inverse_transform", self.fit_inverse_transform)
        check_real("alpha", self.alpha, at_least=0)
        X, threads = self._check_training(X), thread_count(self.n_jobs)
        size = X.shape[0]
        if inverts and (self._has_kernel("precomputed") or self._takes_objects()):
            raise ValueError("fit_inverse_transform needs a kernel that takes rows of numbers.")
        self._kernel = self._resolve_kernel(Sample.unweighted(X))
        self.gamma_ = getattr(
            self._kernel, "gamma", 1 / math.prod(X.shape[1:]) if self.gamma is None else self.gamma
        )
        self.X_fit_ = read_only(self._kernel._source().centres(X, np.arange(size)))
        self._origin = choose_origin(self._kernel, X, np.arange(size))
        gram = self._source().square(X)
        means = product(gram, np.full((size, 1), 1 / size), threads)
        diagonal = core.diagonal(gram, single=False, threads=threads)
        with limit_blas(self.n_jobs):
            values, vectors = self._eigenpairs(gram, means, threads)
        roundoff = float(np.finfo(X.dtype if self._has_kernel("precomputed") else np.float64).eps)
        self._keep(values, vectors, 4 * size * roundoff * np.abs(diagonal).max())
        self.explained_variance_ratio_ = self.eigenvalues_ / (diagonal.sum() - means.sum() or 1)
        self._means = means[:, 0]
        self._is_single = is_single(X)
        self._packed: Derived[Expansion] = Derived()
        self._way_back = self._learn_way_back(X) if inverts else None
        return self

    def fit_transform(self, X: MatrixLike, y: object = None) -> Values:
        """Fit, and return the components of the same rows."""
        scores = self.fit(X).eigenvectors_ * np.sqrt(self.eigenvalues_)
        return np.asarray(scores, np.float32 if self._is_single else np.float64)

    def transform(self, X: MatrixLike) -> Values:
        """The components of each row: float32 if X is, and float64 otherwise."""
        X = self._check_queries(X)
        dtype = np.float32 if is_single(X) else np.float64
        if self._n_features_out == 0:
            return np.empty((X.shape[0], 0), dtype)
        expansion = self._packed.get(
            (self.X_fit_, self.eigenvalues_, self.eigenvectors_), self._make_expansion
        )
        return np.asarray(expansion(X, thread_count(self.n_jobs)), dtype)

    def inverse_transform(self, X: MatrixLike) -> Floats:
        """Rows that have about these components."""
        check_is_fitted(self)
        if self._way_back is None:
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        return self._way_back.predict(check_rows(X, "X"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _source(self) -> Source:
        return source_around(self._kernel, self._origin)

    def _make_expansion(self) -> Expansion:
        values, vectors = self.eigenvalues_, np.ascontiguousarray(self.eigenvectors_)
        if vectors.shape != (len(self._means), *values.shape):
            raise ValueError(
                f"The fitted attributes do not agree: eigenvectors_ has shape {vectors.shape}, and "
                f"eigenvalues_ {values.shape}, for {len(self._means)} rows."
            )
        # The centred vectors sum to zero, so a new row's own mean drops out of its projection.
        coef = (vectors - vectors.mean(axis=0)) * np.where(values > 0, values, np.inf) ** -0.5
        offsets = -(self._means[:, None] * coef).sum(axis=0)
        return Expansion(self._source(), self.X_fit_, np.arange(len(coef)), coef, offsets)

    def _eigenpairs(self, gram: core.Gram, means: Floats, threads: int) -> tuple[Floats, Floats]:
        size, budget = len(means), memory_budget(self.max_memory)
        solver = check_choice(
            "eigen_solver", self.eigen_solver, ("auto", "dense", "arpack", "randomized")
        )
        count = (
            size
            if self.n_components is None
            else min(check_integer("n_components", self.n_components, at_least=1), size)
        )
        tol = check_real("tol", self.tol, at_least=0) or _DEFAULT_TOL
        max_iter = check_integer("max_iter", self.max_iter or _DEFAULT_MAX_ITER, at_least=1)
        dense_bytes, width = 8.0 * size * (size + count), block_width(count)
        is_dense = (
            size < _ROWS_PER_VECTOR * width and dense_bytes <= budget
            if solver == "auto"
            else solver == "dense"
        )
        what = f"KernelPCA of {count:,} components on {size:,} rows"
        self.n_iter_ = 1
        if is_dense or 4 * width > size:
            require_memory(
                dense_bytes, budget, what, 'Ask for fewer n_components, with eigen_solver="auto".'
            )
            return _dense_eigenpairs(gram, means, count, threads)

        def multiply(V: Floats) -> Floats:
            self.n_iter_ += 1
            image = product(gram, V - V.mean(axis=0), threads)
            return np.asarray(image - image.mean(axis=0))

        require_memory(krylov_bytes(size, count), budget, what, "Ask for fewer n_components.")
        start = self._start(gram, width, threads)
        with progress_bar(type(self).__name__, self.verbose) as progress:
            return largest_eigenpairs(
                multiply, start, count, tol=tol, max_iter=max_iter, progress=progress
            )

    def _start(self, gram: core.Gram, width: int, threads: int) -> Floats:
        """The components of a low-rank approximation, which save the first few products."""
        size, random = gram.shape[0], check_random_state(self.random_state or 0)
        start = random.normal(size=(size, width))
        with suppress(NotPositiveDefiniteError):
            factor = randomly_pivoted_cholesky(
                gram, min(16 * width, size), np.ones(size), random, threads
            ).factor
            factor -= factor.mean(axis=0)
            best = factor @ np.linalg.eigh(factor.T @ factor)[1][:, : -width - 1 : -1]
            # A little of every direction stays, in case the approximation has missed one.
            start[:, : best.shape[1]] *= 1e-4 * np.sqrt(np.mean(best**2, axis=0)) + 1e-100
            start[:, : best.shape[1]] += best
        return np.asarray(start)

    def _keep(self, values: Floats, vectors: Floats, rounding: float) -> None:
        if values.min() < -max(1e-5 * values.max(), rounding):
            raise ValueError(
                f"The kernel is not positive definite on these rows: an eigenvalue is "
                f"{values.min():.3g}. Ask for fewer n_components."
            )
        values = np.where(values > max(1e-12 * values.max(), rounding), values, 0)
        if check_flag("remove_zero_eig", self.remove_zero_eig) or self.n_components is None:
            values, vectors = values[values > 0], vectors[:, values > 0]
        largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
        self.eigenvalues_, self.eigenvectors_ = (
            read_only(values),
            read_only(vectors * np.sign(largest)),
        )

    def _learn_way_back(self, X: Rows) -> KernelRidge:
        self.X_transformed_fit_ = read_only(self.eigenvectors_ * np.sqrt(self.eigenvalues_))
        ridge = KernelRidge(
            self.alpha,
            kernel=self._kernel if _suits_components(self._kernel) else "rbf",
            gamma=None if _suits_components(self._kernel) else "median",
            fit_intercept=True,
            max_memory=self.max_memory,
            n_jobs=self.n_jobs,
        )
        self.dual_coef_ = ridge.fit(self.X_transformed_fit_, as_dense(X)).dual_coef_
        return ridge
