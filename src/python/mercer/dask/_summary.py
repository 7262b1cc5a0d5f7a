"""The first pass. It checks every row, and gathers what the map and classes need."""

import math
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from mercer._estimators.classes import Classes, ClassWeight, find_classes
from mercer._estimators.low_rank.classifier import LowRankClassifier
from mercer._solvers.regression.design_matrix import ORIGIN_ROWS
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, is_frame, join_rows, take_rows
from mercer.dask._chunks import Chunk, Chunks
from mercer.dask._validation import ChunkValidator
from mercer.kernels._gamma import Sample, _moments


class Summary(NamedTuple):
    counts: Indices  # the number of rows that have weight, in each chunk
    X: MatrixLike  # a few such rows from across the chunks; a data frame stays one
    y: NDArray[Any]
    stand_in: Sample | None  # two rows with the means and variances of all
    labels: NDArray[Any]
    label_totals: Floats

    def classes(self, class_weight: ClassWeight) -> Classes:
        totals = np.concatenate([self.label_totals, np.zeros(len(self.labels))])
        return find_classes(_twice(self.labels), totals, class_weight)


def summarise(chunks: Chunks, validator: ChunkValidator, *, with_stand_in: bool) -> Summary:
    share = ORIGIN_ROWS / int(chunks.edges[-1])
    summary: Summary = chunks.reduce(
        "survey", partial(_of_chunk, validator, share, with_stand_in), _merged
    )
    return summary


def _twice(labels: NDArray[Any]) -> NDArray[Any]:
    """Repeat the labels, because scikit-learn warns if most of them occur only once."""
    return np.tile(labels, 2)


def _of_chunk(
    validator: ChunkValidator, share: float, with_stand_in: bool, chunk: Chunk
) -> Summary:
    X, y, weights, _ = validator(chunk)
    rows = np.flatnonzero(weights)
    few = rows[:: len(rows) // math.ceil(share * len(y)) + 1]
    labels, totals = np.empty(0), np.empty(0)
    if isinstance(validator.blank, LowRankClassifier):
        check_classification_targets(y[:2])  # Labels of mixed types would fail in the sort.
        labels, totals = _totals(y, weights)
        check_classification_targets(_twice(labels))
    sample = take_rows(chunk.X if is_frame(chunk.X) else X, few)
    stand_in = _stand_in(Sample(X, rows, weights[rows])) if with_stand_in and len(rows) else None
    return Summary(np.array([len(rows)]), sample, y[few], stand_in, labels, totals)


def _merged(*summaries: Summary) -> Summary:
    counts, Xs, ys, stand_ins, labels, totals = zip(*summaries, strict=True)
    y = np.concatenate(ys)
    few = np.arange(0, len(y), len(y) // (2 * ORIGIN_ROWS) + 1)
    stand_in = None
    if known := [each for each in stand_ins if each is not None]:
        X, weights = np.vstack([each.X for each in known]), np.hstack([e.weights for e in known])
        stand_in = _stand_in(Sample(X, np.arange(len(X)), weights))
    sample = take_rows(reduce(join_rows, Xs), few)
    classes = _totals(np.concatenate(labels), np.concatenate(totals))
    return Summary(np.concatenate(counts), sample, y[few], stand_in, *classes)


def _totals(labels: NDArray[Any], weights: Floats) -> tuple[NDArray[Any], Floats]:
    """Return the distinct labels, and the total weight of each."""
    names, places = np.unique(labels, return_inverse=True)
    return names, np.bincount(places, weights, len(names)).astype(np.float64)


def _stand_in(sample: Sample) -> Sample:
    """Return two rows with the same means and variances: the means ± the deviations."""
    features, means, variances = _moments(sample)
    X: Rows = np.zeros((2, sample.X.shape[1]))
    with np.errstate(invalid="ignore"):
        X[:, features] = means + np.outer([1, -1], np.sqrt(variances))
    return Sample(X, np.arange(2), np.full(2, sample.weights.sum() / 2))
