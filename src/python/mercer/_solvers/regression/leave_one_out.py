"""Exact leave-one-out residuals of kernel ridge, for one α after another.

Scale each row by the root of its weight, and let H be the hat matrix, which takes the targets y to
the fitted values. With G any multiple of I − H, row i's residual is (Gy)ᵢ / Gᵢᵢ.
"""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._engine.linalg import add_product, matmul
from mercer._engine.scales import outlying_rows
from mercer._solvers.linalg.band import Band, reduce_to_band, sweep
from mercer._solvers.linalg.cholesky import inverse_diagonal
from mercer._support.arrays import Floats
from mercer._support.progress import Progress

# Both limits are shares of the trace. An α below `_LEAST_ALPHA` is lost in rounding. The reduction
# to a band is accurate for an α above `_SAFE_ALPHA`.
_LEAST_ALPHA = 1e-14
_SAFE_ALPHA = 1e-10
# Outlying rows matter once they multiply the trace by this.
_INFLATION = 10
# If 1 − leverage is below this, the subtraction has lost too many digits.
_LEAST_COMPLEMENT = 1e-3
# At most this many arrays of the targets' size are held at once, including the caller's.
_TARGET_COPIES = 8


def leave_one_out_bytes(rows: int, targets: int = 1, features: int | None = None) -> float:
    """Return the memory needed with the kernel matrix, or with this many explicit features."""
    matrices = 2 * rows**2 if features is None else 6 * (rows + 2 * min(rows, features)) * features
    return 8.0 * (matrices + _TARGET_COPIES * rows * targets)


def least_alpha(diagonal: ArrayLike, weights: Floats) -> float:
    """Return the α below which the kernel matrix's own rounding decides the fit."""
    sizes = weights * np.abs(diagonal)
    return _LEAST_ALPHA * float(sizes[~outlying_rows(sizes)].sum())


class LeaveOneOut(ABC):
    """The residuals of one data set at any α. The weights must be positive."""

    def __init__(self, targets: Floats, weights: Floats, threads: int, intercept: bool) -> None:
        self._roots, self._threads, self._intercept = np.sqrt(weights)[:, None], threads, intercept
        # The last column, after the targets, is that of the intercept.
        self._right = np.column_stack([targets, np.ones(len(targets))])
        self._right[:, :-1] -= intercept * np.median(targets, axis=0)
        self._right *= self._roots

    def residuals(self, alpha: float) -> Floats:
        """Return each target minus its leave-one-out prediction; NaN if the system is singular."""
        with np.errstate(all="ignore"):
            diagonal, solved = self._solve(alpha)
            solved /= diagonal[:, None] * self._roots
        return solved

    @abstractmethod
    def _solve(self, alpha: float) -> tuple[Floats, Floats]:
        """Return the diagonal of G, and Gy."""


