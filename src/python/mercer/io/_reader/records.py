"""The rows of a file as text, and the options that say how it is written."""

import csv
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

QUOTES = {"double": '"', "single": "'", "none": None}
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
SEPARATOR_WORDS = {"tab": "\t", r"\t": "\t", "space": " "}


class ReadOptions(NamedTuple):
    """What the caller knows about a file. None means that it is to be detected."""

    separator: str | None = None
    quote: str | None = None  # It is a key of `QUOTES`.
    decimal: str | None = None
    header: int | None = None  # It is the header's line, or 0 if there is no header.
    footer: int | None = None  # It is the number of rows to leave out at the end.
    sheet: str | int | None = None
    names: Collection[str] = ()  # These are names that the header may hold.
    least_columns: int = 1
    keeps_apostrophes: bool = False  # If so, single quotes are a part of the text.
    has_strings: bool = False  # If so, a table's only column may hold spaces and empty cells.


class Record(NamedTuple):
    """The cells of one row, without spaces around them. A quoted cell may span several lines."""

    line: int
    last_line: int
    cells: list[str]

    def used_width(self) -> int:
        return max((at for at, cell in enumerate(self.cells, 1) if cell), default=0)

    def is_rule(self) -> bool:
        """Return whether this is a line of dashes. Markdown adds colons to align a column."""
        return len(self.cells) > 1 and {*"".join(self.cells)} - {":"} == {"-"}

    def is_comment(self) -> bool:
        return self.cells[0].startswith(("# ", "```")) or self.cells == ["#"]


def csv_arguments(separator: str, quote: str) -> dict[str, Any]:
    """Return the arguments that both `csv.reader` and `pandas.read_csv` take."""
    quoting = csv.QUOTE_MINIMAL if QUOTES[quote] else csv.QUOTE_NONE
    marks = {"delimiter": separator, "quotechar": QUOTES[quote]}
    return marks | {"quoting": quoting, "skipinitialspace": True}


def read_cells(lines: Iterable[str], separator: str, quote: str) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, **csv_arguments(separator, quote))


def read_records(lines: Iterable[str], separator: str, quote: str, line: int) -> Iterator[Record]:
    """Yield the records that are not blank. `line` is the number of the first of the lines."""
    reader, above = read_cells(lines, separator, quote), line - 1
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            yield Record(line, above + reader.line_num, cells)
        line = above + reader.line_num + 1
