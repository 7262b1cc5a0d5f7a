"""Check one chunk in the same way as a local fit checks all rows."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.low_rank.base import unfrozen
from mercer._estimators.low_rank.classifier import LowRankClassifier
from mercer._estimators.low_rank.ridge import LowRankRidge
from mercer._support.arrays import Floats, Indices, Rows, check_weights, is_frame
from mercer.dask._chunks import Chunk


class Checked(NamedTuple):
    X: Rows  # in the form that the map takes
    y: NDArray[Any]
    weights: Floats
    labels: Indices  # places among the classes, once those are known


@dataclass(frozen=True)
class ChunkValidator:
    """Checks a chunk. It is sent with every task, so its estimator is blank and holds no map."""

    blank: LowRankRidge | LowRankClassifier
    keeps_frames: bool
    classes: NDArray[Any] | None = None  # Rows of any other class get no weight.

    @classmethod
    def like(cls, estimator: LowRankRidge | LowRankClassifier) -> Self:
        blank = LowRankClassifier() if isinstance(estimator, LowRankClassifier) else LowRankRidge()
        if estimator._takes_objects():
            blank.features = Nystroem(unfrozen(estimator.features).kernel)
        return cls(blank, estimator._keeps_frames())

    def __call__(self, chunk: Chunk) -> Checked:
        X, y = copy.copy(self.blank)._check_examples(chunk.X, chunk.y)
        if self.keeps_frames and is_frame(chunk.X):
            X = chunk.X
        weights = check_weights(chunk.weights, len(y), may_be_zero=True)
        if self.classes is None:
            return Checked(X, y, weights, np.empty(0, np.int64))
        codes, names = pd.factorize(y)
        labels = pd.Index(self.classes).get_indexer(names)[codes]
        return Checked(X, y, weights * (labels >= 0), labels)
