"""Nearest neighbours by the distance in feature space, √(k(x, x) − 2k(x, z) + k(z, z))."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from mercer._engine.gram import Against
from mercer._engine.threads import thread_count
from mercer._estimators.base import KernelEstimator, KernelLike, all_or_nothing
from mercer._estimators.centring import choose_origin, kernel_around
from mercer._estimators.distances import NEAR, ranking_metric, squared_distances
from mercer._estimators.expansion import map_batches
from mercer._estimators.fields import (
    CLASSES,
    KERNEL,
    Count,
    Fields,
    Integers,
    Reals,
)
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
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample

_ARRAYS_PER_NEIGHBOR = 8
_BAD_WEIGHTS = "weights must return a finite weight for each distance, and not only zeros."
_ROUNDING = 8 * np.finfo(np.float64).eps


class _Index(NamedTuple):
    """The training rows of positive weight, ready to be searched."""

    kernel: Kernel
    against: Against
    rows: Indices
    offsets: Floats  # their k(x, x), unless the kernel is a metric
    is_metric: bool  # whether the kernel is a ranking metric, and not the estimator's own
    places: float  # how many neighbours they can stand for


@dataclass(eq=False, repr=False)
class _Neighbors(KernelEstimator):
    n_neighbors: int = 5
    _: KW_ONLY
    weights: str | Callable[[Floats], Floats] | None = "uniform"
    kernel: KernelLike = "rbf"
    gamma: float | str = "scale"
    degree: float = 3
    coef0: float = 1
    n_jobs: int | None = None

    _saved: ClassVar[Fields] = {
        **KERNEL,
        "n_samples_fit_": Count("rows"),
        "X": Reals("rows", "features", may_be_sparse=True),
        "diagonal": Reals("rows"),
        "weights": Reals("rows"),
    }

    def kneighbors(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        diagonal: ArrayLike | None = None,
    ) -> Any:
        """The distances to each row's nearest training rows, and their numbers, nearest first.

        Without X, those of the training rows, leaving out the row itself. With a precomputed
        kernel, the distances of new rows need their `diagonal`.
        """
        check_is_fitted(self)
        count = check_integer(
            "n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors, at_least=1
        )
        self._require_rows(count, int(np.count_nonzero(self._weights)) - (X is None))
        queries = self._X if X is None else self._check_queries(X)
        if X is None and self._has_kernel("precomputed"):
            diagonal = self._diagonal
        shape = (queries.shape[0], count)
        require_room(shape, 8 + 8 * return_distance, "The neighbours", "Ask for fewer at a time.")
        distances, rows = np.empty(shape if return_distance else 0), np.empty(shape, np.int64)
        search = self._search(queries, count + (X is None), return_distance, diagonal)
        for batch, part in batches(queries, _ARRAYS_PER_NEIGHBOR * count):
            near, places = search(batch, part)
            wanted = np.ones(places.shape, bool)
            if X is None:
                wanted = places != batch.start + np.arange(len(places))[:, None]
                wanted[wanted.all(axis=1), -1] = False  # its copies have crowded the row out
            rows[batch] = places[wanted].reshape(-1, count)
            if return_distance:
                distances[batch] = near[wanted].reshape(-1, count)
        return (distances, rows) if return_distance else rows

    def _require_rows(self, count: int, available: float) -> None:
        if count > available:
            used = np.count_nonzero(self._weights)
            raise ValueError(f"n_neighbors={count} is too many for n_samples = {used}.")

    def _remember(self, X: Rows, weights: Floats) -> None:
        check_integer("n_neighbors", self.n_neighbors, at_least=1)
        if not callable(self.weights):
            check_choice("weights", self.weights or "uniform", ("uniform", "distance"))
        size = self.n_samples_fit_ = X.shape[0]
        used, self._weights = np.flatnonzero(weights), weights.copy()
        self._kernel = self._resolve_kernel(Sample(X, used, weights[used]))
        gram = self._kernel._gram(X, thread_count(self.n_jobs))
        self._diagonal = np.asarray(gram.diagonal(), np.float64)
        self._X = read_only(take_rows(X, np.arange(size)))
        self._packed: Derived[_Index] = Derived()

    def _index(self) -> _Index:
        def make() -> _Index:
            metric, used = ranking_metric(self._kernel), np.flatnonzero(self._weights)
            kernel = metric or self._kernel
            centres = self._X if len(used) == len(self._weights) else take_rows(self._X, used)
            offsets = self._diagonal[used] if metric is None else np.zeros(len(used))
            origin = None if metric else choose_origin(self._kernel, self._X, used, near=NEAR)
            if origin is not None:
                kernel = kernel_around(self._kernel, origin)
                offsets = kernel._self_values(centres, thread_count(self.n_jobs))
            places = float(np.maximum(self._weights[used], 1).sum())
            return _Index(
                kernel, kernel._against(centres, used), used, offsets, bool(metric), places
            )

        return self._packed.get((), make)

    def _search(
        self, X: Rows, count: int, measures: bool, diagonal: ArrayLike | None
    ) -> Callable[[slice, Rows], tuple[Floats, Indices]]:
        """From a batch of X to its neighbours' distances, if it `measures` them, and numbers."""
        threads, index = thread_count(self.n_jobs), self._index()
        if diagonal is not None or (measures and not index.is_metric):
            own = index.kernel._new_self_values(X, diagonal, threads)[:, None]
        factor = 1 if index.is_metric else -2

        def search(batch: slice, queries: Rows) -> tuple[Floats, Indices]:
            gram = index.against(queries, threads)
            scores, places = gram.nearest(index.offsets, factor, count)
            rows = index.rows[places]
            if measures and index.is_metric:
                scores = squared_distances(self._kernel, scores, threads)
            elif measures:
                scores += own[batch]
                scores[scores <= _ROUNDING * np.abs(own[batch] + index.offsets[places])] = 0
            return np.sqrt(np.maximum(scores, 0)) if measures else scores, rows

        return search

    def _tally(
        self,
        X: MatrixLike,
        diagonal: ArrayLike | None,
        combine: Callable[[Floats, Indices], NDArray[Any]],
        outputs: int,
    ) -> NDArray[Any]:
        """Joins what `combine` makes of each batch's neighbours and their shares of the vote.

        The nearest rows fill `n_neighbors` places. A row takes as many as its weight, and at least
        one. It votes with its weight, or with the part of that for which there was room.
        """
        X = self._check_queries(X)
        count, index = check_integer("n_neighbors", self.n_neighbors, at_least=1), self._index()
        self._require_rows(count, index.places)
        measures = self.weights not in ("uniform", None)
        most = min(count, len(index.rows))
        search = self._search(X, most, measures, diagonal)

        def part(batch: slice, queries: Rows) -> NDArray[Any]:
            distances, rows = search(batch, queries)
            weights = self._weights[rows]
            places = np.clip(weights, 1, count)
            before = np.cumsum(places, axis=1) - places
            votes = np.clip(count - before, 0, places) * np.minimum(weights, 1)
            if measures:
                votes *= self._weigh(distances)
            if not (totals := votes.sum(axis=1, keepdims=True)).all():
                raise ValueError(_BAD_WEIGHTS)
            return combine(votes / totals, rows)

        return np.asarray(map_batches(part, X, _ARRAYS_PER_NEIGHBOR * most + outputs))

    def _weigh(self, distances: Floats) -> Floats:
        if not callable(self.weights):  # a row at no distance takes all the weight
            return np.where(
                distances[:, :1] == 0, distances == 0, 1 / np.maximum(distances, 1e-300)
            )
        weights = np.asarray(self.weights(distances), np.float64)
        if weights.shape != distances.shape or not np.isfinite(weights).all():
            raise ValueError(_BAD_WEIGHTS)
        return weights


