"""The rows and targets from which a kernel is learnt."""

from typing import NamedTuple, Self

import numpy as np

from mercer._support.arrays import Floats, Indices, Values


class Targets(NamedTuple):
    """Numbers, or classes as one-hot columns, centred and scaled to a mean variance of 1.

    Two classes take one column, which is that of the second. `y` holds the numbers or the classes'
    positions, and the columns are made only for the rows that are asked for.
    """

    y: Floats | Indices
    classes: int  # 0 for numbers
    mean: Floats
    scale: float

    @classmethod
    def of(cls, y: Floats | Indices, classes: int, weights: Floats) -> Self:
        if classes:
            mean = np.bincount(y, weights, classes)[int(classes == 2) :] / weights.sum()
            return cls(y, classes, mean, float(np.sqrt(np.mean(mean * (1 - mean)))) or 1.0)
        unit = float(np.abs(y).max()) or 1.0  # In this unit, no square overflows.
        mean = np.average(y / unit, weights=weights)
        deviation = float(np.sqrt(np.average((y / unit - mean) ** 2, weights=weights)))
        return cls(y, 0, np.array([mean * unit]), deviation * unit or 1.0)

    def at(self, rows: Indices | slice) -> Floats:
        values = self.y[rows, None]
        if self.classes:
            values = values == np.arange(int(self.classes == 2), self.classes)
        return np.asarray(values / self.scale - self.mean / self.scale)

    def restored(self, values: Floats) -> Floats:
        """Undo the scaling. The result has one column for numbers, or one for each class."""
        values = (values + self.mean / self.scale) * self.scale
        return np.hstack([1 - values, values]) if self.classes == 2 else values


class Problem(NamedTuple):
    X: Values
    targets: Targets
    weights: Floats  # They are positive, with a mean of about 1.
    sources: Indices  # Columns with the same number share a scale, as a category's levels do.

    def take(self, rows: Indices | slice) -> Self:
        targets = self.targets._replace(y=self.targets.y[rows])
        return self._replace(X=self.X[rows], targets=targets, weights=self.weights[rows])
