"""Detect a table's separator and quotes from its first lines."""

import re
from collections import Counter
from itertools import dropwhile

from mercer._tables.numbers import is_missing, looks_numeric, with_point

_QUOTED = re.compile(r"""(?<![\w'"])(?:"(?:[^"]|"")*+"|'(?:[^'\n]|'')*+')(?!\w)""")
_PADDING = re.compile(r"(?<=[,;|]) +")
_TAB_AFTER_A_CELL = re.compile(r"(^|[^;|,\s]) *\t")  # After another separator, a tab is padding.


def find_dialect(lines: list[str], separator: str | None) -> tuple[str, str]:
    """Return the separator and the kind of quotes. A space stands for any spaces and tabs."""
    # Quoted cells are emptied, so that each separator that is left cuts its line.
    lines = _QUOTED.sub(lambda match: 2 * match[0][0], "\n".join(lines)).split("\n")
    separator = separator or _find_separator(lines)
    cells = (cell.strip() for line in lines for cell in line.split(separator.strip(" ") or None))
    is_single = {cell for cell in cells if cell.startswith(("'", '"'))} == {"''"}
    return separator, "single" if is_single else "double"


def _find_separator(lines: list[str]) -> str:
    if any(line.startswith('"" "') for line in lines[:5]):  # R writes this.
        return " "
    later = lines[len(lines) // 2 :]  # These are below any title.
    marks = "\t;|," if any(map(_TAB_AFTER_A_CELL.search, lines)) else ";|,"
    used = [mark for mark in marks if 2 * sum(mark in line for line in later) >= len(later)]
    best = min(used, key=lambda mark: _faults(lines, mark)[0], default=",")
    # Prose has spaces too, so they must cut better, and look like the gaps of an aligned table.
    rows = [_PADDING.sub("", x) for x in dropwhile(lambda x: used and best not in x, lines)]
    (uneven, words), width = _faults(rows, None), len(rows[-1].split())
    is_regular = not used and width > 2 and uneven <= min(len(rows) - 5, 1)
    looks_aligned = best == "\t" or is_regular or width >= max(2 * words, 2)
    return " " if looks_aligned and (uneven, words) < _faults(rows, best) else best


def _faults(lines: list[str], separator: str | None) -> tuple[int, int]:
    """Return how many lines are not cut like the rest, and how many bare words the last one has."""
    widths = Counter(len(line.split(separator)) for line in lines)
    even = max((count for width, count in widths.items() if width > 1), default=0)
    cells = (cell.strip() for cell in lines[-1].split(separator))
    return len(lines) - even, sum(not looks_numeric(x) and x not in ("", "''", '""') for x in cells)


def may_be_decimal_commas(lines: list[str]) -> bool:
    """Return whether lines such as 1,5 could be one column as well as two."""
    rows = [*dropwhile(lambda line: "," not in line, lines)]
    return bool(rows) and all(with_point(x, ",") or is_missing(x) for x in rows)
