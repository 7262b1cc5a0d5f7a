"""Divide X, y and the weights into chunks of matching rows, however each was chunked before."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy import sparse

from mercer._support.arrays import (
    Indices,
    MatrixLike,
    canonical_if_sparse,
    join_rows,
    take_rows,
    without_padding,
)
from mercer.dask._graphs import Call, is_lazy, reduced, row_parts, send

# Dask's names for the steps that leave rows in whatever order they arrived.
_SHUFFLES = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")

_ONE_FRAME = (
    "Put all the columns in one frame before the shuffle, merge or sort. Then pass its columns as "
    "they are, or persist the whole frame before you convert or compute them."
)


class Chunk(NamedTuple):
    """Matching rows of X, y and the weights, which have not been checked yet."""

    start: int  # the number of its first row
    X: MatrixLike
    y: Any
    weights: Any


class _Span(NamedTuple):
    """Some rows of a part."""

    length: int  # the number of rows in the whole part
    rows: slice


class _Partitioned(NamedTuple):
    """One collection as its own parts, with the row numbers at which they start and end."""

    parts: list[Delayed]
    edges: Indices

    def between(self, start: int, stop: int) -> tuple[list[Delayed], list[_Span]]:
        first = int(np.searchsorted(self.edges, start, "right")) - 1
        parts, spans = [], []
        for at in range(first, int(np.searchsorted(self.edges, stop))):
            low, high = self.edges[at : at + 2].tolist()
            if low < high:
                parts.append(self.parts[at])
                spans.append(_Span(high - low, slice(max(start - low, 0), stop - low)))
        return parts, spans

    def shuffles(self) -> set[str]:
        names = {key[0] for key in self.parts[0].dask if isinstance(key, tuple)}
        return {name for name in names if str(name).startswith(_SHUFFLES)}


class Chunks:
    """X's own chunks, without the empty ones. Nothing is kept: each pass computes them again."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        given = {"X": X, "y": y, "sample_weight": weights}
        lazy = _partition({name: values for name, values in given.items() if is_lazy(values)})
        self.edges: Indices = np.unique(lazy["X"].edges)
        if self.edges[-1] == 0:
            raise ValueError("X has 0 samples, so there is nothing to fit.")
        self._weight = weights if np.isscalar(weights) else None
        names = list(given)[: 2 if weights is None or np.isscalar(weights) else 3]
        shuffles = lazy["X"].shuffles()
        self._columns = [lazy["X"]]
        self._is_shuffled_apart: dict[str, bool] = {}
        for name in names[1:]:
            column = lazy.get(name) or self._sent(name, given[name])
            self._require_length(name, int(column.edges[-1]))
            self._columns.append(column)
            self._is_shuffled_apart[name] = column.shuffles() != shuffles

    def __len__(self) -> int:
        return len(self.edges) - 1

    def reduce(
        self,
        label: str,
        function: Callable[..., Any] | Mapping[int, Callable[..., Any]],
        combine: Callable[..., Any],
        *shared: Delayed,
    ) -> Any:
        """Call function(chunk, *shared) on every chunk, and combine the results.

        `function` may instead map the numbers of some chunks to a function for each.
        """
        functions = dict.fromkeys(range(len(self)), function) if callable(function) else function
        calls = []
        inputs = list(shared)
        for at, its_function in functions.items():
            start, stop = self.edges[at : at + 2].tolist()
            parts, spans = zip(*(each.between(start, stop) for each in self._columns), strict=True)
            run = partial(_run, its_function, start, spans, self._weight, self._is_shuffled_apart)
            keys = [[part.key for part in column] for column in parts]
            calls.append(Call(run, [keys, *(each.key for each in shared)]))
            inputs += [part for column in parts for part in column]
        return reduced(label, calls, combine, inputs)

    def _sent(self, name: str, values: Any) -> _Partitioned:
        if sparse.issparse(values):
            values = canonical_if_sparse(values)
        elif not isinstance(values, pd.Series | pd.DataFrame):  # Their index is still needed.
            values = np.asarray(without_padding(values))
        if values.ndim == 0:
            raise ValueError(f"{name} must have a value for each row of X; got {values!r}.")
        self._require_length(name, values.shape[0])
        parts = [take_rows(values, slice(*ends)) for ends in pairwise(self.edges)]
        return _Partitioned(send("values", parts), self.edges)

    def _require_length(self, name: str, length: int) -> None:
        if length != self.edges[-1]:
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {self.edges[-1]:,} rows, but {name} "
                f"has {length:,}."
            )


