"""Ridge with a few outliers: rows whose squares would swamp the sums of all the others.

A distant row under a polynomial kernel is an outlier, and so is a row of enormous weight. Without
an intercept, so is the mean of rows that lie far from zero. The ordinary rows give the objective
(θ − θ₀)ᵀ·A·(θ − θ₀). The outliers then move θ₀, by a small problem that squares none of them.
"""

from typing import NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._solvers.linalg.cg import Operator
from mercer._support.arrays import Floats, Indices

_EPS = float(np.finfo(np.float64).eps)

# More large rows than this are no longer exceptions, so they go into the sums.
MAX_OUTLIERS = 256

# The mean may multiply a diagonal entry of the centred sums by this much.
_MEAN_INFLATION = 1e4


class LinearModel(NamedTuple):
    coef: Floats  # features × targets
    intercept: Floats

    @classmethod
    def joined(cls, *models: "LinearModel") -> "LinearModel":
        """Return one model with the targets of all."""
        return cls(*map(np.hstack, zip(*models, strict=True)))

    def plus(self, other: "LinearModel", times: float) -> "LinearModel":
        return LinearModel(*(a + times * b for a, b in zip(self, other, strict=True)))


class WeightedRows(NamedTuple):
    features: Floats
    targets: Floats
    weights: Floats

    def of_targets(self, columns: Indices | slice) -> "WeightedRows":
        return self._replace(targets=self.targets[:, columns])


def safe_weight(mean: WeightedRows, diagonal: Floats) -> float:
    """Return how much of the mean's weight a centred system with this diagonal can take."""
    squares, weight = mean.features[0] ** 2, float(mean.weights[0])
    swamped = (diagonal > 0) & (weight * squares > _MEAN_INFLATION * diagonal)
    return float(np.min(_MEAN_INFLATION * diagonal[swamped] / squares[swamped], initial=weight))


def add_outliers(
    right: Floats,
    inverse: Operator,
    lengths: Floats,
    mean: WeightedRows,
    outliers: WeightedRows,
    threads: int,
    *,
    intercept: bool,
) -> LinearModel:
    """Return the model of all rows. That of the ordinary rows alone is θ₀ = inverse(right).

    `lengths` are the roots of A's diagonal. `mean` is the ordinary rows' mean, with the weight that
    A lacks, which is all of it if there is an intercept.
    """
    coef, shift = inverse(right), np.zeros(right.shape[1])
    if intercept and len(outliers.weights):
        # The ordinary rows' residual at their mean is one more unknown, independent of θ.
        weight, ones = mean.weights[0], np.ones(len(outliers.weights))
        features = np.column_stack([outliers.features - mean.features, ones])
        updated = _updated(
            np.vstack([coef, shift]),
            lambda right: np.vstack([inverse(right[:-1]), right[-1] / weight]),
            np.append(lengths, np.sqrt(weight)),
            WeightedRows(features, outliers.targets - mean.targets, outliers.weights),
            threads,
        )
        coef, shift = updated[:-1], updated[-1]
    elif not intercept and (len(outliers.weights) or mean.weights[0] > 0):
        rows = WeightedRows(*map(np.concatenate, zip(mean, outliers, strict=True)))
        coef = _updated(coef, inverse, lengths, rows, threads)
    if intercept:
        shift = shift + mean.targets[0] - linalg.matmul(mean.features[0], coef, threads)
    return LinearModel(coef, shift)


def _updated(
    coef: Floats, inverse: Operator, lengths: Floats, rows: WeightedRows, threads: int
) -> Floats:
    """Return the θ that minimises (θ − coef)ᵀ·A·(θ − coef) plus these rows' squared errors."""
    roots = np.sqrt(rows.weights)[:, None]
    sizes = np.abs(roots * rows.features / lengths).max(axis=1)
    order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    if len(order) == 0:
        return coef
    features, targets = (roots * rows.features)[order], (roots * rows.targets)[order]
    directions, along = linalg.qr((features / lengths).T)
    # A repeated row leaves only rounding errors here, which must not constrain θ.
    along[np.abs(along) < 16 * _EPS * np.abs(along).max(axis=0)] = 0
    directions *= lengths[:, None]
    # The steps span A⁻¹·directions. Each is scaled so that it adds 1 to the ordinary rows'
    # objective.
    steps = inverse(directions)
    overlaps = linalg.matmul(directions.T, steps, threads)
    np.fill_diagonal(overlaps, overlaps.diagonal() + 64 * _EPS * overlaps.max())
    if not linalg.cholesky(overlaps, threads):
        return coef
    steps = linalg.solve_lower(overlaps, steps.T, threads).T
    effects = linalg.matmul(along.T, np.tril(overlaps), threads)
    system = np.vstack([effects, np.eye(len(overlaps))])
    residuals = targets - linalg.matmul(features, coef, threads)
    right = np.vstack([residuals, np.zeros((len(overlaps), coef.shape[1]))])
    taken, _ = sorted_least_squares(system, right, threads)
    updated: Floats = coef + linalg.matmul(steps, taken, threads)
    return updated


def sorted_least_squares(A: Floats, right: Floats, threads: int) -> tuple[Floats, Floats]:
    """Minimise ‖A·x − right‖, for a tall A of full rank whose rows and columns have any scales.

    Return x, and the length of each column of A beyond the span of the longer ones. Householder's
    method keeps the small rows' digits if the largest rows and columns come first.
    """
    rows, columns = (np.argsort(-np.abs(A).max(axis=axis), kind="stable") for axis in (1, 0))
    Q, R = linalg.qr(A[np.ix_(rows, columns)])
    x = linalg.solve_lower(R.T, linalg.matmul(Q.T, right[rows], threads), threads, transposed=True)
    places = np.argsort(columns)
    return x[places], np.abs(R.diagonal())[places]
