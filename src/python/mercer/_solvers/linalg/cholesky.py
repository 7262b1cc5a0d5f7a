"""Cholesky factors of positive definite systems, and the lower triangles that hold them.

`factorise` works in place on a square matrix. `Cholesky` also checks that its factor is accurate,
and stores it as strips of rows that end at the diagonal, which take about half the memory. A matrix
that is already in memory is a single strip. Both call the native `linalg.cholesky`.
"""

import math
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._support.arrays import Floats, Values
from mercer._support.progress import Progress

_STRIP_ROWS, _SUMMED_ROWS = 2048, 256

Matrix = TypeVar("Matrix", bound=Values)


class NotPositiveDefiniteError(ArithmeticError):
    """The matrix is indefinite, or singular to the precision of the factor."""


def factorise(matrix: Matrix, ridge: Floats | float, threads: int) -> Matrix:
    """Replace the lower triangle by the factor of matrix + diag(ridge), and return the matrix."""
    np.fill_diagonal(matrix, matrix.diagonal() + ridge)
    if not linalg.cholesky(matrix, threads):
        raise NotPositiveDefiniteError
    return matrix


def clear_upper(matrix: Floats) -> Floats:
    """Set the entries above the diagonal to zero, in place."""
    for row in range(len(matrix)):
        matrix[row, row + 1 :] = 0
    return matrix


def mirror_lower(matrix: Floats) -> Floats:
    """Copy the lower triangle to the upper one, in place."""
    for row in range(len(matrix)):
        matrix[row, row:] = matrix[row:, row]
    return matrix


def factor_entries(size: int) -> float:
    """Return how many numbers `Cholesky.of_gram` stores for a matrix of this order."""
    return size * (size + size / math.ceil(size / _STRIP_ROWS)) / 2


def inverse_diagonal(L: Values, threads: int) -> Floats:
    """Return the diagonal of (L·Lᵀ)⁻¹. It overwrites L's lower triangle, and reads no other."""
    linalg.invert_lower(L, threads)
    diagonal = np.zeros(len(L))
    for top in range(0, len(L), _SUMMED_ROWS):
        own = slice(top, top + _SUMMED_ROWS)
        left, square = L[own, :top], np.tril(L[own, own])
        diagonal[:top] += np.einsum("ij,ij->j", left, left)
        diagonal[own] += np.einsum("ij,ij->j", square, square)
    return diagonal


class Cholesky:
    """The factor L of a matrix of order `size`. It grows by one strip of rows at a time."""

    def __init__(self, size: int, threads: int) -> None:
        self._size, self._threads = size, threads
        # Each strip is held as its part left of the diagonal, and its square on the diagonal.
        self._strips: list[tuple[Values, Values]] = []

    @classmethod
    def of_gram(cls, gram: Gram, ridge: Floats, progress: Progress, *, single: bool) -> Self:
        """Factorise K + diag(ridge), in float32 if `single` is set."""
        size, factor = len(ridge), cls(len(ridge), gram.threads)
        edges = np.linspace(0, size, math.ceil(size / _STRIP_ROWS) + 1).astype(np.int64)
        for start, stop in pairwise(edges):
            strip = gram.subset(np.arange(start, stop), np.arange(stop)).to_array(single=single)
            diagonal = strip.diagonal(start) + ridge[start:stop]
            np.fill_diagonal(strip[:, start:], diagonal)
            factor.extend(strip, diagonal)
            progress((stop / size) ** 3)
        return factor

    def extend(self, strip: Values, magnitudes: Floats) -> Self:
        """Factorise the next rows in place. Their rounding errors are shares of `magnitudes`."""
        left, square = np.hsplit(strip, [strip.shape[1] - len(strip)])
        self._forward(left.T)
        linalg.add_product(square, left, left.T, self._threads, scale=-1, lower=True)
        rounding = 4 * math.sqrt(self._size) * np.finfo(strip.dtype).eps * magnitudes
        if not (
            linalg.cholesky(square, self._threads) and (square.diagonal() ** 2 > rounding).all()
        ):
            raise NotPositiveDefiniteError
        self._strips.append((left, square))
        return self

    def solve(self, right: Floats) -> Floats:
        """Return (L·Lᵀ)⁻¹·right, for a two-dimensional `right`."""
        # A power of two brings any column into float32's range, and changes no digit.
        _, exponents = np.frexp(np.abs(right).max(axis=0))
        B = np.ascontiguousarray(np.ldexp(right, -exponents), self._strips[0][1].dtype)
        self._forward(B)
        for left, square in reversed(self._strips):
            earlier, own = B[: left.shape[1]], B[left.shape[1] :][: len(square)]
            linalg.solve_lower(square, own, self._threads, transposed=True)
            linalg.add_product(earlier, left.T, own, self._threads, scale=-1)
        solution: Floats = np.ldexp(B, exponents, dtype=np.float64)
        return solution

    def _forward(self, B: Values) -> None:
        """Replace B by L⁻¹·B, with the rows of L that exist so far."""
        for left, square in self._strips:
            earlier, own = B[: left.shape[1]], B[left.shape[1] :][: len(square)]
            linalg.add_product(own, left, earlier, self._threads, scale=-1)
            linalg.solve_lower(square, own, self._threads)
