"""A column of text, stored as its distinct cells so that each is examined once."""

import re
from datetime import datetime, time
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mercer.io._reader.numbers import NUMBER, is_missing, tidy

_TO_POINT = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_SAMPLE = 2000


def as_text(value: Any) -> str:
    """Return a typed value as a CSV file would hold it."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return str(value.date())
    return str(value).strip()


class Cells(NamedTuple):
    codes: NDArray[Any]
    distinct: list[str]  # They have no spaces around them, and a gap is the empty text.
    parsed: Any = None  # It is pandas's own array of the cells, if they needed no tidying.

    @classmethod
    def of(cls, values: Any) -> Self:
        codes, found = pd.factorize(values)
        texts = [x.strip() if type(x) is str else as_text(x) for x in np.asarray(found, object)]
        is_tidy = (
            isinstance(values.dtype, pd.StringDtype) and texts == found.tolist() and all(texts)
        )
        if codes.min() < 0:
            texts.append("")
        merged, distinct = pd.factorize(np.array(texts, object))
        codes = merged.astype(np.min_scalar_type(len(texts)))[codes]
        return cls(codes, distinct.tolist(), values if is_tidy else None)

    def take(self, rows: NDArray[Any]) -> Self:
        codes, used = pd.factorize(self.codes[rows])
        return type(self)(codes, [self.distinct[code] for code in used])

    def at(self, row: int) -> str:
        return self.distinct[int(self.codes[row])]

    def counts(self) -> dict[str, int]:
        """Return how often each cell occurs. A long column of many values is sampled."""
        step = len(self.codes) // _SAMPLE if len(self.distinct) > _SAMPLE else 1
        counts = np.bincount(self.codes[::step])
        return {self.distinct[code]: int(counts[code]) for code in np.flatnonzero(counts).tolist()}

    def series(self, gap: Any) -> Any:
        if self.parsed is not None:
            return pd.Series(self.parsed if gap else self.parsed.fillna(gap), copy=False)
        distinct = pd.Series([cell or gap for cell in self.distinct], dtype=str)
        return pd.Series(distinct.array.take(self.codes), dtype=distinct.dtype, copy=False)

    def without_unit(self) -> tuple[Self, str]:
        """Remove a currency or a percent sign, if it is on every cell. Return that sign too."""
        for unit in "%$€£¥":
            if all(unit in cell or is_missing(cell) for cell in self.distinct):
                bare = [
                    re.sub(rf"^([+-]?)\{unit} ?|\{unit}$", r"\1", x, count=1) for x in self.distinct
                ]
                return type(self)(self.codes, [*map(str.strip, bare)]), unit
        return self, ""

    def numbers(self, mark: str) -> NDArray[Any]:
        """Return the column as read with this decimal mark. Any other cell becomes NaN."""
        matches, table = NUMBER[mark].fullmatch, _TO_POINT[mark]
        texts = [x.translate(table) if matches(x) else "" for x in map(tidy, self.distinct)]
        values = pd.to_numeric(np.array(texts, object), errors="coerce")
        return np.asarray(values[self.codes], np.float64 if values.dtype == object else None)
