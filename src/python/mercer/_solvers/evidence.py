"""A Gaussian process's log marginal likelihood, its gradient, and its posterior.

Each gradient is Σ W ⊙ ∂K/∂θ for one matrix W, summed tile by tile, so no derivative is stored.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import blas, eigh, lapack

from mercer._arrays import Floats, Indices, Rows, batches, take_rows
from mercer._native import core
from mercer._solvers.cholesky import NotPositiveDefiniteError
from mercer._solvers.pivoted import greedy_cholesky
from mercer._threads import safe_blas
from mercer.kernels import Kernel

_LOG_TAU = math.log(math.tau)

# An inducing row that the others explain to this share of its variance is left out.
_DEPENDENT = 1e-12


class Posterior(NamedTuple):
    """The mean is k·coef and the variance k(x, x) − ‖root·k‖², for the k(centres, x) of `rows`."""

    rows: Indices
    coef: Floats
    root: Floats
    evidence: float


class Exact(NamedTuple):
    X: Rows
    targets: Floats
    threads: int

    def evidence(
        self, kernel: Kernel, noise: float, derivatives: Sequence[Kernel]
    ) -> tuple[float, Floats]:
        """With its slope along each derivative, and last along the logarithm of the noise."""
        factor, coef, value = self._factorise(kernel, noise)
        # The upper triangle of W = coef·coefᵀ − K⁻¹ for each target, with its diagonal halved.
        with safe_blas(len(coef)):
            W = lapack.dpotri(factor, overwrite_c=1)[0]
            W = blas.dsyrk(1, coef, -coef.shape[1], W, overwrite_c=1)
        np.fill_diagonal(W, W.diagonal() / 2)
        slopes = [
            core.inner(each._source().square(self.X), W.T, lower_only=True, threads=self.threads)
            for each in derivatives
        ]
        return value, np.array([*slopes, noise * W.trace()])

    def posterior(self, kernel: Kernel, noise: float) -> Posterior:
        factor, coef, value = self._factorise(kernel, noise)
        root = lapack.dtrtri(factor, overwrite_c=1)[0].T
        for row in range(len(root)):
            root[row, row + 1 :] = 0
        return Posterior(np.arange(len(coef)), coef, root, value)

    def _factorise(self, kernel: Kernel, noise: float) -> tuple[Floats, Floats, float]:
        K = core.to_array(
            kernel._source().square(self.X), lower_only=True, single=False, threads=self.threads
        )
        np.fill_diagonal(K, K.diagonal() + noise)
        with safe_blas(len(K)):
            factor, failed = lapack.dpotrf(K.T, overwrite_a=1, clean=0)
        if failed:
            raise NotPositiveDefiniteError
        coef = lapack.dpotrs(factor, self.targets)[0]
        spread = 2 * np.log(factor.diagonal()).sum() + len(K) * _LOG_TAU
        return factor, coef, -float((coef * self.targets).sum() + coef.shape[1] * spread) / 2


class _Whitened(NamedTuple):
    """With K = L·Lᵀ among the kept inducing rows, V = L⁻¹·k(those, all) and A = noise + VVᵀ."""

    rows: Indices
    inverse: Floats  # L⁻¹
    values: Floats  # the eigenvalues of VVᵀ
    vectors: Floats
    weights: Floats  # A⁻¹·V·y
    unexplained: float  # the trace of K − VᵀV
    bound: float


class Sparse(NamedTuple):
    """The variational bound of Titsias (2009), on inducing rows."""

    X: Rows
    targets: Floats
    inducing: Indices
    threads: int

    def evidence(
        self, kernel: Kernel, noise: float, derivatives: Sequence[Kernel]
    ) -> tuple[float, Floats]:
        rows, inverse, values, vectors, weights, unexplained, bound = self._whiten(kernel, noise)
        (count, outputs), threads = self.targets.shape, self.threads
        centres, back = take_rows(self.X, rows), inverse.T @ vectors
        coef, gains = inverse.T @ weights, outputs * values / (noise * (noise + values))
        mix = np.asfortranarray((back * gains) @ vectors.T)
        sources = [each._source() for each in derivatives]
        against = [source.against(centres, rows) for source in sources]

        among = -(coef @ coef.T + (back * (gains * values)) @ back.T) / 2
        slopes = np.array([core.inner(each(centres), among, threads=threads) for each in against])
        traces = [
            core.diagonal(source.square(self.X), single=False, threads=threads).sum()
            for source in sources
        ]
        slopes -= outputs / (2 * noise) * np.array(traces)
        squares = 0.0
        for span, batch, V in self._blocks(kernel, rows, inverse):
            residuals = (self.targets[span] - blas.dgemm(1, V, weights, trans_a=1)) / noise
            squares += np.square(residuals).sum()
            W = blas.dgemm(1, coef, residuals, 1, blas.dgemm(1, mix, V), trans_b=1, overwrite_c=1)
            slopes += [
                core.inner(each(batch).transposed(), W.T, threads=threads) for each in against
            ]
        freedom = count - (values / (noise + values)).sum()
        return bound, np.append(
            slopes, (noise * squares + outputs * (unexplained / noise - freedom)) / 2
        )

    def posterior(self, kernel: Kernel, noise: float) -> Posterior:
        rows, inverse, values, vectors, weights, _, bound = self._whiten(kernel, noise)
        root = (vectors * np.sqrt(values / (noise + values))).T @ inverse
        return Posterior(rows, inverse.T @ weights, root, bound)

    def _blocks(
        self, kernel: Kernel, rows: Indices, inverse: Floats
    ) -> Iterator[tuple[slice, Rows, Floats]]:
        against = kernel._source().against(take_rows(self.X, rows), rows)
        for span, batch in batches(self.X, len(rows)):
            block = core.to_array(against(batch).transposed(), single=False, threads=self.threads)
            yield span, batch, blas.dtrmm(1, inverse, block.T, lower=1, overwrite_b=1)

    def _whiten(self, kernel: Kernel, noise: float) -> _Whitened:
        (count, outputs), gram = self.targets.shape, kernel._source().square(self.X)
        diagonal = core.diagonal(gram, single=False, threads=self.threads)
        K = core.to_array(
            gram.subset(self.inducing, self.inducing), single=False, threads=self.threads
        )
        factor, order = greedy_cholesky(K.T, _DEPENDENT * np.abs(K.diagonal()).max())
        if (rank := factor.shape[1]) == 0:
            raise NotPositiveDefiniteError
        rows, inverse = self.inducing[order[:rank]], lapack.dtrtri(factor[:rank], lower=1)[0]
        sums, right = np.zeros((rank, rank), order="F"), np.zeros((rank, outputs))
        for span, _, V in self._blocks(kernel, rows, inverse):
            with safe_blas(rank):
                sums = blas.dsyrk(1, V, 1, sums, overwrite_c=1)
            right += blas.dgemm(1, V, self.targets[span])
        unexplained = float(diagonal.sum() - sums.trace())
        if unexplained < -1e-3 * diagonal.sum():
            raise NotPositiveDefiniteError
        values, vectors = eigh(sums, lower=False, driver="evd")
        values, unexplained = np.maximum(values, 0), max(unexplained, 0)
        weights = vectors @ (vectors.T @ right / (noise + values)[:, None])
        misfit = (np.square(self.targets).sum() - (right * weights).sum()) / noise
        spread = count * (_LOG_TAU + math.log(noise)) + np.log1p(values / noise).sum()
        bound = -float(misfit + outputs * (spread + unexplained / noise)) / 2
        return _Whitened(rows, inverse, values, vectors, weights, unexplained, bound)


Process: TypeAlias = Exact | Sparse
