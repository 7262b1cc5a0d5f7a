"""Let a feature map draw from rows on a cluster. Only the rows that it draws are fetched."""

from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mercer._estimators.features.base import TrainingRows
from mercer._support import arrays
from mercer._support.arrays import Floats, Indices, Rows, check_rows, join_rows, take_rows
from mercer.dask._chunks import Chunk, Chunks
from mercer.dask._summary import Summary
from mercer.dask._validation import ChunkValidator
from mercer.kernels._gamma import Sample

# A local fit shuffles all row numbers. Up to this count, doing so is cheap and gives the same map.
_MAX_SHUFFLED = 10_000_000


class Fetched(NamedTuple):
    X: Rows
    y: NDArray[Any]
    numbers: Indices
    weights: Floats


class RemoteRows(TrainingRows):
    """`TrainingRows` that stay on the cluster."""

    _chunks: Chunks
    _reader: ChunkValidator
    _edges: Indices  # where the chunks start, counting only the rows that have weight
    _few: Rows

    @classmethod
    def of(cls, chunks: Chunks, validator: ChunkValidator, summary: Summary, few: Rows) -> Self:
        """Return the rows of these chunks. `few` is the checked form of the summary's rows."""
        rows = cls(*(summary.stand_in or Sample.unweighted(few)))
        rows._chunks, rows._reader, rows._few = chunks, validator, few
        rows._edges = np.concatenate([[0], np.cumsum(summary.counts)])
        return rows

    @property
    def shape(self) -> tuple[int, ...]:
        return int(self._chunks.edges[-1]), *self._few.shape[1:]

    @property
    def is_single(self) -> bool:
        return arrays.is_single(self._few)

    @property
    def size(self) -> int:
        return int(self._edges[-1])

    def draw(self, count: int, random: np.random.RandomState) -> Indices:
        if self.size <= _MAX_SHUFFLED:
            return super().draw(count, random)
        generator = np.random.default_rng(random.randint(2**31, size=4))
        return generator.choice(self.size, min(count, self.size), replace=False)

    def few_rows(self) -> Rows:
        return check_rows(self._few, "X")

    def at(self, places: Indices) -> tuple[Rows, Indices, Floats]:
        X, _, numbers, weights = self.fetch(places)
        return X, numbers, weights

    def take(self, numbers: Indices) -> Rows:
        return self.fetch(numbers, among_all=True).X

    def fetch(self, places: Indices, *, among_all: bool = False) -> Fetched:
        """Fetch the rows at these places among those that have weight, or among all rows."""
        edges = self._chunks.edges if among_all else self._edges
        distinct, order = np.unique(places, return_inverse=True)
        groups = np.split(distinct, np.searchsorted(distinct, edges[1:-1]))
        functions = {
            at: partial(_of_chunk, self._reader, group - edges[at], among_all)
            for at, group in enumerate(groups)
            if len(group)
        }
        fetched = self._chunks.reduce("draw", functions, _joined)
        return Fetched(*(take_rows(column, order) for column in fetched))


def _of_chunk(validator: ChunkValidator, places: Indices, among_all: bool, chunk: Chunk) -> Fetched:
    X, y, weights, _ = validator(chunk)
    rows = places if among_all else np.flatnonzero(weights)[places]
    return Fetched(take_rows(X, rows), y[rows], chunk.start + rows, weights[rows])


def _joined(*parts: Fetched) -> Fetched:
    return Fetched(*(reduce(join_rows, column) for column in zip(*parts, strict=True)))
