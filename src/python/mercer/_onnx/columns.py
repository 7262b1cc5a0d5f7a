"""The rows that pass from step to step: one matrix of numbers, or separate columns."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mercer._onnx.elementary import last_at_most
from mercer._onnx.graph import TEXT, ExportError, Tensor, hstack

# A column is a function from the type that a step prefers to a vector. So a column becomes an input
# of the graph only if some step reads it, and it gets the type that this step reads.
Column: TypeAlias = Callable[[np.dtype[Any]], Tensor]
Table: TypeAlias = Tensor | list[Column]

NUMBERS = np.dtype(np.float64)


class NeedsTextError(ExportError):
    """A step reads text in a column that holds numbers."""


def given(vector: Tensor) -> Column:
    return lambda _: vector


def columns_of(table: Table) -> list[Column]:
    if not isinstance(table, Tensor):
        return table
    return [partial(lambda at, _: table.take(at, 1), at) for at in range(table.width)]


def select(table: Table, places: Sequence[int] | np.ndarray[Any, Any]) -> Table:
    return table.take(places, 1) if isinstance(table, Tensor) else [table[at] for at in places]


def join(tables: Sequence[Table]) -> Table:
    matrices = [each for each in tables if isinstance(each, Tensor)]
    if len(matrices) == len(tables):
        return hstack(matrices)
    return [column for table in tables for column in columns_of(table)]


def as_matrix(table: Table) -> Tensor:
    if isinstance(table, Tensor):
        return table
    vectors = [column(NUMBERS) for column in table]
    if not vectors or any(each.dtype == TEXT for each in vectors):
        raise ExportError("The model cannot be exported, because a step gets no numbers, or text.")
    return hstack([each.unsqueeze(1) for each in vectors])


class Lookup(NamedTuple):
    """The code of each value of a column of categories. NaN is a number too."""

    texts: dict[str, int]
    numbers: dict[float, int]
    of_nan: int
    unknown: int

    def codes(self, vector: Tensor) -> Tensor:
        if vector.dtype == TEXT:
            return text_codes(vector, self.texts.items(), self.unknown)
        keys = np.sort([*self.numbers] or [0.0])
        codes = vector.graph.constant([self.numbers.get(each, self.unknown) for each in keys])
        places = last_at_most(vector, [keys])
        found = vector.equals(vector.like(keys).take(places))
        return vector.op("IsNaN").choose(
            self.of_nan, found.choose(codes.take(places), self.unknown)
        )


def trimmed(texts: Tensor) -> Tensor:
    """Remove the spaces around each text. If all are blank, the split has no column."""
    words = texts.graph.node(
        "StringSplit", texts, outputs=2, maxsplit=0, shapes=[(None, 1), (None,)]
    )
    blanks = texts.for_each_row(texts.graph.constant([[""]], TEXT))
    return hstack([words[0], blanks]).take(0, 1)


def text_codes(vector: Tensor, codes: Iterable[tuple[str, int]], unknown: int) -> Tensor:
    keys, values = zip(*codes, strict=True)
    return vector.op("LabelEncoder", keys_strings=keys, values_int64s=values, default_int64=unknown)
