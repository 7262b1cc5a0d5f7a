"""The largest eigenpairs of a centred kernel matrix.

With S the diagonal matrix of the roots of the rows' weights, that matrix is P·S·K·S·P, where the
projection P removes the direction of S·1. Its eigenvalues may span more than float64 resolves at
once. They are then found by deflation: in stages, with P also removing the earlier eigenvectors.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from mercer._engine.gram import Gram
from mercer._engine.linalg import add_product, eigh, largest_eigh, matmul, qr, solve_lower, times
from mercer._engine.scales import outlying_rows
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.linalg.lanczos import block_lanczos, block_width
from mercer._solvers.linalg.pivoted import randomly_pivoted_cholesky
from mercer._solvers.pca.factors import EPSILON, RESOLVED, SVD, complete_cholesky, graded_svd
from mercer._solvers.pca.settings import Settings, factor_bytes
from mercer._support.arrays import Floats, Rows, as_dense
from mercer._support.memory import require_memory
from mercer._support.progress import Progress
from mercer._support.warnings import warn

_MAX_FACTOR_RANK = 4096
_OFFSET_SAMPLE_ROWS = 64
_NOISE_SAMPLE_ROWS = 256
# When all components are asked for, they end at this share of the largest, as in scikit-learn.
_NEGLIGIBLE = 1e-12


class Components(NamedTuple):
    """Eigenvalues, largest first, and their eigenvectors as columns.

    A new row x has the components k(x, rows)·coef + offsets. Those two usually follow from the
    eigenvectors. They are given only if the eigenvectors' rounding errors would spoil them.
    """

    values: Floats
    vectors: Floats
    coef: Floats | None = None
    offsets: Floats | None = None


class Eigenproblem:
    """The centred matrix of some weighted rows. `features` are a factor F with K = F·Fᵀ, if any."""

    def __init__(
        self, gram: Gram, features: Rows | None, weights: Floats, settings: Settings
    ) -> None:
        self._gram, self._features, self._settings = gram, features, settings
        self._threads, self._weights = gram.threads, weights
        self._roots, self._shares = np.sqrt(weights)[:, None], weights / weights.sum()
        self._removed = np.sqrt(self._shares)[:, None]  # the directions that P removes
        self._diagonal = gram.diagonal()
        self._magnitude = float((weights * np.abs(self._diagonal)).sum())
        self.means = gram.matmul(self._shares[:, None])[:, 0]
        self.trace = float((weights * (self._diagonal - self.means)).sum())
        self.n_iter = 1

    def solve(self, progress: Progress) -> Components:
        """Return up to `count` components, without any whose eigenvalue is only rounding error."""
        settings, sizes, weight = self._settings, np.abs(self._diagonal), self._weights.sum()
        if settings.method == "factor":
            svd, _ = self._centred_svd(np.array(as_dense(self._features), np.float64))
            return Components(svd.squares, svd.left)
        if settings.method == "dense":
            values, vectors = self._dense(settings.count)
        else:
            noise = EPSILON * self._magnitude, 0
            values, vectors = self._lanczos(settings.count, noise, progress)
        rounding = 4 * settings.matrix_roundoff
        if values[-1] < -max(1e-5 * values[0], rounding * weight * sizes.max()):
            raise ValueError(
                f"The kernel is not positive definite on these rows: an eigenvalue is "
                f"{values[-1]:.3g}. Ask for fewer n_components."
            )
        if self._features is not None:
            floor = (4 * settings.data_roundoff) ** 2 * weight * np.median(sizes)
            return self._deflate(values, vectors, floor, progress)
        # The rounding errors of a few huge rows can hide the components of all the others.
        if values[-1] < RESOLVED * values[0] and (is_outlier := outlying_rows(sizes)).any():
            if (exact := self._by_cholesky()) is not None:
                return exact
            floor = rounding * (self._weights * sizes)[~is_outlier].sum()
            return self._with_offsets(self._deflate(values, vectors, floor, progress), ~is_outlier)
        share = _NEGLIGIBLE if settings.count == len(sizes) else 32 * EPSILON
        end = np.count_nonzero(values > max(share * values[0], rounding * self._magnitude))
        return Components(values[:end], vectors[:, :end])

    def _centred_svd(self, factor: Floats) -> tuple[SVD, Floats]:
        """Centre and weight the factor in place. Return its SVD, and the mean row that it had."""
        # Each column's error comes from the arithmetic, and from the rounding of the data.
        usual = np.median(np.abs(factor[:: len(factor) // _NOISE_SAMPLE_ROWS + 1]), axis=0)
        noise = 64 * EPSILON * np.sqrt(np.einsum("ij,ij->j", factor, factor))
        noise += 4 * self._settings.data_roundoff * np.sqrt(len(factor)) * usual
        noise *= math.sqrt(self._weights.mean())
        mean = matmul(self._shares, factor, self._threads)
        factor -= mean
        factor *= self._roots
        used, count = factor.any(axis=0), min(self._settings.count, len(factor) - 1)
        factor = factor if used.all() else factor[:, used]
        svd = graded_svd(factor, count, noise[used], self._threads)
        right = np.zeros((len(mean), len(svd.squares)))
        right[used] = svd.right
        return svd._replace(right=right), mean

    def _by_cholesky(self) -> Components | None:
        """Return the components of a complete Cholesky factor, or None if there is no small one."""
        settings, size, rank = self._settings, len(self.means), _MAX_FACTOR_RANK
        while rank and factor_bytes(size, min(rank, size), settings.count) > settings.memory:
            rank = 3 * rank // 4
        found = complete_cholesky(self._gram, min(rank, size), settings.matrix_roundoff)
        if found is None:
            return None
        factor, pivots = found
        corner = np.tril(factor[pivots])
        svd, mean = self._centred_svd(factor)
        coef = np.zeros(svd.left.shape)
        coef[pivots] = solve_lower(corner, svd.right.copy(), self._threads, transposed=True)
        return Components(svd.squares, svd.left, coef, -matmul(mean, svd.right, 1))

    def _with_offsets(self, found: Components, is_ordinary: NDArray[np.bool_]) -> Components:
        """Add offsets that are fitted to ordinary rows, because the outliers dominate the mean."""
        rows = np.flatnonzero(is_ordinary)
        rows, lengths = rows[:: len(rows) // _OFFSET_SAMPLE_ROWS + 1], np.sqrt(found.values)
        coef = found.vectors * self._roots / lengths
        values = self._gram.subset(rows, None).matmul(coef)
        offsets = np.median(found.vectors[rows] / self._roots[rows] * lengths - values, axis=0)
        return found._replace(coef=coef, offsets=offsets)

    def _deflate(
        self, values: Floats, vectors: Floats, floor: float, progress: Progress
    ) -> Components:
        """Keep the accurate eigenpairs, and compute the others again, down to `floor`."""
        count, found = self._settings.count, np.empty(0)
        # A product leaves this error in an eigenvalue's root, once the largest are removed.
        error = 64 * EPSILON * math.sqrt(self._magnitude)
        floor, is_dense = max(floor, error**2), self._settings.method == "dense"
        # A stored matrix is rounded before it is centred.
        least = max(RESOLVED * values[0], floor, is_dense * math.sqrt(EPSILON) * self._magnitude)
        if values[-1] > least:
            return Components(values, vectors)
        if is_dense and len(values) < len(vectors):  # later stages search among all the others
            what = "Resolving components that differ this much in size"
            needed, remedy = 8.0 * 6 * len(vectors) ** 2, 'Use eigen_solver="arpack".'
            require_memory(needed, self._settings.memory, what, remedy)
            values, vectors = self._dense(len(vectors))
        while True:
            end = np.count_nonzero(values[: count - len(found)] > least)
            found, new = np.append(found, values[:end]), vectors[:, :end]
            if not is_dense and end > 0 and len(found) < count:
                new = qr(self._multiply(new))[0]  # or its tolerance would leak into the next stage
            self._removed = np.hstack([self._removed, new])
            if len(found) == count or end == len(values):
                break
            if is_dense:
                rest = self._project(vectors[:, end:])
                reduced = matmul(rest.T, self._multiply(rest), self._threads)
                values, rotation = eigh(reduced, self._threads)
                values, vectors = values[::-1], matmul(rest, rotation[:, ::-1], self._threads)
            else:
                values, vectors = self._lanczos(count - len(found), (floor, error), progress)
            if not values[0] > (least := max(RESOLVED * values[0], floor)):
                break
        return Components(found, self._removed[:, 1:])

    def _project(self, V: Floats) -> Floats:
        """Return P·V."""
        V = np.array(V, order="C")
        # One pass leaves the rounding error of what it removed.
        for _ in range(min(self._removed.shape[1], 2)):
            overlaps = matmul(self._removed.T, V, self._threads)
            add_product(V, self._removed, overlaps, self._threads, scale=-1)
        return V

    def _multiply(self, V: Floats) -> Floats:
        """Return P·S·K·S·P·V."""
        V, F, threads = self._project(V), self._features, self._threads
        V *= self._roots
        if F is None:
            V = self._gram.matmul(V)
        else:
            step = max(int(self._settings.memory / 64 / F.shape[1]), 1)
            for first in range(0, V.shape[1], step):
                part = V[:, first : first + step]
                part[:] = times(F, times(F.T, part, threads), threads)
        V *= self._roots
        return self._project(V)

    def _dense(self, count: int) -> tuple[Floats, Floats]:
        K = self._gram.to_array()
        K -= self.means[:, None]
        K -= self.means - (self._shares * self.means).sum()
        K *= self._roots
        K *= self._roots.T
        return largest_eigh(K, count, self._threads)

    def _lanczos(
        self, count: int, noise: tuple[float, float], progress: Progress
    ) -> tuple[Floats, Floats]:
        settings, threads = self._settings, self._threads
        start = settings.random.normal(size=(len(self.means), block_width(count)))
        if self._removed.shape[1] == 1:
            with suppress(NotPositiveDefiniteError):
                self._improve_start(start)
        found = block_lanczos(
            self._multiply, start, count, noise, settings.tol, settings.max_iter, progress, threads
        )
        self.n_iter += found.n_iter
        if settings.must_converge and not found.converged:
            problem = f"The eigenvectors are not settled after {found.n_iter} products."
            warn(f"{problem} Raise max_iter or tol.", ConvergenceWarning)
        return found.values, found.vectors

    def _improve_start(self, start: Floats) -> None:
        """Add the components of a low-rank approximation, which saves the first few products."""
        (size, width), threads = start.shape, self._threads
        factor = randomly_pivoted_cholesky(
            self._gram, min(16 * width, size), self._weights, self._settings.random
        ).factor
        factor -= matmul(self._shares, factor, threads)
        factor *= self._roots
        rotation = eigh(matmul(factor.T, factor, threads), threads)[1][:, ::-1]
        best = matmul(factor, rotation[:, :width], threads)
        # A little of the random start stays, in case the approximation has missed a direction.
        start[:, : best.shape[1]] *= 1e-4 * np.sqrt(np.mean(best**2, axis=0)) + 1e-100
        start[:, : best.shape[1]] += best