def _as_matrix(shares: Floats, columns: Indices, width: int) -> sparse.csr_array:
    starts = np.arange(0, columns.size + 1, columns.shape[1])
    matrix = sparse.csr_array((shares.ravel(), columns.ravel(), starts), (len(columns), width))
    matrix.sum_duplicates()
    return matrix


class KernelNeighborsClassifier(ClassifierMixin, _Neighbors):
    """The class that most of the nearest training rows have.

    `weights` is "uniform", "distance" (its inverse), or a function of the distances. `kernel`,
    `gamma`, `degree` and `coef0` are as in `SVC`.
    """

    _saved: ClassVar[Fields] = {
        **_Neighbors._saved,
        **CLASSES,
        "labels": Integers("rows", below="classes"),
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the rows and their labels. A weight of k counts as k copies of the row.

        A row with a weight below 1 counts as one neighbour, whose vote is that much smaller.
        """
        X, y = self._check_training(X, y)
        check_classification_targets(y)
        weights = check_weights(sample_weight, len(y))
        self.classes_ = np.unique(y[weights > 0])
        self._labels = np.where(weights > 0, np.searchsorted(self.classes_, y), 0)
        self._remember(X, weights)
        return self

    def predict_proba(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """Each class's share of the neighbours' weight."""
        count = self._class_count()

        def shares(votes: Floats, rows: Indices) -> Floats:
            return np.asarray(_as_matrix(votes, self._labels[rows], count).toarray())

        return self._tally(X, diagonal, shares, count)

    def predict(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> NDArray[Any]:
        """The class with the largest share."""
        count = self._class_count()

        def winners(votes: Floats, rows: Indices) -> Indices:
            shares = _as_matrix(votes, self._labels[rows], count)
            starts = shares.indptr[:-1]
            largest = np.repeat(np.maximum.reduceat(shares.data, starts), np.diff(shares.indptr))
            return np.minimum.reduceat(
                np.where(shares.data == largest, shares.indices, count), starts
            )

        return np.asarray(self.classes_[self._tally(X, diagonal, winners, 1)])

    def _class_count(self) -> int:
        check_is_fitted(self)
        if np.shape(self.classes_) != (self._labels.max() + 1,):  # SciPy trusts the indices
            raise ValueError("classes_ does not match the labels of the training rows.")
        return len(self.classes_)


class KernelNeighborsRegressor(MultiOutputMixin, RegressorMixin, _Neighbors):
    """The mean target of the nearest training rows. See `KernelNeighborsClassifier`."""

    _saved: ClassVar[Fields] = {**_Neighbors._saved, "targets": Reals("rows", "targets?")}

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the rows and their targets. A weight of k counts as k copies of the row."""
        X, y = self._check_training(X, y, multi_output=True)
        self._targets = check_targets(y).copy()
        self._remember(X, check_weights(sample_weight, X.shape[0]))
        return self

    def predict(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """The weighted mean of the neighbours' targets."""
        check_is_fitted(self)

        def means(votes: Floats, rows: Indices) -> Floats:
            return np.asarray(_as_matrix(votes, rows, self.n_samples_fit_) @ self._targets)

        return self._tally(X, diagonal, means, self._targets[0].size)
