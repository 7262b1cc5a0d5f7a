"""The values of a column of categories or labels, kept as they were typed.

A cell may arrive as text, or as the number, flag or NaN that `pandas.read_csv` made of that text.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer._support.arrays import Indices

UNSEEN, MISSING = -1, -2

# pandas reads these words as NaN, even among text.
NAN_WORDS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"})
# In a column of numbers, these words mean a missing value, in any letter case.
MISSING_WORDS = frozenset({*map(str.lower, NAN_WORDS), "-nan", "", "?", "-", "."})
ZERO_PADDED = re.compile(r"[+-]?0\d")

_FLAGS = {"false": False, "true": True}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def plain(text: str) -> str:
    """Return the text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _key(text: str) -> str:
    text = plain(text)
    return text.lower() if text.lower() in _FLAGS else text


def as_number(text: str) -> int | float | None:
    if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text)):
        return None
    return int(text) if text.lstrip("+-").isdigit() else value


def _factorize(cells: Any) -> tuple[Indices, list[str]]:
    """Return each cell's position among the distinct cells (-1 for NaN), and those as text."""
    import pandas as pd

    codes, values = pd.factorize(pd.Series(cells))
    return codes, [str(value).strip() for value in values]


def find_levels(cells: Any) -> list[str]:
    """Return the sorted levels. +1, 1 and 1.0 are one, but 7 and 007, or 1.1 and 1.10, are two."""
    spellings: dict[object, str] = {}
    for text in filter(None, _factorize(cells)[1]):
        value = as_number(text)
        is_whole = value is not None and value == int(value) and not ZERO_PADDED.match(text)
        spellings.setdefault(value if is_whole else _key(text), text)
    levels = sorted(spellings.values(), key=_key)
    if any(as_number(level) is None for level in levels):
        return levels
    return sorted(levels, key=lambda level: as_number(level) or 0)


def level_values(levels: Sequence[str]) -> NDArray[Any]:
    """Return the levels as pandas would read them, or as text if that would make two equal."""
    if {*map(_key, levels)} <= _FLAGS.keys():
        return np.array([_FLAGS[_key(level)] for level in levels])
    numbers = [number for number in map(as_number, levels) if number is not None]
    if len(set(numbers)) < len(levels) or max(map(abs, numbers)) >= 2**63:
        return np.array(levels, dtype=object)
    return np.array(numbers, np.int64 if all(n == int(n) for n in numbers) else np.float64)


def places(levels: Sequence[str], cells: Any) -> Indices:
    """Return the position of each cell among the levels, or else `UNSEEN` or `MISSING`."""
    by_key = {_key(level): at for at, level in enumerate(levels)}
    by_value = {as_number(level): at for at, level in reversed(list(enumerate(levels)))}
    by_value[None] = UNSEEN
    by_key[""] = MISSING
    codes, texts = _factorize(cells)
    found = [by_key.get(_key(text), by_value.get(as_number(text), UNSEEN)) for text in texts]
    of_nan = next((at for at, level in enumerate(levels) if level in NAN_WORDS), MISSING)
    return np.array([*found, of_nan], np.int64)[codes]
