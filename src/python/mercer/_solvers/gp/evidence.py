"""A Gaussian process's log marginal likelihood, its gradient, and its posterior.

The gradient is that of Σ W ⊙ K for one fixed matrix W, which one backward sweep gives.
D is the diagonal matrix of the rows' noise, and T the number of targets.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._solvers.gp.factor import GrowingFactor
from mercer._solvers.gp.noise import RowNoise, least_jitter, own_noise, with_least_jitter
from mercer._solvers.gp.posterior import (
    Context,
    InducingPosterior,
    Observations,
    Posterior,
    Solution,
    small_batches,
)
from mercer._solvers.linalg.cholesky import (
    NotPositiveDefiniteError,
    clear_upper,
    factorise,
    mirror_lower,
)
from mercer._solvers.linalg.pivoted import PivotedCholesky
from mercer._support.arrays import Floats, Indices, Rows, take_rows
from mercer._support.memory import require_memory
from mercer._support.progress import Progress, ignore_progress
from mercer.kernels import Kernel

LOG_TAU = math.log(math.tau)

_INVERSE_COLUMNS = 256
_REFIT = "Raise it, or call fit on all the rows."


class _Factorised(NamedTuple):
    factor: Floats  # the Cholesky factor of K + D, in a lower triangle
    coef: Floats
    noises: RowNoise
    likelihood: float


class ExactProcess(NamedTuple):
    """The exact process, solved by a Cholesky factorisation of K + D."""

    X: Rows
    targets: Floats
    threads: int
    weights: Floats | float = 1.0
    least_share: float = 0  # a row's noise is at least this share of its k(x, x)
    known: Floats | float = 0.0  # noise beside the one that is learnt

    @classmethod
    def of(cls, data: Observations, threads: int) -> "ExactProcess":
        return cls(data.X, data.targets, threads, data.weights, known=data.known)

    def likelihood(self, kernel: Kernel, noise: float) -> float:
        return self._factorise(kernel, noise).likelihood

    def evidence(self, kernel: Kernel, noise: float) -> tuple[float, Floats]:
        W, coef, noises, value = self._factorise(kernel, noise)
        outputs, threads = coef.shape[1], self.threads
        # W becomes the lower triangle of (K + D)⁻¹ − coef·coefᵀ / T, with its diagonal halved.
        linalg.invert_cholesky(W, threads)
        linalg.add_product(W, coef, coef.T, threads, scale=-1 / outputs, lower=True)
        np.fill_diagonal(W, W.diagonal() / 2)
        slopes = noises.slopes(W.diagonal(), kernel, self.X, self.weights, threads)
        slopes[:-1] += kernel._backward(self.X, None, W, threads, lower_only=True).theta
        return value, -outputs * slopes

    def solve(self, kernel: Kernel, noise: float) -> Solution:
        L, coef, noises, value = self._factorise(kernel, noise)
        factor = GrowingFactor.of(clear_upper(L))
        posterior = ExactPosterior(coef, factor, noises.variances, noises.jitter)
        misfit = float(np.einsum("ij,ij->", coef, self.targets)) / coef.size
        solution = posterior.solution(value, noises.wanted)
        return solution._replace(misfit=misfit, likeliest_factor=misfit)

    def _factorise(self, kernel: Kernel, noise: float) -> _Factorised:
        count, gram = len(self.targets), kernel._gram(self.X, self.threads)
        given = np.full(count, noise) / self.weights
        own = (own_noise(kernel, self.X) + self.known) / self.weights

        def attempt(jitter: float) -> tuple[Floats, RowNoise]:
            K = gram.to_array(lower_only=True)
            noises = RowNoise.of(given, own, K.diagonal(), max(jitter, self.least_share))
            return factorise(K, noises.variances, self.threads), noises

        L, noises = with_least_jitter(count, attempt)
        whitened = linalg.solve_lower(L, self.targets.copy(), self.threads)
        coef, value = _coefficients(GrowingFactor.of(L), whitened, self.threads)
        return _Factorised(L, coef, noises, value)


def _coefficients(factor: GrowingFactor, whitened: Floats, threads: int) -> tuple[Floats, float]:
    """Return (K + D)⁻¹·y and the log likelihood. `whitened` is L⁻¹·y, and is overwritten."""
    (count, outputs), misfit = whitened.shape, np.einsum("ij,ij->", whitened, whitened)
    spread = 2 * np.log(factor.diagonal()).sum() + count * LOG_TAU
    return factor.solve(whitened, threads, transposed=True), -float(misfit + outputs * spread) / 2


@dataclass(eq=False)
class ExactPosterior(Posterior):
    """The exact posterior. With K + D = L·Lᵀ, V is L⁻¹·k(centres, X)."""

    solver = "cholesky"
    coef: Floats
    factor: GrowingFactor
    noises: Floats  # the diagonal of D
    jitter: float

    @property
    def workspace(self) -> int:
        return len(self.coef)

    def solution(self, evidence: float, wanted: Floats) -> Solution:
        """`wanted` is the noise that the rows would have without jitter."""
        shift = np.abs(self.coef).max(axis=1) * (self.noises - wanted)
        usual = float(np.median(shift)) if shift.any() else 0.0
        return Solution(self, np.arange(len(shift)), evidence, usual)

    def leave_one_out(self, context: Context, data: Observations) -> tuple[Floats, Floats, Floats]:
        # The diagonal of (K + D)⁻¹ holds the squared lengths of the columns of L⁻¹. Those are found
        # in blocks, each from the part of L that lies below and to the right of its first column.
        count, threads = len(self.coef), context.threads
        step = int(np.clip(context.budget / (16 * count), 16, _INVERSE_COLUMNS))
        precisions = np.empty(count)
        for first in range(0, count, step):
            columns = np.eye(count - first, min(step, count - first))
            self.factor.after(first).solve(columns, threads)
            precisions[first : first + step] = np.einsum("ij,ij->j", columns, columns)
        means = data.targets - self.coef / precisions[:, None]
        return means, 1 / precisions - self.noises, self.noises

    def process(self, data: Observations, threads: int, budget: float) -> ExactProcess:
        count = len(data.weights)
        require_memory(8.0 * count**2, budget, f"The exact process on {count:,} rows", _REFIT)
        return ExactProcess.of(data, threads)

    def amplified(self, factor: float) -> "ExactPosterior":
        for part in self.factor:
            part *= math.sqrt(factor)
        return ExactPosterior(self.coef / factor, self.factor, self.noises * factor, self.jitter)

    def extended(
        self, kernel: Kernel, noise: float, data: Observations, threads: int, budget: float
    ) -> Solution:
        """Add rows to the factor. It reads the old one twice, for all rows and targets."""
        process = self.process(data, threads, budget)
        count, old = len(data.weights), len(self.coef)
        X, new = take_rows(data.X, slice(old, count)), count - old
        cross = kernel._against(take_rows(data.X, slice(old)), None)(X, threads).to_array()
        both = self.factor.solve(np.hstack([cross, data.targets[:old]]), threads)
        below, whitened = both[:, :new].T, np.vstack([both[:, new:], data.targets[old:]])

        corner = kernel._gram(X, threads).to_array(lower_only=True)
        wanted = (noise + data.known) / data.weights + own_noise(kernel, data.X) / data.weights
        jitter = max(self.jitter, least_jitter(count))
        noises = np.maximum(wanted[old:], jitter * corner.diagonal())
        np.fill_diagonal(corner, corner.diagonal() + noises)
        linalg.add_product(corner, below, below.T, threads, scale=-1, lower=True)
        if not linalg.cholesky(corner, threads):  # the old rows may need more jitter too
            return process.solve(kernel, noise)

        linalg.add_product(whitened[old:], below, whitened[:old], threads, scale=-1)
        linalg.solve_lower(corner, whitened[old:], threads)
        factor = self.factor.with_rows(below, clear_upper(corner), budget)
        coef, value = _coefficients(factor, whitened, threads)
        posterior = ExactPosterior(coef, factor, np.append(self.noises, noises), jitter)
        return posterior.solution(value, wanted)

    def _whitened(self, context: Context, X: Rows) -> Floats:
        return self.factor.solve(context.cross(X), context.threads)


class _Whitened(NamedTuple):
    """With K = L·Lᵀ among the kept inducing rows, V = L⁻¹·k(those, all) and S = V·D⁻¹·Vᵀ."""

    rows: Indices
    factor: Floats  # L
    noises: RowNoise
    sums: Floats  # S
    precision: Floats  # the Cholesky factor of I + S
    mean: Floats  # (I + S)⁻¹·V·D⁻¹·y
    unexplained: Floats  # the diagonal of K − VᵀV
    bound: float


class SparseProcess(NamedTuple):
    """The process on inducing rows, solved with the variational bound of Titsias (2009)."""

    X: Rows
    targets: Floats
    inducing: Indices
    threads: int
    weights: Floats | float = 1.0
    budget: float = math.inf
    least_share: float = 0
    known: Floats | float = 0.0
    progress: Progress = ignore_progress

    def likelihood(self, kernel: Kernel, noise: float) -> float:
        return self._whiten(kernel, noise).bound

    def evidence(self, kernel: Kernel, noise: float) -> tuple[float, Floats]:
        rows, L, noises, S, precision, mean, unexplained, bound = self._whiten(kernel, noise)
        outputs, threads, D = self.targets.shape[1], self.threads, noises.variances

        def unwhitened(matrix: Floats) -> Floats:
            return linalg.solve_lower(L, matrix.copy(), threads, transposed=True)

        gain = linalg.solve_cholesky(precision, S, threads)  # I − (I + S)⁻¹
        coef, mix = unwhitened(mean), outputs * unwhitened(gain)
        among = unwhitened(linalg.matmul(mix, S, threads).T)
        linalg.add_product(among, coef, coef.T, threads)
        centres = take_rows(self.X, rows)
        slopes = kernel._backward(centres, centres, among, threads).theta / -2
        slopes -= outputs / 2 * kernel._self_backward(self.X, 1 / D, threads)

        # If every row has just its given noise, only the sum of the rows' leverages is needed. That
        # sum is the trace of `gain`.
        is_plain = bool((noises.given == D).all())
        by_row = outputs * (unexplained / D - 1 + is_plain * gain.trace() / len(D)) / D
        for span, batch, V in self._blocks(kernel, rows, L):
            residuals = (self.targets[span] - linalg.matmul(V.T, mean, threads)) / D[span, None]
            by_row[span] += np.einsum("ij,ij->i", residuals, residuals)
            V /= D[span]
            W = linalg.matmul(mix, V, threads)
            linalg.add_product(W, coef, residuals.T, threads)
            slopes += kernel._backward(centres, batch, W, threads).theta
            if not is_plain:
                linalg.solve_lower(precision, V, threads)
                by_row[span] += outputs * np.einsum("ij,ij->j", V, V)
        of_noise = noises.slopes(by_row / 2, kernel, self.X, self.weights, threads)
        return bound, np.append(slopes, 0) + of_noise

    def solve(self, kernel: Kernel, noise: float) -> Solution:
        rows, L, _, S, precision, mean, _, bound = self._whiten(kernel, noise)
        gain = linalg.solve_cholesky(precision, S, self.threads)
        values, vectors = linalg.eigh(gain, self.threads)
        root = (vectors * np.sqrt(np.clip(values, 0, 1))).T
        coef = linalg.solve_lower(L, mean, self.threads, transposed=True)
        return Solution(InducingPosterior(coef, L, root), rows, bound)

    def _blocks(
        self, kernel: Kernel, rows: Indices, factor: Floats
    ) -> Iterator[tuple[slice, Rows, Floats]]:
        against = kernel._against(take_rows(self.X, rows), rows)
        for span, batch in small_batches(self.X, len(rows) + self.targets.shape[1], self.budget):
            block = against(batch, self.threads).to_array()
            yield span, batch, linalg.solve_lower(factor, block, self.threads)

    def _independent(self, kernel: Kernel, jitter: float) -> tuple[Indices, Floats]:
        """Leave out each inducing row that the others explain to within its own rounding."""
        K = kernel._gram(self.X, self.threads, self.inducing).to_array()
        if not len((found := PivotedCholesky.of(K, jitter, self.threads)).kept):
            raise NotPositiveDefiniteError
        return self.inducing[found.kept], found.triangle()

    def _whiten(self, kernel: Kernel, noise: float) -> _Whitened:
        (count, outputs), threads = self.targets.shape, self.threads
        diagonal = kernel._self_values(self.X, threads)
        given = np.full(count, noise) / self.weights
        own = (own_noise(kernel, self.X) + self.known) / self.weights

        def attempt(jitter: float) -> _Whitened:
            rows, L = self._independent(kernel, jitter)
            noises = RowNoise.of(given, own, diagonal, max(jitter, self.least_share))
            S, right = np.zeros((len(rows), len(rows))), np.zeros((len(rows), outputs))
            D, unexplained = noises.variances, diagonal.copy()
            for span, _, V in self._blocks(kernel, rows, L):
                unexplained[span] -= np.einsum("ij,ij->j", V, V)
                if (unexplained[span] < -math.sqrt(jitter) * diagonal[span]).any():
                    raise NotPositiveDefiniteError
                deviations = np.sqrt(D[span])
                V /= deviations
                linalg.add_product(S, V, V.T, threads, lower=True)
                linalg.add_product(right, V, self.targets[span] / deviations[:, None], threads)
                self.progress(span.stop / count)
            precision = factorise(mirror_lower(S).copy(), 1, threads)
            mean = linalg.solve_cholesky(precision, right, threads)
            np.maximum(unexplained, 0, out=unexplained)
            misfit = np.einsum("ij,ij,i->", self.targets, self.targets, 1 / D)
            misfit -= np.einsum("ij,ij->", right, mean)
            spread = (LOG_TAU + np.log(D) + unexplained / D).sum()
            spread += 2 * np.log(precision.diagonal()).sum()
            bound = -float(max(misfit, 0) + outputs * spread) / 2
            return _Whitened(rows, L, noises, S, precision, mean, unexplained, bound)

        return with_least_jitter(len(self.inducing), attempt)
