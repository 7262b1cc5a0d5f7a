"""Choose centres one at a time, each time the one that lowers the least-squares error most.

This is orthogonal least squares (Chen, Cowan and Grant, 1991). Each round looks only at a random
pool of candidates, so the cost does not depend on how many there are.

With A the chosen centres' weighted columns and Y the targets, both centred, the invariants are
L·Lᵀ = AᵀA + ridge and U = L⁻¹·AᵀY.
"""

import numpy as np

from mercer._engine import linalg
from mercer._solvers.compression.problem import Centres, Examples
from mercer._support.arrays import Floats, Indices
from mercer._support.memory import require_room

_ROUNDS, _POOL_FACTOR, _LEAST_POOL = 12, 3, 64
_RIDGE = 1e-9  # as a share of a column's square


def choose_centres(
    candidates: Centres, examples: Examples, count: int, random: np.random.Generator, threads: int
) -> Centres:
    """Return `count` of the candidates. The examples' weights must add up to 1."""
    X, values, weights = examples
    require_room(
        (len(weights) + count, count), 12, "The centres' columns", "Ask for fewer centres."
    )
    gram, roots = candidates.gram(X, threads), np.sqrt(weights)[:, None]
    Y = (values - linalg.matmul(weights, values, threads)) * roots
    A, L = np.empty((len(Y), count), order="F"), np.zeros((count, count))
    U, chosen = np.empty((count, Y.shape[1])), np.empty(0, np.int64)
    while (done := len(chosen)) < count:
        size = min(count // _ROUNDS + 1, count - done)
        free = np.setdiff1d(np.arange(gram.shape[1]), chosen)
        pool = random.permutation(free)[: max(_POOL_FACTOR * size, _LEAST_POOL)]
        P = gram.subset(None, pool).to_array()
        P -= linalg.matmul(weights, P, threads)
        P *= roots
        S, R = linalg.matmul(P.T, P, threads), linalg.matmul(P.T, Y, threads)
        ridge = _RIDGE * (S.diagonal() + (S.diagonal().mean() or 1))
        S[np.diag_indices_from(S)] += ridge
        # Take away what the chosen columns explain of the pool's.
        C = linalg.solve_lower(L[:done, :done], linalg.matmul(A[:, :done].T, P, threads), threads)
        linalg.add_product(S, C.T, C, threads, scale=-1)
        linalg.add_product(R, C.T, U[:done], threads, scale=-1)
        new = slice(done, done + size)
        best, L[new, new], U[new] = _best_of_pool(S, R, ridge, size)
        A[:, new], L[new, :done] = P[:, best], C[:, best].T
        chosen = np.append(chosen, pool[best])
    return candidates.take(chosen)


def _best_of_pool(S: Floats, R: Floats, ridge: Floats, size: int) -> tuple[Indices, Floats, Floats]:
    """Factorise S with the pivots that explain most of R. Return them, and their rows of L, U."""
    factor, U = np.zeros((len(S), size)), np.empty((size, R.shape[1]))
    best, left = np.empty(size, np.int64), S.diagonal().copy()
    for step in range(size):
        left = np.maximum(left, ridge)
        gains = np.einsum("ij,ij->i", R, R) / left
        gains[best[:step]] = -1
        pivot = best[step] = gains.argmax()
        root = np.sqrt(left[pivot])
        column = (S[pivot] - np.einsum("ij,j->i", factor[:, :step], factor[pivot, :step])) / root
        column[pivot] = root
        factor[:, step], U[step] = column, R[pivot] / root
        R -= np.outer(column, U[step])
        left -= column**2
    return best, np.tril(factor[best]), U
