"""Find the layout of a table in its file: the separator, the header, and the lines of each row."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from mercer._cli.numbers import is_missing, looks_numeric
from mercer._cli.source import FileError, Source, located
from mercer._tables.names import counted, name_key

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}

_SAMPLE_RECORDS = 500
_LONGEST_CELL = 2**31 - 1


class Record(NamedTuple):
    """The cells of one row. A quoted cell can make it span several lines."""

    line: int
    last_line: int
    cells: list[str]

    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    def used_width(self) -> int:
        return max((at for at, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


class Outline(NamedTuple):
    separator: str
    width: int
    header: Record | None
    titles: int  # The number of lines of text above the table.
    lines: list[int]  # The line on which each row starts.
    body: str  # The text of the rows, without the header or comments.


def find_outline(
    source: Source, separator: str | None, header_line: int | None, names: Collection[str]
) -> Outline:
    """Find the table. `header_line` is 0 if it has no header, and a header may hold the `names`."""
    csv.field_size_limit(_LONGEST_CELL)
    text = source.lines
    if declared := re.fullmatch(r'"?sep=(.)"?', text[0]):
        separator, text = separator or declared[1], ["", *text[1:]]
    if header_line:
        text = [""] * (header_line - 1) + text[header_line - 1 :]
    separator = separator or _find_separator(text)
    if separator == " ":
        text = [line.strip() for line in text]
    head = [
        record._replace(cells=[cell.strip() for cell in record.cells])
        for record in islice(_records(text, separator), _SAMPLE_RECORDS)
    ]
    if not head or (header_line and head[0].line != header_line):
        raise FileError(source.name, "there is no table here.", header_line or 0)
    top = _FirstRecords(source.name, head)
    header = head[0] if header_line else None if header_line == 0 else top.find_header(names)
    start = header.last_line + 1 if header else top.first_row().line
    if header:
        top.require_fit(header)

    lines, body = [], []
    for record in _records(text, separator):
        if record.line < start or (len(record.cells) != top.width and _is_comment(record)):
            continue
        top.require_fit(record)
        own = text[record.line - 1 : record.last_line]
        if len(own) > 1 and all(line.count(separator) >= top.width - 1 > 0 for line in own):
            warnings.warn(
                f"{located(source.name, record.line)}: a quote runs on to line {record.last_line}, "
                "so those lines are one row.",
                stacklevel=2,
            )
        own[-1] += separator * (top.width - len(record.cells))
        lines.append(record.line)
        body += own
    if not lines:
        raise FileError(source.name, "it has a header, but no rows.")
    _warn_of_empty_rows(source.name, text, separator, range(start, lines[-1]))
    titles = sum(record.line < (header.line if header else start) for record in head)
    return Outline(separator, top.width, header, titles, lines, "\n".join(body))


def _warn_of_empty_rows(name: str, text: list[str], separator: str, lines: range) -> None:
    """Warn of a row of empty cells, which may be a blank line or a row of missing values."""
    marks = f'{separator}" '
    empty = [at for at in lines if text[at - 1].strip(" ") and not text[at - 1].strip(marks)]
    if empty := [at for at in empty if text[at - 1].strip() != '"']:  # A lone quote ends a cell.
        problem = f"skipping {counted(len(empty), 'row')} with only empty cells, from this one."
        warnings.warn(f"{located(name, empty[0])}: {problem}", stacklevel=2)


def _records(text: Iterable[str], separator: str) -> Iterator[Record]:
    """Yield the records that are not blank."""
    reader = csv.reader((f"{line}\n" for line in text), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(map(str.strip, cells)):
            yield Record(line, reader.line_num, cells)
        line = reader.line_num + 1


def _is_comment(record: Record) -> bool:
    return record.cells[0].startswith(("# ", "```")) or record.cells == ["#"]


def _find_separator(text: list[str]) -> str:
    """Return the separator that cuts most lines into the same number of cells."""
    stripped = (line.strip(" ") for line in text)
    sample = list(islice((x for x in stripped if x and not x.startswith("#")), _SAMPLE_RECORDS))

    def agreement(separator: str) -> int:
        widths = Counter(len(record.cells) for record in _records(sample, separator))
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max("\t;|,", key=agreement)
    if best == "\t" and (padded := re.search(r"([;|,]) *\t", sample[-1] if sample else "")):
        is_padding = sample[-1].count(padded[0]) == sample[-1].count("\t")
        best = padded[1] if is_padding and agreement(padded[1]) == agreement(best) else best
    if 2 * agreement(best) > len(sample) or not sample:
        return best if sample else ","
    words = sample[-1].split()
    if 2 * sum(map(looks_numeric, words)) >= len(words) > 1 and agreement(" ") > agreement(best):
        return " "
    return best if agreement(best) and best in sample[-1] else ","


class _FirstRecords:
    """The first records of a file, and what they say of its columns."""

    def __init__(self, name: str, head: list[Record]) -> None:
        self._name, self._head = name, head
        records = [record for record in head if not _is_comment(record)] or head
        # Titles have one cell, and later records win a tie.
        widths = Counter(len(record.cells) for record in reversed(records))
        self.width = max(widths, key=lambda width: (width > 1, widths[width]))
        usual = [record for record in records if len(record.cells) == self.width]
        self._used = max(record.used_width() for record in usual)
        self._rows = usual[len(usual) // 2 :]
        self._numeric = [at for at in range(self._used) if self._holds_numbers(at)]

    def require_fit(self, record: Record) -> None:
        if self._fits(record):
            return
        count = len(record.cells)
        if record.last_line > record.line:
            remedy = "Is a quote left open?"
        elif count > self.width:
            remedy = "Put quotes around a cell that holds the separator, or name the --separator."
        else:
            remedy = "Complete the line, or remove it."
            if record is self._head[0]:
                remedy += " If the table is misread, name its --separator or its --header."
        problem = f"it has {counted(count, 'cell')}, but other lines have {self.width}. {remedy}"
        raise FileError(self._name, problem, record.line, str(min(count, self.width) + 1))

    def first_row(self) -> Record:
        """Return the first row of a table that has no header."""
        for record in self._head:
            is_title = len(record.filled()) == 1 < self._used and not looks_numeric(record.cells[0])
            if not (_is_comment(record) or (is_title and not self._count(record)[0])):
                return record
        return self._head[0]

    def find_header(self, names: Collection[str]) -> Record | None:
        keys = {name_key(name) for name in names}
        full = [record for record in self._head if self._is_full(record)]
        candidates: list[Record] = []
        for record in full:
            numbers, words = self._count(record)
            known = keys & {name_key(cell) for cell in record.cells}
            if 2 * len(known) > len(keys) and (words or not all(map(looks_numeric, known))):
                return record
            if not words or (candidates and self._shares_text(record)):
                break
            if words > numbers:
                candidates.append(record)
        for above, below in pairwise(candidates[:]):
            is_dated = any(map(looks_numeric, above.cells)) > any(map(looks_numeric, below.cells))
            if below.line > above.last_line + 1 or _is_comment(above) or is_dated:
                candidates = candidates[candidates.index(below) :]
        if len(candidates) > 1:
            first, second = candidates[-2].line, candidates[-1].line
            problem = (
                f"this line and line {second} both look like the header. Choose one with --header "
                "LINE, and remove any line of units below it."
            )
            raise FileError(self._name, problem, first)
        if candidates:
            return candidates[0]
        if keys and keys == {*map(name_key, self._head[0].cells)}:
            return self._head[0]
        return full[0] if full and self._is_unlike_the_rows(full[0], keys) else None

    def _shares_text(self, record: Record) -> bool:
        texts = [at for at in range(self._used) if at not in self._numeric and record.cells[at]]
        return any(row.cells[at] == record.cells[at] for row in self._rows for at in texts)

    def _is_unlike_the_rows(self, first: Record, keys: set[str]) -> bool:
        """Return whether this is a header, where the names are numbers or the rows are text."""
        cells, others = first.cells[: self._used], [r for r in self._head if r.line > first.line]
        if len(keys) > 1 and keys <= {*cells}:
            return True
        if not others:
            return False
        columns = {
            at: {record.cells[at] for record in others if at < len(record.cells)}
            for at in range(self._used)
            if at not in self._numeric and not is_missing(cells[at])
        }
        if not self._numeric:
            return 2 * sum(cells[at] in seen for at, seen in columns.items()) < len(columns)
        has_odd_word = self._count(first)[1] > 0 or any(
            cells[at] not in seen and 10 * len(seen) <= len(others) for at, seen in columns.items()
        )
        whole = [int(cell) for cell in cells if cell.isdecimal()]
        rises = len(whole) == self._count(first)[0] > 1 and whole == sorted(set(whole))
        if (rises and has_odd_word) or (len(cells) > 2 and whole == list(range(len(cells)))):
            return True
        if has_odd_word and not self._count(first)[1]:
            warnings.warn(
                f"{located(self._name, first.line)}: this is read as a row, though its text is "
                f"unlike the rows below. Settle it with --header {first.line} or --no-header.",
                stacklevel=2,
            )
        return False

    def _fits(self, record: Record) -> bool:
        """Return whether the record has the usual width, apart from empty cells at its end."""
        count = len(record.cells)
        return count == self.width or (count >= self._used and record.used_width() <= self._used)

    def _is_full(self, record: Record) -> bool:
        filled = len(record.filled())
        is_indexed = not record.cells[0] and filled == self._used - 1
        return self._fits(record) and (2 * filled > self._used or is_indexed)

    def _holds_numbers(self, at: int) -> bool:
        cells = [row.cells[at] for row in self._rows[-50:] if not is_missing(row.cells[at])]
        return 2 * sum(map(looks_numeric, cells)) >= len(cells) > 0

    def _count(self, record: Record) -> tuple[int, int]:
        """Return how many numbers and how many words the record has in the numeric columns."""
        cells = [record.cells[at] for at in self._numeric if at < len(record.cells)]
        numbers = sum(map(looks_numeric, cells))
        return numbers, len(cells) - numbers - sum(map(is_missing, cells))
