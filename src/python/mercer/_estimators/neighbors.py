"""Nearest neighbours by the distance in feature space, √(k(x, x) − 2k(x, z) + k(z, z))."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from mercer._engine.threads import thread_count
from mercer._estimators import fields
from mercer._estimators.base import KernelEstimator, KernelLike, all_or_nothing
from mercer._estimators.centring import choose_origin, kernel_around
from mercer._estimators.distances import NEAR, ranking_metric, squared_distances
from mercer._estimators.expansion import map_batches
from mercer._solvers.kmeans import without_rounding
from mercer._support.arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    batches,
    check_targets,
    check_weights,
    read_only,
    take_rows,
)
from mercer._support.derived import Derived
from mercer._support.memory import require_room
from mercer._support.parameters import check_choice, check_integer
from mercer._support.progress import progress_bar
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample

_ARRAYS_PER_NEIGHBOR = 8
_BAD_WEIGHTS = (
    "weights must return a finite weight of at least 0 for each distance, and not only zeros."
)


class _Index:
    """The training rows of positive weight, packed for a search."""

    def __init__(
        self, kernel: Kernel, X: Rows, diagonal: Floats, weights: Floats, threads: int
    ) -> None:
        self.rows = rows = np.flatnonzero(weights)
        self.capacity = np.maximum(weights[rows], 1).sum()  # how many neighbours they count as
        centres = X if len(rows) == len(weights) else take_rows(X, rows)
        self.kernel, self.metric, self._offsets = kernel, ranking_metric(kernel), diagonal[rows]
        if self.metric:
            self._offsets = np.zeros(len(rows))
        elif (origin := choose_origin(kernel, X, rows, near=NEAR)) is not None:
            self.kernel = kernel_around(kernel, origin)
            self._offsets = self.kernel._self_values(centres, threads)
        self._against = (self.metric or self.kernel)._against(centres, rows)

    def search(
        self, X: Rows, count: int, diagonal: Floats | None, threads: int
    ) -> tuple[Floats, Indices]:
        """Return the distances to each row's `count` nearest training rows, and their numbers.

        `diagonal` is k(x, x) for the rows of X. Without it, only the numbers are meaningful.
        """
        gram = self._against(X, threads)
        scores, places = gram.nearest(self._offsets, 1 if self.metric else -2, count)
        if diagonal is None:
            return scores, self.rows[places]
        if self.metric:
            squares = np.maximum(squared_distances(self.kernel, scores, threads), 0)
        else:
            own = diagonal[:, None]
            squares = without_rounding(scores + own, own + self._offsets[places])
        return np.sqrt(squares), self.rows[places]


@dataclass(eq=False, repr=False)
class _Neighbors(KernelEstimator):
    n_neighbors: int = 5
    _: KW_ONLY
    weights: str | Callable[[Floats], Floats] | None = "uniform"
    kernel: KernelLike = "rbf"
    gamma: float | str = "scale"
    degree: float = 3
    coef0: float = 1
    verbose: bool | int = False
    n_jobs: int | None = None

    _saved: ClassVar[fields.Fields] = {
        **fields.KERNEL,
        "n_samples_fit_": fields.Count("rows"),
        "X": fields.StoredRows("rows"),
        "diagonal": fields.Reals("rows"),
        "weights": fields.Reals("rows"),
    }

    def kneighbors(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        diagonal: ArrayLike | None = None,
    ) -> Any:
        """Find the nearest training rows of each row, nearest first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The rows. None means the training rows, each of which is then not its own neighbour.
        n_neighbors : int, default=None
            The number of neighbours. None means the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances too.
        diagonal : array-like of shape (n_queries,), default=None
            k(x, x) for each row. Only the distances of new rows by a precomputed kernel need it.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances in feature space, if `return_distance` is true.
        indices : ndarray of shape (n_queries, n_neighbors)
            The neighbours' row numbers in the training set.
        """
        check_is_fitted(self)
        index, threads = self._index(), thread_count(self.n_jobs)
        wanted = self.n_neighbors if n_neighbors is None else n_neighbors
        count = self._check_count(wanted, len(index.rows) - (X is None))
        queries = self._X if X is None else self._check_queries(X)
        shape = (queries.shape[0], count)
        require_room(shape, 8 + 8 * return_distance, "The neighbours", "Ask for fewer at a time.")
        distances, rows = np.empty(shape if return_distance else 0), np.empty(shape, np.int64)
        own = self._self_values(queries, diagonal, is_needed=return_distance)
        with progress_bar(type(self).__name__, self.verbose) as progress:
            for batch, part in batches(queries, self._row_cost(count)):
                part_own = own[batch] if return_distance else None
                near, found = index.search(part, count + (X is None), part_own, threads)
                is_kept = np.ones(found.shape, bool)
                if X is None:
                    is_kept = found != batch.start + np.arange(len(found))[:, None]
                    is_kept[is_kept.all(axis=1), -1] = False  # its copies came before it
                rows[batch] = found[is_kept].reshape(-1, count)
                if return_distance:
                    distances[batch] = near[is_kept].reshape(-1, count)
                progress(batch.stop / len(rows))
        return (distances, rows) if return_distance else rows

    def _fit_rows(self, X: Rows, weights: Floats) -> Self:
        check_integer("n_neighbors", self.n_neighbors, at_least=1)
        if not (self.weights is None or callable(self.weights)):
            check_choice("weights", self.weights, ("uniform", "distance"))
        size = self.n_samples_fit_ = X.shape[0]
        self._weights = weights.copy()
        self._kernel = self._resolve_kernel(Sample.weighted(X, weights))
        self._diagonal = self._kernel._gram(X, thread_count(self.n_jobs)).diagonal()
        self._X = read_only(self._kernel._without_unread(take_rows(X, np.arange(size))))
        self._packed: Derived[_Index] = Derived()
        return self

    def _index(self) -> _Index:
        state = self._kernel, self._X, self._diagonal, self._weights
        return self._packed.get((), lambda: _Index(*state, thread_count(self.n_jobs)))

    def _check_count(self, n_neighbors: object, available: float) -> int:
        if (count := check_integer("n_neighbors", n_neighbors, at_least=1)) > available:
            used = np.count_nonzero(self._weights)
            raise ValueError(f"n_neighbors={count} is too many for n_samples = {used}.")
        return count

    def _self_values(self, X: Rows, given: ArrayLike | None, *, is_needed: bool) -> Floats:
        """Return k(x, x) for the rows of X, or zeros if the search does not read it."""
        index, threads = self._index(), thread_count(self.n_jobs)
        if given is None and (index.metric or not is_needed):
            return np.broadcast_to(0.0, X.shape[0])
        if given is None and X is self._X:
            return index.kernel._self_values(X, threads)
        return index.kernel._new_self_values(X, given, threads)

    def _vote(
        self,
        X: MatrixLike,
        diagonal: ArrayLike | None,
        combine: Callable[[Floats, Indices], NDArray[Any]],
        outputs: int,
    ) -> NDArray[Any]:
        """Return `combine(shares of the vote, neighbours)`, which has `outputs` values per row.

        The nearest rows fill `n_neighbors` places. A row takes as many as its weight, and at least
        one. It votes with its weight, or with the part of its weight for which there was room.
        """
        X, index, threads = self._check_queries(X), self._index(), thread_count(self.n_jobs)
        count = self._check_count(self.n_neighbors, index.capacity)
        by_distance, searched = self.weights not in ("uniform", None), min(count, len(index.rows))
        own = self._self_values(X, diagonal, is_needed=by_distance)

        def vote(batch: slice, part: Rows) -> NDArray[Any]:
            part_own = own[batch] if by_distance else None
            distances, rows = index.search(part, searched, part_own, threads)
            weights = self._weights[rows]
            places = np.clip(weights, 1, count)
            taken = np.cumsum(places, axis=1) - places
            votes = np.clip(count - taken, 0, places) * np.minimum(weights, 1)
            if by_distance:
                votes *= self._distance_weights(distances)
            if not (totals := votes.sum(axis=1, keepdims=True)).all():
                raise ValueError(_BAD_WEIGHTS)
            return combine(votes / totals, rows)

        with progress_bar(type(self).__name__, self.verbose) as progress:
            return np.asarray(map_batches(vote, X, self._row_cost(searched) + outputs, progress))

    def _row_cost(self, count: int) -> int:
        """Return the numbers that one row's search takes. A bar needs smaller batches to move."""
        return _ARRAYS_PER_NEIGHBOR * count + bool(self.verbose) * len(self._weights) // 256

    def _distance_weights(self, distances: Floats) -> Floats:
        if not callable(self.weights):  # neighbours at distance zero take all the weight
            is_zero = distances == 0
            return np.where(is_zero[:, :1], is_zero, 1 / np.maximum(distances, 1e-300))
        weights = np.asarray(self.weights(distances), np.float64)
        if weights.shape != distances.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(_BAD_WEIGHTS)
        return weights


