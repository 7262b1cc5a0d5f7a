"""Read numbers as people write them: with either decimal mark, and with groups of thousands."""

import re
import unicodedata
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mercer._support.arrays import Floats
from mercer._tables.levels import MISSING_WORDS


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_POINT = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_DECORATED = re.compile(r"[-+(]?[$€£¥]? ?[-+]?\d[\d., ]*(?:[%$€£¥)-])|[-+]?[$€£¥] ?-?\d[\d., ]*")
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_SAMPLE = 2000


def _tidy(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def looks_numeric(cell: str) -> bool:
    """Return whether the cell is meant as a number, even an unreadable one like "(5)" or "5%"."""
    cell = _tidy(cell)
    return any(each.fullmatch(cell) for each in (*_PATTERNS.values(), _DECORATED, _INFINITE))


class ParsedColumn:
    """A column that is read with each decimal mark. A cell that is not a number becomes NaN."""

    def __init__(self, cells: Any) -> None:
        self._cells = cells

    @cached_property
    def point(self) -> Floats:
        return self._read(".")

    @cached_property
    def comma(self) -> Floats:
        return self._read(",")

    @cached_property
    def evidence(self) -> int:
        """Return how many more cells need a decimal point than need a decimal comma."""
        if len(self._cells) > _SAMPLE and (
            early := ParsedColumn(self._cells.iloc[:_SAMPLE]).evidence
        ):
            return early
        return int(np.isnan(self.comma).sum() - np.isnan(self.point).sum())

    def ambiguous(self) -> Any:
        return (self.point != self.comma) & ~np.isnan(self.point) & ~np.isnan(self.comma)

    def _read(self, mark: str) -> Floats:
        codes, distinct = pd.factorize(self._cells)
        matches, table = _PATTERNS[mark].fullmatch, _TO_POINT[mark]
        texts = [x.translate(table) if matches(x) else "" for x in map(_tidy, distinct.tolist())]
        values = pd.to_numeric(np.array(texts, object), errors="coerce")
        return np.asarray(values[codes], np.float64)
