"""Kernel principal component analysis."""

import math
import warnings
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
from mercer._engine.threads import limit_blas, thread_count
from mercer._estimators.base import KernelEstimator, KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.centring import choose_origin, kernel_around
from mercer._estimators.distances import NEAR
from mercer._estimators.expansion import Expansion
from mercer._estimators.fields import (
    FLAG,
    KERNEL,
    NUMBER,
    ORIGIN,
    AnyOf,
    Centres,
    Count,
    Fields,
    Figures,
    Instance,
    Maybe,
    Part,
    Reals,
    Sometimes,
)
from mercer._estimators.kernel_ridge.exact import KernelRidge
from mercer._solvers.components import CentredMatrix, Components, ComponentSettings, solver_bytes
from mercer._solvers.factors import RESOLVED
from mercer._solvers.linalg.eigen import block_width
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
)
from mercer._support.columns import UsedColumns
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget, require_memory
from mercer._support.parameters import check_choice, check_flag, check_integer, check_real
from mercer._support.progress import progress_bar
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample

# With fewer rows or features for each vector of the block, a direct solve is faster.
_ROWS_PER_VECTOR = 40
_DEFAULT_TOL = 1e-8
_DEFAULT_MAX_ITER = 300

# The way back holds this many tables like X, and its solver this many vectors.
_WAY_BACK_TABLES = 4
_WAY_BACK_VECTORS = 16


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
    eigen_solver : "dense" stores the matrix, or the features of a linear kernel if they are fewer
        than the rows. "arpack" and "randomized" both mean a block Lanczos method that does not.
        "auto" takes that for few components, or to stay in `max_memory`.
    tol, max_iter, random_state : of that method: the relative residual (0 means 1e-8), the most
        products, and the seed of its start. `None` is the seed 0, so that a fit can be repeated.
    iterated_power : with "randomized", stop after this many products and two more, even if the
        components have not reached `tol`. "auto" goes on until they have.
    remove_zero_eig : whether to drop components of no variance.
    copy_X : whether `X_fit_` is a copy. Otherwise it may share X, which must then not change.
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

    _saved: ClassVar[Fields] = {
        **KERNEL,
        "eigenvalues_": Reals("outputs"),
        "eigenvectors_": Reals("rows", "outputs"),
        "explained_variance_ratio_": Figures("outputs"),
        "X_fit_": Centres("rows"),
        "gamma_": AnyOf(NUMBER, Instance(tuple, str)),
        "n_iter_": Count(),
        "means": Reals("rows"),
        "weights": Reals("rows"),
        "coef": Maybe(Reals("rows", "outputs")),
        "offsets": Maybe(Reals("outputs")),
        "origin": ORIGIN,
        "is_single": FLAG,
        "way_back": Maybe(Part(KernelRidge, "outputs")),
        "X_transformed_fit_": Sometimes(Reals("rows", "outputs")),
        "dual_coef_": Sometimes(Reals("rows", "features")),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the components of the rows of X. A weight of k counts as k copies of the row."""
        inverts = check_flag("fit_inverse_transform", self.fit_inverse_transform)
        if check_real("alpha", self.alpha, at_least=0) != 1 and not inverts:
            warnings.warn("alpha has no effect without fit_inverse_transform=True.", stacklevel=3)
        check_flag("remove_zero_eig", self.remove_zero_eig)
        X = self._check_training(X)
        if inverts and (self._has_kernel("precomputed") or self._takes_objects()):
            raise ValueError("fit_inverse_transform needs a kernel that takes rows of numbers.")
        self._weights = check_weights(sample_weight, X.shape[0]).copy()
        rows = np.flatnonzero(self._weights)
        self._kernel = self._resolve_kernel(Sample(X, rows, self._weights[rows]))
        self.gamma_ = getattr(
            self._kernel, "gamma", 1 / math.prod(X.shape[1:]) if self.gamma is None else self.gamma
        )
        self._origin = choose_origin(self._kernel, X, rows, near=NEAR, for_features=True)
        features = self._linear_features(X, rows)
        settings = self._settings(X, len(rows), None if features is None else features.shape[1])
        self.X_fit_, self._is_single = self._kept_rows(X), is_single(X)
        with limit_blas(self.n_jobs), progress_bar(type(self).__name__, self.verbose) as progress:
            gram = self._shifted_kernel()._gram(X, thread_count(self.n_jobs), rows)
            matrix = CentredMatrix(gram, features, self._weights[rows], settings)
            self._keep(matrix.components(progress), matrix, X, rows, settings)
        self._way_back = self._learn_way_back(X) if inverts else None
        return self

    def fit_transform(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Values:
        """Fit, and return the components of the same rows."""
        scores = self.fit(X, y, sample_weight).eigenvectors_ * np.sqrt(self.eigenvalues_)
        return np.asarray(scores, np.float32 if self._is_single else np.float64)

    def transform(self, X: MatrixLike) -> Values:
        """The components of each row: float32 if X is, and float64 otherwise."""
        X = self._check_queries(X)
        return self._scores(X, np.float32 if is_single(X) else np.float64)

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

    def _shifted_kernel(self) -> Kernel:
        return kernel_around(self._kernel, self._origin)

    def _scores(self, X: Rows, dtype: type[np.floating[Any]]) -> Values:
        if self._n_features_out == 0:
            return np.empty((X.shape[0], 0), dtype)
        expansion, mean = self._packed.get(
            (self.X_fit_, self.eigenvalues_, self.eigenvectors_), self._make_expansion
        )
        threads = thread_count(self.n_jobs)
        return expansion(X, threads, convert=lambda values: np.asarray(values - mean, dtype))

    def _make_expansion(self) -> tuple[Expansion, Floats]:
        """The projections on the components, and their mean over the training rows."""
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
            coef *= np.where(values > 0, values, np.inf) ** -0.5
        rows, zeros = np.arange(len(coef)), np.zeros(len(values))
        expansion = Expansion(self._shifted_kernel(), self.X_fit_, rows, coef, zeros)
        if self._offsets is not None:
            return expansion, -self._offsets
        if expansion.linear is None:
            return expansion, matmul(self._means, coef, threads)
        # Rounding leaves a little of each large component in the small ones.
        if len(small := np.flatnonzero((values > 0) & (values < RESOLVED * values[0]))):
            expansion.linear.orthogonalise(small, threads)
        parts = batches(self.X_fit_, len(values))
        sums = [matmul(shares[batch], expansion(X, threads), threads) for batch, X in parts]
        return expansion, np.sum(sums, axis=0)

    def _kept_rows(self, X: Rows) -> Rows:
        is_shareable = isinstance(X, np.ndarray) and not self._has_kernel("precomputed")
        if not check_flag("copy_X", self.copy_X) and is_shareable:
            return read_only(X.view())
        return read_only(self._kernel._centres(X, np.arange(X.shape[0])))

    def _linear_features(self, X: Rows, rows: Indices) -> Rows | None:
        if not (kernel := self._shifted_kernel())._is_linear():
            return None
        X = X if len(rows) == X.shape[0] else take_rows(X, rows)
        linear = kernel._linear_features(X)
        if 8.0 * 2 * len(rows) * linear.workspace > memory_budget(self.max_memory):
            return None
        features = linear.of(X)
        return UsedColumns(features, always=True).narrow(features)

    def _settings(self, X: Rows, size: int, width: int | None) -> ComponentSettings:
        """Chooses the solver, or refuses the fit. `width` is that of a linear kernel's features."""
        solver = check_choice(
            "eigen_solver", self.eigen_solver, ("auto", "dense", "arpack", "randomized")
        )
        max_iter = check_integer("max_iter", self.max_iter or _DEFAULT_MAX_ITER, at_least=1)
        if is_cut := str(self.iterated_power) != "auto":
            products = check_integer("iterated_power", self.iterated_power, at_least=0) + 2
            if solver != "randomized":
                warnings.warn(
                    f"iterated_power has no effect on eigen_solver={solver!r}; it is for "
                    '"randomized".',
                    stacklevel=4,
                )
            is_cut = solver == "randomized" and products <= max_iter
            max_iter = products if is_cut else max_iter
        rank = size if width is None else min(size, width)
        wanted = rank if self.n_components is None else self._wanted(size)
        count, budget = max(min(wanted, rank), 1), memory_budget(self.max_memory)
        direct = "factor" if rank < size else "dense"
        needs = {way: solver_bytes(way, size, rank, count) for way in (direct, "lanczos")}
        is_small = rank < _ROWS_PER_VECTOR * block_width(count)
        method = direct if solver == "dense" or (solver == "auto" and is_small) else "lanczos"
        if solver == "auto" and needs[method] > budget:
            method = min(needs, key=needs.__getitem__)
        if 4 * block_width(count) > rank:  # a few blocks would span everything
            method = direct
        what = f"KernelPCA of {wanted:,} components on {size:,} rows"
        remedy = 'Ask for fewer n_components, with eigen_solver="auto".'
        tables = 2 if self.n_components is None else 6  # the others may have to be made up
        require_memory(max(needs[method], 8.0 * tables * size * wanted), budget, what, remedy)
        require_factorisable({"dense": size, "factor": rank}.get(method, 0))
        if self.fit_inverse_transform:
            columns = _WAY_BACK_TABLES * X.shape[1] + _WAY_BACK_VECTORS + wanted
            what = f"fit_inverse_transform on {X.shape[0]:,} rows of {X.shape[1]:,} features"
            require_memory(8.0 * X.shape[0] * columns, budget, what, "Fit it on fewer rows.")
        return ComponentSettings(
            method=method,
            count=count,
            tol=check_real("tol", self.tol, at_least=0) or _DEFAULT_TOL,
            max_iter=max_iter,
            must_settle=not is_cut,
            random=check_random_state(self.random_state or 0),
            roundoff=float(np.finfo(np.float32 if is_single(X) else np.float64).eps),
            is_stored=self._has_kernel("precomputed"),
            memory=budget,
            threads=thread_count(self.n_jobs),
        )

    def _wanted(self, size: int) -> int:
        return min(check_integer("n_components", self.n_components, at_least=1), size)

    def _keep(
        self,
        found: Components,
        matrix: CentredMatrix,
        X: Rows,
        rows: Indices,
        settings: ComponentSettings,
    ) -> None:
        keeps_zeros = self.n_components is not None and not self.remove_zero_eig
        spare = self._wanted(len(rows)) - len(found.values) if keeps_zeros else 0
        values, vectors = np.pad(found.values, (0, spare)), found.vectors
        if spare:  # any other directions will do
            others = settings.random.normal(size=(len(rows), spare))
            vectors = np.hstack([vectors, qr(np.hstack([vectors, others]))[0][:, -spare:]])
        vectors /= np.sqrt(self._weights[rows, None])
        signs = np.array([np.sign(vector[np.abs(vector).argmax()]) for vector in vectors.T])

        def for_every_row(table: Floats) -> Floats:
            full = np.zeros((X.shape[0], len(values)))
            full[rows, : table.shape[1]] = table
            full *= signs
            return full

        self.eigenvalues_, self.eigenvectors_ = read_only(values), for_every_row(vectors)
        self.explained_variance_ratio_ = values / (matrix.trace or 1)
        self.n_iter_, self._means = matrix.n_iter, np.zeros(X.shape[0])
        self._means[rows] = matrix.means
        self._coef = None if found.coef is None else for_every_row(found.coef)
        self._offsets = None if found.offsets is None else np.pad(found.offsets, (0, spare)) * signs
        self._packed: Derived[tuple[Expansion, Floats]] = Derived()
        if len(unused := np.flatnonzero(self._weights == 0)):
            scores = self._scores(take_rows(X, unused), np.float64)
            self.eigenvectors_[unused] = scores * np.where(values > 0, values, np.inf) ** -0.5
        read_only(self.eigenvectors_)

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
        self.dual_coef_ = ridge.fit(self.X_transformed_fit_, as_dense(X), self._weights).dual_coef_
        return ridge
