"""Recognise a column that only names or counts the rows, by its values alone.

Such a column says nothing of new rows. But if the file is sorted by its target, a row's number
gives the target away.
"""

import numpy as np

from mercer._support.arrays import Floats, Indices

_FEWEST_ROWS = 10
_DISTINCT_SHARE, _GAP_SHARE = 0.9, 0.05

# Measurements repeat by chance. A counter repeats far less than chance would have it: this many
# repeats must be expected, and this many more for each one that is found.
_EXPECTED_REPEATS, _EXPECTED_PER_REPEAT = 7, 20
# A counter fills the first share of its range. A random sample of it may fill only the second.
_DENSE, _SPARSE = 1 / 3, 1 / 20
_FIRST_SERIAL_NUMBER = 1000
# Years, 202401, 20240131, and Unix times from 1980 to 2100 in seconds, ms, µs and ns.
_TIME_RANGES = [
    (1500, 2200),
    (1900_01, 2100_12),
    (1900_01_01, 2100_12_31),
    *((3.15e8 * unit, 4.1e9 * unit) for unit in (1, 1e3, 1e6, 1e9)),
]


def names_rows(counts: Indices, rows: int) -> bool:
    """Return whether a column of text, whose levels have these counts, is nearly all different."""
    known = counts.sum()
    is_full = known >= max(_FEWEST_ROWS, (1 - _GAP_SHARE) * rows)
    return bool(is_full and np.count_nonzero(counts == 1) > _DISTINCT_SHARE * known)


def may_count_rows(low: Floats, high: Floats, rows: int) -> Indices:
    """Return the positions of the columns whose range allows them to be counters."""
    is_whole = (low == np.floor(low)) & (high == np.floor(high)) & (low >= 0)
    suits = (high >= low + _DISTINCT_SHARE * rows - 1) & (high <= low + rows / _SPARSE)
    return np.flatnonzero(is_whole & suits & (rows >= _FEWEST_ROWS))


def is_time_range(low: float, high: float) -> bool:
    return any(first <= low and high <= last for first, last in _TIME_RANGES)


def counts_rows(values: Floats) -> bool:
    known = values[~np.isnan(values)]
    if len(known) < (1 - _GAP_SHARE) * len(values) or (known != np.floor(known)).any():
        return False
    distinct = np.unique(known)
    low, high, count, steps = distinct[0], distinct[-1], len(known), np.diff(distinct)
    if steps.min() > 1 or is_time_range(low, high):
        return False
    span, repeats = high - low + 1, count - len(distinct)
    if low <= 1 and span == count and not repeats:
        return True
    if count * (count - 1) / (2 * span) < _EXPECTED_REPEATS + _EXPECTED_PER_REPEAT * repeats:
        return False
    if (density := count / span) >= _DENSE:
        # The later half of a count is still one. Wavelengths from 400 to 700 are not.
        return bool(low <= span + 1 or low >= _FIRST_SERIAL_NUMBER)
    # The steps of a random sample are geometric. Those of a running total are more even.
    return bool(low <= 8 / density and steps.std() > 0.75 * np.sqrt(1 - density) / density)
