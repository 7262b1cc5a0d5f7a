"""Tell a table's rows from the titles and the header above them, and from totals below them."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from mercer._tables.names import name_key
from mercer.io._reader.cells import Cells
from mercer.io._reader.errors import FileError
from mercer.io._reader.numbers import is_missing, looks_numeric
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
        later = zip(*(record.cells for record in usual[len(usual) // 2 :][-50:]), strict=True)
        filled = ([cell for cell in column if not is_missing(cell)] for column in later)
        self.numeric = {
            at for at, x in enumerate(filled) if 2 * sum(map(_is_value, x)) >= len(x) > 0
        }

    def fits(self, record: Record) -> bool:
        """Return whether the record has the usual width, apart from empty cells at its end."""
        return (
            len(record.cells) == self.width or len(record.cells) >= self.used >= record.used_width()
        )

    def count(self, cells: list[str]) -> tuple[int, int]:
        """Return how many numbers and how many words there are in the numeric columns."""
        kinds = [
            _is_value(x) for at, x in enumerate(cells) if at in self.numeric and not is_missing(x)
        ]
        return sum(kinds), len(kinds) - sum(kinds)

    def locate(self, options: ReadOptions) -> tuple[Record | None, int]:
        """Return the header, and the line after which the rows start."""
        header = self._find_header(options.names) if options.header is None else None
        if header := self._aligned(self.records[0]) if options.header else header:
            below = next((x for x in self.records if x.line > header.line), header)
            return header, (below if below.is_rule() else header).last_line
        rows = (record for record in self.records if not self._is_title(record))
        return None, next(rows, self.records[0]).line - 1

    def _is_title(self, record: Record) -> bool:
        """Return whether this is a comment, or one word that is unlike the rows below."""
        if record.is_comment() or sum(map(bool, record.cells)) > 1 or self.used == 1:
            return record.is_comment()
        has_number = looks_numeric(record.cells[0]) or self.count(record.cells)[0]
        return not (has_number or any(self._recurring(record)[:1]))

    def _aligned(self, record: Record) -> Record:
        """R's header has no name for the first column, which holds the rows' names."""
        is_short = 1 < len(record.cells) == self.used - 1 and not record.is_comment()
        is_short = is_short and not any(map(looks_numeric, record.cells))
        return record._replace(cells=["", *record.cells]) if is_short else record

    def _find_header(self, names: Collection[str]) -> Record | None:
        keys, found = {*map(name_key, names)}, list[Record]()
        full = [x for x in self.records if self._is_full(self._aligned(x)) and not x.is_rule()]
        for record in full:
            numbers, words = self.count(self._aligned(record).cells)
            known = keys & {*map(name_key, record.cells)}
            is_chance = all(map(looks_numeric, known)) and not len(known) == len(keys) > 1
            if 2 * len(known) > len(keys) and (words or not is_chance):
                return self._aligned(record)
            if not (words or record.is_comment()) or (found and any(self._recurring(record))):
                break
            if words > numbers:
                found = [*found, record] if found and self._rivals(found[-1], record) else [record]
        if len(found) > 1:
            problem = f"it and {self.unit} {found[-1].line} both look like the header."
            remedy = f"Choose one with --header LINE, and remove any {self.unit} of units below it."
            raise FileError(self.name, f"{problem} {remedy}", found[-2].line, unit=self.unit)
        if found:
            return self._aligned(found[0])
        first = next((x for x in full if self.fits(x) and not x.is_comment()), None)
        if first and self._is_unlike_the_rows(first, keys):
            return first
        return self._aligned(full[0]) if full and not self.fits(full[0]) else None

    def _is_full(self, record: Record) -> bool:
        return self.fits(record) and 2 * (sum(map(bool, record.cells[1:])) + 1) > self.used

    def _rivals(self, above: Record, below: Record) -> bool:
        """A record is only a title if it stands apart, is a comment, is short or has a date."""
        is_dated = any(map(looks_numeric, above.cells)) > any(map(looks_numeric, below.cells))
        is_apart = below.line > above.last_line + 1 or self.fits(above) < self.fits(below)
        return not (is_apart or is_dated or above.is_comment())

    def _recurring(self, record: Record, repeats: int = 1) -> list[bool]:
        """For each text column whose values repeat so often, return whether the cell is below."""
        rows = [x.cells for x in self.records if x.line > record.line and self.fits(x)]
        columns = enumerate(zip(self._aligned(record).cells, *rows, strict=False))
        texts = [x for at, x in columns if at not in self.numeric and not is_missing(x[0])]
        return [x[0] in x[1:] for x in texts if repeats * len({*x[1:]}) <= len(rows)]

    def _is_unlike_the_rows(self, first: Record, keys: set[str]) -> bool:
        """Return whether this is a header, where the names are numbers or the rows are text."""
        if first is self.records[-1] or keys == {*first.cells}:
            return keys == {*first.cells}
        if not self.numeric:
            seen, often = self._recurring(first), self._recurring(first, 2)
            return 2 * sum(seen) < len(seen) and not (often and all(often))
        numbers, words = self.count(first.cells)
        is_new = bool(self._recurring(first, 10)) and not any(self._recurring(first))
        whole = [int(cell) for cell in first.cells if cell.isdecimal() and len(cell) < 10]
        rises = len(whole) == numbers > 1 and whole == sorted({*whole})
        if (rises and (words or is_new)) or (self.used > 2 and whole == [*range(self.used)]):
            return True
        if is_new and not words:
            problem = "it has numbers like a row, but its text is in no row below."
            remedy = f"Settle it with --header {first.line} or --no-header."
            raise FileError(self.name, f"{problem} {remedy}", first.line, unit=self.unit)
        return False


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
