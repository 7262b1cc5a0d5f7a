"""k-means in a kernel's feature space."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from mercer._engine.duplicates import MergedRows
from mercer._engine.threads import thread_count
from mercer._estimators.base import KernelEstimator, KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.centring import choose_origin, kernel_around
from mercer._estimators.distances import NEAR
from mercer._estimators.expansion import Expansion, Groups
from mercer._estimators.fields import (
    KERNEL,
    NUMBER,
    ORIGIN,
    Centres,
    Count,
    Fields,
    Integers,
    Reals,
    Sizes,
    State,
    require,
)
from mercer._solvers.kmeans import Clustering, Lloyd, without_rounding
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    check_weights,
    read_only,
    take_rows,
)
from mercer._support.derived import Derived
from mercer._support.memory import require_room
from mercer._support.objects import is_vector
from mercer._support.parameters import check_choice, check_integer, check_real
from mercer._support.progress import progress_bar
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample

_AUTO_STARTS = 10


@dataclass(eq=False, repr=False)
class KernelKMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, KernelEstimator
):
    """Clusters whose rows are near their mean in a kernel's feature space. It stores no matrix.

    Parameters
    ----------
    init : "k-means++", "random", a row number for each cluster, or a point for each.
    n_init : the number of random starts, of which the best is kept. "auto" is 10.
    tol : it also stops when the means' squared moves add up to this share of the variance.
    kernel, gamma, degree, coef0 : as in `SVC`.

    Attributes
    ----------
    labels_ : the cluster of each training row.
    inertia_ : the weighted sum of their squared distances to their clusters' means.
    n_iter_ : the iterations of the best start.
    """

    n_clusters: int = 8
    _: KW_ONLY
    kernel: KernelLike = "rbf"
    gamma: float | str = "scale"
    degree: float = 3
    coef0: float = 1
    init: str | MatrixLike = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float = 0.0
    random_state: RandomStateLike = None
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[Fields] = {
        **KERNEL,
        "n_features_out": Count("outputs"),
        "rows": Integers("rows", below="stored rows"),
        "centres": Centres("rows"),
        "origin": ORIGIN,
        "shares": Reals("rows"),
        "sizes": Integers("clusters", total="rows"),
        "norms": Reals("clusters"),
        "labels_": Integers("training rows", below="outputs"),
        "inertia_": NUMBER,
        "n_iter_": Count(),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X. A weight of k counts as k copies of the row."""
        count = self._n_features_out = check_integer("n_clusters", self.n_clusters, at_least=1)
        max_iter, tol = (
            check_integer("max_iter", self.max_iter, at_least=1),
            check_real("tol", self.tol, at_least=0),
        )
        X, threads = self._check_training(X), thread_count(self.n_jobs)
        size = X.shape[0]
        if size < count:
            raise ValueError(f"n_samples={size} should be >= n_clusters={count}.")
        weights = check_weights(sample_weight, size)
        merged = MergedRows(X, np.zeros(size), weights, threads)
        if len(merged.rows) < count:
            count = len(merged.rows)
            warnings.warn(
                f"There are only {count} distinct rows, and so only {count} clusters.",
                ConvergenceWarning,
                stacklevel=3,
            )
        shape = (3, len(merged.rows), count)
        require_room(shape, 8, "The distances to the clusters", "Ask for fewer n_clusters.")
        self._kernel = self._resolve_kernel(Sample(X, merged.rows, merged.weights))
        self._origin = choose_origin(self._kernel, X, merged.rows, near=NEAR)
        lloyd = Lloyd(
            self._shifted_kernel()._gram(X, threads, merged.rows), merged.weights, count, threads
        )
        best = None
        for start in self._starts(lloyd, X, merged.rows):
            found = lloyd.run(start[:, :count], max_iter, tol)
            # Starts often find the same clusters, and rounding must not choose their numbering.
            if best is None or found.inertia < best.inertia - 1e-10 * abs(best.inertia):
                best = found
        assert best is not None
        self._keep(best, X, merged)
        labels = np.empty(size, np.int32)
        merged.to_copies(best.labels, labels)
        if len(unused := np.flatnonzero(weights == 0)):
            labels[unused] = self._nearest(take_rows(X, unused))
        self.labels_, self.inertia_, self.n_iter_ = labels, best.inertia, best.n_iter
        return self

    def fit_transform(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit, and return each row's distance to each cluster's mean."""
        self.fit(X, y, sample_weight)
        is_stored = self._has_kernel("precomputed")
        return self._distances(X, self._check_queries(X).diagonal() if is_stored else None)

    def predict(self, X: MatrixLike) -> Indices:
        """The cluster whose mean is nearest."""
        return self._nearest(self._check_queries(X))

    def transform(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """The distance to each cluster's mean. A precomputed kernel needs the rows' `diagonal`."""
        return self._distances(X, diagonal)

    def score(
        self,
        X: MatrixLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        diagonal: ArrayLike | None = None,
    ) -> float:
        """Minus the inertia of these rows."""
        X = self._check_queries(X)
        weights = check_weights(sample_weight, X.shape[0])
        own = self._shifted_kernel()._new_self_values(X, diagonal, thread_count(self.n_jobs))
        nearest = self._relative_distances(X, lambda values: values.min(axis=1))
        return -float((weights * without_rounding(nearest + own, own)).sum())

    def _shifted_kernel(self) -> Kernel:
        return kernel_around(self._kernel, self._origin)

    def _starts(self, lloyd: Lloyd, X: Rows, rows: Indices) -> Iterator[Floats]:
        """The merged rows' squared distances to the first centres."""
        count = (
            _AUTO_STARTS
            if str(self.n_init) == "auto"
            else check_integer("n_init", self.n_init, at_least=1)
        )
        if not isinstance(self.init, str):
            if count > 1 and str(self.n_init) != "auto":
                warnings.warn(f"n_init={count} has no effect, because init is given.", stacklevel=2)
            yield self._given_start(X, rows) + lloyd.diagonal[:, None]
            return
        is_spread = check_choice("init", self.init, ("k-means++", "random")) == "k-means++"
        random = check_random_state(self.random_state)
        with progress_bar(type(self).__name__, self.verbose) as progress:
            for done in range(count):
                yield lloyd.distances_to(
                    lloyd.spread_seeds(random) if is_spread else lloyd.random_seeds(random)
                )
                progress((done + 1) / count)

    def _given_start(self, X: Rows, rows: Indices) -> Floats:
        problem = (
            f"init must be a method, or {self.n_clusters} row numbers or points like those of X"
        )
        try:
            seeds = (
                take_rows(X, np.asarray(self.init))
                if is_vector(self.init)
                else self._as_rows(self.init)
            )
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"{problem}: {error}") from None
        is_stored = self._has_kernel("precomputed")
        if seeds.shape != (self.n_clusters, *X.shape[1:]) or (
            is_stored and not is_vector(self.init)
        ):
            raise ValueError(f"{problem}.")
        kernel, threads = self._shifted_kernel(), thread_count(self.n_jobs)
        block = kernel._against(kernel._centres(X, rows), rows)(seeds, threads).to_array()
        own = kernel._new_self_values(
            seeds, X.diagonal()[self.init] if is_stored else None, threads
        )
        return np.asarray(own - 2 * block)

    def _keep(self, best: Clustering, X: Rows, merged: MergedRows) -> None:
        order = np.argsort(best.members, kind="stable")
        self._rows = merged.rows[order]
        self._centres = read_only(self._kernel._centres(X, self._rows))
        self._shares = (merged.weights / np.bincount(best.members, merged.weights)[best.members])[
            order
        ]
        self._sizes, self._norms = np.bincount(best.members), best.norms
        self._packed: Derived[Expansion] = Derived()

    def _nearest(self, X: Rows) -> Indices:
        return np.asarray(self._relative_distances(X, lambda part: part.argmin(axis=1)), np.int32)

    def _relative_distances(self, X: Rows, convert: Callable[[Floats], Rows]) -> Floats:
        """Joins what `convert` makes of each batch's squared distances, less k(x, x)."""

        def make() -> Expansion:
            groups = Groups(np.cumsum(self._sizes), np.arange(len(self._sizes))[:, None])
            coef = -2 * self._shares[:, None]
            return Expansion(
                self._shifted_kernel(), self._centres, self._rows, coef, self._norms, groups
            )

        return self._packed.get((), make)(X, thread_count(self.n_jobs), convert=convert)

    def _distances(self, X: MatrixLike, diagonal: ArrayLike | None) -> Floats:
        X = self._check_queries(X)
        own = self._shifted_kernel()._new_self_values(X, diagonal, thread_count(self.n_jobs))[
            :, None
        ]
        columns = np.arange(self._n_features_out) % len(self._sizes)  # spare clusters repeat others
        squares = self._relative_distances(X, lambda values: values.take(columns, axis=1))
        squares += own
        return np.sqrt(without_rounding(squares, own), out=squares)

    @staticmethod
    def _check_saved(state: State, sizes: Sizes) -> None:
        is_sound = 0 < sizes["clusters"] <= sizes["outputs"] <= sizes["training rows"]
        require(is_sound, "its counts of clusters and of rows disagree")
