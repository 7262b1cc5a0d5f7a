"""A balanced binary tree that divides rows into compact blocks of equal size."""

from typing import NamedTuple

import numpy as np

from mercer._engine import linalg
from mercer._support.arrays import Floats, Indices, Values, batches

# A node's direction comes from a few steps of the power method on some of its rows. It does not
# need to converge, and trees that differ hide each other's edges in an average.
_SAMPLE_ROWS, _POWER_STEPS = 1000, 3


class Partition(NamedTuple):
    """From node i, a row goes to 2i + 2 if its projection exceeds the threshold, else to 2i + 1."""

    directions: Floats
    thresholds: Floats

    def blocks_of(self, Z: Values) -> Indices:
        nodes = np.zeros(len(Z), np.int64)
        for _ in range(len(self.thresholds).bit_length()):
            projections = _projections(Z, self.directions[nodes])
            nodes = 2 * nodes + 1 + (projections > self.thresholds[nodes])
        return nodes - len(self.thresholds)


def partition(Z: Values, most: int) -> tuple[Partition, list[Indices]]:
    """Halve the rows, which must be in random order, until no block has more than `most`."""
    blocks, directions, thresholds = [np.arange(len(Z))], [], []
    while max(map(len, blocks)) > most:
        parents, blocks = blocks, []
        for rows in parents:
            directions.append(_widest_direction(Z[rows[:_SAMPLE_ROWS]]))
            parts = (Z[some] for _, some in batches(rows, Z.shape[1]))
            projections = np.concatenate([_projections(part, directions[-1]) for part in parts])
            half = len(rows) // 2
            order = np.argpartition(projections, [half - 1, half])
            thresholds.append(projections[order[half - 1 : half + 1]].mean())
            blocks += [np.sort(rows[part]) for part in np.split(order, [half])]
    return Partition(np.reshape(directions, (-1, Z.shape[1])), np.array(thresholds)), blocks


def _projections(Z: Values, directions: Floats) -> Floats:
    """This sum has the same bits in any batch, so a row always reaches the same block."""
    return np.asarray(np.sum(Z * directions, axis=1))


def _widest_direction(Z: Values) -> Floats:
    centred = Z - Z.mean(axis=0, dtype=np.float64)
    direction: Floats = centred[0]
    for _ in range(_POWER_STEPS):
        direction = linalg.matmul(linalg.matmul(centred, direction, 1), centred, 1)
        direction /= np.abs(direction).max() or 1
    return direction
