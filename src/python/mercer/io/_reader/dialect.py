"""Detect a table's quotes and separator from its first lines."""

import re
from collections import Counter
from itertools import dropwhile

from mercer.io._reader.numbers import NUMBER, is_missing, looks_numeric
from mercer.io._reader.records import read_cells


def find_quote(lines: list[str], separator: str | None) -> str:
    """Return "single" if each cell that starts with a quote is wrapped in single ones."""
    cuts = re.escape(separator or ",;|\t ") + "\n" + "\t" * (separator == " ")
    pad = "" if " " in cuts else " *+"
    opened = rf"(?<![^{cuts}]){pad}(?:('(?:[^'\n]|'')*+'){pad}(?![^{cuts}])|['\"])"
    wrapped = re.findall(opened, "\n".join(lines))
    return "single" if wrapped and all(wrapped) else "double"


def find_separator(lines: list[str], quote: str) -> str:
    """Return the separator that cuts most lines alike. A space stands for any spaces and tabs."""

    def agreement(separator: str, rows: list[str]) -> int:
        widths = Counter(map(len, read_cells(rows, separator, quote)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    # A tab that follows another separator is only padding.
    has_tabs = any(re.search(r"(^|[^;|,\s]) *\t", line) for line in lines)
    best = max("\t" * has_tabs + ";|,", key=lambda separator: agreement(separator, lines))
    if any(re.match(r'"[^"]*" +"', line) for line in lines[:5]):  # R writes this.
        return " "
    is_cut, words = 2 * agreement(best, lines) > len(lines), lines[-1].split()
    rows = [*dropwhile(lambda line: is_cut and best not in line, map(str.strip, lines))]
    aligned = agreement(" ", [" ".join(row.split()) for row in rows])
    lead = aligned - max(agreement(best, rows), agreement(best, lines))
    is_numeric = 2 * sum(map(looks_numeric, words)) >= len(words) > 1
    if is_cut:  # Spaces still win if tabs are uneven, or if a cell is a run of numbers.
        cells = [cell.split() for cell in lines[-1].split(best) if not looks_numeric(cell.strip())]
        has_run = is_numeric and any(len(x) > 1 and all(map(looks_numeric, x)) for x in cells)
        return " " if (lead >= 0 and has_run) or (lead > 0 and best == "\t") else best
    is_regular = len(words) > 2 and aligned >= max(len(lines) - 1, 5)
    return " " if lead > 0 and (is_numeric or is_regular) else best if best in lines[-1] else ","


def may_be_decimal_commas(lines: list[str]) -> bool:
    """Return whether lines such as 1,5 could be one column as well as two."""
    rows = [*dropwhile(lambda line: "," not in line, lines)]
    return bool(rows) and all(NUMBER[","].fullmatch(x) or is_missing(x) for x in rows)
