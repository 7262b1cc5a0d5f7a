"""Blocks of nearby rows, and each block's nearest rows among the earlier blocks.

Distances are those of the kernel's feature space, so this needs only the Gram matrix.
"""

import numpy as np

from mercer._engine.gram import Gram
from mercer._engine.inverse_factor import Neighbourhood
from mercer._support.arrays import Floats, Indices
from mercer._support.progress import Progress

# Rows are divided among at most this many centres at a time, so the work grows as n log n.
_MAX_CENTRES = 1024

# Each close pair that the search misses costs conjugate gradients a step or so. It therefore looks
# at many candidates for each neighbour, and always at the few cells that are nearest to each row.
_CANDIDATES_PER_NEIGHBOUR = 20
_CELLS_PER_ROW = 4
_ROWS_PER_CELL = 128
_MAX_CELLS = 8192


def find_neighbourhoods(
    gram: Gram, diagonal: Floats, most_rows: int, neighbours: int, progress: Progress
) -> list[Neighbourhood]:
    """Return blocks of up to `most_rows`, each with up to this number of neighbours."""
    distances, blocks = _Distances(gram, diagonal), compact_blocks(gram, diagonal, most_rows)
    index, found = _Index(distances, _shuffled(len(diagonal))), []
    for rows in blocks:
        earlier = index.candidates(rows, _CANDIDATES_PER_NEIGHBOUR * neighbours)
        if len(earlier) > neighbours:
            nearest = np.argpartition(distances.least(rows, earlier), neighbours)[:neighbours]
            earlier = earlier[np.sort(nearest)]
        index.add(rows)
        found.append(Neighbourhood(earlier, rows))
        progress(len(found) / len(blocks))
    return found


def nearest_rows(gram: Gram, diagonal: Floats, count: int) -> Indices:
    """Return each column's nearest rows, the nearest first. `diagonal` has the rows' k(x, x)."""
    return gram.nearest(ranking_offsets(diagonal), -2, count)[1]


def ranking_offsets(diagonal: Floats) -> Floats:
    """Shift the diagonal to near 0. A narrow kernel's tiny values would be lost beside it."""
    return np.asarray(diagonal - np.median(diagonal[:: len(diagonal) // 1000 + 1]))


class _Distances:
    """Squared distances between rows, less a constant."""

    def __init__(self, gram: Gram, diagonal: Floats) -> None:
        self._gram, self._offsets = gram, ranking_offsets(diagonal)

    def nearest(self, centres: Indices, rows: Indices, count: int) -> Indices:
        """Return the places, in `centres`, of those that are nearest to each row."""
        return self._gram.subset(centres, rows).nearest(self._offsets[centres], -2, count)[1]

    def least(self, block: Indices, rows: Indices) -> Floats:
        """Return each row's distance from the nearest one in the block."""
        scores, _ = self._gram.subset(block, rows).nearest(self._offsets[block], -2, 1)
        return scores[:, 0] + self._offsets[rows]


class _Index:
    """An inverted file: each row belongs to the cell of the nearest of some random centres."""

    def __init__(self, distances: _Distances, shuffled: Indices) -> None:
        rows, self._distances = np.arange(len(shuffled)), distances
        self._centres = shuffled[: min(len(rows) // _ROWS_PER_CELL + 1, _MAX_CELLS)]
        cells = len(self._centres)
        self._nearby = distances.nearest(self._centres, rows, min(_CELLS_PER_ROW, cells))
        self._cells = _grouped(rows, self._nearby[:, 0], cells)
        self._is_added, self._counts = np.zeros(len(rows), bool), np.zeros(cells, np.int64)

    def add(self, rows: Indices) -> None:
        self._is_added[rows] = True
        np.add.at(self._counts, self._nearby[rows, 0], 1)

    def candidates(self, block: Indices, count: int) -> Indices:
        """Return up to `count` of the added rows, from the cells that are nearest to the block."""
        filled = np.flatnonzero(self._counts)
        is_far = ~np.isin(filled, self._nearby[block])
        labels = filled[np.lexsort([self._distances.least(block, self._centres[filled]), is_far])]
        labels = labels[: np.searchsorted(np.cumsum(self._counts[labels]), count) + 1]
        rows = np.concatenate([block[:0], *(self._cells[label] for label in labels)])
        return np.asarray(rows[self._is_added[rows]][:count])


def _grouped(rows: Indices, labels: Indices, count: int) -> list[Indices]:
    """Return the rows that have each of `count` labels."""
    ends = np.cumsum(np.bincount(labels, minlength=count))
    return np.split(rows[np.argsort(labels, kind="stable")], ends[:-1])


def _shuffled(count: int) -> Indices:
    return np.random.default_rng(0).permutation(count)


def compact_blocks(gram: Gram, diagonal: Floats, most_rows: int) -> list[Indices]:
    """Give each row to the nearest of some random centres, and divide the large cells again."""
    distances, cells, blocks = _Distances(gram, diagonal), [_shuffled(len(diagonal))], []
    while cells:
        if len(rows := cells.pop()) <= most_rows:
            blocks.append(rows)
            continue
        centres = rows[: min(2 * len(rows) // most_rows, _MAX_CENTRES)]
        labels = distances.nearest(centres, rows, 1)[:, 0]
        for part in filter(len, _grouped(rows, labels, len(centres))):
            # Copies of one row, and rows that are far from every centre, all get the same label.
            cells += np.array_split(part, 2) if len(part) > 0.9 * len(rows) else [part]
    return blocks
