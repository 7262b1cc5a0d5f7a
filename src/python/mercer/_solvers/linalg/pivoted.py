"""Low-rank Cholesky factors, K ≈ F·Fᵀ, from a few of K's columns."""

from typing import NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.linalg.inverses import lengths_of
from mercer._support.arrays import Floats, Indices

_BLOCK = 128

# As shares of a row's own diagonal entry: a residual that is only rounding, and one that is too
# negative to be that.
_ROUNDING = 1e-13
_INDEFINITE = 1e-6


class LowRank(NamedTuple):
    factor: Floats  # in Fortran order
    pivots: Indices


def randomly_pivoted_cholesky(
    gram: Gram,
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
    residual = gram.diagonal()
    diagonal, lengths = np.abs(residual), lengths_of(residual)
    # A short row is rounded like the others if the matrix was centred.
    lowest = -_INDEFINITE * np.maximum(diagonal, np.median(diagonal))
    factor, pivots = np.empty((len(residual), rank), order="F"), np.empty(0, np.int64)
    while (done := len(pivots)) < rank:
        if (residual < lowest).any():
            raise NotPositiveDefiniteError
        chances = np.where(residual > _ROUNDING * diagonal, importance * residual, 0)
        if chances.sum() <= enough:
            break
        # Pivots of one block do not see each other, so a small factor takes small blocks.
        count = min(_BLOCK, rank // 12 + 1, rank - done)
        drawn = np.unique(random.choice(len(chances), count, p=chances / chances.sum()))
        columns = gram.subset(drawn, None).to_array().T
        linalg.add_product(columns, factor[:, :done], factor[drawn, :done].T, threads, scale=-1)
        columns /= lengths[drawn]
        floor = max(_ROUNDING / 2, 1e-6 * (residual[drawn] / diagonal[drawn]).max())
        corner, order = linalg.pivoted_cholesky(columns[drawn] / lengths[drawn, None], floor, 1)
        kept = order[: corner.shape[1]]
        if len(kept) == 0:
            break
        new = factor[:, done : done + len(kept)]
        for place, column in enumerate(kept):  # fresh pages are slow, and Ctrl-C is heard between
            new[:, place] = columns[:, column]
        linalg.solve_lower(corner[: len(kept)], new.T, threads)
        residual -= np.einsum("ij,ij->i", new, new)
        pivots = np.concatenate([pivots, drawn[kept]])
        residual[pivots] = 0
    return LowRank(factor[:, : len(pivots)], pivots)
