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
from mercer._tables.raw import Texts

UNSEEN, MISSING = -1, -2

# pandas reads these words as NaN, even among text.
NAN_WORDS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"})
# In a column of numbers, these words mean a missing value, in any letter case.
MISSING_WORDS = frozenset({*map(str.lower, NAN_WORDS), "-nan", "", "?", "-", "."})
ZERO_PADDED = re.compile(r"[+-]?0\d")

FLAGS = {"false": False, "true": True}
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_MOST_DIGITS = 400


def plain(text: str) -> str:
    """Return the text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _key(text: str) -> str:
    text = plain(text)
    return text.lower() if text.lower() in FLAGS else text


def as_number(text: str) -> int | float | None:
    if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text)):
        return None
    return int(text) if text.lstrip("+-").isdigit() and len(text) < _MOST_DIGITS else value


def _factorize(cells: Any) -> Texts:
    import pandas as pd

    codes, values = pd.factorize(
        pd.Series(cells, dtype=object if isinstance(cells, list) else None)
    )
    return Texts(codes, [str(value) for value in values])


def find_levels(cells: Any) -> list[str]:
    """Return the sorted levels. +1, 1 and 1.0 are one, but 7 and 007, or 1.1 and 1.10, are two."""
    spellings: dict[object, str] = {}
    for text in filter(None, (text.strip() for text in _factorize(cells).texts)):
        value = as_number(text)
        is_whole = value is not None and value == int(value) and not ZERO_PADDED.match(text)
        spellings.setdefault(value if is_whole else _key(text), text)
    levels = sorted(spellings.values(), key=_key)
    if any(as_number(level) is None for level in levels):
        return levels
    return sorted(levels, key=lambda level: as_number(level) or 0)


def level_values(levels: Sequence[str]) -> NDArray[Any]:
    """Return the levels as pandas would read them, or as text if that would make two equal."""
    if {*map(_key, levels)} <= FLAGS.keys():
        return np.array([FLAGS[_key(level)] for level in levels])
    numbers = [number for number in map(as_number, levels) if number is not None]
    if len(set(numbers)) < len(levels) or max(map(abs, numbers)) >= 2**63:
        return np.array(levels, dtype=object)
    return np.array(numbers, np.int64 if all(n == int(n) for n in numbers) else np.float64)


class LevelIndex:
    """Finds cells among levels. Unless `nan_is_gap`, NaN stands for a level such as "NA"."""

    def __init__(self, levels: Sequence[str], *, nan_is_gap: bool = False) -> None:
        self.levels, self.nan_is_gap = list(levels), nan_is_gap
        self._by_key = {_key(level): at for at, level in enumerate(levels)} | {"": MISSING}
        self._by_value = {as_number(level): at for at, level in reversed(list(enumerate(levels)))}
        if self._by_key.keys() <= {"", *FLAGS}:
            self._by_value = {flag: self._by_key.get(key, UNSEEN) for key, flag in FLAGS.items()}
        self._by_value[None] = UNSEEN
        words = (at for at, level in enumerate(levels) if level in NAN_WORDS)
        self._of_nan = MISSING if nan_is_gap else next(words, MISSING)

    def _find(self, text: str) -> int:
        if (code := self._by_key.get(text)) is not None:
            return code
        key = _key(text)
        return self._by_key.get(key, self._by_value.get(FLAGS.get(key, as_number(key)), UNSEEN))

    def codes(self, column: Texts) -> Indices:
        """Return the position of each cell among the levels, or else `UNSEEN` or `MISSING`."""
        return np.array([*map(self._find, column.texts), self._of_nan], np.int64)[column.codes]


def places(levels: Sequence[str], cells: Any) -> Indices:
    return LevelIndex(levels).codes(_factorize(cells))
