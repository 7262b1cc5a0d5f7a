"""The largest eigenpairs of a centred kernel matrix.

With S the roots of the rows' weights, that matrix is P·S·K·S·P, where P removes the direction of
S·1. Its eigenvalues may span more than float64 resolves at once. They are then found in stages,
and P also removes the eigenvectors of the earlier stages.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer._engine.gram import Gram
from mercer._engine.linalg import add_product, eigh, largest_eigh, matmul, qr, solve_lower, times
from mercer._engine.scales import outlying_rows
from mercer._solvers.factors import (
    EPSILON,
    RESOLVED,
    Singular,
    column_noise,
    singular_triples,
    whole_factor,
)
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.linalg.eigen import block_width, krylov_bytes, largest_eigenpairs
from mercer._solvers.linalg.pivoted import randomly_pivoted_cholesky
from mercer._support.arrays import Floats, Rows, as_dense
from mercer._support.memory import require_memory
from mercer._support.progress import Progress

_MAX_FACTOR_RANK = 4096
_SAMPLE_ROWS = 64
# Where all components are asked for, they end at this share of the largest, as in scikit-learn.
_NEGLIGIBLE = 1e-12


def factor_bytes(size: int, rank: int, count: int) -> float:
    return 8.0 * (size * (3 * rank + 2 * count) + 7 * rank**2)


def solver_bytes(method: str, size: int, rank: int, count: int) -> float:
    if method == "factor":
        return factor_bytes(size, rank, count)
    return 8.0 * size * (size + count) if method == "dense" else krylov_bytes(size, count)


@dataclass(frozen=True, kw_only=True)
class ComponentSettings:
    method: str  # "factor" of the linear features, "dense" or "lanczos"
    count: int
    tol: float
    max_iter: int
    must_settle: bool  # whether to warn if `max_iter` products are too few
    random: np.random.RandomState
    roundoff: float  # of the data
    is_stored: bool  # whether the data is the matrix itself
    memory: float
    threads: int


class Components(NamedTuple):
    """A new row x has the components k(x, rows)·coef + offsets."""

    values: Floats
    vectors: Floats
    # Given only where the eigenvectors' rounding would spoil them.
    coef: Floats | None = None
    offsets: Floats | None = None


class CentredMatrix:
    def __init__(
        self, gram: Gram, features: Rows | None, weights: Floats, settings: ComponentSettings
    ) -> None:
        """`features` are those of a linear kernel."""
        self._gram, self._features, self._settings = gram, features, settings
        self._threads, self._weights = settings.threads, weights
        self._roots, self._shares = np.sqrt(weights)[:, None], weights / weights.sum()
        self._removed = np.sqrt(self._shares)[:, None]
        self.means = gram.matmul(self._shares[:, None])[:, 0]
        self._diagonal = gram.diagonal()
        self.trace = float((weights * (self._diagonal - self.means)).sum())
        self.n_iter = 1

    def components(self, progress: Progress) -> Components:
        """At most `count`. Those whose eigenvalue is only rounding are left out."""
        settings = self._settings
        if settings.method == "factor":
            found, _ = self._of_factor(np.array(as_dense(self._features), np.float64))
            return Components(found.squares, found.left)
        sizes = np.abs(self._diagonal)
        total = float((self._weights * sizes).sum())
        if settings.method == "dense":
            values, vectors = self._dense(settings.count)
        else:
            values, vectors = self._lanczos(progress, settings.count, EPSILON * total, 0)
        roundoff = settings.roundoff if settings.is_stored else EPSILON
        rounding = 4 * roundoff * self._weights.sum() * sizes.max()
        if (least := values[-1]) < -max(1e-5 * values[0], rounding):
            raise ValueError(
                f"The kernel is not positive definite on these rows: an eigenvalue is "
                f"{least:.3g}. Ask for fewer n_components."
            )
        if self._features is not None:
            floor = (4 * settings.roundoff) ** 2 * self._weights.sum() * np.median(sizes)
            return self._in_stages(values, vectors, floor, progress)
        floor = 4 * roundoff * total
        if least < RESOLVED * values[0] and (is_wild := outlying_rows(sizes)).any():
            if (exact := self._of_whole_factor(roundoff)) is not None:
                return exact
            floor = 4 * roundoff * (self._weights * sizes)[~is_wild].sum()
            return self._with_offsets(self._in_stages(values, vectors, floor, progress), ~is_wild)
        share = _NEGLIGIBLE if settings.count == len(sizes) else 32 * EPSILON
        end = np.count_nonzero(values > max(share * values[0], floor))
        return Components(values[:end], vectors[:, :end])

    def _of_factor(self, factor: Floats) -> tuple[Singular, Floats]:
        """It overwrites the factor, and also returns its mean row."""
        noise = column_noise(factor, self._settings.roundoff) * math.sqrt(self._weights.mean())
        mean = matmul(self._shares, factor, self._threads)
        factor -= mean
        factor *= self._roots
        used = np.flatnonzero(factor.any(axis=0))
        count = min(self._settings.count, len(factor) - 1)
        if len(used) == factor.shape[1]:
            return singular_triples(factor, count, noise, self._threads), mean
        found = singular_triples(factor[:, used], count, noise[used], self._threads)
        right = np.zeros((len(mean), len(found.squares)))
        right[used] = found.right
        return found._replace(right=right), mean

    def _of_whole_factor(self, roundoff: float) -> Components | None:
        size, count, most = len(self.means), self._settings.count, _MAX_FACTOR_RANK
        while most and factor_bytes(size, min(most, size), count) > self._settings.memory:
            most = 3 * most // 4
        whole = whole_factor(self._gram, self._diagonal, min(most, size), roundoff, self._threads)
        if whole is None:
            return None
        factor, pivots = whole
        corner = np.tril(factor[pivots])
        found, mean = self._of_factor(factor)
        coef = np.zeros(found.left.shape)
        coef[pivots] = solve_lower(corner, found.right.copy(), self._threads, transposed=True)
        return Components(found.squares, found.left, coef, -matmul(mean, found.right, 1))

    def _with_offsets(self, found: Components, is_usual: NDArray[np.bool_]) -> Components:
        """The rows' mean is mostly the outliers', so the offsets come from some usual rows."""
        rows = np.flatnonzero(is_usual)
        rows, lengths = rows[:: len(rows) // _SAMPLE_ROWS + 1], np.sqrt(found.values)
        coef = found.vectors * self._roots / lengths
        values = self._gram.subset(rows, None).matmul(coef)
        offsets = np.median(found.vectors[rows] / self._roots[rows] * lengths - values, axis=0)
        return found._replace(coef=coef, offsets=offsets)

    def _in_stages(
        self, values: Floats, vectors: Floats, floor: float, progress: Progress
    ) -> Components:
        """From the eigenpairs of the first stage."""
        count, found = self._settings.count, np.empty(0)
        # The error that a product leaves in an eigenvalue's root, once the largest are removed.
        total = float((self._weights * np.abs(self._diagonal)).sum())
        error = 64 * EPSILON * math.sqrt(total)
        floor, is_dense = max(floor, error**2), self._settings.method == "dense"
        # A stored matrix is rounded before it is centred.
        least = max(RESOLVED * values[0], floor, is_dense * math.sqrt(EPSILON) * total)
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
                new = qr(self._multiply(new))[0]  # its tolerance would leak into the next stage
            self._removed = np.hstack([self._removed, new])
            if len(found) == count or end == len(values):
                break
            if is_dense:
                rest = self._project(vectors[:, end:])
                reduced = matmul(rest.T, self._multiply(rest), self._threads)
                values, mixes = self._descending(reduced)
                vectors = matmul(rest, mixes, self._threads)
            else:
                values, vectors = self._lanczos(progress, count - len(found), floor, error)
            if not values[0] > (least := max(RESOLVED * values[0], floor)):
                break
        return Components(found, self._removed[:, 1:])

    def _project(self, V: Floats) -> Floats:
        V = np.array(V, order="C")
        for _ in range(min(self._removed.shape[1], 2)):  # once leaves the rounding of what it took
            overlaps = matmul(self._removed.T, V, self._threads)
            add_product(V, self._removed, overlaps, self._threads, scale=-1)
        return V

    def _multiply(self, V: Floats) -> Floats:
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

    def _descending(self, matrix: Floats) -> tuple[Floats, Floats]:
        values, vectors = eigh(matrix, self._threads)
        return values[::-1], vectors[:, ::-1]

    def _dense(self, count: int) -> tuple[Floats, Floats]:
        K = self._gram.to_array()
        K -= self.means[:, None]
        K -= self.means - (self._shares * self.means).sum()
        K *= self._roots
        K *= self._roots.T
        return largest_eigh(K, count, self._threads)

    def _lanczos(
        self, progress: Progress, count: int, rounding: float, error: float
    ) -> tuple[Floats, Floats]:
        def multiply(V: Floats) -> Floats:
            self.n_iter += 1
            return self._multiply(V)

        settings = self._settings
        start = settings.random.normal(size=(len(self.means), block_width(count)))
        if self._removed.shape[1] == 1:
            with suppress(NotPositiveDefiniteError):
                self._improve(start)
        return largest_eigenpairs(
            multiply,
            start,
            count,
            tol=settings.tol,
            rounding=rounding,
            error=error,
            max_iter=settings.max_iter,
            must_settle=settings.must_settle,
            progress=progress,
            threads=self._threads,
        )

    def _improve(self, start: Floats) -> None:
        """Adds the components of a low-rank approximation, which save the first few products."""
        (size, width), threads = start.shape, self._threads
        factor = randomly_pivoted_cholesky(
            self._gram, min(16 * width, size), self._weights, self._settings.random
        ).factor
        factor -= matmul(self._shares, factor, threads)
        factor *= self._roots
        mixes = self._descending(matmul(factor.T, factor, threads))[1][:, :width]
        best = matmul(factor, mixes, threads)
        # A little of every direction stays, in case the approximation has missed one.
        start[:, : best.shape[1]] *= 1e-4 * np.sqrt(np.mean(best**2, axis=0)) + 1e-100
        start[:, : best.shape[1]] += best
