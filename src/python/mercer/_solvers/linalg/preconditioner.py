"""An approximate inverse of K + diag(ridge), in bounded memory.

A low-rank F·Fᵀ holds the smooth part of K. What it leaves links mostly nearby rows, so that part,
with the ridge, has a sparse inverse factor B. With G = B·F, Woodbury's identity gives

    (K + diag(ridge))⁻¹ ≈ Bᵀ·(I − G·(I + GᵀG)⁻¹·Gᵀ)·B.

A narrow kernel needs no F. If F leaves nothing that matters, B is diagonal. Both may be stored in
float32, but the identity cancels many digits, so its sums are always float64.
"""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._engine.gram import Gram
from mercer._engine.inverse_factor import InverseFactor, Neighbourhood
from mercer._engine.near import NearGram
from mercer._solvers.linalg import nystroem
from mercer._solvers.linalg.cg import Operator
from mercer._solvers.linalg.cholesky import NotPositiveDefiniteError
from mercer._solvers.linalg.neighbourhoods import find_neighbourhoods
from mercer._support.arrays import Floats, Indices, Values
from mercer._support.progress import Progress, part_of

# The rank, and the width of B's blocks, are these multiples of the root of the number of rows. So
# each part takes as long to make as a fixed number of steps.
_RANK_PER_ROOT = 12
_WIDTH_PER_ROOT = 5
_LEAST_RANK = 1000
_LEAST_WIDTH, _MAX_WIDTH = 40, 1280

# A block's own rows take up to this share of its width, and its neighbours take the rest. Small
# blocks save steps, but each block has to subtract F·Fᵀ again.
_OWN_SHARE, _OWN_SHARE_BESIDE_F = 0.25, 0.4

# A step on a near Gram is faster. It costs as much as it would on this many rows for each row in
# the kernel's reach, counted as Σ k(x, z)² over z.
_NEAR_ROWS_PER_REACHED = 400

# The steps are few if F's remainder is small beside its rank. F stops growing then, and B is
# diagonal.
_REMAINDER_PER_LANDMARK = 4
_SMALL_REMAINDER = 100

# This rank is tried, to see whether K is smooth enough for a cheap preconditioner.
_CHEAP_RANK = 400

# F is computed and changed in pieces, which bound the copies and let Ctrl-C through. The
# allocator can reuse a piece of rows. A piece of columns is larger, as each one reads all of B.
_LEAST_PIECES = 16
_ROW_PIECE, _COLUMN_PIECE = 4_000_000, 32_000_000  # in entries

# The lists of neighbours take this many bytes for each row. While B is made, each thread holds this
# many for each entry of a block's square.
_LIST_BYTES = 128
_SQUARE_BYTES = 16

# This share of the memory is left for the work of making F and B.
_WORKING_SHARE = 0.25


class _Sizes(NamedTuple):
    rank: int
    width: int  # 0 if there is no room for blocks


class _Diagonal(NamedTuple):
    """A diagonal B, with the product of an `InverseFactor`."""

    entries: Values

    def matmul(self, V: Values, *, transposed: bool = False) -> Values:
        return V * self.entries[:, None]


