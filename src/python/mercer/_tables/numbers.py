"""Recognise numbers as people write them: with either decimal mark, and groups of thousands."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from mercer._tables.levels import MISSING_WORDS

_NUMBER = r"[+-]?(?:(?:[1-9]\d{0,2}(?:[G '’]\d{3})+|\d+)(?:[D]\d*)?|[D]\d+)(?:[eE][+-]?\d+)?"
_POINT, _COMMA = (re.compile(_NUMBER.replace("D", a).replace("G", b)) for a, b in (".,", ",."))
_TO_POINT = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_DECORATED = r"[-+(]?[$€£¥]? ?[-+]?\d[\d., ]*[%$€£¥)-]|[-+]?[$€£¥] ?-?\d[\d., ]*|[+-]?inf(inity)?"
_MEANT = re.compile(f"{_POINT.pattern}|{_COMMA.pattern}|{_DECORATED}", re.IGNORECASE)


def _tidy(cell: str) -> str:
    """Return wide digits, special spaces and the minus sign as ASCII. 10² must not become 102."""
    if cell.isascii() or any(unicodedata.category(each) == "No" for each in cell):
        return cell
    return unicodedata.normalize("NFKC", cell).replace("−", "-")


def with_point(cell: str, mark: str) -> str:
    """Return a number with this decimal mark as Python writes it, and "" for any other cell."""
    cell, form = _tidy(cell), _POINT if mark == "." else _COMMA
    return cell.translate(_TO_POINT[mark]) if form.fullmatch(cell) else ""


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def looks_numeric(cell: str) -> bool:
    """Return whether the cell is meant as a number, even an unreadable one like "(5)" or "5%"."""
    return bool(_MEANT.fullmatch(_tidy(cell)))


def are_numbers(counts: Mapping[str, int]) -> bool:
    """Return whether a column with these counts of cells is meant as numbers, despite any words."""
    numbers = [count for cell, count in counts.items() if looks_numeric(cell)]
    filled = [count for cell, count in counts.items() if not is_missing(cell)]
    words = sum(filled) - sum(numbers)
    if len(numbers) > 10:
        return sum(numbers) > words or 2 * len(numbers) > len(filled)
    # Few numbers with a common word, such as 2, 3, 4 and "more", are categories.
    return sum(numbers) >= max(words, 1) and words < max(sum(filled) / 5, 3)


def find_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark with which more cells are numbers, or None if it makes no difference."""
    point, comma = _POINT.fullmatch, _COMMA.fullmatch
    lead = sum(bool(point(cell)) - bool(comma(cell)) for cell in map(_tidy, cells))
    return "." if lead > 0 else "," if lead < 0 else None
