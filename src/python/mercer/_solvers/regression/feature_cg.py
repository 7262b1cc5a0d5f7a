"""Ridge on many features by preconditioned conjugate gradients, after Falkon (Rudi et al., 2017).

A step costs two fused products, rows × width entries, where the sums cost rows × width². The sums
of a few rows for each feature are near enough to the true ones to be the preconditioner.
"""

from functools import partial

import numpy as np

from mercer._engine import linalg
from mercer._solvers.linalg.cg import Operator, conjugate_gradients
from mercer._solvers.linalg.inverses import diagonal_of, times_penalty
from mercer._solvers.regression.design_matrix import DesignMatrix
from mercer._solvers.regression.outliers import (
    LinearModel,
    WeightedRows,
    weight_of_mean,
    with_far_rows,
)
from mercer._solvers.regression.statistics import MAX_FAR_ROWS, SufficientStatistics, equal_alphas
from mercer._support.arrays import Floats, Indices, take_rows
from mercer._support.progress import Progress, part_of

_ROWS_PER_FEATURE = 4
_USUAL_STEPS = 40
_MAX_STEPS = 1000


class StalledError(ArithmeticError):
    """Conjugate gradients broke down, or ran out of steps."""


def is_faster_than_sums(rows: int, width: int, entry_cost: float) -> bool:
    """`entry_cost` is that of a feature in a product, in a matrix product's multiply-adds."""
    return (rows - _ROWS_PER_FEATURE * width) * width / 2 > _USUAL_STEPS * 2 * rows * entry_cost


def solve_by_cg(
    design: DesignMatrix,
    targets: Floats,
    weights: Floats,
    alphas: Floats,
    progress: Progress,
    *,
    intercept: bool,
    tol: float,
) -> LinearModel:
    """Raise `StalledError` if the steps do not reach `tol`."""
    threads, penalty = design.threads, design.basis.penalty(design.threads)
    moments = design.empty_moments(targets[:, :1].__getitem__, weights)
    far, weights = _without_far_rows(design, moments, targets, weights)
    weight, draws = weights.sum(), _ROWS_PER_FEATURE * design.basis.width
    shares, sample = weights[:, None] / weight, weights
    if draws < np.count_nonzero(weights):
        sample = np.random.default_rng(0).multinomial(draws, shares[:, 0]) * (weight / draws)
    moments.limit = 0
    design.add_to(moments, targets[:, :1].__getitem__, sample, progress=part_of(progress, 0, 0.3))

    def pulls(values: Floats) -> Floats:
        # Far from zero, the first centring leaves a remainder that the features would magnify.
        for _ in range(2):
            values = values - np.einsum("ij,ik->jk", shares, values)
        return weights[:, None] * values

    coef, means = np.hsplit(design.transposed_times(np.hstack([pulls(targets), shares])), [-1])
    mean = WeightedRows(means.T, np.einsum("ij,ik->jk", shares, targets), np.array([weight]))
    diagonal = moments.typical_squares() + alphas.min() * diagonal_of(penalty)
    mean_weight = 0.0 if intercept else weight_of_mean(mean, diagonal)
    coef += mean_weight * means * mean.targets
    mean = mean._replace(weights=mean.weights - mean_weight)
    equations = moments.equations(alphas.min(), penalty, threads, intercept=intercept)

    def solve(alpha: float, precondition: Operator, right: Floats) -> Floats:
        def multiply(V: Floats) -> Floats:
            at_mean = mean_weight * means * linalg.matmul(means.T, V, threads)
            penalised = alpha * times_penalty(penalty, V, threads)
            image: Floats = design.transposed_times(pulls(design.times(V))) + at_mean + penalised
            return image

        solution = conjugate_gradients(
            multiply,
            precondition,
            right,
            lengths=equations.lengths(alpha),
            tol=tol,
            max_iter=_MAX_STEPS,
            progress=part_of(progress, 0.3, 1),
        )
        if not solution.converged:
            raise StalledError
        return solution.x

    bias = np.empty(len(alphas))
    for alpha, columns in zip(*equal_alphas(alphas), strict=True):
        inverse = partial(solve, alpha, equations.inverse(alpha))
        coef[:, columns], bias[columns] = with_far_rows(
            inverse(coef[:, columns]),
            inverse,
            equations.lengths(alpha),
            mean.of_targets(columns),
            far.of_targets(columns),
            threads,
            intercept=intercept,
        )
        del inverse
    return LinearModel(np.ascontiguousarray(coef), bias)


def _without_far_rows(
    design: DesignMatrix, empty: SufficientStatistics, targets: Floats, weights: Floats
) -> tuple[WeightedRows, Floats]:
    """Return the far rows and the others' weights. One fused product estimates all lengths."""
    probes = np.random.default_rng(0).normal(size=(empty.width, 4)) / 2
    along = design.times(probes) - linalg.matmul(empty.feature_origin, probes, 1)
    sizes = weights * np.einsum("ij,ij->i", along, along)
    rows: Indices = np.flatnonzero(sizes > (empty.limit or np.inf))
    rows = rows[np.argsort(-sizes[rows])[:MAX_FAR_ROWS]]
    features, others = np.empty((0, empty.width)), weights
    if len(rows):
        features = design.basis.block(take_rows(design.X, rows), design.threads)
        others = weights.copy()
        others[rows] = 0
    return WeightedRows(features, targets[rows], weights[rows]), others
