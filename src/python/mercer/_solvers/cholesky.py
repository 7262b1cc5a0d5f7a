"""Kernel ridge by a direct solve of (K + diag(ridge)) c + b = y, with Σc = 0 if there is a b."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgWarning, lapack, lstsq

from mercer._arrays import Floats
from mercer._native import core


class RidgeSolution(NamedTuple):
    coef: Floats  # rows × targets
    intercept: Floats


def solve_ridge(
    gram: core.Gram,
    targets: Floats,
    weights: Floats,
    alpha: float,
    *,
    intercept: bool,
    threads: int,
) -> RidgeSolution:
    """Minimises Σ wᵢ(yᵢ − f(xᵢ))² + α‖f‖² for each column of `targets`. Weights are positive."""
    offset = (
        np.average(targets, axis=0, weights=weights) if intercept else np.zeros(targets.shape[1])
    )
    centred = targets - offset
    solution = _by_cholesky(gram, centred, alpha / weights, intercept, threads)
    if solution is None:
        warnings.warn(
            f"K + alpha·I is singular or indefinite at alpha={alpha:g}, so this is a "
            "least-squares solution. A larger alpha is faster and more stable.",
            LinAlgWarning,
            stacklevel=2,
        )
        solution = _by_least_squares(gram, centred, weights, alpha, intercept, threads)
    return RidgeSolution(solution.coef, solution.intercept + offset)


def _by_cholesky(
    gram: core.Gram, targets: Floats, ridge: Floats, intercept: bool, threads: int
) -> RidgeSolution | None:
    size = len(targets)
    matrix = core.to_array(gram, lower_only=True, single=False, threads=threads)
    diagonal = matrix.diagonal() + ridge
    np.fill_diagonal(matrix, diagonal)
    # To LAPACK, the transpose is an upper triangle that it can factorise in place.
    factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)
    rounding = 4 * np.sqrt(size) * np.finfo(np.float64).eps * diagonal
    if failed or (factor.diagonal() ** 2 <= rounding).any():
        return None
    if not intercept:
        return RidgeSolution(lapack.dpotrs(factor, targets)[0], np.zeros(targets.shape[1]))
    solved = lapack.dpotrs(factor, np.column_stack([targets, np.ones(size)]))[0]
    of_targets, of_ones = solved[:, :-1], solved[:, -1:]
    bias = of_targets.sum(axis=0) / of_ones.sum()
    return RidgeSolution(of_targets - of_ones * bias, bias)


def _by_least_squares(
    gram: core.Gram, targets: Floats, weights: Floats, alpha: float, intercept: bool, threads: int
) -> RidgeSolution:
    size, roots = len(targets), np.sqrt(weights)[:, None]
    matrix = core.to_array(gram, single=False, threads=threads)
    matrix *= roots
    matrix *= roots.T
    np.fill_diagonal(matrix, matrix.diagonal() + alpha)
    right = targets * roots
    # The border is scaled like the matrix, so that the rank cut-off treats both alike.
    scale = (np.abs(matrix.diagonal()).max() or 1) / roots.max()
    if intercept:
        matrix = np.block([[matrix, scale * roots], [scale * roots.T, np.zeros((1, 1))]])
        right = np.vstack([right, np.zeros(targets.shape[1])])
    solved = lstsq(matrix, right, cond=size * np.finfo(np.float64).eps, overwrite_a=True)[0]
    bias = scale * solved[size] if intercept else np.zeros(targets.shape[1])
    return RidgeSolution(solved[:size] * roots, bias)
