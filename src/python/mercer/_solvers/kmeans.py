"""k-means: the seeds of k-means++, and then Lloyd's algorithm.

The algorithm is the same for two kinds of mean. `FeatureSpaceMeans` are weighted sums of rows in a
kernel's feature space, and `KernelKMeans` uses them. `InputSpaceMeans` are points like the rows.
They need no table of rows × clusters, so they can be the thousands of landmarks of `Nystroem`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mercer._engine.gram import Gram
from mercer._engine.linalg import matmul
from mercer._engine.program import Leaf
from mercer._support.arrays import Floats, Indices, Rows, is_sparse
from mercer._support.progress import Progress, ignore_progress
from mercer.kernels._programs import ProgramKernel

# k(x, z) = −‖x − z‖² / 2. Its distances in feature space are the plain Euclidean ones.
EUCLIDEAN = ProgramKernel([Leaf("squared_l2", "power", gamma=-0.5)])

ROUNDING = 8 * float(np.finfo(np.float64).eps)
# The sums are computed again once the rows that have left a cluster outweigh its present rows by
# this factor.
_MAX_TURNOVER = 1e3
# An outlier is left out of its cluster's mean if it is this many median distances away from it.
_MAX_OUTLIER_DISTANCE = 10


class Clustering(NamedTuple):
    members: Indices  # the cluster to whose mean each row belongs
    labels: Indices  # each row's nearest mean, which equals `members` after convergence
    n_iter: int


def lloyd(
    means: "FeatureSpaceMeans | InputSpaceMeans",
    max_iter: int,
    progress: Progress = ignore_progress,
) -> Clustering:
    """Assign the rows to their nearest means and move the means, until nothing changes."""
    labels, n_iter, is_done = means.assign(), 0, False
    while not is_done:
        members, n_iter = labels, n_iter + 1
        is_settled = means.move(members)
        labels = means.assign()
        is_done = is_settled or n_iter == max_iter or np.array_equal(labels, members)
        progress(max(n_iter / max_iter, 1 - 0.9**n_iter))
    return Clustering(members, labels, n_iter)


def kmeans_plus_plus(
    gram: Gram, weights: Floats, count: int, random: np.random.RandomState, *, greedy: bool
) -> Indices:
    """Return `count` rows, each drawn by its weight × its squared distance to the earlier ones.

    With `greedy`, each seed is the best of a few draws. Otherwise all draws are kept, and their
    number grows with the seeds, which is much faster for many seeds.
    """
    diagonal = gram.diagonal()
    seeds, nearest, chances = np.empty(0, np.int64), np.full(len(weights), np.inf), weights
    while (done := len(seeds)) < count:
        trials = 2 + int(math.log(count)) if done else 1
        size = trials if greedy else min(done // 16 + 1, count - done)
        drawn = random.choice(len(weights), size, p=chances / chances.sum())
        if greedy:
            options = np.minimum(distances_to(gram, diagonal, drawn), nearest[:, None])
            best = matmul(weights, options, gram.threads).argmin()
            drawn, nearest = drawn[[best]], options[:, best]
        else:
            drawn = np.unique(drawn)
            scores, _ = gram.subset(drawn, None).nearest(diagonal[drawn], -2, 1)
            nearest = np.clip(scores[:, 0] + diagonal, 0, nearest)
        seeds, chances = np.append(seeds, drawn), weights * nearest
        if not chances.any():  # there are fewer distinct rows than seeds
            chances = weights
    return seeds


def distances_to(gram: Gram, diagonal: Floats, rows: Indices) -> Floats:
    """Return the squared distances in feature space, with a column for each of these rows."""
    block = gram.subset(None, rows).to_array()
    block *= -2
    block += diagonal[:, None]
    block += diagonal[rows]
    return np.maximum(block, 0, out=block)


def without_rounding(squares: Floats, diagonal: Floats) -> Floats:
    """Set to zero, in place, the squared distances that are within the rounding of k(x, x)."""
    squares[squares <= ROUNDING * np.abs(diagonal)] = 0
    return squares


class FeatureSpaceMeans:
    """Means that are known only by the rows' squared distances to them.

    With A[i, c] the share of row i in the mean of cluster c, the squared distance from row j to
    that mean is K[j, j] − 2(KA)[j, c] + (AᵀKA)[c, c]. The sums behind KA change only by the rows
    that move. `distances` are those to the first centres, and are overwritten.
    """

    norms: Floats  # the means' squared lengths
    _shares: Floats
    _sums: Floats

    def __init__(
        self, gram: Gram, diagonal: Floats, weights: Floats, distances: Floats, tol: float
    ) -> None:
        self._gram, self._diagonal, self._weights = gram, diagonal, weights
        self._distances, self._tol = distances, tol
        self._rows, self._count = np.arange(len(weights)), distances.shape[1]
        self._members: Indices | None = None
        self._departed = np.zeros(self._count)

    def assign(self) -> Indices:
        """Return each row's nearest mean. An empty cluster takes the row farthest from its mean."""
        distances, rows, members = self._distances, self._rows, self._members
        labels: Indices = distances.argmin(axis=1)
        if members is not None:  # a tie moves nothing, or the rows could cycle for ever
            labels = np.where(distances[rows, members] <= distances[rows, labels], members, labels)
        sizes = np.bincount(labels, minlength=self._count)
        for empty in np.flatnonzero(sizes == 0):
            row = np.where(sizes[labels] > 1, distances[rows, labels], -np.inf).argmax()
            sizes[labels[row]] -= 1
            labels[row], sizes[empty] = empty, 1
        return labels

    def move(self, members: Indices) -> bool:
        """Move the means. Return whether their squared shifts are within `tol` × the variance."""
        sums, weights = self._updated_sums(members), self._weights
        totals = np.bincount(members, weights, self._count)

        def products_with(others: Indices, shares: Floats) -> Floats:
            return np.bincount(others, shares * sums[self._rows, others], self._count) / totals

        shares, is_settled = weights / totals[members], False
        norms = products_with(members, shares)
        if self._tol > 0 and self._members is not None:
            shift = (norms - 2 * products_with(self._members, self._shares) + self.norms).sum()
            spread = self._diagonal - sums.sum(axis=1) / weights.sum()
            is_settled = shift <= self._tol * np.average(spread, weights=weights)
        self._members, self._shares, self._sums, self.norms = members, shares, sums, norms
        np.multiply(sums, -2 / totals, out=self._distances)
        self._distances += norms
        self._distances += self._diagonal[:, None]
        return is_settled

    def inertia(self, labels: Indices) -> float:
        squares = without_rounding(self._distances[self._rows, labels], self._diagonal)
        return float(matmul(self._weights, squares, self._gram.threads))

    def _updated_sums(self, members: Indices) -> Floats:
        """Return Σ weight[i] · K[i, j] over each cluster's rows i, with a row for each j."""
        old, weights = self._members, self._weights
        if old is not None:
            # A heavy or far row leaves its rounding error behind in the sums of its old cluster.
            moved, masses = np.flatnonzero(members != old), weights * np.abs(self._diagonal) ** 0.5
            self._departed += np.bincount(old[moved], masses[moved], self._count)
            if (self._departed <= _MAX_TURNOVER * np.bincount(members, masses, self._count)).all():
                routes = np.column_stack([old[moved], members[moved]])
                self._sums += self._sums_of(moved, routes, weights[moved, None] * [-1, 1])
                return self._sums
        self._departed[:] = 0
        return self._sums_of(self._rows, members[:, None], weights[:, None])

    def _sums_of(self, rows: Indices, clusters: Indices, weights: Floats) -> Floats:
        """Return the table in which weights[i, c] · K[rows[i]] goes to column clusters[i, c]."""
        order = np.lexsort(clusters.T)
        clusters = clusters[order]
        ends = np.append(np.flatnonzero(np.diff(clusters, axis=0).any(axis=1)) + 1, len(rows))
        gram = self._gram.subset(rows[order], None)
        return gram.weighted_sums(weights[order], ends, clusters[ends - 1], self._count, 0)


