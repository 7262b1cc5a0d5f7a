"""The perceptron's epochs, for several functions that share one kernel matrix.

After a mistake on row i, a function gains steps[i] · (k(xᵢ, ·) + bias). The functions' values at
all the rows are kept up to date. A run of rows is visited in two halves, and each half's updates
reach the other in one product. So a linear kernel takes time in proportion to n log n.

Time is the total weight of the visits so far. The mean of the functions over time has the
coefficients updates − timed_updates / time, where each timed update is multiplied by its time.
"""

import math
from typing import NamedTuple

import numpy as np

from mercer._engine import loops
from mercer._engine.gram import Gram
from mercer._support.arrays import Floats, Indices

_BLOCK_ROWS = 256

# An epoch has at most about this many visits per distinct row, or this many in all if that is more.
_VISITS_PER_ROW = 4
_FEW_VISITS = 2048


class Visits(NamedTuple):
    """The rows of an epoch before it is shuffled. The visits to one row are next to each other."""

    rows: Indices
    weights: Floats  # how many copies of its row each visit takes, one after the other

    def split(self) -> "Visits":
        """Split heavy rows into several visits, which a shuffle can mix with the other rows."""
        limit, weights = max(_VISITS_PER_ROW * len(self.rows), _FEW_VISITS), self.weights
        counts = np.maximum(np.ceil(weights * min(limit / weights.sum(), 1)), 1).astype(np.int64)
        return Visits(np.repeat(self.rows, counts), np.repeat(weights / counts, counts))

    def joined(self) -> "Visits":
        """Return one visit for each row, with the total of its `weights`."""
        starts = np.flatnonzero(np.diff(self.rows, prepend=-1))
        return Visits(self.rows[starts], np.add.reduceat(self.weights, starts))


class Perceptron:
    """A run of epochs. `steps` and `values` have a row per visit and a column per function."""

    def __init__(
        self, gram: Gram, weights: Floats, steps: Floats, values: Floats, bias: float, time: float
    ) -> None:
        self._gram, self._weights, self._steps, self._values = gram, weights, steps, values
        self._bias, self.time = bias, time
        self.updates, self.timed_updates = np.zeros((2, *steps.shape))

    def epoch(self, random: np.random.RandomState | None) -> float:
        """Make all visits, shuffled if `random` is given. Return the share that had a mistake."""
        count = len(self._weights)
        order = np.arange(count) if random is None else random.permutation(count)
        return len(self._visit(order)[0]) / count

    def extend_time(self) -> None:
        """After an epoch with no mistake, let time pass until the mean function has none."""
        mistakes = np.flatnonzero(self.updates.any(axis=1))
        lags = self._function(np.arange(len(self._values)), mistakes, self.timed_updates[mistakes])
        needed = float((lags / self._values).max())
        if needed >= self.time and math.isfinite(2 * needed):
            self.time = 2 * needed

    def _visit(self, rows: Indices) -> tuple[Indices, Floats]:
        """Return the rows with a mistake, and their updates, which no other row has seen yet."""
        if len(rows) <= _BLOCK_ROWS:
            return self._visit_block(rows)
        first, second = np.split(rows, [_BLOCK_ROWS * math.ceil(len(rows) / 2 / _BLOCK_ROWS)])
        early = self._visit(first)
        self._propagate(second, *early)
        late = self._visit(second)
        self._propagate(first, *late)
        return np.concatenate([early[0], late[0]]), np.concatenate([early[1], late[1]])

    def _visit_block(self, rows: Indices) -> tuple[Indices, Floats]:
        steps, values, weights = self._steps[rows], self._values[rows], self._weights[rows]
        starts = self.time + np.cumsum(weights) - weights
        self.time += float(weights.sum())
        if (np.sign(steps) * values > 0).all():
            return rows[:0], steps[:0]
        block = self._gram.subset(rows, rows).to_array()
        counts = loops.perceptron_visit(block, steps.T, values.T, weights, self._bias).T
        mistakes = counts.any(axis=1)
        counts, steps, whole = counts[mistakes], steps[mistakes], np.floor(counts[mistakes])
        # The steps of one visit follow each other, one unit of time apart.
        times = counts * starts[mistakes, None] + whole * (counts - (whole + 1) / 2)
        self.updates[rows[mistakes]] += counts * steps
        self.timed_updates[rows[mistakes]] += times * steps
        self._propagate(rows, rows[mistakes], counts * steps)
        return rows[mistakes], counts * steps

    def _propagate(self, rows: Indices, mistakes: Indices, updates: Floats) -> None:
        if len(mistakes):
            self._values[rows] += self._function(rows, mistakes, updates)

    def _function(self, rows: Indices, centres: Indices, coef: Floats) -> Floats:
        values = self._gram.subset(rows, centres).matmul(coef)
        values += self._bias * coef.sum(axis=0)
        return values
