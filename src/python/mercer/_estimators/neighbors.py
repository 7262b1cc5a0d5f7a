"""Nearest neighbours by the distance in feature space, √(k(x, x) − 2k(x, z) + k(z, z))."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from mercer._arrays import (
    Floats,
    Indices,
    MatrixLike,
    Rows,
    batches,
    check_targets,
    read_only,
    take_rows,
)
from mercer._base import Derived, KernelEstimator, KernelLike, all_or_nothing
from mercer._estimators.diagonals import own_values
from mercer._native import core
from mercer._parameters import check_choice, check_integer
from mercer._programs import Leaf, Space, Steps
from mercer._sources import Against, ProgramSource, constant_diagonal
from mercer._threads import thread_count
from mercer.kernels import Kernel
from mercer.kernels._gamma import Sample

_FALLING = ("decay", "matern", "rational")
_ROUNDING = 8 * np.finfo(np.float64).eps


def _ranking_metric(kernel: Kernel) -> Leaf | None:
    """A distance that puts rows in the kernel's order, and still does where 2 − 2k rounds to 2."""
    steps = kernel._steps() or []
    leaves = [step for step in steps if isinstance(step, Leaf) and step.metric != "none"]
    if len({(leaf.metric, leaf.space) for leaf in leaves}) != 1 or not kernel.is_positive_definite:
        return None
    leaf = leaves[0]
    if len(steps) == 1 and leaf[:5] == Leaf("dot", "power")[:5] and not leaf.space.unit_rows:
        return Leaf("squared_l2", "power", space=leaf.space)
    falls = all(each.profile in _FALLING for each in leaves)
    return Leaf(leaf.metric, "power", space=leaf.space) if falls else None


def _squares_at(steps: Steps, metrics: Floats, threads: int) -> Floats:
    """The squared distances in feature space, of pairs with these values of the ranking metric."""
    if (own := constant_diagonal(steps)) is None:  # the linear kernel
        return metrics
    # On one feature, the L1 distance from zero is the value itself.
    profile = [
        step._replace(metric="none" if step.metric == "none" else "l1", space=Space())
        if isinstance(step, Leaf)
        else step
        for step in steps
    ]
    gram = ProgramSource(profile).between(np.zeros((1, 1)), metrics.reshape(-1, 1))
    return np.asarray(
        2 * (own - core.to_array(gram, single=False, threads=threads)).reshape(metrics.shape)
    )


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
        if count + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors={count} is too many for n_samples = {self.n_samples_fit_}."
            )
        if X is not None:
            distances, rows = self._nearest(
                self._check_queries(X), count, return_distance, diagonal
            )
            return (distances, rows) if return_distance else rows
        diagonal = self._diagonal if self._has_kernel("precomputed") else None
        distances, rows = self._nearest(self._X, count + 1, True, diagonal)
        others = rows != np.arange(len(rows))[:, None]
        others[others.all(axis=1), -1] = False  # its copies have crowded the row out
        distances, rows = distances[others].reshape(-1, count), rows[others].reshape(-1, count)
        return (distances, rows) if return_distance else rows

    def _remember(self, X: Rows) -> None:
        check_integer("n_neighbors", self.n_neighbors, at_least=1)
        if not callable(self.weights):
            check_choice("weights", self.weights or "uniform", ("uniform", "distance"))
        size = self.n_samples_fit_ = X.shape[0]
        self._kernel = self._resolve_kernel(Sample.unweighted(X))
        gram = self._kernel._source().square(X)
        self._diagonal = np.asarray(
            core.diagonal(gram, single=False, threads=thread_count(self.n_jobs)), np.float64
        )
        self._X = read_only(take_rows(X, np.arange(size)))
        self._packed: Derived[Against] = Derived()

    def _nearest(
        self, X: Rows, count: int, measures: bool, diagonal: ArrayLike | None
    ) -> tuple[Floats, Indices]:
        threads, metric = thread_count(self.n_jobs), _ranking_metric(self._kernel)
        source = self._kernel._source() if metric is None else ProgramSource([metric])
        against = self._packed.get(
            (), lambda: source.against(self._X, np.arange(self.n_samples_fit_))
        )
        offsets, factor = (self._diagonal, -2) if metric is None else (0 * self._diagonal, 1)
        found = [
            core.lowest(against(batch), offsets, factor, count, threads)
            for _, batch in batches(X, count)
        ]
        scores, rows = (np.concatenate(part) for part in zip(*found, strict=True))
        if not measures:
            return scores, rows
        if metric is not None:
            squares = _squares_at(self._kernel._steps() or [], scores, threads)
        else:
            own = own_values(self._kernel._source(), X, diagonal, threads)[:, None]
            squares = scores + own
            squares[squares <= _ROUNDING * np.abs(own + self._diagonal[rows])] = 0
        return np.sqrt(np.maximum(squares, 0)), rows

    def _votes(self, X: MatrixLike, diagonal: ArrayLike | None) -> sparse.csr_array:
        """The weight of each training row for each row of X. They add up to 1."""
        if self.weights in ("uniform", None):
            rows = self.kneighbors(X, return_distance=False)
            weights = np.ones(rows.shape)
        else:
            distances, rows = self.kneighbors(X, diagonal=diagonal)
            weights = self._weigh(distances)
        shares = (weights / weights.sum(axis=1, keepdims=True)).ravel()
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return sparse.csr_array((shares, rows.ravel(), starts), (len(rows), self.n_samples_fit_))

    def _weigh(self, distances: Floats) -> Floats:
        if not callable(self.weights):  # a row at no distance takes all the weight
            return np.where(
                distances[:, :1] == 0, distances == 0, 1 / np.maximum(distances, 1e-300)
            )
        weights = np.asarray(self.weights(distances), np.float64)
        if weights.shape != distances.shape or not (
            np.isfinite(weights).all() and weights.sum(axis=1).all()
        ):
            raise ValueError(
                "weights must return a finite weight for each distance, and not only zeros."
            )
        return weights


