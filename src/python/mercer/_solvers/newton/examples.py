"""The labelled rows of a model on features, as Newton's method reads them.

It reaches them only through `Examples` and `Margins`, so they may be in memory or on a cluster.

`Margins` serve the squared hinge. A row's slack is 1 − y·f. Its gain is how much a whole step
lowers that slack.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mercer._solvers.regression.design_matrix import BasisExpansion, DesignMatrix
from mercer._solvers.regression.outliers import LinearModel
from mercer._solvers.regression.statistics import Origins, SufficientStatistics
from mercer._support.arrays import Floats, Indices, batches
from mercer._support.progress import Progress

Mask: TypeAlias = NDArray[np.bool_]
# A function from some rows to terms that add up over the rows.
Summand: TypeAlias = Callable[["LabelledRows"], tuple[Any, ...]]

# A summand holds about this many numbers for each row and function.
_WORKSPACE = 8


class Slacks(NamedTuple):
    """The loss along a step is Σ weights · max(0, slack − length · gain)², plus a constant."""

    slack: Floats
    gain: Floats
    weights: Floats
    is_exact: bool  # whether the whole step keeps the same rows inside


class Margins(Protocol):
    """The rows' slacks under one function, which starts at zero."""

    def inside_statistics(self) -> SufficientStatistics | None:
        """Return the statistics of the rows inside the margin, if there are any."""

    def line(self, step: LinearModel) -> Slacks:
        """Return the loss along this step, and remember the step."""

    def move(self, length: float) -> float:
        """Move this far along the remembered step, and return the loss there."""


class Examples(Protocol):
    """The labelled rows."""

    @property
    def origins(self) -> Origins:
        """The origins for statistics of these rows, with a target for each function."""

    def total(self, label: str, summand: Summand) -> Any:
        """Return the sums of the summand's terms over all rows. `label` names the pass."""

    def statistics(self, progress: Progress) -> SufficientStatistics:
        """Return the statistics of all rows, with a target of ±1 for each function."""

    def margins(self, column: int, statistics: SufficientStatistics) -> Margins:
        """Return one function's margins, which may change the given statistics in place."""

    def with_capped_weights(self, origin: Floats, limit: float) -> "Examples":
        """Return the rows with their weights lowered until no w·‖φ − origin‖² is above `limit`."""


@dataclass(frozen=True)
class Signs:
    """Targets of ±1 that are made on demand, with a column for each of the positive labels."""

    labels: Indices
    positives: Sequence[int]

    def __getitem__(self, rows: Indices) -> Floats:
        return np.where(self.labels[rows, None] == self.positives, 1.0, -1.0)


class LabelledRows(NamedTuple):
    """`Examples` in memory."""

    design: DesignMatrix
    signs: Signs
    weights: Floats

    @property
    def origins(self) -> Origins:
        return self.design.origins(self.signs, self.weights)

    def total(self, label: str, summand: Summand) -> Any:
        labels, positives, sums = self.signs.labels, self.signs.positives, None
        for rows, batch in batches(self.design.X, _WORKSPACE * len(positives)):
            design, signs = self.design._replace(X=batch), Signs(labels[rows], positives)
            terms = summand(LabelledRows(design, signs, self.weights[rows]))
            sums = terms if sums is None else tuple(map(operator.add, sums, terms))
        return sums

    def statistics(self, progress: Progress) -> SufficientStatistics:
        return self.design.statistics(self.origins, self.signs, self.weights, progress)

    def margins(self, column: int, statistics: SufficientStatistics) -> Margins:
        return _LocalMargins(self, column, statistics)

    def with_capped_weights(self, origin: Floats, limit: float) -> "LabelledRows":
        weights, design = self.weights.copy(), self.design
        for rows, batch in batches(design.X, design.basis.width):
            shifted = design.basis.block(batch, design.threads) - origin
            with np.errstate(divide="ignore", over="ignore"):
                most = limit / np.einsum("ij,ij->i", shifted, shifted)
            weights[rows] = np.minimum(weights[rows], most)
        return self._replace(weights=weights)

    def values(self, models: LinearModel) -> Floats:
        """Return f, with a column for each model."""
        return BasisExpansion(self.design.basis, models)(self.design.X, self.design.threads)

    def gains(self, column: int, models: LinearModel) -> Floats:
        """Return y·f, with a column for each model."""
        values = self.values(models)
        is_positive = self.signs.labels == self.signs.positives[column]
        values *= (2 * is_positive.view(np.int8) - 1)[:, None]
        return values

    def inside(self, slack: Floats, gain: Floats | float = 0) -> Mask:
        return (slack > gain) & (self.weights > 0)

    def loss(self, slack: Floats) -> float:
        return float(np.einsum("i,i", self.weights, np.maximum(slack, 0) ** 2))

    def exchange(
        self, column: int, statistics: SufficientStatistics, before: Mask, after: Mask
    ) -> SufficientStatistics:
        """Add the rows that enter the margin, and take away those that leave."""
        targets = Signs(self.signs.labels, [self.signs.positives[column]])
        self.design.add_to(statistics, targets, self.weights * (after & ~before))
        return self.design.add_to(statistics, targets, self.weights * (before & ~after), sign=-1)


def should_recompute(inside: int, changed: int) -> bool:
    """Return whether new statistics cost less than an update. They also clear its rounding."""
    return inside < changed


class _LocalMargins:
    def __init__(self, rows: LabelledRows, column: int, statistics: SufficientStatistics) -> None:
        self._rows, self._column, self._statistics = rows, column, statistics
        self._slack = np.ones(len(rows.weights))
        self._summed = rows.inside(self._slack)

    def inside_statistics(self) -> SufficientStatistics | None:
        before, inside = self._summed, self._rows.inside(self._slack)
        if should_recompute(int(np.count_nonzero(inside)), int(np.count_nonzero(inside != before))):
            self._statistics = SufficientStatistics(self._statistics.origins)
            before = np.zeros_like(before)
        self._rows.exchange(self._column, self._statistics, before, inside)
        self._summed = inside
        return self._statistics if inside.any() else None

    def line(self, step: LinearModel) -> Slacks:
        self._gain = self._rows.gains(self._column, step)[:, 0]
        is_exact = np.array_equal(self._summed, self._rows.inside(self._slack, self._gain))
        return Slacks(self._slack, self._gain, self._rows.weights, is_exact)

    def move(self, length: float) -> float:
        self._slack -= length * self._gain
        del self._gain  # With millions of rows, each such vector counts.
        return self._rows.loss(self._slack)
