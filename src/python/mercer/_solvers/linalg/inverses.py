"""The inverse of A + α·P, for a symmetric A that fits in memory and a positive definite penalty P.

Every tolerance is relative to a row's own diagonal entry, so the scale of one row or column does
not affect the others. A penalty is a matrix, or the diagonal of a diagonal one.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.linalg import LinAlgWarning

from mercer._engine import linalg
from mercer._solvers.linalg.cg import Operator
from mercer._solvers.linalg.cholesky import mirror_lower
from mercer._solvers.linalg.pivoted import PivotedCholesky
from mercer._support.arrays import Floats, Indices
from mercer._support.warnings import warn

_EPS = float(np.finfo(np.float64).eps)

# One eigendecomposition costs as much as this many Cholesky factors.
_MANY_ALPHAS = 32
# The eigendecomposition's error is relative to the largest eigenvalue. So it is used only for the
# alphas above this share of that eigenvalue.
_LEAST_SPECTRAL_ALPHA = 1e-8


def warn_of_least_squares(system: str, alpha: float) -> None:
    warn(
        f"{system} is singular or indefinite at alpha={alpha:g}, so this is a least-squares "
        "solution. A larger alpha is faster and more stable.",
        LinAlgWarning,
    )


def times_penalty(penalty: Floats, coef: Floats, threads: int) -> Floats:
    return linalg.matmul(penalty, coef, threads) if penalty.ndim == 2 else (penalty * coef.T).T


def diagonal_of(penalty: Floats) -> Floats:
    return penalty.diagonal() if penalty.ndim == 2 else penalty


def group_alphas(alphas: Floats) -> tuple[Floats, list[Indices]]:
    """Return the distinct alphas, and the targets that have each."""
    if len(alphas) == 1:
        return alphas, [np.zeros(1, np.int64)]
    order = np.argsort(alphas, kind="stable")
    distinct, starts = np.unique(alphas[order], return_index=True)
    return distinct, np.split(order, starts[1:])


def pseudo_inverse(matrix: Floats, lengths: Floats, threads: int) -> Operator:
    """Return the pseudo-inverse of a semidefinite matrix. This overwrites the matrix.

    It solves for the features that the others do not explain, and then takes the null space out of
    the solution. `matrix` is a lower triangle, and `lengths` scale it to about a unit diagonal.
    """
    size = len(matrix)
    floor = 4 * size * _EPS
    factor, order, lengths = PivotedCholesky.of(mirror_lower(matrix), floor, threads, lengths)
    rank, lengths = factor.shape[1], lengths[:, None]
    null = np.zeros((size, size - rank))
    np.negative(factor[rank:].T, out=null[:rank])
    linalg.solve_lower(factor[:rank], null[:rank], threads, transposed=True)
    np.fill_diagonal(null[rank:], 1)
    # Moving weight between features of very different scales would magnify rounding errors.
    units = np.clip(lengths / np.median(lengths), 1e-2, 1e2)
    null /= units
    overlaps = linalg.matmul(null.T, null, threads)
    can_project = linalg.cholesky(overlaps, threads)

    def projected(V: Floats) -> Floats:
        if can_project:
            along = linalg.solve_cholesky(overlaps, linalg.matmul(null.T, V, threads), threads)
            V -= linalg.matmul(null, along, threads)
        return V

    def apply(right: Floats) -> Floats:
        V = projected(right[order] / lengths * units) / units
        V[:rank], V[rank:] = linalg.solve_cholesky(factor[:rank], V[:rank], threads), 0
        solution: Floats = (projected(V / units) * units / lengths)[np.argsort(order)]
        return solution

    return apply


def spectral_inverses(
    make: Callable[[], Floats], alphas: Floats, penalty: Floats, memory: float, threads: int
) -> Iterator[Operator | None]:
    """Yield an inverse for each alpha from one eigendecomposition, or `None` to ask for a factor.

    It yields `None` if the alphas are few, if `memory` is short, or if the inverse would be
    inaccurate. `make` returns a new lower triangle of A.
    """
    is_worthwhile = len(alphas) >= _MANY_ALPHAS and 8 * 8 * len(penalty) ** 2 <= memory
    if not (is_worthwhile and (divide := _root_divider(penalty, threads))):
        yield from [None] * len(alphas)
        return
    values, vectors = linalg.eigh(divide(divide(mirror_lower(make()), False).T, False), threads)
    vectors = divide(vectors, True)

    def apply(alpha: float, right: Floats) -> Floats:
        along = linalg.matmul(vectors.T, right, threads) / (values + alpha)[:, None]
        return linalg.matmul(vectors, along, threads)

    for alpha in alphas:
        is_accurate = values[0] + alpha > _LEAST_SPECTRAL_ALPHA * values[-1] > 0
        yield partial(apply, alpha) if is_accurate else None


def _root_divider(penalty: Floats, threads: int) -> Callable[[Floats, bool], Floats] | None:
    """Return a function that multiplies in place by L⁻¹, or by L⁻ᵀ, where P = L·Lᵀ."""
    if penalty.ndim == 1:
        roots = np.sqrt(penalty)[:, None]
        return lambda B, _: np.divide(B, roots, out=B)
    if not linalg.cholesky(factor := penalty.copy(), threads):
        return None
    return lambda B, transposed: linalg.solve_lower(factor, B, threads, transposed=transposed)
