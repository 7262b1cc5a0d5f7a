"""The perceptron's epochs, for several functions against one matrix.

After a mistake on row i, a function gains step[i] · (k(xᵢ, ·) + bias). The functions' values at all
the rows are kept up to date. A run of rows is visited in halves, and each half's updates reach the
other in one product, so a linear kernel takes time in proportion to n log n.
"""

import math
from typing import NamedTuple

import numpy as np

from mercer._engine import loops
from mercer._engine.gram import Gram
from mercer._support.arrays import Floats, Indices

_BLOCK_ROWS = 256

# An epoch has about this many visits for each distinct row at most, unless that is few in all.
_VISITS_PER_ROW = 4
_FEW_VISITS = 2048


class Visits(NamedTuple):
    """A row's copies are spread over several visits, so that a shuffle mixes them with the rest."""

    rows: Indices
    weights: Floats  # the copies that each visit takes in a run

    @classmethod
    def spread(cls, rows: Indices, weights: Floats) -> "Visits":
        most = max(_VISITS_PER_ROW * len(rows), _FEW_VISITS)
        counts = np.maximum(np.ceil(weights * min(most / weights.sum(), 1)), 1).astype(np.int64)
        return cls(np.repeat(rows, counts), np.repeat(weights / counts, counts))


class Perceptron:
    """`steps` and `values` have a row for each visit, and a column for each function."""

    def __init__(
        self,
        gram: Gram,
        weights: Floats,
        steps: Floats,
        values: Floats,
        bias: float,
        time: float,
        threads: int,
    ) -> None:
        self._gram, self._weights, self._steps, self._values = gram, weights, steps, values
        self._bias, self._threads = bias, threads
        self.time = time  # the total weight of all visits so far
        # Each row's updates, and their sum weighted by the times before them, for the average.
        self.updates, self.delays = np.zeros((2, *steps.shape))

    def epoch(self, order: Indices) -> float:
        """Returns the share of the visits on which it erred."""
        return len(self._visit(order)[0]) / len(order)

    def settle_average(self) -> None:
        """After an epoch with no mistake, lets time pass until the average has none either.

        The average is f − g / time, where g is the function of the delays.
        """
        erred = np.flatnonzero(self.updates.any(axis=1))
        lags = self._function(np.arange(len(self._values)), erred, self.delays[erred])
        needed = float((lags / self._values).max())
        if needed >= self.time and math.isfinite(2 * needed):
            self.time = 2 * needed

    def _visit(self, rows: Indices) -> tuple[Indices, Floats]:
        """Returns the rows on which it erred, and their updates, which other rows have not seen."""
        if len(rows) <= _BLOCK_ROWS:
            return self._visit_block(rows)
        first, second = np.split(rows, [_BLOCK_ROWS * math.ceil(len(rows) / 2 / _BLOCK_ROWS)])
        early = self._visit(first)
        self._pass_on(second, *early)
        late = self._visit(second)
        self._pass_on(first, *late)
        return np.concatenate([early[0], late[0]]), np.concatenate([early[1], late[1]])

    def _visit_block(self, rows: Indices) -> tuple[Indices, Floats]:
        steps, values, weights = self._steps[rows], self._values[rows], self._weights[rows]
        starts = self.time + np.cumsum(weights) - weights
        self.time += float(weights.sum())
        if (np.sign(steps) * values > 0).all():
            return rows[:0], steps[:0]
        block = self._gram.subset(rows, rows).to_array()
        counts = loops.perceptron_visit(block, steps.T, values.T, weights, self._bias).T
        erred = counts.any(axis=1)
        counts, steps, whole = counts[erred], steps[erred], np.floor(counts[erred])
        # The steps of one visit follow each other, one unit of time apart.
        delays = counts * starts[erred, None] + whole * (counts - (whole + 1) / 2)
        self.updates[rows[erred]] += counts * steps
        self.delays[rows[erred]] += delays * steps
        self._pass_on(rows, rows[erred], counts * steps)
        return rows[erred], counts * steps

    def _pass_on(self, rows: Indices, erred: Indices, updates: Floats) -> None:
        if len(erred):
            self._values[rows] += self._function(rows, erred, updates)

    def _function(self, rows: Indices, centres: Indices, coef: Floats) -> Floats:
        values = self._gram.subset(rows, centres).matmul(coef)
        values += self._bias * coef.sum(axis=0)
        return values
