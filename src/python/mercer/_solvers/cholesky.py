"""The Cholesky factor L of K + diag(ridge), as square tiles of the lower triangle.

Tiles take half the memory of a full matrix, keep LAPACK's 32-bit sizes in range, and leave room
for Ctrl-C between two calls.
"""

import math
from itertools import pairwise

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from mercer._arrays import Floats, Values
from mercer._native import core
from mercer._progress import Progress

_TILE_ROWS = 2048


class NotPositiveDefiniteError(ArithmeticError):
    """The matrix is indefinite, or singular to the precision of the factor."""


def factor_entries(size: int) -> float:
    return size * (size + size / math.ceil(size / _TILE_ROWS)) / 2


class Cholesky:
    def __init__(
        self, gram: core.Gram, ridge: Floats, single: bool, threads: int, progress: Progress
    ) -> None:
        size = len(ridge)
        edges = np.linspace(0, size, math.ceil(size / _TILE_ROWS) + 1).astype(np.int64)
        self._spans = [slice(start, stop) for start, stop in pairwise(edges)]
        indices = np.arange(size)

        def tile(rows: slice, columns: slice) -> Values:
            # The transpose of the mirror tile is in Fortran order, which BLAS overwrites in place.
            block = gram.subset(indices[columns], indices[rows])
            return core.to_array(block, single=single, threads=threads).T

        # All the tiles come first: OpenMP's and BLAS's idle threads spin, so they would slow each
        # other if they took turns.
        self._tiles = [
            [tile(rows, columns) for columns in self._spans[: i + 1]]
            for i, rows in enumerate(self._spans)
        ]
        self._dtype = self._tiles[0][0].dtype
        self._gemm, self._syrk, self._trsm = get_blas_funcs(
            ("gemm", "syrk", "trsm"), dtype=self._dtype
        )
        for i, rows in enumerate(self._spans):
            self._eliminate_row(i)
            self._factorise_diagonal(i, ridge[rows], size)
            progress((rows.stop / size) ** 3)

    def _eliminate_row(self, i: int) -> None:
        row = self._tiles[i]
        for j, above in enumerate(self._tiles[:i]):
            for k in range(j):
                row[j] = self._gemm(-1, row[k], above[k], 1, row[j], trans_b=1, overwrite_c=1)
            row[j] = self._trsm(1, above[j], row[j], side=1, lower=1, trans_a=1, overwrite_b=1)

    def _factorise_diagonal(self, i: int, ridge: Floats, size: int) -> None:
        *left, square = self._tiles[i]
        diagonal = square.diagonal() + ridge
        np.fill_diagonal(square, diagonal)
        for tile in left:
            square = self._syrk(-1, tile, 1, square, lower=1, overwrite_c=1)
        potrf = get_lapack_funcs("potrf", dtype=self._dtype)
        self._tiles[i][i], failed = potrf(square, lower=1, overwrite_a=1, clean=0)
        rounding = 4 * math.sqrt(size) * np.finfo(self._dtype).eps * diagonal
        if failed or not (self._tiles[i][i].diagonal() ** 2 > rounding).all():
            raise NotPositiveDefiniteError

    def solve(self, right: Floats) -> Floats:
        """(LLᵀ)⁻¹ · right, for a 2-D `right` of any scale."""
        scale = np.abs(right).max(axis=0)
        scale[scale == 0] = 1
        parts = [np.asfortranarray(right[rows] / scale, self._dtype) for rows in self._spans]
        for i, row in enumerate(self._tiles):
            for j in range(i):
                parts[i] = self._gemm(-1, row[j], parts[j], 1, parts[i])
            parts[i] = self._trsm(1, row[i], parts[i], lower=1)
        for i, row in reversed(list(enumerate(self._tiles))):
            parts[i] = self._trsm(1, row[i], parts[i], lower=1, trans_a=1)
            for j in range(i):
                parts[j] = self._gemm(-1, row[j], parts[i], 1, parts[j], trans_a=1)
        solution: Floats = np.concatenate(parts) * scale
        return solution