class KernelNeighborsClassifier(ClassifierMixin, _Neighbors):
    """The class that most of the nearest training rows have.

    `weights` is "uniform", "distance" (its inverse), or a function of the distances. `kernel`,
    `gamma`, `degree` and `coef0` are as in `SVC`.
    """

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Keep the rows and their labels."""
        X, y = self._check_training(X, y)
        check_classification_targets(y)
        self.classes_, self._labels = np.unique(y, return_inverse=True)
        self._remember(X)
        return self

    def predict_proba(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """Each class's share of the neighbours' weight."""
        votes = self._votes(X, diagonal)
        if np.shape(self.classes_) != (self._labels.max() + 1,):  # SciPy trusts the indices
            raise ValueError("classes_ does not match the labels of the training rows.")
        by_class = (votes.data, self._labels[votes.indices], votes.indptr)
        return np.asarray(
            sparse.csr_array(by_class, (votes.shape[0], len(self.classes_))).toarray()
        )

    def predict(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> NDArray[Any]:
        """The class with the largest share."""
        winners = self.predict_proba(X, diagonal=diagonal).argmax(axis=1)
        return np.asarray(self.classes_[winners])


class KernelNeighborsRegressor(MultiOutputMixin, RegressorMixin, _Neighbors):
    """The mean target of the nearest training rows. See `KernelNeighborsClassifier`."""

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Keep the rows and their targets."""
        X, y = self._check_training(X, y, multi_output=True)
        self._targets = check_targets(y).copy()
        self._remember(X)
        return self

    def predict(self, X: MatrixLike, *, diagonal: ArrayLike | None = None) -> Floats:
        """The weighted mean of the neighbours' targets."""
        votes = self._votes(X, diagonal)
        return np.asarray(votes @ self._targets)
