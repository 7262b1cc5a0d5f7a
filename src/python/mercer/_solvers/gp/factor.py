"""A Cholesky factor that gains rows without being copied each time."""

import math
from typing import NamedTuple, Self

import numpy as np

from mercer._engine import linalg
from mercer._support.arrays import Floats


class GrowingFactor(NamedTuple):
    """The lower triangular matrix L, as its first square and the rows that were added below it.

    Neither part is ever written to, so a longer factor shares `head` with the one that it extends.
    """

    head: Floats
    tail: Floats  # as wide as L

    @classmethod
    def of(cls, L: Floats) -> Self:
        return cls(L, np.empty((0, len(L))))

    @property
    def order(self) -> int:
        return len(self.head) + len(self.tail)

    def diagonal(self) -> Floats:
        return np.concatenate([self.head.diagonal(), self.tail.diagonal(len(self.head))])

    def to_array(self) -> Floats:
        """Return L in a new array."""
        L, split = np.zeros((self.order, self.order)), len(self.head)
        L[:split, :split], L[split:] = self.head, self.tail
        return L

    def after(self, count: int) -> Self:
        """Return a view of L without its first rows and columns."""
        if count < len(self.head):
            return type(self)(self.head[count:, count:], self.tail[:, count:])
        return self.of(self.tail[count - len(self.head) :, count:])

    def solve(self, B: Floats, threads: int, *, transposed: bool = False) -> Floats:
        """Replace B by L⁻¹·B, or by L⁻ᵀ·B, and return it."""
        if not len(self.tail):
            return linalg.solve_lower(self.head, B, threads, transposed)
        split = len(self.head)
        (top, bottom), (below, corner) = np.split(B, [split]), np.hsplit(self.tail, [split])
        if transposed:
            linalg.solve_lower(corner, bottom, threads, transposed)
            linalg.add_product(top, below.T, bottom, threads, scale=-1)
            linalg.solve_lower(self.head, top, threads, transposed)
        else:
            linalg.solve_lower(self.head, top, threads)
            linalg.add_product(bottom, below, top, threads, scale=-1)
            linalg.solve_lower(corner, bottom, threads)
        return B

    def with_rows(self, below: Floats, corner: Floats, budget: float) -> Self:
        """Return the factor with the rows [below, corner] added. `budget` is in bytes."""
        old, order = len(self.tail), self.order + len(corner)
        tail = np.zeros((old + len(corner), order))
        tail[:old, : self.order] = self.tail
        tail[old:, : self.order], tail[old:, self.order :] = below, corner
        longer = type(self)(self.head, tail)
        # Each call copies the tail, and joining copies the head. This length balances the two.
        is_long = len(tail) > 2 * math.sqrt(order)
        return self.of(longer.to_array()) if is_long and 16.0 * order**2 <= budget else longer
