"""Find the line on which each row of a text table starts, and check that no row is short or long.

pandas pads a short row without a word, and does not say on which line a row was.
"""

import io
import re
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer._support.arrays import Indices
from mercer._support.warnings import warn
from mercer._support.wording import counted
from mercer.io._reader.errors import FileError
from mercer.io._reader.header import Head
from mercer.io._reader.records import QUOTES, Record, read_cells

_END = "\0"  # No file holds it. It follows the last line, and so ends up in a quote that is open.
BLOCK = 2**18


class Rows(NamedTuple):
    data: bytes  # From `offset` on, it starts with the rows, and each has the table's width.
    offset: int
    lines: Indices

    def stream(self) -> io.BytesIO:
        stream = io.BytesIO(self.data)
        stream.seek(self.offset)
        return stream


def find_rows(
    data: bytes,
    head: Head,
    above: int,
    separator: str,
    quote: str,
    *,
    trusts_quotes: bool,
    keeps_empty: bool = False,
) -> Rows:
    """Return the rows that follow the first `above` lines.

    With `keeps_empty`, a line of two quotes is a row, and a blank line gets a warning.
    """
    starts, irregular = _scan(data, head.width, separator, quote)
    is_row = np.arange(len(starts) - 1) >= above
    suspects = np.flatnonzero(is_row & irregular)
    stream, done = io.BytesIO(data), 0
    reader = read_cells(chain(map(bytes.decode, stream), [_END]), separator, quote)
    pieces, start, empty = [], starts[above], []
    for at in suspects.tolist():
        if at < done:
            continue
        stream.seek(starts[at])
        before, cells = reader.line_num, [cell.strip() for cell in next(reader)]
        done = min(at + reader.line_num - before, len(is_row))
        record = Record(at + 1, done, cells)
        is_row[at + 1 : done] = False
        is_blank = not (any(cells) or data[starts[at] : starts[done]].strip(b" \n"))
        is_empty = not any(cells) and (is_blank or not keeps_empty)
        if is_empty or (len(cells) != head.width and record.is_comment()):
            is_row[at], replacement = False, b""
            empty += [at + 1] * (is_empty and (keeps_empty or not is_blank))
        else:
            require_fit(head, record)
            if cells[-1].endswith(_END):
                raise FileError(
                    head.name, "a quote is left open. Close it, or pass --quote none.", at + 1
                )
            if done > at + 1 and not trusts_quotes:
                _require_one_row(head, record, data[starts[at] : starts[done]].decode(), separator)
            if len(cells) == head.width:
                continue
            line, extra = data[starts[at] : starts[done] - 1], len(cells) - head.width
            line = line.rsplit(separator.encode(), max(extra, 0))[0] + separator.encode() * -extra
            replacement = line + b"\n"
        pieces += [memoryview(data)[start : starts[at]], memoryview(replacement)]
        start = starts[done]
    pieces = [piece for piece in (*pieces, memoryview(data)[start:]) if piece]
    lines = np.flatnonzero(is_row) + 1
    warn_of_empty_rows(head, empty, lines)
    if len(pieces) == 1:
        return Rows(data, int(starts[lines[0] - 1]), lines)
    return Rows(b"".join(pieces), 0, lines)


def _scan(data: bytes, width: int, separator: str, quote: str) -> tuple[Indices, NDArray[np.bool_]]:
    """Return where the lines start, and which need a CSV parser. Any other is one whole row."""
    cut, mark = separator.encode(), (QUOTES[quote] or "").encode()
    blank = re.compile(b"\n[ \t%s]*+(?=\n)" % re.escape(cut + mark))
    may_be_blank = np.isin(np.arange(256), [*b"\n \t", *cut, *mark])
    all_starts, irregular, end = [], [], 0
    while (start := end) < len(data):  # A block of lines stays in the CPU's cache.
        end = data.find(b"\n", start + BLOCK) + 1 or len(data)
        chars = np.frombuffer(data, np.uint8, end - start, start)
        ends = np.flatnonzero(chars == ord("\n"))
        starts, is_cut = np.append(0, ends[:-1] + 1), chars == ord(cut)
        if cut == b" ":
            is_cut[1:] &= chars[:-1] != ord(cut)
        cuts = np.add.reduceat(is_cut, starts, dtype=np.int32)
        if mark and data.find(mark, start, end) >= 0:
            cuts = _without_quoted(cuts, chars, starts, is_cut, ord(mark))
        is_odd = cuts != width - 1
        if (may_be_blank[chars[starts]] & may_be_blank[chars[ends - 1]]).any():
            found = [match.start() + 1 - start for match in blank.finditer(data, start - 1, end)]
            is_odd[np.searchsorted(starts, found)] = True
        all_starts.append(start + starts)
        irregular.append(is_odd)
    irregular[0][0] = True  # No line feed comes before it.
    return np.concatenate([*all_starts, [len(data)]]), np.concatenate(irregular)


def _without_quoted(
    cuts: NDArray[Any], chars: NDArray[Any], starts: Indices, is_cut: NDArray[Any], mark: int
) -> NDArray[Any]:
    """Return each line's separators outside quotes, or -1 if a quote is open or out of place."""
    quotes = np.flatnonzero(chars == mark)
    firsts = np.searchsorted(quotes, starts)
    counts = np.diff(firsts, append=len(quotes))
    lines = np.repeat(np.arange(len(starts)), counts)
    opens = (np.arange(len(quotes)) - firsts[lines]) % 2 == 0
    inside = np.add.reduceat(is_cut, quotes, dtype=np.int32)[opens]
    lines, before = lines[opens], quotes[opens] - 1
    outside = np.where(counts % 2, -1, cuts - np.bincount(lines, inside, len(starts)))
    is_doubled = chars[before] == mark
    before -= (chars[before] == ord(" ")) & ~is_cut[before]
    outside[lines[~(is_doubled | is_cut[before] | (chars[before] == ord("\n")))]] = -1
    return outside


def require_fit(head: Head, record: Record) -> None:
    if head.fits(record):
        return
    count = len(record.cells)
    if record.last_line > record.line:
        remedy = "If a quote is left open, close it or pass --quote none."
    elif count > head.width:
        remedy = "Put quotes around a cell that holds the separator, or name the --separator."
    else:
        remedy = "Complete the line, or remove it."
        if record.line == head.records[0].line:
            remedy += " If the table is misread, name its --separator or its --header."
    problem = f"it has {counted(count, 'cell')}, but other lines have {head.width}. {remedy}"
    raise FileError(head.name, problem, record.line, str(min(count, head.width) + 1))


def _require_one_row(head: Head, record: Record, text: str, separator: str) -> None:
    """Refuse a quote that joins lines which would each be a good row without it."""
    rows = [[x.strip() for x in line.split(separator)] for line in text[:-1].split("\n")]
    if all(len(row) == head.width and head.count(row)[0] > 0 == head.count(row)[1] for row in rows):
        problem = (
            f"a quote runs on to line {record.last_line}, but each of those lines looks like a "
            "row. Settle it with --quote none or --quote double."
        )
        raise FileError(head.name, problem, record.line)


def warn_of_empty_rows(head: Head, empty: list[int], lines: Indices) -> None:
    """Warn of empty cells between the rows, which may be a blank line or a row of gaps."""
    if not len(lines):
        raise FileError(head.name, "it has a header, but no rows.")
    if empty := [line for line in empty if line < lines[-1]]:
        problem = f"skipping {counted(len(empty), 'row')} with only empty cells, from this one."
        warn(str(FileError(head.name, problem, empty[0], unit=head.unit)))
