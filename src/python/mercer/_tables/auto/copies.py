"""Tables in which many rows are exact copies, as they are after oversampling.

There a leave-one-out prediction only looks up a copy, and says nothing about a new row. So each set
of copies is merged into one heavier row. A query that equals such a row still gets its target.

Rows can also be equal by chance, if the columns have few values. New rows then repeat the training
rows just as often, so leave-one-out is right, and nothing is merged.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer._engine.duplicates import MergedRows
from mercer._support.arrays import Floats, Indices, Values

# Rows are merged if this share of them has copies, in the table or in one class. Fewer copies are
# usually natural, and new rows have them too.
_LEAST_SHARE = 1 / 3
# Copies disagree on their targets less than this share as often as any two rows do.
_MAX_DISAGREEMENT = 0.05
# Chance explains the equal rows if shuffling each column leaves this share of them.
_BY_CHANCE = 0.5


class Copies(NamedTuple):
    """The rows that had copies, in the order of `_keys`, with their counts."""

    X: Values
    means: Floats  # the mean target, or the share of each class
    counts: Indices

    def find(self, X: Values) -> tuple[Indices, Indices]:
        """Return the rows of X that are among these, and their places here."""
        known, keys = _keys(self.X), _keys(X)
        places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        rows = np.flatnonzero(known[places] == keys)
        return rows, places[rows]


def _keys(X: Values) -> NDArray[np.void]:
    """Adding 0 turns −0 into 0."""
    return np.ascontiguousarray(X + 0).view(f"V{X.shape[1] * X.itemsize}")[:, 0]


def _patterns(X: Values, weights: Floats, threads: int) -> MergedRows:
    """Group the rows of positive weight whatever their targets are, and count each as 1."""
    return MergedRows(X, np.zeros(len(X)), np.sign(weights), threads)


def merged_weights(
    X: Values, y: NDArray[Any], classes: int, weights: Floats, sources: Indices, threads: int
) -> Floats | None:
    """Return each row's weight after merging, or None if there are few true copies."""
    count = np.count_nonzero(weights)
    equal = MergedRows(X, y.astype(np.float64), np.sign(weights), threads)
    groups = y[equal.rows] if classes else np.zeros(len(equal.rows), np.int64)
    repeated = np.bincount(groups, equal.weights * (equal.weights > 1))
    # A small class with a few copies is no reason to merge.
    sizes = np.maximum(np.bincount(groups, equal.weights), count / 10)
    if not (repeated >= _LEAST_SHARE * sizes).any():
        return None

    patterns, places = _patterns(X, weights, threads), np.zeros(len(X), np.int64)
    patterns.to_copies(np.arange(len(patterns.rows)), places)
    commonest = np.zeros(len(patterns.rows))
    np.maximum.at(commonest, places[equal.rows], equal.weights)
    repeats = count - len(patterns.rows)
    shares = np.unique(y[weights > 0], return_counts=True)[1] / count
    if count - commonest.sum() >= _MAX_DISAGREEMENT * repeats * (1 - np.sum(shares**2)):
        return None
    shuffled = _patterns(_shuffled(X[weights > 0], sources), np.ones(count), threads)
    if count - len(shuffled.rows) >= _BY_CHANCE * repeats:
        return None

    totals = np.zeros(len(y))
    totals[equal.rows] = equal.totals(weights)
    return totals


def _shuffled(X: Values, sources: Indices) -> Values:
    """Put each input column's values in an order of their own, in place."""
    random = np.random.default_rng(0)
    for part in np.split(X, np.flatnonzero(np.diff(sources)) + 1, axis=1):
        part[:] = part[random.permutation(len(X))]
    return X


def copies_of(X: Values, y: NDArray[Any], classes: int, weights: Floats, threads: int) -> Copies:
    patterns, places = _patterns(X, weights, threads), np.zeros(len(X), np.int64)
    kept = np.flatnonzero(patterns.weights > 1)
    kept = kept[np.argsort(_keys(X[patterns.rows[kept]]))]
    numbers = np.full(len(patterns.rows), len(kept))  # Single rows go to a spare last place.
    numbers[kept] = np.arange(len(kept))
    patterns.to_copies(numbers, places)
    shares = weights / np.bincount(places, weights)[places]
    cells, parts = (places * classes + y, shares) if classes else (places, shares * y)
    means = np.bincount(cells, parts, (len(kept) + 1) * (classes or 1)).reshape(len(kept) + 1, -1)
    counts = patterns.weights[kept].astype(np.int64)
    return Copies(X[patterns.rows[kept]], np.asarray(means[:-1], np.float64), counts)
