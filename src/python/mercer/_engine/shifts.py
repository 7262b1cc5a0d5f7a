"""The inner products of two sets of symmetric matrices, as one set is shifted along its diagonal.

src/cpp/reductions/shifted_products.h describes the method.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mercer._engine.gram import Gram
from mercer._engine.native import core
from mercer._support.arrays import Floats, Indices
from mercer._support.progress import Progress

# Each of a Gram's powers is the one before it to this exponent.
POWER_STEP = 4
# With fewer entries in all the matrices, a second thread's fresh memory costs more than it saves.
_MIN_THREADED_ENTRIES = 10**6


class OffsetPowers(NamedTuple):
    """The matrices K[i, j] ** POWER_STEP ** p − offsets[p, i] − offsets[p, j], for each p."""

    gram: Gram
    offsets: Floats

    def in_order(self, order: Indices) -> "OffsetPowers":
        return OffsetPowers(self.gram.subset(order, order), self.offsets[:, order])


class OffDiagonalSums(NamedTuple):
    rows: Floats  # matrices × rows
    squares: Floats


def shifted_products(
    left: Sequence[OffsetPowers], right: Sequence[OffsetPowers], shifts: int, progress: Progress
) -> tuple[Floats, OffDiagonalSums, OffDiagonalSums]:
    """Return Σ A[i, j] · B[i + t, j + t] over i ≠ j, and the sums of each side.

    The products have an axis for the left matrices A, the right matrices B, and the shifts t.
    """
    sides = [[(gram.native, offsets) for gram, offsets in side] for side in (left, right)]
    entries = sum(offsets.size * gram.shape[0] for gram, offsets in (*left, *right))
    threads = left[0].gram.threads if entries >= _MIN_THREADED_ENTRIES else 1
    products, *sums = core.shifted_products(sides, shifts, progress, threads)
    first, second = (OffDiagonalSums(rows.reshape(len(each), -1), each) for rows, each in sums)
    return products.reshape(len(first.rows), len(second.rows), shifts), first, second
