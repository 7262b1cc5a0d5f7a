"""Run the passes of Newton's method over rows that are on a cluster.

No vector over the rows is kept anywhere: a task computes its values again from the coefficients. A
step of the squared hinge takes two passes, one for the line search and one for the rows that cross
the margin.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from mercer._estimators.classes import positive_classes
from mercer._solvers.newton.examples import LabelledRows, Signs, Slacks, Summand, should_recompute
from mercer._solvers.newton.loop import MAX_STEP
from mercer._solvers.regression.design_matrix import BasisFunctions, DesignMatrix
from mercer._solvers.regression.outliers import LinearModel
from mercer._solvers.regression.statistics import Origins, SufficientStatistics
from mercer._support.arrays import Floats
from mercer._support.progress import Progress
from mercer.dask._chunks import Chunk, Chunks
from mercer.dask._graphs import added
from mercer.dask._validation import ChunkValidator

# Rows that cross the margin between two of these lengths share a bin. The lengths start very small,
# because hard problems take tiny steps.
_LENGTHS = np.concatenate(
    [[0], np.geomspace(2**-40, 2**-4, 1024, endpoint=False), np.linspace(2**-4, MAX_STEP, 1024)]
)
_BINS = len(_LENGTHS) + 1


@dataclass(frozen=True)
class ChunkLabeller:
    """Turns a chunk into the `LabelledRows` that the solver in memory works on."""

    validator: ChunkValidator
    class_weights: Floats
    weight_cap: tuple[Floats, float] | None = None

    def __call__(self, chunk: Chunk, basis: BasisFunctions) -> LabelledRows:
        X, _, weights, labels = self.validator(chunk)
        signs = Signs(labels, positive_classes(len(self.class_weights)))
        rows = LabelledRows(DesignMatrix(basis, X, 1), signs, self.class_weights[labels] * weights)
        return rows if self.weight_cap is None else rows.with_capped_weights(*self.weight_cap)


@dataclass(frozen=True)
class RemoteExamples:
    """`Examples` on a cluster. Each method is a pass over the chunks."""

    chunks: Chunks
    labeller: ChunkLabeller
    basis: Delayed
    origins: Origins

    def statistics(self, progress: Progress) -> SufficientStatistics:
        statistics: SufficientStatistics = self.total("sums", partial(_sums, self.origins))[0]
        progress(1)
        return statistics

    def margins(self, column: int, statistics: SufficientStatistics) -> "_RemoteMargins":
        return _RemoteMargins(self, column, statistics)

    def with_capped_weights(self, origin: Floats, limit: float) -> "RemoteExamples":
        return replace(self, labeller=replace(self.labeller, weight_cap=(origin, limit)))

    def total(self, label: str, summand: Summand) -> Any:
        of_chunk = partial(_chunk_total, label, summand, self.labeller)
        return self.chunks.reduce(label, of_chunk, added, self.basis)


class _RemoteMargins:
    def __init__(
        self, examples: RemoteExamples, column: int, statistics: SufficientStatistics
    ) -> None:
        self._examples, self._column, self._statistics = examples, column, statistics
        self._model = LinearModel(np.zeros((statistics.width, 1)), np.zeros(1))
        self._summed: int | None = None  # how many rows are in the sums; None means all

    def inside_statistics(self) -> SufficientStatistics | None:
        return None if self._summed == 0 else self._statistics

    def line(self, step: LinearModel) -> Slacks:
        line = partial(_line, self._column, LinearModel.joined(self._model, step))
        products, weights, inside, changed = self._examples.total("line", line)
        self._step, self._clears_most = step, should_recompute(inside, changed)
        used = weights > 0
        gain = np.repeat([-1.0, 1.0], _BINS)[used]
        return Slacks(gain * products[used] / weights[used], gain, weights[used], changed == 0)

    def move(self, length: float) -> float:
        old, self._model = self._model, self._model.plus(self._step, length)
        models = LinearModel.joined(old, self._model)
        for recompute in (self._clears_most and length > 0.5, True):
            crossing = partial(_crossing, self._column, models, self._statistics.origins, recompute)
            change, loss, before, after, changed = self._examples.total("margin", crossing)
            # Rounding can count a row on the margin as inside in one pass, but not in the next.
            if recompute or (
                self._summed in (None, before) and not should_recompute(after, changed)
            ):
                break
        if recompute:
            self._statistics = SufficientStatistics(self._statistics.origins)
        self._statistics += change
        self._summed = after
        return float(loss)


def _chunk_total(
    label: str, summand: Summand, labeller: ChunkLabeller, chunk: Chunk, basis: BasisFunctions
) -> Any:
    return labeller(chunk, basis).total(label, summand)


def _sums(origins: Origins, rows: LabelledRows) -> tuple[SufficientStatistics]:
    return (rows.design.statistics(origins, rows.signs, rows.weights),)


def _line(column: int, models: LinearModel, rows: LabelledRows) -> tuple[Floats, Floats, int, int]:
    """Return Σ w·gain·slack and Σ w·gain² for each bin, and two counts of rows.

    The counts are of the rows inside the margin after a whole step, and of those that cross it. A
    bin acts as one row, whose slope is that of its rows except at lengths within the bin.
    """
    margin, gain = rows.gains(column, models).T
    slack = 1 - margin
    with np.errstate(all="ignore"):  # A row without gain never crosses, and adds nothing.
        bins = np.searchsorted(_LENGTHS, slack / gain) + _BINS * (gain > 0)
    weighted, after = rows.weights * gain, rows.inside(slack, gain)
    return (
        np.bincount(bins, weighted * slack, 2 * _BINS).astype(np.float64),
        np.bincount(bins, weighted * gain, 2 * _BINS).astype(np.float64),
        int(after.sum()),
        int((after != rows.inside(slack)).sum()),
    )


def _crossing(
    column: int, models: LinearModel, origins: Origins, recompute: bool, rows: LabelledRows
) -> tuple[SufficientStatistics | float, float, int, int, int]:
    """Return the statistics' change, the loss, and the rows inside before, after and crossing."""
    old, new = 1 - rows.gains(column, models).T
    before, after = rows.inside(old) & (not recompute), rows.inside(new)
    changed = int((before != after).sum())
    change = rows.exchange(column, SufficientStatistics(origins), before, after) if changed else 0.0
    return change, rows.loss(new), int(before.sum()), int(after.sum()), changed
