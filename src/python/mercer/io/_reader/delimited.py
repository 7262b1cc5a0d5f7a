"""Read a CSV, TSV or aligned table with pandas."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from mercer._tables.names import counted
from mercer.io._reader.cells import Cells
from mercer.io._reader.errors import FileError, quoted
from mercer.io._reader.layout import Head, find_quote, find_separator, may_be_decimal_commas
from mercer.io._reader.numbers import are_numbers, find_decimal_mark, is_missing
from mercer.io._reader.records import SEPARATORS, ReadOptions, Record, dialect, read_records
from mercer.io._reader.rows import Rows, find_rows, require_fit
from mercer.io._reader.source import Source
from mercer.io._reader.table import Table

_DECLARED = re.compile(r'"?sep=([\t -~])"?')
_PLAIN = {
    mark: re.compile(rf"[+-]?(?!0\d)(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII)
    for mark in ".,"
}
_NO_SEPARATOR = "\x1f"
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_BYTES, _BLOCK = 500, 20, 2**20, 2**18


def read_delimited(source: Source, options: ReadOptions) -> Table:
    declared = _DECLARED.fullmatch(next(source.lines()))
    above = max((options.header or 1) - 1, bool(declared))
    size = max(min(source.data.count(b"\n", 0, _SAMPLE_BYTES), _SAMPLE_ROWS), _FEWEST_SAMPLE_ROWS)
    separator = options.separator or (declared[1] if declared else None)
    separator, quote = _find_dialect(source, options._replace(separator=separator), above, size)
    if separator == " ":
        lines = source.data.replace(b"\t", b" ").split(b"\n")
        source = source._replace(data=b"\n".join(map(bytes.strip, lines)))
    text = (f"{line}\n" for line in islice(source.lines(), above, None))
    records = [
        *islice(
            read_records(text, separator, quote, above + 1), _SAMPLE_ROWS if size > 99 else size
        )
    ]
    if not records or (options.header and records[0].line != options.header):
        raise FileError(source.name, "there is no table here.", options.header or 0)

    head = Head(source.name, records)
    header, above = head.locate(options)
    if header:
        require_fit(head, header)
    data = _without_footer(source.data, options.footer or 0)
    rows = find_rows(data, head, above, separator, quote, trusts_quotes=bool(options.quote))
    sample = [
        x.cells + [""] * (head.width - len(x.cells))
        for x in records
        if x.line > above and head.fits(x)
    ]
    columns = [Counter(column) for column in zip(*sample, strict=False)][: head.width]
    table = _parse(source.name, header, rows, columns, dialect(separator, quote), options.decimal)

    between = "" if head.width == 1 else f" between {SEPARATORS.get(separator, repr(separator))}"
    table.notes += [
        counted(len(table.names), "column") + between,
        *describe_head(head, header, above),
    ]
    if not source.encoding.startswith("utf-8"):
        table.notes.append(source.encoding)
    return table


def describe_head(head: Head, header: Record | None, above: int) -> Iterator[str]:
    yield f"header on {head.unit} {header.line}" if header else "no header"
    if titles := sum(record.line <= above for record in head.records) - bool(header):
        yield f"{counted(titles, head.unit)} of text skipped above"


def _without_footer(data: bytes, count: int) -> bytes:
    """Return the text without its last `count` lines. Lines of only separators do not count."""
    end = len(data)
    while count and end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        count, end = count - bool(data[start:end].strip(b' \t\n,;|"')), start
    return data[:end]


def _find_dialect(source: Source, options: ReadOptions, above: int, size: int) -> tuple[str, str]:
    stripped = (line.strip(" ") for line in islice(source.lines(), above, None))
    lines = [*islice((x for x in stripped if x.strip(" \t,;|") and x[0] != "#"), size)] or [","]
    quote = options.quote or ("double" if options.keeps_apostrophes else find_quote(lines))
    separator = options.separator or find_separator(lines, quote)
    is_open = not options.separator and options.decimal != "." and options.least_columns == 1
    if is_open and separator == "," and may_be_decimal_commas(lines):
        if options.decimal or ("," not in lines[0] and not lines[0].lstrip("+-").isdecimal()):
            return _NO_SEPARATOR, quote
        example = next(line for line in lines if "," in line)
        problem = (
            f"{quoted(example)} could be one number with a decimal comma, or two columns. Settle "
            "it with --decimal , or --separator ,"
        )
        line = next(at for at, x in enumerate(source.lines(), 1) if x.strip(" ") == example)
        raise FileError(source.name, problem, line)
    return separator, quote


def _parse(
    name: str,
    header: Record | None,
    rows: Rows,
    sample: list[Counter[str]],
    marks: dict[str, Any],
    decimal: str | None,
) -> Table:
    """Let pandas parse the columns that start with plain numbers, and keep the others as text."""
    width, prefers_points = len(sample), marks["delimiter"] != ";"
    numeric = [at for at in range(width) if are_numbers(sample[at])]
    decimal = decimal or find_decimal_mark(x for at in numeric for x in sample[at].elements())
    is_plain = _PLAIN[decimal or "."].fullmatch
    gaps = {at: {"", *filter(is_missing, sample[at])} for at in numeric}
    gaps = {
        at: words for at, words in gaps.items() if all(map(is_plain, sample[at].keys() - words))
    }

    def read(columns: Iterable[int], dtype: Any, **more: Any) -> Iterator[Any]:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                rows.stream(),
                header=None,
                names=range(width),
                usecols=columns,
                index_col=False,
                nrows=len(rows.lines),
                skip_blank_lines=False,
                dtype=dtype,
                keep_default_na=False,
                low_memory=width < 1000,  # pandas's blocks would have only a few rows.
                **marks,
                **more,
            )
        return (values.to_numpy() for _, values in frame.items())

    def read_texts(columns: list[int]) -> Iterator[Cells]:
        return map(Cells.of, read(columns, object, na_filter=False) if columns else [])

    typed, texts = {}, {}
    dtypes = {at: object for at in range(width) if at not in gaps}
    trusted = "iuf" if decimal or prefers_points else "iu"
    for at, values in enumerate(read(range(width), dtypes, na_values=gaps, decimal=decimal or ".")):
        if at not in gaps:
            texts[at] = Cells.of(values)
        elif values.dtype.kind in trusted:
            typed[at] = values
    others = [at for at in gaps if at not in typed]
    texts.update(zip(others, read_texts(others), strict=True))
    if not decimal and any(
        values.dtype.kind == "f" and (values % 1 > 0).any() for values in typed.values()
    ):
        decimal = "."
    first_texts = [*texts.values()]

    @cache
    def hides_codes() -> bool:
        """Return whether the rows have more leading zeros than the text columns account for."""
        separator = marks["delimiter"].encode()
        total = len(_leading_zeros(memoryview(rows.data)[max(rows.offset - 1, 0) :], separator))
        for cells in first_texts if total else []:
            joined = "\0".join(["", *cells.distinct]).encode()
            starts = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
            owners = (
                np.searchsorted(starts, _leading_zeros(memoryview(joined), separator), "right") - 1
            )
            total -= np.bincount(cells.codes)[owners].sum()
        return total != 0

    return Table(
        name,
        header,
        rows.lines,
        typed,
        texts,
        read_texts,
        [],
        "line",
        decimal,
        prefers_points,
        hides_codes,
    )


def _leading_zeros(text: memoryview, separator: bytes) -> Any:
    """Return the position before each 0 that starts a word and is followed by a digit."""
    is_boundary = np.isin(np.arange(256), [*b"\0\n\t \"'", *separator])
    chars, found = np.frombuffer(text, np.uint8), [np.empty(0, np.int64)]
    for start in range(0, len(chars), _BLOCK):
        block = chars[start : start + _BLOCK + 2]
        is_zero = (
            (block[1:-1] == ord("0")) & (block[2:] - ord("0") < 10) & (block[:-2] - ord("0") > 9)
        )
        at = np.flatnonzero(is_zero)
        found.append(start + at[is_boundary[block[at]]])
    return np.concatenate(found)
