"""Ways to choose landmarks that cover the rows better than a uniform draw."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mercer._engine.compiled import Program
from mercer._engine.gram import Gram
from mercer._engine.program import Leaf
from mercer._engine.scales import outlying_rows, typical
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.linalg.pivoted import lengths_of, randomly_pivoted_cholesky
from mercer._support.arrays import Floats, Indices, Rows, batches
from mercer._support.columns import UsedColumns

# Landmarks only have to be spread well, which takes far fewer rounds than convergence.
_LLOYD_ROUNDS = 10
_FAR_FROM_CENTRE = 10  # times the median distance

# A row's company is Σ k(x, z)² / (k(x, x) · k(z, z)) over the other rows z: how many rows' worth a
# landmark there would explain. The row is lone if that is under both of these.
_LEAST_COMPANY = 1.5
_LEAST_SHARE_OF_USUAL = 0.02
_PROBES = 4096


def _lone_rows(gram: Gram, weights: Floats, threads: int) -> NDArray[np.bool_]:
    """Both methods seek out what is not yet covered, and so would give each far row a landmark."""
    lengths = lengths_of(gram.diagonal())
    copies = weights / typical(weights)

    def company(rows: Indices, others: Indices) -> Floats:
        sums = np.empty(len(rows))
        for span, some in batches(rows, len(others)):
            block = gram.subset(some, others).to_array()
            block /= lengths[some, None]
            sums[span] = np.einsum("ij,ij,j->i", block, block, (copies / lengths**2)[others])
        return sums - np.isin(rows, others) * np.minimum(copies[rows], 1)

    order = np.random.default_rng(0).permutation(len(weights))
    probes = order[:_PROBES]
    usual = np.median(company(order[-64:], probes)) * len(order) / len(probes)
    least = min(_LEAST_COMPANY, _LEAST_SHARE_OF_USUAL * float(usual))
    # A few others clear most rows. Only the rest are compared with more.
    found, start = np.zeros(len(order)), 0
    while start < len(order) and len(doubtful := np.flatnonzero(found < least)):
        found[doubtful] += company(doubtful, order[start : 4 * start + 16])
        start = 4 * start + 16
    return found < least


def pivot_landmarks(
    gram: Gram, weights: Floats, count: int, random: np.random.RandomState, threads: int
) -> Indices:
    """Each is drawn where those before it explain least. Once they explain all, any row will do."""
    diagonal = np.abs(gram.diagonal())
    importance = weights * ~_lone_rows(gram, weights, threads)
    # A row whose k(x, x) dwarfs the others' is drawn no more often than they are.
    long = outlying_rows(diagonal)
    importance[long] *= typical(diagonal) / diagonal[long]
    try:
        pivots = randomly_pivoted_cholesky(gram, count, importance, random).pivots
    except NotPositiveDefiniteError:
        raise ValueError(
            'landmarks="rpcholesky" needs a positive definite kernel. Use "uniform" or "kmeans".'
        ) from None
    others = np.setdiff1d(np.arange(len(weights)), pivots)
    return np.concatenate([pivots, random.permutation(others)[: count - len(pivots)]])


def kmeans_landmarks(
    X: Rows,
    gram: Gram,
    weights: Floats,
    count: int,
    random: np.random.RandomState,
    threads: int,
) -> Rows:
    """Cluster means, which are sparse if the rows are."""
    is_far = _lone_rows(gram, weights, threads)
    is_far |= outlying_rows(gram.diagonal())
    columns = UsedColumns(X)
    means = _cluster_means(columns.narrow(X), weights, is_far, count, random, threads)
    return columns.widen(means)


def _cluster_means(
    X: Rows,
    weights: Floats,
    is_far: NDArray[np.bool_],
    count: int,
    random: np.random.RandomState,
    threads: int,
) -> Rows:
    has_enough = np.count_nonzero(~is_far) >= count
    centres = X[
        _spread_seeds(X, weights * ~is_far if has_enough else weights, count, random, threads)
    ]
    rows, cluster = np.arange(len(weights)), None
    for _ in range(_LLOYD_ROUNDS):
        previous, (cluster, distances) = cluster, _nearest(X, centres, threads)
        if previous is not None and np.array_equal(previous, cluster):
            break
        # A far row must not drag the mean of the cluster that happens to be nearest.
        pulls = weights * ~(is_far & (distances > _FAR_FROM_CENTRE**2 * np.median(distances)))
        totals = np.bincount(cluster, pulls, count)
        shares = pulls / np.where(totals > 0, totals, 1)[cluster]
        shares = sparse.csr_array((shares, (cluster, rows)), (count, len(rows)))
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
    against = Program([Leaf("squared_l2", "power")]).against(centres)
    nearest, distances = np.empty(X.shape[0], np.int64), np.empty(X.shape[0])
    for rows, batch in batches(X, count):
        block = against(batch, threads).T.to_array()
        nearest[rows] = block.argmin(axis=1)
        distances[rows] = np.take_along_axis(block, nearest[rows, None], axis=1)[:, 0]
    return nearest, distances
