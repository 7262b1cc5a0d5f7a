"""Kernel principal component analysis."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from mercer._engine.linalg import matmul, qr, require_factorisable
from mercer._engine.program import Leaf
from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelEstimator, KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.centring import choose_origin, kernel_around
from mercer._estimators.distances import NEAR
from mercer._estimators.expansion import Expansion
from mercer._estimators.kernel_ridge.exact import KernelRidge
from mercer._estimators.summary import Facts
from mercer._solvers.pca.eigenproblem import Components, Eigenproblem
from mercer._solvers.pca.factors import EPSILON, RESOLVED
from mercer._solvers.pca.settings import Settings, choose_method
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    Values,
    as_dense,
    batches,
    check_rows,
    check_weights,
    is_single,
    read_only,
    take_rows,
    with_stand_ins,
)
from mercer._support.columns import UsedColumns
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget, require_memory
from mercer._support.parameters import check_choice, check_flag, check_integer, check_real
from mercer._support.progress import progress_bar
from mercer._support.warnings import warn
from mercer.kernels import Kernel, OnColumns, Transformed
from mercer.kernels._gamma import Sample

_SOLVERS = ("auto", "dense", "arpack", "randomized")
_DEFAULT_TOL = 1e-8
_DEFAULT_MAX_ITER = 300
# Fitting the inverse transform holds this many arrays of X's size, and this many vectors for its
# solver.
_INVERSE_TABLES, _INVERSE_VECTORS = 4, 16


@dataclass(eq=False, repr=False)
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """Principal component analysis in a kernel's feature space.

    Parameters
    ----------
    n_components : int, default=None
        The number of components. None keeps all that have any variance.
    kernel : str, Kernel or callable, default="linear"
        A kernel's name, "precomputed", a kernel object, or a function of two single rows.
    gamma : float or str, default=None
        The gamma of a named kernel. None means 1 / n_features.
    degree : float, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1
        The constant term of the "poly" and "sigmoid" kernels.
    kernel_params : dict, default=None
        Keyword arguments for a kernel function.
    alpha : float, default=1.0
        The ridge penalty of the inverse transform.
    fit_inverse_transform : bool, default=False
        Whether to learn `inverse_transform`, by kernel ridge from the components to the rows.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default="auto"
        "dense" stores the matrix, or a linear kernel's features if they are fewer than the rows.
        "arpack" and "randomized" both mean a block Lanczos method, which stores no matrix.
        "auto" uses Lanczos for few components, or to stay within `max_memory`.
    tol : float, default=0
        The relative residual at which Lanczos stops. 0 means 1e-8.
    max_iter : int, default=None
        The largest number of matrix products for Lanczos. None means 300.
    iterated_power : int or "auto", default="auto"
        With "randomized", stop after this many products and two more, even before `tol` is
        reached. "auto" goes on until it is reached.
    remove_zero_eig : bool, default=False
        Whether to drop the components that have no variance.
    random_state : int, RandomState or None, default=None
        The seed of Lanczos's start. None means the seed 0, so that a fit can be repeated.
    copy_X : bool, default=True
        Whether `X_fit_` is a copy. If not, it may share memory with X, which must not change.
    max_memory : float, default=None
        The solver's memory in MB. None means half of what the process may use.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. None means every core that the process may use.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The eigenvalues of the centred kernel matrix, largest first.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
        Their eigenvectors. They are 0 in the rows of weight 0.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each component's share of the variance in feature space. With an indefinite kernel, the
        shares can add up to more than 1.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The training rows. It is empty if the kernel is precomputed.
        A copy of another row replaces each row of weight 0.
    gamma_ : float
        The gamma that was used.
    dual_coef_ : ndarray of shape (n_samples, n_features)
        The coefficients of the inverse transform, if it was fitted.
    X_transformed_fit_ : ndarray of shape (n_samples, n_components)
        The components of the training rows, if the inverse transform was fitted.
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

    _saved: ClassVar[fields.Fields] = {
        **fields.KERNEL,
        "eigenvalues_": fields.Reals("outputs"),
        "eigenvectors_": fields.Reals("rows", "outputs"),
        "explained_variance_ratio_": fields.Figures("outputs"),
        "X_fit_": fields.Centres("rows"),
        "gamma_": fields.AnyOf(fields.NUMBER, fields.Instance(tuple, str)),
        "n_iter_": fields.Count(),
        "means": fields.Reals("rows"),
        "weights": fields.Reals("rows"),
        "coef": fields.Maybe(fields.Reals("rows", "outputs")),
        "offsets": fields.Maybe(fields.Reals("outputs")),
        "origin": fields.ORIGIN,
        "is_single": fields.FLAG,
        "way_back": fields.Maybe(fields.Part(KernelRidge, "outputs")).at("_inverse"),
        "X_transformed_fit_": fields.Sometimes(fields.Reals("rows", "outputs")),
        "dual_coef_": fields.Sometimes(fields.Reals("rows", "features")),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the components of the rows of X. A weight of k counts as k copies of the row."""
        inverts = check_flag("fit_inverse_transform", self.fit_inverse_transform)
        if check_real("alpha", self.alpha, at_least=0) != 1 and not inverts:
            warn("alpha has no effect without fit_inverse_transform=True.")
        removes_zeros = check_flag("remove_zero_eig", self.remove_zero_eig)
        X = self._check_training(X)
        weights = self._weights = check_weights(sample_weight, X.shape[0]).copy()
        rows = np.flatnonzero(weights)
        kernel = self._kernel = self._resolve_kernel(Sample.weighted(X, weights))
        if inverts and (self._takes_objects() or not kernel._rows_are_features):
            raise ValueError("fit_inverse_transform needs a kernel that takes rows of numbers.")
        gamma = 1 / math.prod(X.shape[1:]) if self.gamma is None else self.gamma
        self.gamma_, self._is_single = getattr(kernel, "gamma", gamma), is_single(X)

        self._origin = choose_origin(kernel, X, rows, near=NEAR, for_features=True)
        centred = kernel_around(kernel, self._origin)
        features = _explicit_features(centred, X, rows, memory_budget(self.max_memory))
        rank = len(rows) if features is None else min(len(rows), features.shape[1])
        wanted = rank
        if self.n_components is not None:
            wanted = min(check_integer("n_components", self.n_components, at_least=1), len(rows))
        settings = self._settings(X, len(rows), rank, wanted)
        is_shareable = isinstance(X, np.ndarray) and kernel._rows_are_features
        is_shared = not check_flag("copy_X", self.copy_X) and is_shareable
        kept = X.view() if is_shared else kernel._centres(X, with_stand_ins(rows, X.shape[0]))
        self.X_fit_ = read_only(kept)

        with progress_bar(type(self).__name__, self.verbose) as progress:
            gram = centred._reused_gram(X, thread_count(self.n_jobs), rows, settings.memory / 4)
            problem = Eigenproblem(gram, features, weights[rows], settings)
            found = problem.solve(progress)
        self.n_iter_, self._means = problem.n_iter, np.zeros(X.shape[0])
        self._means[rows] = problem.means
        count = len(found.values) if self.n_components is None or removes_zeros else wanted
        self._keep(found, count, X, rows, settings.random)
        self.explained_variance_ratio_ = self.eigenvalues_ / (problem.trace or 1)
        self._inverse = self._fit_inverse(X) if inverts else None
        return self

    def fit_transform(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Values:
        """Fit the model as `fit` does, and return the components of the same rows."""
        scores = self.fit(X, y, sample_weight).eigenvectors_ * np.sqrt(self.eigenvalues_)
        if len(unused := np.flatnonzero(self._weights == 0)):
            scores[unused] = self._project(take_rows(self._check_queries(X), unused), np.float64)
        return np.asarray(scores, np.float32 if self._is_single else np.float64)

    def transform(self, X: MatrixLike) -> Values:
        """Return the components of each row. They are float32 if X is, and float64 otherwise."""
        X = self._check_queries(X)
        return self._project(X, np.float32 if is_single(X) else np.float64)

    def inverse_transform(self, X: MatrixLike) -> Floats:
        """Return rows whose components are close to the rows of X."""
        check_is_fitted(self)
        if self._inverse is None:
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        return self._inverse.predict(check_rows(X, "X"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _fit_facts(self, unit: float) -> Facts:
        return super()._fit_facts(unit) | {"rows": f"{len(self.eigenvectors_):,}"}

    def _settings(self, X: Rows, size: int, rank: int, wanted: int) -> Settings:
        """Check the solver's parameters and choose its method, or refuse a fit that is too big."""
        solver = check_choice("eigen_solver", self.eigen_solver, _SOLVERS)
        max_iter, must_converge = _DEFAULT_MAX_ITER, True
        if self.max_iter is not None:
            max_iter = check_integer("max_iter", self.max_iter, at_least=1)
        if str(self.iterated_power) != "auto":
            products = check_integer("iterated_power", self.iterated_power, at_least=0) + 2
            if solver != "randomized":
                problem = f"iterated_power has no effect on eigen_solver={solver!r}"
                warn(f'{problem}; it is for "randomized".')
            elif products <= max_iter:
                max_iter, must_converge = products, False
        count, budget = max(min(wanted, rank), 1), memory_budget(self.max_memory)
        method, needed = choose_method(solver, size, rank, count, budget)
        what = f"KernelPCA of {wanted:,} components on {size:,} rows"
        remedy = 'Ask for fewer n_components, with eigen_solver="auto".'
        tables = 2 if self.n_components is None else 6  # `_keep` may have to add null components
        require_memory(max(needed, 8.0 * tables * size * wanted), budget, what, remedy)
        require_factorisable(0 if method == "lanczos" else rank)
        if self.fit_inverse_transform:
            columns = _INVERSE_TABLES * X.shape[1] + _INVERSE_VECTORS + wanted
            what = f"fit_inverse_transform on {X.shape[0]:,} rows of {X.shape[1]:,} features"
            require_memory(8.0 * X.shape[0] * columns, budget, what, "Fit it on fewer rows.")
        roundoff = float(np.finfo(np.float32).eps) if is_single(X) else EPSILON
        return Settings(
            method=method,
            count=count,
            tol=check_real("tol", self.tol, at_least=0) or _DEFAULT_TOL,
            max_iter=max_iter,
            must_converge=must_converge,
            random=check_random_state(self.random_state or 0),
            data_roundoff=roundoff,
            matrix_roundoff=EPSILON if self._kernel._rows_are_features else roundoff,
            memory=budget,
        )

    def _keep(
        self, found: Components, count: int, X: Rows, rows: Indices, random: np.random.RandomState
    ) -> None:
        """Store `count` components for all of X, from those that were found on these rows."""
        null_count = count - len(found.values)
        values, vectors = np.pad(found.values, (0, null_count)), found.vectors
        if null_count:  # any orthogonal directions will do for components of no variance
            others = random.normal(size=(len(rows), null_count))
            vectors = np.hstack([vectors, qr(np.hstack([vectors, others]))[0][:, -null_count:]])
        vectors /= np.sqrt(self._weights[rows, None])
        signs = np.array([np.sign(vector[np.abs(vector).argmax()]) for vector in vectors.T])

        def for_every_row(table: Floats) -> Floats:
            full = np.zeros((X.shape[0], count))
            full[rows, : table.shape[1]] = table
            full *= signs
            return full

        self.eigenvalues_: Floats = read_only(values)
        self.eigenvectors_, offsets = for_every_row(vectors), found.offsets
        self._coef = None if found.coef is None else for_every_row(found.coef)
        self._offsets = None if offsets is None else np.pad(offsets, (0, null_count)) * signs
        self._packed: Derived[Expansion] = Derived()
        read_only(self.eigenvectors_)

    def _fit_inverse(self, X: Rows) -> KernelRidge:
        # A kernel that is tied to the columns of X, or to their sign, cannot read the components.
        leaves = [step for step in self._kernel._steps() or [] if isinstance(step, Leaf)]
        is_tied = any(isinstance(each, OnColumns | Transformed) for each in self._kernel._walk())
        is_reusable = not (is_tied or any(x.space.scales or x.metric == "chi2" for x in leaves))
        ridge = KernelRidge(
            self.alpha,
            kernel=self._kernel if is_reusable else "rbf",
            gamma=None if is_reusable else "median",
            fit_intercept=True,
            max_memory=self.max_memory,
            n_jobs=self.n_jobs,
        )
        self.X_transformed_fit_ = read_only(self.eigenvectors_ * np.sqrt(self.eigenvalues_))
        self.dual_coef_ = ridge.fit(self.X_transformed_fit_, as_dense(X), self._weights).dual_coef_
        return ridge

    def _project(self, X: Rows, dtype: type[np.floating[Any]]) -> Values:
        if self._n_features_out == 0:
            return np.empty((X.shape[0], 0), dtype)
        threads = thread_count(self.n_jobs)
        return self._expansion()(X, threads, convert=lambda values: np.asarray(values, dtype))

    def _expansion(self) -> Expansion:
        """Return the function from a row to its components."""
        state = (self.X_fit_, self.eigenvalues_, self.eigenvectors_)
        return self._packed.get(state, self._make_expansion)

    def _make_expansion(self) -> Expansion:
        values, vectors = self.eigenvalues_, np.ascontiguousarray(self.eigenvectors_)
        shapes = {vectors.shape, (vectors if self._coef is None else self._coef).shape}
        if shapes != {(len(self._means), *values.shape)}:
            raise ValueError(
                f"The fitted attributes do not agree: eigenvectors_ has shape {vectors.shape}, and "
                f"eigenvalues_ {values.shape}, for {len(self._means)} rows."
            )
        threads, shares = thread_count(self.n_jobs), self._weights / self._weights.sum()
        if (coef := self._coef) is None:
            # The centred vectors sum to zero, so a new row's own mean drops out of its projection.
            coef = vectors - matmul(shares, vectors, threads)
            coef *= self._weights[:, None]
            coef *= _inverse_roots(values)
        kernel, rows = kernel_around(self._kernel, self._origin), np.arange(len(coef))
        expansion = Expansion(kernel, self.X_fit_, rows, coef, np.zeros(len(values)))
        # The intercept gives each component a mean of zero over the training rows.
        if self._offsets is not None:
            expansion.intercept = self._offsets
        elif expansion.linear is None:
            expansion.intercept = -matmul(self._means, coef, threads)
        else:
            # Rounding leaves a little of each large component in the small ones.
            if len(small := np.flatnonzero((values > 0) & (values < RESOLVED * values[0]))):
                expansion.linear.orthogonalise(small, threads)
            parts = batches(self.X_fit_, len(values))
            sums = [matmul(shares[batch], expansion(X, threads), threads) for batch, X in parts]
            expansion.intercept = -np.sum(sums, axis=0)
        return expansion


def _inverse_roots(values: Floats) -> Floats:
    """Return 1 / √value, and 0 for a value of 0."""
    return np.where(values > 0, values, np.inf) ** -0.5


def _explicit_features(kernel: Kernel, X: Rows, rows: Indices, budget: float) -> Rows | None:
    """Return the features of these rows, if the kernel has any and they fit in the budget."""
    if not kernel._is_linear():
        return None
    X = X if len(rows) == X.shape[0] else take_rows(X, rows)
    linear = kernel._linear_features(X)
    if 8.0 * 2 * len(rows) * linear.workspace > budget:
        return None
    features = linear.of(X)
    return UsedColumns(features, always=True).narrow(features)
