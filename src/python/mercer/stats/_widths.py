"""The default kernels of a test: RBF kernels of several widths, on columns of equal spread.

Nothing here depends on the order of the rows. So it is the same for every permutation, and the
test stays exact.
"""

import math
from collections.abc import Iterator

import numpy as np

from mercer._engine.program import Leaf
from mercer._engine.scales import quantile
from mercer._engine.shifts import POWER_STEP
from mercer._solvers.permutations import Powers
from mercer._support.arrays import Floats, Indices, Rows, Sparse, is_sparse
from mercer._support.columns import UsedColumns
from mercer.kernels import RBF
from mercer.kernels._programs import ProgramKernel

_SAMPLE_ROWS = 400
_BATCH_ENTRIES = 2**19
# A column's spread is this quantile of its non-zero distances from its median. Unlike a deviation,
# it does not magnify a flag that is rarely set.
_SPREAD_QUANTILE = 0.9
# A value is cut off at this many spreads, so that its square is finite.
_FARTHEST = 1e100

# The widest kernel is exp(−_WIDEST) at the median distance. Each next one is half as wide, until
# one is below exp(−_NARROWEST) at the distance of near neighbours, which is this quantile.
_WIDEST = 0.25
_NARROWEST = 2.0
_NEAR_QUANTILE = 0.02
_MAX_WIDTHS = 10


def default_kernels(X: Rows, threads: int) -> Powers:
    X = in_spreads(X)
    gamma, count = widths(X)
    return Powers(RBF(gamma=gamma)._gram(X, threads), count)


def widths(X: Rows) -> tuple[float, int]:
    """Return the gamma of the widest kernel, and the number of kernels."""
    rows = ranked_rows(X)[:: math.ceil(X.shape[0] / _SAMPLE_ROWS)]
    distances = ProgramKernel([Leaf("squared_l2", "power")])._gram(X, 1, rows).to_array()
    distances = distances[np.triu(distances > 1 / _FARTHEST)]
    # If the sample holds only copies of one row, any other row is about one spread away.
    near, middle = np.quantile(distances if len(distances) else 1.0, [_NEAR_QUANTILE, 0.5])
    steps = math.log(_NARROWEST / _WIDEST * (middle / near), POWER_STEP)
    return _WIDEST / float(middle), min(round(steps) + 1, _MAX_WIDTHS)


def ranked_rows(X: Rows) -> Indices:
    """Return the rows' numbers in an order that depends only on their values."""
    X = UsedColumns(X).narrow(X)
    direction = np.cos(np.arange(X.shape[1]))
    keys = X @ direction if is_sparse(X) else np.einsum("ij,j->i", X, direction)
    return np.argsort(keys)


def in_spreads(X: Rows) -> Rows:
    """Return the rows with each column in units of its spread."""
    with np.errstate(over="ignore"):
        if is_sparse(X):
            return _sparse_in_spreads(UsedColumns(X, always=True).narrow(X) if X.nnz else X[:, :1])
        scaled, step = np.empty(X.shape), math.ceil(_BATCH_ENTRIES / len(X))
        for first in range(0, X.shape[1], step):
            table = X[:, first : first + step].astype(np.float64, order="F")
            middles, spreads = _middles_and_spreads(table)
            table = np.clip((table - middles) / spreads, -_FARTHEST, _FARTHEST)
            scaled[:, first : first + step] = table
    return scaled


def _sparse_in_spreads(X: Sparse) -> Sparse:
    scaled, spreads = X.astype(np.float64), np.ones(X.shape[1])
    for columns, table in _short_columns(scaled.tocsc()):
        spreads[columns] = _middles_and_spreads(table)[1]
    scaled.data = np.clip(scaled.data / spreads[scaled.indices], -_FARTHEST, _FARTHEST)
    return scaled


def _middles_and_spreads(table: Floats) -> tuple[Floats, Floats]:
    middles = quantile(table, np.ones(len(table)), 0.5)
    distances = np.minimum(np.abs(table - middles), np.finfo(np.float64).max)
    spreads = quantile(distances, np.sign(distances), _SPREAD_QUANTILE)
    return middles, np.where(spreads > 0, spreads, 1)


def _short_columns(X: Sparse) -> Iterator[tuple[Indices, Floats]]:
    """Yield some columns of a CSC matrix, and their values as a dense table with fewer zeros.

    A column that is mostly zero stays so, and therefore keeps its median and its spread.
    """
    heights = np.minimum(2 ** np.frexp(2 * np.diff(X.indptr))[1].astype(np.int64), X.shape[0])
    for height in np.unique(heights):
        alike, step = np.flatnonzero(heights == height), math.ceil(_BATCH_ENTRIES / height)
        for columns in np.split(alike, range(step, len(alike), step)):
            part = X[:, columns]
            places = np.arange(part.nnz) - np.repeat(part.indptr[:-1], np.diff(part.indptr))
            short = type(X)((part.data, places, part.indptr), (height, len(columns)))
            yield columns, short.toarray()