class KernelLeaveOneOut(LeaveOneOut):
    """Leave-one-out on the kernel matrix.

    G is (K + αI)⁻¹. With an intercept, the system has one more row and column, and G is the top
    left block of its inverse.
    """

    def __init__(
        self, gram: Gram, targets: Floats, weights: Floats, progress: Progress, *, intercept: bool
    ) -> None:
        super().__init__(targets, weights, gram.threads, intercept)
        self._gram, self._progress = gram, progress
        self._band: Band | None = None
        diagonal = gram.diagonal()
        trace, floor = (weights * np.abs(diagonal)).sum(), least_alpha(diagonal, weights)
        # Reflections spread the rounding of a huge row over all rows. Cholesky's method does not.
        self._factorise_below = _SAFE_ALPHA * trace * (_LEAST_ALPHA * trace > _INFLATION * floor)

    def _matrix(self) -> Floats:
        matrix: Floats = np.asarray(self._gram.to_array().T, np.float64)
        matrix *= self._roots
        matrix *= self._roots.T
        return matrix

    def _solve(self, alpha: float) -> tuple[Floats, Floats]:
        found = self._by_factor(alpha) if alpha < self._factorise_below else None
        diagonal, solved = found or self._by_band(alpha)
        if self._intercept:
            totals = matmul(self._roots.T, solved, self._threads)
            share = solved[:, -1:] / totals[0, -1]
            diagonal -= (share * solved[:, -1:])[:, 0]
            add_product(solved[:, :-1], share, totals[:, :-1], self._threads, -1)
        return diagonal, solved[:, :-1]

    def _by_band(self, alpha: float) -> tuple[Floats, Floats]:
        if self._band is None:
            self._band = reduce_to_band(self._matrix(), self._threads, self._progress)
        return sweep(self._band, alpha, self._right, self._threads)

    def _by_factor(self, alpha: float) -> tuple[Floats, Floats] | None:
        factor = self._matrix()
        np.fill_diagonal(factor, factor.diagonal() + alpha)
        if not linalg.cholesky(factor, self._threads):
            return None
        solved = linalg.solve_cholesky(factor, self._right, self._threads)
        return inverse_diagonal(factor, self._threads), solved


class FeatureLeaveOneOut(LeaveOneOut):
    """Leave-one-out on a kernel's explicit features Φ = Q·R, in time linear in the rows.

    G is I − QQᵀ + (QN)(QN)ᵀ, where N is the top of an orthonormal basis for the complement of
    [R; √α·I]. Nothing is squared or subtracted, so the scales of the columns do not matter.
    """

    def __init__(
        self, features: Floats, targets: Floats, weights: Floats, threads: int, *, intercept: bool
    ) -> None:
        super().__init__(targets, weights, threads, intercept)
        features = features - intercept * np.median(features, axis=0)
        features *= self._roots
        # Reflections keep the digits of short rows and columns if the long ones come first.
        sizes = np.abs(features)
        rows, columns = np.argsort(-sizes.max(axis=1)), np.argsort(-sizes.max(axis=0))
        del sizes
        features = features[np.ix_(rows, columns)]
        if features.shape[1] > len(features):  # Only the span of the rows matters.
            features = linalg.qr(features.T)[1].T
        self._penalised = features.shape[1]
        if intercept:
            features = np.column_stack([features, self._roots[rows]])
        Q, self._R = linalg.qr(features)
        self._Q = Q = Q[np.argsort(rows)]

        self._along = matmul(Q.T, self._right[:, :-1], threads)
        self._across = self._right[:, :-1]
        add_product(self._across, Q, self._along, threads, -1)
        self._complements = 1 - np.einsum("ij,ij->i", Q, Q)  # 1 less each row's leverage
        if len(tight := np.flatnonzero(self._complements < _LEAST_COMPLEMENT)):
            projected = -matmul(Q, Q[tight].T, threads)
            projected[tight, np.arange(len(tight))] += 1
            add_product(projected, Q, matmul(Q.T, projected, threads), threads, -1)
            self._complements[tight] = np.einsum("ij,ij->j", projected, projected)
            self._across[tight] = matmul(projected.T, self._across, threads)

    def _solve(self, alpha: float) -> tuple[Floats, Floats]:
        R, threads = self._R, self._threads
        stacked = np.vstack([R, np.sqrt(alpha) * np.eye(self._penalised, R.shape[1])])
        order = np.argsort(-np.abs(stacked).max(axis=1))
        V, T, _ = linalg.householder(stacked[order])
        top, width = np.argsort(order)[: len(R)], R.shape[1]
        N = np.eye(len(stacked))[top, width:]
        add_product(N, matmul(V[top], T, threads), V[width:].T, threads, -1)
        QN, solved = matmul(self._Q, N, threads), self._across.copy()
        add_product(solved, QN, matmul(N.T, self._along, threads), threads)
        return self._complements + np.einsum("ij,ij->i", QN, QN), solved
