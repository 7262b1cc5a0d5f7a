"""Numbers as people write them: with either decimal mark, and with groups of thousands."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mercer._arrays import Floats
from mercer._tables.levels import MISSING_WORDS


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_POINT = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_DECORATED = re.compile(r"[-+(]?[$€£¥]? ?[-+]?\d[\d., ]*(?:[%$€£¥)-])|[-+]?[$€£¥] ?-?\d[\d., ]*")
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


def _tidy(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def looks_numeric(cell: str) -> bool:
    """Whether it is meant as a number, even if it cannot be read as one, like "(5)" or "5%"."""
    cell = _tidy(cell)
    return any(each.fullmatch(cell) for each in (*_PATTERNS.values(), _DECORATED, _INFINITE))


class Readings(NamedTuple):
    """Of the same cells, with each decimal mark. NaN is a cell that is no number."""

    point: Floats
    comma: Floats

    @classmethod
    def of(cls, cells: Any) -> "Readings":
        codes, distinct = pd.factorize(cells)
        texts = [_tidy(text) for text in distinct]
        return cls(*(_read(texts, mark)[codes] for mark in ".,"))

    def evidence(self) -> int:
        """The cells that need a decimal point, less those that need a decimal comma."""
        return int(np.isnan(self.comma).sum() - np.isnan(self.point).sum())

    def ambiguous(self) -> Any:
        return (self.point != self.comma) & ~np.isnan(self.point) & ~np.isnan(self.comma)


def _read(texts: list[str], mark: str) -> Floats:
    matches, table = _PATTERNS[mark].fullmatch, _TO_POINT[mark]
    plain = np.array([text.translate(table) if matches(text) else "" for text in texts], object)
    return np.asarray(pd.to_numeric(plain, errors="coerce"), np.float64)
