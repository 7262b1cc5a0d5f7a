"""Kernel ridge as the system (K + diag(ridge)) c + b = y, with Σc = 0 if there is a b."""

import math
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgWarning, lstsq

from mercer._arrays import Floats
from mercer._native import core
from mercer._solvers.cg import conjugate_gradients
from mercer._solvers.cholesky import Cholesky, NotPositiveDefiniteError
from mercer._sources import product

# A float32 factor takes half the time and memory, and conjugate gradients on the float64 matrix
# then reach this residual in a few steps.
_REFINED_RESIDUAL = 1e-11
_MAX_REFINEMENTS = 20

# Those steps cost less than the factor saves once there are this many rows for each multiply-add
# in an entry of the product.
_ROWS_PER_COST = 100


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
    try:
        solution = _by_cholesky(gram, centred, alpha / weights, intercept, threads)
    except NotPositiveDefiniteError:
        solution = None  # outside the handler, the failed factor is freed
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
) -> RidgeSolution:
    right = np.column_stack([targets, np.ones(len(targets))]) if intercept else targets
    solved = _in_mixed_precision(gram, right, ridge, threads)
    if solved is None:
        solved = Cholesky(gram, ridge, single=False, threads=threads).solve(right)
    if not intercept:
        return RidgeSolution(solved, np.zeros(targets.shape[1]))
    of_targets, of_ones = solved[:, :-1], solved[:, -1:]
    bias = of_targets.sum(axis=0) / of_ones.sum()
    return RidgeSolution(of_targets - of_ones * bias, bias)


def _in_mixed_precision(
    gram: core.Gram, right: Floats, ridge: Floats, threads: int
) -> Floats | None:
    size, columns = right.shape
    if size < _ROWS_PER_COST * (core.float32_entry_cost(gram, threads) + columns):
        return None
    diagonal = np.abs(core.diagonal(gram, single=False, threads=threads))
    rounding = 8 * math.sqrt(size) * np.finfo(np.float32).eps * diagonal
    if not ((rounding < ridge) & (ridge < 1e30)).all():
        return None
    with suppress(NotPositiveDefiniteError):
        refined = conjugate_gradients(
            lambda V: product(gram, V, threads) + ridge[:, None] * V,
            Cholesky(gram, ridge, single=True, threads=threads).solve,
            right,
            tol=_REFINED_RESIDUAL,
            max_iter=_MAX_REFINEMENTS,
        )
        if refined.converged:
            return refined.x
    return None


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
