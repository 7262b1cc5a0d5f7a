"""(A + α·P)⁻¹, for a symmetric A that fits in memory and a positive definite penalty P.

Every tolerance is relative to a row's own diagonal entry, so the scale of one row or column says
nothing about the others. A penalty is a matrix, or the diagonal of one.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.linalg import LinAlgWarning

from mercer._engine import linalg
from mercer._solvers.linalg.cg import Operator
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.linalg.pivoted import lengths_of
from mercer._support.arrays import Floats, batches

_EPS = float(np.finfo(np.float64).eps)

# One eigendecomposition costs as much as this many Cholesky factors. Its error is a share of the
# largest eigenvalue, so it serves only the alphas that are above this share of that.
_MANY_ALPHAS = 32
_LEAST_SPECTRAL_ALPHA = 1e-8


def warn_of_least_squares(system: str, alpha: float) -> None:
    warnings.warn(
        f"{system} is singular or indefinite at alpha={alpha:g}, so this is a least-squares "
        "solution. A larger alpha is faster and more stable.",
        LinAlgWarning,
        stacklevel=2,
    )


def times_penalty(penalty: Floats, coef: Floats, threads: int) -> Floats:
    return linalg.matmul(penalty, coef, threads) if penalty.ndim == 2 else (penalty * coef.T).T


def diagonal_of(penalty: Floats) -> Floats:
    return penalty.diagonal() if penalty.ndim == 2 else penalty


def inverse(
    make: Callable[[], Floats],
    alpha: float,
    penalty: Floats,
    squares: Floats,
    threads: int,
    *,
    strict: bool = False,
) -> Operator:
    """`make` gives a new lower triangle of A, whose rounding errors are shares of `squares`.

    A singular system gets its pseudo-inverse and a warning, or an error if it is `strict`.
    """

    def system() -> Floats:
        matrix = make()
        if penalty.ndim == 1:
            np.fill_diagonal(matrix, matrix.diagonal() + alpha * penalty)
        else:
            for rows, part in batches(penalty, 64 * len(penalty)):
                matrix[rows] += alpha * part
        return matrix

    factor, sizes = system(), squares + alpha * diagonal_of(penalty)
    rounding = 4 * np.sqrt(len(sizes)) * _EPS * sizes
    if linalg.cholesky(factor, threads) and (factor.diagonal() ** 2 > rounding).all():
        return partial(linalg.solve_cholesky, factor, threads=threads)
    if strict:
        raise NotPositiveDefiniteError
    del factor
    warn_of_least_squares("The features' system", alpha)
    return _pseudo_inverse(system(), lengths_of(sizes), threads)


def _mirrored(matrix: Floats) -> Floats:
    for row in range(len(matrix)):
        matrix[row, row:] = matrix[row:, row]
    return matrix


def _pseudo_inverse(matrix: Floats, lengths: Floats, threads: int) -> Operator:
    """Solves for the features that the others do not explain, and then shortens the solution."""
    size = len(matrix)
    matrix /= lengths
    matrix /= lengths[:, None]
    factor, order = linalg.pivoted_cholesky(_mirrored(matrix).T, 4 * size * _EPS, threads)
    rank, lengths = factor.shape[1], lengths[order, None]
    null = np.zeros((size, size - rank))
    np.negative(factor[rank:].T, out=null[:rank])
    linalg.solve_lower(factor[:rank], null[:rank], threads, transposed=True)
    np.fill_diagonal(null[rank:], 1)
    # Between features of very different scales, trading one for another would magnify rounding.
    units = np.clip(lengths / np.median(lengths), 1e-2, 1e2)
    null /= units
    overlaps = linalg.matmul(null.T, null, threads)
    can_shorten = linalg.cholesky(overlaps, threads)

    def shortened(V: Floats) -> Floats:
        if can_shorten:
            along = linalg.solve_cholesky(overlaps, linalg.matmul(null.T, V, threads), threads)
            V -= linalg.matmul(null, along, threads)
        return V

    def apply(right: Floats) -> Floats:
        V = shortened(right[order] / lengths * units) / units
        V[:rank], V[rank:] = linalg.solve_cholesky(factor[:rank], V[:rank], threads), 0
        solution: Floats = (shortened(V / units) * units / lengths)[np.argsort(order)]
        return solution

    return apply


def suits_one_spectrum(size: int, alphas: Floats, memory: float) -> bool:
    return len(alphas) >= _MANY_ALPHAS and 8 * 8 * size**2 <= memory


def spectral_inverses(
    matrix: Floats, alphas: Floats, penalty: Floats, threads: int
) -> Iterator[Operator | None]:
    """Yield an inverse for each alpha, or `None` where it would be inaccurate.

    `matrix` is a lower triangle, and is overwritten.
    """
    divide = _root_of(penalty, threads)
    if divide is None:
        yield from [None] * len(alphas)
        return
    values, vectors = linalg.eigh(divide(divide(_mirrored(matrix), False).T, False), threads)
    del matrix
    vectors = divide(vectors, True)

    def apply(alpha: float, right: Floats) -> Floats:
        along = linalg.matmul(vectors.T, right, threads) / (values + alpha)[:, None]
        return linalg.matmul(vectors, along, threads)

    for alpha in alphas:
        is_accurate = values[0] + alpha > _LEAST_SPECTRAL_ALPHA * values[-1] > 0
        yield partial(apply, alpha) if is_accurate else None


def _root_of(penalty: Floats, threads: int) -> Callable[[Floats, bool], Floats] | None:
    """Return a function that multiplies in place by L⁻¹, or by L⁻ᵀ, where P = LLᵀ."""
    if penalty.ndim == 1:
        roots = np.sqrt(penalty)[:, None]
        return lambda B, _: np.divide(B, roots, out=B)
    if not linalg.cholesky(factor := penalty.copy(), threads):
        return None
    return lambda B, transposed: linalg.solve_lower(factor, B, threads, transposed=transposed)
