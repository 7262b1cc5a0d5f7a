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

# A block looks for its neighbours in this many blocks. About half of them are earlier ones.
_SEARCHED_BLOCKS = 64


def find_neighbourhoods(
    gram: Gram, diagonal: Floats, most_rows: int, neighbours: int, progress: Progress
) -> list[Neighbourhood]:
    """Return blocks of up to `most_rows`, each with up to this number of neighbours."""
    # A narrow kernel's tiny values would be lost beside a constant diagonal.
    offsets = diagonal - np.median(diagonal)
    blocks = _compact_blocks(gram, offsets, most_rows)
    centres = np.array([rows[0] for rows in blocks])
    searched = min(_SEARCHED_BLOCKS, len(blocks))
    _, nearby = gram.subset(centres, centres).nearest(offsets[centres], -2, searched)
    found = []
    for at, (rows, others) in enumerate(zip(blocks, nearby, strict=True)):
        earlier = np.concatenate([rows[:0], *(blocks[other] for other in others[others < at])])
        if len(earlier) > neighbours:
            scores, _ = gram.subset(rows, earlier).nearest(offsets[rows], -2, 1)
            distances = scores[:, 0] + offsets[earlier]
            earlier = earlier[np.argsort(distances, kind="stable")[:neighbours]]
        found.append(Neighbourhood(earlier, rows))
        progress((at + 1) / len(blocks))
    return found


def _compact_blocks(gram: Gram, offsets: Floats, most_rows: int) -> list[Indices]:
    """Give each row to the nearest of some random centres, and divide the large cells again.

    A cell starts with its centre.
    """
    cells, blocks = [np.random.default_rng(0).permutation(len(offsets))], []
    while cells:
        if len(rows := cells.pop()) <= most_rows:
            blocks.append(rows)
            continue
        centres = rows[: min(2 * len(rows) // most_rows, _MAX_CENTRES)]
        labels = gram.subset(centres, rows).nearest(offsets[centres], -2, 1)[1][:, 0]
        counts = np.bincount(labels)
        parts = np.split(rows[np.argsort(labels, kind="stable")], np.cumsum(counts)[:-1])
        for part in filter(len, parts):
            # Copies of one row, and rows that are far from every centre, all get the same label.
            cells += np.array_split(part, 2) if len(part) > 0.9 * len(rows) else [part]
    return blocks
