"""Principal components from a factor F of the matrix, K = F·Fᵀ.

A factor keeps small components that K's rounding would hide behind an outlier or a large column.
"""

from typing import NamedTuple

import numpy as np

from mercer._engine.gram import Gram
from mercer._engine.linalg import add_product, eigh, matmul, pivoted_cholesky, solve_lower
from mercer._support.arrays import Floats, Indices, Values

EPSILON = float(np.finfo(np.float64).eps)
# An eigenvalue that is at least this share of the largest has ten correct digits.
RESOLVED = 1e-6

_BLOCK = 128
_SAMPLE_ROWS = 256


class Singular(NamedTuple):
    squares: Floats  # the singular values, squared
    left: Floats
    right: Floats


def column_noise(factor: Floats, roundoff: float) -> Floats:
    """The length of each column's error, from the arithmetic and from the data's own `roundoff`."""
    usual = np.median(np.abs(factor[:: len(factor) // _SAMPLE_ROWS + 1]), axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->j", factor, factor))
    return np.asarray(64 * EPSILON * lengths + 4 * roundoff * np.sqrt(len(factor)) * usual)


def singular_triples(factor: Floats, count: int, noise: Floats, threads: int) -> Singular:
    """Up to `count` that stand above the columns' noise, each accurate for its own size.

    FᵀF resolves only the largest few orders of magnitude, so those are removed, and it repeats.
    """
    axes, squares = np.eye(factor.shape[1]), np.empty(0)
    left, right = factor[:, :0], axes[:, :0]
    while len(squares) < count and factor.shape[1]:
        values, mixes = eigh(matmul(factor.T, factor, threads), threads)
        values, mixes = values[::-1], np.asfortranarray(mixes[:, ::-1])
        if not values[0] > noise.min() ** 2:
            break
        end, axes = np.count_nonzero(values >= RESOLVED * values[0]), matmul(axes, mixes, threads)
        lengths = np.sqrt(values[:end])
        is_real = lengths > matmul(noise, np.abs(axes[:, :end]), threads)
        new = np.flatnonzero(is_real)[: count - len(squares)]
        squares, right = np.append(squares, values[new]), np.hstack([right, axes[:, new]])
        found = matmul(factor, mixes[:, new] / lengths[new], threads)
        left = np.hstack([left, found]) if left.shape[1] else found
        if len(squares) < count:
            factor, axes = matmul(factor, mixes[:, end:], threads), axes[:, end:].copy()
            leaks = matmul(left.T, factor, threads)
            add_product(factor, left, leaks, threads, scale=-1)
            add_product(axes, right / np.sqrt(squares), leaks, threads, scale=-1)
    return Singular(squares, left, right)


def whole_factor(
    gram: Gram, diagonal: Values, most: int, roundoff: float, threads: int
) -> tuple[Floats, Indices] | None:
    """A Cholesky factor that leaves only rounding of each row's own diagonal entry, and its pivots.

    It is `None` if that takes more than `most` columns, or the matrix is indefinite.
    """
    rounding = max(2000 * EPSILON, 64 * roundoff) * np.abs(diagonal)
    factor, pivots = np.empty((len(diagonal), most), order="F"), np.empty(0, np.int64)
    residual = diagonal.copy()
    while len(unfinished := np.flatnonzero(residual > rounding)):
        if (done := len(pivots)) == most or (residual < -1e3 * rounding).any():
            return None
        rows = unfinished[np.argsort(-residual[unfinished], kind="stable")[:_BLOCK]]
        columns = gram.subset(rows, None).to_array()
        add_product(columns, factor[rows, :done], factor[:, :done].T, threads, scale=-1)
        corner, order = pivoted_cholesky(columns[:, rows], 1e-2 * residual[rows[0]], threads)
        kept = order[: min(corner.shape[1], most - done)]
        new = solve_lower(corner[: len(kept), : len(kept)], columns[kept], threads).T
        new[pivots] = 0
        factor[:, done : done + len(kept)] = new
        residual -= np.einsum("ij,ij->i", new, new)
        pivots = np.append(pivots, rows[kept])
        residual[rows[kept] if len(kept) else rows[0]] = 0
    return None if (residual < -1e3 * rounding).any() else (factor[:, : len(pivots)], pivots)