def _partition(collections: Mapping[str, Any]) -> dict[str, _Partitioned]:
    """Return the parts of each collection. If their lengths are unknown, this takes a pass."""
    # If optimised separately, X and y would each read or shuffle their shared frame. Two shuffles
    # need not put the rows in the same order.
    divided = {name: row_parts(values, optimize=False) for name, values in collections.items()}
    unknown = [
        part
        for parts, lengths in divided.values()
        for part, length in zip(parts, lengths, strict=True)
        if math.isnan(length)
    ]
    # Parts of the same number are likely to have the same source, so they are counted together.
    unknown.sort(key=lambda part: part.key[1:] if isinstance(part.key, tuple) else ())
    calls = [Call(_length, [part.key]) for part in unknown]
    counts = reduced("lengths", calls, _chained, unknown) if unknown else []
    counted = {part.key: count for part, count in zip(unknown, counts, strict=True)}
    partitioned = {}
    for name, (parts, lengths) in divided.items():
        known = [counted.get(part.key, n) for part, n in zip(parts, lengths, strict=True)]
        partitioned[name] = _Partitioned(parts, np.cumsum([0, *known], dtype=np.int64))
    return partitioned


def _length(part: Any) -> list[int]:
    return [part.shape[0]]


def _chained(*lists: list[int]) -> list[int]:
    return [item for each in lists for item in each]


def _run(
    function: Callable[..., Any],
    start: int,
    spans: Sequence[Sequence[_Span]],
    weight: Any,
    is_shuffled_apart: Mapping[str, bool],
    parts: Sequence[Sequence[Any]],
    *shared: Any,
) -> Any:
    X, y, *weights = (
        reduce(join_rows, map(_cut, *column)) for column in zip(parts, spans, strict=True)
    )
    for (name, is_apart), values in zip(is_shuffled_apart.items(), [y, *weights], strict=True):
        _require_same_order(X, values, name, is_apart)
    try:
        return function(Chunk(start, X, y, weights[0] if weights else weight), *shared)
    except ValueError as error:
        error.add_note(f"This is in the chunk of {X.shape[0]:,} rows that starts at row {start:,}.")
        raise


def _require_same_order(X: Any, values: Any, name: str, is_shuffled_apart: bool) -> None:
    """Refuse rows that may not match. To align them is unsafe: an index may be made afterwards."""
    ours, theirs = _row_labels(X), _row_labels(values)
    are_labelled = ours is not None and theirs is not None
    if are_labelled and ours.equals(theirs):
        return
    if is_shuffled_apart:
        raise ValueError(
            f"X and {name} do not come from the same shuffle or merge, and no index shows that "
            f"their rows are in the same order. {_ONE_FRAME}"
        )
    # A persisted collection no longer shows its shuffle.
    if are_labelled and ours.nlevels == theirs.nlevels and ours.isin(theirs).all():
        raise ValueError(
            f"X and {name} have the same index in different orders, but rows are matched by "
            f"position. {_ONE_FRAME}"
        )


def _row_labels(values: Any) -> Any:
    """Return the index if it tells the rows apart. A merge just numbers them as they arrive."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        return None
    index = values.index
    is_count = index.equals(pd.RangeIndex(len(index))) and index.name is None
    return index if index.is_unique and not is_count else None


def _cut(part: Any, span: _Span) -> Any:
    if part.shape[0] != span.length:
        raise ValueError(
            f"A chunk has {part.shape[0]:,} rows where {span.length:,} were expected. A fit reads "
            "the chunks several times: declare their true sizes, and persist any that can change."
        )
    part = canonical_if_sparse(part)
    is_whole = span.rows.start == 0 and span.rows.stop >= span.length
    return part if is_whole else take_rows(part, span.rows)
