"""Ridge on many features by preconditioned conjugate gradients, after Falkon (Rudi et al., 2017).

A step costs two products with the design matrix, of rows × width entries each. The sufficient
statistics cost rows × width². The preconditioner is the system of a sample, with a few rows for
each feature. The mean and the outliers are handled as in `normal_equations`.
"""

from functools import partial

import numpy as np

from mercer._engine import linalg
from mercer._solvers.linalg.cg import LinearSystem, Operator, conjugate_gradients
from mercer._solvers.linalg.inverses import group_alphas, times_penalty
from mercer._solvers.regression.design_matrix import DesignMatrix
from mercer._solvers.regression.normal_equations import NormalEquations
from mercer._solvers.regression.outliers import (
    MAX_OUTLIERS,
    LinearModel,
    WeightedRows,
    add_outliers,
    safe_weight,
)
from mercer._solvers.regression.statistics import Origins
from mercer._support.arrays import Floats
from mercer._support.progress import Progress, part_of

_ROWS_PER_FEATURE = 4
_USUAL_STEPS = 40
_MAX_STEPS = 1000


class StalledError(ArithmeticError):
    """Conjugate gradients broke down, or ran out of steps."""


def is_faster_than_sums(rows: int, width: int, entry_cost: float) -> bool:
    """Return whether this beats the statistics. A feature costs `entry_cost` multiply-adds."""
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
    """Return the ridge model, or raise `StalledError` if the steps do not reach `tol`."""
    threads, penalty = design.threads, design.basis.penalty(design.threads)
    origins = design.origins(targets[:, :1], weights)
    outliers, weights = _split_outliers(design, origins, targets, weights)
    weight, draws = weights.sum(), _ROWS_PER_FEATURE * design.basis.width
    shares, sample = weights[:, None] / weight, weights
    if draws < np.count_nonzero(weights):
        sample = np.random.default_rng(0).multinomial(draws, shares[:, 0]) * (weight / draws)
    origins = origins._replace(outlier_size=0)
    statistics = design.statistics(origins, targets[:, :1], sample, part_of(progress, 0, 0.3))
    equations = NormalEquations(statistics, alphas, penalty, threads, intercept=intercept)

    def centred_and_weighted(values: Floats) -> Floats:
        # Far from zero, the first centring leaves a remainder that the features would magnify.
        for _ in range(2):
            values = values - np.einsum("ij,ik->jk", shares, values)
        return weights[:, None] * values

    sums = design.transposed_times(np.hstack([centred_and_weighted(targets), shares]))
    right, means = np.hsplit(sums, [-1])
    mean = WeightedRows(means.T, np.einsum("ij,ik->jk", shares, targets), np.array([weight]))
    mean_weight = 0.0 if intercept else safe_weight(mean, equations.diagonal)
    right += mean_weight * means * mean.targets
    mean = mean._replace(weights=mean.weights - mean_weight)

    def multiply(alpha: float, V: Floats) -> Floats:
        image = design.transposed_times(centred_and_weighted(design.times(V)))
        image += mean_weight * means * linalg.matmul(means.T, V, threads)
        return image + alpha * times_penalty(penalty, V, threads)

    def solve(alpha: float, precondition: Operator, right: Floats) -> Floats:
        system = LinearSystem(partial(multiply, alpha), precondition, equations.lengths(alpha))
        solution = conjugate_gradients(system, right, tol, _MAX_STEPS, part_of(progress, 0.3, 1))
        if not solution.converged:
            raise StalledError
        return solution.x

    model = LinearModel(np.empty(right.shape), np.empty(len(alphas)))
    for alpha, at in zip(*group_alphas(alphas), strict=True):
        inverse = partial(solve, alpha, equations.inverse(alpha))
        rows = mean.of_targets(at), outliers.of_targets(at)
        model.coef[:, at], model.intercept[at] = add_outliers(
            right[:, at], inverse, equations.lengths(alpha), *rows, threads, intercept=intercept
        )
        del inverse  # This frees its factor before the next is made.
    return model


def _split_outliers(
    design: DesignMatrix, origins: Origins, targets: Floats, weights: Floats
) -> tuple[WeightedRows, Floats]:
    """Return the outliers and the other rows' weights. One fused product estimates all sizes."""
    probes = np.random.default_rng(0).normal(size=(design.basis.width, 4)) / 2
    along = design.times(probes) - linalg.matmul(origins.features, probes, 1)
    sizes = weights * np.einsum("ij,ij->i", along, along)
    rows = np.flatnonzero(sizes > (origins.outlier_size or np.inf))
    rows = rows[np.argsort(-sizes[rows])[:MAX_OUTLIERS]]
    features, others = np.empty((0, design.basis.width)), weights
    if len(rows):
        features, others = design.rows(rows), weights.copy()
        others[rows] = 0
    return WeightedRows(features, targets[rows], weights[rows]), others
