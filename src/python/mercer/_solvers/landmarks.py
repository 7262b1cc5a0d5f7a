"""Ways to choose landmarks that cover the rows better than a uniform draw.

Both methods seek out the rows that are not yet covered. So they first exclude the isolated rows,
each of which would otherwise take a landmark that explains nothing else.
"""

import numpy as np
from numpy.typing import NDArray

from mercer._engine.gram import Gram
from mercer._engine.scales import outlying_rows, typical
from mercer._solvers.kmeans import EUCLIDEAN, InputSpaceMeans, kmeans_plus_plus, lloyd
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.linalg.pivoted import lengths_of, randomly_pivoted_cholesky
from mercer._support.arrays import Floats, Indices, Rows, batches
from mercer._support.columns import UsedColumns
from mercer._support.progress import Progress

# Landmarks only have to be spread well, which takes far fewer iterations than convergence.
_KMEANS_MAX_ITER = 10

# A row's density is Σ k(x, z)² / (k(x, x) · k(z, z)) over the other rows z: the number of rows that
# a landmark there would explain. The row is isolated if its density is below both of these limits.
_MIN_DENSITY = 1.5
_MIN_SHARE_OF_MEDIAN = 0.02
# The median density is estimated on `_SAMPLE_ROWS` rows, each compared with `_SAMPLE_COLUMNS`
# others.
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 64, 4096


def pivot_landmarks(
    gram: Gram, weights: Floats, count: int, random: np.random.RandomState, progress: Progress
) -> Indices:
    """Return rows that are each drawn where the earlier ones explain the least.

    Once they explain everything, the rest are drawn uniformly.
    """
    diagonal = np.abs(gram.diagonal())
    importance = weights * ~_isolated_rows(gram, weights)
    # A row whose k(x, x) is far above the others' is drawn no more often than they are.
    is_long = outlying_rows(diagonal)
    importance[is_long] *= typical(diagonal) / diagonal[is_long]
    try:
        pivots = randomly_pivoted_cholesky(
            gram, count, importance, random, progress=progress
        ).pivots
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
    progress: Progress,
) -> Rows:
    """Return the means of `count` clusters of the rows. They are sparse if the rows are."""
    is_outlier = _isolated_rows(gram, weights) | outlying_rows(gram.diagonal())
    chances = weights * ~is_outlier if np.count_nonzero(~is_outlier) >= count else weights
    columns = UsedColumns(X)
    X = columns.narrow(X)
    seeds = kmeans_plus_plus(EUCLIDEAN._gram(X, gram.threads), chances, count, random, greedy=False)
    means = InputSpaceMeans(X, weights, is_outlier, seeds, gram.threads)
    lloyd(means, _KMEANS_MAX_ITER, progress)
    return columns.widen(means.points.astype(X.dtype))


def _isolated_rows(gram: Gram, weights: Floats) -> NDArray[np.bool_]:
    lengths = lengths_of(gram.diagonal())
    copies = weights / typical(weights)

    def density(rows: Indices, others: Indices) -> Floats:
        sums = np.empty(len(rows))
        for span, some in batches(rows, len(others)):
            block = gram.subset(some, others).to_array()
            block /= lengths[some, None]
            sums[span] = np.einsum("ij,ij,j->i", block, block, (copies / lengths**2)[others])
        return sums - np.isin(rows, others) * np.minimum(copies[rows], 1)

    order = np.random.default_rng(0).permutation(len(weights))
    columns = order[:_SAMPLE_COLUMNS]
    median = np.median(density(order[-_SAMPLE_ROWS:], columns)) * len(order) / len(columns)
    limit = min(_MIN_DENSITY, _MIN_SHARE_OF_MEDIAN * float(median))
    # Most rows reach the limit with a few others. Only the rest are compared with more.
    found, start = np.zeros(len(order)), 0
    while start < len(order) and len(undecided := np.flatnonzero(found < limit)):
        found[undecided] += density(undecided, order[start : 4 * start + 16])
        start = 4 * start + 16
    return found < limit
