"""Ridge from sufficient statistics: minimise Σ w·(y − φ·θ − b)² + α·θᵀ·P·θ.

The system is that of the ordinary rows, centred on their mean. Without an intercept, the mean is
one more row, and the system takes as much of its weight as it can without losing digits.
`add_outliers` then accounts for the rest of that weight, and for the outliers.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mercer._engine import linalg
from mercer._solvers.linalg import inverses
from mercer._solvers.linalg.cg import Operator
from mercer._solvers.linalg.cholesky import Cholesky, NotPositiveDefiniteError
from mercer._solvers.linalg.pivoted import lengths_of
from mercer._solvers.regression.outliers import LinearModel, WeightedRows, add_outliers, safe_weight
from mercer._solvers.regression.statistics import SufficientStatistics
from mercer._support.arrays import Floats, Indices, batches
from mercer._support.memory import memory_budget


class NormalEquations:
    """The ridge systems of some statistics at some alphas. `penalty` is P, or its diagonal."""

    def __init__(
        self,
        statistics: SufficientStatistics,
        alphas: Floats,
        penalty: Floats,
        threads: int,
        *,
        intercept: bool,
    ) -> None:
        self._statistics = statistics = statistics.ready_to_solve(threads)
        if not np.isfinite(statistics.sums.diagonal()).all():
            raise ValueError("The features overflow when they are squared. Scale them.")
        self._alphas, self._penalty = alphas, penalty
        self._threads, self._intercept = threads, intercept
        weight = statistics.sums[-1, -1:]
        self._shift = statistics.sums[-1, :-1] / weight  # from the origin to the mean
        features = statistics.feature_origin + self._shift
        targets = statistics.target_origin + statistics.cross[-1] / weight
        self.mean = WeightedRows(features[None], targets[None], weight)
        self.diagonal = statistics.centred_squares() + alphas.min() * inverses.diagonal_of(penalty)
        self._mean_weight = 0.0 if intercept else safe_weight(self.mean, self.diagonal)
        self._squares = statistics.sums.diagonal()[:-1] + self._mean_weight * features**2

    def solve(self, memory: float | None = None) -> LinearModel:
        """Return the model in which each target has its own one of the alphas."""
        count = len(self._alphas)
        model = LinearModel(np.empty((len(self._shift), count)), np.empty(count))
        alphas, groups = inverses.group_alphas(self._alphas)
        for alpha, at, known in zip(alphas, groups, self._spectral(alphas, memory), strict=True):
            model.coef[:, at], model.intercept[at] = self._model(
                alpha, known or self.inverse(alpha), at
            )
        return model

    def path(self) -> Iterator[LinearModel | None]:
        """Yield the model of all the targets for each alpha, or `None` if it is singular there."""
        for alpha, known in zip(self._alphas, self._spectral(self._alphas), strict=True):
            model = None
            with suppress(NotPositiveDefiniteError):
                model = self._model(alpha, known or self._factor(alpha), slice(None))
            yield model

    def inverse(self, alpha: float) -> Operator:
        """Return the inverse of the system. A singular one gets a pseudo-inverse and a warning."""
        with suppress(NotPositiveDefiniteError):
            return self._factor(alpha)
        inverses.warn_of_least_squares("The features' system", alpha)
        return inverses.pseudo_inverse(self._matrix(alpha), self.lengths(alpha), self._threads)

    def whole_inverse(self, alpha: float, origin: Floats) -> Operator:
        """Return the inverse with the mean and the outliers, for a column of unknowns.

        Those are θ and then f at the features `origin`, which is 0 if there is no intercept.
        """
        inverse, lengths, threads = self.inverse(alpha), self.lengths(alpha), self._threads
        features, targets, weights = self._statistics.outlier_rows()
        outliers = WeightedRows(features - origin, 0 * targets, weights)
        means, weight = self.mean.features - origin, self.mean.weights
        intercept, rest = self._intercept, weight - self._mean_weight

        def solve(right: Floats) -> Floats:
            by_coef, by_bias = right[:-1], intercept * right[-1:]
            rows = WeightedRows(means, by_bias / weight, rest), outliers
            centred = by_coef - means.T * by_bias
            return np.vstack(
                add_outliers(centred, inverse, lengths, *rows, threads, intercept=intercept)
            )

        return solve

    def lengths(self, alpha: float) -> Floats:
        """Return the numbers that scale the system to about a unit diagonal."""
        return lengths_of(self._magnitudes(alpha))

    def _magnitudes(self, alpha: float) -> Floats:
        """Return the diagonal before centring, which sets the size of the rounding errors."""
        return self._squares + alpha * inverses.diagonal_of(self._penalty)

    def _matrix(self, alpha: float = 0) -> Floats:
        """Return a new lower triangle of the system."""
        sums, means = self._statistics.sums, self.mean.features[0]
        matrix = sums[:-1, :-1].copy()
        left = np.column_stack([-sums[-1, :-1], self._mean_weight * means])
        linalg.add_product(matrix, left, np.vstack([self._shift, means]), self._threads, lower=True)
        if self._penalty.ndim == 1:
            np.fill_diagonal(matrix, matrix.diagonal() + alpha * self._penalty)
        else:
            for rows, part in batches(self._penalty, 64 * len(matrix)):
                matrix[rows] += alpha * part
        return matrix

    def _factor(self, alpha: float) -> Operator:
        factor = Cholesky(len(self._shift), self._threads)
        return factor.extend(self._matrix(alpha), self._magnitudes(alpha)).solve

    def _spectral(self, alphas: Floats, memory: float | None = None) -> Iterator[Operator | None]:
        # Reading the budget takes longer than a small solve, and one alpha does not need it.
        memory = (memory or memory_budget(None)) if len(alphas) > 1 else 0
        return inverses.spectral_inverses(
            self._matrix, alphas, self._penalty, memory, self._threads
        )

    def _model(self, alpha: float, inverse: Operator, columns: Indices | slice) -> LinearModel:
        cross, mean = self._statistics.cross[:, columns], self.mean.of_targets(columns)
        right = cross[:-1] - np.outer(self._shift, cross[-1])
        if self._mean_weight:
            right += np.outer(self._mean_weight * mean.features, mean.targets)
        mean = mean._replace(weights=mean.weights - self._mean_weight)
        outliers, lengths = self._statistics.outlier_rows().of_targets(columns), self.lengths(alpha)
        return add_outliers(
            right, inverse, lengths, mean, outliers, self._threads, intercept=self._intercept
        )
