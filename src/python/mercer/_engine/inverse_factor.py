"""A sparse B with BᵀB ≈ (K − F·Fᵀ + diag(ridge))⁻¹, which is Vecchia's approximation.

src/cpp/reductions/inverse_factor.h describes it.
"""

from typing import NamedTuple

import numpy as np

from mercer._engine.gram import Gram
from mercer._engine.native import core
from mercer._support.arrays import Floats, Indices, Values
from mercer._support.progress import Progress

_BLOCKS_PER_THREAD = 32  # between two reports of progress


class Neighbourhood(NamedTuple):
    """A block of rows, and the rows of earlier blocks on which it is conditioned."""

    neighbours: Indices
    rows: Indices


class InverseFactor:
    """The matrix B, in the precision of F. A row that is in none of the blocks is zero."""

    def __init__(
        self, gram: Gram, F: Values, ridge: Floats, blocks: list[Neighbourhood], progress: Progress
    ) -> None:
        heights = np.array([len(block.rows) for block in blocks])
        widths = heights + [len(block.neighbours) for block in blocks]
        sizes = heights * widths
        self._layout = np.column_stack(
            [np.cumsum(widths) - widths, widths, heights, np.cumsum(sizes) - sizes]
        )
        self._columns = np.concatenate([part for block in blocks for part in block])
        self._entries, self._threads = np.empty((1, sizes.sum()), F.dtype), gram.threads
        step = _BLOCKS_PER_THREAD * gram.threads
        for first in range(0, len(blocks), step):
            progress(first / len(blocks))
            some = self._layout[first : first + step]
            core.store_inverse_factor(
                gram.native, F, ridge, some, self._columns, self._entries, gram.threads
            )

    @property
    def entries(self) -> Values:
        """The blocks in order, each one column after column."""
        entries: Values = self._entries[0]
        return entries

    def diagonal(self) -> Values:
        """Return the diagonal entries of the blocks' own rows."""
        _, widths, heights, offsets = self._layout.T
        rows = np.arange(heights.sum()) - np.repeat(np.cumsum(heights) - heights, heights)
        corners = np.repeat(offsets + (widths - heights) * heights, heights)
        return np.asarray(self.entries[corners + rows * np.repeat(heights + 1, heights)])

    def matmul(self, V: Values, *, transposed: bool = False) -> Values:
        """Return B·V or Bᵀ·V, in V's precision. V may be float32 only if B is."""
        sums = np.zeros(V.shape, V.dtype)
        core.add_sparse_product(
            sums, self._layout, self._columns, self._entries, transposed, V, self._threads
        )
        return sums
