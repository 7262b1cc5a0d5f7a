"""The Cholesky factor L of K + diag(ridge), as square tiles of the lower triangle.

Tiles take half the memory of a full matrix.
"""

import math
from itertools import pairwise

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._support.arrays import Floats, Values
from mercer._support.progress import Progress

_TILE_ROWS = 2048


class NotPositiveDefiniteError(ArithmeticError):
    """The matrix is indefinite, or singular to the precision of the factor."""


def factor_entries(size: int) -> float:
    return size * (size + size / math.ceil(size / _TILE_ROWS)) / 2


class Cholesky:
    def __init__(
        self, gram: Gram, ridge: Floats, single: bool, threads: int, progress: Progress
    ) -> None:
        size = len(ridge)
        edges = np.linspace(0, size, math.ceil(size / _TILE_ROWS) + 1).astype(np.int64)
        self._spans = [slice(start, stop) for start, stop in pairwise(edges)]
        self._threads = threads
        self._tiles: list[list[Values]] = []
        indices = np.arange(size)
        for i, rows in enumerate(self._spans):
            blocks = (gram.subset(indices[rows], indices[span]) for span in self._spans[: i + 1])
            self._tiles.append([b.to_array(single=single) for b in blocks])
            self._eliminate_row(i)
            self._factorise_diagonal(i, ridge[rows], size)
            progress((rows.stop / size) ** 3)

    def _eliminate_row(self, i: int) -> None:
        row = self._tiles[i]
        for j, above in enumerate(self._tiles[:i]):
            for k in range(j):
                linalg.add_product(row[j], row[k], above[k].T, self._threads, scale=-1)
            linalg.solve_lower(above[j], row[j].T, self._threads)

    def _factorise_diagonal(self, i: int, ridge: Floats, size: int) -> None:
        *left, square = self._tiles[i]
        diagonal = square.diagonal() + ridge
        np.fill_diagonal(square, diagonal)
        for tile in left:
            linalg.add_product(square, tile, tile.T, self._threads, scale=-1, lower=True)
        rounding = 4 * math.sqrt(size) * np.finfo(square.dtype).eps * diagonal
        if not (
            linalg.cholesky(square, self._threads) and (square.diagonal() ** 2 > rounding).all()
        ):
            raise NotPositiveDefiniteError

    def solve(self, right: Floats) -> Floats:
        """(LLᵀ)⁻¹ · right, for a 2-D `right` of any scale."""
        scale, threads = np.abs(right).max(axis=0), self._threads
        scale[scale == 0] = 1
        whole = np.ascontiguousarray(right / scale, self._tiles[0][0].dtype)
        parts = [whole[rows] for rows in self._spans]
        for i, row in enumerate(self._tiles):
            for j in range(i):
                linalg.add_product(parts[i], row[j], parts[j], threads, scale=-1)
            linalg.solve_lower(row[i], parts[i], threads)
        for i, row in reversed(list(enumerate(self._tiles))):
            linalg.solve_lower(row[i], parts[i], threads, transposed=True)
            for j in range(i):
                linalg.add_product(parts[j], row[j].T, parts[i], threads, scale=-1)
        solution: Floats = whole * scale
        return solution
