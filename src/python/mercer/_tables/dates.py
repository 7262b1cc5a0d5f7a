"""Read dates, times of day and durations as seconds, and place a date in its cycles.

Each text is read by itself and strictly. pandas and dateutil guess a format from the other cells,
swap day and month in silence, and take a code such as 1-2 for a date.
"""

import datetime as dt
import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mercer._support.arrays import Floats
from mercer._tables.raw import Instants, Texts

DAY = 86_400.0
PERIODS = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}

_LONGEST = 64
_PLAIN = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:)|\d{8}T\d{4}|\d{4}-W\d\d(-\d)?$")
# The hours from UTC of common zones. CST and BST have other meanings too, but the wrong one would
# only shift all of a column's dates alike.
_ZONES = {
    **{"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
_CLOCK = re.compile(
    r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?|(?= ?[ap]\.?m)) ?(?:([ap])\.?m\.?)? ?"
    rf"({'|'.join(_ZONES)}|[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE | re.ASCII,
)
_DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? \+?)?(\d{1,9}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
# With points and a short year, 1.2.10 is more likely a version than a date.
_YEAR_LAST = re.compile(r"\d\d?([-/])\d\d?\1\d\d(\d\d)?|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d")
_SHORT_FIELDS = re.compile(r"\s*(\d\d)[-/.]\d\d[-/.](\d\d)\b")
_YEAR_AFTER_CLOCK = re.compile(r"( \d\d:\d\d:\d\d(?: \S+)?)( \d{4})$")  # as Unix prints it
_QUARTER = re.compile(r"(?=.*([12]\d{3}))(?=.*Q([1-4]))(?:\d{4}[- ]?Q\d|Q\d[- /]\d{4})")
# The formats in which `strptime` reads the numbers of these patterns.
_WITHOUT_ORDER = {
    re.compile(r"[12]\d{3}(([-/.])\d\d?\2\d\d?|年\d\d?月\d\d?日)"): "%Y %m %d",
    re.compile(r"[12]\d{7}"): "%Y%m%d",
    re.compile(r"[12]\d{3}[-/]\d\d"): "%Y %m",
    re.compile(r"\d\d[-/][12]\d{3}"): "%m %Y",
}
_FIRST_SHORT_YEAR = 1950  # Python's own 1969 would put the births of many adults in the future.
_DECORATION = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b")
_WITH_MONTH_NAME = [
    form.replace("%b", month)
    for form in ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%b %Y", "%Y %b")
    for month in ("%b", "%B")
]
_EPOCH, _UTC_EPOCH = dt.datetime(1970, 1, 1), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


@lru_cache(maxsize=2**16)
def _day(text: str, dayfirst: bool) -> dt.datetime | None:
    if quarter := _QUARTER.fullmatch(text):
        return dt.datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
    if _YEAR_LAST.fullmatch(text):
        forms = [("%d %m " if dayfirst else "%m %d ") + year for year in ("%Y", "%y")]
    elif re.search("[A-Za-z]{3}", text):
        forms = _WITH_MONTH_NAME
    else:
        forms = [form for pattern, form in _WITHOUT_ORDER.items() if pattern.fullmatch(text)]
    words = " ".join(re.findall(r"[^\W\d年月日]+|\d+", _DECORATION.sub("", text.lower())))
    for form in forms:
        with suppress(ValueError):
            day = dt.datetime.strptime(words, form)
            is_late = "%y" in form and day.year >= _FIRST_SHORT_YEAR + 100
            return day.replace(year=day.year - 100) if is_late else day
    return None


def _clock(found: re.Match[str]) -> dt.time:
    hour, rest, half, zone = found.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    offset = f"{_ZONES[zone.lower()]:+03}" if zone.isalpha() else zone
    return dt.time.fromisoformat(f"{hours:02}{rest}{offset}")


def parse_date(text: str, dayfirst: bool) -> dt.datetime | None:
    if len(text := text.strip()) > _LONGEST:
        return None
    try:
        if _ISO.match(text) and (text[-1].isdigit() or text[-1] == "Z") and " " not in text[11:]:
            return dt.datetime.fromisoformat(text)
        text = _YEAR_AFTER_CLOCK.sub(r"\2\1", text).replace(" at ", " ")
        if not (clock := _CLOCK.search(text)):
            return _day(text, dayfirst)
        day = _day(text[: clock.start()].removesuffix("T").rstrip(", "), dayfirst)
        return day and dt.datetime.combine(day, _clock(clock))
    except ValueError:
        return None


def is_date(text: str) -> bool:
    return any(parse_date(text, dayfirst) for dayfirst in (True, False))


def parse_time(text: str) -> float:
    """Return the seconds since midnight, or NaN."""
    try:
        time = _clock(found) if (found := _CLOCK.match(text.strip())) else None
    except ValueError:
        return math.nan
    if time is None:
        return math.nan
    return 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6


def parse_duration(text: str) -> float:
    """Return the seconds of a duration such as 36:15:00 or 1 days 12:15:00, or NaN."""
    if not (found := _DURATION.fullmatch(text.strip())):
        return math.nan
    days, hours, minutes, seconds = map(float, found.groups("0"))
    return DAY * days + 3600 * hours + 60 * minutes + seconds


def has_order(text: str) -> bool:
    """Return whether this date starts with its day and month as numbers."""
    return _YEAR_LAST.match(text.lstrip()) is not None


def may_start_with_year(texts: list[str]) -> bool:
    """Return whether dates such as 21-03-25 end in all the days of a month, but start with few."""
    fields = [found.groups() for found in map(_SHORT_FIELDS.match, texts) if found]
    firsts, lasts = ({int(each[at]) for each in fields} for at in (0, 1))
    return len(lasts) > 2 * len(firsts) and 1 <= min(lasts) <= 9 and 28 <= max(lasts) <= 31


def seconds_of(values: Any) -> Floats:
    """Return `datetime64` or `timedelta64` values as seconds, with NaN for a gap."""
    ticks = values.astype(f"{values.dtype.kind}8[us]")
    return np.where(np.isnat(ticks), np.nan, ticks.view(np.int64) / 1e6)


class Calendar(NamedTuple):
    """How a column's dates or times are read, and which of their cycles are encoded.

    A date without a time zone is in `zone`, and the cycles follow that zone's clocks.
    """

    zone: str = "UTC"
    dayfirst: bool | None = None  # None if training did not show it
    cycles: tuple[str, ...] = ()

    def seconds(self, column: Instants | Texts) -> Floats:
        """Return the seconds since 1970 in UTC. A text that is not one clear date gives NaN."""
        if isinstance(column, Instants):
            seconds = seconds_of(column.values)
            return seconds if column.zone else self._from_clock(seconds)
        texts = np.array(column.texts, object)
        seconds, is_local = np.full(len(texts), np.nan), np.ones(len(texts), bool)
        # NumPy reads the commonest form ten times as fast, but takes many others that are no dates.
        is_plain = np.fromiter(map(_PLAIN.fullmatch, column.texts), bool, len(texts))
        with suppress(ValueError):  # A day or an hour is out of range.
            seconds[is_plain] = seconds_of(texts[is_plain].astype("M8[us]"))
        for at in np.flatnonzero(np.isnan(seconds)).tolist():
            if date := self._parse(texts[at]):
                is_local[at] = date.tzinfo is None
                seconds[at] = (date - (_UTC_EPOCH if date.tzinfo else _EPOCH)).total_seconds()
        seconds[is_local] = self._from_clock(seconds[is_local])
        return np.append(seconds, np.nan)[column.codes]

    def _parse(self, text: str) -> dt.datetime | None:
        date = parse_date(text, bool(self.dayfirst))
        if self.dayfirst is not None or not has_order(text):
            return date
        swapped = parse_date(text, True)
        return None if date and swapped and date != swapped else date or swapped

    def _from_clock(self, seconds: Floats) -> Floats:
        if self.zone == "UTC":
            return seconds
        is_summer = np.ones(len(seconds), bool)  # for the hour that repeats
        local = _index(seconds).tz_localize(self.zone, is_summer, "shift_forward")
        return seconds_of(local.tz_convert(None).to_numpy())

    def _clock_time(self, seconds: Floats) -> Floats:
        if self.zone == "UTC":
            return seconds
        local = _index(seconds).tz_localize("UTC").tz_convert(self.zone)
        return seconds_of(local.tz_localize(None).to_numpy())

    def useful_cycles(self, seconds: Floats) -> tuple[str, ...]:
        """Return the cycles in which these dates differ, and of which they span at least half."""
        clock = self._clock_time(seconds[~np.isnan(seconds)])
        if not len(clock):
            return ()
        days = np.unique(clock // DAY).astype(np.int64).astype("M8[D]")
        months = days.astype("M8[M]")
        ends_month = (days + np.timedelta64(1, "D")).astype("M8[M]") > months
        is_monthly = np.ptp((days - months).view(np.int64)) == 0 or ends_month.all()
        varies = {
            "day": np.ptp(clock % DAY) > 0,
            "week": np.ptp(days.view(np.int64) % 7) > 0 and not is_monthly,
            "year": np.ptp(months.view(np.int64) % 12) > 0,
        }
        return tuple(x for x in PERIODS if varies[x] and np.ptp(clock) >= PERIODS[x] / 2)

    def waves(self, seconds: Floats) -> list[Floats]:
        """Return the sine and cosine of each cycle. A gap is at the circle's centre."""
        clock, is_gap = self._clock_time(seconds), np.isnan(seconds)
        angles = [clock % PERIODS[name] * (2 * np.pi / PERIODS[name]) for name in self.cycles]
        return [np.where(is_gap, 0, wave(angle)) for angle in angles for wave in (np.sin, np.cos)]


def _index(seconds: Floats) -> Any:
    import pandas as pd

    return pd.DatetimeIndex(np.round(seconds * 1e6).astype("M8[us]"))
