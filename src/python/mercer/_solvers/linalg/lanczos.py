"""The largest eigenpairs of a symmetric matrix that is known only by its products with blocks."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mercer._engine.linalg import eigh, matmul, qr
from mercer._support.arrays import Floats
from mercer._support.progress import Progress

_BLOCKS_BEFORE_RESTART = 8
_ROUNDING = 1e-13


class Eigenpairs(NamedTuple):
    values: Floats
    vectors: Floats
    n_iter: int
    converged: bool


def block_width(count: int) -> int:
    """Return the width of a block. Its spare vectors separate the wanted values from the rest."""
    return count + max(count // 4, 4)


def lanczos_bytes(size: int, count: int) -> float:
    return 8.0 * size * block_width(count) * (2 * _BLOCKS_BEFORE_RESTART + 8)


def block_lanczos(
    multiply: Callable[[Floats], Floats],
    start: Floats,
    count: int,
    noise: tuple[float, float],
    tol: float,
    max_iter: int,
    progress: Progress,
    threads: int,
) -> Eigenpairs:
    """Run block Lanczos with thick restarts, until each residual is within tol × its eigenvalue.

    `noise` holds two errors that `multiply` causes: one in an eigenvalue, and one in its square
    root.
    """
    times, size, width = partial(matmul, threads=threads), len(start), block_width(count)
    capacity = min(_BLOCKS_BEFORE_RESTART * width, size)
    basis, image = np.empty((2, capacity, size))  # each row is a vector, and its product
    used, block = 0, start.T
    for n_iter in range(1, max_iter + 1):
        for _ in range(2):  # one pass leaves the rounding error of what it removed
            block = qr((block - times(times(block, basis[:used].T), basis[:used])).T)[0].T
        block = block[: capacity - used]
        new, used = slice(used, used + len(block)), used + len(block)
        basis[new], image[new] = block, multiply(block.T).T
        values, rotation = eigh(times(basis[:used], image[:used].T), threads)
        largest, values, rotation = np.abs(values).max(), values[::-1], rotation.T[::-1].copy()
        floor = _ROUNDING * largest + noise[0] + noise[1] * math.sqrt(largest)
        vectors = times(rotation[:width], basis[:used])
        residuals = times(rotation[:width], image[:used]) - values[:width, None] * vectors
        errors = largest * np.linalg.norm(residuals / (largest or 1), axis=1)
        is_unconverged = errors > tol * np.abs(values[:width]) + floor
        if used == size or not is_unconverged[:count].any():
            return Eigenpairs(values[:count], vectors[:count].T, n_iter, True)
        progress(math.log((errors[:count] / np.abs(values[0])).max()) / math.log(tol / 10))
        block = residuals[is_unconverged]
        if used + len(block) > capacity and capacity < size:  # restart from the best vectors
            kept = rotation[: 3 * width]
            for table in (basis, image):
                table[: len(kept)] = times(kept, table[:used])
            used = len(kept)
    return Eigenpairs(values[:count], vectors[:count].T, max_iter, False)
