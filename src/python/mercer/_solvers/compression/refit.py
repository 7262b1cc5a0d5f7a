"""The weights of given centres, by ridge regression on the examples."""

from contextlib import suppress

import numpy as np

from mercer._engine import linalg
from mercer._solvers.compression.problem import Centres, Examples, Fit, squared_errors
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError, factorise
from mercer._solvers.regression.design_matrix import row_blocks
from mercer._support.arrays import Floats

# A ridge is a share of the mean variance of the centres' columns.
_RIDGES = (1.0, 1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12, 1e-14)
# A smaller ridge gives larger weights, so it must lower the error by this factor.
_WORTHWHILE = 0.95
_SHIFT_ROWS, _MAX_KEPT_ENTRIES = 128, 2**24


class LeastSquares:
    """The normal equations of some centres and an intercept. The weights must add up to 1."""

    def __init__(self, centres: Centres, examples: Examples, threads: int) -> None:
        X, values, weights = examples
        self._centres, self._threads = centres, threads
        self._mean_value = linalg.matmul(weights, values, threads)
        gram, roots = centres.gram(X, threads), np.sqrt(weights)[:, None]
        right = np.hstack([roots, (values - self._mean_value) * roots])
        rows, count = gram.shape
        self._examples = examples
        self._kept: list[Floats] = []
        shift = gram.subset(np.arange(min(rows, _SHIFT_ROWS)), None).to_array().mean(axis=0)
        self._matrix, sums = np.zeros((count, count)), np.zeros((count, right.shape[1]))
        for block in row_blocks(rows, count):
            A = gram.subset(np.arange(rows)[block], None).to_array()
            A -= shift  # It is near the mean, so little cancels below.
            A *= roots[block]
            linalg.add_product(self._matrix, A.T, A, threads, lower=True)
            linalg.add_product(sums, A.T, right[block], threads)
            if rows * count <= _MAX_KEPT_ENTRIES:
                self._kept.append(A)
        # The second term is above the rounding errors, even if the columns are constant.
        self.variance = float(np.mean(self._matrix.diagonal() + (1e-8 * shift) ** 2)) or 1.0
        linalg.add_product(self._matrix, sums[:, :1], sums[:, :1].T, threads, scale=-1, lower=True)
        self._shift, self._mean_column, self._right = shift, shift + sums[:, 0], sums[:, 1:]

    def solve(self, ridge: float) -> Fit:
        factor = factorise(self._matrix.copy(), ridge, self._threads)
        coef = linalg.solve_cholesky(factor, self._right, self._threads)
        intercept = self._mean_value - linalg.matmul(self._mean_column, coef, self._threads)
        return Fit(self._centres, coef, intercept)

    def residuals(self, fit: Fit) -> Floats:
        """Return a solution's errors on the examples, from the kept columns if they are few."""
        (X, values, weights), threads = self._examples, self._threads
        if not self._kept:
            return fit(X, threads) - values
        sums = np.vstack([linalg.matmul(A, fit.coef, threads) for A in self._kept])
        constant = fit.intercept + linalg.matmul(self._shift, fit.coef, threads)
        return np.asarray(sums / np.sqrt(weights)[:, None] + constant - values)

    def best(self, checks: Examples) -> tuple[Fit, float]:
        """Return the solution whose ridge suits these other examples, and that ridge."""
        ridges, fits = self.variance * np.array(_RIDGES), []
        with suppress(NotPositiveDefiniteError):
            for ridge in ridges:
                fits.append(self.solve(ridge))
        if not fits:
            raise ValueError("The kernel's values overflow on these rows. Scale the features.")
        errors, chosen = squared_errors(fits, checks, self._threads), 0
        # The error may stay level and then fall again, if the kernel has two scales.
        for at, error in enumerate(errors):
            if error < _WORTHWHILE * errors[chosen]:
                chosen = at
        return fits[chosen], float(ridges[chosen])
