"""A column of text. Work on it is done once for each distinct cell."""

import re
from collections import Counter
from datetime import datetime, time
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mercer._tables.numbers import is_missing, with_point

_RUNS, _RUN = 40, 50  # A sample is this many runs of this many cells.


def as_text(value: Any) -> str:
    """Return a typed value as a CSV file would hold it."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return str(value.date())
    return str(value).strip()


class Cells:
    """An array's values as text, without spaces around them. A gap is the empty text."""

    def __init__(self, values: Any) -> None:
        self._values = values

    @cached_property
    def _factors(self) -> tuple[NDArray[Any], list[str]]:
        codes, found = pd.factorize(self._values)
        texts = [x.strip() if type(x) is str else as_text(x) for x in np.asarray(found, object)]
        if codes.min() < 0:
            texts.append("")
        merged, distinct = pd.factorize(np.array(texts, object))
        return merged.astype(np.min_scalar_type(len(texts)))[codes], distinct.tolist()

    @property
    def codes(self) -> NDArray[Any]:
        return self._factors[0]

    @property
    def distinct(self) -> list[str]:
        return self._factors[1]

    def take(self, rows: Any) -> Self:
        return type(self)(self._values[rows])

    def at(self, row: int) -> str:
        return self.take(slice(row, row + 1 or None)).distinct[0]

    @cached_property
    def sample(self) -> Self:
        """Return cells from all over a long column."""
        if len(self._values) < 2 * _RUNS * _RUN:
            return self
        starts = np.linspace(0, len(self._values) - _RUN, _RUNS, dtype=int)
        runs = [np.asarray(self._values[start : start + _RUN], object) for start in starts]
        return type(self)(np.concatenate(runs))

    def counts(self) -> Counter[str]:
        return Counter(dict(zip(self.distinct, np.bincount(self.codes).tolist(), strict=True)))

    def are_missing(self) -> bool:
        return all(all(map(is_missing, cells.distinct)) for cells in (self.sample, self))

    def series(self, gap: Any) -> Any:
        if (
            getattr(self._values.dtype, "storage", None) == "pyarrow"
            and self._values.dtype == "str"
        ):
            # Arrow strips a million cells faster than it finds the distinct ones.
            cells = pd.Series(self._values, copy=False)
            if not (stripped := cells.str.strip()).equals(cells):
                cells = stripped
            is_gap = cells.isna() | (cells == "")
            return cells.mask(is_gap, gap) if is_gap.any() else cells
        distinct = pd.Series([cell or gap for cell in self.distinct], dtype=str)
        return pd.Series(distinct.array.take(self.codes), dtype=distinct.dtype, copy=False)

    def without_unit(self) -> tuple[Self, str]:
        """Remove a currency or a percent sign, if it is on every cell. Return that sign too."""
        for unit in "%$€£¥":
            if all(unit in cell or is_missing(cell) for cell in self.distinct):
                sign = re.compile(rf"^([+-]?)\{unit} ?|\{unit}$")
                bare = np.array([sign.sub(r"\1", cell, count=1) for cell in self.distinct], object)
                return type(self)(bare[self.codes]), unit
        return self, ""

    def numbers(self, mark: str) -> NDArray[Any]:
        """Return the column as read with this decimal mark. Any other cell becomes NaN."""
        texts = [with_point(cell, mark) for cell in self.distinct]
        values = pd.to_numeric(np.array(texts, object), errors="coerce")
        return np.asarray(values[self.codes], np.float64 if values.dtype == object else None)
