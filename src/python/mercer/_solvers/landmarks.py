"""Ways to choose landmarks that cover the rows better than a uniform draw."""

import numpy as np
from scipy import sparse

from mercer._arrays import Floats, Indices, Rows, batches
from mercer._native import core
from mercer._programs import Leaf
from mercer._solvers.cholesky import NotPositiveDefiniteError
from mercer._solvers.pivoted import randomly_pivoted_cholesky
from mercer._sources import ProgramSource

# Landmarks only have to be spread well, which takes far fewer rounds than convergence.
_LLOYD_ROUNDS = 10


def pivot_landmarks(
    gram: core.Gram, weights: Floats, count: int, random: np.random.RandomState, threads: int
) -> Indices:
    """Each is drawn where those before it explain least. Once they explain all, any row will do."""
    try:
        pivots = randomly_pivoted_cholesky(gram, count, weights, random, threads).pivots
    except NotPositiveDefiniteError:
        raise ValueError(
            'landmarks="rpcholesky" needs a positive definite kernel. Use "uniform" or "kmeans".'
        ) from None
    others = np.setdiff1d(np.arange(len(weights)), pivots)
    return np.concatenate([pivots, random.permutation(others)[: count - len(pivots)]])


def kmeans_landmarks(
    X: Rows, weights: Floats, count: int, random: np.random.RandomState, threads: int
) -> Rows:
    """Cluster means, which are sparse if the rows are."""
    centres = X[_spread_seeds(X, weights, count, random, threads)]
    rows, cluster = np.arange(len(weights)), None
    for _ in range(_LLOYD_ROUNDS):
        previous, (cluster, _) = cluster, _nearest(X, centres, threads)
        if previous is not None and np.array_equal(previous, cluster):
            break
        totals = np.bincount(cluster, weights, count)
        shares = sparse.csr_array((weights / totals[cluster], (cluster, rows)), (count, len(rows)))
        centres = shares @ X + sparse.diags_array((totals == 0) * 1.0) @ centres
        if sparse.issparse(X):
            centres = type(X)(centres).sorted_indices()
    return centres.astype(X.dtype)


def _spread_seeds(
    X: Rows, weights: Floats, count: int, random: np.random.RandomState, threads: int
) -> Indices:
    """k-means++, in draws that grow with the number of seeds."""
    seeds, distances = np.empty(0, np.int64), np.ones(len(weights))
    while len(seeds) < count:
        chances = weights * distances
        if not chances.any():  # fewer distinct rows than seeds
            return np.resize(seeds, count)
        size = min(len(seeds) // 16 + 1, count - len(seeds))
        drawn = np.unique(random.choice(len(chances), size, p=chances / chances.sum()))
        _, to_drawn = _nearest(X, X[drawn], threads)
        distances = np.minimum(distances, to_drawn) if len(seeds) else to_drawn
        seeds = np.concatenate([seeds, drawn])
    return seeds


def _nearest(X: Rows, centres: Rows, threads: int) -> tuple[Indices, Floats]:
    """Each row's nearest centre, and the squared distance to it."""
    count = centres.shape[0]
    against = ProgramSource([Leaf("squared_l2", "power")]).against(centres, np.arange(count))
    nearest, distances = np.empty(X.shape[0], np.int64), np.empty(X.shape[0])
    for rows, batch in batches(X, count):
        block = core.to_array(against(batch).transposed(), single=False, threads=threads)
        nearest[rows] = block.argmin(axis=1)
        distances[rows] = np.take_along_axis(block, nearest[rows, None], axis=1)[:, 0]
    return nearest, distances
