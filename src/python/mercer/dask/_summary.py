"""The first pass: it checks every row, and learns what the map and the classes depend on."""

import math
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from mercer._estimators.classes import Classes, ClassWeight, find_classes
from mercer._estimators.low_rank.svc import LowRankSVC
from mercer._solvers.regression.design_matrix import ORIGIN_ROWS
from mercer._support.arrays import Floats, Indices, MatrixLike, Rows, is_frame, join_rows, take_rows
from mercer.dask._chunks import Chunk, Chunks
from mercer.dask._validation import Reader
from mercer.kernels._gamma import Sample, _moments


class Survey(NamedTuple):
    counts: Indices  # of the rows that have weight, in each chunk
    X: MatrixLike  # a few such rows from all over, still a data frame if they were one
    y: NDArray[Any]
    outline: Sample | None  # two rows with the means and variances of all
    labels: NDArray[Any]
    label_totals: Floats

    def classes(self, class_weight: ClassWeight) -> Classes:
        totals = np.concatenate([self.label_totals, np.zeros(len(self.labels))])
        return find_classes(_twice(self.labels), totals, class_weight)


def survey(chunks: Chunks, reader: Reader, *, outlined: bool) -> Survey:
    share = ORIGIN_ROWS / int(chunks.edges[-1])
    found: Survey = chunks.reduce("survey", partial(_of_chunk, reader, share, outlined), _merged)
    return found


def _twice(labels: NDArray[Any]) -> NDArray[Any]:
    """scikit-learn suspects a regression target where most labels occur only once."""
    return np.tile(labels, 2)


def _of_chunk(reader: Reader, share: float, outlined: bool, chunk: Chunk) -> Survey:
    X, y, weights, _ = reader(chunk)
    rows = np.flatnonzero(weights)
    few = rows[:: len(rows) // math.ceil(share * len(y)) + 1]
    labels, totals = np.empty(0), np.empty(0)
    if isinstance(reader.blank, LowRankSVC):
        check_classification_targets(y[:2])  # before labels that are not comparable are sorted
        labels, totals = _totals(y, weights)
        check_classification_targets(_twice(labels))
    return Survey(
        np.array([len(rows)]),
        take_rows(chunk.X if is_frame(chunk.X) else X, few),
        y[few],
        _outline(Sample(X, rows, weights[rows])) if outlined and len(rows) else None,
        labels,
        totals,
    )


def _merged(*surveys: Survey) -> Survey:
    counts, Xs, ys, outlines, labels, totals = zip(*surveys, strict=True)
    y = np.concatenate(ys)
    few = np.arange(0, len(y), len(y) // (2 * ORIGIN_ROWS) + 1)
    outline = None
    if known := [each for each in outlines if each is not None]:
        X, weights = np.vstack([each.X for each in known]), np.hstack([e.weights for e in known])
        outline = _outline(Sample(X, np.arange(len(X)), weights))
    return Survey(
        np.concatenate(counts),
        take_rows(reduce(join_rows, Xs), few),
        y[few],
        outline,
        *_totals(np.concatenate(labels), np.concatenate(totals)),
    )


def _totals(labels: NDArray[Any], weights: Floats) -> tuple[NDArray[Any], Floats]:
    names, places = np.unique(labels, return_inverse=True)
    return names, np.bincount(places, weights, len(names)).astype(np.float64)


def _outline(sample: Sample) -> Sample:
    """The means, plus and minus the deviations."""
    features, means, variances = _moments(sample)
    X: Rows = np.zeros((2, sample.X.shape[1]))
    with np.errstate(invalid="ignore"):
        X[:, features] = means + np.outer([1, -1], np.sqrt(variances))
    return Sample(X, np.arange(2), np.full(2, sample.weights.sum() / 2))
