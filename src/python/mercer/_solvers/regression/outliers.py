"""Ridge with a few rows whose squares would drown the sums of all the others.

An outlier under a polynomial kernel is such a row, and so is a row of enormous weight. Without an
intercept, so is the mean of rows that lie far from zero. The other rows give the objective
(θ − θ₀)ᵀA(θ − θ₀), and the far rows then move θ₀ by a small problem that squares none of them.
"""

from typing import NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._solvers.linalg.cg import Operator
from mercer._support.arrays import Floats, Indices

_EPS = float(np.finfo(np.float64).eps)

# The mean may multiply a diagonal entry of the centred sums by this much.
_MEAN_INFLATION = 1e4


class LinearModel(NamedTuple):
    coef: Floats  # features × targets
    intercept: Floats


class WeightedRows(NamedTuple):
    features: Floats
    targets: Floats
    weights: Floats

    def of_targets(self, columns: Indices | slice) -> "WeightedRows":
        return self._replace(targets=self.targets[:, columns])


def weight_of_mean(mean: WeightedRows, diagonal: Floats) -> float:
    """Return how much of the mean's weight a centred system with this diagonal can take."""
    squares, weight = mean.features[0] ** 2, float(mean.weights[0])
    crowded = (diagonal > 0) & (weight * squares > _MEAN_INFLATION * diagonal)
    return float(np.min(_MEAN_INFLATION * diagonal[crowded] / squares[crowded], initial=weight))


def with_far_rows(
    coef: Floats,
    inverse: Operator,
    lengths: Floats,
    mean: WeightedRows,
    far: WeightedRows,
    threads: int,
    *,
    intercept: bool,
) -> LinearModel:
    """Return the model of all rows, from the `coef` of the ordinary ones and their system.

    `lengths` are the roots of that system's diagonal. `mean` is their mean, with the weight that
    the system lacks: all of it if there is an intercept.
    """
    shift = np.zeros(coef.shape[1])
    if intercept and len(far.weights):
        # The ordinary rows' residual at their mean is one more unknown, independent of θ.
        weight, ones = mean.weights[0], np.ones(len(far.weights))
        features = np.column_stack([far.features - mean.features, ones])
        moved = _moved(
            np.vstack([coef, shift]),
            lambda right: np.vstack([inverse(right[:-1]), right[-1] / weight]),
            np.append(lengths, np.sqrt(weight)),
            WeightedRows(features, far.targets - mean.targets, far.weights),
            threads,
        )
        coef, shift = moved[:-1], moved[-1]
    elif not intercept and (len(far.weights) or mean.weights[0] > 0):
        rows = WeightedRows(*map(np.concatenate, zip(mean, far, strict=True)))
        coef = _moved(coef, inverse, lengths, rows, threads)
    if intercept:
        shift = shift + mean.targets[0] - linalg.matmul(mean.features[0], coef, threads)
    return LinearModel(coef, shift)


def _moved(
    coef: Floats, inverse: Operator, lengths: Floats, rows: WeightedRows, threads: int
) -> Floats:
    roots = np.sqrt(rows.weights)[:, None]
    sizes = np.abs(roots * rows.features / lengths).max(axis=1)
    order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    if len(order) == 0:
        return coef
    features, targets = (roots * rows.features)[order], (roots * rows.targets)[order]
    directions, along = linalg.qr((features / lengths).T)
    # What rounding leaves of a repeated row is no further condition on θ.
    along[np.abs(along) < 16 * _EPS * np.abs(along).max(axis=0)] = 0
    directions *= lengths[:, None]
    # Steps within A⁻¹ · directions, each of unit cost to the ordinary rows.
    steps = inverse(directions)
    overlaps = linalg.matmul(directions.T, steps, threads)
    np.fill_diagonal(overlaps, overlaps.diagonal() + 64 * _EPS * overlaps.max())
    if not linalg.cholesky(overlaps, threads):
        return coef
    steps = linalg.solve_lower(overlaps, steps.T, threads).T
    effects = linalg.matmul(along.T, np.tril(overlaps), threads)
    solve = graded_least_squares(np.vstack([effects, np.eye(len(overlaps))]), threads).solve
    residuals = targets - linalg.matmul(features, coef, threads)
    taken = solve(np.vstack([residuals, np.zeros((len(overlaps), coef.shape[1]))]))
    moved: Floats = coef + linalg.matmul(steps, taken, threads)
    return moved


class LeastSquares(NamedTuple):
    solve: Operator
    pivots: Floats  # the length of each column beyond the span of the longer ones


def graded_least_squares(A: Floats, threads: int) -> LeastSquares:
    """Factorise a tall matrix of full rank, whose rows and columns may have any scales.

    Householder's method keeps the small rows' digits if the largest rows and columns come first.
    """
    rows, columns = (np.argsort(-np.abs(A).max(axis=axis), kind="stable") for axis in (1, 0))
    Q, R = linalg.qr(A[np.ix_(rows, columns)])
    places = np.argsort(columns)

    def solve(right: Floats) -> Floats:
        along = linalg.matmul(Q.T, right[rows], threads)
        return linalg.solve_lower(R.T, along, threads, transposed=True)[places]

    return LeastSquares(solve, np.abs(R.diagonal())[places])
