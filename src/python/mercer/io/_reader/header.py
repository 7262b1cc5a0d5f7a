"""Tell a table's rows from the titles and the header above them, and from totals below them.

The header is the line with words above the columns of numbers. Where no column holds numbers, it
is the first line, if its cells are in no row below.
"""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from mercer._tables.names import name_key
from mercer._tables.numbers import is_missing, looks_numeric
from mercer.io._reader.cells import Cells
from mercer.io._reader.errors import FileError
from mercer.io._reader.records import ReadOptions, Record

_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b")
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class Head:
    """The first records of a table, and what they say of its columns."""

    def __init__(self, name: str, records: list[Record], unit: str = "line") -> None:
        self.name, self.records, self.unit = name, records, unit
        plain = [record for record in records if not record.is_comment()] or records
        # Titles have one cell, and later records win a tie.
        widths = Counter(len(record.cells) for record in reversed(plain))
        self.width = max(widths, key=lambda width: (width > 1, widths[width]))
        usual = [record for record in plain if len(record.cells) == self.width]
        self.used = max(record.used_width() for record in usual)
        self.texts = dict[int, Counter[str]]()  # These count the cells of each column of text.
        for at, column in enumerate(zip(*(record.cells for record in usual), strict=True)):
            later = [cell for cell in column[len(column) // 2 :][-50:] if not is_missing(cell)]
            if not 2 * sum(map(_is_value, later)) >= len(later) > 0:
                self.texts[at] = Counter(cell for cell in column if not is_missing(cell))

    def fits(self, record: Record) -> bool:
        """Return whether the record has the usual width, apart from empty cells at its end."""
        count = len(record.cells)
        return count == self.width or count >= self.used >= record.used_width()

    def count(self, cells: list[str]) -> tuple[int, int]:
        """Return how many numbers and how many words there are in the columns of numbers."""
        filled = [x for at, x in enumerate(cells) if at not in self.texts and not is_missing(x)]
        numbers = sum(map(_is_value, filled))
        return numbers, len(filled) - numbers

    def locate(self, options: ReadOptions) -> tuple[Record | None, int]:
        """Return the header, and the line after which the rows start."""
        top = next((x for x in self.records if not self._is_title(x)), self.records[0])
        header = self.records[0] if options.header else None
        if options.header is None:
            header = self._find_words(options.names) or self._find_without_words(top)
        if not header:
            return None, top.line - 1
        if self._is_short(header):
            header = header._replace(cells=["", *header.cells])
        below = next((x for x in self.records if x.line > header.line), header)
        return header, (below if below.is_rule() else header).last_line

    def _find_words(self, names: Collection[str]) -> Record | None:
        """Return the record that has these names, or words above most columns of numbers."""
        found = list[Record]()
        for record in filter(self._is_full, self.records):
            numbers, words = self.count(record.cells)
            if _holds_names(record, names):
                return record
            if not (words or record.is_comment()) or (found and self._repeats(record)):
                break
            if words > numbers:
                found.append(record)
        if len(found) > 1 and not _is_title_of(*found[-2:]):
            problem = f"it and {self.unit} {found[-1].line} both look like the header."
            remedy = f"Choose one with --header LINE, and remove any {self.unit} of units below it."
            raise FileError(self.name, f"{problem} {remedy}", found[-2].line, unit=self.unit)
        return found[-1] if found else None

    def _find_without_words(self, top: Record) -> Record | None:
        """Return R's short header, the header of a table of text, or a header of numbers."""
        first = next((x for x in self.records if self._is_full(x) and not x.is_comment()), None)
        short = top if self._is_short(top) else None
        if first is None or first is self.records[-1]:
            return short
        if len(self.texts) == self.width:
            repeats = self._repeats(first)
            return first if not repeats or self._novelties(first, 2) > repeats else short
        return short or (first if self._has_numbers_as_names(first) else None)

    def _has_numbers_as_names(self, first: Record) -> bool:
        """Such names count the columns from 0, are years in a row, or rise beside a word."""
        numbers, words = self.count(first.cells)
        is_new = self._novelties(first, 10) and not self._repeats(first)
        whole = [int(cell) for cell in first.cells if cell.isdecimal() and len(cell) < 10]
        rises = len(whole) == numbers > 1 and whole == sorted({*whole})
        are_years = rises and whole[0] > 1800 and whole[-1] - whole[0] == numbers - 1 > 1
        if (rises and (words or is_new)) or are_years or whole == [*range(max(self.used, 3))]:
            return True
        if is_new and not words:
            problem = "it has numbers like a row, but its text is in no row below."
            remedy = f"Settle it with --header {first.line} or --no-header."
            raise FileError(self.name, f"{problem} {remedy}", first.line, unit=self.unit)
        return False

    def _repeats(self, record: Record) -> int:
        """Return how many of the record's cells are also elsewhere in their column of text."""
        return sum(self.texts[at][x] > 1 for at, x in enumerate(record.cells) if at in self.texts)

    def _novelties(self, record: Record, times: int) -> int:
        """Return how many of its cells are alone in a column whose others come so many `times`."""
        pairs = ((x, self.texts[at]) for at, x in enumerate(record.cells) if at in self.texts)
        return sum(seen[x] == 1 and 0 < times * (len(seen) - 1) < seen.total() for x, seen in pairs)

    def _is_full(self, record: Record) -> bool:
        filled = 1 + sum(map(bool, record.cells[1:]))  # An index has no name.
        return self.fits(record) and 2 * filled > self.used and not record.is_rule()

    def _is_short(self, record: Record) -> bool:
        """R's header has no name for the first column, which holds the rows' names."""
        return 1 < len(record.cells) == self.used - 1 and not any(map(looks_numeric, record.cells))

    def _is_title(self, record: Record) -> bool:
        """Return whether this is a comment, or a lone cell that is unlike the rows."""
        is_lone = sum(map(bool, record.cells)) == 1 < self.used
        is_number = looks_numeric(record.cells[0]) or self.count(record.cells)[0]
        return record.is_comment() or (is_lone and not (is_number or self._repeats(record)))


def _holds_names(record: Record, names: Collection[str]) -> bool:
    keys, cells = {*map(name_key, names)}, {*map(name_key, record.cells)}
    is_chance = len(keys) < min(len(cells), 2) and all(map(looks_numeric, keys))  # As in --target 3
    return keys <= cells and not is_chance


def _is_title_of(above: Record, below: Record) -> bool:
    """A line of words is only a title if it stands apart, is a comment or has a year."""
    is_dated = any(map(looks_numeric, above.cells)) and not any(map(looks_numeric, below.cells))
    return below.line > above.last_line + 1 or above.is_comment() or is_dated


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or bool(_DATE.match(cell))


def ends_with_totals(first: Cells | None, typed: list[Any]) -> bool:
    """Return whether the last row alone is labelled as totals, or holds its columns' sums."""
    if first and _TOTALS.fullmatch(first.at(-1)) and first.counts()[first.at(-1)] == 1:
        return True
    ended = [x for x in typed if x.dtype.kind in "if" and len(x) > 10 and not np.isnan(x[-1])]
    with np.errstate(all="ignore"):
        are_sums = all(np.isclose(x[-1], np.nansum(x[:-1]), 1e-4, 0) for x in ended)
    return are_sums and any(np.count_nonzero(np.nan_to_num(x)) > 10 for x in ended)