class InputSpaceMeans:
    """Means that are points, and are sparse if X is. An empty cluster keeps its point."""

    def __init__(
        self, X: Rows, weights: Floats, is_outlier: NDArray[np.bool_], seeds: Indices, threads: int
    ) -> None:
        self._X, self._weights, self._is_outlier, self._threads = X, weights, is_outlier, threads
        self.points = X[seeds]

    def assign(self) -> Indices:
        """Return each row's nearest mean."""
        gram = EUCLIDEAN._against(self.points, None)(self._X, self._threads)
        squares, labels = (each[:, 0] for each in gram.nearest(np.zeros(gram.shape[0]), -2, 1))
        # An outlier must not drag away the mean that happens to be nearest to it.
        is_far = squares > _MAX_OUTLIER_DISTANCE**2 * np.median(squares)
        self._counted = self._weights * ~(self._is_outlier & is_far)
        return np.asarray(labels, np.int64)

    def move(self, members: Indices) -> bool:
        """Move the means. They have no tolerance, so return False."""
        X, count = self._X, self.points.shape[0]
        totals = np.bincount(members, self._counted, count)
        shares = self._counted / np.where(totals > 0, totals, 1)[members]
        shares = sparse.csr_array((shares, (members, np.arange(X.shape[0]))), (count, X.shape[0]))
        points = shares @ X + sparse.diags_array((totals == 0) * 1.0) @ self.points
        self.points = type(X)(points).sorted_indices() if is_sparse(X) else points
        return False
