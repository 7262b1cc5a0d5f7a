"""Tables in which most rows are exact copies, as they are after oversampling.

There a leave-one-out prediction only looks up a copy, and says nothing about a new row. So each set
of copies is merged into one heavier row. A query that equals such a row still gets its target.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer._engine.duplicates import MergedRows
from mercer._support.arrays import Floats, Indices, Values

# Rows can also be equal by chance, if the columns have few values. Then their targets often differ.
# They are copies if their targets differ less than this share as often as those of any two rows.
_MAX_DISAGREEMENT = 0.05


class Copies(NamedTuple):
    """The rows that had copies, in the order of `_keys`, with their targets and their counts."""

    X: Values
    y: Floats
    counts: Indices

    def find(self, X: Values) -> tuple[Indices, Indices]:
        """Return the rows of X that are among these, and their places here."""
        known, keys = _keys(self.X), _keys(X + 0)
        places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        rows = np.flatnonzero(known[places] == keys)
        return rows, places[rows]


def _keys(X: Values) -> NDArray[np.void]:
    return np.ascontiguousarray(X).view(f"V{X.shape[1] * X.itemsize}")[:, 0]


def merged_copies(
    X: Values, y: NDArray[Any], has_classes: bool, weights: Floats, threads: int
) -> tuple[Floats, Indices] | None:
    """Return each row's weight and count after merging, or None if copies are not the rule."""
    present, keys = (weights > 0).astype(np.float64), y.astype(np.float64)
    equal = MergedRows(X, keys, present, threads)
    groups = y[equal.rows] if has_classes else np.zeros(len(equal.rows), np.int64)
    repeated = np.bincount(groups, equal.weights * (equal.weights > 1))
    # A small class with a few copies is no reason to merge.
    if not (
        2 * repeated >= np.maximum(np.bincount(groups, equal.weights), present.sum() / 10)
    ).any():
        return None
    patterns = len(MergedRows(X, np.zeros(len(y)), present, threads).rows)
    shares = np.unique(y[weights > 0], return_counts=True)[1] / present.sum()
    by_chance = (present.sum() - patterns) * (1 - np.sum(shares**2))
    if len(equal.rows) - patterns >= _MAX_DISAGREEMENT * by_chance:
        return None
    totals, counts = np.zeros(len(y)), np.zeros(len(y), np.int64)
    totals[equal.rows], counts[equal.rows] = equal.totals(weights), equal.weights
    return totals, counts


def copies_of(X: Values, y: NDArray[Any], counts: Indices) -> Copies:
    rows = np.flatnonzero(counts > 1)
    rows = rows[np.argsort(_keys(X[rows] + 0), kind="stable")]
    return Copies(X[rows] + 0, y[rows].astype(np.float64), counts[rows])
