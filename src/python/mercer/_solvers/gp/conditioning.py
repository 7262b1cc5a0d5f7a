"""Conditioning on all rows through landmarks, and on the nearest rows for what those leave.

The function is f(x) = F(x)·β + r(x), where F comes from the landmarks and β is standard normal.
The residual r has the covariance R = K − F·Fᵀ, which links mostly nearby rows. So Vecchia's
approximation suits it, as in Gyger, Furrer and Sigrist (2025).

With D the noise and BᵀB ≈ (R + D)⁻¹, the precision of β is P·Pᵀ = I + (B·F)ᵀ·B·F. A new row's
residual is predicted from its neighbours N, with weights w and a variance d. Then

    mean = w·y[N] + g·β,   variance = d + ‖P⁻¹·g‖²,   where g = F(x) − w·F[N].
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._engine.inverse_factor import InverseFactor, Neighbourhood
from mercer._solvers.gp.evidence import LOG_TAU
from mercer._solvers.gp.posterior import Context
from mercer._solvers.linalg import nystroem
from mercer._solvers.linalg.cholesky import clear_upper, factorise, mirror_lower
from mercer._solvers.linalg.neighbourhoods import find_neighbourhoods, nearest_rows
from mercer._support.arrays import Floats, Indices, Rows, Values, is_sparse, join_rows, take_rows
from mercer._support.progress import Progress, ignore_progress, part_of

# A kernel that is too narrow for the larger rank gets the smaller one.
_RANK, _NARROW_RANK = 1000, 64

# F is float32, which is twice as fast, if the noise and the usual residual are this share of
# k(x, x). Its rounding errors are then far below the variances.
_SINGLE_SHARE, _PROBED_ROWS = 1e-3, 256

# B has blocks of up to this many rows, with as many neighbours.
_BLOCK_ROWS = 200

# F is never held whole. The rows of it that a batch needs take up to this many bytes.
_BATCH_BYTES = 4e8
_BATCH_ROWS = 2048


class Local(NamedTuple):
    """Some new rows, each conditioned on its neighbours."""

    neighbours: Indices  # N
    weights: Floats  # w
    features: Floats  # g
    residual: Floats  # d
    smooth: Floats  # ‖P⁻¹·g‖²

    @property
    def variances(self) -> Floats:
        return self.residual + self.smooth

    def weighted(self, targets: Floats) -> Floats:
        """Return w·y[N], with a column for each target."""
        sums = [np.einsum("ij,ij->i", self.weights, y[self.neighbours]) for y in targets.T]
        return np.column_stack(sums)


class Fit(NamedTuple):
    beta: Floats  # the mean of β
    evidence: float
    misfit: float  # yᵀ(K + D)⁻¹y over the size of y


class Conditioning(NamedTuple):
    """The part of the approximation that does not depend on the targets."""

    landmarks: Indices
    root: Values  # the Cholesky factor of their matrix
    precision: Floats  # P
    diagonal: Floats  # each training row's k(x, x)
    noises: Floats  # the diagonal of D

    @classmethod
    def of(
        cls,
        gram: Gram,
        diagonal: Floats,
        noises: Floats,
        targets: Floats,
        budget: float,
        progress: Progress,
    ) -> tuple[Self, Fit]:
        """Return the conditioning and its fit to the targets, from one pass over the rows."""
        (count, outputs), threads = targets.shape, gram.threads
        rank = min(_RANK, int((budget / 160) ** 0.5), count // 4 + 1)
        if rank < nystroem.LEAST_COVERAGE * nystroem.effective_rank(gram, diagonal):
            rank = min(rank, _NARROW_RANK)
        landmarks = nystroem.find_landmarks(gram, diagonal, noises, rank)
        root, rank = _root(gram, landmarks, diagonal, noises), len(landmarks)
        blocks = find_neighbourhoods(
            gram, diagonal, _BLOCK_ROWS, _BLOCK_ROWS, part_of(progress, 0, 0.2)
        )
        P, right, done = np.eye(rank), np.zeros((rank, outputs)), 0
        misfit, spread = 0.0, count * LOG_TAU
        # A run holds F and B·F, and B itself.
        for rows, run in _runs(blocks, _room(budget) / (2 * rank + outputs + _BLOCK_ROWS)):
            F = nystroem.whitened(gram.subset(rows, landmarks), root)
            B = InverseFactor(gram.subset(rows, rows), F, noises[rows], run, ignore_progress)
            own = np.concatenate([block.rows for block in run])
            F = B.matmul(F)
            G, white = F[own].astype(np.float64, copy=False), B.matmul(targets[rows])[own]
            linalg.add_product(P, G.T, G, threads, lower=True)
            linalg.add_product(right, G.T, white, threads)
            misfit += np.einsum("ij,ij->", white, white)
            spread -= 2 * np.log(B.diagonal(), dtype=np.float64).sum()
            progress(0.2 + 0.8 * (done := done + len(own)) / count)
        beta = linalg.solve_cholesky(factorise(P, 0, threads), right, threads)
        misfit = max(misfit - float(np.einsum("ij,ij->", right, beta)), 0)
        spread += 2 * np.log(P.diagonal()).sum()
        fit = Fit(beta, -float(misfit + outputs * spread) / 2, misfit / targets.size)
        return cls(landmarks, root, clear_upper(P), diagonal, noises), fit

    def amplified(self, factor: float) -> Self:
        root, diagonal, noises = self.root * math.sqrt(factor), self.diagonal, self.noises
        return self._replace(root=root, diagonal=diagonal * factor, noises=noises * factor)

    def without_landmarks(self) -> Self:
        """Return the conditioning on the neighbours alone."""
        empty = np.empty((0, 0))
        return self._replace(landmarks=self.landmarks[:0], root=empty, precision=empty)

    def local(
        self, context: Context, X: Rows, counts: list[int], selves: Indices | None = None
    ) -> Iterator[tuple[slice, list[Local]]]:
        """Yield batches of X, conditioned on each of these numbers of neighbours.

        If X holds the training rows at `selves`, a row is not its own neighbour.
        """
        counts = [min(count, len(self.noises) - (selves is not None)) for count in counts]
        most, rank, room = max(counts), len(self.landmarks), _room(context.budget)
        step = min(room / (4 * len(counts) * (most + rank + 1)), _BATCH_ROWS)
        # A neighbour takes its row of F, and two copies of its own row.
        each = rank + 2 * _numbers_per_row(context.centres)
        if len(self.noises) * each > room:
            step = min(step, room / ((most + 1) * each + 1))
        for first in range(0, X.shape[0], int(step) + 1):
            span = slice(first, first + int(step) + 1)
            batch = take_rows(X, span)
            near = self._nearest(context, batch, most, None if selves is None else selves[span])
            yield span, self._condition(context, batch, near, counts)

    def covariance(self, context: Context, X: Rows, local: Local) -> Floats:
        """Return the covariance of the errors of the rows' means, whose diagonal is `variances`.

        With C = [−w, I], it is C·(K + D)·Cᵀ − g·gᵀ + g·(P·Pᵀ)⁻¹·gᵀ.
        """
        (size, count), threads = local.neighbours.shape, context.threads
        used, places = np.unique(local.neighbours, return_inverse=True)
        gram = context.kernel._gram(join_rows(take_rows(context.centres, used), X), threads)
        columns = np.column_stack([places.reshape(size, count), len(used) + np.arange(size)])
        entries = np.column_stack([-local.weights, np.ones(size)])
        C, total = _sparse_rows(entries, columns, gram.shape[0]), np.empty((size, size))
        noises = np.append(self.noises[used], np.zeros(size))
        step = int(_room(context.budget) / (4 * len(noises))) + 1
        for first in range(0, size, step):
            some = slice(first, first + step)
            order = np.arange(len(columns[some]))
            image = gram.subset(columns[some].ravel(), None).weighted_sums(
                entries[some].reshape(-1, 1),
                (order + 1) * (count + 1),
                order[:, None],
                len(order),
                0,
            )
            image[columns[some], order[:, None]] += entries[some] * noises[columns[some]]
            total[:, some] = C @ image
        V = linalg.solve_lower(self.precision, local.features.T.copy(), threads)
        linalg.add_product(total, local.features, local.features.T, threads, -1, lower=True)
        linalg.add_product(total, V.T, V, threads, lower=True)
        return mirror_lower(total)

    def _nearest(self, context: Context, X: Rows, count: int, selves: Indices | None) -> Indices:
        if not count:
            return np.empty((X.shape[0], 0), np.int64)
        gram = context.against()(X, context.threads)
        near = nearest_rows(gram, self.diagonal, count + (selves is not None))
        if selves is None:
            return near
        others_first = np.argsort(near == selves[:, None], axis=1, kind="stable")
        return np.take_along_axis(near, others_first[:, :count], axis=1)

    def _condition(
        self, context: Context, X: Rows, near: Indices, counts: list[int]
    ) -> list[Local]:
        size, kernel, threads = len(near), context.kernel, context.threads
        used, places = np.unique(near, return_inverse=True)
        joined = join_rows(take_rows(context.centres, used), X)
        gram, F = kernel._gram(joined, threads), np.empty((len(used) + size, 0), self.root.dtype)
        if len(self.landmarks):
            against = kernel._against(take_rows(context.centres, self.landmarks), None)
            F = nystroem.whitened(against(joined, threads).T, self.root)
        # The new rows get some noise too, which keeps the factors clear of rounding errors. It is
        # subtracted again, so it must not dwarf k(x, x).
        padding = min(self.noises.min(), self.diagonal.max() or np.inf)
        own = len(used) + np.arange(size)[:, None]
        ridge, results = np.append(self.noises[used], np.full(size, padding)), []
        for count in counts:
            columns = places.reshape(near.shape)[:, :count]
            blocks = list(map(Neighbourhood, columns, own))
            B = InverseFactor(gram, F, ridge, blocks, ignore_progress).entries.reshape(size, -1)
            weights, last = -B[:, :-1] / B[:, -1:], B[:, -1].astype(np.float64)
            features = F[len(used) :] - _sparse_rows(weights, columns, len(F)) @ F
            weights, features = weights.astype(np.float64), features.astype(np.float64)
            residual = np.maximum(last**-2 - padding, 0)
            V = linalg.solve_lower(self.precision, features.T.copy(), threads)
            smooth = np.einsum("ij,ij->j", V, V)
            results.append(Local(near[:, :count], weights, features, residual, smooth))
        return results


def _root(gram: Gram, landmarks: Indices, diagonal: Floats, noises: Floats) -> Values:
    """Return the landmarks' factor, in the precision that F will have."""
    root = nystroem.landmark_root(gram, landmarks, np.dtype(np.float64))
    rows = np.arange(0, len(noises), len(noises) // _PROBED_ROWS + 1)
    F = nystroem.whitened(gram.subset(rows, landmarks), root)
    is_rough = np.einsum("ij,ij->i", F, F) < (1 - _SINGLE_SHARE) * diagonal[rows]
    is_noisy = (noises > _SINGLE_SHARE * diagonal) & (noises > 1e-20) & (noises < 1e20)
    if is_rough.mean() > 0.5 and is_noisy.all():
        return nystroem.landmark_root(gram, landmarks, np.dtype(np.float32))
    return root


def _room(budget: float) -> float:
    """Return how many numbers a batch may hold."""
    return min(budget / 2, _BATCH_BYTES) / 8


def _numbers_per_row(X: Rows) -> float:
    return float(2 * X.nnz / X.shape[0] if is_sparse(X) else math.prod(X.shape[1:]))


def _sparse_rows(entries: Values, columns: Indices, width: int) -> sparse.csr_array:
    starts = np.arange(len(entries) + 1) * entries.shape[1]
    return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (len(entries), width))


def _runs(
    blocks: list[Neighbourhood], most: float
) -> Iterator[tuple[Indices, list[Neighbourhood]]]:
    """Yield runs of blocks that read up to `most` rows. Each numbers those rows from 0."""
    step = max(int(most / (2 * _BLOCK_ROWS)), 1)
    for first in range(0, len(blocks), step):
        run = blocks[first : first + step]
        rows = np.unique(np.concatenate([part for block in run for part in block]))
        yield rows, [Neighbourhood(*(np.searchsorted(rows, part) for part in each)) for each in run]
