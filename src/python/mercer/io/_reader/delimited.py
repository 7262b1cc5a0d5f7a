"""Read a CSV, TSV or aligned table with pandas."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

from mercer._support.wording import counted
from mercer.io._reader.dialect import find_dialect, may_be_decimal_commas
from mercer.io._reader.errors import FileError, quoted
from mercer.io._reader.header import Head
from mercer.io._reader.parser import Parser
from mercer.io._reader.records import SEPARATORS, ReadOptions, Record, read_records
from mercer.io._reader.rows import find_rows, require_fit
from mercer.io._reader.source import Source
from mercer.io._reader.table import Table

_DECLARED = re.compile(r'"?sep=([\t -~])"?')
_NO_SEPARATOR = "\x1f"
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_BYTES = 500, 20, 2**20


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
    records = [*islice(read_records(text, separator, quote, above + 1), size)]
    if not records or (options.header and records[0].line != options.header):
        raise FileError(source.name, "there is no table here.", options.header or 0)

    head = Head(source.name, records)
    header, above = head.locate(options)
    if header:
        require_fit(head, header)
    data = _without_footer(source.data, options.footer or 0)
    if options.footer and data.count(b"\n") <= above:
        raise FileError(source.name, "it has no rows above its --footer.")
    rows = find_rows(
        data,
        head,
        above,
        separator,
        quote,
        trusts_quotes=bool(options.quote),
        keeps_empty=options.has_strings and head.width == 1,
    )
    sample = [record.cells for record in records if record.line > above and head.fits(record)]
    columns = [Counter(cells) for cells in zip_longest(*sample, [""] * head.width, fillvalue="")]
    parser = Parser(rows, head.width, separator, quote)
    table = parser.table(source.name, header, columns[: head.width], options.decimal)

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
    is_alone = options.has_strings and [lines[0].strip('"')] == [*options.names]
    separator, quote = find_dialect(
        lines, options.separator or (_NO_SEPARATOR if is_alone else None)
    )
    quote = options.quote or ("double" if options.keeps_apostrophes else quote)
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
