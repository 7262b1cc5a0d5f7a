"""The choice of a method for kernel PCA, by its speed and its memory.

"dense" stores the kernel matrix. "factor" stores the explicit features of a kernel that has fewer
of them than there are rows. "lanczos" stores neither, and only multiplies by the matrix.
"""

from dataclasses import dataclass

import numpy as np

from mercer._solvers.linalg.lanczos import block_width, lanczos_bytes

# With fewer rows or features for each vector of the Lanczos block, a direct method is faster.
_ROWS_PER_VECTOR = 40


@dataclass(frozen=True, kw_only=True)
class Settings:
    method: str
    count: int  # the number of components to find
    tol: float
    max_iter: int
    must_converge: bool  # whether to warn if `max_iter` products are too few
    random: np.random.RandomState
    data_roundoff: float  # the relative precision of the caller's numbers
    matrix_roundoff: float  # and that of the kernel values
    memory: float  # in bytes


def factor_bytes(size: int, rank: int, count: int) -> float:
    return 8.0 * (size * (3 * rank + 2 * count) + 7 * rank**2)


def choose_method(
    solver: str, size: int, rank: int, count: int, memory: float
) -> tuple[str, float]:
    """Return the method for this `eigen_solver`, and the bytes that it needs.

    The matrix has `size` rows and at most this `rank`, and `count` components are wanted.
    """
    direct = "factor" if rank < size else "dense"
    direct_bytes = factor_bytes(size, rank, count) if rank < size else 8.0 * size * (size + count)
    needs = {direct: direct_bytes, "lanczos": lanczos_bytes(size, count)}
    is_small = rank < _ROWS_PER_VECTOR * block_width(count)
    method = direct if solver == "dense" or (solver == "auto" and is_small) else "lanczos"
    if solver == "auto" and needs[method] > memory:
        method = min(needs, key=needs.__getitem__)
    if 4 * block_width(count) > rank:  # a few blocks would span the whole space
        method = direct
    return method, needs[method]
