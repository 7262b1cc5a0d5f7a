"""Equal training rows, merged into one weighted row each.

A solver then sees the same problem, however the rows were ordered, repeated or weighted. So a
weight of k gives exactly the model of k copies.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer._engine.native import core, native_input
from mercer._support.arrays import Floats, Indices, Rows, is_float_table


def row_keys(targets: Floats, threads: int) -> Floats:
    """Return one key for each row of a table of targets. Equal rows get equal keys."""
    if targets.shape[1] == 1:
        return np.ascontiguousarray(targets[:, 0])
    keys, ones = np.zeros(len(targets)), np.ones(len(targets))
    equal = MergedRows(np.ascontiguousarray(targets), keys, ones, threads)
    equal.to_copies(np.arange(len(equal.rows)), keys)
    return keys


class MergedRows:
    """The rows of positive weight, sorted by target, and merged where features and target agree.

    If X is None or is not a table of floats, the rows are only sorted. `rows` holds the number of
    one copy of each merged row, and `weights` holds the total weight of its copies.
    """

    def __init__(self, X: Rows | None, targets: Floats, weights: Floats, threads: int) -> None:
        rows = np.flatnonzero(weights)
        if X is None or not is_float_table(X):
            self._order = rows[np.argsort(targets[rows], kind="stable")]
            self._starts = np.arange(len(rows))
        else:
            self._order, self._starts = native_input(X).equal_rows(rows, targets, threads)
        self.rows: Indices = self._order[self._starts]
        self.weights: Floats = self.totals(weights)

    def totals(self, values: Floats) -> Floats:
        """Return the sums of `values` over the copies of each merged row, along the last axis."""
        sums: Floats = np.add.reduceat(values[..., self._order], self._starts, axis=-1)
        return sums

    def counts(self, weights: Floats) -> Indices:
        """Return each merged row's number of copies. Weights count as copies if all are whole."""
        if (weights % 1).any() or weights.max() > 1e12:
            return np.diff(self._starts, append=len(self._order))
        return self.weights.astype(np.int64)

    def to_copies(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        """Write each merged row's entry of `values` to all its copies in `out`."""
        counts = np.diff(self._starts, append=len(self._order))
        out[self._order] = np.repeat(values, counts, axis=0)

    def spread(self, coef: Floats, bounds: Floats) -> tuple[Indices, Floats]:
        """Share each merged row's column of `coef` among its copies, within each copy's bound.

        Return the rows that are left with a non-zero coefficient, and their columns.
        """
        shares = core.spread_over_copies(coef, self._starts, bounds[self._order])
        used = shares.any(axis=0)
        return self._order[used], shares[:, used]
