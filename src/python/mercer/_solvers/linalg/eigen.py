"""The largest eigenpairs of a symmetric matrix that is known only by its products with blocks."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.linalg import eigh, matmul, qr
from mercer._solvers.linalg.cg import Operator
from mercer._support.arrays import Floats
from mercer._support.progress import Progress

_BLOCKS_BEFORE_RESTART = 8
_ROUNDING = 1e-13


def block_width(count: int) -> int:
    """The spare vectors keep the wanted eigenvalues apart from those outside the block."""
    return count + max(count // 4, 4)


def krylov_bytes(size: int, count: int) -> float:
    return 8.0 * size * block_width(count) * (2 * _BLOCKS_BEFORE_RESTART + 8)


def largest_eigenpairs(
    multiply: Operator,
    start: Floats,
    count: int,
    *,
    tol: float,
    rounding: float,
    error: float,
    max_iter: int,
    must_settle: bool,
    progress: Progress,
    threads: int,
) -> tuple[Floats, Floats]:
    """Block Lanczos with thick restarts, until each residual is within tol of its eigenvalue.

    The products are off by `rounding` in an eigenvalue, and by `error` in its root.
    """

    def times(A: Floats, B: Floats) -> Floats:
        return matmul(A, B, threads)

    size, width = len(start), block_width(count)
    capacity = min(_BLOCKS_BEFORE_RESTART * width, size)
    basis, image = np.empty((2, capacity, size))  # a vector in each row
    used, block = 0, start.T
    for _ in range(max_iter):
        for _ in range(2):  # once leaves the rounding of what it took away
            block = qr((block - times(times(block, basis[:used].T), basis[:used])).T)[0].T
        block = block[: capacity - used]
        basis[used : used + len(block)], image[used : used + len(block)] = (
            block,
            multiply(block.T).T,
        )
        used += len(block)
        values, mixes = eigh(times(basis[:used], image[:used].T), threads)
        largest, values, mixes = np.abs(values).max(), values[::-1], mixes.T[::-1].copy()
        floor = _ROUNDING * largest + rounding + error * math.sqrt(largest)
        vectors = times(mixes[:width], basis[:used])
        residuals = times(mixes[:width], image[:used]) - values[:width, None] * vectors
        errors = largest * np.linalg.norm(residuals / (largest or 1), axis=1)
        is_open = errors > tol * np.abs(values[:width]) + floor
        if used == size or not is_open[:count].any():
            break
        progress(math.log((errors[:count] / np.abs(values[0])).max()) / math.log(tol / 10))
        block = residuals[is_open]
        if used + len(block) > capacity and capacity < size:
            kept = mixes[: 3 * width]
            for table in (basis, image):
                table[: len(kept)] = times(kept, table[:used])
            used = len(kept)
    else:
        if must_settle:
            warnings.warn(
                f"The eigenvectors are not settled after {max_iter} products. Raise max_iter or "
                "tol.",
                ConvergenceWarning,
                stacklevel=2,
            )
    return values[:count], vectors[:count].T
