"""k-means in a kernel's feature space."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from mercer._engine.duplicates import MergedRows
from mercer._engine.gram import Gram
from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelEstimator, KernelLike, RandomStateLike, all_or_nothing
from mercer._estimators.centring import choose_origin, kernel_around
from mercer._estimators.distances import NEAR
from mercer._estimators.expansion import Expansion, Groups
from mercer._estimators.summary import Facts
from mercer._solvers import kmeans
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
from mercer._support.progress import Progress, part_of, progress_bar
from mercer._support.warnings import warn
from mercer._support.wording import listed
from mercer.kernels._gamma import Sample

_AUTO_STARTS = 10


@dataclass(eq=False, repr=False)
class KernelKMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, KernelEstimator
):
    """k-means clustering in a kernel's feature space. It never stores the kernel matrix.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    kernel : str, Kernel or callable, default="rbf"
        A kernel's name, "precomputed", a kernel object, or a function of two blocks of rows.
    gamma : float or str, default="scale"
        The gamma of a named kernel, as in `SVC`.
    degree : float, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1
        The constant term of the "poly" and "sigmoid" kernels.
    init : {"k-means++", "random"} or array-like, default="k-means++"
        How to choose the first centres. An array gives a row number or a point for each cluster.
    n_init : int or "auto", default="auto"
        The number of random starts, of which the best is kept. "auto" means 10.
    max_iter : int, default=300
        The largest number of iterations for each start.
    tol : float, default=0.0
        A start stops when no row changes its cluster, or when the means' squared shifts add up to
        at most this share of the variance in feature space.
    random_state : int, RandomState or None, default=None
        The seed of the random starts.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        The number of threads. None means every core that the process may use.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row.
    inertia_ : float
        The weighted sum of the rows' squared distances to the means of their clusters.
    n_iter_ : int
        The number of iterations of the best start.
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

    _saved: ClassVar[fields.Fields] = {
        **fields.KERNEL,
        "n_features_out": fields.Count("outputs"),
        "rows": fields.Integers("rows", below="stored rows"),
        "centres": fields.Centres("rows"),
        "origin": fields.ORIGIN,
        "shares": fields.Reals("rows"),
        "sizes": fields.Integers("clusters", total="rows"),
        "norms": fields.Reals("clusters"),
        "labels_": fields.Integers("training rows", below="outputs"),
        "inertia_": fields.NUMBER,
        "n_iter_": fields.Count(),
        **fields.CONVERGED,
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their square matrix if the kernel is "precomputed".
        y : None
            It is ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
            The fitted estimator.
        """
        count = self._n_features_out = check_integer("n_clusters", self.n_clusters, at_least=1)
        max_iter = check_integer("max_iter", self.max_iter, at_least=1)
        tol = check_real("tol", self.tol, at_least=0)
        X, threads = self._check_training(X), thread_count(self.n_jobs)
        if (size := X.shape[0]) < count:
            raise ValueError(f"n_samples={size} should be >= n_clusters={count}.")
        weights = check_weights(sample_weight, size)
        merged = MergedRows(X, np.zeros(size), weights, threads)
        if len(merged.rows) < count:
            count = len(merged.rows)
            message = f"There are only {count} distinct rows, and so only {count} clusters."
            warn(message, ConvergenceWarning)
        shape = (3, len(merged.rows), count)
        require_room(shape, 8, "The distances to the clusters", "Ask for fewer n_clusters.")

        self._kernel = self._resolve_kernel(Sample(X, merged.rows, merged.weights))
        self._origin = choose_origin(self._kernel, X, merged.rows, near=NEAR)
        gram = kernel_around(self._kernel, self._origin)._reused_gram(X, threads, merged.rows)
        diagonal, best = gram.diagonal(), None
        with progress_bar(type(self).__name__, self.verbose) as progress:
            for start, part in self._starts(X, merged, gram, diagonal, count, progress):
                means = kmeans.FeatureSpaceMeans(gram, diagonal, merged.weights, start, tol)
                found = kmeans.lloyd(means, max_iter, part)
                inertia = means.inertia(found.labels)
                # Starts often find the same clusters, and rounding must not choose their numbers.
                if best is None or inertia < self.inertia_ - 1e-10 * abs(self.inertia_):
                    best, self._norms = found, means.norms
                    self.inertia_: float = inertia
                del means  # frees its sums before the next start is made
        assert best is not None

        order, totals = best.members.argsort(stable=True), np.bincount(best.members, merged.weights)
        self._rows, self._sizes = merged.rows[order], np.bincount(best.members)
        self._shares = (merged.weights / totals[best.members])[order]
        self._centres = read_only(self._kernel._centres(X, self._rows))
        self._packed: Derived[Expansion] = Derived()
        self.labels_, self.n_iter_ = np.empty(size, np.int32), best.n_iter
        self._converged = best.n_iter < max_iter or np.array_equal(best.labels, best.members)
        merged.to_copies(best.labels, self.labels_)
        if len(unused := np.flatnonzero(weights == 0)):
            self.labels_[unused] = self._nearest(take_rows(X, unused))
        return self

    def fit_transform(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit the model as `fit` does, and return `transform(X)`. It needs no `diagonal`."""
        X = self.fit(X, y, sample_weight)._check_queries(X)
        kernel = kernel_around(self._kernel, self._origin)
        return self._distances(X, kernel._self_values(X, thread_count(self.n_jobs)))

    def predict(self, X: MatrixLike) -> Indices:
        """Return the cluster whose mean is nearest to each row of X."""
        return self._nearest(self._check_queries(X))

    def transform(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """Return the distance in feature space from each row to each cluster's mean.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows, or their kernel values against the training rows if it is "precomputed".
        diagonal : array-like of shape (n_queries,), default=None
            k(x, x) for each row. A precomputed kernel needs it, and no other kernel takes it.

        Returns
        -------
        ndarray of shape (n_queries, n_clusters)
            The distances, which are not squared.
        """
        X = self._check_queries(X)
        return self._distances(X, self._self_values(X, diagonal))

    def score(
        self,
        X: MatrixLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        diagonal: ArrayLike | None = None,
    ) -> float:
        """Return minus the weighted inertia of these rows. `diagonal` is as in `transform`."""
        X, threads = self._check_queries(X), thread_count(self.n_jobs)
        weights, own = check_weights(sample_weight, X.shape[0]), self._self_values(X, diagonal)
        nearest = self._expansion()(X, threads, convert=lambda values: values.min(axis=1))
        return -float((weights * kmeans.without_rounding(nearest + own, own)).sum())

    def _fit_facts(self, unit: float) -> Facts:
        sizes = np.bincount(self.labels_, minlength=len(self._sizes))
        clusters = f"{len(sizes):,}, with {listed(sizes.tolist(), '{:,}'.format)} rows"
        return super()._fit_facts(unit) | {"rows": f"{len(self.labels_):,}", "clusters": clusters}

    def _starts(
        self,
        X: Rows,
        merged: MergedRows,
        gram: Gram,
        diagonal: Floats,
        count: int,
        progress: Progress,
    ) -> Iterator[tuple[Floats, Progress]]:
        """Yield each start's squared distances to its `count` centres, and its part of the bar."""
        is_auto = str(self.n_init) == "auto"
        runs = _AUTO_STARTS if is_auto else check_integer("n_init", self.n_init, at_least=1)
        if not isinstance(self.init, str):
            if runs > 1 and not is_auto:
                message = f"n_init={runs} has no effect, because init is given."
                warn(message)
            yield self._given_start(X, merged.rows)[:, :count] + diagonal[:, None], progress
            return
        method = check_choice("init", self.init, ("k-means++", "random"))
        random, weights = check_random_state(self.random_state), merged.weights
        for done in range(runs):
            if method == "random":
                seeds = random.choice(len(weights), count, False, weights / weights.sum())
            else:
                seeds = kmeans.kmeans_plus_plus(gram, weights, count, random, greedy=True)
            part = part_of(progress, done / runs, (done + 1) / runs)
            yield kmeans.distances_to(gram, diagonal, seeds), part

    def _given_start(self, X: Rows, rows: Indices) -> Floats:
        """Return the squared distances from these rows to the centres of `init`, less k(x, x)."""
        kernel, threads = kernel_around(self._kernel, self._origin), thread_count(self.n_jobs)
        count, numbers = self.n_clusters, np.asarray(self.init) if is_vector(self.init) else None
        self._require_same_columns("init", self.init)
        problem = f"init must be a method, or {count} row numbers or points like those of X"
        try:
            seeds = self._as_rows(self.init) if numbers is None else take_rows(X, numbers)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"{problem}: {error}") from None
        if seeds.shape != (count, *X.shape[1:]):
            raise ValueError(f"{problem}.")
        if kernel._rows_are_features:
            own = kernel._self_values(seeds, threads)
        elif numbers is not None:
            own = X.diagonal()[numbers]
        else:
            raise ValueError(f"{problem}.")
        block = kernel._against(kernel._centres(X, rows), rows)(seeds, threads).to_array()
        return np.asarray(own - 2 * block)

    def _expansion(self) -> Expansion:
        """Return the function that gives a row's squared distance to each mean, less k(x, x)."""

        def make() -> Expansion:
            kernel, coef = kernel_around(self._kernel, self._origin), -2 * self._shares[:, None]
            groups = Groups(np.cumsum(self._sizes), np.arange(len(self._sizes))[:, None])
            return Expansion(kernel, self._centres, self._rows, coef, self._norms, groups)

        return self._packed.get((), make)

    def _self_values(self, X: Rows, diagonal: ArrayLike | None) -> Floats:
        kernel = kernel_around(self._kernel, self._origin)
        return kernel._new_self_values(X, diagonal, thread_count(self.n_jobs))

    def _nearest(self, X: Rows) -> Indices:
        threads = thread_count(self.n_jobs)
        labels = self._expansion()(X, threads, convert=lambda values: values.argmin(axis=1))
        return np.asarray(labels, np.int32)

    def _distances(self, X: Rows, own: Floats) -> Floats:
        # If the fit found fewer clusters than `n_clusters`, the spare columns repeat the others.
        columns = np.arange(self._n_features_out) % len(self._sizes)
        threads = thread_count(self.n_jobs)
        squares = self._expansion()(X, threads, convert=lambda values: values.take(columns, axis=1))
        squares += own[:, None]
        return np.sqrt(kmeans.without_rounding(squares, own[:, None]), out=squares)

    @staticmethod
    def _check_saved(state: fields.State, sizes: fields.Sizes) -> None:
        is_sound = 0 < sizes["clusters"] <= sizes["outputs"] <= sizes["training rows"]
        fields.require(is_sound, "its counts of clusters and of rows disagree")
