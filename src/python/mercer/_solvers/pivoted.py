"""Low-rank Cholesky factors, K ≈ F·Fᵀ, from a few of K's columns."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from mercer._arrays import Floats, Indices, Values
from mercer._native import core
from mercer._solvers.cholesky import NotPositiveDefiniteError

_BLOCK = 128
_DEPTH = 256  # the factor's columns in one product; Ctrl-C is heard between products

# As shares of the largest diagonal entry: a residual that is only rounding, and one that is too
# negative to be that.
_ROUNDING = 1e-13
_INDEFINITE = 1e-6


class LowRank(NamedTuple):
    factor: Floats  # in Fortran order
    pivots: Indices


def greedy_cholesky(matrix: Values, floor: float) -> LowRank:
    """Takes the largest pivot until none is above `floor`. The factor's rows are in that order."""
    factor, order, rank, _ = lapack.dpstrf(matrix, tol=floor, lower=1, overwrite_a=1)
    for column in range(1, rank):
        factor[:column, column] = 0
    return LowRank(factor[:, :rank], order.astype(np.int64) - 1)


def randomly_pivoted_cholesky(
    gram: core.Gram,
    rank: int,
    importance: Floats,
    random: np.random.RandomState,
    threads: int,
    *,
    enough: float = 0,
) -> LowRank:
    """Draws pivots in proportion to importance × what is left of the diagonal.

    It stops before `rank` once those add up to `enough`. The method is that of Chen, Epperly, Tropp
    and Webber (2022).
    """
    residual = core.diagonal(gram, single=False, threads=threads)
    largest = np.abs(residual).max()
    factor, pivots = np.empty((len(residual), rank), order="F"), np.empty(0, np.int64)
    while (done := len(pivots)) < rank:
        if residual.min() < -_INDEFINITE * largest:
            raise NotPositiveDefiniteError
        chances = np.where(residual > _ROUNDING * largest, importance * residual, 0)
        if chances.sum() <= enough:
            break
        # Pivots of one block do not see each other, so a small factor takes small blocks.
        count = min(_BLOCK, rank // 12 + 1, rank - done)
        drawn = np.unique(random.choice(len(chances), count, p=chances / chances.sum()))
        columns = core.to_array(gram.subset(drawn, None), single=False, threads=threads).T
        for first in range(0, done, _DEPTH):
            known = factor[:, first : min(first + _DEPTH, done)]
            columns = blas.dgemm(-1, known, known[drawn], 1, columns, trans_b=1, overwrite_c=1)
        floor = max(_ROUNDING * largest / 2, 1e-6 * residual[drawn].max())
        corner, order = greedy_cholesky(columns[drawn], floor)
        kept = order[: corner.shape[1]]
        if len(kept) == 0:
            break
        new = factor[:, done : done + len(kept)]
        for place, column in enumerate(kept):  # fresh pages are slow, and Ctrl-C is heard between
            new[:, place] = columns[:, column]
        blas.dtrsm(1, corner[: len(kept)], new, side=1, lower=1, trans_a=1, overwrite_b=1)
        residual -= np.einsum("ij,ij->i", new, new)
        pivots = np.concatenate([pivots, drawn[kept]])
        residual[pivots] = 0
    return LowRank(factor[:, : len(pivots)], pivots)
