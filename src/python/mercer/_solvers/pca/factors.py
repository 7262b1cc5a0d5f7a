"""Principal components from a factor F of the matrix, K = F·Fᵀ.

A factor keeps the small components that an outlier or a large column would hide in the rounding
errors of K.
"""

from typing import NamedTuple

import numpy as np

from mercer._engine.gram import Gram
from mercer._engine.linalg import add_product, eigh, matmul, pivoted_cholesky, solve_lower
from mercer._support.arrays import Floats, Indices

EPSILON = float(np.finfo(np.float64).eps)
# An eigenvalue that is at least this share of the largest has ten correct digits.
RESOLVED = 1e-6

_BLOCK = 128


class SVD(NamedTuple):
    squares: Floats  # the singular values, squared
    left: Floats
    right: Floats


def graded_svd(factor: Floats, count: int, noise: Floats, threads: int) -> SVD:
    """Return up to `count` singular triples, each of which is accurate relative to its own size.

    `noise` is the length of each column's error, and triples below it are left out. FᵀF resolves
    only the largest few orders of magnitude, so each pass removes those and repeats on the rest.
    """
    axes, squares = np.eye(factor.shape[1]), np.empty(0)
    left, right = factor[:, :0], axes[:, :0]
    while len(squares) < count and factor.shape[1]:
        values, rotation = eigh(matmul(factor.T, factor, threads), threads)
        values, rotation = values[::-1], np.asfortranarray(rotation[:, ::-1])
        if not values[0] > noise.min() ** 2:
            break
        end = np.count_nonzero(values >= RESOLVED * values[0])
        axes, lengths = matmul(axes, rotation, threads), np.sqrt(values[:end])
        is_above_noise = lengths > matmul(noise, np.abs(axes[:, :end]), threads)
        new = np.flatnonzero(is_above_noise)[: count - len(squares)]
        squares, right = np.append(squares, values[new]), np.hstack([right, axes[:, new]])
        found = matmul(factor, rotation[:, new] / lengths[new], threads)
        left = np.hstack([left, found]) if left.shape[1] else found
        if len(squares) < count:
            factor, axes = matmul(factor, rotation[:, end:], threads), axes[:, end:].copy()
            overlaps = matmul(left.T, factor, threads)
            add_product(factor, left, overlaps, threads, scale=-1)
            add_product(axes, right / np.sqrt(squares), overlaps, threads, scale=-1)
    return SVD(squares, left, right)


def complete_cholesky(gram: Gram, max_rank: int, roundoff: float) -> tuple[Floats, Indices] | None:
    """Return a pivoted Cholesky factor that leaves only each row's own rounding, and its pivots.

    Return None if that takes more than `max_rank` columns, or if the matrix is indefinite.
    """
    residual, threads = gram.diagonal(), gram.threads
    rounding = max(2000 * EPSILON, 64 * roundoff) * np.abs(residual)
    factor, pivots = np.empty((len(residual), max_rank), order="F"), np.empty(0, np.int64)
    while len(unfinished := np.flatnonzero(residual > rounding)):
        if (done := len(pivots)) == max_rank or (residual < -1e3 * rounding).any():
            return None
        rows = unfinished[np.argsort(-residual[unfinished], kind="stable")[:_BLOCK]]
        columns = gram.subset(rows, None).to_array()
        add_product(columns, factor[rows, :done], factor[:, :done].T, threads, scale=-1)
        corner, order = pivoted_cholesky(columns[:, rows], 1e-2 * residual[rows[0]], threads)
        kept = order[: min(corner.shape[1], max_rank - done)]
        new = solve_lower(corner[: len(kept), : len(kept)], columns[kept], threads).T
        new[pivots] = 0
        factor[:, done : done + len(kept)] = new
        residual -= np.einsum("ij,ij->i", new, new)
        pivots = np.append(pivots, rows[kept])
        residual[rows[kept] if len(kept) else rows[0]] = 0
    return None if (residual < -1e3 * rounding).any() else (factor[:, : len(pivots)], pivots)
