"""Cholesky factors with pivots, K ≈ F·Fᵀ, which leave out the rows that the others explain.

`PivotedCholesky` takes a matrix that is in memory. It is how every solver whitens its landmarks.
`randomly_pivoted_cholesky` takes a lazy matrix, and reads only the columns that it draws. Both
factorise with `linalg.pivoted_cholesky`.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._support.arrays import Floats, Indices
from mercer._support.progress import Progress, ignore_progress

_BLOCK = 128

# Both limits are shares of a row's own diagonal entry. A residual below `_ROUNDING` is only
# rounding error. A residual below −`_INDEFINITE` shows that the matrix is indefinite.
_ROUNDING = 1e-13
_INDEFINITE = 1e-6


def lengths_of(diagonal: Floats) -> Floats:
    """Return the numbers to divide a matrix's rows and columns by, to give it a unit diagonal."""
    lengths: Floats = np.sqrt(np.abs(np.where(diagonal == 0, 1, diagonal)))
    return lengths


class PivotedCholesky(NamedTuple):
    """The pivoted factor of a matrix that was first scaled to a unit diagonal.

    After that scaling, one long row cannot make the others look like rounding.
    """

    factor: Floats  # rows × rank, of the scaled matrix
    order: Indices  # the matrix's row for each row of the factor
    lengths: Floats  # what each row of the factor was divided by

    @classmethod
    def of(cls, matrix: Floats, floor: float, threads: int, lengths: Floats | None = None) -> Self:
        """Factorise a symmetric matrix until no pivot is above `floor`. This overwrites it."""
        lengths = lengths_of(matrix.diagonal()) if lengths is None else lengths
        matrix /= lengths
        matrix /= lengths[:, None]
        factor, order = linalg.pivoted_cholesky(matrix.T, floor, threads)
        return cls(factor, order, lengths[order])

    @property
    def kept(self) -> Indices:
        """The rows that were pivots."""
        return self.order[: self.factor.shape[1]]

    def triangle(self) -> Floats:
        """Return L, with L·Lᵀ = K[kept][:, kept]. L⁻¹ whitens the similarities to those rows."""
        rank = self.factor.shape[1]
        return self.factor[:rank] * self.lengths[:rank, None]


class LowRank(NamedTuple):
    factor: Floats  # in Fortran order
    pivots: Indices


def randomly_pivoted_cholesky(
    gram: Gram,
    rank: int,
    importance: Floats,
    random: np.random.RandomState,
    *,
    enough: Callable[[int], float] = lambda _: 0,
    progress: Progress = ignore_progress,
) -> LowRank:
    """Draw pivots in proportion to importance × what is left of the diagonal.

    It stops before `rank` once those products add up to no more than enough(the rank so far). The
    method is that of Chen, Epperly, Tropp and Webber (2022).
    """
    residual, threads = gram.diagonal(), gram.threads
    diagonal, lengths = np.abs(residual), lengths_of(residual)
    # If the matrix was centred, a row with a small k(x, x) has as much rounding error as the
    # others.
    lowest = -_INDEFINITE * np.maximum(diagonal, np.median(diagonal))
    factor, pivots = np.empty((len(residual), rank), order="F"), np.empty(0, np.int64)
    while (done := len(pivots)) < rank:
        progress((done / rank) ** 2)
        if (residual < lowest).any():
            raise NotPositiveDefiniteError
        chances = np.where(residual > _ROUNDING * diagonal, importance * residual, 0)
        if chances.sum() <= enough(done):
            break
        # The pivots of one block are drawn independently and may overlap, so a small factor uses
        # small blocks.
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
        # Writing to fresh pages is slow. A loop over the columns lets Ctrl-C through.
        for place, column in enumerate(kept):
            new[:, place] = columns[:, column]
        linalg.solve_lower(corner[: len(kept)], new.T, threads)
        residual -= np.einsum("ij,ij->i", new, new)
        pivots = np.concatenate([pivots, drawn[kept]])
        residual[pivots] = 0
    return LowRank(factor[:, : len(pivots)], pivots)
