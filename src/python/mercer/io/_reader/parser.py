"""Have pandas parse the rows of a text table in one pass, without changing what a cell means."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from mercer._support.arrays import Indices
from mercer._tables.numbers import are_numbers, find_decimal_mark, is_missing, looks_numeric
from mercer.io._reader.cells import Cells
from mercer.io._reader.records import Record, csv_arguments
from mercer.io._reader.rows import BLOCK, Rows
from mercer.io._reader.table import Table

# pandas reads these numbers as they are meant.
_PLAIN = {
    mark: re.compile(rf"[+-]?(?!0\d)(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII)
    for mark in ".,"
}
_WIDE = 1000  # With more columns, each block that pandas converts would have only a few rows.


@dataclass
class Parser:
    rows: Rows
    width: int
    separator: str
    quote: str

    def table(
        self, name: str, header: Record | None, sample: list[Counter[str]], decimal: str | None
    ) -> Table:
        """Return the table. The `sample` counts the first cells of each column."""
        numeric = {at: cells for at, cells in enumerate(sample) if are_numbers(cells)}
        decimal = decimal or find_decimal_mark(x for c in numeric.values() for x in c.elements())
        is_plain, prefers_points = _PLAIN[decimal or "."].fullmatch, self.separator != ";"
        gaps = {
            at: {*filter(is_missing, cells)}
            for at, cells in numeric.items()
            if all(is_plain(cell) or is_missing(cell) for cell in cells)
        }
        # pandas is fastest with text whose type it finds itself, but would convert 007 and True.
        others = [at for at in range(self.width) if at not in gaps]
        kept = {at: object for at in others if not all(map(_is_word, sample[at].keys() - {""}))}
        na_values = dict.fromkeys(others, ("",)) | gaps
        parsed = self._read(
            range(self.width), dtype=kept or None, na_values=na_values, decimal=decimal or "."
        )

        # A column that goes on unlike its sample is read again, as text.
        typed, texts, trusted = {}, {}, "iuf" if decimal or prefers_points else "iu"
        for at, values in enumerate(parsed):
            if at in gaps and values.dtype.kind in trusted:
                typed[at] = values
            elif at not in gaps and pd.api.types.infer_dtype(values) == "string":
                texts[at] = Cells(values)
        again = [at for at in range(self.width) if at not in typed and at not in texts]
        texts.update(zip(again, self._texts(again), strict=True))
        if not decimal and any(_has_fractions(values) for values in typed.values()):
            decimal = "."
        table = Table(name, header, self.rows.lines, typed, texts, self._texts, decimal=decimal)
        table.prefers_points = prefers_points
        table.hides_codes = cache(partial(self._has_other_zeros, [*texts.values()]))
        return table

    def _read(self, columns: Sequence[int], **options: Any) -> Iterator[Any]:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                self.rows.stream(),
                header=None,
                names=range(self.width),
                usecols=columns,
                index_col=False,
                nrows=len(self.rows.lines),
                skip_blank_lines=False,
                keep_default_na=False,
                low_memory=self.width < _WIDE,
                **csv_arguments(self.separator, self.quote),
                **options,
            )
        return (
            x.to_numpy() if isinstance(x.dtype, np.dtype) else x.array for _, x in frame.items()
        )

    def _texts(self, columns: list[int]) -> Iterator[Cells]:
        return map(Cells, self._read(columns, dtype=object, na_filter=False) if columns else [])

    def _has_other_zeros(self, texts: list[Cells]) -> bool:
        """Return whether the rows have more leading zeros than these columns account for."""
        count = len(self._leading_zeros(self.rows.data, max(self.rows.offset - 1, 0)))
        for cells in texts if count else []:
            if len(self._padded(cells.sample)):
                count -= np.bincount(cells.codes)[self._padded(cells)].sum()
        return count != 0

    def _padded(self, cells: Cells) -> Indices:
        """Return the code of the cell that holds each leading zero of the distinct cells."""
        joined = "\0".join(["", *cells.distinct, ""]).encode()
        starts = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
        return np.searchsorted(starts, self._leading_zeros(joined, 0)) - 1

    def _leading_zeros(self, text: bytes, offset: int) -> Indices:
        """Return the position of each 0 that may start a cell such as 007."""
        chars, found, cut = np.frombuffer(text, np.uint8), [], ord(self.separator)

        def is_edge(chars: Any) -> Any:  # Spaces, line feeds and quotes come first in ASCII.
            return (chars <= ord("'")) | (chars == cut)

        for start in range(offset, len(chars), BLOCK):
            block = chars[start : start + BLOCK + 2]
            is_padded = (block[1:-1] == ord("0")) & (block[2:] - ord("0") < 10)
            found.append(start + 1 + np.flatnonzero(is_padded & is_edge(block[:-2])))
        # Leave out most dates and times, such as 01/02/2024 and the 07:15 after a date.
        at = np.concatenate(found)
        is_first = (chars[at - 1] != ord(" ")) | is_edge(chars[at - 2]) | (cut == ord(" "))
        return np.asarray(at[is_first & (is_edge(chars[at + 2]) | (chars[at + 2] - ord("0") < 10))])


def _is_word(cell: str) -> bool:
    return not looks_numeric(cell) and cell.lower() not in ("true", "false")


def _has_fractions(values: Any) -> bool:
    return values.dtype.kind == "f" and bool((values > np.floor(values)).any())
