"""A matrix of features, rows × width, that is computed a block at a time and never held whole."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mercer._engine import linalg
from mercer._solvers.regression.statistics import Origins, SufficientStatistics
from mercer._support.arrays import Floats, Indices, Rows, batches, take_rows
from mercer._support.memory import require_room
from mercer._support.progress import Progress, unshown

# The targets of some rows, a column for each.
Targets: TypeAlias = Callable[[Indices], Floats]

ORIGIN_ROWS = 256

# The allocator reuses a block of this size, but a rank update needs many rows to reach its rate.
_BLOCK_ENTRIES = 2**21
_MIN_BLOCK_ROWS = 1024


def origin_rows(weights: Floats, count: int = ORIGIN_ROWS) -> Indices:
    rows = np.flatnonzero(weights)
    return rows[:: len(rows) // count + 1]


def require_room_for_sums(width: int) -> None:
    require_room((3, width, width), 8, "The features' sums", "Use fewer features.")


class BasisFunctions(ABC):
    """Functions φ of a row, and the penalty θᵀ·P·θ on a combination of them."""

    width: int

    @abstractmethod
    def block(self, X: Rows, threads: int) -> Floats:
        """φ of each row."""

    def penalty(self, threads: int) -> Floats:
        """P, or its diagonal."""
        return np.ones(self.width)

    def function(self, coef: Floats, threads: int) -> Callable[[Rows], Floats]:
        """From rows to φ·coef."""
        return lambda X: linalg.matmul(self.block(X, threads), coef, threads)

    def transposed_times(self, parts: Iterator[tuple[Rows, Floats]], threads: int) -> Floats:
        """Σ φ(X)ᵀ·V over the parts (X, V)."""
        return np.asarray(
            sum(linalg.matmul(self.block(X, threads).T, V, threads) for X, V in parts)
        )


@dataclass(frozen=True)
class DesignMatrix:
    basis: BasisFunctions
    X: Rows
    threads: int

    def times(self, coef: Floats) -> Floats:
        function = self.basis.function(coef, self.threads)
        values = np.empty((self.X.shape[0], coef.shape[1]))
        for rows, batch in batches(self.X, self.basis.width + coef.shape[1]):
            values[rows] = function(batch)
        return values

    def transposed_times(self, V: Floats) -> Floats:
        parts = ((batch, V[rows]) for rows, batch in batches(self.X, self.basis.width))
        return self.basis.transposed_times(parts, self.threads)

    def empty_moments(self, targets: Targets, weights: Floats) -> SufficientStatistics:
        require_room_for_sums(self.basis.width)
        rows = origin_rows(weights)
        features = self.basis.block(take_rows(self.X, rows), self.threads)
        return SufficientStatistics(*Origins.of(features, targets(rows), weights[rows]))

    def add_to(
        self,
        moments: SufficientStatistics,
        targets: Targets,
        weights: Floats,
        *,
        sign: float = 1,
        progress: Progress = unshown,
    ) -> SufficientStatistics:
        """Adds the rows that have any weight, and returns the same moments."""
        used = np.flatnonzero(weights)
        inputs, width = math.prod(self.X.shape[1:]), self.basis.width
        step = max(_BLOCK_ENTRIES // (width + inputs + len(moments.squares)), _MIN_BLOCK_ROWS)
        for start in range(0, len(used), step):
            rows = used[start : start + step]
            block = self.basis.block(take_rows(self.X, rows), self.threads)
            moments.add(block, targets(rows), weights[rows], self.threads, sign)
            progress(min((start + step) / len(used), 1))
        return moments
