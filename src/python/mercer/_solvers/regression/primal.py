"""Ridge with a kernel that has finitely many features, solved for the weights of those features.

`solve_primal` streams the rows into sufficient statistics. `solve_by_qr` holds all the features at
once, but never squares them, and so keeps twice as many digits. Both also return the dual weights.
"""

from typing import NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._solvers.linalg.inverses import group_alphas, warn_of_least_squares
from mercer._solvers.regression.design_matrix import BLOCK_ENTRIES, ORIGIN_ROWS, origin_rows
from mercer._solvers.regression.exact import RidgeProblem
from mercer._solvers.regression.normal_equations import NormalEquations
from mercer._solvers.regression.outliers import LinearModel, sorted_least_squares
from mercer._solvers.regression.statistics import Origins, SufficientStatistics
from mercer._support.arrays import Floats, Rows, as_dense, is_sparse
from mercer._support.progress import Progress, ignore_progress

_SPARSE_DENSITY = 0.05

# A block of rows is copied up to this many times.
_BLOCK_COPIES = 6

# A combination of features that is this small beside their values is only their rounding.
_ROUNDING = 1e-12


class PrimalSolution(NamedTuple):
    model: LinearModel
    dual_coef: Floats


def primal_bytes(features: int, targets: int) -> float:
    return 8.0 * features * (3 * features + 6 * targets)


def solve_primal(
    X: Rows,
    problem: RidgeProblem,
    memory: float,
    threads: int,
    progress: Progress = ignore_progress,
) -> PrimalSolution:
    """Solve for the weights of X's own columns, reading a block of rows at a time."""
    (count, width), (targets, weights, alphas, intercept) = X.shape, problem
    stays_sparse = is_sparse(X) and X.nnz < _SPARSE_DENSITY * count * width
    # A third of the system's own memory is free until it is solved.
    spare = (memory - primal_bytes(width, len(alphas))) / 8 + width**2
    entries = min(max(BLOCK_ENTRIES, width**2 // _BLOCK_COPIES), spare / _BLOCK_COPIES)
    step = int(entries / ((2 * X.size / count + 2 if stays_sparse else width) + len(alphas))) + 1
    blocks = [slice(start, start + step) for start in range(0, count, step)]

    some = origin_rows(weights, min(ORIGIN_ROWS, int(entries / (width + len(alphas))) + 3))
    origins = Origins.of(as_dense(X[some]).astype(np.float64), targets[some], weights[some])
    statistics = SufficientStatistics(origins)
    for rows in blocks:
        block = X[rows] if stays_sparse else as_dense(X[rows])
        statistics.add(block.astype(np.float64, copy=False), targets[rows], weights[rows], threads)
        progress(0.8 * min(rows.stop / count, 1))
    equations = NormalEquations(statistics, alphas, np.ones(width), threads, intercept=intercept)
    model = equations.solve(memory)

    # Without a penalty, the dual weights are the smallest c with Xᵀc = coef.
    if (free := alphas == 0).any():
        warn_of_least_squares("K + alpha·I", 0)
        inner = equations.inverse(0)(model.coef[:, free])
        at_mean = intercept * linalg.matmul(equations.mean.features, inner, threads)
    dual = np.empty(targets.shape)
    for rows in blocks:
        residuals = targets[rows] - linalg.times(X[rows], model.coef, threads) - model.intercept
        dual[rows] = residuals / np.where(free, 1, alphas)
        if free.any():
            dual[rows, free] = linalg.times(X[rows], inner, threads) - at_mean
    dual *= weights[:, None]
    return PrimalSolution(model, dual)


def qr_bytes(rows: int, features: float, targets: int) -> float:
    return 8.0 * (8 * features * rows + 4 * (features + rows) * targets)


def solve_by_qr(features: Floats, problem: RidgeProblem, threads: int) -> PrimalSolution:
    """Solve the least-squares problem [√W·features; √α·I]. The alphas must be positive."""
    targets, weights, alphas, intercept = problem
    origin, offset = (intercept * np.median(each, axis=0) for each in (features, targets))
    rounding = _ROUNDING * np.sqrt(len(weights) * np.median(weights))
    floors, columns = rounding * np.median(np.abs(features), axis=0), features - origin
    span = None
    if features.shape[1] > len(features):  # The weights lie in the span of the rows.
        by_row, by_column = (np.argsort(-np.abs(columns).max(axis=axis)) for axis in (1, 0))
        span, along = linalg.qr(columns[np.ix_(by_row, by_column)].T)
        span, columns = span[np.argsort(by_column)], along.T[np.argsort(by_row)]
        floors = np.sqrt(np.einsum("i,ij,ij->j", floors**2, span, span))
    roots, width = np.sqrt(weights)[:, None], columns.shape[1]
    stacked = np.zeros((len(columns) + width, width + intercept))
    stacked[:-width, :width], stacked[:-width, width:] = roots * columns, roots
    right = np.vstack([roots * (targets - offset), np.zeros((width, len(alphas)))])
    solved = np.empty((width + intercept, len(alphas)))
    for alpha, group in zip(*group_alphas(alphas), strict=True):
        np.fill_diagonal(stacked[-width:], np.maximum(np.sqrt(alpha), floors))
        solved[:, group], pivots = sorted_least_squares(stacked, right[:, group], threads)
        # A constant feature is exactly zero after centring, so its weight is 0 at any alpha.
        if columns[:, pivots[:width] < 100 * floors].any():
            warn_of_least_squares("The features' system", alpha)
    coef, bias = solved[:width], offset + solved[width:].sum(axis=0)
    dual = (targets - linalg.matmul(columns, coef, threads) - bias) * weights[:, None] / alphas
    coef = coef if span is None else linalg.matmul(span, coef, threads)
    return PrimalSolution(LinearModel(coef, bias - linalg.matmul(origin, coef, threads)), dual)
