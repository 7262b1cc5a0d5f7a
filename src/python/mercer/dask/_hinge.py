"""The rows of a classifier on a cluster, as Newton's method sees them.

No vector over the rows is kept anywhere: a task computes its slacks again from the coefficients. A
step takes two passes, one for the line search and one for the rows that cross the margin.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from mercer._estimators.classes import positive_classes
from mercer._solvers.regression.design_matrix import BasisFunctions, DesignMatrix
from mercer._solvers.regression.hinge import (
    LONGEST_STEP,
    LabelledRows,
    Line,
    Margins,
    starts_afresh,
)
from mercer._solvers.regression.statistics import LinearModel, Origins, SufficientStatistics
from mercer._support.arrays import Floats
from mercer._support.progress import Progress
from mercer.dask._chunks import Chunk, Chunks
from mercer.dask._graphs import added
from mercer.dask._validation import Reader

# Rows that cross the margin between two of these lengths are merged. Hard problems take tiny steps.
_LENGTHS = np.concatenate(
    [[0], np.geomspace(2**-40, 2**-4, 1024, endpoint=False), np.linspace(2**-4, LONGEST_STEP, 1024)]
)
_BINS = len(_LENGTHS) + 1


@dataclass(frozen=True)
class Labeller:
    reader: Reader
    class_weights: Floats
    softening: tuple[Floats, float] | None = None

    def __call__(self, chunk: Chunk, basis: BasisFunctions) -> LabelledRows:
        X, _, weights, labels = self.reader(chunk)
        positives = positive_classes(len(self.class_weights))
        costs = self.class_weights[labels] * weights
        rows = LabelledRows(DesignMatrix(basis, X, 1), labels, positives, costs)
        return rows if self.softening is None else rows.softened(*self.softening)


@dataclass(frozen=True)
class RemoteExamples:
    chunks: Chunks
    labeller: Labeller
    basis: Delayed
    origins: Origins

    def sums(self, progress: Progress) -> SufficientStatistics:
        moments: SufficientStatistics = self.total("sums", partial(_sums, self.origins))[0]
        progress(1)
        return moments

    def margins(self, column: int, sums: SufficientStatistics) -> Margins:
        return _RemoteMargins(self, column, sums)

    def softened(self, origin: Floats, limit: float) -> "RemoteExamples":
        return replace(self, labeller=replace(self.labeller, softening=(origin, limit)))

    def total(self, label: str, function: Callable[[LabelledRows], tuple[Any, ...]]) -> Any:
        of_chunk = partial(_labelled, function, self.labeller)
        return self.chunks.reduce(label, of_chunk, added, self.basis)


class _RemoteMargins:
    def __init__(self, examples: RemoteExamples, column: int, sums: SufficientStatistics) -> None:
        self._examples, self._column, self._sums = examples, column, sums
        self._model = LinearModel(np.zeros((sums.width, 1)), np.zeros(1))
        self._summed: int | None = None  # how many rows are in the sums, unless all are

    def inside_sums(self) -> SufficientStatistics | None:
        return None if self._summed == 0 else self._sums

    def aim(self, step: LinearModel) -> Line:
        line = partial(_line, self._column, _side_by_side(self._model, step))
        products, weights, inside, changed = self._examples.total("line", line)
        self._step, self._clears_most = step, starts_afresh(inside, changed)
        used = weights > 0
        gain = np.repeat([-1.0, 1.0], _BINS)[used]
        return Line(gain * products[used] / weights[used], gain, weights[used], changed == 0)

    def move(self, length: float) -> float:
        old, step = self._model, self._step
        self._model = LinearModel(*(a + length * b for a, b in zip(old, step, strict=True)))
        models = _side_by_side(old, self._model)
        for afresh in (self._clears_most and length > 0.5, True):
            crossing = partial(_crossing, self._column, models, self._sums.origins, afresh)
            change, loss, before, after, changed = self._examples.total("margin", crossing)
            # Rounding can put a row that is on the margin inside in one pass, and not in the next.
            if afresh or (self._summed in (None, before) and not starts_afresh(after, changed)):
                break
        if afresh:
            self._sums = self._sums.emptied()
        self._sums += change
        self._summed = after
        return float(loss)


def _side_by_side(first: LinearModel, second: LinearModel) -> LinearModel:
    return LinearModel(*map(np.hstack, zip(first, second, strict=True)))


def _labelled(
    function: Callable[[LabelledRows], Any], labeller: Labeller, chunk: Chunk, basis: BasisFunctions
) -> Any:
    return function(labeller(chunk, basis))


def _sums(origins: Origins, rows: LabelledRows) -> tuple[SufficientStatistics]:
    return (rows.design.add_to(SufficientStatistics(*origins), rows.targets, rows.weights),)


def _line(column: int, models: LinearModel, rows: LabelledRows) -> tuple[Floats, Floats, int, int]:
    """Σ w·gain·slack and Σ w·gain² of each bin, and the counts inside and changed by a whole step.

    A bin acts as one row, which pulls just as its rows do, except at lengths within the bin.
    """
    margin, gain = rows.gains(column, models).T
    slack = 1 - margin
    with np.errstate(all="ignore"):  # a row without gain never crosses, and adds nothing to its bin
        bins = np.searchsorted(_LENGTHS, slack / gain) + _BINS * (gain > 0)
    pull, after = rows.weights * gain, rows.inside(slack, gain)
    return (
        np.bincount(bins, pull * slack, 2 * _BINS).astype(np.float64),
        np.bincount(bins, pull * gain, 2 * _BINS).astype(np.float64),
        int(after.sum()),
        int((after != rows.inside(slack)).sum()),
    )


def _crossing(
    column: int,
    models: LinearModel,
    origins: Origins,
    afresh: bool,
    rows: LabelledRows,
) -> tuple[SufficientStatistics | float, float, int, int, int]:
    """The change of the sums, the new loss, and the counts inside before, after and changed."""
    old, new = 1 - rows.gains(column, models).T
    before, after = rows.inside(old) & (not afresh), rows.inside(new)
    changed = int((before != after).sum())
    change = (
        rows.exchange(column, SufficientStatistics(*origins), before, after) if changed else 0.0
    )
    return change, rows.loss(new), int(before.sum()), int(after.sum()), changed
