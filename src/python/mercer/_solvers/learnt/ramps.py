"""A monotone warp of each column as a sum of ramps, whose heights can be learnt.

A ramp rises from 0 to 1 between two neighbouring knots of one column. The ramps of all columns are
numbered in one sequence.
"""

from typing import NamedTuple

import numpy as np

from mercer._engine.transforms import PiecewiseLinear
from mercer._support.arrays import Floats, Indices, Values
from mercer.kernels import Warp

# No ramp starts higher than this many of its column's deviations, so that the few rows beyond a gap
# are not cut off from the others.
_MAX_START = 3.0
# A deviation counts as at most this many typical ramps, so that a wild cell flattens no column.
_MAX_SPREAD = 100


class Places(NamedTuple):
    """For each cell, the ramp that it lies on, and how far up that ramp it is."""

    ramps: Indices
    shares: Floats


class Ramps:
    """Up to `most` ramps for each column of X, with about as many rows on each.

    `start` holds heights that give each column a deviation of 1, and a flag a step of 1.
    Wild cells may add a ramp at each end.
    """

    def __init__(self, X: Values, most: int) -> None:
        self._knots, starts = zip(*(_knots_and_heights(x, most) for x in X.T), strict=True)
        self.start: Floats = np.concatenate(starts)
        self.counts: Indices = np.array([len(each) for each in starts])
        self.columns: Indices = np.repeat(np.arange(X.shape[1]), self.counts)
        self._last = np.cumsum(self.counts) - 1
        self._first = self._last + 1 - self.counts
        steps = [np.arange(len(each), dtype=np.float64) for each in self._knots]
        ends = np.cumsum([0, *map(len, steps)])
        self._position = PiecewiseLinear(ends, np.concatenate(self._knots), np.concatenate(steps))

    def places(self, X: Values) -> Places:
        positions = self._position._apply(X, 1)
        steps = np.minimum(positions.astype(np.int64), self.counts - 1)
        return Places(steps + self._first, positions - steps)

    def apply(self, heights: Floats, places: Places) -> Floats:
        below = np.cumsum(heights) - heights
        below -= below[self._first][self.columns]
        return np.asarray(below[places.ramps] + places.shares * heights[places.ramps])

    def backward(self, places: Places, slopes: Floats) -> Floats:
        """Turn the slopes of a sum by the results of `apply` into its slopes by the heights."""
        ramps, count = places.ramps.ravel(), len(self.columns)
        up_to = np.cumsum(np.bincount(ramps, slopes.ravel(), count))
        own = np.bincount(ramps, (slopes * places.shares).ravel(), count)
        return np.asarray(up_to[self._last][self.columns] - up_to + own)

    def warp(self, heights: Floats) -> Warp:
        parts = zip(np.split(heights, self._first[1:]), self._knots, strict=True)
        values = [np.append(0, np.cumsum(part))[: len(knots)] for part, knots in parts]
        return Warp(knots=self._knots, values=values)


def _knots_and_heights(column: Values, most: int) -> tuple[Floats, Floats]:
    values, counts = np.unique(column.astype(np.float64), return_counts=True)
    knots = values
    if len(values) > most + 1:
        # A value that most rows share, such as 0, must not use up the knots.
        ranks = np.cumsum(np.minimum(counts, len(column) / most / 2))
        inner = np.searchsorted(ranks, np.linspace(0, ranks[-1], most + 1)[1:-1])
        knots = values[np.unique([0, *inner, len(values) - 1])]
        # Wild cells get a ramp of their own, or they would flatten the one that they share.
        reach = _MAX_SPREAD * np.median(np.diff(knots))
        low, high = values[inner[[0, -1]]] if len(inner) else knots
        tame = values[(low - reach <= values) & (values <= high + reach)]
        knots = np.union1d(knots, tame[[0, -1]])
    knots = knots[np.diff(knots, prepend=-np.inf) >= np.finfo(np.float64).tiny]
    if len(values) <= 2 or len(knots) == 1:
        return knots, np.array([len(knots) - 1.0])

    shares = counts / len(column)

    def deviation(cells: Floats) -> float:
        centred = cells - np.sum(shares * cells)
        return float(np.sqrt(np.sum(shares * centred * centred)))

    # The root puts the start halfway between the column's own scale and that of its ranks.
    unit, widths = np.abs(values).max(), np.diff(knots)
    spread = min(unit * deviation(values / unit), _MAX_SPREAD * float(np.median(widths)))
    heights = np.sqrt(np.minimum(widths, _MAX_START * spread) / spread)
    warped = np.interp(values, knots, np.append(0, np.cumsum(heights)))
    return knots, np.minimum(heights / deviation(warped), _MAX_START)