def _vote_matrix(shares: Floats, columns: Indices, width: int) -> sparse.csr_array:
    """Return the matrix in which shares[i, j] is added to the entry [i, columns[i, j]]."""
    starts = np.arange(0, columns.size + 1, columns.shape[1])
    matrix = sparse.csr_array((shares.ravel(), columns.ravel(), starts), (len(columns), width))
    matrix.sum_duplicates()
    return matrix


class KernelNeighborsClassifier(ClassifierMixin, _Neighbors):
    """A classifier by the vote of the nearest training rows in a kernel's feature space.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours.
    weights : {"uniform", "distance"} or callable, default="uniform"
        How much each neighbour counts: equally, by the inverse of its distance, or by a function
        that maps an array of distances to weights of the same shape, none of them negative.
    kernel : str, Kernel or callable, default="rbf"
        A kernel's name, "precomputed", a kernel object, or a function of two blocks of rows.
    gamma : float or str, default="scale"
        The gamma of a named kernel, as in `SVC`.
    degree : float, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1
        The constant term of the "poly" and "sigmoid" kernels.
    verbose : bool, default=False
        Whether each search for neighbours shows a progress bar.
    n_jobs : int, default=None
        The number of threads. None means every core that the process may use.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    classes_ : ndarray of shape (n_classes,)
        The labels that have a row of positive weight.
    """

    _saved: ClassVar[fields.Fields] = {
        **_Neighbors._saved,
        **fields.CLASSES,
        "labels": fields.Integers("rows", below="classes"),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the rows X and their labels y. A weight of k counts as k copies of the row.

        A row with a weight below 1 counts as one neighbour, whose vote is that much smaller.
        """
        X, y = self._check_training(X, y)
        check_classification_targets(y)
        weights = check_weights(sample_weight, len(y))
        self.classes_ = np.unique(y[weights > 0])
        self._labels = np.where(weights > 0, np.searchsorted(self.classes_, y), 0)
        return self._fit_rows(X, weights)

    def predict_proba(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """Return each class's share of the vote. `diagonal` is as in `kneighbors`."""
        count = self._class_count()

        def shares(votes: Floats, rows: Indices) -> Floats:
            return np.asarray(_vote_matrix(votes, self._labels[rows], count).toarray())

        return self._vote(X, diagonal, shares, count)

    def predict(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> NDArray[Any]:
        """Return the class with the largest share of the vote. `diagonal` is as in `kneighbors`."""
        count = self._class_count()

        def winners(votes: Floats, rows: Indices) -> Indices:
            # The shares stay sparse, because there may be far more classes than neighbours.
            shares = _vote_matrix(votes, self._labels[rows], count)
            starts = shares.indptr[:-1]
            largest = np.repeat(np.maximum.reduceat(shares.data, starts), np.diff(shares.indptr))
            tied = np.where(shares.data == largest, shares.indices, count)
            return np.minimum.reduceat(tied, starts)

        return np.asarray(self.classes_[self._vote(X, diagonal, winners, 1)])

    def _class_count(self) -> int:
        check_is_fitted(self)
        if np.shape(self.classes_) != (self._labels.max() + 1,):  # SciPy trusts the indices
            raise ValueError("classes_ does not match the labels of the training rows.")
        return len(self.classes_)


class KernelNeighborsRegressor(MultiOutputMixin, RegressorMixin, _Neighbors):
    """A regressor by the mean target of the nearest training rows in a kernel's feature space.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours.
    weights : {"uniform", "distance"} or callable, default="uniform"
        How much each neighbour counts: equally, by the inverse of its distance, or by a function
        that maps an array of distances to weights of the same shape, none of them negative.
    kernel : str, Kernel or callable, default="rbf"
        A kernel's name, "precomputed", a kernel object, or a function of two blocks of rows.
    gamma : float or str, default="scale"
        The gamma of a named kernel, as in `SVC`.
    degree : float, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1
        The constant term of the "poly" and "sigmoid" kernels.
    verbose : bool, default=False
        Whether each search for neighbours shows a progress bar.
    n_jobs : int, default=None
        The number of threads. None means every core that the process may use.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    """

    _saved: ClassVar[fields.Fields] = {
        **_Neighbors._saved,
        "targets": fields.Reals("rows", "targets?"),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the rows X and their targets y. A weight of k counts as k copies of the row."""
        X, y = self._check_training(X, y, multi_output=True)
        self._targets, weights = check_targets(y).copy(), check_weights(sample_weight, X.shape[0])
        self._targets[weights == 0] = 0
        return self._fit_rows(X, weights)

    def predict(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """Return the neighbours' weighted mean target. `diagonal` is as in `kneighbors`."""
        check_is_fitted(self)

        def means(votes: Floats, rows: Indices) -> Floats:
            return np.asarray(_vote_matrix(votes, rows, self.n_samples_fit_) @ self._targets)

        return self._vote(X, diagonal, means, self._targets[0].size)
