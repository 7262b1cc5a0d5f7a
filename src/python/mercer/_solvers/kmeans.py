"""Lloyd's algorithm in a kernel's feature space.

With A[i, c] the share of row i in cluster c's mean, the squared distance from row j to that mean is
K[j, j] − 2(KA)[j, c] + (AᵀKA)[c, c]. The sums behind KA change only by the rows that move.
"""

import math
from typing import NamedTuple

import numpy as np

from mercer._engine.gram import Gram
from mercer._engine.linalg import matmul
from mercer._support.arrays import Floats, Indices

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
# Sums are made afresh once this many times as much has left a cluster as it still holds.
_MOST_TURNOVER = 1e3


def without_rounding(squares: Floats, own: Floats) -> Floats:
    """In place, zeroes the squared distances that are within the rounding of their k(x, x)."""
    squares[squares <= _ROUNDING * np.abs(own)] = 0
    return squares


class Clustering(NamedTuple):
    members: Indices  # whose means the centres are
    norms: Floats  # the centres' squared lengths
    labels: Indices  # the nearest centre; `members` again once it has converged
    inertia: float
    n_iter: int


class Lloyd:
    def __init__(self, gram: Gram, weights: Floats, count: int, threads: int) -> None:
        self._gram, self._weights, self._count, self._threads = gram, weights, count, threads
        self._rows = np.arange(len(weights))
        self.diagonal = np.asarray(gram.diagonal(), np.float64)

    def distances_to(self, rows: Indices) -> Floats:
        """Squared, with a column for each of these rows."""
        block = self._gram.subset(None, rows).to_array()
        block *= -2
        block += self.diagonal[:, None]
        block += self.diagonal[rows]
        return np.asarray(np.maximum(block, 0, out=block), np.float64)

    def random_seeds(self, random: np.random.RandomState) -> Indices:
        return random.choice(self._rows, self._count, False, self._weights / self._weights.sum())

    def spread_seeds(self, random: np.random.RandomState) -> Indices:
        """Greedy k-means++: of a few rows drawn by distance, take the one that helps most."""
        seeds, nearest, chances = [], np.full(len(self._rows), np.inf), self._weights
        for number in range(self._count):
            trials = 2 + int(math.log(self._count)) if number else 1
            drawn = random.choice(self._rows, trials, p=chances / chances.sum())
            distances = np.minimum(self.distances_to(drawn), nearest[:, None])
            best = matmul(self._weights, distances, self._threads).argmin()
            seeds.append(drawn[best])
            nearest = distances[:, best]
            chances = self._weights * nearest if nearest.any() else self._weights
        return np.array(seeds)

    def run(self, distances: Floats, max_iter: int, tol: float) -> Clustering:
        """From the squared distances to some first centres, which it overwrites.

        `tol` is a share of the variance.
        """
        weights, rows = self._weights, self._rows
        labels = self._without_empty(distances)
        sums = self._sums(rows, labels[:, None], weights[:, None])
        variance = np.average(self.diagonal - sums.sum(axis=1) / weights.sum(), weights=weights)
        masses = weights * np.sqrt(np.abs(self.diagonal))
        previous, departed = None, np.zeros(self._count)
        for n_iter in range(1, max_iter + 1):
            members, totals = labels, np.bincount(labels, weights, self._count)
            shares = weights / totals[members]
            norms = np.bincount(members, shares * sums[rows, members], self._count) / totals
            distances = np.multiply(sums, -2 / totals, out=distances)
            distances += norms
            distances += self.diagonal[:, None]
            labels = self._without_empty(distances, members)
            moved = np.flatnonzero(labels != members)
            shift = math.inf
            if previous is not None:
                old, old_shares, old_norms = previous
                overlaps = np.bincount(old, old_shares * sums[rows, old], self._count) / totals
                shift = (norms - 2 * overlaps + old_norms).sum()
            if len(moved) == 0 or n_iter == max_iter or (tol > 0 and shift <= tol * variance):
                break
            previous = members, shares, norms
            # A heavy or far row leaves its rounding behind in the sums of its old cluster.
            departed += np.bincount(members[moved], masses[moved], self._count)
            if (departed > _MOST_TURNOVER * np.bincount(labels, masses, self._count)).any():
                sums, departed = self._sums(rows, labels[:, None], weights[:, None]), 0 * departed
            else:
                routes = np.column_stack([members[moved], labels[moved]])
                sums += self._sums(moved, routes, weights[moved, None] * [-1, 1])
        squares = without_rounding(distances[rows, labels], self.diagonal)
        inertia = matmul(weights, squares, self._threads)
        return Clustering(members, norms, labels, float(inertia), n_iter)

    def _sums(self, rows: Indices, clusters: Indices, weights: Floats) -> Floats:
        """Adds weights[i, c] · K[rows[i], :] to the column clusters[i, c]."""
        order = np.lexsort(clusters.T)
        clusters = clusters[order]
        ends = np.append(np.flatnonzero(np.diff(clusters, axis=0).any(axis=1)) + 1, len(rows))
        gram = self._gram.subset(rows[order], None)
        return gram.weighted_sums(weights[order], ends, clusters[ends - 1], self._count, 0)

    def _without_empty(self, distances: Floats, current: Indices | None = None) -> Indices:
        """The nearest centres. One that is nearest to no row takes the row that is served worst."""
        labels: Indices = distances.argmin(axis=1)
        if current is not None:  # a tie moves nothing, or the rows could go round for ever
            stays = distances[self._rows, current] <= distances[self._rows, labels]
            labels[stays] = current[stays]
        sizes = np.bincount(labels, minlength=self._count)
        for empty in np.flatnonzero(sizes == 0):
            row = np.where(sizes[labels] > 1, distances[self._rows, labels], -np.inf).argmax()
            sizes[labels[row]] -= 1
            labels[row], sizes[empty] = empty, 1
        return labels
