"""Recognise numbers as people write them: with either decimal mark, and groups of thousands."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from mercer._tables.levels import MISSING_WORDS

_NUMBER = r"[+-]?(?:(?:[1-9]\d{0,2}(?:[G '’]\d{3})+|\d+)(?:[D]\d*)?|[D]\d+)(?:[eE][+-]?\d+)?"
NUMBER = {a: re.compile(_NUMBER.replace("D", a).replace("G", b)) for a, b in (".,", ",.")}
_DECORATED = r"[-+(]?[$€£¥]? ?[-+]?\d[\d., ]*[%$€£¥)-]|[-+]?[$€£¥] ?-?\d[\d., ]*|[+-]?inf(inity)?"
_MEANT = re.compile(f"{NUMBER['.'].pattern}|{NUMBER[','].pattern}|{_DECORATED}", re.IGNORECASE)


def tidy(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def looks_numeric(cell: str) -> bool:
    """Return whether the cell is meant as a number, even an unreadable one like "(5)" or "5%"."""
    return bool(_MEANT.fullmatch(tidy(cell)))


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
    point, comma = NUMBER["."].fullmatch, NUMBER[","].fullmatch
    lead = sum(bool(point(cell)) - bool(comma(cell)) for cell in map(tidy, cells))
    return "." if lead > 0 else "," if lead < 0 else None
