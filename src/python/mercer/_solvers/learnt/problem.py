"""The rows and targets from which a kernel is learnt."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mercer._support.arrays import Floats, Indices, Values


class Coding(NamedTuple):
    """Numbers, or classes as one-hot columns, centred and scaled to a mean variance of 1.

    Two classes take one column, which is that of the second.
    """

    classes: int  # 0 for numbers
    mean: Floats
    scale: float

    @classmethod
    def of(cls, y: NDArray[Any], classes: int, weights: Floats) -> Self:
        if classes:
            mean = np.bincount(y, weights, classes)[int(classes == 2) :] / weights.sum()
            return cls(classes, mean, float(np.sqrt(np.mean(mean * (1 - mean)))) or 1.0)
        unit = float(np.abs(y).max()) or 1.0  # In this unit, no square overflows.
        mean = np.average(y / unit, weights=weights)
        deviation = float(np.sqrt(np.average((y / unit - mean) ** 2, weights=weights)))
        return cls(0, np.array([mean * unit]), deviation * unit or unit)

    def encode(self, y: NDArray[Any]) -> Floats:
        values = y[:, None]
        if self.classes:
            values = values == np.arange(int(self.classes == 2), self.classes)
        return np.asarray(values / self.scale - self.mean / self.scale)

    def decode(self, values: Floats) -> Floats:
        """Undo the scaling. The result has one column for numbers, or one for each class."""
        values = (values + self.mean / self.scale) * self.scale
        return np.hstack([1 - values, values]) if self.classes == 2 else values


class Problem(NamedTuple):
    """Training rows in random order, so that the first few are always a fair sample."""

    X: Values
    y: NDArray[Any]  # numbers, or each row's position among the classes
    coding: Coding
    weights: Floats  # They are positive, with a mean of about 1.
    sources: Indices  # Columns with the same number share a scale, as a category's levels do.

    @classmethod
    def of(
        cls, X: Values, y: NDArray[Any], classes: int, weights: Floats, sources: Indices
    ) -> Self:
        # A row far lighter than the others has no effect, and its noise would overflow.
        weights = np.maximum(weights / weights.max(), 1e-12)
        weights /= weights.mean()
        return cls(X, y, Coding.of(y, classes, weights), weights, sources)

    def as_evidence(self) -> Self:
        """Return the problem with weights that add up to the effective number of rows.

        That is how many equal rows would say as much (Kish, 1965). A heavy row is still only one
        observation, so the weights are first truncated as Ionides (2008) proposes.
        """
        weights = np.minimum(self.weights, self.weights.sum() / np.sqrt(len(self.weights)))
        return self._replace(weights=weights * weights.sum() / np.sum(weights**2))

    def targets(self) -> Floats:
        return self.coding.encode(self.y)

    def take(self, rows: Indices | slice) -> Self:
        return self._replace(X=self.X[rows], y=self.y[rows], weights=self.weights[rows])
