"""Tell whether a column holds quantities (numbers, dates, times or durations), and read them."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer._support.arrays import Floats
from mercer._support.parameters import Message, ParameterError
from mercer._support.warnings import warn
from mercer._support.wording import shortened
from mercer._tables import dates
from mercer._tables.dates import Calendar
from mercer._tables.levels import FLAGS, MISSING_WORDS, ZERO_PADDED, plain
from mercer._tables.numbers import find_decimal_mark, looks_numeric, with_point
from mercer._tables.raw import Column, Instants, Texts, as_texts

NUMBER, DATE, TIME, DURATION = QUANTITIES = ("number", "date", "time", "duration")

_GAPS = MISSING_WORDS | {"nat"}
_PADDED_CODE = re.compile(rf"\s*{ZERO_PADDED.pattern}\d*\s*")
_UNITS = re.compile(r"^([+−-]?)[$€£¥]? ?| ?[%$€£¥]$")
_ANSWERS = re.compile(r"(?:[12]\d|[1-9])(?:, ?(?:[12]\d|[1-9]))*")  # numbers from 1 to 29
_SAMPLE_TEXTS = 100
# A column with some words among its quantities holds categories, unless it has more distinct
# quantities than this. So 2, 3, 4 and "more" are categories.
_FEW_VALUES = 10
_FEW_DATES = 20
# Up to this many distinct numbers in an unreadable form are typing mistakes, and count as words.
_FEW_MISTAKES = 3


class Notation(NamedTuple):
    """How a column is written. If it `has_words`, a cell that is not of its kind is a gap."""

    kind: str
    calendar: Calendar = Calendar()
    has_words: bool = False


def _without_units(text: str) -> str:
    return _UNITS.sub(r"\1", plain(text))


def _parse_number(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        value = float(with_point(_without_units(text), ".") or "nan")
        return value / 100 if "%" in text else value


def _parse_number_or_flag(text: str) -> float:
    value = _parse_number(text)
    return float(FLAGS.get(text.strip().lower(), value)) if math.isnan(value) else value


_PARSERS: dict[str, Callable[[str], float]] = {
    NUMBER: _parse_number_or_flag,
    TIME: dates.parse_time,
    DURATION: dates.parse_duration,
}


def _is_gap(text: str) -> bool:
    return text.strip().lower() in _GAPS


def _parse(column: Texts, notation: Notation) -> Floats:
    if notation.kind == DATE:
        return notation.calendar.seconds(column)
    return column.spread(list(map(_PARSERS[notation.kind], column.texts)))


def _words(column: Texts, values: Floats) -> list[int]:
    """Return the codes of the texts that are neither quantities nor gaps."""
    unread = np.unique(column.codes[np.isnan(values)]).tolist()
    return [code for code in unread if code >= 0 and not _is_gap(column.texts[code])]


def read_quantities(column: Column, notation: Notation, name: str) -> Floats:
    """Return the numbers, or the seconds of any other kind. A gap is NaN."""
    if isinstance(column, Instants) and notation.kind == DATE:
        return notation.calendar.seconds(column)
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "m" and notation.kind in (TIME, DURATION):
            return dates.seconds_of(column)
        if column.dtype.kind != "m" and notation.kind == NUMBER:
            return column.astype(np.float64)
    column = as_texts(column)
    values = _parse(column, notation)
    for code in _words(column, values) if np.isnan(values).any() else ():
        text = column.texts[code]
        is_date = notation.kind == DATE and dates.is_date(text)
        if is_date and notation.calendar.dayfirst is None:
            raise _ambiguous(name, text)
        if is_date or not notation.has_words:
            order = ", with day and month in the order of the others" if is_date else ""
            raise ValueError(
                f"Column {name!r} should hold {notation.kind}s{order}, but row "
                f"{(column.codes == code).argmax()} (counted from 0) has {shortened(text)}."
            )
    return values


def _ambiguous(name: str, text: str) -> ParameterError:
    problem = f"In column {name!r}, day and month could be swapped, as in {shortened(text)}."
    return ParameterError(
        Message(problem, dayfirst="set {} to True or False", categorical="list the column in {}")
    )


def _unreadable(name: str, text: str) -> ValueError:
    form = "with decimal commas" if _has_decimal_comma(text) else "in an unusual form"
    return ValueError(
        f"Column {name!r} seems to hold numbers {form}, as text such as {shortened(text)}. "
        "Convert them to numbers, or list the column as categorical."
    )


def find_quantities(
    column: Column, name: str, dayfirst: bool | None
) -> tuple[Notation, Floats] | None:
    """Return how to read the column and its values, or None if it holds categories."""
    if not isinstance(column, Texts):
        if isinstance(column, Instants):
            notation = Notation(DATE, Calendar(column.zone or "UTC", dayfirst))
        else:
            notation = Notation(DURATION if column.dtype.kind == "m" else NUMBER)
        return notation, read_quantities(column, notation, name)
    kind = _likely_kind(column.texts)
    # Files and databases may store any repeated text as categories, and so also dates.
    if column.is_categorical and (kind != DATE or len(column.texts) <= _FEW_DATES):
        return None
    if _are_lists_of_answers(column.texts):
        return None
    # A few texts with commas may be codes, such as 3,1.
    sample = _sample(column.texts)
    if len(commas := [*filter(_has_decimal_comma, sample)]) > max(len(sample) / 2, 2 * _FEW_VALUES):
        raise _unreadable(name, commas[0])
    if kind == DATE and dayfirst is None and dates.may_start_with_year(column.texts):
        problem = (
            f"In column {name!r}, the year may come first, as in "
            f"{shortened(sample[0])}. If it does, write it with four digits."
        )
        raise ParameterError(Message(problem, dayfirst="if it comes last, set {} to True or False"))
    if kind is None or (kind == NUMBER and any(map(_PADDED_CODE.fullmatch, column.texts))):
        return None
    notation = Notation(
        kind, Calendar(dayfirst=find_order(column.texts, dayfirst) if kind == DATE else None)
    )
    values = _parse(column, notation)
    words = _words(column, values)
    if kind == DATE:  # A date that is unclear is no word, but an error.
        texts = column.texts
        unclear = {x for x in words if dates.is_date(texts[x])}
        words = [code for code in words if code not in unclear]
        if unclear and len(words) < len(texts) / 2:
            read_quantities(column, notation._replace(has_words=True), name)
    if not words:
        return notation, values
    known = values[~np.isnan(values)]
    if len(np.unique(known)) <= max(_FEW_VALUES, len(words)):
        return None
    # As gaps, all the negative amounts in brackets, or all the fractions, would be lost.
    unread = [column.texts[code] for code in words if kind == NUMBER]
    if len(unread := [x for x in unread if looks_numeric(_without_units(x))]) > _FEW_MISTAKES:
        raise _unreadable(name, unread[0])
    warn(
        f"Column {name!r} holds {kind}s, so any other text in it, such as "
        f"{shortened(column.texts[words[0]])}, is taken as a missing value."
    )
    return notation._replace(has_words=True), values


def holds_only_dates(column: Texts) -> bool:
    return all(_is_gap(text) or dates.is_date(text) for text in column.texts)


def _sample(texts: list[str]) -> list[str]:
    return [text for text in texts[:: len(texts) // _SAMPLE_TEXTS + 1] if not _is_gap(text)]


def _has_decimal_comma(text: str) -> bool:
    return "," in text and find_decimal_mark([_without_units(text)]) == ","


def _are_lists_of_answers(texts: list[str]) -> bool:
    """Return whether the texts are like 2 and 1,3 and 2,5,8, from a question with several choices.

    A decimal number has one comma, and its second part is not always the larger.
    """
    if not all(_ANSWERS.fullmatch(text) or _is_gap(text) for text in texts):
        return False
    lists = [[*map(int, text.split(","))] for text in texts if "," in text]
    has_three = any(len(each) > 2 for each in lists)
    return len(lists) > _FEW_MISTAKES and (has_three or all(a < b for a, b in lists))


def _likely_kind(texts: list[str]) -> str | None:
    """Return the kind of more than half of a sample of the distinct texts."""
    sample = _sample(texts)
    tests: dict[str, Callable[[str], object]] = {
        NUMBER: lambda text: not math.isnan(_parse_number(text)),
        DATE: dates.is_date,
        TIME: lambda text: not math.isnan(dates.parse_time(text)),
        DURATION: lambda text: not math.isnan(dates.parse_duration(text)),
    }
    counts = {}
    for kind, test in tests.items():
        counts[kind] = len([*filter(test, sample)])
        if counts[kind] == len(sample):
            return kind
    best = max(counts, key=counts.__getitem__)
    return best if 2 * counts[best] > len(sample) else None


def find_order(texts: list[str], dayfirst: bool | None) -> bool | None:
    """Return whether the day comes first, if it is given or some date shows it."""
    is_open = dayfirst is None and any(map(dates.has_order, _sample(texts)))
    for text in filter(dates.has_order, texts) if is_open else ():
        first, second = (dates.parse_date(text, each) for each in (True, False))
        if (first is None) != (second is None):
            return second is None
    return dayfirst
