"""Let centres move only along the rows' leading principal directions, which makes a step cheap.

A row is reduced to its coordinates in that subspace, and a last one for its distance from it. So a
centre whose last coordinate is zero has exactly the same distance from the row as before.
"""

from typing import NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._engine.program import Space, leaves_of
from mercer._solvers.compression.positions import keeps_zeros
from mercer._support.arrays import Floats, batches
from mercer.kernels import Kernel

# The directions must hold this share of the variance, and be at most this share of the columns.
_LEAST_VARIANCE, _MAX_SHARE = 0.8, 0.5
_USUAL_SIZE, _MAX_WIDTH = 128, 2048


class Subspace(NamedTuple):
    mean: Floats
    directions: Floats  # one in each column
    threads: int

    def reduce(self, X: Floats) -> Floats:
        reduced = np.empty((len(X), self.directions.shape[1] + 1))
        for rows, batch in batches(X, X.shape[1]):
            offsets = batch - self.mean
            inside = reduced[rows, :-1] = linalg.matmul(offsets, self.directions, self.threads)
            linalg.add_product(offsets, inside, self.directions.T, self.threads, scale=-1)
            reduced[rows, -1] = np.linalg.norm(offsets, axis=1)
        return reduced

    def restore(self, centres: Floats) -> Floats:
        """Return these reduced centres in the rows' own columns."""
        offsets = linalg.matmul(centres[:, :-1], self.directions.T, self.threads)
        return np.asarray(self.mean + offsets)


def principal_subspace(kernel: Kernel, X: Floats, threads: int) -> Subspace | None:
    """Return None unless the kernel sees only distances, and few directions describe the rows."""
    leaves = (leaf for leaf in leaves_of(kernel._steps()) if leaf.metric != "none")
    if any((leaf.metric, leaf.space) != ("squared_l2", Space()) for leaf in leaves):
        return None
    if not _USUAL_SIZE / _MAX_SHARE <= X.shape[1] <= _MAX_WIDTH or keeps_zeros(X):
        return None
    offsets = X - (mean := X.mean(axis=0))
    # LAPACK's result depends on its number of threads.
    variances, directions = linalg.eigh(linalg.matmul(offsets.T, offsets, threads), 1)
    totals = variances[::-1].cumsum()
    size = max(int(np.searchsorted(totals, _LEAST_VARIANCE * totals[-1])) + 1, _USUAL_SIZE)
    if size > _MAX_SHARE * X.shape[1]:
        return None
    return Subspace(mean, np.ascontiguousarray(directions[:, -size:]), threads)