class Preconditioners:
    """Makes the preconditioner of one matrix for any ridge, in up to `memory` bytes."""

    def __init__(self, gram: Gram, diagonal: Floats, memory: float) -> None:
        self.gram, self._diagonal, self._memory = gram, diagonal, memory
        self._blocks: dict[tuple[int, int], list[Neighbourhood]] = {}
        self._effective_rank = nystroem.effective_rank(gram, diagonal)
        # Without float32 or skipping, as with a kernel in Python, every step saved is worth more.
        has_fast_steps = isinstance(gram, NearGram) or gram.float32_entry_cost() < math.inf
        self._allowed_remainder = _REMAINDER_PER_LANDMARK if has_fast_steps else 0

    def is_cheap(self, ridge: Floats) -> bool:
        """Return whether K is so narrow or so smooth that a small preconditioner will do."""
        if isinstance(self.gram, NearGram):
            return True
        rank = min(self._sizes(8).rank, _CHEAP_RANK)
        with suppress(NotPositiveDefiniteError):
            return len(self._landmarks(self._above_rounding(ridge), rank)) < rank
        return False

    def make(self, ridge: Floats, progress: Progress, *, single: bool) -> Operator:
        """Return the approximate inverse. `single` stores it in float32."""
        dtype = np.dtype(np.float32 if single else np.float64)
        ridge = self._above_rounding(ridge)
        rank, width = self._sizes(dtype.itemsize)
        before, after = (0.3, 0.6) if rank else (0, 1)
        F = np.empty((len(ridge), 0), dtype)
        with suppress(NotPositiveDefiniteError):
            F = self._low_rank(ridge, rank, dtype, part_of(progress, 0, before))
        B = self._inverse_factor(F, ridge, width, part_of(progress, before, after))
        return _woodbury(B, F, self.gram.threads, part_of(progress, after, 1))

    def _above_rounding(self, ridge: Floats) -> Floats:
        """Raise a tiny ridge, as Woodbury's identity loses digits in proportion to K / ridge."""
        ridge = np.maximum(ridge, 1e-12 * len(ridge) * self._diagonal)
        ridge[ridge == 0] = ridge.max() or 1
        return ridge

    def _sizes(self, itemsize: int) -> _Sizes:
        """Share the memory between F and B."""
        size, memory = len(self._diagonal), (1 - _WORKING_SHARE) * self._memory
        room = memory / (size * itemsize)  # in numbers for each row
        rows: float = size
        if isinstance(self.gram, NearGram):
            rows = min(_NEAR_ROWS_PER_REACHED * (size / self._effective_rank + 4), size)
        rank = min(max(_RANK_PER_ROOT * math.sqrt(rows), _LEAST_RANK), size)
        if rank < min(nystroem.LEAST_COVERAGE * self._effective_rank, size):
            rank = 0
        lists = _LIST_BYTES / itemsize
        fitting = (room / 3 if rank else room) - lists
        width = int(min(_WIDTH_PER_ROOT * math.sqrt(rows), _MAX_WIDTH, fitting))
        if width < _LEAST_WIDTH:
            width = 0
        else:
            room -= width + lists
        # The inner matrix and the sample's factor are float64.
        beside_inner = room / (1 + min(rank, room) * 8 / (itemsize * size))
        in_sample = max(math.sqrt(memory / (8 * nystroem.ROWS_PER_LANDMARK)), memory / (8 * size))
        return _Sizes(int(min(rank, beside_inner, in_sample)), width)

    def _inverse_factor(
        self, F: Values, ridge: Floats, width: int, progress: Progress
    ) -> InverseFactor | _Diagonal:
        explained = [np.einsum("ij,ij->i", F[rows], F[rows]) for rows in _pieces(*F.shape)]
        remainder = ((self._diagonal - np.concatenate(explained)) / ridge).sum()
        if not width or remainder <= max(_SMALL_REMAINDER, self._allowed_remainder * F.shape[1]):
            return _Diagonal((ridge**-0.5).astype(F.dtype))
        own = int(width * (_OWN_SHARE_BESIDE_F if F.shape[1] else _OWN_SHARE))
        if (sizes := (own, width - own)) not in self._blocks:
            part = part_of(progress, 0, 0.3)
            self._blocks = {sizes: find_neighbourhoods(self.gram, self._diagonal, *sizes, part)}
        fitting = int(_WORKING_SHARE * self._memory / (_SQUARE_BYTES * width**2))
        gram = self.gram.on_threads(min(max(fitting, 1), self.gram.threads))
        return InverseFactor(gram, F, ridge, self._blocks[sizes], part_of(progress, 0.3, 1))

    def _landmarks(self, ridge: Floats, rank: int) -> Indices:
        allowed = self._allowed_remainder
        return nystroem.find_landmarks(self.gram, self._diagonal, ridge, rank, allowed)

    def _low_rank(
        self, ridge: Floats, rank: int, dtype: np.dtype[Any], progress: Progress
    ) -> Values:
        gram, landmarks = self.gram, self._landmarks(ridge, rank)
        L = nystroem.landmark_root(gram, landmarks, dtype)
        F = np.empty((len(ridge), len(landmarks)), dtype)
        for rows in _pieces(*F.shape):
            progress(rows.start / len(ridge))
            part = gram.subset(np.arange(rows.start, rows.stop), landmarks)
            F[rows] = nystroem.whitened(part, L)
        return F


def _woodbury(
    B: InverseFactor | _Diagonal, F: Values, threads: int, progress: Progress
) -> Operator:
    """Return the inverse of (BᵀB)⁻¹ + F·Fᵀ. G takes the place of F."""
    G, inner = F, np.eye(F.shape[1])
    for columns in _pieces(len(inner), len(F), _COLUMN_PIECE):
        progress(0.3 * columns.start / len(inner))
        G[:, columns] = B.matmul(F[:, columns])
    for rows in _pieces(*G.shape):
        progress(0.3 + 0.7 * rows.start / len(G))
        part = G[rows].astype(np.float64, copy=False)
        linalg.add_product(inner, part.T, part, threads, lower=True)
    if not linalg.cholesky(inner, threads):
        G, inner = G[:, :0], inner[:0, :0]

    def apply(V: Floats) -> Floats:
        white = B.matmul(V)
        along = linalg.solve_cholesky(inner, linalg.matmul(G.T, white, threads), threads)
        linalg.add_product(white, G, along, threads, scale=-1)
        return np.asarray(B.matmul(white, transposed=True))

    return apply


def _pieces(count: int, length: int, entries: int = _ROW_PIECE) -> list[slice]:
    """Cut `count` lines of this length into runs."""
    step = min(count // _LEAST_PIECES, entries // max(length, 1)) + 1
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]
