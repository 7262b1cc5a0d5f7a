"""Equal training rows, merged into one weighted row each.

A solver then sees the same problem, however the rows were ordered, repeated or weighted. So a
weight of k gives exactly the model of k copies.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer._engine.native import core, native_input
from mercer._support.arrays import Floats, Indices, Rows, is_float_table, is_sparse
from mercer._support.readings import cell_kinds, columns_of
from mercer._support.sequences import as_text

FEW_DISAGREE = 0.1  # as a share of the rows that have copies

# Copies are no accident if a row would have fewer than this many by chance, among a sample.
_RARE_COINCIDENCE, _SAMPLE_ROWS = 0.1, 1000


def row_keys(targets: Floats, threads: int) -> Floats:
    """Return one key for each row of a table of targets. Equal rows get equal keys."""
    if targets.shape[1] == 1:
        return np.ascontiguousarray(targets[:, 0])
    keys, ones = np.zeros(len(targets)), np.ones(len(targets))
    equal = MergedRows(np.ascontiguousarray(targets), keys, ones, threads)
    equal.to_copies(np.arange(len(equal.rows)), keys)
    return keys


def comparable_rows(X: Rows | None, rows: Indices) -> Rows | None:
    """Return a table of floats in which any of these rows are equal if they are in X, or None."""
    if X is None or is_float_table(X):
        return X
    if (kinds := cell_kinds(X)) is None:
        return None
    table = np.zeros((len(X), len(kinds)))
    for at, (kind, cells) in enumerate(zip(kinds, columns_of(X[rows]), strict=True)):
        if kind == "series":
            cells = [(len(each), (each + 0).tobytes()) for each in cells]  # −0.0 becomes 0.0
        elif kind == "strings":
            cells = list(map(as_text, cells))
        if kind != "vectors":  # a rank does not depend on the rows' order
            ranks = {cell: rank for rank, cell in enumerate(sorted(set(cells)))}
            cells = [ranks[cell] for cell in cells]
        table[rows, at] = cells
    return table


def _repeat_by_chance(X: Rows, rows: Indices) -> bool:
    """Say whether such rows would often be equal if their columns were independent."""
    sample = np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS]
    differs = X[sample] != X[np.roll(sample, 1)]
    # A sparse matrix may have too many columns for an array of their sums.
    differences = np.unique_counts(differs.indices).counts if is_sparse(X) else differs.sum(axis=0)
    return bool(len(sample) * np.prod(1 - differences / (len(sample) + 1)) >= _RARE_COINCIDENCE)


class MergedRows:
    """The rows of positive weight, sorted by target, and merged where features and target agree.

    If X is None, or holds more than floats, strings and series, the rows are only sorted. `rows`
    holds the number of one copy of each merged row, and `weights` the total weight of its copies.
    """

    def __init__(self, X: Rows | None, targets: Floats, weights: Floats, threads: int) -> None:
        rows = np.flatnonzero(weights)
        if (X := comparable_rows(X, rows)) is None:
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

    def observations(self, X: Rows, weights: Floats, threads: int) -> Indices:
        """Return how many separate observations each merged row stands for.

        Rows of a few categories repeat by chance, so each copy counts. So it does if equal rows
        often have different targets. Other copies come from weights or from oversampling.
        """
        counts = self.counts(weights)
        if counts.max() == 1 or (table := comparable_rows(X, self.rows)) is None:
            return counts
        if _repeat_by_chance(table, self.rows):
            return counts
        _, places = native_input(table).equal_rows(self.rows, np.zeros(len(weights)), threads)
        disagree = len(self.rows) - len(places) > FEW_DISAGREE * np.count_nonzero(counts > 1)
        return counts if disagree else np.ones_like(counts)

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
