"""Basis functions φ, the matrix φ(X) of their values, and a linear model on them.

The matrix is computed a block of rows at a time, and is never held whole.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from mercer._engine import linalg
from mercer._solvers.regression.outliers import LinearModel
from mercer._solvers.regression.statistics import Origins, SufficientStatistics
from mercer._support.arrays import Floats, Indices, Rows, batches, take_rows
from mercer._support.memory import require_room
from mercer._support.progress import Progress, ignore_progress

ORIGIN_ROWS = 256

# The allocator can reuse a block of this many entries. But a block has a least number of rows,
# because a rank update is slow on fewer.
BLOCK_ENTRIES = 2**21
_MIN_BLOCK_ROWS = 1024


class Targets(Protocol):
    """An array with a column for each target, or an object that makes its rows on demand."""

    def __getitem__(self, rows: Indices, /) -> Floats: ...


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Yield the blocks in which to sum over the rows of a matrix of this shape."""
    step = max(BLOCK_ENTRIES // columns, _MIN_BLOCK_ROWS)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def origin_rows(weights: Floats, count: int = ORIGIN_ROWS) -> Indices:
    """Return up to `count` evenly spaced rows that have weight."""
    rows = np.flatnonzero(weights)
    return rows[:: len(rows) // count + 1]


def require_room_for_sums(width: int) -> None:
    require_room((3, width, width), 8, "The features' sums", "Use fewer features.")


class BasisFunctions(ABC):
    """`width` functions φ of a row, and the penalty θᵀ·P·θ on a combination of them."""

    width: int

    @abstractmethod
    def block(self, X: Rows, threads: int) -> Floats:
        """Return φ of each row."""

    def penalty(self, threads: int) -> Floats:
        """Return P, or its diagonal if it is a diagonal matrix."""
        return np.ones(self.width)

    def function(self, coef: Floats, threads: int) -> Callable[[Rows], Floats]:
        """Return the function from rows to φ·coef."""
        return lambda X: linalg.matmul(self.block(X, threads), coef, threads)

    def transposed_times(self, parts: Iterator[tuple[Rows, Floats]], threads: int) -> Floats:
        """Return Σ φ(X)ᵀ·V over the parts (X, V)."""
        products = (linalg.matmul(self.block(X, threads).T, V, threads) for X, V in parts)
        return np.asarray(sum(products))


class DesignMatrix(NamedTuple):
    """The lazy matrix φ(X), with a row for each row of X and a column for each basis function."""

    basis: BasisFunctions
    X: Rows
    threads: int

    def rows(self, rows: Indices) -> Floats:
        return self.basis.block(take_rows(self.X, rows), self.threads)

    def times(self, coef: Floats) -> Floats:
        function = self.basis.function(coef, self.threads)
        values = np.empty((self.X.shape[0], coef.shape[1]))
        for rows, batch in batches(self.X, self.basis.width + coef.shape[1]):
            values[rows] = function(batch)
        return values

    def transposed_times(self, V: Floats) -> Floats:
        parts = ((batch, V[rows]) for rows, batch in batches(self.X, self.basis.width))
        return self.basis.transposed_times(parts, self.threads)

    def origins(self, targets: Targets, weights: Floats) -> Origins:
        """Choose the origins for the statistics of rows like these."""
        require_room_for_sums(self.basis.width)
        rows = origin_rows(weights)
        return Origins.of(self.rows(rows), targets[rows], weights[rows])

    def statistics(
        self,
        origins: Origins,
        targets: Targets,
        weights: Floats,
        progress: Progress = ignore_progress,
    ) -> SufficientStatistics:
        """Return the statistics of the rows that have weight."""
        return self.add_to(SufficientStatistics(origins), targets, weights, progress)

    def add_to(
        self,
        statistics: SufficientStatistics,
        targets: Targets,
        weights: Floats,
        progress: Progress = ignore_progress,
        sign: float = 1,
    ) -> SufficientStatistics:
        """Add the rows that have weight, or take them away, and return the same statistics."""
        used = np.flatnonzero(weights)
        row_entries = self.basis.width + math.prod(self.X.shape[1:]) + len(statistics.squares)
        for block in row_blocks(len(used), row_entries):
            rows = used[block]
            statistics.add(self.rows(rows), targets[rows], weights[rows], self.threads, sign)
            progress(block.stop / len(used))
        return statistics


class BasisExpansion(NamedTuple):
    """The fitted function f(x) = φ(x)·coef + intercept. It is called as an `Expansion` is."""

    basis: BasisFunctions
    model: LinearModel

    def __call__(self, X: Rows, threads: int) -> Floats:
        """Return f of each row, with a column for each output."""
        coef, intercept = self.model
        if len(coef) != self.basis.width:
            raise ValueError(f"The model has {len(coef)} weights for {self.basis.width} terms.")
        values = DesignMatrix(self.basis, X, threads).times(coef)
        values += intercept
        return values
