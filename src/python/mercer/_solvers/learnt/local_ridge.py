"""Kernel ridge at any size: landmarks for the smooth part, and exact local models for the rest.

With F·Fᵀ the part of K that the landmarks explain, K is taken as exact within each block of nearby
rows, and as F·Fᵀ between blocks (Snelson and Ghahramani, 2007). The system is then

    (F·Fᵀ + D)·α = Y,  where D has a block K − F·Fᵀ + diag(noise) = L·Lᵀ for each block of rows.

With G = L⁻¹·F and S = I + Σ GᵀG, Woodbury's identity gives u = S⁻¹·Σ GᵀL⁻¹Y and α = D⁻¹·(Y − F·u).
A small table is one block with no landmarks, which is exact.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._engine.program import leaves_of
from mercer._engine.transforms import TransformedRows
from mercer._solvers.learnt.family import Learnt
from mercer._solvers.learnt.partition import Partition, partition
from mercer._solvers.learnt.problem import Problem
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError, factorise, inverse_diagonal
from mercer._support.arrays import Floats, Indices, Values, batches
from mercer._support.progress import Progress
from mercer.kernels import Kernel

# float32 is twice as fast. Its rounding errors are far below a noise of this share of k(x, x).
_LEAST_SINGLE_NOISE = 2e-4

# The blocks' factors are used twice. Beyond this many numbers, they are computed twice too.
_MAX_KEPT_ENTRIES = 120_000_000


class Size(NamedTuple):
    """A solve uses the first `rows` rows, and the first `landmarks` of those as landmarks."""

    rows: int
    block_rows: int
    landmarks: int

    @property
    def block(self) -> float:
        """The mean number of rows in a block."""
        return float(self.rows / 2 ** ((self.rows - 1) // self.block_rows).bit_length())

    @property
    def keeps_factors(self) -> bool:
        entries = self.rows * (self.block + self.landmarks)
        return self.rows <= self.block_rows or entries <= _MAX_KEPT_ENTRIES


class LocalRidge(NamedTuple):
    """A row in block b gets k(x, landmarks)·landmark_coef[b] + k(x, b's rows)·their coef."""

    kernel: Kernel
    partition: Partition
    rows: Indices  # the training rows, block after block
    counts: Indices  # of each block's rows
    coef: Values
    landmark_coef: Values


def coordinates(kernel: Kernel, X: Values, threads: int) -> Values:
    """Return the rows as the kernel's first term sees them, which is where blocks are compact."""
    leaf = next(each for each in leaves_of(kernel._steps()) if each.metric != "none")
    parts = (
        TransformedRows(part, threads).after(leaf.space.transforms) for _, part in batches(X, 1)
    )
    return np.vstack([part.astype(np.float32) for part in parts])


def solve_local(
    learnt: Learnt, problem: Problem, size: Size, checked: int, progress: Progress, threads: int
) -> tuple[LocalRidge, Floats]:
    """Return the model, and the leave-one-out predictions for the first `checked` rows."""
    problem = problem.take(slice(size.rows))
    tree, blocks = partition(coordinates(learnt.kernel, problem.X, threads), size.block_rows)
    # The checked rows come last in a block, so they need only the last corner of its inverse.
    blocks = [rows[::-1] for rows in blocks]

    def solve(single: bool) -> tuple[Floats, Floats, Floats]:
        system = _System(learnt, problem, size.landmarks, single, threads)
        return system.solve(blocks, checked, size.keeps_factors, progress)

    try:
        coef, landmark_coef, left_out = solve(learnt.noise >= _LEAST_SINGLE_NOISE)
    except NotPositiveDefiniteError:
        coef, landmark_coef, left_out = solve(False)
    rows, counts = np.concatenate(blocks), np.array([len(each) for each in blocks])
    return LocalRidge(learnt.kernel, tree, rows, counts, coef, landmark_coef), left_out


class _System:
    def __init__(
        self, learnt: Learnt, problem: Problem, landmarks: int, single: bool, threads: int
    ) -> None:
        self._learnt, self._problem, self._single, self._threads = learnt, problem, single, threads
        self._dtype: type[np.floating[Any]] = np.float32 if single else np.float64
        self._landmarks = problem.X[:landmarks]
        among = np.tril(self._kernel_matrix(self._landmarks))
        # A little noise on the landmarks keeps F accurate. What it takes from F·Fᵀ goes to D.
        self._root = factorise(among, learnt.noise / 4, threads)

    def solve(
        self, blocks: list[Indices], checked: int, keeps_factors: bool, progress: Progress
    ) -> tuple[Floats, Floats, Floats]:
        factors: Callable[[int], tuple[Values, Values, Values]]
        factors = functools.lru_cache(None if keeps_factors else 0)(
            lambda at: self._block_factors(blocks[at])
        )
        outputs, threads = len(self._problem.coding.mean), self._threads
        count, first_pass = len(self._landmarks), 0.8 if keeps_factors else 0.5
        S, right = np.zeros((count, count)), np.zeros((count, outputs))
        for at in range(len(blocks)):
            _, G, whitened = factors(at)
            part = np.zeros(S.shape, self._dtype)
            linalg.add_product(part, G.T, G, threads, lower=True)
            S += part
            right += linalg.matmul(G.T, whitened, threads)
            progress(first_pass * (at + 1) / len(blocks))
        u = linalg.solve_cholesky(factorise(S, 1, threads), right, threads)
        S_root = S.astype(self._dtype)

        coefs, landmark_coefs, left_out = [], [], self._problem.take(slice(checked)).targets()
        for at, rows in enumerate(blocks):
            L, G, whitened = factors(at)
            linalg.add_product(whitened, G, u, threads, -1)
            # The block's rows carry their own part of F·Fᵀ, so the landmarks must not repeat it.
            rest = u - linalg.matmul(G.T, whitened, threads)
            landmark_coefs.append(linalg.solve_lower(self._root, rest, threads, transposed=True))
            coefs.append(linalg.solve_lower(L, whitened, threads, transposed=True))
            if (first := np.count_nonzero(rows >= checked)) < len(rows):
                diagonal = self._inverse_diagonal(L[first:, first:], G[first:], S_root)
                left_out[rows[first:]] -= coefs[-1][first:] / diagonal[:, None]
            progress(first_pass + (1 - first_pass) * (at + 1) / len(blocks))
        return np.concatenate(coefs), np.array(landmark_coefs), left_out

    def _block_factors(self, rows: Indices) -> tuple[Values, Values, Values]:
        """Return L, G and L⁻¹·Y."""
        block, threads = self._problem.take(rows), self._threads
        D, F = self._kernel_matrix(block.X), np.empty((len(rows), 0), self._dtype)
        if len(self._landmarks):
            gram = self._learnt.kernel._between(self._landmarks, block.X, threads)
            values = gram.to_array(single=self._single).astype(self._dtype, copy=False)
            F = linalg.solve_lower(self._root, values, threads).T
            linalg.add_product(D, F, F.T, threads, -1, lower=True)
        # However heavy a row is, its noise must stay above the rounding errors.
        L = factorise(D, self._learnt.noise / np.minimum(block.weights, 100), threads)
        Y = block.targets().astype(self._dtype)
        return L, linalg.solve_lower(L, F, threads), linalg.solve_lower(L, Y, threads)

    def _inverse_diagonal(self, L: Values, G: Values, S_root: Values) -> Floats:
        """Return the diagonal of D⁻¹ − D⁻¹·F·S⁻¹·Fᵀ·D⁻¹. It overwrites L and G."""
        linalg.solve_lower(L, G, self._threads, transposed=True)
        linalg.solve_lower(S_root, G.T, self._threads)
        diagonal = inverse_diagonal(L, self._threads)
        diagonal -= np.einsum("ij,ij->i", G, G, dtype=np.float64)
        if not (diagonal > 0).all():
            raise NotPositiveDefiniteError
        return diagonal

    def _kernel_matrix(self, X: Values) -> Values:
        if not len(X):
            return np.empty((0, 0), self._dtype)
        gram = self._learnt.kernel._gram(X, self._threads)
        return gram.to_array(single=self._single, lower_only=True).astype(self._dtype, copy=False)
